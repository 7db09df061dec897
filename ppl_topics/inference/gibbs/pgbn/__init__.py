"""The upward-downward Gibbs sampler of the Poisson gamma belief network."""

from ppl_topics.inference.gibbs.pgbn.inferencer import PGBNInferencer
from ppl_topics.inference.gibbs.pgbn.kernel import PGBNKernel

__all__ = ["PGBNInferencer", "PGBNKernel"]
