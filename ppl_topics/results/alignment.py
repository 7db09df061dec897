"""Topics have no order of their own, so two sets must be matched before they are compared."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ppl_topics.results.hierarchy import topics_over_words

if TYPE_CHECKING:
    from ppl_topics.tracing.axes import Axes
    from ppl_topics.tracing.relabelling import Rule

RECURS = 0.8  # the similarity from which two chains' topics read as the same one
_MANY = 500  # topics, beyond which an exact matching costs more than the draws


def match_topics(reference: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """The order that puts `topics[order]` closest to `reference`, both (K, V), in total squared Hellinger distance."""
    return pairs(similarities(reference, topics))[1]


def pairs(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the one-to-one matching with the highest total."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(scores, maximize=True)


def match_layers(references: Sequence[np.ndarray], factors: list[np.ndarray]) -> list[np.ndarray]:
    """`match_topics` for each layer, given a draw's (K, K below) matrices and the references' topics over words."""
    layers = zip(references, topics_over_words(factors), strict=True)
    return [(match_topics if len(topics) <= _MANY else _match_many)(reference, topics) for reference, topics in layers]


def _match_many(reference: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """In about linear time. Beyond its smoothing, a draw has no more entries than the corpus has tokens. Topics choose
    their partners in turn, the best matched first, which is the best matching wherever topics recur at all."""
    ours, theirs = (np.sqrt(each, dtype=np.float32) for each in (reference, topics))
    floors = theirs.min(1, keepdims=True)
    theirs -= floors
    rest: Any = sparse.csr_matrix(theirs) if np.count_nonzero(theirs) < theirs.size / 10 else theirs
    table, order = (rest @ ours.T + floors * ours.sum(1)).T.copy(), np.empty(len(ours), np.intp)
    taken = np.zeros(len(theirs), np.float32)
    for topic in np.argsort(-table.max(1), kind="stable"):
        order[topic] = (table[topic] + taken).argmax()
        taken[order[topic]] = -np.inf
    return order


def similarities(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Σ_w √(p_w·q_w) for every pair: 1 − the squared Hellinger distance, from 0 (no word shared) to 1 (equal)."""
    return np.sqrt(first) @ np.sqrt(second).T


def matched_similarities(reference: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """(K,) each reference topic's similarity to its partner, or 0 if `topics` are too few to give it one."""
    table, found = similarities(reference, topics), np.zeros(len(reference))
    rows, columns = pairs(table)
    found[rows] = table[rows, columns]
    return found


def relabelled(
    values: Mapping[str, np.ndarray],
    axes: "Axes",
    orders: Sequence[np.ndarray],
    rules: "Mapping[str, Rule] | None" = None,
) -> dict[str, np.ndarray]:
    """The sites' values with every axis over topics in its layer's new order, and then by their own `rules`."""
    from ppl_topics.tracing.axes import topic_axis  # these need torch, which matching does not
    from ppl_topics.tracing.relabelling import renumbered

    order_of, result = {topic_axis(layer): order for layer, order in enumerate(orders)}, dict(values)
    for name in values:
        for axis, label in enumerate(axes.get(name, ())):
            if label in order_of:
                result[name] = np.take(result[name], order_of[label], axis)
        if rules and name in rules:
            result[name] = renumbered(result[name], rules[name], orders[0])
    return result
