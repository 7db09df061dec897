"""Embeddings, and hyperbolic ones drawn in the Poincaré disk."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_topics.errors import InputError, whole
from ppl_topics.results import Fit
from ppl_topics.viz.layout import layout


@dataclass(frozen=True, eq=False)
class Disk:
    """Points of the unit disk, as rows (x, y)."""

    topics: list[np.ndarray]  # for each layer
    words: dict[str, np.ndarray]
    lines: list[np.ndarray]  # the geodesic from each topic to its main parent
    dimension: int  # of the space that they come from
    #: The rank correlation between the topics' distances in the disk and in that space; NaN for under three topics.
    agreement: float

    @property
    def method(self) -> str:
        if self.dimension <= 2:
            return "The embeddings are drawn as they are."
        kept = "" if np.isnan(self.agreement) else f" Rank correlation of the topics' distances: {self.agreement:.2f}."
        return (
            f"Projected from {self.dimension} dimensions: each point keeps its exact distance from the origin, and its "
            f"angle is chosen to keep near points near.{kept}"
        )


def _trained(fit: Fit) -> Any:
    model = getattr(getattr(fit.inferencer, "variational", None), "model", None)
    return getattr(model, "embeddings", None)


def is_hyperbolic(fit: Fit) -> bool:
    return hasattr(getattr(_trained(fit), "geometry", None), "curvature")


def embeddings(fit: Fit) -> tuple[np.ndarray, list[np.ndarray]]:
    """The vectors that an embedding model has learned.

    Poincaré and Lorentz embeddings are given as points of the unit Poincaré ball, whose distances are √curvature times
    the model's. Gaussian ones are given by their means.

    Args:
        fit: Of ETM, HyperETM or a sawtooth model.

    Returns:
        The words' (V, dimension) array, and a list of each layer's (K, dimension) one, bottom first.

    Examples:
        >>> etm = pt.fit("etm", test, pt.inference.SVI(1, start="random"), num_topics=4, embedding_dim=8)
        >>> words, (topics,) = pt.viz.embeddings(etm)
        >>> topics.shape
        (4, 8)
    """
    trained = _trained(fit)
    if not hasattr(trained, "geometry"):
        raise InputError("this model has no embeddings; ETM, HyperETM and the sawtooth models do")
    words, *topics = (_points(trained.geometry, layer.detach()) for layer in trained.layers)
    return words, topics


def _points(geometry: Any, stored: Any) -> np.ndarray:
    if not hasattr(geometry, "curvature"):
        return (geometry.moments(stored)[0] if hasattr(geometry, "moments") else stored).double().numpy()
    # The geometry's own distance from the origin, so that its limit on the radius holds here too.
    radii = np.sqrt(geometry.curvature) * geometry.divergence(stored, stored.new_zeros(1, stored.shape[1])).numpy()
    return np.tanh(radii.astype(np.float64) / 2) * _directions(stored.double().numpy())


def poincare_disk(fit: Fit, words: int = 5) -> Disk:
    """The places that `plot_disk` draws.

    Args:
        fit: Of a model with the Poincaré or Lorentz geometry.
        words: How many top words of each bottom topic to place too.

    Returns:
        Its `topics` has each layer's (K, 2) points, `words` each word's point, and `lines` the geodesics to parents.

    Examples:
        >>> hyperbolic = pt.fit("hyperetm", test, pt.inference.SVI(1, start="random"), num_topics=4)
        >>> pt.viz.poincare_disk(hyperbolic).topics[0].shape
        (4, 2)
    """
    if not is_hyperbolic(fit):
        raise InputError("only a model with a Poincaré or Lorentz geometry has a Poincaré disk")
    vocabulary, layers = embeddings(fit)
    top = fit.top_words(words) if whole("words", words, 0) else []
    column = {word: i for i, word in enumerate(fit.vocabulary)}
    chosen = list(dict.fromkeys(word for rank in zip(*top, strict=True) for word in rank))
    topics, others = np.vstack(layers), vocabulary[[column[word] for word in chosen]]
    if topics.shape[1] <= 2:
        topic_points, word_points = (np.pad(ball, [(0, 0), (0, 2 - ball.shape[1])]) for ball in (topics, others))
    else:
        topic_points = _at(topics, _topic_angles(topics))
        word_points = _at(others, _word_angles(others, topics, topic_points))
    parts = np.split(topic_points, np.cumsum([len(layer) for layer in layers])[:-1])
    pairs = [(edge.parent, edge.child) for edge in layout(fit).edges if edge.main] if len(layers) > 1 else []
    lines = [geodesic(*(parts[layer][topic] for layer, topic in pair)) for pair in pairs]
    placed = {fit.whole_words[column[word]]: point for word, point in zip(chosen, word_points, strict=True)}
    return Disk(parts, placed, lines, topics.shape[1], _agreement(topics, topic_points))


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between points of the unit Poincaré ball: sinh(d/2) = ‖x − y‖ / √((1 − ‖x‖²)(1 − ‖y‖²))."""
    p, q = np.square(a).sum(1)[:, None], np.square(b).sum(1)
    return 2 * np.arcsinh(np.sqrt((p + q - 2 * a @ b.T).clip(0) / ((1 - p) * (1 - q))))


def geodesic(a: np.ndarray, b: np.ndarray, steps: int = 12) -> np.ndarray:
    """Points of the shortest line between two of the disk: the image of a radius under the Möbius map from 0 to `a`."""
    start, end = complex(*a), complex(*b)
    radius = np.linspace(0, 1, steps + 1) * (end - start) / (1 - start.conjugate() * end)
    line = (radius + start) / (1 + start.conjugate() * radius)
    return np.column_stack([line.real, line.imag])


def _directions(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-300)


def _at(points: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points, axis=1, keepdims=True) * np.column_stack([np.cos(angles), np.sin(angles)])


def _topic_angles(points: np.ndarray) -> np.ndarray:
    """With radii fixed, a distance depends on the angle alone. In many dimensions most angles are nearly right ones,
    which no plane can show, so only their order is kept: the points go round the circle as the leaves of a tree of
    clusters do, each gap in proportion to the true angle."""
    from scipy.cluster import hierarchy

    if len(points) < 2:
        return np.zeros(len(points))
    directions = _directions(points)
    between = np.arccos((directions @ directions.T).clip(-1, 1))
    pairs = between[np.triu_indices(len(points), 1)]
    order = hierarchy.leaves_list(hierarchy.linkage(pairs, "average", optimal_ordering=len(points) <= 1000))
    gaps = between[order, np.roll(order, 1)] + 1e-9
    return (2 * np.pi * np.cumsum(gaps) / gaps.sum())[np.argsort(order)]


def _word_angles(words: np.ndarray, topics: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """The mean of the topics' angles, weighted sharply towards those in the word's own direction."""
    weights = np.exp(20 * _directions(words) @ _directions(topics).T)
    x, y = (weights @ _directions(placed)).T
    return np.arctan2(y, x)


def _agreement(points: np.ndarray, placed: np.ndarray) -> float:
    pairs = np.triu_indices(len(points), 1)
    ranks = [distances(ball, ball)[pairs].argsort().argsort() for ball in (points, placed)]
    return float(np.ravel(np.corrcoef(ranks))[1]) if len(points) > 2 else np.nan
