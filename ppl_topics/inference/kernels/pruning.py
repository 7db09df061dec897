"""Starting topics from an LDA sampler that begins with too many."""

import math

import numpy as np

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.simd import LANES, kernel, load, splat, total
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models.lda import LDA
from ppl_topics.models.seeded import MAX_TOPICS

_FIRST_SWEEPS, _ROUNDS, _ROUND_SWEEPS = 60, 12, 6  # so many rounds halve the topics
_MOST_SPARE = 100  # topics
_TWINS = 0.7  # Σ √(φ·φ′) over the words


def pruned(corpus: Corpus, width: int, chain: Chain) -> LDAKernel:
    """A sampler cannot move a topic from where it is wasted to where one is needed. So this one starts with too many,
    and in rounds loses those that the likelihood misses least. A start that says which topic is which has no spares."""
    free = type(chain.start) is WarmStart and chain.start.hints is None
    most = min(width + min(width, _MOST_SPARE), MAX_TOPICS) if free else width
    sampler = _swept(LDAKernel(LDA(most), corpus, chain), _FIRST_SWEEPS)
    if chain.start and chain.start.replicas:  # a consensus has already chosen among more topics
        return sampler
    rounds = math.ceil(_ROUNDS * math.log2(most / width)) or _ROUNDS
    for size in np.geomspace(most, width, rounds + 1)[1:].round().astype(int).tolist():
        if size < sampler.num_topics:
            _merge_twins(sampler, sampler.num_topics - size)
            kept = np.sort(np.where(sampler.topic_sizes, removal_costs(sampler), -np.inf).argsort()[-size:])
            smaller = LDAKernel(LDA(size), corpus, Chain(chain.rng, chain.workers))
            smaller.assign(np.searchsorted(kept, confined(sampler, kept)))
            smaller.alpha, smaller.eta, sampler = sampler.alpha[kept], sampler.eta, smaller
        _swept(sampler, _ROUND_SWEEPS)
    return sampler


def _merge_twins(sampler: LDAKernel, most: int) -> None:
    """Two copies of a topic in different documents would each seem to be needed, so up to `most` pairs become one."""
    size = sampler.num_topics
    roots = np.sqrt(sampler.word_topic[:, :size] / np.maximum(sampler.topic_sizes, 1), dtype=np.float32)
    with single_threaded():
        overlap = np.triu(roots.T @ roots, 1)
    pairs, into = np.argwhere(overlap > _TWINS), np.arange(size, dtype=np.uint16)
    for first, second in pairs[np.argsort(-overlap[tuple(pairs.T)])[:most]]:
        into[into == into[second]] = into[first]
    if len(pairs):
        sampler.assign(into[sampler.topics])


def confined(sampler: LDAKernel, kept: np.ndarray) -> np.ndarray:
    """The tokens' topics, with each one outside `kept` replaced by a draw from those of its document."""
    topics = sampler.topics.copy()
    lost = np.flatnonzero(~np.isin(topics, kept))
    documents, row = np.unique(np.searchsorted(np.cumsum(sampler.lengths), lost, "right"), return_inverse=True)
    ends = (sampler.doc_topic[documents][:, kept] + 0.1).ravel().cumsum()
    edges = np.concatenate([[0], ends[len(kept) - 1 :: len(kept)]])
    topics[lost] = kept[np.searchsorted(ends, sampler.rng.uniform(edges[row], edges[row + 1])) % len(kept)]
    return topics


def removal_costs(sampler: LDAKernel) -> np.ndarray:
    """(K,) the log likelihood that would be lost without each topic, if the others were only scaled up."""
    size, priors = sampler.num_topics, sampler.document_prior()
    sizes = sampler.topic_sizes + len(sampler.word_topic) * sampler.eta
    table = np.zeros(sampler.word_topic.shape, np.float32)
    table[:, :size] = (sampler.word_topic[:, :size] + sampler.eta) / sizes
    priors = np.broadcast_to(priors, sampler.doc_topic.shape)
    return _costs(sampler.lengths, sampler.words, sampler.topics, sampler.doc_topic, priors, table)[:size]


@kernel
def _costs(
    lengths: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, priors: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Σ over tokens of log(1 − θ_k) − log(1 − p_k), where p is a token's distribution over topics. A token has topic k
    with probability p_k, so the second sum is estimated from that topic's own tokens, with weights 1/p_k.
    The factors of 0.999 keep a document that has one topic from costing infinitely much."""
    width, token = table.shape[1], 0
    costs, weights = np.zeros(width), np.empty(width, np.float32)
    for d, length in enumerate(lengths):
        for k in range(width):
            weights[k] = doc_topic[d, k] + priors[d, k]
        mass = weights.sum()
        for k in range(width):
            share = 0.999 * weights[k] / mass
            costs[k] += length * (np.log1p(-share) if share > 0.01 else -share)
        for _ in range(length):
            word, topic, rate = np.int64(words[token]), topics[token], splat(0)
            for k in range(0, width, LANES):
                rate = rate + load(weights, k) * load(table, word * width + k)
            share = weights[topic] * table[word, topic] / total(rate)
            costs[topic] -= np.log1p(-0.999 * share) / share
            token += 1
    return costs


def _swept(sampler: LDAKernel, sweeps: int) -> LDAKernel:
    for _ in range(sweeps):
        sampler.sweep()
    return sampler
