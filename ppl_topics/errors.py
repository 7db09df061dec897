"""The errors that users are meant to see, and the checks of settings that raise them."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ppl_topics.results import Fit


class InputError(ValueError):
    """Data, a setting or a file that cannot be used. The message names the cause.

    Examples:
        >>> pt.models.LDA(0)
        Traceback (most recent call last):
        ppl_topics.errors.InputError: num_topics must be a whole number ...
    """


class InputWarning(UserWarning):
    """Part of the data, or a setting, played no part in a result. The message says which.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=pt.InputWarning):
        ...     pt.perplexity(fit, ["tax", corpus.texts[0]])
        Traceback (most recent call last):
        ppl_topics.errors.InputWarning: perplexity leaves out 1 of 2 documents...
    """


class DivergenceError(ArithmeticError):
    """Training met an update that was not finite.

    Args:
        message: What happened.
        step: The step at which it did.
        fit: The parameters from just before.

    Examples:
        >>> try:
        ...     result = pt.fit("lda", test, pt.inference.SVI(1, start="random"), num_topics=2)
        ... except pt.DivergenceError as error:
        ...     result = error.fit
    """

    def __init__(self, message: str, step: int, fit: "Fit") -> None:
        super().__init__(message)
        self.step, self.fit = step, fit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.step, self.fit)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a fit.

    Args:
        message: What happened.
        fit: What the fit had reached, or `None` if it had not got past its start.

    Examples:
        >>> try:
        ...     result = pt.fit("lda", test, pt.inference.Gibbs(20), num_topics=2)
        ... except pt.Interrupted as stop:
        ...     result = stop.fit
    """

    def __init__(self, message: str, fit: "Fit | None" = None) -> None:
        super().__init__(message)
        self.fit = fit


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def share(name: str, value: Any) -> float:
    if positive(name, value) >= 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; not {value!r}")
    return value
