"""A `State` set up for one GraphLDA model, and the sweep over it."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.graph_lda import checks, levels, path_moves, reroute, split_merge, sticks, topics
from ppl_topics.inference.kernels.graph_lda.metropolis import TRIES
from ppl_topics.inference.kernels.graph_lda.state import NONE, Documents, State
from ppl_topics.models import graph_lda as program
from ppl_topics.models.graph_lda import PRIOR_MEANS, GraphLDA
from ppl_topics.models.parts.concepts import ENDS_AT, EXIT, WHOLE_PATH

Move = Callable[[State], Any]

#: One sweep, in order. Each move leaves the collapsed joint invariant.
SWEEP: list[tuple[str, Move]] = [
    ("path_and_levels", lambda s: path_moves.resample_paths(s, True, False)),
    ("path", lambda s: path_moves.resample_paths(s, False, True)),
    ("levels", levels.resample_levels),
    ("tau", levels.resample_tau),
    ("levels", levels.resample_levels),
    ("tau", levels.resample_tau),
    ("stick_order", sticks.permute_sticks),
    ("split_merge", split_merge.split_or_merge),
    ("reroute", partial(reroute.reroute, tries=TRIES)),
    ("alpha", partial(sticks.resample_alpha, mean=PRIOR_MEANS["alpha"])),
    ("beta", partial(sticks.resample_beta, mean=PRIOR_MEANS["beta"])),
    ("eta", partial(levels.resample_eta, mean=PRIOR_MEANS["eta"])),
    ("gamma", partial(levels.resample_gamma, mean=PRIOR_MEANS["gamma"])),
    ("width", lambda s: sticks.resample_width(s, program.WIDTH_RATE)),
]
MOVES = tuple(dict(SWEEP))
DOCUMENT_MOVES = MOVES[:4]
_ENTRY_SWEEPS = 10


def learned(model: GraphLDA) -> list[str]:
    """The hyperparameters that the model leaves to be learned."""
    names = ["alpha", "beta", "eta", *(["gamma"] if model.levels == "dirichlet" else [])]
    return [name for name in names if getattr(model, name) is None]


def moves_for(model: GraphLDA, chosen: Collection[str] | None = None) -> list[tuple[str, Move]]:
    """The part of `SWEEP` that is chosen and has something to change in this model."""
    idle = set(PRIOR_MEANS) - set(learned(model))
    idle |= {"tau"} if model.levels == "dirichlet" else set()
    idle |= {"width"} if model.widths else set()
    idle |= {"split_merge", "reroute"} if model.frozen else set()
    moves = [(name, move) for name, move in SWEEP if name not in idle and (chosen is None or name in chosen)]
    if moves[:2] == SWEEP[:2]:  # a document need be taken out only once for the two
        moves[:2] = [("path_and_levels path", lambda s: path_moves.resample_paths(s, True, True))]
    return moves


class Sampler:
    """`labels` (D, 1 + W) are in slots. No document is placed until `load` or `insert` places it."""

    def __init__(
        self, model: GraphLDA, documents: Documents, labels: np.ndarray | None, rng: np.random.Generator, edges: int = 0
    ) -> None:
        self.model, self.slots, self.documents, self.rng = model, model.slots(), documents, rng
        self.state = s = State(self.slots, documents, model.paths, rng, edges + len(self.slots.edges))
        s.from_leaf, s.dirichlet, s.kappa = model.anchor == "leaf", model.levels == "dirichlet", model.kappa
        s.alpha, s.beta, s.eta, s.gamma[:] = model.alpha or 2, model.beta or 10, model.eta or 0.05, model.gamma or 1
        s.tau_a, s.tau_b = model.tau_prior
        s.set_labels(labels)

    def load(self, path: np.ndarray, cells: np.ndarray | None = None, edges: np.ndarray | None = None) -> None:
        """Count these paths (D·Q, L + 2), where a row of EXIT is a path that is not placed. Left out, `cells` are
        drawn at random, and the (source, target, position) of `edges` put the busiest edges first."""
        s, model = self.state, self.model
        s.path[:], s.length[:] = path, (path != EXIT).sum(1) - 1
        s.cells[:-1] = self.random_cells() if cells is None else cells
        s.counts[:], s.sizes[:], s.visits[:] = 0, 0, 0
        topics.count_documents(s)
        pairs = np.column_stack([path[:, :-1].ravel(), path[:, 1:].ravel()])
        pairs = np.concatenate([pairs[pairs[:, 0] != EXIT], self.slots.edges[: 0 if model.frozen else None]])
        pairs, traversals = np.unique(pairs, axis=0, return_counts=True)
        if edges is None:
            order = np.lexsort((-traversals, pairs[:, 0]))
            position = np.empty_like(order)
            position[order] = np.arange(len(order)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
            edges = np.column_stack([pairs, position])
            if not model.widths:
                self._make_room()
        edges = edges[np.lexsort((edges[:, 1], edges[:, 0]))]
        if not np.array_equal(edges[:, :2], pairs):
            raise ValueError("the edges are not those of the paths")
        s.set_edges(edges, traversals)

    def insert(self) -> None:
        """Place each document that has no path yet, and let it settle before the next one comes."""
        s, moves = self.state, dict(moves_for(self.model, DOCUMENT_MOVES)).items()
        labels, s.labels = s.labels, self.along_given_edges(s.labels)
        for document in np.flatnonzero(s.length[:: s.paths] == NONE).tolist():
            s.begin, s.end = document, document + 1
            path_moves.enter(s)
            self.run(moves, _ENTRY_SWEEPS)
        s.begin, s.end, s.labels = 0, len(self.documents), labels

    def along_given_edges(self, labels: np.ndarray) -> np.ndarray:
        """The labels, with each choice of last nodes narrowed to one whole path down the given graph."""
        narrowed = np.full((len(labels), max(labels.shape[1], self.slots.depth + 2)), EXIT)
        narrowed[:, : labels.shape[1]] = labels
        parent = dict(self.slots.edges[:, ::-1].tolist())
        for u in np.flatnonzero(labels[:, 0] == ENDS_AT):
            path = [self.rng.choice(labels[u, 1:][labels[u, 1:] != EXIT])]
            while path[0]:
                path.insert(0, parent[path[0]])
            narrowed[u] = [WHOLE_PATH, *path, *[EXIT] * (narrowed.shape[1] - 1 - len(path))]
        return narrowed

    def run(self, moves: Collection[tuple[str, Move]], sweeps: int = 1) -> None:
        for _ in range(sweeps):
            for _, move in moves:
                move(self.state)

    def hyperparameters(self) -> dict[str, Any]:
        s = self.state
        return {"alpha": s.alpha, "beta": s.beta, "eta": s.eta, "gamma": s.gamma.copy()}

    def set_hyperparameters(self, values: dict[str, Any]) -> None:
        s = self.state
        s.alpha, s.beta, s.eta, s.gamma[:] = (values[name] for name in ("alpha", "beta", "eta", "gamma"))
        s.stale[:] = True

    def log_joint(self) -> float:
        """log p(words in order, paths, levels, τ, the used edges' positions, the learned hyperparameters)."""
        s, model = self.state, self.model
        topics.tally(s)
        value = topics.log_words(s, s.eta) + sticks.log_all_sticks(s) + levels.log_levels(s)
        for name in learned(model):
            value += dirichlet.log_gamma_density(getattr(s, name), 1, 1 / PRIOR_MEANS[name])
        return value + (0 if model.widths else sticks.log_widths(s, program.WIDTH_RATE))

    def saved(self) -> dict[str, Any]:
        s = self.state
        return s.saved() | self.hyperparameters() | {"tau": s.tau, "edges": s.edges()[0], "active": s.active}

    def restore(self, saved: dict[str, Any]) -> None:
        s = self.state
        checks.graph(self.slots, saved, saved["edges"])
        checks.documents(self.slots, saved["active"], self.documents, s.paths, saved["path"], saved)
        self.set_hyperparameters(saved)
        s.set_active(saved["active"])
        s.tau[:], s.occupied[:] = saved["tau"], 0
        self.load(saved["path"], saved["cells"], saved["edges"])
        s.restore_incidentals(saved)

    def random_cells(self) -> np.ndarray:
        s, owners = self.state, self.documents.owners
        which = self.rng.integers(s.paths, size=len(owners))
        return which * (s.depth + 1) + self.rng.integers(np.maximum(s.length[owners * s.paths + which], 0) + 1)

    def _make_room(self) -> None:
        """Start each layer's width at its prior mean, or a little above its nodes."""
        s = self.state
        active = s.permanent | (s.visits > 0)
        for layer in range(1, s.depth + 1):
            unnamed = np.flatnonzero((s.layer == layer) & ~s.permanent)
            vacant = unnamed[~active[unnamed]]
            active[vacant[: max(2, int(program.WIDTH_RATE) + 1 - len(unnamed) + len(vacant))]] = True
        s.set_active(active)
