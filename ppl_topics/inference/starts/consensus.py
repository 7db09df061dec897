"""Starting from the topics that several short runs of LDA agree on.

A sampler keeps the topics that it starts with, so one run's luck decides them. Here each run has a few topics to spare.
All their topics are pooled and merged into K groups, and what only one run found disappears into its neighbours.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.simd import stream
from ppl_topics.compute.svd import leading_directions
from ppl_topics.compute.workers import Workers
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, whole
from ppl_topics.inference.engine import Job
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.runtime.blocks import token_blocks
from ppl_topics.inference.starts.anchors import draw_topics
from ppl_topics.inference.starts.choice import NAMED, Starter, hints_of
from ppl_topics.inference.starts.clusters import WarmStart, tf_idf, unit_rows
from ppl_topics.inference.starts.grouping import members, spherical_clusters, ward
from ppl_topics.models.lda import LDA
from ppl_topics.models.seeded import MAX_TOPICS
from ppl_topics.results.fold_in import FoldIn

_ROOM = 1.25  # a run's topics for each one that is wanted
_MOST_TOKENS, _MOST_DOCUMENTS = 2_000_000, 100_000  # of one run
_DIRECTIONS = 20, 150  # at least and at most; otherwise two a topic
_WORDS = 4096  # of the pooled topics are dense at a time
_ALPHA, _ETA, _FOLD_IN_STEPS = 0.1, 0.01, 8
_RUNS, _POOLED = (8, 20), 2560  # at least and at most; otherwise as many as have so many topics in all
_REPLICAS = 4  # groups of runs, each with a consensus of its own
_BY_CHANCE, _BY_COUNT = 2, 6  # exponents in `_sharpened`


@dataclass(frozen=True)
class Consensus(Starter):
    """An engine's `start`: the topics that independent short runs of LDA agree on. Each chain has runs of its own.

    Args:
        runs: How many. More of them make the fit depend less on its seed. By default 20, and above 128 topics fewer,
            down to 8, since their time grows faster than the fit's.
        sweeps: Of each run.

    Examples:
        >>> engine = pt.inference.Gibbs(20, start=pt.inference.Consensus(runs=4, sweeps=2))
        >>> pt.fit("lda", train, engine, num_topics=5).stability().shape
        (5,)
    """

    runs: int | None = None
    sweeps: int = 6

    independent = True

    def __post_init__(self) -> None:
        if self.runs is not None:
            whole("runs", self.runs)
        whole("sweeps", self.sweeps)

    def start(self, job: Job, rng: np.random.Generator) -> "ConsensusStart":
        if hints_of(job) is not None:
            raise InputError(
                "these topics start from their seed words or labels, not from a consensus; leave start out"
            )
        return ConsensusStart(job.corpus, rng, self, job.threads)


class ConsensusStart(WarmStart):
    """Every call of `topic_counts` or `token_topics` makes new runs. Only the singular vectors are shared, and they
    are a property of the corpus. The result does not depend on the number of `threads`."""

    def __init__(
        self, corpus: Corpus, rng: np.random.Generator, settings: Consensus | None = None, threads: int = 1
    ) -> None:
        super().__init__(corpus, rng)
        self._settings, self._threads = settings or Consensus(), threads
        self._bases: dict[int, np.ndarray] = {}

    def subset(self, rows: np.ndarray) -> "ConsensusStart":
        return ConsensusStart(self.corpus[rows], self._rng, self._settings, self._threads)

    def topic_counts(self, num_topics: int) -> np.ndarray:
        return self._agreed(num_topics, self._rng)

    def token_topics(self, num_topics: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        topics = _sharpened(self._agreed(num_topics, rng) + _ETA)
        reader, corpus = FoldIn(topics, _ALPHA), self.corpus
        table = np.ascontiguousarray(topics.T)
        for rows, words in token_blocks(corpus):
            proportions = reader.expectation_maximisation(corpus.counts[rows], _FOLD_IN_STEPS, self._threads)
            yield draw_topics(corpus.lengths[rows], words, proportions, table, stream(rng))

    def _agreed(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(K, V) counts, on the corpus's scale."""
        room, basis = min(math.ceil(_ROOM * count), MAX_TOPICS), self._basis(count)

        def directions(corpus: Corpus) -> np.ndarray:
            return unit_rows(tf_idf(corpus.counts, idf) @ basis)

        def begun(rng: np.random.Generator) -> _Clustered:
            corpus = self._filled if small else self._some_documents(rng)
            points = directions(corpus) if shared is None else shared
            return _Clustered(corpus, rng, spherical_clusters(points, room, rng))

        idf, number = self.idf, self._settings.runs or int(np.clip(_POOLED // count, *_RUNS))
        small = self.corpus.num_tokens <= _MOST_TOKENS and np.count_nonzero(~self.corpus.empty) <= _MOST_DOCUMENTS
        shared = directions(self._filled) if small else None
        with Workers(min(self._threads, number)) as workers:
            with single_threaded():
                starts = workers.map(begun, np.random.default_rng(rng.integers(2**63)).spawn(number))
            runs = workers.map(lambda start: start.run(room, self._settings.sweeps), starts)
        self.stages[:] = ["consensus", *self.stages[1:]]
        pool = _Pool(runs)
        replicas = min(_REPLICAS, len(runs)) * (len(runs) > 1)
        self.replicas = [pool.merged(count, pool.run % replicas == replica) for replica in range(replicas)]
        agreed = pool.merged(count, pool.run >= 0).toarray().astype(np.float64)
        return agreed * (self.corpus.num_tokens / agreed.sum())

    @cached_property
    def _filled(self) -> Corpus:
        return self.corpus[~self.corpus.empty] if self.corpus.empty.any() else self.corpus

    def _some_documents(self, rng: np.random.Generator) -> Corpus:
        """Enough for one run, and none that is empty."""
        corpus, rows = self.corpus, rng.permutation(np.flatnonzero(~self.corpus.empty))[:_MOST_DOCUMENTS]
        return corpus[np.sort(rows[: 1 + np.searchsorted(np.cumsum(corpus.lengths[rows]), _MOST_TOKENS)])]

    def _basis(self, count: int) -> np.ndarray:
        """(V, directions) singular vectors. The last ones are poorly determined, so their weights fade to zero."""
        if count not in self._bases:
            matrix, seed = self._sample(self._rng), int(self._rng.integers(2**31))
            size = min(int(np.clip(2 * count, *_DIRECTIONS)), *matrix.shape)
            with single_threaded():
                values, right = leading_directions(matrix, size, iterations=4, seed=seed, spare=size // 4)
            rest = values[-1] if size < min(matrix.shape) else 0
            self._bases[count] = right.T * np.sqrt(1 - (rest / np.maximum(values, 1e-12)) ** 2)
        return self._bases[count]


class _Clustered(WarmStart):
    """A warm start whose clusters are already known."""

    def __init__(self, corpus: Corpus, rng: np.random.Generator, clusters: np.ndarray) -> None:
        super().__init__(corpus, rng)
        self._clusters = clusters

    def clusters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._clusters

    def run(self, size: int, sweeps: int) -> sparse.csr_matrix:
        """(size, V) counts after these sweeps of LDA."""
        sampler = LDAKernel(LDA(size), self.corpus, Chain(self._rng, start=self))
        for _ in range(sweeps):
            sampler.sweep()
        return sparse.csr_matrix(sampler.word_topic[:, :size], dtype=np.float32).T.tocsr()


class _Pool:
    """The topics of all runs that have tokens. `run` says where each is from."""

    def __init__(self, runs: list[sparse.csr_matrix]) -> None:
        counts = sparse.vstack(runs, "csr")
        sizes = np.asarray(counts.sum(1)).ravel()
        used = np.flatnonzero(sizes)
        self.run, self._counts, self._sizes = used // runs[0].shape[0], counts[used], sizes[used]
        roots = (sparse.diags(1 / self._sizes) @ self._counts).sqrt().tocsc()
        self._products = np.zeros((len(used), len(used)), np.float32)
        with single_threaded():
            for first in range(0, roots.shape[1], _WORDS):
                block = roots[:, first : first + _WORDS].toarray()
                self._products += block @ block.T

    def merged(self, count: int, chosen: np.ndarray) -> sparse.csr_matrix:
        """(count, V) sums of the `chosen` topics, grouped by Hellinger distance with their tokens as weights."""
        groups = ward(self._products[np.ix_(chosen, chosen)], self._sizes[chosen], count)
        return members(groups, count).tocsr() @ self._counts[chosen]


def _sharpened(counts: np.ndarray) -> np.ndarray:
    """(K, V) topics in which each word keeps its total, but leans to those where it is likeliest and most used. Short
    runs leave a word in too many topics. A sampler takes hundreds of sweeps to clear such counts away, and far fewer
    to grow one back that the documents call for."""
    topics = counts / counts.sum(1, keepdims=True)
    leaning = counts * (topics / topics.max(0)) ** _BY_CHANCE * (counts / counts.max(0)) ** _BY_COUNT
    leaning = leaning * (counts.sum(0) / leaning.sum(0)) + _ETA
    return leaning / leaning.sum(1, keepdims=True)


NAMED["consensus"] = Consensus
