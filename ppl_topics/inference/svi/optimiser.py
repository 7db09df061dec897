"""One update: Adam for parameters, natural gradients for conjugate factors, and neither if anything is not finite.

Every decision is a tensor operation, so a step never waits for the device.
"""

import torch
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.inference.svi.sites import unwrapped
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.parts.conjugate import DirichletFactor

_CLIP = 5.0  # a gradient is cut to this many times the running average of the norms


class Optimiser:
    def __init__(self, variational: Variational, draws: int, device: torch.device) -> None:
        self.variational, self.draws = variational, draws
        self.parameters = [parameter for parameter in variational.parameters() if parameter.requires_grad]
        self.adam = torch.optim.Adam(self.parameters, betas=(0.9, 0.99), fused=True) if self.parameters else None
        #: Running statistics change in the forward pass, so a bad step has to put them back.
        self._statistics = [
            buffer for module in variational.modules() if getattr(module, "track_running_stats", False)
            for buffer in module.buffers(recurse=False)
        ]  # fmt: skip
        self.applied = torch.zeros((), dtype=torch.int64, device=device)
        #: False from the first non-finite step on; no later step is applied either.
        self.healthy = torch.ones((), dtype=torch.bool, device=device)
        self._usual_norm = torch.full((), torch.inf, device=device)

    def step(self, batch: Batch, learning_rate: float, natural_rate: float, kl_weight: float) -> Tensor:
        """Update, and return the batch's estimate of the true bound, per document."""
        before = [buffer.clone() for buffer in self._statistics]
        bound, targets = self._backward(batch, kl_weight)
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients).to(bound.device)
        self.healthy &= (bound + norm + sum(target.sum() for target in targets.values())).isfinite()
        self.applied += self.healthy
        for factor, target in targets.items():
            moved = factor.concentration.lerp(target, natural_rate)
            torch.where(self.healthy, moved, factor.concentration, out=factor.concentration)
        for buffer, old in zip(self._statistics, before, strict=True):
            torch.where(self.healthy, buffer, old, out=buffer)
        if self.adam is not None:
            limit = _CLIP * self._usual_norm + 1e-12
            self._usual_norm.copy_(torch.where(limit.isinf(), norm, self._usual_norm.lerp(norm.minimum(limit), 0.05)))
            self.adam.param_groups[0]["lr"] = learning_rate
            # The hooks through which torch's GradScaler has the fused kernel rescale, or skip, a step.
            vars(self.adam).update(grad_scale=(norm / limit).clamp_min(1).float(), found_inf=(~self.healthy).float())
            self.adam.step()
            self.adam.zero_grad()
        return bound

    def _backward(self, batch: Batch, kl_weight: float) -> tuple[Tensor, dict[DirichletFactor, Tensor]]:
        """Gradients of the loss, and each conjugate factor's optimum if the corpus were copies of this batch."""
        bound = batch.lengths.new_zeros(())
        targets: dict[DirichletFactor, Tensor] = {}
        for _ in range(self.draws):
            run = self.variational.run(batch)
            terms = self.variational.terms(run)
            total = torch.stack(list(terms.values())).sum()
            objective = total
            if kl_weight != 1:
                local = sum(terms[name] for name, site in run.sites.items() if site.latent and site.local)
                objective = total + (kl_weight - 1) * local
            if objective.requires_grad:
                (objective / (-batch.num_docs * self.draws)).backward()
            bound += total.detach() / (batch.num_docs * self.draws)
            for factor, site in run.natural_sites():  # prior + expected counts
                prior = unwrapped(site.fn).concentration.detach() / self.draws
                target = (site.value.detach() * site.value.grad).mul_(-batch.num_docs).add_(prior)
                targets[factor] = targets[factor] + target if factor in targets else target
        return bound, targets
