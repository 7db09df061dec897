"""Statistics that compare a sampler with an independent answer."""

import inspect
from types import SimpleNamespace

import numpy as np
from numba import njit

from ppl_topics.results import match_topics

Z_LIMIT = 4.5


def batch_means(draws, batches=50):
    """The mean of correlated draws (N, ...), and its standard error."""
    draws = np.asarray(draws, float)
    means = draws[: len(draws) // batches * batches].reshape(batches, -1, *draws.shape[1:]).mean(1)
    return means.mean(0), means.std(0, ddof=1) / np.sqrt(batches)


def frequency_z(states, probabilities, batches=50):
    """The largest |z| between a chain's visits to numbered states and their exact probabilities."""
    visits = np.array([np.bincount(part, minlength=len(probabilities)) for part in np.split(np.array(states), batches)])
    mean, error = batch_means(visits * batches / len(states), batches)
    # A rare state's own error estimate is too noisy, so it is never taken below that of independent draws.
    independent = np.sqrt((probabilities * (1 - probabilities) + 1 / len(states)) / len(states))
    return np.max(np.abs(mean - probabilities) / np.maximum(error, independent))


def mean_z(draws, expected):
    """The largest |z| between a chain's means and exact ones."""
    mean, error = batch_means(draws)
    return np.max(np.abs(mean - expected) / error)


def geweke_z(forward, chain):
    """The largest |z| between statistics of prior draws and of a chain that also redraws its data."""
    (first, first_error), (second, second_error) = batch_means(forward), batch_means(chain)
    return np.max(np.abs(first - second) / np.hypot(first_error, second_error))


def topic_error(truth, topics):
    """The largest total variation between a true topic and its match."""
    return np.abs(truth - topics[match_topics(truth, topics)]).sum(1).max() / 2


def mutant(module, old="", new="", **replaced):
    """A copy of a module of compiled moves with one piece of its source changed, or some of its imports replaced."""
    source = inspect.getsource(module)
    assert not old or source.count(old) == 1
    names = {"uncached": njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)}
    exec(source.replace(old, new).replace("@routine", "@uncached"), names)
    names.update(replaced)
    return SimpleNamespace(**names)
