"""The MCMC driver: chains, seeds, warm-up, thinning, progress and stopping, for every kernel."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError, InputWarning, one_of, positive, whole
from ppl_topics.inference.engine import Engine, Job
from ppl_topics.inference.mcmc.chains import Chains, JoblibChains, Recipe
from ppl_topics.inference.mcmc.kernel import Kernel, concluded
from ppl_topics.inference.mcmc.recording import Plan, Record, trim
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.inference.runtime.schedule import Schedule
from ppl_topics.inference.starts.choice import Starter, check_start, resolved
from ppl_topics.results import Fit
from ppl_topics.results.convergence import ENOUGH
from ppl_topics.results.draws import Draws, fingerprint, size_of
from ppl_topics.results.quantities import DOCUMENTS, MOST_DRAWS, PREVALENCE, Quantities, Reported, checked_names, chosen
from ppl_topics.results.stability import stabilities

# Of the kept sweeps at most: for a model's `reported`; and for `until`, or where one more doubling should be enough.
_DOUBLINGS, _MOST_DOUBLINGS = 3, 5
# After a consensus the log joint still climbs, as common words gather, but the topics stay what they are.
_SETTLING = replace(Kernel.plateau, tolerance=0.03)
_MEMORY, _ASKED_MEMORY, _AMPLE = 32, 128, 4  # megabytes a chain


@dataclass(frozen=True, repr=False)
class Ending:
    """All that it takes to go on with a fit's chains. `total` is the sweep at which they were to end."""

    engine: Any
    kernel: type[Kernel]
    state: dict[str, Any]
    total: int | None


