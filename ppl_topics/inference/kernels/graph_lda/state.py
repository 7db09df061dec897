"""The state of a sampler in which documents follow paths through layers of slots. hLDA shares it."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from ppl_topics.compute.simd import LANES, padded_zeros, stream
from ppl_topics.compute.structs import Flags, Floats, FloatTable, Indices, Ints, IntTable, Struct
from ppl_topics.inference.kernels.samples import require
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.models.parts.concepts import EXIT, FREE, MAX_CELLS, Slots

#: The Metropolis-Hastings moves, in the order of `State.proposed` and `State.accepted`.
PROPOSALS = (
    *("path_and_levels", "tau", "stick_order", "split", "merge"),
    *("alpha", "beta", "eta", "gamma", "width", "reroute"),
)
PATH_AND_LEVELS, TAU, STICK_ORDER, SPLIT, MERGE, ALPHA, BETA, ETA, GAMMA, WIDTH, REROUTE = range(len(PROPOSALS))
NONE = -1  # the end of a list of edges; the length of a path that has not been placed
TABULATED = 128  # nearly all word counts are below this, and are handled through their histogram


@dataclass(frozen=True)
class Documents:
    """Tokens by document. While a model learns, those of one document must be sorted by word."""

    offsets: np.ndarray  # (D + 1,)
    words: np.ndarray
    vocab_size: int

    @classmethod
    def of(cls, counts: sparse.csr_matrix) -> "Documents":
        offsets = np.concatenate([[0], np.cumsum(counts.data, dtype=np.int64)])[counts.indptr]
        return cls(offsets, np.repeat(counts.indices.astype(np.uint32), counts.data), counts.shape[1])

    @classmethod
    def blank(cls, vocab_size: int) -> "Documents":
        return cls.copies(np.zeros(0, np.uint32), 1, vocab_size)

    @classmethod
    def copies(cls, words: np.ndarray, count: int, vocab_size: int) -> "Documents":
        return cls(np.arange(count + 1) * len(words), np.tile(words, count), vocab_size)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def owners(self) -> np.ndarray:
        """Each token's document."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))


