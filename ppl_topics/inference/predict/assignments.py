"""Supervised LDA's predictions: the label's mean, averaged over draws of a new document's topic assignments.

Training fits the regression to sampled z̄, so it would be overconfident at the mean of z̄.
"""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ppl_topics.compute.simd import LANES, kernel, load, padded_zeros, pick, splat, uniforms
from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.results.fold_in import FoldIn
from ppl_topics.results.supervision import supervised

if TYPE_CHECKING:
    from ppl_topics.results import Fit

_WARMUP, _DRAWS = 10, 100
_LONG = 10_000  # tokens; from here on z̄ hardly varies, and its mean serves
_BLOCK = 2**22  # drawn shares that a thread holds at once


@kernel
def _draw_shares(
    offsets: np.ndarray, words: np.ndarray, table: np.ndarray, alpha: np.ndarray, start: np.ndarray, out: np.ndarray
) -> None:
    """Gibbs sampling from p(k) ∝ (n_k + α_k)·φ_kw into `out` (D, draws, K). The first pass draws from `start`·φ.

    A document's own words seed its stream, so its result depends on no other document.
    """
    width, size = table.shape[1], out.shape[2]
    topics, counts, weights = np.empty(_LONG, np.int64), np.empty(width, np.int32), np.zeros(width, np.float32)
    for document in range(len(out)):
        tokens, state = words[offsets[document] : offsets[document + 1]], np.uint64(0)
        for word in tokens:
            state = state * np.uint64(0x9E3779B97F4A7C15) + np.uint64(word + 1)
        counts[:] = 0
        weights[:size] = start[document]
        for sweep in range(-_WARMUP, out.shape[1]):
            first = sweep == -_WARMUP
            for i in range(len(tokens)):
                if not first:
                    counts[topics[i]] -= 1
                    weights[topics[i]] = counts[topics[i]] + alpha[topics[i]]
                lanes = splat(0)
                for k in range(0, width, LANES):
                    lanes = lanes + load(weights, k) * load(table, tokens[i] * width + k)
                state, uniform, second = uniforms(state)
                lane = np.int64(pick(lanes, uniform))
                new, mass = min(lane, size - 1), np.float32(0)
                for k in range(lane, size if width > LANES else 0, LANES):  # one of the topics that share the lane
                    mass += weights[k] * table[tokens[i], k]
                    state, second, _ = uniforms(state)
                    new = k if second * mass < weights[k] * table[tokens[i], k] else new
                topics[i] = new
                counts[new] += 1
                if not first:
                    weights[new] = counts[new] + alpha[new]
            for k in range(size):
                weights[k] = counts[k] + alpha[k]
                if sweep >= 0:
                    out[document, sweep, k] = counts[k] / len(tokens)


class AssignmentSampler(FoldIn):
    kind = "assignment sampler"

    def shares(self, corpus: Corpus, threads: int) -> np.ndarray:
        """(D, K) the mean of z̄: that of θ without its prior, which would drown the few words of a short text."""
        proportions, lengths = self.transform(corpus, 0, threads), corpus.lengths[:, None]
        counts = np.maximum(proportions * (lengths + self.alpha.sum()) - self.alpha, 1e-9)
        return np.where(lengths > 0, counts / counts.sum(1, keepdims=True), proportions)

    def label_means(self, fit: "Fit", corpus: Corpus, threads: int) -> np.ndarray:
        model, size = supervised(fit), len(self.alpha)
        if model.coding.kind == "ordered":  # whose weights were fitted to the mean
            return model.label_means(self.shares(corpus, threads), fit.parameters)
        proportions = self.transform(corpus, 0, threads)
        means = model.label_means(proportions, fit.parameters)
        rows = np.flatnonzero((corpus.lengths > 0) & (corpus.lengths <= _LONG))
        if not len(rows):
            return means
        alpha = padded_zeros(1, size)[0]
        alpha[:size] = self.alpha

        def average(span: tuple[int, int]) -> None:
            part = rows[span[0] : span[1]]
            counts, offsets = corpus.counts[part], np.concatenate([[0], np.cumsum(corpus.lengths[part])])
            words, shares = np.repeat(counts.indices, counts.data).astype(np.int64), np.empty((len(part), _DRAWS, size))
            _draw_shares(offsets, words, self.table, alpha, proportions[part], shares)
            means[part] = model.label_means(shares, fit.parameters).mean(1)

        cuts = balanced_cuts(np.ones(len(rows), int), max(threads, len(rows) * _DRAWS * size // _BLOCK))
        with Workers(threads) as workers:
            workers.map(average, pairwise(np.unique(cuts)))
        return means
