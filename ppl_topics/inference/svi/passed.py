"""Dirichlet sites that topics are drawn around, as φ is in Dirichlet(b·φ): summed out like the topics themselves.

A mean-field factor scores a rare word by E log φ, which is far below the log of its mean. The bound then favours a
large η, and the topics waste their mass on words that they never use. So such a site hands the program its mean, and
takes natural steps towards its prior plus the expected tables of the sites below, as the sampler passes counts upwards.
"""

import torch
from torch import Tensor

from ppl_topics.models.parts.conjugate import MeanFieldDirichlet, unexpanded
from ppl_topics.models.parts.factors import SimplexFactor
from ppl_topics.tracing.program import Pass
from ppl_topics.tracing.sites import unwrapped


class PassedFactor(SimplexFactor):
    """No gradient reaches its parameter."""

    def forward(self) -> MeanFieldDirichlet:
        return MeanFieldDirichlet(self._concentration(), self)  # type: ignore[arg-type]

    def stepped(self, target: Tensor, rate: float) -> tuple[Tensor, Tensor]:
        """As `DirichletFactor`'s."""
        moved = self._concentration().lerp(target, rate).clamp_min_(1e-20)
        return self.log_concentration.detach(), moved.log_().div_(self.gain)

    def _concentration(self) -> Tensor:
        return (self.gain * self.log_concentration.detach()).exp()


def leave_tables(run: Pass) -> None:
    """Call it before the bound's backward pass. A site times the bound's gradient in it is its expected tables, but for
    the terms Γ(Σa) / Γ(Σa + n) below it, which are constant on the simplex. This cancels their gradient."""
    natural = {name: q for name, each in run.posteriors.items() if getattr(q := unwrapped(each), "factor", None)}
    if passed := [run.sites[name].value for name, q in natural.items() if isinstance(q.factor, PassedFactor)]:
        normalisers = torch.zeros(())
        for name, q in natural.items():
            prior = q.event_shape[0] * unexpanded(unwrapped(run.sites[name].fn).concentration).mean(-1)
            counts = (q.concentration - unwrapped(run.sites[name].fn).concentration.detach()).clamp_min_(0).sum(-1)
            normalisers = normalisers + (prior.lgamma() - (prior + counts).lgamma()).sum()
        (normalisers / run.batch.num_docs).backward(inputs=passed, retain_graph=True)
