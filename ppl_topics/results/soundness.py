"""What holds for every fit, checked when one is loaded: a checksum does not show that a file's parts make sense."""

from typing import Any

import numpy as np

from ppl_topics.results.fit import Fit


def sound(fit: Fit) -> Fit:
    """The fit, or else ValueError. A compiled sampler that is given a NaN may never return."""
    inferencer, below = fit.inferencer, len(fit.vocabulary)
    for layer in inferencer.topics:
        _require(_is_stochastic(layer, below), "topics do not match its vocabulary")
    for factor in getattr(inferencer, "factors", ()):
        _require(_is_stochastic(factor, below), "layers do not match each other")
        below = len(factor)
    for name in ("alpha", "top_shape"):
        prior = getattr(inferencer, name, np.ones(1))
        _require(
            prior.dtype.kind == "f" and ((prior >= 0) & (prior < 1e30)).all() and prior.any(), "prior is not valid"
        )
    estimates = *fit.parameters.values(), *fit.trace.values()
    _require(all(isinstance(value, np.ndarray | float) for value in estimates), "estimates are not arrays")
    _require(fit.stability().shape == (len(inferencer.topics[0]),), "stabilities do not match its topics")
    _require(all(isinstance(forms[0], str) for forms in fit.forms.values()), "whole words are not valid")
    coding = getattr(fit.model, "coding", None)
    if coding is not None and hasattr(fit.model, "coefficient_scale"):
        coefficients, shape = fit.parameters["coefficients"], (len(inferencer.topics[0]), coding.outputs)
        _require(coefficients.shape == shape and np.isfinite(coefficients).all(), "coefficients are not valid")
    elif coding is not None:
        _require(0 < len(coding.classes or ()) <= len(inferencer.topics[0]), "labels do not match its topics")
    return fit


def _is_stochastic(rows: Any, width: int) -> bool:
    if rows.ndim != 2 or rows.shape[1] != width or not len(rows) or rows.dtype.kind != "f":
        return False
    return bool(rows.min() >= 0 and np.abs(rows.sum(1, dtype=np.float64) - 1).max() < 1e-3)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"its {fault}")
