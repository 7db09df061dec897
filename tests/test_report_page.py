"""The report in headless Chromium. `scripts/browsers.sh` installs one."""

import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.diagnostics import Choice, Diagnosis, Finding
from ppl_topics.errors import InputWarning
from tests.browsers import chromium, downloaded
from tests.report_data import MARKUP, THEMES, content_of, hyperbolic, saved, survey, with_documents


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens files in one fresh tab. Any warning, error or request for another address fails the test."""
    page, trouble, opened = browser.new_page(has_touch=True), [], set()
    page.on("console", lambda message: message.type == "log" or trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("request", lambda request: request.url.split("#")[0] in opened or trouble.append(request.url))

    def go(path):
        opened.add(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield go
    page.context.close()
    assert [each for each in trouble if not each.startswith("data:")] == []


@pytest.fixture(scope="module")
def fit():
    return survey()


def listed(page):
    return page.locator("#list .badge").all_inner_texts()


def rows_of(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


def test_search_and_relevance_by_keyboard(visit, fit, tmp_path):
    page = visit(pt.report(fit.named({0: "Football"}), tmp_path / "r.html"))
    assert listed(page) == ["1", "2", "0"]
    for query, found in [("CAFE", ["1"]), ("foot", ["0"]), ("كتاب", ["2"]), ("vote sen", ["1"]), ("vote goal", [])]:
        page.fill("#search", query)
        assert listed(page) == found and (not found or page.inner_text("#number") == found[0])
    page.fill("#search", "")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#number") == "2"
    assert page.eval_on_selector("#words button", "word => getComputedStyle(word).direction") == "rtl"
    for key, weight in [("Home", 0), ("End", 1)]:
        page.press("#relevance", key)
        expected = pt.viz.relevant_words(fit, 15, relevance=weight).query("topic == 2").word.tolist()
        assert page.locator("#words button").all_inner_texts() == expected
    page.click("#prevalence-chart a[href='#topic-0-0']")
    page.wait_for_selector("#option-0[aria-selected=true]")
    assert page.input_value("#name") == "Football"


def test_names_are_kept_and_go_back_to_the_model(visit, fit, tmp_path):
    path = pt.report(fit, tmp_path / "r.html", by="email", cite="email")
    names = {(0, 1): f'=Law, "{MARKUP}"', (0, 2): "'-تعليم"}
    page = visit(path)
    page.focus("#list")
    for name in names.values():
        page.keyboard.press("Enter")
        page.keyboard.insert_text(name)
        page.keyboard.press("Enter")
        page.keyboard.press("ArrowDown")
    assert names[0, 1] in page.inner_text("#prevalence-chart")
    page.reload()
    assert "not yet in the file" in page.inner_text("#kept")
    assert page.locator("#list b").all_inner_texts()[:2] == list(names.values())

    table = downloaded(page, "#download-names", tmp_path / "names.csv")
    assert rows_of(table)[2][2] == f"'{names[0, 1]}" and pt.viz.read_names(fit, table).names == names
    page.check("#without-excerpts")
    copy = downloaded(page, "#save-copy", tmp_path / "copy.html")
    assert pt.viz.read_names(fit, copy).names == names and "Confidential" not in copy.read_text("utf-8")
    assert "@example.org" in path.read_text("utf-8") and "@example.org" not in copy.read_text("utf-8")
    with pytest.raises(pt.InputError, match="another fit"):
        pt.viz.read_names(pt.from_topics(fit.topic_word()[::-1], fit.vocabulary), copy)

    visit(pt.report(fit.named({1: "Newer"}), path))
    assert page.locator("#list b").all_inner_texts()[:2] == ["Newer", names[0, 2]]
    page.evaluate("localStorage.clear()")
    visit(copy)
    assert page.input_value("#name") == names[0, 1] and "excerpts" not in page.inner_text("body")


def test_a_query_never_names_a_topic_and_finds_any_form_of_a_stem(visit, tmp_path):
    texts = ["Hotel service, services."] * 4 + ["Hotel families and a family, a family."] * 4 + ["Hotel room."] * 4
    corpus = pt.Corpus.from_texts(texts, stem=True, max_df=0.5)
    fit = replace(pt.from_topics(np.eye(3) + 1e-4, corpus.vocabulary), preprocessor=corpus.preprocessor)
    fit = replace(fit, stabilities=np.array([0.9, 0.5, 0.97]))
    page = visit(pt.report(fit, tmp_path / "r.html", corpus, diagnostics=False))
    page.focus("#list")
    for query, found in [("service", ["2"]), ("families", ["0"]), ("rooms", ["1"]), ("hotels", [])]:
        page.keyboard.type(f"{query}\n")
        assert listed(page) == found and page.input_value("#search") == query
    assert "too common" in page.inner_text("#common") and page.evaluate("localStorage.length") == 0
    page.fill("#search", "")
    page.select_option("#order", "stability")
    assert page.locator("#list .stability").all_inner_texts() == ["0.97", "0.90", "0.50"]
    page.type("#name", "A slip")
    page.keyboard.press("Escape")
    assert "slip" not in page.inner_text("#list") and "stability 0.50" in page.inner_text("#notes")


OVERLAPS = """() => {
    const level = [...document.querySelectorAll("#disk-chart text, #graph-chart a")]
        .filter((label) => label.textContent && /^rotate.(0|360).$|^null$/.test(label.getAttribute("transform")));
    const boxes = level.map((label) => label.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    return [boxes.length, boxes.flatMap((a, i) => boxes.slice(0, i).filter((b) => meet(a, b))).length];
}"""


def test_pictures_can_be_read_and_reached_without_a_mouse(visit, tmp_path):
    fit = hyperbolic(num_topics=(30, 1)).named(["Science/Chemistry"], 1)
    fit = fit.named([f"Science/Chemistry/{'Wide ' * (topic % 3 * 9)}WWW {topic}" for topic in range(30)])
    page = visit(pt.report(fit, tmp_path / "r.html", by="when", diagnostics=False))

    def in_sight(selector):
        box = page.locator(selector).bounding_box()
        return 0 <= box["x"] < 1280 and 0 <= box["y"] <= 721 - box["height"]

    page.focus("#list")
    for key in ["PageDown", "ArrowDown", "End", "Home"]:
        page.keyboard.press(key)
        assert in_sight("#list [aria-selected=true]"), key

    page.click("nav a[href='#graph']")
    assert in_sight("#graph-chart a[href='#topic-1-0']")
    assert page.inner_text("#graph-chart a[href='#topic-0-3'] bdi") == "WWW 3"
    labels, overlaps = page.evaluate(OVERLAPS)
    assert labels > 31 and overlaps == 0

    readout = page.locator("#topic-prevalence .readout")
    page.press("#topic-prevalence svg", "ArrowLeft")
    assert readout.text_content().startswith("2021-05: ")
    page.tap("#topic-prevalence svg", position={"x": 40, "y": 60})
    assert readout.text_content().startswith("2021-01: ")

    def centre():
        return [float(page.get_attribute("#disk-chart .rim", name)) for name in ("cx", "cy")]

    page.press("#disk-chart svg", "+")
    x, y = centre()
    page.keyboard.press("ArrowRight")
    assert centre() == pytest.approx([x - 80, y])
    finger = page.context.new_cdp_session(page)
    for kind, points in [("Start", [{"x": 600, "y": 400}]), ("Move", [{"x": 600, "y": 460}]), ("End", [])]:
        finger.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    assert centre() == pytest.approx([x - 80, y + 60], abs=1)


def test_users_text_stays_text(visit, fit, tmp_path):
    table = pd.DataFrame({"topic": [0, 1, 2], MARKUP: [2.5, np.nan, 0.25], "note": [MARKUP, None, "x"]})
    checks = Diagnosis([Finding("warning", MARKUP, MARKUP)], {MARKUP: table})
    choice = Choice(3, MARKUP, pd.DataFrame({"topics": [2, 3, 5], MARKUP: [9.0, 7.5, 8.0]}))
    options = {"title": MARKUP, "description": MARKUP, "diagnostics": checks, "choice": choice}
    page = visit(pt.report(fit.named({0: MARKUP}), tmp_path / "r.html", **options))
    page.select_option("#column", "1")
    page.click("#tables details:last-child summary")
    page.click("#tables details:last-child th:nth-child(2) button")
    assert page.locator("#tables details:last-child td.number").all_inner_texts() == ["0.25", "2.5", ""]
    for part in ["h1", "#list", "#words", "#examples", "#column", ".heat", ".findings", "#choice", "#tables"]:
        assert MARKUP in page.inner_text(part), part
    assert page.title() == MARKUP and page.locator("img, .heat b").count() == 0 and page.locator("script").count() == 3

    header, *rows = rows_of(downloaded(page, "#download-prevalence", tmp_path / "p.csv"))
    assert "no draws" in page.inner_text("#prevalence-caption")
    with pytest.warns(InputWarning, match="no draws"):
        expected = pt.viz.prevalence_by(fit, f"=team {MARKUP}").sort_values("topic", kind="stable")
    assert header[0] == f"'=team {MARKUP}"
    assert [row[0] for row in rows] == expected.group.replace("=1+1", "'=1+1").tolist()
    assert np.array(rows)[:, 5:].astype(float) == pytest.approx(expected.to_numpy()[:, 3:6].astype(float), abs=2e-5)


def test_effects_are_drawn_and_downloaded(visit, fit, tmp_path):
    formula, columns = f"~ `=team {MARKUP}` + s(age, df=4)", fit.corpus.columns | {"age": np.arange(120) % 37 / 40}
    corpus = replace(fit.corpus, columns=columns)
    page = visit(pt.report(fit, tmp_path / "r.html", corpus, effects=formula, diagnostics=False))
    assert page.locator("#term option").count() == 3 and page.locator("#regression .whisker").count() == 3
    assert MARKUP in page.inner_text("#term") and "no draws" in page.inner_text("#regression")
    page.select_option("#term", label="age, as curves")
    assert page.locator("#regression .curve").count() == 3 and page.locator("img").count() == 0
    with pytest.warns(InputWarning, match="no draws"):
        expected = pt.estimate_effects(fit, formula, corpus)
    header, *rows = rows_of(downloaded(page, "#download-effects", tmp_path / "e.csv"))
    assert header == list(expected) and rows[0][2] == f"'{expected.term[0]}"
    assert np.array(rows)[:, 3:].astype(float) == pytest.approx(expected.to_numpy()[:, 3:].astype(float), rel=1e-3)


def test_each_kind_of_picture_draws_on_a_narrow_screen(visit, tmp_path):
    for number, fit in enumerate([hyperbolic(), *map(saved, ["graphlda", "hpam", "slda", "supanchor", "labeled"])]):
        corpus, layers = with_documents(fit) if number % 2 else (None, None)
        path = pt.report(fit, tmp_path / f"{number}.html", corpus, proportions=layers, diagnostics=corpus is None)
        page, content = visit(path), content_of(path)
        if not number:
            page.set_viewport_size({"width": 360, "height": 700})
            page.click("#zoom-in")
            page.click("#graph-chart a[href='#topic-1-1']")
            page.wait_for_selector("#option-6[aria-selected=true]")
        for part, marks in [("graph", "#graph-chart a"), ("disk", "#disk-chart a[href]"), ("effects", "#effects .bar")]:
            assert page.locator(marks).count() == len(content["topics"]) * (part in content)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_500_topics_stay_under_5_megabytes(visit, tmp_path):
    """Long words of three bytes a letter, and more columns than fit. No part of the page grows with the documents."""
    rng, size = np.random.default_rng(0), 1500
    words = np.array([f"शब्दावली{i}" for i in range(20_000)], object)
    chosen = rng.integers(len(words), size=(size, 60))
    columns = {f"column {i}": words[rng.integers(30, size=size)] for i in range(15)}
    texts = np.array([" ".join(row) for row in words[chosen]], object)
    corpus = replace(pt.Corpus.from_tokens(words[chosen].tolist()), texts=texts, columns=columns)
    fit = pt.from_topics(rng.random((500, len(words)), np.float32) ** 8 / np.arange(10, len(words) + 10), words)
    path = pt.report(fit, tmp_path / "r.html", corpus, proportions=rng.dirichlet(np.ones(500), size))
    assert path.stat().st_size < 5_000_000 and len(content_of(path)["columns"]) >= 5
    page = visit(path)
    assert page.locator("#list > div").count() == 500
    page.fill("#search", "499 शब्द")
    assert page.inner_text("#number") == "499"


def test_pyldavis_shows_the_same_numbers(visit, fit, tmp_path):
    prepared = pt.viz.to_pyldavis(fit.named({1: MARKUP}))
    assert prepared.topic_coordinates.Freq.tolist() == pytest.approx(100 * pt.viz.prevalence(fit))
    pt.viz.save_pyldavis(prepared, tmp_path / "vis.html")
    page = visit(tmp_path / "vis.html")
    assert page.locator("text.txt").all_text_contents() == ["0", "1", "2"]
    assert page.inner_text("body > p") == f"1 {MARKUP}"
    for topic, theme in enumerate(THEMES):
        page.dispatch_event(f"#ldavis-topic{topic}", "mouseover")
        assert page.locator("text.terms").all_text_contents()[:5] == theme
    # Pointing at a word leaves only the circles of its topics.
    page.locator("text.terms").first.dispatch_event("mouseover")
    page.wait_for_selector("#ldavis-topic1[r='0']", state="attached")
    assert float(page.get_attribute("#ldavis-topic2", "r")) > 10
