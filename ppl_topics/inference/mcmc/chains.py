"""The chains of one fit: how each is made, and how they are moved on, by threads here or by joblib elsewhere."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppl_topics.compute.workers import Workers
from ppl_topics.errors import InputError
from ppl_topics.inference.engine import Job
from ppl_topics.inference.mcmc.attributes import Attributes
from ppl_topics.inference.mcmc.kernel import Chain, Kernel
from ppl_topics.inference.mcmc.recording import Plan, Record
from ppl_topics.inference.runtime.control import RunControl
from ppl_topics.inference.runtime.schedule import Schedule
from ppl_topics.inference.starts.choice import starting_point
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models.base import Shape
from ppl_topics.tracing.axes import Axes, site_axes
from ppl_topics.tracing.relabelling import Rule, site_rules

_SWEEPS_AT_ONCE = 4  # by threads
_LEG_SECONDS, _LEG_GROWTH = 20, 1.5  # by joblib, for which a leg costs the chains' journey there and back


@dataclass(frozen=True)
class Recipe:
    """All that it takes to make any one chain, in any process. `options` gives the kernel's further arguments."""

    job: Job
    kernel: type[Kernel]
    chains: int
    start: Any
    moves: tuple[str, ...] | None
    options: Callable[[Job], dict[str, Any]]

    def record(self, index: int, workers: Workers, saved: dict[str, Any] | None) -> Record:
        job, rngs = self.job, np.random.default_rng(self.job.seed).spawn(2 + self.chains)
        ours = self.kernel.__module__.startswith("ppl_topics.")
        chain = Chain(
            rngs[1 + index],
            workers,
            self._start if not saved else None if ours else self._restart,
            self.moves,
            saved is not None,
            job.processes,
        )
        keeper = kernel = self.kernel(job.model, job.corpus, chain, **self._options)
        # A subclass of one of our kernels may have more state than the `saved` that it inherits knows of.
        if not ours and self.kernel.saved.__module__.startswith("ppl_topics."):
            given = job.model, chain, workers, chain.start, *self._options.values()
            keeper = Attributes(kernel, job.corpus, *given)  # type: ignore[assignment]
        axes = (lambda: self._axes) if kernel.matches_topics and job.model.interchangeable else None
        record = Record(kernel, keeper, [chain.rng, rngs[-1].spawn(self.chains)[index]], axes)
        if saved is not None:
            record.restore(saved)
        elif chain.start is not None:
            record.replicas = chain.start.replicas
        return record

    @property
    def at_once(self) -> int:
        """Whole chains are the better use of threads, but exchanges between processes must come in one order."""
        return 1 if self.job.processes.size > 1 else min(self.job.threads, self.chains)

    @property
    def threads_each(self) -> int:
        return self.job.threads // self.at_once

    @cached_property
    def _start(self) -> WarmStart | None:
        return starting_point(self.start, self.job, np.random.default_rng(self.job.seed).spawn(1)[0])

    @cached_property
    def _restart(self) -> WarmStart | None:
        """A quick one, for a kernel whose state is about to be replaced."""
        start = "random" if self.start == "random" else "warm"
        return starting_point(start, self.job, np.random.default_rng(self.job.seed).spawn(1)[0])

    @cached_property
    def _options(self) -> dict[str, Any]:
        return self.options(self.job)

    @cached_property
    def _axes(self) -> tuple[Axes, dict[str, Rule]]:
        model, shape = self.job.model, Shape.of(self.job.corpus)
        axes = site_axes(model, shape)
        return axes, site_rules(model, shape, axes)


class Chains:
    """On threads, which last as long as the `stack`."""

    def __init__(self, recipe: Recipe, saved: list[Any] | None, stack: ExitStack) -> None:
        self.recipe, self.control = recipe, recipe.job.control
        self._across = stack.enter_context(Workers(recipe.at_once))
        self._within = [stack.enter_context(Workers(recipe.threads_each)) for _ in range(recipe.chains)]
        self.records = self._made(self._first() if saved is None else saved)

    def advance(self, schedule: Schedule, thin: int, plan: Plan | None) -> None:
        """Some way, but past no sweep at which the schedule or the plan may change. A pause can leave chains apart."""
        until, control = schedule.next_stop(thin, 1), self.control
        until = min(until, schedule.step + (1 if self.recipe.job.processes.size > 1 else _SWEEPS_AT_ONCE))
        self._across.map(
            lambda record: (
                control.stops_alone
                or record.advance(until, schedule, thin, plan, lambda: control.seconds, control.wants_pause)
            ),
            self.records,
        )

    def _first(self) -> list[Any]:
        return [None] * self.recipe.chains

    def _made(self, saved: list[Any]) -> list[Record]:
        return [self.recipe.record(i, *pair) for i, pair in enumerate(zip(self._within, saved, strict=True))]


class JoblibChains(Chains):
    """Each leg of each chain is a task that starts from the chain's saved state, so a worker holds nothing."""

    def __init__(self, recipe: Recipe, saved: list[Any] | None, stack: ExitStack, jobs: int) -> None:
        self._jobs, self._sweeps = jobs, 16
        super().__init__(recipe, saved, stack)

    def advance(self, schedule: Schedule, thin: int, plan: Plan | None) -> None:
        step, began = schedule.step, time.perf_counter()
        # Where a run may level off must not depend on the clock.
        sweeps = self._sweeps if schedule.total else max(schedule.plateau.least, int(_LEG_GROWTH * step)) - step
        saved, done = [record.saved() for record in self.records], None
        with self.control.impatient():
            if not self.control.stopping:
                done = self._run(saved, schedule.next_stop(thin, sweeps), schedule, thin, plan)
        if done is not None:
            self._sweeps = int(np.clip(sweeps * _LEG_SECONDS / (time.perf_counter() - began), 1, 16 * sweeps))
            self.records = self._made(done)

    def _first(self) -> list[Any]:
        return self._run([None] * self.recipe.chains)

    def _run(self, saved: list[Any], *leg: Any) -> list[Any]:
        from joblib import Parallel, delayed

        job = replace(self.recipe.job, control=RunControl())
        recipe, seconds = replace(self.recipe, job=job), self.control.seconds
        tasks = (delayed(_leg)(recipe, index, state, seconds, *leg) for index, state in enumerate(saved))
        return list(Parallel(self._jobs, mmap_mode="c")(tasks))


def _leg(recipe: Recipe, index: int, saved: dict[str, Any] | None, seconds: float, *leg: Any) -> dict[str, Any]:
    began = time.perf_counter()
    with Workers(recipe.threads_each) as workers:
        record = recipe.record(index, workers, saved)
        if leg:
            record.advance(*leg, lambda: seconds + time.perf_counter() - began)  # type: ignore[call-arg]
    try:
        return record.saved()
    except TypeError as error:
        raise InputError(f"this kernel's chains cannot be sent to other processes: {error}") from error
