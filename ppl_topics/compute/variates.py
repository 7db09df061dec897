"""Random draws from the stream `s.random` of a `Struct`."""

import math
from typing import Any

import numpy as np

from ppl_topics.compute.simd import uniforms
from ppl_topics.compute.structs import entry_point, inlined


@inlined
def uniform(s: Any) -> float:
    """48 bits, strictly between 0 and 1."""
    s.random, high, low = uniforms(s.random)
    return np.float64(high) + np.float64(low) * 2.0**-24 + 2.0**-49


@inlined
def below(s: Any, count: int) -> int:
    return int(uniform(s) * count)


@inlined
def choose(s: Any, running: np.ndarray, count: int) -> int:
    """An index drawn in proportion to its weight, given the running sums of `count` weights. It has no branch."""
    threshold, index = uniform(s) * running[count - 1], 0
    for i in range(np.uint64(count - 1)):
        index += running[i] < threshold
    return index


@entry_point
def normal(s: Any) -> float:
    return math.sqrt(-2 * math.log(uniform(s))) * math.cos(2 * math.pi * uniform(s))


@entry_point
def log_gamma_variate(s: Any, shape: float) -> float:
    """The logarithm of a Gamma(shape, 1) draw: Marsaglia and Tsang (2000) at shape + 1, times U^(1/shape)."""
    d = shape + 2 / 3
    while True:
        x = normal(s)
        root = 1 + x / math.sqrt(9 * d)
        if root > 0 and math.log(uniform(s)) < x * x / 2 + d * (1 - root * root * root + 3 * math.log(root)):
            return math.log(d) + 3 * math.log(root) + math.log(uniform(s)) / shape


@inlined
def logistic(x: float) -> float:
    """Kept off 0 and 1, where a logarithm would fail."""
    return min(max(1 / (1 + math.exp(-x)), 1e-300), 1 - 2.0**-53)


@entry_point
def beta_variate(s: Any, a: float, b: float) -> float:
    return logistic(log_gamma_variate(s, a) - log_gamma_variate(s, b))
