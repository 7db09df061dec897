"""Once training is over, what depends on the parameters alone is computed once, and not at every run of a program."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from torch import nn

T = TypeVar("T")


def of_parameters(method: Callable[[Any], T]) -> Callable[[Any], T]:
    """Marks a module's method whose result stays the same after `freeze`. Callers must not change it in place."""

    @wraps(method)
    def remembering(module: nn.Module) -> T:
        kept = vars(module).get("_kept")
        if kept is None:
            return method(module)
        if method.__qualname__ not in kept:
            kept[method.__qualname__] = method(module)
        return kept[method.__qualname__]

    return remembering


def freeze(module: nn.Module) -> None:
    for part in module.requires_grad_(False).modules():
        vars(part)["_kept"] = {}
