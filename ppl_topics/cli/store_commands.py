"""The command that prepares a corpus store."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from ppl_topics.cli import options as opt


def prepare(
    context: Context,
    documents: opt.Documents,
    out: Annotated[Path, Option(help="The store to write, such as reviews.ppc.")],
    source: opt.Source,
    words: opt.Words,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
    as_json: opt.Json = False,
) -> None:
    """Count text of any size into a store, which the other commands take in place of the file."""
    import json

    from ppl_topics.cli import destination, output
    from ppl_topics.corpus import Corpus

    destination.claim(context, out, overwrite)
    options = source.options() | words.options()
    corpus = Corpus.prepare(documents, out, threads=threads, progress=not quiet, **options)
    output.note(f"{output.describe(corpus)}\nWrote {out}")
    if as_json:
        sizes = {"documents": len(corpus), "tokens": corpus.num_tokens, "words": len(corpus.vocabulary)}
        print(json.dumps({"store": str(out)} | sizes))


COMMANDS = (prepare,)
