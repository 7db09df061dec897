"""Sparse minibatches as tensors: what a Pyro program is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyro
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.corpus.corpus import Corpus
from ppl_topics.corpus.store.mapped import row_blocks

T = TypeVar("T")
DOCUMENTS = "documents"  # the name of the document plate
_MOST_ON_DEVICE = 2**27  # entries, which take a gigabyte


@dataclass(frozen=True, eq=False)
class SparseCounts:
    """The nonzero entries of a (B, V) count matrix, by document and then by word."""

    offsets: Tensor  # (B + 1,) where each document's entries begin
    rows: Tensor  # (nnz,)
    words: Tensor  # (nnz,)
    values: Tensor  # (nnz,) floats
    shape: torch.Size
    #: Whether products may form the whole matrix. For a small one that is faster, and torch can record it.
    small: bool = False

    @classmethod
    def from_dense(cls, counts: Tensor) -> Self:
        rows, words = counts.nonzero(as_tuple=True)
        offsets = torch.searchsorted(rows.contiguous(), torch.arange(len(counts) + 1, device=counts.device))
        return cls(offsets, rows, words.contiguous(), counts[rows, words], counts.shape)

    # Pyro's enumeration handler, which its NUTS always applies, reads `value.data.shape` and `value.dim()`.
    @property
    def data(self) -> Self:
        return self

    def dim(self) -> int:
        return len(self.shape)

    def to_dense(self) -> Tensor:
        return self.values.new_zeros(self.shape).index_put_((self.rows, self.words), self.values, accumulate=True)

    def sum_by_document(self, entries: Tensor) -> Tensor:
        """(nnz,) → (B,)."""
        return entries.new_zeros(self.shape[0]).index_add(0, self.rows, entries)

    @cached_property
    def by_word(self) -> tuple[Tensor, Tensor]:
        """The order that sorts the entries by word, and where in it each word begins: the transposed matrix."""
        if self.words.device.type == "cpu":  # scipy transposes by counting, which is faster than sorting
            entries = np.arange(len(self.words)), self.words.numpy(), self.offsets.numpy()
            transposed = sparse.csr_matrix(entries, tuple(self.shape)).tocsc()
            return torch.from_numpy(transposed.data), torch.from_numpy(transposed.indptr).long()
        words, order = torch.sort(self.words, stable=True)
        return order, torch.searchsorted(words, torch.arange(self.shape[1] + 1, device=words.device))


@dataclass(frozen=True, eq=False)
class Batch:
    """The documents that a model's program is given: B of the corpus's `num_docs`.

    Attributes:
        counts: (B, V) word counts, kept sparse, with `to_dense()`. `None` when the program simulates.
        lengths: (B,) tokens in each document.
        vocab_size: V.
        num_docs: The size of the whole corpus.
        labels: (B, ...) numbers, as `TopicModel.encode_labels` gives them, or `None`. `transform` withholds them.
        covariates: (B, C), or `None`.
        share: Of a step's documents, if other processes have the rest.

    Examples:
        >>> batch = pt.models.Batch.of(corpus[:3])
        >>> batch.size, batch.counts.to_dense().shape
        (3, torch.Size([3, 916]))
    """

    counts: SparseCounts | None
    lengths: Tensor
    vocab_size: int
    num_docs: int
    labels: Tensor | None = None
    covariates: Tensor | None = None
    share: float = 1.0
    _index: Tensor | None = field(default=None, repr=False)
    _cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, corpus: Corpus, labels: np.ndarray | None = None) -> "Batch":
        """A whole corpus as one batch, for running a program by hand."""
        return next(Batches(corpus.counts, labels, corpus.covariates).in_order(len(corpus)))

    @property
    def size(self) -> int:
        return len(self.lengths)

    @cached_property
    def index(self) -> Tensor:
        """(B,) the documents' row numbers in their corpus."""
        return torch.arange(self.size, device=self.device) if self._index is None else self._index

    def numbered(self, index: np.ndarray, num_docs: int) -> Self:
        """The same documents, as these rows of a corpus of `num_docs`."""
        return replace(self, num_docs=num_docs, _index=torch.tensor(index, dtype=torch.int64, device=self.device))

    @property
    def device(self) -> torch.device:
        return self.lengths.device

    def cache(self, name: str, value: T) -> T:
        """A guide leaves a costly function of the parameters for the run of the model that follows it."""
        self._cache[name] = value
        return value

    def cached(self, name: str, compute: Callable[[], T]) -> T:
        return self._cache.pop(name) if name in self._cache else compute()

    def plate(self) -> Any:
        """The document plate. It yields `index`, and scales log densities by `num_docs / size`."""
        return _Plate(DOCUMENTS, self.num_docs, subsample=self.index, dim=-1, device=self.device)


