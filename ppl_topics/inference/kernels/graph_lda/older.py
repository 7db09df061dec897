"""Checkpoints from the releases whose default anchor was the leaf, and whose layers had a fixed limit."""

import copy
from typing import Any

from ppl_topics.inference.runtime.checkpoint import FORMAT, Checkpoint, digest
from ppl_topics.models import GraphLDA
from ppl_topics.results import storage


def older_marks(checkpoint: Any) -> dict[str, Any]:
    """What tells the fit of such a checkpoint from others; nothing for any other checkpoint, or for none."""
    if checkpoint is None:
        return {}
    checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
    if checkpoint.overwrite or not checkpoint.file.exists():
        return {}
    marks = storage.read(checkpoint.file, FORMAT).get("identity")
    return marks if isinstance(marks, dict) and "the model's max_width" not in marks else {}


def with_saved_anchor(model: Any, checkpoint: Any) -> Any:
    """The call that began such a fit goes on with it, at the anchor that it had, however often it is stopped."""
    if not isinstance(model, GraphLDA) or not (marks := older_marks(checkpoint)):
        return model
    model = copy.deepcopy(model)
    model.unmarked = ["max_width"]
    if not model.anchor_given and marks.get("the model's anchor") == {"digest": digest("leaf")}:
        model.anchor = "leaf"
    return model
