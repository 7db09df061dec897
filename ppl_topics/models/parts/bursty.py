"""Words that repeat within a document."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models.parts.likelihoods import Mixture


class BurstyMultinomial(Mixture):
    """Words that repeat within a document: counts[d] ~ DirichletMultinomial(lengths[d], b·weights[d]·topics).

    It is Pólya's urn: after i tokens the next is drawn from the topics with probability b / (b + i), and otherwise
    repeats one of those i. The mean is the mixture's, and so is `word_log_probs`.

    Args:
        weights: (B, K) topic proportions.
        topics: (K, V), or with `groups` (G, K, V).
        concentration: b, one number or (B,).
        lengths: (B,) numbers of tokens, which only simulation needs.
        groups: (B,) which set of topics each document uses.

    Examples:
        >>> import torch
        >>> urn = pt.models.BurstyMultinomial(torch.ones(1, 1), torch.full((1, 2), 0.5), 2.0)
        >>> round(urn.log_prob(torch.tensor([[2.0, 0.0]])).exp().item(), 3)
        0.333
    """

    def __init__(
        self, weights: Tensor, topics: Tensor, concentration: Any, lengths: Tensor | None = None,
        groups: Tensor | None = None,
    ) -> None:  # fmt: skip
        super().__init__(weights, topics, groups)
        self.concentration, self.lengths = torch.as_tensor(concentration).to(self.weights), lengths
        if self.concentration.shape not in ((), self.batch_shape):
            raise ValueError(f"the concentration is one number or one a document, not {tuple(concentration.shape)}")

    def log_prob(self, value: SparseCounts | Tensor) -> Tensor:
        counts = value if isinstance(value, SparseCounts) else SparseCounts.from_dense(value)
        orders = self._document_term(counts) - counts.sum_by_document(torch.lgamma(counts.values + 1))
        return self.log_likelihoods(counts) + orders

    def log_likelihoods(self, counts: SparseCounts) -> Tensor:
        """Σ_w log a_w^(x_w) − log b^(n) in rising factorials, with a = b·θφ. In float32 they would cancel."""
        a, b, x = self._prior_counts(counts).double(), self.concentration.double(), counts.values.double()
        words = counts.sum_by_document(a.log() + torch.lgamma(a + x) - torch.lgamma(a + 1))
        return (words + torch.lgamma(b) - torch.lgamma(b + counts.sum_by_document(x))).to(self.weights.dtype)

    def next_word_log_probs(self, counts: SparseCounts, seen: SparseCounts) -> Tensor:
        """log (x_dw + b·θφ_w) / (n_d + b)."""
        cells, wanted = (each.rows * self.event_shape[0] + each.words for each in (seen, counts))
        cells, order = torch.cat([cells, cells.new_full((1,), 2**62)]).sort()
        places = torch.searchsorted(cells, wanted)
        earlier = torch.cat([seen.values, seen.values.new_zeros(1)])[order[places]] * (cells[places] == wanted)
        totals = seen.sum_by_document(seen.values) + self.concentration
        return ((earlier + self._prior_counts(counts)) / totals[counts.rows]).log()

    def fresh(self, counts: SparseCounts) -> SparseCounts:
        """The expected counts of tokens that came from the topics and were no repeats: a·(ψ(a + x) − ψ(a))."""
        a = self._prior_counts(counts).double()
        values = 1 + a * ((a + counts.values).digamma() - (a + 1).digamma())
        return replace(counts, values=values.to(counts.values.dtype))

    def originals(self, rows: Tensor) -> Tensor:
        """For tokens in the order of their documents, a draw of the fresh token that each is, or is a repeat of."""
        places = torch.arange(len(rows), device=rows.device)
        first, b = torch.searchsorted(rows, rows), self.concentration.detach().expand(self.batch_shape)[rows]
        picks = torch.rand(len(rows), dtype=torch.float64, device=rows.device) * (places - first + b)
        source = torch.where(picks < places - first, first + picks.long(), places)
        while not torch.equal(further := source[source], source):
            source = further
        return source

    def _prior_counts(self, counts: SparseCounts) -> Tensor:
        return self.concentration.expand(self.batch_shape)[counts.rows] * self._log_rates(counts).exp()

    def _draw_words(self, rows: Tensor) -> Tensor:
        return super()._draw_words(rows)[self.originals(rows)]
