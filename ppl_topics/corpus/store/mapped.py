"""Arrays and sparse matrices that live in files, and are built and read a block at a time."""

import mmap
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

BLOCK = 2**20  # entries
_DOCUMENTS = 2**15  # in a numbered block
NARROW = 2**31 - 1  # the most entries that 32-bit indices reach


def map_file(file: IO[bytes]) -> np.ndarray:
    """A file's bytes. The map is copy-on-write, since numba compiles every kernel anew for a read-only array."""
    if not file.seek(0, 2):
        return np.empty(0, np.uint8)
    if sys.platform == "linux":  # without NORESERVE, Linux refuses such a map of more than its memory
        pages = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000))
    else:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, np.uint8)


class Spool:
    """An array that grows in a nameless file, which goes when its last map does, even if the process is killed."""

    def __init__(self, dtype: Any, folder: Path) -> None:
        self.size, self._dtype, self._folder = 0, np.dtype(dtype), folder
        try:
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        except OSError:  # a store may lie on a read-only disk
            self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, values: Any) -> None:
        array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else values
        try:
            self._file.write(np.ascontiguousarray(array, self._dtype).data)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, str(self._folder)) from error
        self.size += np.size(array)

    def array(self, dtype: Any = None) -> np.ndarray:
        """What was added, after which nothing more can be."""
        with self._file:
            values = map_file(self._file).view(self._dtype)
        if dtype is None or dtype == self._dtype:
            return values
        converted = Spool(dtype, self._folder)
        for block in blocks(values):
            converted.add(block)
        return converted.array()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.raw.close()  # unflushed, since the disk may be full


class MatrixSpool:
    def __init__(self, folder: Path) -> None:
        self._data, self._indices, self._ends = (Spool(dtype, folder) for dtype in (np.int32, np.int32, np.int64))
        self._ends.add([0])

    def add(self, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> None:
        self._ends.add(indptr[1:].astype(np.int64) + self._data.size)
        self._data.add(data)
        self._indices.add(indices)

    def matrix(self, width: int) -> sparse.csr_matrix:
        index = np.int32 if self._data.size <= NARROW else np.int64  # scipy would copy one to match the other
        return wrapped(self._data.array(), self._indices.array(index), self._ends.array(index), width)


def wrapped(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> sparse.csr_matrix:
    """A matrix of these very arrays. scipy's constructor copies any that is a small part of a larger one."""
    matrix = sparse.csr_matrix((len(indptr) - 1, width), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    return (values[start : start + BLOCK] for start in range(0, len(values), BLOCK))


def spans(ends: np.ndarray, size: int | None = None) -> Iterator[tuple[int, int]]:
    """Runs of rows with about `size` entries each, and at most as many rows. Row i ends at `ends[i + 1]`."""
    start, size = 0, size or BLOCK
    while start < len(ends) - 1:
        near = ends[start : start + size + 1]
        reach = near.dtype.type(min(int(near[0]) + size, int(near[-1])))
        stop = start + max(1, int(np.searchsorted(near, reach, side="right")) - 1)
        yield start, stop
        start = stop


def row_blocks(matrix: sparse.csr_matrix, size: int | None = None) -> Iterator[sparse.csr_matrix]:
    """The rows in order, as matrices of about `size` entries that share the memory of this one."""
    for start, stop in spans(matrix.indptr, size):
        ends = matrix.indptr[start : stop + 1]
        entries = slice(ends[0], ends[-1])
        yield wrapped(matrix.data[entries], matrix.indices[entries], ends - ends[0], matrix.shape[1])


def numbered_blocks(counts: sparse.csr_matrix) -> Iterator[tuple[slice, sparse.csr_matrix]]:
    first = 0
    for block in row_blocks(counts):
        for start in range(0, size := block.shape[0], _DOCUMENTS):  # short documents, whose results may be wide
            stop = min(start + _DOCUMENTS, size)
            yield slice(first + start, first + stop), block if size <= _DOCUMENTS else block[start:stop]
        first += size


def stacked(parts: Iterable[sparse.csr_matrix], width: int, folder: Path) -> sparse.csr_matrix:
    spool = MatrixSpool(folder)
    for part in parts:
        spool.add(part.data, part.indices, part.indptr)
    return spool.matrix(width)


def take_rows(matrix: sparse.csr_matrix, rows: np.ndarray, folder: Path) -> sparse.csr_matrix:
    """`matrix[rows]`, in a file unless it is small."""
    ends = np.concatenate([[0], np.cumsum(matrix.indptr[rows + 1] - matrix.indptr[rows], dtype=np.int64)])
    if ends[-1] <= BLOCK:
        return matrix[rows]
    return stacked((matrix[rows[start:stop]] for start, stop in spans(ends)), matrix.shape[1], folder)


def row_sums(block: sparse.csr_matrix) -> np.ndarray:
    running = np.concatenate([[0], np.cumsum(block.data, dtype=np.int64)])
    return np.diff(running[block.indptr])
