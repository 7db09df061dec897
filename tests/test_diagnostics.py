"""Diagnostics pass healthy fits and catch planted faults, and their statistics match other implementations."""

import warnings
from dataclasses import replace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mutual_info_score

import ppl_topics as pt
from ppl_topics import diagnostics, models
from ppl_topics.diagnostics import predictive, variational
from ppl_topics.inference import SVI, Dirichlets, Gibbs
from ppl_topics.results import draws as storage
from tests import tiny
from tests.user_models import Mixture

with warnings.catch_warnings(action="ignore"):
    import arviz


def levels(diagnosis):
    return {finding.check: finding.level for finding in diagnosis.findings}


@pytest.fixture(scope="module")
def chains(planted):
    return pt.fit(models.LDA(5), planted[0], Gibbs(200, chains=4, start="warm"), threads=1)


def with_chain(fit, number, change):
    """The fit with `change` applied to every stored draw of one chain."""
    stored = list(fit.draws.chains)
    changed = (change(fit.draws.at(number, index)) for index in range(len(fit.draws)))
    stored[number] = [{name: storage.pack(value) for name, value in draw.items()} for draw in changed]
    return replace(fit, draws=replace(fit.draws, chains=stored))


def test_chains_that_differ_by_a_permutation_pass(chains, planted, monkeypatch):
    def rolled(draw):
        topics, documents = draw["topic_word"], draw["doc_topic"]
        return draw | {
            "topic_word": Dirichlets(np.roll(topics.counts, 1, 0), topics.prior),
            "doc_topic": Dirichlets(np.roll(documents.counts, 1, 1), np.roll(documents.prior, 1)),
            "alpha": np.roll(draw["alpha"], 1),
        }

    fit = with_chain(chains, 1, rolled)
    found, before = pt.diagnose(fit, held_out=planted[0][:50]), pt.diagnose(chains)
    assert not found.warnings and found.topics.answer == "yes"
    assert found.tables["Parameters"].equals(before.tables["Parameters"])
    assert "held-out log likelihood a token" in found.tables["Label-free statistics"].statistic.tolist()
    monkeypatch.setattr(models.LDA, "interchangeable", False)  # no alignment
    assert pt.diagnose(fit, brief=True).tables["Topics"].r_hat.min() > 1.3 > before.tables["Topics"].r_hat.max()


def test_chains_in_different_modes_are_flagged_with_the_topics_that_differ():
    """Three planted topics and room for two: a chain has to merge a pair, and which one depends on its start."""
    topics = np.kron(np.eye(3), np.full(5, 0.2)) * 0.999 + 0.001 / 15
    corpus = pt.simulate(models.LDA(3, 0.05, 1), 90, 40, 15, given={"topic_word": topics})[0]
    found = pt.diagnose(pt.fit(models.LDA(2, 0.1, 0.1), corpus, Gibbs(200, chains=6, start="random")))
    assert levels(found)["modes"] != "ok" and found.intervals.answer == "no"
    assert found.tables["Topics"].chains.min() < 6


def test_only_the_topic_that_one_chain_lacks_is_named(chains):
    def scrambled(draw):
        counts = draw["topic_word"].counts.copy()
        counts[0] = counts[0, ::-1]
        return draw | {"topic_word": Dirichlets(counts, draw["topic_word"].prior)}

    table = pt.diagnose(with_chain(chains, 2, scrambled), brief=True).tables["Topics"]
    assert sorted(table.chains) == [3, 4, 4, 4, 4]


def test_a_chain_that_is_still_climbing_is_flagged(planted):
    fit = pt.fit(models.LDA(5), planted[0], Gibbs(20, warmup=0, thin=1, start="random"))
    assert levels(pt.diagnose(fit, brief=True))["convergence"] == "warning"


def test_intervals_cover_the_planted_values(chains, planted):
    truth, order = planted[1], pt.match_topics(chains.topic_word(), planted[1]["topic_word"])
    words, documents = diagnostics.word_intervals(chains, 20), diagnostics.document_intervals(chains, range(300))
    true = truth["topic_word"][order][words.topic, [chains.vocabulary.index(word) for word in words.word]]
    assert ((words.low <= true) & (true <= words.high)).mean() == pytest.approx(0.9, abs=0.08)
    true = truth["doc_topic"][:, order][documents.document, documents.topic]
    assert ((documents.low <= true) & (true <= documents.high)).mean() == pytest.approx(0.89, abs=0.04)


def test_a_collapsed_guide_is_flagged_and_a_healthy_one_is_not(planted):
    healthy = pt.diagnose(pt.fit(models.ETM(5), planted[0], SVI(20), threads=1))
    assert healthy.topics.answer == "yes"
    assert healthy.tables["ELBO by term"].site.tolist() == ["logits", "words"]
    collapsed = pt.fit(models.ETM(5), planted[0], SVI(30, kl_weight=300, start="random"), threads=1)
    texts = " ".join(finding.text for finding in pt.diagnose(collapsed, brief=True).warnings)
    assert "collapsed onto the prior" in texts
    assert "repeat another" in texts


def test_unused_topics_are_named(planted):
    noise = np.eye(150)[planted[1]["topic_word"].sum(0).argmin()]
    fit = pt.from_topics([*planted[1]["topic_word"], noise], planted[0].vocabulary, 0.05)
    assert "1 of 6 topics are all but unused: 5." in repr(pt.diagnose(fit, planted[0], brief=True)).replace("\n", "")


