"""The sawtooth models: a gamma belief network (see `gamma_belief`) whose matrices come from embeddings,

    Φᵗ[j, i] = softmax over i of score(eᵗ⁻¹_i, eᵗ_j),   with e⁰ the words.

                       geometry    penalty
    SawETM             euclidean                  Duan et al. 2021, ICML
    Gaussian SawETM    gaussian                   Duan et al. 2021, NeurIPS
    TopicNet           gaussian    margin         the same paper
    HyperMiner         poincare                   Xu et al. 2022
    HyperMiner-KG      poincare    contrastive    the same paper

Departures: words have a bias, layers have a background, documents have their own rates, and the guide is no network.
See `amortised`, and for those that concern a taxonomy `knowledge`.
"""

import copy
import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyro
import torch

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, InputWarning, one_of
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.embedded import Embedded, choose_part, describe_part
from ppl_topics.models.gamma_belief import (
    BACKGROUND,
    BACKGROUND_GAIN,
    GammaBeliefNetwork,
    checked_widths,
    factor_site,
)
from ppl_topics.models.parts.frozen import of_parameters
from ppl_topics.models.parts.penalties import PENALTIES, Penalty
from ppl_topics.models.parts.tree_start import arranged
from ppl_topics.taxonomy import TopicTree, read_graph, topic_tree
from ppl_topics.taxonomy.naming import unsupported
from ppl_topics.taxonomy.trees import WORDNET_WIDTHS, is_wordnet, without_words

_FEWEST_SPARE, _FEWEST_TOPICS, _WORDS_A_SPARE = 10, 16, 10


