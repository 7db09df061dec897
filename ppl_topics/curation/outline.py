"""An earlier fit's topics in the documents at hand, in the one form that every model shares."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ppl_topics.compute.workers import Workers
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.runtime.blocks import token_blocks, transposed_product
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.inference.starts.earlier import Earlier
from ppl_topics.models import LDA
from ppl_topics.results import Fit
from ppl_topics.results.fold_in import FoldIn
from ppl_topics.results.matching import places

ALPHA, ETA = 0.1, 0.01
_STEPS = 6  # of the fold-in; the engine does the rest
_TRIES, _SWEEPS = 4, 60  # of the small LDA that finds new topics
_ANY = 0.02  # of the new documents' tokens, which new topics start from even if the old ones explain them


def is_graph(fit: Fit) -> bool:
    return "depth" in fit.inferencer.topic_notes(fit.vocabulary)


@dataclass(frozen=True, eq=False)
class Outline:
    corpus: Corpus
    counts: np.ndarray  # (K, V) each bottom topic's expected tokens
    proportions: np.ndarray  # (D, K)
    sources: list[list[int]]  # see `Step`

    @classmethod
    def of(cls, fit: Fit, corpus: Corpus, threads: int) -> Self:
        """A word that the fit knows is shared out as its topics have it, and a new one as its documents' topics are."""
        columns, topics = places(corpus.vocabulary, fit.vocabulary), fit.topic_word()
        known, topics = columns >= 0, topics[:, columns] * (columns >= 0)
        proportions = _proportions(fit, corpus, topics, threads)
        shares = topics * (corpus.lengths @ proportions)[:, None]
        if not known.all():
            shares[:, ~known] = transposed_product(corpus.counts[:, ~known], proportions).T
        counts = shares * (column_sums(corpus.counts)[1] / shares.sum(0).clip(1e-300))
        return cls(corpus, counts, proportions, [[topic] for topic in range(len(counts))])

    @property
    def topics(self) -> np.ndarray:
        return (self.counts + ETA) / (self.counts + ETA).sum(1, keepdims=True)

    def merged(self, groups: list[list[int]]) -> Self:
        """Each group takes the place of its first topic, and the others close up."""
        into = np.arange(len(self.counts))
        for group in groups:
            into[group] = min(group)
        members = np.unique(into)[:, None] == into
        sources = [np.flatnonzero(row).tolist() for row in members]
        return replace(self, counts=members @ self.counts, proportions=self.proportions @ members.T, sources=sources)

    def without(self, dropped: list[int], threads: int) -> Self:
        """Their share of each document goes to the topics that best explain it."""
        kept = np.delete(np.arange(len(self.counts)), dropped)
        rest = _folded(self.topics[kept], ALPHA, self.corpus.counts, threads)
        proportions = self.proportions[:, kept] + self.proportions[:, dropped].sum(1, keepdims=True) * rest
        return replace(self, counts=self.counts[kept], proportions=proportions, sources=[[k] for k in kept.tolist()])

    def divided(self, topic: int, model: LDA, rng: np.random.Generator, threads: int) -> Self:
        """By a small LDA of the topic's own tokens. The first part takes its place, and the others come last."""
        start = Earlier([self.counts + ETA], self.proportions).on(self.corpus, rng)
        rows, words = [], []
        for (span, block), topics in zip(token_blocks(self.corpus), start.token_topics(0, rng), strict=True):
            rows.append(np.repeat(np.arange(span.start, span.stop), self.corpus.lengths[span])[topics == topic])
            words.append(block[topics == topic])
        cells = np.concatenate(rows), np.concatenate(words)
        if len(np.unique(cells[1])) < model.num_topics:
            raise InputError(f"topic {topic} has too few words to be split into {model.num_topics}")
        own = sparse.csr_matrix((np.ones(len(cells[0]), np.int32), cells), self.corpus.counts.shape)
        parts, shares = _found(own, self.corpus.vocabulary, model, rng, threads)
        shares = (shares + ALPHA) / (shares + ALPHA).sum(1, keepdims=True) * self.proportions[:, [topic]]
        counts, proportions = np.vstack([self.counts, parts[1:]]), np.hstack([self.proportions, shares[:, 1:]])
        counts[topic], proportions[:, topic] = parts[0], shares[:, 0]
        return replace(self, counts=counts, proportions=proportions, sources=self.sources + [[topic]] * len(parts[1:]))

    def widened(self, count: int, first: int, rng: np.random.Generator, threads: int) -> Self:
        """With topics for what the old ones leave unexplained in the documents from `first` on: those tokens of each
        word that exceed, by more than chance, what the word's rate in the earlier documents would give."""
        new = self.corpus.counts[first:]
        seen, total = column_sums(new)[1], column_sums(self.corpus.counts)[1]
        expected = (total - seen) * seen.sum() / max((total - seen).sum(), 1)
        surplus = ((seen - expected - 2 * np.sqrt(expected)) / seen.clip(1)).clip(_ANY)
        own = sparse.csr_matrix((rng.binomial(new.data, surplus[new.indices]), new.indices, new.indptr), new.shape)
        parts = _found(own if own.sum() else new, self.corpus.vocabulary, LDA(count, ALPHA), rng, threads)[0]
        counts = np.vstack([self.counts * (1 - parts.sum(0) / total.clip(1)), parts])
        wider = replace(self, counts=counts, sources=self.sources + [[] for _ in parts])
        return replace(wider, proportions=_folded(wider.topics, ALPHA, self.corpus.counts, threads))


def _proportions(fit: Fit, corpus: Corpus, topics: np.ndarray, threads: int) -> np.ndarray:
    """By the fit's own inference where more than the words' mixture may count, and otherwise by a quick fold-in."""
    retokenised = not corpus.preprocessor.tokenizes_like(fit.preprocessor)
    if isinstance(fit.inferencer, DrawsInferencer) or is_graph(fit) or retokenised:
        # The old fit may refuse or warn of a category that only the new one will know.
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=InputWarning):
            return fit.transform(corpus, threads=threads)
    return _folded(topics, getattr(fit.inferencer, "alpha", ALPHA), corpus.counts, threads)


def _folded(topics: np.ndarray, alpha: np.ndarray | float, counts: sparse.csr_matrix, threads: int) -> np.ndarray:
    return FoldIn(topics, alpha).collapsed_variational(counts, _STEPS, threads)


def _found(
    counts: sparse.csr_matrix, vocabulary: list[str], model: LDA, rng: np.random.Generator, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (n, V) and (D, n) counts of the most probable of a few short runs; largest first, unless they are seeded."""
    corpus = Corpus.from_counts(counts, vocabulary)
    used = ~corpus.empty
    corpus, size = corpus[used], model.num_topics
    start = WarmStart(corpus, rng, model.topic_hints(corpus))

    def run(rng: np.random.Generator) -> LDAKernel:
        sampler = LDAKernel(model, corpus, Chain(rng, workers, start))
        for _ in range(_SWEEPS):
            sampler.sweep()
        return sampler

    with Workers(threads) as workers:
        best = max(map(run, rng.spawn(_TRIES if size > 1 else 1)), key=LDAKernel.log_joint)
    order = np.arange(size) if model.seeds else np.argsort(-best.topic_sizes, kind="stable")
    shares = np.zeros((len(used), size))
    shares[used] = best.doc_topic[:, order]
    return best.word_topic[:, order].T - model.seed_counts(vocabulary).toarray(), shares
