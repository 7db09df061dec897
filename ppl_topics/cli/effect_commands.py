"""The command that relates the topics to the documents' columns."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ppl_topics.cli import destination
from ppl_topics.cli import options as opt
from ppl_topics.errors import InputError, share

Cluster = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Documents that share its value belong together.  [default: a document's passages]"),
]
NoCluster = Annotated[bool, Option("--no-cluster", help="Treat passages of one document as independent.")]
DropMissing = Annotated[bool, Option("--drop-missing", help="Leave out documents that lack a value in the formula.")]
_PICTURES = ".png", ".pdf", ".svg"


def effects(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: opt.Documents,
    formula: Annotated[
        str | None, Argument(help="Such as '~ treat * party + s(day)', in quotes.  [default: the model's own]")
    ] = None,
    at: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Predict prevalence at this value instead; repeat it.")
    ] = None,
    cluster: Cluster = None,
    no_cluster: NoCluster = False,
    drop_missing: DropMissing = False,
    probability: Annotated[float, Option(help="That of the intervals.")] = 0.95,
    layer: opt.Layer = 0,
    out: opt.TableFile = None,
    plot: Annotated[Path | None, Option(help="Also draw the first term's effects, as .png, .pdf or .svg.")] = None,
    over: Annotated[str | None, Option(metavar="COLUMN", help="Make the plot one of curves over this column.")] = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Estimate how the topics' prevalence differs with the documents' columns, with intervals."""
    from ppl_topics.cli import output
    from ppl_topics.effects import Regression

    if plot is not None and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"--plot must end in one of {', '.join(_PICTURES)}, not {plot}")
    if over is not None and plot is None:
        raise InputError("--over says what to draw, so give --plot too")
    probability, chosen, clusters = share("--probability", probability), _values(at), clustering(cluster, no_cluster)
    for path in (out, plot):
        destination.claim(context, path, overwrite)
    result = opt.open_fit(model)
    corpus = source.read_for(result, documents)
    output.note(output.describe(corpus))
    regression = Regression(result, formula, corpus, cluster=clusters, drop_missing=drop_missing, layer=layer)
    table = regression.predict(chosen, probability) if chosen else regression.effects(probability)
    output.note(regression.method)
    if plot is not None:
        _draw(regression, plot, over, probability)
        output.note(f"Wrote {plot}")
    table = table.round(dict.fromkeys(["estimate", "low", "high"], 7))
    output.Table(table.to_dict("list")).write(out, as_json)


def clustering(cluster: str | None, no_cluster: bool) -> Any:
    if cluster is not None and no_cluster:
        raise InputError("give --cluster or --no-cluster, not both")
    return False if no_cluster else cluster


def _values(pairs: list[str] | None) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--at takes a column and one value, as in treat=1, not {pair!r}")
        chosen.setdefault(name.strip(), []).append(value.strip())
    return chosen


def _draw(regression: Any, path: Path, over: str | None, probability: float) -> None:
    from matplotlib.figure import Figure

    from ppl_topics import viz
    from ppl_topics.compute.atomic import replacing

    table = None if over else regression.effects(probability)
    height = 4 if table is None else 1.2 + 0.23 * min(table.topic.nunique(), 40)
    figure = Figure((7, height), layout="constrained")
    if over:
        viz.plot_curves(regression, over, probability=probability, ax=figure.subplots())
    else:
        viz.plot_differences(table, ax=figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=200)


COMMANDS = (effects,)
