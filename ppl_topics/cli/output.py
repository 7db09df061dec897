"""What the commands print and write."""

import csv
import io
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError
from ppl_topics.results import Fit
from ppl_topics.results.storage import replacing

Rows = Iterator[Sequence[Any]]


def note(message: str) -> None:
    print(message, file=sys.stderr)


def check_outputs(paths: Iterable[Path], overwrite: bool) -> None:
    """Refuse before the work, not after it."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, and a file is to be written there")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists; choose another --out, or pass --overwrite")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(f"{path} cannot be written: {nearest}: {error.strerror}") from error


def describe(corpus: Corpus) -> str:
    text = f"{len(corpus):,} documents, {corpus.num_tokens:,} tokens, {len(corpus.vocabulary):,} words"
    if unknown := corpus.unknown.sum():
        text += f"; {unknown:,} tokens outside the vocabulary are ignored"
    if empty := corpus.empty.sum():
        text += f"; empty documents, which keep their rows: {empty:,}"
    return text


def prevalence(corpus: Corpus, proportions: np.ndarray) -> np.ndarray:
    """Each topic's share of the tokens."""
    return corpus.lengths @ proportions / corpus.num_tokens


def print_topics(fit: Fit, count: int = 10, layer: int = 0, shares: np.ndarray | None = None) -> None:
    """In order of prevalence if it is known. A topic keeps its number either way."""
    words, notes = fit.top_words(count, layer), fit.topic_notes(layer)
    # Each note is a column as wide as its widest cell, under its name.
    columns = [
        [name, *(f"{c:+.3g}" if isinstance(c, float) else str(c) for c in cells)] for name, cells in notes.items()
    ]
    padded = [[cell.ljust(1 + max(map(len, column))) for cell in column] for column in columns]
    if notes:
        print(" " * (5 if shares is None else 12), *(column[0] for column in padded), "words")
    for topic in range(len(words)) if shares is None else np.argsort(-shares, kind="stable"):
        share = "" if shares is None else f"{shares[topic]:6.1%} "
        print(f"{topic:>4}", share, *(column[1 + topic] for column in padded), " ".join(words[topic]))


def topic_rows(fit: Fit, shares: list[np.ndarray]) -> Rows:
    names = list(fit.topic_notes())
    yield "layer", "topic", "prevalence", "words", *names
    for layer, layer_shares in enumerate(shares):
        notes = fit.topic_notes(layer)
        for topic, words in enumerate(fit.top_words(20, layer)):
            cells = (_inert(notes[name][topic]) if name in notes else "" for name in names)
            yield layer, topic, round(layer_shares[topic], 6), _inert(" ".join(words)), *cells


def document_rows(corpus: Corpus, results: dict[str, Any], proportions: np.ndarray | None = None) -> Rows:
    """A row per input row: its number, its other columns, how much of it was used, and what was found."""
    found = {"tokens": corpus.lengths, "unknown": corpus.unknown, "empty": corpus.empty} | results
    topics = [] if proportions is None else [f"topic_{k}" for k in range(proportions.shape[1])]
    taken = {"row", *found, *topics}
    yield "row", *(_inert(f"input {name}" if name in taken else name) for name in corpus.columns), *found, *topics
    columns = [map(_inert, np.asarray(column).tolist()) for column in (*corpus.columns.values(), *found.values())]
    for row, cells in enumerate(zip(*columns, strict=True)):
        yield row, *cells, *(() if proportions is None else map("{:.7g}".format, proportions[row].tolist()))


def write_csv(path: Path | None, rows: Rows) -> None:
    """To a file, atomically, or to standard output."""
    if path is None:
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        csv.writer(text).writerows(rows)
        text.detach()


def _inert(cell: Any) -> Any:
    """A cell that a spreadsheet shows as text and does not run as a formula."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not _is_number(cell):
        return f"'{cell}"
    return cell


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
