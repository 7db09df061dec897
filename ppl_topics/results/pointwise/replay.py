"""Running a fit's program again, on chosen documents, under one of its draws."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch, Batches
from ppl_topics.errors import InputError
from ppl_topics.models.parts.likelihoods import CountDistribution
from ppl_topics.results.fit import Fit
from ppl_topics.results.posterior import Values
from ppl_topics.tracing.density import in_double
from ppl_topics.tracing.program import Program
from ppl_topics.tracing.sites import Site
from ppl_topics.tracing.structure import typical_value

Sites = dict[str, Site]
_MOST_NUMBERS = 2**22  # in a table of a batch


class Replay:
    """`values` is any draw. Use the methods under `program.running`."""

    def __init__(self, fit: Fit, corpus: Corpus, values: Values) -> None:
        if "topic_word" not in values:
            raise InputError("its draws do not hold the topics")
        found = getattr(fit.inferencer, "program", None) or getattr(fit.inferencer, "variational", None)
        with in_double():
            self.program: Program = found or Program.of(fit.model, corpus, "Gibbs").eval()
        program, self.corpus = self.program, corpus
        if missing := [name for name in program.shared_latent if name not in values]:
            raise InputError(f"its draws do not hold the site {missing[0]!r}")
        if program.numbered and program.register.numbers(corpus) is None:
            raise InputError("it looks values up by a document's number, and so needs its whole training corpus")
        given = 0 if corpus.covariates is None else corpus.covariates.shape[1]
        if (needed := program.shape.num_covariates) not in (0, given):
            raise InputError(f"it was fitted with {needed} covariates, and these documents have {given}")
        labelled = program.label_example is not None and corpus.labels is not None
        self._labels = program.model.encode_labels(corpus) if labelled else None
        with program.running(), torch.no_grad():
            words = self.run(self.batch(np.arange(1)), self.tensors(values))[program.words].fn
        dense = 0 if isinstance(words, CountDistribution) else len(corpus.vocabulary)
        topics = len(fit.inferencer.topics[0])
        self._costs = (1 + np.diff(corpus.counts.indptr)) * topics + dense + program.copied_topics

    def parts(self, rows: np.ndarray) -> Iterator[slice]:
        """Runs of these rows that each make a batch of modest size."""
        cuts = np.flatnonzero(np.diff(np.cumsum(self._costs[rows]) // _MOST_NUMBERS)) + 1
        return map(slice, [0, *cuts], [*cuts, len(rows)])

    def batch(self, rows: np.ndarray) -> Batch:
        """Rows may repeat."""
        labels, covariates = (None if each is None else each[rows] for each in (self._labels, self.corpus.covariates))
        batch = next(Batches(self.corpus.counts[rows], labels, covariates).in_order(len(rows)))
        return batch.numbered(rows, len(self.corpus))

    def tensors(self, values: Values) -> dict[str, Tensor]:
        """The shared sites."""
        return {name: self.tensor(values[name]) for name in self.program.shared_latent}

    def tensor(self, value: np.ndarray) -> Tensor:
        return torch.tensor(value, dtype=self.program.dtype if np.asarray(value).dtype.kind == "f" else None)

    def run(self, batch: Batch, shared: dict[str, Tensor], own: Callable[[Site], Tensor] | None = None) -> Sites:
        """The documents' sites get their `own` values, or typical ones."""

        def value(site: Site) -> Tensor:
            if site.name in self.program.observed:  # a label that these documents lack
                return site.fn.sample()
            if not site.local:
                return shared[site.name]
            return own(site) if own else typical_value(site, "Gibbs")

        return self.program.record("model", batch, value)
