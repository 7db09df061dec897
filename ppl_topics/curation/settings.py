"""A fit's model for other topics or words."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_topics.errors import InputError
from ppl_topics.models import TopicModel
from ppl_topics.results import Fit
from ppl_topics.results.matching import places


def model_for(fit: Fit, sources: list[list[int]], vocabulary: list[str]) -> TopicModel:
    """Settings with an entry for each topic or word follow them."""
    model, settings = fit.model, fit.model.settings()
    changes = _by_word(settings, fit.vocabulary, vocabulary) if vocabulary != fit.vocabulary else {}
    if len(sources) != len(fit.inferencer.topics[0]):
        changes |= _by_topic(model, settings, sources, len(fit.inferencer.topics[0]))
    if (formula := getattr(model, "formula", None)) and not getattr(model, "prevalence", True):
        changes["prevalence"] = formula.text  # made from a corpus's covariates, which the fit's corpus no longer names
    if not changes:
        return model
    rebuilt = type(model)(**settings | changes)
    rebuilt.design = model.design
    return rebuilt


def _by_topic(model: TopicModel, settings: dict[str, Any], sources: list[list[int]], size: int) -> dict[str, Any]:
    if "num_topics" not in inspect.signature(type(model).__init__).parameters and "num_topics" not in settings:
        raise InputError(f"{type(model).__name__}'s constructor must take num_topics for their number to change")
    widths: Any = model.num_topics
    changes: dict[str, Any] = {"num_topics": [len(sources), *widths[1:]] if np.ndim(widths) else len(sources)}
    if np.shape(settings.get("alpha", ())) == (size,):  # a Dirichlet's concentrations add up as its parts do
        alpha = np.array(settings["alpha"], float)
        alpha /= np.bincount(np.concatenate(sources).astype(int), minlength=size).clip(1)
        changes["alpha"] = [float(alpha[own].sum() if own else alpha.mean()) for own in sources]
    if seeds := getattr(model, "seeds", None):
        # Seeded topics come first, and edits keep that so: the part of a split that comes last has no seeds.
        seeded = [own for topic, each in enumerate(sources) if (own := [k for k in each if topic <= k < len(seeds)])]
        lists = [[word for k in own for word in seeds[k]] for own in seeded]
        if isinstance(settings.get("seed_words"), Mapping):
            names = [" + ".join(model.topic_names[k] for k in own) for own in seeded]
            changes["seed_words"] = dict(zip(names, lists, strict=True)) or None
        else:
            changes["seed_words"] = lists or None
    return changes


def _by_word(settings: dict[str, Any], before: list[str], after: list[str]) -> dict[str, Any]:
    columns, changes = places(after, before), dict[str, Any]()

    def moved(values: Any, missing: Any) -> np.ndarray:
        values = np.asarray(values)
        return np.concatenate([values, np.full((1, *values.shape[1:]), missing, values.dtype)])[columns]

    if np.shape(settings.get("eta", ())) == (len(before),):
        changes["eta"] = moved(np.array(settings["eta"], float), np.median(settings["eta"]))
    if isinstance(settings.get("word_embeddings"), np.ndarray):
        changes["word_embeddings"] = moved(settings["word_embeddings"], np.nan)
    if isinstance(tree := settings.get("taxonomy"), Mapping) and "parents" in tree:  # a new word has no concept
        changes["taxonomy"] = {**tree, "parents": [moved(tree["parents"][0], -1).tolist(), *tree["parents"][1:]]}
    return changes
