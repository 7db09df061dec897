"""What a saved fit can say before its model is built, which takes torch and so over a second."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

#: How many of each topic's likeliest words, and of its FREX words, a file lists.
TOP_WORDS, FREX_WORDS = 50, 10


@dataclass(frozen=True)
class Outline:
    """One layer, as `Fit.save` found it."""

    size: int
    #: By column, what the model and the engine say of each topic.
    notes: dict[str, list[Any]] = field(default_factory=dict)
    #: Each topic's best columns, as "top" and as "frex".
    rankings: dict[str, np.ndarray] = field(default_factory=dict)


class Unbuilt:
    """Stands in for both a fit's `model` and its `inferencer`, and builds each when it is first asked for."""

    model: Any
    inferencer: Any
    #: Bottom first.
    layers: list[Outline]
    #: Whether the model reads the documents' columns or embeddings.
    has_design: bool


def built_on_use(name: str) -> property:
    """A field that may be given an `Unbuilt`."""

    def get(fit: Any) -> Any:
        return getattr(value, name) if isinstance(value := vars(fit)[name], Unbuilt) else value

    return property(get, lambda fit, value: vars(fit).update({name: value}), doc=f"The fit's {name}.")
