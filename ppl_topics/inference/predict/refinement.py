"""Improving an encoder's output for new documents, in any program."""

from typing import Any

import torch
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.compute.adam import Adam
from ppl_topics.corpus.batch import Batch
from ppl_topics.tracing.program import Pass, Program

_STEP = 0.25  # in the unconstrained space, where a unit is a factor of e in a topic's weight


def refine(program: Program, batch: Batch, run: Pass, steps: int) -> Pass:
    """Climb the log joint in the documents' latent sites. The climb is in unconstrained space, where the mode of a
    gamma or a Dirichlet is its mean. Adam treats each value by itself, so no document affects another."""
    maps = {
        name: biject_to(site.fn.support) for name, site in run.sites.items() if name in run.posteriors and site.local
    }
    free = {
        name: to.inv(run.sites[name].value).clamp(-40, 40).contiguous().requires_grad_() for name, to in maps.items()
    }
    adam = Adam(list(free.values()), (0.7, 0.9), maximize=True)

    def values() -> dict[str, Tensor]:
        return run.values | {name: to(free[name]) for name, to in maps.items()}

    for step in range(steps):
        with torch.enable_grad():
            sites = program.replay(batch, values())
            log_joint: Any = sum(
                site.fn.log_prob(site.value).sum()
                for site in sites.values()
                if site.local and (site.observed or site.name in maps)
            )
            log_joint += sum(to.log_abs_det_jacobian(free[name], sites[name].value).sum() for name, to in maps.items())
            for value, gradient in zip(free.values(), torch.autograd.grad(log_joint, list(free.values())), strict=True):
                value.grad = gradient.nan_to_num(0, 0, 0).clamp(-1e6, 1e6).contiguous()
        adam.step(_STEP * min(1, 2 * (1 - step / steps)))
    return Pass(program.replay(batch, values()), run.posteriors)
