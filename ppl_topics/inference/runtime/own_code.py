"""What a user's own program is made of, so that a checkpoint can tell when it has been edited.

It is read from the compiled functions, which a prompt and a notebook have too, and which stay as they are when their
file is edited during a fit. Comments, docstrings and the rest of a script do not count.
"""

import dis
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.distributions import Distribution

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}
_CHANGES = {"STORE_SUBSCR", "append", "extend", "add", "update", "setdefault", "pop"}
_PLAIN = int | float | str | bytes | np.generic | np.ndarray | None


def own_code(*roots: Any) -> list[Any]:
    """The instructions and constants of the user's functions and classes that these objects use, as plain data."""
    walk = _Walk({_package((root if isinstance(root, type) else type(root)).__module__) for root in roots})
    for root in roots:
        walk.read(root)
    return walk.found


def _package(module: str | None) -> str:
    return str(module).partition(".")[0]


class _Walk:
    def __init__(self, packages: set[str]) -> None:
        #: Those of the program's own classes, which count even if they are installed.
        self._packages = packages - sys.stdlib_module_names
        self._seen: dict[int, Any] = {}  # kept alive, so that no id is used twice
        self.found: list[Any] = []

    def read(self, value: Any) -> Any:
        """Follow `value` to the code in it. Returns it as plain data, as far as it is such."""
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, Tensor):
            return value.detach().cpu().to_dense().double().numpy()
        if isinstance(value, set | frozenset):
            return {item for item in value if isinstance(item, _PLAIN)}
        if id(value) in self._seen:
            return None
        self._seen[id(value)] = value
        if isinstance(value, list | tuple | dict):
            return [self.read(item) for item in (value.items() if isinstance(value, dict) else value)]
        if isinstance(value, Distribution):
            return [self.read(type(value)), type(value).__name__, self.read(_parameters(value))]
        if isinstance(value, partial):
            return self.read((value.func, value.args, value.keywords))
        if isinstance(value, FunctionType) and self._is_own(value.__globals__.get("__name__")):
            self.found.append(self._function(value))
        elif isinstance(value, type):
            for base in filter(lambda base: self._is_own(base.__module__), value.__mro__):
                members = sorted(vars(base).items())
                self.found.append([self.read(member) for member in members if _is_written(*member)])
        elif isinstance(value, nn.Module):
            self.read([type(value), *value.children(), *filter(callable, vars(value).values())])
        elif isinstance(value, MethodType | classmethod | staticmethod):
            self.read(value.__func__)
        elif isinstance(value, property | cached_property):
            self.read(value.fget if isinstance(value, property) else value.func)
        else:  # such as a decorated function, or a PyroSample
            held = getattr(value, "__dict__", {})
            self.read([type(value), held.get("__wrapped__"), held.get("prior")])
        return None

    def _function(self, function: FunctionType) -> list[Any]:
        steps = list(_instructions(function.__code__))
        names = dict.fromkeys(argument for _, argument in steps if isinstance(argument, str))
        # What a function changes is state, such as a counter or a log, and no part of the program.
        stored = {argument for operation, argument in steps if operation in _STORES}
        fills = not _CHANGES.isdisjoint([*names, *(operation for operation, _ in steps)])
        loaded = [argument for operation, argument in steps if operation in ("LOAD_GLOBAL", "LOAD_NAME")]
        used = [(name, function.__globals__.get(name)) for name in dict.fromkeys(loaded)]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                used.append((name, cell.cell_contents))
        opened = set()
        for _, holder in used:  # it grows, as for a module inside a package
            if id(holder) not in opened and self._holds_settings(holder):
                opened.add(id(holder))
                held = getattr(holder, "__dict__", {})
                used += [(name, held[name]) for name in names if name in held]
        kept = [v for name, v in used if name not in stored and not (fills and isinstance(v, list | dict | set))]
        values = [value for value in kept if not isinstance(value, ModuleType)]
        return [steps, self.read([function.__defaults__, function.__kwdefaults__, *values])]

    def _holds_settings(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return self._is_own(value.__name__)
        return isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value))

    def _is_own(self, module: str | None) -> bool:
        if (package := _package(module)) in ("ppl_topics", *sys.stdlib_module_names):
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return package in self._packages or not file.startswith(_LIBRARIES)


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif step.opname != "NOP":
            yield step.opname, step.argval


def _is_written(name: str, member: Any) -> bool:
    """Python and abc add members such as `__doc__`, `__firstlineno__` and `_abc_impl`."""
    return isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))


def _parameters(distribution: Distribution) -> dict[str, Any]:
    """As they were given: others are added on first use."""
    lazy = [name for name in vars(distribution) if hasattr(type(distribution), name)]
    given = {name: value for name, value in vars(distribution).items() if name not in lazy}
    return {name: value for name, value in given.items() if isinstance(value, Tensor | Distribution)}
