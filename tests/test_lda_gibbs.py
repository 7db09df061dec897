"""The LDA kernel against enumeration, and enumeration against the Pyro program."""

import itertools

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from scipy import special, stats

import ppl_topics as pt
from ppl_topics.compute.workers import Workers
from ppl_topics.inference import Chain
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.models import LDA, Batch
from ppl_topics.models.lda import ALPHA_PRIOR, ETA_PRIOR
from tests.oracles import Z_LIMIT, frequency_z, mean_z

COUNTS = np.array([[2, 1, 0], [0, 1, 1], [0, 0, 0], [0, 0, 1]])
ALPHA, ETA = np.array([0.3, 0.9]), 0.4


def corpus_of(counts):
    return pt.Corpus.from_counts(counts, list("abc")[: counts.shape[1]])


def log_joints(counts, alpha, eta, seeds=0, allowed=1):
    """log p(words, topics | α, η) of every assignment, in the kernel's order of tokens. α (..., K) and η broadcast.
    `seeds` (K, V) add to η, and `allowed` (D, K) masks α."""
    documents, words = (np.repeat(index, counts[counts > 0]) for index in counts.nonzero())
    size, eta = alpha.shape[-1], np.asarray(eta)[..., None] * np.ones(counts.shape[1])
    alpha, eta = alpha[..., None, :] * allowed + 1e-300, eta[..., None, :] + seeds

    def polya(table, a):
        cells = (special.gammaln(a + table) - special.gammaln(a)).sum(-1)
        return (cells + special.gammaln(a.sum(-1)) - special.gammaln(a.sum(-1) + table.sum(1))).sum(-1)

    values = []
    for topics in itertools.product(range(size), repeat=len(words)):
        doc_topic, topic_word = np.zeros((len(counts), size)), np.zeros((size, counts.shape[1]))
        np.add.at(doc_topic, (documents, topics), 1)
        np.add.at(topic_word, (topics, words), 1)
        values.append(polya(doc_topic, alpha) + polya(topic_word, eta))
    return np.array(values)


def state_of(kernel):
    return np.ravel_multi_index(kernel.topics, [kernel.num_topics] * len(kernel.topics))


def enumeration_z(counts, alpha, groups, sweeps, kernel_class=LDAKernel):
    kernel = kernel_class(LDA(len(alpha), alpha, ETA), corpus_of(counts), Chain(np.random.default_rng(0)), groups)
    states = [(kernel.sweep(), state_of(kernel))[1] for _ in range(sweeps)]
    return frequency_z(states, special.softmax(log_joints(counts, alpha, ETA)))


@pytest.mark.parametrize("groups", [1, 2, 3])
def test_frequencies_match_enumeration(groups):
    assert enumeration_z(COUNTS, ALPHA, groups, 20_000) < Z_LIMIT


@pytest.mark.parametrize("size", [32, 70])
def test_every_lane_of_a_wide_model_matches_enumeration(size):
    alpha = np.random.default_rng(1).uniform(0.01, 0.1, size)
    kernel = LDAKernel(LDA(size, alpha, ETA), corpus_of(np.array([[1, 1]])), Chain(np.random.default_rng(0)))
    exact = special.softmax(log_joints(np.array([[1, 1]]), alpha, ETA)).reshape(size, size)
    first, second = np.array([(kernel.sweep(), kernel.topics.copy())[1] for _ in range(40_000)]).T
    assert frequency_z(first, exact.sum(1)) < Z_LIMIT
    assert mean_z(first == second, np.trace(exact)) < Z_LIMIT


def test_enumeration_catches_threads_that_ignore_the_group_masses():
    class Broken(LDAKernel):
        def group_masses(self, eta_sums):
            return np.ones(eta_sums.shape)

    assert enumeration_z(COUNTS, ALPHA, 2, 4000, Broken) > 2 * Z_LIMIT


def test_enumeration_catches_a_token_counted_twice():
    class Broken(LDAKernel):
        def assign(self, topics):
            super().assign(topics)
            self.word_topic[0, 0] += 1

    assert enumeration_z(COUNTS, ALPHA, 1, 4000, Broken) > 2 * Z_LIMIT


def learned_z(groups, kernel=None, sweeps=10_000, **priors):
    """With α and η learned, the oracle integrates them over their priors on a grid of quantiles."""
    grid = (np.arange(24) + 0.5) / 24
    nodes = [stats.gamma.ppf(grid, shape, scale=1 / rate) for shape, rate in (ALPHA_PRIOR, ALPHA_PRIOR, ETA_PRIOR)]
    points = np.array(list(itertools.product(*nodes)))
    medians = np.median(points, axis=0)
    posterior = special.softmax(log_joints(COUNTS, points[:, :2], points[:, 2], **priors))
    kernel = kernel or LDAKernel(LDA(2), corpus_of(COUNTS), Chain(np.random.default_rng(0)), groups)
    states, below = [], []
    for _ in range(sweeps):
        kernel.resample_topics()
        kernel.resample_concentrations()
        states.append(state_of(kernel))
        below.append([*kernel.alpha, kernel.eta] < medians)
    exact = posterior.sum(0) @ (points < medians)
    return max(frequency_z(states, posterior.sum(1)), mean_z(below, exact))


