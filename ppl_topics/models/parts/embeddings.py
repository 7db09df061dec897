"""Embeddings of words and of each layer's topics, and the topics that they stand for."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ppl_topics.models.parts.frozen import of_parameters
from ppl_topics.models.parts.geometries import Geometry
from ppl_topics.models.parts.softmax import topics_from_scores

_TOPIC_NORM = 4.0


class Embeddings(nn.Module):
    """Layer t's topics are Φᵗ[j, i] = softmax over i of score(eᵗ⁻¹_i, eᵗ_j), where e⁰ are the words. So each layer's
    embeddings serve the matrices on both sides of it: the sawtooth.

    Words also have a bias, which carries their frequency and leaves the geometry free for their meaning.
    """

    def __init__(
        self, geometry: Geometry, sizes: Sequence[int], dimension: int, pretrained: Tensor | None, frozen: bool
    ) -> None:
        """`sizes` runs from the vocabulary up. `pretrained` (V, dimension) has NaN rows for the words that it lacks."""
        super().__init__()
        self.geometry, self.dimension, self._given = geometry, dimension, pretrained
        self.layers = nn.ParameterList(geometry.embed(0.1 * torch.randn(size, dimension)) for size in sizes)
        self.word_bias = nn.Parameter(torch.zeros(sizes[0]))
        if pretrained is not None:
            self._set(0, pretrained.where(~pretrained.isnan(), 0.1 * torch.randn_like(pretrained)))
        self.layers[0].requires_grad_(not frozen)

    @of_parameters
    def forward(self) -> list[Tensor]:
        """Each layer's (K, K below) matrix, bottom first."""
        bottom, *above = (self.geometry.score(lower, upper) for lower, upper in pairwise(self.layers))
        return [topics_from_scores(bottom, self.word_bias), *(scores.softmax(0).T for scores in above)]

    def initialize(self, topics: Sequence[Tensor]) -> None:
        """Factorise the pointwise mutual information of each layer's counts, from the words up."""
        information = [mutual_information(counts) for counts in topics]
        if self._given is None:
            # Weighted by frequency, so that a low rank is spent on the words that count.
            weighted = information[0] * topics[0].sum(0)[:, None].pow(0.25)
            directions = torch.linalg.eigh((weighted.T @ weighted).double())[1].flip(1)[:, : self.dimension].float()
            vectors = information[0] @ directions / _TOPIC_NORM
            vectors = nn.functional.pad(vectors, (0, self.dimension - vectors.shape[1]))
            vectors = vectors + 0.01 * torch.randn_like(vectors)
            self._set(0, vectors)
        else:
            vectors = self._given.nan_to_num()
        for layer, target in enumerate(information, 1):  # ridge regression on the layer below
            gram = vectors.T @ vectors
            ridge = (0.01 * gram.diagonal().mean() + 1e-3) * torch.eye(self.dimension)
            vectors = torch.linalg.solve(gram + ridge, vectors.T @ target).T
            self._set(layer, vectors)
        frequency = topics[0].sum(0) / topics[0].sum()
        scores = self.geometry.score(self.layers[0], self.layers[1])
        for _ in "12":  # balance topics and words against each other
            self.word_bias.copy_(
                frequency.log() - (scores - (scores + self.word_bias[:, None]).logsumexp(0)).logsumexp(1)
            )

    def _set(self, layer: int, vectors: Tensor) -> None:
        self.layers[layer].data.copy_(self.geometry.embed(vectors))


def mutual_information(counts: Tensor) -> Tensor:
    """(K, N) → (N, K): log p(item | topic) / p(item), centred for each item, with small counts pulled towards it."""
    overall = counts.sum(0) / counts.sum()
    logs = (counts / counts.sum(1, keepdim=True) + 0.05 * overall).log().T
    return logs - logs.mean(1, keepdim=True)
