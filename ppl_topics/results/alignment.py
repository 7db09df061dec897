"""Topics have no order of their own, so two sets must be matched before they are compared."""

import numpy as np


def match_topics(reference: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """The order that puts `topics[order]` closest to `reference`, both (K, V), in total squared Hellinger distance."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(np.sqrt(reference) @ np.sqrt(topics).T, maximize=True)[1]
