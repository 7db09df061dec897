"""GraphLDA, hLDA and hPAM as users meet them."""

import csv
import pickle
from dataclasses import replace
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.inference import SVI, Gibbs
from ppl_topics.inference.kernels.graph_lda import sampler, sticks
from ppl_topics.inference.kernels.graph_lda.tree_start import tree_paths
from ppl_topics.models import HLDA, HPAM, GraphLDA
from tests import tiny
from tests.graph_oracles import placed
from tests.oracles import topic_error

TREE = [("all", "animals"), ("all", "tools"), ("animals", "cats"), ("animals", "dogs")]
WORDS = {"cats": "fur paw purr whisker", "dogs": "fur paw bark leash", "tools": "saw nail hammer drill"}
names = pytest.mark.parametrize("name", ["graphlda", "hlda", "hpam"])


def texts(words, count):
    rng = np.random.default_rng(len(words))
    return [" ".join(rng.choice(f"thing kind {words}".split(), 40)) for _ in range(count)]


@pytest.fixture(scope="module")
def zoo():
    """Only the first half of each kind is labelled."""
    labels = [name if i < 10 else None for name in WORDS for i in range(20)]
    return pt.Corpus.from_texts([text for words in WORDS.values() for text in texts(words, 20)], labels)


@pytest.fixture(scope="module")
def zoo_fit(zoo):
    return pt.fit("graphlda", zoo, Gibbs(40), taxonomy=TREE, threads=1)


@pytest.fixture(scope="module")
def planted_graph():
    """A root, two children, and two grandchildren of which one is shared."""
    given = {"order": [[1, 2, 5], [3, 4, 5], [4, 5, 3], [5, 0, 0], [5, 0, 0]], "sticks": np.full((5, 3), 0.45)}
    given["order"][3:] = [[5, 0, 1]] * 2
    return pt.simulate(GraphLDA(2, depth=2, alpha=1, beta=1, eta=0.03, anchor="leaf"), 300, 100, 300, given=given)


@pytest.mark.parametrize(
    "engine", [Gibbs(40), SVI(20, batch_size=150), Gibbs(40, start="random")], ids=["gibbs", "svi", "root alone"]
)
def test_a_planted_graph_is_recovered(planted_graph, engine):
    corpus, truth = planted_graph
    fit = pt.fit("graphlda", corpus, engine, anchor="leaf", threads=1)
    order = pt.results.match_topics(truth["topic_word"], fit.topic_word())
    assert topic_error(truth["topic_word"], fit.topic_word()) < 0.1
    true = [tuple(order[path[path >= 0]]) for path in truth["path"]]
    for paths in (fit.paths(), fit.paths(corpus)):
        assert np.mean([one == other for one, other in zip(paths, true, strict=True)]) > 0.95
    assert np.abs(fit.transform(corpus)[:, order] - truth["doc_topic"]).mean() < 0.02
    assert fit.parameters["eta"] == pytest.approx(0.03, rel=0.7)


@pytest.mark.parametrize(
    "model",
    [HLDA(4, depth=1, gamma=1, alpha=1, eta=0.03), HPAM([3, 1], alpha=0.5, sub_alpha=0.3, eta=0.03)],
    ids=["hlda", "hpam"],
)
def test_the_baselines_predict_their_own_simulations(model):
    corpus, truth = pt.simulate(model, 200, 60, 200, seed=1)
    fit = pt.fit(model, corpus, Gibbs(60), threads=1)
    rates = fit.transform(corpus) @ fit.topic_word()
    assert np.abs(rates - truth["doc_topic"] @ truth["topic_word"]).sum(1).mean() / 2 < 0.15


def test_labels_bind_paths_and_name_nodes(zoo, zoo_fit):
    graph, paths = zoo_fit.graph(), zoo_fit.paths()
    assert [graph.nodes[path[-1]].get("name") for path, label in zip(paths, zoo.labels, strict=True) if label] == list(
        filter(None, zoo.labels)
    )
    assert graph.nodes[zoo_fit.paths(["purr whisker fur purr paw thing"])[0][-1]]["name"] == "cats"
    assert {
        (graph.nodes[p]["name"], graph.nodes[c]["name"]) for p, c, given in graph.edges(data="given") if given
    } == set(TREE)
    for *edge, count in graph.edges(data="count"):
        assert count == sum(tuple(edge) in pairwise(path) for path in paths)


