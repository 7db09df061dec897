"""The hierarchy and the Poincaré disk in matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

import textwrap
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_topics.results import Fit
from ppl_topics.viz import canvas, disk
from ppl_topics.viz.canvas import BLUE, GREY, LITERAL, PALETTE
from ppl_topics.viz.content import clipped
from ppl_topics.viz.layout import layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BOX = 0.76  # of a column's width
_FONT = 7.5  # points
_QUIET = "#5d6673"


def plot_graph(fit: Fit, root: Any = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a hierarchy or concept graph, with general topics on the left.

    Args:
        fit: Of a layered model, GraphLDA, hLDA or hPAM.
        root: A node of `fit.graph()`, to draw only the part below it.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> ax = pt.viz.plot_graph(pt.fit("hpam", test, pt.inference.Gibbs(4), num_topics=[4, 2]))
    """
    from matplotlib.collections import LineCollection
    from matplotlib.patches import Rectangle

    drawn = layout(fit, root)
    (first, _), (last, lowest) = (extreme([*drawn.places.values()], 0) for extreme in (np.min, np.max))
    ax = canvas.axes(ax, 3.1 * (last - first + _BOX), 0.3 + 0.22 * (lowest + 1))
    along = np.linspace(0, 1, 24)
    eased = np.column_stack([along, along**2 * (3 - 2 * along)])
    for main, colour, alpha in ((False, GREY, 0.3), (True, BLUE, 0.6)):
        edges = [edge for edge in drawn.edges if edge.main == main]
        ends = [(np.add(drawn.places[edge.parent], (_BOX, 0)), drawn.places[edge.child]) for edge in edges]
        curves, widths = [a + (b - a) * eased for a, b in ends], [0.5 + 4 * edge.strength for edge in edges]
        ax.add_collection(LineCollection(curves, colors=colour, alpha=alpha, linewidths=widths, zorder=1))
    labels = [canvas.topic_labels(fit, layer, 35) for layer in range(fit.num_layers)]
    for (layer, topic), (x, y) in drawn.places.items():
        box = ax.add_patch(Rectangle((x, y - 0.42), _BOX, 0.84, facecolor="#f1f6f9", edgecolor=GREY, lw=0.5, zorder=2))
        text = ax.text(x + 0.015, y, labels[layer][topic], va="center", size=_FONT, color="black", **LITERAL)
        text.set(clip_on=True, clip_path=box, in_layout=False)
    ax.set(xlim=(first - 0.02, last + _BOX + 0.02), ylim=(lowest + 0.6, -0.6))
    ax.set_axis_off()
    return ax


def plot_disk(fit: Fit, *, words: int = 2, ax: "Axes | None" = None) -> "Axes":
    """Draw a hyperbolic model's topics in the Poincaré disk. Labels go where they fit.

    Args:
        fit: Of a model with the Poincaré or Lorentz geometry.
        words: How many top words of each topic to draw too.
        ax: The matplotlib axes to draw on; by default a new figure's.

    Returns:
        The axes.

    Examples:
        >>> ax = pt.viz.plot_disk(pt.fit("hyperetm", test, pt.inference.SVI(1, start="random"), num_topics=4))
    """
    from matplotlib.patches import Circle

    drawn = disk.poincare_disk(fit, words)
    ax = canvas.axes(ax, 8.5, 8.8)
    ax.add_patch(Circle((0, 0), 1, facecolor="#faf9f6", edgecolor="#d5d7db", zorder=0))
    for line in drawn.lines:
        ax.plot(*line.T, color=GREY, linewidth=0.5, alpha=0.7, zorder=0.5)
    labelled: list[Any] = []
    for layer, points in enumerate(drawn.topics):
        colour, names = PALETTE[layer % len(PALETTE)], canvas.topic_labels(fit, layer, 28)
        kind = f"layer {layer}" if fit.num_layers > 1 else "topics"
        ax.scatter(points[:, 0], points[:, 1], s=14 + 16 * layer, c=colour, label=kind)
        place = len(drawn.topics[0]) if layer else 0  # the bottom layer has first claim, and then the top one
        labelled[place:place] = [(name, point, colour, not layer) for name, point in zip(names, points, strict=True)]
    if drawn.words:
        x, y = np.transpose([*drawn.words.values()])
        ax.scatter(x, y, s=3, c=GREY, label="top words", zorder=0.5)
        labelled += [(clipped(word, 20), point, _QUIET, False) for word, point in drawn.words.items()]
    reach = max(float(np.linalg.norm(point)) for _, point, *_ in labelled)
    reach = float(np.clip(1.8 * reach, 1.02 if reach > 0.4 else 0.01, 1.8))  # room for labels that point outwards
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    caption = textwrap.fill(drawn.method, 120)
    ax.text(0.5, 0, caption, transform=ax.transAxes, ha="center", va="top", size=_FONT, color=_QUIET)
    inches = min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi
    _label(ax, labelled, np.vstack(drawn.topics), _FONT / 72 * 2 * reach / inches)
    return ax


def _label(ax: "Axes", labelled: list[Any], taken: np.ndarray, em: float) -> None:
    """Write each label in turn where it is a line's height, `em`, from every topic and every earlier label."""
    from scipy.spatial.distance import cdist

    for label, point, colour, outwards in labelled:
        level = [0, np.pi] if point[0] < 0 else [np.pi, 0]
        angles = [np.arctan2(point[1], point[0]), *level[::-1]] if outwards else level
        for text, angle in product([label, label.split("  ")[0]], angles):  # a topic may have room for its number alone
            direction = np.array([np.cos(angle), np.sin(angle)])
            along = point + em * np.arange(1.2, 1.3 + 0.56 * len(text), 0.5)[:, None] * direction
            if cdist(along, taken).min() > em:
                turned = direction[0] < 0  # text is never upside down
                style: Any = {"rotation": np.degrees(angle) + 180 * turned, "ha": "right" if turned else "left"}
                x, y = point + 0.7 * em * direction
                ax.text(x, y, text, va="center", rotation_mode="anchor", size=_FONT, color=colour, **style, **LITERAL)
                taken = np.vstack([taken, along])
                break
