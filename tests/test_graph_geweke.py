"""Geweke's test, with every hyperparameter sampled: draws of the Pyro program against a chain that alternates a sweep
with redrawing the words."""

from functools import cache, partial

import numpy as np
import pytest
import torch
from numba import njit
from pyro import poutine

from ppl_topics.inference.kernels.graph_lda import levels, metropolis, reroute, split_merge, sticks
from ppl_topics.inference.kernels.graph_lda.sampler import moves_for
from ppl_topics.inference.kernels.graph_lda.topics import ALL, hold, put_in, take_out
from ppl_topics.models import Batch, GraphLDA
from ppl_topics.models.isolation import isolated
from tests.graph_oracles import one_way_reroute, placed
from tests.oracles import geweke_z, mutant

DOCS, LENGTH, WORDS, LIMIT = 4, 5, 4, 4
MODELS = {
    "paper": GraphLDA(depth=2, anchor="leaf"),
    "extended": GraphLDA(3, depth=2, levels="dirichlet", paths=2, anchor="root", skip=True),
}


def statistics(model, path, words, level, own, exit_position, width, hyperparameters):
    """Arguments have draws along their first axis. `own` is τ or γ, and `level` the mean of the first document's."""
    lengths, pairs = (path >= 0).sum(2) - 1, 1000 * path[..., :-1] + path[..., 1:]
    nodes, edges = (
        (np.diff(np.sort(x.reshape(len(x), -1)), axis=1) > 0).sum(1) for x in (path, pairs * (path[..., 1:] > 0))
    )
    columns = [nodes, edges, lengths.mean(1), (lengths == 0).mean(1), level, exit_position * (lengths == 0).any(1)]
    columns += [
        (words**2).sum(2).mean(1),
        (words[:, 0] * words[:, 1]).sum(1),
        own,
        np.log(own),
        np.log(hyperparameters),
    ]
    return np.column_stack(columns + ([] if model.widths else [width]))


@cache
def forward(name, draws=1000):
    model, rows = MODELS[name], []
    batch = Batch(None, torch.full((DOCS,), float(LENGTH), dtype=torch.float64), WORDS, DOCS)
    torch.set_default_dtype(torch.float64)  # a Dirichlet with a small η underflows in float32
    try:
        with isolated(0):
            traces = [poutine.trace(model.model).get_trace(batch).nodes for _ in range(draws)]
    finally:
        torch.set_default_dtype(torch.float32)
    for trace in traces:
        x = {name: site["value"] for name, site in trace.items() if site["type"] == "sample"}
        path = np.pad(x["path"].reshape(-1, 3).numpy(), ((0, 0), (0, 1)), constant_values=-1)
        slots = model.slots(model.widths or x["width"].tolist())
        depth = x["doc_topic"][0].numpy() @ slots.layer
        exit_position = x["order"][0].tolist().index(len(slots))
        own, hyperparameters = x["gamma"] if "gamma" in x else x["tau"].mean(), [x[n] for n in ("alpha", "beta", "eta")]
        rows.append((path, x["words"].to_dense(), depth, own, exit_position, np.diff(slots.first)[1:], hyperparameters))
    return statistics(model, *map(np.array, zip(*rows, strict=True)))


@njit
def redraw_words(s, uniforms, counts):
    """A Pólya urn for each node. Returns the mean layer of the first document's tokens."""
    nodes, steps = np.empty(len(s.words), np.int64), s.depth + 1
    for u in range(len(s.length)):
        take_out(s, u, ALL)
    urns = np.full((len(s.sizes), WORDS), s.eta)
    for token in range(len(nodes)):
        u, level = token // LENGTH * s.paths + s.cells[token] // steps, s.cells[token] % steps
        nodes[token] = s.path[u, s.length[u] - level if s.from_leaf else level]
        running = np.cumsum(urns[nodes[token]])
        s.words[token] = word = np.searchsorted(running, uniforms[token] * running[-1])
        urns[nodes[token], word] += 1
        counts[token // LENGTH, word] += 1
        for i in range(token, token // LENGTH * LENGTH, -1):  # the sampler wants each document sorted
            if s.words[i] < s.words[i - 1]:
                s.words[i], s.words[i - 1], s.cells[i], s.cells[i - 1] = (
                    s.words[i - 1],
                    s.words[i],
                    s.cells[i - 1],
                    s.cells[i],
                )
    for u in range(len(s.length)):
        hold(s, u, ALL)
        put_in(s, u)
    edge = s.head[0]
    while edge >= 0 and s.target[edge] >= 0:
        edge = s.following[edge]
    return s.layer[nodes[:LENGTH]].mean(), s.position[edge]


def z_score(name, sweeps, only=None, **replaced):
    model = MODELS[name]
    sampler, rng, rows = placed(model, [(0,) * LENGTH] * DOCS, vocab_size=WORDS), np.random.default_rng(1), []
    s, moves = sampler.state, [(name, replaced.get(name, move)) for name, move in moves_for(model, only)]
    words = np.zeros((sweeps, DOCS, WORDS))
    for counts, uniforms in zip(words, rng.random((sweeps, DOCS * LENGTH)), strict=True):
        sampler.run(moves)
        depth, exit_position = redraw_words(s, uniforms, counts)
        own = s.gamma.copy() if s.dirichlet else s.tau.sum() / DOCS
        rows.append((s.path.copy(), counts, depth, own, exit_position, s.width[1:].copy(), (s.alpha, s.beta, s.eta)))
    return geweke_z(forward(name), statistics(model, *map(np.array, zip(*rows, strict=True))))


@pytest.mark.parametrize("name", MODELS)
def test_the_chain_keeps_the_programs_prior(name):
    assert z_score(name, 20_000) < LIMIT


def test_rerouting_keeps_it_with_no_other_move_on_documents():
    others = ["reroute", "stick_order", "alpha", "beta", "eta", "width"]
    assert z_score("paper", 10_000, others, reroute=partial(reroute.reroute, tries=20)) < LIMIT


def test_it_fails_if_rerouting_forgets_how_it_was_proposed():
    assert z_score("paper", 10_000, reroute=one_way_reroute()) > 2 * LIMIT


def test_it_fails_without_the_normaliser_of_the_levels():
    broken = mutant(levels, " - tokens * math.log(normaliser)", "")
    assert z_score("paper", 5000, tau=broken.resample_tau) > 2 * LIMIT


def test_it_fails_without_the_jacobian_of_tau():
    source = "s.tau_a * (math.log(new) - math.log(old)) + s.tau_b * ("
    broken = mutant(levels, source, "(s.tau_a - 1) * (math.log(new) - math.log(old)) + (s.tau_b - 1) * (")
    assert z_score("paper", 5000, tau=broken.resample_tau) > 2 * LIMIT


@cache
def without_jacobian(module):
    return mutant(module, rescaled=mutant(metropolis, "proposal, log_jacobian - ", "proposal, -").rescaled)


@pytest.mark.parametrize(
    ("name", "module", "mean"),
    [("alpha", sticks, 10.0), ("beta", sticks, 10.0), ("eta", levels, 1.0), ("gamma", levels, 1.0)],
)
def test_it_fails_without_the_jacobian_of_a_hyperparameter(name, module, mean):
    move = partial(getattr(without_jacobian(module), f"resample_{name}"), mean=mean)
    assert z_score("extended", 5000, **{name: move}) > 2 * LIMIT


def test_it_fails_without_the_number_of_vacant_slots():
    broken = mutant(split_merge, "math.log(vacant) if split else -math.log(vacant + 1)", "0")
    assert z_score("paper", 5000, split_merge=broken.split_or_merge) > 2 * LIMIT
