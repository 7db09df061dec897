"""The record of what was done to a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Step:
    """One merge, split, drop, update or refit. Printed, it is a sentence for a paper's methods."""

    action: str
    summary: str
    #: For each bottom topic afterwards, the numbers before of those that it came from. A new topic has none.
    sources: list[list[int]]
    #: Each one's similarity to its former self, after any edit, from 0 to 1. A new topic has 0.
    similarities: list[float]

    def __str__(self) -> str:
        return self.summary


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(noun: str, items: Sequence[Any]) -> str:
    """As in "topics 1, 3 and 7"."""
    *first, last = map(str, items)
    return f"{noun}s {', '.join(first)} and {last}" if first else f"{noun} {last}"
