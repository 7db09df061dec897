"""How well topic proportions agree with known labels."""

import warnings
from numbers import Real
from typing import Any

import numpy as np

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import is_missing
from ppl_topics.errors import InputError, one_of, whole
from ppl_topics.results import Fit
from ppl_topics.results.supervision import supervised


def clustering(
    fit: Fit, corpus: Corpus, *, protocol: str = "classes", layer: int = 0, seed: int = 0
) -> dict[str, float]:
    """How well k-means on the topic proportions recovers the documents' labels.

    Args:
        fit: A fitted model.
        corpus: Documents with labels.
        protocol: "classes" looks for as many clusters as there are classes, in √θ. "hyperminer" is that paper's
            protocol: 30 clusters, in θ standardised per document.
        layer: Of a layered model; 0 is nearest the words.
        seed: Fixes the random draws.

    Returns:
        The `purity`, `nmi` and matched `accuracy`, each from 0 to 1.

    Examples:
        >>> list(pt.clustering(fit, test))
        ['purity', 'nmi', 'accuracy']
    """
    from scipy.optimize import linear_sum_assignment
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics.cluster import contingency_matrix, normalized_mutual_info_score

    theta, classes = _labelled(fit, corpus, layer, {})
    if one_of("protocol", protocol, ("classes", "hyperminer")) == "classes":
        points, count = np.sqrt(theta), len(set(classes))
    else:
        points, count = (theta - theta.mean(1, keepdims=True)) / (theta.std(1, keepdims=True) + 1e-12), 30
    with single_threaded(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(min(count, len(points)), n_init=10, random_state=whole("seed", seed, 0)).fit_predict(points)
    table = contingency_matrix(classes, clusters)
    return {
        "purity": float(table.max(0).sum() / len(classes)),
        "nmi": float(normalized_mutual_info_score(classes, clusters)),
        "accuracy": float(table[linear_sum_assignment(table, maximize=True)].sum() / len(classes)),
    }


def classification(fit: Fit, train: Corpus, test: Corpus, *, layer: int = 0) -> dict[str, float]:
    """How well the topic proportions predict labels, by a logistic regression on standardised √θ.

    Args:
        fit: A fitted model.
        train: Documents with labels, to fit the regression to.
        test: Documents with labels, to score it on.
        layer: Of a layered model; 0 is nearest the words.

    Returns:
        The `accuracy` and `macro_f1`, each from 0 to 1.

    Examples:
        >>> list(pt.classification(fit, corpus[::2], corpus[1::2]))
        ['accuracy', 'macro_f1']
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    codes: dict[Any, int] = {}
    theta, classes = _labelled(fit, train, layer, codes)
    if len(codes) < 2:
        raise InputError("classification needs at least two classes among the training labels")
    test_theta, truth = _labelled(fit, test, layer, codes)
    with single_threaded():
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(np.sqrt(theta), classes)
    predicted = classifier.predict(np.sqrt(test_theta))
    macro_f1 = f1_score(truth, predicted, average="macro", zero_division=0)
    return {"accuracy": float(np.mean(predicted == truth)), "macro_f1": float(macro_f1)}


def prediction(fit: Fit, test: Corpus) -> dict[str, float]:
    """How well a supervised model itself predicts labels.

    Args:
        fit: A supervised fit.
        test: Documents with labels.

    Returns:
        The `accuracy`, or for a real label the `rmse`.

    Examples:
        >>> list(pt.prediction(pt.fit("supanchor", train, num_topics=5), test))
        ['accuracy']
    """
    test = test[_with_labels(test)]
    predicted, labels = fit.predict(test), np.asarray(test.labels)
    if supervised(fit).coding.classes is not None:
        return {"accuracy": float(np.mean([np.array_equal(*pair) for pair in zip(predicted, labels, strict=True)]))}
    if not all(isinstance(label, Real) for label in labels):
        raise InputError("the model predicts a number, and these labels are not all numbers")
    return {"rmse": float(np.sqrt(np.mean((predicted - labels.astype(float)) ** 2)))}


def _with_labels(corpus: Corpus) -> list[int]:
    labels = getattr(corpus, "labels", None)
    known = [] if labels is None else [row for row, label in enumerate(labels) if not is_missing(label)]
    if not known:
        raise InputError("this score needs a Corpus with labels")
    return known


def _labelled(fit: Fit, corpus: Corpus, layer: int, codes: dict[Any, int]) -> tuple[np.ndarray, np.ndarray]:
    """Proportions and class numbers of the documents that have a label. New classes are added to `codes`."""
    known = _with_labels(corpus)
    try:
        classes = np.array([codes.setdefault(label, len(codes)) for label in np.asarray(corpus.labels)[known]])
    except TypeError as error:
        raise InputError("this score needs one label per document, not lists of them") from error
    return fit.transform(corpus, layer)[known], classes
