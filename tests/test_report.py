"""The numbers behind the report, what its file holds, and its commands."""

import html
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics import viz
from ppl_topics.cli import main
from ppl_topics.errors import InputWarning
from ppl_topics.viz import disk, estimates, examples, layout, words
from ppl_topics.viz.content import shortened
from ppl_topics.viz.refreshing import refresh_report
from tests.report_data import SAVED, content_of, hyperbolic, survey, with_documents


@pytest.fixture(scope="module")
def fit():
    return survey()


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 8))
def test_words_rank_as_the_formula_says(seed, size, count):
    rng = np.random.default_rng(seed)
    topics, weights = rng.dirichlet(np.full(size, 0.5), 3), np.linspace(0, 1, 11)
    marginal = words.overall(topics, rng.dirichlet(np.ones(3)))
    for topic, ranking in zip(topics, words.ranked(topics, marginal, weights, count), strict=True):
        for weight, found in zip(weights, ranking, strict=True):
            relevance = weight * np.log(topic) + (1 - weight) * np.log(topic / marginal)
            assert relevance[found] == pytest.approx(np.sort(relevance)[::-1][:count])


def test_words_that_a_topic_has_only_from_its_prior_are_not_listed():
    weights = np.full((3, 50), 0.01)
    weights[0, 40:42], weights[1, :30] = [5, 3], np.arange(1, 31)
    table = viz.relevant_words(pt.from_topics(weights, [f"w{i}" for i in range(50)]), 4, relevance=1)
    assert table.groupby("topic").word.agg(list).to_dict() == {0: ["w40", "w41"], 1: ["w29", "w28", "w27", "w26"]}


def test_prevalence_by_a_column_is_the_mean_weighted_by_length(fit):
    theta, lengths, name = fit.transform(fit.corpus), fit.corpus.lengths, next(iter(fit.corpus.columns))
    with pytest.warns(InputWarning, match="no draws"):
        table = viz.prevalence_by(fit, name.upper())
    for group, rows in table.groupby("group"):
        inside = fit.corpus.columns[name] == group
        own = np.eye(3)[theta[inside].argmax(1)]  # each document is of one topic
        assert rows.prevalence.tolist() == pytest.approx(np.average(own, 0, lengths[inside]), abs=1e-3)
        assert rows.topic.tolist() == [0, 1, 2] and set(rows.documents) == {inside.sum()}
    assert table.group.nunique() == 3
    assert viz.prevalence(fit) == pytest.approx(np.average(theta, 0, lengths))


def test_a_passage_is_where_the_topic_is():
    text = "Nothing here. " * 80 + "The team won the match, with a late goal. " + "Nothing here. " * 80
    found = examples.passage(text, {"team", "match,", "goal."}.__contains__, 60)
    assert "team won the match, with a late goal." in found and found[0] == found[-1] == "…" and len(found) <= 64
    assert examples.passage("字" * 500, str.isdigit, 60) == "字" * 60 + "\xa0…"


@pytest.mark.parametrize(
    ("geometry", "dimension"), [("poincare", 6), ("lorentz", 2), (pt.models.Lorentz(1.0), 5), ("poincare", 1)], ids=str
)
def test_the_disk_keeps_the_models_distances_from_the_origin(geometry, dimension):
    fit = hyperbolic(geometry, dimension)
    (vocabulary, layers), drawn = viz.embeddings(fit), viz.poincare_disk(fit)
    trained = fit.inferencer.variational.model.embeddings
    with torch.no_grad():
        own = trained.geometry.divergence(trained.layers[0], trained.layers[1]).numpy()
    assert disk.distances(vocabulary, layers[0]) / trained.geometry.curvature**0.5 == pytest.approx(own, abs=5e-3)
    for points, ball in zip(drawn.topics, layers, strict=True):
        assert np.linalg.norm(points, axis=1) == pytest.approx(np.linalg.norm(ball, axis=1))
    assert len(drawn.lines) == 5 and (dimension > 2 or drawn.agreement == pytest.approx(1))


