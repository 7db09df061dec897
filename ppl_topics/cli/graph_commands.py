"""The commands for models whose topics form a graph."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from ppl_topics.cli import destination
from ppl_topics.cli import options as opt
from ppl_topics.errors import InputError, one_of

if TYPE_CHECKING:
    import networkx as nx

    from ppl_topics.results import Fit

UPDATE_FILES = opt.MODEL_FILE, "graph.graphml", "paths.csv"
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
        write_graphml(found, out)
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


COMMANDS = graph, paths, likelihood, cut_graph


def present_update(
    old: "Fit", new: "Fit", results: destination.Destination, keep_documents: bool, as_json: bool
) -> None:
    """Write an updated GraphLDA's files, and print its new nodes and edges."""
    from ppl_topics.cli import output

    before, after = old.graph(), new.graph()
    with results.together() as folder:
        new.save(folder / UPDATE_FILES[0], keep_documents=keep_documents)
        write_graphml(after, folder / UPDATE_FILES[1])
        _path_table(new.paths()).write(folder / UPDATE_FILES[2])
    nodes, edges = range(len(before), len(after)), sorted(after.edges(data="count"), key=lambda edge: -edge[2])
    edges = [edge for edge in edges if not before.has_edge(*edge[:2])]
    if as_json:
        added = [dict(zip(("parent", "child", "count"), edge, strict=True)) for edge in edges]
        output.print_json({"nodes": [{"node": node} | after.nodes[node] for node in nodes], "edges": added})
    else:
        print("New nodes", *(_describe(after, node) for node in nodes), "New edges", sep="\n")
        for parent, child, count in edges:
            print(f"{count:>6}  {_title(after, parent)} -> {_title(after, child)}")
    output.note_lone_topics(new)
    output.note(f"Wrote {', '.join(UPDATE_FILES)} to {results.folder}")


def _with_documents(fit: "Fit", source: opt.Source, files: list[Path] | None) -> "Fit":
    return fit.with_corpus([source.read_for(fit, file) for file in files]) if files else fit


def write_graphml(found: "nx.DiGraph", path: Path) -> None:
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
