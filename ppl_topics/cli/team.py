"""The command line under `torchrun`. All its processes share a `fit`, and only the first prints and writes."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppl_topics.compute.processes import ProcessGroup


def is_shared() -> bool:
    """Schedulers set WORLD_SIZE too, for tasks that have nothing to do with each other."""
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def rank() -> int:
    return int(os.environ["RANK"]) if is_shared() else 0


def processes() -> "ProcessGroup":
    from ppl_topics.compute.processes import ALONE, join

    return join() if is_shared() else ALONE