class _Plate(pyro.plate):
    def _postprocess_message(self, message: Any) -> None:
        """Picks the documents' rows of a `pyro.param` or `pyro.subsample` that has an `event_dim`. Pyro's own does so
        only for a batch smaller than the corpus, though a whole one may be shuffled, and needs its global store."""
        if message["type"] in ("param", "subsample") and (event_dim := message["kwargs"].get("event_dim")) is not None:
            value, dim = message["value"], -1 - event_dim
            if value.dim() >= -dim and value.shape[dim] != 1:
                message["value"] = value.index_select(dim, self.indices)


class Batches:
    """A corpus cut into batches for a device. It is copied to a GPU if it is small, and otherwise read where it lies.
    The host keeps the documents' sizes, so cutting a batch never waits for the device."""

    def __init__(
        self,
        counts: sparse.csr_matrix,
        labels: np.ndarray | None = None,
        covariates: np.ndarray | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        home = device if counts.nnz <= _MOST_ON_DEVICE else "cpu"

        def put(array: Any, dtype: torch.dtype | None = None) -> Tensor:
            if dtype is None:
                dtype = torch.get_default_dtype() if array.dtype.kind == "f" else torch.int64
            return torch.tensor(array, dtype=dtype, device=home)

        self.num_docs, self.vocab_size = counts.shape
        self._device, self._float = device, torch.get_default_dtype()
        self._sizes = np.diff(counts.indptr)
        self._starts = put(counts.indptr)
        entries = counts.indices, counts.data
        self._words, self._values = (torch.from_numpy(np.require(part, None, ["C", "W"])).to(home) for part in entries)
        lengths = np.concatenate([[], *(block @ np.ones(self.vocab_size) for block in row_blocks(counts))])
        self._lengths = put(lengths)
        #: Of the documents that have words.
        self.mean_length = max(float(lengths.sum()), 1) / max(int(np.count_nonzero(lengths)), 1)
        self._labels, self._covariates = (None if array is None else put(array) for array in (labels, covariates))

    def in_order(self, size: int) -> Iterator[Batch]:
        return self._cut(np.arange(self.num_docs), size)

    def shuffled(
        self, size: int, rng: np.random.Generator, skip: int = 0, processes: ProcessGroup = ALONE
    ) -> Iterator[Batch]:
        """This process's part of each batch of an epoch, after the first `skip`."""
        return self._cut(rng.permutation(self.num_docs), size, skip, processes)

    def steps(self, size: int) -> int:
        return -(-self.num_docs // size)

    def _cut(self, order: np.ndarray, size: int, skip: int = 0, processes: ProcessGroup = ALONE) -> Iterator[Batch]:
        """Batches of at most `size` documents, and as even as can be: a small last one would be scaled up hugely."""
        at_home = torch.as_tensor(order, device=self._starts.device)
        steps = self.steps(size)
        for step in range(skip, steps):
            first, last = step * len(order) // steps, (step + 1) * len(order) // steps
            start, stop = (
                first + (last - first) * rank // processes.size for rank in (processes.rank, processes.rank + 1)
            )
            part = slice(start, max(stop, start + 1))  # a process that gets no document runs one that does not count
            yield self._gather(at_home[part], int(self._sizes[order[part]].sum()), (stop - start) / (last - first))

    def _gather(self, documents: Tensor, entries: int, share: float) -> Batch:
        starts = self._starts[documents]
        sizes = self._starts[documents + 1] - starts
        offsets = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
        rows = torch.repeat_interleave(sizes, output_size=entries)
        source = torch.arange(entries, device=rows.device) + (starts - offsets[:-1]).index_select(0, rows)
        words, values = self._words.index_select(0, source).long(), self._values.index_select(0, source).to(self._float)
        offsets, rows, words, values = (part.to(self._device) for part in (offsets, rows, words, values))
        counts = SparseCounts(offsets, rows, words, values, torch.Size((len(documents), self.vocab_size)))
        data = self._labels, self._covariates
        labels, covariates = (None if each is None else each[documents].to(self._device) for each in data)
        lengths, index = self._lengths[documents].to(self._device), documents.to(self._device)
        return Batch(counts, lengths, self.vocab_size, self.num_docs, labels, covariates, share, index)
