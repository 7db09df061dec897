"""The MCMC driver: chains, seeds, warm-up, thinning, progress and stopping, for every kernel."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ppl_topics.errors import InputError, InputWarning, one_of, positive, whole
from ppl_topics.inference.engine import Engine, Job
from ppl_topics.inference.mcmc.chains import Chains, JoblibChains, Recipe
from ppl_topics.inference.mcmc.kernel import Kernel, concluded
from ppl_topics.inference.mcmc.recording import Plan, Record, trim
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.inference.runtime.schedule import Schedule
from ppl_topics.inference.starts.choice import check_start
from ppl_topics.results import Fit
from ppl_topics.results.draws import Draws, fingerprint

_MOST_DOUBLINGS = 3  # of the kept sweeps, in search of effective draws


@dataclass(frozen=True)
class Driver:
    """How many chains run, for how long, and what is kept of them. `Gibbs` explains each setting."""

    sweeps: int | None = None
    _: KW_ONLY
    chains: int = 1
    warmup: int | None = None
    thin: int = 4
    start: Any = "warm"
    moves: Sequence[str] | str | None = None
    draw_memory: float | None = None
    jobs: int | None = None
    until: Sequence[str] | str | None = None
    effective_draws: int = 100

    def __post_init__(self) -> None:
        most = np.inf if self.sweeps is None else whole("sweeps", self.sweeps) - 1
        if self.warmup is not None:
            whole("warmup", self.warmup, 0, most)
        whole("chains", self.chains)
        whole("thin", self.thin)
        whole("effective_draws", self.effective_draws)
        if self.jobs not in (None, -1):
            whole("jobs", self.jobs)
        if self.draw_memory not in (None, 0):
            positive("draw_memory", self.draw_memory)
        check_start(self.start)
        for setting in ("moves", "until"):
            if (given := getattr(self, setting)) is not None:
                names = given.replace(",", " ").split() if isinstance(given, str) else given
                if not isinstance(names, list | tuple | set | frozenset) or (setting == "moves" and not names):
                    raise InputError(
                        f"{setting} must be a list with the name of at least one move or site, not {given!r}"
                    )
                object.__setattr__(self, setting, tuple(sorted(names, key=str)))
        if self.until and self.sweeps is not None:
            raise InputError("until chooses the number of sweeps, so leave sweeps out")

    def sample(self, engine: Engine, job: Job, kernel: type[Kernel], options: Callable[[Job], dict[str, Any]]) -> Fit:
        """Run this kernel, whose constructor also gets the `options`, on behalf of `engine`."""
        recipe = Recipe(job, kernel, self.chains, self.start, checked_moves(self.moves, kernel, job), options)
        schedule, control, plan = Schedule(self.sweeps, 0.5, kernel.plateau, self.warmup), job.control, None
        budget, size = self._budget, len(job.corpus)
        ample = 4e6 if self.draw_memory is None else budget

        def state() -> dict[str, Any]:
            records = [record.saved() for record in chains.records]
            return {"schedule": schedule.saved(), "plan": plan and vars(plan), "chains": records}

        with ExitStack() as stack:
            with control.restoring():
                saved = None if control.saved is None else list(control.saved["chains"])
                chains = JoblibChains(recipe, saved, stack, self.jobs) if self.jobs else Chains(recipe, saved, stack)
                if control.saved is not None:
                    schedule.restore(control.saved["schedule"])
                    plan = _restored(control.saved["plan"], size)
                    like(min(record.step for record in chains.records), 0, schedule.step, schedule.step)
            watched = self._watched(job, chains.records[0].kernel)
            control.begin(state)
            while not control.pause(state, schedule, schedule.step) and schedule.step != schedule.total:
                if budget and plan is None and schedule.search is not None and schedule.step >= schedule.search:
                    plan = Plan.within(budget, ample, chains.records[0].kernel, size, schedule.kept(self.thin))
                chains.advance(schedule, self.thin, plan)
                self._take_stock(chains.records, schedule, job.corpus.num_tokens)
                if schedule.step == schedule.total and self._needs_more(watched, chains.records, schedule):
                    schedule.double_finish(self.thin)
                    plan = plan and plan.stretched(schedule.kept(self.thin))
                    for record in chains.records:
                        record.stored = {n: draw for n, draw in record.stored.items() if plan and n in plan.steps}
            return _fit(engine, job, chains.records, schedule, plan)

    def _watched(self, job: Job, kernel: Kernel) -> list[str]:
        traced = kernel.statistics()
        if self.until is None:
            return [name for name in getattr(job.model, "reported", ()) if name in traced and self.sweeps is None]
        return [one_of("each name in until", name, traced) for name in self.until]

    def _needs_more(self, names: list[str], records: list[Record], schedule: Schedule) -> bool:
        """Chains number their topics apart, so each is measured on its own and the results are added."""
        each = [record.effective_draws(names) for record in records]
        few = {name: size for name in names if (size := sum(sizes[name] for sizes in each)) < self.effective_draws}
        if few and schedule.doublings == _MOST_DOUBLINGS:
            name = min(few, key=few.__getitem__)
            message = (
                f"after {schedule.step:,} sweeps, some of {name!r} has only {few[name]:.0f} effective draws of the "
                f"{self.effective_draws} that are wanted, so its intervals are rough; give Gibbs more sweeps or chains"
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        return bool(few) and schedule.doublings < _MOST_DOUBLINGS

    def _take_stock(self, records: list[Record], schedule: Schedule, tokens: int) -> None:
        steps = [record.step for record in records]
        schedule.step = min(steps)
        if schedule.step != max(steps) or schedule.step not in schedule.recorded(self.thin):
            return
        if schedule.total is None:
            objective = np.mean([record.trace["log_joint"] for record in records], 0) / tokens
            schedule.observe(records[0].trace["step"], objective)
        elif schedule.step in records[0].stored or self.jobs:
            trim(records, self._budget)

    @property
    def _budget(self) -> float:
        return 1e6 * (32 if self.draw_memory is None else self.draw_memory)


class MCMC(Engine):
    """An engine that hands a kernel to the driver."""

    kind = "posterior draws"
    unit = "sweep"

    @abstractmethod
    def driver(self) -> Driver: ...

    @abstractmethod
    def kernel_of(self, job: Job) -> type[Kernel]: ...

    def kernel_options(self, job: Job) -> dict[str, Any]:
        """Further arguments of the kernel's constructor, which the chains of one process share."""
        return {}

    def run(self, job: Job) -> Fit:
        return self.driver().sample(self, job, self.kernel_of(job), self.kernel_options)


