"""Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021), of draws (chains, draws, ...).

They take all quantities at once. ArviZ, whose results they match, takes them one at a time: for 5,000 quantities in
4 chains of 100 draws, version 0.23 took 6.5 s and another 1.1 s to import, and these took 0.85 s.
"""

import numpy as np
import pandas as pd
from scipy import fft, special

FEWEST = 8  # draws a chain
R_HAT_LIMIT = 1.05
ENOUGH = 100  # effective draws. With these, Monte Carlo error is a tenth of a posterior's standard deviation


def r_hat(draws: np.ndarray) -> np.ndarray:
    """Whether chains agree: rank-normalised split R-hat. It is near 1 if all their halves do, in location and scale.

    Args:
        draws: (chains, draws, ...).

    Returns:
        (...), with NaN for a constant, or for too few draws.

    Examples:
        >>> bool(pt.diagnostics.r_hat(np.random.default_rng(0).normal(size=(4, 200))) < 1.05)
        True
    """
    if draws.shape[1] < FEWEST:
        return np.full(draws.shape[2:], np.nan)
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, (0, 1)))
    with np.errstate(all="ignore"):
        bulk, tails = (np.sqrt(np.divide(*_variances(_scores(x)))) for x in (halves, folded))
    return np.where(np.ptp(halves, (0, 1)) > 0, np.fmax(bulk, tails), np.nan)


def ess(draws: np.ndarray) -> np.ndarray:
    """How many independent draws some correlated ones are worth: the bulk effective sample size.

    Args:
        draws: (chains, draws, ...).

    Returns:
        (...), with NaN for a constant, or for too few draws.

    Examples:
        >>> walks = np.random.default_rng(0).normal(size=(4, 200)).cumsum(1)
        >>> bool(pt.diagnostics.ess(walks) < 50)
        True
    """
    if draws.shape[1] < FEWEST:
        return np.full(draws.shape[2:], np.nan)
    halves = _halves(draws)
    scores, (chains, length) = _scores(halves), halves.shape[:2]
    spectra = np.abs(fft.rfft(scores - scores.mean(1, keepdims=True), 2 * length, axis=1)) ** 2
    covariances = fft.irfft(spectra.mean(0), axis=0)[: length // 2 * 2] / length
    pooled, within = _variances(scores)
    with np.errstate(all="ignore"):
        correlations = 1 - (within - covariances) / pooled
    correlations[0] = 1
    pairs = np.minimum.accumulate((correlations[::2] + correlations[1::2]).clip(0))  # Geyer's monotone sequence
    time = np.maximum(2 * pairs.sum(0) - 1, 1 / np.log10(chains * length))
    return np.where(np.ptp(halves, (0, 1)) > 0, chains * length / time, np.nan)


def r_hat_by_chance(chains: int, draws: int) -> float:
    """What the worst of many quantities may reach in chains of so many draws that are sound, but slow. Between the
    limit and this, more draws are needed to tell. R-hat² − 1 falls as 1 / draws, and two halves vary most."""
    return float(np.sqrt(R_HAT_LIMIT**2 + (60 if chains > 1 else 90) / draws))


def stuck_chains(log_joint: np.ndarray) -> np.ndarray:
    """Which chains lie so far below the best, from (chains, draws), that their states do not overlap with its own."""
    means = log_joint.mean(1)
    return means < means.max() - 4 * np.median(log_joint.std(1))


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]], dtype=np.float64)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of all chains together, and within a chain."""
    return draws.var(1).mean(0) + draws.mean(1).var(0, ddof=1), draws.var(1, ddof=1).mean(0)


def _scores(draws: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(draws.reshape(draws.shape[0] * draws.shape[1], -1)).rank().to_numpy()
    return special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape)
