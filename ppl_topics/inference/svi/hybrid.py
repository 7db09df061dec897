"""WHAI's engine (Zhang et al. 2018): an amortised guide for the documents, and stochastic-gradient MCMC for Φ."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.engine import Job
from ppl_topics.inference.svi import SVI
from ppl_topics.inference.svi.optimiser import Optimiser, Rates
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import PGBN
from ppl_topics.models.gamma_belief import factor_site, weight_site
from ppl_topics.models.parts.conjugate import SampledFactor
from ppl_topics.models.parts.gamma_layers import table_ratios
from ppl_topics.models.parts.sparse import expected_word_counts
from ppl_topics.results import Fit
from ppl_topics.tracing.program import Pass
from ppl_topics.tracing.sites import unwrapped

_FLOOR = 1e-10


def tlasgr(rows: Tensor, counts: Tensor, scale: Tensor, step: float) -> Tensor:
    """One step of TLASGR-MCMC (Cong et al. 2017) on rows of a simplex, towards Dirichlet(`counts`).

    φ' = φ + (ε/M)·(z − φ·Σz) + Normal(0, 2εφ/M),   and then back onto the simplex.
    """
    moved = rows + step / scale * (counts - rows * counts.sum(-1, keepdim=True))
    moved = moved + (2 * step / scale * rows).sqrt() * torch.randn_like(rows)
    moved = (moved - (moved.sum(-1, keepdim=True) - 1) * rows).clamp_min(_FLOOR)
    return moved / moved.sum(-1, keepdim=True)


class _Sampler(Optimiser):
    def __init__(self, variational: Variational, draws: int, device: torch.device) -> None:
        for layer, q in enumerate(variational.model.q_factors):
            variational.sampled[factor_site(layer)] = SampledFactor(q().concentration)
        super().__init__(variational, draws, device)

    def step(self, batch: Batch, rates: Rates, processes: ProcessGroup = ALONE) -> Tensor:
        bound = super().step(batch, rates, processes)
        # Each process drew noise of its own.
        processes.share([(0, factor.get_buffer("value")) for factor in self.variational.sampled.values()])
        return bound

    @torch.no_grad()
    def targets(self, run: Pass, batch: Batch) -> dict[Any, Tensor]:
        """Prior plus the expected counts of the sampler's upward pass, given the guide's θ."""
        assert batch.counts is not None
        targets, sampled = {}, self.variational.sampled
        for layer in range(len(sampled)):
            site, theta = run.sites[factor_site(layer)], run.sites[weight_site(layer)].value
            if layer == 0:
                by_document, links = expected_word_counts(batch.counts, theta, site.value.T.contiguous())
            else:
                ratio = table_ratios(unwrapped(run.sites[weight_site(layer - 1)].fn).concentration, by_document)
                by_document, links = theta * (ratio @ site.value.T), site.value * (theta.T @ ratio)
            targets[sampled[site.name]] = batch.num_docs / batch.size * links + unwrapped(site.fn).concentration
        return targets

    def move_factors(self, targets: dict[Any, Tensor], rates: Rates) -> None:
        super().move_factors(targets, rates)
        for factor, counts in targets.items():  # M is the running average of Σz, as in the paper
            scale = factor.concentration.sum(-1, keepdim=True)
            self.assign(factor.value, tlasgr(factor.value, counts, scale, rates.natural))


@dataclass(frozen=True)
class Hybrid(SVI):
    """SVI's loop and settings, with each Φ of a `PGBN` sampled. The fit holds the average of Φ's conditional means.

    Args:
        epochs: As in `SVI`.
        batch_size: As in `SVI`.
        learning_rate: As in `SVI`.
        kl_weight: As in `SVI`.
        draws: As in `SVI`.
        collapsed: As in `SVI`.
        start: As in `SVI`.
        device: As in `SVI`.

    Examples:
        >>> pt.fit(pt.models.PGBN([6, 2]), train, pt.inference.Hybrid(1, start="random")).num_layers
        2
    """

    kind = "approximate posterior draws"

    def optimiser(self, variational: Variational, device: torch.device) -> Optimiser:
        return _Sampler(variational, self.draws, device)

    def run(self, job: Job) -> Fit:
        if type(job.model) is not PGBN:
            raise InputError(f"Hybrid samples PGBN's posterior, not {type(job.model).__name__}'s; use inference.SVI")
        return super().run(job)
