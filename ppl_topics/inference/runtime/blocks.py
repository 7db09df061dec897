"""Passes over a corpus a block at a time, so that no temporary grows with it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.store.mapped import numbered_blocks, spans
from ppl_topics.corpus.store.stored import StoredCorpus

TOKENS = 2**22  # in a block


def working_folder(corpus: Corpus) -> Path | None:
    """Where state that grows with a stored corpus goes."""
    return corpus.path.parent if isinstance(corpus, StoredCorpus) else None


def product(counts: sparse.csr_matrix, table: np.ndarray) -> np.ndarray:
    """`counts @ table`, for which scipy would first convert all the counts."""
    out = np.empty((counts.shape[0], *table.shape[1:]), np.result_type(counts.dtype, table.dtype))
    for rows, block in numbered_blocks(counts):
        out[rows] = block @ table
    return out


def transposed_product(counts: sparse.csr_matrix, table: np.ndarray) -> np.ndarray:
    """`counts.T @ table`."""
    return sum(block.T @ table[rows] for rows, block in numbered_blocks(counts))  # type: ignore[return-value]


def token_spans(corpus: Corpus) -> Iterator[tuple[slice, int]]:
    """Runs of documents, and their numbers of tokens."""
    ends = np.concatenate([[0], np.cumsum(corpus.lengths)])
    return ((slice(first, last), int(ends[last] - ends[first])) for first, last in spans(ends, TOKENS))


def token_blocks(corpus: Corpus) -> Iterator[tuple[slice, np.ndarray]]:
    """The same runs, and their tokens' words, by document and then by word."""
    counts = corpus.counts
    for rows, _ in token_spans(corpus):
        entries = slice(counts.indptr[rows.start], counts.indptr[rows.stop])
        yield rows, np.repeat(counts.indices[entries].astype(np.int32, copy=False), counts.data[entries])


def random_topics(corpus: Corpus, num_topics: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For the tokens of the same runs."""
    return (rng.integers(num_topics, size=size, dtype=np.uint16) for _, size in token_spans(corpus))
