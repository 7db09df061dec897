"""What a fit knows without documents: its labels' effects, and the course of its run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppl_topics.errors import InputError, one_of
from ppl_topics.results import Fit, supervision

_LEAST_DRAWS = 20
_OBJECTIVES = {"log_joint": "log joint", "elbo": "ELBO", "objective": "objective"}


@dataclass(frozen=True, eq=False)
class Effects:
    values: np.ndarray  # (outcomes, K)
    interval: np.ndarray | None  # (2, outcomes, K), the middle 90% of the draws
    outcomes: list[str]  # the classes that the effects are towards; one empty name for a real label
    unit: str

    def towards(self, outcome: Any) -> tuple[np.ndarray, np.ndarray | None, str]:
        """The values, interval and name of one outcome; None is the last."""
        if outcome is not None and self.outcomes == [""]:
            raise InputError("this model's label is a real number, so its effects are towards no class")
        place = -1 if outcome is None else self.outcomes.index(one_of("towards", str(outcome), self.outcomes))
        return self.values[place], None if self.interval is None else self.interval[:, place], self.outcomes[place]


@dataclass(frozen=True, eq=False)
class Trace:
    objective: str
    unit: str
    steps: np.ndarray
    values: np.ndarray  # (chains, records)
    kept_from: int | None  # the step of the first kept draw


def effects(fit: Fit) -> Effects:
    values, classes = np.atleast_2d(fit.effects().T), supervision.supervised(fit).coding.classes
    outcomes = [""] if classes is None else [str(name) for name in classes]
    draws = [replace(fit, parameters={"coefficients": draw}).effects().T for draw in _coefficient_draws(fit)]
    interval = np.quantile(draws, [0.05, 0.95], 0).reshape(2, *values.shape) if len(draws) >= _LEAST_DRAWS else None
    if len(outcomes) > len(values):  # of two classes, the first has the second's effects reversed
        values = np.vstack([-values, values])
        interval = None if interval is None else np.hstack([-interval[::-1], interval])
    return Effects(values, interval, outcomes, "the label's unit" if classes is None else "log odds")


def _coefficient_draws(fit: Fit) -> list[np.ndarray]:
    """The kept draws that the estimate is the mean of. Another chain's, or any in which topics swapped places, number
    the topics differently."""
    estimate = fit.parameters["coefficients"]
    for chain, kept in zip(fit.trace.get("coefficients", ()), fit.trace.get("kept", ()), strict=False):
        draws = chain[kept.astype(bool)].reshape(-1, *estimate.shape)
        if len(draws) and np.allclose(draws.mean(0), estimate):
            return list(draws)
    return []


def trace(fit: Fit) -> Trace:
    key = next((key for key in _OBJECTIVES if key in fit.trace and fit.trace[key].size), None)
    if key is None:
        raise InputError(f"a fit by {fit.run.engine} has no trace")
    steps = fit.trace["step"][0]
    kept = steps[fit.trace["kept"][0].astype(bool)] if "kept" in fit.trace else []
    unit = "sweep" if key == "log_joint" else "epoch"
    unsure = key == "elbo" and "objective" not in fit.trace  # a file of 0.1.0 calls any objective so
    return Trace(
        "objective" if unsure else _OBJECTIVES[key], unit, steps, fit.trace[key], int(kept[0]) if len(kept) else None
    )
