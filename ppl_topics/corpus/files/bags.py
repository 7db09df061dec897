"""Other libraries' bags of words: Matrix Market, UCI, LDA-C and gensim's corpora."""

import os
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus.checks import as_list
from ppl_topics.corpus.files.request import Notes
from ppl_topics.corpus.files.streams import kind_of, lines, opened
from ppl_topics.errors import InputError

FORMATS = {"matrix-market": (".mtx", ".mm"), "uci": (".uci",), "lda-c": (".ldac", ".lda-c", ".blei", ".dat")}
#: Matrix Market files whose shape does not tell which way they lie.
LAYOUTS = ("document-term", "term-document")
Bags = tuple[sparse.coo_matrix, list[str]]


def format_of(path: Path) -> str | None:
    if path.is_dir():
        return None
    if path.name.lower().startswith("docword."):
        return "uci"
    return next((name for name, kinds in FORMATS.items() if kind_of(path) in kinds), None)


def read_bags(path: Path, form: str, vocabulary: Any, encoding: str | None, notes: Notes) -> Bags:
    """Counts and their words. `vocabulary` is a file, the words, or None for the file that lies beside the counts."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if vocabulary is None:
        vocabulary = _beside(path)
    given = isinstance(vocabulary, str | os.PathLike)
    words = _read_vocabulary(Path(vocabulary).expanduser(), encoding) if given else words_of(vocabulary)
    with opened(path, encoding) as file:
        content = ((number, line) for number, line in enumerate(lines(file, path), 1) if line.strip())
        try:
            if form == "lda-c":
                return from_pairs(_lda_c(content), words)
            return _triples(content, len(words), form, notes), words
        except UnicodeError:
            raise
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path} cannot be read as {form}: {error}") from error


def words_of(vocabulary: Any) -> list[str]:
    """From a list, or a mapping of ids to words such as gensim's Dictionary."""
    if not isinstance(vocabulary, Mapping):
        return as_list("vocabulary", vocabulary)
    try:
        return [vocabulary[i] for i in range(len(vocabulary))]
    except KeyError as error:
        raise InputError(f"the dictionary must map the ids from 0 up to words, but has no id {error}") from error


def from_pairs(documents: Iterable[Iterable[tuple[int, float]]], words: list[str]) -> Bags:
    """Counts from each document's (word id, count) pairs."""
    rows, columns, values, size = array("q"), array("q"), array("d"), 0
    for size, document in enumerate(documents, 1):
        try:
            for column, value in document:
                columns.append(column)
                values.append(value)
                rows.append(size - 1)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"document {size - 1} is not a list of (word id, count) pairs") from error
    ids = np.asarray(columns)
    if len(bad := np.flatnonzero((ids < 0) | (ids >= len(words)))):
        raise InputError(
            f"document {rows[bad[0]]} has the word id {ids[bad[0]]}, but the vocabulary has {len(words):,} words"
        )
    return sparse.coo_matrix((values, (rows, columns)), (size, len(words))), words


def _beside(path: Path) -> Path:
    name = path.name.removesuffix(".gz")
    stem = Path(name).stem
    names = [f"{name}.vocab", f"{stem}.vocab", f"{stem}.tokens", f"{stem}_wordids.txt", "vocab.txt"]
    if name.startswith("docword."):
        names.insert(0, name.replace("docword", "vocab", 1))
    for candidate in (path.with_name(name + ending) for name in names for ending in ("", ".gz")):
        if candidate.is_file():
            return candidate
    raise InputError(f"{path} holds counts without their words; give a vocabulary, or put {names[0]} beside it")


def _read_vocabulary(path: Path, encoding: str | None) -> list[str]:
    """A word a line, or what gensim's `Dictionary.save_as_text` writes: a count, then id, word and frequency."""
    if kind_of(path) in (".dict", ".id2word", ".pkl"):
        raise InputError(f"{path} is a pickle, which is never opened; write it with Dictionary.save_as_text")
    with opened(path, encoding) as file:
        rows = [line.strip() for line in lines(file, path)]
    while rows and not rows[-1]:
        rows.pop()
    entries = [re.fullmatch(r"([0-9]{1,9})\t(.*)\t[0-9]+", row) for row in rows[bool(rows) and rows[0].isdecimal() :]]
    if entries and all(entries):
        return words_of({int(entry[1]): entry[2] for entry in entries if entry})
    return rows


