"""Documents that are copies of another, or nearly. A copy gives the hidden words of its original away."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppl_topics.corpus import Corpus

_FEWEST_WORDS = 15  # with fewer, two documents are often near by chance
_NEAR = 0.2  # of the squared distance between two independent draws from one distribution of words
_DIRECTIONS, _NEIGHBOURS = 32, 6
_BLOCK = 128  # documents whose distances are held at once


def without_copies(corpus: Corpus) -> Corpus:
    """The first of each group. Candidates are neighbours in a random projection, which keeps distances."""
    corpus = corpus[corpus.originals == np.arange(len(corpus))]
    rows = np.flatnonzero(corpus.counts.getnnz(1) >= _FEWEST_WORDS)
    if len(rows) < 2:
        return corpus
    counts = corpus.counts[rows].astype(np.float64)
    points = counts @ np.random.default_rng(0).standard_normal((counts.shape[1], _DIRECTIONS))
    points, count = torch.from_numpy(points), min(1 + _NEIGHBOURS, len(rows))  # the nearest is the document itself
    near = torch.cat([torch.cdist(part, points).topk(count, largest=False)[1] for part in points.split(_BLOCK)]).numpy()
    first, second = np.repeat(np.arange(len(rows)), near.shape[1]), near.ravel()
    distances = np.asarray((counts[first] - counts[second]).power(2).sum(1)).ravel()
    lengths = corpus.lengths[rows]
    variances = lengths - np.asarray(counts.power(2).sum(1)).ravel() / lengths
    close = distances < _NEAR * (variances[first] + variances[second])
    links = sparse.coo_matrix((np.ones(close.sum()), (rows[first[close]], rows[second[close]])), (len(corpus),) * 2)
    return corpus[np.sort(np.unique(connected_components(links, directed=False)[1], return_index=True)[1])]
