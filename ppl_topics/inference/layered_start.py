"""Starting topics for a layered model, from the LDA sampler on each layer in turn."""

from collections.abc import Iterator, Sequence

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.inference.gibbs.kernel import Chain
from ppl_topics.inference.gibbs.lda import LDAKernel
from ppl_topics.inference.warm_start import WarmStart
from ppl_topics.models import LDA

_BOTTOM_SWEEPS, _UPPER_SWEEPS = 200, 60


def stacked_samplers(corpus: Corpus, widths: Sequence[int], chain: Chain) -> Iterator[LDAKernel]:
    """A burnt-in sampler for each layer. Each one above the words models the layer below as a corpus whose words are
    that layer's topics. Counts are passed up through a logarithm, as they are in a gamma belief network."""
    for layer, width in enumerate(widths):
        sampler = LDAKernel(LDA(width), corpus, chain)
        for _ in range(_UPPER_SWEEPS if layer else _BOTTOM_SWEEPS):
            sampler.sweep()
        yield sampler
        corpus = Corpus.from_counts(np.ceil(np.log1p(sampler.doc_topic[:, :width], dtype="f")), map(str, range(width)))
        chain = Chain(chain.rng, chain.workers, WarmStart(corpus, chain.rng))
