"""Collapsed Gibbs sampling for hLDA.

    level:  P(k) ∝ (α_k + n_dk)·φ̂_{p[k],w}
    path:   P(p) ∝ Π transitions · Π_k p(level k's tokens | p[k])

Levels, topics and their priors are those of GraphLDA with Dirichlet levels counted from the root, so its moves serve.
The `State` calls the levels' prior `gamma`, and the restaurants' `branching`.
"""

from typing import Any, Self

import numpy as np

from ppl_topics.compute.simd import LANES
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels import dirichlet, hlda_moves
from ppl_topics.inference.kernels.graph_lda import levels, topics
from ppl_topics.inference.kernels.graph_lda.concept_fit import PathInferencer
from ppl_topics.inference.kernels.graph_lda.placing.placer import Placer, Transitions
from ppl_topics.inference.kernels.graph_lda.reader import Reader
from ppl_topics.inference.kernels.graph_lda.state import BETA, ETA, GAMMA, NONE, Documents, State
from ppl_topics.inference.kernels.samples import check_size, packed, require, unpacked
from ppl_topics.inference.mcmc.keeper import Keeper
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.runtime.checkpoint import concentration, like
from ppl_topics.inference.runtime.limits import Needs, needs
from ppl_topics.models.hlda import HLDA, PRIOR_MEAN
from ppl_topics.models.parts.concepts import EXIT, Slots
from ppl_topics.results import Inferencer

_LEARNED = {
    "alpha": (levels.resample_gamma, GAMMA),
    "eta": (levels.resample_eta, ETA),
    "gamma": (hlda_moves.resample_branching, BETA),
}


def _tree_state(widths: Any, documents: Documents, values: dict[str, Any], rng: np.random.Generator) -> State:
    s = State(Slots.unnamed(widths), documents, 1, rng)
    s.dirichlet, s.gamma[:], s.eta, s.branching = 1, values["alpha"], values["eta"], values["gamma"]
    return s


