"""NUTS's settings."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from ppl_topics.errors import share, whole
from ppl_topics.inference.engine import Job
from ppl_topics.inference.mcmc.driver import MCMC, Driver
from ppl_topics.inference.mcmc.kernel import Kernel
from ppl_topics.inference.mcmc.nuts_kernel import NUTSKernel, checked_density


@dataclass(frozen=True)
class NUTS(MCMC):
    """Hamiltonian Monte Carlo on all of a program's latent sites at once, for small corpora. Chains start at random.

    Args:
        draws: Kept in each chain.
        warmup: Iterations before those, in which the step size and the scales are tuned.
        chains: Independent runs.
        target_accept: Raise it if transitions diverge.
        max_tree_depth: An iteration takes at most 2 to this power gradients.
        draw_memory: As in `Gibbs`.
        jobs: As in `Gibbs`.

    Examples:
        >>> tiny = pt.Corpus.from_tokens([["tax", "cut", "tax"], ["war", "peace"]])
        >>> engine = pt.inference.NUTS(5, warmup=5, chains=1, max_tree_depth=2)
        >>> pt.fit(pt.models.LDA(2, alpha=1.0, eta=1.0), tiny, engine).run.kind
        'posterior draws'
    """

    draws: int = 300
    _: KW_ONLY
    warmup: int = 200
    chains: int = 2
    target_accept: float = 0.8
    max_tree_depth: int = 8
    draw_memory: float = 32
    jobs: int | None = None

    def __post_init__(self) -> None:
        whole("max_tree_depth", self.max_tree_depth, most=20)
        share("target_accept", self.target_accept)
        self.driver()

    def driver(self) -> Driver:
        sweeps = whole("warmup", self.warmup, 0) + whole("draws", self.draws)
        shared: dict[str, Any] = {name: getattr(self, name) for name in ("chains", "warmup", "draw_memory", "jobs")}
        return Driver(sweeps, thin=1, start="random", **shared)

    def kernel_options(self, job: Job) -> dict[str, Any]:
        tuning = {"target_accept_prob": self.target_accept, "max_tree_depth": self.max_tree_depth}
        return {"density": checked_density(job.model, job.corpus), "warmup": self.warmup, **tuning}

    def kernel_of(self, job: Job) -> type[Kernel]:
        return NUTSKernel
