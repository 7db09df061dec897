"""Each token's topic, and the sweep over them that the mixture models share, exact on any number of threads.

For P threads, the documents and the words are each cut into P groups. Write a topic as ψ_kg, the mass that it gives
word group g, times its distribution within that group. Under a Dirichlet these are independent, so ψ can be drawn,

    ψ_k ~ Dirichlet(V_g·η + n_kg),

while the rest stays summed out. Given ψ, a token's conditional reads only the counts of its own document and its own
word group. So P blocks (document group, word group) that share no row and no column are sampled at once, and P rounds
cover all blocks. With P = 1, ψ = 1 and this is the sampler of Griffiths and Steyvers (2004).

Several processes are so many more threads. Each holds the tokens of its own document groups, works through a run of
word groups, and then sends their counts to the others. All draw the same ψ, α and η, from the same generator.

Weights or topics that are not summed out need no other sweep: a given distribution is a Dirichlet so concentrated
that no count moves it (see `pinned`).

There are two sweeps, which draw from the same conditionals. `lda_sweep` reads dense tables of counts. With many topics
and one η, `sparse_sweep` reads a list of topics for each word instead, and the tables exist only if they are asked for.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.compute.gamma import log_gamma_draws
from ppl_topics.compute.memory import working_zeros
from ppl_topics.compute.simd import padded, padded_zeros, stream
from ppl_topics.compute.workers import balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import MAX_COUNT
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError
from ppl_topics.inference.kernels import lda_sweep, sparse_sweep
from ppl_topics.inference.kernels.sparse_counts import WordLists
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.runtime.blocks import product, random_topics, token_blocks, working_folder
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.inference.starts.clusters import WarmStart

_TOKENS_PER_GROUP = 25_000  # with fewer, threads spend longer waiting for each other than sampling
_EARLY, _INTERVAL = 16, 4  # priors are drawn after each early sweep, then after every fourth
_FLOOR = 1e-15  # smaller concentrations would lead to subnormal weights, which are slow
_NO_TABLE = np.zeros((0, 0), np.int32)
#: How `inference.plan` describes the updates that the kernels share.
SUMMED_OUT, SWEPT = "summed out", "each token's topic is drawn by the compiled sweep"
CONJUGATE = "drawn from its conjugate conditional, given the counts that are passed up to it"


def pinned(rows: np.ndarray) -> np.ndarray:
    """Concentrations beside which every count vanishes in float32."""
    return rows * (2.0**56 / np.maximum(rows.sum(-1, keepdims=True, dtype=np.float64), 1e-280))


def flushed(values: np.ndarray) -> np.ndarray:
    return values if values.min() >= _FLOOR else np.where(values < _FLOOR, 0, values)


@dataclass(frozen=True)
class WordPrior:
    """η as the sweep takes it."""

    values: Any  # a float32, or a flat table like `word_topic`
    sums: np.ndarray  # (P, sets, padded K) over each word group


class Tokens:
    """`topics` has each token's topic, in the order of `words`. `doc_topic` (D, padded K) and `word_topic`
    (sets·V, padded K) count them. Where topics differ by group or period, `sets` has the set that each document uses.

    groups: the number P, by default one for each thread. seeds: (V, K) counts that no token owns.
    """

    #: The number of topics from which the sparse sweep is the quicker one.
    sparse_from = lda_sweep.WIDEST + 1

    def __init__(
        self, corpus: Corpus, num_topics: int, chain: Chain, groups: int | None = None, *,
        seeds: sparse.coo_matrix | None = None, num_sets: int = 1,
    ) -> None:  # fmt: skip
        self._seeds = sparse.coo_matrix((0, 0), dtype=np.int32) if seeds is None else seeds
        if corpus.num_tokens + self._seeds.data.sum() > MAX_COUNT:
            raise InputError(f"Gibbs counts up to {MAX_COUNT:,} tokens, and the corpus has more; use inference.SVI")
        self.sparse = num_topics >= self.sparse_from and num_sets == 1
        self.rng, self.workers, self.sweeps = chain.rng, chain.workers, 0
        self.num_topics, self.vocab_size = num_topics, len(corpus.vocabulary)
        self.num_sets, self.sets = num_sets, np.zeros(1, np.int64)
        self.processes = chain.team
        self.lay_out(corpus, chain.start, groups)

    def lay_out(self, corpus: Corpus, start: WarmStart | None = None, groups: int | None = None) -> None:
        """Take these documents' tokens, with topics from the `start` or at random."""
        processes, self.lengths = self.processes, corpus.lengths
        threads = min(self.workers.count, corpus.num_tokens // (_TOKENS_PER_GROUP * processes.size))
        self._partition(corpus, groups or max(threads, 1) * processes.size)

        self._folder = folder = working_folder(corpus)
        size, first = int(self.offsets[-1]), self.lengths[: self._documents.start].sum()
        self.words = working_zeros((size + lda_sweep.LOOKAHEAD,), np.uint32, folder)
        self.topics = working_zeros((size,), np.uint16, folder)
        for name in ("doc_topic", "word_topic", "lists"):
            vars(self).pop(name, None)
        if self.sparse:
            self._most = column_sums(corpus.counts)[1] + np.bincount(self._seeds.row, minlength=self.vocab_size)
        self._own = slice(first, first + size)  # of the corpus's tokens
        begin, blocks = -first, token_blocks(corpus)
        starts = (start.token_topics if start else partial(random_topics, corpus))(self.num_topics, self.rng)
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
        self.offsets = np.concatenate([[0], np.cumsum(lengths)])
        # A document's tokens are sorted by word, so those of one word group are one run.
        below = (np.arange(counts.shape[1])[:, None] < self._word_cuts[1:-1]).astype(np.int32)
        before: Any = product(counts, below)[self._documents].T if below.size else []
        edges = self.offsets[:-1] + np.array([np.zeros_like(lengths), *before, lengths])
        self._bounds = [
            [edges[group : group + 2, first:last].copy() for group in range(len(edges) - 1)]
            for first, last in pairwise(self._doc_cuts)
        ]
        self._word_groups = [slice(*span) for span in pairwise(self._word_cuts)]
        self._scratch = [padded_zeros(lda_sweep.scratch_rows(self.num_sets), self.num_topics) for _ in self._bounds]
        self._sparse_scratch = [sparse_sweep.scratch(padded(self.num_topics)) for _ in self._bounds if self.sparse]

    @cached_property
    def doc_topic(self) -> np.ndarray:
        """Made when it is first asked for, and from then on kept up to date."""
        table = working_zeros((len(self.offsets) - 1, padded(self.num_topics)), np.int32, self._folder)
        self._fill(table, _NO_TABLE)
        return table

    @cached_property
    def word_topic(self) -> np.ndarray:
        """Likewise."""
        self._fill(_NO_TABLE, table := padded_zeros(self.num_sets * self.vocab_size, self.num_topics, np.int32))
        return table

    @cached_property
    def lists(self) -> WordLists:
        """The counts of `word_topic`, for a `sparse` sampler. They last until anything but its sweep moves a token."""
        lists = WordLists(self._most, self.num_topics, self._folder)
        lists.add(self.words, self.topics)
        if self.processes.size > 1:
            own = lists.matrix().tocoo()
            lists.clear()
            lists.add(*(self.processes.joined(part) for part in (own.row, own.col, own.data)))
        lists.add(self._seeds.row, self._seeds.col, self._seeds.data)
        return lists

    @property
    def _tables_held(self) -> list[np.ndarray]:
        return [vars(self).get(name, _NO_TABLE) for name in ("doc_topic", "word_topic")]

    def _fill(self, doc_topic: np.ndarray, word_topic: np.ndarray) -> None:
        """Count into tables of zeros."""
        lda_sweep.count_tokens(self.offsets, self.words, self.topics, self.sets, self.vocab_size, doc_topic, word_topic)
        if len(word_topic):
            self.processes.add(word_topic)
            word_topic[self._seeds.row, self._seeds.col] += self._seeds.data

    def assign(self, topics: np.ndarray) -> None:
        """Set the topic of every token that this process holds, and count."""
        if topics.shape != self.topics.shape or topics.min(initial=0) < 0 or topics.max(initial=0) >= self.num_topics:
            raise InputError(f"give each of the {len(self.topics)} tokens a topic below {self.num_topics}")
        doc_topic, word_topic = self._tables_held
        self.topics[:], doc_topic[:], word_topic[:] = topics, 0, 0
        self._fill(doc_topic, word_topic)
        self.recount()

    def recount(self) -> None:
        """The topics' sizes in each word group and set, after tokens have moved and the tables with them."""
        vars(self).pop("lists", None)
        groups, width = len(self._word_groups), padded(self.num_topics)
        # Spare rows after each group's keep the processor's prefetcher off the next thread's totals.
        self._spaced_totals = padded_zeros(2 * groups * self.num_sets, width, np.int32).reshape(2 * groups, -1, width)
        self._totals = self._spaced_totals[::2]
        if self.sparse and "word_topic" not in vars(self):
            counts = self.lists.matrix()
            self._totals[:, 0, : self.num_topics] = [counts[words].sum(0) for words in self._word_groups]
        else:
            by_set = self.word_topic.reshape(self.num_sets, -1, width)
            self._totals[:] = np.add.reduceat(by_set, self._word_cuts[:-1], 1).swapaxes(0, 1)

    def word_prior(self, eta: Any) -> WordPrior:
        """From a number, or from an array that broadcasts to (sets, K, V)."""
        size, sums = self.num_topics, np.ones(self._totals.shape)
        if np.size(eta) == 1:
            sums[..., :size] = np.diff(self._word_cuts)[:, None, None] * np.ravel(eta)
            return WordPrior(np.float32(np.ravel(eta)[0]), sums)
        table = padded_zeros(self.num_sets * self.vocab_size, size).reshape(self.num_sets, self.vocab_size, -1)
        table[..., :size] = flushed(eta).swapaxes(-1, -2)
        for group, (first, last) in enumerate(pairwise(self._word_cuts)):
            sums[group, :, :size] = table[:, first:last, :size].sum(1, np.float64) + _FLOOR
        return WordPrior(table.reshape(-1), sums)

    def padded_prior(self, alpha: np.ndarray) -> np.ndarray:
        """(1 or D, 1 or K) concentrations as the sweep takes them."""
        priors = padded_zeros(len(alpha), self.num_topics)
        priors[:, : self.num_topics] = flushed(alpha)
        return priors

    def redraw(self, weights: np.ndarray, topics: np.ndarray) -> None:
        """Draw every token's topic afresh, given the (D, K) weights and the (K, V) or (sets, K, V) topics."""
        self.resample_tokens(self.padded_prior(pinned(weights)), self.word_prior(pinned(topics)))

    def resample_tokens(self, priors: np.ndarray, eta: WordPrior) -> None:
        groups, each, size, processes = len(self._totals), len(self._bounds), self.num_topics, self.processes
        mass, eta_sums = np.zeros(eta.sums.shape, np.float32), eta.sums.astype(np.float32)
        mass[..., :size] = self.group_masses(eta.sums[..., :size]) if groups > 1 else 1
        if listed := self.sparse and not np.ndim(eta.values):
            self.workers.map(self.lists.arrange, self._word_groups)
            doc_topic, word_topic = self._tables_held
        else:
            vars(self).pop("lists", None)
            doc_topic, word_topic = self.doc_topic, self.word_topic

        def resample(block: tuple[int, int, np.uint64]) -> None:
            shard, group, state = block
            rows = slice(self._doc_cuts[shard], self._doc_cuts[shard + 1])
            alpha, sets = (each[rows] if len(each) > 1 else each for each in (priors, self.sets))
            shared = (
                self._bounds[shard][group], self.words, self.topics, doc_topic[rows], word_topic, self._totals[group],
                alpha, mass[group], eta.values, eta_sums[group], state, self.response(rows),
            )  # fmt: skip
            if listed:
                offsets = self.offsets[rows.start : rows.stop + 1]
                sparse_sweep.resample_block(*shared, offsets, self.lists.arrays, self._sparse_scratch[shard])
            else:
                dense = lda_sweep.resample_block if size <= lda_sweep.WIDEST else lda_sweep.resample_wide_block
                dense(*shared, sets, size, self._scratch[shard])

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

    def _counts_of(self, first: int, groups: int) -> tuple[np.ndarray, ...]:
        words = slice(self._word_cuts[first], self._word_cuts[first + groups])
        lists = self.lists.of(words) if "lists" in vars(self) else ()
        return self._tables_held[1][words], *lists, self._spaced_totals[2 * first : 2 * (first + groups)]

    def group_masses(self, eta_sums: np.ndarray) -> np.ndarray:
        """ψ, (P, sets, K). Its floor is far below any weight that float32 could tell from zero."""
        draws = log_gamma_draws(eta_sums + self._totals[..., : self.num_topics], self.rng)
        return np.exp(np.maximum(draws - np.logaddexp.reduce(draws), -40))

    @property
    def set_sizes(self) -> np.ndarray:
        """(sets, padded K)."""
        return self._totals.sum(0)

    @property
    def topic_sizes(self) -> np.ndarray:
        """Over all sets, with the `seeds`."""
        return self._totals[..., : self.num_topics].sum((0, 1))

    @property
    def priors_due(self) -> bool:
        """Concentrations move slowly beside the tokens, so they need not be drawn after every sweep."""
        return self.sweeps <= _EARLY or self.sweeps % _INTERVAL == 0

    def saved(self) -> dict[str, Any]:
        return {"topics": self.processes.joined(self.topics), "sweeps": self.sweeps}

    def restore(self, saved: dict[str, Any]) -> None:
        self.assign(like(saved["topics"], np.broadcast_to(np.uint16(0), self.lengths.sum()))[self._own])
        self.sweeps = like(saved["sweeps"], 0, 0)