class Sawtooth(Embedded, GammaBeliefNetwork):
    """Layers of topics that come from embeddings, in any geometry and with any penalty. The papers' models are its
    subclasses, which differ in their defaults alone.

    Args:
        num_topics: The layers' widths, bottom first; by default 100, 30 and 8. A taxonomy's concepts come first, and
            the rest are spare.
        geometry: "euclidean", "gaussian", "poincare", "lorentz", or a `Geometry`.
        penalty: "margin", "contrastive", "none", or a `Penalty`.
        taxonomy: "wordnet", a networkx graph, (parent, child) pairs, a file of them, or a `TopicTree`.
        knowledge: "corpus" starts each concept from its words, adds spare topics, and cuts WordNet to the concepts
            that the corpus supports. "paper" has WordNet's top levels, and one topic for each concept.
        embedding_dim: The length of an embedding; by default 100, or that of `word_embeddings`.
        hidden_dim: The width of the encoder, if the model is amortised.
        word_embeddings: Pretrained vectors to start from: a (V, D) array, a mapping from words, or a GloVe or word2vec
            file.
        freeze_embeddings: Whether those vectors stay as they are.
        top_shape: r. "auto" makes the r sum to 2, and None learns them.
        rate: c. None gives each document its own, as does "auto" unless the model is amortised.
        background: The most that a layer's β can be. "auto" is 2 unless the model is amortised.
        amortised: True gives the papers' form: an encoder, and by default c = 1 and β = 0. Left out, it is true only
            of a subclass with an encoder of its own.

    Examples:
        >>> model = pt.models.Sawtooth([6, 2], geometry="lorentz")
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).num_layers
        2
    """

    default_penalty: ClassVar[str] = "none"

    def __init__(
        self,
        num_topics: Sequence[int] | int | None = None,
        *,
        geometry: Any = None,
        penalty: Any = None,
        taxonomy: Any = None,
        knowledge: str = "corpus",
        embedding_dim: int | None = None,
        hidden_dim: int = 128,
        word_embeddings: Any = None,
        freeze_embeddings: bool = False,
        top_shape: float | str | None = "auto",
        rate: Any = "auto",
        background: Any = "auto",
        amortised: bool | None = None,
    ) -> None:
        if amortised is None:
            amortised = type(self).make_encoder is not TopicModel.make_encoder
        self._usual_rate = rate == "auto"
        background = background if background != "auto" else 0 if amortised else BACKGROUND
        widths = (100, 30, 8) if num_topics is None else num_topics
        super().__init__(widths, top_shape, None if self._usual_rate else rate, (1.0, 1.0), hidden_dim, background)
        if not isinstance(amortised, bool):
            raise InputError(f"amortised must be True or False, not {amortised!r}")
        self.amortised = amortised
        self._suit_rates()
        self.set_embeddings(geometry, embedding_dim, word_embeddings, freeze_embeddings)
        # A model that is given a taxonomy should heed it, even if its paper has no penalty.
        penalty = penalty or (
            "margin" if taxonomy is not None and self.default_penalty == "none" else self.default_penalty
        )
        self.penalty = None if penalty == "none" else choose_part("penalty", penalty, Penalty, PENALTIES)
        guided = self.penalty is not None or self.default_penalty != "none"
        self.taxonomy: Any = "wordnet" if taxonomy is None and guided else taxonomy
        self.knowledge = one_of("knowledge", knowledge, ("corpus", "paper"))
        #: Whether `pt.fit` has yet to cut WordNet to a corpus. Until it does, the tree is the papers'.
        self.awaits_corpus = False
        #: Until the fit ends, each layer's counts of the topics in which WordNet's concepts were found.
        self.found_topics: list[np.ndarray] | None = None
        self._scales_penalty = isinstance(penalty, str) and penalty != "none"
        self._limits = None if num_topics is None else checked_widths(num_topics)

    def model(self, batch: Batch) -> None:
        matrices = batch.cached("factors", self.embeddings)
        factors = [pyro.deterministic(factor_site(layer), matrix) for layer, matrix in enumerate(matrices)]
        backgrounds = {name: pyro.deterministic(name, value) for name, value in self.backgrounds().items()}
        if self.penalty is not None:
            pyro.factor("knowledge", -batch.num_docs * self.knowledge_loss())
        self.documents(batch, factors, backgrounds)

    def guide(self, batch: Batch) -> None:
        self.guide_documents(
            batch, batch.cache("factors", batch.cached("factors", self.embeddings)), self.backgrounds()
        )

    def backgrounds(self) -> dict[str, torch.Tensor]:
        """The values of their sites."""
        if not self.background_sites:
            return {}
        weights, *logits = self.background_logits
        sites = {
            name: (BACKGROUND_GAIN * each).softmax(0) for name, each in zip(self.background_sites, logits, strict=True)
        }
        return sites | {"background_weights": self.background * (2 + 2 * weights).sigmoid()}  # near the most at first

    @of_parameters
    def knowledge_loss(self) -> torch.Tensor:
        assert self.penalty is not None
        layers = list(self.embeddings.layers)
        return self.penalty.loss(self.geometry, layers, self.parents.split([len(layer) for layer in layers[:-1]]))

    def resolved(self, vocabulary: list[str]) -> Self:
        model, tree = super().resolved(vocabulary), self.taxonomy
        if tree is None:
            return model
        if is_wordnet(tree) and self.knowledge == "corpus":
            model.awaits_corpus, model._limits = True, self._limits or list(WORDNET_WIDTHS)
        if isinstance(tree, Mapping) and tree.keys() >= {"names", "parents"}:  # as `settings` gives it
            tree = TopicTree(**tree)
        elif is_wordnet(tree):
            tree = topic_tree(tree, vocabulary, self._limits)
        elif not isinstance(tree, TopicTree):
            tree = topic_tree(graph := read_graph(tree), vocabulary, self._limits)
            if lost := without_words(graph, vocabulary):
                shown = ", ".join(lost[:20]) + (f" and {len(lost) - 20:,} more" if len(lost) > 20 else "")
                warnings.warn(f"concepts with no word in the vocabulary get no topic: {shown}", InputWarning, 2)
        if len(tree.parents[0]) != len(vocabulary):
            raise InputError("the TopicTree was built for another vocabulary; give the model its source instead")
        model._set_tree(tree)
        return model

    def with_tree(self, tree: TopicTree, found_topics: list[np.ndarray] | None = None) -> Self:
        """A copy of a resolved model, with another tree over the same vocabulary."""
        model = copy.deepcopy(self)
        model.awaits_corpus, model.found_topics = False, found_topics
        model._set_tree(tree)
        return model

    def _set_tree(self, tree: TopicTree) -> None:
        if self.knowledge == "paper":
            widths = tree.widths
        elif self._limits and len(self._limits) == len(tree.widths):
            widths = list(map(max, self._limits, tree.widths))
        else:
            widths = _with_spare_topics(tree)
        self.taxonomy, self.num_topics = tree, widths
        if self._scales_penalty and self.knowledge == "corpus" and not self.awaits_corpus:
            # The papers' weights suit a tree with half of the vocabulary. A few words would be dragged to the top.
            named: Any = self.penalty
            share = min(2 * max(int(tree.members(0).sum()), 1) / len(tree.parents[0]), 1)
            self.penalty, self._scales_penalty = dataclasses.replace(named, weight=share * named.weight), False
        self.topic_names = self.layer_names(0)

    def judged(self, topics: Sequence[np.ndarray], corpus: Corpus) -> Self:
        if self.taxonomy is None:
            return self
        failed = unsupported(self.taxonomy, topics, corpus)
        return self.with_tree(dataclasses.replace(self.taxonomy, unsupported=failed))

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.build_embeddings(shape, self.num_topics)
        if count := len(self.background_sites):
            self.background_logits = torch.nn.ParameterList(map(torch.zeros, [count, *self.num_topics[:-1]]))
        if self.taxonomy is not None:
            layers = zip([shape.vocab_size, *self.num_topics], self.taxonomy.parents, strict=False)
            parents = [parent for size, known in layers for parent in [*known, *[-1] * (size - len(known))]]
            self.register_buffer("parents", torch.tensor(parents), persistent=False)

    @property
    def starts_from_concepts(self) -> bool:
        return self.knowledge == "corpus" and self.taxonomy is not None and bool(self.found_topics or self.topic_names)

    def arrange(self, topics: list[np.ndarray]) -> list[np.ndarray]:
        if self.taxonomy is None or self.knowledge != "paper":
            return topics
        return arranged(topics, self.num_topics, self.taxonomy, self.penalty is not None)

    def layer_names(self, layer: int) -> Sequence[str]:
        if self.taxonomy is None:
            return ()
        names, failed = self.taxonomy.names[layer], self.taxonomy.unsupported
        return ["" if [layer, concept] in failed else name for concept, name in enumerate(names)]

    def restore_attributes(self, saved: Mapping[str, Any]) -> None:
        super().restore_attributes(saved)
        self._suit_rates()

    def _suit_rates(self) -> None:
        """Under Gamma(3, 2) the mean of 1/c is 1, so simulated documents are as long as with c = 1."""
        self.rate_prior = [1.0, 1.0] if self.amortised else [3.0, 2.0]
        if self._usual_rate:
            self.rate = 1.0 if self.amortised else None

    def settings(self) -> dict[str, Any]:
        tree, settings = self.taxonomy, super().settings()
        if isinstance(tree, TopicTree):
            tree = {name: value for name, value in dataclasses.asdict(tree).items() if value}
        elif tree is None:
            settings.pop("knowledge", None)
        penalty = "none" if self.penalty is None else describe_part(self.penalty, PENALTIES)
        return settings | {"num_topics": self.num_topics, "penalty": penalty, "taxonomy": tree}


