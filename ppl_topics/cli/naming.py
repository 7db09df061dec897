"""The command that names a saved model's topics, in the files beside it too."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from ppl_topics.cli import destination
from ppl_topics.cli import options as opt
from ppl_topics.cli.fit_commands import FILES
from ppl_topics.cli.graph_commands import UPDATE_FILES, write_graphml

if TYPE_CHECKING:
    from ppl_topics.results import Fit

Rows = Iterator[list[str]]
_PROPORTION = re.compile(r"topic_(\d+)(: .*)?", re.DOTALL)


class _Foreign(ValueError):
    """The file is about another fit, or no longer laid out as it was written."""


def name(
    context: Context,
    model: opt.Saved,
    names: Annotated[
        list[str], Argument(help="The report's topic-names.csv, a saved copy of the report, or pairs such as 3=Sport.")
    ],
    layer: opt.Layer = 0,
    out: Annotated[Path | None, Option(help="The model file to write.  [default: the same one]")] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Name the topics of a saved model, and of the tables and the report beside it."""
    from ppl_topics import viz
    from ppl_topics.cli import output

    target = out or model
    target = target / opt.MODEL_FILE if target.is_dir() else target
    destination.claim(context, target, overwrite or out is None, in_place=True)
    result = before = opt.open_fit(model)
    for item in names:
        topic, equals, given = item.partition("=")
        is_pair = equals and topic.strip().isdecimal()
        result = result.named({int(topic): given}, layer) if is_pair else viz.read_names(result, item)
    result.save(target, keep_documents=True)  # what the file kept, and no more
    # A second model in a folder has no say over the first one's files.
    alone = target.name == opt.MODEL_FILE or not target.with_name(opt.MODEL_FILE).exists()
    done = _refreshed(before, result, target.parent) if alone else {}
    output.print_topics(result, layer=layer)
    written = ", ".join([str(target), *(file for file in done if done[file])])
    output.note(f"Wrote {written}; named topics: {len(result.names):,}")
    if left := [file for file in done if not done[file]]:
        output.note(f"note: left unchanged, as being of another fit or saved in another layout: {', '.join(left)}")


COMMANDS = (name,)


def _refreshed(before: "Fit", fit: "Fit", folder: Path) -> dict[str, bool]:
    """For each of a fit's files that is there, whether it now has the names. Nothing else in it changes."""
    from ppl_topics.viz.refreshing import refresh_report

    _, topics, documents, report = (folder / file for file in FILES)
    done = {}
    if topics.is_file():
        done[topics.name] = _rewritten(topics, fit, lambda rows: _topic_rows(before, fit, rows))
    if report.is_file():
        done[report.name] = refresh_report(fit, report)
    if documents.is_file():  # it holds no words by which to tell its fit, so the other two vouch for it
        done[documents.name] = any(done.values()) and _rewritten(documents, fit, lambda rows: _document_rows(fit, rows))
    if (graph := folder / UPDATE_FILES[1]).is_file():
        done[graph.name] = _redrawn(graph, fit)
    return done


def _rewritten(path: Path, fit: "Fit", change: Callable[[Rows], Rows]) -> bool:
    """Row by row, since a table of documents may not fit in memory."""
    from ppl_topics.compute.atomic import replacing

    with suppress(ValueError, LookupError, csv.Error), path.open(encoding="utf-8", newline="") as old:
        first = old.readline()
        plain = not first.startswith("\ufeff") and all(map(str.isascii, chain(fit.names.values(), fit.topic_names())))
        with replacing(path) as file:
            text = io.TextIOWrapper(file, "utf-8" if plain else "utf-8-sig", "backslashreplace", newline="")
            try:
                csv.writer(text).writerows(change(filter(None, csv.reader(chain([first.lstrip("\ufeff")], old)))))
            finally:
                text.detach()
                old.close()  # Windows replaces no open file
        return True
    return False


def _topic_rows(before: "Fit", fit: "Fit", rows: Rows) -> Rows:
    """A name that was typed into the table, and that the model never had, stays unless its topic was just renamed."""
    from ppl_topics.cli.output import inert
    from ppl_topics.viz.names import same_words

    header, layers = next(rows, []), range(fit.num_layers)
    old, new = ([each.topic_notes(layer).get("name") for layer in layers] for each in (before, fit))
    agrees = same_words(fit)
    yield header if "name" in header else (header := [*header, "name"])
    for row in rows:
        row = row + [""] * (len(header) - len(row))
        layer, topic, words = (row[header.index(column)] for column in ("layer", "topic", "words"))
        if not agrees(int(layer), int(topic), words):
            raise _Foreign
        was, now = (names[int(topic)] if names else "" for names in (old[int(layer)], new[int(layer)]))
        place = header.index("name")
        row[place] = inert(now) if was != now or not row[place] else row[place]
        yield row


def _document_rows(fit: "Fit", rows: Rows) -> Rows:
    from ppl_topics.cli.output import inert

    header, columns, names = next(rows, []), fit.topic_columns(), list(map(inert, fit.topic_names()))
    found = {int(match[1]): place for place, cell in enumerate(header) if (match := _PROPORTION.fullmatch(cell))}
    if sorted(found) != list(range(len(columns))):
        raise _Foreign
    for topic, place in found.items():
        header[place] = columns[topic]
    yield header
    main = [header.index(column) for column in ("main_topic", "main_name") if "main_name" in header]
    for row in rows:
        if main and row[main[0]]:
            row[main[1]] = names[int(row[main[0]])]
        yield row


def _redrawn(path: Path, fit: "Fit") -> bool:
    import networkx as nx

    with suppress(ValueError, SyntaxError, nx.NetworkXError):
        graphs = nx.read_graphml(path), fit.graph()
        old, new = ([words for _, words in graph.nodes(data="words", default="")] for graph in graphs)
        if old == new:
            write_graphml(graphs[1], path)
            return True
    return False
