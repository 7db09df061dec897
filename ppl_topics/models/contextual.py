"""A topic model of a document's words and its sentence embedding together.

    π   ~ Dirichlet(1)                                            shares     (K,)
    μ_k ~ Normal(0, I/P)                    for each topic        centres    (K, P)
    e_d ~ Σ_k π_k·Normal(μ_k, σ²·I)         for each document     embedding  (B, P)
    θ_d ~ Dirichlet(α + κ·r_d)                                    doc_topic  (B, K)
    x_d ~ Multinomial(n_d, θ_d·φ)                                 words      (B, V)

r_dk is the probability that topic k drew e_d, so the embedding counts as κ more tokens. α_k ~ LogNormal(−2.5, 1) and
κ ~ LogNormal(1, 1), the `weight`, unless given. The embedding is modelled in the P coordinates of `parts.projection`.

σ, the `spread`, is not learned. Coordinates are not independent witnesses, so a learned σ is too sure of each document,
and cuts large subjects into pieces.
"""

import copy
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.corpus.embeddings import SentenceEncoder
from ppl_topics.errors import InputError, InputWarning, whole
from ppl_topics.models.base import Shape, Start
from ppl_topics.models.parts.factors import NormalFactor
from ppl_topics.models.parts.hyperparameters import Hyperparameter, Prior, checked, concentration, hyperparameter
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.projection import EmbeddingDesign, Projection, embedded
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.parts.spherical import SphericalMixture
from ppl_topics.models.seeded import SEED_WEIGHT, Seeded

_ALPHA, _WEIGHT = (Prior({"distribution": "LogNormal", "loc": loc, "scale": 1.0}) for loc in (-2.5, 1.0))
#: In short texts a learned η is so small that each word settles in one topic, whatever its documents are about.
_SHORT_ETA = 0.3


class Contextual(Seeded):
    """Topics of words and sentence embeddings, for short texts and for reading other languages.

    Args:
        num_topics: The number of topics, K.
        encoder: A sentence-transformers model, or its name or folder. Left out, the corpus brings its `embeddings`.
        dimensions: P, how many coordinates of an embedding are modelled. Left out, it is 1.6 for each topic, from 8 to
            48. It is at most a tenth of the documents.
        weight: κ, how many tokens an embedding counts as. Left out, it is learned.
        spread: σ, how far embeddings lie from their topic's centre in each coordinate. Left out, it is 1/√P.
        alpha: As in `LDA`.
        eta: As in `LDA`, but for short texts it is 0.3 unless given, since a learned one pins each word to one topic.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> embedded = test.with_data(embeddings=np.random.default_rng(0).normal(size=(len(test), 16)))
        >>> len(pt.fit(pt.models.Contextual(3), embedded, pt.inference.Gibbs(4)).parameters["centres"])
        3
    """

    def __init__(
        self, num_topics: int = 20, encoder: Any = None, *, dimensions: int | None = None,
        weight: Hyperparameter = None, spread: float | None = None, alpha: Hyperparameter = None,
        eta: Hyperparameter = None, seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta, seed_words, seed_weight)
        self.encoder = None if encoder is None else SentenceEncoder.of(encoder)
        self.dimensions = None if dimensions is None else whole("dimensions", dimensions, 2, 256)
        self.spread = None if spread is None else concentration("spread", spread)
        self.weight, self.alpha = checked("weight", weight), checked("alpha", alpha, (num_topics,))

    def model(self, batch: Batch) -> None:
        like, size, width = batch.lengths, self.num_topics, self.width
        topic_word = self.sample_topics(batch)
        alpha = hyperparameter("alpha", self.alpha, _ALPHA, like, (size,))
        weight = hyperparameter("weight", self.weight, _WEIGHT, like)
        shares = pyro.sample("shares", dist.Dirichlet(like.new_ones(size)))
        centres = pyro.sample("centres", dist.Normal(like.new_zeros(size, width), width**-0.5).to_event(2))
        mixture = SphericalMixture(shares, centres, like.new_full((), self.spread or width**-0.5))
        with batch.plate():
            embedding = pyro.sample("embedding", mixture, obs=batch.covariates)
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha + weight * mixture.responsibilities(embedding)))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def guide(self, batch: Batch) -> None:
        """The centres have a factor of the model's own so that they can be started."""
        pyro.sample("centres", self.q_centres())

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.width = shape.num_covariates or self._wanted_width
        self.q_centres = NormalFactor(0.1 * torch.randn(self.num_topics, self.width), dist.constraints.real, 2)

    def initialize(self, start: Start, topics: list[Tensor]) -> None:
        logs = (topics[0] / topics[0].sum(1, keepdim=True)).log().numpy()
        near = self.sites_near(start.corpus.counts @ logs.T, start.corpus)
        self.q_centres.loc.copy_(torch.tensor(near["centres"]))

    def sites_near(self, weights: np.ndarray, corpus: Corpus) -> dict[str, np.ndarray]:
        """Each centre at the median of the documents that lean to its topic, some of which do so by chance."""
        points: Any = corpus.covariates
        known = points.any(1) & ~corpus.empty
        points, topics = points[known], weights[known].argmax(1)
        sizes, centres = np.bincount(topics, minlength=self.num_topics), np.zeros((self.num_topics, points.shape[1]))
        for topic in np.flatnonzero(sizes):
            centres[topic] = np.median(points[topics == topic], 0)
        return {"centres": centres, "shares": (sizes + 1) / (sizes + 1).sum()}

    @property
    def _wanted_width(self) -> int:
        return self.dimensions or int(np.clip(round(1.6 * self.num_topics), 8, 48))

    def prepared(self, corpus: Corpus) -> Corpus:
        return embedded(corpus, self.encoder or corpus.encoder)

    def designed(self, data: Any) -> Self:
        if not isinstance(data, Corpus):
            raise InputError("contextual reads embeddings, and no columns")
        if data.covariates is not None and not data.projected:
            warnings.warn("Contextual has no term for covariates, so it does not model those given", InputWarning, 2)
        model, encoder = copy.deepcopy(self), self.encoder or data.encoder
        model.eta = _SHORT_ETA if self.eta is None and data.is_short else self.eta
        return model._with(Projection.of(data, encoder, self._wanted_width, self.num_topics))

    def restored(self, design: list[Any], encoder: Any = None) -> Self:
        """With a saved fit's design. The file's encoder counts as one that nobody asked for, unless it is given."""
        ((_, _, state),) = design
        saved = Projection.from_state(state)
        return self._with(saved if encoder is None else replace(saved, encoder=SentenceEncoder.of(encoder)))

    def _with(self, projection: Projection) -> Self:
        self.design, self.encoder = EmbeddingDesign(embeddings=projection), projection.encoder
        return self
