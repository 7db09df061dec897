"""The rounds of the search, for each path of each document."""

import math

import numpy as np

from ppl_topics.compute.simd import inline
from ppl_topics.compute.structs import entry_point, not_inlined
from ppl_topics.inference.kernels.graph_lda.placing.candidates import measure_gains, propose, viterbi
from ppl_topics.inference.kernels.graph_lda.placing.evidence import fit
from ppl_topics.inference.kernels.graph_lda.placing.state import FLOOR, Search
from ppl_topics.models.parts.concepts import EXIT

ROUNDS = 4  # at most
_TURNS = 2  # of each path, if there are several
_MOST_TOKENS = 20_000  # are enough to place a document, and float32 sums of more would be too coarse


@inline
def _find(s: Search) -> int:
    """Returns the best candidate."""
    s.count, best, s.score[0] = 1, np.int64(0).item(), -math.inf
    s.mixture[0, 0], s.mixture[0, 1] = 1 - 1 / s.paths, 1 / s.paths
    for _ in range(ROUNDS):
        measure_gains(s, best)
        viterbi(s)
        lanes = propose(s)
        fit(s, lanes)
        earlier, s.count = best, s.count + lanes
        for c in range(s.count - lanes, s.count):
            best = c if s.score[c] > s.score[best] else best
        if best == earlier:
            break
    return best


@not_inlined
def _mix_others(s: Search, r: int) -> float:
    """Set `others` to the mixture of all paths but r. Returns their share."""
    rest = 0.0
    for other in range(s.paths):
        rest += s.shares[other] * (other != r)
    s.others[: s.size] = 0
    for t in range(len(s.layer) if s.paths > 1 else 0):
        weight = 0.0
        for other in range(s.paths):
            weight += s.shares[other] * (other != r) * s.means[other, t]
        for i in range(s.size if weight > FLOOR * rest else 0):
            s.others[i] += weight / rest * s.table[s.words[i], t]
    return rest


@not_inlined
def _average(s: Search, best: int, r: int) -> float:
    """Set path r's `means` to its posterior mean proportions. Returns its share of the document."""
    s.means[r] = 0
    total = share = 0.0
    for c in range(s.count):
        if c == best or s.score[c] > s.score[best] - 20:
            total += (chance := math.exp(s.score[c] - s.score[best]) if c != best else 1.0)
            for step in range(s.length[c] + 1):
                s.means[r, s.path[c, step]] += chance * s.mixture[c, 1 + step]
                share += chance * s.mixture[c, 1 + step]
    for t in range(len(s.layer)):
        s.means[r, t] /= share
    return min(share / total, 1 - FLOOR)


@entry_point
def place(
    s: Search, offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, columns: np.ndarray, proportions: np.ndarray,
    paths: np.ndarray, taus: np.ndarray,
) -> None:  # fmt: skip
    """For documents in CSR arrays: `proportions` (D, T), with node t's in `columns[t]`, and the likeliest `paths`
    (D, Q, L + 2) and their `taus` (D, Q)."""
    for document in range(len(proportions)):
        s.size, tokens = offsets[document + 1] - offsets[document], 0.0
        for entry in range(offsets[document], offsets[document + 1]):
            tokens += counts[entry]
        s.tokens = min(tokens, _MOST_TOKENS)
        for i in range(s.size):
            entry = offsets[document] + i
            s.words[i], s.counts[i] = words[entry], counts[entry] * (s.tokens / max(tokens, 1.0))
        s.means[:], s.shares[:] = 0, 1 / s.paths
        s.means[:, 0] = 1
        for turn in range(1 if s.paths == 1 else _TURNS * s.paths):
            r = turn % s.paths
            rest = _mix_others(s, r)
            best = _find(s)
            share = _average(s, best, r)
            for other in range(s.paths):
                s.shares[other] = share if other == r else s.shares[other] * (1 - share) / rest
            for step in range(s.depth + 2):
                paths[document, r, step] = EXIT if s.path[best, step] == EXIT else columns[s.path[best, step]]
            taus[document, r] = s.tau[best]
        for r in range(s.paths):
            for t in range(len(s.layer)):
                proportions[document, columns[t]] += s.shares[r] * s.means[r, t]
