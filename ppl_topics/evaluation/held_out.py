"""Held-out perplexity by document completion."""

from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, one_of, share, whole
from ppl_topics.inference.predict.fold_in import FoldIn
from ppl_topics.results import Fit
from ppl_topics.results.fit import resolve_threads
from ppl_topics.results.inferencer import mixture_log_probs


def hold_out(corpus: Corpus, held_out: float = 0.2, seed: int = 0) -> tuple[Corpus, sparse.csr_matrix]:
    """Hold out each token with probability `held_out`. Gives the corpus of the rest, and the held-out counts."""
    held = corpus.counts.copy()
    held.data[:] = np.random.default_rng(whole("seed", seed, 0)).binomial(held.data, share("held_out", held_out))
    held.eliminate_zeros()
    return Corpus.from_counts(corpus.counts - held, corpus.vocabulary, covariates=corpus.covariates), held


def shared_log_probs(topics: np.ndarray, seen: Corpus, held: sparse.csr_matrix, threads: int) -> np.ndarray:
    return mixture_log_probs(FoldIn(topics, 0.1).expectation_maximisation(seen.counts, 30, threads), topics, held)


def perplexity(
    fit: Fit,
    test: Any,
    *,
    held_out: float = 0.2,
    inference: str = "shared",
    seed: int = 0,
    threads: int | None = None,
) -> float:
    """exp(−mean log probability) of a share of each test document's tokens, given the rest. Lower is better.

    How proportions are inferred moves the figure by up to a tenth. So "shared" scores topics alone, with one fold-in
    for every engine: 30 EM steps under α = 0.1. "own" uses the fit's own inference, as does a model whose words are
    no mixture of its topics. Words outside the fit's vocabulary are ignored.
    """
    seen, held = hold_out(fit.prepare(test), held_out, seed)
    if not held.nnz:
        raise InputError("the test documents have too few known words to hold any out")
    if one_of("inference", inference, ("shared", "own")) == "shared" and fit.inferencer.is_mixture:
        log_probs = shared_log_probs(fit.topic_word(), seen, held, resolve_threads(threads))
    else:
        log_probs = fit.inferencer.word_log_probs(seen, held, resolve_threads(threads))
    return float(np.exp(-np.average(log_probs, weights=held.data)))
