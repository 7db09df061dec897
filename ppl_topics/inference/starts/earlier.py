"""Starting from what an earlier fit found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl_topics.compute.simd import stream
from ppl_topics.corpus import Corpus
from ppl_topics.inference.engine import Job
from ppl_topics.inference.runtime.blocks import token_blocks
from ppl_topics.inference.starts.anchors import draw_topics
from ppl_topics.inference.starts.choice import Starter
from ppl_topics.inference.starts.clusters import WarmStart

EARLIER = "an earlier fit"


@dataclass(frozen=True, eq=False, repr=False)
class Earlier(Starter):
    """An engine's `start`, for one corpus."""

    #: Each layer's (K, K below) smoothed counts, bottom first.
    layers: list[np.ndarray]
    #: (D, K) in the bottom layer.
    proportions: np.ndarray
    #: Estimates of other sites, for a kernel that can take them.
    parameters: dict[str, Any] = field(default_factory=dict)
    #: SVI's whole state, if that still suits the program.
    tensors: dict[str, Any] | None = None

    def start(self, job: Job, rng: np.random.Generator) -> "EarlierStart":
        return self.on(job.corpus, rng)

    def on(self, corpus: Corpus, rng: np.random.Generator) -> "EarlierStart":
        return EarlierStart(corpus, rng, self)

    def __repr__(self) -> str:
        return EARLIER


class EarlierStart(WarmStart):
    """Its topics are final and numbered, so an engine must neither search from them nor reorder them."""

    def __init__(self, corpus: Corpus, rng: np.random.Generator, earlier: Earlier) -> None:
        super().__init__(corpus, rng)
        self.earlier, self.stages = earlier, [EARLIER]

    def clusters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.earlier.proportions.argmax(1)

    def topic_counts(self, num_topics: int) -> np.ndarray:
        return self.earlier.layers[0]

    def token_topics(self, num_topics: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        counts, proportions = self.earlier.layers[0], self.earlier.proportions
        table = np.ascontiguousarray(counts.T / counts.sum(1))
        for rows, words in token_blocks(self.corpus):
            yield draw_topics(self.corpus.lengths[rows], words, proportions[rows], table, stream(rng))
