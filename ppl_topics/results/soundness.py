"""What holds for every fit, checked as a file's parts are built: a checksum does not show that they make sense.

Each check raises ValueError.
"""

from typing import Any

import numpy as np

from ppl_topics.results.fit import Fit
from ppl_topics.results.inferencer import Inferencer
from ppl_topics.results.outline import Outline


def check_fit(fit: Fit, size: int) -> None:
    """All but the model and the inferencer, for `size` bottom topics."""
    estimates = *fit.parameters.values(), *fit.trace.values()
    _require(all(isinstance(value, np.ndarray | float) for value in estimates), "estimates are not arrays")
    _require(fit.stability().shape == (size,), "stabilities do not match its topics")
    _require(all(isinstance(forms[0], str) for forms in fit.forms.values()), "whole words are not valid")


def check_outline(layers: list[Outline], vocab_size: int) -> None:
    for layer in layers:
        _require(isinstance(layer.size, int) and layer.size > 0, "outline has no topics")
        for column, cells in layer.notes.items():  # only the first topics need have names
            whole = isinstance(cells, list) and (len(cells) == layer.size or column == "name")
            _require(whole, "notes do not match its topics")
        for best in layer.rankings.values():
            fits = best.ndim == 2 and len(best) == layer.size and best.dtype.kind == "i"
            _require(fits and best.min() >= -1 and best.max() < vocab_size, "top words do not match its vocabulary")


def check_inferencer(inferencer: Inferencer, vocab_size: int, outline: list[Outline]) -> None:
    """A compiled sampler that is given a NaN may never return."""
    below = vocab_size
    for layer in inferencer.topics:
        _require(_is_stochastic(layer, below), "topics do not match its vocabulary")
    sizes = list(map(len, inferencer.topics))
    _require(not outline or sizes == [layer.size for layer in outline], "outline does not match its topics")
    for factor in getattr(inferencer, "factors", ()):
        _require(_is_stochastic(factor, below), "layers do not match each other")
        below = len(factor)
    for name in ("alpha", "top_shape"):
        prior = getattr(inferencer, name, np.ones(1))
        _require(
            prior.dtype.kind == "f" and ((prior >= 0) & (prior < 1e30)).all() and prior.any(), "prior is not valid"
        )


def check_labels(model: Any, parameters: dict[str, np.ndarray], size: int) -> None:
    coding = getattr(model, "coding", None)
    if coding is not None and hasattr(model, "coefficient_scale"):
        coefficients, shape = parameters["coefficients"], (size, coding.outputs)
        _require(coefficients.shape == shape and np.isfinite(coefficients).all(), "coefficients are not valid")
    elif coding is not None:
        _require(0 < len(coding.classes or ()) <= size, "labels do not match its topics")


def _is_stochastic(rows: Any, width: int) -> bool:
    if rows.ndim != 2 or rows.shape[1] != width or not len(rows) or rows.dtype.kind != "f":
        return False
    return bool(rows.min() >= 0 and np.abs(rows.sum(1, dtype=np.float64) - 1).max() < 1e-3)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"its {fault}")
