"""Improving an encoder's output for new documents, in any program."""

from typing import Any

import torch
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.compute.adam import Adam
from ppl_topics.corpus.batch import Batch
from ppl_topics.tracing.enumeration import Scorer
from ppl_topics.tracing.program import Pass, Program

_STEP = 0.25  # in the unconstrained space, where a unit is a factor of e in a topic's weight
_DIFFERENCE = 0.01


class _Documents:
    """The documents' log joints, as a function of their continuous sites in unconstrained space."""

    def __init__(self, program: Program, batch: Batch, run: Pass) -> None:
        self._program, self._batch, self._run = program, batch, run
        own = {name: site for name, site in run.sites.items() if name in run.posteriors and site.local}
        self._maps = {name: biject_to(site.fn.support) for name, site in own.items()}
        self.free = [to.inv(own[n].value).clamp(-40, 40).contiguous().requires_grad_() for n, to in self._maps.items()]

    def sites(self) -> dict[str, Any]:
        values = {name: to(free) for (name, to), free in zip(self._maps.items(), self.free, strict=True)}
        return self._program.replay(self._batch, self._run.values | values)

    @torch.enable_grad()
    def evaluate(self) -> tuple[Tensor, tuple[Tensor, ...]]:
        """(B,), and the gradients."""
        sites = self.sites()
        log_joint = Scorer().documents(self._program.scored(sites), self._batch)
        for (name, to), free in zip(self._maps.items(), self.free, strict=True):
            log_joint = log_joint + to.log_abs_det_jacobian(free, sites[name].value).reshape(len(free), -1).sum(1)
        return log_joint.detach(), torch.autograd.grad(log_joint.sum(), self.free)


def refine(program: Program, batch: Batch, run: Pass, steps: int) -> Pass:
    """Climb the log joint in the documents' latent sites. The climb is in unconstrained space, where the mode of a
    gamma or a Dirichlet is its mean. Adam treats each value by itself, so no document affects another."""
    documents = _Documents(program, batch, run)
    adam = Adam(documents.free, (0.7, 0.9), maximize=True)
    for step in range(steps if documents.free else 0):
        for value, gradient in zip(documents.free, documents.evaluate()[1], strict=True):
            value.grad = gradient.nan_to_num(0, 0, 0).clamp(-1e6, 1e6).contiguous()
        adam.step(_STEP * min(1, 2 * (1 - step / steps)))
    return Pass(documents.sites(), run.posteriors, batch)


@torch.no_grad()
def laplace_evidence(program: Program, batch: Batch, run: Pass) -> Tensor:
    """(B,) Laplace's estimate of the log joint with the continuous sites summed out, from a run at their mode, up to
    a constant. The sparse products have no second derivatives, so the curvature is by differences of gradients."""
    documents, rows = _Documents(program, batch, run), []

    def slope() -> Tensor:
        return torch.cat([gradient.reshape(batch.size, -1) for gradient in documents.evaluate()[1]], 1)

    at_mode = slope()
    for free in documents.free:
        for column in free.view(batch.size, -1).T.unbind():
            column.data += _DIFFERENCE
            rows.append((at_mode - slope()) / _DIFFERENCE)
            column.data -= _DIFFERENCE
    curvatures = torch.linalg.eigvalsh(torch.stack(rows, 1)).clamp_min(1e-3)
    return documents.evaluate()[0] - curvatures.log().sum(1) / 2
