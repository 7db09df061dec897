"""A fitted concept graph."""

import copy
from typing import Any, Self

import networkx as nx
import numpy as np
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.inference.kernels.graph_lda import checks, path_moves, sticks
from ppl_topics.inference.kernels.graph_lda.concept_fit import PathInferencer, user_names
from ppl_topics.inference.kernels.graph_lda.placing.placer import Placer, Transitions
from ppl_topics.inference.kernels.graph_lda.reader import Reader
from ppl_topics.inference.kernels.graph_lda.sampler import DOCUMENT_MOVES, Sampler, moves_for
from ppl_topics.inference.kernels.graph_lda.state import Documents, State
from ppl_topics.inference.kernels.samples import packed, require, unpacked
from ppl_topics.models.graph_lda import GraphLDA
from ppl_topics.models.parts.concepts import EXIT
from ppl_topics.results import Fit, storage
from ppl_topics.results.fit import OTHER_DOCUMENTS

_ROOM = 32  # slots that an update adds to a full layer


def snapshot(sampler: Sampler) -> dict[str, Any]:
    """One draw of the global values."""
    s = sampler.state
    edges, traversals = s.edges()
    parts = {"counts": packed(s.topics()), "edges": edges, "traversals": traversals, "active": s.active.copy()}
    return parts | sampler.hyperparameters()


def placer_of(s: State, nodes: np.ndarray, topics: np.ndarray) -> Placer:
    """For the slots `nodes`, which have these topics. The widths stay, so the transitions do too."""
    number = np.full(len(s.layer) + 1, EXIT)
    number[nodes] = np.arange(len(nodes))
    given = np.column_stack([np.repeat(np.arange(len(s.layer)), np.diff(s.child_offsets)), s.children])
    edges = given if s.frozen else s.edges()[0][:, :2]
    edges = edges[(number[edges] != EXIT).all(1)]
    along = np.array([sticks.transition(s, *edge) for edge in edges.tolist()])
    exits = np.array([sticks.transition(s, node, EXIT) for node in nodes.tolist()])  # which refreshes `unused`
    transitions = Transitions(s.layer[nodes], number[edges], along, s.unused[nodes] * (not s.frozen), exits)
    settings = "depth", "skip", "paths", "kappa", "from_leaf", "dirichlet", "gamma", "tau_a", "tau_b"
    return Placer(topics, transitions, **{name: getattr(s, name) for name in settings})


