"""Interactive modelling: change a fit's anchors, and recover the topics from the co-occurrences that it kept."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.workers import Workers
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError
from ppl_topics.inference.anchors.cooccurrence import Cooccurrence
from ppl_topics.inference.anchors.engine import AnchorWords, checked_anchors
from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.anchors.supervision import train_predictor
from ppl_topics.inference.engine import Job
from ppl_topics.models.parts.seeds import word_groups
from ppl_topics.models.supervised import TopicRegression
from ppl_topics.results import Fit
from ppl_topics.results.fit import resolve_threads


def edit_anchors(
    fit: Fit, corpus: Any = None, *, add: Any = (), remove: Any = (), combine: Any = (), threads: int | None = None
) -> Fit:
    """Change the anchors of a fit by anchor words, and recover its topics again.

    Args:
        fit: Of `anchor` or `supanchor`.
        corpus: The training documents, with their labels if the model is supervised. A saved fit does not hold them,
            and needs them for all but an unsupervised removal.
        add: An anchor for each new topic: a word, or a list of words.
        remove: Words to take out of the anchors. A topic goes when its last word does.
        combine: Lists of words that are to anchor one topic in tandem. Topics that any of them anchors are merged.
        threads: By default every core.

    Returns:
        A new fit. Topics keep their order and their names, and new ones come last.

    Examples:
        >>> pt.edit_anchors(pt.fit("anchor", corpus, num_topics=3), add=[["oil", "gas"]]).anchors()[-1]
        ('oil', 'gas')
    """
    old = fit.inferencer
    if not isinstance(old, AnchorInferencer):
        raise InputError("only a fit by anchor words has anchors to edit; fit the model anchor or supanchor")
    if isinstance(combine, list | tuple) and combine and all(isinstance(word, str) for word in combine):
        combine = [combine]
    before, corpus = old.anchor_words(fit.vocabulary), fit.corpus if corpus is None else fit.prepare(corpus)
    edited = _edited(before, word_groups("remove", remove), word_groups("combine", combine))
    words = edited + word_groups("add", add)
    if not words:
        raise InputError("this edit leaves no anchor; keep at least one")
    anchors = checked_anchors(words, fit.vocabulary, old.space.marginal, before)

    def documents() -> Corpus:
        if corpus is None:
            raise InputError("this edit needs the training documents, which a saved fit does not hold; give them too")
        if corpus.num_tokens != old.space.num_tokens:
            raise InputError(
                f"these documents have {corpus.num_tokens:,} tokens, and the fit's had {old.space.num_tokens:,}; "
                "give the training documents"
            )
        return corpus

    engine = AnchorWords(**{name: fit.run.settings[name] for name in ("l2", "beta", "inference")})
    model, threads, began = _resized(fit, before, words), resolve_threads(threads), time.perf_counter()
    with single_threaded(), Workers(threads) as workers:
        space = old.space.with_anchors(anchors, lambda: Cooccurrence(documents().counts, workers))
        found = engine.recover(model, space, anchors, workers)
        parameters = {"alpha": found.alpha}
        if isinstance(model, TopicRegression):
            job, mix = Job(model, documents(), fit.run.seed, threads), float(fit.parameters["topic_weight"])
            parameters = train_predictor(found, job, model.encode_labels(job.corpus), model.coding, mix)
            earlier = dict(zip(map(tuple, before), old.changes or [], strict=True))
            found.changes = [earlier.get(tuple(anchor), "given") for anchor in words]
    run = replace(fit.run, threads=threads, seconds=time.perf_counter() - began)
    gone = {word for group in word_groups("remove", remove) for word in group}
    names = _followed(fit, [set(anchor) - gone for anchor in before], edited, model)
    return replace(fit, model=model, inferencer=found, parameters=parameters, run=run, names=names, corpus=corpus)


def _followed(fit: Fit, before: list[set[str]], anchors: list[list[str]], model: Any) -> dict[tuple[int, int], str]:
    """A name goes where its topic's anchor words went, even a seeded topic's. Merged topics join their names."""
    old, names = fit.topic_notes().get("name", [""] * len(before)), {}
    for topic, anchor in enumerate(anchors):
        # A word may be in several anchors, so one that is as it was has its own name alone.
        sources = [k for k, words in enumerate(before) if words == set(anchor)]
        sources = sources or [k for k, words in enumerate(before) if words and words <= set(anchor)]
        name = " + ".join(dict.fromkeys(old[k] for k in sources if old[k]))
        if name and [name] != list(model.topic_names[topic : topic + 1]):
            names[0, topic] = name
    return names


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
