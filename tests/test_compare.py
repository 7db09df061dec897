"""Comparing engines, models and sizes, and choosing the number of topics."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import ppl_topics as pt
from ppl_topics import models
from ppl_topics.inference import SVI, AnchorWords, Gibbs, Hybrid
from tests.user_models import Plain


def test_engines_are_scored_on_one_split_and_say_what_they_are(planted):
    engines = [Gibbs(81), SVI(27), AnchorWords()]
    found = pt.compare(models.LDA(5), planted[0], engines, seeds=2, points=3, threads=1)
    table = found.table.set_index("candidate")
    assert table.result.tolist() == ["exact draws", "variational approximation", "point estimate"]
    train, test = planted[0].split(0.2)
    own = [pt.perplexity(pt.fit(models.LDA(5), train, engines[0], seed=seed, threads=1), test) for seed in (0, 1)]
    assert table.loc["Gibbs", ["perplexity", "sd"]].tolist() == pytest.approx([np.mean(own), np.std(own, ddof=1)])
    assert found.agreement.to_numpy().min() > 0.95
    assert table.start.tolist() == ["clusters", "clusters", "none"]
    assert 0 < table.loc["SVI", "baseline"] == table.loc["Gibbs", "baseline"] < table.loc["AnchorWords", "shift"]
    assert table.loc["SVI", "shift"] < table.loc["AnchorWords", "shift"]
    assert 0.5 < table.loc["SVI", "width"] < 1.3
    assert found.runs[found.runs.candidate == "Gibbs"].steps.tolist() == [9, 27, 81, 81]
    assert [len(line.get_xdata()) for line in found.plot(Figure().add_subplot()).lines] == [3, 3, 1]


def test_a_model_that_is_no_mixture_makes_all_use_their_own_inference(planted):
    found = pt.compare(["prodlda", Plain(3)], planted[0][:100], SVI(2), num_topics=[4], seeds=1, points=1, threads=1)
    assert (found.estimator, found.table.topics.tolist()) == ("own", [4, 4])


@pytest.mark.filterwarnings("ignore:the reference documents lack")  # as random topics' top words may
def test_a_neural_fit_shows_the_sampler_that_started_it_unless_all_start_cold(planted):
    arguments = ["etm", "lda"], planted[0][:100], {"SVI": SVI(1)}
    options = {"num_topics": [3], "seeds": 1, "points": 1, "threads": 1}
    warm, cold = (pt.compare(*arguments, start=start, **options).table for start in (None, "random"))
    assert (warm.start.tolist(), cold.start.tolist()) == (["clusters + Gibbs", "clusters"], ["random"] * 2)
    assert warm["start share"].between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize("seeds", [1, 3])
def test_an_engine_is_no_nearer_to_the_first_than_that_one_is_to_itself(planted, seeds):
    """Under one seed these two would give the same topics, and so a shift of zero."""
    engines = {"first": Gibbs(30), "same": Gibbs(30)}
    table = pt.compare(models.LDA(3), planted[0][:100], engines, seeds=seeds, points=1, threads=1).table
    assert table["shift"][1] == table.baseline[1] > 0


@pytest.mark.parametrize(
    ("name", "engine", "bound"),
    [("lda", SVI(1), False), ("lda", SVI(1, collapsed=False), True), ("etm", SVI(1), True), ("whai", Hybrid(1), False)],
)
def test_only_a_bound_is_called_an_elbo(planted, name, engine, bound):
    fit = pt.fit(name, planted[0][:40], replace(engine, start="random"), num_topics=[3] if name == "whai" else 3)
    assert "objective" in fit.trace
    assert ("elbo" in fit.trace) == ("elbo" in fit.to_arviz(draws=2).sample_stats) == bound
    assert pt.viz.plot_trace(fit, ax=Figure().add_subplot()).get_ylabel() == ("ELBO" if bound else "objective")


def test_comparing_sizes_finds_the_planted_one(planted):
    found = pt.compare("lda", planted[0], Gibbs(60), num_topics=[3, 4, 5, 6, 10], seeds=1, points=1, threads=1)
    assert found.best.candidate == "K=5"


@pytest.mark.parametrize("size", [2, 4, 7, 12])
def test_choosing_finds_the_planted_number(size):
    corpus = pt.simulate(models.LDA(size, 0.1, 0.05), 700, 90, 300, seed=size)[0]
    choice = pt.choose_num_topics(corpus, threads=1)
    assert choice.num_topics == size
    assert f"Chose {size} topics" in choice.reason


@pytest.mark.parametrize("documents", [["a b"], ["a b c", "c d"] * 6, ["a"] * 30 + [""]], ids=["one", "few", "words"])
def test_choosing_copes_with_tiny_corpora(documents):
    assert pt.choose_num_topics([text.split() for text in documents]).num_topics == 2


@pytest.mark.parametrize(
    ("arguments", "message"), [((3,), "each model"), (("lda", ["gibs"]), "gibbs"), (("lda", []), "nothing")], ids=str
)
def test_mistakes_are_named(planted, arguments, message):
    with pytest.raises(pt.InputError, match=message):
        pt.compare(arguments[0], planted[0], *arguments[1:])
