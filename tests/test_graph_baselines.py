"""The kernels of hLDA and hPAM against enumeration, and enumeration against their Pyro programs."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import ppl_topics as pt
from ppl_topics.inference import Chain
from ppl_topics.inference.kernels import hlda, hlda_moves, hpam, hpam_sweep
from ppl_topics.inference.kernels.graph_lda import topics
from ppl_topics.inference.kernels.graph_lda.state import Documents, State
from ppl_topics.models import HLDA, HPAM
from ppl_topics.models.parts.concepts import Slots
from ppl_topics.models.parts.walks import NestedCRP
from tests.graph_oracles import DOCUMENTS, corpus_of, emissions, evidence_z, pattern, urn
from tests.oracles import Z_LIMIT, frequency_z, mean_z, mutant

WORDS = sum(DOCUMENTS, ())
TREE = {"depth": 2, "gamma": 0.7, "alpha": [0.5, 1.0, 2.0], "eta": 0.3}
PAM = {"alpha": [0.5, 1.0, 2.0], "sub_alpha": [[0.4, 1.0, 0.3], [2.0, 0.2, 0.6]], "eta": 0.3}
SHORT = ((0, 1), (0,))
QUANTILES = stats.expon.ppf((np.arange(40) + 0.5) / 40)


def trees(count, depth, gamma):
    """Every seating of documents in nested restaurants, with its probability."""
    found = {(): 1.0}
    for _ in range(count):
        partial = [(paths, (0,), p) for paths, p in found.items()]
        for step in range(1, depth + 1):
            grown = []
            for paths, path, p in partial:
                children = Counter(other[step] for other in paths if other[step - 1] == path[-1])
                choices = [*children.items(), ((len(paths), step), gamma)]
                grown += [(paths, (*path, child), p * n / (children.total() + gamma)) for child, n in choices]
            partial = grown
        found = {(*paths, path): p for paths, path, p in partial}
    return {pattern(paths): p for paths, p in found.items()}


def tree_joint(depth, gamma, alpha, eta):
    """{(paths, the first token's level): p(that, words)}."""
    result, owners = Counter(), [d for d, words in enumerate(DOCUMENTS) for _ in words]
    for (paths, prior), levels in product(trees(3, depth, gamma).items(), product(range(depth + 1), repeat=len(WORDS))):
        seats = math.prod(urn([k for k, o in zip(levels, owners, strict=True) if o == d], alpha) for d in range(3))
        result[paths, levels[0]] += (
            prior * seats * emissions([paths[d][k] for d, k in zip(owners, levels, strict=True)], WORDS, eta)
        )
    return result


def tree_z(sweeps):
    exact, kernel = (
        tree_joint(**TREE),
        hlda.HLDAKernel(HLDA(**TREE), corpus_of(DOCUMENTS), Chain(np.random.default_rng(0))),
    )
    index, states = {state: i for i, state in enumerate(exact)}, []
    for _ in range(sweeps):
        kernel.sweep()
        states.append(index[pattern(kernel.state.path[:, :-1].tolist()), kernel.state.cells[0]])
    return frequency_z(states, np.array(list(exact.values())) / exact.total())


def test_hlda_matches_enumeration():
    assert tree_z(50_000) < Z_LIMIT


def test_enumeration_catches_a_new_branch_without_its_normaliser(monkeypatch):
    monkeypatch.setattr(
        hlda, "hlda_moves", mutant(hlda_moves, "s.branching / (s.visits[t] + s.branching)", "s.branching")
    )
    assert tree_z(10_000) > 2 * Z_LIMIT


def test_hlda_learns_its_restaurants_concentration():
    fixed = {"depth": 1, "alpha": [0.5, 1.0], "eta": 0.3}
    posterior = np.array([tree_joint(gamma=gamma, **fixed).total() for gamma in QUANTILES])
    kernel = hlda.HLDAKernel(HLDA(**fixed), corpus_of(DOCUMENTS), Chain(np.random.default_rng(0)))
    below = [(kernel.sweep(), kernel.state.branching < np.log(2))[1] for _ in range(20_000)]
    assert mean_z(below, posterior[:20].sum() / posterior.sum()) < Z_LIMIT


def test_hlda_makes_room_as_its_tree_grows():
    corpus = corpus_of([(0, 1)] * 60)
    kernel = hlda.HLDAKernel(HLDA(gamma=1e6), corpus, Chain(np.random.default_rng(0)))
    kernel.sweep()
    assert np.count_nonzero(kernel.state.visits) == 121
    assert kernel.state.counts.sum() == kernel.state.sizes.sum() == 120


def pachinko_joint(alpha, sub_alpha, eta):
    """p(every token's walk, words), in the order of the kernel's states."""
    walks, values = [(0, 0), *product((1, 2), range(3))], []
    for chosen in product(walks, repeat=3):
        value = emissions([2 + u if u else s for s, u in chosen], sum(SHORT, ()), eta)
        for own in (chosen[:2], chosen[2:]):
            value *= urn([s for s, _ in own], alpha)
            value *= math.prod(urn([u for s, u in own if s == i], sub_alpha[i - 1]) for i in (1, 2))
        values.append(value)
    return np.array(values)


def pachinko_draws(sweeps, **settings):
    kernel = hpam.HPAMKernel(HPAM(2, **settings), corpus_of(SHORT), Chain(np.random.default_rng(0)))
    s, states, values = kernel.state, [], []
    for _ in range(sweeps):
        kernel.sweep()
        states.append(np.maximum(3 * s.first_choice.astype(int) - 2 + s.second_choice, 0) @ [49, 7, 1])
        values.append((s.eta, s.alpha[1], s.sub_alpha[1, 2], kernel.log_joint() if len(states) < 5 else 0))
    return states, np.array(values)


def test_hpam_matches_enumeration():
    exact, (states, values) = pachinko_joint(**PAM), pachinko_draws(40_000, **PAM)
    assert frequency_z(states, exact / exact.sum()) < Z_LIMIT
    assert values[:4, 3] == pytest.approx(np.log(exact[states[:4]]))


def test_enumeration_catches_a_walk_without_its_normaliser(monkeypatch):
    monkeypatch.setattr(hpam, "hpam_sweep", mutant(hpam_sweep, " / (s.total_alpha[i] + tokens)", ""))
    exact = pachinko_joint(**PAM)
    assert frequency_z(pachinko_draws(5000, **PAM)[0], exact / exact.sum()) > 2 * Z_LIMIT


def test_hpam_learns_its_concentrations():
    """Against importance sampling from their priors; the oracle's arithmetic broadcasts over the draws."""
    draws = np.random.default_rng(0).exponential(size=(10, 20_000))
    weights = pachinko_joint(draws[1:4], draws[4:].reshape(2, 3, -1), draws[0]).sum(0)
    exact = (draws[[0, 2, 9]] < 1) @ weights / weights.sum()
    assert mean_z(pachinko_draws(3000)[1][:, :3] < 1, exact) < Z_LIMIT


def test_the_enumerated_joints_sum_to_the_programs_evidence():
    assert evidence_z(HPAM(2, **PAM), pachinko_joint(**PAM).sum(), SHORT) < 4
    assert evidence_z(HLDA(**TREE), tree_joint(**TREE).total(), DOCUMENTS, copies=1, runs=2500) < 4


def test_simulated_trees_have_the_enumerated_prior_and_density():
    exact, model = trees(3, 2, 0.7), HLDA(**TREE)
    drawn = [pattern(pt.simulate(model, 3, 0, 2, seed)[1]["path"].tolist()) for seed in range(500)]
    assert frequency_z([list(exact).index(paths) for paths in drawn], np.array(list(exact.values()))) < Z_LIMIT
    crp = NestedCRP(torch.tensor(0.7), 3, 2)
    assert [float(crp.log_prob(torch.tensor(paths)).exp()) for paths in exact] == pytest.approx(
        list(exact.values()), 1e-5
    )


def test_hlda_keeps_its_counts_while_it_makes_room():
    corpus = pt.simulate(HLDA(gamma=3, eta=0.1), 150, 30, 40, seed=0)[0]
    kernel = hlda.HLDAKernel(HLDA(gamma=100, eta=0.1), corpus, Chain(np.random.default_rng(0)))
    slots = len(kernel.state.visits)
    for _ in range(3):
        kernel.sweep()
    s, joint = kernel.state, kernel.log_joint()
    kernel.plant(s.path[:, :-1], s.cells[:-1], kernel.values())
    assert len(s.visits) > slots and kernel.log_joint() == pytest.approx(joint)
    kept, counted = (
        (x.counts[:, np.flatnonzero(x.visits)], x.sizes[x.visits > 0], x.level_counts) for x in (s, kernel.state)
    )
    np.testing.assert_equal(kept, counted)


@pytest.mark.parametrize("eta", [1e-6, 0.05, 30])
@pytest.mark.parametrize("width", [5, 40, 200])
def test_nodes_are_scored_by_the_dirichlet_multinomial(eta, width):
    """Node 1 still counts the tokens. A layer of 200 passes over the runs of nodes that lack a word."""
    rng, words = np.random.default_rng(0), np.repeat(np.arange(4, dtype=np.uint32), [1, 700, 3, 20])
    s = State(Slots.unnamed([width]), Documents.copies(words, 1, 6), 1, rng)
    others, own = (
        rng.integers(5000, size=(6, 1 + width)) * (rng.random((6, 1 + width)) < 5 / width),
        np.bincount(words, minlength=6),
    )
    s.set_topics(sparse.csr_matrix(others + np.outer(own, np.arange(1 + width) == 1)))
    s.eta, s.listed[:-1], s.low[1], s.high[1] = eta, words, 1, 1 + width
    topics.score_step(s, 1, len(words), 1)
    exact = stats.dirichlet_multinomial.logpmf(own, others.T[1:] + eta, len(words))
    assert np.ptp(s.weight[1, 1:] - exact) < 1e-4


@given(st.floats(1e-6, 1e7), st.integers(0, 3000))
def test_the_series_for_a_rising_product_is_its_sum_of_logarithms(base, count):
    s = State(Slots.unnamed([1]), Documents.blank(1), 1, np.random.default_rng(0))
    exact = math.fsum(np.log(base + np.arange(count)))
    assert topics.log_rising.py_func(s, base, count) == pytest.approx(exact, abs=1e-8)
