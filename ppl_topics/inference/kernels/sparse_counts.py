"""The tokens' counts by word and by document, in memory that does not grow with the number of topics."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from ppl_topics.compute.memory import working_zeros
from ppl_topics.compute.processes import ProcessGroup
from ppl_topics.compute.simd import LANES, padded
from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.tiles import pointer, sighting

UNUSED = 2**16 - 1  # in place of a topic, after the end of a list
WHOLE = -1  # in place of the length of a list that has a place for every topic, in order
_CROWDED = 4  # a list is made whole if it has one in so many of the topics, and the room


@inlined
def sighted(seen: int, names: Any, first: int, topic: int) -> int:
    """Look for a topic in one more vector of a list, with no branch. `seen` starts at zero, and is for `place_of`."""
    return max(seen, sighting(names, first, np.uint16(topic)) << 16 | first)


@inlined
def place_of(seen: int) -> int:
    return (seen & 0xFFFF) + trailing_zeros(seen >> 16)


@inlined
def find(names: Any, length: int, topic: int) -> int:
    """The place of a topic in the list that `names` points to, or −1."""
    seen = 0
    for j in range(0, length, LANES):
        seen = sighted(seen, names, j, topic)
    return place_of(seen) if seen >> 16 else -1


@entry_point
def _add(lists: tuple[np.ndarray, ...], words: np.ndarray, topics: np.ndarray, amounts: np.ndarray) -> None:
    starts, lengths, names, counts = lists
    for i in range(len(topics)):
        w = words[i]
        place = find(pointer(names, starts[w]), np.int64(lengths[w]), np.int64(topics[i]))
        if place < 0:
            place = np.int64(lengths[w])
            lengths[w] += 1
            names[starts[w] + place] = topics[i]
        counts[starts[w] + place] += amounts[min(i, len(amounts) - 1)]


@entry_point
def _arrange(lists: tuple[np.ndarray, ...], first: int, last: int, row: np.ndarray, present: np.ndarray) -> None:
    starts, lengths, width = lists[0], lists[1], len(row)
    names, counts, dense, flags = pointer(lists[2], 0), pointer(lists[3], 0), pointer(row, 0), pointer(present, 0)
    for w in range(first, last):
        start, length = starts[w], np.int64(0)
        for j in range(start, start + (width if lengths[w] == WHOLE else lengths[w])):
            name, used = np.int64(names[j]), np.int64(counts[j] != 0)
            dense[name], names[j], counts[j] = counts[j], UNUSED, 0
            flags[name >> 6] |= used << (name & 63)
            length += used
        if _CROWDED * length >= width and starts[w + 1] - start == width:
            lengths[w] = WHOLE
            for k in range(width):
                names[start + k], counts[start + k], dense[k], flags[k >> 6] = k, dense[k], 0, 0
            continue
        lengths[w], j, block = length, start, 0
        while j < start + length:
            bits, flags[block] = flags[block], 0
            while bits:
                k = 64 * block + trailing_zeros(bits)
                names[j], counts[j], dense[k] = k, dense[k], 0
                bits, j = bits ^ 1 << (k & 63), j + 1
            block += 1


class WordLists:
    """For each word, the topics that have it and their counts. Word w's list begins at `starts[w]` of `names` and
    `counts`, has `lengths[w]` entries, and has room for as many topics as the word can ever have."""

    def __init__(self, most: np.ndarray, num_topics: int, folder: Path | None) -> None:
        self.num_topics = num_topics
        self.starts = np.append(0, np.cumsum(padded(np.minimum(most, num_topics).astype(np.int64))))
        self.lengths = np.zeros(len(most), np.int32)
        self.names = working_zeros((self.starts[-1],), np.uint16, folder)
        self.counts = working_zeros((self.starts[-1],), np.int32, folder)
        self.clear()

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.starts, self.lengths, self.names, self.counts

    def clear(self) -> None:
        self.lengths[:], self.names[:], self.counts[:] = 0, UNUSED, 0

    def add(self, words: np.ndarray, topics: np.ndarray, amounts: Any = 1) -> None:
        """To these cells, before any list has been arranged."""
        cells = words.astype(np.uint32, copy=False), topics.astype(np.uint16, copy=False)
        _add(self.arrays, *cells, np.array(amounts, np.int32, ndmin=1))

    def arrange(self, words: slice) -> None:
        """Sort these lists, and make each whole or not. They then depend on the counts alone, and not on the moves that
        led to them, so a chain that is restored from its tokens' topics goes on with the same draws."""
        width = padded(self.num_topics)
        _arrange(self.arrays, words.start, words.stop, np.zeros(width, np.int32), np.zeros(width // 64 + 1, np.int64))

    def of(self, words: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Views of these words' lengths, names and counts."""
        entries = slice(self.starts[words.start], self.starts[words.stop])
        return self.lengths[words], self.names[entries], self.counts[entries]

    def matrix(self) -> sparse.csr_array:
        """(V, K), a copy. A row is not sorted."""
        used = np.flatnonzero(self.counts != 0)
        parts = self.counts[used], self.names[used].astype(np.int32), used.searchsorted(self.starts).astype(np.int32)
        return sparse.csr_array(parts, (len(self.lengths), self.num_topics))


@entry_point
def _by_document(
    offsets: np.ndarray, topics: np.ndarray, own: np.ndarray, ends: np.ndarray, names: np.ndarray, counts: np.ndarray
) -> None:
    for document in range(len(offsets) - 1):
        end = np.int64(ends[document])
        for i in range(offsets[document], offsets[document + 1]):
            names[end] = topics[i]
            end += own[topics[i]] == 0
            own[topics[i]] += 1
        for j in range(ends[document], end):
            counts[j], own[names[j]] = own[names[j]], 0
        ends[document + 1] = end


def document_counts(offsets: np.ndarray, topics: np.ndarray, num_topics: int) -> sparse.csr_array:
    """(D, K) for the documents that have the `topics` from each offset to the next. A row is not sorted."""
    ends, (names, counts) = np.zeros(len(offsets), np.int32), np.empty((2, offsets[-1] - offsets[0]), np.int32)
    _by_document(offsets, topics, np.zeros(num_topics, np.int32), ends, names, counts)
    return sparse.csr_array((counts[: ends[-1]], names[: ends[-1]], ends), (len(offsets) - 1, num_topics))


@dataclass(frozen=True)
class DocumentCounts:
    """A (D, K) table whose rows are counted when they are asked for. This process holds the `topics` of the documents
    `held`, and with several processes indexing is an exchange."""

    topics: np.ndarray
    lengths: np.ndarray
    held: slice
    num_topics: int
    processes: ProcessGroup

    def __getitem__(self, rows: Any) -> sparse.csr_array:
        """Rows in rising order."""
        chosen = np.zeros(len(self.lengths), bool)
        chosen[rows] = True
        topics = self.processes.joined(self.topics[np.repeat(chosen[self.held], self.lengths[self.held])])
        return document_counts(np.append(0, np.cumsum(self.lengths[chosen])), topics, self.num_topics)
