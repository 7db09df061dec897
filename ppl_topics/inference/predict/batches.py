"""Reading new documents through a program, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch, Batches
from ppl_topics.errors import InputError
from ppl_topics.models.base import Shape
from ppl_topics.models.parts.likelihoods import TINY, word_log_probs
from ppl_topics.tracing.enumeration import Choice, chosen
from ppl_topics.tracing.program import Pass, Program
from ppl_topics.tracing.sites import Site
from ppl_topics.tracing.structure import typical_value

_BATCH = 2048
_MOST_COPIED = 2**24  # numbers in a batch's copies of the topics


@dataclass(frozen=True)
class Draw:
    """Values of a program's global sites, and the order that puts each layer's topics in the fit's."""

    program: Program
    values: dict[str, torch.Tensor]
    orders: list[np.ndarray]
    choice: Choice = field(default_factory=dict)  # of the documents' discrete sites

    def example(self, size: int = 3, alike: bool = False) -> Batch:
        """A batch such as new documents make, with no labels."""
        return replace(self.program.example_batch(size, alike), labels=None)

    def run(self, batch: Batch, own: Callable[[Site], torch.Tensor] | None = None) -> Pass:
        """The documents' sites get their `own` values, or typical ones. `posteriors` names the continuous ones."""
        free: dict[str, Any] = {}

        def value(site: Site) -> torch.Tensor:
            if site.name in self.program.observed:  # a label, withheld from a new document
                return site.fn.sample()
            if not site.local:
                return self.values[site.name]
            if site.name in self.choice:
                return chosen(self.choice, site, batch)
            if not site.discrete:
                free[site.name] = None
            return own(site) if own else typical_value(site, "Gibbs").detach()

        return Pass(self.program.record("model", batch, value), free, batch)


def new_batches(program: Program, corpus: Corpus, numbered: bool) -> Iterator[Batch]:
    """The documents' labels are withheld: they must not leak into features. If they are to be `numbered`, they must
    be training documents."""
    needed, given = program.shape.num_covariates, Shape.of(corpus).num_covariates
    if needed and given != needed and not (given and program.model.design):  # which may vary in width
        raise InputError(
            f"the model was fitted with {needed} covariates, and these documents have {given}; "
            "give a corpus, a frame or a file that has them"
        )
    numbers = training_numbers(program, corpus) if numbered else np.arange(len(corpus))
    batches = Batches(corpus.counts, None, corpus.covariates if needed else None).in_order(_size(program))
    return (batch.numbered(numbers[batch.index.numpy()], program.shape.num_docs or len(corpus)) for batch in batches)


def training_numbers(program: Program, corpus: Corpus) -> np.ndarray:
    if (numbers := program.register.numbers(corpus)) is None:
        raise InputError(
            f"{type(program.model).__name__} looks values up by the number of a training document (batch.index, or "
            "what batch.plate() yields), and has none for other documents. Give it the training corpus, whole and in "
            "order; or, for new documents, sample such values inside the plate or pass them as covariates"
        )
    return numbers


def held_batches(program: Program, held_out: sparse.csr_matrix) -> Iterator[Any]:
    """The counts that go with each of `new_batches`."""
    return (batch.counts for batch in Batches(held_out).in_order(_size(program)))


def _size(program: Program) -> int:
    return max(min(_BATCH, _MOST_COPIED // max(program.copied_topics, 1)), 1)


def read_layers(program: Program, runs: Iterable[Pass], count: int) -> list[np.ndarray]:
    """The (D, K) weights of the lowest `count` layers, from a run on each of `new_batches`."""
    parts = [list(islice(program.model.document_weights(run.values), count)) for run in runs]
    return [torch.cat(layer).to(program.dtype).clamp_min_(TINY).numpy() for layer in zip(*parts, strict=True)]


def score_words(program: Program, runs: Iterable[Pass], held_out: sparse.csr_matrix) -> torch.Tensor:
    """log p(word | document) at each nonzero entry of `held_out`, from the same runs."""
    pairs = zip(runs, held_batches(program, held_out), strict=True)
    return torch.cat([word_log_probs(run.sites[program.words].fn, held, run.batch.counts) for run, held in pairs])
