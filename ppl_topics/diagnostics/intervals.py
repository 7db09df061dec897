"""Credible intervals, from one pass over a posterior's draws."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.diagnostics.findings import Diagnosis
from ppl_topics.errors import InputError, share, whole
from ppl_topics.results import Fit
from ppl_topics.results.posterior import Posterior
from ppl_topics.results.quantities import MOST_DRAWS, Quantities


def add_tables(quantities: Quantities, probability: float, into: Diagnosis) -> None:
    posterior = quantities.posterior
    if posterior.is_point:
        return
    if quantities.topics_vary:
        into.tables["Word intervals"] = _word_table(quantities, probability)
    else:
        born = quantities.words is None
        reason = "Nodes are born and die between draws" if born else "The topics are point estimates"
        into.add("note", "intervals", f"{reason}, so their words have no intervals.")
    if quantities.proportions is not None and posterior.has_documents:
        into.tables["Document intervals"] = _document_table(quantities, probability)
    tables = []
    for name, draws in quantities.parameters.items():
        if name not in posterior.unaligned:
            names = [f"{name}{list(index)}" if index else name for index in np.ndindex(draws.shape[2:])]
            tables.append(
                pd.DataFrame(
                    {"parameter": names} | _summary(draws, probability) | _mixing(quantities, name, len(names))
                )
            )
    if tables:
        into.tables["Parameters"] = pd.concat(tables, ignore_index=True)


def _word_table(quantities: Quantities, probability: float) -> pd.DataFrame:
    columns = quantities.columns
    words = np.array(quantities.posterior.fit.vocabulary, object)[columns.ravel()]
    index = named(quantities.posterior.fit, np.repeat(np.arange(len(columns)), columns.shape[1])) | {"word": words}
    return pd.DataFrame(index | _summary(quantities.words, probability) | _mixing(quantities, "topic_word", len(words)))


def _document_table(quantities: Quantities, probability: float) -> pd.DataFrame:
    assert quantities.proportions is not None
    rows, topics = np.meshgrid(quantities.posterior.rows, np.arange(quantities.proportions.shape[-1]), indexing="ij")
    index = {"document": rows.ravel()} | named(quantities.posterior.fit, topics.ravel())
    return pd.DataFrame(index | _summary(quantities.proportions, probability))


def named(fit: Fit, topics: np.ndarray) -> dict[str, Any]:
    """A table's columns for these topics."""
    return {"topic": topics, "name": np.array(fit.topic_names(), object)[topics]}


def _summary(draws: Any, probability: float) -> dict[str, np.ndarray]:
    """Equal-tailed."""
    draws = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    low, high = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], 0)
    return {"mean": draws.mean(0, np.float64), "sd": draws.std(0, np.float64), "low": low, "high": high}


def _mixing(quantities: Quantities, name: str, count: int) -> dict[str, np.ndarray]:
    """A guide's draws are independent, so they get no R-hat."""
    return {n: each[:count] for n, each in quantities.mixing(name).items()} if quantities.posterior.fit.draws else {}


def word_intervals(fit: Fit, top: int = 10, probability: float = 0.9, *, seed: int = 0) -> pd.DataFrame:
    """Credible intervals for the probabilities of each topic's top words. They are equal-tailed, and pool all chains.

    Args:
        fit: A fitted model.
        top: How many words of each topic.
        probability: Of the intervals.
        seed: Fixes the random draws.

    Returns:
        A row for each topic and word, with the mean, sd and interval.

    Examples:
        >>> len(pt.diagnostics.word_intervals(fit, top=3))
        15
    """
    gathered = _gather(fit, None, 0, seed, whole("top", top))
    if not gathered.topics_vary:
        raise InputError("this fit's topics are point estimates, or change in number, so their words have no intervals")
    return _word_table(gathered, share("probability", probability))


def document_intervals(
    fit: Fit, documents: Any = 1000, probability: float = 0.9, *, corpus: Any = None, seed: int = 0
) -> pd.DataFrame:
    """Credible intervals for documents' proportions. They are equal-tailed, and pool all chains.

    Args:
        fit: A fitted model.
        documents: Rows of the corpus, or how many evenly spaced ones.
        probability: Of the intervals.
        corpus: The training documents, for a loaded fit. A fit by SVI takes any.
        seed: Fixes the random draws.

    Returns:
        A row for each document and topic, with the mean, sd and interval.

    Examples:
        >>> len(pt.diagnostics.document_intervals(fit, [0, 17]))
        10
    """
    gathered = _gather(fit, corpus, documents, seed)
    if gathered.proportions is None or not gathered.proportions.size or not gathered.posterior.has_documents:
        raise InputError(
            "the fit has no draws of these documents' proportions: a sampler has them for its training documents, "
            "unless its topics change in number, and a guide for any `corpus`. A loaded fit needs `corpus` either way"
        )
    return _document_table(gathered, share("probability", probability))


def _gather(fit: Fit, corpus: Any, documents: Any, seed: int, top: int = 1) -> Quantities:
    posterior = Posterior(fit, corpus, documents=documents, draws=MOST_DRAWS if fit.draws else 200, seed=seed)
    if posterior.is_point:
        raise InputError(f"this fit holds a point estimate and no draws ({fit.run.engine}), so it has no intervals")
    return Quantities(posterior, top)
