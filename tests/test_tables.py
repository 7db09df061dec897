"""The tables of topics and documents, and the commands that curate and name a folder of results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.cli import main
from tests.test_report import content_of

THEMES = "cats dogs leashes collars kittens", "rice beans soups breads onions", "trains buses tickets stations metros"
NAME = "=Café <b>$5, or $9"


def frame(size=36, seed=0, themes=THEMES):
    rng = np.random.default_rng(seed)
    texts = [" ".join([*rng.choice(themes[i % len(themes)].split(), 10), "thing"]) for i in range(size)]
    return pd.DataFrame({"text": [*texts, "the"], "name": range(size + 1)})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    frame().to_csv(folder / "in.csv", index=False)
    frame(8, 1, ["gills fins reefs scales", THEMES[0]]).to_csv(folder / "new.csv", index=False)
    options = ["--topics", "3", "--sweeps", "20", "--stem", "--language", "en", "--threads", "1", "--quiet"]
    assert main(["fit", str(folder / "in.csv"), "--out", str(folder / "out"), *options]) == 0
    return folder


@pytest.fixture
def run(made, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "copy"))

    def run(command, *more, code=0):
        assert main([*command.split(), *more]) == code
        return capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def fit(made):
    return pt.load(made / "out" / "model.ppt").with_corpus(frame()).named({1: NAME})


def test_the_topics(fit):
    table, proportions = fit.topics(words=5), fit.transform(fit.corpus)
    assert list(table) == ["topic", "name", "share", "words", "frex", "coherence", "stability", "documents"]
    assert table.name[1] == NAME and table.share.tolist() == pytest.approx(pt.viz.prevalence(fit))
    assert {frozenset(words.split(", ")) for words in table.frex} == {frozenset(theme.split()) for theme in THEMES}
    assert table.coherence.tolist() == pytest.approx(pt.coherence(fit, fit.corpus, per_topic=True))
    assert all(len(rows) == 3 and proportions[rows, k].min() > 0.8 for k, rows in enumerate(table.documents))
    bare = fit.without_documents().topics(words=5)
    assert bare.frex.equals(table.frex) and bare[["share", "coherence", "documents"]].isna().all(axis=None)


def test_frex_is_the_harmonic_mean_of_two_ranks():
    """In topic 0 the words rank 4, 3, 2, 1 by probability and 1, 3, 4, 2 by exclusivity: 1.6, 3, 2.67, 1.33."""
    fit = pt.from_topics([[40, 30, 20, 10], [80, 10, 1, 9]], list("wxyz"))
    assert fit.frex_words(4)[0] == list("xywz")


def test_the_documents(fit):
    table, proportions = fit.documents(), fit.transform(fit.corpus)
    np.testing.assert_array_equal(table[["topic_0", f"topic_1: {NAME}", "topic_2"]], proportions)
    assert table.main_topic[:36].tolist() == proportions[:36].argmax(1).tolist() and table.main_topic.isna()[36]
    assert set(table.main_name[table.main_topic == 1]) == {NAME} and table.text.tolist() == frame().text.tolist()
    top = fit.documents(top=3)
    assert top.groupby("topic").row.agg(list).tolist() == fit.topics().documents.tolist()
    assert top.name[3] == NAME and top["input name"].equals(top.row) and top.share[3] == proportions[top.row[3], 1]
    assert fit.without_documents().documents(["soup"]).main_topic[0] == table.main_topic[1]
    with pytest.raises(pt.InputError, match="give them"):
        fit.without_documents().documents()


def test_a_notebook_shows_text_as_text(fit):
    page = fit._repr_html_()
    assert "=Café &lt;b&gt;$5" in page and "<b>" not in page and "33." in page and page.count("<tr") == 4
    assert "share" not in fit.without_documents()._repr_html_()


def test_naming_refreshes_the_folder_and_loses_nothing(run):
    def read():
        tables = (pd.read_csv(f"out/{name}.csv", dtype=str, keep_default_na=False) for name in ("topics", "documents"))
        return *tables, content_of(Path("out/report.html"))

    topics, documents, page = read()
    topics.assign(name=["", "", "Typed"], mine="=1").to_csv("out/topics.csv", index=False)
    run("name out 0=Gone", f"1={NAME}")
    assert "report.html" in run("name out 0=").err
    new_topics, new_documents, new_page = read()
    assert new_topics.equals(topics.assign(name=["", f"'{NAME}", "Typed"], mine="=1"))
    assert [topic["name"] for topic in new_page["topics"]] == ["", NAME, ""]
    assert new_page["examples"] == page["examples"] != [] and new_page["topics"][1]["share"] > 0.3
    expected = documents.rename(columns={"topic_1": f"topic_1: {NAME}"})
    assert new_documents.equals(
        expected.assign(main_name=documents.main_name.mask(documents.main_topic == "1", f"'{NAME}"))
    )
    assert run("transform out in.csv").out.splitlines() == Path("out/documents.csv").read_text("utf-8-sig").splitlines()
    Path("names.csv").write_text("topic,name,removed\n1,,yes\n0,,\n")
    run("name out out/topics.csv names.csv")
    assert pt.load("out/model.ppt").names == {(0, 2): "Typed"} and read()[0].name.tolist() == ["", "", "Typed"]


def test_naming_leaves_the_files_of_another_fit(run, fit):
    before = {path: path.read_bytes() for path in Path("out").glob("*.[ch]*")}
    pt.from_topics(fit.topic_word()[[1, 2, 0]], fit.vocabulary).save("out/model.ppt")
    assert "unchanged" in run("name out 0=Other").err
    assert {path: path.read_bytes() for path in before} == before and len(before) == 3


def test_the_commands_in_turn(run):
    quick, old = "--threads 1 --quiet", "--trained-on in.csv"
    run("name out 0=A 1=B 2=C")
    assert "--trained-on" in run("merge out 0 2 --out a", code=2).err
    assert "not the documents" in run("drop out 0 --trained-on new.csv --out a", code=2).err
    assert "does not apply to Gibbs" in run(f"drop out 0 {old} --epochs 2 --out a", code=2).err
    assert "Merged topics 0 and 2 into topic 0." in run(f"merge out 0 C {old} --out a {quick}").err
    found = json.loads(run(f"update a new.csv {old} --new-topics 1 --out b --json {quick}").out)["topics"]
    assert [topic["name"] for topic in found] == ["A + C", "B", ""] and "gills" in found[2]["words"][:4]
    assert len(pd.read_csv("b/documents.csv")) == 46
    run(f"refit b in.csv new.csv --more-stop-words things --min-length 5 --out c --no-excerpts {quick}")
    last = pt.load("c/model.ppt")
    assert last.preprocessor.stem and "thing" not in last.vocabulary and min(map(len, last.vocabulary)) == 5
    run(f"split c 0 {old} --trained-on new.csv --sweeps 8 --out d {quick}")
    assert [step.action for step in pt.load("d/model.ppt").history] == ["merge", "update", "refit", "split"]
    assert [row["other"] for row in json.loads(run("match a c --json").out)] == [0, 1]


def test_the_commands_find_the_labels_and_share_out_a_file_of_embeddings(run):
    quick = "--sweeps 4 --threads 1 --quiet"
    frame().assign(kind=[*"ab" * 18, "a"]).to_csv("kinds.csv", index=False)
    run(f"fit kinds.csv --model slda --label kind --topics 2 --out s {quick}")
    assert "count as unlabelled" in run(f"update s new.csv --trained-on kinds.csv --out t {quick}").err
    rows = np.random.default_rng(0).normal(size=(46, 4))
    np.save("old.npy", rows[:37]), np.save("all.npy", rows)
    run(f"fit in.csv --model contextual --embeddings old.npy --topics 2 --out a {quick}")
    update = f"update a new.csv --trained-on in.csv --out b {quick} --embeddings"
    assert "each of 46 documents" in run(update, "old.npy", code=2).err
    assert "no embeddings" not in run(update, "all.npy").err
