"""Each topic's share of the tokens in groups of documents."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppl_topics.effects.clusters import Clusters
from ppl_topics.effects.estimate import Estimate
from ppl_topics.effects.proportions import Unshrunk

_BLOCK = 2**16  # numbers squared at a time


@dataclass(frozen=True, eq=False)
class GroupShares:
    means: np.ndarray  # (groups, K), each row on the simplex
    margins: np.ndarray  # the half widths of 95% intervals, or NaN
    tokens: np.ndarray  # (groups,)
    notes: list[str]  # what they leave out


def group_shares(proportions: Unshrunk, members: sparse.csr_matrix, clusters: Clusters | None) -> GroupShares:
    """m = Σ wθ̃ for each row of `members` (groups, D), with w a document's part of its group's tokens.

    Sampling adds the variance Σ_c w_c²(m_c − m)² / (1 − w_c)² over the clusters c. This and its degrees of freedom are
    `sandwich`'s, for a weighted mean. A group with one cluster has none.
    """
    weights = members.multiply(proportions.corpus.lengths).tocsr()
    tokens = np.asarray(weights.sum(1))
    weights = weights.multiply(1 / tokens).tocsr()
    weights.eliminate_zeros()
    draws, each = proportions.sums(weights)
    estimate = Estimate.of_draws(draws, proportions.chained)
    variance, freedom = np.zeros_like(estimate.value), np.ones((len(estimate.value), 1))
    for group, mean in enumerate(estimate.value):
        own = weights[group]
        units = np.arange(own.nnz) if clusters is None else np.unique(clusters.index[own.indices], False, True)[1]
        sizes, step = np.bincount(units, own.data), max(1, _BLOCK // len(mean))
        if len(sizes) < 2:
            variance[group] = np.nan
            continue
        odds = sizes / (1 - sizes)
        centres = sparse.csr_matrix((own.data / sizes[units], (units, own.indices)), (len(sizes), len(each)))
        for block in (slice(start, start + step) for start in range(0, len(sizes), step)):
            gaps = each[own.indices[block]] if clusters is None else centres[block] @ each
            gaps -= mean
            variance[group] += np.einsum("c,ck->k", np.square(odds[block]), np.square(gaps, out=gaps))
        freedom[group] = odds.sum() ** 2 / (odds @ odds + (odds @ odds) ** 2 - np.sum(odds**4))
    estimate = estimate.with_error(variance, freedom).as_shares()
    return GroupShares(estimate.value, estimate.margin(0.95), tokens.ravel(), proportions.notes)
