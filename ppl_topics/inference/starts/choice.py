"""An engine's `start` setting."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ppl_topics.errors import one_of
from ppl_topics.inference.engine import Job
from ppl_topics.inference.runtime import limits
from ppl_topics.inference.starts import embeddings
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models.seeded import Seeded

_LEAST_TOKENS, _LEAST_SWEEPS, _MOST_TOPICS = 10_000, 150, 300  # for a consensus that nobody asked for


class Starter(ABC):
    """An engine whose result other engines can start from."""

    #: Whether each chain finds its topics by itself, so that their agreement is evidence.
    independent = False

    @abstractmethod
    def start(self, job: Job, rng: np.random.Generator) -> WarmStart: ...


#: The engines that `start` can name. Each adds itself.
NAMED: dict[str, type[Starter]] = {}
PLAIN = "auto", "warm", "random"


def check_start(start: Any) -> None:
    if not isinstance(start, Starter):
        one_of("start", start, (*PLAIN, *NAMED))


def hints_of(job: Job) -> np.ndarray | None:
    return job.model.topic_hints(job.corpus) if isinstance(job.model, Seeded) else None


def resolved(start: Any, job: Job, sweeps: int | None = None) -> Starter | str:
    """A `Starter`, "warm" or "random", for an engine's `start` setting in a run of so many `sweeps`."""
    if start == "auto":
        start = "consensus" if _worth_agreeing(job, sweeps) else "warm"
    return NAMED[start]() if isinstance(start, str) and start in NAMED else start


def starting_point(start: Any, job: Job, rng: np.random.Generator) -> WarmStart | None:
    """What an engine's `start` setting stands for. None is a random start."""
    start = resolved(start, job)
    if isinstance(start, Starter):
        found = start.start(job, rng)
    elif start == "random":
        return None
    else:
        found = (embeddings.EmbeddingStart if embeddings.suits(job) else WarmStart)(job.corpus, rng, hints_of(job))
    job.control.start = found.stages
    return found


def _worth_agreeing(job: Job, sweeps: int | None) -> bool:
    """A consensus should cost no more than the fit. In a tiny corpus the chain itself moves between sets of topics."""
    long = job.corpus.num_tokens >= _LEAST_TOKENS and (sweeps is None or sweeps >= _LEAST_SWEEPS)
    return (
        long and 1 < limits.widths(job.model)[0] <= _MOST_TOPICS and not embeddings.suits(job) and hints_of(job) is None
    )
