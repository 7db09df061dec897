"""The consensus start, and the stability that a fit carries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cut_tree, linkage

import ppl_topics as pt
from ppl_topics.inference import Consensus, Gibbs, Stepper
from ppl_topics.inference.runtime.control import RunControl
from ppl_topics.inference.starts import consensus
from ppl_topics.inference.starts.grouping import ward
from ppl_topics.results.alignment import matched_similarities

WORDS = [f"w{i}" for i in range(300)]
QUICK = Consensus(runs=4, sweeps=2)


def planted(size, documents=400, seed=0):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(len(WORDS), 0.05 if size > 1 else 1), size)
    counts = rng.multinomial(30, rng.dirichlet(np.full(size, 0.1), documents) @ topics)
    return pt.Corpus.from_counts(counts, WORDS), topics


def fitted(corpus, size, engine=None, **options):
    return pt.fit("lda", corpus, engine, num_topics=size, **{"threads": 1} | options)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 12))
def test_a_weight_in_wards_method_is_so_many_copies_of_a_point(seed, count):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(12, 3)), rng.integers(1, 5, 12)
    theirs = cut_tree(linkage(np.repeat(points, weights, 0), "ward"), count)[np.cumsum(weights) - 1, 0]
    ours = ward(points @ points.T, weights, count)
    assert np.array_equal(ours[:, None] == ours, theirs[:, None] == theirs)


def test_a_consensus_finds_every_planted_topic_from_any_seed():
    corpus, topics = planted(20, 700)
    for seed in range(3):
        first = Stepper(pt.models.LDA(20), corpus, seed=seed).step(5).fit()
        assert matched_similarities(topics, first.topic_word()).min() > 0.8


@pytest.mark.parametrize("engine", [Gibbs(), Gibbs(chains=2, start="warm")], ids=["replicas", "chains"])
def test_planted_topics_are_stable_and_spurious_ones_are_not(engine):
    corpus, topics = planted(5)
    fit = fitted(corpus, 8, engine)
    real = matched_similarities(fit.topic_word(), topics) > 0
    assert fit.stability()[real].min() > 0.9 > 0.5 > fit.stability()[~real].max()
    assert fitted(planted(1)[0], 4, engine).stability().max() < 0.7  # accidents of the words do recur a little


def test_only_independent_searches_count_as_evidence():
    corpus = planted(3, 60)[0]
    for engine in Gibbs(), Gibbs(8, chains=2, start="anchors"):
        assert np.isnan(fitted(corpus, 3, engine).stability()).all()
    fit = fitted(corpus, 6, Gibbs(8, chains=2))
    assert sorted(pt.extend(fit, 4, restart=True).stability()) == sorted(fit.stability())


def test_each_chain_has_runs_of_its_own():
    chains = fitted(planted(3, 60)[0], 6, Gibbs(1, chains=2, start=QUICK)).ending.state["chains"]
    assert not np.array_equal(*(chain["replicas"][0][0] for chain in chains))


def test_short_runs_and_seeded_topics_keep_the_warm_start():
    corpus = planted(3)[0]
    assert [fitted(corpus, 3, Gibbs(n)).run.start for n in (8, 150)] == ["clusters", "consensus"]
    assert fitted(corpus, 3, seed_words=[["w1"]]).run.start == "clusters"
    with pytest.raises(pt.InputError, match="seed words"):
        fitted(corpus, 3, Gibbs(start="consensus"), seed_words=[["w1"]])


def test_stability_survives_threads_a_checkpoint_and_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(consensus, "_MOST_TOKENS", 1000)
    corpus, engine = planted(3, 60)[0], Gibbs(12, start=QUICK)
    whole, pause = fitted(corpus, 3, engine, threads=2), RunControl.pause

    def stopping(control, state, schedule, done):
        control.stopping = done >= 4
        return pause(control, state, schedule, done)

    with monkeypatch.context() as patch, pytest.raises(pt.Interrupted):
        patch.setattr(RunControl, "pause", stopping)
        fitted(corpus, 3, engine, checkpoint=tmp_path / "checkpoint")
    fitted(corpus, 3, engine, checkpoint=tmp_path / "checkpoint").save(tmp_path / "model")
    assert np.isfinite(whole.stability()).all()
    assert np.array_equal(pt.load(tmp_path / "model").stability(), whole.stability())


@pytest.mark.parametrize("counts", [[[1, 0]], [[3, 1], [0, 0], [3, 1]], [[0, 5, 0]] * 30, np.eye(4, dtype=int)])
def test_a_consensus_takes_corpora_with_fewer_documents_or_words_than_topics(counts):
    fit = fitted(pt.Corpus.from_counts(np.array(counts), WORDS[: len(counts[0])]), 5, Gibbs(2, start=QUICK))
    assert np.allclose(fit.topic_word().sum(1), 1) and ((fit.stability() >= 0) & (fit.stability() <= 1)).all()