def test_the_projection_keeps_clusters_together_and_geodesics_are_shortest():
    rng = np.random.default_rng(0)
    cluster = rng.permutation(40) % 4
    angles = disk._topic_angles(rng.normal(size=(4, 50))[cluster] + 0.5 * rng.normal(size=(40, 50)))
    around = cluster[np.argsort(angles)]
    assert (around != np.roll(around, 1)).sum() == 4
    line = disk.geodesic(np.array([0.7, 0.1]), np.array([-0.2, 0.8]))
    between = disk.distances(line, line)
    assert np.diag(between, 1).sum() == pytest.approx(between[0, -1]) and line[-1] == pytest.approx([-0.2, 0.8])


def test_effects_have_intervals_from_the_chain_that_gave_them(planted):
    corpus = planted[0][:150].with_data(np.arange(150) % 2)
    fit = pt.fit("slda", corpus, pt.inference.Gibbs(60, chains=2, thin=1), num_topics=3, threads=1)
    found = estimates.effects(fit)
    assert found.outcomes == ["0", "1"] and found.values == pytest.approx(np.array([-fit.effects(), fit.effects()]))
    assert (found.interval[0] < found.values).all() and (found.values < found.interval[1]).all()
    swapped = replace(fit, trace=fit.trace | {"coefficients": fit.trace["coefficients"][:, :, ::-1]})
    assert estimates.effects(swapped).interval is None


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
def test_every_kind_of_fit_keeps_its_numbering(saved, tmp_path):
    fit = pt.load(saved)
    corpus, layers = with_documents(fit)
    content = content_of(pt.report(fit, tmp_path / "r.html", corpus, proportions=layers, diagnostics=False))
    for topic in content["topics"]:
        layer, number = topic["layer"], topic["number"]
        shown = [content["vocabulary"][word] for word in topic["words"][:3]]
        assert shown == fit.top_words(3, layer)[number][: len(shown)]
        assert topic["share"] == pytest.approx(np.average(layers[layer][:, number], 0, corpus.lengths), 1e-3)
    assert ("effects" in content) == ("coefficients" in fit.parameters)
    assert ("graph" in content) == saved.name.startswith(("graphlda", "hlda", "hpam", "pgbn", "whai", "hyperminer"))
    if "graph" in content:
        drawn = layout.layout(fit)
        assert len(set(drawn.places.values())) == len(content["topics"])
        assert len(drawn.edges) == len(fit.graph().edges)
        assert all(drawn.places[edge.parent][0] < drawn.places[edge.child][0] for edge in drawn.edges)


def test_a_report_reveals_only_what_it_says(fit, tmp_path):
    boss = np.array(["sales"] * 60 + ["support"] * 58 + ["Managing Director"] * 2, object)
    fit = replace(fit, corpus=replace(fit.corpus, columns=fit.corpus.columns | {"role": boss}))

    def page(**options):
        return pt.report(fit, tmp_path / "r.html", **options).read_text("utf-8")

    default = page()
    assert "Confidential" in default and "holds excerpts" in default and "support" in default
    assert "@example.org" not in default and "Managing Director" not in default
    assert "@example.org" in page(cite="email") and "Managing Director" in page(by="role")
    signed = replace(fit.corpus, texts=fit.corpus.texts + " Yours, ann@example.org")
    assert "@example.org" not in page(corpus=signed) and "Yours, [e-mail]" in page(corpus=signed)
    bare = page(excerpts=False, by=[])
    assert "Confidential" not in bare and "holds excerpts" not in bare and '"support"' not in bare


def test_the_page_has_the_diagnosis(planted_fit, tmp_path):
    path, found = pt.report(planted_fit, tmp_path / "r.html"), pt.diagnose(planted_fit, brief=True)
    assert found.findings and all(finding.text in html.unescape(path.read_text("utf-8")) for finding in found.findings)
    for each in pt.diagnose(planted_fit).answers:
        assert f"{each.question} {each.answer.capitalize()}." in path.read_text("utf-8")
    content = content_of(path)
    assert [table["title"] for table in content["tables"]] == list(found.tables)
    assert content["trace"]["values"][0] == pytest.approx(planted_fit.trace["log_joint"][0])


