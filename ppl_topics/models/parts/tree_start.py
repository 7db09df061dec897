"""Putting a warm start's topics in the order of a taxonomy's concepts."""

import numpy as np

from ppl_topics.taxonomy import TopicTree

_CONCEPT_SHARE = 0.025


def arranged(topics: list[np.ndarray], widths: list[int], taxonomy: TopicTree, penalised: bool) -> list[np.ndarray]:
    """Each concept starts from the topic that favours its words, and above that from the tree.

    A penalty moves one child of a concept in a step, and would need hundreds of epochs to gather them all. So under
    a penalty a concept also starts with a share of its words' tokens.
    """
    from scipy.optimize import linear_sum_assignment

    layers = zip(widths, taxonomy.parents, strict=True)
    words, *children = (np.arange(width)[:, None] == parents for width, parents in layers)
    favour = words @ (topics[0] / topics[0].sum(0)).T / words.sum(1)[:, None] ** 0.5
    bottom = topics[0][linear_sum_assignment(favour, maximize=True)[1]]
    if penalised:
        bottom = bottom + _CONCEPT_SHARE * words * bottom.sum(0)
    return [bottom, *(100 * member + 100 / member.shape[1] for member in children)]
