"""Starting states. These are searches, not Markov moves, and no draw is kept from them.

A graph is first found on a part of the documents, since a small corpus mixes better; the rest are then inserted.
"""

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.inference.gibbs.graph_lda import flat_start
from ppl_topics.inference.gibbs.graph_lda.sampler import Sampler, moves_for
from ppl_topics.inference.gibbs.graph_lda.state import Documents
from ppl_topics.models.graph_lda import GraphLDA
from ppl_topics.models.parts.concepts import FREE

_PART = 1000  # documents, or as many as hold `_TOKENS`
_TOKENS = 250_000
_FLAT_TOPICS, _MOST_FLAT_TOPICS = 24, 128
_ANNEALING = {8: 30, 12: 30, 18: 20, 30: 15, 60: 10, 120: 5}  # tokens of each document: sweeps


def started(model: GraphLDA, corpus: Corpus, rng: np.random.Generator, flat: bool = True) -> Sampler:
    """From flat topics if `flat` and there are no named nodes to respect; otherwise from the root, or the labels."""
    labels = model.encode_labels(corpus)
    labels = None if labels is None else model.slots().relabel(labels)
    labelled = np.zeros(len(corpus), bool) if labels is None else labels[:, 0] != FREE
    rows = np.lexsort((rng.random(len(corpus)), ~labelled, corpus.empty))
    rows = np.sort(rows[: max(_PART, np.searchsorted(np.cumsum(corpus.lengths[rows]), _TOKENS))])
    if flat and not labelled.any() and not model.frozen:
        part = _from_flat_topics(model, corpus[rows], rng)
    else:
        part = _annealed(model, corpus[rows], None if labels is None else labels[rows], rng)

    sampler = Sampler(model, Documents.of(corpus.counts), labels, rng)
    cells, own = sampler.random_cells(), (rows[:, None] * model.paths + np.arange(model.paths)).ravel()
    cells[np.isin(sampler.documents.owners, rows)] = part.state.cells[:-1]
    _go_on(sampler, part, own, cells)
    sampler.insert()
    return sampler


def _go_on(sampler: Sampler, earlier: Sampler, own: np.ndarray | slice, cells: np.ndarray | None) -> None:
    s = sampler.state
    s.path[own], s.tau[own] = earlier.state.path, earlier.state.tau
    s.set_active(earlier.state.active)
    sampler.set_hyperparameters(earlier.hyperparameters())
    sampler.load(s.path, cells, earlier.state.edges()[0])


def _from_flat_topics(model: GraphLDA, corpus: Corpus, rng: np.random.Generator) -> Sampler:
    sampler = Sampler(model, Documents.of(corpus.counts), None, rng)
    count = int(np.clip(sum(model.widths or ()), _FLAT_TOPICS, _MOST_FLAT_TOPICS))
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
            s.labels = earlier.state.labels
            _go_on(sampler, earlier, slice(None), None)
            sampler.run(moves_for(model, ["levels"]), 3)
        sampler.run(moves, sweeps)
        earlier = sampler
    return sampler
