"""Sharing a document's tokens out among topics: the inner step of every local update."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.compute.simd import LANES, kernel, load, prefetch, splat, store, total
from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models.parts.sparse import embed, rates_at

_TINY = 1e-30


@kernel
def _pull(
    offsets: np.ndarray, words: np.ndarray, scales: np.ndarray, table: np.ndarray, size: int, weights: np.ndarray,
    invert: bool, dots: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Σ_w scale·(weights·table[w])^±1·table[w] for each document, keeping the dot products.

    `table` is flat, in rows of `size`. A vector may run on into the next row, where the padded weights are zero.
    """
    width = (size + LANES - 1) // LANES * LANES
    out, own, sums = np.empty_like(weights), np.zeros(width, np.float32), np.empty(width, np.float32)
    for d in range(len(weights)):
        for k in range(size):
            own[k] = weights[d, k]
        sums[:] = 0
        for entry in range(offsets[d], offsets[d + 1]):
            row, lanes = words[entry] * size, splat(0)
            ahead = words[min(entry + 4, len(words) - 1)] * size
            for k in range(0, width, LANES):
                prefetch(table, ahead + k)
                prefetch(table, ahead + k + 16)
                lanes = lanes + load(own, k) * load(table, row + k)
            dots[entry] = dot = total(lanes) + np.float32(_TINY)
            scale = splat(scales[entry] / dot if invert else scales[entry] * dot)
            for k in range(0, width, LANES):
                store(sums, k, load(sums, k) + scale * load(table, row + k))
        for k in range(size):
            out[d, k] = sums[k]
    return out


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, counts: SparseCounts, weights: Tensor, table: np.ndarray) -> Tensor:
        ctx.index, ctx.values = (counts.offsets.numpy(), counts.words.numpy()), counts.values.numpy()
        ctx.table, ctx.weights, ctx.rates = (table, weights.shape[1]), weights.detach(), np.empty_like(ctx.values)
        ctx.gain = torch.from_numpy(_pull(*ctx.index, ctx.values, *ctx.table, ctx.weights.numpy(), True, ctx.rates))
        return ctx.weights * ctx.gain

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        scales, along = ctx.values / np.maximum(ctx.rates, 1e-15) ** 2, (ctx.weights * gradient).contiguous().numpy()
        through_rates = _pull(*ctx.index, scales, *ctx.table, along, False, np.empty_like(scales))
        return None, gradient * ctx.gain - torch.from_numpy(through_rates), None


class Sharer:
    """A batch's counts and some (K, V) topics, which get no gradient."""

    def __init__(self, counts: SparseCounts, topics: Tensor) -> None:
        if topics.dim() != 2 or topics.shape[1] != counts.shape[1]:
            raise ValueError(f"topics must have shape (topics, {counts.shape[1]}), not {tuple(topics.shape)}")
        self._counts, self._table, self._flat = counts, topics.detach().T.contiguous(), None
        if topics.device.type == "cpu" and topics.dtype == counts.values.dtype == torch.float32:
            self._flat = np.concatenate([self._table.numpy().ravel(), np.zeros(LANES, np.float32)])

    def __call__(self, weights: Tensor) -> Tensor:
        """The tokens that each topic gets in each document, (B, K), if each is shared out by weights·topics."""
        counts, table = self._counts, self._table
        if weights.shape != (counts.shape[0], table.shape[1]):
            raise ValueError(f"weights must have shape {(counts.shape[0], table.shape[1])}, not {tuple(weights.shape)}")
        if self._flat is not None and weights.dtype == torch.float32:
            return _Fused.apply(counts, weights.contiguous(), self._flat)
        return weights * embed(counts, counts.values / (rates_at(counts, weights, table) + _TINY), table)
