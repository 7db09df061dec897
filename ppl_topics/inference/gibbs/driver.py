"""The Gibbs driver: chains, seeds, warm-up, thinning, progress and stopping, for every kernel."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ppl_topics.compute.workers import Workers
from ppl_topics.errors import InputError, one_of, whole
from ppl_topics.inference.engine import Engine, Job
from ppl_topics.inference.gibbs.kernel import Chain, Kernel, kernel_for
from ppl_topics.inference.schedule import Schedule
from ppl_topics.inference.warm_start import check_start, single_threaded, starting_point
from ppl_topics.results import Fit, match_topics

# Topics swap places within a chain only when they hold few tokens, which is also when matching them is cheap.
_MATCH_BELOW = 2_000_000  # K²·V


@dataclass(frozen=True)
class Gibbs(Engine):
    """Markov chain Monte Carlo by a model's hand-written kernel.

    sweeps: run exactly this many, warm-up included. Left out, warm-up lasts until the log joint levels off.
    warmup: sweeps before the first kept draw; by default half of them all.
    thin:   record statistics, and keep a draw, every `thin` sweeps.
    start:  "warm" (from clusters of documents, different for each chain) or "random".
    moves:  the names of the moves to run, for a kernel that has several; by default all of them.
    """

    sweeps: int | None = None
    _: KW_ONLY
    chains: int = 1
    warmup: int | None = None
    thin: int = 4
    start: Any = "warm"
    moves: Sequence[str] | str | None = None

    kind = "posterior draws"

    def __post_init__(self) -> None:
        most = np.inf if self.sweeps is None else whole("sweeps", self.sweeps) - 1
        if self.warmup is not None:
            whole("warmup", self.warmup, 0, most)
        whole("chains", self.chains)
        whole("thin", self.thin)
        check_start(self.start)
        if self.moves is not None:
            names = self.moves.replace(",", " ").split() if isinstance(self.moves, str) else self.moves
            if not isinstance(names, list | tuple | set | frozenset) or not names:
                raise InputError(f"moves must be a list with the name of at least one move, not {self.moves!r}")
            object.__setattr__(self, "moves", tuple(sorted(names, key=str)))

    def run(self, job: Job) -> Fit:
        return self.sample(job, kernel_for(job.model))

    def sample(self, job: Job, kernel: type[Kernel], **options: Any) -> Fit:
        """Run this kernel, whose constructor also gets the `options`."""
        if self.moves is not None and not kernel.moves:
            raise InputError(f"the kernel of {type(job.model).__name__} has no moves to choose among")
        moves = None if self.moves is None else tuple(one_of("each move", name, kernel.moves) for name in self.moves)
        schedule = Schedule(self.sweeps, 0.5, kernel.plateau, self.warmup)
        shared, *rngs = np.random.default_rng(job.seed).spawn(1 + self.chains)
        start = starting_point(self.start, job, shared)
        with ExitStack() as stack:
            # Whole chains are the better use of threads; what is left over works inside each chain.
            across = stack.enter_context(Workers(min(job.threads, self.chains)))
            within = [stack.enter_context(Workers(job.threads // across.count)) for _ in rngs]
            records = [
                _Record(kernel(job.model, job.corpus, Chain(rng, workers, start, moves), **options))
                for rng, workers in zip(rngs, within, strict=True)
            ]
            steps = schedule.steps(f"{type(job.model).__name__} by Gibbs", "sweep", job.progress)
            unrecorded = 0
            for step in stack.enter_context(closing(steps)):
                unrecorded += 1
                if ((schedule.total or 0) - step) % self.thin == 0:  # counted from the end, so the last is kept
                    across.map(lambda record, sweeps=unrecorded: record.advance(sweeps), records)  # type: ignore[misc]
                    for record in records:
                        record.note(step, job.seconds, schedule.finishing)
                    schedule.observe(np.mean([record.log_joints[-1] for record in records]) / job.corpus.num_tokens)
                    unrecorded = 0
            best = max(records, key=lambda record: np.mean(record.log_joints[-record.draws :]))
            inferencer, parameters = best.kernel.conclude({name: sum / best.draws for name, sum in best.sums.items()})
        trace = {name: np.array([record.trace[name] for record in records]) for name in best.trace}
        return self.result(job, inferencer, parameters, trace, schedule.step, schedule.levelled_off)


class _Record:
    """What is remembered of one chain: its statistics, and the sums of its kept draws."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.trace: defaultdict[str, list[Any]] = defaultdict(list)
        self.log_joints = self.trace["log_joint"]
        self.sums: dict[str, np.ndarray] = {}
        self.draws = 0

    def advance(self, sweeps: int) -> None:
        for _ in range(sweeps):
            self.kernel.sweep()
        self.log_joints.append(self.kernel.log_joint())

    def note(self, step: int, seconds: float, keep: bool) -> None:
        for name, value in (self.kernel.statistics() | {"step": step, "seconds": seconds, "kept": keep}).items():
            self.trace[name].append(np.array(value))
        if not keep:
            return
        draw = self.kernel.estimates()
        if self.draws and self.kernel.exchangeable and len(draw["topic_word"]) * draw["topic_word"].size < _MATCH_BELOW:
            with single_threaded():
                order = match_topics(self.sums["topic_word"], draw["topic_word"])
            draw |= {name: draw[name][order] for name in self.kernel.exchangeable}
        for name, value in draw.items():
            if self.draws:
                self.sums[name] += value
            else:
                self.sums[name] = np.array(value, np.float64)
        self.draws += 1
