"""What labels, seeds and anchors add to a `Fit`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_topics.errors import InputError, share

if TYPE_CHECKING:
    import pandas as pd

    from ppl_topics.models.parts.response import Response
    from ppl_topics.models.supervised import Supervised
    from ppl_topics.results.fit import Fit

PROBABILITY = 0.95  # of an effect's interval
_LEAST_DRAWS = 20


def supervised(fit: "Fit") -> "Supervised":
    if not hasattr(fit.model, "coding"):
        raise InputError("this model is not supervised, so it cannot predict labels")
    return fit.model


def label_means(fit: "Fit", documents: Any, threads: int) -> np.ndarray:
    corpus = fit.prepare(documents)
    if not len(corpus):
        return np.empty((0, len(supervised(fit).coding.classes or [None])))
    return fit.inferencer.label_means(fit, corpus, threads)


def classes(fit: "Fit") -> list[Any]:
    names = supervised(fit).coding.classes
    if names is None:
        raise InputError("this model's label is a real number, so it has no classes; use predict")
    return list(names)


def label_name(fit: "Fit") -> str | None:
    """The column that the labels came from, if that is known."""
    name = fit.preprocessor.given.get("label")
    return None if name is None else str(name)


def effects(fit: "Fit") -> np.ndarray:
    """(K,) or (K, classes)."""
    coding = supervised(fit).coding
    if "coefficients" not in fit.parameters:
        raise InputError("this model has no regression, so its topics have no effects: each is one label's own")
    return _effects(fit.parameters["coefficients"], coding)


def _effects(coefficients: np.ndarray, coding: "Response") -> np.ndarray:
    """Proportions sum to 1, so only differences between topics mean anything; likewise between classes' scores."""
    centred = coding.scale * (coefficients - coefficients.mean(-2, keepdims=True))
    return centred[..., 0] if coding.outputs == 1 else centred - centred.mean(-1, keepdims=True)


def effect_intervals(fit: "Fit", probability: float = PROBABILITY) -> np.ndarray | None:
    """The low and the high ends of `effects`, if the fit has standard errors or enough draws. From draws they are
    Student's, since the tails of so few would be too short."""
    from scipy.special import ndtri, stdtrit

    estimate, draws, level = effects(fit), _coefficient_draws(fit), (1 + share("probability", probability)) / 2
    if (errors := fit.parameters.get("effect_errors")) is not None:
        return estimate + np.multiply.outer([-1, 1], ndtri(level) * supervised(fit).coding.scale * errors)
    if len(draws) < _LEAST_DRAWS:
        return None
    errors = _effects(draws, supervised(fit).coding).std(0, ddof=1) * np.sqrt(1 + 1 / len(draws))
    return estimate + np.multiply.outer([-1, 1], stdtrit(len(draws) - 1, level) * errors)


def label_effects(fit: "Fit", probability: float = PROBABILITY) -> "pd.DataFrame":
    """How each topic moves a supervised model's label: `Fit.effects` as a table, with intervals.

    Args:
        fit: A supervised fit.
        probability: Of the intervals.

    Returns:
        The columns `topic`, `name`, for classes the one that the effect is `towards`, `estimate`, `low` and `high`. The
        last two are NaN if the engine gives no intervals.

    Examples:
        >>> list(pt.label_effects(pt.fit("slda", train, pt.inference.Gibbs(10), num_topics=3)))
        ['topic', 'name', 'towards', 'estimate', 'low', 'high']
    """
    import pandas as pd

    coding, values, ends = supervised(fit).coding, effects(fit), effect_intervals(fit, probability)
    topics = np.repeat(np.arange(len(values)), coding.outputs)
    table: dict[str, Any] = {"topic": topics, "name": np.array(fit.topic_names(), object)[topics]}
    if coding.likelihood != "real":
        table["towards"] = classes(fit)[-coding.outputs :] * len(values)
    low, high = (np.nan, np.nan) if ends is None else ends.reshape(2, -1)
    return pd.DataFrame(table | {"estimate": values.ravel(), "low": low, "high": high})


def _coefficient_draws(fit: "Fit") -> np.ndarray:
    """The kept draws that the estimate is the mean of. Another chain's, or any in which topics swapped places, number
    the topics differently."""
    estimate = fit.parameters["coefficients"]
    for chain, kept in zip(fit.trace.get("coefficients", ()), fit.trace.get("kept", ()), strict=False):
        draws = chain[kept.astype(bool)].reshape(-1, *estimate.shape)
        if len(draws) and np.allclose(draws.mean(0), estimate):
            return draws
    return np.empty((0, *estimate.shape))


def topic_notes(fit: "Fit") -> dict[str, list[Any]]:
    notes = dict(fit.inferencer.topic_notes(fit.vocabulary))
    if "coefficients" not in fit.parameters or not hasattr(fit.model, "coding"):
        return notes
    coding, values, ends = supervised(fit).coding, effects(fit), effect_intervals(fit)
    table = np.array([values, *(() if ends is None else ends)])
    if values.ndim == 2:
        notes["favours"] = [classes(fit)[c] for c in values.argmax(1)]
        table = table[:, np.arange(len(values)), values.argmax(1)]
    name = f"effect towards {classes(fit)[1]}" if coding.kind == "binary" else "effect"
    return notes | dict(zip((name, "effect low", "effect high"), table.tolist(), strict=False))


def described(fit: "Fit") -> str:
    """A sentence on how the labels were taken, and what the effects mean."""
    coding, name = supervised(fit).coding, label_name(fit)
    labels = "The labels" if name is None else f"The labels in {name!r}"
    if coding.kind == "ordered":
        low, *_, high = classes(fit)
        return (
            f"{labels} are taken as ratings from {low} to {high}, and effects are in their unit. "
            "If they have no order, set response=multiclass."
        )
    if coding.kind == "real":
        return f"{labels} are taken as amounts, and effects are in their unit."
    numbers = coding.kind == "multiclass" and not any(isinstance(each, str) for each in classes(fit))
    advice = " If they are ratings, set response=ordered." * numbers
    return f"{labels} are taken as {len(classes(fit))} classes, and effects are in log odds.{advice}"
