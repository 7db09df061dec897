"""Merging, splitting and dropping topics, and going on with other documents or words.

Each operation reads the documents under the old topics, edits that `Outline`, and hands it to the fit's own engine as
its start. So none of them knows the model.
"""

from ppl_topics.curation.editing import drop, merge, split
from ppl_topics.curation.updating import refit, update

__all__ = ["drop", "merge", "refit", "split", "update"]
