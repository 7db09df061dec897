"""The record of what was done to a fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """One merge, split, drop, update or refit. Printed, it is a sentence for a paper's methods."""

    action: str
    summary: str
    #: For each bottom topic afterwards, the numbers before of those that it came from. A new topic has none.
    sources: list[list[int]]
    #: Each one's similarity to what inference went on from, from 0 to 1.
    similarities: list[float]
    #: The sweeps or epochs of the fit before. The first step's are those of a fresh fit.
    steps_before: int

    def __str__(self) -> str:
        return self.summary
