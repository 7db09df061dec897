"""A first graph from clusters of documents: broad subjects below the root, each divided again and again.

A long document stays at the nodes that have learned its words, so a chain keeps the first steps that it starts with.
"""

import warnings
from typing import Any

import numpy as np

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.svd import leading_directions
from ppl_topics.corpus import Corpus
from ppl_topics.inference.starts.clusters import inverse_frequencies, tf_idf, unit_rows
from ppl_topics.models.graph_lda import WIDTH_RATE
from ppl_topics.models.parts.concepts import EXIT, Slots

_SUBJECTS = 1 + WIDTH_RATE  # the prior mean of a layer's width
_FILLED = 7 / 8  # of a layer's slots, so that nodes can still be born
_FEWEST = 12  # documents for each node, on average
_BROAD, _FINE = 16, 60  # singular vectors, for the first layer and for those below it
_SAMPLE = 12_000  # documents enough to find those vectors, and the centres
_RUNS, _VOTERS = 100, 0.3  # of k-means for the first layer, at most, and the share of them that have a vote


def tree_paths(corpus: Corpus, slots: Slots, rng: np.random.Generator) -> np.ndarray:
    """(D, L + 2) paths through unnamed slots. Layers widen geometrically, a node's children are in proportion to its
    documents, and a path ends at a node that is too small to divide."""
    import sklearn.cluster  # noqa: F401 (so that its threads are limited too)

    with single_threaded():
        return _tree_paths(corpus, slots, rng)


def _tree_paths(corpus: Corpus, slots: Slots, rng: np.random.Generator) -> np.ndarray:
    rows, weighted = np.flatnonzero(~corpus.empty), tf_idf(corpus.counts, inverse_frequencies(corpus.counts))
    sample, seed = weighted[rng.permutation(rows)[:_SAMPLE]], int(rng.integers(2**31))
    points = weighted @ leading_directions(sample, min(_FINE, *sample.shape), iterations=6, seed=seed)[1].T
    path = np.full((len(corpus), slots.depth + 2), EXIT)
    path[:, 0] = 0
    free = [np.flatnonzero(~slots.permanent & (slots.layer == layer)) for layer in range(1, slots.depth + 1)]
    leaves = max(min(_FILLED * len(free[-1]), len(rows) / _FEWEST), 1)
    widths = np.geomspace(leaves, np.clip(np.sqrt(len(rows)) / 2, 1, _SUBJECTS), slots.depth)[::-1]
    for step, (width, vacant) in enumerate(zip(widths, free, strict=True), 1):
        directions, width = unit_rows(points[:, : _BROAD if width <= _SUBJECTS else _FINE]), min(width, len(vacant))
        parents, sizes = np.unique(path[rows, step - 1], return_counts=True)
        for parent in parents[np.argsort(-sizes)]:
            members = rows[path[rows, step - 1] == parent]
            count = min(round(width * len(members) / len(rows)), len(vacant))
            if parent != EXIT and count > 1:
                own = _votes(directions[members], count, rng) if step == 1 else directions[members]
                path[members, step] = vacant[_k_means(own, count, 3, rng).predict(own)]
                vacant = vacant[count:]
    return path


def _votes(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(D, runs·count) flags of each point's cluster in the best of many runs of k-means. Single runs disagree however
    well they score, and clusters of these flags are their consensus."""
    size = min(_RUNS, 1 + len(points) // _FEWEST)
    runs = sorted((_k_means(points, count, 1, rng) for _ in range(size)), key=lambda run: -run.score(points))
    return np.hstack([np.eye(count, dtype=np.float32)[run.predict(points)] for run in runs[: 1 + int(_VOTERS * size)]])


def _k_means(points: np.ndarray, count: int, tries: int, rng: np.random.Generator) -> Any:
    """With fewer distinct points than `count`, some clusters stay empty."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    model = KMeans(min(count, len(points), _SAMPLE), n_init=tries, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(points[rng.permutation(len(points))[:_SAMPLE]])
