"""The commands for models whose topics form a graph."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from ppl_topics.cli import destination
from ppl_topics.cli import options as opt
from ppl_topics.cli.fit_commands import KeepDocuments
from ppl_topics.errors import InputError, one_of

if TYPE_CHECKING:
    import networkx as nx

    from ppl_topics.results import Fit

_UPDATE_FILES = opt.MODEL_FILE, "graph.graphml", "paths.csv"
TrainedOn = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="The documents that the model was fitted to. Repeat it for those of each update."),
]


def graph(
    context: Context,
    model: opt.Saved,
    out: Annotated[Path | None, Option(help="Also write the whole graph to this GraphML file.")] = None,
    min_count: Annotated[int, Option(help="Print only the edges that this many paths use.")] = 1,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Print a saved model's graph of topics."""
    from ppl_topics.cli import output

    destination.claim(context, out, overwrite)
    found = opt.open_fit(model).graph()
    if out is not None:
        _write_graphml(found, out)
    if as_json:
        nodes = [{"node": node} | data for node, data in found.nodes(data=True)]
        edges = [{"parent": parent, "child": child} | data for parent, child, data in found.edges(data=True)]
        return output.print_json({"nodes": nodes, "edges": edges})
    for node in found:
        above = [edge for edge in found.in_edges(node, data=True) if edge[2].get("count", min_count) >= min_count]
        if above or not found.in_degree(node):
            print(_describe(found, node))
            if above:
                print("       below", ", ".join(_describe_parent(parent, data) for parent, _, data in above))


