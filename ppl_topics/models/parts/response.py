"""Labels as users give them, and as the numbers that programs and kernels work with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyro.distributions as dist
from scipy import special
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import as_list, checked_column, is_missing
from ppl_topics.errors import InputError, whole

KINDS = ("real", "binary", "multiclass")
_FEW, _MANY = 20, 1000  # whole numbers with few values are classes; no regression has more than many


def labels_of(corpus: Corpus) -> list[Any]:
    if corpus.labels is None or all(map(is_missing, corpus.labels)):
        raise InputError("a supervised model needs labels: give the corpus some (label=COLUMN, or --label COLUMN)")
    return corpus.labels.tolist()


def distinct(labels: Iterable[Any]) -> list[Any]:
    """The values in the order given, without the missing ones. Each must survive saving as JSON."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    for kind in set(map(type, labels)) - {str, int, float, bool, type(None)}:
        hint = "; labeled-lda takes several labels a document" if issubclass(kind, Iterable) else ""
        raise InputError(f"a label must be a string or a number, not a {kind.__name__}{hint}")
    return [label for label in dict.fromkeys(labels) if not is_missing(label)]


def two_or_more(values: list[Any]) -> list[Any]:
    if len(values) < 2:
        seen = f"a single class, {values[0]!r}" if values else "no label"
        raise InputError(
            f"the documents have {seen}; supervision needs two or more different labels on documents with words, "
            "so check the label column, or use an unsupervised model"
        )
    return values


def in_order(classes: Iterable[Any]) -> list[Any]:
    return sorted(classes, key=lambda label: (isinstance(label, str), label))


def checked_classes(classes: Any) -> list[Any] | None:
    """A list of labels, or how many there are."""
    if classes is None:
        return None
    return distinct(as_list("classes", classes) if isinstance(classes, Iterable) else range(whole("classes", classes)))


@dataclass(frozen=True)
class Response:
    """A class is coded as its place in `classes`, a real label as (y − centre) / scale, and a missing one as NaN."""

    kind: str  # one of KINDS, or "multilabel"
    classes: list[Any] | None = None
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, labels: list[Any], kind: str | None) -> Self:
        values = distinct(labels)
        if (kind or _likely_kind(values)) == "real":
            numbers = _numbers([label for label in labels if not is_missing(label)])
            size = np.abs(numbers).max()  # squares of the labels themselves might overflow
            return cls("real", None, float(size * np.mean(numbers / size)), float(size * np.std(numbers / size)))
        if len(values) > (2 if kind == "binary" else _MANY):
            hint = "use response='multiclass'" if kind == "binary" else "check the label column"
            raise InputError(f"the labels have {len(values):,} classes, which is too many; {hint}")
        return cls("binary" if len(values) == 2 else "multiclass", in_order(values))

    @property
    def outputs(self) -> int:
        """Columns of the regression."""
        return len(self.classes or ()) if self.kind == "multiclass" else 1

    def encode(self, labels: list[Any]) -> np.ndarray:
        if self.classes is None:
            return _numbers(labels) / self.scale - self.centre / self.scale
        codes = {label: float(code) for code, label in enumerate(self.classes)}
        for label in distinct(labels):
            if label not in codes:
                raise InputError(f"the label {label!r} is not among the model's classes; leave `classes` out")
        return np.array([codes.get(label, np.nan) for label in labels])

    def targets(self, codes: np.ndarray) -> np.ndarray:
        """(D, L): a coded real label, or a column of flags for each class."""
        column = codes[:, None]
        if self.classes is None:
            return column
        return np.where(np.isnan(column), np.nan, column == np.arange(len(self.classes)))

    def decode(self, means: np.ndarray) -> np.ndarray:
        """Labels from `means`. Of several labels, a document gets those with at least half its best one's share."""
        if self.classes is None:
            return self.centre + self.scale * means[:, 0]
        classes = checked_column("classes", self.classes, len(self.classes))
        if self.kind != "multilabel":
            return classes[means.argmax(1)]
        ranked = ((row, np.argsort(-row, kind="stable")) for row in means)
        return np.fromiter((classes[k[row[k] >= row.max() / 2]].tolist() for row, k in ranked), object, len(means))

    def distribution(self, scores: Tensor, precision: Tensor | None) -> dist.Distribution:
        """Of the coded label, given scores (B, outputs)."""
        if precision is not None:
            return dist.Normal(scores[:, 0], precision.rsqrt())
        return dist.Bernoulli(logits=scores[:, 0]) if self.kind == "binary" else dist.Categorical(logits=scores)

    def means(self, scores: np.ndarray) -> np.ndarray:
        """(..., outputs) → each class's probability, or the coded real label."""
        if self.kind == "binary":
            return special.expit(scores * [-1, 1])
        return scores if self.kind == "real" else special.softmax(scores, -1)


def _likely_kind(values: list[Any]) -> str:
    if len(values) == 2 or any(isinstance(value, str | bool) for value in values):
        return "multiclass"
    if not all(isinstance(value, int) or value.is_integer() for value in values) or len(values) > _MANY:
        return "real"
    if len(values) > _FEW:
        raise InputError(
            f"the labels are {len(values)} different whole numbers, which could be amounts or classes; "
            "set response='real' or response='multiclass'"
        )
    return "multiclass"


def _numbers(labels: list[Any]) -> np.ndarray:
    for label in distinct(labels):
        if isinstance(label, str) or not abs(label) < 1e308:
            raise InputError(f"a real response needs finite numbers, but one label is {label!r}")
    return np.array([np.nan if label is None else label for label in labels], np.float64)
