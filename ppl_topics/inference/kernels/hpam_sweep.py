"""The inner loop of hPAM's collapsed sampler.

With a_s = (α_0s + n_ds)/(Σα_s· + n_ds), a token's walk ends at

    the root ∝ α_0e + n_de,    super-topic s ∝ a_s·(α_se + n_dse),    sub-topic u ∝ Σ_s a_s·(α_su + n_dsu),

each times φ̂. Those sums are kept up to date, so a token costs S + U steps and not S·U: first its node is drawn, and
then, for a sub-topic, the super-topic that it passed through.
"""

from typing import Annotated

import numpy as np

from ppl_topics.compute.simd import stream
from ppl_topics.compute.structs import Floats, FloatTable, Indices, Ints, Struct, entry_point, inlined
from ppl_topics.compute.variates import choose
from ppl_topics.inference.kernels.graph_lda.state import Documents

_ONE, _TWO = np.uint64(1), np.uint64(2)


class Pachinko(Struct):
    """Nodes are the root, then S super-topics, then U sub-topics. Choice 0 is an exit."""

    random: np.uint64
    learning: float  # 1, or 0 while the topics are held fixed
    supers: int
    subs: int
    alpha: Floats  # (1 + S,)
    sub_alpha: FloatTable  # (S, 1 + U)
    eta: float
    counts: Annotated[np.ndarray, "float32", 2]  # (V, 1 + S + U)
    sizes: Floats
    start: Ints
    stop: Ints
    words: Indices
    first_choice: Annotated[np.ndarray, "uint16", 1]
    second_choice: Annotated[np.ndarray, "uint16", 1]
    from_root: Annotated[np.ndarray, "int32", 2]  # (D, 1 + S) n_d·
    from_super: Annotated[np.ndarray, "int32", 2]  # (D, S·(1 + U)) n_ds·
    # Scratch, for the document in hand
    total_alpha: Floats  # (S,) Σα_s·
    passing: Floats  # (S,) a_s
    onward: FloatTable  # (S, 1 + U) α_s· + n_ds·
    ending: Floats  # for each node
    inverse: Floats  # 1/(Vη + n_t)
    weights: Floats  # padded with zeros to a multiple of four
    running: Floats

    def __init__(self, alpha: np.ndarray, sub_alpha: np.ndarray, documents: Documents, rng: np.random.Generator):
        """No token is counted yet."""
        super().__init__()
        self.alpha, self.sub_alpha, self.onward = alpha.copy(), sub_alpha.copy(), sub_alpha.copy()
        self.random, self.learning, self.supers, self.subs = stream(rng), 1, len(sub_alpha), sub_alpha.shape[1] - 1
        self.total_alpha, self.passing = np.zeros((2, self.supers))
        self.sizes, self.ending, self.inverse = np.zeros((3, 1 + self.supers + self.subs))
        self.weights, self.running = np.zeros((2, (len(self.sizes) + 3) // 4 * 4))
        self.counts = np.zeros((documents.vocab_size, len(self.sizes)), np.float32)
        self.set_documents(documents)

    def set_documents(self, documents: Documents) -> None:
        self.start, self.stop, self.words = documents.offsets[:-1], documents.offsets[1:].copy(), documents.words
        self.first_choice, self.second_choice = np.zeros((2, len(self.words)), np.uint16)
        self.from_root = np.zeros((len(documents), len(self.alpha)), np.int32)
        self.from_super = np.zeros((len(documents), self.sub_alpha.size), np.int32)


@entry_point
def _open(s: Pachinko, document: int) -> None:
    s.ending[:] = 0
    s.ending[0] = s.alpha[0] + s.from_root[document, 0]
    for i in range(s.supers):
        s.total_alpha[i] = 0
        for j in range(1 + s.subs):
            s.total_alpha[i] += s.sub_alpha[i, j]
            s.onward[i, j] = s.sub_alpha[i, j] + s.from_super[document, i * (1 + s.subs) + j]
        s.passing[i] = 0
        _reweigh(s, document, i)
    for t in range(len(s.sizes)):
        s.inverse[t] = 1 / (len(s.counts) * s.eta + s.sizes[t])


@inlined
def _reweigh(s: Pachinko, document: int, i: int) -> None:
    """Bring a_i, and its part in `ending`, up to date."""
    tokens = s.from_root[document, 1 + i]
    passing = (s.alpha[1 + i] + tokens) / (s.total_alpha[i] + tokens)
    change, ending, onward = passing - s.passing[i], s.ending[1 + s.supers :], s.onward[i, 1:]
    s.passing[i], s.ending[1 + i] = passing, passing * s.onward[i, 0]
    for j in range(np.uint64(s.subs)):
        ending[j] += change * onward[j]


@entry_point
def _count(s: Pachinko, document: int, token: int, change: int) -> None:
    first, second = np.int64(s.first_choice[token]), np.int64(s.second_choice[token])
    s.from_root[document, first] += change
    node = s.supers + second if second else first
    if first:
        cell = (first - 1) * (1 + s.subs) + second
        s.from_super[document, cell] += change
        s.onward[first - 1, second] = s.sub_alpha[first - 1, second] + s.from_super[document, cell]
        s.ending[node] += s.passing[first - 1] * change
        _reweigh(s, document, first - 1)
    else:
        s.ending[0] = s.alpha[0] + s.from_root[document, 0]
    if s.learning:
        s.counts[s.words[token], node] += change
        s.sizes[node] += change
        s.inverse[node] = 1 / (len(s.counts) * s.eta + s.sizes[node])


@entry_point
def _draw(s: Pachinko, token: int) -> float:
    """Draw the walk of a token that is not counted. Returns the normaliser."""
    counts, eta, weights, size, total = s.counts[s.words[token]], s.eta, s.weights, np.uint64(len(s.sizes)), 0.0
    for t in range(size):
        weights[t] = max(s.ending[t], 0.0) * s.inverse[t] * (counts[t] + eta)  # rounding can leave a sum below zero
    for group in range(np.uint64(len(weights) // 4)):  # by fours, which shortens the chain of additions
        at = np.uint64(4) * group
        total += (weights[at] + weights[at + _ONE]) + (weights[at + _TWO] + weights[at + _TWO + _ONE])
        s.running[group] = total
    first, within = 4 * choose(s, s.running, len(weights) // 4), 0.0
    for i in range(4):
        within += weights[np.uint64(first + i)]
        s.running[i] = within
    first += choose(s, s.running, 4)
    second = max(first - s.supers, 0)
    if second:
        through = 0.0
        for i in range(np.uint64(s.supers)):
            through += s.passing[i] * s.onward[i, np.uint64(second)]
            s.running[i] = through
        first = 1 + choose(s, s.running, s.supers)
    s.first_choice[token], s.second_choice[token] = first, second
    return total


@entry_point
def count_tokens(s: Pachinko) -> None:
    for document in range(len(s.start)):
        _open(s, document)
        for token in range(s.start[document], s.stop[document]):
            _count(s, document, token, np.int64(1))


@entry_point
def resample_walks(s: Pachinko) -> None:
    for document in range(len(s.start)):
        _open(s, document)
        for token in range(s.start[document], s.stop[document]):
            _count(s, document, token, np.int64(-1))
            _draw(s, token)
            _count(s, document, token, np.int64(1))


@entry_point
def reveal(s: Pachinko, count: int, predicted: np.ndarray) -> None:
    """Give each document its next tokens, each with a walk drawn from its conditional."""
    for document in range(len(s.start)):
        _open(s, document)
        for _ in range(count):
            predicted[document] = _draw(s, s.stop[document]) / (s.alpha.sum() + s.stop[document] - s.start[document])
            _count(s, document, s.stop[document], np.int64(1))
            s.stop[document] += 1
