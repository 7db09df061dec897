"""The line that explains the wait when kernels are first compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

COMPILING = (
    "Compiling for this machine. That takes a few seconds, or up to half a minute for a graph, and is done once."
)
#: Shared by all threads, since a worker may be the first to call a kernel.
_listeners: list[list[Callable[[str], None]]] = []


@contextmanager
def announcing(say: Callable[[str], None] | None) -> Iterator[None]:
    """Within it, `say` gets the line at most once. The outermost block decides, and None keeps silent."""
    _listeners.append(own := [say] if say else [])
    try:
        yield
    finally:
        _listeners[:] = [each for each in _listeners if each is not own]


def announce_compiling() -> None:
    for waiting in _listeners[:1]:
        if waiting:
            waiting.pop()(COMPILING)
