"""Compiling with numba, with a disk cache that follows every source of the compiled code.

numba's own cache watches only a function's own file, though the functions that it calls and the constants that it
reads are compiled into it. After an upgrade it would run the old release's code, and it fails where it cannot write.
"""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature
from numba.extending import is_jitted

from ppl_topics.compute import linking, notices

_PACKAGE = __name__.partition(".")[0]
#: Digests of source files as they were when they were imported. The files may be replaced while a process runs.
_IMPORTED: dict[str, bytes] = {}


def compiler(source: str, cached: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `njit(**options)`, for the module in the file `source`. It does not check for division by zero.

    A `cached` function is kept on disk, wherever numba finds a folder that it can write.
    """
    _note(source)

    def decorate(function: Any) -> Any:
        _note(function.__code__.co_filename)
        dispatcher = _dispatcher(function, options)
        if cached:
            dispatcher._cache = _SourceCache(function, options)
        if cached and options.get("_nrt") is False:
            dispatcher.__class__ = _Entry
            dispatcher.part = _dispatcher(function, options | {"no_cpython_wrapper": True})
        return dispatcher

    return decorate


def _dispatcher(function: Any, options: dict[str, Any]) -> Any:
    pipeline = linking.UnsweptCompiler
    if options.get("_nrt") is False:
        pipeline = linking.PartCompiler if options.get("no_cpython_wrapper") else linking.WholeCompiler
    return njit(pipeline_class=pipeline, error_model="numpy", **{"no_cfunc_wrapper": True} | options)(function)


class _Entry(CPUDispatcher):
    """A function that Python may call. Compiled code calls its `part` in its place; see `linking`."""

    @property
    def _numba_type_(self) -> Any:
        return self.part._numba_type_


class _SourceCache(NullCache):
    """numba's cache, in files that are named by a digest of the sources, so that stale ones are never opened."""

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        self._function, self._options = function, options

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Our code needs only numba's runtime in order to load. `refresh` imports all that numba can compile.
        if _package(self._function) == _PACKAGE:
            rtsys.initialize(context)
        else:
            context.refresh()
        found = None
        with suppress(OSError):
            if files := self._files(signature):
                found = files._load_overload(signature, context)
        if found is None:
            notices.announce_compiling()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # such as a full disk
            if files := self._files(signature):
                files.save_overload(signature, compiled)

    def _files(self, signature: Any) -> Any:
        try:
            files = FunctionCache(self._function)
        except RuntimeError:  # no folder can be written
            return None
        kinds = [type(kind) for kind in normalize_signature(signature)[0]]  # ours bring code of their own
        sources = [__file__, linking.__file__, *(inspect.getfile(kind) for kind in kinds if _package(kind) == _PACKAGE)]
        parts = {repr(self._options).encode(), *map(_source, sources), *_dependencies(self._function)}
        key = sha256(b"".join(sorted(parts))).hexdigest()[:16]
        files._cache_file = IndexDataCacheFile(files.cache_path, f"{files._impl.filename_base}.{key}", key)
        return files


def _dependencies(function: FunctionType) -> set[bytes]:
    """Digests of the files of `function` and of all that it calls, and of the constants that these functions read."""
    parts, seen, waiting = set(), {function}, [function]
    while waiting:
        called, facts = _uses(waiting.pop())
        parts |= facts
        waiting += called - seen
        seen |= called
    return parts


@cache
def _uses(function: FunctionType) -> tuple[set[FunctionType], set[bytes]]:
    """The functions that it names, and digests of its file and its constants. Constants count by their values, which
    may have been computed anywhere."""
    called, facts, ours = set(), {_source(function.__code__.co_filename)}, (_PACKAGE, _package(function))
    for name, value in _named(function, ours):
        inner = getattr(value, "__wrapped__", value)  # of a compiled function or an intrinsic
        if isinstance(inner, FunctionType) and (is_jitted(value) or _package(inner) in ours):
            called.add(inner)
        if is_jitted(value):
            value = str(sorted(value.targetoptions.items()))
        if (constant := _constant(value)) is not None:
            facts.add(sha256(f"{function.__qualname__} {name} {constant}".encode()).digest())
    return called, facts


def _named(function: FunctionType, packages: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Its defaults, closure and globals, and the attributes that it may take from modules of these packages."""
    code = function.__code__
    yield from ((f"default {i}", value) for i, value in enumerate(function.__defaults__ or ()))
    yield from zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True)
    names, spaces = set(_names(code)), [function.__globals__]
    for space in spaces:
        for name in names & space.keys():
            yield name, (value := space[name])
            own = isinstance(value, ModuleType) and value.__name__.partition(".")[0] in packages
            if own and not any(vars(value) is other for other in spaces):
                spaces.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _constant(value: Any) -> str | None:
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype} {value.shape} {sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, tuple):
        return str([_constant(item) for item in value])
    return repr(value) if value is None or isinstance(value, int | float | complex | str | bytes) else None


def _package(value: Any) -> str:
    return str(value.__module__).partition(".")[0]


def _source(file: str) -> bytes:
    if file not in _IMPORTED:
        _note(file)
    return _IMPORTED[file]


def _note(file: str) -> None:
    try:
        _IMPORTED[file] = _digest(file, os.stat(file).st_mtime_ns)
    except OSError:  # typed at a prompt, so no other process can be known to have the same code
        _IMPORTED[file] = os.urandom(16)


@cache
def _digest(file: str, modified: int) -> bytes:
    return sha256(Path(file).read_bytes()).digest()
