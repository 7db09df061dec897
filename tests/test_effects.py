"""Effects and their intervals. `benchmarks/effects.py` measures coverage at full size."""

import csv
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import statsmodels.formula.api as smf
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse, special

import ppl_topics as pt
from benchmarks.effects import Case, trial
from ppl_topics.cli import main
from ppl_topics.corpus.formula import Formula
from ppl_topics.effects import proportions
from ppl_topics.effects.clusters import clusters_in
from ppl_topics.effects.estimate import Estimate
from ppl_topics.effects.means import group_shares
from ppl_topics.effects.sandwich import Sandwich
from ppl_topics.errors import InputWarning
from tests.report_data import DOLLARS, content_of, saved, with_documents

pytestmark = pytest.mark.filterwarnings("ignore:The fit has no draws")
WORDS = [f"word{letter}" for letter in "abcdefghijkl"]
TOPICS = 0.7 * np.kron(np.eye(3), np.full(4, 0.25)) + 0.3 / 12
KNOWN = pt.from_topics(TOPICS, WORDS).named(["Work", DOLLARS, "=Home"])


def documents(theta, rng, length=10, topics=TOPICS, **columns):
    corpus = pt.Corpus.from_counts(rng.multinomial(length, theta @ topics), WORDS)
    return replace(corpus, columns={name: np.asarray(cells) for name, cells in columns.items()})


@pytest.fixture(scope="module")
def corpus():
    """Treatment moves 0.2 from topic 1 to topic 0, and each year of age 0.002 from topic 1 to topic 2."""
    rng, size = np.random.default_rng(0), 3000
    treat, age = rng.integers(2, size=size), rng.integers(20, 70, size)
    means = np.c_[0.1 + 0.2 * treat, 0.7 - 0.2 * treat - 0.002 * age, 0.2 + 0.002 * age]
    theta = np.vstack([rng.dirichlet(mean) for mean in means])
    return documents(
        theta, rng, treat=treat, age=age, party=rng.choice(["A", "B", "C"], size), town=np.arange(size) % 30
    )


def test_intervals_after_lda_cover_a_planted_effect_that_transform_shrinks():
    trials = pd.DataFrame([trial(Case(10, topics=4, documents=400, words=100), seed) for seed in range(20)]).mean()
    assert trials.estimate == pytest.approx(0.15, abs=0.015) and trials["by transform"] < 0.135
    assert 0.88 < trials["all topics' effects"] < 1 and 0.88 < trials.prevalence_by < 1


def test_a_table_is_statsmodels_regression_on_the_linear_estimate(corpus):
    table = pt.estimate_effects(KNOWN, "~ treat * party + age", corpus, probability=0.9)
    assert list(table) == ["topic", "name", "term", "estimate", "low", "high"] and table.name[2] == "=Home"
    weights = TOPICS / np.asarray(corpus.counts.mean(0)).ravel()
    linear = corpus.counts @ np.linalg.solve(weights @ TOPICS.T, weights)[0] / 10
    theirs = smf.ols("y ~ treat * party + age", pd.DataFrame(corpus.columns).assign(y=linear)).fit(cov_type="HC3")
    theirs = theirs.conf_int(0.1).rename(lambda term: term.replace("T.", ""))
    ours = table[table.topic == 0].set_index("term")
    # The words' weights come from the topics there, and from the counts here.
    assert ours[["low", "high"]].to_numpy() == pytest.approx(theirs.loc[ours.index].to_numpy(), abs=5e-4)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(5, 30))
def test_clustered_errors_are_the_jackknifes(seed, count):
    rng = np.random.default_rng(seed)
    clusters = np.unique(rng.integers(count, size=40), return_inverse=True)[1]
    design, y, contrast = np.c_[np.ones(40), rng.normal(size=(40, 2))], rng.normal(size=40), rng.normal(size=3)
    rest, weights = np.eye(40) - design @ np.linalg.pinv(design), contrast @ np.linalg.pinv(design)
    own = [clusters == cluster for cluster in range(clusters.max() + 1)]
    parts = np.array([rest[:, c] @ np.linalg.inv(rest[c][:, c]) @ weights[c] for c in own])
    without = [contrast @ np.linalg.pinv(design[~c]) @ y[~c] for c in own]
    errors, values = Sandwich(design, clusters), np.linalg.eigvalsh(parts @ parts.T)
    (inner,) = errors.in_basis(contrast[None])
    assert inner @ errors.covariances(y[:, None])[0] @ inner == pytest.approx(
        np.sum((np.array(without) - weights @ y) ** 2)
    )
    assert errors.freedom(inner) == pytest.approx(values.sum() ** 2 / (values @ values))


