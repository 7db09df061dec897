"""From a paper's name to its model and engine, and the entry points `fit` and `from_topics`."""

import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics import models
from ppl_topics.corpus import Preprocessor
from ppl_topics.corpus.checks import checked_words
from ppl_topics.errors import InputError, one_of
from ppl_topics.inference import NUTS, SVI, AnchorWords, Engine, Gibbs, Hybrid
from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.engine import Job
from ppl_topics.inference.kernels.graph_lda import GraphInferencer
from ppl_topics.inference.kernels.graph_lda.older import with_saved_anchor
from ppl_topics.inference.kernels.hlda import TreeInferencer
from ppl_topics.inference.kernels.hpam import PachinkoInferencer
from ppl_topics.inference.kernels.pgbn import PGBNInferencer
from ppl_topics.inference.mcmc.kernel import has_kernel
from ppl_topics.inference.planning import derivable
from ppl_topics.inference.predict.assignments import AssignmentSampler
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.runtime.checkpoint import Checkpoint
from ppl_topics.inference.starts.grounding import as_checkpointed, grounded
from ppl_topics.inference.svi.inferencer import GuideInferencer
from ppl_topics.inference.trimming import trimmed
from ppl_topics.models import TopicModel
from ppl_topics.models.gamma_belief import GammaBeliefNetwork
from ppl_topics.models.parts.design import Design
from ppl_topics.results import Fit, Inferencer, Run
from ppl_topics.results.fold_in import FoldIn


@dataclass(frozen=True)
class Entry:
    model: type[TopicModel]
    engine: Callable[..., Engine]

    @property
    def layered(self) -> bool:
        """Whether `num_topics` lists the widths of layers."""
        return issubclass(self.model, GammaBeliefNetwork | models.GraphLDA | models.HPAM)


CATALOG = {
    "lda": Entry(models.LDA, Gibbs),
    "dmr": Entry(models.DMR, Gibbs),
    "stm": Entry(models.STM, Gibbs),
    "ctm": Entry(models.CTM, Gibbs),
    "dtm": Entry(models.DTM, Gibbs),
    "author-topic": Entry(models.AuthorTopic, Gibbs),
    "hdp": Entry(models.HDP, Gibbs),
    "gsdmm": Entry(models.GSDMM, Gibbs),
    "bursty-lda": Entry(models.BurstyLDA, Gibbs),
    "contextual": Entry(models.Contextual, Gibbs),
    "prodlda": Entry(models.ProdLDA, SVI),
    "nvitm": Entry(models.NVITM, SVI),
    "etm": Entry(models.ETM, SVI),
    "hyperetm": Entry(models.HyperETM, SVI),
    "pgbn": Entry(models.PGBN, Gibbs),
    "whai": Entry(models.PGBN, Hybrid),
    "sawetm": Entry(models.SawETM, SVI),
    "gaussian-sawetm": Entry(models.GaussianSawETM, SVI),
    "topicnet": Entry(models.TopicNet, SVI),
    "hyperminer": Entry(models.HyperMiner, SVI),
    "hyperminer-kg": Entry(models.HyperMinerKG, SVI),
    "labeled-lda": Entry(models.LabeledLDA, Gibbs),
    "slda": Entry(models.SLDA, Gibbs),
    "slda-theta": Entry(models.SLDATheta, SVI),
    "anchor": Entry(models.LDA, AnchorWords),
    "supanchor": Entry(models.SLDA, AnchorWords),
    "graphlda": Entry(models.GraphLDA, Gibbs),
    "hlda": Entry(models.HLDA, Gibbs),
    "hpam": Entry(models.HPAM, Gibbs),
}
ENGINES: dict[str, type[Engine]] = {"gibbs": Gibbs, "svi": SVI, "hybrid": Hybrid, "nuts": NUTS, "anchors": AnchorWords}

# A saved file can name only what is listed here, or an inferencer that the caller has defined, so loading never
# imports or runs anything of its choosing.
_MODELS = {entry.model.__name__: entry.model for entry in CATALOG.values()}
_INFERENCERS: dict[str, type[Inferencer]] = {
    inferencer.kind: inferencer
    for inferencer in (
        FoldIn,
        AnchorInferencer,
        AssignmentSampler,
        GuideInferencer,
        DrawsInferencer,
        GraphInferencer,
        TreeInferencer,
        PachinkoInferencer,
        PGBNInferencer,
    )
}


def _own_inferencers(parent: Any) -> dict[str, Any]:
    """Those that the caller's program has defined, by kind. Of two alike, as in a notebook, the later counts."""
    found: dict[str, Any] = {}
    for child in parent.__subclasses__():
        found |= _own_inferencers(child) | ({vars(child)["kind"]: child} if "kind" in vars(child) else {})
    return found


def entry(name: str) -> Entry:
    return CATALOG[one_of("the model's name", name.lower(), CATALOG)]


def engine_named(name: str) -> type[Engine]:
    return ENGINES[one_of("the engine's name", name.lower(), ENGINES)]


def default_engine(model: TopicModel, corpus: Any, distributed: bool = False) -> Engine:
    """For a model object; a name brings its own. A guide that a variant only inherits from a model with a kernel, such
    as LDA, is no reason to give up the sampler. Processes cannot share a derived kernel's chain."""
    if has_kernel(model):
        return Gibbs()
    author = next(kind for kind in type(model).__mro__ if {"guide", "make_encoder"} & vars(kind).keys())
    sampled = author is TopicModel or Entry(author, Gibbs) in CATALOG.values()
    return Gibbs() if sampled and not distributed and derivable(model, corpus) else SVI()