def paths(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: Annotated[Path | None, Argument(help="New documents.  [default: those of the fit]")] = None,
    trained_on: TrainedOn = None,
    out: opt.TableFile = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Give each document's path through a GraphLDA or hLDA model."""
    from ppl_topics.cli import output

    destination.claim(context, out, overwrite)
    if documents and trained_on:
        raise InputError("give new documents or --trained-on, not both")
    result = _with_documents(opt.open_fit(model), source, trained_on)
    if documents is None and result.corpus is not None:
        output.document_table(result.corpus, {"path": list(map(_spelled, result.paths()))}).write(out, as_json)
    elif documents is None:
        _path_table(result.paths()).write(out, as_json)
    else:
        corpus = source.read_for(result, documents)
        output.note(output.describe(corpus))
        output.document_table(corpus, {"path": list(map(_spelled, result.paths(corpus)))}).write(out, as_json)


def update(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: opt.Documents,
    out: Annotated[Path, Option(help="The folder for model.ppt, graph.graphml and paths.csv.")],
    trained_on: TrainedOn = None,
    keep_documents: KeepDocuments = False,
    label: opt.Label = None,
    sweeps: Annotated[int | None, Option(help="Gibbs sweeps.  [default: until the fit levels off]")] = None,
    min_df: Annotated[str | None, Option(help="Add no word in fewer new documents (a count, or a share).")] = None,
    seed: opt.Seed = 0,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
) -> None:
    """Add documents and words to a GraphLDA model, and print the new nodes and edges. Old paths stay as they are."""
    from ppl_topics.cli import output, resuming
    from ppl_topics.inference import Gibbs

    results = resuming.claim(context, out, _UPDATE_FILES, overwrite)
    old = _with_documents(opt.open_fit(model), source, trained_on)
    corpus = source.read(documents, label, preprocessor=old.preprocessor, min_df=opt.parsed(min_df))
    if label is not None and not getattr(old.model, "named", None):
        output.note("note: the model has no taxonomy, so --label plays no part in the update")
    with resuming.checkpointed(out, overwrite) as checkpoint:
        new = old.update(corpus, Gibbs(sweeps), seed=seed, progress=not quiet, checkpoint=checkpoint)
        output.note(output.describe(new.prepare(corpus)))
        before, after = old.graph(), new.graph()
        with results.together() as folder:
            new.save(folder / _UPDATE_FILES[0], keep_documents=keep_documents)
            _write_graphml(after, folder / _UPDATE_FILES[1])
            _path_table(new.paths()).write(folder / _UPDATE_FILES[2])
    print("New nodes")
    for node in range(len(before), len(after)):
        print(_describe(after, node))
    print("New edges")
    for parent, child, count in sorted(after.edges(data="count"), key=lambda edge: -edge[2]):
        if not before.has_edge(parent, child):
            print(f"{count:>6}  {_title(after, parent)} -> {_title(after, child)}")
    output.note_lone_topics(new)
    output.note(f"Added {len(corpus):,} documents and {len(new.vocabulary) - len(old.vocabulary):,} words")
    output.note(f"Wrote {', '.join(_UPDATE_FILES)} to {out}")


def likelihood(
    model: opt.Saved,
    source: opt.Source,
    documents: opt.Documents,
    method: Annotated[str, Option(help="empirical or left-to-right.")] = "empirical",
    samples: Annotated[int | None, Option(help="Posterior samples to use.  [default: all that were kept]")] = None,
    seed: opt.Seed = 0,
    as_json: opt.Json = False,
) -> None:
    """Estimate the log likelihood of unseen documents, in nats per token, under LDA, GraphLDA, hLDA or hPAM."""
    from ppl_topics import evaluation
    from ppl_topics.cli import output

    methods: dict[str, Any] = {"empirical": evaluation.empirical_likelihood, "left-to-right": evaluation.left_to_right}
    estimate, result = methods[one_of("--method", method, methods)], opt.open_fit(model)
    corpus = source.read_for(result, documents)
    output.note(output.describe(corpus))
    value = estimate(result, corpus, samples=samples, seed=seed)
    if as_json:
        return output.print_json({"method": method, "nats per token": value})
    print(f"{value:.4f}")


def cut_graph(
    context: Context,
    edges: Annotated[Path, Argument(help="A CSV or TSV file of parent, child pairs.")],
    root: Annotated[str, Option(help="The node to start from.")],
    out: Annotated[Path, Option(help="The CSV or TSV file to write.")],
    depth: Annotated[int | None, Option(help="Keep nodes up to this many steps from the root.")] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Cut a graph with cycles or several roots down to a rooted acyclic one."""
    import csv

    from ppl_topics.cli import output
    from ppl_topics.compute.atomic import replacing
    from ppl_topics.taxonomy import rooted_acyclic

    separator = {".csv": ",", ".tsv": "\t"}[one_of("the ending of --out", out.suffix.lower(), (".csv", ".tsv"))]
    destination.claim(context, out, overwrite)
    cut, table = rooted_acyclic(edges, root, depth), io.StringIO()
    csv.writer(table, delimiter=separator, lineterminator="\n").writerows([("parent", "child"), *cut.edges])
    with replacing(out) as file:
        file.write(table.getvalue().encode())
    output.note(f"Wrote {len(cut):,} nodes and {cut.number_of_edges():,} edges to {out}")


COMMANDS = graph, paths, update, likelihood, cut_graph


def _with_documents(fit: "Fit", source: opt.Source, files: list[Path] | None) -> "Fit":
    return fit.with_corpus([source.read_for(fit, file) for file in files]) if files else fit


def _write_graphml(found: "nx.DiGraph", path: Path) -> None:
    import networkx as nx

    from ppl_topics.compute.atomic import replacing

    with replacing(path) as file:
        nx.write_graphml(found, file)


def _title(found: "nx.DiGraph", node: Any) -> str:
    data = found.nodes[node]
    return f"{node} [{data.get('name') or ' '.join(data['words'].split()[:3])}]"


def _describe(found: "nx.DiGraph", node: Any) -> str:
    data = found.nodes[node]
    name, count = f"[{data['name']}] " if data.get("name") else "", f"({data['count']:,}) " if "count" in data else ""
    return f"{node!s:>4}  {name}{count}{data.get('words', '')}"


def _describe_parent(parent: Any, data: dict[str, Any]) -> str:
    return f"{parent} ({data['count']:,})" if "count" in data else str(parent)


def _spelled(path: Any) -> str:
    """0 > 3 > 7; several paths are separated by semicolons."""
    return "; ".join(map(_spelled, path)) if isinstance(path, list) else " > ".join(map(str, path))


def _path_table(found: list[Any]) -> Any:
    from ppl_topics.cli.output import Table

    return Table({"row": range(len(found)), "path": list(map(_spelled, found))})
