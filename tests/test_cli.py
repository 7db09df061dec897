import csv
import io
import json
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
        ("fit in.csv --out x --sweeps 3 --set sweeps=4", "both"),
        ("fit in.csv --out x --topics 3 --set num-topics=4", "both"),
        ("fit in.csv --out x --set colour=red", "no setting 'colour'"),
        ("fit in.csv --out x --encoding klingon", "klingon"),
        ("fit in.csv --out x --seed q", "--seed"),
        ("topics in.csv", "not a saved"),
        ("topics out --layer 1", "layer"),
        ("transform out in.csv --out in.csv --overwrite", "is an input"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_mistake_gets_one_line(run, folder, command, message):
    code, out, error = run(command)
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not (folder / "x").exists()


def test_json_gives_the_same_results_with_text_unchanged(run, folder):
    rows = json.loads(run("transform out in.csv --json")[1])
    written = table((folder / "out" / "documents.csv").read_text())
    assert rows[-1]["id"] == "=1+1"
    assert [row["topics"][0] for row in rows] == pytest.approx([float(row["topic_0"]) for row in written], abs=1e-6)
    topics = json.loads(run("topics out --words 3 --json")[1])
    assert [row["words"] for row in topics] == pt.load(folder / "out" / "model.ppt").top_words(3)
    assert json.loads(run("evaluate out in.csv --json")[1])["perplexity"] == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize(("model", "size"), [("lda", 2), ("hpam", 5)])
def test_without_a_number_of_topics_fit_chooses_one_and_says_how(run, folder, model, size):
    code, out, error = run(f"fit in.csv --model {model} --sweeps 8 --out chosen-{model} --json --quiet")
    result = json.loads(out)
    assert (code, len(result["topics"])) == (0, size)
    assert result["choice"].startswith("Chose 2 topics by the held-out perplexity")
    assert result["choice"] in error
    assert "Chose 2 topics" in (folder / f"chosen-{model}" / "report.html").read_text(encoding="utf-8")


def test_text_beyond_ascii_is_marked_for_spreadsheets(run, folder):
    (folder / "names.csv").write_text("name,text,tokens\nZoë,cat dog,5\n", encoding="utf-8")
    assert run("transform out names.csv --out names-out.csv")[0] == 0
    assert (folder / "names-out.csv").read_text(encoding="utf-8").startswith("\ufeffrow,source_row,name,input tokens,")


def test_diagnose_writes_its_tables_and_can_fail_a_script(run, folder):
    code, out, _ = run("diagnose out in.csv --out out --json")
    found = json.loads(out)
    assert (code, found["topics"]["answer"], found["intervals"]["answer"]) == (0, "yes", "cannot tell")
    assert len(table((folder / "out" / "diagnosis-document-intervals.csv").read_text())) == 2 * 41
    options = "--topics 2 --sweeps 16 --set warmup=0 --set thin=1 --set start=random --set alpha=1000"
    assert run(f"fit in.csv {options} --out flat --quiet")[0] == 0
    code, out, _ = run("diagnose flat in.csv --strict --tables")
    assert code == 3
    assert "nearly the same proportions" in out


def test_compare_gives_each_engine_its_own_options(run, folder):
    options = "--engine gibbs,svi --topics 1,2 --sweeps 9 --epochs 3 --seeds 1 --points 2 --threads 1"
    found = json.loads(run(f"compare in.csv {options} --out comparison --json --quiet")[1])
    assert [row["candidate"] for row in found["table"]] == ["K=1 gibbs", "K=1 svi", "K=2 gibbs", "K=2 svi"]
    assert [row["steps"] for row in found["runs"] if row["full"]] == [9, 3, 9, 3]
    assert found["best"].startswith("K=2")
    assert (folder / "comparison" / "comparison.png").read_bytes().startswith(b"\x89PNG")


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
