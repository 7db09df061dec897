"""The log expected likelihood kernel between diagonal Gaussians, without a (lower, upper, dimension) tensor:

    score_ij = −½ Σ_d [log(s_id + t_jd) + (μ_id − ν_jd)² / (s_id + t_jd)].

The sum s + t rules out a matrix product. On a CPU a fused loop computes it exactly; elsewhere blocks of rows do,
and are computed again for the gradient.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ppl_topics.compute.simd import LANES, kernel, load, padded_zeros, splat, store, total
from ppl_topics.compute.workers import Workers

_BLOCK = 2**23  # elements in one block's temporaries
_RUN = 34  # variances multiplied before one logarithm is taken
_FIRST = 2.0**-_RUN  # from which products of 0.2 ≤ s + t ≤ 20 stay between 1e-34 and 1e34, inside float32
_ROWS_PER_THREAD = 256


def log_kernel(lower_mean: Tensor, lower_variance: Tensor, upper_mean: Tensor, upper_variance: Tensor) -> Tensor:
    """(N, D) and (K, D) Gaussians → (N, K). Variances must lie between 0.1 and 10."""
    fused = lower_mean.device.type == "cpu" and lower_mean.dtype == torch.float32
    return (_Fused.apply if fused else blocked)(lower_mean, lower_variance, upper_mean, upper_variance)


def broadcast(lower_mean: Tensor, lower_variance: Tensor, upper_mean: Tensor, upper_variance: Tensor) -> Tensor:
    variance = lower_variance[:, None] + upper_variance
    return -0.5 * (variance.log() + (lower_mean[:, None] - upper_mean).square() / variance).sum(-1)


def blocked(lower_mean: Tensor, lower_variance: Tensor, *upper: Tensor) -> Tensor:
    rows = max(1, _BLOCK // upper[0].numel())
    blocks = zip(lower_mean.split(rows), lower_variance.split(rows), strict=True)
    return torch.cat([checkpoint(broadcast, *b, *upper, use_reentrant=False, preserve_rng_state=False) for b in blocks])


@kernel
def _forward(
    mu: np.ndarray, s: np.ndarray, nu: np.ndarray, t: np.ndarray, squares: np.ndarray, runs: np.ndarray
) -> None:
    """`nu` and `t` are (D, padded K). Fills `squares` (N, padded K) and `runs` (runs, N, padded K) of products."""
    size, width = nu.shape
    for i in range(len(mu)):
        for j in range(0, width, LANES):
            square = splat(0)
            for run in range(len(runs)):
                product = splat(_FIRST)
                for d in range(run * _RUN, min(size, (run + 1) * _RUN)):
                    variance, gap = splat(s[i, d]) + load(t, d * width + j), splat(mu[i, d]) - load(nu, d * width + j)
                    square = square + gap * gap / variance
                    product = product * variance
                store(runs, (run * len(mu) + i) * width + j, product)
            store(squares, i * width + j, square)


@kernel
def _backward(
    mu: np.ndarray, s: np.ndarray, nu: np.ndarray, t: np.ndarray, gradient: np.ndarray, lower: np.ndarray,
    upper: np.ndarray,
) -> None:  # fmt: skip
    """With z = (μ − ν)/(s + t): sums of g·z and of g·(z² − 1/(s + t)), over j into `lower` (2, N, D) and over i into
    `upper` (2, D, padded K)."""
    size, width = nu.shape
    for first in range(0, len(mu), 16):  # so that a row of the upper arrays is used while it is in the cache
        for d in range(size):
            for i in range(first, min(first + 16, len(mu))):
                mean, variance, by_mean, by_variance = splat(mu[i, d]), splat(s[i, d]), splat(0), splat(0)
                for j in range(0, width, LANES):
                    at = d * width + j
                    inverse = splat(1) / (variance + load(t, at))
                    z, g = (mean - load(nu, at)) * inverse, load(gradient, i * width + j)
                    of_mean, of_variance = g * z, g * (z * z - inverse)
                    by_mean, by_variance = by_mean + of_mean, by_variance + of_variance
                    store(upper, at, load(upper, at) + of_mean)
                    store(upper, size * width + at, load(upper, size * width + at) + of_variance)
                lower[0, i, d], lower[1, i, d] = total(by_mean), total(by_variance)


def _padded(matrix: Tensor, fill: float = 0.0) -> np.ndarray:
    array = padded_zeros(*matrix.shape)
    array[:, : matrix.shape[1]], array[:, matrix.shape[1] :] = matrix.detach().numpy(), fill
    return array


def _in_parts(work: Any, rows: int, most: int) -> list[Any]:
    """`work` on runs of at most `most` rows, over torch's number of threads."""
    with Workers(min(torch.get_num_threads(), 1 + rows // _ROWS_PER_THREAD)) as workers:
        parts = workers.count * -(-rows // (most * workers.count))
        return workers.map(work, [slice(*ends) for ends in pairwise(np.linspace(0, rows, parts + 1).astype(int))])


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mu: Tensor, s: Tensor, nu: Tensor, t: Tensor) -> Tensor:
        ctx.lower = [tensor.detach().contiguous().numpy() for tensor in (mu, s)]
        ctx.upper = _padded(nu.T), _padded(t.T, 1.0)
        scores = np.empty((len(mu), len(nu)), np.float32)

        def work(rows: slice) -> None:
            sums = np.empty((1 - (-mu.shape[1] // _RUN), rows.stop - rows.start, ctx.upper[0].shape[1]), np.float32)
            _forward(ctx.lower[0][rows], ctx.lower[1][rows], *ctx.upper, sums[0], sums[1:])
            np.log(sums[1:], out=sums[1:])
            sums[1:] -= np.float32(np.log(_FIRST))
            np.multiply(sums.sum(0)[:, : len(nu)], -0.5, out=scores[rows])

        _in_parts(work, len(mu), most=256)
        return torch.from_numpy(scores)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        (mu, s), (nu, t) = ctx.lower, ctx.upper

        def work(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            lower, upper = np.empty((2, *mu[rows].shape), np.float32), np.zeros((2, *nu.shape), np.float32)
            _backward(mu[rows], s[rows], nu, t, _padded(gradient[rows]), lower, upper)
            return lower, upper

        lowers, uppers = zip(*_in_parts(work, len(mu), most=1024), strict=True)
        lower = torch.from_numpy(np.concatenate(lowers, 1))
        upper = torch.from_numpy(np.sum(uppers, 0)[:, :, : gradient.shape[1]]).transpose(1, 2)
        return -lower[0], lower[1] / 2, upper[0], upper[1] / 2
