"""Engines. Each takes a model and a corpus, and returns a `Fit`."""

from ppl_topics.inference.anchors import AnchorWords, edit_anchors
from ppl_topics.inference.engine import Engine
from ppl_topics.inference.gibbs import Gibbs
from ppl_topics.inference.hybrid import Hybrid
from ppl_topics.inference.svi import SVI

__all__ = ["SVI", "AnchorWords", "Engine", "Gibbs", "Hybrid", "edit_anchors"]