def _restored(saved: dict[str, Any] | None, size: int) -> Plan | None:
    if saved is None:
        return None
    documents = like(saved["documents"], np.empty(max(len(saved["documents"]), 1), np.int64), 0, size - 1)
    return Plan(list(saved["steps"]), list(saved["local"]), documents)


def _fit(engine: Engine, job: Job, records: list[Record], schedule: Schedule, plan: Plan | None) -> Fit:
    """A fit that was cut short holds what all its chains have; if they kept no draw yet, their present state."""
    for record in records:
        if not record.trace:
            record.note(job.seconds, keep=False)
        if not record.kept:
            record.keep()
    best = max(records, key=lambda record: np.mean(record.trace["log_joint"][-record.kept :]))
    with job.control.restoring():
        inferencer, parameters = concluded(best.kernel, job, best.means())
    common = min(len(record.trace["step"]) for record in records)
    trace = {name: np.array([record.trace[name][:common] for record in records]) for name in best.trace}
    fit = engine.result(job, inferencer, parameters, trace, schedule.step, schedule.levelled_off)
    steps = [step for step in best.stored if all(step in record.stored for record in records)]
    if plan is None or not steps:
        return fit
    stored = [[record.stored[step] for step in steps] for record in records]
    return replace(fit, draws=Draws(plan.local, plan.documents, fingerprint(job.corpus.counts), steps, stored))


def checked_moves(names: Any, kernel: type[Kernel], job: Job) -> tuple[str, ...] | None:
    if names is not None and not kernel.moves:
        raise InputError(f"the kernel of {type(job.model).__name__} has no moves to choose among")
    return None if names is None else tuple(one_of("each move", name, kernel.moves) for name in names)
