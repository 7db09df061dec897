"""Both estimators of held-out likelihood against quadrature and enumeration."""

import math
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp

import ppl_topics as pt
from ppl_topics.inference import Gibbs
from ppl_topics.inference.kernels.graph_lda import reader, sticks
from ppl_topics.models import HLDA, HPAM, LDA, GraphLDA
from tests.graph_oracles import all_paths, corpus_of, geometric, tau_rule, urn
from tests.oracles import Z_LIMIT, mutant

TEST = ((0, 0, 1, 3), (2, 4, 4), (), (5,))
TOKENS = 8


def fitted(model):
    corpus = pt.simulate(GraphLDA(2, depth=2, alpha=2, beta=4, eta=0.2), 40, 8, seed=3, vocabulary=list("abcdef"))[0]
    return pt.fit(model, corpus, Gibbs(8, thin=2), threads=1)


def graph_probability(model, sample, words):
    s, slots, (taus, weights), total = sample.state, model.slots(), tau_rule(*model.tau_prior), 0.0
    priors = {
        path: math.prod(sticks.transition(s, *edge) for edge in pairwise((*path, -1))) for path in all_paths(slots)
    }
    assert sum(priors.values()) == pytest.approx(1)
    for paths in product(priors, repeat=model.paths):
        if model.levels == "geometric":
            rates = geometric(taus, len(paths[0]) - 1).T @ sample.topics[list(paths[0][::-1])]
            likelihood = weights @ rates[:, list(words)].prod(1)
        else:
            cells, likelihood = [(r, k) for r, path in enumerate(paths) for k in range(len(path))], 0
            for seats in product(cells, repeat=len(words)):
                p = urn([r for r, _ in seats], [model.kappa / model.paths] * model.paths)
                p *= math.prod(
                    urn([k for r, k in seats if r == i], s.gamma[: len(path)]) for i, path in enumerate(paths)
                )
                likelihood += p * math.prod(
                    sample.topics[paths[r][-1 - k], w] for (r, k), w in zip(seats, words, strict=True)
                )
        total += math.prod(map(priors.get, paths)) * likelihood
    return total


def tree_probability(model, sample, words):
    s, uniform, total = sample.state, np.full(6, 1 / 6), 0.0
    for end in np.flatnonzero(s.visits):
        path = [end]
        while path[0]:
            path.insert(0, s.parent[path[0]])
        prior = math.prod(s.visits[child] / (s.visits[parent] + s.branching) for parent, child in pairwise(path))
        prior *= 1 if len(path) > model.depth else s.branching / (s.visits[end] + s.branching)
        topics = np.array([*sample.topics[path], *[uniform] * (model.depth + 1 - len(path))])
        total += prior * mixture_probability(topics, s.gamma, words)
    return total


def mixture_probability(topics, alpha, words):
    return sum(
        urn(z, alpha) * topics[list(z), list(words)].prod() for z in product(range(len(topics)), repeat=len(words))
    )


def pachinko_probability(model, sample, words):
    s, total = sample.state, 0.0
    for walks in product([(0, 0), *product((1, 2), range(3))], repeat=len(words)):
        p = urn([i for i, _ in walks], s.alpha)
        p *= math.prod(urn([u for i, u in walks if i == own], s.sub_alpha[own - 1]) for own in (1, 2))
        total += p * sample.topics[[2 + u if u else i for i, u in walks], list(words)].prod()
    return total


def exact(fit, probability):
    logs = [
        [np.log(probability(fit.model, sample, words)) for words in TEST if words]
        for sample in fit.inferencer.samples()
    ]
    assert len(logs) == 2
    return (logsumexp(logs, 0) - np.log(2)).sum() / TOKENS


def z_scores(fit, expected, seeds=10):
    """Of the empirical and the left-to-right estimate, with standard errors taken from the spread over seeds.
    They are capped, so that an estimate cannot pass by being noisy."""
    test = corpus_of(TEST, vocab_size=6)
    empirical = [pt.empirical_likelihood(fit, test, draws=2000, seed=seed) for seed in range(seeds)]
    filtered = [pt.left_to_right(fit, test, particles=1000, seed=seed, threads=1) for seed in range(seeds)]
    errors = np.std([empirical, filtered], axis=1, ddof=1) / np.sqrt(seeds)
    return np.abs(np.mean([empirical, filtered], axis=1) - expected) / np.minimum(errors, 0.005)


CASES = {
    "graph": (GraphLDA(2, depth=2, eta=0.2, anchor="leaf"), graph_probability),
    "skip": (GraphLDA(2, depth=2, eta=0.2, skip=True, anchor="leaf"), graph_probability),
    "two dirichlet paths": (
        GraphLDA(2, depth=1, levels="dirichlet", paths=2, eta=0.2, anchor="leaf"),
        graph_probability,
    ),
    "hlda": (HLDA(4, eta=0.2), tree_probability),
    "hpam": (HPAM(2, eta=0.2), pachinko_probability),
}


@pytest.mark.parametrize("name", CASES)
def test_estimators_agree_with_the_exact_likelihood(name):
    fit = fitted(CASES[name][0])
    assert z_scores(fit, exact(fit, CASES[name][1])).max() < Z_LIMIT


def test_estimators_agree_with_the_exact_likelihood_of_lda():
    fit = fitted(LDA(3))
    logs = [np.log(mixture_probability(fit.topic_word(), fit.parameters["alpha"], words)) for words in TEST if words]
    assert z_scores(fit, sum(logs) / TOKENS).max() < Z_LIMIT


def test_the_comparison_catches_a_prediction_without_its_normaliser(monkeypatch):
    fit = fitted(CASES["two dirichlet paths"][0])
    monkeypatch.setattr(
        reader, "_reveal", mutant(reader, " / (s.whole[cell] + s.dirichlet * s.in_path[cell])", "")._reveal
    )
    assert z_scores(fit, exact(fit, graph_probability))[1] > 2 * Z_LIMIT


def test_other_fits_are_refused():
    corpus = corpus_of(TEST, vocab_size=6)
    with pytest.raises(pt.InputError, match="use perplexity"):
        pt.empirical_likelihood(pt.fit("pgbn", corpus, Gibbs(1), num_topics=[2], threads=1), corpus)
    with pytest.raises(pt.InputError, match="no known word"):
        pt.left_to_right(fitted(LDA(2)), ["zebra"])
