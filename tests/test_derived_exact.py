"""The derived sampler on a tiny corpus, beside sums over every assignment of topics.

Each oracle is written here in NumPy. It draws the continuous sites from their prior, and weighs each draw by the
probability of the words, with the tokens' topics enumerated and Dirichlet sites integrated in closed form.
"""

import itertools

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, softmax

import ppl_topics as pt
from ppl_topics import inference
from ppl_topics.diagnostics.calibration import Z_LIMIT, batch_means
from tests import harder_variants as harder
from tests import variants

COUNTS = np.array([[3, 0], [0, 2], [1, 1]])
DOCUMENTS, WORDS = np.repeat(np.indices(COUNTS.shape).reshape(2, -1), COUNTS.ravel(), 1)
LABELS = np.array([1.0, -1.0, 0.5])
STATES = np.array(list(itertools.product(range(2), repeat=len(WORDS))))
BY_DOCUMENT = np.einsum("sik,id->sdk", np.eye(2)[STATES], np.eye(3)[DOCUMENTS])
BY_WORD = np.einsum("sik,iw->skw", np.eye(2)[STATES], np.eye(2)[WORDS])
DRAWS = 6000


def polya(counts, prior):
    """(draws, states) the log probability of (states, rows, n) counts under (draws, rows, n) Dirichlets."""
    prior = prior[:, None]
    rows = gammaln(prior.sum(-1)) - gammaln(prior.sum(-1) + counts.sum(-1))
    return (rows + (gammaln(prior + counts) - gammaln(prior)).sum(-1)).sum(-1)


def chosen(weights):
    return np.einsum("sdk,ndk->ns", BY_DOCUMENT, np.log(weights))


TOPICS = polya(BY_WORD, np.full((1, 2, 2), 0.3))


def other_prior(rng):
    alpha = rng.lognormal(-1, 0.5, DRAWS)
    return {"alpha": alpha}, TOPICS + polya(BY_DOCUMENT, alpha[:, None, None] * np.ones((3, 2)))


def dirichlet_regression(rng):
    effects = rng.normal(size=(DRAWS, 3, 2))
    return {"effects": effects}, TOPICS + polya(BY_DOCUMENT, np.exp(effects))


def logistic_regression(rng):
    effects = rng.normal(size=(DRAWS, 3, 2))
    return {"effects": effects}, TOPICS + chosen(softmax(rng.normal(effects, 1.5), -1))


def author_topic(rng):
    interests = rng.dirichlet(np.ones(2), (DRAWS, 3))
    return {"interests": interests}, TOPICS + chosen(interests)


def random_walk(rng):
    steps = rng.normal(size=(DRAWS, 3, 2, 2)) * np.array([2, 0.3, 0.3])[:, None, None]
    logs = np.log(softmax(steps.cumsum(1), -1))
    return {"steps": steps}, logs[:, DOCUMENTS, STATES, WORDS].sum(-1) + polya(BY_DOCUMENT, np.full((1, 3, 2), 0.5))


def unigrams(rng):
    shares, used = rng.dirichlet(np.ones(2), DRAWS), BY_DOCUMENT > 0
    return {"shares": shares}, np.where(used.sum((1, 2)) == 3, TOPICS + np.log(shares) @ used.sum(1).T, -np.inf)


def truncated_hdp(rng):
    shares, strength = rng.dirichlet([2, 2], DRAWS), rng.gamma(4, 1 / 2, DRAWS)
    prior = strength[:, None, None] * shares[:, None] * np.ones((3, 1))
    return {"shares": shares, "strength": strength}, TOPICS + polya(BY_DOCUMENT, prior)


def response(rng):
    alpha, slopes = rng.gamma(6, 1 / 5, (10 * DRAWS, 2)), rng.normal(size=(10 * DRAWS, 2))
    weights = rng.gamma(alpha[:, None] * np.ones((3, 1)))
    weights /= weights.sum(-1, keepdims=True)
    labels = -np.square((np.einsum("ndk,nk->nd", weights, slopes) - LABELS) / 0.4).sum(1) / 2
    return {"alpha": alpha, "slopes": slopes}, TOPICS + chosen(weights) + labels[:, None]


ORACLES = other_prior, dirichlet_regression, logistic_regression, author_topic, random_walk, unigrams, truncated_hdp


def moments(values):
    """Statistics of (draws, ...) values that do not depend on the order of the topics."""
    values = values.reshape(len(values), -1)
    return np.stack([values.mean(1), np.square(values).mean(1)], 1)


def together(states):
    """Whether the first token shares its topic with each of the others."""
    return states[:, 1:] == states[:, :1]


def largest_z(kind, oracle):
    sites, logs = oracle(np.random.default_rng(0))
    joint = np.exp(logs - logsumexp(logs))
    weights = joint.sum(1, keepdims=True)
    # Each draw's part in the posterior mean of each statistic, and the error of their sum.
    parts = np.hstack([joint @ together(STATES), *(weights * moments(values) for values in sites.values())])
    exact, exact_error = parts.sum(0), np.linalg.norm(parts - weights * parts.sum(0), axis=0)

    corpus = pt.Corpus.from_counts(COUNTS, ["a", "b"], LABELS, covariates=np.eye(3))
    chain, states, drawn = inference.Stepper(kind(2), corpus, inference.Gibbs(warmup=100)).step(100), [], []
    for _ in range(2000):
        states.append(chain.step().kernel.topics.copy())
        drawn.append(chain.kernel.statistics())
    found = [moments(np.array([each[name] for each in drawn])) for name in sites]
    mean, error = batch_means(np.hstack([together(np.array(states)), *found]))
    return np.abs((mean - exact) / np.maximum(np.hypot(error, exact_error), 1e-9)).max()


@pytest.mark.parametrize(("kind", "oracle"), [*zip(variants.SEVEN, ORACLES, strict=True), (harder.Response, response)])
def test_the_sampler_agrees_with_enumeration(kind, oracle):
    assert largest_z(kind, oracle) < Z_LIMIT


def test_enumeration_catches_a_proposal_that_is_always_accepted(monkeypatch):
    monkeypatch.setattr(
        "ppl_topics.inference.kernels.derived.conjugate.Propose.__call__", lambda move, state: move.conditional(state)
    )
    assert largest_z(harder.Response, response) > 1.5 * Z_LIMIT