def test_the_page_tells_what_was_done_to_the_topics(planted_fit, tmp_path):
    merged = planted_fit.merge([0, 1])
    page = html.unescape(pt.report(merged, tmp_path / "r.html", by=[], diagnostics=False).read_text("utf-8"))
    assert f'<li dir="auto">{merged.history[0]}</li>' in page


def test_excerpts_mark_the_words_that_stems_stand_for(tmp_path):
    corpus = pt.Corpus.from_texts(["The rooms (Cleaned daily) were cleaning-free."], stem=True)
    fit = replace(pt.from_topics([[1, 1]], ["room", "clean"]), preprocessor=corpus.preprocessor)
    ((example,),) = content_of(pt.report(fit, tmp_path / "r.html", corpus))["examples"]
    assert example["text"] == ["The ", "rooms", " (", "Cleaned", " daily) were cleaning-free."]


def test_a_stemmed_fit_shows_whole_words_also_when_loaded(tmp_path):
    texts = ["Services, service and a family service.", "Families like the services of a service family."] * 2
    corpus = pt.Corpus.from_texts(texts, stem=True)
    bare = replace(pt.from_topics([[2, 1]], ["servic", "famili"]), preprocessor=corpus.preprocessor)
    fit = replace(bare, corpus=bare.prepare(corpus))
    fit.save(tmp_path / "model.ppt")
    for each, documents in [(fit, None), (pt.load(tmp_path / "model.ppt"), None), (bare, texts)]:
        content = content_of(pt.report(each, tmp_path / "r.html", documents, diagnostics=False))
        assert content["vocabulary"] == ["service", "family"] and content["topics"][0]["fallback"] == "service family"
        assert content["forms"] == [["servic", "services"], ["famili", "families"]]
    assert viz.relevant_words(fit).word.tolist() == ["service", "family"]


def test_names_that_are_cut_still_differ():
    paths = [f"Science/Chemistry/Chemical {each}" for each in ("elements", "compounds")]
    assert shortened(paths, 22) == ["…/Chemical elements", "…/Chemical compounds"]
    assert shortened(["Food/drink at the hotel's bar"], 12) == ["Food/drink …"]
    assert shortened([f"The hotel's rooms, {each}" for each in ("good", "bad")], 14) == [
        "The …oms, good",
        "The …ooms, bad",
    ]


def test_a_document_with_next_to_none_of_a_topic_is_no_example(fit, tmp_path):
    theta = fit.transform(fit.corpus)
    theta[:, 0] = 0.004 * (np.arange(120) % 2)
    theta[:, 2] = 1 - theta[:, :2].sum(1).clip(max=1)
    found = content_of(pt.report(fit, tmp_path / "r.html", proportions=theta, diagnostics=False))["examples"]
    assert found[0] == [] and len(found[1]) == 4


def test_refreshing_changes_the_names_alone(fit, tmp_path):
    options = {"by": "when", "cite": "email", "diagnostics": False}
    path, named = pt.report(fit.named({0: "Old", 1: "Gone"}), tmp_path / "r.html", **options), {0: "<New>", 1: ""}
    renamed = fit.named({0: "Old", 1: "Gone"}).named(named)
    assert refresh_report(renamed.without_documents(), path)
    expected = pt.report(renamed, tmp_path / "new.html", **options)
    assert path.read_text("utf-8").replace(',"removed":false', "") == expected.read_text("utf-8")
    assert not refresh_report(pt.from_topics([[1, 2]], ["a", "b"]), path) and not refresh_report(fit, tmp_path / "no")


