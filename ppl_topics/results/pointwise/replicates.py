"""Replicated documents, and the statistics by which they are set beside the real ones.

The counts themselves would be draws × documents × words numbers, nearly all of them zero.
"""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.errors import InputError
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.likelihoods import CountDistribution, SparseMultinomial
from ppl_topics.results.pointwise.replay import Replay
from ppl_topics.results.posterior import Values

#: Each statistic's dimension.
STATISTICS = {"distinct_words": "document", "most_repeats": "document", "document_frequency": "word"}


def statistics(counts: sparse.csr_matrix) -> Values:
    found = np.diff(counts.indptr), counts.max(1).toarray().ravel(), counts.getnnz(0)
    return {name: values.astype(np.int32) for name, values in zip(STATISTICS, found, strict=True)}


def from_mixture(values: Values, lengths: np.ndarray, seed: int) -> sparse.csr_matrix:
    with isolated(seed, threads=1):
        parts = values["doc_topic"], values["topic_word"], lengths
        return _matrix(SparseMultinomial(*map(torch.tensor, parts)).sample())


def from_program(replay: Replay, values: Values, rows: np.ndarray, seed: int) -> sparse.csr_matrix:
    """Of these rows of the replay's corpus, whose own sites `values` hold."""
    program, found = replay.program, []

    def own(name: str, part: slice) -> torch.Tensor:
        if name not in values:
            raise InputError(f"its draws do not hold the site {name!r} for these documents")
        return replay.tensor(values[name][part])

    with program.running(seed), torch.no_grad():
        shared = replay.tensors(values)
        for part in replay.parts(rows):
            batch = replay.batch(rows[part])
            fn = replay.run(batch, shared, lambda site, part=part: own(site.name, part))[program.words].fn  # type: ignore[misc]
            if isinstance(fn, torch.distributions.Multinomial):  # which takes one length for all documents
                fn = SparseMultinomial(torch.eye(batch.size), fn.probs)
            if isinstance(fn, CountDistribution):
                fn.lengths = batch.lengths
            found.append(_matrix(fn.sample()))
    return sparse.vstack(found, "csr")


def _matrix(counts: Any) -> sparse.csr_matrix:
    counts = counts if isinstance(counts, SparseCounts) else SparseCounts.from_dense(counts)
    return sparse.csr_matrix((counts.values.numpy(), counts.words.numpy(), counts.offsets.numpy()), tuple(counts.shape))