class GraphInferencer(PathInferencer):
    """Its `documents` are what an update goes on from: the training counts, each token's cell, each τ and the edges.
    Sealing leaves the counts out altogether. `stages` has the numbers of documents and words before each update."""

    kind = "concept graph"

    def __init__(self, model: GraphLDA, saved: dict[str, Any], vocab_size: int) -> None:
        super().__init__(saved, model.slots(), vocab_size)
        self.model, self.paths_each = model, model.paths

    @classmethod
    def of(cls, sampler: Sampler, counts: sparse.csr_matrix, draws: list[Any], earlier_nodes: Any = ()) -> Self:
        """Nodes are numbered by layer and then by visits, after those that have a number already."""
        s = sampler.state
        nodes = np.setdiff1d(np.flatnonzero(s.permanent | (s.visits > 0)), earlier_nodes)
        nodes = np.array([*earlier_nodes, *nodes[np.lexsort((-s.visits[nodes], s.layer[nodes]))]])
        documents = {"counts": packed(counts), "cells": s.cells[:-1], "tau": s.tau, "edges": s.edges()[0]}
        saved = {"draws": draws, "nodes": nodes, "path": s.path, "documents": documents}
        return cls(sampler.model, saved, counts.shape[1])

    @classmethod
    def from_state(cls, state: dict[str, Any], model: Any, vocabulary: list[str]) -> Self:
        inferencer = cls(model, state, len(vocabulary))
        inferencer._check()
        return inferencer

    @property
    def corpus_size(self) -> tuple[int, int]:
        """The shape of the training counts."""
        return len(self.saved["path"]) // self.model.paths, self.vocab_size

    def training_counts(self) -> sparse.csr_matrix | None:
        parts = self.saved.get("documents", {}).get("counts")
        return parts and unpacked(parts, self.corpus_size)

    def as_trained(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """A word that an update added does not count in the documents before it."""
        for documents, words in self.saved.get("stages", []) if counts.shape == self.corpus_size else []:
            counts, end = counts.copy(), counts.indptr[documents]
            counts.data[:end] *= counts.indices[:end] < words
            counts.eliminate_zeros()
        return counts

    def following(self, earlier: "GraphInferencer") -> Self:
        return self._with(self.saved | {"stages": [*earlier.saved.get("stages", []), list(earlier.corpus_size)]})

    def with_room(self) -> Self:
        """For an update: the last draw under a greater `max_width`, if a layer of learned width is nearly full."""
        old, model = self.slots, copy.deepcopy(self.model)
        fullest = int(np.bincount(old.layer[self.nodes], ~old.permanent[self.nodes]).max())
        if model.widths or fullest + _ROOM // 2 <= model.max_width:
            return self
        model.max_width, last = fullest + _ROOM, self.saved["draws"][-1]
        new = model.slots()
        slot = np.append(np.arange(len(old)) + (new.first - old.first)[old.layer], EXIT)

        def moved(edges: np.ndarray) -> np.ndarray:
            return np.column_stack([slot[edges[:, :2]], edges[:, 2]])

        counts, active = unpacked(last["counts"], (self.vocab_size, len(old))), np.zeros(len(new), bool)
        active[slot[:-1]] = last["active"]
        active[new.first[2:, None] - 1 - np.arange(_ROOM // 4)] = True  # widths would grow too slowly for new documents
        counts = sparse.csr_matrix((counts.data, slot[counts.indices], counts.indptr), (self.vocab_size, len(new)))
        saved = self.saved | {name: slot[self.saved[name]] for name in ("nodes", "path")}
        saved["draws"] = [last | {"counts": packed(counts), "edges": moved(last["edges"]), "active": active}]
        saved["documents"] = saved["documents"] | {"edges": moved(saved["documents"]["edges"])}
        return type(self)(model, saved, self.vocab_size)

    def with_counts(self, counts: sparse.csr_matrix) -> Self:
        """With all that an update needs, and checked."""
        if counts.shape != self.corpus_size or "closed" in self.saved:
            raise InputError(OTHER_DOCUMENTS)
        if (own := self.training_counts()) is not None:
            if (own != counts).nnz:
                raise InputError(OTHER_DOCUMENTS)
            return self
        whole = self._with(self.saved | {"documents": self.saved["documents"] | {"counts": packed(counts)}})
        try:
            whole._check()
        except storage.MISFITS as error:
            raise InputError(f"the saved fit is damaged: {error}") from error
        return whole

    def reader(self, draw: dict[str, Any]) -> Reader:
        blank, rng = Documents.blank(self.vocab_size), np.random.default_rng(0)
        sampler = Sampler(self.model, blank, None, rng, len(draw["edges"]))
        s = sampler.state
        sampler.set_hyperparameters(draw)
        s.set_active(draw["active"])
        s.set_edges(draw["edges"], draw["traversals"])
        moves = list(dict(moves_for(self.model, DOCUMENT_MOVES)).values())
        return Reader(s, unpacked(draw["counts"], (self.vocab_size, len(s.sizes))), path_moves.draw_from_prior, moves)

    def placer(self) -> Placer:
        return placer_of(self.reader(self.saved["draws"][-1]).state, self.nodes, self.topics[0])

    def graph(self, fit: Fit) -> nx.DiGraph:
        graph = super().graph(fit)
        nx.set_node_attributes(graph, self._names() | user_names(fit), "name")
        s = self.reader(self.saved["draws"][-1]).state
        for parent, child, attributes in graph.edges(data=True):
            attributes["probability"] = sticks.transition(s, self.nodes[parent], self.nodes[child])
        return graph

    def topic_notes(self, vocabulary: list[str]) -> dict[str, list[Any]]:
        names = self._names()
        concepts = {"concept": [names.get(node, "") for node in range(len(self.nodes))]} if names else {}
        return super().topic_notes(vocabulary) | concepts

    def update(self, fit: Fit, documents: Any, engine: Any, **options: Any) -> Fit:
        from ppl_topics.inference.kernels.graph_lda.update import update

        return update(fit, self, documents, engine, **options)

    def _divided(self) -> tuple[dict[str, Any], dict[str, Any]]:
        shared = {name: value for name, value in self.saved.items() if name != "documents"}
        documents = {name: value for name, value in self.saved["documents"].items() if name != "counts"}
        return shared, {"path": self.saved["path"], "documents": documents}

    def _names(self) -> dict[int, str]:
        names = self.model.named.names if self.model.named else []
        return dict(zip(self._number[self.slots.named].tolist(), names, strict=True))

    def _check(self) -> None:
        slots, last = self.slots, self.saved["draws"][-1]
        for draw in self.saved["draws"]:
            checks.draw(slots, draw, self.vocab_size)
        require(last["active"][self.nodes].all() and len(set(self.nodes.tolist())) == len(self.nodes), "nodes")
        require(all(0 < size < len(self.saved["path"]) for size, _ in self.saved.get("stages", [])), "stages")
        if (counts := self.training_counts()) is None:  # the rest is checked when they are given
            return
        documents = self.saved["documents"]
        checks.graph(slots, last, documents["edges"])
        steps = np.unique(
            np.column_stack([self.saved["path"][:, :-1].ravel(), self.saved["path"][:, 1:].ravel()]), axis=0
        )
        used = {
            *map(tuple, steps[steps[:, 0] != EXIT].tolist()),
            *map(tuple, [] if slots.frozen else slots.edges.tolist()),
        }
        require(used == set(map(tuple, documents["edges"][:, :2].tolist())), "edges")
        require(counts.data.dtype.kind == "i" and counts.data.sum(dtype=float) == len(documents["cells"]), "levels")
        checks.documents(slots, last["active"], Documents.of(counts), self.model.paths, self.saved["path"], documents)
