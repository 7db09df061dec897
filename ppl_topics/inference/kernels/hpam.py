"""Collapsed Gibbs sampling for hPAM. Its concentrations are drawn exactly, as LDA's are."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
from scipy import sparse

from ppl_topics.compute.gamma import dirichlet_draws
from ppl_topics.compute.simd import stream
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels import dirichlet, hpam_sweep
from ppl_topics.inference.kernels.graph_lda.state import Documents
from ppl_topics.inference.kernels.hpam_fold_in import fold_in
from ppl_topics.inference.kernels.hpam_sweep import Pachinko
from ppl_topics.inference.kernels.samples import Sample, check_size, packed, require, topic_means, unpacked
from ppl_topics.inference.mcmc.keeper import Keeper
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.runtime import checkpoint
from ppl_topics.inference.runtime.limits import Needs, needs
from ppl_topics.models.hpam import HPAM, PRIOR_MEAN
from ppl_topics.results import Fit, Inferencer
from ppl_topics.results.draws import Dirichlets
from ppl_topics.results.fold_in import in_parts, word_table

_PRIOR = 1, 1 / PRIOR_MEAN  # an exponential, as a gamma's shape and rate
_HYPERPARAMETERS = ("alpha", "sub_alpha", "eta")


@register(HPAM)
class HPAMKernel(Kernel):
    moves = ("walks", *_HYPERPARAMETERS)
    matches_topics = False

    def __init__(self, model: HPAM, corpus: Corpus, chain: Chain) -> None:
        check_size(corpus)
        self.rng, self.lengths, size = chain.rng, corpus.lengths, corpus.num_tokens
        self._learned = [name for name in _HYPERPARAMETERS if getattr(model, name) is None]
        self.choose(chain.moves)
        self._keeper = Keeper(lambda: self.values() | {"counts": packed(sparse.csr_matrix(self.state.counts))})
        alpha = np.full(1 + model.supers, model.alpha or 0.1)
        sub_alpha = np.full((model.supers, 1 + model.subs), model.sub_alpha or 0.1)
        self.state = s = Pachinko(alpha, sub_alpha, Documents.of(corpus.counts), self.rng)
        s.eta = model.eta or 0.05
        node = self.rng.integers(len(s.sizes), size=size)
        through = 1 + self.rng.integers(s.supers, size=size)
        if chain.start is not None:  # half of a document's tokens go to its cluster
            clusters = np.repeat(1 + chain.start.clusters(s.supers + s.subs, self.rng), self.lengths)
            node = np.where(self.rng.integers(2, size=size, dtype=bool), clusters, node)
            through = np.repeat(1 + chain.start.clusters(s.supers, self.rng), self.lengths)
        s.first_choice[:], s.second_choice[:] = np.where(node > s.supers, through, node), np.maximum(node - s.supers, 0)
        hpam_sweep.count_tokens(s)

    def choose(self, moves: tuple[str, ...] | None) -> None:
        self._moves = set(moves or self.moves) & {"walks", *self._learned}

    def sweep(self) -> None:
        s, tallies = self.state, self._tallies()
        if "walks" in self._moves:
            hpam_sweep.resample_walks(s)
        for name, (table, concentration, sizes) in tallies.items():
            if name in self._moves:
                tables = self._tally(table).tables(concentration.ravel(), self.rng).reshape(concentration.shape)
                logs = np.array(
                    [dirichlet.log_beta_sum(*row, self.rng) for row in zip(concentration.sum(1), sizes, strict=True)]
                )
                concentration[:] = dirichlet.draw_concentration(_PRIOR, tables, logs[:, None], self.rng)
        if "eta" in self._moves:
            s.eta = self._tally(s.counts).symmetric(s.eta, _PRIOR, len(s.counts), s.sizes, self.rng)

    def values(self) -> dict[str, Any]:
        return {name: np.array(getattr(self.state, name)) for name in _HYPERPARAMETERS}

    def log_joint(self) -> float:
        """log p(words in order, walks, the learned hyperparameters)."""
        s, values = self.state, self.values()
        value = self._tally(s.counts).log_rising(s.eta)
        value += dirichlet.log_normaliser(len(s.counts) * s.eta, s.sizes)
        for table, concentration, sizes in self._tallies().values():
            value += self._tally(table).log_rising(concentration.ravel())
            value += dirichlet.log_normaliser(concentration.sum(1, keepdims=True), sizes)
        return value + sum(dirichlet.log_gamma_density(values[name], *_PRIOR) for name in self._learned)

    def statistics(self) -> dict[str, Any]:
        return {"alpha": self.state.alpha.copy(), "eta": self.state.eta}

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        s = self.state
        onward = s.sub_alpha + s.from_super.reshape(-1, *s.sub_alpha.shape)
        weights = _proportions(dirichlet_draws(s.alpha + s.from_root, rng), dirichlet_draws(onward, rng))
        return {"topic_word": Dirichlets(s.counts.T, s.eta), "doc_topic": weights, "eta": s.eta}

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        s = self.state
        self._keeper.offer()
        topics = (s.counts.T + s.eta) / (s.sizes[:, None] + len(s.counts) * s.eta)
        return self.values() | {"topic_word": topics}

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        s, topics = self.state, means.pop("topic_word")
        saved = {"topics": np.ascontiguousarray(topics / topics.sum(1, keepdims=True)), "draws": self._keeper.draws()}
        saved |= {"from_root": s.from_root.sum(0), "from_super": s.from_super.sum(0).reshape(s.supers, -1)}
        return PachinkoInferencer(saved | means), means

    def saved(self) -> dict[str, Any]:
        s = self.state
        choices = {"first": s.first_choice, "second": s.second_choice, "random": s.random}
        return choices | self.values() | {"kept": self._keeper.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        s = self.state
        s.first_choice[:] = checkpoint.like(saved["first"], s.first_choice, 0, s.supers)
        s.second_choice[:] = checkpoint.like(saved["second"], s.second_choice, 0, s.subs)
        require(not s.second_choice[s.first_choice == 0].any(), "walks")
        for table in (s.counts, s.sizes, s.from_root, s.from_super):
            table[:] = 0
        hpam_sweep.count_tokens(s)
        _check_values(saved, s.supers, s.subs)
        s.alpha[:], s.sub_alpha[:], s.eta, s.random = (saved[name] for name in (*_HYPERPARAMETERS, "random"))
        self._keeper.restore(saved["kept"], lambda draw: _check_values(draw, s.supers, s.subs, len(s.counts)))

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        check_size(corpus)  # which no memory would cure
        nodes, walks = 1 + model.supers + model.subs, model.supers * (1 + model.subs)
        return needs(corpus, nodes, token=32, document_topic=20 * walks / nodes, word_topic=28)

    def _tallies(self) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Views of each table of choices (D, G·K), its concentrations (G, K) and its rows' sizes (G, D)."""
        s = self.state
        return {
            "alpha": (s.from_root, s.alpha[None], self.lengths[None]),
            "sub_alpha": (s.from_super, s.sub_alpha, s.from_root.T[1:]),
        }

    def _tally(self, table: np.ndarray) -> dirichlet.Tally:
        return dirichlet.Tally(table, table.shape[1], len(self.state.words))


