"""A fit without the topics that a nonparametric model had room for and did not use."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.errors import InputWarning
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.svi.inferencer import GuideInferencer
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.results import Fit, match_topics
from ppl_topics.results.draws import Dirichlets, pack, spread, unpack
from ppl_topics.tracing.precision import in_precision

_DOCUMENTS = 2000  # that tell how many tokens each topic has
#: The axis over topics of each site that has one. All but `topic_word` are distributions over it.
_AXES = {"topic_word": -2, "shares": -1, "doc_topic": -1}


def trimmed(fit: Fit) -> Fit:
    """For a model with `used_topics`, the fit of that model with those alone."""
    model: Any = fit.model
    if not hasattr(model, "used_topics") or fit.corpus is None:
        return fit
    filled = np.flatnonzero(~fit.corpus.empty)
    sample = fit.corpus[filled[spread(len(filled), _DOCUMENTS)]]
    tokens = sample.lengths @ fit.transform(sample, threads=fit.run.threads)
    used = model.used_topics(tokens * fit.corpus.num_tokens / sample.num_tokens)
    if len(used) == model.num_topics:
        message = f"all {len(used)} topics that {type(model).__name__} had room for are in use, so that is no learned"
        warnings.warn(f"{message} number; raise num_topics to let it find more", InputWarning, stacklevel=3)
        return fit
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
        state |= {"draws": [_cut(draw, used) for draw in state["draws"]], "fixed": _cut(state["fixed"], used)}
        state["factors"] = [state["factors"][0][used]]
    inferencer = type(fit.inferencer).from_state(state, smaller, fit.vocabulary)
    draws = fit.draws and replace(fit.draws, chains=[_cut_chain(fit, chain, used) for chain in fit.draws.chains])
    trace = {name: value for name, value in fit.trace.items() if name not in _AXES}  # each chain has its own topics
    run = replace(fit.run, settings=fit.run.settings | {"room": model.num_topics})
    fit, parameters = replace(fit, run=run, ending=None), _cut(fit.parameters, used)
    return replace(fit, model=smaller, inferencer=inferencer, parameters=parameters, trace=trace, draws=draws)


def _cut_chain(fit: Fit, chain: list[Any], used: np.ndarray) -> list[Any]:
    """Each draw keeps the topics that are most like those used."""
    topics, cut = fit.topic_word()[used], []
    for packed in chain:
        draw = {name: unpack(parts) for name, parts in packed.items()}
        own = draw["topic_word"].mean() if isinstance(draw["topic_word"], Dirichlets) else draw["topic_word"]
        order = match_topics(topics.astype(np.float32), own.astype(np.float32)) if fit.model.interchangeable else used
        cut.append({name: pack(value) for name, value in _cut(draw, order).items()})
    return cut


def _cut(sites: dict[str, Any], used: np.ndarray) -> dict[str, Any]:
    def cut(value: Any, axis: int) -> Any:
        if isinstance(value, Dirichlets):
            along = np.ndim(value.prior) >= -axis
            return Dirichlets(value.counts.take(used, axis), value.prior.take(used, axis) if along else value.prior)
        value = value.take(used, axis)
        return value if axis == -2 else (value + 1e-30) / (value + 1e-30).sum(-1, keepdims=True)

    return {name: cut(value, _AXES[name]) if name in _AXES else value for name, value in sites.items()}
