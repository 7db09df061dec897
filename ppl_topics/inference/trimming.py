"""A fit without the topics that a nonparametric model had room for and did not use."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.errors import InputWarning
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.svi.inferencer import GuideInferencer
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import Shape
from ppl_topics.results import Fit, match_topics
from ppl_topics.results.draws import Dirichlets, pack, spread, unpack
from ppl_topics.tracing.axes import Axes, site_axes
from ppl_topics.tracing.precision import in_precision

_DOCUMENTS = 2000  # that tell how many tokens each topic has
_FULL = 0.9  # of the room. The smallest topics are left out however tight it is


def trimmed(fit: Fit) -> Fit:
    """For a model with `used_topics`, the fit of that model with those alone."""
    model: Any = fit.model
    if not hasattr(model, "used_topics") or fit.corpus is None:
        return fit
    filled = np.flatnonzero(~fit.corpus.empty)
    sample = fit.corpus[filled[spread(len(filled), _DOCUMENTS)]]
    tokens = sample.lengths @ fit.transform(sample, threads=fit.run.threads)
    used = model.used_topics(tokens * fit.corpus.num_tokens / sample.num_tokens)
    full, by_svi = len(used) > _FULL * model.num_topics, isinstance(fit.inferencer, GuideInferencer)
    if full or by_svi:
        message = f"{type(model).__name__} uses {len(used)} of the {model.num_topics} topics that it had room for"
        advice = "SVI does not merge copies of a topic, so use Gibbs" if by_svi else "raise num_topics to find more"
        warnings.warn(f"{message}, and that is no learned number; {advice}", InputWarning, stacklevel=3)
    if full:
        return fit
    axes = site_axes(model, Shape.of(fit.corpus))
    smaller = type(model)(**model.settings() | {"num_topics": len(used)})
    state = fit.inferencer.state()
    if isinstance(fit.inferencer, GuideInferencer):
        with in_precision(fit.inferencer.variational.dtype):
            wanted = Variational.described(state, smaller, fit.vocabulary).state_dict()
        for name, value in state["tensors"].items():
            for axis in np.flatnonzero(np.not_equal(value.shape, wanted[name].shape)):
                state["tensors"][name] = value.take(used, axis)
    else:
        assert isinstance(fit.inferencer, DrawsInferencer)
        state |= {"draws": [_cut(draw, axes, used) for draw in state["draws"]]}
        state |= {"fixed": _cut(state["fixed"], axes, used), "factors": [state["factors"][0][used]]}
    inferencer = type(fit.inferencer).from_state(state, smaller, fit.vocabulary)
    draws = fit.draws and replace(fit.draws, chains=[_cut_chain(fit, chain, axes, used) for chain in fit.draws.chains])
    # Each chain has its own topics.
    trace = {name: value for name, value in fit.trace.items() if "topic" not in axes.get(name, ())}
    run = replace(fit.run, settings=fit.run.settings | {"room": model.num_topics})
    fit, parameters = replace(fit, run=run, ending=None), _cut(fit.parameters, axes, used)
    fit = replace(fit, stabilities=None if fit.stabilities is None else fit.stabilities[used])
    return replace(fit, model=smaller, inferencer=inferencer, parameters=parameters, trace=trace, draws=draws)


def _cut_chain(fit: Fit, chain: list[Any], axes: Axes, used: np.ndarray) -> list[Any]:
    """Each draw keeps the topics that are most like those used."""
    topics, cut = fit.topic_word()[used], []
    for packed in chain:
        draw = {name: unpack(parts) for name, parts in packed.items()}
        own = draw["topic_word"].mean() if isinstance(draw["topic_word"], Dirichlets) else draw["topic_word"]
        order = match_topics(topics.astype(np.float32), own.astype(np.float32)) if fit.model.interchangeable else used
        cut.append({name: pack(value) for name, value in _cut(draw, axes, order).items()})
    return cut


def _cut(sites: dict[str, Any], axes: Axes, used: np.ndarray) -> dict[str, Any]:
    found = dict(sites)
    for name in sites.keys() & axes.keys():
        for axis in range(-len(axes[name]), 0):
            if axes[name][axis] == "topic":
                found[name] = _taken(found[name], used, axis)
    return found


def _taken(value: Any, used: np.ndarray, axis: int) -> Any:
    """A distribution over the topics stays one."""
    if isinstance(value, Dirichlets):
        along = np.ndim(value.prior) >= -axis and value.prior.shape[axis] > 1
        return Dirichlets(value.counts.take(used, axis), value.prior.take(used, axis) if along else value.prior)
    part = value.take(used, axis)
    if axis == -1 and np.allclose(value.sum(-1), 1, atol=1e-4):
        return (part + 1e-30) / (part + 1e-30).sum(-1, keepdims=True)
    return part
