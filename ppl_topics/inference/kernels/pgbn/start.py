"""Starting layers for a gamma belief network, from the LDA sampler."""

from collections.abc import Iterator, Sequence

import numpy as np

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.pruning import pruned
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models.lda import LDA

_DAMPING = 0.75  # the power of a count that is passed up, so that long documents do not decide alone
_COMMON = 4  # how sharply a topic that is in more documents than most is played down, and left to the background
_WIDE, _SWEEPS = 50, 40  # a wider layer has topics to spare, and needs no pruning


def upper_layers(uses: np.ndarray, widths: Sequence[int], chain: Chain) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """From the documents' (D, K) counts in the bottom layer: each upper layer's (K, K below) smoothed links, and the
    documents' (D, K) counts in it.

    Every layer is an LDA whose words are the bottom topics. One that modelled the layer next below would have a few
    tokens a document to go on. Layers are then linked by the documents that they share.
    """
    counts, below = distinctive(uses), None
    for width in widths[1:]:
        links, found = grouped(counts, width, chain)
        yield (links if below is None else linked(found, below)) + 0.05, found
        below = found


def distinctive(uses: np.ndarray) -> np.ndarray:
    """The documents' (D, K) counts of topics, as far as they tell what a document is about."""
    rarity = np.log((len(uses) + 2) / (np.count_nonzero(uses, 0) + 1), dtype=np.float32)
    weights = np.minimum(rarity / np.median(rarity), 1) ** _COMMON
    counts = np.floor((weights * uses) ** _DAMPING + 0.3)
    return counts if counts.any() else uses


def grouped(counts: np.ndarray, width: int, chain: Chain) -> tuple[np.ndarray, np.ndarray]:
    """LDA with K topics as its words: its (width, K) and (D, width) counts."""
    corpus = Corpus.from_counts(counts, map(str, range(counts.shape[1])))
    own = Chain(chain.rng, chain.workers, WarmStart(corpus, chain.rng))
    sampler = pruned(corpus, width, own) if width <= _WIDE else LDAKernel(LDA(width), corpus, own)
    for _ in range(_SWEEPS * (width > _WIDE)):
        sampler.sweep()
    return sampler.word_topic[:, :width].T, sampler.doc_topic[:, :width].astype(np.float32)


def linked(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """(K, K below) from the documents' counts in two layers. A document counts most if it has one parent."""
    with single_threaded():
        return np.square((above + 0.01) / (above + 0.01).sum(1, keepdims=True)).T @ below


def common_part(factor: np.ndarray) -> np.ndarray:
    """A first background: the children that most rows of a (K, K below) matrix have."""
    common = np.quantile(factor, 0.25, axis=0) + 0.01 / factor.shape[1]
    return common / common.sum()
