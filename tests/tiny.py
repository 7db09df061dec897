"""A tiny corpus, and settings with which every name in the catalogue fits it in a moment."""

import signal
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics import catalog
from ppl_topics.inference import SVI, AnchorWords, Gibbs, Hybrid
from ppl_topics.inference.runtime.control import RunControl

WORDS = [f"w{i}" for i in range(24)]
TREE = [(f"family{k // 2}", f"topic{k}") for k in range(4)] + [(f"topic{i // 6}", WORDS[i]) for i in range(24)]
#: Deriving a sampler takes a moment, so test_structured.py takes these through the interfaces with fewer fits.
DERIVED = "dmr", "stm", "ctm", "dtm", "author-topic", "hdp", "gsdmm", "bursty-lda"
NAMES = [name for name in catalog.CATALOG if name not in (*DERIVED, "contextual")]  # which has its own tests
COLUMNS = {
    "dmr": {"prevalence": "~ group"},
    "stm": {"prevalence": "~ group", "content": "group"},
    "dtm": {"time": "group"},
    "author-topic": {"authors": "group"},
}


def counts(size=30, seed=0):
    rng = np.random.default_rng(seed)
    topics = np.kron(np.eye(4), np.full(6, 1 / 6))
    return np.array([rng.multinomial(20, p) for p in rng.dirichlet(np.full(4, 0.3), size) @ topics])


def corpus(name="lda", matrix=None):
    matrix = counts() if matrix is None else matrix
    supervised = name in ("labeled-lda", "slda", "slda-theta", "supanchor")
    rows = range(len(matrix))
    found = pt.Corpus.from_counts(matrix, WORDS, ["ab"[i % 2] for i in rows] if supervised else None)
    return found.with_columns({"group": [i % 2 for i in rows]}) if name in COLUMNS else found


def model(name, topics=4):
    if name in COLUMNS:
        return catalog.create(name, num_topics=topics, **COLUMNS[name])
    if name in ("topicnet", "hyperminer-kg"):
        return catalog.create(name, taxonomy=TREE, hidden_dim=8)
    layered = name in ("pgbn", "whai", "sawetm", "gaussian-sawetm", "hyperminer", "graphlda", "hpam")
    neural = catalog.entry(name).engine in (SVI, Hybrid) and name != "slda-theta"
    return catalog.create(name, num_topics=[topics, 2] if layered else topics, **{"hidden_dim": 8} if neural else {})


def engine(name, steps=2, **options):
    kind = catalog.entry(name).engine
    return (
        kind()
        if kind is AnchorWords
        else Gibbs(2 * steps, thin=2, **options)
        if kind is Gibbs
        else kind(steps, **options)
    )


@contextmanager
def ctrl_c_at(pause):
    """A real SIGINT, just before the engine's pause of this number."""
    original, calls = RunControl.pause, count()

    def signalled(*args):
        if next(calls) == pause:
            signal.raise_signal(signal.SIGINT)
        return original(*args)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunControl, "pause", signalled)
        try:
            yield
        finally:
            assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler


def assert_same(first, second):
    """Bit for bit, apart from the seconds."""

    def parts(fit):
        trace = {name: values for name, values in fit.trace.items() if name != "seconds"}
        draws = fit.draws and fit.draws.state()
        return [fit.inferencer.state(), fit.parameters, trace, draws, replace(fit.run, seconds=0, settings={})]

    np.testing.assert_equal(parts(first), parts(second))