def _with_spare_topics(tree: TopicTree) -> list[int]:
    """Widths that leave room for the subjects that a tree lacks, and for the words that all documents share.
    A tree that has the whole vocabulary needs none. Above, there is one for every four topics with no parent."""
    concepts, outside = tree.widths[0], tree.parents[0].count(-1)
    spare = min(max(concepts // 3, _FEWEST_SPARE, _FEWEST_TOPICS - concepts), math.ceil(outside / _WORDS_A_SPARE))
    widths = [concepts + spare]
    for concepts, parents in zip(tree.widths[1:], tree.parents[1:], strict=True):
        spare = math.ceil((spare + parents.count(-1)) / 4)
        widths.append(concepts + spare)
    return widths


class SawETM(Sawtooth):
    """Layers of topics, each scored against the layer below by inner products of embeddings.
    Its settings are `Sawtooth`'s.

    Examples:
        >>> model = pt.models.SawETM([6, 2])
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).transform(test, layer=1).shape
        (52, 2)
    """


class GaussianSawETM(Sawtooth):
    """SawETM with words and topics embedded as Gaussians. Its settings are `Sawtooth`'s.

    Examples:
        >>> model = pt.models.GaussianSawETM([6, 2], embedding_dim=10)
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).topic_word().shape
        (6, 779)
    """

    default_geometry = "gaussian"


class TopicNet(Sawtooth):
    """Gaussian SawETM whose topics are tied to a tree of concepts by a margin penalty. Its settings are `Sawtooth`'s.

    Examples:
        >>> tree = [("economy", "jobs"), ("economy", "tax"), ("security", "iraq"), ("security", "troops")]
        >>> model = pt.models.TopicNet(taxonomy=tree, embedding_dim=10)
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).model.taxonomy.names
        [['economy', 'security']]
    """

    default_geometry, default_penalty = "gaussian", "margin"


class HyperMiner(Sawtooth):
    """SawETM with words and topics embedded in hyperbolic space. Its settings are `Sawtooth`'s.

    Examples:
        >>> model = pt.models.HyperMiner([6, 2])
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).topic_word(1).shape
        (2, 779)
    """

    default_geometry = "poincare"


class HyperMinerKG(Sawtooth):
    """HyperMiner whose topics are tied to a tree of concepts by a contrastive penalty. Its settings are `Sawtooth`'s.

    Examples:
        >>> tree = [("economy", "jobs"), ("economy", "tax"), ("security", "iraq"), ("security", "troops")]
        >>> model = pt.models.HyperMinerKG(taxonomy=tree)
        >>> pt.fit(model, train, pt.inference.SVI(1, start="random")).model.taxonomy.names
        [['economy', 'security']]
    """

    default_geometry, default_penalty = "poincare", "contrastive"
