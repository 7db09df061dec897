import csv
import io
import subprocess
import sys

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics.cli import main

THEMES = {"pets": "cat dog leash collar kitten puppy", "food": "rice bean soup bread onion garlic"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("cli"), np.random.default_rng(0)
    rows = [(f"{i:03}", " ".join(rng.choice(THEMES[name].split(), 12)), name) for i, name in enumerate([*THEMES] * 20)]
    with open(folder / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "text", "theme"), *rows, ("=1+1", "the", "")])
    assert main(["fit", str(folder / "in.csv"), "--topics", "2", "--out", str(folder / "out"), "--quiet"]) == 0
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    return lambda command: (main(command.split()), *capsys.readouterr())


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fit_writes_the_model_the_topics_and_a_row_for_each_document(folder):
    topics, documents = (table((folder / "out" / name).read_text()) for name in ("topics.csv", "documents.csv"))
    assert {frozenset(row["words"].split()[:6]) for row in topics} == {frozenset(t.split()) for t in THEMES.values()}
    assert [row["id"] for row in documents] == [*(f"{i:03}" for i in range(40)), "'=1+1"]
    assert [row["empty"] for row in documents] == ["False"] * 40 + ["True"]
    expected = pt.load(folder / "out" / "model.ppt").transform(pt.Corpus.read(folder / "in.csv"))
    np.testing.assert_allclose([[float(row["topic_0"]), float(row["topic_1"])] for row in documents], expected, 1e-6)


def test_topics_transform_and_evaluate(run, folder):
    assert [len(line.split()) for line in run("topics out --words 3")[1].splitlines()] == [4, 4]
    assert table(run("transform out/model.ppt in.csv")[1]) == table((folder / "out" / "documents.csv").read_text())
    scores = dict(line.rsplit(maxsplit=1) for line in run("evaluate out in.csv --label theme")[1].splitlines())
    assert float(scores["perplexity"]) == pytest.approx(6, rel=0.1)
    assert scores["clustering nmi"] == scores["classification accuracy"] == "1.000"


@pytest.mark.parametrize(("label", "score", "value"), [("theme", "accuracy", 1), ("size", "rmse", 0)])
def test_evaluate_scores_a_supervised_models_predictions(run, folder, label, score, value):
    rows = [f"{THEMES[name]},{name},{2 * (i % 2) + i / 400}" for i, name in enumerate([*THEMES] * 20)]
    (folder / "sizes.csv").write_text("\n".join(["text,theme,size", *rows]))
    assert run(f"fit sizes.csv --model slda --topics 2 --sweeps 20 --label {label} --out {label}")[0] == 0
    scores = dict(
        line.rsplit(maxsplit=1) for line in run(f"evaluate {label} sizes.csv --label {label}")[1].splitlines()
    )
    assert float(scores[f"prediction {score}"]) == pytest.approx(value, abs=0.3)
    assert ("clustering nmi" in scores) == (label == "theme")


def test_settings_reach_the_model_the_engine_and_the_corpus(run, folder):
    (folder / "stops.txt").write_text("cat\nDog\n")
    options = "--engine svi --epochs 2 --set eta=0.5 --set batch-size=7 --stop-words stops.txt --min-df 0.1 --seed 4"
    assert run(f"fit in.csv --topics 3 --out svi {options}")[0] == 0
    fit = pt.load(folder / "svi" / "model.ppt")
    assert (fit.model.eta, fit.run.settings["batch_size"], fit.run.steps, fit.run.seed) == (0.5, 7, 2, 4)
    assert len(fit.vocabulary) == 10


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv --out x", "does not exist"),
        ("fit in.csv", "--out"),
        ("fit in.csv --out out", "--overwrite"),
        ("fit in.csv --out in.csv/x", "cannot be written"),
        ("fit in.csv --out x --text body", "'id', 'text', 'theme'"),
        ("fit in.csv --out x --model ldaa", "lda"),
        ("fit in.csv --out x --topics many", "num_topics"),
        ("fit in.csv --out x --epochs 3", "does not apply to Gibbs"),
        ("fit in.csv --out x --set colour=red", "no setting 'colour'"),
        ("fit in.csv --out x --encoding klingon", "klingon"),
        ("fit in.csv --out x --seed q", "--seed"),
        ("topics in.csv", "not a saved"),
        ("topics out --layer 1", "layer"),
        ("transform out in.csv --out in.csv", "--overwrite"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_mistake_gets_one_line(run, folder, command, message):
    code, out, error = run(command)
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not (folder / "x").exists()


def test_help_imports_nothing_heavy():
    heavy = "{'torch', 'numba', 'numpy', 'pandas'}"
    code = f"import sys; from ppl_topics.cli import main; main(['--help']); assert not {heavy} & sys.modules.keys()"
    assert (
        "transform" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    )


def test_the_demo_prints_recognisable_topics(run):
    code, out, error = run("demo --quiet --threads 1")
    topics = [set(line.split()) for line in out.splitlines()]
    assert (code, len(topics)) == (0, 24)
    assert "American Presidency Project" in error
    assert all(any(pair <= topic for topic in topics) for pair in ({"gold", "silver"}, {"indian", "tribes"}))