@pytest.mark.parametrize("groups", [1, 2])
def test_learned_concentrations_match_quadrature(groups):
    assert learned_z(groups) < Z_LIMIT


def test_quadrature_catches_a_missing_auxiliary_variable(monkeypatch):
    monkeypatch.setattr(dirichlet, "log_beta_sum", lambda *_: 0.0)
    assert learned_z(1, sweeps=1000) > 2 * Z_LIMIT


def test_log_joint_is_the_enumerated_one():
    kernel = LDAKernel(LDA(2), corpus_of(COUNTS), Chain(np.random.default_rng(0)))
    for _ in range(5):
        kernel.sweep()
        prior = stats.gamma.logpdf(kernel.alpha, ALPHA_PRIOR[0], scale=1 / ALPHA_PRIOR[1]).sum()
        prior += stats.gamma.logpdf(kernel.eta, ETA_PRIOR[0], scale=1 / ETA_PRIOR[1])
        exact = log_joints(COUNTS, kernel.alpha, kernel.eta)[state_of(kernel)] + prior
        assert kernel.log_joint() == pytest.approx(exact)


def test_tally_handles_counts_on_both_sides_of_its_histogram():
    counts, a = np.array([[0, 64], [65, 3], [1000, 1]], np.int32), np.array([0.5, 7.0])
    tally, rng = dirichlet.Tally(counts, 2, counts.sum()), np.random.default_rng(0)
    assert tally.log_rising(a) == pytest.approx((special.gammaln(a + counts) - special.gammaln(a)).sum())
    expected = (a * (special.digamma(a + counts) - special.digamma(a))).sum(0)
    assert mean_z([tally.tables(a, rng) for _ in range(5000)], expected) < Z_LIMIT


def test_enumerated_joint_sums_to_the_programs_evidence():
    """With K = V = 2 every latent value of the program is one Beta variable, so Gauss-Legendre integrates its own
    density exactly: under whole-number concentrations that density is a polynomial."""
    counts, alpha, eta = np.array([[2, 1], [0, 2]]), np.array([1.0, 3.0]), 2.0
    model, batch = LDA(2, alpha, eta).built(pt.models.Shape(["a", "b"])), Batch.of(corpus_of(counts))
    nodes, weights = special.roots_sh_legendre(4)
    evidence = 0.0
    for index in itertools.product(range(4), repeat=4):
        values = torch.tensor(np.stack([nodes[list(index)], 1 - nodes[list(index)]], 1), dtype=torch.float32)
        program = poutine.condition(model.model, {"topic_word": values[:2], "doc_topic": values[2:]})
        evidence += weights[list(index)].prod() * poutine.trace(program).get_trace(batch).log_prob_sum().exp().item()
    orders = 3 * 1  # the program scores counts, and the sampler one order of the tokens
    assert evidence == pytest.approx(orders * np.exp(log_joints(counts, alpha, eta)).sum(), rel=1e-5)
    assert evidence != pytest.approx(orders * np.exp(log_joints(counts, alpha, eta / 2)).sum(), rel=1e-2)


def test_the_program_gives_the_concentrations_the_kernels_priors():
    model = LDA(2).built(pt.models.Shape(list("abc")))
    nodes = poutine.trace(model.model).get_trace(Batch.of(corpus_of(COUNTS))).nodes
    for name, prior in (("alpha", ALPHA_PRIOR), ("eta", ETA_PRIOR)):
        value = nodes[name]["value"]
        assert nodes[name]["fn"].log_prob(value) == pytest.approx(dist.Gamma(*prior).log_prob(value).sum())
        assert dirichlet.log_gamma_density(value.numpy(), *prior) == pytest.approx(
            nodes[name]["fn"].log_prob(value).item(), abs=1e-4
        )


def test_real_threads_give_the_draws_of_one_thread_taking_turns(planted):
    """So blocks that run at once share no state, and what enumeration shows on a tiny corpus holds on a large one."""
    results = []
    for threads in (1, 3):
        with Workers(threads) as workers:
            kernel = LDAKernel(LDA(40), planted[0], Chain(np.random.default_rng(0), workers), groups=3)
            for _ in range(10):
                kernel.sweep()
        results.append(kernel.topics)
    np.testing.assert_array_equal(*results)
    counted = kernel.word_topic.copy(), kernel.doc_topic.copy(), kernel.topic_sizes
    kernel.assign(kernel.topics)
    for kept, fresh in zip(counted, (kernel.word_topic, kernel.doc_topic, kernel.topic_sizes), strict=True):
        np.testing.assert_array_equal(kept, fresh)
