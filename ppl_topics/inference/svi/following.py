"""Training topics that are functions of embeddings, by way of their expected counts.

Gradients of the bound move embeddings poorly: from a random start they end 20% behind a sampler in perplexity. So each
matrix has a free table of running expected counts, which takes natural-gradient steps, as LDA's topics do. The
documents are read against the tables, and the embeddings follow them by gradients of Σ counts·log Φ. This is
variational EM with a partial M-step. As the run winds down, the embeddings' own topics take the tables' place.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.corpus.batch import Batch
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.inference.svi.optimiser import Optimiser, Rates
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.gamma_belief import weight_site
from ppl_topics.models.parts.likelihoods import TINY
from ppl_topics.models.sawtooth import Sawtooth
from ppl_topics.tracing.program import Pass
from ppl_topics.tracing.sites import unwrapped

ETA = 0.02  # added to every count, so that a long run cannot memorise the corpus


def follows_counts(variational: Variational) -> bool:
    return isinstance(variational.model, Sawtooth) and not variational.amortised


def temper(mean_length: float) -> float:
    """Words are shared out by θ·φ to this power (Hofmann 1999). The noise of minibatches would otherwise starve small
    counts, and topics would shrink to a word or two. In a short text little else decides a word's topic, so φ would
    only confirm itself. Far below 0.75, topics blur into each other."""
    return min(max(1 - 1.25 / mean_length, 0.75), 0.95)


class Following(Optimiser):
    topic_betas = 0.8, 0.99

    def __init__(self, variational: Variational, draws: int, device: torch.device) -> None:
        super().__init__(variational, draws, device)
        self.model: Any = variational.model
        #: A penalty or pretrained words know something that the tables do not, so then the topics are read throughout.
        self._tied = self.model.penalty is not None or self.model.word_embeddings.value is not None
        #: Each layer's (K, K below) running counts, from the first step on.
        self.counts: list[Tensor] = []
        self._anchors: list[Tensor] = []

    def step(self, batch: Batch, rates: Rates, processes: ProcessGroup = ALONE) -> Tensor:
        with self.on_device:
            matrices = self.model.embeddings()
            if not self.counts:
                self.counts = self._first_counts(batch, matrices)
                processes.share([(0, counts) for counts in self.counts])
                self._anchors = [counts.clone() for counts in self.counts] if rates.anchored else []
        with torch.no_grad():
            floored = [matrix + TINY for matrix in matrices]
            slopes = [
                (counts / matrix).mul_(-1 / batch.num_docs) for counts, matrix in zip(self.counts, floored, strict=True)
            ]
            self._tables = [self._table(*pair, rates) for pair in zip(self.counts, floored, strict=True)]
            if self.variational.collapsed:  # in base 2, which is the faster
                self._tables[0].log2_().mul_(rates.temper).exp2_()
            self._ratios = [matrix.div_(table).log2_() for matrix, table in zip(floored, self._tables, strict=True)]
        torch.autograd.backward(matrices, slopes)
        if self.draws > 1:  # the draws' gradients are summed
            for gradient in (each.grad for each in self.parameters if each.grad is not None):
                gradient.mul_(self.draws)
        return super().step(batch, rates, processes)

    def _table(self, counts: Tensor, matrix: Tensor, rates: Rates) -> Tensor:
        if self._tied:
            return matrix.clone()
        table = counts * counts.sum(1, keepdim=True).reciprocal_()
        return table.lerp_(matrix, rates.finished) if rates.finished else table

    @torch.no_grad()
    def _first_counts(self, batch: Batch, matrices: list[Tensor]) -> list[Tensor]:
        """The topics, each as large as this batch finds it."""
        sizes = self._sizes(self.variational.run(batch), batch)
        return [
            (matrix + 1e-20) * (size + size.mean() / 4 + ETA * matrix.shape[1])
            for matrix, size in zip(matrices, sizes, strict=True)
        ]

    def _sizes(self, run: Pass, batch: Batch) -> list[Tensor]:
        layers = (unwrapped(run.posteriors[weight_site(layer)]) for layer in range(len(self.model.num_topics)))
        return [q.counts.sum(0)[:, None] * (batch.num_docs / batch.size) for q in layers]

    def run(self, batch: Batch) -> Pass:
        batch.cache("factors", [table.detach().requires_grad_() for table in self._tables])
        run = super().run(batch)
        for matrix in self.model.factors(run.values):
            matrix.retain_grad()
        return run

    def _backward(self, batch: Batch, kl_weight: float) -> tuple[Tensor, dict[Any, Tensor]]:
        """The bound is carried over from the tables to the model's own topics."""
        bound, targets = super()._backward(batch, kl_weight)
        gaps = (ratio.mul_(targets[layer]).sum() for layer, ratio in enumerate(self._ratios))
        return bound + sum(gaps) * math.log(2) / batch.num_docs, targets

    @torch.no_grad()
    def targets(self, run: Pass, batch: Batch) -> dict[Any, Tensor]:
        """A matrix times the bound's gradient in it is its expected counts. Above the words that holds up to a multiple
        of each row, which the guide's counts settle."""
        targets, sizes = super().targets(run, batch), self._sizes(run, batch)
        for layer, matrix in enumerate(self.model.factors(run.values)):
            counts = (matrix * matrix.grad).mul_(-batch.num_docs)
            if layer:
                counts += matrix * (sizes[layer] - counts.sum(1, keepdim=True))
            targets[layer] = counts.clamp_min_(0)
        return targets

    def move_factors(self, targets: dict[Any, Tensor], rates: Rates) -> None:
        for layer, counts in enumerate(self.counts):
            target = targets.pop(layer)
            if self._anchors:
                target.lerp_(self._anchors[layer], rates.anchored)
            if rates.upper or not layer:
                self.assign(counts, torch.lerp(counts, target.add_(ETA), rates.natural, out=target))
        super().move_factors(targets, rates)

    def saved(self) -> dict[str, Any]:
        tables = {"counts": self.counts, "anchors": self._anchors}
        return super().saved() | {name: [each.numpy(force=True) for each in own] for name, own in tables.items()}

    @torch.no_grad()
    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        with self.on_device:
            matrices = self.model.embeddings()
        self.counts, self._anchors = (
            [
                torch.empty_like(matrix).copy_(torch.tensor(like(counts, matrix.numpy(force=True), 0, 1e30)))
                for matrix, counts in zip(matrices, saved[name], strict=bool(saved[name]))
            ]
            for name in ("counts", "anchors")
        )
