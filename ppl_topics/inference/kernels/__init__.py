"""Gibbs kernels, and the parts that they share. Importing one registers it for its model."""

from ppl_topics.inference.kernels import derived, graph_lda, hlda, hpam, labeled_lda, lda, pgbn, slda

__all__ = ["derived", "graph_lda", "hlda", "hpam", "labeled_lda", "lda", "pgbn", "slda"]
