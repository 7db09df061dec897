"""Starting states. These are searches, and no draw is kept from them.

    by default        a tree of document clusters, or for a corpus of few topics those in layers, if that is likelier
    start="random"    the root alone, and the sampler's own moves on more and more documents
    with labels       the given graph, and the moves on more and more of each document's tokens

All but the tree are found on a part of the documents, since a small corpus mixes better; the rest then join.
"""

from functools import partial
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.graph_lda import flat_start
from ppl_topics.inference.kernels.graph_lda.inferencer import placer_of
from ppl_topics.inference.kernels.graph_lda.reroute import reroute
from ppl_topics.inference.kernels.graph_lda.sampler import Move, Sampler, moves_for
from ppl_topics.inference.kernels.graph_lda.state import Documents, State
from ppl_topics.inference.kernels.graph_lda.topics import count_documents
from ppl_topics.inference.kernels.graph_lda.tree_start import tree_paths
from ppl_topics.inference.kernels.samples import topic_means
from ppl_topics.models.graph_lda import GraphLDA
from ppl_topics.models.parts.concepts import EXIT, FREE, WHOLE_PATH

_PART = 1000  # documents, or as many as hold `_TOKENS`
_TOKENS = 250_000
_FLAT_TOPICS, _MOST_FLAT_TOPICS = 24, 128
_FEW = 0.75  # of those
_RESTARTS, _EFFORT = 3, 20_000_000  # at most; fewer where they would pass this many tokens times topics
_SETTLING = 4  # sweeps of the levels of the documents that join
_TREE_SETTLING = 15  # the same for a tree, whose levels start at random
_FIRST, _STAGE = 25, 25  # the fewest documents that start at the root, and the sweeps before their number doubles
_EARLY, _RUNS = 250, 6  # documents in the stages that are run several times, and those times
_RUN_TOKENS = 1_000_000  # fewer times where they would pass this
_LOOSE_ETA = 0.15
_REROUTES = 500  # attempts in each of those sweeps, at most
_ANNEALING = {8: 30, 12: 30, 18: 20, 30: 15, 60: 10, 120: 5}  # tokens of each document: sweeps


def _labels(model: GraphLDA, corpus: Corpus) -> np.ndarray | None:
    labels = model.encode_labels(corpus)
    return None if labels is None else model.slots().relabel(labels)


def blank(model: GraphLDA, corpus: Corpus, rng: np.random.Generator) -> Sampler:
    """With no document placed, for a saved state to be put into."""
    return Sampler(model, Documents.of(corpus.counts), _labels(model, corpus), rng)


def started(model: GraphLDA, corpus: Corpus, rng: np.random.Generator, warm: bool = True) -> Sampler:
    labels = _labels(model, corpus)
    labelled = np.zeros(len(corpus), bool) if labels is None else labels[:, 0] != FREE
    shuffled = np.lexsort((rng.random(len(corpus)), ~labelled, corpus.empty))
    shuffled = shuffled[: max(_PART, np.searchsorted(np.cumsum(corpus.lengths[shuffled]), _TOKENS))]
    rows = np.sort(shuffled)
    if labelled.any() or model.frozen:
        part = _annealed(model, corpus[rows], None if labels is None else labels[rows], rng)
        return _joined(part, rows, corpus, labels)
    if not warm:
        return _joined(*_grown(model, corpus, shuffled, rng), corpus, labels)
    tree, flat = _from_tree(model, corpus, rng), _from_few_topics(model, corpus[rows], rng)
    return tree if flat is None else max(tree, _joined(flat, rows, corpus, labels), key=Sampler.log_joint)


def _joined(part: Sampler, rows: np.ndarray, corpus: Corpus, labels: np.ndarray | None) -> Sampler:
    """The whole corpus, of which `part` holds these rows."""
    sampler = Sampler(part.model, Documents.of(corpus.counts), labels, part.rng)
    s, owners = sampler.state, part.documents.owners
    sampler.set_hyperparameters(part.hyperparameters())
    if len(rows) < len(corpus):
        _place_on(part.state, sampler, corpus)
    own = (rows[:, None] * s.paths + np.arange(s.paths)).ravel()
    s.path[own], s.tau[own] = part.state.path, part.state.tau
    s.cells[(s.start[rows] - part.state.start)[owners] + np.arange(len(owners))] = part.state.cells[:-1]
    sampler.load(s.path, s.cells[:-1])
    return sampler


def _place_on(part: State, sampler: Sampler, corpus: Corpus) -> None:
    """Place every document on the part's graph, held fixed: one that entered at the root would blur it."""
    s, nodes, counts = sampler.state, np.flatnonzero(part.permanent | (part.visits > 0)), part.topics()
    _, paths, taus = placer_of(part, nodes, topic_means(counts[:, nodes], part.eta)).place(corpus.counts)
    s.path[:], s.tau[:] = np.append(nodes, EXIT)[paths].reshape(s.path.shape), taus.ravel()
    narrowed = sampler.along_given_edges(s.labels)
    given = narrowed[:, 0] == WHOLE_PATH
    s.path[given, :-1] = narrowed[given, 1 : s.depth + 2]
    s.length[:], s.learning = (s.path != EXIT).sum(1) - 1, 0
    s.cells[:-1] = sampler.random_cells()
    s.set_topics(counts)
    count_documents(s)
    sampler.run(moves_for(sampler.model, ["levels", "tau"]), _SETTLING)
    s.learning = 1


