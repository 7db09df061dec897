"""SupAnchor's second stage: a linear model of the label, on topic features and optionally TF-IDF."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ppl_topics.inference.anchors.space import label_means
from ppl_topics.inference.starts.clusters import inverse_frequencies, tf_idf
from ppl_topics.models.parts.response import Response
from ppl_topics.results.labels import regress


@dataclass(frozen=True)
class Predictor:
    """scores = features·topic_weights + TF-IDF·word_weights + intercept, with a column for each output."""

    topic_weights: np.ndarray
    intercept: np.ndarray
    word_weights: np.ndarray | None = None
    idf: np.ndarray | None = None

    @classmethod
    def trained(
        cls, features: np.ndarray, counts: sparse.csr_matrix, labels: np.ndarray, coding: Response, mix: float = 1.0
    ) -> Self:
        """On `mix`·features beside (1 − `mix`)·TF-IDF, for the documents that have a label.

        A word's TF-IDF is stretched by how far its label columns lie from the corpus's (as by Wang and Manning 2012),
        so that the prior shrinks telling words less than neutral ones.
        """
        known = ~np.isnan(labels)
        features, width = features[known], features.shape[1]
        centre, spread = features.mean(0), features.std(0)
        scale = np.where(spread > 1e-9, mix / np.sqrt(width) / np.maximum(spread, 1e-9), 0)
        design, idf, stretch = (features - centre) * scale, None, np.empty(0)
        if mix < 1:
            idf = inverse_frequencies(counts)
            words, targets = tf_idf(counts[known], idf), coding.targets(labels)
            contrast = np.linalg.norm(label_means(counts, targets, "presence") - targets[known].mean(0), axis=1)
            stretch = 1 + contrast / max(contrast.mean(), 1e-12)
            stretch *= (1 - mix) / np.sqrt(np.mean(words.power(2) @ stretch**2))
            design = sparse.hstack([sparse.csr_matrix(design), words.multiply(stretch)], "csr")
        weights, intercept = regress(design, labels[known], coding)
        own = weights[:width] * scale[:, None]
        return cls(own, intercept - centre @ own, None if idf is None else stretch[:, None] * weights[width:], idf)

    def scores(self, features: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
        scores = np.einsum("df,fc->dc", features, self.topic_weights) + self.intercept
        return scores if self.idf is None else scores + tf_idf(counts, self.idf) @ self.word_weights
