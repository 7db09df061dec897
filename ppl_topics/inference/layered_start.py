"""Starting topics for every layer of a model, from a few sweeps of the LDA sampler on each layer in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.inference.gibbs.kernel import Chain
from ppl_topics.inference.gibbs.lda import LDAKernel
from ppl_topics.inference.warm_start import WarmStart
from ppl_topics.models import LDA

SWEEPS = 60
_TOPICS_PER_COMMON = 25


@dataclass(frozen=True)
class Layer:
    topics: np.ndarray  # (K, K below) Dirichlet concentrations: average counts plus the prior
    documents: np.ndarray  # (D, K) counts


def layers_above(documents: np.ndarray, widths: Sequence[int], rng: np.random.Generator) -> list[Layer]:
    """Each layer models the one below as a corpus whose words are that layer's topics. Counts are passed up through
    a logarithm, as they are in a gamma belief network."""
    layers = []
    for width in widths:
        corpus = Corpus.from_counts(np.ceil(np.log1p(documents)), map(str, range(documents.shape[1])))
        layers.append(_sample(LDAKernel(LDA(width), corpus, Chain(rng, start=WarmStart(corpus, rng)))))
        documents = layers[-1].documents
    return layers


def bottom_layer(corpus: Corpus, width: int, chain: Chain) -> tuple[LDAKernel, Layer]:
    """Words that are as common everywhere as in their document's cluster start in topics of their own. The sampler
    would take hundreds of sweeps to clear them out of the other topics."""
    kernel, common = LDAKernel(LDA(width), corpus, Chain(chain.rng, chain.workers)), width // _TOPICS_PER_COMMON
    assert chain.start is not None
    clusters, words = (
        np.repeat(chain.start.clusters(width - common, chain.rng), corpus.lengths),
        kernel.words[: corpus.num_tokens],
    )
    topics = np.where(chain.rng.random(len(words)) < 0.7, clusters, kernel.topics)
    if common:
        counts = np.zeros((width - common, len(corpus.vocabulary)))
        np.add.at(counts, (clusters, words), 1)
        ratio = (counts.sum(0) / counts.sum())[words] * counts.sum(1)[clusters] / counts[clusters, words]
        topics = np.where(
            chain.rng.random(len(words)) < ratio, width - 1 - chain.rng.integers(common, size=len(words)), topics
        )
    kernel.assign(topics)
    return kernel, _sample(kernel)


def _sample(kernel: LDAKernel) -> Layer:
    width, kept = kernel.num_topics, SWEEPS // 3
    topics = np.zeros((len(kernel.word_topic), width))
    for sweep in range(SWEEPS):
        kernel.sweep()
        if sweep >= SWEEPS - kept:
            topics += kernel.word_topic[:, :width]
    return Layer(topics.T / kept + kernel.eta, kernel.doc_topic[:, :width])
