"""The report's charts in matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_topics.diagnostics import Choice
from ppl_topics.errors import InputError, one_of, whole
from ppl_topics.results import Fit
from ppl_topics.viz import canvas, estimates, groups, shares, words
from ppl_topics.viz.canvas import BLUE, GREY, LITERAL, ORANGE, PALETTE
from ppl_topics.viz.content import clipped, flat, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_words(
    fit: Fit,
    topic: int,
    layer: int = 0,
    *,
    count: int = 15,
    relevance: float = words.RELEVANCE,
    corpus: Any = None,
    proportions: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a topic's most relevant words, with their probabilities in it and in all topics.

    Args:
        fit: A fitted model.
        topic: Its number.
        layer: Of a layered model; 0 is nearest the words.
        count: How many words.
        relevance: As in `relevant_words`.
        corpus: The documents; by default the fit's own. A loaded fit has none.
        proportions: `fit.transform(corpus)`, if it is at hand, to save computing it again.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> len(pt.viz.plot_words(fit, 0, count=8).get_yticks())
        8
    """
    labels = canvas.topic_labels(fit, layer, 60)
    title = labels[whole("topic", topic, 0, len(labels) - 1)]
    table = words.relevant_words(fit, count, layer, relevance=relevance, corpus=corpus, proportions=proportions)
    table = table[table.topic == topic]
    ax, places = canvas.rows(ax, [clipped(word, 30) for word in table.word], 4.5), np.arange(len(table))
    ax.barh(places - 0.1, table.probability, 0.55, color=BLUE, label="in this topic")
    ax.barh(places + 0.3, table.overall, 0.18, color=GREY, label="in all topics")
    ax.set_title(title, loc="left", **LITERAL)
    ax.set_xlabel("probability")
    ax.legend(loc="best", frameon=False)
    canvas.percentages(ax.xaxis)
    return ax


def plot_prevalence(
    fit: Fit, corpus: Any = None, layer: int = 0, *, count: int = 40, proportions: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the topics' shares of the tokens.

    Args:
        fit: A fitted model.
        corpus: The documents; by default the fit's own. A loaded fit has none.
        layer: Of a layered model; 0 is nearest the words.
        count: How many of the largest topics.
        proportions: `fit.transform(corpus)`, if it is at hand, to save computing it again.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> pt.viz.plot_prevalence(fit).figure.savefig("shares.png")
    """
    values, labels = shares.prevalence(fit, corpus, layer, proportions=proportions), canvas.topic_labels(fit, layer)
    order = np.argsort(-values, kind="stable")[: whole("count", count)]
    ax = canvas.rows(ax, [labels[topic] for topic in order])
    ax.barh(range(len(order)), values[order], 0.7, color=BLUE)
    ax.set_xlabel("share of the tokens" + _some(len(order), len(values), "largest"))
    canvas.percentages(ax.xaxis)
    return ax


def plot_prevalence_by(
    fit: Fit,
    by: Any,
    corpus: Any = None,
    layer: int = 0,
    *,
    topics: Sequence[int] | int | None = None,
    cluster: Any = None,
    proportions: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw prevalence by a column. Dates and years give lines with 95% intervals. Other columns give a table of
    percentages, or bars for a single topic.

    Args:
        fit: A fitted model.
        by: As in `prevalence_by`.
        corpus: The documents; by default the fit's own. A loaded fit has none.
        layer: Of a layered model; 0 is nearest the words.
        topics: Their numbers. By default the 4 that vary most for lines, and the 30 largest for a table.
        cluster: As in `prevalence_by`.
        proportions: `fit.transform(corpus)`, if it is at hand, to save computing it again.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> ax = pt.viz.plot_prevalence_by(fit, "year", topics=[0, 1], cluster=False)
    """
    column, found = shares.shares_by(fit, by, corpus, layer, proportions, cluster)
    means, labels = found.means, canvas.topic_labels(fit, layer)
    overall = np.average(means, 0, found.tokens)
    if topics is None:
        timed = column.times is not None
        chosen = np.argsort(-column.sizes @ np.square(means - overall) if timed else -overall)[: 4 if timed else 30]
    else:
        chosen = np.array([whole("each topic", topic, 0, len(labels) - 1) for topic in np.ravel(topics)])
    if not len(chosen):
        raise InputError("topics is empty")
    draw = _over_time if column.times is not None else _bars if len(chosen) == 1 else _table
    ax = draw(
        ax, column, [labels[topic] for topic in chosen], means.T[chosen], found.margins.T[chosen], overall[chosen]
    )
    canvas.footnote(ax, found.notes)
    return ax


def _over_time(ax: Any, column: groups.Groups, labels: list[str], means: Any, margins: Any, _: Any) -> "Axes":
    from matplotlib import dates

    assert column.times is not None
    ax = canvas.axes(ax, 7.5, 4)
    styles = cycle((colour, dashes) for dashes in ("-", "--", ":") for colour in PALETTE)
    for label, mean, margin, (colour, dashes) in zip(labels, means, margins, styles, strict=False):
        ax.plot(column.times, mean, dashes, color=colour, label=label, marker="." if len(mean) <= 16 else "")
        ax.fill_between(column.times, (mean - margin).clip(0), mean + margin, color=colour, alpha=0.15, linewidth=0)
    if column.times.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.locator_params(axis="x", integer=True)
        ax.xaxis.set_major_formatter("{x:.0f}")
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.3 * means.max()))  # one small group's interval must not flatten the lines
    ax.set_xlabel(column.name, **LITERAL)
    ax.set_ylabel("share of the tokens")
    canvas.legend(ax)
    canvas.percentages(ax.yaxis)
    return ax


