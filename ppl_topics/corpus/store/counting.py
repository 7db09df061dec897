"""Counting the words of more text than fits in memory, on every core."""

import multiprocessing
import os
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics.corpus.checks import check_distinct
from ppl_topics.corpus.store.mapped import MatrixSpool, Spool, spans
from ppl_topics.corpus.text.preprocessor import Counted, Preprocessor

_BLOCK = 2**21  # bytes of text that a process counts at a time
_FEW_BLOCKS = 6  # are counted sooner than processes start
_worker_preprocessor = Preprocessor()  # a process keeps its own, and with it the stems that it has worked out


@dataclass(frozen=True, eq=False)
class Texts:
    """Texts as UTF-8 bytes, each decoded when it is asked for. It is indexed like an array of them."""

    data: np.ndarray
    ends: np.ndarray  # text i is data[ends[i] : ends[i + 1]]
    rows: np.ndarray | None = None  # if only these are meant

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.ends) - 1 if self.rows is None else len(self.rows)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows] if self.rows is None else self.rows[rows]
            return str(self.data[self.ends[row] : self.ends[row + 1]].data, "utf-8", "surrogatepass")
        return Texts(self.data, self.ends, (np.arange(len(self)) if self.rows is None else self.rows)[rows])

    def __iter__(self) -> Iterator[str]:
        for block in self.blocks():
            data = block.data.tobytes()
            yield from (data[a:b].decode("utf-8", "surrogatepass") for a, b in pairwise(block.ends.tolist()))

    def tolist(self) -> list[str]:
        return list(self)

    def blocks(self) -> Iterator["Texts"]:
        if self.rows is None:
            for start, stop in spans(self.ends, _BLOCK):
                yield Texts(
                    self.data[self.ends[start] : self.ends[stop]], self.ends[start : stop + 1] - self.ends[start]
                )
        else:
            ends = np.concatenate([[0], np.cumsum(self.ends[self.rows + 1] - self.ends[self.rows])])
            for start, stop in spans(ends, _BLOCK):
                yield Texts.of(map(self.__getitem__, range(start, stop)))


class TextSpool:
    def __init__(self, folder: Path) -> None:
        self.size, self._data, self._ends = 0, Spool(np.uint8, folder), Spool(np.int64, folder)
        self._ends.add([0])

    def add(self, texts: Texts) -> None:
        self._ends.add(texts.ends[1:] + self._data.size)
        self._data.add(texts.data)
        self.size += len(texts)

    def texts(self) -> Texts:
        return Texts(self._data.array(), self._ends.array())


def cores() -> int:
    import joblib

    return int(joblib.cpu_count())  # within a container's quota


def count_blocks(blocks: Iterable[Texts], preprocessor: Preprocessor, processes: int, folder: Path) -> Counted:
    """What `preprocessor.count` gives, but in a file, and with each row's columns in no order."""
    column: defaultdict[str, int] = defaultdict(count().__next__)
    spool = MatrixSpool(folder)
    for counts, words in _counted(iter(blocks), preprocessor, processes):
        ids = np.fromiter(map(column.__getitem__, words), np.int32, len(words))
        check_distinct(len(column))
        spool.add(counts.data, ids[counts.indices], counts.indptr)
    return spool.matrix(len(column)), list(column)


def _counted(blocks: Iterator[Texts], preprocessor: Preprocessor, processes: int) -> Iterator[Counted]:
    first = deque(islice(blocks, _FEW_BLOCKS))
    # A worker of a multiprocessing.Pool may not have children.
    alone = processes == 1 or len(first) < _FEW_BLOCKS or multiprocessing.current_process().daemon
    blocks = chain((first.popleft() for _ in range(len(first))), blocks)
    if alone:
        yield from map(preprocessor.count, blocks)
        return
    # joblib's processes take lambdas, and need no `if __name__` guard. Its `Parallel` would let results pile up.
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(processes, timeout=300, initializer=_start_worker, initargs=(preprocessor,))
    pending: deque[Any] = deque()
    try:
        for block in blocks:
            pending.append(pool.submit(_count, block))
            if len(pending) > 2 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(kill_workers=bool(pending))


def _start_worker(preprocessor: Preprocessor) -> None:
    global _worker_preprocessor
    _worker_preprocessor = preprocessor
    for stop in signal.SIGINT, signal.SIGTERM:  # these are the parent's to handle
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, and they would wait for it for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _count(texts: Texts) -> Counted:
    return _worker_preprocessor.count(texts)
