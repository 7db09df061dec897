"""The state of a kernel that does not say what its state is: all its attributes."""

from collections import Counter
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.inference.runtime.checkpoint import like

_CONTAINERS: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, dict, Counter)}


class Attributes:
    """Make it just after the kernel. What the constructor made is restored in place, so that views and closures stay
    true; two names for one thing stay two names for one thing. The corpus, functions and `given` count as constant."""

    def __init__(self, kernel: Any, corpus: Corpus, *given: Any) -> None:
        self._kernel, self._given = kernel, [corpus, corpus.counts, corpus.vocabulary, *given]
        counts = corpus.counts
        self._data = counts.data, counts.indices, counts.indptr, corpus.lengths, corpus.labels, corpus.covariates
        self._first: list[Any] = []
        self._places: dict[int, int] = {}
        self._collect(vars(kernel))

    def saved(self) -> dict[str, Any]:
        seen: dict[int, int] = {}
        return {name: self._encoded(value, seen, name) for name, value in vars(self._kernel).items()}

    def restore(self, saved: dict[str, Any]) -> None:
        seen: list[Any] = []
        values = {name: self._decoded(value, seen) for name, value in saved.items()}
        vars(self._kernel).clear()
        vars(self._kernel).update(values)

    def _constant(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return not value.flags.writeable or any(np.may_share_memory(value, data) for data in self._data)
        return callable(value) or any(value is given for given in self._given)

    def _collect(self, value: Any) -> None:
        if _plain(value) or id(value) in self._places:
            return
        self._places[id(value)] = len(self._first)
        self._first.append(value)
        if type(value) in _CONTAINERS.values() and not self._constant(value):
            for item in _items(value):
                self._collect(item)

    def _encoded(self, value: Any, seen: dict[int, int], name: str) -> Any:
        if _plain(value):
            return ["scalar", None, np.array(value)] if isinstance(value, np.generic) else value
        place = self._places.get(id(value))
        if place is not None and self._constant(value):
            return ["constant", place, None]
        if id(value) in seen:
            return ["again", None, seen[id(value)]]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            kind, content = "columns" if np.isfortran(value) else "array", value
        elif isinstance(value, np.random.Generator):
            kind, content = "generator", value.bit_generator.state  # type: ignore[assignment]
        elif type(value) in _CONTAINERS.values():
            kind, content = type(value).__name__, [self._encoded(item, seen, name) for item in _items(value)]  # type: ignore[assignment]
        else:
            raise TypeError(
                f"{type(self._kernel).__name__}.{name} holds a {type(value).__name__}. Keep a kernel's state in "
                "arrays, numbers, NumPy generators, lists and dicts, or define its saved() and restore(saved)"
            )
        seen[id(value)] = len(seen)
        return [kind, place, content]

    def _decoded(self, saved: Any, seen: list[Any]) -> Any:
        if not isinstance(saved, list):
            return saved
        kind, place, content = saved
        value = None if place is None else self._first[place]
        if kind in ("scalar", "constant", "again"):
            return content[()] if kind == "scalar" else seen[content] if kind == "again" else value
        if place is not None and self._constant(value):
            raise ValueError("it would change what is constant")
        if kind in ("array", "columns"):
            value = np.array(content, order="F" if kind == "columns" else "C") if value is None else value
            like(np.zeros_like(content), value)
            value[...] = content
        elif kind == "generator":
            value = np.random.default_rng() if value is None else value
            value.bit_generator.state = content
        else:
            items = [self._decoded(item, seen) for item in content]
            value = tuple(items) if kind == "tuple" else _CONTAINERS[kind]() if value is None else value
            if isinstance(value, list):
                value[:] = items
            elif isinstance(value, dict):
                value.clear()
                dict.update(value, zip(items[::2], items[1::2], strict=True))
        seen.append(value)
        return value


def _plain(value: Any) -> bool:
    return value is None or isinstance(value, int | float | str | np.number | np.bool_)


def _items(container: Any) -> list[Any]:
    return [part for pair in container.items() for part in pair] if isinstance(container, dict) else container
