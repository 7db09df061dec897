"""A saved fit answers without its model, and so without torch, just as it does with it."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import rankdata

import ppl_topics as pt
from ppl_topics.cli import main, options
from ppl_topics.loading import opened
from ppl_topics.results import storage
from ppl_topics.results.ranking import floors, frex_columns
from tests import altering

FIXTURES = Path(__file__).parent / "fixtures"
SCRIPT = """
import json, sys
from ppl_topics.cli import main
for command, unwanted in json.loads(sys.argv[1]):
    assert main(command) == 0
    assert not set(unwanted) & sys.modules.keys(), (command, set(unwanted) & sys.modules.keys())
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Fits of most kinds of inferencer, saved again by this release, and one with seeds and a name."""
    folder = tmp_path_factory.mktemp("saved")
    for name in ("graphlda-2", "labeled-lda-1", "pgbn-gibbs-1", "slda-1", "supanchor-1", "topicnet-1"):
        pt.load(FIXTURES / f"{name}.ppt").save(folder / f"{name}.ppt")
    texts = [" ".join(f"w{i % 3}x{j}" for j in range(i % 7, 30)) for i in range(30)]
    model, engine = pt.models.LDA(3, seed_words={"First": ["w0x9"]}), pt.inference.Gibbs(4, start="random")
    pt.fit(model, pt.Corpus.from_texts(texts, stop_words=[]), engine).named({2: "Last"}).save(folder / "lda.ppt")
    (folder / "new.txt").write_text("\n".join([*texts[:3], "cat dog"]))
    return folder


def test_a_small_fit_with_its_report_imports_none_of_the_slow_packages_that_it_does_not_need(tmp_path):
    (file := tmp_path / "in.txt").write_text("cat dog leash\nrice soup bread\n" * 20)
    steps = [(["fit", str(file), "--out", str(tmp_path / "out")], ["sklearn", "scipy.stats", "formulaic"])]
    done = subprocess.run([sys.executable, "-c", SCRIPT, json.dumps(steps)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_topics_and_transform_import_no_torch_and_print_what_the_whole_fit_does(saved, capsys, monkeypatch):
    heavy, old = ["torch", "pandas", "sklearn", "scipy.stats"], FIXTURES / "lda-gibbs-1.ppt"
    steps = [
        (["topics", str(path), *more], [*heavy, "numba"]) for path in saved.glob("*.ppt") for more in ([], ["--json"])
    ]
    steps += [(["topics", str(saved / "pgbn-gibbs-1.ppt"), "--layer", "1"], heavy)]
    for path in (saved / "lda.ppt", old):
        steps += [
            (["topics", str(path), "--words", "60"], heavy),
            (["transform", str(path), str(saved / "new.txt")], heavy),
        ]
    done = subprocess.run([sys.executable, "-c", SCRIPT, json.dumps(steps)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    monkeypatch.setattr(options, "open_fit", lambda path: replace(opened(path)))
    assert [main(command) for command, _ in steps] == [0] * len(steps)
    assert done.stdout == capsys.readouterr().out
    assert all(name in done.stdout for name in ("First", "Last"))


def test_an_unbuilt_fit_builds_its_model_when_asked_and_pickles(saved):
    fit = pickle.loads(pickle.dumps(pt.load(saved / "lda.ppt")))
    fit.topic_notes()["name"].clear()
    assert fit.topic_notes() == {"name": ["First", "", "Last"]}
    assert (type(fit), type(fit.model), fit.model.num_topics) == (pt.Fit, pt.models.LDA, 3)
    assert fit.model is fit.model


def test_the_outline_does_not_outlive_a_change_to_the_fit(saved):
    fit = pt.load(saved / "lda.ppt")
    other = pt.from_topics(fit.topic_word()[::-1], fit.vocabulary)
    assert replace(fit, inferencer=other.inferencer).top_words() == fit.top_words()[::-1]


def test_a_changed_outline_is_refused_or_usable(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    content, codes = storage.read(saved / "lda.ppt"), set()
    for place in (place for place in altering.places(content) if place[0] == "outline"):
        for variant in altering.variants(altering.part(content, place)):
            storage.write(tmp_path / "a.ppt", altering.altered(content, place, variant))
            try:
                fit = pt.load(tmp_path / "a.ppt")
                codes.add((len(fit.topic_names()), len(fit.frex_words()), len(fit.stability())))
            except pt.InputError:
                codes.add("refused")
    assert codes == {(3, 3, 3), "refused"}


@settings(max_examples=30)
@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.integers(0, 9)), st.integers(1, 12))
def test_frex_equals_a_ranking_of_all_words(counts, count):
    topics = (counts + 0.1) / (counts + 0.1).sum(1, keepdims=True)
    for topic, floor, found in zip(topics, floors(topics), frex_columns(topics, count), strict=True):
        scores = 1 / (1 / rankdata(topic) + 1 / rankdata(topic / topics.sum(0)))
        expected = [word for word in np.argsort(-scores, kind="stable") if topic[word] > floor]
        assert found[found >= 0].tolist() == expected[:count]
