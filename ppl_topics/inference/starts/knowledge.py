"""Starting topics that grow from the words of a tree's concepts.

1. Each document is sorted under one concept, or under a cluster of documents that no concept's words mark.
2. LDA's sampler runs with a prior that favours a document's own concept and the spare topics. So a concept's topic
   learns what its documents have in common. One spare topic is expected in every document, and takes shared words.
3. An upper concept is made of its children. What has no parent is grouped under the layer's spare topics by LDA.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ppl_topics.compute.simd import padded_zeros
from ppl_topics.compute.workers import Workers
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.pgbn.start import distinctive, grouped, linked
from ppl_topics.inference.kernels.pruning import confined, removal_costs
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.starts.clusters import WarmStart, tf_idf
from ppl_topics.inference.starts.sampled import affordable
from ppl_topics.models.lda import LDA
from ppl_topics.models.seeded import MAX_TOPICS
from ppl_topics.taxonomy import TopicTree

_CLAIMED = 0.15  # a cluster is a concept's if it uses its words at this share of the highest rate in any
_TOO_FEW = 0.25
_ROUNDS = 4
_OWN_WORDS = 0.4  # the odds that a word of a document comes from its class, and not from the corpus at large
_ALPHA, _OTHER_CONCEPTS = 0.1, 1e-3
_SWEEPS = 80
_SURPLUS = 12  # topics
_BACKGROUND, _ROOM = 0.1, 3  # the last topic's α, for each token of a document, if so many topics are spare


class _Sorted(LDAKernel):
    priors: np.ndarray

    def document_prior(self) -> np.ndarray:
        return self.priors


def concept_topics(
    start: WarmStart, tree: TopicTree, widths: Sequence[int], rng: np.random.Generator, threads: int
) -> list[np.ndarray]:
    """Each layer's (K, K below) smoothed counts. A layer's concepts come first, and then its spare topics."""
    with Workers(threads) as workers:
        bottom, uses = _bottom_layer(affordable(start, rng), tree.members(0), widths[0], rng, workers)
        return [bottom, *concept_layers(uses, tree, widths, Chain(rng, workers))]


def _bottom_layer(
    start: WarmStart, members: np.ndarray, width: int, rng: np.random.Generator, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """The topics' (K, V) counts and the documents' (D, K). As in `pruning`, there are too many spare topics at first,
    so that a small subject finds one of its own and does not settle in a concept's."""
    corpus, concepts = start.corpus, len(members)
    most = min(width + _SURPLUS * (width > concepts), MAX_TOPICS)
    scores = class_scores(start, members, max(most - 1, concepts), rng)
    classes, nearest = scores.argmax(1), scores[:, :concepts].argmax(1)
    plausible = _plausible(corpus, members, nearest) | (width == concepts)
    sampler = _Sorted(LDA(most, _ALPHA), corpus, Chain(rng, workers))
    sampler.priors = padded_zeros(len(corpus), most)
    sampler.priors[:, :concepts], sampler.priors[:, concepts:most] = _OTHER_CONCEPTS, _ALPHA
    sampler.priors[plausible, nearest[plausible]] = _ALPHA
    if width - concepts >= _ROOM:
        sampler.priors[:, most - 1] += _BACKGROUND * corpus.lengths
    topics = classes.repeat(corpus.lengths)
    if most > concepts:  # half of the tokens start in spare topics: in those that are no class's, if there are any
        others = rng.integers(scores.shape[1] if scores.shape[1] < most else concepts, most, len(topics))
        stay = (plausible | (classes >= concepts)).repeat(corpus.lengths) & (rng.random(len(topics)) < 0.5)
        topics = np.where(stay, topics, others)
    sampler.assign(topics)
    averaged(sampler, _SWEEPS // 2)
    kept = np.arange(most)
    for size in reversed(range(width, most, 2)):
        kept = _without_cheapest(sampler, kept, concepts, size)
        averaged(sampler, 4)
    counts = averaged(sampler)
    for concept, weights in enumerate(members @ (counts / counts.sum(1, keepdims=True)).T):
        best = concepts + weights[kept[concepts:]].argmax() if width > concepts else concept
        if weights[kept[best]] > 2 * weights[kept[concept]]:  # its subject has settled in a spare topic
            kept[[concept, best]] = kept[[best, concept]]
    return counts[kept], sampler.doc_topic[:, kept]


def _plausible(corpus: Corpus, members: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """(D,) false for a document that has far fewer of its nearest concept's words than its length would lead one to
    expect. A few long ones of another kind would otherwise take the concept's topic over."""
    found = (corpus.counts @ members.T.astype(np.float32))[np.arange(len(corpus)), nearest]
    density = np.bincount(nearest, found) / np.bincount(nearest, corpus.lengths).clip(1)
    return found + 1 > _TOO_FEW * density[nearest] * corpus.lengths


def _without_cheapest(sampler: _Sorted, kept: np.ndarray, concepts: int, size: int) -> np.ndarray:
    """Empty and close the spare topics that are missed least, and return the `size` that are left."""
    priors = sampler.priors
    # Under the sampler's small α, a topic whose documents use no other would seem to cost nothing.
    sampler.priors = priors + (priors > 0) * (0.1 * sampler.lengths[:, None] / len(kept)).astype(np.float32)
    order = np.where(kept < concepts, np.inf, removal_costs(sampler)[kept]).argsort()
    priors[:, kept[order[:-size]]] = 0
    sampler.priors, kept = priors, np.sort(kept[order[-size:]])
    topics, lost = sampler.topics.copy(), ~np.isin(sampler.topics, kept)
    topics[lost] = confined(sampler, kept[concepts:])[lost]  # the sampler moves on what belongs to a concept
    sampler.assign(topics)
    return kept


def class_scores(start: WarmStart, members: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """(D, at most `width`) how well documents suit classes. The first are the concepts, with words `members` (C, V).

    Naive Bayes on TF-IDF, trained on the documents that use a concept's words and then on its own decisions.
    Each document is left out of its own class, or any that had one of the words would stay for good.
    """
    documents = tf_idf(start.corpus.counts, start.idf)
    marks = documents @ members.T.astype(np.float32)
    clusters = start.clusters(width, rng)[:, None] == np.arange(width)
    rates = clusters.T @ marks / (clusters.sum(0)[:, None] + 10)
    claims = np.where(clusters.any(0), (rates / rates.max(0).clip(1e-12)).max(1), 1)
    free = [cluster for cluster in claims.argsort()[: width - len(members)] if claims[cluster] < _CLAIMED]
    weights = np.hstack([marks * (marks == marks.max(1)[:, None]), clusters[:, free] & ~marks.any(1)[:, None]])
    overall, rows = np.asarray(documents.sum(0))[0] / documents.sum() + 1e-12, np.arange(len(weights))
    classes, weight, entries = weights.argmax(1), weights.max(1), documents.tocoo()
    for _ in range(_ROUNDS):
        words = documents.T @ ((classes[:, None] == np.arange(weights.shape[1])) * weight[:, None])
        odds = _OWN_WORDS / overall[:, None] / words.sum(0).clip(1e-12)
        scores, own = documents @ np.log1p(odds * words), (entries.col, classes[entries.row])
        others = (words[own] - weight[entries.row] * entries.data).clip(0)
        scores[rows, classes] = np.bincount(entries.row, entries.data * np.log1p(odds[own] * others), len(rows))
        classes, weight = scores.argmax(1), scores.any(1).astype(np.float32)
    return scores


def averaged(sampler: LDAKernel, sweeps: int = _SWEEPS) -> np.ndarray:
    """The topics' smoothed counts, averaged over the second half of so many sweeps."""
    total, taken = np.zeros((sampler.num_topics, len(sampler.word_topic))), range(sweeps - 1, sweeps // 2, -3)
    for sweep in range(sweeps):
        sampler.sweep()
        if sweep in taken:
            total += sampler.word_topic[:, : sampler.num_topics].T + sampler.eta
    return total / len(taken)


def concept_layers(uses: np.ndarray, tree: TopicTree, widths: Sequence[int], chain: Chain) -> Iterator[np.ndarray]:
    """Each upper layer's (K, K below) counts, from the documents' (D, K) in the bottom one. The spare topics are found
    as those of a model with no tree are, among the bottom topics that lie under none of the layer's concepts."""
    below = counts = distinctive(uses).astype(np.float32)
    sizes = np.ceil(np.log1p(uses, dtype=np.float32)).sum(0)  # a gamma belief network passes counts up by a logarithm
    under = np.eye(len(sizes), dtype=bool)  # for each topic of a layer, the bottom ones that the tree puts under it
    for parents, concepts, width in zip(tree.parents[1:], tree.widths[1:], widths[1:], strict=True):
        links = np.zeros((width, len(under)), bool)
        links[:, : len(parents)] = np.arange(width)[:, None] == parents
        orphans, under = ~links.any(0), links @ under
        factor, free = (links + orphans * (width == concepts) / width) * sizes + 0.05, ~under.any(0)
        found = counts @ under.T
        if width > concepts and counts[:, free].any():
            own, found[:, concepts:] = grouped(counts[:, free], width - concepts, chain)
            factor[concepts:, orphans] += own if below is counts else linked(found[:, concepts:], below[:, orphans])
        yield factor * (factor.sum(1).mean() / factor.sum(1))[:, None]  # or a small concept would be fitted loosely
        below, sizes = found, np.maximum(links @ sizes, found.sum(0))