def _lda_c(content: Iterator[tuple[int, str]]) -> Iterator[list[tuple[int, float]]]:
    for number, line in content:
        size, *entries = line.split()
        try:
            pairs = [(int(word), float(count)) for word, count in (entry.split(":") for entry in entries)]
            if len(pairs) != int(size):
                raise ValueError(size)
        except ValueError as error:
            raise ValueError(f"line {number} is not a number N followed by N pairs id:count") from error
        yield pairs


def _triples(content: Iterator[tuple[int, str]], num_words: int, form: str, notes: Notes) -> sparse.coo_matrix:
    """Both formats give three sizes, then a line for each count: its row and column from 1, and its value."""
    text, uci = (line for _, line in content), form == "uci"
    if not uci:
        banner = next(text, "").lower().split()
        if banner[:3] != ["%%matrixmarket", "matrix", "coordinate"] or banner[4:] != ["general"]:
            raise ValueError("its first line must declare a general matrix in coordinate form")
        text = (line for line in text if not line.startswith("%"))
    sizes = (declared := " ".join(islice(text, 3 if uci else 1))).split()
    if len(sizes) != 3 or not all(size.isdecimal() for size in sizes):
        raise ValueError("it must begin with the numbers of documents, words and counts")
    height, width, entries = map(int, sizes)
    parts = [np.empty((0, 3))]
    while part := list(islice(text, 2**16)):
        parts.append(np.loadtxt(part, comments=None, ndmin=2))
        if parts[-1].shape[1] != 3:
            raise ValueError("each count needs a line of three numbers")
    table = np.concatenate(parts)
    if len(table) != entries:
        raise ValueError(f"it declares {entries:,} counts and holds {len(table):,}, so it is cut short or altered")
    if max(height, width) > max(num_words, 10**6 + 100 * entries):
        raise ValueError(f"it declares {max(height, width):,} documents for only {entries:,} counts")
    places = table[:, :2]
    if not ((places >= 1) & (places <= (height, width)) & (places == np.floor(places))).all():
        raise ValueError(f"rows must be numbered from 1 to {height:,}, and columns from 1 to {width:,}")
    matrix = sparse.coo_matrix((table[:, 2], tuple(places.T.astype(np.int64) - 1)), (height, width))
    if form == "matrix-market" and height == num_words != width:
        form = _layout(matrix, padded=declared.rstrip("\n").endswith("  "))
    if form == "term-document":
        notes.add("The matrix was read with a row for each word")
        matrix = matrix.T
    # gensim makes a matrix only as wide as the highest id that is used.
    if matrix.shape[1] != num_words and not (matrix.shape[1] == matrix.col.max(initial=-1) + 1 < num_words):
        raise ValueError(f"its shape is ({height:,}, {width:,}), but the vocabulary has {num_words:,} words")
    if unused := num_words - matrix.shape[1]:
        notes.add(
            f"The last {unused:,} of the vocabulary's words are not in the matrix; check that the two belong together"
        )
        matrix.resize(matrix.shape[0], num_words)
    return matrix


def _layout(matrix: sparse.coo_matrix, padded: bool) -> str:
    """Of a matrix with as many rows as words. R writes words as rows, column by column. gensim writes documents as
    rows, one by one, below a line of sizes that is `padded` with spaces."""
    height, width = matrix.shape
    if width > height or width > matrix.col.max(initial=-1) + 1 or (np.diff(matrix.row) < 0).any():
        return "term-document"
    if not padded:
        raise ValueError(
            f"its {height:,} rows could be the documents or the words; give the format, {' or '.join(LAYOUTS)}"
        )
    return "document-term"
