"""What the matplotlib figures share. Nothing here imports matplotlib until it draws."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ppl_topics.results import Fit
from ppl_topics.viz.content import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PALETTE = BLUE, ORANGE, GREEN, PURPLE = "#1f6490", "#b9531c", "#2f7d5b", "#7c519e"
GREY = "#a5abb4"
#: For every text that comes from a user: "$5 or $10" is not mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    """The user's axes, or those of a new figure of this many inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, min(height, 200)), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def rows(ax: "Axes | None", labels: Sequence[str], width: float = 6.5) -> "Axes":
    """Axes with a labelled row for each of `labels`, from the top down."""
    ax = axes(ax, width, 1 + 0.23 * len(labels))
    ax.set_yticks(range(len(labels)), labels, **LITERAL)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    return ax


def legend(ax: "Axes") -> None:
    """Above the axes, where it hides nothing."""
    for text in ax.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1)).get_texts():
        text.set(**LITERAL)


def footnote(ax: "Axes", notes: Sequence[str]) -> None:
    text = textwrap.fill(" ".join(notes), 90)
    if text:
        ax.annotate(
            text,
            (0, 0),
            (0, -6),
            ("axes fraction", ax.xaxis.label),
            "offset points",
            va="top",
            fontsize="x-small",
            color="dimgrey",
        )


def percentages(axis: Any) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")


def topic_labels(fit: Fit, layer: int, size: int = 40) -> list[str]:
    """Each topic's number and name, as the report writes them."""
    prefix = f"L{layer}·" if layer else ""
    names = fit.topic_names(layer)
    names = shortened(names, size - len(f"{prefix}{len(names) - 1}  "))
    return [f"{prefix}{topic}  {name}" for topic, name in enumerate(names)]