def _check_values(values: dict[str, Any], supers: int, subs: int, vocab_size: int | None = None) -> None:
    for name, shape in zip(_HYPERPARAMETERS, [1 + supers, (supers, 1 + subs), ()], strict=True):
        checkpoint.concentration(values[name], np.empty(shape))
    if vocab_size is not None:
        unpacked(values["counts"], (vocab_size, 1 + supers + subs))


class PachinkoSample(Sample):
    """Fixed topics. With no sub-topics and no weight on the root's exit, this is LDA."""

    def __init__(self, topics: np.ndarray, alpha: np.ndarray, sub_alpha: np.ndarray) -> None:
        self.topics = topics
        self.state = s = Pachinko(alpha, sub_alpha, Documents.blank(topics.shape[1]), np.random.default_rng(0))
        s.learning, s.counts[:], s.sizes[:] = 0, np.maximum(topics.T, 1e-37), 1

    @classmethod
    def flat(cls, topics: np.ndarray, alpha: Any) -> Self:
        alpha = np.broadcast_to(alpha, len(topics))
        return cls(np.vstack([topics[:1], topics]), np.append(1e-300, alpha), np.ones((len(topics), 1)))

    def prior_proportions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        shapes = (np.broadcast_to(alpha, (count, *alpha.shape)) for alpha in (self.state.alpha, self.state.sub_alpha))
        return _proportions(*(dirichlet_draws(shape, rng) for shape in shapes))

    def begin(self, words: np.ndarray, particles: int, rng: np.random.Generator) -> list[np.ndarray]:
        s = self.state
        s.set_documents(Documents.copies(words, particles, len(s.counts)))
        s.stop[:], s.random = s.start, stream(rng)
        return [s.first_choice, s.second_choice, s.from_root, s.from_super]

    def reveal(self, count: int) -> np.ndarray:
        hpam_sweep.reveal(self.state, count, predicted := np.empty(len(self.state.start)))
        return predicted

    def sweep(self) -> None:
        hpam_sweep.resample_walks(self.state)


