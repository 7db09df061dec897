"""A posterior in ArviZ's layout."""

import warnings
from typing import Any

import numpy as np
import xarray

from ppl_topics import __version__
from ppl_topics.corpus import Corpus
from ppl_topics.results.draws import spread
from ppl_topics.results.pointwise.groups import Pointwise
from ppl_topics.results.pointwise.replicates import STATISTICS, statistics
from ppl_topics.results.posterior import Posterior

_STATISTICS = {"log_joint": "lp"}  # ArviZ's names


def to_arviz(posterior: Posterior, memory: float, corpus: Corpus | None, seed: int, threads: int) -> Any:
    """With the `corpus` that the posterior's rows are of, it also has the groups that speak of documents."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 0.23 announces 1.0 on import
        import arviz

    found = groups(posterior, memory, corpus, seed, threads)
    return arviz.InferenceData(**found) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(found)


def groups(posterior: Posterior, memory: float, corpus: Corpus | None, seed: int, threads: int) -> dict[str, Any]:
    """Datasets by name. `sample_stats` are at the draws' steps, and `trace` has them along the whole run."""
    fit, arrays = posterior.fit, {}
    each = 4 * posterior.chains * sum(np.size(value) for value in posterior.at(0, 0).values())
    posterior.indices = posterior.indices[spread(len(posterior), max(int(1e6 * memory / each), 1))]
    for chain, draw, values in posterior:
        for name, value in values.items():
            if name not in arrays:
                dtype = np.float32 if value.dtype.kind == "f" else value.dtype
                arrays[name] = np.empty((posterior.chains, len(posterior), *value.shape), dtype)
            arrays[name][chain, draw] = value
    coordinates = posterior.coordinates() | {"chain": np.arange(posterior.chains), "draw": np.arange(len(posterior))}
    kind = "point estimate" if posterior.is_point else fit.run.kind
    attributes = {"inference_library": "ppl_topics", "inference_library_version": __version__}
    attributes |= {"model": repr(fit.model), "engine": fit.run.engine, "kind": kind}
    if posterior.unaligned:
        attributes["unaligned"] = ", ".join(posterior.unaligned)

    def dataset(variables: dict[str, np.ndarray], along: str = "draw", **more: Any) -> Any:
        data = {n: (["chain", along, *posterior.dimensions(n, v.ndim - 2)], v) for n, v in variables.items()}
        return labelled(data, **more)

    def labelled(data: dict[str, Any], **more: Any) -> Any:
        used = {name for names, _ in data.values() for name in names}
        return xarray.Dataset(data, {n: v for n, v in (coordinates | more).items() if n in used}, attributes)

    arrays.pop("log_likelihood", None)
    found = {"posterior": dataset(arrays)}
    if corpus is not None and posterior.corpus is not None:
        pointwise, draws = Pointwise(posterior, corpus, seed, threads), ("chain", "draw")
        words, everyone = (*draws, "document"), np.arange(len(corpus))
        observed, replicated = statistics(posterior.corpus.counts), pointwise.posterior_predictive()
        found["log_likelihood"] = labelled({"words": (words, pointwise.log_likelihood())}, document=everyone)
        found["conditional_log_likelihood"] = labelled({"words": (words, pointwise.conditional_log_likelihood())})
        found["observed_data"] = labelled({name: ((axis,), observed[name]) for name, axis in STATISTICS.items()})
        found["posterior_predictive"] = labelled({n: ((*draws, axis), replicated[n]) for n, axis in STATISTICS.items()})
    # A site's trace has the chain's own order of topics, so only numbers that need no labels are given.
    scalars = {_STATISTICS.get(name, name): v for name, v in fit.trace.items() if v.ndim == 2 and v.size}
    if "elbo" in scalars and "objective" not in scalars:  # a file of 0.1.0 calls any objective so
        scalars["objective"] = scalars.pop("elbo")
    if "step" in scalars:
        steps = scalars.pop("step")[0]
        found["trace"] = dataset(scalars, "step", step=steps, chain=np.arange(len(fit.trace["step"])))
        if posterior.steps is not None:
            columns = np.searchsorted(steps, posterior.steps)
            chosen = {name: v[:, columns] for name, v in scalars.items() if name not in (*arrays, "kept")}
            found["sample_stats"] = dataset(chosen)
        elif not posterior.is_point:  # draws from a guide all have the final objective
            final = {n: np.repeat(v[:, -1:], len(posterior), 1) for n, v in scalars.items() if n != "seconds"}
            found["sample_stats"] = dataset(final)
    return found