class Offset(Mixture):
    """`extra` touches nothing, so its posterior is its prior, and the KL of this guide from that is known."""

    def __init__(self, num_topics, loc, scale):
        super().__init__(num_topics)
        self.loc, self.scale = loc, scale

    def documents(self, batch, topics, ones):
        with batch.plate():
            pyro.sample("extra", dist.Normal(0 * ones[0], 1))
            pyro.sample("share", dist.Dirichlet(3 * ones.new_ones(3)))
            weights = pyro.deterministic("doc_topic", ones.expand(batch.size, 1), event_dim=1)
            pyro.sample("words", models.SparseMultinomial(weights, topics), obs=batch.counts)

    def guide(self, batch):
        with batch.plate():
            pyro.sample("extra", dist.Normal(batch.lengths.new_tensor(self.loc), self.scale))
            pyro.sample("share", dist.Dirichlet(3 * batch.lengths.new_ones(3)))


@pytest.mark.parametrize(("loc", "scale", "reliable"), [(0.0, 1.1, True), (1.0, 0.25, False)])
def test_the_gap_is_the_guides_kl_and_pareto_k_sees_a_narrow_guide(planted, loc, scale, reliable):
    table = pt.diagnose(pt.fit(Offset(1, loc, scale), planted[0], SVI(1), threads=1)).tables["The guide by document"]
    divergence = (loc**2 + scale**2 - 1) / 2 - np.log(scale)
    assert table["amortisation gap"].mean() == pytest.approx(divergence, abs=0.05, rel=0.15)
    assert (table.pareto_k.median() < 0.5) == reliable


def test_pareto_k_estimates_a_known_tail():
    ratios = stats.pareto(1 / 0.6).rvs(40_000, np.random.default_rng(0))
    assert variational.pareto_k(torch.tensor(np.log(ratios))) == pytest.approx(0.6, abs=0.12)


def test_predictive_checks_find_the_one_bursty_topic(chains, planted):
    rng, counts = np.random.default_rng(0), []
    for topic in rng.integers(3, size=300):
        words = rng.dirichlet(np.full(20, 0.2)) if topic == 0 else np.full(20, 0.05)
        counts.append(np.roll(np.append(rng.multinomial(40, words), np.zeros(40)), 20 * topic))
    fit = pt.fit(models.LDA(3), pt.Corpus.from_counts(counts, map(str, range(60))), Gibbs(100))
    table = pt.diagnose(fit).tables["Predictive checks by topic"]
    assert table[table.z > 3.5].topic.tolist() == [fit.topic_word()[:, 0].argmax()] * 2


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=40))
def test_the_predictive_statistics_match_their_definitions(tokens):
    topics, documents, words = np.array(tokens).T
    found = predictive.statistics(topics, documents, words, 4)
    for topic in set(topics):
        pairs = [(d, w) for k, d, w in tokens if k == topic]
        assert found[topic] == pytest.approx(
            [mutual_info_score(*np.array(pairs).T), 1 - len(set(pairs)) / len(pairs)], abs=1e-9
        )


@pytest.mark.parametrize(("memory", "shift"), [(0, 0), (0.8, 0), (0.5, 1)])
def test_r_hat_and_ess_match_arviz(memory, shift):
    draws = np.random.default_rng(0).standard_t(3, (4, 501))
    for step in range(1, 501):
        draws[:, step] += memory * draws[:, step - 1]
    draws[0] += shift
    assert diagnostics.r_hat(draws) == pytest.approx(float(arviz.rhat(draws)), abs=1e-3)
    assert diagnostics.ess(draws) == pytest.approx(float(arviz.ess(draws)), rel=0.03)


def test_a_saved_fit_gets_the_same_diagnosis(chains, planted, tmp_path):
    chains.save(tmp_path / "fit.ppt")
    loaded = pt.load(tmp_path / "fit.ppt")
    assert pt.diagnose(loaded, planted[0]).to_dict() == pt.diagnose(chains).to_dict()
    assert levels(pt.diagnose(loaded))["documents"] == "note"
    assert "Document intervals" not in pt.diagnose(loaded, planted[0][::-1]).tables  # other documents than its own
    chains.save(tmp_path / "lean.ppt", draws=False)
    assert levels(pt.diagnose(pt.load(tmp_path / "lean.ppt")))["intervals"] == "note"


class Rated(Mixture):
    """Its label is a latent site when the documents have none."""

    def documents(self, batch, topics, ones):
        with batch.plate():
            logits = pyro.sample("logits", dist.Normal(0 * ones, 1).to_event(1))
            weights = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
            pyro.sample("words", models.SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)
            pyro.sample("rating", dist.Normal(weights[:, 0], 1), obs=batch.labels)


@pytest.mark.parametrize("model", [models.LabeledLDA(), models.SLDATheta(3), Rated(3)], ids=["labeled", "slda", "own"])
def test_a_supervised_guide_is_diagnosed_on_documents_without_labels(model):
    fit = pt.fit(model, tiny.corpus().with_data(np.arange(30) % 2.0), SVI(2, start="random"))
    terms = pt.diagnose(fit, tiny.corpus()).tables[f"{'ELBO' if 'elbo' in fit.trace else 'Objective'} by term"]
    assert "words" in set(terms.site) and "rating" not in set(terms.site) and np.isfinite(terms.total).all()
