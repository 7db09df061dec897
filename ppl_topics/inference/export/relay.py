"""Passing a program's sites on to Pyro's handlers, which may add dimensions that it was not written to take.

Vectorised particles, parallel prediction and enumeration put dimensions to the left of a program's own plates. The
program is run out of the handlers' sight, once for each entry of those, and each site is announced as the stack of its
copies. So any program gives the right result, though no faster than in a loop.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, ClassVar, Self

import pyro
import torch
from pyro import poutine
from pyro.distributions import TorchDistribution
from pyro.poutine.runtime import get_plates
from torch import Tensor

from ppl_topics.corpus.batch import DOCUMENTS, Batch, SparseCounts
from ppl_topics.models.parts.likelihoods import CountDistribution
from ppl_topics.tracing.sites import Site

#: From values of some latent sites, and the copy's number, to the program's sites in order, at least up to the first
#: latent one that has no value.
Runner = Callable[[dict[str, Tensor], int], list[Site]]


class _Layout:
    """A site's shape, within a program whose plates take `depth` dimensions."""

    def __init__(self, batch_shape: torch.Size, event_shape: torch.Size, depth: int) -> None:
        self.own, self.event = batch_shape + event_shape, event_shape
        self.plates = torch.Size((1,) * (depth - len(batch_shape))) + batch_shape

    def outer(self, value: Tensor) -> torch.Size:
        """The dimensions that handlers have added."""
        return value.shape[: max(value.dim() - len(self.plates + self.event), 0)]

    def split(self, value: Tensor, outer: torch.Size) -> list[Tensor]:
        return list(value.expand(outer + self.plates + self.event).reshape(outer.numel(), *self.own).unbind())

    def joined(self, values: list[Tensor], outer: torch.Size) -> Tensor:
        return torch.stack(values).reshape(outer + self.plates + self.event) if outer else values[0]


class Copies(TorchDistribution):
    """One site's distributions in the runs over the `outer` dimensions. Counts are dense here, since Pyro's tools take
    tensors, but the `observed` ones are scored in their sparse form."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, fns: list[Any], outer: torch.Size, depth: int, observed: tuple[Any, Any] = (None, None)) -> None:
        self._fns, self._outer, self._depth, self._observed, first = fns, outer, depth, observed, fns[0]
        self._layout = _Layout(first.batch_shape, first.event_shape, depth)
        self.has_rsample, self.has_enumerate_support = first.has_rsample, first.has_enumerate_support
        super().__init__(outer + self._layout.plates if outer else first.batch_shape, first.event_shape, False)

    @property
    def support(self) -> Any:
        return self._fns[0].support

    def expand(self, batch_shape: tuple[int, ...], _instance: Any = None) -> Self:
        outer = torch.Size(batch_shape[: max(len(batch_shape) - self._depth, 0)])
        return type(self)(self._over(outer), outer, self._depth, self._observed)

    def rsample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        if sample_shape:
            draws = torch.stack([self.rsample() for _ in range(torch.Size(sample_shape).numel())])
            return draws.reshape(self.shape(sample_shape))
        draws = [fn.rsample() if fn.has_rsample else fn.sample() for fn in self._fns]  # type: ignore[assignment]
        return self._layout.joined([x.to_dense() if isinstance(x, SparseCounts) else x for x in draws], self._outer)

    def log_prob(self, value: Tensor) -> Tensor:
        outer, (dense, counts) = torch.broadcast_shapes(self._outer, self._layout.outer(value)), self._observed
        values = [counts] * outer.numel() if value is dense else self._layout.split(value, outer)
        scores = [fn.log_prob(each) for fn, each in zip(self._over(outer), values, strict=True)]
        return torch.stack(scores).reshape(outer + self._layout.plates) if outer else scores[0]

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = (
            self._fns[0].enumerate_support(expand=False).reshape(-1, *[1] * len(self.batch_shape), *self.event_shape)
        )
        return values.expand(-1, *self.shape()) if expand else values

    def _over(self, outer: torch.Size) -> list[Any]:
        return [self._fns[i] for i in torch.arange(len(self._fns)).reshape(self._outer).expand(outer).ravel().tolist()]


class Relay:
    """One call of a program under the handlers that are open. `dense` is the batch's counts."""

    def __init__(self, batch: Batch, dense: Tensor | None, depth: int) -> None:
        self._batch, self._dense, self._depth = batch, dense, depth
        self._plates: dict[str, Any] = {}
        self._values: dict[str, tuple[_Layout, Tensor, torch.Size]] = {}
        sizes = {frame.dim: frame.size for frame in get_plates() if frame.dim is not None}
        self._outer = torch.Size(sizes.get(dim, 1) for dim in range(min(sizes, default=0), -depth))

    def __call__(self, runner: Runner) -> None:
        announced: set[str] = set()
        while True:
            given = {
                name: [each.reshape(shape) for each in layout.split(value, self._outer)]
                for name, (layout, value, shape) in self._values.items()
            }
            runs = [runner({name: each[i] for name, each in given.items()}, i) for i in range(self._outer.numel())]
            for copies in zip(*runs, strict=False):
                if copies[0].name not in announced:
                    announced.add(copies[0].name)
                    self._announce(copies)
                    if copies[0].latent:  # the sites after it need its value
                        break
            else:
                return

    def _announce(self, copies: tuple[Site, ...]) -> None:
        site, outer = copies[0], self._outer
        with ExitStack() as stack:
            for frame in site.plates:
                stack.enter_context(self._plate(frame))
            if site.deterministic:
                own = min(len(site.plates), site.value.dim() - site.fn.event_dim)
                layout = _Layout(site.value.shape[:own], site.value.shape[own:], self._depth)
                pyro.deterministic(site.name, layout.joined([each.value for each in copies], outer), len(layout.event))
                return
            scale = site.scale * (self._batch.size / self._batch.num_docs if site.local else 1)  # the plate scales anew
            stack.enter_context(poutine.scale(scale=scale))
            if site.mask is not None:
                stack.enter_context(poutine.mask(mask=site.mask))
            # Outside all plates, dimensions that were not declared belong to the event.
            fns = [each.fn if site.plates else each.fn.to_event() for each in copies]
            layout = _Layout(fns[0].batch_shape, fns[0].event_shape, self._depth)
            if isinstance(site.value, SparseCounts):
                pyro.sample(site.name, Copies(fns, outer, self._depth, (self._dense, site.value)), obs=self._dense)
                return
            observed = layout.joined([each.value for each in copies], outer) if site.observed else None
            plain = not outer and not isinstance(fns[0], CountDistribution)
            value = pyro.sample(site.name, fns[0] if plain else Copies(fns, outer, self._depth), obs=observed)
        if site.latent:
            self._values[site.name] = layout, value, site.fn.shape()
            self._outer = torch.broadcast_shapes(outer, layout.outer(value))

    def _plate(self, frame: Any) -> Any:
        if frame.name not in self._plates:
            documents = frame.name == DOCUMENTS
            self._plates[frame.name] = (
                self._batch.plate() if documents else pyro.plate(frame.name, frame.size, dim=frame.dim)
            )
        return self._plates[frame.name]
