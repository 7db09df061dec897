"""Merging topics that the words do not tell apart, during the warm-up of a model that learns their number.

Token by token, two copies of a topic trade documents in a random walk, which takes as many sweeps as they have tokens.
So each topic is tried against the one most like it. Each document's tokens of the two are predicted from the counts of
the documents before it, once as a mixture

    ∫ Π_w (s·φ_aw + (1 − s)·φ_bw) Beta(s | α_a, α_b) ds

and once as one topic. With the chain's own assignments in those counts, the product over the documents overstates the
pair's evidence, so a pair that still loses is merged. With assignments drawn along the way it understates it (Grosse,
Ghahramani and Adams 2015), and twins are merged if they lose halfway between.
"""

import math

import numpy as np
from scipy.special import betainc, expit

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.simd import kernel, stream
from ppl_topics.compute.variates import fine_uniform
from ppl_topics.inference.kernels.tokens import Tokens

_TWINS = 0.6  # Σ √(φ·φ′) over the words
_GRID = expit(np.array([-np.inf, -5, -4, -3, -2, -1.2, -0.6, 0, 0.6, 1.2, 2, 3, 4, 5, np.inf]))  # of s
_EDGES = np.r_[0, (_GRID[1:] + _GRID[:-1]) / 2, 1]


def merge_redundant(tokens: Tokens, alpha: np.ndarray, eta: np.ndarray, fixed: int) -> None:
    """`alpha` is (1 or D, K), and `eta` broadcasts to (K, V). The first `fixed` topics are never given up."""
    size, sizes = tokens.num_topics, tokens.topic_sizes
    alpha, eta = np.broadcast_to(alpha.mean(0), size), np.broadcast_to(eta, (size, tokens.vocab_size))
    roots = np.sqrt(tokens.word_topic[:, :size] / np.maximum(sizes, 1), dtype=np.float32)
    with single_threaded():
        overlap = roots.T @ roots
    np.fill_diagonal(overlap, 0)
    places = np.split(np.argsort(tokens.topics, kind="stable"), sizes.cumsum()[:-1])
    documents = np.repeat(np.arange(len(tokens.lengths), dtype=np.int32), tokens.lengths)
    pairs = {tuple(sorted((topic, int(overlap[topic].argmax())))) for topic in range(size) if overlap[topic].any()}
    into = np.arange(size, dtype=np.uint16)
    merged: set[int] = set()
    for pair in sorted(pairs, key=lambda pair: (-overlap[pair], pair)):
        if pair[1] < fixed or merged.intersection(pair):
            continue
        own, both = np.sort(np.concatenate([places[topic] for topic in pair]), kind="stable"), list(pair)
        second = (tokens.topics[own] == pair[1]).view(np.uint8)
        priors = np.diff(betainc(*alpha[both].clip(1e-6), _EDGES)), np.ascontiguousarray(eta[both])
        given = documents[own], tokens.words[own], second, *priors, stream(tokens.rng)
        if _gain_apart(*given, False) + (_gain_apart(*given, True) if overlap[pair] > _TWINS else 0) < 0:
            into[pair[1]] = pair[0]
            merged.update(pair)
    if merged:
        tokens.assign(into[tokens.topics])


@kernel
def _gain_apart(
    documents: np.ndarray, words: np.ndarray, second: np.ndarray, prior: np.ndarray, eta: np.ndarray, state: np.uint64,
    redraw: bool,
) -> float:  # fmt: skip
    """The log probability of these tokens under two topics, less that under one with the first's η."""
    counts, sizes, belief, gain, first = eta.copy(), eta.sum(1), prior.copy(), 0.0, 0
    spare = sizes[1]
    for i, word in enumerate(words):
        a, b, apart = counts[0, word] / sizes[0], counts[1, word] / sizes[1], 0.0
        for node in range(len(belief)):
            belief[node] *= _GRID[node] * a + (1 - _GRID[node]) * b
            apart += belief[node]
        belief *= 1 / apart
        together = (counts[0, word] + (counts[1, word] - eta[1, word])) / (sizes[0] + sizes[1] - spare)
        gain += math.log(apart / together)
        if i + 1 == len(words) or documents[i + 1] != documents[i]:
            state, uniform = fine_uniform(state)
            share = _GRID[np.searchsorted(belief[:-1].cumsum(), uniform)]
            for j in range(first, i + 1):
                topic = np.int64(second[j])
                if redraw:
                    a, b = share * counts[0, words[j]] / sizes[0], (1 - share) * counts[1, words[j]] / sizes[1]
                    state, uniform = fine_uniform(state)
                    topic = np.int64(uniform * (a + b) < b)
                counts[topic, words[j]] += 1
                sizes[topic] += 1
            belief[:], first = prior, i + 1
    return gain
