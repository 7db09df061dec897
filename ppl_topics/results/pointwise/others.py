"""What the other documents say of the topics.

A draw of the topics gives a word that one document alone uses in a topic nearly all its probability there. Leaving that
document out then calls for draws that the posterior never makes, and importance sampling fails. But given the topics
of the other documents' tokens, Dirichlet topics are Dirichlet again, and the document has had no say in them.
"""

import numpy as np
from scipy import sparse


class Others:
    """Draws each token's topic, given a draw's (D, K) `weights`, its (K, V) `topics`, and each document's 1/b, which is
    0 without bursts. `prior` (K, V) is the topics' concentration."""

    def __init__(
        self, counts: sparse.csr_matrix, weights: np.ndarray, topics: np.ndarray, inverse_b: np.ndarray,
        prior: np.ndarray, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self._offsets, self._words = counts.indptr, counts.indices
        documents = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        chances = weights[documents].astype(np.float64) * topics.T[counts.indices] + 1e-300
        rates, fresh = chances.sum(1), counts.data.astype(np.int64)
        if inverse_b.any():  # a repeat has no topic
            entries = np.repeat(np.arange(counts.nnz), fresh)
            earlier = np.arange(len(entries)) - (np.cumsum(fresh) - fresh)[entries]
            repeats = earlier * inverse_b[documents[entries]]
            fresh = np.bincount(entries[rng.random(len(entries)) * (rates[entries] + repeats) <= rates[entries]])
        self._own = rng.multinomial(fresh, chances / rates[:, None])
        self._prior, self._counts = prior.T, np.zeros(prior.T.shape)
        self._by_document = np.zeros(weights.shape)
        np.add.at(self._counts, self._words, self._own)
        np.add.at(self._by_document, documents, self._own)

    def topics(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these documents, without its own tokens: the mean (entries, K) probabilities of its words, and
        the inverse (B, K) of the topics' total concentrations."""
        sizes = np.diff(self._offsets)[rows]
        entries = np.arange(sizes.sum()) + np.repeat(self._offsets[rows] - (np.cumsum(sizes) - sizes), sizes)
        words, slack = self._words[entries], 1 / (self._counts.sum(0) - self._by_document[rows] + self._prior.sum(0))
        return (self._counts[words] - self._own[entries] + self._prior[words]) * np.repeat(slack, sizes, 0), slack
