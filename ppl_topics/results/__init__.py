"""What every engine returns, and how it is saved."""

from ppl_topics.results.fit import Fit, Run
from ppl_topics.results.inferencer import Inferencer
from ppl_topics.results.matching import match_topics

__all__ = ["Fit", "Inferencer", "Run", "match_topics"]
