"""Starting states. These are searches, not Markov moves, and no draw is kept from them.

A graph is first found on a part of the documents, since a small corpus mixes better; the rest then join it.
"""

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.graph_lda import flat_start
from ppl_topics.inference.kernels.graph_lda.inferencer import placer_of
from ppl_topics.inference.kernels.graph_lda.sampler import Sampler, moves_for
from ppl_topics.inference.kernels.graph_lda.state import Documents, State
from ppl_topics.inference.kernels.graph_lda.topics import count_documents
from ppl_topics.inference.kernels.samples import topic_means
from ppl_topics.models.graph_lda import GraphLDA
from ppl_topics.models.parts.concepts import EXIT, FREE, WHOLE_PATH

_PART = 1000  # documents, or as many as hold `_TOKENS`
_TOKENS = 250_000
_FLAT_TOPICS, _MOST_FLAT_TOPICS = 24, 128
_RESTARTS, _EFFORT = 3, 20_000_000  # at most; fewer where they would pass this many tokens times topics
_SETTLING = 4  # sweeps of the levels of the documents that join
_ANNEALING = {8: 30, 12: 30, 18: 20, 30: 15, 60: 10, 120: 5}  # tokens of each document: sweeps


def _labels(model: GraphLDA, corpus: Corpus) -> np.ndarray | None:
    labels = model.encode_labels(corpus)
    return None if labels is None else model.slots().relabel(labels)


def blank(model: GraphLDA, corpus: Corpus, rng: np.random.Generator) -> Sampler:
    """With no document placed, for a saved state to be put into."""
    return Sampler(model, Documents.of(corpus.counts), _labels(model, corpus), rng)


def started(model: GraphLDA, corpus: Corpus, rng: np.random.Generator, flat: bool = True) -> Sampler:
    """From flat topics if `flat`, no document is labelled and the graph may grow; otherwise by annealing."""
    labels = _labels(model, corpus)
    labelled = np.zeros(len(corpus), bool) if labels is None else labels[:, 0] != FREE
    rows = np.lexsort((rng.random(len(corpus)), ~labelled, corpus.empty))
    rows = np.sort(rows[: max(_PART, np.searchsorted(np.cumsum(corpus.lengths[rows]), _TOKENS))])
    some = corpus[rows]
    if flat and not labelled.any() and not model.frozen:
        count = int(np.clip(sum(model.widths or ()), _FLAT_TOPICS, _MOST_FLAT_TOPICS))
        restarts = np.clip(_EFFORT // (count * some.num_tokens), 1, _RESTARTS)
        part = max((_from_flat_topics(model, some, count, rng) for _ in range(restarts)), key=Sampler.log_joint)
    else:
        part = _annealed(model, some, None if labels is None else labels[rows], rng)

    sampler = Sampler(model, Documents.of(corpus.counts), labels, rng)
    s = sampler.state
    sampler.set_hyperparameters(part.hyperparameters())
    if len(rows) < len(corpus):
        _place_on(part.state, sampler, corpus)
    own = (rows[:, None] * s.paths + np.arange(s.paths)).ravel()
    s.path[own], s.tau[own] = part.state.path, part.state.tau
    s.cells[:-1][np.isin(sampler.documents.owners, rows)] = part.state.cells[:-1]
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


def _from_flat_topics(model: GraphLDA, corpus: Corpus, count: int, rng: np.random.Generator) -> Sampler:
    sampler = Sampler(model, Documents.of(corpus.counts), None, rng)
    topics, owners = flat_start.flat_topics(corpus, count, rng), sampler.documents.owners
    sampler.load(*flat_start.layered(topics, owners, len(corpus), sampler.slots, model.paths, model.anchor == "leaf"))
    sampler.run(moves_for(model), 20)
    return sampler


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
