"""Going on with more documents, or with other words."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import as_list
from ppl_topics.corpus.joining import added_words, joined, limits_of, within
from ppl_topics.curation.continuing import Continuation, following
from ppl_topics.curation.documents import as_parts, with_documents, without_words
from ppl_topics.curation.outline import Outline, is_graph
from ppl_topics.errors import InputError, whole
from ppl_topics.models import HLDA, GraphLDA
from ppl_topics.results import Fit
from ppl_topics.results.history import counted, listed

#: An update's effort grows with the new documents' share of the tokens, from this much.
_LEAST_EFFORT, _EFFORT_BY_SHARE, _EFFORT = 0.12, 1.3, 0.5


def update(
    fit: Fit, documents: Any, corpus: Any, new_topics: int, new_words: bool, min_df: float | None, **options: Any
) -> Fit:
    if whole("new_topics", new_topics, 0) and is_graph(fit):
        raise InputError("new_topics does not apply to a graph: GraphLDA and hLDA grow by themselves, and hPAM cannot")
    new, *more = as_parts(documents, fit.preprocessor)
    new = within(joined([new, *more], [], fit.preprocessor), limits_of(fit.preprocessor)) if more else new
    if isinstance(fit.model, GraphLDA):
        return _updated_graph(fit, new, corpus, new_words, min_df, options)
    how, (fit, old) = Continuation(**options), with_documents(fit, corpus, "fit.update(new, corpus=old)")
    new = new if old.embeddings is None else fit.model.prepared(new)  # the old ones need not be embedded again
    both, limits = joined([old, new], fit.vocabulary, fit.preprocessor), limits_of(fit.preprocessor)
    added = added_words(both, new, limits if min_df is None else replace(limits, min_df=min_df)) if new_words else []
    both = both.with_vocabulary(fit.vocabulary + added)
    if not (share := both.lengths[len(old) :].sum() / both.num_tokens):
        raise InputError(f"none of the {len(new):,} new documents has a word to add")
    outline, effort = Outline.of(fit, both, how.workers), np.clip(_EFFORT_BY_SHARE * share, _LEAST_EFFORT, 1)
    summary = _added(len(new), len(added))
    if new_topics:
        outline, effort = outline.widened(new_topics, len(old), how.rng, how.workers), max(effort, _EFFORT)
        summary += f" Made room for {listed('topic', range(len(outline.sources))[-new_topics:])}."
    return how.run(fit, outline, "update", summary, effort)


def refit(fit: Fit, corpus: Any, more_stop_words: Any, **options: Any) -> Fit:
    how = Continuation(**options)
    if corpus is None and fit.corpus is None:
        raise InputError("a saved fit does not hold its documents; give them, as in fit.refit(corpus)")
    documents = fit.corpus if corpus is None else corpus
    if not isinstance(documents, Corpus):
        first = documents[0] if isinstance(documents, list | tuple) and documents else None
        made = first.preprocessor if isinstance(first, Corpus) else fit.preprocessor
        documents = within(joined(as_parts(documents, made), [], made), limits_of(made))
    if isinstance(fit.model, GraphLDA | HLDA) and (fit.corpus is None or len(fit.corpus) != len(documents)):
        fit = fit.with_corpus(documents)  # each starts on its old path, so they must be the same ones
    documents = fit.model.prepared(documents)
    if words := as_list("more_stop_words", more_stop_words):
        documents = without_words(documents, words)
    outline = Outline.of(fit, _with_words(documents), how.workers)
    shared = len(set(documents.vocabulary) & set(fit.vocabulary))
    if not shared:
        raise InputError("these documents share no word with the fit, so there is nothing to go on from")
    lost, gained = counted(len(fit.vocabulary) - shared, "word"), len(documents.vocabulary) - shared
    summary = f"Refitted to {counted(len(documents), 'document')}, with {lost} taken out and {gained:,} added."
    return how.run(fit, outline, "refit", summary, _EFFORT)


def _with_words(corpus: Corpus) -> Corpus:
    if not corpus.num_tokens:
        raise InputError(f"none of the {len(corpus):,} documents has a word left to fit")
    return corpus


def _added(documents: int, words: int) -> str:
    return f"Added {counted(documents, 'document')} and {counted(words, 'word')}."


def _updated_graph(
    fit: Fit, new: Corpus, corpus: Any, new_words: bool, min_df: float | None, options: dict[str, Any]
) -> Fit:
    """GraphLDA's own update, in which the old documents keep their paths."""
    if not new_words:
        new = fit.prepare(new)
    elif min_df is not None:
        new = within(new, replace(limits_of(fit.preprocessor), min_df=min_df))
    fit = fit if corpus is None else fit.with_corpus(as_parts(corpus, fit.preprocessor))
    options = vars(Continuation(**options)).copy()
    found = fit.inferencer.update(fit, new, options.pop("engine"), **options)
    size, added = len(fit.inferencer.topics[0]), len(found.vocabulary) - len(fit.vocabulary)
    return following(fit, found, [[node] for node in range(size)], "update", _added(len(new), added))
