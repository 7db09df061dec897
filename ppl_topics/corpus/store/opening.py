"""A store's bytes, kept safe from a program that writes over the file, as `cp` does."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ppl_topics.corpus.store.mapped import blocks, map_file
from ppl_topics.errors import InputError

MAX_COPIED = 2**32  # bytes


class OpenStore:
    """A map shows whatever is written to its file, and a kernel that meets a shortened one is killed. So the map is of
    a nameless copy, unless the store is too large for that. Either way `check` refuses to go on after a change."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path.absolute(), path.open("rb")
        weakref.finalize(self, self._file.close)
        self._stamp = self._stamped()
        copy = _copy(self._file, self.path.parent) if self._stamp[0] <= MAX_COPIED else None
        self._copied, self.content = copy is not None, map_file(self._file) if copy is None else copy

    def _stamped(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())  # of the file that was opened, which a new one of its name leaves alone
        return status.st_size, status.st_mtime_ns

    def check(self) -> None:
        if (stamp := self._stamped()) == self._stamp:
            return
        if not (self._copied and stamp[0] == len(self.content) and self._same_bytes()):
            raise InputError(
                f"{self.path} was written over while it was in use; read it again. To replace a store safely, write "
                "the new one under another name and then rename it"
            )
        self._stamp = stamp  # it was only touched

    def _same_bytes(self) -> bool:
        self._file.seek(0)
        return all(self._file.read(len(block)) == block.tobytes() for block in blocks(self.content))


def _copy(file: BinaryIO, folder: Path) -> np.ndarray | None:
    """Beside the store, or else in the temporary folder. None if neither can take it."""
    for place in folder, None:
        with suppress(OSError), tempfile.TemporaryFile(dir=place) as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy, 2**18)
            return map_file(copy)
    return None
