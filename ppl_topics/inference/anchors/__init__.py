"""Anchor words: topics by the method of moments, from which words occur together."""

from ppl_topics.inference.anchors.editing import edit_anchors
from ppl_topics.inference.anchors.engine import AnchorWords

__all__ = ["AnchorWords", "edit_anchors"]
