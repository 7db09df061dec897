"""What browsers do each in their own way: printing, and keeping names for a local file."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.diagnostics import Diagnosis
from tests.browsers import PAPERS, Chromium, Firefox, program
from tests.report_data import hyperbolic, survey

LAYERS = 37, 2, 2, 2, 2  # more topics than the screen charts at first, in more columns than paper has room for
HOTELS = [f"H{number}x" for number in range(24)]
MEASURES = [f"measure{number}x" for number in range(14)]


@pytest.fixture(scope="module", params=[Chromium, Firefox], ids=lambda kind: kind.__name__)
def tab(request, tmp_path_factory):
    with request.param.started(tmp_path_factory.mktemp("browser")) as tab:
        yield tab


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    fit = hyperbolic(num_topics=LAYERS)
    for layer, size in enumerate(LAYERS):
        fit = fit.named([f"Sciences and more/End{layer}n{topic}x" for topic in range(size)], layer)
    by = {"year": 1990 + np.arange(120) % 4 * 10, "hotel": np.array(HOTELS * 5)}
    table = pd.DataFrame({"topic": [0, 1]} | {name: [f"cell{name}", 0.5] for name in MEASURES})
    path = tmp_path_factory.mktemp("report") / "r.html"
    return pt.report(fit, path, by=by, diagnostics=Diagnosis([], {"Wide": table}))


def sections_of(pdf):
    """The text on the sheets, by heading."""
    text = subprocess.run([program("pdftotext"), "-raw", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    parts = re.split(r"(Prevalence by|Hierarchy|Poincaré disk|Diagnostics|Method)", " ".join(text.decode().split()))
    return {"Topics": parts[0]} | dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize(("paper", "column"), [("A4", 0), ("Letter", 1), ("landscape", 0)])
def test_printing_drops_nothing(tab, crowded, paper, column):
    tab.open(crowded)
    menu = "document.getElementById('column')"
    tab.value(f"({menu}.value = {column}, {menu}.dispatchEvent(new Event('change')))")
    tab.type("#search", "End0n3x")
    assert tab.value("document.getElementById('found').textContent") == "1 of 37 topics"
    printed = sections_of(tab.print(*PAPERS[paper]))
    names = [f"End{layer}n{topic}x" for layer, size in enumerate(LAYERS) for topic in range(size)]
    for section, expected in [
        ("Topics", names),
        ("Hierarchy", names),
        ("Prevalence by", names[: LAYERS[0]] + HOTELS * column),
        ("Diagnostics", [f"cell{name}" for name in MEASURES]),
    ]:
        assert [each for each in expected if each not in printed[section].replace(" ", "")] == [], section
    assert f"menu: {['hotel', 'year'][column]}." in printed["Prevalence by"]
    assert column or printed["Prevalence by"].count("2020") == LAYERS[0]  # the last tick of each chart
    assert tab.value("document.querySelectorAll('.printed, details[open]').length") == 0


def test_each_file_keeps_its_own_names_and_a_removed_one_stays_away(tab, tmp_path):
    def shown(path):
        tab.open(path)
        return tab.value("document.getElementById('name').value")

    def written(fit):
        return pt.report(fit, tmp_path / "r.html", diagnostics=False, by=[])

    fit = survey()  # whose page opens at topic 1
    assert shown(original := written(fit)) == ""
    tab.type("#name", "First")
    copy = tab.download("#save-copy", tmp_path / "copy.html")
    assert shown(copy) == "First"
    tab.type("#name", "Second")
    assert [shown(original), shown(copy), shown(written(fit))] == ["First", "Second", "First"]

    named = pt.viz.read_names(fit, copy)
    assert shown(written(named)) == "First"
    tab.type("#name", "")
    assert shown(original) == ""
    bare = tab.download("#save-copy", tmp_path / "bare.html")
    assert "First" not in bare.read_text("utf-8").split("<script>")[0] and pt.viz.read_names(named, bare).names == {}
    unnamed = pt.viz.read_names(named, tab.download("#download-names", tmp_path / "names.csv"))
    assert unnamed.names == {} and shown(written(unnamed)) == ""
