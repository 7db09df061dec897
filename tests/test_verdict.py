"""No bad fit gets a yes, the call that an answer names helps, and good fits get no noes."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import ppl_topics as pt
from benchmarks.verdict import good_fit
from ppl_topics import models
from ppl_topics.inference import NUTS, SVI, Dirichlets, Gibbs
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.models import LDA
from ppl_topics.results.alignment import match_layers
from ppl_topics.results.posterior import Posterior
from ppl_topics.tracing.relabelling import renumbered
from tests import harder_variants as harder
from tests import variants
from tests.test_diagnostics import with_chain

CORPUS, TRUTH = pt.simulate(LDA(4, 0.1, 0.05), 120, 40, 60, seed=2)
WORDS, TOPICS = CORPUS.vocabulary, TRUTH["topic_word"]
_ZIPF = 1 / np.arange(1, 61) / (1 / np.arange(1, 61)).sum()
NOISE = pt.Corpus.from_counts(np.random.default_rng(0).multinomial(40, _ZIPF, 200), WORDS)
COPIES = pt.Corpus.from_counts(NOISE.counts[np.tile(np.arange(20), 10)], WORDS)

NEAR_COPIES = pt.Corpus.from_counts(
    COPIES.counts.toarray() + np.random.default_rng(1).multinomial(2, _ZIPF, 200), WORDS
)
BURSTS = pt.Corpus.from_counts(
    np.random.default_rng(1).multinomial(40, np.random.default_rng(2).dirichlet(20 * _ZIPF, 300)), WORDS
)


def fitted(model=None, engine=None, corpus=CORPUS, seed=0):
    return pt.fit(model or LDA(4, 0.1, 0.05), corpus, engine, seed=seed, threads=1)


def imported(topics):
    return replace(pt.from_topics(topics, WORDS), corpus=CORPUS)


def follow(answer, fit):
    """The diagnosis after the call that the answer names."""
    result = eval(answer.call, {"pt": pt, "fit": fit, "corpus": fit.corpus or CORPUS, "other_documents": CORPUS})
    return result if isinstance(result, pt.diagnostics.Diagnosis) else pt.diagnose(result, brief=True)


@cache
def reliable():
    return fitted(engine=Gibbs(chains=2, until="all"))


class Trapped(LDAKernel):
    """The second chain starts with two planted topics in one, another in two, and stays so for a while."""

    asleep = 0

    def __init__(self, model, corpus, chain):
        super().__init__(model, corpus, chain)
        if chain.rng.bit_generator.seed_seq.spawn_key == (2,) and not chain.resumed:
            weights = TRUTH["doc_topic"] @ [[1, 0, 0, 0], [1, 0, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0, 1]]
            self.redraw(weights + 1e-9, np.array([TOPICS[:2].mean(0), TOPICS[2], TOPICS[2], TOPICS[3]]) + 1e-9)

            self.asleep = 60

    def sweep(self):
        if self.sweeps < self.asleep:
            self.sweeps += 1
        else:
            super().sweep()

    def saved(self):
        return super().saved()


def shifted(fit, name, factor):
    """With one chain's draws of a site elsewhere."""
    trace = fit.trace[name] * np.reshape([factor, 1], (2, *[1] * (fit.trace[name].ndim - 1)))
    return replace(with_chain(fit, 0, lambda draw: draw | {name: factor * draw[name]}), trace=fit.trace | {name: trace})


