"""The models that the derived sampler runs: their likelihoods and columns, what they recover, and their interfaces."""

import warnings
from dataclasses import replace
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import ppl_topics as pt
from ppl_topics import diagnostics, models
from ppl_topics.cli import main
from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.inference import SVI, Gibbs
from ppl_topics.inference.kernels.derived.merging import merge_redundant
from ppl_topics.inference.kernels.tokens import Tokens
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.models.parts.design import learned, table_of
from ppl_topics.results.posterior import Posterior
from ppl_topics.results.quantities import Reported
from ppl_topics.viz.authors import authors_section
from tests import tiny
from tests.test_every_model import checked_rows
from tests.test_resuming import check_resuming

BLOCKS = 0.97 * np.kron(np.eye(4), np.full(10, 0.1)) + 0.03 / 40


def planted(model, size, length, columns=None, sweeps=100, **given):
    corpus, truth = pt.simulate(model, size, length, 40, covariates=columns, given={"topic_word": BLOCKS} | given)
    fit = pt.fit(model, corpus, Gibbs(sweeps), threads=1)
    return fit, truth, pt.match_topics(BLOCKS, fit.topic_word())


def urn(size=3, b=(0.5, 4.0, 300.0)):
    generator = torch.Generator().manual_seed(0)
    weights, topics = (torch.rand(shape, generator=generator).double().softmax(1) for shape in ((3, 2), (2, 4)))
    weights, b = weights.repeat(size // 3, 1), torch.tensor(b).double().repeat(size // 3)
    fn = models.BurstyMultinomial(weights, topics, b, torch.full((size,), 3.0))
    return fn, dist.DirichletMultinomial(b[:, None] * weights @ topics, validate_args=False)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 50), min_size=12, max_size=12))
def test_bursty_counts_are_dirichlet_multinomial_and_predicted_as_such(cells):
    (fn, reference), counts = urn(), torch.tensor(cells).double().reshape(3, 4)
    torch.testing.assert_close(fn.log_prob(counts), reference.log_prob(counts))
    seen, more = (SparseCounts.from_dense(each) for each in (counts, torch.eye(3, 4).double()))
    gain = fn.log_likelihoods(SparseCounts.from_dense(counts + torch.eye(3, 4))) - fn.log_likelihoods(seen)
    torch.testing.assert_close(fn.next_word_log_probs(more, seen), gain)


def test_the_urn_draws_from_its_own_density():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        counts = urn(30_000)[0].sample().to_dense().double()
    for row in range(3):
        outcomes, times = counts[row::3].unique(dim=0, return_counts=True)
        expected = 10_000 * urn()[1].log_prob(outcomes[:, None])[:, row].exp()
        assert ((times - expected) ** 2 / expected).sum() < 48  # χ² with 19 degrees of freedom


def test_geweke_for_bursty_words():
    model = models.BurstyLDA(2, 0.7, 0.8, concentration=dist.Gamma(6.0, 2.0))
    assert diagnostics.geweke(model, draws=200).passed


def test_a_bursty_fit_resumes(tmp_path):
    def fit(**options):
        return pt.fit("bursty-lda", tiny.corpus(), Gibbs(20), num_topics=3, threads=1, **options)

    check_resuming(fit, tmp_path / "c", 3)


def test_bursty_lda_finds_the_concentration_and_predicts_repeats():
    fit, _, _ = planted(models.BurstyLDA(4, 0.3), 200, 60, sweeps=200, concentration=20.0)
    assert 15 < fit.parameters["concentration"] < 26
    plain = pt.fit("lda", fit.corpus, Gibbs(40), num_topics=4, threads=1)
    assert pt.perplexity(fit, fit.corpus) < 0.85 * pt.perplexity(plain, fit.corpus, inference="own")
    checks = [pt.diagnose(each).tables["Predictive checks of the corpus"].z.abs().max() for each in (fit, plain)]
    assert checks[0] < 3.5 < checks[1]


def test_the_concentration_is_large_and_moves_freely_where_words_come_in_no_bursts():
    corpus, _ = pt.simulate(models.LDA(4, 0.3), 200, 60, 40, given={"topic_word": BLOCKS})
    trace = pt.fit("bursty-lda", corpus, Gibbs(120), num_topics=4, threads=1).trace
    assert np.median(kept := trace["concentration"][0, 15:]) > 1000 and kept.max() > 3 * kept.min()


