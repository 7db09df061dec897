"""What a fit by anchor words keeps."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from ppl_topics.corpus import Corpus
from ppl_topics.inference.anchors import simplex
from ppl_topics.inference.anchors.predictor import Predictor
from ppl_topics.inference.anchors.recovery import left_inverse
from ppl_topics.inference.anchors.space import Anchors, WordSpace
from ppl_topics.inference.runtime.blocks import numbered_blocks, product
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.models import TopicModel
from ppl_topics.results.fold_in import FoldIn
from ppl_topics.results.supervision import supervised

if TYPE_CHECKING:
    from ppl_topics.results import Fit

_FEATURE_STEPS = 4  # the predictor gains nothing from more


class AnchorInferencer(FoldIn):
    kind = "anchor words"

    def __init__(
        self, topics: np.ndarray, alpha: Any, mixtures: np.ndarray, space: WordSpace, anchors: Anchors, direct: bool
    ) -> None:
        super().__init__(topics, alpha)
        self.mixtures, self.space, self.anchors, self.direct = mixtures, space, anchors, direct
        self.predictor: Predictor | None = None
        self.changes: list[str] | None = None  # how each anchor came about, under supervision

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        """Direct inference is one sparse product: θ = Π(J·h/n), then smoothed as (nθ + α) / (n + Σα)."""
        if not self.direct:
            return super().transform(corpus, layer, threads)
        out = np.empty((len(corpus), len(self.alpha)))
        for rows, block in numbered_blocks(corpus.counts):
            lengths = corpus.lengths[rows, None]
            shares = simplex.project(torch.from_numpy(block @ self._inverse / np.maximum(lengths, 1))).numpy()
            out[rows] = (lengths * shares + self.alpha) / (lengths + self.alpha.sum())
        return out

    @cached_property
    def _inverse(self) -> np.ndarray:
        return left_inverse(self.topics[0], self.mixtures)

    def features(self, corpus: Corpus, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """θ, and the (D, 2K) topic features: the paper's log θ, and the tokens' mean p(topic | word). Inference lets a
        document's main topics absorb its stray words, whose sentiment the mean keeps."""
        if self.direct:
            proportions = self.transform(corpus, 0, threads)
        else:
            proportions = self.collapsed_variational(corpus.counts, _FEATURE_STEPS, threads)
        mean = product(corpus.counts, self.mixtures) / np.maximum(corpus.lengths, 1)[:, None]
        mean[corpus.empty] = self.space.marginal @ self.mixtures
        return proportions, np.hstack([np.log(proportions), mean])

    def label_means(self, fit: "Fit", corpus: Corpus, threads: int) -> np.ndarray:
        coding = supervised(fit).coding
        assert self.predictor is not None
        return coding.means(self.predictor.scores(self.features(corpus, threads)[1], corpus.counts))

    def anchor_words(self, vocabulary: list[str]) -> list[list[str]]:
        return [[vocabulary[word] for word in members] for members in self.anchors]

    def topic_notes(self, vocabulary: list[str]) -> dict[str, list[Any]]:
        notes = {"anchor": ["+".join(words) for words in self.anchor_words(vocabulary)]}
        return notes | ({"supervision": self.changes} if self.changes else {})

    def sealed(self, key: bytes | None) -> Self:
        other = copy.copy(self)
        other.space = replace(self.space, own=self.space.own.without_words())
        return other

    def state(self) -> dict[str, Any]:
        predictor = None if self.predictor is None else vars(self.predictor)
        own = {name: getattr(self, name) for name in ("mixtures", "anchors", "direct", "changes")}
        return super().state() | own | {"space": self.space.state(), "predictor": predictor}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Self:
        topics, space = state["topics"], WordSpace.from_state(state["space"])
        if state["mixtures"].shape != topics.T.shape or len(state["anchors"]) != len(topics):
            raise ValueError("its anchors do not match its topics")
        loaded = cls(topics, state["alpha"], state["mixtures"], space, state["anchors"], state["direct"])
        loaded.predictor = state["predictor"] and Predictor(**state["predictor"])
        loaded.changes, size = state["changes"], len(vocabulary)
        predictor: Any = loaded.predictor
        like(space.marginal, np.empty(size), 0, 1)
        like(space.spectrum.vectors, np.empty((size, len(space.spectrum.values))))
        like(loaded.mixtures, np.empty(topics.T.shape))
        for members in loaded.anchors:
            like(np.array(members), np.empty(max(len(members), 1), np.int64), 0, size - 1)
        if (coding := getattr(model, "coding", None)) is not None:
            coding = coding.as_classes(np.empty(0))[0]
            shapes = {"topic_weights": (2 * len(topics), coding.outputs), "intercept": (coding.outputs,)}
            if predictor.idf is not None:
                shapes |= {"word_weights": (size, coding.outputs), "idf": (size,)}
            for name, shape in shapes.items():
                like(np.asarray(getattr(predictor, name), np.float64), np.empty(shape))
        return loaded
