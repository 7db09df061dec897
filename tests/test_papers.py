"""What the papers' tables rest on: which tokens a fit sees, what is taken from disk, and how claims are counted."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import ppl_topics as pt
from benchmarks import gpu
from benchmarks.papers import runs, store, tables, topicnet
from benchmarks.papers.runs import Experiment, Protocol
from ppl_topics.evaluation import held_out


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    corpora = pt.simulate(pt.models.LDA(3, 0.1, 0.1), 60, 30, 40)[0].split()
    monkeypatch.setattr(store, "FOLDER", tmp_path)
    monkeypatch.setattr(runs, "_corpora", lambda *_: corpora)
    return Experiment(Protocol(seeds=1, sweeps=4), "simulated", 40, (3,), completion=True)


def test_perplexity_scores_exactly_the_tokens_that_the_fit_has_not_seen(experiment, monkeypatch):
    fit, scored, shared = experiment.fit("lda", 1, 0), [], held_out.shared_log_probs
    monkeypatch.setattr(held_out, "shared_log_probs", lambda *given: scored.append(given[2]) or shared(*given))
    topicnet.perplexities(fit, *experiment.corpora)
    assert scored[0].nnz
    assert (fit.corpus.counts + scored[0] != experiment.corpora[0].counts).nnz == 0


def test_only_missing_fits_are_run(experiment, capsys):
    def run(**changes):
        scores = replace(experiment, protocol=replace(experiment.protocol, **changes)).scores(
            topicnet.qualities, "lda", 1
        )
        return scores.tolist(), capsys.readouterr().err.count("seed")

    first, fits = run()
    assert fits == 1
    assert run() == (first, 0)
    scores, fits = run(seeds=3)
    assert (scores[:1], len(scores), fits) == (first, 3, 2)
    assert run(sweeps=6)[1] == 1


def test_narrowing_keeps_the_depth_and_never_widens():
    assert Protocol(widest=56).narrowed((560, 325, 83, 12, 2)) == (56, 32, 8, 8, 2)
    assert Protocol(widest=1000).narrowed(topicnet.WIDTHS) == Protocol().narrowed(topicnet.WIDTHS) == topicnet.WIDTHS


def test_a_table_sets_scores_beside_the_published_ones(capsys):
    ours = {"a": np.array([[1.0, 5], [3, 5]]), "b": np.array([[4.0, 5], [4, 5]])}
    tables.comparison(["", "x", "y"], ours, {"a": [9.5], "b": [7]}, [".1f", ".0f"])
    tables.claims({"b wins": [("b", "a")]}, {name: values.mean(0) for name, values in ours.items()}, {"a": 9.5, "b": 7})
    lines = capsys.readouterr().out.splitlines()
    assert "| a | 2.0 ± 1.4 (9.5) | 5 ± 0 |" in lines
    assert "| Rank correlation with the paper | -1.00 |  |" in lines
    assert "| b wins | 1 of 2 | 0 of 1 |" in lines  # a tie is no win


def test_the_gpu_benchmark_runs_on_the_stand_in_and_judges_nothing(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["gpu", "--stand-in", "--only", "fit"])
    gpu.main()
    shown = capsys.readouterr().out
    assert "not a GPU" in shown and "simulated" in shown and "2 of 2 epochs" in shown
    assert "| met" not in shown and "MISSED" not in shown


def test_the_gpu_benchmark_measures_nothing_without_one(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("sys.argv", ["gpu"])
    with pytest.raises(SystemExit, match="needs a GPU"):
        gpu.main()
    assert not capsys.readouterr().out
