"""GraphLDA's collapsed sampler. Each move is a compiled function of one `State`; `sampler.SWEEP` lists them."""

from ppl_topics.inference.kernels.graph_lda.inferencer import GraphInferencer
from ppl_topics.inference.kernels.graph_lda.kernel import GraphKernel

__all__ = ["GraphInferencer", "GraphKernel"]
