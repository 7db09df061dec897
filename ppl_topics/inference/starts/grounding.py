"""What has to be settled about a taxonomy before a model's layers are built."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.inference.engine import Job
from ppl_topics.inference.kernels.pruning import pruned
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.runtime.checkpoint import FORMAT, Checkpoint
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.inference.starts.knowledge import averaged, concept_layers
from ppl_topics.inference.starts.sampled import affordable
from ppl_topics.models import TopicModel
from ppl_topics.models.gamma_belief import GammaBeliefNetwork
from ppl_topics.models.sawtooth import Sawtooth
from ppl_topics.results import storage
from ppl_topics.taxonomy.support import supported_tree


def grounded(job: Job) -> Job:
    """The job, with the concepts that a flat LDA finds in its corpus if its model has yet to choose them. That LDA's
    topics are also the start. One thread runs it, so that every process and every resumed run gets the same tree."""
    model = job.model
    if not isinstance(model, Sawtooth) or not model.awaits_corpus:
        return job
    rng, widths = np.random.default_rng(job.seed), model.num_topics
    start = affordable(WarmStart(job.corpus, rng), rng)
    sampler = pruned(start.corpus, widths[0], Chain(rng, start=start))
    counts = averaged(sampler)
    tree, order = supported_tree(counts, job.corpus.vocabulary, widths)
    layers = [counts[order], *concept_layers(sampler.doc_topic[:, order], tree, widths, Chain(rng))]
    return replace(job, model=model.with_tree(tree, layers))


def as_checkpointed(model: TopicModel, checkpoint: Any) -> TopicModel:
    """A checkpoint that lacks a setting is of the papers' form, and stays so."""
    if not isinstance(model, GammaBeliefNetwork) or checkpoint is None:
        return model
    checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
    if checkpoint.overwrite or not checkpoint.file.exists():
        return model
    marks, model = storage.read(checkpoint.file, FORMAT).get("identity"), copy.deepcopy(model)
    if not isinstance(marks, dict):
        return model
    model.unmarked = [name for name in model.implied if f"the model's {name}" not in marks]
    if model.unmarked:
        model.restore_attributes({})
    if isinstance(model, Sawtooth) and marks.get("the model's taxonomy") and "the model's knowledge" not in marks:
        model.knowledge, model.unmarked = "paper", [*model.unmarked, "knowledge"]
    return model
