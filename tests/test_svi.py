import itertools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special

import ppl_topics as pt
from ppl_topics.inference import SVI
from ppl_topics.inference.svi.optimiser import Optimiser, Rates
from ppl_topics.inference.svi.variational import Variational, natural_sites
from ppl_topics.models import LDA, Batch, Shape, SparseMultinomial, TopicModel
from ppl_topics.models.isolation import isolated
from tests import user_models
from tests.oracles import topic_error
from tests.test_lda_gibbs import ALPHA, COUNTS, ETA, corpus_of, log_joints

USER_MODELS = ["Plain", "LogisticNormal", "GammaPoisson", "Dense", "PointTopics"]


@pytest.mark.parametrize("name", USER_MODELS)
def test_a_users_model_with_no_guide_recovers_topics_and_reloads(name, planted, tmp_path):
    kind, (corpus, truth) = getattr(user_models, name), planted
    fit = pt.fit(kind(5), corpus, SVI(epochs=100, learning_rate=0.03), threads=1)
    assert topic_error(truth["topic_word"], fit.topic_word()) < 0.15
    order = pt.results.match_topics(truth["topic_word"], fit.topic_word())
    assert np.abs(fit.transform(corpus)[:, order] - truth["doc_topic"]).mean() < 0.06
    assert pt.perplexity(fit, corpus, inference="own") < 1.2 * pt.perplexity(fit, corpus)

    fit.save(tmp_path / "own.ppt")
    with pytest.raises(pt.InputError, match=f"model={name}"):
        pt.load(tmp_path / "own.ppt")
    np.testing.assert_array_equal(pt.load(tmp_path / "own.ppt", kind).transform(corpus), fit.transform(corpus))
    assert not pyro.get_param_store().keys()


def test_a_natural_step_is_the_textbook_update():
    corpus = corpus_of(COUNTS)
    with isolated(0):
        variational = Variational(LDA(2, ALPHA, ETA), Shape.of(corpus), None, collapsed=False)
        batch = Batch.of(corpus)
        batch = Batch(batch.counts, batch.lengths, 3, num_docs=12)  # a third of a corpus
        before = variational.model.q_topics.concentration.numpy().copy()
        gamma = variational.run(batch).posteriors["doc_topic"].concentration.numpy()
        Optimiser(variational, 1, torch.device("cpu")).step(batch, Rates(0.0, 0.0, 0.25))
    log_topics = special.digamma(before) - special.digamma(before.sum(1, keepdims=True))
    shares = special.softmax(special.digamma(gamma)[:, :, None] + log_topics, axis=1)
    optimum = ETA + 3 * (shares * COUNTS[:, None]).sum(0)
    np.testing.assert_allclose(variational.model.q_topics.concentration, 0.75 * before + 0.25 * optimum, rtol=1e-5)


def test_the_mean_field_objective_bounds_the_evidence():
    orders = np.sum(special.gammaln(COUNTS.sum(1) + 1)) - special.gammaln(COUNTS + 1).sum()
    for size, alpha in ((2, ALPHA), (1, ALPHA[:1])):
        evidence = special.logsumexp(log_joints(COUNTS, alpha, ETA)) + orders
        fit = pt.fit(LDA(size, alpha, ETA), corpus_of(COUNTS), SVI(epochs=20, collapsed=False))
        assert (fit.trace["elbo"] <= evidence + 1e-4).all()
    assert fit.trace["elbo"][0, -1] == pytest.approx(evidence, abs=1e-4)  # with one topic the guide is exact


def test_the_guide_is_a_real_one_under_pyros_own_elbo():
    corpus = corpus_of(COUNTS)
    orders = np.sum(special.gammaln(COUNTS.sum(1) + 1)) - special.gammaln(COUNTS + 1).sum()
    with isolated(0):
        model = LDA(2, ALPHA, ETA).built(Shape.of(corpus))
        elbo = -pyro.infer.Trace_ELBO(num_particles=200).loss(model.model, model.guide, Batch.of(corpus))
    evidence = special.logsumexp(log_joints(COUNTS, ALPHA, ETA)) + orders
    assert evidence - 5 < elbo < evidence


