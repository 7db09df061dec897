"""One chain of any sampler, moved by hand."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ppl_topics.compute.workers import Workers
from ppl_topics.errors import InputError, whole
from ppl_topics.inference.engine import Job
from ppl_topics.inference.mcmc.chains import Recipe
from ppl_topics.inference.mcmc.driver import MCMC, checked_moves
from ppl_topics.inference.mcmc.gibbs import Gibbs
from ppl_topics.inference.mcmc.kernel import Kernel, concluded
from ppl_topics.inference.runtime.schedule import Schedule
from ppl_topics.inference.starts.choice import resolved
from ppl_topics.results import Fit
from ppl_topics.results.draws import sampled


class Stepper:
    """A sampler's chain that you advance by hand: the first that `pt.fit` would run with this seed on one thread.

    `kernel` is the live state, whose arrays change in place: for LDA, `kernel.topics` has each token's topic.

    Args:
        model: A model object.
        corpus: The documents.
        engine: `Gibbs`, which is the default, or `NUTS`.
        seed: Fixes the random draws.

    Examples:
        >>> chain = pt.inference.Stepper(pt.models.LDA(3), corpus, pt.inference.Gibbs(start="random"))
        >>> chain.step(10).state()["topic_word"].shape
        (3, 916)
    """

    def __init__(self, model: Any, corpus: Any, engine: MCMC | None = None, *, seed: int = 0) -> None:
        self._job = job = Job.checked(model, corpus, seed, threads=1)
        self._engine = engine = engine or Gibbs()
        if not isinstance(engine, MCMC):
            raise InputError(f"only a sampler can be stepped: inference.Gibbs or inference.NUTS, not {engine!r}")
        kernel, driver, options = engine.kernel_of(job), engine.driver(), engine.kernel_options
        self._moves = checked_moves(driver.moves, kernel, job)
        recipe = Recipe(job, kernel, 1, resolved(driver.start, job, driver.sweeps), self._moves, options)
        self._rng = np.random.default_rng(job.seed)
        self.kernel: Kernel = recipe.record(0, Workers(1), None).kernel
        search = Schedule(driver.sweeps, 0.5, kernel.plateau, driver.warmup).search
        self.steps, self._warmup = 0, kernel.plateau.least if search is None else search

    def step(self, count: int = 1, moves: Sequence[str] | str | None = None) -> Self:
        """Run `count` sweeps, of all moves or of those named (see `kernel.moves`)."""
        chosen = self._moves if moves is None else checked_moves(Gibbs(moves=moves).moves, type(self.kernel), self._job)
        self.kernel.choose(chosen)
        for _ in range(whole("count", count, 0)):
            if self.kernel.adapts:
                self.kernel.tuning = self.steps < self._warmup
            self.kernel.sweep()
            self.steps += 1
        return self

    def log_joint(self) -> float:
        return self.kernel.log_joint()

    def state(self) -> dict[str, np.ndarray]:
        """Copies of the kernel's statistics and of the program's sites. A site that is summed out is drawn afresh."""
        return sampled(self.kernel.statistics() | self.kernel.draw(self._rng), self._rng)

    def fit(self) -> Fit:
        """The present state as a fit, to read its topics or its graph."""
        estimates = self.kernel.estimates(self._rng)
        inferencer, parameters = concluded(
            self.kernel, self._job, {name: np.array(v, np.float64) for name, v in estimates.items()}
        )
        return self._engine.result(self._job, inferencer, parameters, {}, self.steps)

    def __repr__(self) -> str:
        return f"Stepper({self._job.model!r} after {self.steps:,} steps, log joint {self.log_joint():,.1f})"
