"""The kernels of sLDA, Labelled LDA and seeded LDA against enumeration, and against their Pyro programs."""

import itertools
from functools import cache

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import special, stats

import ppl_topics as pt
from ppl_topics.inference import Chain
from ppl_topics.inference.kernels import dirichlet, slda
from ppl_topics.inference.kernels.labeled_lda import LabeledLDAKernel
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.polya_gamma import polya_gamma
from ppl_topics.inference.kernels.slda import SLDAKernel
from ppl_topics.inference.predict.assignments import AssignmentSampler
from ppl_topics.models import LDA, SLDA, Batch, LabeledLDA, Shape, SLDATheta
from ppl_topics.models.supervised import PRECISION_PRIOR
from tests.oracles import Z_LIMIT, frequency_z, mean_z
from tests.test_lda_gibbs import ALPHA, COUNTS, ETA, corpus_of, learned_z, log_joints, state_of

LABELS = {"real": [1.5, -0.5, 9.0, None], "binary": ["yes", "no", "no", "yes"], "multiclass": [2, 0, None, 1]}
TAGS, ALLOWED = [["x", "y"], ["y"], ["x"], None], np.array([[1, 1], [0, 1], [1, 0], [1, 1]])
SEEDS = {"seed_words": [["c"], ["a", "c"]], "seed_weight": 2}
SEED_COUNTS = np.array([[0, 0, 2], [2, 0, 2]])
SCALE = 2.0


def kernel_of(kind, model, labels=None, groups=1):
    return kind(model, corpus_of(COUNTS).with_data(labels), Chain(np.random.default_rng(0)), groups)


@cache
def exact_posterior(kind):
    """Each assignment's probability, and the mean of the first output's coefficients, by quadrature."""
    y = SLDA(2, response=kind).encode_labels(corpus_of(COUNTS).with_data(LABELS[kind]))
    outputs, known = 3 if kind == "multiclass" else 1, ~np.isnan(y)
    nodes, weights = special.roots_hermitenorm({"real": 60, "binary": 24, "multiclass": 7}[kind])
    index = np.indices([len(nodes)] * 2 * outputs).reshape(2 * outputs, -1).T
    b, weights = SCALE * nodes[index].reshape(-1, 2, outputs), weights[index].prod(1)
    documents, y = np.repeat(np.arange(len(COUNTS)), COUNTS.sum(1)), y[known]
    found = {}
    sums = [tuple(np.bincount(documents, z)[known]) for z in itertools.product(range(2), repeat=len(documents))]
    for second in set(sums):
        share = np.array(second) / COUNTS.sum(1)[known]
        scores = np.stack([1 - share, share], 1) @ b
        if kind == "real":  # the precision is integrated in closed form
            shape, rate = PRECISION_PRIOR
            likelihood = (rate + np.square(y - scores[..., 0]).sum(1) / 2) ** -(shape + len(y) / 2)
        elif kind == "binary":
            likelihood = special.expit((2 * y - 1) * scores[..., 0]).prod(1)
        else:
            likelihood = special.softmax(scores, -1)[:, np.arange(len(y)), y.astype(int)].prod(1)
        found[second] = (weights * likelihood) @ np.c_[np.ones(len(b)), b[:, :, 0]]
    moments = special.softmax(log_joints(COUNTS, ALPHA, ETA))[:, None] * [found[second] for second in sums]
    return moments[:, 0] / moments[:, 0].sum(), moments[:, 1:].sum(0) / moments[:, 0].sum()


def slda_z(kind, groups=1, kernel_class=SLDAKernel, sweeps=5000):
    model = SLDA(2, ALPHA, ETA, response=kind, coefficient_scale=SCALE)
    kernel = kernel_of(kernel_class, model, LABELS[kind], groups)
    draws = [(kernel.sweep(), state_of(kernel), kernel.coefficients[:, 0].copy())[1:] for _ in range(sweeps)]
    states, coefficients = zip(*draws, strict=True)
    probabilities, mean = exact_posterior(kind)
    return max(frequency_z(states, probabilities), mean_z(coefficients, mean))


@pytest.mark.parametrize(("kind", "groups"), [("real", 1), ("binary", 2), ("multiclass", 1)])
def test_slda_matches_enumeration(kind, groups):
    assert slda_z(kind, groups) < Z_LIMIT


@pytest.mark.parametrize("kind", LABELS)
def test_enumeration_catches_a_sweep_that_ignores_the_labels(kind):
    class Broken(SLDAKernel):
        def response(self, documents):
            return None

    assert slda_z(kind, kernel_class=Broken, sweeps=3000) > Z_LIMIT


