"""Cutting WordNet to the concepts that a corpus's topics support."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import networkx as nx
import numpy as np

from ppl_topics.taxonomy import wordnet
from ppl_topics.taxonomy.naming import ENOUGH, leading
from ppl_topics.taxonomy.trees import TopicTree

_READ, _LEADING = 20, 4  # top words that a concept is chosen by, and those of which one must be its own
_GLOSS = 4.0  # the nats that a sense gains from a word in its gloss that only this topic uses
_BROADEST = 0.025  # a concept with more of all the topics' top words says too little
_SURPRISE = 3.5  # nats
_SUPPORT = 3.0  # a concept's words and those of its gloss, each counted by how far it is peculiar to the topic
_RELATED = 0.1  # for two topics to have one parent: the cosine of their √φ, less the mean topic's


def supported_tree(
    counts: np.ndarray, vocabulary: Sequence[str], widths: Sequence[int]
) -> tuple[TopicTree, np.ndarray]:
    """WordNet's concepts that fit topics with these (K, V) counts, at most `widths` of them in each layer.
    Also the order of the topics that puts each at its concept's place."""
    names, words, sources = _bottom_concepts(counts, vocabulary)
    order = np.array(sources + [topic for topic in range(len(counts)) if topic not in sources])
    profiles = np.sqrt(counts / counts.sum(1, keepdims=True).clip(1e-12))
    layers, parents, profiles = [names], [words], (profiles - profiles.mean(0))[sources]
    for width in widths[1:]:
        names, above = _common_ancestors(names, profiles, width)
        profiles = (np.arange(len(names))[:, None] == above) @ profiles
        layers.append(names)
        parents.append(above)
    return TopicTree(layers, [each.tolist() for each in parents]), order


def _bottom_concepts(counts: np.ndarray, vocabulary: Sequence[str]) -> tuple[list[str], np.ndarray, list[int]]:
    """The concepts' names, each word's concept, and the topic that each concept was found in.

    A topic's top words, weighted by rank, hit a concept h times where chance gives e. The surprise, h·log(h/e) − h,
    prefers a narrow concept to one that only adds words the topic lacks. The most surprising pairs are taken first,
    and each takes its topic, its concept and its words out of the running.
    """
    order, peculiar = leading(counts), np.sqrt(counts / counts.sum(0).clip(1e-12))
    tops = [[word for word in top if counts[topic, word] >= 1] for topic, top in enumerate(order)]
    contexts = [
        {wordnet.base_form(vocabulary[word]): peculiar[topic, word] for word in reversed(top)}
        for topic, top in enumerate(tops)
    ]
    readings = [_reading([vocabulary[w] for w in top[:_READ]], each) for top, each in zip(tops, contexts, strict=True)]
    sizes, offers = Counter(name for reading in readings for name, places in reading.items() for _ in places), []
    total, ranks = max(len(counts), 100) * _READ, 1 / (1 + np.arange(_READ) / 10)  # few topics say little of chance
    for topic, reading in enumerate(readings):
        for name, places in reading.items():
            hits, chance = ranks[places].sum(), ranks.sum() * (sizes[name] + 5) / total
            if (surprise := hits * (math.log(hits / chance) - 1)) >= _SURPRISE and sizes[name] <= _BROADEST * total:
                offers.append((-surprise, -wordnet.depth(name), name, topic))
    parents, chosen = np.full(len(vocabulary), -1), dict[str, int]()
    for *_, name, topic in sorted(offers):
        places = [place for place in readings[topic][name] if parents[order[topic, place]] < 0]
        if name in chosen or topic in chosen.values() or len(places) < ENOUGH or places[0] >= _LEADING:
            continue
        words = order[topic, places]
        support = peculiar[topic, words].sum() + _overlap(wordnet.gloss(name), contexts[topic])
        if support >= _SUPPORT and not wordnet.is_vague(name):
            parents[words], chosen[name] = len(chosen), topic
    return list(chosen), parents, list(chosen.values())


def _reading(words: list[str], context: dict[str, float]) -> dict[str, list[int]]:
    """For each concept, the places of the words that belong to it.

    A word is read in one sense: the likeliest, given how usual it is and how much its gloss shares with the topic
    (Lesk 1986). So among hardware a chip is no fragment, and in baseball a player is no musician.
    """
    reading = defaultdict(list)
    for place, word in enumerate(words):
        if senses := wordnet.senses(word):
            own = {wordnet.base_form(word)}
            odds = [math.log(sense.usual) + _GLOSS * _overlap(sense.gloss - own, context) for sense in senses]
            for name in senses[np.argmax(odds)].concepts:
                reading[name].append(place)
    return reading


def _overlap(gloss: frozenset[str], context: dict[str, float]) -> float:
    return sum(weight for word, weight in context.items() if word in gloss)


def _common_ancestors(names: list[str], profiles: np.ndarray, most: int) -> tuple[list[str], np.ndarray]:
    """The next layer's names, and each concept's parent in it or −1. WordNet groups things by kind, so concepts get a
    parent only if their topics also share words. The deepest ancestors choose first."""
    units = profiles / np.linalg.norm(profiles, axis=1, keepdims=True).clip(1e-12)
    related = nx.from_numpy_array(units @ units.T >= _RELATED)
    lines, chosen, parents = [wordnet.lineage(name) for name in names], list[str](), np.full(len(names), -1)
    for ancestor in sorted(set().union(*lines), key=lambda name: (-wordnet.depth(name), name)):
        below = [i for i, line in enumerate(lines) if ancestor in line and parents[i] < 0]
        family = max(nx.connected_components(related.subgraph(below)), key=len, default=())
        if len(family) > 1 and len(chosen) < most and not wordnet.is_vague(ancestor):
            parents[list(family)] = len(chosen)
            chosen.append(ancestor)
    return chosen, parents
