"""Reading new documents through a program, a batch at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch, Batches
from ppl_topics.errors import InputError
from ppl_topics.models.base import Shape
from ppl_topics.models.parts.likelihoods import TINY, word_log_probs
from ppl_topics.tracing.program import Pass, Program

_BATCH = 2048


def new_batches(program: Program, corpus: Corpus) -> Iterator[Batch]:
    """The documents' labels are withheld: they must not leak into features."""
    needed, given = program.shape.num_covariates, Shape.of(corpus).num_covariates
    if needed and given != needed:
        raise InputError(
            f"the model was fitted with {needed} covariates, and these documents have {given}; "
            "give a corpus, a frame or a file that has them"
        )
    batches = Batches(corpus.counts, None, corpus.covariates if needed else None).in_order(_BATCH)
    return (replace(batch, num_docs=program.shape.num_docs or batch.num_docs) for batch in batches)


def read_layers(program: Program, runs: Iterable[Pass], count: int) -> list[np.ndarray]:
    """The (D, K) weights of the lowest `count` layers, from a run on each of `new_batches`."""
    parts = [list(islice(program.model.document_weights(run.values), count)) for run in runs]
    return [torch.cat(layer).clamp_min_(TINY).numpy() for layer in zip(*parts, strict=True)]


def score_words(program: Program, runs: Iterable[Pass], held_out: sparse.csr_matrix) -> torch.Tensor:
    """log p(word | document) at each nonzero entry of `held_out`, from the same runs."""
    pairs = zip(runs, Batches(held_out).in_order(_BATCH), strict=True)
    return torch.cat([word_log_probs(run.sites[program.words].fn, batch.counts) for run, batch in pairs])