def test_the_sparse_sweep_weighs_the_labels_too():
    class Sparse(SLDAKernel):
        sparse_from = 1

    assert slda_z("real", kernel_class=Sparse) < Z_LIMIT


@pytest.mark.parametrize("scale", [1, 500])
def test_each_class_is_offset_by_the_latest_scores_of_all_the_others(scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, scale, (40, 9))
    for c, offset in zip(range(40), slda.rivals(scores), strict=True):
        np.testing.assert_allclose(offset, special.logsumexp(np.delete(scores, c, 0), 0))
        scores[c] = rng.normal(0, scale, 9)


def test_enumeration_catches_classes_that_have_no_rivals(monkeypatch):
    monkeypatch.setattr(slda, "rivals", lambda scores: np.full(scores.shape, -3.0))
    assert slda_z("multiclass", sweeps=500) > Z_LIMIT


def test_enumeration_catches_wrong_auxiliary_variables(monkeypatch):
    monkeypatch.setattr(slda, "polya_gamma", lambda tilt, rng: 3 * polya_gamma(tilt, rng))
    assert slda_z("binary", sweeps=2000) > Z_LIMIT


@pytest.mark.parametrize("tilt", [0.0, 1.0, -3.0, 3.3, 12.0, 400.0])
def test_polya_gamma_draws_have_the_known_laplace_transform(tilt):
    draws, t = polya_gamma(np.full(100_000, tilt), np.random.default_rng(0)), np.array([0.5, 5.0, 40.0])
    exact = np.cosh(tilt / 2) / np.cosh(np.sqrt(tilt**2 / 4 + t / 2))
    assert mean_z(np.exp(-draws[:, None] * t), exact) < Z_LIMIT < mean_z(np.exp(-1.03 * draws[:, None] * t), exact)


def labeled_z(kernel_class, groups=1):
    return learned_z(groups, kernel_of(kernel_class, LabeledLDA(), TAGS, groups), 5000, allowed=ALLOWED)


def seeded_z(groups=1):
    return learned_z(groups, kernel_of(LDAKernel, LDA(2, **SEEDS), groups=groups), 5000, seeds=SEED_COUNTS)


def test_labeled_lda_with_learned_concentrations_matches_quadrature():
    assert labeled_z(LabeledLDAKernel, 2) < Z_LIMIT


def test_the_sparse_sweep_takes_a_prior_for_each_document():
    class Sparse(LabeledLDAKernel):
        sparse_from = 1

    kernel = kernel_of(Sparse, LabeledLDA(2, ALPHA, ETA), TAGS)
    exact = special.softmax(log_joints(COUNTS, ALPHA, ETA, allowed=ALLOWED))
    assert frequency_z([(kernel.sweep(), state_of(kernel))[1] for _ in range(3000)], exact) < Z_LIMIT


def test_quadrature_catches_an_alpha_that_ignores_the_mask():
    class Broken(LabeledLDAKernel):
        log_beta_sums = LDAKernel.log_beta_sums

    assert labeled_z(Broken) > Z_LIMIT


def test_seeded_lda_with_learned_concentrations_matches_quadrature():
    assert seeded_z(2) < Z_LIMIT


def test_quadrature_catches_seeds_taken_for_tokens(monkeypatch):
    monkeypatch.setattr(dirichlet, "tables_after", lambda seated, customers, *_: len(customers))
    assert seeded_z() > Z_LIMIT


def test_labeled_lda_never_leaves_its_mask(planted):
    rng = np.random.default_rng(0)
    corpus = planted[0].with_data([rng.choice(40, 3).tolist() for _ in range(len(planted[0]))])
    kernel = LabeledLDAKernel(LabeledLDA(41), corpus, Chain(rng), groups=2)
    for _ in range(300):
        kernel.sweep()
    assert not kernel.doc_topic[:, :41][~kernel.allowed].any()
    assert kernel.allowed.sum(1).max() == 4


def program_log_joint(model, corpus, values):
    batch = Batch.of(corpus, model.encode_labels(corpus))
    values = {name: torch.tensor(np.asarray(value)) for name, value in values.items()}
    values = {name: value.float() if value.is_floating_point() else value for name, value in values.items()}
    program = poutine.condition(model.built(Shape.of(corpus)).model, values)
    return poutine.trace(program).get_trace(batch).log_prob_sum().item()


ORDERS = np.log(3 * 2)  # the program scores counts, and the sampler one order of the tokens