class State(Struct):
    """T slots, V words, D documents of Q paths each, L layers below the root. Path u belongs to document u // Q."""

    random: np.uint64
    learning: float  # 1, or 0 while topics and transitions are held fixed and documents add nothing to them
    proposed: Ints
    accepted: Ints

    # Slots. One that is not `active` is outside its layer's present width.
    depth: int
    first: Ints
    layer: Ints
    permanent: Flags
    active: Flags
    width: Ints  # (L + 1,) active slots
    visits: Ints  # (T,) paths
    skip: bool
    frozen: bool
    child_offsets: Ints  # the given edges, by parent
    children: Ints
    parent: Ints  # (T,) in hLDA's tree
    branching: float  # the weight of a new child there

    # Topics
    eta: float
    counts: Annotated[np.ndarray, "float32", 2]  # (V, T padded) n_tw
    occupied: Annotated[np.ndarray, "uint32", 2]  # a bit for each count, which is set if the count is not zero
    sizes: Floats  # (T,) n_t

    # Each slot's used edges, as a linked list in stick order
    alpha: float
    beta: float
    head: Ints
    traffic: Floats  # (T,) the sum of a slot's traversals
    unused: Floats  # (T,) the probability of any one unused edge
    log_exit: Floats  # (T,)
    stale: Flags  # (T,) whether these two and `probability` lag behind the counts
    following: Ints
    target: Ints
    position: Ints
    traversals: Floats
    probability: Floats
    spare: int  # the head of the list of edges that are not in use

    # Documents. A move treats those from `begin` up to `end`.
    begin: int
    end: int
    start: Ints
    stop: Ints
    words: Indices
    cells: Annotated[np.ndarray, "uint16", 1]  # for each token, (L + 1)·(which of the Q paths) + its level
    paths: int
    path: IntTable  # (D·Q, L + 2) from the root, padded with EXIT
    length: Ints  # λ: nodes below the root
    level_counts: IntTable  # (D·Q, L + 1)
    labels: IntTable  # (D·Q, 1 + W) see `NamedGraph.encode`
    tau: Floats
    from_leaf: bool
    dirichlet: float  # 1 for Dirichlet levels, 0 for geometric ones
    tau_a: float
    tau_b: float
    gamma: Floats
    kappa: float

    # Scratch: the tokens of the path in hand
    held: int
    held_token: Ints
    held_word: Indices
    held_level: Indices
    drawn_level: Indices
    listed: Indices  # the words of one level
    inverse: Annotated[np.ndarray, "float32", 1]
    products: Annotated[np.ndarray, "float32", 1]  # (64,)
    # by level, or by cell
    lane: Indices  # 0, 1, 2, ...
    which: Indices  # of the Q paths
    level: Indices
    node: Indices
    prior: Floats
    whole: Floats
    in_cell: Floats
    in_path: Floats
    size: Floats
    # by step along a path, and by slot
    proposal: Ints
    old_position: Ints
    low: Ints
    high: Ints
    weight: FloatTable
    value: FloatTable
    running: Floats
    marked: Floats
    choices: Ints
    affinity: Annotated[np.ndarray, "float32", 1]
    # for splits, merges and changes of route
    group: IntTable
    group_word: Indices
    columns: FloatTable
    first_step: int
    last_step: int
    routes: IntTable
    inverse_sizes: Annotated[np.ndarray, "float32", 1]
    other_tau: Floats
    tau_grid: Annotated[np.ndarray, "float32", 2]
    # for the likelihoods of γ and η
    rising: FloatTable
    histogram: Ints
    large: Floats

    def __init__(self, slots: Slots, documents: Documents, paths: int, rng: np.random.Generator, edges: int = 0):
        """No document is placed yet. There is room for `edges` edges beyond those of the documents' paths."""
        super().__init__()
        size, steps, count = len(slots), slots.depth + 1, len(documents) * paths
        self.random, self.learning, self.paths, self.kappa = stream(rng), 1, paths, 1
        self.proposed, self.accepted = np.zeros(len(PROPOSALS)), np.zeros(len(PROPOSALS))

        self.depth, self.first, self.layer, self.permanent = slots.depth, slots.first, slots.layer, slots.permanent
        self.active, self.width, self.skip, self.frozen = np.ones(size), np.diff(slots.first), slots.skip, slots.frozen
        self.child_offsets, self.children = np.searchsorted(slots.edges[:, 0], np.arange(size + 1)), slots.edges[:, 1]
        self.counts = padded_zeros(documents.vocab_size + 1, size)[:-1]  # a vector may run past the end of a row
        self.occupied = np.zeros((documents.vocab_size, self.counts.shape[1] // LANES), np.uint32)
        self.zeros(size, "visits", "parent", "sizes", "head", "traffic", "unused", "log_exit", "stale")
        self.zeros(edges + count * steps, "following", "target", "position", "traversals", "probability")

        self.gamma = np.ones(steps)
        self.set_documents(documents)

        self.lane = np.arange(MAX_CELLS)
        self.which, self.level = np.divmod(self.lane, steps)
        self.zeros(MAX_CELLS, "node", "prior", "whole", "in_cell", "in_path", "size")
        self.zeros(steps + 1, "proposal", "old_position", "low", "high")
        self.zeros((steps, size), "weight", "value")
        self.zeros(2 * LANES, "products")
        self.zeros(max(size, MAX_CELLS) + 1, "running", "marked", "choices")
        self.affinity, self.inverse_sizes = padded_zeros(2, size)
        self.group, self.columns = np.zeros((count, max(10, 3 + 2 * steps))), np.zeros((documents.vocab_size, 2))
        self.routes, self.other_tau, self.tau_grid = np.zeros((2, steps + 1)), np.zeros(count), np.zeros((steps, LANES))
        self.rising, self.histogram = np.zeros((2 * steps, TABULATED + 1)), np.zeros(TABULATED)

    def set_documents(self, documents: Documents) -> None:
        """Take these documents, with no label and no path."""
        tokens, count, steps = len(documents.words), len(documents) * self.paths, self.depth + 1
        self.start, self.stop, self.words = documents.offsets[:-1], documents.offsets[1:].copy(), documents.words
        self.end, self.level_counts, self.tau = len(documents), np.zeros((count, steps)), np.full(count, 0.5)
        self.path, self.length = np.full((count, steps + 1), EXIT), np.full(count, NONE)
        self.set_labels(None)
        self.zeros(tokens + 1, "cells", "group_word")
        longest = np.diff(documents.offsets).max()
        self.zeros(longest + 1, "held_token", "held_word", "held_level", "drawn_level", "listed", "inverse")
        self.zeros(tokens // TABULATED + 1, "large")

    def set_labels(self, labels: np.ndarray | None) -> None:
        """(D, 1 + W) labels in slots, for each document's first path."""
        self.labels = np.full((len(self.length), 1 if labels is None else labels.shape[1]), FREE)
        self.labels[:: self.paths] = FREE if labels is None else labels

    def set_edges(self, edges: np.ndarray, traversals: np.ndarray) -> None:
        """Take these (source, target, stick position) rows as the used edges."""
        order = np.lexsort((edges[:, 2], edges[:, 0]))
        source, count, slots = edges[order, 0], len(edges), len(self.head)
        self.target[:count], self.position[:count] = edges[order, 1:].T
        self.traversals[:count] = traversals[order]
        self.following[:] = np.arange(1, len(self.following) + 1)
        self.following[np.flatnonzero(np.diff(source, append=slots))] = NONE
        used, heads = np.unique(source, return_index=True)
        self.head[:], self.stale[:], self.spare = NONE, True, count
        self.head[used] = heads
        self.traffic[:] = np.bincount(source, traversals[order], slots)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `set_edges`."""
        source, edge, found = np.arange(len(self.head)), self.head, []
        while len(edge):
            source, edge = source[edge != NONE], edge[edge != NONE]
            found.append([source, edge])
            edge = self.following[edge]
        source, edge = np.concatenate(found, axis=1)
        return np.column_stack([source, self.target[edge], self.position[edge]]), self.traversals[edge]

    def set_active(self, active: np.ndarray) -> None:
        self.active[:] = active
        self.width[:] = np.add.reduceat(self.active.astype(np.int64), self.first[:-1])
        self.stale[:] = True

    def set_topics(self, counts: sparse.csr_matrix) -> None:
        """Take these (V, T) counts."""
        entries, slots = counts.tocoo(), len(self.sizes)
        self.counts[:, :slots], self.occupied[:] = 0, 0
        self.counts[entries.row, entries.col] = entries.data
        bits = np.uint32(1) << (entries.col % LANES).astype(np.uint32)
        np.bitwise_or.at(self.occupied, (entries.row, entries.col // LANES), bits)
        self.sizes[:] = np.bincount(entries.col, entries.data, slots)

    def set_columns(self, slots: np.ndarray, counts: np.ndarray) -> None:
        """Take dense (V, len(slots)) counts for these slots."""
        self.counts[:, slots], self.sizes[slots] = counts, counts.sum(0, dtype=np.float64)
        self.occupied[:] = np.packbits(self.counts > 0, axis=1, bitorder="little").view("<u4")

    def topics(self) -> sparse.csr_matrix:
        """The inverse of `set_topics`."""
        word, block = self.occupied.nonzero()
        values = self.counts.reshape(len(self.counts), -1, LANES)[word, block]
        row, lane = values.nonzero()
        entries = values[row, lane], (word[row], block[row] * LANES + lane)
        return sparse.csr_matrix(entries, (len(self.counts), len(self.sizes)))

    def log_likelihoods(self) -> np.ndarray:
        """(D,) log p(a document's words | its paths and levels), with the topics at their means."""
        owners = np.repeat(np.arange(len(self.start)), self.stop - self.start)
        cells = self.cells[: len(owners)]
        u, level = owners * self.paths + self.which[cells], self.level[cells]
        nodes = self.path[u, self.length[u] - level if self.from_leaf else level]
        chances = (self.counts[self.words, nodes] + self.eta) / (self.sizes + len(self.counts) * self.eta)[nodes]
        return np.bincount(owners, np.log(chances), len(self.start))

    def saved(self) -> dict[str, Any]:
        incidentals = {name: getattr(self, name) for name in ("random", "proposed", "accepted", "occupied")}
        return incidentals | {"path": self.path, "cells": self.cells[:-1]}

    def restore_incidentals(self, saved: dict[str, Any]) -> None:
        """What does not follow from the paths and the cells, once those are counted."""
        self.random = saved["random"]
        known = self.proposed[: len(saved["proposed"])]  # the file may be older than the last moves
        for name in ("proposed", "accepted"):
            getattr(self, name)[: len(known)] = like(saved[name], known, 0)
        self.occupied[:] |= like(saved["occupied"], self.occupied)  # spare bits change the rounding of products
        require(
            not (self.occupied[:, -1].astype(np.uint64) >> np.uint64((len(self.sizes) - 1) % LANES + 1)).any(), "counts"
        )
