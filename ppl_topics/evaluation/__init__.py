"""Scores that treat every model and engine alike."""

from ppl_topics.evaluation.held_out import perplexity
from ppl_topics.evaluation.labels import classification, clustering, prediction
from ppl_topics.evaluation.likelihood import empirical_likelihood, left_to_right
from ppl_topics.evaluation.topics import coherence, diversity

__all__ = [
    "classification",
    "clustering",
    "coherence",
    "diversity",
    "empirical_likelihood",
    "left_to_right",
    "perplexity",
    "prediction",
]
