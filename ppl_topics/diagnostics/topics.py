"""Topics that are unused, repeat each other or lack their concept's name, and documents that all look alike."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.corpus import Corpus
from ppl_topics.diagnostics.findings import Diagnosis, listed
from ppl_topics.results import Fit
from ppl_topics.results.alignment import similarities
from ppl_topics.taxonomy import TopicTree

_DEAD = 0.05  # of an even share of the tokens
_DUPLICATE = 0.95  # similarity
_ALIKE = 0.01  # the mean squared Hellinger distance of documents' proportions from their average
MANY = 0.25  # of the topics


def check_topics(fit: Fit, corpus: Corpus | None, topics: dict[str, Any], into: Diagnosis) -> None:
    _check_names(fit, into)
    weights = fit.topic_word().astype(np.float32)
    size, dead = len(weights), np.zeros(len(weights), bool)
    if size == 1:
        return
    if corpus is not None and corpus.num_tokens:
        corpus = corpus[~corpus.empty]
        proportions = fit.transform(corpus)
        topics["share"] = corpus.lengths @ proportions / corpus.num_tokens
        dead = topics["share"] < _DEAD / size
        if len(corpus) > 1 and 1 - similarities(proportions, proportions.mean(0)[None]).mean() < _ALIKE:
            text = "Every document gets nearly the same proportions, so the topics tell nothing about them."
            into.add("warning", "collapse", text)
    alike = similarities(weights, weights) * ~dead * ~np.eye(size, dtype=bool)
    topics["nearest"], topics["similarity"] = alike.argmax(1), alike.max(1)
    repeats = np.flatnonzero((np.tril(alike) > _DUPLICATE).any(1) & ~dead)
    faults = [f"{dead.sum()} of {size} topics are all but unused: {listed(np.flatnonzero(dead))}."] * bool(dead.any())
    if len(repeats):
        pairs = listed(f"{topic} ≈ {np.tril(alike)[topic].argmax()}" for topic in repeats)
        faults.append(f"{len(repeats)} of {size} topics repeat another: {pairs}.")
    # A node of a graph may only pass documents on, and then has no tokens of its own.
    wasted = len(repeats) + dead.sum() * ("depth" not in fit.topic_notes())
    if not faults:
        return into.add("ok", "topics", f"No topic {'is unused or ' * ('share' in topics)}repeats another.")
    into.add(
        "warning" if wasted > MANY * size else "note", "topics", " ".join(faults) + " Fewer may do." * bool(wasted)
    )


def _check_names(fit: Fit, into: Diagnosis) -> None:
    """The concepts that their topics did not bear out when the fit ended."""
    tree = getattr(fit.model, "taxonomy", None)
    if not isinstance(tree, TopicTree):
        return
    if not tree.widths[0]:
        into.add("warning", "names", "No concept of WordNet fits any topic, so none is named. Give your own taxonomy.")
    if not tree.unsupported:
        return
    words = np.array(fit.vocabulary)
    layers = [(tree.members(layer), fit.top_words(10, layer)) for layer in range(fit.num_layers)]
    rows = [
        (
            layer,
            topic,
            tree.names[layer][topic],
            listed(words[layers[layer][0][topic]]),
            " ".join(layers[layer][1][topic]),
        )
        for layer, topic in tree.unsupported
    ]
    into.tables["Unnamed topics"] = pd.DataFrame(rows, columns=["layer", "topic", "concept", "its words", "top words"])
    places = listed(f"{name} ({f'layer {layer}, ' * bool(layer)}topic {topic})" for layer, topic, name, *_ in rows)
    text = f"{len(rows)} of {sum(tree.widths)} concepts are not borne out by their topics' words, so these are unnamed"
    into.add("warning" if len(rows) > MANY * sum(tree.widths) else "note", "names", f"{text}: {places}.")
