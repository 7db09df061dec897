"""Supervised LDA (Blei and McAuliffe 2007). α, η and the topics φ are LDA's.

    b    ~ Normal(0, ν²)                                          coefficients  (K, outputs)
    τ    ~ Gamma(2, 1)                      for a real label      precision     ()
    θ_d  ~ Dirichlet(α)                     for each document     doc_topic     (B, K)
    z_dn ~ Categorical(θ_d)                 for each token        assignments   (B, N)
    w_dn ~ Categorical(φ[z_dn])                                   words         (B, V)
    y_d  ~ Normal(z̄_d·b, 1/τ), Bernoulli(logit z̄_d·b) or Categorical(logits z̄_d·b)       label  (B,)

z̄_d is the share of the document's tokens in each topic. `SLDATheta` puts θ_d in its place. That is another model,
whose z can be summed out. A real label is standardised, so that the priors suit any unit. A rating is regressed as
a real label, so its effects are in its own unit.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, one_of, positive
from ppl_topics.models.base import Shape
from ppl_topics.models.lda import LDA
from ppl_topics.models.parts.conjugate import optimal_proportions
from ppl_topics.models.parts.factors import NormalFactor
from ppl_topics.models.parts.hyperparameters import Hyperparameter, concentration
from ppl_topics.models.parts.leaning import leaning
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.response import KINDS, Response, checked_classes, distinct, labels_of, two_or_more
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.parts.tokens import TokenWords
from ppl_topics.models.seeded import SEED_WEIGHT

PRECISION_PRIOR = (2.0, 1.0)  # shape and rate


class Supervised(LDA):
    """What `Fit.predict` needs of a model. `encode_labels` settles `coding`, on the engine's copy of the model."""

    coding: Response

    def prepared(self, corpus: Corpus) -> Corpus:
        """A label often turns on a negation, which would otherwise go with the stop words."""
        return corpus.with_negation()

    def label_means(self, proportions: np.ndarray, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """(..., K) → each class's probability, or the coded real label."""
        if self.coding.kind == "ordered":
            return self.coding.means(rating_features(proportions, parameters) @ parameters["rating_weights"])
        return self.coding.means(np.einsum("...k,kc->...c", proportions, parameters["coefficients"]))


def rating_features(proportions: np.ndarray, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
    """(..., 2 + K): a constant, the regression's score, and √θ. The score alone cannot tell that some topics go with
    both ends of the scale. It is stretched, so that a prior shrinks the topics' own weights and not its."""
    scores = proportions @ parameters["coefficients"]
    return np.concatenate([np.ones_like(scores), 3 * scores, np.sqrt(proportions)], -1)


class TopicRegression(Supervised):
    """What `SLDA`, which lists the settings, and `SLDATheta` share."""

    def __init__(
        self,
        num_topics: int = 20,
        alpha: Hyperparameter = None,
        eta: Hyperparameter = None,
        *,
        response: str | None = None,
        classes: int | Sequence[Any] | None = None,
        coefficient_scale: float = 3.0,
        noise: float | None = None,
        label_scale: Sequence[float] | None = None,
        seed_words: SeedWords | None = None,
        seed_weight: int = SEED_WEIGHT,
    ) -> None:
        super().__init__(num_topics, alpha, eta, seed_words=seed_words, seed_weight=seed_weight)
        self.coefficient_scale = positive("coefficient_scale", coefficient_scale)
        if not 1e-3 <= coefficient_scale <= 100:
            raise InputError(f"coefficient_scale must lie between 0.001 and 100, not {coefficient_scale!r}")
        self.noise = None if noise is None else positive("noise", noise)
        self.response = None if response is None else one_of("response", response, KINDS)
        names = checked_classes(classes)
        self._order, self._settled = names, names is not None or label_scale is not None
        if names is not None and (len(names) < 2 or response == "real" or (response == "binary" and len(names) > 2)):
            raise InputError("classes must be two labels for a binary response, or more for a multiclass one")
        if label_scale is not None and (np.shape(label_scale) != (2,) or response not in (None, "real", "ordered")):
            raise InputError("label_scale must be the centre and the scale of a real response")
        scale = () if label_scale is None else (float(label_scale[0]), positive("label_scale", label_scale[1]))
        if response == "ordered":
            self.coding, self._settled = Response("ordered", names or [1, 2, 3, 4, 5], *scale), bool(names and scale)
        elif names is not None:
            self.coding = Response("binary" if len(names) == 2 else "multiclass", names)
        elif scale:
            self.coding = Response("real", None, *scale)
        else:  # what is simulated
            self.coding = Response(response or "real", {"binary": [0, 1], "multiclass": [0, 1, 2]}.get(response or ""))

    def encode_labels(self, corpus: Corpus) -> np.ndarray:
        """(D,). A document with no word has no z̄, so its label counts as missing."""
        labels = [None if empty else label for label, empty in zip(labels_of(corpus), corpus.empty, strict=True)]
        two_or_more(distinct(labels))
        if not self._settled:
            self.coding, self._settled = Response.of(labels, self.response, corpus.counts, self._order), True
        if self.noise is not None and self.coding.likelihood != "real":
            raise InputError("noise applies to a real label, and these are taken as classes; set response='real'")
        return self.coding.encode(labels)

    def settings(self) -> dict[str, Any]:
        coding = self.coding
        found: dict[str, Any] = (
            {"classes": coding.classes} if coding.classes else {"label_scale": [coding.centre, coding.scale]}
        )
        if coding.kind == "ordered":
            found |= {"response": "ordered", "label_scale": [coding.centre, coding.scale]}
        return super().settings() | (found if self._settled else {})

    @property
    def fixed_precision(self) -> float | None:
        if self.noise is None:
            return None
        return concentration("(the labels' deviation / noise)²", min(self.coding.scale / self.noise, 1e100) ** 2)

    def regression(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        zeros = batch.lengths.new_zeros(self.num_topics, self.coding.outputs)
        coefficients = pyro.sample("coefficients", dist.Normal(zeros, self.coefficient_scale).to_event(2))
        return coefficients, self.precision(dist.Gamma(*zeros.new_tensor(PRECISION_PRIOR)), zeros)

    def precision(self, fn: Any, like: Tensor) -> Tensor | None:
        if self.coding.likelihood != "real":
            return None
        return pyro.sample("precision", fn) if self.noise is None else like.new_tensor(self.fixed_precision)

    def observe_labels(self, batch: Batch, scores: Tensor, precision: Tensor | None) -> None:
        label = self.coding.distribution(scores, precision)
        if batch.counts is None:
            pyro.sample("label", label)
        elif batch.labels is not None:
            pyro.sample("label", label.mask(~batch.labels.isnan()), obs=batch.labels.nan_to_num())


class SLDA(TopicRegression):
    """Supervised LDA: a document's label is regressed on its tokens' topics. Gibbs and anchor words run it.

    Args:
        num_topics: The number of topics, K.
        alpha: As in `LDA`.
        eta: As in `LDA`.
        response: "real", "ordered" (ratings), "binary" or "multiclass". Left out, the labels decide.
        classes: The labels, in the order of `predict_proba`'s columns (ratings from the lowest), or how many there are.
            Left out, they are the corpus's.
        coefficient_scale: ν, the prior standard deviation of the coefficients. A real label is standardised first.
        noise: A real label's standard deviation given the topics, in its own unit. Left out, it is learned.
        label_scale: The (centre, scale) that standardise a real label. Left out, they are the corpus's.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> pt.fit(pt.models.SLDA(3), train, pt.inference.Gibbs(10)).predict_proba(test).shape
        (52, 2)
    """

    def model(self, batch: Batch) -> None:
        alpha, topic_word = self.shared(batch)
        coefficients, precision = self.regression(batch)
        present = torch.arange(max(int(batch.lengths.max()), 1), device=batch.device) < batch.lengths[:, None]
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            tokens = dist.Categorical(doc_topic[:, None]).expand(present.shape)
            assignments = pyro.sample("assignments", tokens.mask(present).to_event(1))
            pyro.sample("words", TokenWords(assignments, topic_word, present), obs=batch.counts)
            sizes = torch.zeros_like(doc_topic).scatter_add(1, assignments, present.to(doc_topic))
            self.observe_labels(batch, sizes / batch.lengths.clamp_min(1)[:, None] @ coefficients, precision)

    def guide(self, batch: Batch) -> None:
        raise InputError(
            "slda regresses on discrete topic assignments, which SVI cannot sum out; "
            "use inference.Gibbs or inference.AnchorWords, or the model slda-theta"
        )


class _DrawnDirichlet(dist.Dirichlet):
    """A document's guide that is found in closed form, but cannot be integrated: the label is not conjugate."""

    closed_form = True


class SLDATheta(TopicRegression):
    """Supervised LDA with the label regressed on the proportions θ, which SVI and NUTS can run. It has `SLDA`'s
    settings.

    Examples:
        >>> pt.fit(pt.models.SLDATheta(3), train, pt.inference.SVI(1, start="random")).effects().shape
        (3,)
    """

    def model(self, batch: Batch) -> None:
        alpha, topic_word = self.shared(batch)
        coefficients, precision = self.regression(batch)
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)
            self.observe_labels(batch, doc_topic @ coefficients, precision)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.q_coefficients = NormalFactor(torch.zeros(self.num_topics, self.coding.outputs), dist.constraints.real, 0)
        self.q_precision = NormalFactor(torch.tensor(1.0), dist.constraints.positive, 0)

    def guide(self, batch: Batch) -> None:
        """LDA's, with Gaussian coefficients, and with each document's Dirichlet leaning towards its label."""
        assert batch.counts is not None
        alpha, topic_word = self.guide_shared()
        q, unit = self.q_coefficients(), self.coefficient_scale  # Adam's steps are in units of the prior's scale
        coefficients = pyro.sample("coefficients", dist.Normal(unit * q.loc, unit * q.scale).to_event(2))
        precision = self.precision(self.q_precision(), coefficients)
        with batch.plate():
            q = optimal_proportions(alpha, topic_word, batch.counts)
            if batch.labels is not None:
                q = _DrawnDirichlet(leaning(q.concentration, batch.labels, coefficients, precision))
            pyro.sample("doc_topic", q)
