"""The likelihood of whole held-out documents, for LDA, hLDA, hPAM and GraphLDA (Wallach et al. 2009).

Both estimators hold topics and priors fixed at a posterior sample, and average a document's probability over samples.
They give nats per token, without multinomial coefficients. Higher is better.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.workers import Workers
from ppl_topics.errors import InputError, whole
from ppl_topics.inference.kernels.hpam import PachinkoSample
from ppl_topics.inference.kernels.samples import Sample
from ppl_topics.models import LDA
from ppl_topics.results import Fit
from ppl_topics.results.fit import resolve_threads

_LONGEST = 20_000  # tokens; each takes a step of the filter, which copies its particles
_BLOCK = 250  # prior draws at a time


def empirical_likelihood(fit: Fit, test: Any, *, draws: int = 1000, samples: int | None = None, seed: int = 0) -> float:
    """The probability of whole unseen documents, as their mean probability under proportions drawn from the prior.

    That is biased low, the more so the more freedom a model gives a document, so compare models at equal `draws`.

    Args:
        fit: Of LDA, GraphLDA, hLDA or hPAM.
        test: The documents.
        draws: From the prior.
        samples: The most of the fit's posterior samples to use, the latest first.
        seed: Fixes the random draws.

    Returns:
        Nats a token. Higher is better.

    Examples:
        >>> -7 < pt.empirical_likelihood(fit, test) < 0
        True
    """
    whole("draws", draws)

    def score(sample: Sample, counts: sparse.csr_matrix, rng: np.random.Generator) -> np.ndarray:
        words = np.unique(counts.indices)
        counts, topics, total = counts[:, words], sample.topics[:, words], np.full(counts.shape[0], -np.inf)
        for first in range(0, draws, _BLOCK):
            with single_threaded():
                rates = sample.prior_proportions(min(_BLOCK, draws - first), rng) @ topics
            total = np.logaddexp(total, logsumexp(counts @ np.log(rates.T + 1e-300), 1))
        return total - np.log(draws)

    return _per_token(fit, test, score, samples, seed, 1)


def left_to_right(
    fit: Fit, test: Any, *, particles: int = 20, samples: int | None = None, seed: int = 0, threads: int | None = None
) -> float:
    """The probability of whole unseen documents, by a particle filter (Scott and Baldridge 2013).

    Each token is predicted from those before it, in a random order.

    Args:
        fit: Of LDA, GraphLDA, hLDA or hPAM.
        test: The documents.
        particles: The estimate is biased low, by less as this grows.
        samples: The most of the fit's posterior samples to use. They share the threads.
        seed: Fixes the random draws.
        threads: By default every core.

    Returns:
        Nats a token. Higher is better.

    Examples:
        >>> -7 < pt.left_to_right(fit, test) < 0
        True
    """
    whole("particles", particles)

    def score(sample: Sample, counts: sparse.csr_matrix, rng: np.random.Generator) -> np.ndarray:
        if (longest := counts.sum(1, dtype=np.int64).max()) > _LONGEST:
            raise InputError(f"left-to-right reads documents of up to {_LONGEST:,} tokens, and one has {longest:,}")
        orders = np.random.default_rng(seed)  # the same for every sample and model
        documents = (orders.permutation(np.repeat(row.indices, row.data)) for row in counts)
        return np.array([sample.log_likelihood(words, particles, rng) for words in documents])

    return _per_token(fit, test, score, samples, seed, threads)


def _per_token(
    fit: Fit, test: Any, score: Callable[..., np.ndarray], limit: int | None, seed: int, threads: int | None
) -> float:
    corpus = fit.prepare(test)
    if not corpus.num_tokens:
        raise InputError("the test documents have no known word")
    samples = list(islice(_samples(fit), None if limit is None else whole("samples", limit)))
    rngs = np.random.default_rng(whole("seed", seed, 0)).spawn(len(samples))
    counts = corpus.counts[~corpus.empty]
    with Workers(min(resolve_threads(threads), len(samples))) as workers:
        scores = workers.map(lambda i: score(samples[i], counts, rngs[i]), range(len(samples)))
    return float((logsumexp(scores, 0) - np.log(len(samples))).sum() / corpus.num_tokens)


def _samples(fit: Fit) -> Any:
    """LDA's fits keep the posterior means alone, which serve as the one sample."""
    if type(fit.model) is LDA:
        return [PachinkoSample.flat(fit.topic_word(), fit.parameters.get("alpha", fit.model.alpha))]
    if not hasattr(fit.inferencer, "samples"):
        raise InputError(
            f"the likelihood of whole documents is estimated for LDA, GraphLDA, and hLDA and hPAM by Gibbs, not for "
            f"{type(fit.model).__name__} by {fit.run.engine}; use perplexity"
        )
    return fit.inferencer.samples()
