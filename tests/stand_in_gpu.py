"""CUDA devices for a machine that has none. Values are computed on the CPU, and each storage bears a device's name.

It keeps the rules by which code that runs on a CPU fails on a GPU: operands must be on one device, NumPy cannot read a
GPU's tensor, each GPU has a generator of its own with a state of 16 bytes, and memory runs out. It runs no CUDA kernel,
so it says nothing of speed, of the order of sums, or of operations that CUDA lacks.
"""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch import Tensor
from torch.utils import _device
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
_ANYWHERE = "anywhere"  # made inside torch, which would have put it beside the operands
_FACTORIES = "arange as_tensor empty eye full linspace ones rand randint randn randperm scalar_tensor tensor zeros"
_FOLLOWERS = "empty_like full_like ones_like rand_like randn_like zeros_like"
_METHODS = "new_empty new_full new_ones new_tensor new_zeros"
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # these take indices from the host
_WAITING = {"_local_scalar_dense", "equal", "is_nonzero", "masked_select", "nonzero"}  # the host needs a value
_NO_HOST_SCALARS = {"cat", "stack", "gather", "index_add", "index_add_", "scatter", "scatter_add", "_fused_adam_"}


def _place(tensor):
    return getattr(tensor.untyped_storage(), "place", CPU) if tensor.layout == torch.strided else _ANYWHERE


def _put(tensor, place):
    if tensor.layout == torch.strided:
        tensor.untyped_storage().place = place
    return tensor


def _device_of(tensor):
    return CPU if _place(tensor) is _ANYWHERE else _place(tensor)


def _default_device():
    modes = torch.overrides._get_current_function_mode_stack()
    return next((mode.device for mode in reversed(modes) if isinstance(mode, _device.DeviceContext)), None)


class StandIn(TorchDispatchMode):
    def __init__(self, count):
        super().__init__()
        self.count, self.current = count, 0
        self.streams = [[0, 0] for _ in range(count)]  # each GPU's seed, and the draws made since
        self.operations = [0] * count
        self.largest = float("inf")  # entries of a tensor for which there is room
        self.may_wait = True
        self._making = None

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.overloadpacket.__name__
        given = args if name == "_fused_adam_" else (args, kwargs)  # torch moves its keywords to the true device
        tensors = [leaf for leaf in tree_leaves(given) if isinstance(leaf, Tensor)]
        places = [_place(tensor) for tensor in tensors]
        if not self.may_wait and name in _WAITING and set(places) - {CPU, _ANYWHERE}:
            raise RuntimeError(f"called a synchronizing CUDA operation: {name}")
        if name == "copy_":
            return function(*args, **kwargs) if places[0] is not _ANYWHERE else _put(function(*args), places[1])
        place = self._making or self._common(name, tensors, places)
        on_gpu = place not in (CPU, _ANYWHERE)
        if on_gpu and torch.Tag.nondeterministic_seeded in function.tags:
            with self._drawing(self.streams[place.index]):
                result = function(*args, **kwargs)
        else:
            result = function(*args, **kwargs)
        for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
            if on_gpu and tensor.numel() > self.largest:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            if not (self._making and function.is_view):
                _put(tensor, place)
        if on_gpu:
            self.operations[place.index] += 1
        return result

    @staticmethod
    def _common(name, tensors, places):
        gpus = set(places) - {CPU, _ANYWHERE}
        strays = [
            tensor
            for i, (tensor, place) in enumerate(zip(tensors, places, strict=True))
            if place == CPU
            and not (i and name in _INDEXING and not (tensor.is_floating_point() and tensor.dim()))
            and (tensor.dim() or name in _NO_HOST_SCALARS or (not i and name.endswith("_")))
        ]
        if len(gpus) > 1 or (gpus and strays):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {places}")
        return gpus.pop() if gpus else CPU if CPU in places else _ANYWHERE

    @contextmanager
    def _drawing(self, stream):
        state = torch.get_rng_state()
        stream[1] += 1
        torch.default_generator.manual_seed(hash(tuple(stream)) % 2**32)
        try:
            yield
        finally:
            torch.set_rng_state(state)

    def _named(self, device):
        device = torch.device(device)
        if device.type == "cpu":
            return CPU
        if (device.index or 0) >= self.count:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return torch.device("cuda", self.current if device.index is None else device.index)

    def _made(self, place, make):
        outer, self._making = self._making, place
        try:
            return _put(make(), place)
        finally:
            self._making = outer

    def _factory(self, original, follows):
        def make(*args, device=None, **kwargs):
            source = args[0] if args and isinstance(args[0], Tensor) else None
            if follows:
                place = self._named(device) if device else _place(source)
            elif source is not None and original.__name__ == "as_tensor":
                return original(*args, device=CPU, **kwargs).to(device or _default_device() or source.device)
            else:
                place = self._named(device or _default_device() or CPU)
            return self._made(place, partial(original, *args, device=CPU, **kwargs))

        return make

    def _to(self, original):
        def to(tensor, *args, copy=False, **kwargs):
            if args and isinstance(args[0], Tensor):
                device, dtype = args[0].device, args[0].dtype
            else:
                device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            result = original(tensor, dtype or tensor.dtype, copy=copy)
            if device is None or self._named(device) == _place(result):
                return result
            return _Transfer.apply(
                result, partial(self._made, self._named(device)), partial(self._made, _place(result))
            )

        return to

    @contextmanager
    def _selecting(self, device):
        before, self.current = self.current, self._named(device).index
        try:
            yield
        finally:
            self.current = before

    def _seed(self, seed):
        self.streams[self.current] = [seed % 2**63, 0]

    def _seed_all(self, seed):
        self.streams = [[seed % 2**63, 0] for _ in self.streams]

    def _get_state(self, device="cuda"):
        return torch.tensor(self.streams[self._named(device).index], device=CPU).view(torch.uint8)

    def _set_state(self, state, device="cuda"):
        if len(state) != 16:
            raise RuntimeError("RNG state is wrong size")
        self.streams[self._named(device).index] = state.view(torch.int64).tolist()