def test_the_anchor_is_the_leaf_only_where_labels_can_name_it():
    assert (GraphLDA().anchor, GraphLDA(taxonomy=TREE).anchor, GraphLDA(anchor="leaf").anchor) == (
        "root",
        "leaf",
        "leaf",
    )


def test_an_older_checkpoint_goes_on_at_its_anchor(tmp_path):
    from tests.test_altered_files import FIXTURES, KEPT, small

    (path := tmp_path / "c").write_bytes((FIXTURES / "graph-1.ppk").read_bytes())
    model, engine = KEPT["graph"]
    with pytest.raises(pt.InputError, match="anchor changed"):
        pt.fit(GraphLDA([3, 2], anchor="root"), small(), engine, checkpoint=path)
    with tiny.ctrl_c_at(1), pytest.raises(pt.Interrupted):
        pt.fit(model, small(), engine, checkpoint=path)
    assert (pt.fit(model, small(), engine, checkpoint=path).model.anchor, model.anchor) == ("leaf", "root")
    assert {pt.load(FIXTURES / f"graphlda-{version}.ppt").model.anchor for version in (1, 2)} == {"leaf"}


def test_the_tree_start_puts_fine_subjects_below_broad_ones():
    rng, fine = np.random.default_rng(0), np.arange(484) % 22
    rates = np.hstack([3 * np.eye(11)[fine // 2].repeat(5, 1), np.eye(22)[fine].repeat(5, 1)])
    corpus = pt.Corpus.from_counts(rng.poisson(rates + 0.01), [f"w{i}" for i in range(165)])
    path = tree_paths(corpus, GraphLDA(25, depth=2).slots(), rng)
    assert adjusted_rand_score(fine // 2, path[:, 1]) == 1 and adjusted_rand_score(fine, path[:, 2]) > 0.9


def test_an_update_makes_room_in_a_full_graph(zoo, tmp_path):
    old = pt.fit("graphlda", zoo, Gibbs(10), max_width=2, threads=1).named({1: "First"})
    old.update(texts("gill fin scale reef", 15), Gibbs(20), threads=1).save(tmp_path / "a.ppt", keep_documents=True)
    new = pt.load(tmp_path / "a.ppt")
    assert (old.model.max_width, new.model.max_width) == (2, 34) and new.paths()[:60] == old.paths()
    assert all(path[-1] >= len(old.graph()) for path in new.paths()[60:])
    assert new.graph().nodes[1]["name"] == "First"


def test_a_fit_by_svi_can_be_updated(zoo):
    fit = pt.fit("graphlda", zoo, SVI(2), taxonomy=TREE, threads=1)
    assert fit.update(texts("gill fin", 3), Gibbs(2)).paths()[:60] == fit.paths()
    assert set(fit.topic_notes()["concept"]) >= {"all", "cats"}


def test_a_frozen_graph_does_not_grow(zoo):
    graph = pt.fit("graphlda", zoo, Gibbs(8), taxonomy=nx.DiGraph(TREE), frozen=True).graph()
    assert (len(graph), graph.number_of_edges()) == (5, 4)


def test_an_update_keeps_old_paths_and_grows_the_graph(zoo_fit, tmp_path):
    zoo_fit.save(tmp_path / "zoo.ppt")
    more = pt.Corpus.from_texts(texts("gill fin scale reef", 15) + texts(WORDS["dogs"], 1), [None] * 15 + ["cats"])
    new = zoo_fit.update(more, Gibbs(40), threads=1)
    again = pt.load(tmp_path / "zoo.ppt").update(more, Gibbs(40), corpus=zoo_fit.corpus, threads=1)
    np.testing.assert_array_equal(new.topic_word(), again.topic_word())
    assert new.vocabulary == [*zoo_fit.vocabulary, "fin", "gill", "reef", "scale"]
    assert new.paths()[:60] == zoo_fit.paths()
    assert new.graph().nodes[new.paths()[-1][-1]]["name"] == "cats"
    fresh = new.top_words(4)[len(zoo_fit.topic_word()) :]
    assert {word for words in fresh for word in words} >= {"gill", "fin", "scale", "reef"}
    assert all(path[-1] >= len(zoo_fit.topic_word()) for path in new.paths()[60:75])
    assert len(new.update(["gill fin"], Gibbs(2)).paths()) == 77


@pytest.mark.parametrize(
    ("model", "engine"),
    [
        (GraphLDA(taxonomy=TREE), Gibbs(8, chains=2)),
        (GraphLDA([2, 3], levels="dirichlet", paths=2, anchor="root", skip=True), Gibbs(8, start="random")),
        (GraphLDA(2, taxonomy=TREE, levels="dirichlet", paths=2), SVI(2)),
        (GraphLDA(2, paths=2), SVI(2)),
        (HLDA(3), Gibbs(8)),
        (HPAM([3, 2]), Gibbs(8)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_fit_is_repeatable_and_survives_saving(zoo, model, engine, tmp_path):
    fit, again = (pt.fit(model, zoo, engine, seed=1, threads=threads) for threads in (1, 2))
    fit.save(tmp_path / "a.ppt")
    for other in (again, pt.load(tmp_path / "a.ppt"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(other.transform(zoo[::9])[::-1], fit.transform(zoo[::9][::-1]), atol=1e-6)
        assert nx.utils.graphs_equal(other.graph(), fit.graph()) or other is again
    nx.write_graphml(fit.graph(), tmp_path / "a.graphml")
    assert nx.read_graphml(tmp_path / "a.graphml").nodes["0"]["words"].split() == fit.top_words()[0]
    assert np.isfinite([pt.perplexity(fit, zoo, inference="own"), pt.empirical_likelihood(fit, zoo, draws=10)]).all()


@names
@settings(max_examples=8)
@given(st.lists(st.lists(st.sampled_from([0, 0, 1, 2, 300]), min_size=3, max_size=3), min_size=1, max_size=4))
def test_any_tiny_corpus_gives_normalised_rows(name, counts):
    corpus = pt.Corpus.from_counts([[1, 0, 0], *counts][-len(counts) - (not np.any(counts)) :], list("abc"))
    fit = pt.fit(name, corpus, Gibbs(4), num_topics=2, threads=1)
    for rows in (fit.topic_word(), fit.transform(corpus), fit.transform(["", "zebra", "a"])):
        assert (rows >= 0).all() and rows.sum(1) == pytest.approx(1)
    assert np.isfinite(fit.trace["log_joint"]).all()


@names
def test_huge_counts_are_read_but_not_fitted(name, zoo):
    huge = pt.Corpus.from_counts([[2**31 - 1, 5]], ["fur", "saw"])
    assert pt.fit(name, zoo, Gibbs(2), num_topics=2).transform(huge).sum() == pytest.approx(1)
    with pytest.raises(pt.InputError, match="'fur' has 2,147,483,647"):
        pt.fit(name, huge)


@settings(max_examples=15)
@given(
    st.integers(1, 40),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from([1e-6, 1, 1e6]),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_sweeps_keep_the_counts_and_transitions_right(width, paths, skip, alpha, beta):
    model = GraphLDA(width, paths=paths, skip=skip, alpha=alpha, beta=beta, eta=alpha)
    chain = placed(model, [(0, 0, 1, 2), (), (1, 1, 1), (2,)] * 3)
    chain.run(sampler.moves_for(model), 30)
    s, feasible = chain.state, chain.slots.feasible()
    for t in np.flatnonzero(s.visits):
        targets = [-1 if target == len(feasible) else target for target in np.flatnonzero(feasible[t])]
        assert sum(sticks.transition(s, t, target) for target in targets) == pytest.approx(1)
    kept = s.counts.copy(), s.sizes.copy(), s.visits.copy(), s.level_counts.copy(), s.edges(), chain.log_joint()
    chain.load(s.path.copy(), s.cells[:-1].copy(), kept[4][0])
    np.testing.assert_equal((s.counts, s.sizes, s.visits, s.level_counts, s.edges(), chain.log_joint()), kept)


def test_chosen_moves_run_and_report_their_acceptance(zoo, zoo_fit):
    rates = {name.removeprefix("accept_"): rate for name, rate in zoo_fit.trace.items() if "accept" in name}
    groups = {"split", "merge", "reroute"}
    assert set(rates) == {"path_and_levels", "tau", "stick_order", "alpha", "beta", "eta", "width"} | groups
    assert 0 < rates["tau"][0, -1] < 1
    trace = pt.fit("graphlda", zoo, Gibbs(12, moves=["levels", "tau"]), num_topics=2).trace
    assert [name for name in trace if "accept" in name] == ["accept_tau"]
    assert np.ptp(trace["eta"]) == np.ptp(trace["nodes"]) == 0 < np.ptp(trace["log_joint"])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda c: GraphLDA(taxonomy=[*TREE, ("cats", "all")]), "all -> animals -> cats -> all"),
        (lambda c: GraphLDA(taxonomy=[*TREE, ("pets", "cats")]), "'all', 'pets'.*rooted_acyclic"),
        (lambda c: pt.fit(GraphLDA(taxonomy=TREE[:3]), c), "label 'dogs'"),
        (lambda c: pt.fit(GraphLDA(taxonomy=TREE), c[:1].with_data(["all > cats"])), "from 'all' to 'cats'"),
        (lambda c: pt.fit(GraphLDA(), c[:1].with_data([("all", "cats")])), "taxonomy"),
        (lambda c: GraphLDA(taxonomy=TREE, depth=1), "2 layers"),
        (lambda c: GraphLDA(frozen=True), "taxonomy"),
        (lambda c: GraphLDA([2, 0]), "num_topics"),
        (lambda c: GraphLDA(gamma=1), "dirichlet"),
        (lambda c: GraphLDA(tau_prior=3), "tau_prior"),
        (lambda c: HPAM([1, 2, 3]), "num_topics"),
        (lambda c: HLDA(alpha=[1, 2]), "alpha"),
        (lambda c: pt.fit("graphlda", c, Gibbs(moves="levels,leap")), "split_merge.*'leap'"),
        (lambda c: pt.fit("lda", c, Gibbs(moves=["levels"])), "no moves"),
        (lambda c: Gibbs(moves=[]), "at least one"),
        (lambda c: pt.fit("hlda", c, SVI(1)), "discrete"),
        (lambda c: pt.fit("hpam", c, Gibbs(1)).paths(), "only GraphLDA and hLDA"),
        (lambda c: pt.fit("hlda", c, Gibbs(1)).merge([1, 2]), "a graph"),
    ],
)
def test_bad_input_is_named(zoo, action, message):
    with pytest.raises(pt.InputError, match=message):
        action(zoo)


@pytest.mark.parametrize("part", ["path", "nodes", "cells", "edges"])
def test_a_saved_state_is_checked_before_a_kernel_sees_it(zoo_fit, part, tmp_path, monkeypatch):
    outline = zoo_fit._outline(0)
    monkeypatch.setattr(pt.Fit, "_outline", lambda *_: outline)  # so that the damage reaches the file
    inferencer = pickle.loads(pickle.dumps(zoo_fit.inferencer))
    (inferencer.saved | inferencer.saved["documents"])[part].flat[1] = 5000
    replace(zoo_fit, inferencer=inferencer).save(tmp_path / "a.ppt", keep_documents=True)
    with pytest.raises(pt.InputError, match="damaged"):
        pt.load(tmp_path / "a.ppt")


def test_the_command_line_fits_updates_and_exports(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open("zoo.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "kind"), *((t, k) for k, words in WORDS.items() for t in texts(words, 8))])
    (tmp_path / "fish.txt").write_text("\n".join(texts("gill fin scale reef", 12)))
    (tmp_path / "raw.tsv").write_text("\n".join(map("\t".join, [*TREE, ("cats", "all"), ("pets", "cats")])))

    def run(command, code=0):
        assert main(command.split()) == code
        return capsys.readouterr()[bool(code)]

    fit = "fit zoo.csv --model graphlda --label kind --sweeps 12 --quiet --out a --set taxonomy="
    assert "cycle" in run(fit + "raw.tsv", 2)
    run("cut-graph raw.tsv --root all --out tree.tsv")
    run(fit + "tree.tsv")
    assert "[cats] (8)" in run("graph a --out a/graph.graphml")
    assert (
        "gill"
        in run("update a fish.txt --trained-on zoo.csv --keep-documents --out b --sweeps 20 --quiet").split(
            "New edges"
        )[0]
    )
    assert len(nx.read_graphml("b/graph.graphml")) > len(nx.read_graphml("a/graph.graphml"))
    old, new = (
        [line.split(",")[-1] for line in run(c).splitlines()] for c in ("paths a --trained-on zoo.csv", "paths b")
    )
    assert new[: len(old)] == old
    assert len(run("paths b fish.txt").splitlines()) == 13
    assert -4 < float(run("likelihood b fish.txt --method left-to-right --samples 1")) < -1
