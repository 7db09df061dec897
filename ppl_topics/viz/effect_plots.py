"""Figures of effects: differences between groups, and curves over a number."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_topics.effects import Regression
from ppl_topics.errors import InputError, one_of, whole
from ppl_topics.viz import canvas
from ppl_topics.viz.canvas import GREY, LITERAL, PALETTE
from ppl_topics.viz.content import clipped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RESULTS = ["topic", "name", "estimate", "low", "high"]
_MARKERS = "osD^"


def plot_differences(
    effects: pd.DataFrame | Regression,
    terms: str | Sequence[str] | None = None,
    *,
    topics: Sequence[int] | int | None = None,
    count: int = 40,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each topic's difference in prevalence, with its interval.

    Args:
        effects: A `Regression`, or a table from `estimate_effects` or `Regression.difference`.
        terms: Which to show; by default the first.
        topics: Which to show; by default those in which the first term is largest.
        count: How many topics that default shows.
        ax: The axes to draw on; by default new ones.

    Returns:
        The axes.

    Examples:
        >>> len(pt.viz.plot_differences(pt.Regression(fit, "~ party", cluster=False)).get_yticks())
        5
    """
    table = effects.effects() if isinstance(effects, Regression) else effects
    if not isinstance(table, pd.DataFrame) or set(_RESULTS) - set(table) or table.empty:
        raise InputError("expected a table from pt.estimate_effects, with some rows")
    keys = table.drop(columns=_RESULTS).astype(str)
    labels = keys.apply(lambda row: ", ".join(v if k == "term" else f"{k} = {v}" for k, v in row.items()), axis=1)
    known = list(dict.fromkeys(labels))
    terms = (known[:1] if "term" in table else known) if terms is None else np.ravel(terms).tolist()
    parts = [table[labels == one_of("a term", term, known)].set_index("topic") for term in terms]
    first = parts[0].estimate
    chosen = first.abs().nlargest(whole("count", count)).index if topics is None else _topics(topics, first.index)
    order = first[chosen].sort_values(ascending=False).index
    ax = canvas.rows(ax, [clipped(f"{topic}  {parts[0].name[topic]}", 40) for topic in order])
    for place, (term, part, colour, marker) in enumerate(zip(terms, parts, cycle(PALETTE), cycle(_MARKERS))):
        part, rows = part.loc[order], np.arange(len(order)) + 0.6 * ((place + 0.5) / len(parts) - 0.5)
        ax.hlines(rows, part.low, part.high, color=colour, linewidth=1.2)
        ax.plot(part.estimate, rows, marker, color=colour, markersize=4, label=clipped(term, 50))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:+.6g}" if round(share, 9) else "0")
    level = f"{100 * table.attrs['probability']:g}% " if "probability" in table.attrs else ""
    some = f"\n({len(order)} of {len(first)} topics)" * (len(order) < len(first))
    ax.set_xlabel(f"difference in percentage points, with {level}intervals{some}")
    if len(parts) > 1:
        canvas.legend(ax)
    else:
        ax.set_title(clipped(terms[0], 60), loc="left", fontsize="medium", **LITERAL)
    return ax


def plot_curves(
    regression: Regression,
    over: str,
    topics: Sequence[int] | int | None = None,
    *,
    by: str | None = None,
    probability: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the predicted prevalence over a column of numbers or dates.

    Args:
        regression: One whose formula has that column.
        over: The column's name.
        topics: Which to draw; by default the 4 that vary most, or with `by`, the one.
        by: Another column, for each of whose values a topic gets a line.
        probability: Of the bands.
        ax: The axes to draw on; by default new ones.

    Returns:
        The axes.

    Examples:
        >>> len(pt.viz.plot_curves(pt.Regression(fit, "~ year", cluster=False), "year", [0, 1]).lines)
        2
    """
    if not isinstance(regression, Regression):
        raise InputError("curves are drawn from a pt.Regression(fit, formula), not from a table")
    if regression.column(over).kind == "category":
        raise InputError(f"{over!r} is a column of categories; draw it with plot_differences")
    at = {name: regression.grid(name, points) for name, points in ((over, 60), (by, 3)) if name is not None}
    table = regression.predict(at, probability)
    across, *others = table.drop(columns=_RESULTS)
    spread = table.groupby("topic").estimate.std()
    chosen = spread.nlargest(1 if others else 4).index if topics is None else _topics(topics, spread.index)
    ax, styles = canvas.axes(ax, 7.5, 4), cycle((c, dashes) for dashes in ("-", "--", ":") for c in PALETTE)
    for (topic, *values), line in table[table.topic.isin(chosen)].groupby(["topic", *others], sort=False):
        colour, dashes = next(styles)
        label = clipped(f"{topic}  {line.name.iloc[0]}", 36) + "".join(f", {by} = {clipped(v, 20)}" for v in values)
        ax.plot(line[across], line.estimate, dashes, color=colour, label=label)
        ax.fill_between(line[across], line.low, line.high, color=colour, alpha=0.15, linewidth=0)
    ax.set_ylim(0)
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.set_xlabel(over, **LITERAL)
    ax.set_ylabel(f"prevalence, with {100 * probability:g}% intervals")
    canvas.percentages(ax.yaxis)
    canvas.legend(ax)
    return ax


def _topics(topics: Any, known: pd.Index) -> list[int]:
    chosen = [whole("each topic", topic, 0) for topic in np.ravel(topics)]
    if not chosen or set(chosen) - set(known):
        raise InputError(f"topics must be some of those in the table, from {known.min()} to {known.max()}")
    return list(dict.fromkeys(chosen))
