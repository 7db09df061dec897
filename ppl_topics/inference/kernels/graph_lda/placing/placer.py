"""A fixed graph, laid out for the search that places new documents on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.compute.simd import LANES
from ppl_topics.inference.kernels.graph_lda.placing import search
from ppl_topics.inference.kernels.graph_lda.placing.state import Search
from ppl_topics.models.parts.concepts import EXIT
from ppl_topics.results.fold_in import in_parts, word_table


@dataclass(frozen=True)
class Transitions:
    """Probabilities among T nodes, of which the first is the root."""

    layer: np.ndarray  # (T,)
    edges: np.ndarray  # (E, 2)
    along: np.ndarray  # (E,)
    unlisted: np.ndarray  # (T,) of any other edge that the layers allow
    exit: np.ndarray  # (T,)


class Placer:
    """`topics` are (T, V). `settings` are the fields of a `Search` that give the prior of a document's levels."""

    def __init__(self, topics: np.ndarray, transitions: Transitions, depth: int, **settings: Any) -> None:
        self._order = order = np.argsort(transitions.layer, kind="stable")
        source, target = np.argsort(order)[transitions.edges].T
        listed, layer = np.lexsort((target, source)), transitions.layer[order]
        self._fields: dict[str, Any] = {"paths": 1, "kappa": 1, "tau_a": 1, "tau_b": 1, "depth": depth, "layer": layer}
        self._fields |= settings
        self._fields |= {"first": np.searchsorted(layer, np.arange(depth + 2))}
        self._fields["table"] = word_table(topics, order, spare=1)  # a vector may run past the end of a row
        self._fields |= {
            "offsets": np.searchsorted(source[listed], np.arange(len(order) + 1)),
            "targets": target[listed],
        }
        with np.errstate(divide="ignore"):
            self._fields |= {"log_edge": np.log(transitions.along[listed]), "log_exit": np.log(transitions.exit[order])}
            self._fields["log_unlisted"] = np.log(transitions.unlisted[order])

    def place(self, counts: sparse.csr_matrix, threads: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Mean proportions (D, T), and the likeliest paths (D, Q, L + 2) with their τ (D, Q)."""
        shape = counts.shape[0], self._fields["paths"]
        proportions, taus = np.zeros((shape[0], len(self._order))), np.empty(shape)
        paths = np.empty((*shape, self._fields["depth"] + 2), np.int64)

        def place(rows: slice, offsets: np.ndarray, words: np.ndarray, values: np.ndarray) -> None:
            s = self._search(np.diff(offsets).max())
            search.place(s, offsets, words, values, self._order, proportions[rows], paths[rows], taus[rows])

        in_parts(counts, place, threads)
        return proportions, paths, taus

    def _search(self, words: int) -> Search:
        s = Search()
        for name, value in self._fields.items():
            setattr(s, name, value)
        nodes, sources, candidates = len(s.layer), s.depth + 2, 1 + search.ROUNDS * LANES
        s.zeros(words, "words", "counts", "others", "ratio")
        s.zeros(nodes + LANES, "gain", "arriving", "leaving", "before", "after")
        s.zeros(LANES + 1, "promise", "likelihood", "shares")
        s.zeros((sources, LANES), "nodes", "weights", "expected")
        s.zeros(candidates, "key", "length", "tau", "score")
        s.zeros((candidates, sources), "queue", "path", "mixture")
        s.zeros((words * sources, LANES), "sources")
        s.means, s.order, s.path[0, 1:] = np.zeros((s.paths, nodes)), np.arange(LANES + 1), EXIT
        return s
