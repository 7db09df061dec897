"""What the commands print and write. Results go to standard output, and progress and notes to standard error."""

import csv
import io
import json
import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics.compute.atomic import replacing
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputWarning
from ppl_topics.results import Fit
from ppl_topics.results.outline import FREX_WORDS
from ppl_topics.results.reading import Reading, document_columns, main_topics


def note(message: str) -> None:
    print(message, file=sys.stderr)


def describe(corpus: Corpus) -> str:
    text = f"{len(corpus):,} documents, {corpus.num_tokens:,} tokens, {len(corpus.vocabulary):,} words"
    if unknown := corpus.unknown.sum():
        text += f"; {unknown:,} tokens outside the vocabulary are ignored"
    if empty := corpus.empty.sum():
        text += f"; empty documents, which keep their rows: {empty:,}"
    return "\n".join([text, *corpus.notes])


def note_lone_topics(fit: Fit) -> None:
    if count := len(fit.inferencer.lone_topics()):
        note(f"note: nodes that one document has to itself show its words, in the saved model too; there are {count:,}")


def print_topics(fit: Fit, count: int = 10, layer: int = 0, shares: np.ndarray | None = None) -> None:
    """In order of prevalence if it is known. A topic keeps its number either way."""
    words, notes = fit.top_words(count, layer, whole=True), fit.topic_notes(layer)
    stabilities = ["" if np.isnan(value) else f"  (stability {value:.2f})" for value in fit.stability(layer)]
    # Each note is a column as wide as its widest cell, under its name.
    columns = [
        [name, *(f"{c:+.3g}" if isinstance(c, float) else str(c) for c in cells)] for name, cells in notes.items()
    ]
    padded = [[cell.ljust(1 + max(map(len, column))) for cell in column] for column in columns]
    if notes:
        print(" " * (5 if shares is None else 12), *(column[0] for column in padded), "words")
    for topic in range(len(words)) if shares is None else np.argsort(-shares, kind="stable"):
        share = "" if shares is None else f"{shares[topic]:6.1%} "
        print(
            f"{topic:>4}", share, *(column[1 + topic] for column in padded), " ".join(words[topic]) + stabilities[topic]
        )


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value)))


def topic_table(
    fit: Fit, count: int, readings: list[Reading] | None = None, layers: Iterable[int] | None = None
) -> "Table":
    rows = []
    for layer in range(fit.num_layers) if layers is None else layers:
        words = fit.top_words(count, layer, whole=True)
        columns: dict[str, Any] = {"prevalence": readings[layer].shares.round(6).tolist()} if readings else {}
        columns |= {"words": list(map(_Words, words))} | fit.topic_notes(layer)
        columns["frex"] = list(map(_Words, fit.frex_words(min(count, FREX_WORDS), layer)))
        if readings:
            from ppl_topics.viz import tables

            with warnings.catch_warnings(action="ignore", category=InputWarning):  # of words that no document has
                columns["coherence"] = tables.coherences(fit, readings[layer].corpus, layer).round(4).tolist()
        if not np.isnan(stability := fit.stability(layer)).all():
            columns["stability"] = stability.round(4).tolist()
        rows += [
            {"layer": layer, "topic": k} | {n: cells[k] for n, cells in columns.items()} for k in range(len(words))
        ]
    return Table({name: [row.get(name) for row in rows] for name in dict.fromkeys(key for row in rows for key in row)})


def document_table(corpus: Corpus, results: dict[str, Any]) -> "Table":
    """A row per document; see `document_columns`."""
    return Table(document_columns(corpus, results))


def proportion_table(fit: Fit, corpus: Corpus, proportions: np.ndarray, layer: int = 0) -> "Table":
    """The same, with each document's main topic and its proportions."""
    headers, found = fit.topic_columns(layer), main_topics(fit, Reading(corpus, proportions), layer)
    return Table(
        document_columns(corpus, found, [*headers, *(f"topic_{k}" for k in range(len(headers)))]), proportions, headers
    )


class _Words(list[str]):
    """A list in JSON, and joined by spaces in a cell."""


@dataclass(frozen=True)
class Table:
    """Named columns, and then a column for each topic."""

    columns: dict[str, Any]
    proportions: np.ndarray | None = None
    topics: Sequence[str] = ()  # the headers of the proportions

    @property
    def header(self) -> list[str]:
        return [*self.columns, *self.topics]

    def records(self) -> list[dict[str, Any]]:
        rows = [dict(zip(self.columns, cells, strict=True)) for cells in zip(*self.columns.values(), strict=True)]
        for row, shares in zip(rows, () if self.proportions is None else self.proportions, strict=False):
            row["topics"] = shares.round(7)
        return rows

    def write(self, path: Path | None, as_json: bool = False) -> None:
        """To a file, atomically, or to standard output."""
        if path is None:
            return print_json(self.records()) if as_json else self._write_csv(sys.stdout, "\n")
        # Excel takes a file for UTF-8 only if it begins with a byte-order mark, which ASCII has no need of.
        cells = chain(self.header, *self.columns.values())
        plain = as_json or all(str(cell).isascii() for cell in cells if not isinstance(cell, int | float))
        with replacing(path) as file:
            text = io.TextIOWrapper(file, "utf-8" if plain else "utf-8-sig", "backslashreplace", newline="")
            json.dump(_plain(self.records()), text) if as_json else self._write_csv(text, "\r\n")
            text.detach()

    def _write_csv(self, file: Any, ending: str) -> None:
        writer = csv.writer(file, lineterminator=ending)
        writer.writerow(map(inert, self.header))
        for row, cells in enumerate(zip(*(map(inert, column) for column in self.columns.values()), strict=True)):
            shares = () if self.proportions is None else map("{:.7g}".format, self.proportions[row].tolist())
            writer.writerow((*cells, *shares))


def _plain(value: Any) -> Any:
    """JSON data, in which a number that is not finite is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def inert(cell: Any) -> Any:
    """A cell that a spreadsheet shows as text and does not run as a formula."""
    if isinstance(cell, _Words):
        cell = " ".join(cell)
    if isinstance(cell, list | dict):
        return json.dumps(_plain(cell), ensure_ascii=False)
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not _is_number(cell):
        return f"'{cell}"
    return None if cell != cell else cell


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
