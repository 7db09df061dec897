"""The upward-downward Gibbs sampler of the Poisson gamma belief network."""

from ppl_topics.inference.kernels.pgbn.inferencer import PGBNInferencer
from ppl_topics.inference.kernels.pgbn.kernel import PGBNKernel

__all__ = ["PGBNInferencer", "PGBNKernel"]
