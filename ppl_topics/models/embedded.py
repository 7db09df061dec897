"""What the models whose topics come from embeddings share: their settings, and how these are saved."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ppl_topics.errors import InputError, one_of, whole
from ppl_topics.models.base import Shape, Start, TopicModel
from ppl_topics.models.parts.embeddings import Embeddings
from ppl_topics.models.parts.geometries import GEOMETRIES, Geometry
from ppl_topics.models.parts.pretrained import word_vectors


def choose_part(what: str, value: Any, base: type, known: Mapping[str, type]) -> Any:
    """A part from an object, a name, or a dict of a name and its settings."""
    if isinstance(value, base):
        return value
    settings = dict(value) if isinstance(value, Mapping) else {"name": value}
    kind = known[one_of(what, settings.pop("name", None), known)]
    try:
        return kind(**settings)
    except TypeError as error:
        raise InputError(f"{what}: {error}") from error


def describe_part(part: Any, known: Mapping[str, type]) -> Any:
    """A built-in part as plain data. A user's own stays an object, and has to be given to `load`."""
    return {"name": part.name, **dataclasses.asdict(part)} if type(part) in known.values() else part


class Embedded(TopicModel):
    default_geometry: ClassVar[str] = "euclidean"

    def set_embeddings(self, geometry: Any, embedding_dim: int | None, word_embeddings: Any, freeze: bool) -> None:
        self.geometry: Geometry = choose_part("geometry", geometry or self.default_geometry, Geometry, GEOMETRIES)
        self.embedding_dim = None if embedding_dim is None else whole("embedding_dim", embedding_dim)
        if freeze and word_embeddings is None:
            raise InputError("freeze_embeddings needs word_embeddings")
        self.word_embeddings, self.freeze_embeddings = _Shared(word_embeddings), freeze

    def resolved(self, vocabulary: list[str]) -> Self:
        model = copy.deepcopy(self)
        if self.word_embeddings.value is not None:
            model.word_embeddings = _Shared(vectors := word_vectors(self.word_embeddings.value, vocabulary))
            if self.embedding_dim not in (None, vectors.shape[1]):
                raise InputError(
                    f"embedding_dim is {self.embedding_dim}, but the word embeddings' is {vectors.shape[1]}"
                )
            model.embedding_dim = vectors.shape[1]
        return model

    def build_embeddings(self, shape: Shape, widths: Sequence[int]) -> None:
        vectors = self.word_embeddings.value
        if vectors is not None:  # to the length that trained word vectors have
            vectors = torch.tensor(3 * vectors / np.sqrt(np.nanmean(np.square(vectors).sum(1))))
        sizes = [shape.vocab_size, *widths]
        self.embeddings = Embeddings(self.geometry, sizes, self.embedding_dim or 100, vectors, self.freeze_embeddings)

    def initialize(self, start: Start, topics: list[Tensor]) -> None:
        super().initialize(start, topics)
        self.embeddings.initialize(topics)

    def settings(self) -> dict[str, Any]:
        given = {"word_embeddings": self.word_embeddings.value} if self.word_embeddings.value is not None else {}
        return super().settings() | {"geometry": describe_part(self.geometry, GEOMETRIES)} | given


@dataclasses.dataclass(frozen=True, eq=False)
class _Shared:
    """Keeps a large table of vectors from being copied with the model."""

    value: Any

    def __deepcopy__(self, _: dict[int, Any]) -> Self:
        return self
