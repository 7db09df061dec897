"""Amortised guides: networks from a document's counts to the parameters of its latent variables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from ppl_topics.corpus.batch import Batch, SparseCounts
from ppl_topics.models.parts.responsibilities import Responsibilities
from ppl_topics.models.parts.sparse import embed
from ppl_topics.models.parts.weibull import Weibull

if TYPE_CHECKING:
    from ppl_topics.models.base import Start


class Encoder(nn.Module):
    """The network with which a guide reads a document: counts → (B, hidden_dim).

    It is a projection of the TF-IDF direction, then a residual block that also sees the length. It has no batch
    statistics, so a document's features never depend on its batch.

    Args:
        vocab_size: V.
        hidden_dim: Features of each document.
        num_covariates: C, if it is given (B, C) covariates too.

    Examples:
        >>> pt.models.Encoder(916, hidden_dim=8)(pt.models.Batch.of(corpus[:3]).counts).shape
        torch.Size([3, 8])
    """

    idf: Tensor

    def __init__(self, vocab_size: int, hidden_dim: int = 128, num_covariates: int = 0) -> None:
        super().__init__()
        self.register_buffer("idf", torch.ones(vocab_size))
        self.table = nn.Parameter(torch.randn(vocab_size, hidden_dim))
        self.extra = nn.Linear(1 + num_covariates, hidden_dim)
        self.block = nn.Sequential(nn.SiLU(), nn.Linear(hidden_dim, hidden_dim))

    def initialize(self, start: "Start") -> None:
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


def read_against_topics(guess: Tensor, batch: Batch, topics: Tensor) -> Tensor:
    """Improve a network's guess at each topic's tokens by layers whose weights are the topics themselves.

    A network alone blurs the topics that it is trained with, since it cannot tell which words each one is to explain.
    The layers leave each token out of its own update; without that, short documents would sort the words into
    disjoint clusters. A share of the guess is kept, which is what trains the network.
    """
    assert batch.counts is not None
    shared = Responsibilities(batch.counts, topics).leaving_one_out(guess, alpha=0.02, steps=4)
    return torch.lerp(shared, guess, 0.1)


class TopicHead(nn.Module):
    """Features → the location and the log precision of a log weight for each topic, led by the tokens' shares."""

    def __init__(self, hidden_dim: int, num_topics: int) -> None:
        super().__init__()
        self.linear = nn.Linear(hidden_dim, 2 * num_topics)
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, features: Tensor, batch: Batch, topics: Tensor) -> tuple[Tensor, Tensor]:
        first, second = self.linear(features).chunk(2, dim=1)
        evidence = (read_against_topics(batch.lengths[:, None] * first.softmax(1), batch, topics) + 0.3).log()
        loc = first / 4 + self.gain * (evidence - evidence.mean(1, keepdim=True))
        return loc, second + self.gain * evidence / 2


def spread(sharpness: Tensor) -> Tensor:
    """A Gaussian's scale, from a head's second output."""
    return 1e-4 + nn.functional.softplus(-1 - sharpness)


class Ladder(nn.Module):
    """The upward pass of a deep guide: for each layer, guessed counts and a correction to the Weibull's shape."""

    def __init__(self, hidden_dim: int, widths: Sequence[int], with_rates: bool) -> None:
        super().__init__()
        self.rungs = nn.ModuleList(nn.Linear(hidden_dim, hidden_dim) for _ in widths[1:])
        self.heads = nn.ModuleList(nn.Linear(hidden_dim, width + 2) for width in widths)
        self.rate_head = nn.Linear(hidden_dim, 2 * len(widths)) if with_rates else None

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        guesses, corrections, total = [], [], lengths[:, None]
        for layer, head in enumerate(self.heads):
            if layer:
                features = features + self.rungs[layer - 1](nn.functional.silu(features))
            logits, change, sharpness = head(features).tensor_split([-2, -1], dim=1)
            if layer:  # the words' counts sum to the length, and each layer passes up some share of its own
                total = total * (change / 4).sigmoid()
            guesses.append(total * logits.softmax(1))
            corrections.append(sharpness / 8)
        return guesses, corrections

    def rates(self, features: Tensor, lengths: Tensor) -> dist.Distribution:
        assert self.rate_head is not None
        mean, shape = (self.rate_head(features) / 8).clamp(-10, 10).chunk(2, dim=1)
        typical = nn.functional.pad((5 / (5 + lengths[:, None])).log(), (0, mean.shape[1] - 1))
        return Weibull((typical + mean).exp(), 0.5 + 2 * shape.exp()).to_event(1)
