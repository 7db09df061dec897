"""The public tests of a sampler pass right kernels and catch biased ones."""

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics import diagnostics, inference, models
from ppl_topics.inference.kernels.lda import LDAKernel


class PlainGibbs(inference.Kernel):
    """Uncollapsed LDA in a user's own Python."""

    extra = 0  # added to the topics' prior

    def __init__(self, model, corpus, chain):
        self.model, self.rng, self.counts = model, chain.rng, corpus.counts.toarray()
        self.doc_topic = self.rng.dirichlet(np.ones(model.num_topics), len(corpus))
        self.topic_word = self.rng.dirichlet(np.ones(len(corpus.vocabulary)), model.num_topics)

    def sweep(self):
        chances = self.doc_topic[:, None] * self.topic_word.T
        split = self.rng.multinomial(self.counts, chances / chances.sum(2, keepdims=True))
        self.doc_topic = np.array([self.rng.dirichlet(self.model.alpha + row) for row in split.sum(1)])
        self.topic_word = np.array([self.rng.dirichlet(self.model.eta + self.extra + row) for row in split.sum(0).T])

    def log_joint(self):
        return (self.counts * np.log(self.doc_topic @ self.topic_word)).sum()

    def draw(self, rng):
        return {"topic_word": self.topic_word, "doc_topic": self.doc_topic, "alpha": self.model.alpha}

    def start_at(self, sites):
        self.doc_topic, self.topic_word = sites["doc_topic"].astype(float), sites["topic_word"].astype(float)


class Biased(PlainGibbs):
    extra = 0.5


class Stale(LDAKernel):
    def resample_topics(self):
        self.assign(self.rng.integers(self.num_topics, size=len(self.topics)))


MODEL = models.LDA(2, alpha=0.7, eta=0.7)


@pytest.mark.parametrize(
    ("model", "kernel", "right"),
    [
        (MODEL, None, True),
        (models.LDA(2), None, True),
        (MODEL, PlainGibbs, True),
        (MODEL, Biased, False),
        (MODEL, Stale, False),
    ],
    ids=["lda", "learned", "plain", "biased", "stale"],
)
def test_geweke(model, kernel, right):
    assert diagnostics.geweke(model, kernel, draws=800, doc_length=4 + 4 * (kernel is Stale)).passed == right


@pytest.mark.parametrize(("kernel", "right"), [(None, True), (PlainGibbs, True), (Biased, False)], ids=str)
def test_calibration(kernel, right):
    engine = inference.Gibbs(67, warmup=10, thin=3, start="random", kernel=kernel)
    check = diagnostics.calibrate(MODEL, engine, simulations=80)
    assert check.passed == right
    assert ("FAILED" in repr(check)) != right


def test_a_users_kernel_fits_and_steps(planted):
    corpus, model = planted[0][:60], models.LDA(5, 0.1, 0.5)
    fit = pt.fit(model, corpus, inference.Gibbs(40, kernel=PlainGibbs))
    assert pt.perplexity(fit, planted[0][60:120]) < 0.6 * pt.perplexity(pt.fit("lda", corpus, num_topics=1), corpus)
    stepper = inference.Stepper(model, corpus, inference.Gibbs(kernel=PlainGibbs))
    assert stepper.log_joint() < stepper.step(20).log_joint()


def test_a_stepper_follows_the_fits_chain_and_looking_changes_nothing(planted):
    fit = pt.fit(models.LDA(5), planted[0], inference.Gibbs(8), seed=3, threads=1)
    stepper = inference.Stepper(models.LDA(5), planted[0], inference.Gibbs(8), seed=3)
    assert stepper.step(4).state()["doc_topic"].shape == (600, 5)
    assert stepper.fit().topic_word().shape == (5, 150)
    assert stepper.step(4).log_joint() == fit.trace["log_joint"][0, -1]


def test_what_cannot_be_tested_says_why():
    with pytest.raises(pt.InputError, match="start_at"):
        diagnostics.geweke(models.HPAM(2), draws=100)
    with pytest.raises(pt.InputError, match="no draws"):
        diagnostics.calibrate(MODEL, inference.AnchorWords(), num_docs=30)
