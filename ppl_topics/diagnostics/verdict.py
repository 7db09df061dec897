"""`diagnose`: every check that suits a fit."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.diagnostics import advice, chains, embedded, intervals, predictive, reality, variational
from ppl_topics.diagnostics.findings import INTERVALS, TOPICS, Diagnosis
from ppl_topics.diagnostics.topics import check_topics
from ppl_topics.errors import InputError, share, whole
from ppl_topics.inference.svi.inferencer import GuideInferencer
from ppl_topics.results import Fit
from ppl_topics.results.draws import spread
from ppl_topics.results.quantities import DOCUMENTS, Quantities, checked_names, chosen

_MOST_DOCUMENTS = 2000  # on which the topics' shares are measured
_FAR, _MISFIT = 3.5, 1.15  # standard deviations from the replicated text, and the ratio to it


@single_threaded()  # its products are small, and idle threads would spin
def diagnose(
    fit: Fit,
    corpus: Any = None,
    *,
    held_out: Any = None,
    about: Any = None,
    probability: float = 0.9,
    brief: bool = False,
    seed: int = 0,
) -> Diagnosis:
    """Are these topics real, and can these intervals be trusted?

    Args:
        fit: A fitted model.
        corpus: The training documents, which a loaded fit does not have. Without them neither answer is yes.
        held_out: Other documents, which the topics must predict better than a single topic does.
        about: The sites whose intervals are in question; by default all.
        probability: Of the credible intervals.
        brief: Leave out what cannot change the answers: the tables of intervals, the gap and k̂.
        seed: Fixes the random draws.

    Returns:
        Plain answers, with what to run next and the tables behind them.

    Examples:
        >>> pt.diagnose(fit, brief=True).topics.answer
        'yes'
    """
    if not isinstance(fit, Fit):
        raise InputError(f"diagnose takes a fit, as pt.fit or pt.load returns it, not a {type(fit).__name__}")
    probability, seed = share("probability", probability), whole("seed", seed, 0)
    names = None if about is None else checked_names("about", about)
    corpus, result = fit.corpus if corpus is None else fit.prepare(corpus), Diagnosis()
    corpus = corpus if corpus is not None and corpus.num_tokens else None
    held_out = None if held_out is None else fit.prepare(held_out)
    labels = fit.topic_names()
    topics: dict[str, Any] = {"topic": range(len(labels)), "name": labels}

    _check_topics(fit, corpus, held_out, seed, topics, result)
    quantities = Quantities.of(fit, corpus, seed) if fit.draws or not brief else None
    wanted = None
    if fit.draws and quantities:
        stray = chains.check_recurrence(quantities.posterior, topics, result)
        wanted = chosen("about", names, dict.fromkeys([*quantities.series, *fit.draws.local])) if names else None
        chains.check_mixing(quantities, wanted, stray, topics, result)
        if (
            "doc_topic" in fit.draws.local
            and not quantities.posterior.has_documents
            and "topic_word" in quantities.series
        ):
            text = "The draws of the documents' proportions open only with the very documents that were fitted."
            result.doubt(INTERVALS, "documents", text, advice.WITH_DOCUMENTS)
    else:
        result.doubt(INTERVALS, "intervals", _without_draws(fit), advice.chains(fit, corpus))
    if corpus is None:
        text = "The checks that need words were left out; give the training documents."
        for question in (TOPICS, INTERVALS):
            result.doubt(question, "documents", text, advice.WITH_DOCUMENTS)
    elif isinstance(fit.inferencer, GuideInferencer) and not brief:
        variational.check_documents(fit.inferencer.variational, corpus, seed, result)
    if quantities and not brief:
        intervals.add_tables(quantities, probability, result)
    decisive = bool(result.intervals) and (wanted is None or "topic_word" in wanted)
    if quantities and (decisive or not brief):
        predictive.check_predictions(quantities.posterior, seed, result)
    if decisive:
        _check_misfit(fit, result)
    result.tables = {"Topics": pd.DataFrame(topics)} | result.tables
    return result


def _check_topics(
    fit: Fit, corpus: Corpus | None, held_out: Corpus | None, seed: int, topics: dict[str, Any], into: Diagnosis
) -> None:
    """Causes come before their symptoms, since an answer names the call of its first fault."""
    size, tokens = len(topics["topic"]), corpus.num_tokens if corpus else None
    if size == 1:
        into.fail(TOPICS, "topics", "A single topic is only the corpus's word frequencies.", advice.RESIZE)
    elif corpus is not None:
        embedded.check_reality(fit, corpus, seed, topics, into)
    if "kept" in fit.trace:
        chains.check_trace(fit, tokens, chains.held_out_trace(fit, held_out, seed) if held_out else None, into)
    elif isinstance(fit.inferencer, GuideInferencer):
        variational.check_climb(fit, tokens, into)
    sample = corpus and corpus[spread(len(corpus), min(max(DOCUMENTS, 20 * size), _MOST_DOCUMENTS))]
    found = Diagnosis()
    if corpus and sample and isinstance(fit.inferencer, GuideInferencer):
        variational.check_bound(fit.inferencer.variational, sample, corpus, seed, found)
    check_topics(fit, sample, topics, found)
    into.tables |= found.tables
    for finding in found.findings:
        if finding.level == "warning":
            # Without the documents, a topic that is merely unused passes for a repeat.
            call = advice.afresh(fit) if finding.check == "collapse" else advice.RESIZE
            finding = replace(finding, question=TOPICS, call=call) if corpus else replace(finding, level="note")
        into.findings.append(finding)
    if held_out is not None and size > 1:
        reality.check_held_out(fit, held_out, seed, into)


def _check_misfit(fit: Fit, into: Diagnosis) -> None:
    """A model that takes a document's repeats for fresh evidence is too sure of its words, even if well sampled."""
    table = into.tables.get("Predictive checks of the corpus")
    if table is not None and ((table.z > _FAR) & (table.observed > _MISFIT * table.replicated)).any():
        text = (
            "The chains agree, but words repeat within documents far more than this model expects, so its intervals "
            "for the topics' words are too narrow. Too few topics can also cause that."
        )
        into.fail(INTERVALS, "misfit", text, advice.allowing_repeats(fit))


def _without_draws(fit: Fit) -> str:
    if "kept" in fit.trace:
        return "The fit kept no draws, or was saved without them, so it has no intervals."
    if fit.inferencer.has_guide:
        return "A variational fit's intervals are usually too narrow, and only a sampler can show by how much."
    return "The fit is a point estimate, so it has no intervals."
