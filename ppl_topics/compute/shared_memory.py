"""Memory that the processes of one machine share, which tensors cross faster than they cross gloo's sockets.

With two processes an epoch of SawETM took 10.8 s and not 12.6 s at 200 documents a step each, and 3.28 s and not 3.54 s
at 1,000 (`benchmarks.distributed`). The shared memory of Python and of torch lies in /dev/shm, where Docker allows
64 MB by default, and a process that writes past the limit is killed.
"""

import mmap
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from ppl_topics.compute.processes import ProcessGroup

SLOT = 2**25  # bytes that a process posts at a time. Pages that are never written cost nothing
_LINE = 64
MOST_PROCESSES = 8  # each reads what all the others post, so among more of them gloo's ring has less to do


class SharedMemory:
    """A slot for each process, on two sides that are used in turn. So one barrier a round is enough: a side is
    written again only after the next barrier, which nobody passes before all have finished reading."""

    def __init__(self, memory: mmap.mmap, size: int, rank: int, barrier: Callable[[], None]) -> None:
        self._sides = list(torch.frombuffer(memory, dtype=torch.uint8).view(2, size, -1))
        self._rank, self._barrier = rank, barrier

    @classmethod
    def open(cls, processes: "ProcessGroup") -> Self | None:
        """For a group that has none yet. None unless all of them are on one Linux machine, under one user.

        The memory has no name in any file system, so nothing is left behind by a process that is killed.
        """
        size, rank, add = processes.size, processes.rank, processes.add
        if size > MOST_PROCESSES:
            return None
        place, descriptor, memory = np.zeros(3, np.int64), None, None
        if rank == 0:
            with suppress(AttributeError, OSError):
                descriptor = os.memfd_create(f"ppl-topics {(mark := secrets.randbits(63))}")
                os.ftruncate(descriptor, 2 * size * SLOT)
                place[:] = os.getpid(), descriptor, mark
        add(place)
        with suppress(OSError):
            # On another machine that path is missing, or is some other file.
            if f"ppl-topics {place[2]} " in os.readlink(path := f"/proc/{place[0]}/fd/{place[1]}"):
                with open(path, "r+b") as file:
                    memory = mmap.mmap(file.fileno(), 0)
        add(lacking := np.array([memory is None], np.int64))
        if descriptor is not None:
            os.close(descriptor)
        return None if memory is None or lacking[0] else cls(memory, size, rank, processes.barrier)

    def posted(self, parts: Sequence[tuple[int | None, Tensor]]) -> Iterator[tuple[int | None, Tensor, Tensor]]:
        """Post flat tensors, each by the rank beside it or else by all. Gives them back in pieces, with that rank and
        with what the processes posted, (size, entries), which is valid until the next piece is taken."""
        room, used, waiting = self._sides[0].shape[1], 0, []  # type: ignore[var-annotated]
        for owner, part in parts:
            for piece in part.split(room // part.itemsize) if len(part) else ():
                if used + piece.nbytes > room:
                    yield from self._turned(waiting)
                    used, waiting = 0, []
                slots = self._sides[0][:, used : used + piece.nbytes].view(piece.dtype)
                if owner in (None, self._rank):
                    slots[self._rank] = piece
                waiting.append((owner, piece, slots))
                used += -(-piece.nbytes // _LINE) * _LINE
        yield from self._turned(waiting)

    def _turned(self, waiting: list[tuple[int | None, Tensor, Tensor]]) -> list[tuple[int | None, Tensor, Tensor]]:
        self._barrier()
        self._sides.reverse()
        return waiting
