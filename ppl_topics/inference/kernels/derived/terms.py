"""What is left of a program's log density at some point of a sweep, and the moves that work on it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.tracing.recorded import RecordedSite, random_value
from ppl_topics.tracing.tape import Node, Tape, Values, aten

_TINY = 1e-300


@dataclass
class State:
    """One chain's part: the moves themselves are shared."""

    values: Values
    rng: np.random.Generator
    tuning: bool = True
    tuners: dict[Any, Any] = field(default_factory=dict)


class Move(ABC):
    @abstractmethod
    def __call__(self, state: State) -> None: ...


@dataclass(frozen=True, eq=False)
class Term:
    """A summand of the log density, entry by entry. It is one of three kinds.

    A count term is counts·log(base). An exposure is what a Poisson or a summed-out site leaves, and is a smooth
    function of the nodes that it `reads`. Of any other term nothing is known.
    """

    density: Node
    site: str | None = None  # whose own density it is
    counts: Node | None = None
    base: Node | None = None
    reads: tuple[Node, ...] = ()

    @classmethod
    def of_counts(cls, tape: Tape, counts: Node, base: Node) -> "Term":
        if base.kind is aten.exp:
            log = base.args[0]
        elif base.kind is aten._softmax:
            log = tape.apply(lambda logits: logits.log_softmax(base.args[1]), base.args[0])
        else:
            log = tape.apply(lambda a: (a + _TINY).log(), base)
        return cls(tape.apply(lambda t, log: t.double() * log, counts, log), None, counts, base)

    @classmethod
    def of_site(cls, tape: Tape, site: RecordedSite) -> "Term":
        """A categorical draw counts one for its choice."""
        if site.family not in ("categorical", "one-hot"):
            return cls(site.density, site.name)
        (probs,), counts = site.parameters, site.value
        if site.family == "categorical":
            counts = tape.apply(lambda z: z[..., None] == torch.arange(probs.shape[-1]), counts)
        return cls(
            site.density, site.name, *tape.apply(lambda t, a: [*torch.broadcast_tensors(t.double(), a)], counts, probs)
        )

    @property
    def opaque(self) -> bool:
        return self.counts is None and not self.reads


def reading(terms: Iterable[Term], inputs: Collection[Node]) -> list[Term]:
    return [term for term in terms if not term.density.inputs.isdisjoint(inputs)]


def total(tape: Tape, densities: Iterable[Node], rows: int = 1) -> Node:
    """(rows,) their sum, for each document or for all together."""

    def summed(*parts: Tensor) -> Tensor:
        return sum((part.reshape(rows, -1).sum(1) for part in parts), torch.zeros(rows))

    return tape.apply(summed, *densities)


def by_document(tape: Tape, terms: Iterable[Term], sites: list[RecordedSite]) -> Node | None:
    """(D,) the terms that read these sites of the plate, if each document's read only its own values."""
    size, densities = sites[0].value.shape[0], [t.density for t in reading(terms, [site.value for site in sites])]
    if any(node.shape.numel() % size for node in densities):
        return None
    density = total(tape, densities, size)
    for number, trial in enumerate(tape.trials):
        moved, changed = (torch.arange(size) + number) % 2 == 0 if number < 2 else torch.rand(size) < 0.5, trial.copy()
        for site in sites:
            changed[site.value] = trial[site.value].index_put((moved,), random_value(site)[moved])
        if not trial[density][~moved].allclose(changed[density][~moved], 1e-12, 1e-12, equal_nan=True):
            return None
    return density
