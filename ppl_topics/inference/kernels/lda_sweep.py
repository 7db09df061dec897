"""The inner loop of LDA's collapsed sampler, and of the samplers that add labels to it."""

from typing import Any

import numpy as np

from ppl_topics.compute.simd import LANES, inline, kernel, load, pick, prefetch, splat, store, total, uniforms
from ppl_topics.inference.kernels.label_likelihood import label_accepts

LOOKAHEAD = 3  # tokens between asking for a word's counts and using them; the token array is that much too long
SCRATCH_ROWS = 7
_ONE = np.float32(1)


@kernel
def _accepts(
    response: Any, allowed: np.ndarray | None, document: int, old: int, new: int, state: np.uint64
) -> tuple[np.uint64, bool]:
    """Whether a move stands. numba compiles away the tests of None, so plain LDA pays nothing."""
    if allowed is not None:
        return state, allowed[document, new]
    if response is not None:
        state, uniform, _ = uniforms(state)
        return state, label_accepts(response, document, old, new, uniform)
    return state, True


@inline
def _resample(
    width: int, bounds: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray,
    word_topic: np.ndarray, totals: np.ndarray, priors: np.ndarray, mass: np.ndarray, eta: np.float32,
    eta_sum: np.float32, num_topics: int, state: np.uint64, scratch: np.ndarray, response: Any,
    allowed: np.ndarray | None,
) -> None:  # fmt: skip
    # With c_k = (n_dk + α_k)·ψ_k / (n_k + Vη), the weight of topic k is c_k·(n_wk + η). `fewer` and `more` hold
    # c_k as it would be with one token taken out or put in, which keeps divisions off the critical path.
    now, fewer, more, running, sink = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    hole = scratch[5:].reshape(-1)  # ones around a single zero: a shifted view masks any one topic
    hole[:] = 1
    hole[width] = 0
    flat = word_topic.reshape(-1)
    for document in range(len(doc_topic)):
        if bounds[0, document] == bounds[1, document]:
            continue
        own, alpha = doc_topic[document], priors[min(document, len(priors) - 1)]
        for k in range(0, width, LANES):
            n, a, psi, size, one = load(own, k), load(alpha, k), load(mass, k), load(totals, k), splat(1)
            store(now, k, (n + a) * psi / (size + splat(eta_sum)))
            store(fewer, k, (n - one + a) * psi / (size - one + splat(eta_sum)))
            store(more, k, (n + one + a) * psi / (size + one + splat(eta_sum)))
        for i in range(np.uint64(bounds[0, document]), np.uint64(bounds[1, document])):
            old, row, ahead = topics[i], np.int64(words[i]) * width, np.int64(words[i + np.uint64(LOOKAHEAD)]) * width
            shift = width - np.int64(old)
            prefetch(flat, ahead)
            prefetch(flat, ahead + 16)
            weights = load(now, 0) * ((load(flat, row) + splat(eta)) * load(hole, shift))
            for k in range(LANES, width, LANES):
                prefetch(flat, ahead + k)
                prefetch(flat, ahead + k + 16)
                store(running, k - LANES, weights)
                weights = weights + load(now, k) * ((load(flat, row + k) + splat(eta)) * load(hole, shift + k))

            # Most tokens keep their topic, and then nothing is written. The lane for a move is drawn before that is
            # known (`sink` stops the compiler from putting it off), so it is ready when a branch is mispredicted.
            stay = fewer[old] * (np.float32(np.int32(flat[np.uint64(row) + old] - 1)) + eta)
            state, uniform, second = uniforms(state)
            new = pick(weights, second)
            sink[0] = more[new]
            if uniform * total(weights) < (_ONE - uniform) * stay:
                continue
            if width > LANES:  # which of the topics that share the lane
                state, uniform, _ = uniforms(state)
                store(running, width - LANES, weights)
                threshold, passed = uniform * running[np.uint64(width - LANES) + new], 0
                for k in range(0, width - LANES, LANES):
                    passed += running[np.uint64(k) + new] <= threshold
                new += np.uint64(LANES * passed)
            if new >= np.uint64(num_topics) or new == old:  # a weight of zero, reached by rounding
                continue
            state, accepted = _accepts(response, allowed, document, np.int64(old), np.int64(new), state)
            if not accepted:
                continue

            topics[i] = new
            more[old], now[old] = now[old], fewer[old]
            fewer[new], now[new] = now[new], more[new]
            own[old] -= 1
            own[new] += 1
            totals[old] -= 1
            totals[new] += 1
            flat[np.uint64(row) + old] -= 1
            flat[np.uint64(row) + new] += 1
            fewer[old] = (np.float32(own[old] - 1) + alpha[old]) * mass[old] / (np.float32(totals[old] - 1) + eta_sum)
            more[new] = (np.float32(own[new] + 1) + alpha[new]) * mass[new] / (np.float32(totals[new] + 1) + eta_sum)


@kernel
def resample_block(
    bounds: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, word_topic: np.ndarray,
    totals: np.ndarray, priors: np.ndarray, mass: np.ndarray, eta: np.float32, eta_sum: np.float32, num_topics: int,
    state: np.uint64, scratch: np.ndarray, response: Any = None, allowed: np.ndarray | None = None,
) -> None:  # fmt: skip
    """Draw anew the topic of tokens bounds[0, d] to bounds[1, d] of each document d, from

        p(k) ∝ (n_dk + α_k)·ψ_k·(n_wk + η) / (n_k + Vη),   the token itself left out of every count.

    Counts are int32, with topics padded to whole vectors; `priors` and `mass` (ψ) are zero in the padding.
    `priors` (α) has one row for all documents, or a row for each. With a `response`, a draw is only a proposal: see
    `label_likelihood`. `allowed` (D, K) refuses the topics of prior zero that rounding would now and then reach.
    """
    width = doc_topic.shape[1]
    if width == LANES:  # compiled apart, with the loops over vectors gone
        _resample(LANES, bounds, words, topics, doc_topic, word_topic, totals, priors, mass, eta, eta_sum, num_topics,
                  state, scratch, response, allowed)  # fmt: skip
    else:
        _resample(width, bounds, words, topics, doc_topic, word_topic, totals, priors, mass, eta, eta_sum, num_topics,
                  state, scratch, response, allowed)  # fmt: skip


@kernel
def count_tokens(
    offsets: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, word_topic: np.ndarray
) -> None:
    for document in range(len(doc_topic)):
        for i in range(offsets[document], offsets[document + 1]):
            doc_topic[document, topics[i]] += 1
            word_topic[words[i], topics[i]] += 1
