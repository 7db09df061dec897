"""The commands for labels and anchors."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from ppl_topics.cli import destination
from ppl_topics.cli import options as opt

_Words = list[str] | None


def predict(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: opt.Documents,
    out: opt.TableFile = None,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Predict the labels of new documents, with each class's probability, a row for each."""
    from ppl_topics.cli import output
    from ppl_topics.results import supervision
    from ppl_topics.results.fit import resolve_threads

    destination.claim(context, out, overwrite)
    result = opt.open_fit(model)
    coding = supervision.supervised(result).coding
    corpus = source.read_for(result, documents)
    output.note(output.describe(corpus))
    means = supervision.label_means(result, corpus, resolve_threads(threads))
    columns: dict[str, Any] = {"prediction": coding.decode(means)}
    names = coding.classes or []
    show = str if len(set(map(str, names))) == len(names) else repr  # 1 and "1" may both be classes
    columns |= {f"p({show(name)})": means[:, c].round(7) for c, name in enumerate(names)}
    output.document_table(corpus, columns).write(out, as_json)


def edit(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    out: Annotated[Path, Option(help="The model file to write, or a folder for model.ppt.")],
    add: Annotated[_Words, Option(metavar="WORDS", help="Anchor a new topic on a word, or on several: a,b.")] = None,
    remove: Annotated[_Words, Option(metavar="WORDS", help="Take words out of the anchors.")] = None,
    combine: Annotated[_Words, Option(metavar="WORDS", help="Make words anchor one topic together: a,b.")] = None,
    documents: Annotated[Path | None, Option(help="The documents that the model was fitted to.")] = None,
    label: opt.Label = None,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Change the anchor words of a saved model, and print its new topics. Each option can be repeated."""
    from ppl_topics.cli import output
    from ppl_topics.inference import edit_anchors

    out = out if out.suffix and not out.is_dir() else out / opt.MODEL_FILE
    destination.claim(context, out, overwrite)
    before = opt.open_fit(model)
    corpus = None if documents is None else source.read_for(before, documents, label)
    if corpus is not None:
        output.note(output.describe(corpus))
    edits = opt.given(add=opt.word_lists(add), remove=opt.word_lists(remove), combine=opt.word_lists(combine))
    result = edit_anchors(before, corpus, threads=threads, **edits)
    result.save(out)
    output.print_topics(result)
    output.note(f"Wrote {out}")


COMMANDS = predict, edit
