"""A sampler's draws, stored compactly."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self
from zlib import crc32

import numpy as np
from scipy import sparse

from ppl_topics.compute.gamma import dirichlet_draws
from ppl_topics.results.sealing import seal, unseal

Packed = dict[str, np.ndarray]
_CELLS, _NEGLIGIBLE = 2**15, 120  # in a block; nats


@dataclass(frozen=True)
class Dirichlets:
    """How a kernel reports a site that it sums out: rows that are Dirichlet(prior + counts) given its state.

    Counts are mostly zero, so they are several times smaller than a draw, which is made when it is needed.

    Attributes:
        counts: (rows, n) whole numbers, in an array or a SciPy sparse array.
        prior: A number, (n,) or (rows, n).
        recomputed: The prior is then not stored, since the inferencer's `with_priors` gives it again.

    Examples:
        >>> pt.inference.Dirichlets(np.array([[2, 0]]), 1.0).mean()
        array([[0.75, 0.25]])
    """

    counts: Any
    prior: Any
    recomputed: bool = False

    def __getitem__(self, rows: Any) -> "Dirichlets":
        return Dirichlets(self.counts[rows], self.prior[rows] if np.ndim(self.prior) == 2 else self.prior)

    def mean(self) -> np.ndarray:
        total = _dense(self.counts) + np.asarray(self.prior, np.float64)
        return total / total.sum(-1, keepdims=True)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """A few rows at a time, so that the temporaries stay in the cache."""
        counts, prior = np.broadcast_arrays(_dense(self.counts), np.asarray(self.prior, np.float64))
        if counts.size <= _CELLS or counts.ndim == 1:
            return dirichlet_draws(counts + prior, rng)
        out, step = np.empty(counts.shape), max(_CELLS // counts.shape[-1], 1)
        for group, first in product(np.ndindex(counts.shape[:-2]), range(0, counts.shape[-2], step)):
            rows = (*group, slice(first, first + step))
            out[rows] = _sparse_draws(counts[rows] + prior[rows], rng)
        return out


def _dense(counts: Any) -> np.ndarray:
    """A sampler may count the rows only when they are indexed."""
    return rows.toarray() if sparse.issparse(rows := counts[:]) else rows


def _sparse_draws(concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dirichlet rows, by Gamma(a) = Gamma(a + 1)·exp(−E/a). At a small a the second factor mostly leaves a share below
    the least float32, and then the first, which is the costly one, is not drawn."""
    with np.errstate(divide="ignore"):
        depths = rng.standard_exponential(concentration.shape) / concentration
    depths -= depths.min(-1, keepdims=True)
    draws, cells = np.zeros(depths.shape), np.flatnonzero(depths < _NEGLIGIBLE)
    draws.reshape(-1)[cells] = rng.standard_gamma(concentration.ravel()[cells] + 1) * np.exp(-depths.ravel()[cells])
    return draws / draws.sum(-1, keepdims=True)


def means(draw: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: value.mean() if isinstance(value, Dirichlets) else np.array(value) for name, value in draw.items()}


