"""The guide that passes counts, the backgrounds, and what training and refinement add."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import ppl_topics as pt
from ppl_topics import models
from ppl_topics.corpus.batch import Batches, SparseCounts
from ppl_topics.inference import SVI, Gibbs
from ppl_topics.inference.kernels.pgbn import PGBNInferencer, PGBNKernel
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.runtime.schedule import Plateau, Schedule
from ppl_topics.inference.svi.step_schedule import StepSchedule
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import Batch, Shape
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.passing import passed
from ppl_topics.results.alignment import similarities

WORDS = [f"w{i}" for i in range(70)]


def network(rng, widths, words=12):
    pairs = itertools.pairwise([words, *widths])
    return [rng.dirichlet(np.full(below, 0.3), width) + 1e-9 for below, width in pairs]


def read(counts, factors, bases, rate=None, dtype=torch.float32):
    counts, factors, bases = ([torch.tensor(each, dtype=dtype) for each in part] for part in ([counts], factors, bases))
    return passed(SparseCounts.from_dense(counts[0]), factors, bases, rate, (3.0, 2.0))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.sampled_from([None, 0.5]), st.integers(0, 99))
def test_the_compiled_passes_are_the_tensor_ones_and_keep_every_token(widths, rate, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.exponential(2, (4, 12))) * np.array([[0], [1], [1], [30]])
    arguments = counts, network(rng, widths), [rng.uniform(0.01, 0.5, width) for width in widths], rate
    compiled, plain = read(*arguments), read(*arguments, torch.float64)
    for name in ("counts", "own", "shapes"):
        for ours, theirs in zip(getattr(compiled, name), getattr(plain, name), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=1e-4)
    np.testing.assert_allclose(compiled.rates, plain.rates, rtol=2e-3)
    np.testing.assert_allclose(compiled.counts[0].sum(1), counts.sum(1), rtol=1e-4)


def test_the_passes_come_near_the_samplers_posterior_mean():
    rng, model = np.random.default_rng(0), models.PGBN([8, 3], rate_prior=(3, 2))
    factors, top = network(rng, [8, 3], 40), np.full(3, 0.5)
    counts = rng.multinomial(15, rng.dirichlet(top, 30) @ factors[1] @ factors[0] / (1 + 1e-6))
    sites = {"background": np.full(8, 1 / 8), "background_weights": np.ones(1)}
    corpus = pt.Corpus.from_counts(counts, WORDS[:40])
    exact = PGBNInferencer(model, factors, top, sites, 3000).transform(corpus, 0, 1)

    def distance(links):
        mean = read(counts, [factors[0], links], [sites["background"], top]).weights()[0].mean.numpy()
        return np.abs(mean / mean.sum(1, keepdims=True) - exact).sum(1).mean() / 2

    assert distance(factors[1]) < 0.08 < 0.1 < distance(np.roll(factors[1], 1, 1))


def test_with_one_topic_the_objective_is_the_evidence():
    counts = [3, 0, 2]
    with isolated(0), torch.no_grad():
        variational = Variational(models.SawETM([1], top_shape=1.5, rate=0.4), Shape(WORDS[:3]), None)
        run = variational.run(Batch.of(pt.Corpus.from_counts([counts], WORDS[:3])))
        objective, topic = sum(variational.terms(run).values()), run.values["topic_word"][0].double().numpy()
        assert not variational.is_bound()
    evidence = stats.nbinom.logpmf(5, 1.5, 0.4 / 1.4) + stats.multinomial.logpmf(counts, 5, topic / topic.sum())
    assert objective.item() == pytest.approx(evidence, abs=1e-3)


def planted(common, size=300, seed=0):
    """Three families of two topics, and a seventh topic that has a `common` share of every document."""
    rng, topics = np.random.default_rng(seed), np.kron(np.eye(7), np.full(10, 0.1))
    own = np.eye(3)[rng.integers(3, size=size)].repeat(2, axis=1) * np.tile(rng.dirichlet([1, 1], size), 3)
    share = rng.beta(3, 3 / common - 3, (size, 1)) if common else np.zeros((size, 1))
    return pt.Corpus.from_counts(rng.multinomial(40, np.hstack([own * (1 - share), share]) @ topics), WORDS), topics


@pytest.mark.parametrize(("name", "engine"), [("sawetm", SVI(60)), ("pgbn", Gibbs(60))], ids=["SawETM", "PGBN"])
def test_the_background_takes_the_common_topic_from_the_parents(name, engine):
    def fitted(common, width, **settings):
        return pt.fit(name, planted(common)[0], engine, num_topics=[width, 3], threads=1, **settings)

    ours, papers = fitted(0.4, 7), fitted(0.4, 7, background=0)
    assert ours.topic_word(1)[:, 60:].sum(1).max() < 0.2 < papers.topic_word(1)[:, 60:].sum(1).max()
    assert ours.topic_word()[ours.parameters["background"].argmax(), 60:].sum() > 0.9
    assert np.median(ours.transform(planted(0.4, seed=1)[0], layer=1).max(1)) > 0.85
    assert fitted(0, 6).parameters["background_weights"] < 0.5 < 1 < ours.parameters["background_weights"]


def test_spare_parents_are_the_subjects_that_a_taxonomy_lacks():
    tree = [("field", "first"), ("field", "second"), *zip(["first"] * 10 + ["second"] * 10, WORDS, strict=False)]
    tree = pt.taxonomy.topic_tree([("root", "field"), *tree], WORDS)
    fit = pt.fit("topicnet", planted(0.6)[0], taxonomy=tree, num_topics=[7, 3], threads=1)
    fields = np.add.reduceat(fit.topic_word(1), [0, 20, 40, 60], 1)
    assert sorted(fields.argmax(1)) == [0, 1, 2] and fields.max(1).min() > 0.75


@pytest.mark.parametrize("name", ["sawetm", "hyperminer"])
def test_training_and_not_the_start_finds_the_topics(name):
    corpus, topics = planted(0.3)

    def worst(engine):
        found = pt.fit(name, corpus, engine, num_topics=[10, 3], threads=1).topic_word()
        return similarities(topics, found).max(1).min()

    assert worst(SVI(100, start="random")) > 0.85 > 0.5 > worst(SVI(1, start="random", learning_rate=1e-9))


@pytest.mark.parametrize("amortised", [False, True])
def test_refinement_leads_to_the_posterior_mean_and_predicts_better(amortised):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(80, rng.dirichlet(np.full(24, 0.1), 2100) @ rng.dirichlet(np.full(70, 0.15), 24))
    corpus = pt.Corpus.from_counts(counts, WORDS)
    fit = pt.fit("sawetm", corpus[:600], SVI(12), num_topics=[24, 3], amortised=amortised, hidden_dim=8, threads=1)
    plain, refined = (pt.perplexity(each, corpus[600:], inference="own", threads=1) for each in (fit, fit.refined(30)))
    assert refined < plain
    few, exact = corpus[600:620], fit.transform(corpus[600:620], refine=2000, threads=1)
    errors = [np.abs(fit.transform(few, refine=steps, threads=1) - exact).mean() for steps in (0, 100)]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("tables", [0, 5, 10**5])
def test_a_backgrounds_weight_is_drawn_from_its_cut_gamma(tables):
    kernel = PGBNKernel(models.PGBN([2, 2]), planted(0, 4)[0], Chain(np.random.default_rng(0)))
    kernel._links[0][-1], rate, draws = [tables, 0], 1 + tables / 4, []
    for _ in range(1000):
        kernel.resample_background_weights(np.array([rate, 1]))
        draws.append(kernel.backgrounds["background_weights"][0])
    grid = np.linspace(1e-9, 2, 2_000_001)
    cdf = special.softmax(tables * np.log(grid) - rate * grid).cumsum()
    assert stats.kstest(np.interp(draws, grid, cdf), "uniform").pvalue > 0.001


@pytest.mark.parametrize(("setting", "value"), [("amortised", "no"), ("background", -1), ("rate", "own")])
def test_a_bad_setting_is_named(setting, value):
    with pytest.raises(pt.InputError, match=setting):
        models.SawETM(**{setting: value})


@pytest.mark.parametrize(("lengths", "power"), [([2, 4], 0.75), ([0, 0, 5, 15], 0.875), ([30, 300], 0.95)])
def test_short_texts_are_tempered_more(lengths, power):
    corpus = pt.Corpus.from_counts([[length, 0] for length in lengths], WORDS[:2])
    with isolated(0):
        variational = Variational(models.SawETM([3, 2]), Shape.of(corpus), None)
    assert StepSchedule(SVI(), variational, Batches(corpus.counts), warm=True).rates(0).temper == power


@pytest.mark.parametrize(("wait", "ends"), [(True, 100), (False, 10)])
def test_a_slow_and_steady_gain_is_waited_for_or_not(wait, ends):
    schedule = Schedule(None, 0.5, Plateau(0.009, least=5, most=100, wait=wait))
    while schedule.total is None:
        schedule.step += 1
        steps = np.arange(1, schedule.step + 1)
        schedule.observe(steps, (0.004 * steps + 0.1 * np.minimum(steps, 6)).tolist())
    assert schedule.search == ends
