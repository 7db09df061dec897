"""Sharing a batch's tokens out among topics, on any device: the inner step of every local update."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.compute import responsibilities
from ppl_topics.compute.simd import padded_zeros
from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models.parts.likelihoods import TINY
from ppl_topics.models.parts.sparse import embed, rates_at


class Responsibilities:
    """Counts and (K, V) topics. Its results are each topic's tokens in each document, (B, K), with no gradient."""

    def __init__(self, counts: SparseCounts, topics: Tensor) -> None:
        if topics.dim() != 2 or topics.shape[1] != counts.shape[1]:
            raise ValueError(f"topics must have shape (topics, {counts.shape[1]}), not {tuple(topics.shape)}")
        self._counts, self._table, self._padded = counts, topics.detach().T.contiguous(), None
        if topics.device.type == "cpu" and topics.dtype == counts.values.dtype == torch.float32:
            self._padded = padded_zeros(*self._table.shape)
            self._padded[:, : len(topics)] = self._table.numpy()

    @torch.no_grad()
    def once(self, weights: Tensor) -> Tensor:
        """Each token shared out in proportion to weights·topics."""
        counts, table = self._counts, self._table
        if self._padded is not None:
            return self._compiled(responsibilities.expectation_maximisation, weights, 0.0, 1)
        return weights * embed(counts, counts.values / (rates_at(counts, weights, table) + TINY), table)

    @torch.no_grad()
    def leaving_one_out(self, guess: Tensor, alpha: float, steps: int) -> Tensor:
        """Passes of CVB0 from guessed counts."""
        if self._padded is not None:
            return self._compiled(responsibilities.collapsed_variational, guess, alpha, steps)
        counts, likelihood = self._counts, self._table.index_select(0, self._counts.words)
        shares = torch.zeros_like(likelihood)
        for _ in range(steps):
            shares = ((guess.index_select(0, counts.rows) - shares).clamp_min(0) + alpha) * likelihood
            shares = shares / (shares.sum(1, keepdim=True) + TINY)
            guess = torch.zeros_like(guess).index_add_(0, counts.rows, counts.values[:, None] * shares)
        return guess

    def _compiled(self, update: Any, start: Tensor, alpha: float, steps: int) -> Tensor:
        counts, size = self._counts, self._table.shape[1]
        out = padded_zeros(counts.shape[0], size)
        out[:, :size] = start.numpy(force=True)
        arrays = counts.offsets.numpy(), counts.words.numpy().astype(np.int32), counts.values.contiguous().numpy()
        update(*arrays, self._padded, np.full(out.shape[1], alpha, np.float32), steps, out)
        return torch.from_numpy(out[:, :size].copy())
