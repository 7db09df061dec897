"""How the topics' prevalence differs between documents, with intervals."""

from ppl_topics.effects.regression import Regression, estimate_effects

__all__ = ["Regression", "estimate_effects"]
