"""Generative programs and their guides, and the parts to write new ones from."""

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.lda import LDA
from ppl_topics.models.parts.likelihoods import SparseMultinomial, SparsePoisson
from ppl_topics.models.simulation import simulate

__all__ = ["LDA", "Batch", "Shape", "SparseMultinomial", "SparsePoisson", "TopicModel", "simulate"]
