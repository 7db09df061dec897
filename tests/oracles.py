"""Statistics that compare a sampler with an independent answer."""

import inspect
from types import SimpleNamespace

import numpy as np

from ppl_topics import diagnostics
from ppl_topics.diagnostics.calibration import Z_LIMIT, batch_means
from ppl_topics.results import match_topics

__all__ = ["Z_LIMIT", "batch_means", "frequency_z", "geweke_z", "mean_z", "mutant", "topic_error"]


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
    return np.abs(diagnostics.geweke_z(forward, chain)).max()


def topic_error(truth, topics):
    """The largest total variation between a true topic and its match."""
    return np.abs(truth - topics[match_topics(truth, topics)]).sum(1).max() / 2


def mutant(module, old="", new="", **replaced):
    """A copy of a module of compiled moves with one piece of its source changed, or some of its imports replaced."""
    source = inspect.getsource(module)
    assert not old or source.count(old) == 1
    exec(source.replace(old, new), names := {})  # code without a file is not cached
    names.update(replaced)
    return SimpleNamespace(**names)