class _Transfer(torch.autograd.Function):
    """A copy to another device, whose gradient comes back."""

    @staticmethod
    def forward(context, tensor, there, back):
        context.back = back
        return there(tensor.clone)

    @staticmethod
    def backward(context, gradient):
        return context.back(gradient.clone), None, None


@contextmanager
def gpus(count=1):
    """Inside, torch finds `count` CUDA devices."""
    _device._device_constructors()  # it remembers the functions that it finds first
    mode, as_numpy, deep_copy = StandIn(count), Tensor.numpy, Tensor.__deepcopy__

    def numpy(tensor, force=False):
        if tensor.is_cuda and not force:
            raise TypeError(f"can't convert {tensor.device} device type tensor to numpy")
        return as_numpy(tensor.cpu() if tensor.is_cuda else tensor, force=force)

    methods = {name: mode._factory(getattr(Tensor, name), True) for name in _METHODS.split()} | {
        "device": property(_device_of),
        "is_cuda": property(lambda tensor: _device_of(tensor) != CPU),
        "is_cpu": property(lambda tensor: _device_of(tensor) == CPU),
        "to": mode._to(Tensor.to),
        "cpu": lambda tensor: tensor.to(CPU),
        "cuda": lambda tensor: tensor.to("cuda"),
        "numpy": numpy,
        "__deepcopy__": lambda tensor, memo: tensor.detach().clone() if tensor.is_cuda else deep_copy(tensor, memo),
    }
    functions = {name: mode._factory(getattr(torch, name), False) for name in _FACTORIES.split()}
    functions |= {name: mode._factory(getattr(torch, name), True) for name in _FOLLOWERS.split()}
    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: count,
        "current_device": lambda: mode.current,
        "get_device_capability": lambda _: (8, 0),
        "get_device_name": lambda _: "A stand-in, not a GPU",
        "synchronize": lambda: None,
        "set_sync_debug_mode": lambda debug: setattr(mode, "may_wait", debug != "error"),
        "device": mode._selecting,
        "manual_seed": mode._seed,
        "manual_seed_all": mode._seed_all,
        "get_rng_state": mode._get_state,
        "set_rng_state": mode._set_state,
    }
    with pytest.MonkeyPatch.context() as patch:
        for owner, replacements in ((Tensor, methods), (torch, functions), (torch.cuda, cuda)):
            for name, replacement in replacements.items():
                patch.setattr(owner, name, replacement)
        with mode:
            yield mode
