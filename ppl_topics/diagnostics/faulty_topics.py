"""Single topics that a good total can hide: those that predict nothing, and those that are two in one."""

import numpy as np
from scipy import sparse

from ppl_topics.inference.starts.clusters import unit_rows

_IDLE = 0.05  # of the mean topic's worth
_LIKE_BOTH, _CLOSER = 0.8, 0.1  # a cosine with the blend of two topics, and its lead over that with either


def departures(topics: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """(K, V) unit vectors of how topics differ from the corpus's word frequencies. What all topics share is taken out,
    since topics of noise are all near those frequencies, and so near each other."""
    return unit_rows(np.sqrt(topics, dtype=np.float32) - np.sqrt(frequencies, dtype=np.float32))


def idle(topics: np.ndarray, proportions: np.ndarray, hidden: sparse.csr_matrix, frequencies: np.ndarray) -> np.ndarray:
    """(K,) whether the hidden tokens are about as likely if a topic's share goes to each document's other topics.
    A little of the `frequencies` is in every prediction, so that one rare word cannot make a topic's worth."""
    entries = hidden.tocoo()
    shares = proportions.astype(np.float32)[entries.row]
    parts, floor = shares * topics.T[entries.col], 0.01 * frequencies[entries.col, None].astype(np.float32)
    whole = parts.sum(1, keepdims=True)
    worth = entries.data @ np.log((whole + floor) / ((whole - parts).clip(0) / (1 - shares).clip(1e-6) + floor))
    return worth < _IDLE * worth.clip(0).mean()


def merged(topics: np.ndarray, others: np.ndarray, frequencies: np.ndarray) -> list[int]:
    """The topics that are much like a blend of two of another fit's, and less like either alone."""
    ours, theirs = departures(topics, frequencies), departures(others, frequencies)
    cosines, weights, found = theirs @ ours.T, np.array([[0.25], [0.5], [0.75]]), []
    nearest = cosines.argmax(1)
    for topic in np.flatnonzero(np.bincount(nearest) > 1):
        parts = np.flatnonzero(nearest == topic)
        first, second = parts[np.argsort(-cosines[parts, topic])[:2]]
        blends = departures(weights * others[first] + (1 - weights) * others[second], frequencies)
        if (blends @ ours[topic]).max() >= max(_LIKE_BOTH, cosines[first, topic] + _CLOSER):
            found.append(int(topic))
    return found
