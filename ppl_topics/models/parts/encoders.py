"""Amortised guides: networks from a document's counts to the parameters of its latent variables."""

import torch
from torch import Tensor, nn

from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models.base import Start
from ppl_topics.models.parts.sparse import embed


class Encoder(nn.Module):
    """Counts → (B, hidden_dim): a projection of the TF-IDF direction, then a residual block that also sees the length.

    It has no batch statistics, so a document's features never depend on its batch.
    """

    idf: Tensor

    def __init__(self, vocab_size: int, hidden_dim: int = 128, num_covariates: int = 0) -> None:
        super().__init__()
        self.register_buffer("idf", torch.ones(vocab_size))
        self.table = nn.Parameter(torch.randn(vocab_size, hidden_dim))
        self.extra = nn.Linear(1 + num_covariates, hidden_dim)
        self.block = nn.Sequential(nn.Linear(hidden_dim, hidden_dim), nn.SiLU(), nn.Linear(hidden_dim, hidden_dim))

    def initialize(self, start: Start) -> None:
        """Start as latent semantic analysis, scaled to features of about unit size."""
        vectors = torch.from_numpy(start.word_vectors(self.table.shape[1]))
        self.idf.copy_(torch.from_numpy(start.idf))
        self.table.data.copy_(2 * vectors.shape[1] ** 0.5 * vectors + 0.01 * self.table)

    def forward(self, counts: SparseCounts, covariates: Tensor | None = None) -> Tensor:
        entries = counts.values.log1p() * self.idf.index_select(0, counts.words)
        norms = counts.sum_by_document(entries.square()).sqrt().clamp_min(1e-6)
        extra = counts.sum_by_document(counts.values).log1p()[:, None] / 4 - 1
        extra = extra if covariates is None else torch.cat([extra, covariates.asinh()], 1)  # asinh tames any scale
        features = embed(counts, entries, self.table) / norms[:, None] + self.extra(extra)
        return features + self.block(features)
