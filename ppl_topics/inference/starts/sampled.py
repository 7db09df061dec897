"""Starting topics for any number of layers, from short runs of the samplers."""

import numpy as np

from ppl_topics.compute.workers import Workers
from ppl_topics.inference.kernels.pgbn import PGBNKernel
from ppl_topics.inference.kernels.pgbn.start import upper_layers
from ppl_topics.inference.kernels.pruning import confined, pruned, removal_costs
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models import PGBN

_SWEEPS = 130
_LARGEST_SHARE = 0.03  # of the tokens, or three times the mean share if that is more
_CHEAP = 0.01  # nats a token
_MOST_TOKENS = 2_000_000  # a sample this large gives topics good enough to start from


def affordable(start: WarmStart, rng: np.random.Generator) -> WarmStart:
    """The start itself, or that of a sample of its documents if they are many."""
    corpus = start.corpus
    if corpus.num_tokens <= _MOST_TOKENS:
        return start
    order = rng.permutation(np.flatnonzero(~corpus.empty))
    return start.subset(order[: 1 + np.searchsorted(np.cumsum(corpus.lengths[order]), _MOST_TOKENS)])


def stacked_topics(start: WarmStart, widths: list[int], rng: np.random.Generator, threads: int) -> list[np.ndarray]:
    """Each layer's (K, K below) smoothed counts, from LDA alone. That is enough for a guide that passes counts."""
    with Workers(threads) as workers:
        bottom = pruned(start.corpus, widths[0], chain := Chain(rng, workers, start))
        above = upper_layers(bottom.doc_topic[:, : widths[0]], widths, chain)
        return [bottom.word_topic[:, : widths[0]].T + bottom.eta, *(links for links, _ in above)]


def layered_topics(
    start: WarmStart, widths: list[int], rng: np.random.Generator, threads: int, background: float = 0
) -> list[np.ndarray]:
    """Each layer's (K, K below) Dirichlet concentrations, averaged over the end of a short run of PGBN's sampler."""
    with Workers(threads) as workers:
        kernel, draws = PGBNKernel(PGBN(widths, background=background), start.corpus, Chain(rng, workers, start)), 0
        if len(widths) > 1:
            _split_largest(kernel, rng)
        means = [np.zeros_like(layer) for layer in kernel.concentrations()]
        for sweep in range(1, _SWEEPS + 1):
            kernel.sweep()
            if sweep > _SWEEPS / 5 and sweep % 4 == 0:
                draws += 1
                for mean, layer in zip(means, kernel.concentrations(), strict=True):
                    mean += (layer - mean) / draws
    return means


def _split_largest(kernel: PGBNKernel, rng: np.random.Generator) -> None:
    """The words that all documents use gather in one topic, which then outweighs the subject of many a document and
    every parent. So a very large topic is halved, by documents, while there is another that would hardly be missed."""
    words, links = kernel.words, kernel.factors[0]
    costs, tokens = removal_costs(words) / len(words.topics), len(words.topics)
    limit, sizes = tokens * max(_LARGEST_SHARE, 3 / words.num_topics), words.topic_sizes
    cheap = [k for k in (costs / (sizes + 1)).argsort() if costs[k] < _CHEAP and sizes[k] < limit]
    spare = cheap[: (sizes // limit).astype(int).sum()]
    topics = confined(words, np.setdiff1d(np.arange(words.num_topics), spare))
    for topic in spare:
        largest, half = np.bincount(topics).argmax(), np.repeat(rng.random(len(words.lengths)) < 0.5, words.lengths)
        topics[(topics == largest) & half] = topic
        links[:, topic] = links[:, largest] = links[:, largest] / 2
    links /= links.sum(1, keepdims=True)
    words.assign(topics)
    kernel.resample_weights()
