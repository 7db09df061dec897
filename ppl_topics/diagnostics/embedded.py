"""Whether topics of words and embeddings are real. LDA is no second opinion on those, since it fails on short texts."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics import catalog
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.diagnostics import advice, reality
from ppl_topics.diagnostics.findings import TOPICS, Diagnosis
from ppl_topics.inference import Gibbs
from ppl_topics.results import Fit
from ppl_topics.results.draws import spread
from ppl_topics.results.inferencer import mixture_log_probs

_FEWEST, _MOST = 100, 10_000  # documents
_SECOND = Gibbs(40, start="warm", draw_memory=0)


def check_reality(fit: Fit, corpus: Corpus, seed: int, topics: dict[str, Any], into: Diagnosis) -> None:
    """A second fit to four fifths of the documents must foretell the others' words from their embeddings alone, and
    should find the same topics. Any other fit gets `reality.check_reality`."""
    rows = _usable(corpus) if "embeddings" in fit.model.design and corpus.is_short else []
    if len(rows) < _FEWEST:
        return reality.check_reality(fit, corpus, seed, topics, into)
    train, test = corpus[rows].split(seed=seed)
    second = catalog.fit(fit.model, train, _SECOND, seed=seed + 1, threads=1)
    wordless = Corpus.from_counts(sparse.csr_matrix(test.counts.shape), test.vocabulary)
    proportions = second.transform(replace(wordless, embeddings=test.embeddings), threads=1)
    average, words = proportions.mean(0) @ second.topic_word(), test.counts
    ratios = np.exp(mixture_log_probs(proportions, second.topic_word(), words)) / average[words.indices]
    nats = sparse.csr_matrix((words.data * np.log((1 + ratios) / 2), words.indices, words.indptr), words.shape)
    gain = reality.Gain(np.asarray(nats.sum(1)).ravel(), test.lengths)
    if not gain.is_clear:
        text = "The embeddings say no more of the words than chance does. Are their rows in the documents' order?"
        return into.fail(TOPICS, "signal", text, advice.OTHER_DOCUMENTS)
    text = f"From its embedding alone, a held-out document's words are {gain} likelier than under the average topic."
    into.add("ok", "signal", text)
    frequencies = column_sums(train.counts)[1] + 0.5
    reality._check_second(fit, second, frequencies / frequencies.sum(), topics, into)


def _usable(corpus: Corpus) -> Any:
    """Documents with words and embeddings of their own."""
    if corpus.embeddings is None:
        return []
    rows = np.flatnonzero(corpus.embeddings.any(1) & ~corpus.empty & (corpus.originals == np.arange(len(corpus))))
    return rows[spread(len(rows), _MOST)]