@register(HLDA)
class HLDAKernel(Kernel):
    moves = ("path", "levels", *_LEARNED)
    matches_topics = False

    def __init__(self, model: HLDA, corpus: Corpus, chain: Chain) -> None:
        check_size(corpus)
        self.rng, self.documents = chain.rng, Documents.of(corpus.counts)
        self._learned = [name for name in _LEARNED if getattr(model, name) is None]
        self.choose(chain.moves)
        self._keeper = Keeper(self._snapshot)
        labels = np.zeros((len(corpus), model.depth + 1), np.int64)
        if chain.start is not None:  # leaves are clusters, and each hangs below the coarser one that most of it is in
            for layer in range(model.depth, 0, -1):
                count = round(min(model.num_topics, len(corpus)) ** (layer / model.depth))
                labels[:, layer] = chain.start.clusters(count, self.rng)
                if layer < model.depth:
                    votes = np.zeros((labels[:, layer + 1].max() + 1, count))
                    np.add.at(votes, (labels[:, layer + 1], labels[:, layer]), 1)
                    labels[:, layer] = votes.argmax(1)[labels[:, layer + 1]]
        values = {"alpha": model.alpha or 1, "eta": model.eta or 0.05, "gamma": model.gamma or 1}
        self.plant(labels, self.rng.integers(model.depth + 1, size=corpus.num_tokens), values)
        for _ in range(0 if chain.start is None else 10):  # random levels would make every node look alike
            levels.resample_levels(self.state)

    def plant(self, labels: np.ndarray, cells: np.ndarray, values: dict[str, Any]) -> None:
        """Make a state, with room to grow, in which the documents with one label in a column share that node."""
        topics.count_documents(self._uncounted(labels, cells, values))

    def _uncounted(self, labels: np.ndarray, cells: np.ndarray, values: dict[str, Any]) -> State:
        numbers = np.column_stack([np.unique(column, return_inverse=True)[1] for column in labels.T])
        widths = 3 * (numbers.max(0)[1:] + 1) // 2 + 4
        widths[-1] += -(1 + widths.sum()) % LANES  # rows of counts are padded to this anyway
        self.state = s = _tree_state(widths, self.documents, values, self.rng)
        s.path[:, :-1], s.length[:], s.cells[:-1] = numbers + s.first[:-1], s.depth, cells
        s.parent[s.path[:, 1:-1]] = s.path[:, :-2]
        return s

    def _make_room(self) -> None:
        old = self.state
        s = self._uncounted(old.path[:, :-1], old.cells[:-1], self.values())
        s.visits[:] = np.bincount(s.path[:, :-1].ravel(), minlength=len(s.visits))
        kept = old.counts.take(np.flatnonzero(old.visits), 1)  # nodes keep their order
        s.set_columns(np.flatnonzero(s.visits), kept)
        s.level_counts, s.proposed, s.accepted = old.level_counts, old.proposed, old.accepted

    def choose(self, moves: tuple[str, ...] | None) -> None:
        self._moves = set(moves or self.moves) & {"path", "levels", *self._learned}

    def sweep(self) -> None:
        while "path" in self._moves and (stopped := hlda_moves.resample_branches(self.state)) != NONE:
            self._make_room()
            self.state.begin = stopped
        self.state.begin = 0
        if "levels" in self._moves:
            levels.resample_levels(self.state)
        for name, (move, _) in _LEARNED.items():
            if name in self._moves:
                move(self.state, PRIOR_MEAN)

    def values(self) -> dict[str, Any]:
        return {"alpha": self.state.gamma.copy(), "eta": self.state.eta, "gamma": self.state.branching}

    def log_joint(self) -> float:
        """log p(words in order, paths, levels, the learned hyperparameters)."""
        s, values = self.state, self.values()
        topics.tally(s)
        value = topics.log_words(s, s.eta) + levels.log_dirichlet(s) + hlda_moves.log_tree(s, s.branching)
        return value + sum(dirichlet.log_gamma_density(values[name], 1, 1 / PRIOR_MEAN) for name in self._learned)

    def statistics(self) -> dict[str, Any]:
        rates = self.state.accepted / np.maximum(self.state.proposed, 1)
        accepted = {f"accept_{name}": rates[move] for name, (_, move) in _LEARNED.items() if name in self._moves}
        return self.values() | accepted | {"nodes": np.count_nonzero(self.state.visits)}

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        """Nodes are born and die, so only what needs no labels is given."""
        s = self.state
        return self.values() | {"nodes": np.count_nonzero(s.visits), "log_likelihood": s.log_likelihoods()}

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        self._keeper.offer()
        return {name: np.array(value) for name, value in self.values().items()}

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        s = self.state
        nodes = np.lexsort((-s.visits, s.layer))
        saved = {"draws": self._keeper.draws(), "nodes": nodes[s.visits[nodes] > 0], "path": s.path}
        return TreeInferencer(saved, self.documents.vocab_size), means

    def saved(self) -> dict[str, Any]:
        s = self.state
        return s.saved() | self.values() | {"widths": np.diff(s.first)[1:], "kept": self._keeper.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        depth, size = self.state.depth, len(self.documents)
        _check_values(saved, depth, 2 * size + 8 + LANES)
        self.state = s = _tree_state(saved["widths"], self.documents, saved, self.rng)
        path = like(saved["path"], s.path, EXIT, len(s.layer) - 1)
        require((path[:, :-1] != EXIT).all() and (s.layer[path[:, :-1]] == np.arange(depth + 1)).all(), "paths")
        s.path[:, :-1], s.length[:], s.cells[:-1] = path[:, :-1], depth, like(saved["cells"], s.cells[:-1], 0, depth)
        s.parent[s.path[:, 1:-1]] = s.path[:, :-2]
        require((s.parent[s.path[:, 1:-1]] == s.path[:, :-2]).all(), "paths")
        topics.count_documents(s)
        s.restore_incidentals(saved)
        self._keeper.restore(saved["kept"], lambda draw: _check_tree(draw, depth, self.documents.vocab_size))

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        check_size(corpus)  # which no memory would cure
        return needs(corpus, min(model.num_topics, len(corpus)), token=26, word_topic=14)

    def _snapshot(self) -> dict[str, Any]:
        s = self.state
        tree = {"widths": np.diff(s.first)[1:], "parent": s.parent * (s.visits > 0), "visits": s.visits.copy()}
        return tree | {"counts": packed(s.topics())} | self.values()


def _check_values(values: dict[str, Any], depth: int, widest: int) -> None:
    like(values["widths"], np.empty(depth, np.int64), 1, widest)
    for name, shape in (("alpha", depth + 1), ("eta", ()), ("gamma", ())):
        concentration(values[name], np.empty(shape))


def _check_tree(draw: dict[str, Any], depth: int, vocab_size: int) -> None:
    _check_values(draw, depth, len(draw["visits"]))
    slots = Slots.unnamed(draw["widths"])
    visits, parent = (like(draw[name], np.empty(len(slots), np.int64), 0, 2**40) for name in ("visits", "parent"))
    unpacked(draw["counts"], (vocab_size, len(slots)))
    used = np.flatnonzero(visits)[1:]
    require(set(slots.layer[visits == 0]) == set(range(1, depth + 1)), "layers")  # each has a free slot
    require(
        np.isin(parent[used], [0, *used]).all() and (slots.layer[parent[used]] == slots.layer[used] - 1).all(), "nodes"
    )
    require(np.isin([0, *used[slots.layer[used] < depth]], parent[used]).all(), "nodes")  # each leads to a leaf


class TreeInferencer(PathInferencer):
    kind = "topic tree"

    def __init__(self, saved: dict[str, Any], vocab_size: int) -> None:
        super().__init__(saved, Slots.unnamed(saved["draws"][-1]["widths"]), vocab_size)

    @classmethod
    def from_state(cls, state: dict[str, Any], model: Any, vocabulary: list[str]) -> Self:
        for draw in state["draws"]:
            _check_tree(draw, model.depth, len(vocabulary))
        require(np.array_equal(np.sort(state["nodes"]), np.flatnonzero(state["draws"][-1]["visits"])), "nodes")
        return cls(state, len(vocabulary))

    def reader(self, draw: dict[str, Any]) -> Reader:
        counts = unpacked(draw["counts"], (self.vocab_size, len(draw["visits"])))
        s = _tree_state(draw["widths"], Documents.blank(self.vocab_size), draw, np.random.default_rng(0))
        s.parent[:], s.visits[:] = draw["parent"], draw["visits"]
        return Reader(s, counts, hlda_moves.resample_branches, [hlda_moves.resample_branches, levels.resample_levels])

    def placer(self) -> Placer:
        draw, layer, children = self.saved["draws"][-1], self.slots.layer[self.nodes], self.nodes[1:]
        parents, depth = draw["parent"][children], self.slots.depth
        along = draw["visits"][children] / (draw["visits"][parents] + draw["gamma"])
        edges = self._number[np.column_stack([parents, children])]
        transitions = Transitions(layer, edges, along, np.zeros(len(layer)), 1.0 * (layer == depth))
        return Placer(self.topics[0], transitions, depth, dirichlet=True, gamma=draw["alpha"])
