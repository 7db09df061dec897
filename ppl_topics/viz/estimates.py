"""What a fit knows without documents: its labels' effects, and the course of its run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_topics.errors import InputError, one_of
from ppl_topics.results import Fit, supervision

_OBJECTIVES = {"log_joint": "log joint", "elbo": "ELBO", "objective": "objective"}


@dataclass(frozen=True, eq=False)
class Effects:
    values: np.ndarray  # (outcomes, K)
    interval: np.ndarray | None  # (2, outcomes, K), with a probability of 95%
    outcomes: list[str]  # the classes that the effects are towards; one empty name for a real label
    unit: str
    label: str | None  # the name of its column

    def towards(self, outcome: Any) -> tuple[np.ndarray, np.ndarray | None, str]:
        """The values, interval and name of one outcome; None is the last."""
        if outcome is not None and self.outcomes == [""]:
            raise InputError("this model's label is an amount or a rating, so its effects are towards no class")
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
    coding, values, ends = (
        supervision.supervised(fit).coding,
        np.atleast_2d(fit.effects().T),
        supervision.effect_intervals(fit),
    )
    interval = None if ends is None else np.array([np.atleast_2d(end.T) for end in ends])
    name = supervision.label_name(fit)
    if coding.likelihood == "real":
        steps = any(isinstance(each, str) for each in coding.classes or ())
        return Effects(values, interval, [""], f"{'steps' if steps else 'units'} of {name or 'the label'}", name)
    if coding.kind == "binary":  # the first class has the second's effects reversed
        values = np.vstack([-values, values])
        interval = None if interval is None else np.hstack([-interval[::-1], interval])
    return Effects(values, interval, list(map(str, fit.classes())), "log odds", name)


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
