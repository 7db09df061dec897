import io
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ppl_topics as pt
from ppl_topics import viz
from ppl_topics.errors import InputWarning
from tests.report_data import DOLLARS, hyperbolic, saved, survey


@pytest.fixture(scope="module")
def fit():
    return survey().named({2: DOLLARS})


def drawn(plot, *arguments, **options):
    """The axes, rendered. A text that was taken for mathematics would not parse."""
    before, ax = dict.copy(matplotlib.rcParams), Figure().add_subplot()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), dpi=30)
    assert dict.copy(matplotlib.rcParams) == before
    return ax


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def widths(ax):
    return [bar.get_width() for bar in ax.containers[-1]]


def test_words(fit):
    ax = drawn(viz.plot_words, fit, 2, count=5, relevance=1)
    assert row_labels(ax) == fit.top_words(5)[2] and ax.get_title("left") == f"2  {DOLLARS}"
    assert [bar.get_width() for bar in ax.containers[0]] == pytest.approx(np.sort(fit.topic_word()[2])[::-1][:5])


def test_prevalence_is_sorted_and_keeps_the_numbers(fit):
    ax = drawn(viz.plot_prevalence, fit)
    assert [label.split()[0] for label in row_labels(ax)] == ["1", "2", "0"]
    assert widths(ax) == pytest.approx(viz.prevalence(fit)[[1, 2, 0]])


def test_prevalence_by_dates_and_by_categories(fit):
    def expected(by):
        with pytest.warns(InputWarning, match="no draws"):
            return viz.prevalence_by(fit, by).query("topic == 2").prevalence.to_numpy()

    ax = drawn(viz.plot_prevalence_by, fit, "when", topics=[2, 0])
    assert ax.lines[0].get_ydata() == pytest.approx(expected("when")) and ax.lines[0].get_label() == f"2  {DOLLARS}"
    teams = pd.Series(next(iter(fit.corpus.columns.values())), name=DOLLARS)
    assert widths(drawn(viz.plot_prevalence_by, fit, teams, topics=2)) == pytest.approx(expected(teams))
    *texts, footnote = (text.get_text() for text in drawn(viz.plot_prevalence_by, fit, teams).texts)
    cells = list(map(float, texts))
    assert "no draws" in footnote
    assert cells[3:6] == pytest.approx(100 * expected(teams), abs=0.05)


def test_effects_and_trace():
    fit = saved("slda")
    ax, effects = drawn(viz.plot_effects, fit), fit.effects().reshape(len(fit.topic_word()), -1)[:, -1]
    assert widths(ax) == pytest.approx(effects[[int(label.split()[0]) for label in row_labels(ax)]])
    assert drawn(viz.plot_trace, fit).lines[0].get_ydata() == pytest.approx(fit.trace["log_joint"][0])
    assert drawn(viz.plot_trace, saved("prodlda")).get_ylabel() == "objective"


def test_choice():
    table = pd.DataFrame({DOLLARS: [3.0, 1.0, 2.0]}, pd.Index([20, 5, 10], name="topics"))
    assert drawn(viz.plot_choice, table).lines[0].get_xydata().tolist() == [[5, 1], [10, 2], [20, 3]]


@pytest.mark.parametrize("name", ["graphlda", "hlda", "hpam", "whai"])
def test_a_graph_has_every_topic(name):
    fit = saved(name).named({0: DOLLARS})
    texts = [text.get_text() for text in drawn(viz.plot_graph, fit).texts]
    assert len(set(texts)) == len(fit.graph()) and f"0  {DOLLARS}" in texts
    leaf = next(node for node, children in fit.graph().out_degree if not children)
    assert len(drawn(viz.plot_graph, fit, leaf).texts) == 1


def test_the_disk():
    fit = hyperbolic().named([DOLLARS] * 5)
    ax = drawn(viz.plot_disk, fit)
    assert np.array(ax.collections[1].get_offsets()) == pytest.approx(viz.poincare_disk(fit).topics[1])
    assert any(DOLLARS in text.get_text() for text in ax.texts)


def test_without_axes_a_figure_is_made(fit):
    from matplotlib import pyplot

    figure = viz.plot_prevalence(fit).figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_what_a_fit_lacks_is_explained(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyLDAvis", None)
    for call, message in [
        (lambda: viz.plot_graph(fit), "flat"),
        (lambda: viz.plot_disk(saved("topicnet")), "Poincaré or Lorentz"),
        (lambda: viz.plot_effects(fit), "not supervised"),
        (lambda: viz.plot_trace(saved("supanchor")), "no trace"),
        (lambda: viz.plot_prevalence(saved("lda")), "pass a corpus"),
        (lambda: viz.plot_words(fit, 3), "from 0 to 2"),
        (lambda: viz.plot_prevalence_by(fit, "when", topics=[-1]), "from 0 to 2"),
        (lambda: viz.embeddings(fit), "no embeddings"),
        (lambda: viz.to_pyldavis(fit), "pip install pyldavis"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            call()
