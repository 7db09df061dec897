"""A program's arithmetic as a graph of torch's operators.

Only what depends on an input is recorded; everything else is a constant. The graph says exactly what reads what, can
be extended by further arithmetic and by gradients, and runs without Pyro, without autograd and in any thread.
"""

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
#: These take only a shape, a type and a device from their argument.
_FILLS = "zeros", "ones", "full", "empty"
_FACTORIES = {getattr(aten, name) for fill in _FILLS for name in (f"new_{fill}", f"{fill}_like")}
_ORDER = itertools.count()


class Node:
    """An operator with its arguments, which come earlier in `order`; or a `constant`; or else an input."""

    def __init__(
        self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any, constant: bool = False
    ) -> None:
        self.op, self.args, self.kwargs, self.order = op, tuple(args), dict(kwargs), next(_ORDER)
        self.constant: Tensor | None = example if constant else None
        self.shape: Any = getattr(example, "shape", None)
        self.dtype: Any = getattr(example, "dtype", None)
        self.parents = [arg for arg in args if isinstance(arg, Node)]
        own = [self] if op is None and not constant else []
        self.inputs: frozenset[Node] = frozenset(own).union(*(parent.inputs for parent in self.parents))

    @property
    def real(self) -> bool:
        return self.dtype is not None and self.dtype.is_floating_point

    @property
    def kind(self) -> Any:
        """The operator, whatever its overload."""
        return getattr(self.op, "overloadpacket", self.op)

    @property
    def operands(self) -> list["Node"]:
        """The tensors that it reads, those in a list too."""
        return [each for parent in self.parents for each in (parent.parents if parent.op is listed else [parent])]

    @cached_property
    def ancestry(self) -> list["Node"]:
        return ancestry([self])

    def run(self, known: Mapping["Node", Any]) -> Any:
        return self.op(*[known[arg] if type(arg) is Node else arg for arg in self.args], **self.kwargs)


def listed(*items: Any) -> list[Any]:
    return list(items)


