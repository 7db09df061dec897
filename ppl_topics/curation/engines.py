"""The engine that goes on from an outline, and for how long."""

import ast
import math
import warnings
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ppl_topics.catalog import ENGINES
from ppl_topics.curation import graphs
from ppl_topics.curation.holding import BARRED, CELLS, HoldingSVI, barred_cells, merged_topics
from ppl_topics.curation.kernels import CONTINUED, ContinuedDerived
from ppl_topics.curation.outline import ETA, Outline
from ppl_topics.curation.weights import carried_state
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.inference import SVI, AnchorWords, Gibbs
from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.engine import Job
from ppl_topics.inference.kernels.tokens import Tokens
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.starts.earlier import Earlier
from ppl_topics.models import HLDA, HPAM, SLDA, GraphLDA
from ppl_topics.results import Fit

#: The settings that were about one run. Chains from one start would not be independent, so there is one.
_OF_A_RUN = "sweeps", "warmup", "chains", "until", "jobs", "epochs", "start", "kernel", "anchors", "device"
#: The steps that a fresh fit by SVI takes at least, and the documents in each: with an encoder, and without.
_STEPS = {True: (400, 200), False: (90, 1000)}
_EPOCHS = 6  # and its epochs
_TUNING = 16  # sweeps that a kernel which adapts needs for that
_TABLES = 5  # that a document passes up to a layer, roughly


def own_engine(fit: Fit) -> Any:
    """With the fit's settings, but as yet without a length or a start. A graph is continued by its sampler."""
    kind: Any = next((kind for kind in ENGINES.values() if kind.__name__ == fit.run.engine), None)
    if kind is None or not issubclass(kind, Gibbs | SVI | AnchorWords):
        raise InputError(
            f"a fit by {fit.run.engine} cannot go on from given topics; choose another engine for that, as with "
            "engine=inference.Gibbs() or --engine gibbs"
        )
    kind = Gibbs if isinstance(fit.model, GraphLDA) else kind
    names = {field.name for field in fields(kind)}
    settings = {name: value for name, value in fit.run.settings.items() if name in names and name not in _OF_A_RUN}
    settings |= {"moves": ast.literal_eval(settings["moves"])} if settings.get("moves") else {}
    settings |= {"device": "cpu"} if "device" in names and fit.run.settings.get("device") == "cpu" else {}
    return kind(**settings)


def checked_engine(engine: Any) -> Any:
    if not isinstance(engine, Gibbs | SVI | AnchorWords):
        raise InputError(f"engine must be one that can start from topics, such as inference.Gibbs(), not {engine!r}")
    if getattr(engine, "start", None) != getattr(type(engine), "start", None):
        warnings.warn("the setting start is ignored, since inference goes on from the old fit", InputWarning, 5)
    return engine


def started(engine: Any, fit: Fit, job: Job, outline: Outline, effort: float | None) -> Any:
    """`effort` is the share of a short fresh fit's steps to take. None leaves the length to the engine."""
    if isinstance(engine, AnchorWords):
        return replace(engine, anchors=_anchors(fit, job, outline))
    earlier = Earlier(_layers(fit, outline), outline.proportions, _parameters(fit, outline))
    if held := merged_topics(fit.history, outline.sources):
        earlier.parameters[CELLS] = barred_cells(outline.counts, held)
        earlier.layers[0][earlier.parameters[CELLS]] = ETA if isinstance(engine, SVI) else BARRED
    if isinstance(engine, SVI):
        engine = HoldingSVI(**vars(engine)) if held and type(engine) is SVI else engine
        tensors = carried_state(fit, job, outline.counts)
        if effort is not None:
            epochs = fit.run.settings.get("epochs")  # as many as the user asked for
            if tensors is not None:
                steps, batch_size = _STEPS[fit.inferencer.variational.amortised]  # type: ignore[attr-defined]
                per_epoch = math.ceil(len(job.corpus) / (engine.batch_size or batch_size))
                epochs = min(math.ceil(effort * max(steps / per_epoch, _EPOCHS)), epochs or math.inf)
            engine = replace(engine, epochs=epochs)
        return replace(engine, start=replace(earlier, tensors=tensors))

    kernel = engine.kernel_of(job)
    if isinstance(job.model, HLDA):
        proportions, paths = graphs.on_paths(fit, outline)
        earlier = replace(earlier, proportions=proportions, parameters=earlier.parameters | paths)
    elif isinstance(job.model, HPAM):
        earlier.parameters["from_super"] = fit.inferencer.state()["from_super"]
    if kernel in CONTINUED:
        engine = replace(engine, kernel=CONTINUED[kernel])
    elif engine.kernel is None and not (issubclass(kernel, Tokens) or kernel.__module__.startswith("ppl_topics.")):
        engine = replace(engine, kernel=ContinuedDerived)  # a kernel of the user's own need not heed a start
    return replace(shortened(engine, fit, job, effort), start=earlier)


def shortened(engine: Gibbs, fit: Fit, job: Job, effort: float | None) -> Gibbs:
    """A fit that ran until its `reported` intervals were reliable does so again."""
    if effort is None or (getattr(job.model, "reported", None) and fit.run.settings.get("sweeps") is None):
        return engine
    kernel = engine.kernel_of(job)
    half = max(math.ceil(effort * kernel.plateau.least), _TUNING * kernel.adapts)
    return replace(engine, sweeps=2 * half, thin=min(engine.thin, max(half // 6, 1)))


def _parameters(fit: Fit, outline: Outline) -> dict[str, Any]:
    """A program's sites come from one draw, since a mean need not lie in a site's support. Regression coefficients
    follow their topics, and a new topic gets the average."""
    if isinstance(fit.inferencer, DrawsInferencer):
        return fit.inferencer.draws[-1] | fit.inferencer.fixed
    if fit.run.engine != "Gibbs":  # another engine's estimates may mean something else
        return {}
    if not isinstance(fit.model, SLDA):
        return dict(fit.parameters)
    old = fit.parameters["coefficients"]
    return fit.parameters | {"coefficients": np.array([old[own or slice(None)].mean(0) for own in outline.sources])}


def _layers(fit: Fit, outline: Outline) -> list[np.ndarray]:
    """Above the words only the matrices are known, so their counts are a guess. New topics start below every parent."""
    layers = [outline.counts + ETA]
    for factor in getattr(fit.inferencer, "factors", [None])[1:]:
        factor = np.pad(factor, [(0, 0), (0, len(layers[-1]) - factor.shape[1])], "mean")
        layers.append((factor * _TABLES * len(outline.corpus) / len(factor)).clip(1e-3))
    return layers


def _anchors(fit: Fit, job: Job, outline: Outline) -> list[list[str]]:
    """A topic keeps its anchor words, and merged ones work in tandem. Any other gets the word that is most its own."""
    vocabulary, seeds = job.corpus.vocabulary, getattr(job.model, "seeds", [])
    old = fit.inferencer.anchor_words(fit.vocabulary) if isinstance(fit.inferencer, AnchorInferencer) else None
    anchors, known = list(seeds), set(vocabulary)
    for own in outline.sources[len(seeds) :]:
        whole = old and outline.sources.count(own) == 1
        anchors.append([word for k in own for word in old[k] if word in known] if old and whole else [])
    counts = outline.counts
    scores = counts * (counts / counts.sum(0).clip(1e-300)) ** 3
    for topic, row in enumerate(scores):
        if not anchors[topic]:
            taken = {word for words in anchors for word in words}
            anchors[topic] = [next(vocabulary[i] for i in np.argsort(-row) if vocabulary[i] not in taken)]
    return anchors[len(seeds) :]
