"""From tokens to a (documents, words) matrix, with the words in order of first use."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count

import numpy as np
from scipy import sparse

from ppl_topics.corpus.checks import check_distinct
from ppl_topics.errors import InputError

Counted = tuple[sparse.csr_matrix, list[str]]
_BLOCK = 2**25  # bytes


def count_tokens(documents: Iterable[Iterable[str]]) -> Counted:
    column: defaultdict[str, int] = defaultdict(count().__next__)
    tokens, ends = array("i"), [0]
    for document in documents:
        tokens.fromlist(list(map(column.__getitem__, document)))
        ends.append(len(tokens))
        check_distinct(len(column))
    for word in column:
        if not isinstance(word, str):
            raise InputError(f"tokens must be strings, but one is {word!r}")
    counts = _ones(tokens, ends, len(column))
    counts.sum_duplicates()
    return counts, list(map(str, column))  # not NumPy's strings


def count_chunks(documents: Iterable[bytes], tokens: Callable[[str], list[str]]) -> Counted:
    """Of UTF-8 texts with spaces between their chunks, and the `tokens` of a chunk. A row's columns are in no order.

    The counts are (documents, chunks) × (chunks, words). Arrow makes the first, so no Python runs for each token.
    """
    import pyarrow as pa
    from pyarrow import compute

    column: defaultdict[str, int] = defaultdict(count().__next__)
    parts = []
    for block in _blocks(documents):
        # Through buffers, since `pa.array` and `to_numpy` import pandas.
        buffers = np.cumsum([0, *map(len, block)], dtype=np.int32), b"".join(block)
        chunks = compute.ascii_split_whitespace(pa.StringArray.from_buffers(len(block), *map(pa.py_buffer, buffers)))
        coded = chunks.values.dictionary_encode()
        cut = list(map(tokens, coded.dictionary.to_pylist()))
        words = np.fromiter(map(column.__getitem__, chain.from_iterable(cut)), np.int32)
        check_distinct(len(column))
        uses = _ones(np.from_dlpack(coded.indices), np.from_dlpack(chunks.offsets), len(cut))
        parts.append(uses @ _ones(words, np.cumsum([0, *map(len, cut)]), len(column)))
    for part in parts:
        part.resize(part.shape[0], len(column))
    return sparse.vstack(parts, "csr") if len(parts) > 1 else parts[0], list(column)


def _blocks(documents: Iterable[bytes]) -> Iterator[list[bytes]]:
    block, size = list[bytes](), 0
    for document in documents:
        if size > _BLOCK:
            yield block
            block, size = [], 0
        block.append(document)
        size += len(document)
    yield block


def _ones(columns: object, ends: "list[int] | np.ndarray", width: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(ends[-1], np.int32), columns, ends), (len(ends) - 1, width))