def ancestry(nodes: Iterable[Node]) -> list[Node]:
    """These and all that they are computed from, in order."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.parents
    return sorted(found, key=operator.attrgetter("order"))


class Values:
    """The inputs' values. Any other node's is computed when it is asked for, and kept until an input of it changes."""

    def __init__(self, known: Mapping[Node, Any] | None = None) -> None:
        self._known = dict(known or {})

    def copy(self) -> "Values":
        return Values(self._known)

    def __getitem__(self, node: Node) -> Any:
        known = self._known
        if node not in known:
            for each in node.ancestry:
                if each not in known:
                    known[each] = each.run(known) if each.constant is None else each.constant
        return known[node]

    def __setitem__(self, node: Node, value: Any) -> None:
        self._known = {each: old for each, old in self._known.items() if node not in each.inputs}
        self._known[node] = torch.as_tensor(value)

    def array(self, node: Node) -> Any:
        return self[node].numpy()


class Function:
    """Some nodes as straight-line code in one input, for a loop that changes nothing else."""

    def __init__(self, outputs: Sequence[Node], argument: Node) -> None:
        moving = [node for node in ancestry(outputs) if argument in node.inputs and node is not argument]
        read = [*outputs, *(parent for node in moving for parent in node.parents)]
        self._fixed = list(dict.fromkeys(node for node in read if argument not in node.inputs))
        graph = fx.Graph()
        made = {node: graph.placeholder(f"x{i}") for i, node in enumerate([argument, *self._fixed])}
        for node in moving:
            args = tuple(made[arg] if isinstance(arg, Node) else arg for arg in node.args)
            made[node] = graph.call_function(node.op, args, node.kwargs)
        graph.output([made[node] for node in outputs])
        self._code = fx.GraphModule({}, graph).forward

    def given(self, values: Values) -> Callable[[Any], list[Any]]:
        """From an array to a list of arrays, with the other inputs at these values."""
        fixed = [values[node] for node in self._fixed]
        return lambda array: [output.numpy() for output in self._code(torch.from_numpy(array), *fixed)]


class Recording(TorchDispatchMode):
    """While it is entered, operations on tracked tensors become nodes."""

    def __init__(self) -> None:
        super().__init__()
        self._nodes: dict[int, tuple[Any, Node]] = {}  # each keeps its tensor alive, and so its id its own
        self._read: dict[int, Tensor] = {}
        self.paused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Guarding against torch's compiler would import it, which takes over a second."""
        return False

    def track(self, tensor: Any, node: Node) -> Any:
        self._nodes[id(tensor)] = tensor, node
        return tensor

    def follows(self, value: Any) -> bool:
        """Whether it depends on an input."""
        if isinstance(value, list | tuple):
            return any(map(self.follows, value))
        return id(value) in self._nodes and bool(self._nodes[id(value)][1].inputs)

    def call(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """Record a function that torch cannot see into as one node."""
        self.paused = True
        result = function(*(tensor.detach() for tensor in tensors))
        self.paused = False
        return self.track(result, Node(function, [self.node(tensor) for tensor in tensors], {}, result))

    def has_read(self, tensor: Any) -> bool:
        return id(tensor) in self._read

    def node(self, value: Any) -> Any:
        """The node of a tensor or of a list of them. Anything else stands for itself."""
        if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
            return Node(listed, [self.node(item) for item in value], {}, None)
        if isinstance(value, Tensor) and id(value) not in self._nodes:
            self.track(value, Node(None, (), {}, value, constant=True))
        return self._nodes[id(value)][1] if isinstance(value, Tensor) else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.paused or func.overloadpacket in _FACTORIES:
            return func(*args, **kwargs)
        self._read |= {id(arg): arg for arg in args if isinstance(arg, Tensor)}
        if not self.follows(args):
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            return self._in_place(func, args, kwargs)
        result, nodes = func(*args, **kwargs), [self.node(arg) for arg in args]
        if func in (aten.view.default, aten._unsafe_view.default):  # an input may lie otherwise in memory next time
            func = aten.reshape.default
        if func is aten.detach.default:
            return self.track(result, nodes[0])
        node = Node(func, nodes, kwargs, result)
        if node.real and not any(each.real for each in node.operands) and "dtype" not in kwargs:
            # Whole numbers times 0.5 take the default type, which may be another when the graph runs.
            nodes = [self._real(each) if isinstance(each, Node) else each for each in nodes]
            node = Node(func, nodes, kwargs, result)
        for i, part in enumerate(result if isinstance(result, list | tuple) else ()):
            if func is aten.unbind.int:
                self.track(part, Node(aten.select.int, (nodes[0], (*nodes, 0)[1], i), {}, part))
            else:
                self.track(part, Node(operator.getitem, (node, i), {}, part))
        return self.track(result, node) if isinstance(result, Tensor) else result

    def _real(self, node: Node) -> Node:
        return Node(aten._to_copy.default, [node], {"dtype": torch.float64}, torch.empty(node.shape, device="meta"))

    def _in_place(self, func: Any, args: Any, kwargs: Any) -> Any:
        """As an operation on a copy. Writing to a view also gives its base a new node."""
        target, base = args[0], args[0]._base
        before = [
            self.node(each if self.follows(each) else each.clone()) for each in (target, base) if each is not None
        ]
        rest = [self.node(arg) for arg in args[1:]]

        def on_copy(first: Tensor, *others: Any) -> Any:
            return func(first.clone(), *others, **kwargs)

        result, node = func(*args, **kwargs), Node(on_copy, [before[0], *rest], {}, target)
        if base is not None and base.is_contiguous():
            whole = Node(aten.clone.default, before[1:], {"memory_format": torch.contiguous_format}, base)
            place = list(target.shape), list(target.stride()), target.storage_offset() - base.storage_offset()
            self.track(base, Node(aten.as_strided_scatter.default, (whole, node, *place), {}, base))
        return self.track(result, node)


class Tape:
    """Builds on a recorded graph. It runs what it is given on the first of its `trials`, which are values of all the
    inputs, to see the operators."""

    def __init__(self, trials: list[Values]) -> None:
        self.trials = trials

    def input(self, example: Tensor) -> Node:
        node = Node(None, (), {}, example)
        for values in self.trials:
            values[node] = example
        return node

    def apply(self, function: Callable[..., Any], *nodes: Node) -> Any:
        """The node of what `function` makes of these nodes' tensors, or a list of nodes if it gives a list."""
        return self._recorded(lambda tensor, _: function(*map(tensor, nodes)))

    def compiled(self, function: Callable[..., Tensor], *nodes: Node) -> Node:
        """The node of a function outside torch. Its attribute `slope` gives its derivative in its first argument."""
        return self._recorded(lambda tensor, recording: recording.call(function, *map(tensor, nodes)))

    def substituted(self, outputs: Sequence[Node], changes: Mapping[Node, Node]) -> list[Node]:
        """The outputs, with other nodes in the place of some that they read."""
        made = dict(changes)
        for node in ancestry(outputs):
            if node not in made and any(parent in made for parent in node.parents):
                args = [made.get(arg, arg) if isinstance(arg, Node) else arg for arg in node.args]
                made[node] = Node(node.op, args, node.kwargs, node)
        return [made.get(node, node) for node in outputs]

    def gradients(self, output: Node, arguments: Sequence[Node], weights: Node | None = None) -> list[Node]:
        """The output again, and then the gradient of Σ weights·output in each argument."""

        def differentiated(tensor: Callable[[Node], Any], recording: Recording) -> list[Any]:
            made = {node: tensor(node).requires_grad_() for node in arguments}
            for node in output.ancestry:
                if node not in made and any(parent in made for parent in node.parents):
                    known = {parent: made[parent] if parent in made else tensor(parent) for parent in node.parents}
                    made[node] = _differentiable(node, known, recording)
            seed = torch.ones_like(made[output]) if weights is None else tensor(weights)
            leaves = [made[node] for node in arguments]
            return [made[output], *torch.autograd.grad(made[output], leaves, seed, materialize_grads=True)]

        with torch.enable_grad():
            return self._recorded(differentiated)

    def _recorded(self, work: Callable[[Callable[[Node], Any], Recording], Any]) -> Any:
        recording = Recording()

        def tensor(node: Node) -> Any:
            if node.op is listed:
                return [tensor(arg) if isinstance(arg, Node) else arg for arg in node.args]
            recording.paused = True
            value = self.trials[0][node].detach()
            recording.paused = False
            return recording.track(value, node)

        with recording:
            result = work(tensor, recording)
        return [recording.node(each) for each in result] if isinstance(result, list) else recording.node(result)


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: Recording, function: Any, *tensors: Tensor) -> Tensor:
        ctx.slope, ctx.others = partial(recording.call, function.slope, *tensors), [None] * (len(tensors) - 1)
        return recording.call(function, *tensors)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Any, ...]:
        return None, None, outer * ctx.slope(), *ctx.others


def _differentiable(node: Node, known: Mapping[Node, Any], recording: Recording) -> Any:
    if hasattr(node.op, "slope"):
        return _Compiled.apply(recording, node.op, *(known[arg] for arg in node.args))
    # While it is recorded, torch differentiates a running product entry by entry, in case one is zero.
    if node.kind is aten.cumprod and (known[node.args[0]] > 0).all():
        return known[node.args[0]].log().cumsum(node.args[1]).exp()
    return node.run(known)