def create(name: str, **settings: Any) -> TopicModel:
    """The model that goes by a paper's name."""
    kind = entry(name).model
    accepted = inspect.signature(kind.__init__).parameters
    if unknown := settings.keys() - accepted.keys():
        raise InputError(f"{name} has no setting {min(unknown)!r}; it takes {', '.join(list(accepted)[1:])}")
    return kind(**settings)


def fit(
    model: TopicModel | str,
    corpus: Any,
    engine: Engine | None = None,
    *,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
    checkpoint: str | os.PathLike[str] | Checkpoint | None = None,
    distributed: bool = False,
    **settings: Any,
) -> Fit:
    """Fit a topic model to documents.

    The same seed, settings and number of threads give the same result. Ctrl-C raises `Interrupted`.

    Args:
        model: A model object, or a name such as "lda" or "stm".
        corpus: A `Corpus`, a frame, texts or token lists.
        engine: How to infer the model, such as `inference.Gibbs()`. A name brings its own. A model object gets Gibbs if
            it has a kernel, or if it has no guide of its own and a kernel can be derived (see `inference.plan`), and
            otherwise SVI.
        seed: Fixes the random draws.
        threads: By default every core.
        progress: Show progress on standard error.
        checkpoint: A file, from which the same call goes on where an unfinished fit stopped.
        distributed: Share the fit among the processes that `torchrun` started. Each makes this call, and gets the
            result.
        **settings: The model's, if it is given by name.

    Returns:
        The fitted model.

    Examples:
        >>> pt.fit("lda", corpus, pt.inference.Gibbs(20), num_topics=3).topic_word().shape
        (3, 916)
    """
    if isinstance(model, str):
        model, engine = create(model, **settings), engine or entry(model).engine()
    elif settings and isinstance(model, TopicModel):
        raise InputError(f"{min(settings)!r} goes to the model's or the engine's constructor, not to fit")
    if not isinstance(engine, Engine | None):
        raise InputError(f"engine must be an engine object, such as inference.Gibbs(), not {engine!r}")
    model = with_saved_anchor(as_checkpointed(model, checkpoint), checkpoint)
    job = grounded(Job.checked(model, corpus, seed, threads, progress, checkpoint, distributed))
    return trimmed((engine or default_engine(job.model, job.corpus, distributed)).fit(job))


def from_topics(topic_word: Any, vocabulary: Iterable[str], alpha: Any = 0.1) -> Fit:
    """Make a `Fit` of another library's topics, so that the same metrics score them.

    Args:
        topic_word: (K, V) weights, none negative. Each row is normalised.
        vocabulary: The word of each column.
        alpha: The Dirichlet prior under which documents get their proportions: a number, or (K,).

    Returns:
        An LDA fit with no draws and no documents.

    Examples:
        >>> pt.from_topics([[3, 1, 0], [0, 1, 9]], ["tax", "plan", "war"]).top_words(1)
        [['tax'], ['war']]
    """
    words, topics = checked_words(vocabulary), np.array(topic_word, np.float64)
    if topics.ndim != 2 or topics.shape[1] != len(words):
        raise InputError(f"topic_word must have shape (topics, {len(words)}), not {topics.shape}")
    if not (np.isfinite(topics).all() and (topics >= 0).all() and topics.any(1).all()):
        raise InputError("every topic must have finite weights, none negative and not all zero")
    model = models.LDA(len(topics), alpha)
    inferencer = FoldIn(topics / topics.sum(1, keepdims=True), alpha)
    return Fit(model, words, Preprocessor.matching(words), inferencer, Run("another library", "point estimate"))


def saved_model(saved: dict[str, Any], vocabulary: list[str], given: Any, encoder: Any, path: Path) -> TopicModel:
    """The model that a file describes. `given` and `encoder` are `load`'s."""
    model = _constructed(saved, given, path).resolved(vocabulary)
    model.restore_attributes(saved.get("attributes", {}))
    if isinstance(model, models.Contextual):
        return model.restored(saved["design"], encoder)
    if encoder is not None:
        raise InputError(f"{path} holds a {saved['name']}, which has no use for an encoder")
    if "design" in saved:
        model.design = Design.from_state(saved["design"])
    return model


def saved_inferencer(kind: str, path: Path) -> type[Inferencer]:
    """The class that a file names."""
    if kind not in (known := _own_inferencers(Inferencer) | _INFERENCERS):
        raise InputError(
            f"{path} holds a kind of fit ({kind}) that needs a newer ppl_topics; or, if that is an inferencer of "
            "your own, import its class before you load the file"
        )
    return known[kind]


def _constructed(saved: dict[str, Any], given: Any, path: Any) -> TopicModel:
    name = saved["name"]
    if isinstance(given, TopicModel):
        return given
    if saved["settings"] is None:
        raise InputError(f"{path} holds a {name} whose settings could not be saved: pt.load(path, model={name}(...))")
    if given is None and saved["own"]:
        raise InputError(f"{path} holds a model of your own; give its class: pt.load(path, model={name})")
    if given is None and name not in _MODELS:
        raise InputError(f"{path} holds a model ({name}) that needs a newer ppl_topics")
    return (given or _MODELS[name])(**saved["settings"])