def test_dmr_finds_effects_and_groups_in_any_units():
    rng = np.random.default_rng(0)
    columns = {"income": 1e5 * (np.arange(600) % 2), "school": rng.integers(12, size=600)}
    model, effects = models.DMR(4, "~ income + (1 | school)"), np.array([[1.0, -1, 0, 0]])
    fit, truth, order = planted(model, 600, 40, columns, baseline=np.full(4, -0.5), effects=effects)
    np.testing.assert_allclose(fit.parameters["effects"][:, order], effects, atol=0.3)
    assert np.corrcoef(fit.parameters["group_effects"][:, order].ravel(), truth["group_effects"].ravel())[0, 1] > 0.7
    new = pd.DataFrame({"text": ["", ""], "income": [0, 1e5], "school": ["new", "new"]})
    expected = fit.model.expected_prevalence(fit.inferencer.draws, new).mean(0)
    np.testing.assert_allclose(fit.transform(new), expected, atol=0.05)
    with warnings.catch_warnings(action="ignore"):  # that so short a run has few effective draws
        table = pt.estimate_effects(fit, "~ income")
    assert table[table.topic == order[0]].low.item() > 0 > table[table.topic == order[1]].high.item()

    draws = [
        {name: fit.trace[name][0, i] for name in ("baseline", "effects")} for i in np.flatnonzero(fit.trace["kept"])
    ]
    judged = fit.model.as_reported(draws, fit.corpus.covariates)["effects"].mean(0)[0]
    np.testing.assert_allclose(judged, 1e5 * table.estimate, atol=1e-6)


def test_a_default_fit_judges_the_differences_that_it_reports(monkeypatch):
    """A shift of all the coefficients cancels from the differences, and a shift of one does not."""
    fit = pt.fit(tiny.model("dmr"), tiny.corpus("dmr"), Gibbs(8, thin=1), threads=1)
    size, rng = 400, np.random.default_rng(0)
    trace = {"kept": np.ones((1, size), bool), "step": np.full((1, size), 8), "baseline": np.zeros((1, size, 4))}
    noise, drift = 0.1 * rng.standard_normal((1, size, 1, 4)), np.linspace(0, 1, size)[:, None, None]
    for shift, state in ((drift, "reliable"), (drift * np.eye(4)[0], "disagree")):
        shifted = replace(fit, trace=trace | {"effects": noise + shift})
        assert Reported(shifted).table().state.tolist() == [state]
    monkeypatch.setattr(
        models.DMR, "as_reported", lambda _, draws, __: {"effects": np.cumsum(np.ones((len(draws), 1, 4)), 0)}
    )
    with pytest.warns(pt.InputWarning, match=r"after 1,656 sweeps, .* \(0 of its 4 entries have enough"):
        pt.fit(tiny.model("dmr"), tiny.corpus("dmr"), Gibbs(warmup=4, thin=16), threads=1)


def test_stm_finds_the_correlation_and_the_prevalence():
    correlation, columns = np.eye(4), {"treat": np.arange(500) % 2}
    correlation[0, 1] = correlation[1, 0] = 0.6
    given = {"factor": np.linalg.cholesky(correlation), "scale": np.full(4, 2.0), "baseline": np.zeros(4)}
    fit, truth, order = planted(models.STM(4, "~ treat"), 500, 60, columns, effects=[[0, 0, 1.5, 0.0]], **given)
    np.testing.assert_allclose(fit.parameters["correlation"][np.ix_(order, order)], truth["correlation"], atol=0.15)
    assert [set(edge) for edge in diagnostics.correlation_graph(fit).edges] == [set(order[:2])]
    assert len(pt.viz.plot_correlations(fit, ax=Figure().add_subplot()).lines) == 1
    means = [truth["doc_topic"][group::2].mean(0) for group in (0, 1)]
    found = fit.model.expected_prevalence([fit.parameters], {"treat": [0, 1]})[0]
    np.testing.assert_allclose(found[:, order], means, atol=0.03)


