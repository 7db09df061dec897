"""Is the fit to be trusted, is the kernel right, and which engine, model or size does best?"""

from ppl_topics.diagnostics.calibration import Check, batch_means, calibrate, geweke, geweke_z, label_free
from ppl_topics.diagnostics.comparison import Comparison, compare
from ppl_topics.diagnostics.correlations import correlation_graph, topic_correlations
from ppl_topics.diagnostics.findings import Answer, Diagnosis, Finding
from ppl_topics.diagnostics.intervals import document_intervals, word_intervals
from ppl_topics.diagnostics.sizing import Choice, choose_num_topics
from ppl_topics.diagnostics.verdict import diagnose
from ppl_topics.results.convergence import ess, r_hat

__all__ = [
    "Answer",
    "Check",
    "Choice",
    "Comparison",
    "Diagnosis",
    "Finding",
    "batch_means",
    "calibrate",
    "choose_num_topics",
    "compare",
    "correlation_graph",
    "diagnose",
    "document_intervals",
    "ess",
    "geweke",
    "geweke_z",
    "label_free",
    "r_hat",
    "topic_correlations",
    "word_intervals",
]
