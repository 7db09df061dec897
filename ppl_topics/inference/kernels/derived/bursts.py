"""Words that repeat within a document: x_d ~ DirichletMultinomial(b·θ_d·φ).

Seat each document's copies of a word in a Chinese restaurant. Its tables, t_dw ~ CRT(x_dw, b·(θ_d·φ)_w), are then the
tokens of an ordinary mixture, and b is left with T_d·log b + b·log q_d, where q_d ~ Beta(b, n_d).
"""

from functools import lru_cache

import numpy as np
import torch
from scipy import sparse
from scipy.special import gammaln

from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.derived.scales import Scale
from ppl_topics.inference.kernels.derived.terms import Move, State, Term
from ppl_topics.tracing.tape import Node, Tape, Values

_TABULATED = 512  # copies of a word, up to which the log joint counts the ways to seat them


class Bursts(Move):
    """As a move it draws q. The kernel sets `lengths`, the documents' numbers of words, and `doc_topic`."""

    def __init__(self, tape: Tape, concentration: Node, doc_topic: Node) -> None:
        size = doc_topic.shape[0]
        self.concentration = tape.apply(lambda b: b.expand(size), concentration)
        self.lengths, self._log_q = tape.input(1 + torch.rand(size)), tape.input(-torch.rand(size))
        self._tables = tape.apply(lambda counts: counts.sum(1), doc_topic)
        exposure = Term(tape.apply(torch.mul, self._log_q, self.concentration), reads=(self.concentration,))
        self.terms = [Term.of_counts(tape, self._tables, self.concentration), exposure]
        self.scales: list[Scale] = []

    def __call__(self, state: State) -> None:
        b, lengths = (state.values.array(node) for node in (self.concentration, self.lengths))
        state.values[self._log_q] = dirichlet.log_beta_draws(b, lengths, state.rng)

    def rescale(self, counts: sparse.csr_matrix, probabilities: np.ndarray, state: State) -> None:
        """Move b given each nonzero count's probability in its document, with the tables summed out."""
        for scale in self.scales:
            b, lengths = (state.values.array(node) for node in (self.concentration, self.lengths))
            scale(state, counts.data, np.repeat(b, np.diff(counts.indptr)) * probabilities, b, lengths)

    def seated(
        self, counts: sparse.csr_matrix, probabilities: np.ndarray, values: Values, rng: np.random.Generator
    ) -> np.ndarray:
        """The tables of each nonzero count, given its word's probability in its document."""
        b = np.repeat(values.array(self.concentration), np.diff(counts.indptr))
        return dirichlet.tables(counts.data[:, None], (b * probabilities)[:, None], rng).ravel().astype(np.int32)

    def log_seating(self, counts: np.ndarray, tables: np.ndarray, values: Values) -> float:
        """What the log joint has beside that of the tables as tokens."""
        b, lengths, total = (values.array(node) for node in (self.concentration, self.lengths, self._tables))
        few = (counts > 1) & (counts < _TABULATED)
        return float(
            _log_stirling()[counts[few], tables[few]].sum()
            + (total * np.log(b) + gammaln(b) - gammaln(b + lengths)).sum()
        )


@lru_cache(1)
def _log_stirling() -> np.ndarray:
    """The ways to seat n customers at t tables: s(n + 1, t) = n·s(n, t) + s(n, t − 1)."""
    table = np.full((_TABULATED, _TABULATED), -np.inf)
    table[1, 1] = 0
    for n in range(1, _TABULATED - 1):
        table[n + 1, 1:] = np.logaddexp(np.log(n) + table[n, 1:], table[n, :-1])
    return table
