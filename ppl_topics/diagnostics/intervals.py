"""Credible intervals, from one pass over a posterior's draws."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError, share, whole
from ppl_topics.results import Fit
from ppl_topics.results.convergence import ess, r_hat
from ppl_topics.results.fit import top_columns
from ppl_topics.results.posterior import Posterior

MOST_DRAWS = 1000
_MOST_VALUES = 1000  # of a site that is listed among the parameters


class Gathered:
    """What is small enough to keep of every draw, each (chains, draws, ...): the probabilities of each topic's `top`
    words, the documents' proportions, and the other global sites."""

    def __init__(self, posterior: Posterior, top: int = 10) -> None:
        self.posterior, self.columns = posterior, top_columns(posterior.fit.topic_word(), top)
        found = defaultdict(list)
        for _, _, values in posterior:
            for name, value in values.items():
                if name == "topic_word":
                    found[name].append(np.take_along_axis(value.mean(0) if value.ndim == 3 else value, self.columns, 1))
                elif name == "doc_topic":
                    found[name].append((value / value.sum(1, keepdims=True)).astype(np.float32))
                elif value.size <= _MOST_VALUES and "document" not in posterior.dimensions(name, value.ndim):
                    found[name].append(value)
        shape = posterior.chains, len(posterior)
        self.parameters = {name: np.reshape(draws, (*shape, *draws[0].shape)) for name, draws in found.items()}
        self.words, self.proportions = (self.parameters.pop(name, None) for name in ("topic_word", "doc_topic"))
        self.parameters = {name: draws for name, draws in self.parameters.items() if np.ptp(draws, (0, 1)).any()}

    def word_table(self, probability: float) -> pd.DataFrame:
        words = np.array(self.posterior.fit.vocabulary, object)[self.columns.ravel()]
        topics = np.repeat(np.arange(len(self.columns)), self.columns.shape[1])
        return pd.DataFrame({"topic": topics, "word": words} | self._summary(self.words, probability))

    def document_table(self, probability: float) -> pd.DataFrame:
        assert self.proportions is not None
        rows, topics = np.meshgrid(self.posterior.rows, np.arange(self.proportions.shape[-1]), indexing="ij")
        summary = self._summary(self.proportions, probability, mixing=False)
        return pd.DataFrame({"document": rows.ravel(), "topic": topics.ravel()} | summary)

    def parameter_table(self, probability: float) -> pd.DataFrame:
        tables = []
        for name, draws in self.parameters.items():
            names = [f"{name}{list(index)}" if index else name for index in np.ndindex(draws.shape[2:])]
            tables.append(pd.DataFrame({"parameter": names} | self._summary(draws, probability)))
        return pd.concat(tables, ignore_index=True)

    def _summary(self, draws: Any, probability: float, mixing: bool = True) -> dict[str, np.ndarray]:
        """Equal-tailed. A guide's draws are independent, so they get no R-hat."""
        draws = draws.reshape(*draws.shape[:2], -1)
        low, high = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], (0, 1))
        columns = {
            "mean": draws.mean((0, 1), np.float64),
            "sd": draws.std((0, 1), np.float64),
            "low": low,
            "high": high,
        }
        return columns | ({"ess": ess(draws), "r_hat": r_hat(draws)} if mixing and self.posterior.fit.draws else {})

    @property
    def topics_vary(self) -> bool:
        """False for topics that are parameters, as in ETM, and not random."""
        return self.words is not None and bool(np.ptp(self.words, (0, 1)).any())


def word_intervals(fit: Fit, top: int = 10, probability: float = 0.9, *, seed: int = 0) -> pd.DataFrame:
    """A row for each of each topic's `top` words: the mean, sd and credible interval of its probability."""
    gathered = _gather(fit, None, 0, seed, whole("top", top))
    if not gathered.topics_vary:
        raise InputError("this fit's topics are point estimates, or change in number, so their words have no intervals")
    return gathered.word_table(share("probability", probability))


def document_intervals(
    fit: Fit, documents: Any = 1000, probability: float = 0.9, *, corpus: Any = None, seed: int = 0
) -> pd.DataFrame:
    """A row for each document and topic. `documents` are rows of the corpus, or how many evenly spaced ones."""
    gathered = _gather(fit, corpus, documents, seed)
    if gathered.proportions is None or not gathered.proportions.size or not gathered.posterior.has_documents:
        raise InputError(
            "the fit has no draws of these documents' proportions: a sampler has them for its training documents, "
            "unless its topics change in number, and a guide for any `corpus`. A loaded fit needs `corpus` either way"
        )
    return gathered.document_table(share("probability", probability))


def _gather(fit: Fit, corpus: Any, documents: Any, seed: int, top: int = 1) -> Gathered:
    posterior = Posterior(fit, corpus, documents=documents, draws=MOST_DRAWS if fit.draws else 200, seed=seed)
    if posterior.is_point:
        raise InputError(f"this fit holds a point estimate and no draws ({fit.run.engine}), so it has no intervals")
    return Gathered(posterior, top)