BAD_TOPICS = {
    "four sweeps": lambda: fitted(engine=Gibbs(4, start="random")),
    "a chain that is climbing": lambda: fitted(engine=Gibbs(12, warmup=0, thin=1, start="random")),
    "noise by SVI": lambda: fitted(LDA(4), SVI(30), NOISE),
    "noise that is memorised": lambda: fitted(LDA(4, 0.05, 0.01), Gibbs(100), NOISE),
    "copies of noise": lambda: fitted(corpus=COPIES),
    "near copies of noise": lambda: fitted(corpus=NEAR_COPIES),
    "noise whose words repeat": lambda: fitted(corpus=BURSTS),
    "random labels": lambda: fitted(
        "labeled-lda", None, pt.Corpus.from_counts(CORPUS.counts, WORDS, list("abcd" * 30))
    ),
    "three documents": lambda: fitted(corpus=CORPUS[:3]),
    "one epoch": lambda: fitted(engine=SVI(1)),
    "a rising bound": lambda: fitted(engine=SVI(8, start="random")),
    "a prior that drowns the words": lambda: fitted(LDA(4, 0.1, 300), Gibbs(100)),
    "too many topics": lambda: fitted(LDA(12, 0.1, 0.05)),
    "one topic": lambda: fitted(LDA(1), Gibbs(40)),
    "another vocabulary's topics": lambda: imported(TOPICS[:, np.random.default_rng(0).permutation(60)]),
    "two topics merged": lambda: imported([TOPICS[:2].mean(0), TOPICS[2], TOPICS[3], TOPICS[3] ** 0.5]),
    "two topics of another model merged": lambda: replace(
        imported([TOPICS[:2].mean(0), TOPICS[2], TOPICS[3], TOPICS[3] ** 0.5]), model=models.BurstyLDA(4)
    ),
    "padded with junk": lambda: imported([*TOPICS, *np.random.default_rng(0).dirichlet(30 * TOPICS.mean(0) + 0.01, 2)]),
}
BAD_INTERVALS = {
    "one default chain": fitted,
    "short chains": lambda: fitted(engine=Gibbs(100, chains=2)),
    "a trapped chain": lambda: fitted(engine=Gibbs(60, warmup=0, thin=1, chains=2, kernel=Trapped)),
    "chains from one start": lambda: fitted(engine=Gibbs(chains=2, start="anchors", until="all")),
    "no stored draws": lambda: fitted(engine=Gibbs(100, chains=2, draw_memory=0)),
    "a guide": lambda: fitted(engine=SVI(20)),
    "a point estimate": lambda: imported(TOPICS),
}


@pytest.mark.parametrize("kind", BAD_TOPICS)
def test_bad_topics_get_no_yes_until_the_named_call_is_made(kind):
    fit = BAD_TOPICS[kind]()
    found = pt.diagnose(fit, brief=True)
    assert found.topics.answer != "yes" and not found.ok
    assert follow(found.topics, fit).topics.answer == "yes"


@pytest.mark.parametrize("kind", BAD_INTERVALS)
def test_bad_intervals_get_no_yes_until_the_named_call_is_made(kind):
    fit = BAD_INTERVALS[kind]()
    found = pt.diagnose(fit, brief=True)
    assert found.intervals.answer != "yes" and not found.ok
    assert follow(found.intervals, fit).ok


def test_one_parameter_on_which_chains_disagree_is_a_no_unless_it_is_not_asked_about():
    fit = shifted(fitted(LDA(4, eta=0.05), Gibbs(600, warmup=100, chains=2)), "alpha", 3)
    found = pt.diagnose(fit, brief=True).intervals
    assert found.answer == "no" and "alpha" in found.reason
    assert pt.diagnose(fit, about="doc_topic.mean", brief=True).intervals.answer == "yes"
    with pytest.raises(pt.InputError, match="each name in about must be one of"):
        pt.diagnose(fit, about="alhpa")


def test_well_mixed_chains_of_a_model_that_ignores_repeats_are_a_no():
    rng = np.random.default_rng(0)
    counts = [
        rng.multinomial(40, np.roll(np.append(rng.dirichlet([0.4] * 12), [0] * 12), 12 * (d % 2))) for d in range(60)
    ]
    fit = fitted(LDA(2, 0.1, 0.1), Gibbs(700, warmup=100, chains=2), pt.Corpus.from_counts(counts, WORDS[:24]))
    found = pt.diagnose(fit, brief=True)
    assert found.topics.answer == "yes" and [each.check for each in found.warnings] == ["misfit"]
    assert follow(found.intervals, fit).intervals.answer == "yes"


def test_a_little_junk_is_named_and_leaves_the_answer_a_yes():
    found = pt.diagnose(imported([*TOPICS, TOPICS.mean(0)]), brief=True)
    assert found.topics and [each.text[-4:] for each in found.findings if each.check == "idle"] == [": 4."]


def test_a_trees_nodes_may_be_alike():
    assert "splits" not in {each.check for each in pt.diagnose(fitted(models.HLDA()), brief=True).findings}


def test_divergences_are_a_no():
    fit = reliable()
    diverging = np.broadcast_to(np.arange(fit.trace["kept"].shape[1]) % 10 == 0, fit.trace["kept"].shape)
    found = pt.diagnose(replace(fit, trace=fit.trace | {"diverging": diverging}), brief=True).intervals
    assert found.answer == "no" and "target_accept=0.96" in found.call


def test_held_out_documents_that_the_topics_do_not_predict_are_a_no():
    assert pt.diagnose(fitted(engine=SVI(20)), held_out=NOISE, brief=True).topics.answer == "no"


