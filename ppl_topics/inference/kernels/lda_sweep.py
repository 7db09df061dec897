"""The inner loop of LDA's collapsed sampler, and of the samplers that add labels to it."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ppl_topics.compute.simd import LANES, inline, kernel, load, pick, prefetch, splat, store, total, uniforms
from ppl_topics.inference.kernels.label_likelihood import label_accepts

LOOKAHEAD = 3  # tokens between asking for a word's counts and using them; the token array is that much too long
SCRATCH_ROWS = 7
_ONE = np.float32(1)


@kernel
def _accepts(response: Any, document: int, old: int, new: int, state: np.uint64) -> tuple[np.uint64, bool]:
    """Whether a move stands. numba compiles away the test of None, so plain LDA pays nothing."""
    if response is not None:
        state, uniform, _ = uniforms(state)
        return state, label_accepts(response, document, old, new, uniform)
    return state, True


def eta_at(eta: Any, cell: Any) -> np.float32:
    """η of one cell of the word counts, whether η is a number or a flat table."""
    raise NotImplementedError("for compiled code only")


def _etas_at(eta: Any, cell: Any) -> Any:
    """The same for a vector of cells."""
    raise NotImplementedError("for compiled code only")


@overload(eta_at, inline="always")
def _eta_at(eta, cell):  # type: ignore[no-untyped-def]  # numba compares it with the lambda's signature
    return (lambda eta, cell: eta[cell]) if isinstance(eta, types.Array) else lambda eta, cell: eta


@overload(_etas_at, inline="always")
def _(eta, cell):  # type: ignore[no-untyped-def]
    return (lambda eta, cell: load(eta, cell)) if isinstance(eta, types.Array) else lambda eta, cell: splat(eta)


@inline
def _resample(
    width: int, bounds: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray,
    word_topic: np.ndarray, sizes: np.ndarray, priors: np.ndarray, masses: np.ndarray, eta: Any, eta_sums: np.ndarray,
    sets: np.ndarray, num_topics: int, state: np.uint64, scratch: np.ndarray, response: Any,
) -> None:  # fmt: skip
    # With c_k = (n_dk + α_k)·ψ_k / (n_k + Ση), the weight of topic k is c_k·(n_wk + η). `fewer` and `more` hold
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
        used = np.int64(sets[min(document, len(sets) - 1)])
        totals, mass, eta_sum, first = sizes[used], masses[used], eta_sums[used], used * (len(flat) // len(sizes))
        for k in range(0, width, LANES):
            n, a, psi, size, one = load(own, k), load(alpha, k), load(mass, k), load(totals, k), splat(1)
            store(now, k, (n + a) * psi / (size + load(eta_sum, k)))
            store(fewer, k, (n - one + a) * psi / (size - one + load(eta_sum, k)))
            store(more, k, (n + one + a) * psi / (size + one + load(eta_sum, k)))
        for i in range(np.uint64(bounds[0, document]), np.uint64(bounds[1, document])):
            old, row = topics[i], first + np.int64(words[i]) * width
            ahead = first + np.int64(words[i + np.uint64(LOOKAHEAD)]) * width
            shift = width - np.int64(old)
            prefetch(flat, ahead)
            prefetch(flat, ahead + 16)
            weights = load(now, 0) * ((load(flat, row) + _etas_at(eta, row)) * load(hole, shift))
            for k in range(LANES, width, LANES):
                prefetch(flat, ahead + k)
                prefetch(flat, ahead + k + 16)
                store(running, k - LANES, weights)
                smoothed = load(flat, row + k) + _etas_at(eta, row + k)
                weights = weights + load(now, k) * (smoothed * load(hole, shift + k))

            # Most tokens keep their topic, and then nothing is written. The lane for a move is drawn before that is
            # known (`sink` stops the compiler from putting it off), so it is ready when a branch is mispredicted.
            cell = np.uint64(row) + old
            stay = fewer[old] * (np.float32(np.int32(flat[cell] - 1)) + eta_at(eta, cell))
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
            target = np.uint64(row) + new
            if new >= np.uint64(num_topics) or new == old or not now[new] or not (eta_at(eta, target) or flat[target]):
                continue  # a weight of zero, reached by rounding
            state, accepted = _accepts(response, document, np.int64(old), np.int64(new), state)
            if not accepted:
                continue

            topics[i] = new
            more[old], now[old] = now[old], fewer[old]
            fewer[new], now[new] = now[new], more[new]
            own[old] -= 1
            own[new] += 1
            totals[old] -= 1
            totals[new] += 1
            flat[cell] -= 1
            flat[target] += 1
            below, above = np.float32(totals[old] - 1) + eta_sum[old], np.float32(totals[new] + 1) + eta_sum[new]
            fewer[old] = (np.float32(own[old] - 1) + alpha[old]) * mass[old] / below
            more[new] = (np.float32(own[new] + 1) + alpha[new]) * mass[new] / above


@kernel
def resample_block(
    bounds: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, word_topic: np.ndarray,
    sizes: np.ndarray, priors: np.ndarray, masses: np.ndarray, eta: Any, eta_sums: np.ndarray, sets: np.ndarray,
    num_topics: int, state: np.uint64, scratch: np.ndarray, response: Any,
) -> None:  # fmt: skip
    """Draw anew the topic of tokens bounds[0, d] to bounds[1, d] of each document d, from

        p(k) ∝ (n_dk + α_dk)·ψ_k·(n_wk + η_wk) / (n_k + Σ_w η_wk),   the token itself left out of every count.

    Counts are int32, with topics padded to whole vectors; `priors` (α) and `masses` (ψ) are zero in the padding.
    `sizes`, `masses` and `eta_sums` have a row for each set of topics, and `sets` says which a document uses. That and
    `priors` have one row for all documents, or a row for each. `eta` is a number, or a flat table like `word_topic`.
    With a `response`, a draw is only a proposal: see `label_likelihood`.
    """
    width = doc_topic.shape[1]
    if width == LANES:  # compiled apart, with the loops over vectors gone
        _resample(LANES, bounds, words, topics, doc_topic, word_topic, sizes, priors, masses, eta, eta_sums, sets,
                  num_topics, state, scratch, response)  # fmt: skip
    else:
        _resample(width, bounds, words, topics, doc_topic, word_topic, sizes, priors, masses, eta, eta_sums, sets,
                  num_topics, state, scratch, response)  # fmt: skip


@kernel
def count_tokens(
    offsets: np.ndarray, words: np.ndarray, topics: np.ndarray, sets: np.ndarray, vocab_size: int,
    doc_topic: np.ndarray, word_topic: np.ndarray,
) -> None:  # fmt: skip
    for document in range(len(doc_topic)):
        first = sets[min(document, len(sets) - 1)] * vocab_size
        for i in range(offsets[document], offsets[document + 1]):
            doc_topic[document, topics[i]] += 1
            word_topic[first + words[i], topics[i]] += 1
