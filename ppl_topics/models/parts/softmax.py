"""Softmaxes over the vocabulary, in as few passes over their large matrices as will do."""

import math
from functools import reduce
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ppl_topics.corpus.batch import SparseCounts

_BLOCK = 2**21  # entries
_LOWEST = -60.0  # below the largest logit; smaller probabilities would turn into denormals, which are very slow


def _exp_(logits: Tensor) -> Tensor:
    """In place, and in base 2: torch hands `exp` to MKL, which is about half as fast on AMD processors."""
    return logits.clamp_min_(_LOWEST).mul_(1 / math.log(2)).exp2_()


class _ColumnSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, bias: Tensor) -> Tensor:
        probs = scores + bias[:, None]
        probs = _exp_(probs.sub_(probs.amax(0)))
        ctx.save_for_backward(probs.mul_(probs.sum(0).reciprocal_()))
        return probs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (probs,) = ctx.saved_tensors
        result = probs * gradient
        return result.addcmul_(probs, result.sum(0), value=-1), result.sum(1)


def topics_from_scores(scores: Tensor, bias: Tensor) -> Tensor:
    """(V, K) scores and a (V,) bias → (K, V) topics, laid out with a word's values adjacent."""
    return _ColumnSoftmax.apply(scores, bias).T


class _LogProbs(torch.autograd.Function):
    """One (B, V) matrix serves as the logits, as their exponentials and as their gradient. On a processor it is made
    in blocks of rows, since the system clears every page of a larger allocation anew."""

    @staticmethod
    def forward(ctx: Any, counts: SparseCounts, weights: Tensor, table: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(weights, table)
        # The bias as one more column, and the change to base 2 on the small side, each spare a pass over the matrix.
        left = torch.cat([weights, torch.ones_like(weights[:, :1])], 1) / math.log(2)
        right, found = torch.cat([table, bias[:, None]], 1).T, []
        ctx.counts, ctx.blocks = counts, []
        for rows, entries in _blocks(counts):
            dense, own = left[rows] @ right, counts.rows[entries] - rows.start
            cells = own * counts.shape[1] + counts.words[entries]
            chosen = dense.sub_(dense.amax(1, keepdim=True)).view(-1).index_select(0, cells) * math.log(2)
            totals = dense.clamp_min_(_LOWEST / math.log(2)).exp2_().sum(1)
            found.append(chosen - totals.log().index_select(0, own))
            if any(ctx.needs_input_grad):
                ctx.blocks.append((rows, entries, cells, dense, totals))
        return torch.cat(found)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        (weights, table), sums = ctx.saved_tensors, ctx.counts.sum_by_document(gradient)
        for rows, entries, cells, dense, totals in ctx.blocks:
            dense.mul_((sums[rows] / -totals)[:, None]).view(-1).index_add_(0, cells, gradient[entries])
        blocks = [(dense, weights[rows]) for rows, _, _, dense, _ in ctx.blocks]
        del ctx.blocks
        by_weights = torch.cat([(table.T @ dense.T).T for dense, _ in blocks])  # BLAS is faster with the long side last
        if not any(ctx.needs_input_grad[2:]):
            return None, by_weights, None, None
        by_table = reduce(Tensor.add_, (dense.T @ own for dense, own in blocks))
        return None, by_weights, by_table, reduce(Tensor.add_, (dense.sum(0) for dense, _ in blocks))


def _blocks(counts: SparseCounts) -> list[tuple[slice, slice]]:
    """Runs of documents, with their entries."""
    size, step = counts.shape[0], max(_BLOCK // counts.shape[1], 32)
    if counts.offsets.device.type != "cpu" or size <= step:
        return [(slice(0, size), slice(None))]
    cuts = [*range(0, size, step), size]
    return [(slice(a, b), slice(*counts.offsets[[a, b]].tolist())) for a, b in pairwise(cuts)]


def log_probs_at(counts: SparseCounts, weights: Tensor, table: Tensor, bias: Tensor) -> Tensor:
    """log softmax(bias + table·weights[d])[w] for each nonzero (d, w): (nnz,). `table` is (V, K)."""
    return _LogProbs.apply(counts, weights, table, bias)
