"""Scores that treat every model and engine alike."""

from ppl_topics.evaluation.held_out import perplexity
from ppl_topics.evaluation.labels import classification, clustering
from ppl_topics.evaluation.topics import coherence, diversity

__all__ = ["classification", "clustering", "coherence", "diversity", "perplexity"]
