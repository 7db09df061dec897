"""Labelled LDA (Ramage, Hall, Nallapati and Manning 2009). α, η and φ are LDA's, and each label owns a topic.

    u_d ~ Dirichlet(α)                      for each document  unmasked   (B, K)
    θ_d = m_d⊙u_d / m_d·u_d                                    doc_topic  (B, K)
    x_d ~ Multinomial(n_d, θ_d·φ)                              words      (B, V)

The mask m_d marks the document's labels, or every topic if it has none. Part of a Dirichlet, normalised, is Dirichlet,
so θ_d is the paper's Dirichlet over the labels, while every document's latent site has the same support.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
from torch.distributions import Distribution

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, whole
from ppl_topics.models.base import Shape
from ppl_topics.models.parts.conjugate import optimal_proportions
from ppl_topics.models.parts.hyperparameters import Hyperparameter
from ppl_topics.models.parts.likelihoods import TINY, SparseMultinomial
from ppl_topics.models.parts.masked import PartlyUpdatedDirichlet
from ppl_topics.models.parts.response import Response, checked_classes, distinct, in_order, labels_of, two_or_more
from ppl_topics.models.seeded import MAX_TOPICS
from ppl_topics.models.supervised import Supervised


class LabeledLDA(Supervised):
    """Labelled LDA: each label owns a topic, and a document uses only its labels' topics.

    A document's label is one value, a list of them, or missing. Topic k is that of `classes[k]`.

    Args:
        num_topics: By default one for each label. Any further topics are open to every document.
        alpha: As in `LDA`.
        eta: As in `LDA`.
        classes: The labels, or how many there are. Left out, they are the corpus's.
        separator: Splits a text such as "sport; politics" into labels.
        multilabel: Whether predictions are lists. Left out, they are if some training document has a list.

    Examples:
        >>> pt.fit(pt.models.LabeledLDA(), corpus, pt.inference.Gibbs(10)).topic_names()
        ['Democratic', 'Republican']
    """

    def __init__(
        self,
        num_topics: int | None = None,
        alpha: Hyperparameter = None,
        eta: Hyperparameter = None,
        *,
        classes: int | Sequence[Any] | None = None,
        separator: str | None = None,
        multilabel: bool | None = None,
    ) -> None:
        names = checked_classes(classes)
        sizes = alpha.batch_shape + alpha.event_shape if isinstance(alpha, Distribution) else np.shape(alpha)  # type: ignore[arg-type]
        super().__init__((len(names or ()) or int(np.prod(sizes))) if num_topics is None else num_topics, alpha, eta)
        if separator is not None and not (isinstance(separator, str) and separator):
            raise InputError(f"separator must be a text such as ';', not {separator!r}")
        self.separator, self.multilabel = separator, multilabel
        self._sized = num_topics is not None or len(sizes) > 0
        self.coding = Response("multiclass")
        if names is not None:
            self._settle(names)

    def _settle(self, classes: list[Any]) -> None:
        two_or_more(classes)
        if not self._sized:
            self.num_topics, self._sized = whole("the number of labels", len(classes), most=MAX_TOPICS), True
        if self.num_topics < len(classes):
            raise InputError(f"each of the {len(classes)} labels needs a topic: raise num_topics, or leave it out")
        self.coding = Response("multilabel" if self.multilabel else "multiclass", classes)
        self.topic_names = list(map(str, classes))

    def model(self, batch: Batch) -> None:
        if batch.labels is None:
            return super().model(batch)
        alpha, topic_word = self.shared(batch)
        with batch.plate():
            masked = batch.labels * (pyro.sample("unmasked", dist.Dirichlet(alpha)) + TINY)
            doc_topic = pyro.deterministic("doc_topic", masked / masked.sum(1, keepdim=True), event_dim=1)
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def guide(self, batch: Batch) -> None:
        """LDA's within the mask. Of the rest of u the words say nothing, so there it is the prior."""
        if batch.labels is None or batch.counts is None:
            return super().guide(batch)
        alpha, topic_word = self.guide_shared()
        with batch.plate():
            inside = optimal_proportions(alpha, topic_word, batch.counts, mask=batch.labels).concentration
            pyro.sample("unmasked", PartlyUpdatedDirichlet(alpha, inside, batch.labels.bool()))

    def build(self, shape: Shape) -> None:
        if not self._sized and self.coding.classes is None:
            raise InputError("without a corpus's labels, Labelled LDA needs num_topics or classes")
        super().build(shape)

    def encode_labels(self, corpus: Corpus) -> np.ndarray:
        """The masks, (D, K)."""
        marks = self.topic_hints(corpus)
        return marks | ~marks.any(1, keepdims=True) | (np.arange(self.num_topics) >= len(self.topic_names))

    def topic_hints(self, corpus: Corpus) -> np.ndarray:
        labels = labels_of(corpus)
        if self.separator == "," and any(isinstance(label, float) and label % 1 > 0 for label in labels):
            raise InputError("labels such as 1,2 were read as decimal numbers; write 1;2, with the separator ';'")
        if self.separator is not None:
            labels = [_split(label, self.separator) if isinstance(label, str) else label for label in labels]
        several = [isinstance(label, list | tuple | set | frozenset | np.ndarray) for label in labels]
        lists = [distinct(label if many else [label]) for label, many in zip(labels, several, strict=True)]
        self.multilabel = any(several) if self.multilabel is None else self.multilabel
        self._settle(self.coding.classes or in_order({label for row in lists for label in row}))
        marks = np.zeros((len(corpus), self.num_topics), bool)
        columns = self.coding.encode([label for row in lists for label in row]).astype(np.intp)
        marks[np.repeat(np.arange(len(lists)), list(map(len, lists))), columns] = True
        return marks

    def label_means(self, proportions: np.ndarray, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Each label's share of the labelled topics' weight."""
        shares = proportions[..., : len(self.topic_names)]
        return shares / shares.sum(-1, keepdims=True)

    def settings(self) -> dict[str, Any]:
        found = {"classes": self.coding.classes} if self.coding.classes else {}
        return super().settings() | found | ({} if self._sized else {"num_topics": None})


def _split(label: str, separator: str) -> list[str]:
    return [part.strip() for part in label.split(separator) if part.strip()]
