"""A program's log density as a function of one unconstrained vector."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.isolation import isolated
from ppl_topics.tracing.program import Program
from ppl_topics.tracing.sites import Site
from ppl_topics.tracing.structure import typical_value


@contextmanager
def in_double(seed: int = 0) -> Iterator[None]:
    """`isolated`, in float64: an accept step compares large energies to within a fraction of a nat."""
    with isolated(seed, threads=1):
        usual = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(usual)


class Density:
    """Use it under `in_double`."""

    def __init__(self, program: Program, batch: Batch) -> None:
        self.program, self.batch, self.size, self.calls = program, batch, 0, 0
        self._places: dict[str, tuple[slice, torch.Size]] = {}
        for name, site in program.record("model", batch, typical_value).items():
            if site.latent:
                shape = biject_to(site.fn.support).inverse_shape(site.value.shape)
                self._places[name] = slice(self.size, self.size + torch.Size(shape).numel()), shape
                self.size = self._places[name][0].stop
        self._evaluate: Callable[[Tensor], tuple[Tensor, Tensor]] = self._with_gradient

    def sites(self, point: Tensor) -> tuple[dict[str, Site], Tensor]:
        """The program's run at this point, and the log determinant of the map onto its sites."""
        volumes = []

        def value(site: Site) -> Tensor:
            place, shape = self._places[site.name]
            free, onto = point[place].reshape(shape), biject_to(site.fn.support)
            volumes.append(onto.log_abs_det_jacobian(free, result := onto(free)).sum())
            return result

        return self.program.record("model", self.batch, value), torch.stack(volumes).sum()

    def log_density(self, point: Tensor) -> Tensor:
        sites, volume = self.sites(point)
        return volume + log_joint(sites)

    def potential(self, point: dict[str, Tensor]) -> Tensor:
        """In the form that Pyro's kernels take."""
        self.calls += 1
        return _Potential.apply(point["point"], self._evaluate)

    def compile(self) -> None:
        """Record the value and the gradient as one graph, which runs about three times as fast as the program.
        One that branches on its values cannot be recorded, or fails the check, and is run as it is."""
        from torch.fx.experimental.proxy_tensor import make_fx

        first, *others = torch.randn(3, self.size)
        expected = [self._with_gradient(point) for point in others]
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            module = make_fx(lambda point: self._traceably(point))(first)
            module.graph.eliminate_dead_code()
            module.recompile()
            compiled = torch.jit.freeze(torch.jit.trace(module, first, check_trace=False).eval())
            torch.testing.assert_close([compiled(point) for point in others], expected)
            self._evaluate = compiled

    def _traceably(self, point: Tensor) -> tuple[Tensor, Tensor]:
        with _InsideTorch():
            return self._with_gradient(point)

    def _with_gradient(self, point: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            point = point.detach().requires_grad_()
            energy = -self.log_density(point)
            return energy.detach(), torch.autograd.grad(energy, point)[0]


def log_joint(sites: dict[str, Site]) -> Any:
    return sum(site.total(site.fn.log_prob(site.value)) for site in sites.values() if not site.deterministic)


class _InsideTorch(torch.overrides.TorchFunctionMode):
    """A value that left torch would be recorded as a constant. The recorder itself refuses `item` and `bool`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            raise RuntimeError("the program reads its values outside torch")
        return func(*args, **kwargs or {})


class _Potential(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, point: Tensor, evaluate: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Tensor:
        energy, ctx.gradient = evaluate(point.detach())
        return energy

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        return outer * ctx.gradient, None
