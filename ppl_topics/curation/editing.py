"""Merging, splitting and dropping the topics of a flat model."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.curation.continuing import Continuation
from ppl_topics.curation.documents import with_documents, without_words
from ppl_topics.curation.outline import ALPHA, Outline, is_graph
from ppl_topics.errors import InputError, InputWarning, whole
from ppl_topics.models import LDA, LabeledLDA
from ppl_topics.results import Fit
from ppl_topics.results.draws import spread
from ppl_topics.results.history import counted, listed

#: The parts of a split have to find their words. After a merge or a drop, a longer run only lets topics wander.
_EFFORT, _SPLIT_EFFORT = 0.3, 0.5
_FEWEST, _CHECKED = 10, 300  # documents of each part of a merge


def merge(fit: Fit, topics: Any, corpus: Any, **options: Any) -> Fit:
    given = _several(topics)
    groups = [_numbers(fit, group, "merged") for group in (given if all(map(_is_list, given)) else [given])]
    if not groups or min(map(len, groups)) < 2:
        raise InputError("a merge takes two topics or more, as in fit.merge([3, 7])")
    _numbers(fit, [topic for group in groups for topic in group], "merged")  # none is in two groups
    how, (fit, documents) = Continuation(**options), with_documents(fit, corpus, "fit.merge(topics, corpus=corpus)")
    before = Outline.of(fit, documents, how.workers)
    outline, main = before.merged(groups), np.where(documents.empty, -1, before.proportions.argmax(1))
    joined = {new: own for new, own in enumerate(outline.sources) if len(own) > 1}
    parts = "; ".join(f"{listed('topic', own)} into topic {new}" for new, own in joined.items())
    merged = how.run(fit, outline, "merge", f"Merged {parts}.{_closing_up(outline)}", _EFFORT)
    for new, own in joined.items():
        for topic in own:
            _check_documents(merged, np.flatnonzero(main == topic), topic, new, how.workers)
    return merged


def _check_documents(fit: Fit, rows: np.ndarray, old: int, new: int, threads: int) -> None:
    """A merged topic keeps both its parts' words, yet another topic may now suit one part's documents better."""
    if len(rows) < _FEWEST or fit.corpus is None:
        return
    main = fit.transform(fit.corpus[rows[spread(len(rows), _CHECKED)]], threads=threads).argmax(1)
    if (stayed := np.mean(main == new)) < 0.5:
        message = (
            f"of the documents that were mainly topic {old}, only {stayed:.0%} are mainly the merged topic {new}, and "
            f"more went to topic {np.bincount(main[main != new]).argmax()} than to any other; the parts may be too "
            "unlike for one topic"
        )
        warnings.warn(message, InputWarning, 4)


def split(fit: Fit, topic: Any, into: int | None, words: Any, corpus: Any, **options: Any) -> Fit:
    if _is_list(topic):
        raise InputError("one topic is split at a time, as in fit.split(3)")
    (topic,) = _numbers(fit, [topic], None)
    if words is not None and (isinstance(words, str) or not _is_list(words)):
        raise InputError('words has a word or a list of words for each part, such as [["pool", "spa"], ["beach"]]')
    words = None if words is None else [_stems(fit, part) for part in words]
    count = whole("into", max(len(words or ()), 2) if into is None else into, max(len(words or ()), 2))
    seeds = getattr(fit.model, "seeds", [])[topic : topic + 1]  # the part that keeps the number keeps the seed words
    model = LDA(count, ALPHA, seed_words=words or seeds or None)
    how, (fit, documents) = Continuation(**options), with_documents(fit, corpus, "fit.split(topic, corpus=corpus)")
    outline = Outline.of(fit, documents, how.workers).divided(topic, model, how.rng, how.workers)
    parts = [new for new, own in enumerate(outline.sources) if own == [topic]]
    return how.run(fit, outline, "split", f"Split topic {topic} into {listed('topic', parts)}.", _SPLIT_EFFORT)


def drop(fit: Fit, topics: Any, with_words: bool, corpus: Any, **options: Any) -> Fit:
    dropped = _numbers(fit, _several(topics), "dropped")
    if not 0 < len(dropped) < len(fit.inferencer.topics[0]):
        raise InputError("drop at least one topic, and keep at least one")
    how, (fit, documents) = Continuation(**options), with_documents(fit, corpus, "fit.drop(topics, corpus=corpus)")
    outline, summary = Outline.of(fit, documents, how.workers), f"Dropped {listed('topic', dropped)}"
    if with_words:
        own = 2 * outline.counts[dropped].sum(0) > outline.counts.sum(0)
        words = [word for word, goes in zip(documents.vocabulary, own, strict=True) if goes]
        outline = replace(outline, corpus=without_words(documents, words), counts=outline.counts[:, ~own])
        summary += f" and {counted(len(words), 'word')}"
    outline = outline.without(dropped, how.workers)
    return how.run(fit, outline, "drop", f"{summary}.{_closing_up(outline)}", _EFFORT)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _several(topics: Any) -> list[Any]:
    return list(topics) if _is_list(topics) else [topics]


def _numbers(fit: Fit, topics: Iterable[Any], fate: str | None) -> list[int]:
    """Topics that are given by number or by name, in order. `fate` is what would end them."""
    if fit.num_layers > 1 or is_graph(fit):
        raise InputError(
            f"{type(fit.model).__name__}'s topics form layers or a graph, so they cannot be merged, split or dropped "
            "one by one; update and refit do work"
        )
    names, numbers = fit.topic_names(), []
    for topic in topics:
        if isinstance(topic, str) and names.count(topic) != 1:
            raise InputError(f"{names.count(topic)} topics are called {topic!r}; give the topic's number")
        number = names.index(topic) if isinstance(topic, str) else whole("a topic's number", topic, 0, len(names) - 1)
        if number in numbers:
            raise InputError(f"topic {number} is given twice")
        if fate and isinstance(fit.model, LabeledLDA) and number < len(fit.model.topic_names):
            raise InputError(
                f"topic {number} is that of the label {fit.model.topic_names[number]!r}, so it cannot be {fate}; "
                "change the labels and fit again"
            )
        numbers.append(number)
    return sorted(numbers)


def _stems(fit: Fit, words: Any) -> list[Any]:
    """Tables show whole words, so those are what users type."""
    stems = dict(zip(fit.whole_words, fit.vocabulary, strict=True)) | {word: word for word in fit.vocabulary}
    return [stems.get(word, word) if isinstance(word, str) else word for word in _several(words)]


def _closing_up(outline: Outline) -> str:
    moved = [own[0] for new, own in enumerate(outline.sources) if own[0] != new]
    return f" The topics from {moved[0]} on now have lower numbers." if moved else ""
