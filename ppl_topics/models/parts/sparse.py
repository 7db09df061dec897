"""Products with a sparse batch that never form a (B, V) matrix. Word tables are (V, K), a word to a row."""

import warnings
from typing import Any

import torch
from pyro.ops.provenance import ProvenanceTensor
from torch import Tensor
from torch.nn.functional import embedding_bag

from ppl_topics.corpus.batch import SparseCounts

with warnings.catch_warnings(action="ignore"):  # torch calls sparse tensors beta, once per process
    torch.zeros(1, 1).to_sparse_csr()


def _bags(table: Tensor, index: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    table, weights = table.detach().contiguous(), weights.detach().contiguous()
    return embedding_bag(index, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True)


def _over_words(counts: SparseCounts, entries: Tensor, table: Tensor) -> Tensor:
    """E·table, (B, K), where E is the sparse matrix with these entries."""
    return _bags(table, counts.words, counts.offsets, entries)


def _over_documents(counts: SparseCounts, entries: Tensor, weights: Tensor) -> Tensor:
    """Eᵀ·weights, (V, K)."""
    order, offsets = counts.by_word
    return _bags(weights, counts.rows.index_select(0, order), offsets, entries.index_select(0, order))


def _sampled(counts: SparseCounts, weights: Tensor, table: Tensor) -> Tensor:
    """The entries of weights·tableᵀ at the nonzero counts, (nnz,)."""
    # An accelerator gathers quickly, and its sparse library may wait for the host. Pyro's `render_model` follows
    # values by a subclass, which has no sparse form.
    if weights.device.type != "cpu" or ProvenanceTensor in (type(weights), type(table)):
        return (weights.index_select(0, counts.rows) * table.index_select(0, counts.words)).sum(1)
    zeros = weights.new_zeros(len(counts.words))
    pattern = torch.sparse_csr_tensor(counts.offsets, counts.words, zeros, counts.shape, check_invariants=False)
    return torch.sparse.sampled_addmm(pattern, weights.detach(), table.detach().T, beta=0).values().clone()


class _Rates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, counts: SparseCounts, weights: Tensor, table: Tensor) -> Tensor:
        ctx.counts = counts
        ctx.save_for_backward(weights, table)
        return _sampled(counts, weights, table)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        weights, table = ctx.saved_tensors
        return (
            None,
            _over_words(ctx.counts, gradient, table) if ctx.needs_input_grad[1] else None,
            _over_documents(ctx.counts, gradient, weights) if ctx.needs_input_grad[2] else None,
        )


class _Embed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, counts: SparseCounts, entries: Tensor, table: Tensor) -> Tensor:
        ctx.counts, ctx.entries = counts, entries
        return _over_words(counts, entries, table)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, _over_documents(ctx.counts, ctx.entries, gradient)


def rates_at(counts: SparseCounts, weights: Tensor, table: Tensor) -> Tensor:
    """Σ_k weights[d, k]·table[w, k] for each nonzero (d, w): (nnz,)."""
    return _Rates.apply(counts, weights.contiguous(), table.contiguous())


def embed(counts: SparseCounts, entries: Tensor, table: Tensor) -> Tensor:
    """Σ_w entries[d, w]·table[w] for each document: (B, K). `entries` (nnz,) is data and gets no gradient."""
    return _Embed.apply(counts, entries, table)


def expected_word_counts(counts: SparseCounts, weights: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Tokens shared out by weights·table, summed by document, (B, K), and by word, (K, V). Neither has a gradient."""
    ratios = counts.values / (_sampled(counts, weights, table) + 1e-30)
    return weights * _over_words(counts, ratios, table), (table * _over_documents(counts, ratios, weights)).T
