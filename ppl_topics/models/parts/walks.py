"""Distributions over paths, and over the orders in which sticks are broken. Paths are padded with EXIT."""

from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor
from torch.nn.functional import pad

from ppl_topics.models.parts.concepts import EXIT
from ppl_topics.models.parts.likelihoods import TINY, draw_columns


class _Discrete(TorchDistribution):
    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, batch_shape: Any, event_shape: Any) -> None:
        super().__init__(torch.Size(batch_shape), torch.Size(event_shape), validate_args=False)

    @property
    def support(self) -> Any:
        return constraints.independent(constraints.integer, len(self.event_shape))


class Orderings(_Discrete):
    """For each row of `feasible` (T, T + 1), its flagged columns in uniformly random order, and then the others."""

    def __init__(self, feasible: Tensor) -> None:
        self.feasible, self.sizes = feasible, feasible.sum(1)
        super().__init__((len(feasible),), (int(self.sizes.max()),))

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        keys = torch.rand(*sample_shape, *self.feasible.shape, dtype=torch.float64, device=self.feasible.device)
        return self.by_rank(keys)

    def by_rank(self, keys: Tensor) -> Tensor:
        """The order of falling `keys`, which are not negative."""
        return keys.where(self.feasible, -1).argsort(dim=-1, descending=True, stable=True)[..., : self.event_shape[0]]

    def log_prob(self, value: Tensor) -> Tensor:
        return -(self.sizes + 1.0).lgamma()


def break_sticks(sticks: Tensor, order: Tensor, feasible: Tensor) -> Tensor:
    """(T, T + 1) transitions: P(t → order[t, j]) = ν_tj·Π_{i<j} (1 − ν_ti), where a slot's last stick is 1."""
    last = torch.arange(sticks.shape[1], device=sticks.device) >= feasible.sum(1, keepdim=True) - 1
    sticks = sticks.masked_fill(last, 1)
    left = pad((1 - sticks[:, :-1]).cumprod(1), (1, 0), value=1)
    return sticks.new_zeros(feasible.shape).scatter(1, order, sticks * left)


class Walk(_Discrete):
    """The slots that a walk from the root visits before it takes the exit, the last column of `transitions`."""

    def __init__(self, transitions: Tensor, depth: int, batch_shape: Any = ()) -> None:
        self.transitions = transitions
        super().__init__(batch_shape, (depth + 1,))

    def expand(self, batch_shape: tuple[int, ...], _instance: Any = None) -> "Walk":
        return Walk(self.transitions, self.event_shape[0] - 1, batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        shape = self.shape(sample_shape)
        steps = [torch.zeros(shape[:-1].numel(), dtype=torch.int64, device=self.transitions.device)]
        for _ in range(shape[-1] - 1):
            target = draw_columns(self.transitions, steps[-1].clamp_min(0))
            steps.append(target.masked_fill((steps[-1] == EXIT) | (target == len(self.transitions)), EXIT))
        return torch.stack(steps, -1).reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        steps = self.transitions[value, pad(value[..., 1:], (0, 1), value=EXIT)]
        return (steps.where(value != EXIT, 1) + TINY).log().sum(-1)


class NestedCRP(_Discrete):
    """The paths (B, depth + 1) of all documents at once. Each follows earlier ones into a child in proportion to
    their number, and founds a new child in proportion to `gamma`. Nodes are numbered as they are founded."""

    def __init__(self, gamma: Tensor, size: int, depth: int) -> None:
        self.gamma = gamma
        super().__init__((), (size, depth + 1))

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        if sample_shape:
            raise NotImplementedError("trees are drawn one at a time")
        (size, steps), gamma = self.event_shape, float(self.gamma)
        taken: list[list[int]] = [[]]  # at each node, the child that each earlier document took
        paths = [[0] for _ in range(size)]
        for path, uniforms in zip(paths, torch.rand(size, steps - 1, dtype=torch.float64).tolist(), strict=True):
            for uniform in uniforms:
                earlier = taken[path[-1]]
                copied = int(uniform * (len(earlier) + gamma))
                path.append(earlier[copied] if copied < len(earlier) else len(taken))
                earlier.append(path[-1])
                if path[-1] == len(taken):
                    taken.append([])
        return torch.tensor(paths, device=self.gamma.device)

    def log_prob(self, value: Tensor) -> Tensor:
        parents, children = (
            part.unique(return_counts=True)[1].to(self.gamma) for part in (value[:, :-1], value[:, 1:])
        )
        founded = (self.gamma.log() + children.lgamma()).sum()
        return founded + (self.gamma.lgamma() - (self.gamma + parents).lgamma()).sum()
