"""Held-out perplexity by document completion."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, InputWarning, one_of, share, whole
from ppl_topics.results import Fit
from ppl_topics.results.fit import resolve_threads
from ppl_topics.results.fold_in import FoldIn
from ppl_topics.results.inferencer import mixture_log_probs


def hold_out(corpus: Corpus, held_out: float = 0.2, seed: int = 0) -> tuple[Corpus, sparse.csr_matrix]:
    """Hold out each token with probability `held_out`. Gives the corpus of the rest, and the held-out counts."""
    held = corpus.counts.copy()
    held.data[:] = np.random.default_rng(whole("seed", seed, 0)).binomial(held.data, share("held_out", held_out))
    held.eliminate_zeros()
    return _without(corpus, held), held


def completion(corpus: Corpus, held_out: float = 0.2, seed: int = 0) -> tuple[Corpus, sparse.csr_matrix]:
    """`hold_out`, but each document has a token on either side: where chance left a side empty, a token drawn at random
    moves to it. A document of one token cannot have both, so none of it is held out."""
    counts, lengths = corpus.counts, corpus.lengths
    held = hold_out(corpus, held_out, seed)[1]
    taken = np.asarray(held.sum(1, dtype=np.int64)).ravel()
    moves = np.select([lengths == 0, taken == lengths, (taken == 0) & (lengths > 1)], [0, -1, 1])
    rows = np.flatnonzero(moves)
    short, tokens = counts[rows], np.random.default_rng([seed, 1]).integers(lengths[rows])
    entries = short.data.cumsum(dtype=np.int64).searchsorted(lengths[rows].cumsum() - lengths[rows] + tokens, "right")
    held += sparse.csr_matrix((moves[rows], (rows, short.indices[entries])), counts.shape, counts.dtype)
    if not held.nnz:
        raise InputError(f"none of the {len(corpus):,} test documents has the two known words that scoring needs")
    return _without(corpus, held), held


def _without(corpus: Corpus, held: sparse.csr_matrix) -> Corpus:
    """An embedding has seen the held-out words, so the rest has none."""
    covariates = np.zeros_like(corpus.covariates) if corpus.projected else corpus.covariates
    rest = Corpus.from_counts(corpus.counts - held, corpus.vocabulary, covariates=covariates)
    return replace(rest, columns=corpus.columns, projected=corpus.projected)


def too_short(corpus: Corpus) -> int:
    """How many documents `completion` cannot score."""
    return int(np.count_nonzero(corpus.lengths < 2))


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
    """How well the topics predict documents that they were not fitted to. Lower is better.

    Some of each document's tokens are hidden, and predicted from the rest. Words outside the fit's vocabulary are
    ignored. Every document with two known words is scored at any seed, and a warning counts the others.

    Args:
        fit: A fitted model.
        test: The documents.
        held_out: The share of tokens to hide.
        inference: How proportions are inferred, which moves the figure by up to a tenth. "shared" scores the topics
            alone, with one fold-in for every engine: 30 EM steps under α = 0.1. "own" uses the fit's own inference, as
            does a model whose words are no mixture of its topics. The contextual model's own inference embeds the
            observed words alone, or without an encoder uses no embedding.
        seed: Fixes which tokens are hidden.
        threads: By default every core.

    Returns:
        exp(−mean log probability) of the hidden tokens. Guessing evenly among V words scores V.

    Examples:
        >>> pt.perplexity(fit, test) < len(fit.vocabulary)
        True
    """
    if "embeddings" in fit.model.design:  # which would be made for nothing
        test = replace(Corpus.of(test, fit.preprocessor).with_vocabulary(fit.vocabulary, fit.preprocessor), texts=None)
        test = replace(test, embeddings=None, projected=True)
    corpus = fit.prepare(test)
    seen, held = completion(corpus, held_out, seed)
    if count := too_short(corpus):
        message = f"perplexity leaves out {count:,} of {len(corpus):,} documents, which have fewer than two known words"
        warnings.warn(message, InputWarning, 2)
    return float(np.exp(-np.average(held_log_probs(fit, seen, held, inference, threads), weights=held.data)))


def held_log_probs(fit: Fit, seen: Corpus, held: sparse.csr_matrix, inference: str, threads: int | None) -> np.ndarray:
    """At each nonzero entry of `held`."""
    if one_of("inference", inference, ("shared", "own")) == "shared" and fit.inferencer.is_mixture:
        return shared_log_probs(fit.topic_word(), seen, held, resolve_threads(threads))
    if "embeddings" in fit.model.design:
        seen = fit.model.design["embeddings"].of_words(seen)
    return fit.inferencer.word_log_probs(seen, held, resolve_threads(threads))
