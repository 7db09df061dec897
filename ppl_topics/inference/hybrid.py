"""WHAI's engine (Zhang et al. 2018): an amortised guide for the documents, and stochastic-gradient MCMC for Φ."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.engine import Job
from ppl_topics.inference.svi import SVI
from ppl_topics.inference.svi.optimiser import Optimiser, Rates
from ppl_topics.inference.svi.sites import unwrapped
from ppl_topics.inference.svi.variational import Pass, Variational
from ppl_topics.models import PGBN
from ppl_topics.models.gamma_belief import factor_site, weight_site
from ppl_topics.models.parts.factors import PointFactor
from ppl_topics.models.parts.sparse import expected_word_counts
from ppl_topics.results import Fit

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
        with torch.no_grad():
            factors = variational.model.factors(variational.run(variational.example_batch(), draw=False).values)
        points = {factor_site(layer): PointFactor(factor) for layer, factor in enumerate(factors)}
        variational.points.update(points)
        super().__init__(variational, draws, device)
        self._scales: dict[PointFactor, Tensor] = {}
        self._means = {point: point.value.clone() for point in points.values()}
        self._steps = self._kept = 0

    @torch.no_grad()
    def targets(self, run: Pass, batch: Batch) -> dict[Any, Tensor]:
        """Prior plus the expected counts of the sampler's upward pass, given the guide's θ."""
        assert batch.counts is not None
        targets, points = {}, self.variational.points
        for layer in range(len(points)):
            site, theta = run.sites[factor_site(layer)], run.sites[weight_site(layer)].value
            if layer == 0:
                by_document, links = expected_word_counts(batch.counts, theta, site.value.T.contiguous())
            else:  # E CRT(n, a) = a·(ψ(a + n) − ψ(a)), where n is taken as zero with probability exp(−E n)
                shape, present = (theta @ site.value).clamp_min(_FLOOR), -(-by_document - _FLOOR).expm1()
                ratio = present * ((shape + by_document / present).digamma() - shape.digamma())
                by_document, links = theta * (ratio @ site.value.T), site.value * (theta.T @ ratio)
            targets[points[site.name]] = batch.num_docs / batch.size * links + unwrapped(site.fn).concentration
        return targets

    def move_factors(self, targets: dict[Any, Tensor], rates: Rates) -> None:
        self._steps += 1
        self._kept += rates.finishing
        for point, counts in targets.items():
            total = counts.sum(-1, keepdim=True)
            scale = self._scales[point] = self._scales.get(point, total).lerp(total, self._steps**-0.9)
            # A batch that is heavy in one topic must not overshoot it, so the step never exceeds Σz.
            self.assign(point.value, tlasgr(point.value, counts, scale.maximum(rates.natural * total), rates.natural))
            self.assign(self._means[point], self._means[point].lerp(point.value, 1 / max(self._kept, 1)))

    def finish(self) -> None:
        for point, mean in self._means.items():
            point.value.copy_(mean)


@dataclass(frozen=True)
class Hybrid(SVI):
    """SVI's loop and settings, with each Φ of a `PGBN` sampled. The fit holds the mean of the last third's draws."""

    kind = "approximate posterior draws"

    def optimiser(self, variational: Variational, device: torch.device) -> Optimiser:
        return _Sampler(variational, self.draws, device)

    def run(self, job: Job) -> Fit:
        if type(job.model) is not PGBN:
            raise InputError(f"Hybrid samples PGBN's posterior, not {type(job.model).__name__}'s; use inference.SVI")
        return super().run(job)
