"""The variants in examples/, and other parts that users may bring."""

import ast
import runpy
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_topics as pt
from ppl_topics import inference, models
from tests.oracles import topic_error
from tests.user_models import LogisticNormal

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)  # the tests have a process a core
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_examples_use_public_names_only(path):
    homes = {"pt": pt, "models": models}
    for node in ast.walk(ast.parse(path.read_text())):
        assert not (isinstance(node, ast.ImportFrom) and node.module.startswith("ppl_topics."))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in homes:
            assert node.attr in homes[node.value.id].__all__


def test_hyperbolic_topicnet_gives_each_concept_its_words(monkeypatch):
    found = run("hyperbolic_topicnet.py", monkeypatch)
    expected = {name: set(words.split()) for children in found["CONCEPTS"].values() for name, words in children.items()}
    assert dict(zip(found["fit"].topic_names(), map(set, found["fit"].top_words(5)), strict=True)) == expected


class Dense(torch.nn.Module):
    def __init__(self, words, size):
        super().__init__()
        self.layer = torch.nn.Linear(words, size)

    def forward(self, counts, covariates=None):
        return self.layer(counts.to_dense().log1p())


class Cosine(models.Geometry):
    def score(self, lower, upper):
        return 8 * torch.nn.functional.normalize(lower) @ torch.nn.functional.normalize(upper).T

    def divergence(self, lower, upper):
        return 8 - self.score(lower, upper)


@pytest.mark.parametrize("base", [LogisticNormal, models.ETM, models.SawETM], ids=lambda base: base.__name__)
def test_an_encoder_and_a_geometry_of_ones_own(planted, base, tmp_path):
    class Mine(base):
        def make_encoder(self, shape, hidden_dim):
            return Dense(shape.vocab_size, hidden_dim)

    model = Mine(5) if base is LogisticNormal else Mine(5, geometry=Cosine())
    fit = pt.fit(model, planted[0], inference.SVI(10), threads=1)
    assert sum(isinstance(part, Dense) for part in fit.inferencer.variational.modules()) == 1
    assert topic_error(planted[1]["topic_word"], fit.topic_word()) < 0.2
    fit.save(tmp_path / "fit.ppt")
    np.testing.assert_array_equal(pt.load(tmp_path / "fit.ppt", model).transform(planted[0]), fit.transform(planted[0]))


class Background(models.TopicModel):
    def __init__(self, num_topics, blend=0):  # without super().__init__
        self.num_topics, self.blend = num_topics, blend

    def model(self, batch):
        ones = batch.lengths.new_ones(self.num_topics, batch.vocab_size)
        topics = pyro.sample("topic_word", dist.Dirichlet(0.1 * ones).to_event(1))
        background = pyro.sample("background", dist.Dirichlet(ones[0]))
        rows = torch.cat([topics.lerp(background, self.blend) if self.blend else topics, background[None]])
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(0.2 * ones[:, 0]))
            weights = torch.nn.functional.pad(weights / 2, (0, 1), value=0.5)
            pyro.sample("words", models.SparseMultinomial(weights, rows, batch.lengths), obs=batch.counts)


def test_rows_beside_the_topics_are_conjugate_and_count_in_the_scores():
    corpus, truth = pt.simulate(Background(3), 400, 100, 60)
    fit = pt.fit(Background(3), corpus, inference.SVI(120), threads=1)
    assert topic_error(truth["background"][None], fit.parameters["background"][None]) < 0.12
    assert pt.perplexity(fit, corpus) == pt.perplexity(fit, corpus, inference="own")
    assert fit.inferencer.variational.auto._conjugate == ["topic_word", "background"]
    blended = pt.fit(Background(3, 0.1), corpus[:20], inference.SVI(1, start="random"))
    assert blended.inferencer.variational.auto._conjugate == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"background": np.ones(9) / 9}, r"shape \(5,\)"),
        ({"background": np.ones(5)}, "sum to 1"),
        ({"eta": -1.0}, "support"),
    ],
    ids=["shape", "simplex", "support"],
)
def test_simulate_refuses_values_that_a_site_cannot_have(given, message):
    with pytest.raises(pt.InputError, match=message):
        pt.simulate(models.LDA(2) if "eta" in given else Background(2), 3, 4, 5, given=given)


def mistaken(mistake):
    class Mistaken(models.TopicModel):
        def model(self, batch):
            ones = torch.ones(self.num_topics, batch.vocab_size)
            topics = pyro.sample("topic_word", dist.Dirichlet(ones).to_event(1))
            if mistake == "outside":
                logits = pyro.sample("logits", dist.Normal(torch.zeros(batch.size, self.num_topics), 1).to_event(2))
            with batch.plate():
                if mistake != "outside":
                    prior = dist.Normal(batch.covariates.sum() if mistake == "covariates" else ones[:, 0], 1)
                    logits = pyro.sample("logits", prior.to_event(mistake != "event"))
                weights = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
                words = models.SparseMultinomial(weights, topics.T if mistake == "transposed" else topics)
                pyro.sample("words", words, obs=None if mistake == "unobserved" else batch.counts)

    return Mistaken(3)


@pytest.mark.parametrize("engine", [inference.SVI(), inference.NUTS()], ids=["svi", "nuts"])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("outside", "'logits' has a value for each document: move it inside"),
        ("event", r"site logits.*to_event\(1\)"),
        ("transposed", r"at `words = models.SparseMultinomial.*\(150, 3\)"),
        ("covariates", "no covariates"),
        ("unobserved", "give it obs=batch.counts"),
    ],
    ids=["outside", "event", "transposed", "covariates", "unobserved"],
)
def test_a_mistake_names_the_site_and_the_fix(planted, mistake, message, engine):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(mistaken(mistake), planted[0], engine)
    if mistake in ("event", "transposed", "covariates"):
        with pytest.raises(pt.InputError, match=message):
            pt.simulate(mistaken(mistake), 4, vocab_size=150)