@pytest.mark.parametrize("kind", LABELS)
def test_sldas_log_joint_is_the_programs(kind):
    """At any θ and φ, p(z, data) = p(θ, φ, z, data) / p(θ, φ | z), and the last is a product of Dirichlets."""
    kernel = kernel_of(SLDAKernel, SLDA(2, response=kind, **SEEDS), LABELS[kind])
    for _ in range(4):
        kernel.sweep()
        posteriors = {
            "doc_topic": kernel.alpha + kernel.doc_topic[:, :2],
            "topic_word": kernel.eta + kernel.word_topic[:, :2].T,
        }
        values = {name: a / a.sum(1, keepdims=True) for name, a in posteriors.items()} | kernel.statistics()
        given = sum(stats.dirichlet.logpdf(a / a.sum(), a) for rows in posteriors.values() for a in rows)
        values["assignments"] = np.zeros((4, 3), np.int64)
        values["assignments"][np.arange(3) < COUNTS.sum(1)[:, None]] = kernel.topics
        joint = program_log_joint(kernel.model, corpus_of(COUNTS).with_data(LABELS[kind]), values)
        assert kernel.log_joint() == pytest.approx(joint - given - ORDERS, abs=1e-3)


def test_labeled_ldas_log_joint_is_the_enumerated_one():
    kernel = kernel_of(LabeledLDAKernel, LabeledLDA(2, ALPHA, ETA), TAGS)
    kernel.sweep()
    assert kernel.log_joint() == pytest.approx(log_joints(COUNTS, ALPHA, ETA, allowed=ALLOWED)[state_of(kernel)])


def test_labeled_ldas_program_is_dirichlet_over_the_labels():
    counts = np.ones((4000, 2))
    corpus, alpha = corpus_of(counts).with_data([[0, 2]] * len(counts)), [0.5, 1.0, 2.0]
    model = LabeledLDA(alpha=alpha, eta=1, classes=3)
    batch = Batch.of(corpus, model.encode_labels(corpus))
    torch.manual_seed(0)
    nodes = poutine.trace(model.built(Shape.of(corpus)).model).get_trace(batch).nodes
    theta = nodes["doc_topic"]["value"]
    assert nodes["words"]["fn"].weights is theta and not theta[:, 1].any()
    assert stats.kstest(theta[:, 0], stats.beta(0.5, 2).cdf).pvalue > 1e-3
    assert stats.kstest(theta[:, 0], stats.beta(0.5, 3).cdf).pvalue < 1e-3


def test_slda_theta_is_lda_times_a_regression_on_theta():
    corpus, rng = corpus_of(COUNTS).with_data(LABELS["real"]), np.random.default_rng(0)
    theta, b = rng.dirichlet([1, 1], 4), rng.normal(size=(2, 1))
    values = {"doc_topic": theta, "topic_word": rng.dirichlet([1, 1, 1], 2), "coefficients": b}
    joint = program_log_joint(SLDATheta(2, ALPHA, ETA, response="real", noise=0.5), corpus, values)
    regression = stats.norm.logpdf(b, 0, 3).sum() + stats.norm.logpdf([1, -1], theta[:2] @ b[:, 0], 0.5).sum()
    assert joint == pytest.approx(program_log_joint(LDA(2, ALPHA, ETA), corpus, values) + regression, abs=1e-3)


@pytest.mark.parametrize("size", [2, 40])
def test_predictions_average_over_the_assignments_posterior(size):
    """Each copy of the two words gives the document another stream, and so an independent estimate."""
    rng, copies = np.random.default_rng(0), 200
    weights, alpha, b = rng.uniform(0.1, 1, (size, 2)), rng.uniform(0.2, 1, size) / size, rng.normal(1, 4, size)
    weights /= weights.sum(1, keepdims=True)
    joint = np.outer(weights[:, 0], weights[:, 1]) * (np.outer(alpha, alpha) + np.diag(alpha))
    exact = (joint * special.expit((b[:, None] + b) / 2)).sum() / joint.sum()
    corpus = pt.Corpus.from_counts(np.kron(np.eye(copies), [1, 1]), map(str, range(2 * copies)))
    sampler = AssignmentSampler(np.tile(weights, copies) / copies, alpha)
    fit = pt.Fit(
        SLDA(size, classes=2), corpus.vocabulary, corpus.preprocessor, sampler, None, {"coefficients": b[:, None]}
    )
    estimates = fit.predict_proba(corpus, threads=1)[:, 1]
    assert mean_z(estimates, exact) < Z_LIMIT < mean_z(estimates, special.expit(fit.transform(corpus)[0] @ b))
