"""A fit's progress on standard error: a bar in a terminal, one rewritten line in a notebook, a few lines in a log."""

import sys
import time
from datetime import timedelta
from typing import Any

_NOTEBOOK_PAUSE, _LONGEST_PAUSE = 0.5, 60  # seconds between lines


class Progress:
    def __init__(self, label: str, unit: str) -> None:
        from rich import progress as bars
        from rich.console import Console

        self._label, self._unit, self._count, self._left = label, unit, "starting", ""
        self._began = self._shown = time.monotonic()
        self._first: tuple[float, float] | None = None  # when training began, and at which step
        self._width = 0
        console = Console(stderr=True)
        self._notebook = console.is_jupyter  # where rich's bar would need ipywidgets
        self._bar: Any = None
        if console.is_interactive and not self._notebook:
            columns = [bars.TextColumn(label, markup=False), bars.BarColumn(), bars.TextColumn("{task.description}")]
            self._bar = bars.Progress(*columns, bars.TimeElapsedColumn(), console=console)
            self._task = self._bar.add_task(self._count, total=None)
            self._bar.start()
        else:
            self._print()

    def show(self, done: float, total: int, exact: bool) -> None:
        now, total = time.monotonic(), max(total, int(done))
        since, first = self._first = self._first or (now, done)
        self._count = f"{self._unit} {int(done):,} of {'' if exact else 'about '}{total:,}"
        left = max(total - done, 0) * (now - since) / (done - first) if done > first else 0
        self._left = f", {_clock(left)} left" if left >= 1 else ""
        pause = _NOTEBOOK_PAUSE if self._notebook else min(max(self._shown - self._began, 5), _LONGEST_PAUSE)
        if self._bar is not None:
            self._bar.update(self._task, completed=done, total=total, description=self._count + self._left)
        elif now - self._shown >= pause:
            self._print()

    def note(self, message: str) -> None:
        print(("\r" + message.ljust(self._width)) if self._notebook else message, file=sys.stderr)

    def close(self) -> None:
        self._left = ""
        if self._bar is not None:
            self._bar.update(self._task, description=self._count)
            self._bar.stop()
        else:
            self._print(last=True)

    def _print(self, last: bool = False) -> None:
        self._shown = time.monotonic()
        line = f"{self._label}: {self._count} after {_clock(self._shown - self._began)}{self._left}"
        if self._notebook:
            line, self._width = "\r" + line.ljust(self._width), len(line)
        print(line, end="" if self._notebook and not last else "\n", file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
