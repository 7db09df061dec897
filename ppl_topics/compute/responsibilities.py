"""Kernels that share documents' tokens out among fixed topics.

All take CSR arrays, `table` (V, padded K), `alpha` (padded K,) and `out` (D, padded K), which holds each document's
starting weights on the way in and its expected counts on the way out.
"""

import numpy as np

from ppl_topics.compute.simd import LANES, kernel, load, prefetch, splat, store, total

_TINY = np.float32(1e-30)
_AHEAD = 4  # entries between asking for a word's row and using it


@kernel
def expectation_maximisation(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, alpha: np.ndarray, steps: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Repeat n_k ← g_k·Σ_w x_w·φ_kw / (g·φ_w), and then g ← α + n."""
    width = table.shape[1]
    gain = np.empty(width, np.float32)
    for document in range(len(out)):
        g = out[document]
        for step in range(steps):
            gain[:] = 0
            for entry in range(offsets[document], offsets[document + 1]):
                row, ahead, rate = words[entry] * width, words[min(entry + _AHEAD, len(words) - 1)] * width, splat(0)
                for k in range(0, width, LANES):
                    prefetch(table, ahead + k)
                    prefetch(table, ahead + k + 16)
                    rate = rate + load(g, k) * load(table, row + k)
                ratio = splat(counts[entry] / (total(rate) + _TINY))
                for k in range(0, width, LANES):
                    store(gain, k, load(gain, k) + ratio * load(table, row + k))
            for k in range(0, width, LANES):
                store(g, k, splat(step < steps - 1) * load(alpha, k) + load(g, k) * load(gain, k))


@kernel
def collapsed_variational(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, alpha: np.ndarray, steps: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """CVB0 (Asuncion et al. 2009): r_wk ∝ φ_kw·(α_k + n_k − r_wk), with n_k = Σ_w x_w·r_wk.

    Like a Gibbs step, and unlike EM, it leaves a token out of its own update, so it tracks the posterior mean.
    """
    width, longest = table.shape[1], 0
    for document in range(len(out)):  # an array expression would double the time to compile
        longest = max(longest, offsets[document + 1] - offsets[document])
    shares = np.empty(longest * width, np.float32)
    others, previous = np.empty(width, np.float32), np.empty(width, np.float32)
    for document in range(len(out)):
        first, n = offsets[document], out[document]
        size = offsets[document + 1] - first
        shares[: size * width] = 0
        for _ in range(steps):
            # n is summed afresh in each pass, so that n − r cannot be rounded below zero.
            for k in range(0, width, LANES):
                store(previous, k, load(n, k))
                store(n, k, splat(0))
            for i in range(size):
                row, own, rate = words[first + i] * width, i * width, splat(0)
                ahead = words[min(first + i + _AHEAD, len(words) - 1)] * width
                for k in range(0, width, LANES):
                    prefetch(table, ahead + k)
                    prefetch(table, ahead + k + 16)
                    weight = (load(previous, k) - load(shares, own + k) + load(alpha, k)) * load(table, row + k)
                    store(others, k, weight)
                    rate = rate + weight
                scale, count = splat(np.float32(1) / (total(rate) + _TINY)), splat(counts[first + i])
                for k in range(0, width, LANES):
                    share = load(others, k) * scale
                    store(shares, own + k, share)
                    store(n, k, load(n, k) + count * share)
