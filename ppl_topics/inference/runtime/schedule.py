"""How long an engine runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_topics.errors import whole

_FOREVER = 2**62


@dataclass(frozen=True)
class Plateau:
    """A run has levelled off once its objective, in nats per token, averaged over its latest quarter, is within
    `tolerance` of the quarter before. The rule scales with the run, so a slow and steady climb goes on.
    If it does not `wait` for those, the gain is taken over as many steps as at the earliest stop."""

    tolerance: float
    least: int
    most: int
    wait: bool = True


class Schedule:
    """Two phases of steps (sweeps or epochs): a search, then a finish in which Gibbs keeps draws and SVI lowers its
    learning rate. Without a given `total`, the search lasts until a plateau. The engine moves `step` on."""

    def __init__(self, total: int | None, finish_share: float, plateau: Plateau, search: int | None = None) -> None:
        self.total, self.plateau, self.finish_share = total, plateau, finish_share
        self.search = search if search is not None or total is None else total - math.ceil(total * finish_share)
        self.levelled_off: bool | None = None
        self.step = self.doublings = 0
        self._expected_search = 2 * plateau.least
        if self.total is None and search is not None:
            self.total = self._with_finish(max(search, plateau.least))

    @property
    def finishing(self) -> bool:
        return self.search is not None and self.step > self.search

    def finished_share(self, within_step: float) -> float:
        """How much of the finish has passed when `within_step` of the present step has."""
        if self.search is None or self.total is None or not self.finishing:
            return 0.0
        return (self.step - 1 + within_step - self.search) / (self.total - self.search)

    @property
    def expected_total(self) -> int:
        return self.total or self._with_finish(self._expected_search)

    def recorded(self, thin: int) -> range:
        """Every `thin`-th step, counted from the end once that is known, so that the last is among them."""
        return range(((self.total or 0) - 1) % thin + 1, self.total + 1 if self.total else _FOREVER, thin)

    def kept(self, thin: int) -> range:
        """Those of the finish."""
        steps = self.recorded(thin)
        return steps[:0] if self.search is None else steps[len(range(steps.start, self.search + 1, thin)) :]

    def next_stop(self, thin: int, least: int) -> int:
        """The first recorded step that is at least so far ahead, or the end of the present phase if that is nearer."""
        step = self.step + least
        step += ((self.total or 0) - step) % thin
        return min([step, *(end for end in (self.search, self.total) if end is not None and end > self.step)])

    def observe(self, steps: Sequence[int], values: Sequence[float]) -> None:
        """Decide, from the objective at all these steps up to the present one, whether the search is over."""
        if self.total is not None:
            return
        half, latest = np.searchsorted(steps, [self.step / 2, 3 * self.step / 4], side="right")
        before, after = values[half:latest], values[latest:]
        gain = abs(sum(after) / len(after) - sum(before) / len(before)) if len(before) else math.inf
        gain *= 1 if self.plateau.wait else min(self.plateau.least / self.step, 1)
        if self.step >= self.plateau.least and (gain < self.plateau.tolerance or self.step >= self.plateau.most):
            self.levelled_off = gain < self.plateau.tolerance
            self.search, self.total = self.step, self._with_finish(self.step)
        elif math.isfinite(gain):  # gains shrink roughly as 1/step
            guess = self.step * max(gain / self.plateau.tolerance, 1)
            self._expected_search = int(min(max(guess, self.plateau.least), self.plateau.most))

    def double_finish(self, thin: int) -> None:
        """The recorded steps stay where they are."""
        assert self.total is not None
        self.total, self.doublings = self.total + thin * len(self.kept(thin)), self.doublings + 1

    def saved(self) -> dict[str, Any]:
        longer = {"total": self.total, "doublings": self.doublings} if self.doublings else {}
        return {"step": self.step, "search": self.search, "levelled_off": self.levelled_off} | longer

    def restore(self, saved: dict[str, Any]) -> None:
        if self.total is None and saved["search"] is not None:
            self.search = whole("the search's length", saved["search"], most=_FOREVER)
            self.total, self.levelled_off = self._with_finish(self.search), bool(saved["levelled_off"])
        if "total" in saved:
            self.total, self.doublings = (whole(name, saved[name], 0, _FOREVER) for name in ("total", "doublings"))
        self.step = whole("the step", saved["step"], 0, self.total or _FOREVER)

    def _with_finish(self, search: int) -> int:
        return math.ceil(search / (1 - self.finish_share))
