"""Exact Pólya-Gamma draws, which make a logistic likelihood Gaussian (Polson, Scott and Windle 2013).

PG(1, c) is a quarter of the Jacobi variable J(c/2). That is proposed from an inverse Gaussian below 0.64 or an
exponential above it, and accepted by Devroye's alternating series.
"""

import math

import numpy as np
from scipy.special import expit, log_ndtr

from ppl_topics.compute.simd import inline, kernel

_CUT = 0.64


@inline
def _below_cut(z: float, rng: np.random.Generator) -> float:
    """InverseGaussian(1/z, 1), given that it is below the cut."""
    while z * _CUT < 1:  # the mean is above the cut: tilt a truncated Lévy variable
        tail = rng.standard_exponential()
        x = _CUT / (1 + _CUT * tail) ** 2
        if rng.standard_exponential() > (_CUT * tail * tail + z * z * x) / 2:
            return x
    while True:
        y = rng.standard_normal() ** 2 / z
        x = 1 / (z * (1 + y / 2 + math.sqrt(y + y * y / 4)))
        x = x if rng.random() * (1 + x * z) < 1 else 1 / (z * z * x)
        if x < _CUT:
            return x


@kernel
def _draw(half: np.ndarray, rate: np.ndarray, above: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    draws = np.empty(len(half))
    for i in range(len(half)):
        accepted = False
        while not accepted:
            x = _CUT + rng.standard_exponential() / rate[i] if rng.random() < above[i] else _below_cut(half[i], rng)
            decay = math.pi**2 * x / 2 if x > _CUT else 2 / x  # term n is (2n + 1)·exp(−n(n + 1)·decay) of term 0
            uniform, partial, n = rng.random(), 1.0, 0
            while True:
                n += 1
                partial += (-1 if n % 2 else 1) * (2 * n + 1) * math.exp(-n * (n + 1) * decay)
                accepted = uniform <= partial
                if accepted == (n % 2 == 1):  # odd sums are lower bounds, and even ones upper bounds
                    break
            draws[i] = x / 4
    return draws


def polya_gamma(tilt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw of PG(1, c) for each c of a vector."""
    if not np.isfinite(tilt).all():
        raise FloatingPointError("a Pólya-Gamma draw needs a finite tilt")
    z = np.abs(tilt) / 2
    rate, root = math.pi**2 / 8 + z * z / 2, math.sqrt(_CUT)
    below = math.log(2) + np.logaddexp(log_ndtr((_CUT * z - 1) / root) - z, log_ndtr(-(_CUT * z + 1) / root) + z)
    return _draw(z, rate, expit(np.log(math.pi / 2 / rate) - rate * _CUT - below), rng)
