"""`pt.program`."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.export.relay import Relay, Runner
from ppl_topics.inference.predict.batches import new_batches
from ppl_topics.inference.svi.inferencer import GuideInferencer
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import Shape, TopicModel
from ppl_topics.models.checking import explained
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.conjugate import DirichletFactor
from ppl_topics.results import Fit
from ppl_topics.results.posterior import Posterior
from ppl_topics.tracing.sites import ParameterStore, Recorder, Site

_NUMBERS = itertools.count()  # so that two programs' parameters have different names in Pyro's one store


@dataclass(frozen=True)
class PyroProgram:
    """Call `model(*args)` and `guide(*args)`. `module` holds their parameters, which are copies."""

    model: Callable[[Batch], None]
    guide: Callable[[Batch], None]
    args: tuple[Batch]
    module: nn.Module


def program(model: TopicModel | Fit, corpus: Any = None, *, seed: int = 0) -> PyroProgram:
    """A model on a corpus as plain Pyro functions, for `render_model`, `Predictive`, autoguides, `SVI` and `MCMC`.

    Args:
        model: A model, whose guide is the one that `inference.SVI` would start from. Or a fit, which brings its trained
            parameters and guide; a sampler's guide gives one of its stored draws at each call.
        corpus: The documents to observe; by default a fit's own.
        seed: Under which a model's parameters are made.

    Returns:
        The functions `model` and `guide`, and the `args` to call them with.

    Examples:
        >>> import pyro
        >>> program = pt.program(pt.models.LDA(3), corpus[:4])
        >>> pyro.poutine.trace(program.model).get_trace(*program.args).nodes["doc_topic"]["value"].shape
        torch.Size([4, 3])
    """
    fit = model if isinstance(model, Fit) else None
    if fit is None and not isinstance(model, TopicModel):
        raise InputError(f"model must be a fit or a TopicModel object, such as models.LDA(20), not {model!r}")
    if corpus is None and (fit is None or (corpus := fit.corpus) is None):
        raise InputError("give the corpus that the program is to observe")
    own: Any = fit.model if fit else model
    if fit:
        corpus = fit.prepare(corpus)
    else:
        own = own.designed(corpus := own.prepared(Corpus.of(corpus)))
        corpus = own.design.applied(corpus)
    own = own.resolved(corpus.vocabulary)
    batch = Batch.of(corpus, None if fit and corpus.labels is None else own.encode_labels(corpus))
    guide: Callable[[Batch], Runner]
    with isolated(seed):
        if fit is not None and isinstance(fit.inferencer, GuideInferencer):
            module: Any = GuideInferencer.variational_of(fit.inferencer.state(), own, fit.vocabulary)
            module.register, guide = fit.inferencer.variational.register, _trainable(module)
            index = torch.cat([each.index for each in new_batches(module, corpus, module.reads_numbers)])
            batch = batch.numbered(index.numpy(), module.shape.num_docs) if module.reads_numbers else batch
        elif fit is not None:
            module = _Bare(own, corpus)
            guide = _from_draws(fit, corpus, module)
        else:
            try:
                guide = _trainable(module := Variational.of(own, corpus))
            except InputError as error:
                module, guide = _Bare(own, corpus), _refusing(f"SVI has no guide for this model: {error}")
        with torch.no_grad(), explained(own, batch, dict):
            sites = _sites(module.eval(), batch, lambda site: site.fn.sample())
    depth = max((-frame.dim for site in sites for frame in site.plates), default=0)
    dense, name = batch.counts and batch.counts.to_dense(), f"{type(own).__name__}_{next(_NUMBERS)}"

    def relayed(runner: Callable[[Batch], Runner]) -> Callable[[Batch], None]:
        def function(given: Batch) -> None:
            pyro.module(name, module)
            counts: Any = dense if given.counts is batch.counts else given.counts and given.counts.to_dense()
            Relay(given, counts, depth)(runner(given))

        return function

    return PyroProgram(relayed(lambda batch: _modelled(module, batch)), relayed(guide), (batch,), module)


class _Bare(nn.Module):
    """A built model that has not been checked for any engine."""

    def __init__(self, model: TopicModel, corpus: Corpus) -> None:
        super().__init__()
        self.model = model.built(Shape.of(corpus))
        self.store = ParameterStore(self.model)


class _UnknownError(Exception):
    """Ends a run at the first site that has no value yet."""


def _sites(module: Any, batch: Batch, choose: Callable[[Site], Tensor]) -> list[Site]:
    sites: dict[str, Site] = {}
    with suppress(_UnknownError), Recorder(lambda site: choose(sites.setdefault(site.name, site)), module.store, sites):
        module.model.call("model", batch)
    return list(sites.values())


def _modelled(module: Any, batch: Batch) -> Runner:
    def run(values: dict[str, Tensor], copy: int) -> list[Site]:
        def value(site: Site) -> Tensor:
            if site.name not in values:
                raise _UnknownError
            return values[site.name]

        return _sites(module, batch, value)

    return run


class _Positive(nn.Module):
    def forward(self, free: Tensor) -> Tensor:
        return free.exp()

    def right_inverse(self, value: Tensor) -> Tensor:
        return value.log().contiguous()


def _trainable(variational: Variational) -> Callable[[Batch], Runner]:
    """Pyro takes no natural gradients, so the factors that those move become parameters."""
    for factor in [part for part in variational.modules() if isinstance(part, DirichletFactor)]:
        concentration = factor.concentration
        del factor.concentration
        factor.concentration = nn.Parameter(concentration)
        register_parametrization(factor, "concentration", _Positive())
    return lambda batch: lambda values, copy: variational.guide_sites(batch, values)


def _from_draws(fit: Fit, corpus: Corpus, module: _Bare) -> Callable[[Batch], Runner]:
    posterior = Posterior(fit, corpus)

    def guide(batch: Batch) -> Runner:
        draws: dict[int, Any] = defaultdict(draw_one)

        def run(values: dict[str, Tensor], copy: int) -> list[Site]:
            sites = [site for site in _sites(module, batch, partial(stored, draws[copy])) if site.latent]
            return [replace(site, fn=dist.Delta(site.value, event_dim=site.fn.event_dim)) for site in sites]

        return run

    def draw_one() -> dict[str, np.ndarray]:
        draw = posterior.at(int(torch.randint(posterior.chains, ())), int(torch.randint(len(posterior), ())))
        whole = len(draw.get("doc_topic", ())) == len(corpus)  # a sampler may have kept some documents only
        return draw if whole else draw | {"doc_topic": fit.transform(corpus)}

    def stored(draw: dict[str, np.ndarray], site: Site) -> Tensor:
        if site.name not in draw or np.shape(draw[site.name]) != site.fn.shape():
            raise InputError(f"the fit has no draws of the site {site.name!r} for these documents, so it has no guide")
        value = torch.tensor(draw[site.name])
        tiny = torch.finfo().tiny if site.fn.support is dist.constraints.simplex else -torch.inf
        return value.to(torch.get_default_dtype()).clamp_min(tiny) if value.is_floating_point() else value

    return guide


def _refusing(message: str) -> Callable[[Batch], Runner]:
    def guide(batch: Batch) -> Runner:
        raise InputError(message)

    return guide