def sampled(draw: dict[str, Any], rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {name: v.sample(rng) if isinstance(v, Dirichlets) else np.array(v) for name, v in draw.items()}


def pack(value: Any) -> Packed:
    """A copy in float32, or as the nonzero counts and the gaps between them in the narrowest types that hold them."""
    if not isinstance(value, Dirichlets):
        value = np.asarray(value)
        return {"value": np.array(value, np.float32 if value.dtype.kind == "f" else None)}
    if sparse.issparse(counts := value.counts):
        cells = counts.tocsr().sorted_indices().tocoo()
        places, present = cells.row.astype(np.int64) * counts.shape[1] + cells.col, cells.data
    else:
        places, present = np.flatnonzero(used := counts != 0), counts[used]
    parts = {"gaps": np.diff(places, prepend=0), "counts": present.astype(np.int64)}
    parts = {name: part.astype(np.min_scalar_type(part.max(initial=0))) for name, part in parts.items()}
    prior = {} if value.recomputed else {"prior": np.array(value.prior, np.float32)}
    return parts | {"shape": np.array(counts.shape)} | prior


def unpack(parts: Packed) -> Any:
    if "value" in parts:
        return parts["value"]
    counts = np.zeros(parts["shape"], parts["counts"].dtype)
    counts.reshape(-1)[np.cumsum(parts["gaps"], dtype=np.int64)] = parts["counts"]
    return Dirichlets(counts, parts.get("prior"), "prior" not in parts)


def size_of(draw: dict[str, Packed]) -> int:
    return sum(array.nbytes for parts in draw.values() for array in parts.values())


@dataclass
class Draws:
    """Each chain's stored draws by site, with topics in the order in which the chain had them."""

    #: The sites with a row for each of `documents`, which are rows of the training corpus.
    local: list[str]
    documents: np.ndarray
    #: Of the training corpus, so that documents given later are known to be the same ones, or not.
    fingerprint: int
    steps: list[int] = field(default_factory=list)
    chains: list[list[dict[str, Packed]]] = field(default_factory=list)
    #: The `local` sites' draws, while the chains are without them; see `sealing`.
    closed: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def nbytes(self) -> int:
        return sum(size_of(draw) for chain in self.chains for draw in chain)

    @property
    def has_documents(self) -> bool:
        return any(name in self.chains[0][0] for name in self.local)

    def sealed(self, key: bytes | None) -> Self:
        """With the documents' own sites under `key`, or with none, without them."""
        if not self.has_documents:
            return self
        own, shared = (
            [[{n: v for n, v in draw.items() if (n in self.local) == local} for draw in chain] for chain in self.chains]
            for local in (True, False)
        )
        return replace(self, chains=shared, closed=seal(replace(self, chains=own).state(), key) if key else None)

    def unsealed(self, key: bytes) -> Self:
        """Whole again, if the key is the one."""
        if self.closed is None or (state := unseal(self.closed, key)) is None:
            return self
        pairs = zip(self.chains, self.from_state(state).chains, strict=True)
        chains = [[shared | own for shared, own in zip(*pair, strict=True)] for pair in pairs]
        return replace(self, chains=chains, closed=None)

    def at(self, chain: int, index: int) -> dict[str, Any]:
        return {name: unpack(parts) for name, parts in self.chains[chain][index].items()}

    def state(self) -> dict[str, Any]:
        """Each kind of array is joined over the draws, since a file cannot hold any number of arrays."""
        draws = [draw for chain in self.chains for draw in chain]
        sites = {
            name: {part: _joined([draw[name][part] for draw in draws]) for part in parts}
            for name, parts in (draws[0] if draws else {}).items()
        }
        return vars(self) | {"chains": len(self.chains), "sites": sites}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        count = len(state["steps"])
        draws: list[dict[str, Packed]] = [{} for _ in range(state["chains"] * count)]
        for name, parts in state["sites"].items():
            for part, joined in parts.items():
                pieces = np.split(joined["data"], np.cumsum(joined["shapes"].prod(1))[:-1])
                for draw, piece, shape in zip(draws, pieces, joined["shapes"], strict=True):
                    draw.setdefault(name, {})[part] = piece.reshape(shape)
        chains = [draws[chain * count : (chain + 1) * count] for chain in range(state["chains"])]
        return cls(
            state["local"], state["documents"], state["fingerprint"], state["steps"], chains, state.get("closed")
        )


def _joined(arrays: list[np.ndarray]) -> dict[str, np.ndarray]:
    shapes = np.array([array.shape for array in arrays], np.int64)
    return {"data": np.concatenate([array.ravel() for array in arrays]), "shapes": shapes}


def fingerprint(counts: Any) -> int:
    """Of a sparse matrix's documents, in order. It reads only their numbers of distinct words and a few counts."""
    stride = 1 + counts.nnz // 100_000
    parts = counts.indptr, counts.indices[::stride], counts.data[::stride]
    return crc32(np.concatenate(parts, dtype=np.int64).tobytes())


def spread(size: int, count: int) -> np.ndarray:
    """At most `count` evenly spaced indices below `size`, the last included."""
    count = min(count, size)
    return np.arange(1, count + 1) * size // max(count, 1) - 1
