"""Collapsed Gibbs sampling for LDA, exact on any number of threads.

For P threads, the documents and the words are each cut into P groups. Write a topic as ψ_kg, the mass that it gives
word group g, times its distribution within that group. Under a Dirichlet these are independent, so ψ can be drawn,

    ψ_k ~ Dirichlet(V_g·η + n_kg),

while the rest stays summed out. Given ψ, a token's conditional reads only the counts of its own document and its own
word group. So P blocks (document group, word group) that share no row and no column are sampled at once, and P rounds
cover all blocks. With P = 1, ψ = 1 and this is the sampler of Griffiths and Steyvers (2004).

Several processes are so many more threads. Each holds the tokens of its own document groups, works through a run of
word groups, and then sends their counts to the others. All draw the same ψ, α and η, from the same generator.

Seed words are counts that no token owns: they sit in `word_topic`, so the sweep needs no word of them.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import gammaln

from ppl_topics.compute.gamma import log_gamma_draws
from ppl_topics.compute.memory import working_zeros
from ppl_topics.compute.processes import SharedRows
from ppl_topics.compute.simd import padded, padded_zeros, stream
from ppl_topics.compute.workers import balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import MAX_COUNT
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError
from ppl_topics.inference.kernels import dirichlet, lda_sweep
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.runtime.blocks import product, random_topics, token_blocks, working_folder
from ppl_topics.inference.runtime.checkpoint import concentration, like
from ppl_topics.inference.runtime.limits import Needs, needs
from ppl_topics.models.lda import ALPHA_PRIOR, ETA_PRIOR, LDA
from ppl_topics.results.draws import Dirichlets

_TOKENS_PER_GROUP = 25_000  # with fewer, threads spend longer waiting for each other than sampling
_EARLY, _INTERVAL = 16, 4  # concentrations are drawn after each early sweep, then after every fourth


@register(LDA)
class LDAKernel(Kernel):
    """State: `topics`, each token's topic, in the order of `words`; `alpha` (K,); `eta`."""

    spreads = True
    allowed: np.ndarray | None = None  # (D, K) the topics that each document may use, if not all

    def __init__(self, model: LDA, corpus: Corpus, chain: Chain, groups: int | None = None) -> None:
        self._seeds = model.seed_counts(corpus.vocabulary).T.tocoo()
        self._seed_sizes = np.bincount(self._seeds.col, self._seeds.data, model.num_topics)
        if corpus.num_tokens + self._seed_sizes.sum() > MAX_COUNT:
            raise InputError(f"Gibbs counts up to {MAX_COUNT:,} tokens, and the corpus has more; use inference.SVI")
        self.model, self.rng, self.workers = model, chain.rng, chain.workers
        self.num_topics, self.lengths = model.num_topics, corpus.lengths
        self.alpha = np.full(self.num_topics, model.alpha or 0.1)
        self.eta = model.eta or 0.05
        self.sweeps = 0

        self.processes = processes = chain.team
        threads = min(self.workers.count, corpus.num_tokens // (_TOKENS_PER_GROUP * processes.size))
        self._partition(corpus, groups or max(threads, 1) * processes.size)

        folder, first = working_folder(corpus), self.lengths[: self._documents.start].sum()
        size, width = int(self._offsets[-1]), padded(self.num_topics)
        self.words = working_zeros((size + lda_sweep.LOOKAHEAD,), np.uint32, folder)
        self.topics = working_zeros((size,), np.uint16, folder)
        self.doc_topic = working_zeros((len(self._offsets) - 1, width), np.int32, folder)
        self.word_topic = padded_zeros(self._word_cuts[-1], self.num_topics, np.int32)
        self._own = slice(first, first + size)  # of the corpus's tokens
        begin, blocks = -first, token_blocks(corpus)
        starts = (chain.start.token_topics if chain.start else partial(random_topics, corpus))(
            self.num_topics, self.rng
        )
        for (rows, words), topics in zip(blocks, starts, strict=True):
            topics, end = self.permitted(topics, rows), begin + len(words)
            if (low := max(begin, 0)) < (high := min(end, size)):
                part = slice(low - begin, high - begin)
                self.words[low:high], self.topics[low:high] = words[part], topics[part]
            begin = end
        self.assign(self.topics)

    def permitted(self, topics: np.ndarray, documents: slice) -> np.ndarray:
        """Starting topics for these documents' tokens that the model allows, from some that it might not."""
        return topics

    def response(self, documents: slice) -> Any:
        """What `label_likelihood` needs to know of these documents' labels."""
        return None

    def _partition(self, corpus: Corpus, groups: int) -> None:
        counts, processes = corpus.counts, self.processes
        self._word_cuts = np.array([0, counts.shape[1]])
        if groups > 1:  # one very frequent word can fill several groups' shares
            self._word_cuts = np.unique(balanced_cuts(column_sums(counts)[1], groups))
        each = (len(self._word_cuts) - 1) // processes.size
        if not each:
            raise InputError(f"this corpus has too few words to be shared among {processes.size} processes; use fewer")
        self._word_cuts = np.append(self._word_cuts[: each * processes.size], counts.shape[1])
        cuts = balanced_cuts(self.lengths, each * processes.size)[each * processes.rank :][: each + 1]
        self._documents, self._doc_cuts = slice(cuts[0], cuts[-1]), cuts - cuts[0]
        lengths = self.lengths[self._documents]
        self._offsets = np.concatenate([[0], np.cumsum(lengths)])
        # A document's tokens are sorted by word, so those of one word group are one run.
        below = (np.arange(counts.shape[1])[:, None] < self._word_cuts[1:-1]).astype(np.int32)
        before: Any = product(counts, below)[self._documents].T if below.size else []
        edges = self._offsets[:-1] + np.array([np.zeros_like(lengths), *before, lengths])
        self._bounds = [
            [edges[group : group + 2, first:last].copy() for group in range(len(edges) - 1)]
            for first, last in pairwise(self._doc_cuts)
        ]
        self._scratch = [padded_zeros(lda_sweep.SCRATCH_ROWS, self.num_topics) for _ in self._bounds]

    def assign(self, topics: np.ndarray) -> None:
        """Set the topic of every token that this process holds, and count."""
        if topics.shape != self.topics.shape or topics.min(initial=0) < 0 or topics.max(initial=0) >= self.num_topics:
            raise InputError(f"give each of the {len(self.topics)} tokens a topic below {self.num_topics}")
        self.topics[:], self.doc_topic[:], self.word_topic[:] = topics, 0, 0
        lda_sweep.count_tokens(self._offsets, self.words, self.topics, self.doc_topic, self.word_topic)
        self.processes.add(self.word_topic)
        self.word_topic[self._seeds.row, self._seeds.col] += self._seeds.data
        # A spare row after each keeps the processor's prefetcher off the next thread's totals.
        self._spaced_totals = padded_zeros(2 * len(self._word_cuts) - 2, self.num_topics, np.int32)
        self._totals = self._spaced_totals[::2]
        self._totals[:] = np.add.reduceat(self.word_topic, self._word_cuts[:-1])
        self._tallies: list[dirichlet.Tally] | None = None

    def sweep(self) -> None:
        self.resample_topics()
        self.sweeps += 1
        if self.sweeps <= _EARLY or self.sweeps % _INTERVAL == 0:
            self.resample_concentrations()

    def resample_topics(self) -> None:
        groups, each, size, processes = len(self._totals), len(self._bounds), self.num_topics, self.processes
        eta_sums = np.diff(self._word_cuts) * self.eta
        priors, mass = self.document_prior(), padded_zeros(groups, size)
        mass[:, :size] = self.group_masses(eta_sums) if groups > 1 else 1

        def resample(block: tuple[int, int, np.uint64]) -> None:
            shard, group, state = block
            rows = slice(self._doc_cuts[shard], self._doc_cuts[shard + 1])
            doc_topic, alpha = self.doc_topic[rows], priors[rows] if len(priors) > 1 else priors
            lda_sweep.resample_block(
                self._bounds[shard][group], self.words, self.topics, doc_topic, self.word_topic, self._totals[group],
                alpha, mass[group], np.float32(self.eta), np.float32(eta_sums[group]), size, state,
                self._scratch[shard], self.response(rows), None if self.allowed is None else self.allowed[rows],
            )  # fmt: skip

        for lap in range(processes.size):
            firsts = [
                (rank + lap) % processes.size * each for rank in range(processes.size)
            ]  # each process's first word group
            for turn in range(each):
                states = [stream(self.rng) for _ in range(groups)][processes.rank * each :]
                self.workers.map(
                    resample, [(i, firsts[processes.rank] + (i + turn) % each, states[i]) for i in range(each)]
                )
            if processes.size > 1:
                processes.share(
                    [(rank, part) for rank, first in enumerate(firsts) for part in self._counts_of(first, each)]
                )
        self._tallies = None

    def _counts_of(self, first: int, groups: int) -> tuple[np.ndarray, np.ndarray]:
        words = slice(self._word_cuts[first], self._word_cuts[first + groups])
        return self.word_topic[words], self._spaced_totals[2 * first : 2 * (first + groups)]

    def document_prior(self) -> np.ndarray:
        """α as the sweep takes it: float32, padded, with one row or a row for each document."""
        priors = padded_zeros(1, self.num_topics)
        priors[:, : self.num_topics] = self.alpha
        return priors

    def group_masses(self, eta_sums: np.ndarray) -> np.ndarray:
        """ψ, (P, K). Its floor is far below any weight that float32 could tell from zero."""
        draws = log_gamma_draws(eta_sums[:, None] + self._totals[:, : self.num_topics], self.rng)
        return np.exp(np.maximum(draws - np.logaddexp.reduce(draws), -40))

    def resample_concentrations(self) -> None:
        if self.model.alpha is None:
            tables = self._tally()[0].tables(self.alpha, self.rng)
            rate = ALPHA_PRIOR[1] - self.log_beta_sums()
            self.alpha = self.rng.standard_gamma(ALPHA_PRIOR[0] + tables) / rate
        if self.model.eta is None:
            size = len(self.word_topic)
            tables = self._tally()[1].tables(np.full(self.num_topics, self.eta), self.rng).sum()
            if self._seeds.nnz:
                tables += dirichlet.tables_after(self.model.seed_weight, self._seeded, self.eta, stream(self.rng))
            rate = ETA_PRIOR[1] - size * dirichlet.log_beta_sum(*self._topic_rows, self.rng)
            self.eta = self.rng.standard_gamma(ETA_PRIOR[0] + tables) / rate

    def alpha_sums(self) -> np.ndarray | float:
        """Σα over the topics that each document may use."""
        return self.alpha.sum()

    def log_beta_sums(self) -> np.ndarray | float:
        """Σ log q_d over the documents that may use each topic."""
        return dirichlet.log_beta_sum(self.alpha_sums(), self.lengths, self.rng)

    @property
    def _seeded(self) -> np.ndarray:
        return self.word_topic[self._seeds.row, self._seeds.col]

    @property
    def _topic_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each topic's total concentration, and its number of tokens."""
        return len(self.word_topic) * self.eta + self._seed_sizes, self.topic_sizes - self._seed_sizes

    @property
    def topic_sizes(self) -> np.ndarray:
        """Seed counts included."""
        return self._totals[:, : self.num_topics].sum(0)

    def log_joint(self) -> float:
        """log p(words in order, topics, α, η)."""
        documents, words = self._tally()
        value = documents.log_rising(self.alpha) + dirichlet.log_normaliser(self.alpha_sums(), self.lengths)
        value += words.log_rising(np.full(self.num_topics, self.eta))
        value += float((gammaln(self.eta + self._seeded) - gammaln(self.eta + self._seeds.data)).sum())
        value += dirichlet.log_normaliser(*self._topic_rows)
        if self.model.alpha is None:
            value += dirichlet.log_gamma_density(self.alpha, *ALPHA_PRIOR)
        if self.model.eta is None:
            value += dirichlet.log_gamma_density(self.eta, *ETA_PRIOR)
        return value

    def statistics(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "eta": self.eta}

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        topics = self.word_topic[:, : self.num_topics] + self.eta
        topics /= self.topic_sizes + len(topics) * self.eta
        return {"topic_word": topics.T, "alpha": self.alpha.copy(), "eta": np.array(self.eta)}

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        size, prior = self.num_topics, self.alpha if self.allowed is None else self.alpha * self.allowed
        documents: Any = self.doc_topic[:, :size]
        if self.processes.size > 1:
            documents = SharedRows(self.processes, documents, self._documents.start, len(self.lengths))
        return self.statistics() | {
            "topic_word": Dirichlets(self.word_topic[:, :size].T, self.eta),
            "doc_topic": Dirichlets(documents, prior),
        }

    def start_at(self, sites: dict[str, np.ndarray]) -> None:
        self.alpha, self.eta = np.array(sites.get("alpha", self.alpha), float), float(sites.get("eta", self.eta))
        documents = np.repeat(np.arange(len(self.lengths)), self.lengths)
        running = (sites["doc_topic"][documents] * sites["topic_word"].T[self.words[: len(documents)]]).cumsum(1)
        self.assign((running[:, :-1] < self.rng.random((len(documents), 1)) * running[:, -1:]).sum(1))

    def saved(self) -> dict[str, Any]:
        return {
            "topics": self.processes.joined(self.topics),
            "alpha": self.alpha,
            "eta": self.eta,
            "sweeps": self.sweeps,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.assign(like(saved["topics"], np.broadcast_to(np.uint16(0), self.lengths.sum()))[self._own])
        self.alpha, self.eta = concentration(saved["alpha"], self.alpha), concentration(saved["eta"], self.eta)
        self.sweeps = like(saved["sweeps"], 0, 0)

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        held = working_folder(corpus) is None
        return needs(corpus, model.num_topics, token=6 * held, document_topic=4 * held, word_topic=28)

    def _tally(self) -> list[dirichlet.Tally]:
        if self._tallies is None:
            tables, total = (self.doc_topic, self.word_topic), self.lengths.sum()
            tally = lambda table: dirichlet.Tally(table, self.num_topics, total)  # noqa: E731
            seeded = self._seeded  # these cells have a concentration of their own, and are left out
            self.word_topic[self._seeds.row, self._seeds.col] = 0
            self._tallies = self.workers.map(tally, tables) if len(self._bounds) > 1 else list(map(tally, tables))
            self.word_topic[self._seeds.row, self._seeds.col] = seeded
            self._tallies[0].joined(self.processes)
        return self._tallies
