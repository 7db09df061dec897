"""A start from clusters of the documents' embeddings."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.kmeans import nearest
from ppl_topics.inference.engine import Job
from ppl_topics.inference.starts.clusters import WarmStart, centres_of, following_hints
from ppl_topics.models import Contextual

_PARTS = 5  # small clusters for each topic
_SAMPLE, _LONG = 10_000, 50  # documents; tokens in the mean one
_ETA, _TOKENS = 0.08, 0.25  # the words' prior; the nats a token that a squared distance of 1 is worth


def suits(job: Job) -> bool:
    """Longer documents' own words give better topics to start from."""
    return isinstance(job.model, Contextual) and job.corpus.num_tokens < _LONG * len(job.corpus)


class EmbeddingStart(WarmStart):
    """For a corpus whose covariates are `projected` embeddings."""

    def subset(self, rows: np.ndarray) -> "EmbeddingStart":
        return EmbeddingStart(self.corpus[rows], self._rng, None if self.hints is None else self.hints[rows])

    def clusters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Many small clusters, joined where both embeddings and words agree. k-means alone would make all of one size,
        and so cut a large subject into pieces and put small ones together."""
        points = np.asarray(self.corpus.covariates, np.float32)
        rows = np.flatnonzero(points.any(1))
        sample = np.sort(rng.permutation(rows)[:_SAMPLE])
        centres, parts = centres_of(points[sample], _PARTS * count, rng, 8), np.zeros(len(points), np.int64)
        with single_threaded():
            parts[rows] = nearest(points[rows], centres)
        members = sparse.csc_matrix(
            (np.ones(len(sample), int), parts[sample], np.arange(len(sample) + 1)), (len(centres), len(sample))
        )
        words = (members.tocsr() @ self.corpus.counts[sample]).toarray()
        joined = _joined(centres, members @ np.ones(len(sample)), words, count)
        clusters = rng.integers(count, size=len(points))
        clusters[rows] = joined[parts[rows]]
        return clusters if self.hints is None else following_hints(self.hints, clusters, rng)


def _joined(centres: np.ndarray, sizes: np.ndarray, words: np.ndarray, count: int) -> np.ndarray:
    """Each part's cluster, from its (P,) centre, its number of documents and its (V,) counts, which are overwritten.

    Joining two costs their squared distance, and the evidence that their words lose under one Dirichlet. The loss is
    per token of the smaller, roughly, so that large parts join as readily as small ones.
    """
    tokens, prior, owners = words.sum(1), _ETA * words.shape[1], np.arange(len(sizes))
    rising = gammaln(_ETA + np.arange(words.sum(0).max() * 2 + 1)) - gammaln(_ETA)

    def costs_of(part: int) -> np.ndarray:
        own, used = tokens[part], words[:, np.flatnonzero(words[part])]
        gain = (rising[used + used[part]] - rising[used] - rising[used[part]]).sum(1)
        gain += gammaln(prior + tokens) + gammaln(prior + own) - gammaln(prior + tokens + own) - gammaln(prior)
        costs = _TOKENS * np.square(centres - centres[part]).sum(1) - gain * (1 / (1 + tokens) + 1 / (1 + own))
        return np.where((owners == np.arange(len(owners))) & (owners != part), costs, np.inf)

    costs = np.array([costs_of(part) for part in range(len(sizes))])
    for _ in range(len(sizes) - count):
        kept, gone = np.unravel_index(costs.argmin(), costs.shape)
        centres[kept] = np.average(centres[[kept, gone]], 0, sizes[[kept, gone]] + 1e-9)
        for totals in (sizes, tokens, words):
            totals[kept] += totals[gone]
        owners[owners == gone] = kept
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(int(kept))
    return np.unique(owners, return_inverse=True)[1]
