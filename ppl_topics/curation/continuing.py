"""From an outline to a fit that remembers where it came from."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppl_topics.curation import engines, graphs
from ppl_topics.curation.outline import Outline, is_graph
from ppl_topics.curation.settings import model_for
from ppl_topics.errors import InputError, InputWarning, whole
from ppl_topics.inference import Gibbs
from ppl_topics.inference.engine import Job
from ppl_topics.inference.runtime.checkpoint import digest
from ppl_topics.inference.starts.earlier import EARLIER
from ppl_topics.models import HLDA, GraphLDA
from ppl_topics.results import Fit
from ppl_topics.results.alignment import RECURS, pairs, similarities
from ppl_topics.results.fit import resolve_threads
from ppl_topics.results.history import Step, listed
from ppl_topics.results.matching import fit_similarities

_LOST = 0.5  # the similarity to its former self below which a topic loses its name
_TIE = 0.05  # of similarity, within which a topic is taken to have stayed in its place


@dataclass(frozen=True)
class Continuation:
    """What every operation takes."""

    engine: Any = None
    seed: int = 0
    threads: int | None = None
    progress: bool = False
    checkpoint: Any = None

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(whole("seed", self.seed, 0))

    @cached_property
    def workers(self) -> int:
        return resolve_threads(self.threads)

    def run(self, fit: Fit, outline: Outline, action: str, summary: str, effort: float) -> Fit:
        """See `engines.started` for `effort`. An engine that the user gave runs for as long as it says."""
        engine = engines.own_engine(fit) if self.engine is None else engines.checked_engine(self.engine)
        share = effort if self.engine is None else None
        model = model_for(fit, outline.sources, outline.corpus.vocabulary)
        if fit.inferencer.num_covariates and not model.design and outline.corpus.covariates is None:
            raise InputError("the model was fitted with covariates, so all the documents need the same ones")
        job = Job.checked(model, outline.corpus, self.seed, self.threads, self.progress, self.checkpoint)
        if isinstance(model, GraphLDA):
            if not isinstance(engine, Gibbs):
                raise InputError(f"a graph is refitted by an inference.Gibbs engine, not by {engine!r}")
            engine = replace(engines.shortened(engine, fit, job, share), start="random")
        else:
            engine = engines.started(engine, fit, job, outline, share)

        edited = None if action in ("update", "refit") else outline.topics

        def run(job: Job) -> Fit:
            if isinstance(model, GraphLDA):
                options = {"earlier": fit.inferencer, "counts": outline.counts}
                found = engine.sample(engine, job, graphs.RefitKernel, lambda _: options)
            else:
                found = engine.run(job)
            if share is not None and "epochs" in found.run.settings:  # what the user asked for, for the next time
                settings = found.run.settings | {"epochs": fit.run.settings.get("epochs")}
                found = replace(found, run=replace(found.run, settings=settings))
            found = graphs.renumbered(fit, outline.topics, found) if isinstance(model, HLDA) else found
            return following(fit, found, outline.sources, action, summary, edited)

        return engine.fit(job, run, **{"the earlier fit": digest([fit.topic_word(), outline.sources, summary])})


def following(before: Fit, fit: Fit, sources: list[list[int]], action: str, summary: str, edited: Any = None) -> Fit:
    """With the record and the names of the fit `before`. A name goes to the topic that is now nearest to its own, as
    that was before or as it was `edited`, (K, V)."""
    names: dict[tuple[int, int], str] = {}
    origins: list[list[int]] = [[] for _ in fit.inferencer.topics[0]]
    closeness, stabilities = np.zeros(len(origins)), np.full(len(origins), np.nan)
    for layer in range(fit.num_layers):
        table = fit_similarities(before, fit, layer) if edited is None else similarities(edited, fit.topic_word())
        own = [[topic] for topic in range(len(table))] if layer else sources[: len(table)]
        matched = zip(*(side.tolist() for side in pairs(table + _TIE * np.eye(*table.shape))), strict=True)
        place, given = {k: new for k, new in matched if table[k, new] >= _LOST}, _names(before, layer, own)
        names |= {(layer, place[k]): name for k, name in given.items() if k in place}
        steady = [k for k, new in place.items() if k == new and table[k, k] >= RECURS]
        # The parts of a split are meant to move, and a graph's small nodes come and go.
        watched = given if is_graph(before) else [k for k, old in enumerate(own) if own.count(old) == 1]
        _warn(action, layer, [k for k in watched if k not in steady], [given[k] for k in given if k not in place])
        for k, new in () if layer else place.items():
            origins[new], closeness[new] = own[k], table[k, new]
            if k in steady and len(own[k]) == own.count(own[k]) == 1:
                stabilities[k] = before.stability()[own[k][0]]
    step = Step(action, summary, origins, closeness.round(4).tolist())
    settings = fit.run.settings | {"start": EARLIER} if "start" in fit.run.settings else fit.run.settings
    if "ppl_topics." in str(settings.get("kernel")):  # chosen here, and not by the user
        settings = settings | {"kernel": None}
    return replace(
        fit,
        inferencer=fit.inferencer.refined(getattr(before.inferencer, "refinement", 0)),
        run=replace(fit.run, settings=settings, start=fit.run.start and EARLIER),
        names=names,
        forms=before.word_forms if fit.preprocessor.tokenizes_like(before.preprocessor) else {},
        history=(*before.history, step),
        stabilities=None if np.isnan(stabilities).all() else stabilities,
    )


def _names(fit: Fit, layer: int, sources: list[list[int]]) -> dict[int, str]:
    """Merged topics join their names, and the later parts of a split are numbered, also if seed words gave the name."""
    shown, names = fit.topic_notes(layer).get("name", []), {}
    for topic, own in enumerate(sources):
        part = sources[: topic + 1].count(own)
        if any((layer, k) in fit.names or (part > 1 and shown and shown[k]) for k in own):
            names[topic] = " + ".join(dict.fromkeys(shown[k] for k in own if shown[k])) + f" ({part})" * (part > 1)
    return names


def _warn(action: str, layer: int, changed: list[int], lost: list[str]) -> None:
    if changed or lost:
        which = f"{listed('topic', changed)}{f' of layer {layer}' * bool(layer)}" if changed else "some topics"
        gone = f"; no topic now suits {listed('the name', [*map(repr, lost)])}, which had to go" if lost else ""
        advice = ". with_words=True, or --with-words, drops a topic's own words with it" * (action == "drop")
        warnings.warn(f"{which} changed a good deal as inference went on, so read again{gone}{advice}", InputWarning, 8)