def test_only_a_site_used_as_topics_alone_is_conjugate():
    class Penalised(user_models.Plain):
        def documents(self, batch, topics, ones):
            pyro.factor("overlap", -(topics @ topics.T).sum())
            super().documents(batch, topics, ones)

    with isolated(0):
        for kind, conjugate in ((user_models.Plain, 1), (Penalised, 0), (user_models.Dense, 0)):
            variational = Variational(kind(2), Shape(list("abc")), None)
            assert len(natural_sites(variational.run(variational.example_batch()))) == conjugate


@pytest.mark.parametrize("poison", ["loss", "gradient"])
def test_a_non_finite_update_is_never_applied(planted, poison):
    def fit_until(bad_step):
        steps = itertools.count(1)

        class Fragile(user_models.LogisticNormal):
            def documents(self, batch, topics, ones):
                super().documents(batch, topics, ones)
                zero = pyro.param("zero", torch.tensor(0.0))
                bad = batch.size == 10 and next(steps) == bad_step
                pyro.factor("poison", (zero.sqrt() if poison == "gradient" else zero / 0) if bad else 0 * zero)

        with pytest.raises(pt.DivergenceError, match=f"step {bad_step}:") as caught:
            pt.fit(Fragile(5), planted[0], SVI(epochs=9, batch_size=10, learning_rate=0.01), threads=1)
        assert next(steps) <= bad_step + 51
        return caught.value.fit

    early, late = fit_until(1), fit_until(7)
    for fit in (early, late):
        assert all(np.isfinite(array).all() for array in fit.inferencer.state()["tensors"].values())
        assert np.isfinite(fit.transform(planted[0])).all()
    with isolated(0):  # nothing was applied at or after step 1: the scale is still the one that the program names
        assert early.inferencer.variational.store.fetch("scale", None, None).tolist() == pytest.approx([2] * 5)
        assert late.inferencer.variational.store.fetch("scale", None, None).tolist() != pytest.approx([2] * 5)


@pytest.mark.parametrize("epochs", [1, 5])
def test_parameters_that_overflow_are_not_kept(planted, epochs):
    with pytest.raises(pt.DivergenceError, match="step 2:") as caught:
        pt.fit(LDA(5), planted[0], SVI(epochs, learning_rate=1e6), threads=1)
    assert np.isfinite(caught.value.fit.transform(planted[0])).all()


def test_a_users_labels_train_the_model_and_are_withheld_from_new_documents(planted):
    class Labelled(user_models.Mixture):
        def documents(self, batch, topics, ones):
            slopes = pyro.param("slopes", 0 * ones)
            with batch.plate():
                weights = pyro.sample("doc_topic", dist.Dirichlet(0.3 * ones))
                pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)
                pyro.sample("label", dist.Bernoulli(logits=weights @ slopes), obs=batch.labels)

    labels = (planted[1]["doc_topic"][:, 0] > 0.5).astype(float)
    fit = pt.fit(Labelled(5), planted[0].with_data(labels), SVI(20), threads=1)
    assert fit.inferencer.variational.store.fetch("slopes", None, None).abs().max() > 0.05
    with_labels, without = (fit.transform(corpus) for corpus in (planted[0].with_data(labels), planted[0]))
    np.testing.assert_array_equal(with_labels, without)


def faulty(fault):
    class Faulty(TopicModel):
        def model(self, batch):
            ones = torch.ones(2, batch.vocab_size)
            topics = pyro.sample("topics" if fault == "name" else "topic_word", dist.Dirichlet(ones).to_event(1))
            if fault == "discrete":
                pyro.sample("coin", dist.Poisson(0.5))
            with batch.plate():
                weights = pyro.sample("doc_topic", dist.Dirichlet(torch.ones(3 if fault == "shape" else 2)))
                words = SparseMultinomial(2 * weights if fault == "sum" else weights, topics)
                if fault not in ("plate", "unobserved"):
                    pyro.sample("words", words, obs=batch.counts)
            if fault == "plate":
                pyro.sample("words", words, obs=batch.counts)

    return Faulty()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("name", "no site 'topic_word'"),
        ("discrete", "'coin' is discrete"),
        ("shape", r"weights \(documents, topics\)"),
        ("sum", "weights of site 'words'"),
        ("plate", "'words'.*batch.plate"),
        ("unobserved", "obs=batch.counts"),
    ],
)
def test_a_faulty_program_is_named_before_training(fault, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(faulty(fault), corpus_of(COUNTS), SVI())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_device_is_named():
    with pytest.raises(pt.InputError, match="0 CUDA devices"):
        pt.fit(LDA(2), corpus_of(COUNTS), SVI(device="cuda"))
