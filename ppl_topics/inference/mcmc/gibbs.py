"""Gibbs's settings."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from ppl_topics.errors import InputError
from ppl_topics.inference.engine import Job
from ppl_topics.inference.mcmc.driver import MCMC, Driver
from ppl_topics.inference.mcmc.kernel import Kernel, kernel_for
from ppl_topics.inference.runtime import limits


@dataclass(frozen=True)
class Gibbs(Driver, MCMC):
    """Markov chain Monte Carlo by a model's hand-written kernel, or else by one derived from its program.

    sweeps: run exactly this many, warm-up included. Left out, warm-up lasts until the log joint levels off.
    warmup: sweeps before the first kept draw; by default half of them all.
    thin:   record statistics, and keep a draw, every `thin` sweeps.
    start:  "consensus" (the topics that short runs agree on; see `Consensus`), "warm" (clusters of documents, which is
            quicker), "anchors" or "random". "auto" is a consensus, but warm with under 10,000 tokens or 150 sweeps,
            over 300 topics, or seed words or labels that place the topics.
    moves:  the names of the moves to run, for a kernel that has several; by default all of them.
    draw_memory: the megabytes of whole draws that each chain may keep for diagnostics and intervals. Left out,
            it keeps as many as fit in 4, but at least 25 if 32 allow.
    jobs:   run the chains as this many of joblib's jobs (-1 for all that its backend has), and not on threads.
    until:  names of sites, or "all". The kept sweeps are doubled, up to five times, until each of their entries has
            an R-hat of at most 1.05 and `effective_draws`. A warning says if they have not. It raises the default
            `draw_memory` to 128. Left out with `sweeps`, it is the model's `reported`, with up to three doublings.
    kernel: a kernel of your own, in place of the one that is registered for the model.
    """

    _: KW_ONLY
    kernel: type[Kernel] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel is not None and not (isinstance(self.kernel, type) and issubclass(self.kernel, Kernel)):
            raise InputError(f"kernel must be a subclass of inference.Kernel, not {self.kernel!r}")

    def driver(self) -> Driver:
        return self

    def kernel_of(self, job: Job) -> type[Kernel]:
        return self.kernel or kernel_for(job.model)

    def kernel_options(self, job: Job) -> dict[str, Any]:
        return self.kernel_of(job).options(job.model, job.corpus)

    def parts(self, job: Job) -> list[Any]:
        return [*super().parts(job), self.kernel_of(job)]

    def spreads(self, job: Job) -> bool:
        return vars(self.kernel_of(job)).get("spreads", False) and not self.jobs

    def memory(self, job: Job) -> limits.Needs:
        needs = self.kernel_of(job).memory(job.model, job.corpus)
        return {
            f"{remedy}, or fewer chains" if self.chains > 1 else remedy: self.chains * n for remedy, n in needs.items()
        }
