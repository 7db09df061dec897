"""Logistic-normal topic models with an amortised Gaussian guide.

    z_d ~ Normal(μ₀, σ₀²),  θ_d = softmax(z_d)            logits, doc_topic  (B, K)
    x_d ~ Multinomial(n_d, p_d)                           words              (B, V)

    NVITM     p = θ·Φ,  Φ_k = softmax(W_k)                Srivastava and Sutton 2017
    ProdLDA   p = softmax(θ·W) ∝ Π_k Φ_k^θ_k              the same paper
    ETM       p = θ·Φ,  Φ_k = softmax(ρ·α_k)              Dieng, Ruiz and Blei 2020
    HyperETM  p = θ·Φ,  Φ_k = softmax(−d(ρ, α_k))         Xu et al. 2022

The first two take μ₀ and σ₀² from the Laplace approximation to Dirichlet(α); the others use Normal(0, 1).
Departures: logits include a bias per word, and there is no dropout or batch normalisation.
A warm start does their job of keeping topics apart, so the objective is the model's own bound.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import positive, whole
from ppl_topics.models.base import Shape, Start, TopicModel
from ppl_topics.models.embedded import Embedded
from ppl_topics.models.parts.embeddings import mutual_information
from ppl_topics.models.parts.encoders import TopicHead, spread
from ppl_topics.models.parts.frozen import of_parameters
from ppl_topics.models.parts.likelihoods import SoftmaxMultinomial, SparseMultinomial
from ppl_topics.models.parts.softmax import topics_from_scores
from ppl_topics.models.seeded import MAX_TOPICS


class LogisticNormal(TopicModel):
    """Subclasses say where the topics come from."""

    prior_scale = 1.0

    def __init__(self, num_topics: int, hidden_dim: int) -> None:
        super().__init__(whole("num_topics", num_topics, most=MAX_TOPICS))
        self.hidden_dim = whole("hidden_dim", hidden_dim)

    def model(self, batch: Batch) -> None:
        topic_word = pyro.deterministic("topic_word", batch.cached("topics", self.topics))
        zeros = batch.lengths.new_zeros(self.num_topics)
        with batch.plate():
            logits = pyro.sample("logits", dist.Normal(zeros, zeros + self.prior_scale).to_event(1))
            doc_topic = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
            pyro.sample("words", self.words(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def guide(self, batch: Batch) -> None:
        with batch.plate():
            loc, sharpness = self.head(self.encoder(batch.counts), batch, batch.cache("topics", self.topics()))
            pyro.sample("logits", dist.Normal(loc, spread(sharpness)).to_event(1))

    def words(self, doc_topic: Tensor, topic_word: Tensor, lengths: Tensor) -> dist.Distribution:
        return SparseMultinomial(doc_topic, topic_word, lengths)

    def build(self, shape: Shape) -> None:
        self.encoder = self.make_encoder(Shape(shape.vocabulary), self.hidden_dim)
        self.head = TopicHead(self.hidden_dim, self.num_topics)


class NVITM(LogisticNormal):
    """LDA with logistic-normal proportions, and topics from a free (V, K) matrix W.

    Args:
        num_topics: K.
        alpha: The Dirichlet concentration that the prior imitates. Smaller values give documents fewer topics.
        hidden_dim: The width of the encoder.

    Examples:
        >>> model = pt.models.NVITM(5)
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).transform(test).shape
        (52, 5)
    """

    def __init__(self, num_topics: int = 50, *, alpha: float = 1.0, hidden_dim: int = 128) -> None:
        super().__init__(num_topics, hidden_dim)
        self.alpha = positive("alpha", alpha)
        # σ₀² = (1 − 2/K)/α + Σ(1/α)/K², and μ₀ = 0, for a symmetric α. One topic has no proportions to spread.
        self.prior_scale = ((1 - 1 / num_topics) / alpha) ** 0.5 or 1.0

    @of_parameters
    def topics(self) -> Tensor:
        return topics_from_scores(self.weights, self.word_bias)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.weights = nn.Parameter(0.1 * torch.randn(shape.vocab_size, self.num_topics))
        self.word_bias = nn.Parameter(torch.zeros(shape.vocab_size))

    def initialize(self, start: Start, topics: list[Tensor]) -> None:
        super().initialize(start, topics)
        self.weights.copy_(mutual_information(topics[0]))
        self.word_bias.copy_(topics[0].sum(0).log() - self.weights.logsumexp(1))


class ProdLDA(NVITM):
    """NVITM with the topics mixed before the softmax instead of after it. Its settings are `NVITM`'s.

    Examples:
        >>> model = pt.models.ProdLDA(5)
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).topic_word().shape
        (5, 779)
    """

    def words(self, doc_topic: Tensor, topic_word: Tensor, lengths: Tensor) -> dist.Distribution:
        return SoftmaxMultinomial(doc_topic, self.weights.T, self.word_bias, lengths)


class ETM(Embedded, LogisticNormal):
    """Logistic-normal topics from embeddings of words and topics.

    Args:
        num_topics: K.
        geometry: As in `Sawtooth`.
        embedding_dim: As in `Sawtooth`.
        hidden_dim: The width of the encoder.
        word_embeddings: As in `Sawtooth`.
        freeze_embeddings: As in `Sawtooth`.

    Examples:
        >>> model = pt.models.ETM(5, embedding_dim=20)
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).topic_word().shape
        (5, 779)
    """

    def __init__(
        self,
        num_topics: int = 50,
        *,
        geometry: Any = None,
        embedding_dim: int | None = None,
        hidden_dim: int = 128,
        word_embeddings: Any = None,
        freeze_embeddings: bool = False,
    ) -> None:
        super().__init__(num_topics, hidden_dim)
        self.set_embeddings(geometry, embedding_dim, word_embeddings, freeze_embeddings)

    def topics(self) -> Tensor:
        return self.embeddings()[0]

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.build_embeddings(shape, [self.num_topics])


class HyperETM(ETM):
    """ETM with words and topics embedded in hyperbolic space. Its settings are `ETM`'s.

    Examples:
        >>> model = pt.models.HyperETM(5, embedding_dim=2)
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).topic_word().shape
        (5, 779)
    """

    default_geometry = "poincare"
