"""One update: Adam for parameters, natural gradients for conjugate factors, and neither if anything is not finite.

Every decision is a tensor operation, so a step never waits for the device.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ppl_topics.compute.adam import Adam
from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.corpus.batch import Batch
from ppl_topics.inference.runtime.devices import making_tensors_on
from ppl_topics.inference.svi.passed import leave_tables
from ppl_topics.inference.svi.variational import Variational, natural_sites
from ppl_topics.tracing.program import Pass
from ppl_topics.tracing.sites import unwrapped

_CLIP = 5.0  # a gradient is cut to this many times the running average of the norms


@dataclass(frozen=True)
class Rates:
    adam: float
    topics: float  # Adam's, for the parameters of the topics
    natural: float
    kl_weight: float = 1.0
    #: How much of the run's finish has passed, and whether the upper layers of a random start may move yet.
    finished: float = 0.0
    upper: bool = True
    #: The share of the topics' first counts that stays in them.
    anchored: float = 0.0
    temper: float = 0.95  # see `following.temper`


class Optimiser:
    topic_betas = 0.9, 0.99

    def __init__(self, variational: Variational, draws: int, device: torch.device) -> None:
        self.variational, self.draws = variational, draws
        self.parameters = [parameter for parameter in variational.parameters() if parameter.requires_grad]
        #: A context for every run of the program.
        self.on_device = making_tensors_on(device, variational)
        with self.on_device:
            topical = set(variational.topic_parameters())
        #: For the other parameters, and for those of the topics.
        self.adams = [
            Adam([p for p in self.parameters if (p in topical) == own], self.topic_betas if own else (0.9, 0.99))
            for own in (False, True)
        ]
        #: Running statistics change in the forward pass, so a bad step has to put them back.
        self._statistics = [
            buffer for module in variational.modules() if getattr(module, "track_running_stats", False)
            for buffer in module.buffers(recurse=False)
        ]  # fmt: skip
        self.applied = torch.zeros((), dtype=torch.int64, device=device)
        #: False from the first non-finite step on; no later step is applied either.
        self.healthy = torch.ones((), dtype=torch.bool, device=device)
        self._usual_norm = torch.full((), torch.inf, device=device)

    def step(self, batch: Batch, rates: Rates, processes: ProcessGroup = ALONE) -> Tensor:
        """Update, and return the batch's estimate of the true bound, per document."""
        before = [buffer.clone() for buffer in self._statistics]
        bound, targets = self._backward(batch, rates.kl_weight)
        if processes.size > 1:
            self._average([bound, *targets.values()], batch.share, processes)
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients).to(bound.device)
        self.healthy &= (bound + norm + sum(target.sum() for target in targets.values())).isfinite()
        self.applied += self.healthy
        self.move_factors(targets, rates)
        for buffer, old in zip(self._statistics, before, strict=True):
            torch.where(self.healthy, buffer, old, out=buffer)
        if self.parameters:
            limit = _CLIP * self._usual_norm + 1e-12
            self._usual_norm.copy_(torch.where(limit.isinf(), norm, self._usual_norm.lerp(norm.minimum(limit), 0.05)))
            divisor, skip = (norm / limit).clamp_min(1).float(), (~self.healthy).float()
            for adam, rate in zip(self.adams, (rates.adam, rates.topics), strict=True):
                adam.step(rate, divisor, skip)
        return bound

    def run(self, batch: Batch) -> Pass:
        return self.variational.run(batch)

    def targets(self, run: Pass, batch: Batch) -> dict[Any, Tensor]:
        """Prior plus expected counts: each conjugate factor's optimum if the corpus were copies of this batch."""
        return {
            factor: (site.value.detach() * site.value.grad)
            .mul_(-batch.num_docs)
            .add_(unwrapped(site.fn).concentration.detach())
            for factor, site in natural_sites(run)
        }

    def move_factors(self, targets: dict[Any, Tensor], rates: Rates) -> None:
        for factor, target in targets.items():
            self.assign(*factor.stepped(target, rates.natural))

    def assign(self, tensor: Tensor, value: Tensor) -> None:
        torch.where(self.healthy, value, tensor, out=tensor)

    def saved(self) -> dict[str, Any]:
        moments = [(self.adams[0].state | self.adams[1].state).get(parameter, {}) for parameter in self.parameters]
        return {
            "moments": [{name: tensor.numpy(force=True) for name, tensor in each.items()} for each in moments],
            "applied": int(self.applied),
            "healthy": bool(self.healthy),
            "usual_norm": float(self._usual_norm),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.applied.fill_(saved["applied"])
        self.healthy.fill_(saved["healthy"])
        self._usual_norm.fill_(saved["usual_norm"])
        moments: dict[Tensor, Any] = dict(zip(self.parameters, saved["moments"], strict=True))
        for adam in self.adams:
            for parameter in [each for each in adam.parameters if moments[each]]:
                for name, tensor in adam.moments(parameter).items():
                    tensor.copy_(torch.tensor(moments[parameter][name]))

    def _average(self, estimates: list[Tensor], share: float, processes: ProcessGroup) -> None:
        """Each process has estimated the whole bound from its part of the batch, with the global terms and penalties
        in full. The shares sum to 1, so in the weighted mean those count once."""
        for parameter in self.parameters:  # a program may use one on some documents only
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        running = [buffer for buffer in self._statistics if buffer.is_floating_point()]
        tensors: list[Any] = [*estimates, *running, *(parameter.grad for parameter in self.parameters)]
        processes.add(*(tensor.mul_(share) for tensor in tensors))

    def _backward(self, batch: Batch, kl_weight: float) -> tuple[Tensor, dict[Any, Tensor]]:
        """The bound and the targets, averaged over draws. The gradients are summed."""
        bound = batch.lengths.new_zeros(())
        targets: dict[Any, Tensor] = {}
        for draw in range(1, self.draws + 1):
            with self.on_device:
                run = self.run(batch)
                terms = self.variational.terms(run)
            objective = total = torch.stack(list(terms.values())).sum()
            if kl_weight != 1:
                local = sum(terms[name] for name, site in run.sites.items() if site.latent and site.local)
                objective = total + (kl_weight - 1) * local
            if objective.requires_grad:
                leave_tables(run)
                (objective / -batch.num_docs).backward()
            bound = bound.lerp(total.detach() / batch.num_docs, 1 / draw)
            for factor, target in self.targets(run, batch).items():
                targets[factor] = targets[factor].lerp(target, 1 / draw) if draw > 1 else target
        return bound, targets