@dataclass(frozen=True)
class Driver:
    """How many chains run, for how long, and what is kept of them. `Gibbs` explains each setting."""

    sweeps: int | None = None
    _: KW_ONLY
    chains: int = 1
    warmup: int | None = None
    thin: int = 4
    start: Any = "auto"
    moves: Sequence[str] | str | None = None
    draw_memory: float | None = None
    jobs: int | None = None
    until: Sequence[str] | str | None = None
    effective_draws: int = ENOUGH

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
                object.__setattr__(self, setting, checked_names(setting, given))
        if self.moves == ():
            raise InputError("moves must be a list with the name of at least one move")
        if self.until and self.sweeps is not None:
            raise InputError("until chooses the number of sweeps, so leave sweeps out")

    def sample(
        self, engine: Engine, job: Job, kernel: type[Kernel], options: Callable[[Job], dict[str, Any]],
        earlier: dict[str, Any] | None = None,
    ) -> Fit:  # fmt: skip
        """Run this kernel, whose constructor also gets the `options`, on behalf of `engine`. `earlier` is the state of
        finished chains, with the schedule on which they are to go on."""
        start = resolved(self.start, job, self.sweeps)
        recipe = Recipe(job, kernel, self.chains, start, checked_moves(self.moves, kernel, job), options)
        schedule, control, plan = Schedule(self.sweeps, 0.5, kernel.plateau, self.warmup), job.control, None
        budget, size = self._budget(bool(earlier)), len(job.corpus)
        ample = 1e6 * _AMPLE if self.draw_memory is None and not (self.until or earlier) else budget

        def state(of: Callable[[Record], dict[str, Any]] = Record.saved) -> dict[str, Any]:
            return {"schedule": schedule.saved(), "plan": plan and vars(plan), "chains": [*map(of, chains.records)]}

        with ExitStack() as stack:
            with control.restoring():
                given = control.saved or earlier
                saved = None if given is None else list(given["chains"])
                chains = JoblibChains(recipe, saved, stack, self.jobs) if self.jobs else Chains(recipe, saved, stack)
                if given is not None:
                    schedule.restore(given["schedule"])
                    plan = _restored(given["plan"], size)
                    like(min(record.step for record in chains.records), 0, schedule.step, schedule.step)
            if chains.records[0].replicas and kernel.plateau is Kernel.plateau:
                schedule.plateau = _SETTLING
            if earlier:
                plan = self._stretched(plan, chains.records, schedule, ample)
            watched = self._watched(job, chains.records[0].kernel)
            control.begin(state)
            while not control.pause(state, schedule, schedule.step) and schedule.step != schedule.total:
                if budget and plan is None and schedule.search is not None and schedule.step >= schedule.search:
                    plan = Plan.within(budget, ample, chains.records[0].kernel, size, schedule.kept(self.thin))
                chains.advance(schedule, self.thin, plan)
                self._take_stock(chains.records, schedule, job.corpus.num_tokens, budget)
                if schedule.step == schedule.total and watched != []:
                    so_far = _fit(engine, job, chains.records, schedule, plan)
                    if job.processes.listed(int(self._needs_more(watched, so_far, schedule))).any():
                        schedule.double_finish(self.thin)
                        plan = self._stretched(plan, chains.records, schedule, ample)
            ending = None
            if job.processes.size == 1:
                with suppress(TypeError):  # a user's kernel may hold what cannot be kept
                    ending = Ending(engine, kernel, state(Record.state), schedule.total)
            fit = _fit(engine, job, chains.records, schedule, plan)
            with control.restoring():
                return replace(fit, ending=ending, stabilities=_stabilities(fit, job, chains.records, start))

    def _watched(self, job: Job, kernel: Kernel) -> list[str] | None:
        """None stands for everything."""
        traced = list(kernel.statistics())
        if self.until is None:
            return [name for name in getattr(job.model, "reported", ()) if name in traced and self.sweeps is None]
        drawn = list(kernel.draw(np.random.default_rng(0))) if self.until and self.draw_memory != 0 else []
        known = [*traced, *drawn, *[PREVALENCE] * ("doc_topic" in drawn), "log_joint"]
        return chosen("until", self.until, dict.fromkeys(name for name in known if name != "log_likelihood"))

    def _needs_more(self, names: list[str] | None, fit: Fit, schedule: Schedule) -> bool:
        """Whether more sweeps are wanted and may help. Chains that plainly disagree get one more chance."""
        documents = 0 if names and fit.trace.keys() >= set(names) else DOCUMENTS
        reported = self.until is None and Reported.suits(fit)
        quantities = Reported(fit) if reported else Quantities.of(fit, documents=documents)
        table = quantities.table(names and [n for n in names if n in quantities.series], self.effective_draws)
        poor = table[table.state != "reliable"].sort_values("ess")
        apart = self.chains > 1 and schedule.doublings and (poor.state == "disagree").any()
        hopeless = apart or (poor.state == "not aligned").all()
        within_reach = (poor.ess >= self.effective_draws / 2).all()
        if not hopeless and schedule.doublings < (_MOST_DOUBLINGS if self.until or within_reach else _DOUBLINGS):
            return True
        if len(poor):
            worst = poor.iloc[0]
            fault = "cannot be aligned across the chains"
            if worst.state != "not aligned":
                fault = (
                    f"has only {worst.ess:.0f} effective draws of the {self.effective_draws} that are wanted"
                    if worst.ess < self.effective_draws
                    else "has not mixed"
                ) + f", with an R-hat of {worst.r_hat:.2f}"
                if len(sizes := quantities.mixing(worst.quantity)["ess"]) > 1:
                    enough = f"{np.sum(sizes >= self.effective_draws):,} of its {len(sizes):,} entries have enough"
                    fault += f" ({enough}, and the median is {np.nanmedian(sizes):.0f})"
            message = f"after {schedule.step:,} sweeps, some of {worst.quantity!r} {fault}, so its intervals are rough"
            warnings.warn(f"{message}; pt.diagnose(fit) says what to do next", InputWarning, stacklevel=2)
        return False

    def _stretched(self, plan: Plan | None, records: list[Record], schedule: Schedule, ample: float) -> Plan | None:
        """The plan for a finish that has grown. Stored draws that it has no room for are dropped."""
        if plan is None:
            return None
        each = max((size_of(draw) for record in records for draw in record.stored.values()), default=ample)
        plan = plan.stretched(schedule.kept(self.thin), schedule.step, min(int(ample / each / 1.05), MOST_DRAWS))
        for record in records:
            record.stored = {step: draw for step, draw in record.stored.items() if step in plan.steps}
        return plan

    def _take_stock(self, records: list[Record], schedule: Schedule, tokens: int, budget: float) -> None:
        steps = [record.step for record in records]
        schedule.step = min(steps)
        if schedule.step != max(steps) or schedule.step not in schedule.recorded(self.thin):
            return
        if schedule.total is None:
            objective = np.mean([record.trace["log_joint"] for record in records], 0) / tokens
            schedule.observe(records[0].trace["step"], objective)
        elif schedule.step in records[0].stored or self.jobs:
            trim(records, budget)

    def _budget(self, extended: bool) -> float:
        usual = _ASKED_MEMORY if self.until or extended else _MEMORY
        return 1e6 * (usual if self.draw_memory is None else self.draw_memory)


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


def _stabilities(fit: Fit, job: Job, records: list[Record], start: Any) -> np.ndarray | None:
    """Against the other chains, or for a single one against the replicas of its start."""
    best, topics = _best(records), fit.inferencer.topics[0]
    apart = not isinstance(start, Starter) or start.independent
    others = [record.sums.get("topic_word") for record in records if record is not best and apart]
    runs = [each.sum(0) if each.ndim == 3 else each for each in others if each is not None] or best.replicas
    return stabilities(topics, runs, column_sums(job.corpus.counts)[1]) if runs and len(topics) > 1 else None


def _best(records: list[Record]) -> Record:
    return max(records, key=lambda record: np.mean(record.trace["log_joint"][-record.kept :]))


def _fit(engine: Engine, job: Job, records: list[Record], schedule: Schedule, plan: Plan | None) -> Fit:
    """A fit that was cut short holds what all its chains have; if they kept no draw yet, their present state."""
    for record in records:
        if not record.trace:
            record.note(job.seconds, keep=False)
        if not record.kept:
            record.keep()
    best = _best(records)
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
