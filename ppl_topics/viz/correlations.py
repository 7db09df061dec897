"""The graph of topics that go together, as a figure and for the page."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_topics.diagnostics import correlation_graph
from ppl_topics.errors import InputError
from ppl_topics.results import Fit
from ppl_topics.viz.canvas import BLUE, GREY, LITERAL, axes, topic_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LISTED = 100  # pairs in the page's table


def _circle(graph: Any) -> dict[int, float]:
    """Each topic's angle, with those of a community side by side."""
    import networkx as nx

    order = [topic for group in nx.community.louvain_communities(graph, seed=0) for topic in sorted(group)]
    return {int(topic): 2 * np.pi * (place + 0.5) / len(order) for place, topic in enumerate(order)}


def plot_correlations(fit: Fit, least: float = 0.0, ax: "Axes | None" = None) -> "Axes":
    """Draw the graph of topics that go together. A line's width is the correlation.

    Args:
        fit: A fit of `ctm` or `stm`.
        least: Two topics are joined if their correlation's 95% interval lies above this.
        ax: The axes to draw on; by default new ones.

    Returns:
        The axes.

    Examples:
        >>> fitted = pt.fit("ctm", test, pt.inference.Gibbs(16, start="random"), num_topics=3)
        >>> len(pt.viz.plot_correlations(fitted).texts)
        3
    """
    graph, labels, ax = correlation_graph(fit, least), topic_labels(fit, 0, 28), axes(ax, 7.5, 7.5)
    angles = _circle(graph)
    for *pair, weight in graph.edges(data="weight"):
        ends = [angles[topic] for topic in pair]
        ax.plot(np.cos(ends), np.sin(ends), color=GREY, linewidth=6 * abs(weight), zorder=1)
    for topic, angle in angles.items():
        x, y = np.cos(angle), np.sin(angle)
        ax.scatter(x, y, color=BLUE, zorder=2)
        turned = {"rotation": np.degrees(angle) + 180 * (x < 0), "rotation_mode": "anchor", "va": "center"}
        ax.text(1.06 * x, 1.06 * y, labels[topic], ha="right" if x < 0 else "left", size="small", **turned | LITERAL)
    ax.set(xlim=(-2.1, 2.1), ylim=(-2.1, 2.1), aspect="equal")
    ax.set_axis_off()
    return ax


def correlations_section(fit: Fit) -> dict[str, Any] | None:
    try:
        graph = correlation_graph(fit)
    except InputError:  # the model has none, or the fit no draws
        return None
    nodes = {}
    for topic, angle in _circle(graph).items():
        x, y, turn = (round(float(each), 1) for each in (170 * np.cos(angle), 170 * np.sin(angle), np.degrees(angle)))
        nodes[topic] = {"topic": topic, "x": x, "y": y, "turn": turn + 180 * (x < 0)}
    edges = [{"first": nodes[a], "second": nodes[b]} | data for a, b, data in graph.edges(data=True)]
    return {"nodes": [*nodes.values()], "edges": sorted(edges, key=lambda edge: -edge["weight"]), "listed": _LISTED}
