"""What every engine returns, and how it is saved."""

from ppl_topics.results.alignment import match_topics
from ppl_topics.results.fit import Fit, Run
from ppl_topics.results.inferencer import Inferencer

__all__ = ["Fit", "Inferencer", "Run", "match_topics"]
