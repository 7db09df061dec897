"""Passing counts upwards: from t·log a to terms of the same form in what `a` was computed from.

A copy hands its counts back, and a product hands them to both factors. A sum is the one step that needs a draw: each
count is given to one summand, in proportion to its size.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.compute.simd import kernel, stream
from ppl_topics.compute.variates import fine_uniform
from ppl_topics.errors import InputError
from ppl_topics.inference.kernels.derived.terms import Move, State, Term
from ppl_topics.tracing.tape import Node, Tape, aten, listed

_COPYING = (
    "alias cat clone embedding expand flip gather index index_select permute repeat roll select slice squeeze stack t "
    "transpose unsqueeze reshape _to_copy"
)
_COPIES = {getattr(aten, name) for name in _COPYING.split()}


def _addends(first: Any, second: Any) -> list[Tensor]:
    parts = torch.broadcast_tensors(*(torch.as_tensor(each).double() for each in (first, second)))
    return [torch.stack(parts, -1).reshape(1, -1, 2), torch.ones(1, 1, 2)]


def _summands(value: Tensor, axes: Any = None, *_: Any) -> list[Tensor]:
    axes = list(axes or range(value.dim()))
    rows = value.movedim(axes, list(range(-len(axes), 0))).reshape(1, -1, int(np.prod([value.shape[i] for i in axes])))
    return [rows, torch.ones(1, 1, rows.shape[2])]


#: Each kind of sum as Σ_k left[b, i, k]·right[b, j, k].
_SUMS: dict[Any, Callable[..., list[Tensor]]] = {
    aten.add: _addends,
    aten.sum: _summands,
    aten.mean: _summands,
    aten.mm: lambda left, right: [left[None], right.T[None]],
    aten.mv: lambda left, right: [left[None], right[None, None]],
    aten.bmm: lambda left, right: [left, right.mT],
}
PASSABLE = {*_COPIES, *_SUMS, aten.mul, aten.div, listed}


def made_by(node: Node, inputs: Collection[Node], kinds: Collection[Any] = PASSABLE) -> bool:
    """Whether `node` is computed from these inputs by such operators alone."""
    return all(
        each.kind in kinds
        and each.kwargs.get("alpha", 1) == 1
        and not each.kwargs.get("rounding_mode")
        and (each.real or each.op is listed)
        for each in node.ancestry
        if each.op and not each.inputs.isdisjoint(inputs)
    )


@kernel
def _split(
    counts: np.ndarray, left: np.ndarray, right: np.ndarray, to_left: np.ndarray, to_right: np.ndarray, state: np.uint64
) -> None:
    used, running = np.empty(left.shape[2], np.int64), np.empty(left.shape[2])
    for b in range(len(counts)):
        for i in range(counts.shape[1]):
            size = 0
            for k in range(left.shape[2]):  # a row is often sparse, as that of a document's authors is
                used[size] = k
                size += left[b, i, k] != 0
            for j in range(counts.shape[2]):
                if counts[b, i, j] == 0 or size == 0:
                    continue
                mass = 0.0
                for place in range(size):
                    mass += left[b, i, used[place]] * right[b, j, used[place]]
                    running[place] = mass
                for _ in range(counts[b, i, j]):
                    state, uniform = fine_uniform(state)
                    threshold = uniform * mass
                    k = used[np.searchsorted(running[: size - 1], threshold, "right")]
                    to_left[b, i, k] += 1
                    to_right[b, j, k] += 1


@dataclass(frozen=True, eq=False)
class Split(Move):
    """Shares out the counts of a sum."""

    site: str
    counts: Node
    factors: list[Node]  # left and right
    shares: list[Node]  # inputs of the same shapes

    def __call__(self, state: State) -> None:
        factors = [np.ascontiguousarray(state.values.array(node)) for node in self.factors]
        if min(factor.min() for factor in factors) < 0:
            raise InputError(f"site {self.site!r} is added to something that can be negative, so it is in no mixture")
        counts = state.values.array(self.counts).astype(np.int64, order="C").reshape(*factors[0].shape[:2], -1)
        _split(counts, *factors, *(shares := [np.zeros(factor.shape) for factor in factors]), stream(state.rng))
        for node, share in zip(self.shares, shares, strict=True):
            state.values[node] = share


@dataclass(frozen=True)
class Passed:
    counts: Node  # those that reached the site
    moves: list[Move]  # which draw them
    terms: list[Term]  # those that stand in the place of the count terms
    sources: frozenset[Node]  # the inputs that say where the counts go


def passed_to(tape: Tape, name: str, site: Node, terms: list[Term]) -> Passed | None:
    """Pass these count terms up to a site, if they are sums and products of it with parts that are not negative."""
    waiting: dict[Node, Node] = {}
    moves: list[Move] = []
    left, sources = [], set()

    def give(node: Any, counts: Any) -> None:
        if isinstance(node, Node) and node.inputs:
            sources.update(counts.inputs)
            if counts.shape != node.shape:
                counts = tape.apply(lambda t: t.double().sum_to_size(node.shape), counts)
            waiting[node] = tape.apply(torch.add, waiting[node], counts) if node in waiting else counts

    for term in terms:
        give(term.base, term.counts)
    reached = tape.apply(lambda: torch.zeros(site.shape))
    while waiting:
        node = max(waiting, key=lambda node: node.order)
        counts = waiting.pop(node)
        if node is site:
            reached = counts
        elif site not in node.inputs:
            left.append(Term.of_counts(tape, counts, node))
        elif not made_by(node, [site]):
            return None
        elif node.kind in _COPIES:
            operands = list(dict.fromkeys(each for each in node.operands if each.real and each.inputs))
            for pair in zip(
                operands, tape.gradients(node, operands, tape.apply(Tensor.double, counts))[1:], strict=True
            ):
                give(*pair)
        elif node.kind in _SUMS:
            factors = _as_product(tape, node)
            if not all((trial[each] >= 0).all() for each in factors for trial in tape.trials):
                return None
            moves.append(split := Split(name, counts, factors, [tape.input(1 + torch.rand(f.shape)) for f in factors]))
            for pair in zip(factors, split.shares, strict=True):
                give(*pair)
        else:
            first, second = node.args
            if isinstance(first, Node) and not all((trial[first] >= 0).all() for trial in tape.trials):
                return None
            give(first, counts)
            if node.kind is aten.mul:
                give(second, counts)
            elif isinstance(second, Node) and second.inputs:
                left.append(Term(tape.apply(torch.neg, Term.of_counts(tape, counts, second).density), reads=(second,)))
    return Passed(reached, moves, left, frozenset(sources))


def _as_product(tape: Tape, node: Node) -> list[Node]:
    def factors(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        return _SUMS[node.kind](*(next(given) if isinstance(arg, Node) else arg for arg in node.args))

    return tape.apply(factors, *node.parents)
