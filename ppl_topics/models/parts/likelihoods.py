"""Distributions over word counts that score the nonzero counts only."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.errors import InputError
from ppl_topics.models.parts.softmax import log_probs_at
from ppl_topics.models.parts.sparse import rates_at

TINY = 1e-30  # the floor of anything whose logarithm is taken in float32


class CountDistribution(TorchDistribution):
    """A distribution over (B, V) counts, given as `SparseCounts` or dense. Subclasses say how likely each word is."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative_integer, 1)
    lengths: Tensor | None = None

    def __init__(self, num_docs: int, vocab_size: int) -> None:
        super().__init__(torch.Size((num_docs,)), torch.Size((vocab_size,)), validate_args=False)

    def word_log_probs(self, counts: SparseCounts) -> Tensor:
        """log p(word | document) at each nonzero count: (nnz,)."""
        raise NotImplementedError

    def next_word_log_probs(self, counts: SparseCounts, seen: SparseCounts) -> Tensor:
        """The same for one more token after those `seen`, which matter only if tokens are not independent."""
        return self.word_log_probs(counts)

    def log_likelihoods(self, counts: SparseCounts) -> Tensor:
        """(B,) log p(a document's words in order | its length)."""
        return counts.sum_by_document(counts.values * self.word_log_probs(counts))

    def sample(self, sample_shape: tuple[int, ...] = ()) -> SparseCounts:
        if sample_shape:
            raise NotImplementedError("counts are drawn one corpus at a time")
        lengths = self._draw_lengths().long()
        rows, (size,), (vocab_size,) = torch.repeat_interleave(lengths), self.batch_shape, self.event_shape
        cells, values = torch.unique(rows * vocab_size + self._draw_words(rows), return_counts=True)
        rows = cells // vocab_size
        offsets = torch.searchsorted(rows, torch.arange(size + 1, device=rows.device))
        values = values.to(torch.get_default_dtype())
        return SparseCounts(offsets, rows, cells % vocab_size, values, self.batch_shape + self.event_shape)

    def log_prob(self, value: SparseCounts | Tensor) -> Tensor:
        counts = value if isinstance(value, SparseCounts) else SparseCounts.from_dense(value)
        entries = counts.values * self._log_rates(counts) - torch.lgamma(counts.values + 1)
        return counts.sum_by_document(entries) + self._document_term(counts)

    def expand(self, batch_shape: tuple[int, ...], _instance: Any = None) -> Self:
        if tuple(batch_shape) != self.batch_shape:
            raise ValueError(
                f"{type(self).__name__} has topic weights for {self.batch_shape[0]} documents, "
                f"but its plates ask for shape {tuple(batch_shape)}"
            )
        return self

    def _log_rates(self, counts: SparseCounts) -> Tensor:
        return self.word_log_probs(counts)

    def _document_term(self, counts: SparseCounts) -> Tensor:
        return torch.lgamma(counts.sum_by_document(counts.values) + 1)

    def _draw_lengths(self) -> Tensor:
        if self.lengths is None:
            raise ValueError(f"to simulate, give {type(self).__name__} the document lengths: batch.lengths")
        return self.lengths

    def _draw_words(self, rows: Tensor) -> Tensor:
        """A word for each token, given the tokens' documents."""
        raise NotImplementedError


class Mixture(CountDistribution):
    """Each token picks a topic by `weights` (B, K), and then a word from `topics` (K, V), whose rows sum to 1.

    Topics that vary by group or period are (G, K, V), and `groups` (B,) gives each document's. Without `groups`
    they are (B, K, V), a set for each document. `self.groups` is None only for (K, V).
    """

    def __init__(self, weights: Tensor, topics: Tensor, groups: Tensor | None = None) -> None:
        name = type(self).__name__
        if weights.dim() != 2 or topics.dim() not in (2, 3) or weights.shape[1] != topics.shape[-2]:
            raise ValueError(
                f"{name} takes weights (documents, topics) and topics (topics, words) or (groups, topics, words), "
                f"not {tuple(weights.shape)} and {tuple(topics.shape)}"
            )
        if groups is None and topics.dim() == 3 and len(topics) != len(weights):
            raise ValueError(f"{name} has topics for {len(topics)} groups: give it each document's, as groups=")
        if groups is not None and (topics.dim() != 3 or groups.shape != weights.shape[:1]):
            raise ValueError(
                f"{name} takes groups (documents,) with topics (groups, topics, words), "
                f"not {tuple(groups.shape)} with {tuple(topics.shape)}"
            )
        dtype = torch.promote_types(weights.dtype, topics.dtype)
        self.weights, self.topics = weights.to(dtype), topics.to(dtype)
        self.groups: Tensor | None = None
        if topics.dim() == 3:
            self.groups = torch.arange(len(topics), device=topics.device) if groups is None else _whole(groups, topics)
        super().__init__(len(weights), topics.shape[-1])

    def word_log_probs(self, counts: SparseCounts) -> Tensor:
        return self._log_rates(counts) - self.weights.sum(1).log()[counts.rows]

    def columns(self, counts: SparseCounts) -> Tensor:
        """(nnz, K) the probability of each entry's word in its document's topics."""
        if self.groups is None:
            return self.topics.T[counts.words]
        return self.topics[self.groups[counts.rows], :, counts.words]

    def flattened(self, counts: SparseCounts) -> tuple[SparseCounts, Tensor]:
        """The same mixture with no groups: each group has a copy of the vocabulary, and the topics are (K, G·V)."""
        if self.groups is None:
            return counts, self.topics
        table = self.topics.transpose(1, 2).flatten(0, 1)
        words = self.groups[counts.rows] * self.topics.shape[2] + counts.words
        return replace(counts, words=words, shape=torch.Size((len(self.groups), len(table)))), table.T

    def _log_rates(self, counts: SparseCounts) -> Tensor:
        if self.groups is None and counts.small:
            return ((self.weights @ self.topics)[counts.rows, counts.words] + TINY).log()
        if self.groups is not None and (counts.small or len(counts.words) < self.topics[:, 0].numel()):
            return ((self.weights[counts.rows] * self.columns(counts)).sum(1) + TINY).log()  # which copies less
        counts, topics = self.flattened(counts)
        return (rates_at(counts, self.weights, topics.T) + TINY).log()

    def _draw_words(self, rows: Tensor) -> Tensor:
        first = 0 if self.groups is None else self.groups[rows] * self.topics.shape[1]
        return draw_columns(self.topics.flatten(0, -2), first + draw_columns(self.weights, rows))


