"""The contract between a model and the engines."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from pyro.nn import PyroModule, pyro_method
from scipy import sparse
from torch import Tensor, nn

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch, Batches
from ppl_topics.models.parts.design import Design
from ppl_topics.models.parts.encoders import Encoder

_EXAMPLES = 3  # documents whose covariates a fit keeps


@dataclass(frozen=True)
class Shape:
    """What a model needs to know of its data in order to make its parameters. `TopicModel.build` is given one.

    Attributes:
        vocabulary: The words; `vocab_size` is their number.
        num_covariates: C.
        num_docs: D, or 0 if it is not known.
        covariate_example: The first few documents' covariates. A program is checked and rebuilt on them, since made-up
            ones might not be valid. Embeddings are never kept, since they give their texts away.

    Examples:
        >>> pt.models.Shape.of(corpus).vocab_size
        916
    """

    vocabulary: list[str]
    num_covariates: int = 0
    num_docs: int = 0
    covariate_example: np.ndarray | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        if corpus.covariates is None:
            return cls(corpus.vocabulary, 0, len(corpus))
        example = None if corpus.projected else np.array(corpus.covariates[:_EXAMPLES])
        return cls(corpus.vocabulary, corpus.covariates.shape[1], len(corpus), example)

    def state(self) -> dict[str, Any]:
        """All but the vocabulary, which a fit saves anyway."""
        return {name: value for name, value in vars(self).items() if name != "vocabulary"}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], vocabulary: list[str]) -> Self:
        return cls(vocabulary, state["num_covariates"], state.get("num_docs", 0), state.get("covariate_example"))

    def example_batch(
        self, size: int = 3, label: np.ndarray | None = None, device: Any = "cpu", alike: bool = False
    ) -> Batch:
        """The first documents, repeated if need be, with one stand-in word each: enough to run a program on.
        If they are to be `alike`, all are the first."""
        counts = sparse.csr_matrix((np.ones(size), np.zeros(size), np.arange(size + 1)), (size, self.vocab_size))
        labels = None if label is None else np.repeat(label, size, axis=0)
        num_docs = self.num_docs or size
        index, covariates = np.arange(size) % min(num_docs, 1 if alike else _EXAMPLES), None
        if self.num_covariates:
            known = self.covariate_example
            covariates = np.zeros((size, self.num_covariates)) if known is None else known[index]
        return next(Batches(counts, labels, covariates, device).in_order(size)).numbered(index, num_docs)

    @property
    def vocab_size(self) -> int:
        return len(self.vocabulary)


class Start(Protocol):
    """Cheap summaries of the training corpus that parameters can start from. Each is computed on demand."""

    corpus: Corpus

    @property
    def idf(self) -> np.ndarray:
        """(V,) inverse document frequencies."""

    def word_vectors(self, size: int) -> np.ndarray:
        """(V, size) right singular vectors of the TF-IDF matrix; zero beyond its rank."""


class TopicModel(PyroModule):
    """The base of every model, your own too. Define `model(batch)`; everything else here is optional.

    That is a Pyro program which names the sites `topic_word`, (K, V) or (G, K, V), and `doc_topic`, (B, K), sampled or
    deterministic, and observes `batch.counts` inside `batch.plate()`. Engines work on a copy, so the object that you
    make only holds settings and never changes.

    Args:
        num_topics: The number of topics, K.

    Examples:
        >>> import pyro, torch
        >>> from pyro.distributions import Dirichlet
        >>> class Plain(pt.models.TopicModel):
        ...     def model(self, batch):
        ...         ones = torch.ones(self.num_topics, batch.vocab_size)
        ...         topics = pyro.sample("topic_word", Dirichlet(ones).to_event(1))
        ...         with batch.plate():
        ...             weights = pyro.sample("doc_topic", Dirichlet(ones[:, 0]))
        ...             words = pt.models.SparseMultinomial(weights, topics, batch.lengths)
        ...             pyro.sample("words", words, obs=batch.counts)
        >>> pt.inference.plan(Plain(3), corpus).ok
        True
    """

    topic_names: Sequence[str] = ()
    #: The `codings` that the training documents gave. They are saved with a fit, and code new documents too.
    design: Design = Design()
    #: Attributes that some saved fits and checkpoints lack, each with the value that those were made with.
    implied: ClassVar[dict[str, Any]] = {}
    #: The settings that the checkpoint which a fit goes on from lacks. The later ones leave them out too.
    unmarked: Sequence[str] = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        PyroModule.__init__(model)  # so a constructor need not call this class's
        model.__dict__["_arguments"] = args, kwargs
        return model

    def __init__(self, num_topics: Any = None) -> None:
        super().__init__()
        if num_topics is not None:
            self.num_topics = num_topics

    def model(self, batch: Batch) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define model(self, batch)")

    def guide(self, batch: Batch) -> None:
        """Sample any of the model's latent sites. SVI builds a guide for the rest."""

    def build(self, shape: Shape) -> None:
        """Make the parameters. Called once, under the fit's seed, before fitting, simulating or loading."""

    def make_encoder(self, shape: Shape, hidden_dim: int) -> nn.Module:
        """The guide's network. Called with a batch's counts and covariates, it gives (B, hidden_dim) features."""
        return Encoder(shape.vocab_size, hidden_dim, shape.num_covariates)

    def initialize(self, start: Start, topics: list[Tensor]) -> None:
        """Move the parameters towards a warm start, given each layer's (K, K below) smoothed counts. SVI then fits
        them to these by gradients, so this only has to save it steps."""
        for part in self.modules():
            if isinstance(part, Encoder):
                part.initialize(start)

    def sites_near(self, weights: np.ndarray, corpus: Corpus) -> dict[str, np.ndarray]:
        """Values of shared sites that suit a start's (D, K) topic weights. A derived sampler begins there, and so this
        is for sites that it could not move to the right mode, such as the centres of a mixture."""
        return {}

    def arrange(self, topics: list[np.ndarray]) -> list[np.ndarray]:
        """Put a warm start's topics in order, in a model whose topics are not interchangeable."""
        return topics

    def resolved(self, vocabulary: list[str]) -> Self:
        """A copy in which the settings that depend on the vocabulary are worked out."""
        return copy.deepcopy(self)

    def judged(self, topics: Sequence[np.ndarray], corpus: Corpus) -> Self:
        """The model that a fit with these topics keeps, in which a name that they do not bear out may be withheld."""
        return self

    def prepared(self, corpus: Corpus) -> Corpus:
        """The training documents as this model reads them, before anything else is asked of it."""
        return corpus

    def codings(self, data: Any) -> dict[str, Any]:
        """For each setting that names columns, their coding as learned from a corpus, a frame or a dict. The program
        reads the numbers with `self.design.read(batch, setting)`."""
        return {}

    def designed(self, data: Any) -> Self:
        """With the `design` that suits these documents' columns."""
        if not (codings := self.codings(data)):
            return self
        model = copy.deepcopy(self)
        model.design = Design(codings)
        return model

    def layer_names(self, layer: int) -> Sequence[str]:
        """The names of a layer's first topics, if they have any."""
        return () if layer else self.topic_names

    @property
    def interchangeable(self) -> bool:
        """Whether the topics' order means nothing, so that draws may be relabelled to agree with each other."""
        return not self.layer_names(0)

    @property
    def standard_priors(self) -> bool:
        """Whether the priors are of the forms that the class's hand-written kernel, if it has one, was written for."""
        return True

    def encode_labels(self, corpus: Corpus) -> np.ndarray | None:
        """What `batch.labels` holds. By default numeric labels as they are, and nothing for other labels."""
        return corpus.labels if corpus.labels is not None and corpus.labels.dtype != object else None

    def factors(self, sites: Mapping[str, Tensor]) -> list[Tensor]:
        """Each layer's (K, K below) matrix, bottom first, from the values of the program's sites.
        Topics that vary by group are averaged over the groups."""
        topics = sites["topic_word"]
        return [topics.mean(0) if topics.ndim == 3 else topics]

    def document_weights(self, sites: Mapping[str, Tensor]) -> Iterable[Tensor]:
        """Each layer's (B, K) topic weights, bottom first, from the values of the program's sites."""
        return [sites["doc_topic"]]

    def restore_attributes(self, saved: Mapping[str, Any]) -> None:
        """Those of `implied`, from a saved fit or a checkpoint."""
        for name, value in self.implied.items():
            setattr(self, name, type(value)(saved.get(name, value)))

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments by name. A saved model is rebuilt from them."""
        args, kwargs = self._arguments
        bound = inspect.signature(self.__init__).bind_partial(*args)  # type: ignore[misc]
        given = bound.arguments | kwargs
        # A plain attribute of the same name is the truth: the user may have changed it since.
        current = {name: self.__dict__.get(name) for name in given.keys() | bound.signature.parameters.keys()}
        return given | {name: value for name, value in sorted(current.items()) if isinstance(value, int | float | str)}

    def call(self, program: str, batch: Batch) -> None:
        """Run `model` or `guide`. A PyroSample attribute needs the module's context, in which every other attribute
        is slow, so the context is entered only for a model that has one."""
        function = getattr(type(self), program)
        needs_context = any(vars(part).get("_pyro_samples") for part in self.modules())
        (pyro_method(function) if needs_context else function)(self, batch)

    def built(self, shape: Shape) -> Self:
        """A copy with its parameters made."""
        model = self.resolved(shape.vocabulary)
        model.build(shape)
        return model

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in self.settings().items())
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 and "\n" not in text else f"<{type(value).__name__}>"
