"""The GraphLDA paper's simulation, and how well a fit recovers its graph."""

from collections import Counter
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

import ppl_topics as pt


def visit_probabilities(transitions: np.ndarray) -> np.ndarray:
    return np.linalg.solve(np.eye(len(transitions)) - transitions[:, :-1].T, np.eye(len(transitions))[0])


def simulation(
    seed: int, num_docs: int = 4000, doc_length: int = 250, anchor: str | None = None
) -> tuple[Any, dict[str, np.ndarray]]:
    """A root and three layers of three, redrawn until every node has a visit probability of 5% or more."""
    model = pt.models.GraphLDA(3, alpha=10, beta=10, eta=0.025, anchor=anchor)
    for attempt in count(100_000 * seed):
        truth = pt.simulate(model, 1, 0, 1000, attempt)[1]
        if visit_probabilities(truth["transitions"]).min() >= 0.05:
            given = {name: truth[name] for name in ("order", "sticks")}
            return pt.simulate(model, num_docs, doc_length, 1000, attempt, given=given)
    raise AssertionError


def true_paths(truth: dict[str, np.ndarray]) -> list[tuple[int, ...]]:
    return [tuple(path[path >= 0].tolist()) for path in truth["path"]]


@dataclass(frozen=True)
class Recovery:
    kept: int  # nodes on 1% of the paths or more
    matched: int  # true nodes with a kept one within a total variation of 0.1
    distance: float  # the largest such variation
    recall: float  # of the true edges on 0.5% of the paths or more
    precision: float  # of such fitted edges
    accuracy: float  # documents whose whole path is right

    @property
    def passed(self) -> bool:
        return self.kept == self.matched == 10 and min(self.recall, self.precision, self.accuracy) >= 0.95


def recovery(fit: Any, truth: dict[str, np.ndarray]) -> Recovery:
    paths, true = fit.paths(), true_paths(truth)
    kept = [
        node for node, visits in Counter(node for path in paths for node in path).items() if visits >= len(paths) / 100
    ]
    distances = np.abs(fit.topic_word()[kept][:, None] - truth["topic_word"]).sum(2) / 2
    rows, columns = linear_sum_assignment(distances)
    match = {kept[row]: column for row, column in zip(rows, columns, strict=True) if distances[row, column] <= 0.1}
    mapped = [tuple(match.get(node, -1 - node) for node in path) for path in paths]
    ours, theirs = (Counter(edge for path in side for edge in pairwise(path)) for side in (mapped, true))

    def found(edges: Counter[Any], among: Counter[Any]) -> float:
        return float(np.mean([edge in among for edge, uses in edges.items() if uses >= len(paths) / 200] or [0]))

    accuracy = float(np.mean([one == other for one, other in zip(mapped, true, strict=True)]))
    worst = float(distances[rows, columns].max())
    return Recovery(len(kept), len(match), worst, found(theirs, ours), found(ours, theirs), accuracy)
