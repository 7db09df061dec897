"""The object with which a `Fit` treats new documents."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError
from ppl_topics.results.supervision import supervised

if TYPE_CHECKING:
    import networkx as nx

    from ppl_topics.models import TopicModel
    from ppl_topics.results.fit import Fit


class Inferencer(ABC):
    """The part of a fit that holds the topics, one (K, V) array per layer, and reads new documents.

    An engine makes one, and `load` rebuilds it from `state()` by its `kind`, which is part of the saved format. Every
    corpus that it is given has the fit's vocabulary.

    Examples:
        >>> fit.inferencer.transform(test, layer=0, threads=1).shape
        (52, 5)
    """

    kind: ClassVar[str]
    topics: list[np.ndarray]
    #: Whether a document's word distribution is a mixture of the bottom topics.
    is_mixture: bool = True
    has_guide: bool = False
    num_covariates: int = 0

    def __init_subclass__(cls) -> None:
        """A user's subclass must not be saved, and so loaded, as its parent."""
        if "kind" not in vars(cls) and not cls.__module__.startswith("ppl_topics."):
            cls.kind = cls.__name__

    @abstractmethod
    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        """(D, K) topic proportions. A document's row depends on no other document."""

    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        """`transform` for each of the lowest `count` layers."""
        return [self.transform(corpus, layer, threads) for layer in range(count)]

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Nested dicts and lists of arrays, numbers and strings."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any], model: "TopicModel", vocabulary: list[str]) -> Self:
        """Rebuild, and raise ValueError for shapes that disagree: kernels index without checks."""

    def sealed(self, key: bytes | None) -> Self:
        """One whose state holds nothing of single documents, except under `key`; see `sealing`."""
        return self

    def unsealed(self, key: bytes) -> Self:
        """One that has back what `sealed` put under this key."""
        return self

    def with_counts(self, counts: sparse.csr_matrix) -> Self:
        """One that holds the training counts again, if it is of a kind that does."""
        return self

    def training_counts(self) -> sparse.csr_matrix | None:
        """If it holds them."""
        return None

    def as_trained(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """The training documents, given on the fit's vocabulary, as training saw them."""
        return counts

    def lone_topics(self) -> list[int]:
        """Those that it knows to be made of one document's words."""
        return []

    def refined(self, steps: int) -> Self:
        """One that improves an encoder's output by this many steps. Inference that iterates anyway has no need."""
        return self

    def word_log_probs(self, seen: Corpus, held_out: sparse.csr_matrix, threads: int) -> np.ndarray:
        """log p(word | the document's `seen` tokens) at each nonzero entry of `held_out`."""
        return mixture_log_probs(self.transform(seen, 0, threads), self.topics[0], held_out)

    def sample(self, corpus: Corpus | None, seed: int) -> dict[str, np.ndarray]:
        """If it `has_guide`: one draw of the global sites, and of these documents' own with their `log_likelihood`."""
        raise NotImplementedError

    def label_means(self, fit: "Fit", corpus: Corpus, threads: int) -> np.ndarray:
        """A row for each document: each class's probability, or the coded real label."""
        return supervised(fit).label_means(self.transform(corpus, 0, threads), fit.parameters)

    def anchor_words(self, vocabulary: list[str]) -> list[list[str]]:
        raise InputError("only a fit by anchor words has anchors")

    def topic_notes(self, vocabulary: list[str]) -> dict[str, list[Any]]:
        """What the engine has to say of each bottom topic, by column."""
        return {}

    def graph(self, fit: "Fit") -> "nx.DiGraph":
        raise InputError("this model's topics are flat, so it has no graph")

    def paths(self, corpus: Corpus | None) -> list[Any]:
        raise InputError("only GraphLDA and hLDA give each document a path")

    def update(self, fit: "Fit", documents: Any, engine: Any, **options: Any) -> "Fit":
        """The old documents are `fit.training_counts()`."""
        raise InputError("only a fit of GraphLDA can be updated with new documents")


def mixture_log_probs(proportions: np.ndarray, topics: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
    """log θ_d·φ_w at each nonzero (d, w) of `counts`."""
    rows, table = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr)), np.ascontiguousarray(topics.T)
    probs, step = np.empty(counts.nnz), max(1, 2**16 // len(topics))
    for start in range(0, counts.nnz, step):
        part = slice(start, start + step)
        probs[part] = np.einsum("ik,ik->i", proportions[rows[part]], table[counts.indices[part]])
    with np.errstate(divide="ignore"):
        return np.log(probs)
