"""The sawtooth models: a gamma belief network (see `gamma_belief`) whose matrices come from embeddings,

    Φᵗ[j, i] = softmax over i of score(eᵗ⁻¹_i, eᵗ_j),   with e⁰ the words.

                       geometry    penalty
    SawETM             euclidean                  Duan et al. 2021, ICML
    Gaussian SawETM    gaussian                   Duan et al. 2021, NeurIPS
    TopicNet           gaussian    margin         the same paper
    HyperMiner         poincare                   Xu et al. 2022
    HyperMiner-KG      poincare    contrastive    the same paper

Departures: words have a bias, the guide reads a document against the topics, and the objective is the true bound,
with one draw and full KL terms.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyro
import torch

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.models.base import Shape
from ppl_topics.models.embedded import Embedded, choose_part, describe_part
from ppl_topics.models.gamma_belief import GammaBeliefNetwork, checked_widths, factor_site
from ppl_topics.models.parts.frozen import of_parameters
from ppl_topics.models.parts.penalties import PENALTIES, Penalty
from ppl_topics.models.parts.tree_start import arranged
from ppl_topics.taxonomy import TopicTree, topic_tree


class Sawtooth(Embedded, GammaBeliefNetwork):
    """
    num_topics:      the layers' widths, bottom first. With a taxonomy, the most concepts to keep in each layer.
    geometry:        "euclidean", "gaussian", "poincare", "lorentz", or a `Geometry`.
    penalty:         "margin", "contrastive", "none", or a `Penalty`.
    taxonomy:        "wordnet", a networkx graph, (parent, child) pairs, a file of them, or a `TopicTree`.
    word_embeddings: pretrained vectors to start from: an array, a mapping from words, or a GloVe or word2vec file.
    top_shape, rate: r and c. "auto" makes the r sum to 2. None learns r, or gives each document its own c.
    """

    default_penalty: ClassVar[str] = "none"

    def __init__(
        self,
        num_topics: Sequence[int] | int | None = None,
        *,
        geometry: Any = None,
        penalty: Any = None,
        taxonomy: Any = None,
        embedding_dim: int | None = None,
        hidden_dim: int = 128,
        word_embeddings: Any = None,
        freeze_embeddings: bool = False,
        top_shape: float | str | None = "auto",
        rate: float | None = 1.0,
    ) -> None:
        super().__init__((100, 30, 8) if num_topics is None else num_topics, top_shape, rate, (1.0, 1.0), hidden_dim)
        self.set_embeddings(geometry, embedding_dim, word_embeddings, freeze_embeddings)
        # A model that is given a taxonomy should heed it, even if its paper has no penalty.
        penalty = penalty or (
            "margin" if taxonomy is not None and self.default_penalty == "none" else self.default_penalty
        )
        self.penalty = None if penalty == "none" else choose_part("penalty", penalty, Penalty, PENALTIES)
        guided = self.penalty is not None or self.default_penalty != "none"
        self.taxonomy: Any = "wordnet" if taxonomy is None and guided else taxonomy
        self._limits = None if num_topics is None else checked_widths(num_topics)

    def model(self, batch: Batch) -> None:
        matrices = batch.cached("factors", self.embeddings)
        factors = [pyro.deterministic(factor_site(layer), matrix) for layer, matrix in enumerate(matrices)]
        if self.penalty is not None:
            pyro.factor("knowledge", -batch.num_docs * self.knowledge_loss())
        self.documents(batch, factors)

    def guide(self, batch: Batch) -> None:
        self.guide_documents(batch, batch.cache("factors", self.embeddings()))

    @of_parameters
    def knowledge_loss(self) -> torch.Tensor:
        assert self.penalty is not None
        layers = list(self.embeddings.layers)
        return self.penalty.loss(self.geometry, layers, self.parents.split([len(layer) for layer in layers[:-1]]))

    def resolved(self, vocabulary: list[str]) -> Self:
        model, tree = super().resolved(vocabulary), self.taxonomy
        if isinstance(tree, Mapping) and tree.keys() == {"names", "parents"}:  # as `settings` gives it
            tree = TopicTree(**tree)
        if tree is not None:
            model.taxonomy = tree if isinstance(tree, TopicTree) else topic_tree(tree, vocabulary, self._limits)
            model.num_topics, model.topic_names = model.taxonomy.widths, model.taxonomy.names[0]
            if len(model.taxonomy.parents[0]) != len(vocabulary):
                raise InputError("the TopicTree was built for another vocabulary; give the model its source instead")
        return model

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.build_embeddings(shape, self.num_topics)
        if self.taxonomy is not None:
            self.register_buffer("parents", torch.tensor(np.concatenate(self.taxonomy.parents)), persistent=False)

    def arrange(self, topics: list[np.ndarray]) -> list[np.ndarray]:
        if self.taxonomy is None:
            return topics
        return arranged(topics, self.num_topics, self.taxonomy, self.penalty is not None)

    def layer_names(self, layer: int) -> Sequence[str]:
        return () if self.taxonomy is None else self.taxonomy.names[layer]

    def settings(self) -> dict[str, Any]:
        tree = dataclasses.asdict(self.taxonomy) if isinstance(self.taxonomy, TopicTree) else self.taxonomy
        penalty = "none" if self.penalty is None else describe_part(self.penalty, PENALTIES)
        return super().settings() | {"num_topics": self.num_topics, "penalty": penalty, "taxonomy": tree}


class SawETM(Sawtooth):
    """Layers of topics, each scored against the layer below by inner products of embeddings."""


class GaussianSawETM(Sawtooth):
    """SawETM with words and topics embedded as Gaussians."""

    default_geometry = "gaussian"


class TopicNet(Sawtooth):
    """Gaussian SawETM whose topics are tied to a tree of concepts by a margin penalty."""

    default_geometry, default_penalty = "gaussian", "margin"


class HyperMiner(Sawtooth):
    """SawETM with words and topics embedded in hyperbolic space."""

    default_geometry = "poincare"


class HyperMinerKG(Sawtooth):
    """HyperMiner whose topics are tied to a tree of concepts by a contrastive penalty."""

    default_geometry, default_penalty = "poincare", "contrastive"