def _from_few_topics(model: GraphLDA, corpus: Corpus, rng: np.random.Generator) -> Sampler | None:
    """Flat topics in layers, if the corpus has clearly fewer than LDA is offered, and the moves add few nodes to them.
    Otherwise they are arbitrary cuts through finer subjects, whose shares say nothing of which is above which."""
    count, best = int(np.clip(sum(model.widths or ()), _FLAT_TOPICS, _MOST_FLAT_TOPICS)), None
    for _ in range(np.clip(_EFFORT // (count * corpus.num_tokens), 1, _RESTARTS)):
        topics = flat_start.flat_topics(corpus, count, rng)
        if topics.max() >= _FEW * count:
            break
        sampler = Sampler(model, Documents.of(corpus.counts), None, rng)
        layout = len(corpus), sampler.slots, model.paths, model.anchor == "leaf"
        sampler.load(*flat_start.layered(topics, sampler.documents.owners, *layout))
        sampler.run(moves_for(model), 20)
        if np.count_nonzero(sampler.state.visits) < min(_FEW * count, 1.5 * (topics.max() + 2)):
            best = max(best or sampler, sampler, key=Sampler.log_joint)
    return best


def _from_tree(model: GraphLDA, corpus: Corpus, rng: np.random.Generator) -> Sampler:
    sampler = Sampler(model, Documents.of(corpus.counts), None, rng)
    sampler.load(tree_paths(corpus, sampler.slots, rng).repeat(model.paths, 0))
    sampler.run(moves_for(model, ["levels", "tau", "alpha", "beta", "eta", "gamma"]), _TREE_SETTLING)
    return sampler


def _grown(model: GraphLDA, corpus: Corpus, rows: np.ndarray, rng: np.random.Generator) -> tuple[Sampler, np.ndarray]:
    """These documents enter at the root, a few and then more. They enter whole, since only many tokens tell a parent
    from its child. The early stages are cheap and decide the most, so they are run in several orders and the best goes
    on. Also returns the rows in its order."""
    sizes = [len(rows)]
    while sizes[0] >= 2 * _FIRST:
        sizes.insert(0, sizes[0] // 2)
    early = [size for size in sizes if size <= max(_EARLY, len(rows) // 4)]

    def grow(sampler: Any, order: np.ndarray, sizes: list[int]) -> tuple[Sampler, np.ndarray]:
        for size in sizes:
            sampler = _stage(model, Documents.of(corpus.counts[order[:size]]), sampler, rng)
        return sampler, order

    runs = np.clip(_RUN_TOKENS // corpus.lengths[rows[: early[-1]]].sum(), 1, _RUNS)
    orders = (np.append(rng.permutation(rows[: early[-1]]), rows[early[-1] :]) for _ in range(runs))
    best = max((grow(None, order, early) for order in orders), key=lambda run: run[0].log_joint())
    sampler, order = grow(*best, sizes[len(early) :])
    sampler.state.eta = model.eta or sampler.state.eta
    sampler.run(_rerouting(model, len(rows)), _STAGE)
    return sampler, order


def _stage(model: GraphLDA, documents: Documents, earlier: Sampler | None, rng: np.random.Generator) -> Sampler:
    """Add to the `earlier` documents, and sweep with η held high: a small η locks a word to its first node."""
    sampler = Sampler(model, documents, None, rng)
    s = sampler.state
    if earlier is not None:
        for name in ("path", "tau", "cells"):
            values = getattr(earlier.state, name)
            getattr(s, name)[: len(values)] = values
        sampler.set_hyperparameters(earlier.hyperparameters())
    s.eta = max(s.eta, _LOOSE_ETA)
    sampler.load(s.path, s.cells[:-1])
    sampler.insert()
    sampler.run([(name, move) for name, move in _rerouting(model, len(documents)) if name != "eta"], _STAGE)
    return sampler


def _rerouting(model: GraphLDA, size: int) -> list[tuple[str, Move]]:
    """A sweep of `size` documents, most of which goes to `reroute`. An attempt costs in proportion to the size."""
    tries = min(4 * size, _REROUTES, _REROUTES * _PART // (2 * size))
    return [*moves_for(model), ("reroute", partial(reroute, tries=tries))]


def _annealed(model: GraphLDA, corpus: Corpus, labels: np.ndarray | None, rng: np.random.Generator) -> Sampler:
    """Sweep on a few of each document's tokens, and then on more. Labelled documents keep to the given edges
    meanwhile, so that a named node learns the words of the documents below it."""
    everything, moves = Documents.of(corpus.counts), moves_for(model)
    owners, earlier = everything.owners, None
    rank = np.empty(len(owners), np.int64)
    rank[np.lexsort((rng.random(len(owners)), owners))] = np.arange(len(owners)) - everything.offsets[owners]
    stages = {size: sweeps for size, sweeps in _ANNEALING.items() if size < corpus.lengths.max()}
    for size, sweeps in (stages | {len(owners): 20}).items():
        offsets = np.concatenate([[0], np.minimum(corpus.lengths, size).cumsum()])
        sampler = Sampler(model, Documents(offsets, everything.words[rank < size], everything.vocab_size), labels, rng)
        s = sampler.state
        if earlier is None:
            s.labels = sampler.along_given_edges(s.labels)
            sampler.load(s.path)
            sampler.insert()
        else:
            s.labels, s.tau = earlier.state.labels, earlier.state.tau
            sampler.set_hyperparameters(earlier.hyperparameters())
            sampler.load(earlier.state.path)
            sampler.run(moves_for(model, ["levels"]), 3)
        sampler.run(moves, sweeps)
        earlier = sampler
    return sampler
