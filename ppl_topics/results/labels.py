"""Regressions of the label on the training documents' topics, for what an engine does not give itself."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ppl_topics.compute.blas import single_threaded
from ppl_topics.models.parts.response import Response
from ppl_topics.models.supervised import TopicRegression, rating_features

if TYPE_CHECKING:
    from ppl_topics.results.fit import Fit

_NEWTON_BELOW = 400  # unknowns; for more, a Hessian costs more than it saves


def label_parameters(fit: "Fit") -> dict[str, np.ndarray]:
    """`rating_weights`, from which each rating's probability follows; and under SVI, whose guide is too sure of the
    coefficients, the `effect_errors` of a label with one output. A fit with a predictor of its own gets neither."""
    model, corpus, found = fit.model, fit.corpus, dict[str, np.ndarray]()
    if not isinstance(model, TopicRegression) or corpus is None or hasattr(fit.inferencer, "predictor"):
        return found
    coding, guided = model.coding, fit.inferencer.has_guide and model.coding.outputs == 1
    if coding.kind != "ordered" and not guided:
        return found
    labels = model.encode_labels(corpus)
    shares, threads = getattr(fit.inferencer, "shares", None), fit.run.threads
    proportions = shares(corpus, threads) if shares else fit.inferencer.transform(corpus, 0, threads)
    proportions, labels = proportions[~np.isnan(labels)], labels[~np.isnan(labels)]
    with single_threaded():
        if guided:
            found["effect_errors"] = _errors(proportions, labels, fit.parameters["coefficients"][:, 0], model)
        if coding.kind == "ordered":
            classes, codes = coding.as_classes(labels)
            weights, intercept = regress(rating_features(proportions, fit.parameters)[:, 1:], codes, classes)
            found["rating_weights"] = np.vstack([intercept, weights])
    return found


def _errors(proportions: np.ndarray, labels: np.ndarray, coefficients: np.ndarray, model: TopicRegression) -> Any:
    """(K,) standard errors of the centred coefficients, from the curvature of the regression on the mean of θ."""
    scores, size = proportions @ coefficients, len(coefficients)
    if model.coding.kind == "binary":
        weights = model.coding.means(scores[:, None]).prod(1)
    else:
        weights = np.full(len(labels), 1 / max(np.mean((labels - scores) ** 2), 1e-12))
    precision = (proportions.T * weights) @ proportions + np.eye(size) / model.coefficient_scale**2
    centring = np.eye(size) - 1 / size
    return np.sqrt(np.diag(centring @ np.linalg.solve(precision, centring)).clip(0))


def regress(design: Any, labels: np.ndarray, coding: Response) -> tuple[np.ndarray, np.ndarray]:
    """Weights (features, outputs) and intercepts, under a unit Gaussian prior. Rows have a length near 1."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    if coding.kind == "real":
        ridge = Ridge().fit(design, labels)
        return ridge.coef_[:, None], np.atleast_1d(ridge.intercept_)
    # A class that no document has is given one of no features and nearly no weight, so that it keeps its column.
    absent = np.setdiff1d(np.arange(len(coding.classes or ())), labels)
    weights = np.r_[np.ones(len(labels)), np.full(len(absent), 1e-3)]
    if len(absent):
        design = sparse.vstack([sparse.csr_matrix(design), sparse.csr_matrix((len(absent), design.shape[1]))], "csr")
    solver = "newton-cholesky" if design.shape[1] * coding.outputs < _NEWTON_BELOW else "newton-cg"
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = LogisticRegression(solver=solver).fit(design, np.r_[labels, absent].astype(int), weights)
    first = coding.outputs - len(model.coef_)  # of two ratings, scikit-learn scores the second against the first
    return np.pad(model.coef_.T, ((0, 0), (first, 0))), np.pad(model.intercept_, (first, 0))
