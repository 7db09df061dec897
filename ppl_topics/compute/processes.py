"""The processes that share one fit. A process on its own is a group of one, in which every exchange does nothing."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ppl_topics.compute.shared_memory import SharedMemory

_SMALL = 2**16  # entries; smaller tensors travel together, since a message costs more than copying them


@dataclass(frozen=True)
class ProcessGroup:
    """Every process must make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    _host: Any = None  # the group for what is not on a GPU, if the default one cannot take that
    shared: SharedMemory | None = None
    #: Whether a GPU's tensors travel as copies on the host.
    through_host: bool = False

    def add(self, *parts: Tensor | np.ndarray) -> None:
        """Replace each part by its sum over the processes."""
        if self.size == 1:
            return
        with self._travelling(parts) as tensors:
            self._add(tensors)

    def _add(self, tensors: list[Tensor]) -> None:
        bundles: dict[Any, list[Tensor]] = {}
        if self.shared and all(tensor.is_cpu for tensor in tensors):
            for _, piece, posted in self.shared.posted([(None, tensor) for tensor in tensors]):
                reduce(Tensor.add_, posted[2:], torch.add(posted[0], posted[1], out=piece))  # in one order for all
            return
        for place, tensor in enumerate(tensors):
            bundles.setdefault((tensor.dtype, tensor.device) if len(tensor) < _SMALL else place, []).append(tensor)
        joined = [torch.cat(bundle) if len(bundle) > 1 else bundle[0] for bundle in bundles.values()]
        with _exchange():
            _finish([dist.all_reduce(tensor, group=self._group(tensor), async_op=True) for tensor in joined])
        for bundle, total in zip(bundles.values(), joined, strict=True):
            for tensor, values in zip(bundle, total.split([len(tensor) for tensor in bundle]), strict=True):
                tensor.copy_(values)

    def share(self, parts: Sequence[tuple[int, Tensor | np.ndarray]]) -> None:
        """Replace each part by that of the process whose rank stands beside it."""
        if self.size == 1:
            return
        parts = [(owner, part) for owner, part in parts if all(part.shape)]
        with self._travelling([part for _, part in parts]) as flat:
            self._share([(owner, tensor.view(torch.uint8)) for (owner, _), tensor in zip(parts, flat, strict=True)])

    def _share(self, tensors: list[tuple[int, Tensor]]) -> None:
        if self.shared and all(part.is_cpu for _, part in tensors):
            for owner, piece, posted in self.shared.posted(tensors):
                if owner != self.rank:
                    piece.copy_(posted[owner])
            return
        with _exchange():
            _finish([dist.broadcast(part, owner, self._group(part), async_op=True) for owner, part in tensors])

    def barrier(self) -> None:
        """Wait until every process has come here."""
        self.add(np.zeros(1))

    def listed(self, value: float) -> np.ndarray:
        """(size,) each process's value."""
        values = np.zeros(self.size)
        values[self.rank] = value
        self.add(values)
        return values

    def joined(self, rows: np.ndarray) -> np.ndarray:
        """The rows of all processes, in their order."""
        if self.size == 1:
            return rows
        ends = self.listed(len(rows)).cumsum().astype(np.int64)
        parts = np.split(everything := np.empty((ends[-1], *rows.shape[1:]), rows.dtype), ends[:-1])
        parts[self.rank][:] = rows
        self.share([(owner, part.reshape(-1).view(np.uint8)) for owner, part in enumerate(parts)])
        return everything

    @contextmanager
    def _travelling(self, parts: Sequence[Tensor | np.ndarray]) -> Iterator[list[Tensor]]:
        """Flat tensors, whose changes become those of the parts."""
        tensors = [_flat(part if isinstance(part, Tensor) else torch.from_numpy(part)) for part in parts]
        yield (travelling := [tensor.cpu() for tensor in tensors] if self.through_host else tensors)
        for tensor, arrived in zip(tensors, travelling, strict=True):
            if arrived is not tensor:
                tensor.copy_(arrived)

    def _group(self, tensor: Tensor) -> Any:
        return None if tensor.is_cuda else self._host


ALONE = ProcessGroup()


@dataclass(frozen=True)
class SharedRows:
    """A table of `size` rows, of which this process holds those from `first` on. Indexing it is an exchange."""

    processes: ProcessGroup
    own: np.ndarray
    first: int
    size: int

    def __getitem__(self, rows: Any) -> np.ndarray:
        """Rows in rising order."""
        rows = np.arange(self.size)[rows] - self.first
        return self.processes.joined(self.own[rows[(rows >= 0) & (rows < len(self.own))]])


def join() -> ProcessGroup:
    """The caller's own process group, or else the processes that `torchrun` started, or else this one alone."""
    if not dist.is_initialized():
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return ALONE
        with _exchange():
            store, rank, size = next(dist.rendezvous("env://"))
            # The store outlives a restart, and with it the addresses of the processes that died.
            store = dist.PrefixStore(f"ppl-topics {os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
            backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
            dist.init_process_group(backend, store=store, rank=rank, world_size=size)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return _group_of(dist.group.WORLD)


@cache
def _group_of(world: Any) -> ProcessGroup:
    host = None if "gloo" in dist.get_backend() else dist.new_group(backend="gloo")
    processes = ProcessGroup(dist.get_rank(), dist.get_world_size(), host)
    return replace(processes, shared=SharedMemory.open(processes)) if processes.size > 1 else processes


def _flat(tensor: Tensor) -> Tensor:
    """A view of all its entries as they lie in memory, for a tensor that may be transposed but has no gaps."""
    return tensor.detach().permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True)).view(-1)


def _finish(works: list[Any]) -> None:
    for work in works:
        work.wait()


@contextmanager
def _exchange() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ConnectionError(f"another process of this fit has stopped, or cannot be reached: {error}") from error
