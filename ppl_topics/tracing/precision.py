"""Running a program in the precision that it was built in, whatever torch's default is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ppl_topics.models.isolation import isolated


@contextmanager
def in_precision(dtype: torch.dtype, seed: int = 0, threads: int | None = 1) -> Iterator[None]:
    """`isolated`, with `dtype` as torch's default."""
    with isolated(seed, threads):
        usual = torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            yield
        finally:
            torch.set_default_dtype(usual)


class Promotion(torch.overrides.TorchFunctionMode):
    """Lets a program that calls `.float()`, or holds float32 tensors, run in float64."""

    needed = False  # whether it has met such a tensor

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.float:
            func, self.needed = Tensor.double, True
        args, kwargs = tree_map_only(Tensor, self._promoted, (args, kwargs or {}))
        result = func(*args, **kwargs)
        return self._promoted(result) if isinstance(result, Tensor) else result

    def _promoted(self, tensor: Tensor) -> Tensor:
        if tensor.dtype != torch.float32:
            return tensor
        self.needed = True
        return tensor.double()