def _whole(groups: Tensor, topics: Tensor) -> Tensor:
    """Groups as indices. The sparse products do not check theirs; a graph that is being recorded cannot."""
    index = groups.long()
    if not is_in_torch_dispatch_mode() and (wrong := (index != groups) | (index < 0) | (index >= len(topics))).any():
        raise InputError(
            f"a document's group is {groups[wrong][0].item():g}, but the model has topics for the groups 0 to "
            f"{len(topics) - 1}"
        )
    return index


class SparseMultinomial(Mixture):
    """The words of a mixture of topics, scored on the nonzero counts only.

        counts[d] ~ Multinomial(lengths[d], weights[d]·topics)

    Args:
        weights: (B, K), with rows that sum to 1.
        topics: (K, V), or (G, K, V) by group, with rows that sum to 1.
        lengths: (B,) tokens, which only simulating needs.
        groups: (B,) from 0 to G − 1. Document d uses `topics[groups[d]]`.

    Examples:
        >>> import torch
        >>> words = pt.models.SparseMultinomial(torch.full((3, 2), 1 / 2), torch.full((2, 916), 1 / 916))
        >>> words.log_prob(pt.models.Batch.of(corpus[:3]).counts).shape
        torch.Size([3])
    """

    def __init__(
        self, weights: Tensor, topics: Tensor, lengths: Tensor | None = None, groups: Tensor | None = None
    ) -> None:
        super().__init__(weights, topics, groups)
        self.lengths = lengths


class SparsePoisson(Mixture):
    """Word counts whose rates are a sum of topics, scored on the nonzero counts only.

        counts[d, w] ~ Poisson(weights[d]·topics[:, w])

    Args:
        weights: (B, K), positive. Topics sum to 1, so a row's sum is its document's expected length.
        topics: As in `SparseMultinomial`.
        groups: As in `SparseMultinomial`.

    Examples:
        >>> import torch
        >>> words = pt.models.SparsePoisson(torch.full((3, 2), 20.0), torch.full((2, 916), 1 / 916))
        >>> words.log_prob(pt.models.Batch.of(corpus[:3]).counts).shape
        torch.Size([3])
    """

    def _document_term(self, counts: SparseCounts) -> Tensor:
        return -self.weights.sum(1)

    def _draw_lengths(self) -> Tensor:
        return torch.poisson(self.weights.sum(1))


class SoftmaxMultinomial(CountDistribution):
    """The words of a product of topics, as in ProdLDA.

        counts[d] ~ Multinomial(lengths[d], softmax(bias + weights[d]·logits))

    Args:
        weights: (B, K).
        logits: (K, V).
        bias: (V,).
        lengths: (B,) tokens, which only simulating needs.

    Examples:
        >>> import torch
        >>> words = pt.models.SoftmaxMultinomial(torch.ones(3, 2), torch.zeros(2, 916), torch.zeros(916))
        >>> words.log_prob(pt.models.Batch.of(corpus[:3]).counts).shape
        torch.Size([3])
    """

    def __init__(self, weights: Tensor, logits: Tensor, bias: Tensor, lengths: Tensor | None = None) -> None:
        self.weights, self.logits, self.bias, self.lengths = weights, logits, bias, lengths
        super().__init__(len(weights), logits.shape[1])

    def word_log_probs(self, counts: SparseCounts) -> Tensor:
        return log_probs_at(counts, self.weights, self.logits.T, self.bias)

    def _draw_words(self, rows: Tensor) -> Tensor:
        return draw_columns((self.bias + self.weights @ self.logits).softmax(1), rows)


def word_log_probs(fn: Any, counts: Any, seen: Any = None) -> Tensor:
    """log p(word | document) at each nonzero count, after the tokens `seen` if there are any. For a stock distribution
    that is its share of the mean counts."""
    if isinstance(fn, CountDistribution):
        return fn.word_log_probs(counts) if seen is None else fn.next_word_log_probs(counts, seen)
    return (fn.mean / fn.mean.sum(1, keepdim=True))[counts.rows, counts.words].log()


def log_likelihoods(fn: Any, counts: Any) -> Tensor:
    """(B,) log p(a document's words in order | its length), which means the same in every model."""
    if isinstance(fn, CountDistribution):
        return fn.log_likelihoods(counts)
    return counts.sum_by_document(counts.values * word_log_probs(fn, counts))


def draw_columns(weights: Tensor, rows: Tensor) -> Tensor:
    """One categorical draw from each listed row of `weights`, by one search of all the rows' joined CDFs."""
    size, width = weights.shape
    cdf = weights.detach().to(torch.float64, memory_format=torch.contiguous_format, copy=True).cumsum_(1)
    cdf.div_(cdf[:, -1:].clamp_min(1e-300)).add_(torch.arange(size, device=rows.device)[:, None])
    points = rows + torch.rand(len(rows), dtype=torch.float64, device=rows.device)
    return (torch.searchsorted(cdf.ravel(), points, right=True) - rows * width).clamp(0, width - 1)
