"""Knowledge penalties, which pull embeddings towards a concept tree. Each is a loss per document."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ppl_topics.errors import positive, whole
from ppl_topics.models.parts.geometries import Geometry

_FAR = 1e9  # stands for ∞ in masks, where the real thing would turn gradients into NaN
_BLOCK = 2**20  # distances that a processor works on at once, to keep them in its cache


class Penalty(ABC):
    """A loss, counted for each document, that pulls embeddings towards a tree of concepts.

    Examples:
        >>> class Pull(pt.models.Penalty):
        ...     def loss(self, geometry, embeddings, parents):
        ...         known = parents[0] >= 0  # the words that have a concept
        ...         return geometry.divergence(*embeddings[:2])[known, parents[0][known]].mean()
        >>> model = pt.models.TopicNet(penalty=Pull())
    """

    name: ClassVar[str]

    @abstractmethod
    def loss(self, geometry: Geometry, embeddings: Sequence[Tensor], parents: Sequence[Tensor]) -> Tensor:
        """`embeddings` runs from the words up. `parents[t][i]` is item i's parent in layer t + 1, or −1."""


def _is_child(parents: Tensor, size: int) -> Tensor:
    return parents[:, None] == torch.arange(size, device=parents.device)


def _rows_where(wanted: Tensor) -> Tensor:
    """The wanted rows, or all of them on a device that would have to be waited for to learn their number."""
    return wanted.nonzero()[:, 0] if wanted.is_cpu and wanted.any() else torch.arange(len(wanted), device=wanted.device)


def _mean_where(values: Tensor, valid: Tensor) -> Tensor:
    return torch.where(valid, values, 0).sum() / valid.sum().clamp_min(1)


@dataclass(frozen=True)
class Margin(Penalty):
    """TopicNet's penalty: a parent's worst child should be `margin` nearer than the nearest child of another parent.

        L_j = max(0, margin + max_children e_ij − min_others e_ij),   e = max(0, divergence − threshold),

    averaged over the parents of a layer and summed over layers. This follows the paper's prose; its equation swaps the
    max and the min.

    Args:
        weight: Of the penalty beside a document's bound.
        margin: In the geometry's divergence.
        threshold: A divergence below this costs nothing.

    Examples:
        >>> model = pt.models.TopicNet(penalty=pt.models.Margin(weight=3))
    """

    weight: float = 10.0
    margin: float = 10.0
    threshold: float = 0.0
    name = "margin"

    def __post_init__(self) -> None:
        positive("weight", self.weight)
        positive("margin", self.margin)

    def loss(self, geometry: Geometry, embeddings: Sequence[Tensor], parents: Sequence[Tensor]) -> Tensor:
        losses = []
        for lower, upper, parent in zip(embeddings, embeddings[1:], parents, strict=False):
            rows = _rows_where(parent >= 0)
            child = _is_child(parent[rows], len(upper))
            other = ~child & (parent[rows] >= 0)[:, None]
            with torch.no_grad():  # only two entries of each column have a gradient, so they are found first
                divergence = geometry.divergence(lower.index_select(0, rows), upper)
                worst, nearest = divergence.where(child, -1).argmax(0), divergence.where(other, _FAR).argmin(0)
            chosen = geometry.divergence(lower.index_select(0, rows[torch.cat([worst, nearest])]), upper)
            inside, outside = ((part.diagonal() - self.threshold).relu() for part in chosen.chunk(2))
            has_both = (child.gather(0, worst[None]) & other.gather(0, nearest[None]))[0]
            losses.append(_mean_where((self.margin + inside - outside).relu(), has_both))
        return self.weight * torch.stack(losses).sum()


@dataclass(frozen=True)
class Contrastive(Penalty):
    """HyperMiner's penalty: a topic's farthest neighbour in the tree, at d⁺, should be nearer than everything else.

        L_i = d⁺/τ + logsumexp(−d⁺/τ, −d⁻₁/τ, ...),   averaged over topics.

    Args:
        weight: Of the penalty beside a document's bound.
        temperature: τ.
        negatives: How many of its nearest non-neighbours, among all topics and words, give the d⁻.

    Examples:
        >>> model = pt.models.HyperMinerKG(penalty=pt.models.Contrastive(weight=2))
    """

    weight: float = 5.0
    temperature: float = 1.0
    negatives: int = 256
    name = "contrastive"

    def __post_init__(self) -> None:
        positive("weight", self.weight)
        positive("temperature", self.temperature)
        whole("negatives", self.negatives)

    def loss(self, geometry: Geometry, embeddings: Sequence[Tensor], parents: Sequence[Tensor]) -> Tensor:
        topics, words, start = torch.cat(list(embeddings[1:])), len(embeddings[0]), 0
        parts = []
        for parent, upper in zip(parents, embeddings[1:], strict=True):
            parts.append(torch.where(parent >= 0, parent + start, -1))
            start += len(upper)
        above = torch.cat([*parts, parts[0].new_full((len(embeddings[-1]),), -1)])  # numbered among all topics
        items, numbers = torch.cat([embeddings[0], topics]), torch.arange(len(topics), device=topics.device)
        size = max(_BLOCK // len(items), 1) if topics.is_cpu else len(topics)
        blocks = (
            self._losses(geometry.divergence(items, block), above, own, words)
            for block, own in zip(topics.split(size), numbers.split(size), strict=True)
        )
        return self.weight * _mean_where(*map(torch.cat, zip(*blocks, strict=True)))

    def _losses(self, distance: Tensor, above: Tensor, topics: Tensor, words: int) -> tuple[Tensor, Tensor]:
        """L of these topics, from their (items, topics) distances, and whether each has a neighbour."""
        with torch.no_grad():
            parent, itself = above[words + topics, None], words + topics[:, None]
            linked = (topics[:, None] == above).scatter_(1, torch.where(parent >= 0, words + parent, itself), True)
            linked.scatter_(1, itself, False)
            rows = distance.T.contiguous()  # a search along adjacent numbers is much the faster
            reach, farthest = rows.where(linked, -1).max(1, keepdim=True)
            others = rows.masked_fill(linked, _FAR).scatter_(1, itself, _FAR)
            near, nearest = others.topk(min(self.negatives, len(distance)), 1, False, False)
        logits = distance.gather(0, torch.cat([farthest, nearest], 1).T) / -self.temperature
        logits = torch.cat([logits[:1], logits[1:].masked_fill(near.T >= _FAR, -_FAR)])
        return logits.logsumexp(0) - logits[0], reach[:, 0] >= 0


PENALTIES: dict[str, type[Penalty]] = {kind.name: kind for kind in (Margin, Contrastive)}
