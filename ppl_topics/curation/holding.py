"""Keeping a merge.

Left alone, a sampler undoes a merge of two different subjects: a neighbouring topic learns the words of one, and its
documents follow. So it samples the posterior given that a merged topic's own words have no token in a topic that hardly
used them. That is a condition on the tokens' topics alone. Their sweep gives such a cell no weight, and every other
update stays as it is. SVI gives such a cell of a Dirichlet factor no counts.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ppl_topics.compute.simd import padded_zeros
from ppl_topics.inference.kernels.tokens import Tokens, WordPrior
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.inference.starts.earlier import EarlierStart
from ppl_topics.inference.svi import SVI
from ppl_topics.inference.svi.optimiser import Optimiser, Rates
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.results import Fit
from ppl_topics.results.history import Step

#: Of a word's tokens. It is a topic's own if that has so much more of them than of all tokens.
_OWN, _USED = 0.35, 0.3
CELLS = "barred cells"  # among a start's parameters
BARRED = 1e-9  # a cell's weight; zero could leave a token with no topic at all


def merged_topics(history: Sequence[Step], sources: list[list[int]]) -> list[int]:
    """Those that come from a merge, earlier or by these `sources`, and have not been split since."""
    held: list[int] = []
    for step in [*(step.sources for step in history), sources]:
        held = [k for k, own in enumerate(step) if step.count(own) == 1 and (len(own) > 1 or set(own) & set(held))]
    return held


def barred_cells(counts: np.ndarray, held: list[int]) -> np.ndarray:
    """(K, V) flags, from the topics' expected counts."""
    shares = counts / counts.sum(0).clip(1e-300)
    sizes = counts[held].sum(1, keepdims=True) / counts.sum()
    return (shares[held] >= _OWN + sizes).any(0) & (shares < _USED)


class Holding(Tokens):
    """Before a kernel among a class's bases. The cells are part of the chain's state, so they last while it does."""

    barred: np.ndarray | None = None

    def __init__(self, model: Any, corpus: Any, chain: Any, **options: Any) -> None:
        if isinstance(chain.start, EarlierStart):
            self.barred = chain.start.earlier.parameters.get(CELLS)
        super().__init__(model, corpus, chain, **options)

    def word_prior(self, eta: Any) -> WordPrior:
        prior = super().word_prior(eta)
        if self.barred is None:
            return prior
        table = padded_zeros(*self.word_topic.shape)
        table.reshape(-1)[:] = prior.values
        by_set = table.reshape(self.num_sets, self.vocab_size, -1)[..., : self.num_topics]
        np.multiply(by_set, BARRED, out=by_set, where=self.barred.T)
        return WordPrior(table.reshape(-1), prior.sums)

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"barred": self.barred}

    def restore(self, saved: dict[str, Any]) -> None:
        cells = np.empty((self.num_topics, self.vocab_size), bool)
        self.barred = None if saved["barred"] is None else like(saved["barred"], cells)
        super().restore(saved)


class _HoldingOptimiser(Optimiser):
    barred: torch.Tensor

    def move_factors(self, targets: dict[Any, torch.Tensor], rates: Rates) -> None:
        for factor, target in targets.items():
            if target.shape[-2:] == self.barred.shape:  # a row's least entry is the prior's
                targets[factor] = torch.where(self.barred, target.amin(-1, keepdim=True), target)
        super().move_factors(targets, rates)


class HoldingSVI(SVI):
    """For a start that has barred cells."""

    def optimiser(self, variational: Variational, device: torch.device) -> Optimiser:
        optimiser = _HoldingOptimiser(variational, self.draws, device)
        optimiser.barred = torch.tensor(self.start.parameters[CELLS], device=device)
        return optimiser

    def result(self, *arguments: Any, **options: Any) -> Fit:
        fit = super().result(*arguments, **options)
        return replace(fit, run=replace(fit.run, engine=SVI.__name__))
