"""Labels as users give them, and as the numbers that programs and kernels work with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyro.distributions as dist
from scipy import sparse, special
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import as_list, checked_column, is_missing
from ppl_topics.errors import InputError, whole

KINDS = ("real", "ordered", "binary", "multiclass")
_FEW, _MANY = 20, 1000  # whole numbers with few values are ratings or classes; no regression has more than many
_LONGEST_SCALE = 11  # steps of a rating, as from 0 to 10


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
    """A class is coded as its place in `classes`, a real label as (y − centre) / scale, and a missing one as NaN.

    A rating ("ordered") is coded and regressed as a real label, and has `classes` too, which are what is predicted.
    Ratings that are no numbers count as 1, 2, 3 and so on.
    """

    kind: str  # one of KINDS, or "multilabel"
    classes: list[Any] | None = None
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, labels: list[Any], kind: str | None, counts: Any = None, order: list[Any] | None = None) -> Self:
        """`counts` (D, V) tell ratings from the numbers of classes. `order` lists ratings from the lowest."""
        values = distinct(labels)
        if kind is None and (kind := _likely_kind(values)) == "multiclass" and _is_rating(labels, values, counts):
            kind = "ordered"
        if kind == "ordered":
            if order is None and any(isinstance(value, str) for value in values):
                raise InputError("ratings that are words need their order, as in classes=['poor', 'fair', 'good']")
            if len(classes := order or in_order(values)) > _MANY:
                raise InputError(f"the labels have {len(classes):,} values, too many for ratings; use response='real'")
            steps = cls("ordered", classes).encode(labels)
            return cls("ordered", classes, float(np.nanmean(steps)), float(np.nanstd(steps)))
        if kind == "real":
            numbers = _numbers([label for label in labels if not is_missing(label)])
            size = np.abs(numbers).max()  # squares of the labels themselves might overflow
            return cls("real", None, float(size * np.mean(numbers / size)), float(size * np.std(numbers / size)))
        if len(values) > (2 if kind == "binary" else _MANY):
            hint = "use response='multiclass'" if kind == "binary" else "check the label column"
            raise InputError(f"the labels have {len(values):,} classes, which is too many; {hint}")
        return cls("binary" if len(values) == 2 else "multiclass", in_order(values))

    @property
    def likelihood(self) -> str:
        """The kind, with a rating's counted as real."""
        return "real" if self.kind == "ordered" else self.kind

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
        if self.kind == "ordered":
            codes = dict(zip(self.classes, (_steps(self.classes) - self.centre) / self.scale, strict=True))
        return np.array([codes.get(label, np.nan) for label in labels])

    def as_classes(self, codes: np.ndarray) -> tuple["Response", np.ndarray]:
        """The coding in which labels are predicted, and these labels in it: ratings are predicted as classes."""
        if self.kind != "ordered":
            return self, codes
        places = np.abs(codes[:, None] - self.encode(self.classes or [])).argmin(1)
        return Response("multiclass", self.classes), np.where(np.isnan(codes), np.nan, places)

    def targets(self, codes: np.ndarray) -> np.ndarray:
        """(D, L): a coded real label, or a column of flags for each class."""
        column = codes[:, None]
        if self.classes is None or self.kind == "ordered":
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
        """(..., outputs), or a rating's (..., classes) → each class's probability, or the coded real label."""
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


def _steps(classes: list[Any]) -> np.ndarray:
    return np.arange(1.0, len(classes) + 1) if any(isinstance(each, str) for each in classes) else _numbers(classes)


def _is_rating(labels: list[Any], values: list[Any], counts: Any) -> bool:
    """Whether whole numbers lie on a short scale, and the words do not show them to be codes of unordered classes.

    The χ² of classes × words has C − 1 directions. Unordered classes spread it evenly over them, and ratings put most
    along their order. What chance gives each direction is measured on shuffled labels, and taken away.
    """
    if len(values) < 3 or any(isinstance(value, str | bool) for value in values):
        return False
    steps, rows = np.sort(values), np.flatnonzero([not is_missing(label) for label in labels])
    gap = np.diff(steps).min()
    if (steps[-1] - steps[0]) / gap >= _LONGEST_SCALE or (np.diff(steps) % gap).any():
        return False
    usual = bool(steps[0] != 0 or steps[-1] == 10)  # codes tend to begin at 0, and then ratings need the evidence
    if counts is None:
        return usual
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)[:20_000]
    counts, places = counts[rows], np.searchsorted(steps, [labels[row] for row in rows])

    def chi_squares(places: np.ndarray) -> tuple[float, float]:
        members = sparse.csr_matrix((np.ones(len(rows)), (places, np.arange(len(rows)))), (len(steps), len(rows)))
        table = (members @ counts).toarray()
        sizes, words = table.sum(1), table.sum(0)
        residuals = (table - np.outer(sizes, words) / sizes.sum()) / np.sqrt(np.maximum(words, 1) / sizes.sum())
        trend = steps - sizes @ steps / sizes.sum()
        along = np.square(trend @ residuals).sum() / max(sizes @ trend**2, 1e-9)
        return along, np.square(residuals).sum(1) @ (1 / np.maximum(sizes, 1))

    chance = np.array([chi_squares(rng.permutation(places)) for _ in range(20)])
    contrast = [1, -max(0.5, 1.5 / (len(steps) - 1))]  # what lies along the order, less the share that ratings exceed
    lead, noise = (chi_squares(places) - chance.mean(0)) @ contrast, (chance @ contrast).std()
    return bool(lead >= -4 * noise if usual else lead > 4 * noise)


def _numbers(labels: list[Any]) -> np.ndarray:
    for label in distinct(labels):
        if isinstance(label, str) or not abs(label) < 1e308:
            raise InputError(f"a real response needs finite numbers, but one label is {label!r}")
    return np.array([np.nan if label is None else label for label in labels], np.float64)
