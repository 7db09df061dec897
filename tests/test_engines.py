"""What holds for both engines."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyro
import pytest
import torch
from threadpoolctl import threadpool_info

import ppl_topics as pt
from ppl_topics.inference import SVI, Gibbs, Stepper
from ppl_topics.inference.runtime.schedule import Plateau, Schedule
from ppl_topics.models import LDA
from tests.oracles import topic_error

both = pytest.mark.parametrize("engine", [Gibbs(sweeps=12), SVI(epochs=3)], ids=["gibbs", "svi"])


@pytest.fixture(scope="module")
def large():
    """Enough tokens for a chain to use several threads."""
    return pt.simulate(LDA(6, 0.1, 0.05), num_docs=1200, doc_length=80, vocab_size=300)[0]


@pytest.mark.parametrize("engine", [Gibbs(), Gibbs(start="random", chains=3), SVI(), SVI(collapsed=False)], ids=repr)
def test_planted_topics_and_concentrations_are_recovered(planted, engine):
    corpus, truth = planted
    fit = pt.fit(LDA(5), corpus, engine, threads=1)
    assert fit.run.levelled_off
    assert topic_error(truth["topic_word"], fit.topic_word()) < 0.06
    order = pt.results.match_topics(truth["topic_word"], fit.topic_word())
    assert np.abs(fit.transform(corpus)[:, order] - truth["doc_topic"]).mean() < 0.03
    assert fit.parameters["alpha"] == pytest.approx(np.full(5, 0.1), rel=0.4)
    assert fit.parameters["eta"] == pytest.approx(0.05, rel=0.5)


def test_the_recovery_check_fails_without_inference(planted):
    fit = pt.fit(LDA(5), planted[0], Gibbs(sweeps=1, start="random"))
    assert topic_error(planted[1]["topic_word"], fit.topic_word()) > 0.3


@both
@pytest.mark.parametrize("threads", [1, 3])
def test_a_seed_fixes_the_result(large, engine, threads):
    first, second, other = (pt.fit(LDA(6), large, engine, seed=s, threads=threads).topic_word() for s in (4, 4, 5))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_fits_at_once_equal_fits_apart(large):
    def fit(engine):
        return pt.fit(model, large, engine, threads=2).topic_word()

    model, engines = LDA(6), [Gibbs(12), SVI(2), Gibbs(12, chains=2), SVI(3)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, engines)), list(map(fit, engines)))


@both
def test_the_callers_state_is_left_alone(planted, engine):
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002 (the global generator is the point)
        generators = torch.get_rng_state().tolist(), numpy_state, random.getstate()
        pools = sorted((pool["filepath"], pool["num_threads"]) for pool in threadpool_info())
        return generators, pools, torch.get_num_threads(), pyro.settings.get(), list(pyro.get_param_store().keys())

    model = LDA(5)
    pt.fit(model, planted[0], engine)  # loads the libraries
    before = state()
    pt.fit(model, planted[0], engine, threads=2, seed=1).transform(planted[0])
    assert state() == before
    assert not model.state_dict()


def test_sweeps_thinning_and_chains(planted, capsys):
    fit = pt.fit(LDA(5), planted[0], Gibbs(21, chains=3, warmup=8, thin=5, start="random"), progress=True)
    assert (fit.run.steps, fit.run.levelled_off) == (21, None)
    assert fit.trace["step"][0].tolist() == [1, 6, 11, 16, 21]
    assert fit.trace["kept"][0].tolist() == [False, False, True, True, True]
    assert fit.trace["alpha"].shape == (3, 5, 5)
    assert len(set(fit.trace["log_joint"][:, -1])) == 3
    best = fit.trace["log_joint"][:, 2:].mean(1).argmax()
    assert fit.parameters["eta"] == pytest.approx(fit.trace["eta"][best, 2:].mean())
    printed = capsys.readouterr()
    assert not printed.out
    assert "sweep 21 of 21" in printed.err


def test_topics_that_swap_places_are_not_blurred():
    corpus = pt.Corpus.from_tokens([list("aaa"), list("bbb")])
    fit = pt.fit(LDA(2, 0.3, 0.3), corpus, Gibbs(4000))
    assert np.sort(fit.topic_word()[:, 0]) == pytest.approx([0.15, 0.85], abs=0.1)


@pytest.mark.parametrize(("curve", "steps", "levelled"), [(lambda s: -1 / s, 86, True), (float, 200, False)])
def test_stopping(curve, steps, levelled):
    schedule = Schedule(None, 0.5, Plateau(tolerance=0.011, least=10, most=100))
    while schedule.step != schedule.total:
        schedule.step += 1
        schedule.observe(so_far := range(1, schedule.step + 1), [curve(step) for step in so_far])
    assert schedule.step == pytest.approx(steps, abs=6)
    assert schedule.levelled_off is levelled


def test_a_subclass_does_not_inherit_a_kernel(planted):
    class Variant(LDA):
        pass

    assert type(Stepper(Variant(2), planted[0][:20]).kernel).__name__ == "DerivedKernel"
    assert type(Stepper(LDA(2), planted[0][:20]).kernel).__name__ == "LDAKernel"
    assert pt.fit(Variant(2), planted[0][:20]).run.engine == "Gibbs"


@both
@pytest.mark.parametrize(
    "counts", [[[1]], [[0, 0], [1, 0]], [[10**6, 1, 0], [0, 2, 1]], [[1, 1]] * 4], ids=["one", "empty", "huge", "same"]
)
def test_odd_corpora_give_normalised_rows(engine, counts):
    corpus = pt.Corpus.from_counts(counts, list("abc")[: len(counts[0])])
    fit = pt.fit(LDA(7), corpus, engine, threads=2)
    for rows, size in ((fit.topic_word(), 7), (fit.transform(corpus), len(counts)), (fit.transform(["zzz", ""]), 2)):
        np.testing.assert_allclose(rows.sum(1), np.ones(size))
        assert (rows >= 0).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LDA(0), "num_topics"),
        (lambda: LDA(2.5), "num_topics"),
        (lambda: LDA(2, alpha=[1, 2, 3]), "2 of them"),
        (lambda: LDA(2, alpha=-1), "alpha"),
        (lambda: LDA(2, eta=float("nan")), "eta"),
        (lambda: Gibbs(10, warmup=10), "warmup"),
        (lambda: SVI(batch_size=0), "batch_size"),
        (lambda: pt.fit("ldaa", ["a"]), "lda"),
        (lambda: pt.fit("lda", ["a"], topics=3), "num_topics"),
        (lambda: pt.fit(LDA, ["a"]), "object"),
        (lambda: pt.fit(LDA(2), ["a"], Gibbs), "object"),
        (lambda: pt.fit(LDA(2), ["a"], sweeps=3), "constructor"),
        (lambda: pt.fit(LDA(2), ["the", "of"]), "stop words"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(pt.InputError, match=message):
        call()
