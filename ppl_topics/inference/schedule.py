"""How long an engine runs, and the progress bar that shows it."""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Plateau:
    """A run has levelled off once its objective, in nats per token, averaged over its latest quarter, is within
    `tolerance` of the quarter before. The rule scales with the run, so a slow and steady climb goes on."""

    tolerance: float
    least: int
    most: int


class Schedule:
    """Two phases of steps (sweeps or epochs): a search, then a finish in which Gibbs keeps draws and SVI lowers its
    learning rate. Without a given `total`, the search lasts until a plateau. Iterating gives steps 1, 2, ..."""

    def __init__(self, total: int | None, finish_share: float, plateau: Plateau, search: int | None = None) -> None:
        self.total, self.plateau, self.finish_share = total, plateau, finish_share
        self.search = search if search is not None or total is None else total - math.ceil(total * finish_share)
        self.levelled_off: bool | None = None
        self.step = 0
        self._steps: list[int] = []
        self._values: list[float] = []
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

    def observe(self, objective: float) -> None:
        if self.total is not None:
            return
        self._steps.append(self.step)
        self._values.append(objective)
        half, latest = np.searchsorted(self._steps, [self.step / 2, 3 * self.step / 4], side="right")
        before, after = self._values[half:latest], self._values[latest:]
        gain = abs(sum(after) / len(after) - sum(before) / len(before)) if before else math.inf
        if self.step >= self.plateau.least and (gain < self.plateau.tolerance or self.step >= self.plateau.most):
            self.levelled_off = gain < self.plateau.tolerance
            self.search, self.total = self.step, self._with_finish(self.step)
        elif math.isfinite(gain):  # gains shrink roughly as 1/step
            guess = self.step * max(gain / self.plateau.tolerance, 1)
            self._expected_search = int(min(max(guess, self.plateau.least), self.plateau.most))

    def steps(self, label: str, unit: str, progress: bool) -> Generator[int, None, None]:
        from rich import progress as bars
        from rich.console import Console

        columns = [bars.TextColumn(label, markup=False), bars.BarColumn(), bars.TextColumn("{task.fields[count]}")]
        columns += [bars.TimeElapsedColumn(), bars.TimeRemainingColumn(), bars.TextColumn("left")]
        bar = bars.Progress(*columns, console=Console(stderr=True)) if progress else None
        if bar is not None:
            task = bar.add_task("", total=self.expected_total, count="")
            bar.start()
        try:
            while self.total is None or self.step < self.total:
                self.step += 1
                yield self.step
                if bar is not None:
                    total = max(self.expected_total, self.step)
                    count = f"{unit} {self.step} of {'' if self.total else 'about '}{total}"
                    bar.update(task, completed=self.step, total=total, count=count)
        finally:
            if bar is not None:
                bar.stop()

    def _with_finish(self, search: int) -> int:
        return math.ceil(search / (1 - self.finish_share))
