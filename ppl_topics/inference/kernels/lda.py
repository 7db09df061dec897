"""Collapsed Gibbs sampling for LDA: the sweep over tokens, and conjugate draws of α and η.

Seed words are counts that no token owns: they sit among the words' counts, so the sweep needs no word of them.
"""

from operator import call
from typing import Any

import numpy as np
from scipy.special import gammaln

from ppl_topics.compute.processes import SharedRows
from ppl_topics.compute.simd import stream
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.store.mapped import spans
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.sparse_counts import DocumentCounts, document_counts
from ppl_topics.inference.kernels.tokens import CONJUGATE, SUMMED_OUT, SWEPT, Tokens
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.mcmc.sparse_rows import SparseRows
from ppl_topics.inference.runtime.blocks import TOKENS, working_folder
from ppl_topics.inference.runtime.checkpoint import concentration
from ppl_topics.inference.runtime.limits import Needs, needs
from ppl_topics.models.lda import ALPHA_PRIOR, LDA
from ppl_topics.models.seeded import ETA_PRIOR
from ppl_topics.results.draws import Dirichlets


@register(LDA)
class LDAKernel(Tokens, Kernel):
    """State: `topics`, each token's topic, in the order of `words`; `alpha` (K,); `eta`."""

    spreads = True
    allowed: np.ndarray | None = None  # (D, K) the topics that each document may use, if not all

    def __init__(self, model: LDA, corpus: Corpus, chain: Chain, groups: int | None = None) -> None:
        seeds = model.seed_counts(corpus.vocabulary).T.tocoo()
        self._seed_sizes = np.bincount(seeds.col, seeds.data, model.num_topics)
        self.model, self.alpha, self.eta = model, np.full(model.num_topics, model.alpha or 0.1), model.eta or 0.05
        super().__init__(corpus, model.num_topics, chain, groups, seeds=seeds)

    def recount(self) -> None:
        super().recount()
        self._tallies: list[dirichlet.Tally] | None = None

    def sweep(self) -> None:
        self.resample_topics()
        self.sweeps += 1
        if self.priors_due:
            self.resample_concentrations()

    def resample_topics(self) -> None:
        self.resample_tokens(self.document_prior(), self.word_prior(self.eta))
        self._tallies = None

    def document_prior(self) -> np.ndarray:
        """α as the sweep takes it: float32, padded, with one row or a row for each document."""
        return self.padded_prior(self.alpha[None])

    def resample_concentrations(self) -> None:
        if self.model.alpha is None:
            tables = self._tally()[0].tables(self.alpha, self.rng)
            self.alpha = dirichlet.draw_concentration(ALPHA_PRIOR, tables, self.log_beta_sums(), self.rng)
        if self.model.eta is None:
            size = self.vocab_size
            tables = self._tally()[1].tables(self.eta, self.rng).sum()
            if self._seeds.nnz:
                tables += dirichlet.tables_after(self.model.seed_weight, self._seeded, self.eta, stream(self.rng))
            log_q = size * dirichlet.log_beta_sum(*self._topic_rows, self.rng)
            self.eta = dirichlet.draw_concentration(ETA_PRIOR, tables, log_q, self.rng)

    def alpha_sums(self) -> np.ndarray | float:
        """Σα over the topics that each document may use."""
        return self.alpha.sum()

    def log_beta_sums(self) -> np.ndarray | float:
        """Σ log q_d over the documents that may use each topic."""
        return dirichlet.log_beta_sum(self.alpha_sums(), self.lengths, self.rng)

    @property
    def _seeded(self) -> np.ndarray:
        if not self._seeds.nnz:
            return self._seeds.data
        return (self.lists.matrix() if self.sparse else self.word_topic)[self._seeds.row, self._seeds.col]

    @property
    def _topic_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each topic's total concentration, and its number of tokens."""
        return self.vocab_size * self.eta + self._seed_sizes, self.topic_sizes - self._seed_sizes

    def log_joint(self) -> float:
        """log p(words in order, topics, α, η)."""
        documents, words = self._tally()
        value = documents.log_rising(self.alpha) + dirichlet.log_normaliser(self.alpha_sums(), self.lengths)
        value += words.log_rising(self.eta)
        value += float((gammaln(self.eta + self._seeded) - gammaln(self.eta + self._seeds.data)).sum())
        value += dirichlet.log_normaliser(*self._topic_rows)
        if self.model.alpha is None:
            value += dirichlet.log_gamma_density(self.alpha, *ALPHA_PRIOR)
        if self.model.eta is None:
            value += dirichlet.log_gamma_density(self.eta, *ETA_PRIOR)
        return value

    def statistics(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "eta": self.eta}

    def estimates(self, rng: np.random.Generator) -> dict[str, Any]:
        totals, topics = self.topic_sizes + self.vocab_size * self.eta, self._topic_counts()
        if self.sparse:
            topics.data = topics.data / np.repeat(totals, np.diff(topics.indptr))
            topics = SparseRows(self.eta / totals, topics)
        else:
            topics = topics + self.eta
            topics /= totals[:, None]
        return {"topic_word": topics, "alpha": self.alpha.copy(), "eta": np.array(self.eta)}

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        prior = self.alpha if self.allowed is None else self.alpha * self.allowed
        return self.statistics() | {
            "topic_word": Dirichlets(self._topic_counts(), self.eta),
            "doc_topic": Dirichlets(self._document_counts(), prior),
        }

    def _topic_counts(self) -> Any:
        """(K, V)."""
        return self.lists.matrix().T.tocsr() if self.sparse else self.word_topic[:, : self.num_topics].T

    def _document_counts(self) -> Any:
        """(D, K), over all processes."""
        if self.sparse:
            return DocumentCounts(self.topics, self.lengths, self._documents, self.num_topics, self.processes)
        own, processes = self.doc_topic[:, : self.num_topics], self.processes
        return SharedRows(processes, own, self._documents.start, len(self.lengths)) if processes.size > 1 else own

    def start_at(self, sites: dict[str, np.ndarray]) -> None:
        self.alpha, self.eta = np.array(sites.get("alpha", self.alpha), float), float(sites.get("eta", self.eta))
        self.redraw(sites["doc_topic"], sites["topic_word"])
        self._tallies = None

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"alpha": self.alpha, "eta": self.eta}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.alpha, self.eta = concentration(saved["alpha"], self.alpha), concentration(saved["eta"], self.eta)

    @classmethod
    def updates(cls, model: Any) -> dict[str, str]:
        learned = {name: CONJUGATE for name in ("alpha", "eta") if getattr(model, name) is None}
        return learned | {"topic_word": SUMMED_OUT, "doc_topic": SUMMED_OUT, "words": SWEPT}

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        held = working_folder(corpus) is None
        if cls is LDAKernel and model.num_topics >= cls.sparse_from:  # the one table is that of the fit's topics
            return needs(corpus, model.num_topics, token=6 * held, word_topic=8)
        return needs(corpus, model.num_topics, token=6 * held, document_topic=4 * held, word_topic=28)

    def _tally(self) -> list[dirichlet.Tally]:
        """Of the documents' counts and the words'. Seeded cells have their own concentration, and are left out."""
        if self._tallies is None:
            _ = self.lists if self.sparse else self.word_topic  # making them is an exchange, which is not for a thread
            parts = self._tally_documents, self._tally_words
            self._tallies = self.workers.map(call, parts) if len(self._bounds) > 1 else [part() for part in parts]
            self._tallies[0].joined(self.processes)
        return self._tallies

    def _tally_documents(self) -> dirichlet.Tally:
        if not self.sparse:
            return dirichlet.Tally(self.doc_topic, self.num_topics, len(self.topics))
        runs = (self.offsets[first : last + 1] for first, last in spans(self.offsets, TOKENS))
        return dirichlet.Tally.of_blocks(
            (document_counts(run, self.topics, self.num_topics) for run in runs), self.num_topics
        )

    def _tally_words(self) -> dirichlet.Tally:
        cells = self._seeds.row, self._seeds.col
        if self.sparse:
            counts = self.lists.matrix()
            if self._seeds.nnz:
                counts[cells] = 0
            return dirichlet.Tally.of_blocks([counts], 1)
        seeded, self.word_topic[cells] = self._seeded, 0
        tally = dirichlet.Tally(self.word_topic, self.num_topics, self.lengths.sum())
        self.word_topic[cells] = seeded
        return tally
