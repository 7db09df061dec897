"""Discrete sites, drawn by trying each of their values."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ppl_topics.compute.simd import kernel, stream
from ppl_topics.compute.variates import fine_uniform
from ppl_topics.inference.kernels.derived.terms import Move, State
from ppl_topics.inference.kernels.lda_sweep import eta_at
from ppl_topics.inference.kernels.tokens import Tokens, WordPrior
from ppl_topics.tracing.recorded import Recorded, RecordedSite
from ppl_topics.tracing.tape import Function, Node, Values


class Enumerate(Move):
    """Gibbs, one entry after another. `density` has a row for each document, if they are independent, or else one."""

    def __init__(self, site: RecordedSite, density: Node) -> None:
        assert site.choices is not None
        self.site, self.choices, self._rows = site, site.choices.to(site.value.dtype).numpy(), density.shape[0]
        self.entries = site.value.shape.numel() // self.choices[0].size // self._rows
        self._density = Function([density], site.value)

    def __call__(self, state: State, likelihood: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        value = state.values.array(self.site.value).copy()
        for entry in range(self.entries):
            noise = state.rng.gumbel(size=(len(self.choices), self._rows))
            self.entry(value, entry)[:] = self.choices[
                (self.scores(state.values, value, entry, likelihood) + noise).argmax(0)
            ]
        state.values[self.site.value] = value

    def entry(self, value: np.ndarray, entry: int) -> np.ndarray:
        return value.reshape(self._rows, -1, *self.choices.shape[1:])[:, entry]

    def scores(self, values: Values, value: np.ndarray, entry: int = 0, likelihood: Any = None) -> np.ndarray:
        """(M, rows) the log density with this entry of `value`, which is overwritten, at each choice."""
        density, scores = self._density.given(values), np.empty((len(self.choices), self._rows))
        for score, choice in zip(scores, self.choices, strict=True):
            self.entry(value, entry)[:] = choice
            score[:] = density(value)[0] + (likelihood(value).reshape(self._rows, -1).sum(1) if likelihood else 0)
        return np.where(np.isnan(scores), -np.inf, scores)


def word_likelihood(recorded: Recorded, values: Values) -> Any:
    """The words' distribution at these values."""
    words = copy.copy(recorded.likelihood)
    for name, node in recorded.parts.items():
        setattr(words, name, values[node])
    return words


@dataclass(frozen=True, eq=False)
class OneTopic:
    """A site that gives all of a document's tokens one topic, as in a mixture of unigrams. Moving tokens one by one
    could never change it, so whole documents move, with the topics still summed out."""

    site: Enumerate  # with the density of all but the words
    topics: np.ndarray  # (D, M) the topic of each choice

    @classmethod
    def of(cls, recorded: Recorded, move: Enumerate) -> "OneTopic | None":
        site, weights = move.site.value, recorded.weights
        others = frozenset().union(*(node.inputs for node in recorded.parts.values() if node is not weights))
        if weights.inputs != {site} or site in others or move.entries > 1 or not move.site.local:
            return None
        found, trial = [], Values()
        for choice in move.choices:
            trial[site] = torch.as_tensor(choice).expand(site.shape).contiguous()
            if not ((trial[weights] == 1).sum(1) == 1).all() or trial[weights].count_nonzero() != site.shape[0]:
                return None
            found.append(trial[weights].argmax(1))
        return cls(move, torch.stack(found, 1).numpy())

    def __call__(self, state: State, tokens: Tokens, eta: WordPrior) -> None:
        scores = self.site.scores(state.values, state.values.array(self.site.site.value).copy()).T.copy()
        sizes = tokens.set_sizes + eta.sums.sum(0)
        counts = tokens.offsets, tokens.words, tokens.topics, tokens.doc_topic, tokens.word_topic
        self.set(
            state, _move_documents(*counts, sizes, eta.values, tokens.sets, scores, self.topics, stream(state.rng))
        )
        tokens.recount()

    def set(self, state: State, chosen: np.ndarray) -> None:
        state.values[self.site.site.value] = self.site.choices[chosen].reshape(self.site.site.value.shape)


@kernel
def _move_documents(
    offsets: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, word_topic: np.ndarray,
    sizes: np.ndarray, eta: Any, sets: np.ndarray, scores: np.ndarray, choices: np.ndarray, state: np.uint64,
) -> np.ndarray:  # fmt: skip
    """p(choice) ∝ exp(score)·Π_i (n_wk + η + j_i) / (n_k + Ση + i), where token i has j_i earlier copies."""
    width, flat = word_topic.shape[1], word_topic.reshape(-1)
    chosen, product, logs = np.empty(len(scores), np.int64), np.empty(width), np.empty(width)
    for d in range(len(scores)):
        used = sets[min(d, len(sets) - 1)]
        size, first, tokens = sizes[used], used * (len(flat) // len(sizes)), range(offsets[d], offsets[d + 1])
        for i in tokens:
            flat[first + words[i] * width + topics[i]] -= 1
            size[topics[i]] -= 1
        product[:], logs[:], doc_topic[d], copies = 1, 0, 0, 0
        for i in tokens:
            row, before = first + words[i] * width, i - offsets[d]
            copies = copies + 1 if before and words[i] == words[i - 1] else 0
            for k in range(width):
                product[k] *= (np.float64(flat[row + k] + copies) + eta_at(eta, row + k)) / (size[k] + before)
            if before % 8 == 7:  # eight factors cannot underflow
                logs += np.log(product)
                product[:] = 1
        weights = scores[d]
        for m in range(len(weights)):
            weights[m] += logs[choices[d, m]] + np.log(product[choices[d, m]])
        running = np.exp(weights - weights.max()).cumsum()
        state, uniform = fine_uniform(state)
        chosen[d] = (running[:-1] <= uniform * running[-1]).sum()
        topic = choices[d, chosen[d]]
        doc_topic[d, topic] = len(tokens)
        size[topic] += len(tokens)
        for i in tokens:
            topics[i] = topic
            flat[first + words[i] * width + topic] += 1
    return chosen