@pytest.mark.parametrize("name", ["stm", "dtm"])
def test_words_that_differ_by_a_column_are_found(name):
    years, topics = np.resize([1950, 1951, 2000], 300), np.tile(BLOCKS, (3, 1, 1))
    topics[2, 0, 3] += 1
    topics /= topics.sum(2, keepdims=True)
    model, given = models.DTM(4, "year"), {"steps": np.array([[1.0], [0], [0]]).repeat(4, 1)}
    if name == "stm":
        model, given = models.STM(4, content="year"), {"baseline": np.zeros(4), "factor": np.eye(4)}
    fit, _, order = planted(model, 300, 150, {"year": years}, 60, topic_word=topics, **given)
    for year, truth in zip(years[:3], topics, strict=True):
        np.testing.assert_allclose(fit.topic_word(at={"year": year})[order], truth, atol=0.08)
    assert fit.top_words(1, at={"year": "2000"})[order[0]] == ["w3"]
    assert fit.topic_variants()[:2] == ("year", ["1950", "1951", "2000"])
    assert pt.diagnose(fit).tables["Predictive checks of the corpus"].z.abs().max() < 3.5


def test_a_periods_prior_is_not_stored_and_comes_back(tmp_path):
    fit = pt.fit(tiny.model("dtm"), tiny.corpus("dtm"), Gibbs(8), threads=1)
    fit.save(tmp_path / "a.ppt")
    stored = fit.draws.at(0, -1)
    total = stored["topic_word"].counts + stored["closeness"] * stored["knots"]  # two periods are their own knots
    found = Posterior(pt.load(tmp_path / "a.ppt")).at(0, -1, expected=True, aligned=False)["topic_word"]
    assert stored["topic_word"].prior is None
    np.testing.assert_allclose(found, total / total.sum(2, keepdims=True), atol=1e-6)


def test_a_word_that_a_period_lacks_keeps_its_share_of_the_prior():
    """The means give it about η / (the tables + Vη) of the prior's weight. One draw would give it far less."""
    counts = tiny.counts()
    counts[:, 0] = 0
    settings = {"eta": 0.05, "closeness": 20.0, "steadiness": 20.0}
    fit = pt.fit("dtm", tiny.corpus("dtm", counts), Gibbs(4), num_topics=4, time="group", threads=1, **settings)
    assert fit.parameters["topic_word"][..., 0].min() > 1e-5


def test_authors_interests_are_found_and_shown(tmp_path):
    rng = np.random.default_rng(0)
    names = ["; ".join(rng.choice(list("abcdefgh"), rng.integers(1, 4), replace=False)) for _ in range(400)]
    given = {"shares": np.full(4, 0.25), "alpha": 2.0, "closeness": 10.0}
    fit, truth, order = planted(models.AuthorTopic(4, "by"), 400, 40, {"by": names}, **given)
    np.testing.assert_allclose(fit.parameters["interests"][:, order], truth["interests"], atol=0.12)
    with pytest.warns(pt.InputWarning, match="1 of 2 documents"):
        rows = fit.transform(pd.DataFrame({"text": ["", ""], "by": [list("abcdefgh"), ["new"]]}))
    np.testing.assert_allclose(rows, [fit.parameters["interests"].mean(0), fit.parameters["shares"]], atol=0.1)
    written = np.array([sum(name in each for each in names) for name in "abcdefgh"])
    best = (written * fit.parameters["interests"][:, 0]).argmax()
    first = ["abcdefgh"[best], f"{fit.parameters['interests'][best, 0]:.0%}", str(written[best])]
    assert authors_section(fit, fit.corpus)["topics"][0][0] == first and not authors_section(fit, None)["counted"]
    for excerpts in (True, False):
        page = pt.report(fit, tmp_path / "a.html", excerpts=excerpts, diagnostics=False, by=[]).read_text("utf-8")
        assert ("<h2>Authors</h2>" in page) == excerpts


def test_hdp_learns_the_number_of_topics_and_drops_the_rest(tmp_path):
    corpus, truth = pt.simulate(models.LDA(5, 0.2, 0.05), 300, 50, 200)
    fit = pt.fit("hdp", corpus, Gibbs(240, warmup=200, start="warm"), num_topics=30, threads=1)
    order, rows = pt.match_topics(truth["topic_word"], fit.topic_word()), fit.transform(corpus)
    assert rows.shape[1] == 5
    np.testing.assert_allclose(fit.topic_word()[order], truth["topic_word"], atol=0.05)
    assert fit.parameters["shares"].sum() == pytest.approx(1)
    fit.save(tmp_path / "a.ppt")
    assert len(pt.diagnose(pt.load(tmp_path / "a.ppt"), corpus).tables["Topics"]) == rows.shape[1]
    with pytest.raises(pt.InputError, match="dropped its unused topics"):
        pt.extend(fit)
    with pytest.warns(pt.InputWarning, match="raise num_topics"):
        pt.fit("hdp", corpus, Gibbs(8), num_topics=3, threads=1)
    with pytest.warns(pt.InputWarning, match="SVI does not merge"):  # although there is room to spare
        assert len(pt.fit("hdp", tiny.corpus(), SVI(2), threads=1).topic_word()) < 50


