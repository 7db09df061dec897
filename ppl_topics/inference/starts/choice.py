"""An engine's `start` setting."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ppl_topics.errors import one_of
from ppl_topics.inference.engine import Job
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models.seeded import Seeded


class Starter(ABC):
    """An engine whose result other engines can start from."""

    @abstractmethod
    def start(self, job: Job, rng: np.random.Generator) -> WarmStart: ...


#: The engines that `start` can name. Each adds itself.
NAMED: dict[str, type[Starter]] = {}


def check_start(start: Any) -> None:
    if not isinstance(start, Starter):
        one_of("start", start, ("warm", "random", *NAMED))


def starting_point(start: Any, job: Job, rng: np.random.Generator) -> WarmStart | None:
    """What an engine's `start` setting stands for. None is a random start."""
    start = NAMED[start]() if isinstance(start, str) and start in NAMED else start
    if isinstance(start, Starter):
        found = start.start(job, rng)
    elif start == "random":
        return None
    else:
        found = WarmStart(job.corpus, rng, job.model.topic_hints(job.corpus) if isinstance(job.model, Seeded) else None)
    job.control.start = found.stages
    return found
