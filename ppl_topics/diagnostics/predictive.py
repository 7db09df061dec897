"""Posterior predictive checks: is real text as the model expects, by topic and as a whole?

Given its topic, the model takes a token's word to be independent of its document. Two statistics test that:

    dependence   the mutual information of word and document, in nats (Mimno and Blei 2011)
    burstiness   the share of tokens that repeat an earlier word of their document

For each posterior draw, tokens get topics from their conditional, and then replicate words from those topics.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.diagnostics.findings import Diagnosis, listed
from ppl_topics.diagnostics.intervals import named
from ppl_topics.models import BurstyLDA, BurstyMultinomial
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.design import table_of
from ppl_topics.models.parts.likelihoods import draw_columns
from ppl_topics.results.draws import spread
from ppl_topics.results.posterior import Posterior

STATISTICS = "dependence", "burstiness"
_REPLICATES = 24
_MOST_CELLS = 4_000_000  # tokens × topics; a larger sample is thinned, which leaves it a sample of the same model
_FAR = 3.5  # standard deviations of the difference between observed and replicated
_EXCESS = 1.05  # an approximate posterior alone leaves a few percent


def check_predictions(posterior: Posterior, seed: int, into: Diagnosis) -> None:
    corpus, fit = posterior.corpus, posterior.fit
    if corpus is None or not corpus.num_tokens:
        return
    size, rng = len(fit.inferencer.topics[0]), np.random.default_rng(seed)
    counts = corpus.counts.tocoo()
    kept = rng.binomial(counts.data, min(1, _MOST_CELLS / max(size, 40) / corpus.num_tokens))
    documents, words = np.repeat(counts.row, kept).astype(np.int64), np.repeat(counts.col, kept).astype(np.int64)
    whole, by_topic = [], []
    with isolated(seed, threads=1):
        for topics, replicate in _replicates(posterior, corpus, documents, words):
            whole.append([statistics(0 * words, documents, each, 1) for each in (words, replicate)])
            if topics is not None:
                by_topic.append([statistics(topics, documents, each, size) for each in (words, replicate)])
    table = into.tables["Predictive checks of the corpus"] = _table(whole).drop(columns="topic")
    failed = _failing(table)
    text = "; ".join(f"{r.statistic} is {r.observed:.3f} against {r.replicated:.3f}" for r in failed.itertuples())
    misfits: Any = []
    if by_topic:
        table = into.tables["Predictive checks by topic"] = _table(by_topic)
        table.insert(1, "name", named(fit, table.topic.to_numpy())["name"])
        misfits = _failing(table).sort_values("z", ascending=False).topic.unique()
    if not text and not len(misfits):
        return into.add(
            "ok", "predictions", "Replicated text is as bursty, and as tied to its documents, as the real one."
        )
    into.add(
        "note",
        "predictions",
        "Words cluster in documents more than the model expects, as they do in most real text"
        + (f": {text} in replicates." if text else ".")
        + (f" {len(misfits)} of {size} topics show it, the worst first: {listed(misfits, 8)}." if len(misfits) else "")
        + " The model bursty-lda lets words repeat." * (not isinstance(fit.model, BurstyLDA)),
    )


def statistics(topics: np.ndarray, documents: np.ndarray, words: np.ndarray, size: int) -> np.ndarray:
    """(topics, 2), from each token's topic, document and word."""

    def tally(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, counts = np.unique(keys * size + topics, return_counts=True)
        return np.bincount(cells % size, counts * np.log(counts), size), np.bincount(cells % size, minlength=size)

    tokens = np.maximum(np.bincount(topics, minlength=size), 1)
    joint, distinct = tally(documents * (words.max(initial=0) + 1) + words)
    dependence = np.log(tokens) + (joint - tally(documents)[0] - tally(words)[0]) / tokens
    return np.column_stack([dependence, 1 - np.maximum(distinct, 1) / tokens])


def _replicates(
    posterior: Posterior, corpus: Corpus, documents: np.ndarray, words: np.ndarray
) -> Iterator[tuple[np.ndarray | None, np.ndarray]]:
    fit, rows = posterior.fit, torch.from_numpy(documents)
    coding, bursty = fit.model.design.of_topics, isinstance(fit.model, BurstyLDA)
    groups = torch.from_numpy(coding.encode(table_of(corpus))[documents, 0]) if coding else 0 * rows
    if not (
        fit.inferencer.is_mixture or coding or bursty
    ):  # a token has no topic, so only whole documents are replicated
        every = sparse.csr_matrix(np.ones((1, len(fit.vocabulary)), np.int32))[np.zeros(len(corpus), int)]
        table = torch.from_numpy(fit.inferencer.word_log_probs(corpus, every, 1)).exp().reshape(every.shape)
        yield from ((None, each.numpy()) for each in draw_columns(table, rows.repeat(_REPLICATES)).chunk(_REPLICATES))
        return
    for number in np.resize(spread(posterior.chains * len(posterior), _REPLICATES), _REPLICATES):
        values, times = posterior.at(*divmod(number, len(posterior))), 1
        if "doc_topic" not in values:  # a graph's draws have no topics, so all replicates come from its last one
            values, times = {"topic_word": fit.inferencer.topics[0], "doc_topic": fit.transform(corpus)}, _REPLICATES
        weights, table = (torch.tensor(values[name], dtype=torch.float32) for name in ("doc_topic", "topic_word"))
        if bursty:  # a repeat has no topic of its own
            urn = BurstyMultinomial(weights, table, values.get("concentration", fit.model.concentration))
            yield None, draw_columns(table, draw_columns(weights, rows))[urn.originals(rows)].numpy()
            continue
        table = table.reshape(-1, *table.shape[-2:])
        topics = draw_columns(weights[rows] * table[groups, :, words] + 1e-37, torch.arange(len(rows)).repeat(times))
        replicates = draw_columns(table.flatten(0, 1), groups.repeat(times) * table.shape[1] + topics)
        yield from zip(topics.reshape(times, -1).numpy(), replicates.reshape(times, -1).numpy(), strict=True)
        if times > 1:
            return


def _failing(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table.z > _FAR) & (table.observed > _EXCESS * table.replicated)]


def _table(draws: list[Any]) -> pd.DataFrame:
    """From (draws, observed or replicated, topics, statistic). p is the share of replicates that reach the observed."""
    observed, replicated = np.moveaxis(np.array(draws), 1, 0)
    excess = observed - replicated
    columns = {
        "observed": observed.mean(0),
        "replicated": replicated.mean(0),
        "z": excess.mean(0) / np.maximum(excess.std(0, ddof=1), 1e-9),
        "p": (excess <= 1e-12).mean(0),
    }
    index = {"topic": np.repeat(np.arange(excess.shape[1]), 2), "statistic": STATISTICS * excess.shape[1]}
    return pd.DataFrame(index | {name: values.ravel() for name, values in columns.items()})
