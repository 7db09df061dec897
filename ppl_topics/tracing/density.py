"""A program's log density as a function of one unconstrained vector."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.corpus.batch import Batch
from ppl_topics.tracing.enumeration import Choice, Scorer, chosen, drawn
from ppl_topics.tracing.precision import in_precision
from ppl_topics.tracing.program import Program
from ppl_topics.tracing.sites import Site
from ppl_topics.tracing.structure import typical_value


def in_double(seed: int = 0) -> AbstractContextManager[None]:
    """`isolated`, in float64: an accept step compares large energies to within a fraction of a nat."""
    return in_precision(torch.float64, seed)


class Density:
    """Of the continuous sites, with the discrete ones summed out. Use it under `in_double`."""

    def __init__(self, program: Program, batch: Batch) -> None:
        self.program, self.batch, self.size, self.calls = program, batch, 0, 0
        self._places: dict[str, tuple[slice, torch.Size]] = {}
        for name, site in program.record("model", batch, typical_value).items():
            if site.latent and not site.discrete:
                shape = biject_to(site.fn.support).inverse_shape(site.value.shape)
                self._places[name] = slice(self.size, self.size + torch.Size(shape).numel()), shape
                self.size = self._places[name][0].stop
        self._evaluate: Callable[[Tensor], tuple[Tensor, Tensor]] = self._with_gradient

    def sites(self, point: Tensor) -> tuple[dict[str, Site], Tensor]:
        """The program's run at this point, with its discrete sites drawn given the point, and the log density."""
        values, volume = self._values(point)
        joints, tables = self._joints(values)
        shared = int(torch.distributions.Categorical(logits=joints).sample()) if len(joints) > 1 else 0
        choice = self.program.choices(local=False)[shared]
        if tables:
            choice = choice | drawn(self.program.choices(local=True), tables[shared])
        return self._run(values, choice), volume + joints.logsumexp(0)

    def log_density(self, point: Tensor) -> Tensor:
        values, volume = self._values(point)
        joints = self._joints(values)[0]
        return volume + (joints.logsumexp(0) if len(joints) > 1 else joints[0])

    def _values(self, point: Tensor) -> tuple[dict[str, Site], Tensor]:
        """A run at this point and the first choices, and the log determinant of the map onto its sites."""
        volumes, first = [], self.program.choices(local=False)[0] | self.program.choices(local=True)[0]

        def value(site: Site) -> Tensor:
            if site.name in first:
                return chosen(first, site, self.batch)
            place, shape = self._places[site.name]
            free, onto = point[place].reshape(shape), biject_to(site.fn.support)
            volumes.append(onto.log_abs_det_jacobian(free, result := onto(free)).sum())
            return result

        return self.program.record("model", self.batch, value), torch.stack(volumes).sum()

    def _run(self, first: dict[str, Site], choice: Choice) -> dict[str, Site]:
        def value(site: Site) -> Tensor:
            return chosen(choice, site, self.batch) if site.name in choice else first[site.name].value

        return self.program.record("model", self.batch, value) if choice else first

    def _joints(self, first: dict[str, Site]) -> tuple[Tensor, list[Tensor]]:
        """For each choice of the global discrete sites: the log joint, and the (C, B) one of the documents' choices."""
        joints, tables, options, scorer = [], [], self.program.choices(local=True), Scorer()
        for shared in self.program.choices(local=False):
            sites = self._run(first, shared)
            if options == [{}]:
                joints.append(log_joint(sites))
                continue
            runs = (self._run(first, shared | choice) for choice in options)
            tables.append(torch.stack([scorer.documents(run.values(), self.batch) for run in runs]))
            outside = log_joint({name: site for name, site in sites.items() if not site.local})
            joints.append(outside + tables[-1].logsumexp(0).sum() * self.batch.num_docs / self.batch.size)
        return torch.stack(joints), tables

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
