"""Documents with their topic proportions, and the columns of a table of them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.results.fit import Fit


@dataclass(frozen=True, eq=False)
class Reading:
    """Documents on a fit's vocabulary, with their (D, K) proportions in one layer."""

    corpus: Corpus
    proportions: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.corpus.lengths @ self.proportions / self.corpus.num_tokens


def main_topics(fit: Fit, reading: Reading, layer: int) -> dict[str, Any]:
    """A document with no known word has none, unless the model reads its embedding."""
    corpus, covariates = reading.corpus, reading.corpus.covariates
    blank = corpus.empty & ~covariates.any(1) if corpus.projected and covariates is not None else corpus.empty
    topics, names = reading.proportions.argmax(1), np.array(fit.topic_names(layer), object)
    return {"main_topic": np.where(blank, None, topics), "main_name": np.where(blank, None, names[topics])}


def document_columns(corpus: Corpus, results: dict[str, Any], taken: Collection[str] = ()) -> dict[str, Any]:
    """Each document's number, its row in the file, its other columns, how much of it was used, and the `results`.
    A column whose name is needed here, or `taken`, gets another."""
    places: dict[str, Any] = {"row": range(len(corpus))}
    if corpus.sources is not None:  # the document that a passage was cut from
        places["source"] = corpus.sources.tolist()
    if corpus.source_rows is not None:
        places["source_row"] = corpus.source_rows.tolist()
    found = {"tokens": corpus.lengths, "unknown": corpus.unknown, "empty": corpus.empty} | results
    taken, carried = {*places, *found, *taken}, {}
    for name, column in corpus.columns.items():
        while name in taken or name in carried:
            name = f"input {name}"
        carried[name] = column
    lists = {
        name: own if isinstance(own, list) else np.asarray(own).tolist() for name, own in (carried | found).items()
    }
    return places | lists
