"""What the axes of a program's sites run over, so that draws can be labelled and their topics put in one order."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample

from ppl_topics.corpus.batch import DOCUMENTS, Batch
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.isolation import isolated

Axes = dict[str, tuple[str, ...]]
NAMED: Axes = {"topic_word": ("topic", "word"), "doc_topic": ("document", "topic"), "log_likelihood": ("document",)}
#: What a program may raise when it is run in a way that its author did not foresee.
FAULTS = AttributeError, IndexError, RuntimeError, TypeError, ValueError


def topic_axis(layer: int) -> str:
    return f"topic_{layer}" if layer else "topic"


def site_axes(model: TopicModel, shape: Shape) -> Axes:
    """By site: "document", "word", "topic", "topic_1", ... or a name of the site's own for each axis.

    An axis may have K entries by chance, as with K covariates. So the program is run again with more topics, and only
    an axis that grows is the topics'. For a model that cannot be widened, lengths decide.
    """
    batch = shape.example_batch(1)
    own = sample_sites(model, shape, batch)
    (sites, widths), (wider, wider_widths) = _shapes(*own), _shapes(*widened(model, shape, batch) or own)
    known = {(shape.vocab_size, shape.vocab_size): "word"}
    known |= {pair: topic_axis(layer) for layer, pair in enumerate(zip(widths, wider_widths, strict=True))}
    axes = {}
    for name, (local, sizes) in sites.items():
        pairs = enumerate(zip(sizes, wider.get(name, sites[name])[1], strict=True))
        names = ["document" if local and not axis else known.get(pair, f"{name}_dim_{axis}") for axis, pair in pairs]
        axes[name] = tuple(names)
    grouped = {"topic_word": ("group", *NAMED["topic_word"])} if len(axes.get("topic_word", ())) == 3 else {}
    return axes | NAMED | grouped


def sample_sites(model: TopicModel, shape: Shape, batch: Batch) -> tuple[TopicModel, dict[str, Any]]:
    """The built model, and its sites in one run."""
    with isolated(0, 1), torch.no_grad():
        built = model.built(shape).eval()
        nodes = poutine.trace(built.call).get_trace("model", batch).nodes
    return built, {n: site for n, site in nodes.items() if site["type"] == "sample" and not site_is_subsample(site)}


def widened(model: TopicModel, shape: Shape, batch: Batch) -> tuple[TopicModel, dict[str, Any]] | None:
    """`sample_sites` with more topics in each layer, if the model allows that."""
    with suppress(*FAULTS):
        other = copy.deepcopy(model)
        grown = np.add(model.num_topics, 1 + np.arange(np.size(model.num_topics)))
        other.num_topics = grown.reshape(np.shape(model.num_topics)).tolist()
        found = sample_sites(other, shape, batch)
        _shapes(*found)
        return found
    return None


def _shapes(built: TopicModel, sites: dict[str, Any]) -> tuple[dict[str, tuple[bool, Any]], list[int]]:
    """Whether each site is a document's, and its shape; and the layers' widths."""
    shapes = {
        name: (any(frame.name == DOCUMENTS for frame in site["cond_indep_stack"]), site["value"].shape)
        for name, site in sites.items()
    }
    return shapes, [len(matrix) for matrix in built.factors({name: site["value"] for name, site in sites.items()})]
