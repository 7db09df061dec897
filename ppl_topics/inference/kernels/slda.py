"""Collapsed Gibbs sampling for supervised LDA: LDA's sweep weighed by the labels, and then the regression.

Given the topics, coefficients are Normal(Σ·Z̄ᵀκ, Σ) with Σ⁻¹ = Z̄ᵀ·diag(ω)·Z̄ + I/ν², over the labelled documents.

    real        ω = τ                                   κ = τ·y
    binary      ω ~ PólyaGamma(1, score)                κ = y − ½
    class c     ω ~ PólyaGamma(1, score_c − o)          κ = [y = c] − ½ + ω·o,   o = logsumexp of the other scores
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, special

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.label_likelihood import KINDS, LABEL, SCORES, STEP
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.polya_gamma import polya_gamma
from ppl_topics.inference.kernels.tokens import SWEPT
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.predict.assignments import AssignmentSampler
from ppl_topics.inference.runtime.checkpoint import concentration, like
from ppl_topics.models.supervised import PRECISION_PRIOR, SLDA
from ppl_topics.results import Inferencer


@register(SLDA)
class SLDAKernel(LDAKernel):
    """State: LDA's, with `coefficients` (K, outputs) and, for a real label, its `precision`."""

    model: SLDA
    start_at = Kernel.start_at  # LDA's would draw the tokens' topics without regard to the labels

    def __init__(self, model: SLDA, corpus: Corpus, chain: Chain, groups: int | None = None) -> None:
        labels = model.encode_labels(corpus)
        super().__init__(model, corpus, chain, groups)
        self.kind, self._labelled = model.coding.likelihood, np.flatnonzero(~np.isnan(labels))
        self.labels = labels[self._labelled]
        self.coefficients = np.zeros((self.num_topics, model.coding.outputs))
        self.precision = model.fixed_precision or 1.0
        self._learns_precision = self.kind == "real" and model.fixed_precision is None
        self._rows = np.zeros((len(labels), SCORES + model.coding.outputs))
        self._rows[:, LABEL], self._rows[:, STEP] = labels, 1 / np.maximum(self.lengths, 1)

    def response(self, documents: slice) -> Any:
        return KINDS[self.kind], self.precision, self.coefficients, self._rows[documents]

    def sweep(self) -> None:
        super().sweep()
        with single_threaded():
            self.resample_regression()

    def resample_regression(self) -> None:
        shares, y = self._shares(), self.labels
        scores = self._rows[self._labelled, SCORES:].T.copy()
        for c, offset in enumerate(rivals(scores) if self.kind == "multiclass" else [0.0]):
            if self.kind == "real":
                omega, kappa = np.full(len(y), self.precision), self.precision * y
            else:
                omega = polya_gamma(scores[c] - offset, self.rng)
                kappa = (y == (1 if self.kind == "binary" else c)) - 0.5 + omega * offset
            weighted = shares * np.sqrt(omega)[:, None]
            root = linalg.cholesky(weighted.T @ weighted + np.eye(self.num_topics) / self.model.coefficient_scale**2)
            whitened = linalg.solve_triangular(root, kappa @ shares, "T") + self.rng.standard_normal(self.num_topics)
            self.coefficients[:, c] = linalg.solve_triangular(root, whitened)
            scores[c] = shares @ self.coefficients[:, c]
        if self._learns_precision:
            rate = PRECISION_PRIOR[1] + np.square(y - scores[0]).sum() / 2
            self.precision = self.rng.standard_gamma(PRECISION_PRIOR[0] + len(y) / 2) / rate
        self._rows[self._labelled, SCORES:] = scores.T

    def _shares(self) -> np.ndarray:
        """z̄ of the labelled documents."""
        return self.doc_topic[self._labelled, : self.num_topics] * self._rows[self._labelled, STEP, None]

    def log_joint(self) -> float:
        scores, y = self._rows[self._labelled, SCORES:], self.labels
        if self.kind == "real":
            labels = _log_normal(y - scores[:, 0], self.precision**-0.5)
        elif self.kind == "binary":
            labels = special.log_expit((2 * y - 1) * scores[:, 0])
        else:
            labels = scores[np.arange(len(y)), y.astype(np.intp)] - special.logsumexp(scores, 1)
        prior = _log_normal(self.coefficients, self.model.coefficient_scale).sum()
        if self._learns_precision:
            prior += dirichlet.log_gamma_density(self.precision, *PRECISION_PRIOR)
        return super().log_joint() + labels.sum() + prior

    def _regression(self) -> dict[str, np.ndarray]:
        precision = {"precision": np.array(self.precision)} if self.kind == "real" else {}
        return {"coefficients": self.coefficients.copy()} | precision

    def statistics(self) -> dict[str, Any]:
        return super().statistics() | self._regression()

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return super().estimates(rng) | self._regression()

    @classmethod
    def updates(cls, model: Any) -> dict[str, str]:
        own = {"words": f"{SWEPT}, and accepted on the label", "coefficients": "drawn from their Gaussian conditional"}
        return super().updates(model) | own

    def saved(self) -> dict[str, Any]:
        scores = self._rows[:, SCORES:]
        return super().saved() | {"coefficients": self.coefficients, "precision": self.precision, "scores": scores}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.coefficients[:] = like(saved["coefficients"], self.coefficients, -1e30, 1e30)
        self.precision = float(concentration(saved["precision"], self.precision))
        self._rows[:, SCORES:] = like(saved["scores"], self._rows[:, SCORES:], -1e30, 1e30)

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        return AssignmentSampler(np.ascontiguousarray(means.pop("topic_word")), means["alpha"]), means


def _log_normal(values: np.ndarray, scale: float) -> np.ndarray:
    return -np.square(values / scale) / 2 - np.log(scale * np.sqrt(2 * np.pi))


def rivals(scores: np.ndarray) -> Iterator[np.ndarray]:
    """For each class in turn, the logsumexp of the other rows of (C, D) `scores`, whose row may change in its turn.

    It joins a sum over the earlier classes to one over the later ones. Taking the class's own term from a sum over all
    would lose every digit where that term outweighs the rest.
    """
    later = np.full(scores.shape, -np.inf)
    for c in range(len(scores) - 1, 0, -1):
        later[c - 1] = _log_add_exp(scores[c], later[c])
    yield later[0]
    earlier = scores[0]
    for c in range(1, len(scores)):
        yield _log_add_exp(earlier, later[c])
        earlier = _log_add_exp(earlier, scores[c])


def _log_add_exp(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`np.logaddexp` is not vectorised."""
    return np.maximum(first, second) + np.log(1 + np.exp(-np.abs(first - second)))
