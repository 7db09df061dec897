"""Which documents must stay on one side of a split: copies of each other, and passages of one document."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from ppl_topics.corpus.store.mapped import row_blocks


def originals(counts: sparse.csr_matrix, words: Sequence[str], accepts: Callable[[str], bool]) -> np.ndarray:
    """(D,) the first document with the same counts as each, by a random 64-bit hash. An empty one is its own.

    Handles do not count, so a retweet is a copy.
    """
    weights = np.random.default_rng(0).integers(-(2**63), 2**63, len(words))
    weights *= np.fromiter((accepts(word) and not word.startswith("@") for word in words), bool, len(words))
    hashes = np.concatenate([np.zeros(0, np.int64), *(block @ weights for block in row_blocks(counts))])
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return np.where(hashes == 0, np.arange(len(hashes)), first[inverse])


def linked(*keys: np.ndarray) -> np.ndarray:
    """(D,) group numbers, in order of first use, such that documents with the same value of any key share one."""
    from scipy.sparse.csgraph import connected_components

    size = len(keys[0])
    firsts = [first[inverse] for _, first, inverse in (np.unique(key, True, True) for key in keys)]
    edges = np.tile(np.arange(size), len(keys)), np.concatenate(firsts)
    return connected_components(sparse.coo_matrix((np.ones(len(edges[0])), edges), (size, size)), directed=False)[1]


def held_out(groups: np.ndarray, size: int, seed: int) -> np.ndarray:
    """(D,) flags of whole groups, taken in random order while they fit in `size` documents. At least one is taken."""
    sizes = np.bincount(groups)
    taken = np.zeros(len(sizes), bool)
    order = np.argsort(np.random.default_rng(seed).permutation(len(sizes)))
    for group, documents in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if documents <= size:
            taken[group], size = True, size - documents
    if not taken.any():
        taken[order[sizes[order].argmin()]] = True
    return taken[groups]
