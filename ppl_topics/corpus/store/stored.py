"""A `Corpus` whose counts, texts and columns stay in files."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ppl_topics.compute.workers import Workers
from ppl_topics.corpus.checks import checked_column
from ppl_topics.corpus.corpus import Corpus
from ppl_topics.corpus.files.request import batched
from ppl_topics.corpus.store.counting import Texts, TextSpool, cores, count_blocks
from ppl_topics.corpus.store.mapped import MatrixSpool, Spool, row_blocks, row_sums, take_rows
from ppl_topics.corpus.store.opening import OpenStore
from ppl_topics.corpus.text.preprocessor import Counted, Preprocessor
from ppl_topics.corpus.vocabulary import Limits, Projection
from ppl_topics.errors import InputError

_MAPPED = frozenset(("counts", "lengths", "unknown", "texts", "columns", "source_rows", "sources", "_all_counts"))


class Chosen(NamedTuple):
    """The counts over a vocabulary."""

    vocabulary: list[str]
    counts: sparse.csr_matrix
    unknown: np.ndarray
    lengths: np.ndarray


def choose(counted: Counted, vocabulary: list[str], preprocessor: Preprocessor, threads: int, folder: Path) -> Chosen:
    projection, parts = Projection(counted[1], vocabulary, preprocessor), row_blocks(counted[0])
    counts, unknown, lengths = MatrixSpool(folder), Spool(np.int64, folder), Spool(np.int64, folder)
    with Workers(threads) as workers:
        while results := workers.map(projection, islice(parts, threads)):
            for block, lost in results:
                counts.add(block.data, block.indices, block.indptr)
                unknown.add(lost)
                lengths.add(row_sums(block))
    return Chosen(vocabulary, counts.matrix(len(vocabulary)), unknown.array(), lengths.array())


@dataclass(frozen=True, eq=False)
class Columns(Mapping[str, np.ndarray]):
    """A table's other columns, each read when it is first asked for."""

    names: list[str]
    data: np.ndarray  # JSON lists of cells, one after another
    pieces: np.ndarray  # (lists, 3): each one's column, its first row, and where in `data` it ends
    size: int
    rows: np.ndarray | None = None  # if only these are meant
    _read: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(name)
        if name not in self._read:
            cells, ends = [None] * self.size, np.concatenate([[0], self.pieces[:, 2]])
            try:
                for piece in np.flatnonzero(self.pieces[:, 0] == self.names.index(name)):
                    part, first = json.loads(self.data[ends[piece] : ends[piece + 1]].tobytes()), self.pieces[piece, 1]
                    cells[first : first + len(part)] = part
                column = checked_column(name, cells, self.size)
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(f"the store's column {name!r} is damaged") from error
            self._read[name] = column if self.rows is None else column[self.rows]
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def take(self, rows: np.ndarray) -> "Columns":
        return replace(self, rows=rows if self.rows is None else self.rows[rows])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StoredCorpus(Corpus):
    """What `Corpus.read` gives for a store. Whatever is made from it, and is large, goes to nameless files."""

    path: Path
    #: Counts that exist already. They hold while the documents, the vocabulary and the words accepted stay the same.
    _ready: Chosen | None = None
    _opened: OpenStore | None = None
    _semicolons: bool = False  # whether its file had them between cells
    _processes: int | None = None

    def __getattribute__(self, name: str) -> Any:
        if name in _MAPPED and self._opened is not None:
            self._opened.check()
        return super().__getattribute__(name)

    def __getstate__(self) -> dict[str, Any]:
        if self._opened is not None:
            self._opened.check()
        return vars(self) | {"_opened": None}  # a pickle holds the arrays themselves

    @cached_property
    def vocabulary(self) -> list[str]:
        return super().vocabulary if self._ready is None else self._ready.vocabulary

    @cached_property
    def _chosen(self) -> Chosen:
        counted = self._all_counts, self._all_words
        return self._ready or choose(
            counted, self.vocabulary, self.preprocessor, self._processes or cores(), self.path.parent
        )

    @cached_property
    def _projection(self) -> tuple[sparse.csr_matrix, np.ndarray]:
        return self._chosen.counts, self._chosen.unknown

    @cached_property
    def lengths(self) -> np.ndarray:
        return self._chosen.lengths

    def with_data(self, labels: Any = None, covariates: Any = None, **more: Any) -> Self:
        return replace(super().with_data(labels, covariates, **more), _ready=vars(self).get("_chosen", self._ready))

    def _onto(self, vocabulary: list[str], preprocessor: Preprocessor) -> Self:
        ready = vars(self).get("_chosen", self._ready)
        same = ready is not None and ready.vocabulary == vocabulary and preprocessor.accepts_like(self.preprocessor)
        return replace(super()._onto(vocabulary, preprocessor), _ready=ready if same else None)

    def _kept(self, texts: Iterable[str]) -> Any:
        spool = TextSpool(self.path.parent)
        for part in batched(texts, len):
            spool.add(Texts.of(part))
        return spool.texts()

    def _recounted(self, preprocessor: Preprocessor) -> Self:
        texts: Any = self.texts
        counts, words = count_blocks(texts.blocks(), preprocessor, self._processes or cores(), self.path.parent)
        return replace(self, _all_counts=counts, _all_words=words, preprocessor=preprocessor, _ready=None)

    def _rows(self, rows: np.ndarray, choice: Limits | list[str]) -> Self:
        ready, folder = self._ready, self.path.parent
        if ready is not None and choice == ready.vocabulary:
            counts = take_rows(ready.counts, rows, folder)
            ready = Chosen(ready.vocabulary, counts, ready.unknown[rows], ready.lengths[rows])
        else:
            ready = None
        return replace(super()._rows(rows, choice), _ready=ready)

    def _take(self, rows: np.ndarray) -> tuple[sparse.csr_matrix, Any]:
        columns: Any = self.columns
        return take_rows(self._all_counts, rows, self.path.parent), columns.take(rows)
