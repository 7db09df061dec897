"""The spaces in which words and topics are embedded. Every pairwise quantity is one matrix, never a 3-D tensor."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from ppl_topics.errors import positive
from ppl_topics.models.parts.gaussian_kernel import log_kernel


class Geometry(ABC):
    """How an embedding model scores words against topics, and topics against their parents.

    Embeddings are unconstrained (N, width) tensors. `lower` is the layer nearer the words.

    Examples:
        >>> import torch
        >>> class Manhattan(pt.models.Geometry):
        ...     def score(self, lower, upper):
        ...         return -self.divergence(lower, upper)
        ...     def divergence(self, lower, upper):
        ...         return torch.cdist(lower, upper, p=1)
        >>> model = pt.models.ETM(5, geometry=Manhattan())
    """

    name: ClassVar[str]

    @abstractmethod
    def score(self, lower: Tensor, upper: Tensor) -> Tensor:
        """(N, K) logits of how likely each lower item is under each upper one."""

    @abstractmethod
    def divergence(self, lower: Tensor, upper: Tensor) -> Tensor:
        """(N, K) of how badly each lower item fits as a child of each upper one; 0 at best."""

    def embed(self, vectors: Tensor) -> Tensor:
        """Embeddings whose scores are roughly the inner products of these (N, D) vectors, of length about 4."""
        return vectors


@dataclass(frozen=True)
class Euclidean(Geometry):
    """The geometry whose score is the inner product, and whose divergence is half the squared distance.

    Examples:
        >>> import torch
        >>> pt.models.Euclidean().score(torch.tensor([[1.0, 2.0]]), torch.tensor([[3.0, 1.0]]))
        tensor([[5.]])
    """

    name = "euclidean"

    def score(self, lower: Tensor, upper: Tensor) -> Tensor:
        return lower @ upper.T

    def divergence(self, lower: Tensor, upper: Tensor) -> Tensor:
        return (lower.square().sum(1, keepdim=True) / 2 + upper.square().sum(1) / 2 - lower @ upper.T).clamp_min(0)


@dataclass(frozen=True)
class Gaussian(Geometry):
    """The geometry of diagonal Gaussians, with the log expected likelihood kernel and KL(lower ‖ upper).

    Examples:
        >>> model = pt.models.ETM(5, geometry=pt.models.Gaussian())
    """

    name = "gaussian"

    @staticmethod
    def moments(embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The mean, and the variance, which stays between 0.1 and 10."""
        mean, free = embeddings.chunk(2, dim=1)
        return mean, (math.log(10) * (free / math.log(10)).tanh()).exp()

    def score(self, lower: Tensor, upper: Tensor) -> Tensor:
        return log_kernel(*self.moments(lower), *self.moments(upper))

    def divergence(self, lower: Tensor, upper: Tensor) -> Tensor:
        (mu, s), (nu, t) = self.moments(lower), self.moments(upper)
        cross = torch.cat([s + mu.square(), mu], 1) @ torch.cat([1 / t, -2 * nu / t], 1).T
        return ((cross + (nu.square() / t + t.log() - 1).sum(1) - s.log().sum(1, keepdim=True)) / 2).clamp_min(0)

    def embed(self, vectors: Tensor) -> Tensor:
        return torch.cat([math.sqrt(2) * vectors, torch.zeros_like(vectors)], 1)


class _Arc(torch.autograd.Function):
    """h = sinh²(d/2) → scale·d, in a few passes over one large matrix."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, scale: float) -> Tensor:
        h = h.clamp_min(0)
        root = torch.addcmul(h, h, h).sqrt_()
        ctx.root, ctx.scale = root, scale
        return h.add_(root).mul_(2).log1p_().mul_(scale)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # The slope is infinite where points coincide, and there h is mostly rounding error.
        return (gradient * ctx.scale).div_(ctx.root.clamp_min(1e-4)), None


def hyperbolic_distance(lower: Tensor, upper: Tensor, curvature: float, stretch: float, sign: float = 1.0) -> Tensor:
    """sign·d between the points that tangent vectors at the origin lead to, each `stretch`·‖u‖ away from it.

    With radii A = √κ·stretch·‖u‖, e = sinh²(A/2) and x = sinh(A)·u/‖u‖, the law of cosines is one matrix product:

        sinh²(√κ·d / 2) = e + e' + 2ee' − x·x'/2.

    Its rounding error grows as sinh A·sinh A', so float32 serves up to A = 4. When the curvature is so high that this
    is under 40 units of distance, float64 takes over, up to A = 12.
    """
    root = math.sqrt(curvature)
    dtype, limit = (lower.dtype, 4.0) if root <= 0.1 and lower.dtype != torch.float64 else (torch.float64, 12.0)

    def lift(tangents: Tensor) -> tuple[Tensor, Tensor]:
        tangents = tangents.to(dtype)
        norm = torch.linalg.vector_norm(tangents, dim=1, keepdim=True).clamp_min(1e-12)
        radius = (root * stretch * norm).clamp_max(limit)
        return (radius / 2).sinh().square(), radius.sinh() / norm * tangents

    (e, x), (f, y) = lift(lower), lift(upper)
    h = torch.cat([x, e, torch.ones_like(e)], 1) @ torch.cat([-y / 2, 1 + 2 * f, f], 1).T
    return _Arc.apply(h, sign / root).to(lower.dtype)


@dataclass(frozen=True)
class Lorentz(Geometry):
    """Hyperbolic geometry on the hyperboloid, with minus the distance as the score.

    Parameters are tangent vectors at the origin, so ordinary Adam trains them.

    Args:
        curvature: κ, for a space of curvature −κ.

    Examples:
        >>> model = pt.models.HyperMiner([20, 5], geometry=pt.models.Lorentz(curvature=0.1))
    """

    curvature: float = 0.01
    name = "lorentz"
    stretch: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        positive("curvature", self.curvature)

    def tangents(self, embeddings: Tensor) -> Tensor:
        """Stored smaller than they are, so that one learning rate moves the scores of every geometry alike."""
        return 4 / self.stretch * embeddings

    def score(self, lower: Tensor, upper: Tensor) -> Tensor:
        return hyperbolic_distance(self.tangents(lower), self.tangents(upper), self.curvature, self.stretch, -1)

    def divergence(self, lower: Tensor, upper: Tensor) -> Tensor:
        return hyperbolic_distance(self.tangents(lower), self.tangents(upper), self.curvature, self.stretch)


@dataclass(frozen=True)
class Poincare(Lorentz):
    """Hyperbolic geometry in the Poincaré ball: `Lorentz`'s space, in which a tangent vector reaches twice as far.

    Args:
        curvature: κ, for a space of curvature −κ.

    Examples:
        >>> model = pt.models.HyperMiner([20, 5], geometry=pt.models.Poincare(curvature=1.0))
    """

    name = "poincare"
    stretch = 2.0

    def points(self, embeddings: Tensor) -> Tensor:
        """Coordinates in the unit ball."""
        tangents = math.sqrt(self.curvature) * self.tangents(embeddings)
        norm = tangents.norm(dim=1, keepdim=True).clamp_min(1e-12)
        return norm.tanh() / norm * tangents


GEOMETRIES: dict[str, type[Geometry]] = {kind.name: kind for kind in (Euclidean, Gaussian, Poincare, Lorentz)}
