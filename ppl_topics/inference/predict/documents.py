"""Compiled inference for documents that each have a prior of their own, under fixed topics.

The kernels take CSR arrays and a `table` (V, padded K), as those of `compute.responsibilities` do.
"""

import numpy as np

from ppl_topics.compute.responsibilities import collapsed_variational
from ppl_topics.compute.simd import LANES, kernel, load, splat, store, total

_TINY = np.float32(1e-30)


@kernel
def dirichlet_counts(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, alpha: np.ndarray, steps: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """CVB0 with a row of `alpha` for each document."""
    for d in range(len(out)):
        collapsed_variational(offsets[d : d + 2], words, counts, table, alpha[d], steps, out[d : d + 1])


@kernel
def dirichlet_evidence(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, alpha: np.ndarray, out: np.ndarray
) -> None:
    """log p(a document's words), by predicting each token from the expected counts of those before it."""
    width = table.shape[1]
    for d in range(len(out)):
        weights = alpha[d].copy()
        mass, out[d] = weights.sum(), 0
        for entry in range(offsets[d], offsets[d + 1]):
            for _ in range(int(counts[entry])):
                row, rate = words[entry] * width, splat(0)
                for k in range(0, width, LANES):
                    rate = rate + load(weights, k) * load(table, row + k)
                likelihood = total(rate) + _TINY
                for k in range(0, width, LANES):
                    store(weights, k, load(weights, k) + load(weights, k) * load(table, row + k) / splat(likelihood))
                out[d] += np.log(likelihood / mass)
                mass += np.float32(1)


@kernel
def gaussian_logits(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, precision: np.ndarray,
    spreads: np.ndarray, steps: int, means: np.ndarray, variances: np.ndarray,
) -> None:  # fmt: skip
    """q(η_k) = Normal(m_k, v_k) for θ = softmax(η), η ~ Normal(μ, P⁻¹). `means` (D, K) holds μ on the way in.
    `precision` is P, (K, padded K), with the vector of ones as an eigenvector, and `spreads` (K,) the diagonal of P⁻¹.

    With e = E exp η and u = n_d / Σe, the bound of Blei and Lafferty (2007) is highest at
    n_k = u·e_k + [P(m − μ)]_k and 1/v_k = P_kk + u·e_k. That v is a logit's variance given all the others, far too
    small if they are correlated, so 1/(P⁻¹)_kk takes P_kk's place there. As in CVB0 a token is left out of its own
    update: taking its share r away lowers log e_k by about r·v_k.
    """
    size, width = precision.shape
    shares = np.empty(np.max(offsets[1:] - offsets[:-1]) * width, np.float32)
    state = np.zeros((5, width), np.float32)
    shift, v, e, n, weights = state[0], state[1], state[2], state[3], state[4]
    for d in range(len(means)):
        first, entries, prior = offsets[d], offsets[d + 1] - offsets[d], means[d] - means[d].max()
        length = counts[first : first + entries].sum()
        shares[: entries * width] = 0
        for k in range(size):
            shift[k], v[k] = 0, 1 / (1 / spreads[k] + length / size)
        for _ in range(steps if entries else 0):
            centre = shift.sum() / size  # the words say nothing of what all logits share
            for k in range(size):
                shift[k] -= centre
                e[k] = np.exp(min(max(prior[k] + shift[k] + v[k] / 2, -30), 60))
            n[:] = 0
            for i in range(entries):
                row, own, rate = words[first + i] * width, i * width, splat(0)
                for k in range(0, width, LANES):
                    x = load(shares, own + k) * load(v, k)
                    weight = load(e, k) * load(table, row + k) / (splat(1) + x + splat(0.5) * x * x)
                    store(weights, k, weight)
                    rate = rate + weight
                scale, count = splat(np.float32(1) / (total(rate) + _TINY)), splat(counts[first + i])
                for k in range(0, width, LANES):
                    store(shares, own + k, load(weights, k) * scale)
                    store(n, k, load(n, k) + count * load(shares, own + k))
            u = length / e.sum()
            for k in range(size):
                pull = splat(0)
                for j in range(0, width, LANES):
                    pull = pull + load(precision, k * width + j) * load(shift, j)
                # Newton's step on the expected count log(u·e_k) where that rises, since the plain one would overshoot.
                expected, slope = u * e[k], n[k] - u * e[k] - total(pull)
                step = slope / (precision[k, k] + expected)
                step = np.log1p(step) if step > 0 else max(step, -2)
                expected *= np.exp(step)
                best = 1 / (1 / spreads[k] + expected)
                shift[k] += step
                v[k] += (best - v[k]) / (1 + best * best * expected / 2)
        for k in range(size):
            means[d, k], variances[d, k] = prior[k] + shift[k], v[k]
