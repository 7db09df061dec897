"""The HTML report, its pictures as matplotlib figures, and the numbers behind both."""

from ppl_topics.viz.correlations import plot_correlations
from ppl_topics.viz.diagrams import plot_disk, plot_graph
from ppl_topics.viz.disk import embeddings, poincare_disk
from ppl_topics.viz.effect_plots import plot_curves, plot_differences
from ppl_topics.viz.ldavis import save_pyldavis, to_pyldavis
from ppl_topics.viz.names import read_names
from ppl_topics.viz.page import report
from ppl_topics.viz.plots import plot_choice, plot_effects, plot_prevalence, plot_prevalence_by, plot_trace, plot_words
from ppl_topics.viz.shares import prevalence, prevalence_by
from ppl_topics.viz.words import relevant_words

__all__ = [
    "embeddings",
    "plot_choice",
    "plot_correlations",
    "plot_curves",
    "plot_differences",
    "plot_disk",
    "plot_effects",
    "plot_graph",
    "plot_prevalence",
    "plot_prevalence_by",
    "plot_trace",
    "plot_words",
    "poincare_disk",
    "prevalence",
    "prevalence_by",
    "read_names",
    "relevant_words",
    "report",
    "save_pyldavis",
    "to_pyldavis",
]
