"""Many least-squares problems over the simplex that share one Hessian:

    for each row f of F (V, K),   minimise ½·cᵀGc − fᵀc   subject to c ≥ 0, Σc = 1.

With g = Gc − f, the gap cᵀg − min g bounds the objective's error. G should have a mean diagonal near 1.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ppl_topics.compute.simd import inline, kernel
from ppl_topics.compute.workers import Workers

GAP = 1e-9


@inline
def _extend(
    gram: np.ndarray, f: np.ndarray, support: np.ndarray, size: int, factor: np.ndarray, solved: np.ndarray
) -> None:
    """Add row `size` to the Cholesky factor L of (G + 11ᵀ) on the support, and to `solved` = L⁻¹·[f 1]."""
    new, row = support[size], factor[size]
    left, u, v = gram[new, new] + 1, f[new], 1.0
    for j in range(size):
        value = gram[new, support[j]] + 1
        for i in range(j):
            value -= row[i] * factor[j, i]
        row[j] = value = value * factor[j, j]
        left, u, v = left - value * value, u - value * solved[0, j], v - value * solved[1, j]
    row[size] = 1 / np.sqrt(max(left, 1e-14))  # the diagonal is kept inverted
    solved[0, size], solved[1, size] = u * row[size], v * row[size]


@inline
def _affine_optimum(size: int, factor: np.ndarray, solved: np.ndarray, x: np.ndarray) -> None:
    """The minimum on the support if signs are ignored: x = L⁻ᵀ·(u + t·v), with t such that Σx = 1."""
    uv, vv = 0.0, 0.0
    for j in range(size):
        uv, vv = uv + solved[0, j] * solved[1, j], vv + solved[1, j] ** 2
    for j in range(size):
        x[j] = solved[0, j] + solved[1, j] * (1 - uv) / vv
    for j in range(size - 1, -1, -1):
        x[j] *= factor[j, j]
        for i in range(j):
            x[i] -= factor[j, i] * x[j]


@kernel
def _active_set(gram: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    width = len(gram)
    factor, solved, support = np.empty((width, width)), np.empty((2, width)), np.empty(width, np.uint64)
    x, gradient = np.empty(width), np.empty(width)
    for word in range(len(targets)):
        f, c, size = targets[word], out[word], 0
        for k in range(width):
            gradient[k] = gram[k, k] / 2 - f[k]
            if c[k] > 0:
                support[size] = k
                size += 1
        if size == 0:  # the best vertex
            support[0], size = np.argmin(gradient), 1
            c[support[0]] = 1
        factored = 0
        for _ in range(20 * width):  # each pass adds or drops one topic; the limit only stops cycles from rounding
            for j in range(factored, size):
                _extend(gram, f, support, j, factor, solved)
            _affine_optimum(size, factor, solved, x)
            step, blocking = 1.0, -1
            for j in range(size):
                if x[j] < 0 and c[support[j]] < step * (c[support[j]] - x[j]):
                    step, blocking = c[support[j]] / (c[support[j]] - x[j]), j
            for j in range(size):
                c[support[j]] = max(c[support[j]] + step * (x[j] - c[support[j]]), 0.0)
            if blocking >= 0:
                c[support[blocking]], size, factored = 0, size - 1, blocking
                for j in range(blocking, size):
                    support[j] = support[j + 1]
                continue
            for k in range(width):
                gradient[k] = -f[k]
            for j in range(size):
                weight, column = c[support[j]], gram[support[j]]
                for k in range(width):
                    gradient[k] += weight * column[k]
            lowest, best = gradient[support[0]] - GAP, -1  # the gradient is level on the support
            for j in range(size):
                gradient[support[j]] = np.inf
            for k in range(width):
                if gradient[k] < lowest:
                    lowest, best = gradient[k], k
            if best < 0:
                break
            support[size], factored, size = best, size, size + 1


def active_set(gram: np.ndarray, targets: np.ndarray, workers: Workers, start: np.ndarray | None = None) -> np.ndarray:
    """The exact solutions (V, K). A row of `start` is a point of the simplex to begin from, or else all zero."""
    gram, targets = np.ascontiguousarray(gram, np.float64), np.ascontiguousarray(targets, np.float64)
    out = np.zeros_like(targets) if start is None else np.array(start, np.float64, order="C")
    if gram.shape != 2 * targets.shape[1:] or out.shape != targets.shape or not len(gram):
        raise ValueError("the Hessian, the targets and the start disagree in shape")
    parts = [slice(*span) for span in pairwise(np.linspace(0, len(out), 4 * workers.count + 1).astype(int))]
    workers.map(lambda part: _active_set(gram, targets[part], out[part]), parts)
    return out / out.sum(1, keepdims=True)


def project(points: Tensor) -> Tensor:
    """Each row's nearest point of the simplex: max(v − t, 0), t = max_j (the j largest entries' sum − 1) / j."""
    ranks = torch.arange(1, points.shape[1] + 1, device=points.device)
    level = ((points.sort(1, descending=True).values.cumsum(1) - 1) / ranks).amax(1, keepdim=True)
    return (points - level).clamp_min(0)


def admm(gram: Tensor, targets: Tensor, most: int = 5000) -> Tensor:
    """The same solutions by matrix products alone, for any device. It alternates between the plane Σc = 1, where the
    problem is one linear solve, and the simplex."""
    size = len(gram)
    c, dual = torch.full_like(targets, 1 / size), torch.zeros_like(targets)
    if size == 1:
        return c
    plane = torch.linalg.eigh(torch.eye(size).to(gram) - 1 / size)[1][:, 1:]  # a basis of the sum-zero vectors
    values, vectors = torch.linalg.eigh(plane.T @ gram @ plane)
    rho = (values[0].clamp_min(1e-6) * values[-1].clamp_min(1e-6)).sqrt()
    solve = (plane @ vectors / (values + rho)) @ (plane @ vectors).T
    centred = targets - gram.mean(0)
    for step in range(most):
        x = 1 / size + (centred + rho * (c - dual)) @ solve
        c = project(x + dual)
        dual += x - c
        if step % 20 == 19:  # a look at the gap waits for the device
            gradient = c @ gram - targets
            if ((c * gradient).sum(1) - gradient.amin(1)).max() < GAP:
                break
    return c
