"""A fit's topics and documents as tables."""

import html
import warnings
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.corpus import Corpus
from ppl_topics.effects.proportions import documents_of
from ppl_topics.errors import InputError, InputWarning, whole
from ppl_topics.evaluation import coherence
from ppl_topics.results import Fit
from ppl_topics.results.draws import spread
from ppl_topics.results.reading import Reading, document_columns, main_topics
from ppl_topics.viz.examples import typical_rows
from ppl_topics.viz.shares import read

_MOST_DOCUMENTS = 100_000  # in which coherence is counted
_SHOWN_TOPICS, _SHOWN_TOKENS = 100, 5_000_000  # a notebook shows a layer's first topics, and reads no larger corpus


def coherences(fit: Fit, corpus: Corpus, layer: int) -> np.ndarray:
    """(K,), counted in evenly spaced documents if there are very many."""
    if len(fit.vocabulary) < 2:
        return np.full(len(fit.inferencer.topics[layer]), np.nan)
    corpus = corpus if len(corpus) <= _MOST_DOCUMENTS else corpus[spread(len(corpus), _MOST_DOCUMENTS)]
    return coherence(fit, corpus, layer=layer, per_topic=True)


def topic_frame(fit: Fit, corpus: Any, layer: int, words: int, documents: int, threads: int | None) -> pd.DataFrame:
    corpus = documents_of(fit, corpus)
    reading = None if corpus is None else read(fit, corpus, layer, threads=threads)
    return _topics(fit, reading, layer, words, whole("documents", documents))


def _topics(fit: Fit, reading: Reading | None, layer: int, words: int, documents: int) -> pd.DataFrame:
    names, notes = fit.topic_names(layer), fit.topic_notes(layer)
    columns = {
        "topic": range(len(names)),
        "name": names,
        "share": reading.shares if reading else np.nan,
        "words": [", ".join(own) for own in fit.top_words(whole("words", words), layer, whole=True)],
        "frex": [", ".join(own) for own in fit.frex_words(words, layer)],
        "coherence": coherences(fit, reading.corpus, layer) if reading else np.nan,
        "stability": fit.stability(layer),
        "documents": list(typical_rows(reading, documents)) if reading else None,
    }
    return pd.DataFrame(columns | {name: cells for name, cells in notes.items() if name not in columns})


def document_frame(fit: Fit, corpus: Any, layer: int, top: int | None, threads: int | None) -> pd.DataFrame:
    if corpus is None and fit.corpus is None:
        raise InputError("a saved fit does not hold its documents; give them, as in fit.documents(corpus)")
    reading = read(fit, corpus, layer, threads=threads)
    corpus, proportions, headers = reading.corpus, reading.proportions, fit.topic_columns(layer)
    texts = {} if corpus.texts is None else {"text": list(corpus.texts)}
    taken = [*headers, *(() if top is None else ("topic", "name", "share"))]
    columns = document_columns(corpus, texts | main_topics(fit, reading, layer), taken)
    frame = pd.DataFrame(columns).astype({"main_topic": "Int64"}).join(pd.DataFrame(proportions, columns=headers))
    if top is None:
        return frame
    typical = list(typical_rows(reading, whole("top", top)))
    topics, rows = np.repeat(np.arange(len(typical)), list(map(len, typical))), [r for own in typical for r in own]
    names = np.array(fit.topic_names(layer), object)[topics]
    lead = pd.DataFrame({"topic": topics, "name": names, "share": proportions[rows, topics]})
    return lead.join(frame.iloc[rows].drop(columns=headers).reset_index(drop=True))


def as_html(fit: Fit) -> str:
    """Each layer's topics, the top layer first, without the columns that are unknown."""
    corpus = fit.corpus if fit.corpus is not None and fit.corpus.num_tokens <= _SHOWN_TOKENS else None
    layers = None if corpus is None else fit.transform_layers(corpus)
    parts = [f"<p>{html.escape(line)}</p>" for line in (repr(fit), *map(str, fit.history))]
    for layer in reversed(range(fit.num_layers)):
        reading = Reading(corpus, layers[layer]) if corpus is not None and layers else None
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            frame = _topics(fit, reading, layer, 7, 1).drop(columns="documents").dropna(axis=1, how="all")
        size, shown = len(frame), frame.head(_SHOWN_TOPICS)
        parts += [f"<p>Layer {layer}</p>"] * (fit.num_layers > 1)
        formats: Any = {"share": "{:.1%}".format}
        with pd.option_context("display.max_colwidth", None):
            # The classes keep a notebook from setting "$5 or $10" as mathematics.
            options: Any = {"index": False, "na_rep": "", "classes": "tex2jax_ignore mathjax_ignore", "border": 0}
            parts.append(shown.to_html(formatters=formats, float_format="{:.2f}".format, **options))
        parts += [f"<p>The first {len(shown)} of {size:,} topics; topics() has them all.</p>"] * (len(shown) < size)
    return "\n".join(parts)