@pytest.mark.parametrize("seed", range(4))
def test_a_good_fit_has_real_topics_and_no_warning(seed):
    found = pt.diagnose(good_fit(seed), brief=True)
    assert found.topics.answer == "yes" and not found.warnings


@pytest.mark.parametrize("make", [reliable, BAD_TOPICS["noise that is memorised"], BAD_TOPICS["too many topics"]])
def test_the_answers_are_the_same_in_brief_and_once_saved_and_never_opposite_without_documents(make, tmp_path):
    fit = make()
    fit.save(tmp_path / "fit.ppt")
    loaded, whole = pt.load(tmp_path / "fit.ppt"), pt.diagnose(fit)
    assert pt.diagnose(loaded, fit.corpus, brief=True).answers == whole.answers
    for bare, full in zip(pt.diagnose(loaded, brief=True).answers, whole.answers, strict=True):
        assert bare.answer in ("cannot tell", full.answer) and bare.answer != "yes" and bare.call


class Contrasts(models.TopicModel):
    """The last topic's logit is 0."""

    def model(self, batch):
        topics, size = variants.dirichlet_topics(self, batch), self.num_topics - 1
        effects = pyro.sample("effects", dist.Normal(torch.zeros(1, size), 3).to_event(2))
        scale = pyro.sample("scale", dist.LogNormal(torch.zeros(size), 0.1).to_event(1))
        with batch.plate():
            logits = pyro.sample("logits", dist.Normal(batch.covariates @ effects, scale).to_event(1))
            weights = pyro.deterministic("doc_topic", torch.nn.functional.pad(logits, (0, 1)).softmax(-1), event_dim=1)
            pyro.sample("words", models.SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


def renamed(fit, order, own):
    """Its one chain twice, the second time with the topics in this order. `own` changes the other sites."""

    def change(draw):
        topics = draw["topic_word"]
        topics = Dirichlets(topics.counts[order], topics.prior) if isinstance(topics, Dirichlets) else topics[order]
        return draw | own(draw) | {"topic_word": topics}

    trace = {name: np.repeat(values, 2, 0) for name, values in fit.trace.items()}
    return with_chain(replace(fit, trace=trace, draws=replace(fit.draws, chains=fit.draws.chains * 2)), 1, change)


def test_contrasts_are_aligned_and_their_scales_are_said_not_to_be():
    corpus = CORPUS[:40].with_data(covariates=(np.arange(40) > 20)[:, None])

    def rebased(values):  # for the order 2, 0, 1, in which the old topic 1 is the reference
        return np.stack([-values[..., 1], values[..., 0] - values[..., 1]], -1)

    fit = renamed(
        fitted(Contrasts(3), Gibbs(20, thin=1), corpus),
        [2, 0, 1],
        lambda draw: (
            {n: rebased(draw[n]) for n in ("effects", "logits")} | {"doc_topic": draw["doc_topic"][:, [2, 0, 1]]}
        ),
    )
    posterior = Posterior(fit)
    for name in ("effects", "logits", "doc_topic"):
        np.testing.assert_allclose(posterior.at(1, 3)[name], posterior.at(0, 3)[name], atol=1e-5)
    found = pt.diagnose(fit)
    assert posterior.unaligned == ["scale"] and "scale cannot be aligned" in " ".join(f.text for f in found.findings)
    assert found.tables["Parameters"].parameter.str.startswith("effects").all()


def test_a_restart_gives_chains_one_numbering_so_that_any_site_can_be_judged():
    fit = fitted(harder.Sticks(4), Gibbs(60, chains=2))
    assert Posterior(fit).unaligned == ["sticks"]
    assert Posterior(pt.extend(fit, 20, restart=True)).unaligned == []


def test_sites_whose_values_are_topics_are_relabelled():
    def own(draw):
        return {"z": (draw["z"] + 1) % 4, "doc_topic": np.roll(draw["doc_topic"], 1, 1)}

    posterior = Posterior(renamed(fitted(variants.Unigrams(4), Gibbs(8), CORPUS[:30]), [3, 0, 1, 2], own))
    first, second = posterior.at(0, 0), posterior.at(1, 0)
    assert second["z"].tolist() == first["z"].tolist() == second["doc_topic"].argmax(1).tolist()


def test_very_many_topics_are_matched_from_a_sparse_draw():
    rng = np.random.default_rng(0)
    topics, order = rng.dirichlet([0.02] * 400, 510), rng.permutation(510)
    draw = Dirichlets(rng.multinomial(60, topics[order]), 0.01).mean()
    np.testing.assert_array_equal(order[match_layers([topics], [draw])[0]], np.arange(510))


def test_large_dirichlets_have_beta_marginals():
    counts, prior = np.broadcast_to([0, 0, 3, 0], (2, 9000, 4)), np.array([0.002, 0.3, 0.1, 0])
    draws = Dirichlets(counts, prior).sample(np.random.default_rng(0)).reshape(-1, 4)
    for column, bound in (0, 1e-40), (0, 1e-3), (1, 0.05), (2, 0.9):
        own = (counts[0, 0] + prior)[column]
        assert (draws[:, column] < bound).mean() == pytest.approx(stats.beta.cdf(bound, own, 3.402 - own), abs=0.012)
    assert not draws[:, 3].any()


def test_a_cholesky_factor_is_relabelled_as_its_matrix():
    factor, order = np.linalg.cholesky(np.cov(np.random.default_rng(0).normal(size=(4, 9)))), np.array([2, 0, 3, 1])
    expected = np.linalg.cholesky((factor @ factor.T)[order][:, order])
    np.testing.assert_allclose(renumbered(factor[order][:, order], ("cholesky", 0), order), expected, atol=1e-12)
    posterior = Posterior(fitted(harder.Correlated(3), Gibbs(8, chains=3), CORPUS[:30]))
    assert any(posterior.orders(chain, 0) for chain in range(3))
    assert not any(np.triu(posterior.at(chain, 0)["factor"], 1).any() for chain in range(3))


def test_the_unseeded_topics_of_a_seeded_model_are_aligned():
    fit = fitted(
        LDA(4, 0.1, 0.05, seed_words=[[WORDS[w] for w in np.argsort(TOPICS[1:].max(0) - TOPICS[0])[:3]]]),
        Gibbs(60, chains=4),
        seed=2,  # one chain in twenty ends in another mode, which no alignment can mend
    )
    assert (pt.diagnose(fit, brief=True).tables["Topics"].chains == 4).all()


@pytest.mark.parametrize(
    ("model", "short", "long"),
    [
        (LDA(3), Gibbs(16, warmup=8, chains=2), Gibbs(32, warmup=8, chains=2)),
        (variants.TruncatedHDP(3), Gibbs(16, warmup=8), Gibbs(32, warmup=8)),
        (LDA(2, 1, 1), *(NUTS(n, warmup=2, chains=1, max_tree_depth=2) for n in (2, 18))),
    ],
    ids=["lda", "derived", "nuts"],
)
def test_an_extended_fit_is_the_fit_of_a_longer_run(model, short, long):
    fit, expected = (fitted(model, engine, CORPUS[:12]) for engine in (short, long))
    for _ in range(2):  # the first leaves the fit as it was
        longer = pt.extend(fit, 16)
        np.testing.assert_allclose(longer.trace["log_joint"], expected.trace["log_joint"])
        np.testing.assert_allclose(longer.topic_word(), expected.topic_word())
        assert longer.draws.steps == expected.draws.steps


def test_a_loaded_fit_is_extended_once_it_has_its_documents(tmp_path):
    fit = fitted(engine=Gibbs(40, chains=2)).named({1: "mine"})
    fit.save(tmp_path / "fit.ppt")
    loaded, longer = pt.load(tmp_path / "fit.ppt"), pt.extend(fit)
    np.testing.assert_array_equal(pt.extend(loaded, corpus=CORPUS).trace["log_joint"], longer.trace["log_joint"])
    assert longer.run.steps == 60 and longer.top_words(1)[longer.topic_names().index("mine")] == fit.top_words(1)[1]
    assert fit.without_documents().ending is None
    with pytest.raises(pt.InputError, match="needs its training documents"):
        pt.extend(loaded)
    with pytest.raises(pt.InputError, match="has chains to extend"):
        pt.extend(imported(TOPICS))


def test_until_does_not_count_draws_of_chains_that_disagree():
    topics = np.kron(np.eye(3), np.full(5, 0.2)) * 0.999 + 0.001 / 15
    corpus = pt.simulate(LDA(3, 0.05, 1), 45, 40, 15, given={"topic_word": topics})[0]
    with pytest.warns(pt.InputWarning, match="'topic_word' has .* with an R-hat of"):
        fit = fitted(LDA(2, 0.1, 0.1), Gibbs(chains=5, start="random", until="topic_word"), corpus)
    assert pt.diagnose(fit, brief=True).intervals.answer == "no"