def test_a_groups_interval_is_that_of_a_regression_on_it(corpus):
    shares = pt.viz.prevalence_by(KNOWN, "party", corpus[:200], cluster="town")
    predicted = pt.estimate_effects(KNOWN, "~ party", corpus[:200], cluster="town", at={"party": ["A", "B", "C"]})
    assert shares[["prevalence", "low", "high"]].to_numpy() == pytest.approx(predicted.iloc[:, 3:].to_numpy(float))


def test_passages_are_clustered_unasked():
    rng, sources = np.random.default_rng(0), np.repeat(np.arange(4000), np.tile([2, 5, 9, 20], 1000))
    corpus = replace(documents(rng.dirichlet([2, 2, 2], 4000)[sources], rng, 30), sources=sources)
    members = sparse.csr_matrix((np.ones(len(sources)), (sources // 10, np.arange(len(sources)))))
    for cluster, least, most in ((None, 0.93, 0.97), (False, 0, 0.6)):
        found = group_shares(proportions.Unshrunk(KNOWN, corpus), members, clusters_in(corpus, cluster))
        assert least < (np.abs(found.means - 1 / 3) < found.margins).mean() < most
    part, data = corpus[:360], {"x": sources[:360] % 3, "speech": sources[:360]}
    unasked, named, none = (
        pt.estimate_effects(KNOWN, "x", part, data=data, cluster=c) for c in (None, "speech", False)
    )
    assert unasked.equals(named) and (unasked.high - unasked.low > 2 * (none.high - none.low)).all()
    assert pt.estimate_effects(KNOWN, "x + (1 | speech)", replace(part, sources=None), data=data).equals(named)


def test_predictions_and_differences(corpus):
    regression = pt.Regression(KNOWN, "~ treat * party + s(age, df=4)", corpus)
    table = regression.predict({"treat": [0, 1], "Age": [30, 60]})
    truth = [[0.1 + 0.2 * t, 0.7 - 0.2 * t - 0.002 * age, 0.2 + 0.002 * age] for t in (0, 1) for age in (30, 60)]
    assert table.estimate.to_numpy() == pytest.approx(np.ravel(truth), abs=0.04)
    average = regression.difference({"treat": 1}, {"treat": 0})
    assert (average.low < [0.2, -0.2, 0]).all() and (average.high > [0.2, -0.2, 0]).all()
    within = regression.difference({"treat": 1, "party": "A"}, {"treat": 0}).iloc[:, -3:]
    assert within.to_numpy() == pytest.approx(regression.effects().iloc[:3, -3:].to_numpy())
    far = pt.estimate_effects(KNOWN, "~ age", corpus, at={"age": [-500, 900]})
    assert far[["low", "estimate", "high"]].stack().between(0, 1).all() and far.estimate.sum() == pytest.approx(2)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ income", {}, "no column 'income'"),
        ("~ treat + I(2 * treat)", {}, "collinear"),
        ("~ treat", {"cluster": "party"}, "too few clusters: by party there are 3"),
        ("~ x", {"data": {"x": [1, 2]}}, "data has 2 rows"),
        ("~ x", {"data": {"x": [None, *range(2999)]}}, "1 of 3,000 documents have a missing value"),
        ("~ treat", {"at": {"age": 3}}, "no term in 'age'"),
        ("~ party", {"at": {"party": "D"}}, "no level 'D'"),
        ("~ treat", {"probability": 95}, "between 0 and 1"),
        (None, {}, "give a formula"),
    ],
)
def test_a_fault_is_named(corpus, formula, options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.estimate_effects(KNOWN, formula, corpus, **options)


def test_what_is_left_out_is_said(corpus):
    data = {"age": np.where(np.arange(3000) < 100, np.nan, corpus.columns["age"])}
    with pytest.warns(InputWarning, match=r"100 of 3,000 documents have a missing value \('age' for 100\)"):
        table = pt.estimate_effects(KNOWN, "~ age", corpus, data=data, drop_missing=True)
    assert table.estimate.to_numpy() == pytest.approx(pt.estimate_effects(KNOWN, "age", corpus[100:]).estimate)
    with pytest.warns(InputWarning, match="no interval for one,"):
        table = pt.estimate_effects(
            KNOWN, "~ treat + one", corpus, cluster="town", data={"one": 1 * (corpus.columns["town"] == 0)}
        )
    assert table.low.isna().tolist() == [False] * 3 + [True] * 3
    with pytest.warns(InputWarning, match="'NA' counts as a level of 'region'"):
        pt.estimate_effects(KNOWN, "~ region", corpus, data={"region": ["EU", "NA"] * 1500})
    twins = pt.from_topics(TOPICS[[0, 1, 1, 2]], WORDS)
    with pytest.warns(InputWarning, match="too alike"):
        found = pt.estimate_effects(twins, "~ treat", corpus).estimate
    assert found.tolist() == pytest.approx([0.2, -0.1, -0.1, 0], abs=0.03)


def test_a_loaded_fit_gives_the_same_and_the_draws_widen_the_intervals(tmp_path, monkeypatch):
    corpus = Case(6, topics=4, documents=300, words=300).simulated(0)[0]
    fit = pt.fit("lda", corpus, pt.inference.Gibbs(200, chains=2), num_topics=4, threads=1)
    table = pt.estimate_effects(fit, "~ label")
    fit.save(tmp_path / "all.ppt"), fit.save(tmp_path / "bare.ppt", draws=False)
    assert pt.estimate_effects(pt.load(tmp_path / "all.ppt"), "~ label", corpus).equals(table)
    with pytest.raises(pt.InputError, match="pass a corpus"):
        pt.estimate_effects(pt.load(tmp_path / "all.ppt"), "~ label")
    with pytest.warns(InputWarning, match="leave out the topics' own uncertainty"):
        pt.estimate_effects(pt.load(tmp_path / "bare.ppt"), "~ label", corpus)
    of_draws = Estimate.of_draws
    monkeypatch.setattr(Estimate, "of_draws", lambda draws, _: of_draws(draws.mean(0, keepdims=True), False))
    fixed = pt.estimate_effects(fit, "~ label")
    assert (table.high - table.low > fixed.high - fixed.low + 1e-6).all()


@pytest.mark.filterwarnings("ignore::ppl_topics.errors.InputWarning")
@pytest.mark.parametrize("name", ["lda-svi", "pgbn-gibbs", "whai", "topicnet", "slda", "prodlda"])
def test_each_layer_of_each_kind_of_fit(name):
    fit = saved(name)
    corpus, _ = with_documents(fit)
    for layer in range(fit.num_layers):
        table = pt.estimate_effects(fit, "~ label", corpus, layer=layer)
        assert table.name.tolist() == fit.topic_names(layer) and (table.low <= table.high).all()
        assert (proportions.SHRUNK in table.attrs["notes"]) == (name == "prodlda")


class ByGroup(pt.models.TopicModel):
    """The second group calls each topic by the next one's words."""

    def model(self, batch):
        topics = torch.tensor(np.array([TOPICS, TOPICS[[1, 2, 0]]])).to(batch.lengths)
        topic_word = pyro.sample("topic_word", dist.Dirichlet(1e5 * topics).to_event(2))
        with batch.plate():
            theta = pyro.sample("doc_topic", dist.Dirichlet(batch.lengths.new_ones(3)))
            words = pt.models.SparseMultinomial(theta, topic_word, batch.lengths, groups=batch.covariates[:, 0].long())
            pyro.sample("words", words, obs=batch.counts)

    interchangeable = False


def test_other_words_for_a_topic_are_no_difference_in_its_prevalence():
    rng, group = np.random.default_rng(0), np.arange(1000) % 2
    theta = rng.dirichlet([3, 1, 1], 1000)
    corpus = documents(np.where(group[:, None], theta[:, [2, 0, 1]], theta), rng, 20, group=group)
    fit = pt.fit(ByGroup(3), corpus.with_data(covariates=group), pt.inference.Gibbs(20, start="random"), threads=1)
    assert np.abs(pt.estimate_effects(fit, "~ group").estimate).max() < 0.05
    assert np.abs(pt.estimate_effects(KNOWN, "~ group", corpus).estimate).max() > 0.3


class Softmax(pt.models.LDA):
    prevalence_sites = ("effects",)

    def expected_prevalence(self, draws, data):
        return special.softmax(self.formula.encode(data) @ np.array([draw["effects"] for draw in draws]), -1)


def test_a_model_with_the_covariates_uses_its_own_posterior(corpus):
    rng, model = np.random.default_rng(0), Softmax(3)
    corpus = replace(corpus, columns=corpus.columns | {"x": rng.normal(size=3000)})
    model.formula = Formula.of("~ party + x", corpus)
    draws = rng.normal(size=(4, 3)) + 0.1 * rng.normal(size=(1, 200, 4, 3))
    trace = {"effects": draws, "kept": np.ones((1, 200), bool), "log_joint": np.zeros((1, 200))}
    fit = replace(KNOWN, model=model, trace=trace, corpus=corpus, run=replace(KNOWN.run, kind="posterior draws"))
    table, design = pt.estimate_effects(fit), model.formula.encode(corpus)
    exact = (np.linalg.pinv(design) @ special.softmax(design @ draws[0], -1))[:, 1:].reshape(200, -1)
    assert table.estimate.to_numpy() == pytest.approx(exact.mean(0), abs=2e-3)
    assert (table.high - table.low).to_numpy() == pytest.approx(2 * 1.96 * exact.std(0), rel=0.05)
    design[:, 1:3] = 0, 1
    predicted = pt.estimate_effects(fit, "~ party", at={"party": "C"}).estimate.to_numpy()
    assert predicted == pytest.approx(special.softmax(design @ draws[0], -1).mean((0, 1)), abs=2e-3)
    for formula, cluster, reason in (("~ party * x", None, "lacks 'party...:x'"), ("~ x", "town", "no random inter")):
        with pytest.warns(InputWarning, match=reason):
            table = pt.estimate_effects(fit, formula, cluster=cluster)
        assert table.equals(pt.estimate_effects(KNOWN, formula, corpus, cluster=cluster))


def test_plots(corpus):
    regression = pt.Regression(KNOWN, "~ treat + party + bs(age, df=4)", corpus)
    ax = pt.viz.plot_differences(regression.effects(), ["treat", "party[B]"], ax=Figure().add_subplot())
    assert [label.get_text()[0] for label in ax.get_yticklabels()] == ["0", "2", "1"]
    assert ax.lines[0].get_xdata() == pytest.approx(regression.effects().estimate[[0, 2, 1]].to_numpy())
    curves = pt.viz.plot_curves(regression, "age", 1, by="party", ax=Figure().add_subplot())
    expected = regression.predict({"age": range(20, 70), "party": "C"}).query("topic == 1").estimate
    assert len(curves.lines) == 3 and curves.lines[2].get_ydata() == pytest.approx(expected.to_numpy())
    for each in (ax, curves):
        each.figure.savefig(io.BytesIO(), dpi=30)


def test_commands(corpus, tmp_path, capsys):
    corpus = corpus[:300]
    texts = [" ".join(np.repeat(WORDS, row)) for row in corpus.counts.toarray()]
    pd.DataFrame(corpus.columns).assign(text=texts).to_csv(tmp_path / "a.csv", index=False)
    KNOWN.save(tmp_path / "m.ppt")
    files = [str(tmp_path / "m.ppt"), str(tmp_path / "a.csv")]
    assert main(["effects", *files, "~ treat + age", "--cluster", "town", "--plot", str(tmp_path / "e.svg")]) == 0
    printed, expected = capsys.readouterr(), pt.estimate_effects(KNOWN, "~ treat + age", corpus, cluster="town")
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert [float(row["low"]) for row in rows] == pytest.approx(expected.low, abs=1e-6) and rows[2]["name"] == "'=Home"
    assert "30 clusters" in printed.err and "no draws" in printed.err and (tmp_path / "e.svg").exists()
    assert main(["effects", *files, "~ party", "--at", "party=A", "--at", "party=c"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 7
    assert main(["effects", *files, "~ wealth"]) == 2
    assert main(["report", *files, "--effects", "~ treat + age", "--cluster", "town"]) == 0
    terms = content_of(tmp_path / "report.html")["regression"]["terms"]
    assert np.array(terms[0]["values"]) == pytest.approx(expected.iloc[:3, 3:].to_numpy(), rel=1e-3)


def test_an_effect_that_drifts_gets_a_wider_interval_than_its_topics_others():
    draws = np.random.default_rng(0).standard_normal((200, 5, 1))
    draws[:, 0] = np.sort(draws[:, 0], 0)
    margins = Estimate.of_draws(draws, chained=True).margin(0.95)[:, 0] / draws.std(0)[:, 0]
    assert margins[0] > 4 and margins[1:].max() < 2.05
