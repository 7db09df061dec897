"""Settings and data that a model and its engine accept, and that would then play no part in the fit."""

import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputWarning
from ppl_topics.models import PGBN, STM, GraphLDA, TopicModel
from ppl_topics.models.seeded import Seeded


def warn(model: TopicModel, engine: Any, corpus: Corpus) -> None:
    for sentence in sentences(model, engine, corpus):
        warnings.warn(sentence, InputWarning, stacklevel=4)


def sentences(model: Any, engine: Any, corpus: Corpus) -> Iterator[str]:
    """Only the library's own models are known: a user's program may read anything."""
    if not type(model).__module__.startswith("ppl_topics."):
        return
    if corpus.covariates is not None and not (model.design or getattr(model, "reads_covariates", False)):
        named = ", ".join(covariate.column for covariate in corpus.preprocessor.covariates)
        yield f"{type(model).__name__} has no term for covariates, so it does not model {named or 'those given'}"
    for owner, names, reason in _rules(model, engine):
        for name in filter(lambda name: _is_set(owner, name), names.split()):
            yield f"the setting {name} is ignored, since {reason}"


def _rules(model: Any, engine: Any) -> Iterator[tuple[Any, str, str]]:
    """(the model or an engine, some of its settings, why they do nothing here)."""
    name, start = type(engine).__name__, getattr(engine, "start", None)
    if not hasattr(engine, "epochs"):
        yield model, "hidden_dim", f"{name} trains no encoder"
    elif not isinstance(model, Seeded | PGBN | GraphLDA):
        yield engine, "collapsed", f"{type(model).__name__} has no Dirichlet topics to sum out"
    if isinstance(model, Seeded) and not model.seeds:
        yield model, "seed_weight", "there are no seed words"
    if isinstance(model, STM) and model.content is None:
        yield model, "closeness", "there is no content column"
    if isinstance(model, PGBN) and model.rate is not None:
        yield model, "rate_prior", "rate is fixed"
    if isinstance(model, GraphLDA):
        if model.paths == 1:
            yield model, "kappa", "each document has one path"
        if model.levels == "dirichlet":
            yield model, "tau_prior", "the levels are Dirichlet, with the prior gamma"
    if hasattr(engine, "anchors"):
        yield model, "coefficient_scale noise", "anchor words fit a predictor of their own"
        if not hasattr(model, "coding"):
            yield engine, "label_weight label_weighting", "the model has no labels; supanchor has"
    if hasattr(start, "anchors"):
        yield start, "inference hybrid", "the anchors only start the fit"


def _is_set(owner: Any, name: str) -> bool:
    parameter = inspect.signature(type(owner).__init__).parameters.get(name)
    return parameter is not None and not np.array_equal(getattr(owner, name, parameter.default), parameter.default)
