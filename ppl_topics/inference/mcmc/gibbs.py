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

    Args:
        sweeps: Run exactly this many, warm-up included. Left out, warm-up lasts until the log joint levels off.
        chains: How many independent chains; by default one. The fit's topics are the best one's.
        warmup: Sweeps before the first kept draw; by default half of them all.
        thin: Record statistics, and keep a draw, every so many sweeps; by default 4.
        start: "consensus" (the topics that short runs agree on; see `Consensus`), "warm" (clusters of documents, which
            is quicker), "anchors" or "random". "auto" is a consensus, but warm with under 10,000 tokens or 150 sweeps,
            over 300 topics, or seed words or labels that place the topics.
        moves: The names of the moves to run, for a kernel that has several; by default all of them.
        draw_memory: The megabytes of whole draws that each chain may keep for diagnostics and intervals. Left out, it
            keeps as many as fit in 4, but at least 25 if 32 allow.
        jobs: Run the chains as this many of joblib's jobs (-1 for all that its backend has), and not on threads.
        until: Names of sites, or "all". The kept sweeps are doubled, up to five times, until each of their entries has
            an R-hat of at most 1.05 and `effective_draws`. A warning says if they have not. It raises the default
            `draw_memory` to 128. Left out with `sweeps`, it is the model's `reported`, such as `dmr`'s differences in
            prevalence; the fourth and fifth doublings are then made only if they should be enough.
        effective_draws: How many `until` asks for; by default 100.
        kernel: A kernel of your own, in place of the one that is registered for the model.

    Examples:
        >>> pt.fit("lda", test, pt.inference.Gibbs(20, chains=2), num_topics=3).run.steps
        20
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
