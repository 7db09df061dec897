"""Dirichlet topics that seed words can steer, as LDA and its relatives have them.

η   ~ Gamma(2, 40)          unless given       eta  ()
φ_k ~ Dirichlet(η + s_k)    for each topic          (K, V)

s_k is `seed_weight` at topic k's seed words and zero elsewhere.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, whole
from ppl_topics.models.base import Shape
from ppl_topics.models.parts.hyperparameters import (
    WORDS,
    Hyperparameter,
    Hyperparameterised,
    Prior,
    checked,
    hyperparameter,
    over_words,
)
from ppl_topics.models.parts.seeds import SeedWords, word_columns, word_groups

ETA_PRIOR = (2.0, 40.0)  # shape and rate
MAX_TOPICS = 2**16 - 1  # in a layer; samplers hold a token's topic in 16 bits
SEED_WEIGHT = 100


class Seeded(Hyperparameterised):
    def __init__(self, num_topics: int, eta: Hyperparameter, seed_words: SeedWords | None, seed_weight: int) -> None:
        super().__init__(whole("num_topics", num_topics, most=MAX_TOPICS))
        self.eta = checked("eta", eta, WORDS)
        self.topic_names = list(map(str, seed_words)) if isinstance(seed_words, Mapping) else []
        lists = seed_words.values() if isinstance(seed_words, Mapping) else seed_words
        self.seeds = [] if lists is None else word_groups("seed_words", lists)
        self.seed_weight = whole("seed_weight", seed_weight, most=10**6)
        if len(self.seeds) > num_topics:
            raise InputError(f"seed_words names {len(self.seeds)} topics, so num_topics must be at least that")

    def sample_topics(self, batch: Batch, name: str = "topic_word", eta: Tensor | None = None) -> Tensor:
        """φ as the site of this name, and before it η unless that has been drawn."""
        if eta is None:
            eta = hyperparameter("eta", self.eta, Prior.gamma(*ETA_PRIOR), batch.lengths, WORDS)
        prior = over_words("eta", eta, batch.vocab_size)
        prior = prior + self.seed_prior if self.seeds else prior
        with pyro.plate("topics", self.num_topics):
            return pyro.sample(name, dist.Dirichlet(prior))

    def build(self, shape: Shape) -> None:
        if self.seeds:
            prior = torch.tensor(self.seed_counts(shape.vocabulary).toarray()).to(torch.get_default_dtype())
            self.register_buffer("seed_prior", prior, persistent=False)

    @property
    def interchangeable(self) -> bool:
        return super().interchangeable and not self.seeds

    def seed_counts(self, vocabulary: list[str]) -> sparse.csr_matrix:
        """s, (K, V)."""
        counts = sparse.lil_matrix((self.num_topics, len(vocabulary)), dtype=np.int32)
        for topic, columns in enumerate(word_columns("seed", self.seeds, vocabulary)):
            counts[topic, columns] = self.seed_weight
        return counts.tocsr()

    def topic_hints(self, corpus: Corpus) -> np.ndarray | None:
        """(D, K) weights of the topics that documents are already known to lean to. A warm start follows them."""
        return (corpus.counts @ self.seed_counts(corpus.vocabulary).T.sign()).toarray() if self.seeds else None

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if self.seeds or name != "seed_weight"}
