"""Whether a topic bears out the concept that it stands for. It does if

- one of the concept's words is among its top 10;
- three of them, or half, are among its top 50 (its top 10 for a bottom concept of over 25 words, which chance favours);
- it gives them twice the weight that the mean bottom topic does, or halfway from that to all if that is less;
- in the bottom layer, they hold 4% of its weight, or occur in documents with its top 10 at a mean NPMI of 0.2.

A word counts only if the topic gives it as much as that mean. An upper concept has the words of those bottom concepts
below it that are borne out.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.taxonomy.trees import TopicTree

ENOUGH = 3
_SHOWN, _NEAR, _FEW = 10, 50, 25
_DOMINANT, _ASSOCIATED = 0.04, 0.2
_DOCUMENTS = 20_000  # an even sample of so many
_SLACK = 0.999  # a sole topic is its own mean, but for rounding


def leading(topics: np.ndarray) -> np.ndarray:
    """Each topic's top 50 words, in order."""
    return np.argsort(-topics, 1, kind="stable")[:, :_NEAR]


def unsupported(tree: TopicTree, topics: Sequence[np.ndarray], corpus: Corpus) -> list[list[int]]:
    """[layer, concept] for each concept that is not borne out. `topics` are each layer's distributions over words."""
    rows = np.flatnonzero(~corpus.empty)
    present = corpus.counts[rows[:: 1 + len(rows) // _DOCUMENTS]].astype(bool).astype(np.float32).tocsc()
    usual, trusted, failed = topics[0].mean(0), np.ones(len(corpus.vocabulary), bool), []
    for layer, size in enumerate(tree.widths):
        members, own = tree.members(layer) & trusted, topics[layer][:size]
        tops, sizes = leading(own), members.sum(1)
        hits = np.take_along_axis(members & (own >= _SLACK * usual), tops, 1)
        near, shown = hits.sum(1), hits[:, :_SHOWN].sum(1)
        fits = (shown > 0) & (np.where((sizes > _FEW) & (layer == 0), shown, near) >= np.minimum(sizes / 2, ENOUGH))
        weight, chance = (members * own).sum(1), members @ usual
        fits &= (weight >= _SLACK * np.minimum(2 * chance, (1 + chance) / 2)) | (len(topics[layer]) == 1)
        if not layer:
            for concept in np.flatnonzero(fits & (weight < _DOMINANT)):
                fits[concept] = _npmi(present, tops[concept, hits[concept]], tops[concept, :_SHOWN]) >= _ASSOCIATED
            trusted = members[fits].any(0)
        failed += [[layer, int(concept)] for concept in np.flatnonzero(~fits)]
    return failed


def _npmi(present: sparse.csc_matrix, words: np.ndarray, others: np.ndarray) -> float:
    """The mean over pairs of different words, one from each list. A pair that no document has scores 0."""
    first, second, size = present[:, words], present[:, others], present.shape[0] + 1
    joint, apart = (first.T @ second).toarray() / size, np.outer(first.sum(0), second.sum(0)) / size**2
    different = words[:, None] != others
    seen = different & (joint > 0)
    return float((np.log(joint[seen] / apart[seen]) / -np.log(joint[seen])).sum() / different.sum())
