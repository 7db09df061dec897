"""Everything that a user can read of a posterior, as series of aligned draws, and how well each has mixed.

The verdict on a fit's intervals and a sampler that runs until they are reliable both ask here, so they agree.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError, one_of
from ppl_topics.results.convergence import ENOUGH, R_HAT_LIMIT, ess, r_hat, r_hat_by_chance
from ppl_topics.results.draws import spread
from ppl_topics.results.fit import Fit
from ppl_topics.results.posterior import Posterior
from ppl_topics.results.ranking import top_columns, without_pools

EVERYTHING = "all"
PREVALENCE = (
    "doc_topic.mean"  # over the documents. It is named after its site, since models have sites called prevalence
)
DOCUMENTS, MOST_DRAWS = 300, 1000
_MOST_VALUES = 1000  # of a site that is listed among the parameters; of a larger one, so many are judged
_BOOKKEEPING = "step", "seconds", "kept", "diverging", "n_steps", "step_size"
_STRAYS = 0.02  # of the documents' entries may be worse than their site is said to be


class Quantities:
    """Each is (chains, draws, ...). `words` has the probabilities of each topic's `top` words, `proportions` the
    documents', `parameters` the other shared sites, and `samples` evenly spaced entries of any that are too large."""

    def __init__(self, posterior: Posterior, top: int = 10) -> None:
        self.posterior, fit = posterior, posterior.fit
        self.columns = top_columns(without_pools(fit.topic_word(), fit), top)
        found, sampled = defaultdict(list), defaultdict(list)
        for chain, draw in () if posterior.is_point else np.ndindex(posterior.chains, len(posterior)):
            for name, value in posterior.at(chain, draw, words=self.columns).items():
                if name == "doc_topic":
                    found[name].append((value / value.sum(1, keepdims=True)).astype(np.float32))
                elif name == "topic_word":
                    found[name].append(value.mean(0) if value.ndim == 3 else value)
                    if value.ndim == 3:
                        sampled[name].append(value.ravel()[spread(value.size, _MOST_VALUES)])
                elif value.size <= _MOST_VALUES and "document" not in posterior.dimensions(name, value.ndim):
                    found[name].append(value)
                elif name != "log_likelihood" and value.size:
                    sampled[name].append(value.ravel()[spread(value.size, _MOST_VALUES)])
        shape = posterior.chains, len(posterior)
        shared, self.samples = (
            {name: np.reshape(draws, (*shape, *draws[0].shape)) for name, draws in each.items()}
            for each in (found, sampled)
        )
        self.words, self.proportions = (shared.pop(name, None) for name in ("topic_word", "doc_topic"))
        shared |= self._traced(shared)
        self.parameters = {name: draws for name, draws in shared.items() if draws.size and _varies(draws).any()}
        self._mixing: dict[str, dict[str, np.ndarray]] = {}

    @classmethod
    def of(cls, fit: Fit, corpus: Any = None, seed: int = 0, documents: int = DOCUMENTS) -> "Quantities":
        return cls(Posterior(fit, corpus, documents=documents, draws=MOST_DRAWS if fit.draws else 60, seed=seed))

    @property
    def topics_vary(self) -> bool:
        """False for topics that are parameters, as in ETM, and not random."""
        return self.words is not None and bool(_varies(self.words).any())

    @cached_property
    def series(self) -> dict[str, np.ndarray]:
        """(chains, draws, entries) by site or statistic. Of a document's proportions the largest stands for all, and
        each topic's mean over the documents is added."""
        trace, found = self.posterior.fit.trace, {}
        for name in trace if "kept" in trace else ():
            rate = name.startswith("accept_")  # a running mean over all sweeps, and no draw
            if not rate and name not in _BOOKKEEPING and name not in self.samples and trace[name].dtype.kind in "fiu":
                draws = _flat(trace[name][:, trace["kept"][0].astype(bool)])
                found[name] = np.sort(draws, -1)  # if it is no site, its axes are not known, and this needs none
        if self.posterior.fit.draws:
            found |= self.parameters | self.samples
            if self.words is not None:
                parts = _flat(self.words), self.samples.get("topic_word")
                found["topic_word"] = np.concatenate([part for part in parts if part is not None], -1)
            if self.proportions is not None and self.posterior.has_documents:
                largest = self.proportions.mean((0, 1)).argmax(1)
                found["doc_topic"] = self.proportions[:, :, np.arange(len(largest)), largest]
                found[PREVALENCE] = self.proportions.mean(2)
        return {name: _flat(draws) for name, draws in found.items() if draws.size}

    def mixing(self, name: str) -> dict[str, np.ndarray]:
        """Of each entry of a series. Both are NaN for one that never varies."""
        if name not in self._mixing:
            self._mixing[name] = {"ess": ess(self.series[name]), "r_hat": r_hat(self.series[name])}
        return self._mixing[name]

    def table(self, names: Iterable[str] | None = None, enough: float = ENOUGH) -> pd.DataFrame:
        """A row for each quantity, with its worst R-hat and ESS, and its `state`: "reliable", "too few draws",
        "disagree" (by more than few draws explain) or "not aligned"."""
        rows = []
        for name in self.series if names is None else names:
            draws = self.series[name]
            if draws.shape[1] > 1 and not _varies(draws).any():
                continue
            local = name != "topic_word" and name in getattr(self.posterior.fit.draws, "local", ())
            size, worst = (values[~np.isnan(values)] for values in self.mixing(name).values())
            size, worst = (
                np.quantile(values, abs(end - _STRAYS * local), method="nearest") if len(values) else np.nan
                for values, end in ((size, 0), (worst, 1))
            )
            if name in self.posterior.unaligned:
                state, size, worst = "not aligned", np.nan, np.nan
            elif worst > r_hat_by_chance(*draws.shape[:2]) or not np.isfinite(draws).all():
                state = "disagree"
            else:
                state = "reliable" if worst <= R_HAT_LIMIT and size >= enough else "too few draws"
            if not (local and state == "not aligned"):  # the proportions, which follow from it, are judged
                rows.append((name, draws.shape[2], draws.shape[1], float(size), float(worst), state))
        return pd.DataFrame(rows, columns=["quantity", "entries", "draws a chain", "ess", "r_hat", "state"])

    def _kept(self) -> np.ndarray:
        """Places in the trace, if there are stored draws to align them by."""
        trace = self.posterior.fit.trace
        kept = np.flatnonzero(trace["kept"][0] if self.posterior.steps is not None and "kept" in trace else [])
        return kept[spread(len(kept), 4 * MOST_DRAWS)]

    def _traced(self, shared: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Small sites are traced at more sweeps than draws are stored."""
        trace, kept = self.posterior.fit.trace, self._kept()
        names = [name for name in shared if name in trace and trace[name].shape[2:] == shared[name].shape[2:]]
        if not names or len(kept) <= len(self.posterior):
            return {}
        return self._aligned({name: trace[name][:, kept] for name in names}, kept)

    def _aligned(self, found: dict[str, np.ndarray], kept: np.ndarray) -> dict[str, np.ndarray]:
        """Each of the `kept` sweeps takes the next stored draw's labels."""
        posterior: Any = self.posterior
        nearest = np.searchsorted(posterior.steps, posterior.fit.trace["step"][0, kept]).clip(max=len(posterior) - 1)
        for chain, (place, draw) in ((c, pair) for c in range(posterior.chains) for pair in enumerate(nearest)):
            for name, value in posterior.aligned({n: found[n][chain, place] for n in found}, chain, draw).items():
                found[name][chain, place] = value
        return found


class Reported(Quantities):
    """Only the sites that a model has `as_reported`, in that form. They come from the trace."""

    def __init__(self, fit: Fit) -> None:
        model: Any = fit.model
        self.posterior, self._mixing = Posterior(fit, documents=0, draws=MOST_DRAWS), {}
        kept, names, corpus = self._kept(), model.prevalence_sites, fit.corpus
        assert corpus is not None
        chains = [
            model.as_reported([{name: fit.trace[name][chain, i] for name in names} for i in kept], corpus.covariates)
            for chain in range(self.posterior.chains)
        ]
        found = self._aligned({name: np.array([chain[name] for chain in chains]) for name in chains[0]}, kept)
        self.series = {name: _flat(draws) for name, draws in found.items()}

    @staticmethod
    def suits(fit: Fit) -> bool:
        """The chains' topics are aligned by their stored draws."""
        model: Any = fit.model
        return hasattr(model, "as_reported") and bool(fit.draws) and fit.trace.keys() >= set(model.prevalence_sites)


def checked_names(setting: str, given: Any) -> tuple[str, ...]:
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set | frozenset):
        raise InputError(f"{setting} must be a list of names, not {given!r}")
    return tuple(sorted(names, key=str))


def chosen(setting: str, names: Iterable[str], known: Iterable[str]) -> list[str] | None:
    """None for everything."""
    options = [*(name for name in known if name not in _BOOKKEEPING), EVERYTHING]
    names = [one_of(f"each name in {setting}", name, options) for name in names]
    return None if EVERYTHING in names else names


def _flat(draws: np.ndarray) -> np.ndarray:
    return draws.reshape(*draws.shape[:2], int(np.prod(draws.shape[2:])))


def _varies(draws: np.ndarray) -> np.ndarray:
    return (draws != draws[:1, :1]).any((0, 1))
