"""Markdown tables, and how far a paper's ranking holds in them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import spearmanr


def section(title: str, text: str) -> None:
    print(f"\n## {title}\n\n{text}", flush=True)


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    def line(cells: Sequence[Any]) -> str:
        return f"| {' | '.join(map(str, cells))} |"

    print("", line(header), "|---" * len(header) + "|", *map(line, rows), sep="\n", flush=True)


def cell(values: Any, form: str, published: float | None = None) -> str:
    """The mean over seeds, their standard deviation if there are several, and the paper's figure in brackets."""
    text = format(np.mean(values), form)
    if np.size(values) > 1:
        text += f" ± {np.std(values, ddof=1):{form}}"
    return text if published is None else f"{text} ({published:,})"


def comparison(
    header: Sequence[str],
    ours: Mapping[Any, np.ndarray],
    published: Mapping[Any, Sequence[float]],
    forms: Sequence[str],
) -> None:
    """A row for each (seeds, columns) array of `ours`. The paper's figures belong to the first columns."""
    known = max(map(len, published.values()), default=0)
    rows = []
    for name, values in ours.items():
        theirs = [*published.get(name, ()), *[None] * len(forms)]
        rows.append([name, *map(cell, values.T, forms, theirs)])
    if published and len(ours) > 1:
        both = np.array([[values.mean(0)[:known], published[name]] for name, values in ours.items()])
        agreement = [f"{spearmanr(*both[:, :, column].T).statistic:.2f}" for column in range(known)]
        rows.append(["Rank correlation with the paper", *agreement, *[""] * (len(forms) - known)])
    table(header, rows)


def holds(scores: Mapping[Any, Any], pairs: Iterable[tuple[Any, Any]]) -> str:
    """In how many pairs, and columns, the first has the higher score. A tie does not count."""
    wins = np.concatenate([np.ravel(np.greater(scores[first], scores[second])) for first, second in pairs])
    return f"{wins.sum()} of {wins.size}"


def claims(
    pairs: Mapping[str, Sequence[tuple[Any, Any]]], ours: Mapping[Any, Any], published: Mapping[Any, Any] | None = None
) -> None:
    """Each claim is a list of (better, worse) rows. Those that were not both fitted are left out."""
    pairs = {claim: kept for claim, own in pairs.items() if (kept := [p for p in own if set(p) <= ours.keys()])}
    sides = {"Holds here in": ours} | ({"In the paper": published} if published else {})
    rows = [[claim, *(holds(scores, own) for scores in sides.values())] for claim, own in pairs.items()]
    table(["Claim", *sides], rows)
