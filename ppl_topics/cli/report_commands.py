"""The commands that write a page about a saved model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ppl_topics.cli import destination
from ppl_topics.cli import options as opt
from ppl_topics.cli.effect_commands import Cluster, DropMissing, NoCluster, clustering
from ppl_topics.errors import InputError

REPORT_FILE = "report.html"
NoExcerpts = Annotated[bool, Option("--no-excerpts", help="Leave the documents' text out of the report.")]
EXCERPTS_NOTE = "The report holds excerpts of the documents; --no-excerpts leaves them out."


def report(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: Annotated[Path | None, Argument(help="The documents, for prevalence and examples.")] = None,
    out: Annotated[Path | None, Option(help="The file to write.  [default: report.html beside the model]")] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN[:KIND]",
            help="Show prevalence by this column; repeat it. A kind says how to group it: category, number, date, or "
            "a period from hour to year, as in hotel:category or when:month.  [default: all]",
        ),
    ] = None,
    no_columns: Annotated[bool, Option("--no-columns", help="Show prevalence by no column.")] = False,
    effects: Annotated[
        str | None, Option(metavar="FORMULA", help="Show these effects.  [default: those of the model's own formula]")
    ] = None,
    cluster: Cluster = None,
    no_cluster: NoCluster = False,
    drop_missing: DropMissing = False,
    no_excerpts: NoExcerpts = False,
    cite: Annotated[str | None, Option(metavar="COLUMN", help="A title or id to show with each example.")] = None,
    title: Annotated[str | None, Option(help="The page's title.")] = None,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write one HTML page about a saved model, which works offline."""
    from ppl_topics import viz
    from ppl_topics.cli import output
    from ppl_topics.effects import Regression

    if documents is None and (by or cite or effects or cluster):
        raise InputError("--by, --cite, --effects and --cluster name columns, so give the documents after the model")
    if by and no_columns:
        raise InputError("give --by or --no-columns, not both")
    out, clusters = _page(context, model, out, REPORT_FILE, overwrite), clustering(cluster, no_cluster)
    result = opt.open_fit(model)
    corpus = None if documents is None else source.read_for(result, documents)
    output.note("Give the documents too, for prevalence and examples." if corpus is None else output.describe(corpus))
    columns = [] if no_columns else by or None
    shown = Regression(result, effects, corpus, cluster=clusters, drop_missing=drop_missing) if effects else True
    options: dict[str, Any] = {"by": columns, "cluster": clusters, "effects": shown, "cite": cite}
    viz.report(result, out, corpus, title=title, excerpts=not no_excerpts, threads=threads, **options)
    output.note(f"Wrote {out}" + f". {EXCERPTS_NOTE}" * (corpus is not None and not no_excerpts))


def pyldavis(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: opt.Documents,
    out: Annotated[Path | None, Option(help="The file to write.  [default: pyldavis.html beside the model]")] = None,
    layer: opt.Layer = 0,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write pyLDAvis's page for a saved model, with the topics' own numbers. It needs the package pyldavis."""
    from ppl_topics import viz
    from ppl_topics.cli import output

    out = _page(context, model, out, "pyldavis.html", overwrite)
    result = opt.open_fit(model)
    corpus = source.read_for(result, documents)
    output.note(output.describe(corpus))
    viz.save_pyldavis(viz.to_pyldavis(result, corpus, layer), out)
    output.note(f"Wrote {out}")


def _page(context: Context, model: Path, out: Path | None, name: str, overwrite: bool) -> Path:
    """Where a page goes, checked before the work."""
    out = out or (model if model.is_dir() else model.parent) / name
    out = out if out.suffix and not out.is_dir() else out / name
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must be an .html file or a folder, not {out}")
    destination.claim(context, out, overwrite)
    return out


COMMANDS = report, pyldavis