def _bars(ax: Any, column: groups.Groups, labels: list[str], means: Any, margins: Any, _: Any) -> "Axes":
    ax = canvas.rows(ax, shortened(column.labels, 40))
    ax.barh(range(means.shape[1]), means[0], 0.7, xerr=[np.minimum(margins[0], means[0]), margins[0]], color=BLUE)
    ax.set_title(labels[0], loc="left", **LITERAL)
    ax.set_ylabel(column.name, **LITERAL)
    ax.set_xlabel("share of the tokens")
    canvas.percentages(ax.xaxis)
    return ax


def _table(ax: Any, column: groups.Groups, labels: list[str], means: Any, _: Any, overall: Any) -> "Axes":
    from matplotlib import colors

    ax = canvas.rows(ax, labels, 4.5 + 0.45 * len(column.labels))
    tints = colors.LinearSegmentedColormap.from_list("ratio", ["#e7c4b1", "white", "#749fba"])
    ratios = means / overall.clip(1e-300)[:, None]
    image = ax.imshow(ratios, cmap=tints, norm=colors.TwoSlopeNorm(1, 0, 3), aspect="auto", interpolation="nearest")
    for (row, place), value in np.ndenumerate(means):
        ax.text(place, row, f"{100 * value:.1f}", ha="center", va="center", fontsize="small", color="black")
    names = shortened(column.labels, 24)
    slant: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 4 else {}
    ax.set_xticks(range(len(names)), names, **slant, **LITERAL)
    ax.set_title(f"Percentage of the tokens, by {column.name}", loc="left", fontsize="medium", **LITERAL)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="times the overall share", shrink=0.7, ticks=[0, 0.5, 1, 2, 3], extend="max")
    return ax


def plot_effects(fit: Fit, towards: Any = None, *, count: int = 40, ax: "Axes | None" = None) -> "Axes":
    """Draw the topics' effects on a supervised model's label.

    Args:
        fit: A supervised fit.
        towards: With several classes, one of them; by default the last.
        count: How many of the strongest effects.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> ax = pt.viz.plot_effects(pt.fit("supanchor", train, num_topics=5), towards="Republican")
    """
    found, labels = estimates.effects(fit), canvas.topic_labels(fit, 0)
    values, interval, outcome = found.towards(towards)
    strongest = np.argsort(-np.abs(values), kind="stable")[: whole("count", count)]
    order = strongest[np.argsort(-values[strongest], kind="stable")]
    ax, places = canvas.rows(ax, [labels[topic] for topic in order]), range(len(order))
    ax.barh(places, values[order], 0.7, color=[ORANGE if value < 0 else BLUE for value in values[order]], alpha=0.8)
    if interval is not None:
        ax.hlines(places, *interval[:, order], color="black", linewidth=1)
    ax.axvline(0, color=GREY, linewidth=0.8)
    subject = f"effect towards {clipped(outcome, 30)}" if outcome else "effect"
    ax.set_xlabel(f"{subject}, in {found.unit}" + _some(len(order), len(values), "strongest"), **LITERAL)
    return ax


def plot_trace(fit: Fit, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the log joint of each chain, with the kept draws shaded; or SVI's objective.

    Args:
        fit: A fitted model.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> len(pt.viz.plot_trace(fit).lines)
        1
    """
    found = estimates.trace(fit)
    ax = canvas.axes(ax, 6.5, 3.2)
    for chain, colour in zip(found.values, cycle(PALETTE)):
        ax.plot(found.steps, chain, color=colour, marker="." if len(chain) <= 16 else "")
    if found.kept_from is not None:
        ax.axvspan(found.kept_from, found.steps[-1], color=BLUE, alpha=0.1, linewidth=0, label="kept draws")
        ax.legend(loc="lower right", frameon=False)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel=found.unit, ylabel=found.objective)
    return ax


def plot_choice(choice: Choice | pd.DataFrame, score: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a score against the numbers of topics that were tried.

    Args:
        choice: The result of `choose_num_topics`, or a table whose first column has the numbers.
        score: A column; by default the second.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> pt.viz.plot_choice(pt.choose_num_topics(test, most=3)).get_ylabel()
        'perplexity'
    """
    table = flat(choice.table if isinstance(choice, Choice) else choice).rename(columns=str)
    tried, *scores = table.select_dtypes("number")
    score, table = one_of("score", score or "".join(scores[:1]), scores), table.sort_values(tried)
    ax = canvas.axes(ax, 5, 3.2)
    ax.plot(table[tried], table[score], ".-", color=BLUE)
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("topics")
    ax.set_ylabel(score, **LITERAL)
    return ax


def _some(shown: int, total: int, which: str) -> str:
    return f"\n(the {shown} {which} of {total} topics)" if shown < total else ""
