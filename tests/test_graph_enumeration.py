"""GraphLDA's moves against enumeration, and enumeration against the Pyro program."""

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics.inference.kernels.graph_lda import levels, path_moves, reroute, sticks
from ppl_topics.inference.kernels.graph_lda.sampler import MOVES
from ppl_topics.models import GraphLDA, graph_lda
from tests.graph_oracles import FIXED, enumeration_z, evidence_z, joint, levels_joint, one_way_reroute, placed, tiny
from tests.oracles import frequency_z, mutant

SWEEPS, LIMIT = 125_000, 5
ALONE = ("path_and_levels", "stick_order")
GRAPH = [("r", "a"), ("r", "b"), ("a", "c"), ("b", "c")]
VARIANTS = {
    "skip": (tiny([2, 1], skip=True), {}),
    "root anchor": (tiny(anchor="root"), {}),
    "labels": (tiny(1, taxonomy=GRAPH), {"labels": [None, ["b", "c"], ("r", "a")]}),
    "frozen, with a jump": (tiny(None, taxonomy=[*GRAPH, ("r", "c")], frozen=True), {"labels": [None, None, "c"]}),
    "dirichlet levels": (tiny(levels="dirichlet", gamma=[0.4, 1.5, 0.8]), {}),
    "deep": (tiny(1, depth=5), {"documents": ((0, 0), (0,))}),
    "two paths": (tiny(depth=1, paths=2, kappa=0.7), {"documents": ((0, 0, 1), (1, 2))}),
    "two dirichlet paths": (
        tiny(depth=1, paths=2, levels="dirichlet", gamma=[0.3, 2]),
        {"documents": ((0, 0, 1), (2,))},
    ),
}


def test_the_oracle_gives_known_values():
    exact = joint(tiny())
    assert len(exact) == 343
    assert np.log(sum(exact.values())) == pytest.approx(-5.895859, abs=1e-6)
    lengths = np.bincount([len(paths[0]) - 1 for paths in exact], list(exact.values()))
    assert lengths / lengths.sum() == pytest.approx([0.329547, 0.228371, 0.442082], abs=1e-6)


@pytest.mark.parametrize("more", [(), ("levels", "tau", "path"), ("split_merge",)], ids=str)
def test_frequencies_match_enumeration(more):
    assert enumeration_z(tiny(), ALONE + more, SWEEPS) < LIMIT


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_match_enumeration(name):
    model, data = VARIANTS[name]
    assert enumeration_z(model, MOVES, SWEEPS if name in ("skip", "root anchor", "labels") else 40_000, **data) < LIMIT


@pytest.mark.parametrize("name", ["paper", "root anchor", "skip", "labels", "two dirichlet paths"])
def test_rerouting_alone_matches_enumeration(name):
    model, data = VARIANTS.get(name, (tiny(), {}))
    moves = ["reroute", "stick_order", *(["levels"] if model.paths > 1 else [])]  # tokens keep to their path otherwise
    moves += ["path_and_levels", "levels", "tau"] if "labels" in data else []  # for the labelled paths
    assert enumeration_z(model, moves, 15_000, reroute=lambda s: reroute.reroute(s, 20), **data) < LIMIT


@pytest.fixture
def narrow(monkeypatch):
    """A prior on the width that is small enough to enumerate."""
    monkeypatch.setattr(graph_lda, "WIDTH_RATE", 1.5)
    return tiny(None, max_width=3)


def test_a_learned_width_matches_enumeration(narrow):
    assert enumeration_z(narrow, MOVES, SWEEPS) < LIMIT


def test_enumeration_catches_a_width_move_that_does_not_count_seatings(narrow):
    broken = mutant(sticks, " * wider / vacancies", "")
    assert enumeration_z(narrow, MOVES, 50_000, width=lambda s: broken.resample_width(s, 1.5)) > 2 * LIMIT


def test_enumeration_catches_a_proposal_without_its_normaliser():
    broken = mutant(path_moves, "log_path(s, path) + normaliser", "log_path(s, path)")
    assert (
        enumeration_z(tiny(), ALONE, 20_000, path_and_levels=lambda s: broken.resample_paths(s, True, False))
        > 2 * LIMIT
    )


def test_enumeration_catches_a_rerouting_that_forgets_how_it_was_proposed():
    assert enumeration_z(tiny(), ["reroute", "stick_order"], 20_000, reroute=one_way_reroute()) > 2 * LIMIT


def levels_z(model, paths, resample=levels.resample_levels):
    """With the paths held, since their frequencies say little about the levels."""
    documents = ((0, 0), (0,))
    exact, sampler = levels_joint(model, paths, documents), placed(model, documents)
    sampler.load(np.array([path + (-1,) * (model.depth + 2 - len(path)) for path in paths]))
    index = {tuple(r * (model.depth + 1) + k for r, k in seats): i for i, seats in enumerate(exact)}
    s, states = sampler.state, []
    for _ in range(30_000):
        resample(s)
        levels.resample_tau(s)
        states.append(index[tuple(s.cells[:-1].tolist())])
    return frequency_z(states, np.array(list(exact.values())) / sum(exact.values()))


@pytest.mark.parametrize(
    ("model", "paths"),
    [
        (tiny(eta=0.05), [(0, 1, 3), (0, 1)]),
        (tiny(paths=2, levels="dirichlet", gamma=[0.4, 1.5, 0.8], kappa=3), [(0, 1), (0, 1, 3), (0,), (0, 2, 3)]),
        (tiny(1, depth=8, paths=2, anchor="root"), [(0, 1), (0, 1, 2), (0, 1, 2, 3, 4), (0,)]),
    ],
    ids=["4 lanes", "16 lanes", "32 lanes"],
)
def test_levels_match_enumeration(model, paths):
    assert levels_z(model, paths) < LIMIT


def test_enumeration_catches_a_level_that_counts_its_own_token():
    broken = mutant(levels, "s.node[old])) * learning", "s.node[old])) * 0")
    assert levels_z(tiny(eta=0.05), [(0, 1, 3), (0, 1)], broken.resample_levels) > 2 * LIMIT


@pytest.mark.parametrize("name", ["skip", "labels", "frozen, with a jump", "two dirichlet paths"])
def test_the_enumerated_joint_sums_to_the_programs_evidence(name):
    model, data = VARIANTS[name]
    assert evidence_z(model, joint(model, **data).total(), **data) < 4


def test_the_evidence_tells_models_apart():
    assert evidence_z(tiny(eta=0.1), joint(tiny()).total()) > 4


def test_simulated_paths_have_the_enumerated_prior():
    model = GraphLDA([2, 1], skip=True, **FIXED)
    exact = joint(model, ((), ()))
    drawn = [pt.simulate(model, 2, 0, 3, seed)[1]["path"] for seed in range(600)]
    states = [list(exact).index(tuple(tuple(path[path >= 0]) for path in paths)) for paths in drawn]
    assert frequency_z(states, np.array(list(exact.values()))) < LIMIT
