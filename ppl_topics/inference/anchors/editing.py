"""Interactive modelling: change a fit's anchors, and recover the topics from the co-occurrences that it kept."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.compute.workers import Workers
from ppl_topics.errors import InputError
from ppl_topics.inference.anchors.engine import AnchorWords, checked_anchors
from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.anchors.supervision import train_predictor
from ppl_topics.inference.engine import Job
from ppl_topics.inference.warm_start import single_threaded
from ppl_topics.models.parts.seeds import word_groups
from ppl_topics.models.supervised import TopicRegression
from ppl_topics.results import Fit
from ppl_topics.results.fit import resolve_threads


def edit_anchors(
    fit: Fit, corpus: Any = None, *, add: Any = (), remove: Any = (), combine: Any = (), threads: int | None = None
) -> Fit:
    """A new fit with other anchors. Topics keep their order, and new ones come last.

    remove:  words to take out of the anchors. A topic goes when its last word does.
    combine: lists of words that are to anchor one topic in tandem. Topics that any of them anchors are merged.
    add:     an anchor for each new topic: a word, or a list of words.
    corpus:  for a supervised fit only, the labelled documents on which its predictor is trained anew.
    """
    old = fit.inferencer
    if not isinstance(old, AnchorInferencer):
        raise InputError("only a fit by anchor words has anchors to edit; fit the model anchor or supanchor")
    if isinstance(fit.model, TopicRegression) and corpus is None:
        raise InputError("a supervised fit trains its predictor anew after an edit: give its labelled documents too")
    if isinstance(combine, list | tuple) and combine and all(isinstance(word, str) for word in combine):
        combine = [combine]
    before = old.anchor_words(fit.vocabulary)
    words = _edited(before, word_groups("remove", remove), word_groups("combine", combine)) + word_groups("add", add)
    anchors = checked_anchors(words, fit.vocabulary, before)
    most = max(old.space.points.shape[1], len(before))
    if not 0 < len(anchors) <= most:
        raise InputError(
            f"this fit's co-occurrences support 1 to {most} anchors, not {len(anchors)}; "
            "for more, fit again with a larger num_topics and AnchorWords(anchors=...)"
        )
    settings = {name: fit.run.settings[name] for name in ("l2", "beta", "inference")}
    engine, model = AnchorWords(**settings), _resized(fit, before, words)
    threads = resolve_threads(threads)
    job = Job(model, fit.prepare([] if corpus is None else corpus), fit.run.seed, threads)
    with single_threaded(threads), Workers(threads) as workers:
        found = engine.recover(model, old.space, anchors, workers)
        parameters = {"alpha": found.alpha}
        if isinstance(model, TopicRegression):
            labels, mix = model.encode_labels(job.corpus), float(fit.parameters["topic_weight"])
            parameters = train_predictor(found, job, labels, model.coding, mix)
            notes = zip(before, old.changes or [], strict=True)
            earlier = {tuple(anchor): note for anchor, note in notes}
            found.changes = [earlier.get(tuple(anchor), "edited") for anchor in words]
    run = replace(fit.run, threads=threads, seconds=job.seconds)
    return replace(fit, model=model, inferencer=found, parameters=parameters, run=run)


def _edited(anchors: list[list[str]], remove: list[list[str]], combine: list[list[str]]) -> list[list[str]]:
    for word in (word for words in remove for word in words):
        if not any(word in anchor for anchor in anchors):
            raise InputError(f"{word!r} is not an anchor word; remove one of {', '.join(map('+'.join, anchors))}")
        anchors = [rest for anchor in anchors if (rest := [other for other in anchor if other != word])]
    for words in combine:
        merged = [k for k, anchor in enumerate(anchors) if set(anchor) & set(words)]
        tandem = list(dict.fromkeys([word for k in merged for word in anchors[k]] + words))
        place = min(merged, default=len(anchors))
        anchors = [
            *anchors[:place],
            tandem,
            *(anchor for k, anchor in enumerate(anchors) if k > place and k not in merged),
        ]
    return anchors


def _resized(fit: Fit, before: list[list[str]], anchors: list[list[str]]) -> Any:
    """The model for these anchors. Seeded topics come first, and stay seeded unless they were edited or displaced."""
    old, settings = fit.model, fit.model.settings()
    kept = next((k for k, seeds in enumerate(old.seeds) if anchors[k : k + 1] != [seeds]), len(old.seeds))
    seeds = dict(zip(old.topic_names[:kept], old.seeds, strict=False)) if old.topic_names else old.seeds[:kept]
    alpha = old.alpha
    if np.ndim(alpha):
        alpha = [alpha[before.index(anchor)] if anchor in before else float(np.mean(alpha)) for anchor in anchors]
    return type(old)(**settings | {"num_topics": len(anchors), "alpha": alpha, "seed_words": seeds or None})
