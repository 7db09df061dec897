"""A gamma belief network as its compiled moves take it.

The topics of all layers lie in one row, bottom first, and each layer is padded to whole vectors. So one float32 vector
holds a document's θ, another its shapes a, and a third its counts n.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl_topics.compute.simd import padded, padded_zeros
from ppl_topics.compute.variates import LEAST

LEAST_SHAPE = np.float32(1e-20)  # no θ or link is less than LEAST, so no product is subnormal


class Layout:
    """Layer t has the places `layers[t]` of a row of `size`. `spans` (T + 1, 2) has the same, and then `size`."""

    def __init__(self, widths: Sequence[int]) -> None:
        starts = np.cumsum([0, *map(padded, widths)])
        self.spans, self.size = np.stack([starts, np.add(starts, [*widths, 0])], 1), int(starts[-1])
        self.layers = [slice(*span) for span in self.spans[:-1].tolist()]
        #: The same for a row without the bottom layer.
        self.upper = [slice(*span) for span in (self.spans[1:-1] - starts[1]).tolist()]

    def network(self, factors: Sequence[np.ndarray], bases: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        """`spans`; the matrices above the words, as the blocks [parent, child] and [child, parent] of one; and the
        `bases` in one row."""
        weights, base = padded_zeros(self.size, self.size), padded_zeros(1, self.size)[0]
        for children, parents, factor in zip(self.layers, self.layers[1:], factors, strict=False):
            weights[parents, children] = np.maximum(factor, LEAST)
            weights[children, parents] = weights[parents, children].T
        for layer, own in zip(self.layers, bases, strict=True):
            base[layer] = np.maximum(own, LEAST_SHAPE)
        return self.spans, weights, base


def bases_of(model: Any, sites: Mapping[str, Any], top_shape: np.ndarray) -> list[np.ndarray]:
    """Each layer's β·π, and r for the top."""
    below = (
        np.broadcast_to(base, width) for base, width in zip(model.bases(sites), model.num_topics[:-1], strict=True)
    )
    return [*below, top_shape]


def rate_settings(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rates' prior, empty if they are fixed, and their first values."""
    return np.array([] if model.rate else model.rate_prior), np.full(len(model.num_topics), model.rate or 1.0)