def test_examples_are_of_their_topic(fit, tmp_path):
    few = fit.corpus[:8]  # some topic has fewer documents than there is room for
    content, theta = content_of(pt.report(fit, tmp_path / "r.html", few)), fit.transform(few)
    for topic, found in enumerate(content["examples"]):
        assert found and all(theta[example["row"]].argmax() == topic for example in found)
        assert all(example["text"][0].startswith(f"Confidential{example['row']} ") for example in found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "wen"}, "no single column 'wen'; they have .*'when'"),
        ({"by": {"x": [1, 2]}}, "120 documents but 2"),
        ({"proportions": np.ones((120, 4))}, r"shape \(120, 3\)"),
        ({"proportions": np.full((120, 3), np.nan)}, "sum to 1"),
        ({"corpus": ["nothing known"]}, "vocabulary"),
        ({"choice": "ten"}, "a table and a sentence"),
    ],
    ids=["column", "values", "shape", "nan", "words", "choice"],
)
def test_a_mistake_leaves_the_old_report(fit, tmp_path, options, message):
    (path := tmp_path / "r.html").write_text("old")
    with pytest.raises(pt.InputError, match=message):
        pt.report(fit, path, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_one_topic_of_one_word_in_one_document(tmp_path):
    content = content_of(pt.report(pt.from_topics([[1.0]], ["word"]), tmp_path / "r.html", ["word \ud800"]))
    assert content["topics"][0]["share"] == 1 and content["examples"][0][0]["text"] == ["", "word", " ?"]


def test_names_come_from_a_table_as_a_spreadsheet_saves_it(fit, tmp_path):
    path = tmp_path / "names.csv"
    path.write_text("\ufeff Topic ;NAME\r\n0;Sport\r\n;\r\n1;'=Law\r\n2;\r\n", "utf-8")
    assert viz.read_names(fit.named({2: "Old"}), path).names == {(0, 0): "Sport", (0, 1): "=Law", (0, 2): "Old"}
    for text, message in [
        ("topic,name,words\n0,Law,vote law\n", "another fit"),
        ("topic,name\n3,Law\n", "does not have"),
        ("topic,name\n0,A\n0,B\n", "two names"),
        ("topic,title\n0,A\n", "needs the columns"),
    ]:
        path.write_text(text)
        with pytest.raises(pt.InputError, match=message):
            viz.read_names(fit, path)


def test_the_commands(fit, tmp_path, capsys):
    def run(command, *arguments, code=0):
        assert main([command, str(tmp_path), *map(str, arguments)]) == code

    fit.save(tmp_path / "model.ppt")
    (documents := tmp_path / "new.csv").write_text("text,town\n" + "goal team,York\nvote law,Bath\n" * 6)
    page = tmp_path / "report.html"
    run("name", "0=Sport", "1=a=b")
    run("report")
    assert [topic["name"] for topic in content_of(page)["topics"]] == ["Sport", "a=b", ""]
    assert content_of(page)["examples"] == []
    for arguments, message in [
        (["report", documents], "--overwrite"),
        (["report", documents, "--overwrite", "--out", documents], "must be an .html file"),
        (["name", "0=Lost", "9=Nowhere"], "from 0 to 2"),
    ]:
        run(*arguments, code=2)
        assert message in capsys.readouterr().err
    run("report", documents, "--overwrite")
    assert "holds excerpts" in capsys.readouterr().err and content_of(page)["topics"][0]["name"] == "Sport"
    assert content_of(page)["columns"][0]["labels"] == ["Bath", "York"]
    run("pyldavis", documents)
    assert '"topic.order": [0, 1, 2]' in (tmp_path / "pyldavis.html").read_text()


def test_a_report_needs_no_matplotlib(tmp_path):
    code = "import sys, ppl_topics as pt; pt.report(pt.from_topics([[1, 2]], ['a', 'b']), sys.argv[1], [['a']]);"
    subprocess.run([sys.executable, "-c", f"{code} assert 'matplotlib' not in sys.modules", tmp_path / "r"], check=True)