def _proportions(from_root: np.ndarray, from_super: np.ndarray) -> np.ndarray:
    walks = from_root[:, 1:, None] * from_super
    return np.hstack([from_root[:, :1], walks[:, :, 0], walks[:, :, 1:].sum(1)])


class PachinkoInferencer(Inferencer):
    """Topics are the root's, the super-topics and the sub-topics, in that order."""

    kind = "pachinko"

    def __init__(self, saved: dict[str, Any]) -> None:
        self.saved, self.topics = saved, [saved["topics"]]

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        weights = np.empty((len(corpus), len(self.topics[0])))
        fixed = self._table, *(np.array(self.saved[name], np.float64, order="C") for name in ("alpha", "sub_alpha"))
        in_parts(corpus.counts, lambda rows, *entries: fold_in(*entries, *fixed, weights[rows]), threads)
        return np.divide(weights, weights.sum(1, keepdims=True), out=weights)

    @cached_property
    def _table(self) -> np.ndarray:
        return word_table(self.topics[0])

    def samples(self) -> Iterator[Sample]:
        """The latest first."""
        for draw in reversed(self.saved["draws"]):
            topics = topic_means(unpacked(draw["counts"], self.topics[0].T.shape), draw["eta"])
            yield PachinkoSample(topics, draw["alpha"], draw["sub_alpha"])

    def graph(self, fit: Fit) -> nx.DiGraph:
        """Here a `count` is of tokens, since each takes its own walk."""
        from_root, from_super = self.saved["from_root"].tolist(), self.saved["from_super"]
        supers, subs, graph = len(from_super), from_super[:, 1:].sum(0).tolist(), nx.DiGraph()
        counts, exits = [sum(from_root), *from_root[1:], *subs], [from_root[0], *from_super[:, 0].tolist(), *subs]
        for node, (words, depth) in enumerate(zip(fit.top_words(), self.topic_notes([])["depth"], strict=True)):
            graph.add_node(node, words=" ".join(words), depth=depth, count=counts[node], exits=exits[node])
        for i, row in enumerate(from_super[:, 1:].tolist(), 1):
            graph.add_edge(0, i, count=from_root[i])
            graph.add_edges_from((i, j, {"count": count}) for j, count in enumerate(row, 1 + supers) if count)
        nx.set_node_attributes(graph, {node: name for (_, node), name in fit.names.items()}, "name")
        return graph

    def topic_notes(self, vocabulary: list[str]) -> dict[str, list[Any]]:
        supers, choices = self.saved["from_super"].shape
        return {"depth": [0, *[1] * supers, *[2] * (choices - 1)]}

    def state(self) -> dict[str, Any]:
        return self.saved

    @classmethod
    def from_state(cls, state: dict[str, Any], model: Any, vocabulary: list[str]) -> Self:
        shapes = (1 + model.supers,), (model.supers, 1 + model.subs)
        require(state["topics"].shape == (1 + model.supers + model.subs, len(vocabulary)), "topics")
        require((state["from_root"].shape, state["from_super"].shape) == shapes, "counts")
        _check_values(state, model.supers, model.subs)
        for draw in state["draws"]:
            _check_values(draw, model.supers, model.subs, len(vocabulary))
        return cls(state)
