"""The export's groups that speak of single documents. Each costs a pass over the corpus for every draw, so it is worked
out when it is first read."""

import time
import warnings
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.results.pointwise import replicates
from ppl_topics.results.pointwise.likelihood import Likelihood
from ppl_topics.results.pointwise.replay import Replay
from ppl_topics.results.posterior import Posterior, Values

_TRIALS = 4  # draws on which the likelihood is tuned
_PATIENCE = 120  # seconds


class _Deferred(BackendArray):
    """An array that xarray reads as it would a file's."""

    def __init__(self, compute: Callable[[], np.ndarray], shape: tuple[int, ...], dtype: Any) -> None:
        self._compute, self.shape, self.dtype = cache(compute), shape, np.dtype(dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda basic: np.array(self._compute()[basic])
        )

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return indexing.NumpyIndexingAdapter, (self._compute(),)


class Pointwise:
    """Arrays that begin with (chains, draws). The likelihood is of all `corpus`; the others, of the draws' rows."""

    def __init__(self, posterior: Posterior, corpus: Corpus, seed: int, threads: int) -> None:
        self._posterior, self._corpus, self._fit, self._threads = posterior, corpus, posterior.fit, threads
        self._shape = posterior.chains, len(posterior)
        self._seeds = np.random.default_rng(seed).integers(2**63, size=self._shape)

    def log_likelihood(self) -> Any:
        advice = "Compare it by held-out perplexity, with pt.compare"
        return self._deferred("log_likelihood", advice, self._integrated, len(self._corpus), np.float64)

    def conditional_log_likelihood(self) -> Any:
        advice = "Give to_arviz the training corpus"
        return self._deferred("conditional_log_likelihood", advice, self._given_own, len(self._posterior.rows), "f4")

    def posterior_predictive(self) -> dict[str, Any]:
        sizes = {"document": len(self._posterior.rows), "word": len(self._corpus.vocabulary)}
        deferred = partial(self._deferred, "posterior_predictive", "pt.diagnose has other checks")
        return {
            name: deferred(partial(self._statistic, name), sizes[axis], np.int32)
            for name, axis in replicates.STATISTICS.items()
        }

    def _deferred(self, group: str, advice: str, compute: Callable[[], Any], size: int, dtype: Any) -> Any:
        def explained() -> np.ndarray:
            try:
                return np.reshape(compute(), (*self._shape, size)).astype(dtype)
            except InputError as error:
                raise InputError(
                    f"{type(self._fit.model).__name__} by {self._fit.run.engine} has no {group}: {error}. {advice}. "
                    f"to_arviz(pointwise=False) exports the rest"
                ) from None

        return indexing.LazilyIndexedArray(_Deferred(explained, (*self._shape, size), dtype))

    def _draw(self, number: int) -> Values:
        """As the chain had it, since not every site can be put in the fit's order of topics."""
        return self._posterior.at(*divmod(number, len(self._posterior)), aligned=False)

    def _each(self, function: Callable[[Values, int], Any]) -> list[Any]:
        found, began = [], time.monotonic()
        for number, seed in enumerate(self._seeds.flat, 1):
            found.append(function(self._draw(number - 1), int(seed)))
            if number == 2 and (left := (time.monotonic() - began) * (self._seeds.size / 2 - 1)) > _PATIENCE:
                work = f"{self._seeds.size:,} draws of {len(self._corpus):,} documents"
                message = f"working through {work} will take about {left / 60:.0f} more minutes"
                warnings.warn(f"{message}; to_arviz(draws=...) takes fewer", InputWarning, 2)
        return found

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self._fit, self._corpus, self._draw(0))

    def _integrated(self) -> list[np.ndarray]:
        if self._posterior.is_point:
            raise InputError("it is a point estimate, with no draws")
        trials = [self._draw(int(number)) for number in np.linspace(0, self._seeds.size - 1, _TRIALS)]
        replay, (first, *_, last) = self._replay, trials
        if self._fit.draws is None and self._seeds.size > 1 and np.array_equal(first["topic_word"], last["topic_word"]):
            raise InputError("its topics are parameters with no prior, so no draw tells what a document added to them")
        posterior = self._posterior
        whole = self._fit.draws is not None and posterior.has_documents and len(posterior.rows) == len(self._corpus)
        return self._each(Likelihood(replay, trials, whole, self._threads))

    def _given_own(self) -> list[Any]:
        found = self._each(lambda values, _: self._posterior.log_likelihood(values))
        if found[0] is None:
            raise InputError("its draws do not hold these documents' own sites")
        return found

    def _statistic(self, name: str) -> list[np.ndarray]:
        return [each[name] for each in self._replicated]

    @cached_property
    def _replicated(self) -> list[Values]:
        rows = self._posterior.rows

        def replicate(values: Values, seed: int) -> Any:
            if self._fit.inferencer.is_mixture and "topic_word" in values:
                return replicates.from_mixture(values, self._corpus.lengths[rows], seed)
            return replicates.from_program(self._replay, values, rows, seed)

        return self._each(lambda values, seed: replicates.statistics(replicate(values, seed)))
