"""What is asked of every program, whether it is fitted or simulated, and how a failure is told."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.models.parts.bursty import BurstyMultinomial
from ppl_topics.models.parts.likelihoods import Mixture, SparseMultinomial


@contextmanager
def explained(model: Any, batch: Batch, values: Callable[[], Mapping[str, Any]]) -> Iterator[None]:
    """A failure is told with the line of the program, and with the `values` of the sites before it."""
    try:
        yield
    except InputError:
        raise
    except (AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        home = getattr(type(model).model, "__code__", None)
        frames = [f for f in traceback.extract_tb(error.__traceback__) if home and f.filename == home.co_filename]
        line = frames[-1].line or "" if frames else ""
        earlier = ", ".join(f"{name!r} {tuple(value.shape)}" for name, value in values().items())
        hint = f" The sites so far, with their shapes: {earlier}." if earlier else ""
        if "plate" in str(error) or "broadcast" in str(error):
            hint += " Inside a plate, declare a document's own dimensions with .to_event(1)."
        if "NoneType" in str(error) and batch.counts is None and "counts" in line:
            hint += " When a program simulates, batch.counts is None: pass it to obs= as it is."
        elif "NoneType" in str(error) and batch.covariates is None:
            hint += " There are no covariates, so batch.covariates is None."
        where, problem = f" at `{line}`" * bool(line), " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{type(model).__name__} fails{where} on {batch.size} documents: {problem}.{hint}") from error


def check_named_sites(values: Mapping[str, Any], batch: Batch) -> None:
    for name in ("topic_word", "doc_topic"):
        if name not in values:
            raise InputError(f"the model has no site {name!r}: name it with pyro.sample or pyro.deterministic")
    topics, weights = values["topic_word"], values["doc_topic"]
    if topics.dim() not in (2, 3) or topics.shape[-1] != batch.vocab_size:
        raise InputError(
            f"site 'topic_word' must have shape (topics, {batch.vocab_size}), or (groups, topics, {batch.vocab_size}) "
            f"if topics vary by group, not {tuple(topics.shape)}"
        )
    if weights.shape != (batch.size, topics.shape[-2]):
        raise InputError(
            f"site 'doc_topic' must have shape (documents, topics) = ({batch.size}, {topics.shape[-2]}), "
            f"not {tuple(weights.shape)}: sample it inside `with batch.plate():`"
        )
    if (weights < 0).any():
        raise InputError("site 'doc_topic' has negative values: name the weights after the softmax, not before")
    check_simplex("site 'topic_word'", topics)


def check_mixture(name: str, fn: Any) -> None:
    if isinstance(fn, Mixture):
        check_simplex(f"the topics of site {name!r}", fn.topics)
    if isinstance(fn, SparseMultinomial | BurstyMultinomial):
        check_simplex(f"the weights of site {name!r}", fn.weights)


def check_simplex(what: str, rows: Tensor) -> None:
    if (rows < 0).any() or ((rows.sum(-1) - 1).abs() > 1e-2).any():
        raise InputError(f"each row of {what} must be probabilities that sum to 1")
