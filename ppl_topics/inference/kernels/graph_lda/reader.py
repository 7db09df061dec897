"""The particles that estimate held-out likelihood: copies of one document that see more and more of its tokens. The
same moves run as in training, with topics and transitions held fixed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ppl_topics.compute.gamma import log_gamma_draws
from ppl_topics.compute.simd import stream
from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import choose
from ppl_topics.inference.kernels.graph_lda.levels import open_document
from ppl_topics.inference.kernels.graph_lda.sampler import Move
from ppl_topics.inference.kernels.graph_lda.state import Documents, State
from ppl_topics.inference.kernels.samples import Sample, topic_means


@inlined
def _cell_probability(s: State, document: int, cell: int) -> float:
    share = (s.in_path[cell] + s.kappa / s.paths) / (s.stop[document] - s.start[document] + s.kappa)
    return share * (s.prior[cell] + s.dirichlet * s.in_cell[cell]) / (s.whole[cell] + s.dirichlet * s.in_path[cell])


@entry_point
def _reveal(s: State, count: int, predicted: np.ndarray) -> None:
    """Give each document its next tokens, each in a cell drawn from its conditional."""
    cells = s.paths * (s.depth + 1)
    for document in range(s.begin, s.end):
        open_document(s, document)
        for _ in range(count):
            token, total = s.stop[document], 0.0
            for cell in range(cells):
                topic = (s.counts[s.words[token], s.node[cell]] + s.eta) / (
                    s.sizes[s.node[cell]] + len(s.counts) * s.eta
                )
                total += _cell_probability(s, document, cell) * topic
                s.running[cell] = total
            s.cells[token] = cell = choose(s, s.running, cells)
            s.level_counts[document * s.paths + s.which[cell], s.level[cell]] += 1
            s.in_cell[cell] += 1
            for other in range(cells):
                s.in_path[other] += s.which[other] == s.which[cell]
            s.stop[document] += 1
            predicted[document] = total


class Reader(Sample):
    """`state` holds the fixed transitions. `restart` draws paths from the prior, and `moves` resample them."""

    def __init__(self, state: State, counts: sparse.csr_matrix, restart: Move, moves: Sequence[Move]) -> None:
        self.state, self.restart, self.moves, self._counts = state, restart, moves, counts
        state.learning = 0
        state.set_topics(counts)

    @cached_property
    def topics(self) -> np.ndarray:  # type: ignore[override]
        return topic_means(self._counts, self.state.eta)

    def prior_proportions(self, count: int, rng: np.random.Generator) -> sparse.csr_matrix:
        s = self.state
        self.begin(np.zeros(0, np.uint32), count, rng)
        level, length = np.arange(s.depth + 1), s.length[:, None]
        if s.dirichlet:
            logs = log_gamma_draws(np.tile(s.gamma, (len(length), 1)), rng)
        else:
            logs = level * np.log1p(-s.tau[:, None])
        shares = log_gamma_draws(np.full((count, s.paths), s.kappa / s.paths), rng)
        weights = softmax(np.where(level <= length, logs, -np.inf), 1) * softmax(shares, 1).reshape(-1, 1)
        nodes = np.take_along_axis(s.path, np.clip(length - level if s.from_leaf else level, 0, length), 1)
        rows = np.arange(count).repeat(weights.size // count)
        return sparse.csr_matrix((weights.ravel(), (rows, nodes.ravel())), (count, len(s.sizes)))

    def begin(self, words: np.ndarray, particles: int, rng: np.random.Generator) -> list[np.ndarray]:
        s = self.state
        s.set_documents(Documents.copies(words, particles, len(s.counts)))
        s.stop[:], s.random = s.start, stream(rng)
        self.restart(s)
        return [s.path, s.length, s.tau, s.level_counts, s.cells[:-1]]

    def reveal(self, count: int) -> np.ndarray:
        _reveal(self.state, count, predicted := np.empty(self.state.end))
        return predicted

    def sweep(self) -> None:
        for move in self.moves:
            move(self.state)
