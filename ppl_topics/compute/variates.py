"""Random draws in compiled code, from the stream of `simd.uniforms`.

A function takes the stream's state and returns the next one with its draw, or keeps it in `s.random` of a `Struct`.
"""

import math
from typing import Any

import numpy as np

from ppl_topics.compute.simd import LANES, inline, kernel, load, logarithm, splat, store, uniforms, where
from ppl_topics.compute.structs import entry_point, inlined

FLOOR = 1e-100  # draws of small shape underflow; products of two floors must not
LEAST = np.float32(1e-15)  # the same in float32
_LOG_FLOOR = math.log(FLOOR)


@inline
def fine_uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """48 bits, strictly between 0 and 1."""
    state, high, low = uniforms(state)
    return state, np.float64(high) + (np.float64(low) + 2.0**-25) * 2.0**-24


@kernel
def gamma(state: np.uint64, shape: float) -> tuple[np.uint64, float]:
    """Gamma(shape, 1), no less than FLOOR: by Ahrens and Dieter's method below a shape of 1, which is nearly every
    draw in a gamma belief network, and otherwise by Marsaglia and Tsang's."""
    while shape < 1:
        state, u = fine_uniform(state)
        state, v, _ = uniforms(state)
        p = u * (1 + shape / math.e)
        if p <= 1:
            x = math.exp(max(math.log(p) / shape, _LOG_FLOOR))
            if v <= 1 - x or v <= math.exp(-x):
                return state, x
        else:
            x = -math.log((1 + shape / math.e - p) / shape)
            if v <= x ** (shape - 1):
                return state, x
    d = shape - 1 / 3
    while True:
        state, first, second = uniforms(state)
        a, b = 2 * np.float64(first) - 1, 2 * np.float64(second) - 1
        radius = a * a + b * b
        if radius >= 1 or radius == 0:
            continue
        x = a * math.sqrt(-2 * math.log(radius) / radius)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        state, u = fine_uniform(state)
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return state, d * v


@kernel
def gammas(
    state: np.uint64, first: int, last: int, shapes: np.ndarray, counts: np.ndarray, rate: float, out: np.ndarray
) -> np.uint64:
    """The draws that `gamma` would make at `shapes` + `counts`, over `rate` and no less than LEAST, for the places from
    `first` to `last` of padded float32 rows. The shapes are positive, and zero in the padding.

    At a small shape the first proposal x = p^(1/shape) nearly always stands, and a bound shows it: with
    y = (1 − p)/shape, x ≤ e⁻ʸ ≤ 1/(1 + y + y²/2). So y is noted, and x is computed later, a vector at a time.
    """
    for k in range(np.uint64(first), np.uint64(last)):
        shape = np.float64(shapes[k]) + counts[k]
        after, u = fine_uniform(state)
        after, v, _ = uniforms(after)
        y = (1 - u) / shape - u * (1 / math.e)
        if (shape < 1) & (y > 0) & (v < (1 - v) * y * (1 + y / 2)):
            state, out[k] = after, y
        else:
            state, draw = gamma(state, shape)
            out[k] = -draw
    for k in range(first, last, LANES):
        noted, own = load(out, k), load(shapes, k)
        gap = noted * own  # 1 − p, whose last digits p would lose
        logs = where(gap - 1e-3, logarithm(_at_least(splat(1) - gap, 1e-30)) / own, noted * (gap * -0.5 - 1))
        draws = where(noted, _exponential(_at_least(logs, -60)), noted * -1)
        store(out, k, where(own, _at_least(draws * (1 / rate), LEAST), splat(0)))
    return state


@inline
def _at_least(vector: Any, least: float) -> Any:
    return where(vector - least, vector, splat(least))


@inline
def _exponential(vector: Any) -> Any:
    """Of 32 numbers from −60 to 0, as (e^(x/64))⁶⁴. Its relative error is 10⁻⁵ down to −35."""
    part, value = vector * (1 / 64), splat(1)
    for power in range(7, 0, -1):
        value = value * part * (1 / power) + 1
    for _ in range(6):
        value = value * value
    return value


@inlined
def uniform(s: Any) -> float:
    s.random, draw = fine_uniform(s.random)
    return draw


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
    """The logarithm of a Gamma(shape, 1) draw, which does not underflow: one at shape + 1, times U^(1/shape)."""
    s.random, draw = gamma(s.random, shape + 1)
    return math.log(draw) + math.log(uniform(s)) / shape


@inlined
def logistic(x: float) -> float:
    """Kept off 0 and 1, where a logarithm would fail."""
    return min(max(1 / (1 + math.exp(-x)), 1e-300), 1 - 2.0**-53)


@entry_point
def beta_variate(s: Any, a: float, b: float) -> float:
    return logistic(log_gamma_variate(s, a) - log_gamma_variate(s, b))