def test_copies_of_a_topic_are_merged_and_no_others():
    """Each planted topic is dealt to two numbers by document. The first two numbers stand for seeded topics."""
    corpus = pt.Corpus.from_counts(tiny.counts(200), tiny.WORDS)
    tokens = Tokens(corpus, 8, Chain(np.random.default_rng(0)))
    planted, copy = tokens.words[: corpus.num_tokens] // 6, np.repeat(np.arange(200) % 2, corpus.lengths)
    tokens.assign(2 * planted + copy)
    for _ in range(2):
        merge_redundant(tokens, np.full((1, 8), 0.15), np.array(0.1), fixed=2)
    assert (tokens.topics == 2 * planted + copy * (planted == 0)).all()


def test_gsdmm_finds_each_short_texts_topic():
    fit, truth, order = planted(models.GSDMM(4), 300, 5, sweeps=20, shares=np.full(4, 0.25))
    assert np.mean(fit.transform(fit.corpus)[:, order].argmax(1) == truth["topic"]) > 0.98


@cache
def odd_corpus(name):
    counts = tiny.counts()
    counts[:2] = 0
    counts[1, 3] = 1
    return tiny.corpus(name, counts)


@pytest.mark.parametrize("engine", [Gibbs(8, thin=1), SVI(2, start="random")], ids=["gibbs", "svi"])
@pytest.mark.parametrize("name", tiny.DERIVED)
def test_each_takes_seed_words_and_is_saved(name, engine, tmp_path):
    corpus, seeds = odd_corpus(name), {"last": ["w20", "w21"]}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "HDP uses")
        fit = pt.fit(name, corpus, engine, num_topics=4, seed_words=seeds, threads=1, **tiny.COLUMNS.get(name, {}))
    assert fit.topic_names()[0] == "last"
    assert isinstance(engine, SVI) or set(fit.top_words(2)[0]) == {"w20", "w21"}
    fit.save(tmp_path / "a.ppt")
    rows = fit.transform(corpus)
    np.testing.assert_allclose(rows.sum(1), 1)
    np.testing.assert_allclose(pt.load(tmp_path / "a.ppt").transform(corpus[[5, 0, 3]]), rows[[5, 0, 3]], atol=1e-4)


@pytest.mark.filterwarnings("ignore:HDP uses")
@pytest.mark.parametrize("name", tiny.DERIVED)
def test_each_takes_odd_documents_and_more_topics_than_those_and_repeats_itself(name):
    counts = tiny.counts(5)
    counts[:3] = 0
    counts[1, 3], counts[3, 7] = 1, 100_000
    corpus, engine = tiny.corpus(name, counts), Gibbs(2, start="random")
    fit, again = (pt.fit(tiny.model(name, 9), corpus, engine, threads=1) for _ in range(2))
    tiny.assert_same(fit, again)
    rows = checked_rows(fit, corpus)
    np.testing.assert_allclose(rows[0], rows[2], atol=1e-6)
    np.testing.assert_array_equal(fit.transform_layers(corpus)[0], rows)
    assert fit.transform(corpus[:0]).shape == (0, rows.shape[1])


def test_the_command_fits_by_columns_and_its_report_shows_words_by_group(tmp_path):
    texts = ["cats purr softly", "dogs bark loudly", "cats hiss softly", "dogs growl loudly"] * 10
    pd.DataFrame({"text": texts, "mood": np.resize(["calm", "calm", "<b>", "<b>"], 40)}).to_csv(tmp_path / "a.csv")
    options = "--model stm --topics 2 --prevalence mood --content mood --sweeps 40 --threads 1 --max-df 1.0"
    assert not main(["fit", str(tmp_path / "a.csv"), "--out", str(tmp_path / "out"), *options.split()])
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "Words by mood" in page and "Topics that go together" in page and ">&lt;b&gt;</td>" in page


