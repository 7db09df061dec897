"""Starting Gibbs or SVI from anchor words."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ppl_topics.compute.simd import kernel, stream, uniforms
from ppl_topics.inference.engine import Engine, Job
from ppl_topics.inference.runtime.blocks import token_blocks
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models.lda import LDA
from ppl_topics.models.supervised import SLDA, SLDATheta


@kernel
def draw_topics(
    lengths: np.ndarray, words: np.ndarray, proportions: np.ndarray, table: np.ndarray, state: np.uint64
) -> np.ndarray:
    """p(k) ∝ θ_dk·φ_kw for each token."""
    topics, running, token = np.empty(len(words), np.uint16), np.empty(table.shape[1]), 0
    for document in range(len(lengths)):
        for _ in range(lengths[document]):
            mass = 0.0
            for k in range(len(running)):
                mass += proportions[document, k] * table[words[token], k]
                running[k] = mass
            state, uniform, _second = uniforms(state)
            topics[token], bound = 0, uniform * mass
            for k in range(len(running) - 1):
                topics[token] += running[k] <= bound
            token += 1
    return topics


class AnchorStart(WarmStart):
    """Rough topics are the anchor method's. The chains of one fit share them, and draw their own assignments."""

    def __init__(self, engine: Engine, job: Job, rng: np.random.Generator) -> None:
        super().__init__(job.corpus, rng)
        self._engine, self._job, self.stages = engine, job, ["anchors"]
        self._found: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def subset(self, rows: np.ndarray) -> WarmStart:
        return AnchorStart(self._engine, replace(self._job, corpus=self.corpus[rows]), self._rng)

    def _estimate(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Topics (K, V) and the documents' proportions (D, K)."""
        if count not in self._found:
            job = self._job
            own = type(job.model) in (SLDA, SLDATheta)
            model = job.model if own else LDA(count, seed_words=getattr(job.model, "seeds", None))
            fit = self._engine.run(replace(job, model=model))
            self._found[count] = fit.topic_word(), fit.transform(self.corpus, threads=job.threads)
        return self._found[count]

    def clusters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._estimate(count)[1].argmax(1)

    def topic_counts(self, num_topics: int) -> np.ndarray:
        topics, proportions = self._estimate(num_topics)
        return topics * (self.corpus.lengths @ proportions)[:, None]

    def token_topics(self, num_topics: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        topics, proportions = self._estimate(num_topics)
        table = np.ascontiguousarray(topics.T)
        for rows, words in token_blocks(self.corpus):
            yield draw_topics(self.corpus.lengths[rows], words, proportions[rows], table, stream(rng))
