"""Stochastic variational inference for any program."""

from ppl_topics.inference.svi import graph_lda
from ppl_topics.inference.svi.engine import SVI

__all__ = ["SVI", "graph_lda"]
