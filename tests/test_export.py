"""Stored draws, and every kind of fit in ArviZ."""

import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import ppl_topics as pt
from ppl_topics import catalog, models
from ppl_topics.inference import NUTS, SVI, Dirichlets, Gibbs, Hybrid
from ppl_topics.results.draws import pack, unpack
from ppl_topics.tracing.axes import site_axes
from tests.tiny import NAMES
from tests.user_models import Mixture

with warnings.catch_warnings(action="ignore"):
    import arviz

SHORT = {Gibbs: Gibbs(24, chains=2, thin=1), SVI: SVI(1, start="random"), Hybrid: Hybrid(1, start="random")}
TREE = [
    ("all", "ab"),
    ("all", "cd"),
    *((group, f"w{2 * i + j}") for i, group in enumerate(["ab", "cd"]) for j in (0, 1)),
]
OTHERS = [("lda", SVI(1)), ("lda", NUTS(8, warmup=2, max_tree_depth=2)), ("pgbn", SVI(1, start="random"))]


@pytest.fixture(scope="module")
def small(planted):
    corpus, truth = pt.simulate(models.LDA(3, 0.2, 0.1), 30, 20, 12)
    return corpus.with_data(truth["doc_topic"][:, 0] > 0.3)


@pytest.mark.parametrize(
    ("name", "engine"),
    [*((name, None) for name in NAMES), *OTHERS],
    ids=lambda x: x if type(x) is str else type(x).__name__,
)
def test_every_fit_is_exported_and_diagnosed(small, name, engine):
    entry = catalog.entry(name)
    settings = (
        {"taxonomy": TREE} if name in ("topicnet", "hyperminer-kg") else {"num_topics": [3, 2] if entry.layered else 3}
    )
    fit = pt.fit(name, small, engine or SHORT.get(entry.engine), threads=1, **settings)
    data = fit.to_arviz(draws=8)
    words = data.conditional_log_likelihood["words"]
    assert words.dims == ("chain", "draw", "document")
    assert words.shape[2] == 30
    assert -20 * np.log(12) - 40 < words.mean() < 0
    if name in ("graphlda", "hlda"):
        assert "nodes" in data.posterior
        assert "topic_word" not in data.posterior
    else:
        assert data.posterior["topic_word"].dims == ("chain", "draw", "topic", "word")
        assert data.posterior["doc_topic"].dims == ("chain", "draw", "document", "topic")
        assert data.posterior.word.values.tolist() == fit.vocabulary
    point = fit.run.kind == "point estimate"
    assert (words.shape[1] == 1) == point
    assert point or {"lp", "objective"} & set(data.sample_stats)
    found = pt.diagnose(fit, brief=name not in ("lda", "prodlda", "whai", "slda-theta", "graphlda", "anchor", "hpam"))
    assert len(found.tables["Topics"]) == len(fit.topic_word())


def test_arviz_reads_aligned_chains_and_the_log_likelihood_is_of_the_exported_draws(planted):
    fit = pt.fit(models.LDA(5), planted[0][:200], Gibbs(200, chains=3))
    data = fit.to_arviz()
    assert arviz.rhat(data.posterior["topic_word"].isel(word=slice(20)).to_dataset())["topic_word"].median() < 1.02
    assert np.abs(data.posterior["topic_word"].mean("draw") - fit.topic_word()).max() < 0.02
    draw = data.posterior.isel(chain=2, draw=3)
    expected = (fit.corpus.counts.toarray() * np.log(draw["doc_topic"].values @ draw["topic_word"].values + 1e-30)).sum(
        1
    )
    np.testing.assert_allclose(data.conditional_log_likelihood["words"][2, 3], expected, rtol=1e-4)
    np.testing.assert_array_equal(data.sample_stats["lp"], fit.trace["log_joint"][:, fit.trace["kept"][0]])
    assert fit.to_arviz(memory=0.1).posterior.sizes["draw"] == 4


@pytest.mark.parametrize("budget", [0, 0.001, 0.01, 0.1])
def test_stored_draws_keep_to_their_budget_and_do_not_change_the_chain(planted, planted_fit, budget):
    fit = pt.fit(models.LDA(5), planted[0], Gibbs(40, draw_memory=budget), threads=1)
    np.testing.assert_array_equal(fit.topic_word(), planted_fit.topic_word())
    if budget < 0.01:
        assert fit.draws is None
    else:
        assert fit.draws.nbytes <= 1e6 * budget
        assert fit.draws.steps[-1] == 40
        assert (len(fit.draws.documents) == 600) == (budget > 0.05)


@given(
    arrays(
        np.int32,
        array_shapes(min_dims=2, max_dims=2, max_side=300),
        elements=st.integers(0, 2**31 - 1),
        fill=st.just(0),
    )
)
def test_counts_survive_packing(counts):
    np.testing.assert_array_equal(unpack(pack(Dirichlets(counts.T, 0.1))).counts, counts.T)


def test_an_axis_that_has_as_many_entries_as_topics_by_chance_is_not_taken_for_theirs():
    class Effects(Mixture):
        def documents(self, batch, topics, ones):
            effects = pyro.sample("effects", dist.Normal(ones.new_zeros(3, len(ones)), 1).to_event(2))
            with batch.plate():
                weights = pyro.sample("doc_topic", dist.Dirichlet((batch.covariates @ effects).exp()))
                pyro.sample("words", models.SparseMultinomial(weights, topics), obs=batch.counts)

    assert site_axes(Effects(3), models.Shape(list("abcd"), 3))["effects"] == ("effects_dim_0", "topic")
    assert site_axes(models.PGBN([3, 3]), models.Shape(list("abc")))["factor_1"] == ("topic_1", "topic")
