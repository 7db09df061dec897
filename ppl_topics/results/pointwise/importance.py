"""A document's probability with any continuous sites integrated out, by importance sampling.

The proposal is a Student t in unconstrained space, with the mode and the curvature of the document's own posterior.
Its tails are heavier than the posterior's, which keeps the weights bounded.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.models.parts.factors import base_constraint
from ppl_topics.results.pointwise.replay import Replay
from ppl_topics.tracing.enumeration import Choice, Scorer, chosen
from ppl_topics.tracing.sites import Site

_FREEDOM = 5
_DIFFERENCE = 0.01  # the sparse products have no second derivatives, so the curvature is by differences of gradients
_MOST_STEPS, _NEAR = 25, 0.05  # Newton's; and the nats below the mode at which they stop
_STRIDES = (1, 0.5, 0.2, 0.05)


def free_shape(site: Site) -> torch.Size:
    """Of one document's value in unconstrained space."""
    return torch.Size(biject_to(site.fn.support).inverse_shape(site.fn.shape())[1:])


def _constrained(site: Site, free: Tensor) -> tuple[Tensor, Tensor]:
    """The value and the log Jacobian. torch's stick breaking rounds away the tiny shares of a sparse prior."""
    if base_constraint(site.fn.support) is constraints.simplex:
        logs = torch.nn.functional.pad(free, (0, 1)).log_softmax(-1)
        return logs.exp().clamp_min(torch.finfo(free.dtype).tiny), logs
    onto = biject_to(site.fn.support)
    return (value := onto(free)), onto.log_abs_det_jacobian(free, value)


@dataclass(frozen=True)
class Integrand:
    """The documents' log joints as a function of `size` free numbers each, given the shared and the discrete sites."""

    replay: Replay
    shared: dict[str, Tensor]
    choice: Choice
    size: int

    def integrals(self, rows: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Their logarithms, each from so many samples."""
        centres, roots = self._laplace(rows)
        totals, volumes = [], torch.linalg.slogdet(roots)[1] + self._log_normaliser
        for count in np.unique(samples):
            group = np.flatnonzero(samples == count)
            for part in np.array_split(group, min(len(group), 1 + len(group) * count * self.size // 2**21)):
                noise = torch.randn(len(part), count // 2, self.size)
                noise = noise * torch.distributions.Chi2(_FREEDOM).sample((*noise.shape[:2], 1)).div(_FREEDOM).rsqrt()
                noise = torch.cat([noise, -noise], 1)  # opposite pairs cancel most of a posterior's skew
                log_q = -(_FREEDOM + self.size) / 2 * (noise.square().sum(2) / _FREEDOM).log1p()
                log_p = self._at(rows[part], centres[part, None] + noise @ roots[part].mT)[0]
                totals.append((part, (log_p - log_q).logsumexp(1) - math.log(count) + volumes[part]))
        places, values = zip(*totals, strict=True)
        return torch.cat(values).double().numpy()[np.argsort(np.concatenate(places))]

    @property
    def _log_normaliser(self) -> float:
        ratio = math.lgamma(_FREEDOM / 2) - math.lgamma((_FREEDOM + self.size) / 2)
        return ratio + self.size / 2 * math.log(_FREEDOM * math.pi)

    def _laplace(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """(B, size) modes, and (B, size, size) square roots of the inverse curvatures there."""
        centres, roots = torch.zeros(len(rows), self.size), torch.empty(len(rows), self.size, self.size)
        probes, climbing = _DIFFERENCE * torch.eye(self.size + 1)[:, 1:], np.arange(len(rows))
        for _ in range(_MOST_STEPS):
            slopes = self._at(rows[climbing], centres[climbing, None] + probes, slopes=True)[1]
            curvatures = (slopes[:, :1] - slopes[:, 1:]) / _DIFFERENCE
            sizes, axes = torch.linalg.eigh((curvatures + curvatures.mT) / 2)
            roots[climbing] = root = axes * sizes.abs().clamp_min(1e-4).rsqrt()[:, None]
            steps = slopes[:, :1] @ root
            far = steps.square().sum((1, 2)) / 2 > _NEAR
            if not len(climbing := climbing[far.numpy()]):
                break
            steps = (steps @ root.mT)[far]
            steps = steps / (steps.abs().amax(2, keepdim=True) / 5).clamp_min(1)
            tried = centres[climbing, None] + torch.tensor(_STRIDES)[:, None] * steps
            centres[climbing] = tried[torch.arange(len(tried)), self._at(rows[climbing], tried)[0].argmax(1)]
        return centres, roots

    def _at(self, rows: np.ndarray, points: Tensor, slopes: bool = False) -> tuple[Tensor, Tensor]:
        """(B, n) values at (B, n, size) points, and if asked the gradients."""
        copies, flat = np.repeat(rows, points.shape[1]), points.flatten(0, 1)
        values, gradients = torch.empty(len(flat)), torch.zeros_like(flat)
        for part in self.replay.parts(copies):
            with torch.set_grad_enabled(slopes):
                free = flat[part].clone().requires_grad_(slopes)
                found = self._log_joints(copies[part], free)
                if slopes:
                    gradients[part] = torch.autograd.grad(found.sum(), free)[0].nan_to_num(0, 0, 0)
            values[part] = found.detach().nan_to_num(-math.inf, -math.inf, -math.inf)  # overflows, far in the tails
        return values.view(points.shape[:2]), gradients.view(points.shape)

    def _log_joints(self, rows: np.ndarray, free: Tensor) -> Tensor:
        batch, volumes, taken = self.replay.batch(rows), [], 0

        def value(site: Site) -> Tensor:
            nonlocal taken
            if site.name in self.choice:
                return chosen(self.choice, site, batch)
            shape = free_shape(site)
            found, volume = _constrained(site, free[:, taken : (taken := taken + shape.numel())].reshape(-1, *shape))
            volumes.append(volume.reshape(len(rows), -1).sum(1))
            return found

        sites = self.replay.run(batch, self.shared, value)
        return Scorer().documents(self.replay.program.scored(sites), batch) + sum(volumes)