def test_an_estimator_takes_the_columns_from_a_frame():
    frame = pd.DataFrame({"text": ["cats purr softly", "dogs bark loudly"] * 10, "kind": ["a", "b"] * 10})
    options = {"model_settings": {"prevalence": "~ kind"}, "engine": Gibbs(8), "preprocessing": {"max_df": 1.0}}
    estimator = pt.TopicEstimator("dmr", 2, threads=1, **options).fit(frame)
    assert estimator.transform(frame[:3]).shape == (3, 2) and estimator.score(frame) > 0
    with pytest.raises(pt.InputError, match="no column 'kind'"):
        estimator.transform(["cats purr"])


def test_compare_gives_a_setting_to_the_named_models_that_take_it():
    options = {"num_topics": [2], "seeds": 1, "points": 1, "threads": 1}
    found = pt.compare(["lda", "dmr"], tiny.corpus("dmr"), Gibbs(4), prevalence="~ group", **options)
    assert found.table.candidate.tolist() == ["lda", "dmr"]
    with pytest.raises(pt.InputError, match="has a setting 'time'"):
        pt.compare(["lda", "dmr"], tiny.corpus("dmr"), time="group")


def test_a_store_and_its_columns_give_the_fit_that_memory_gives(tmp_path):
    texts = ["cats purr softly", "dogs bark loudly", "cats hiss softly", "dogs growl loudly"] * 5
    pd.DataFrame({"text": texts, "group": np.resize([1, 1, 2, 2], 20)}).to_csv(tmp_path / "a.csv", index=False)
    pt.Corpus.prepare(tmp_path / "a.csv", tmp_path / "a.ppc", max_df=1.0, threads=1)
    corpora = pt.Corpus.read(tmp_path / "a.csv", max_df=1.0), pt.Corpus.read(tmp_path / "a.ppc")
    for name, engine in (("dmr", SVI(1)), ("dtm", Gibbs(2)), ("author-topic", Gibbs(2)), ("bursty-lda", Gibbs(2))):
        fits = [pt.fit(tiny.model(name, 2), each, replace(engine, start="random"), threads=1) for each in corpora]
        np.testing.assert_allclose(*(fit.transform(each) for fit, each in zip(fits, corpora, strict=True)), atol=1e-6)


@pytest.mark.parametrize("name", ["dmr", "bursty-lda"])
def test_chains_that_travel_as_jobs_are_those_of_threads(name):
    with joblib.parallel_config("sequential"):
        engines = (Gibbs(4, thin=2, start="random", jobs=jobs) for jobs in (2, None))
        tiny.assert_same(*(pt.fit(tiny.model(name), tiny.corpus(name), engine, threads=1) for engine in engines))


def test_periods_of_dates_and_lists_of_names():
    dates = {"day": ["2020-01-31", "2020-02-29", "2020-03-01", "2023-12-31"]}
    periods = learned("Periods", dates, "day", 2)
    assert periods.labels == ["2020-01-31 to 2020-02-29", "2020-03-01 to 2023-12-31"]
    with pytest.warns(pt.InputWarning, match="outside"):
        assert periods.encode(table_of({"day": ["2019-05-13", "2022-01-13"]})).ravel().tolist() == [0, 1]
    cells = {"by": [["Ann Lee", "Wu, Bo"], "ann  lee;Wu, Bo; ", "['Wu, Bo', 'Ann Lee']"]}
    assert np.sort(learned("Members", cells, "by", None).encode(table_of(cells))).tolist() == [[0, 0.5, 0.5, 1]] * 3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("dmr", {}, "needs a formula"),
        ("dmr", {"prevalence": "~ 0 + kind"}, "keep the intercept"),
        ("dmr", {"prevalence": np.ones(30)}, "with_columns"),
        ("stm", {"content": "nowhere"}, "no column 'nowhere'"),
        ("dtm", {}, "needs a column"),
        ("dtm", {"time": "kind"}, "numbers or dates"),
        ("author-topic", {"authors": "kind"}, "one name or several"),
    ],
)
def test_wrong_columns_are_refused(name, options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(name, tiny.corpus().with_columns({"kind": ["Ann, Bo", "Cy"] * 15}), **options)
