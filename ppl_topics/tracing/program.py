"""A built and checked model, which every engine runs its program through."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.parts.likelihoods import Mixture
from ppl_topics.tracing.enumeration import Choice, choices
from ppl_topics.tracing.numbering import Register, watching_numbers
from ppl_topics.tracing.precision import Promotion, in_precision
from ppl_topics.tracing.sites import ParameterStore, Recorder, Site
from ppl_topics.tracing.structure import (
    Structure,
    checking_size,
    examine,
    is_named_mixture,
    nearby_value,
    recording,
    typical_value,
)


@dataclass
class Pass:
    """One run of the model on a batch, with the distributions that gave its latent sites their values."""

    sites: dict[str, Site] = field(default_factory=dict)
    posteriors: dict[str, Any] = field(default_factory=dict)
    batch: Any = None

    @property
    def values(self) -> dict[str, Any]:
        return {name: site.value for name, site in self.sites.items()}


class Program(nn.Module):
    """Construct it under `isolated`. It checks the program on `shape`'s example batch, so loading needs no corpus."""

    _marker: Tensor

    def __init__(self, model: TopicModel, shape: Shape, labels: np.ndarray | None, engine: str = "SVI") -> None:
        super().__init__()
        self.model: TopicModel = model.built(shape).eval()
        self.register_buffer("_marker", torch.empty(0), persistent=False)  # tells which device the module is on
        self.store = ParameterStore(self.model)
        self.engine, self.shape, self.label_example = engine, shape, None if labels is None else labels[:1].copy()
        self.register = Register()
        self._promotion = Promotion() if self.dtype == torch.float64 else None
        self._check(self.example_batch(checking_size(self.model, shape)))
        if self._promotion and not self._promotion.needed:  # it slows every operation
            self._promotion = None

    @classmethod
    def of(cls, model: TopicModel, corpus: Corpus, *options: Any, **named: Any) -> Self:
        """The program for this corpus. The options are the constructor's last, such as the engine's name."""
        program = cls(model, Shape.of(corpus), model.encode_labels(corpus), *options, **named)
        if program.reads_numbers:
            program.register.enter(corpus)
        return program

    @classmethod
    def described(cls, state: Mapping[str, Any], model: TopicModel, vocabulary: list[str], *options: Any) -> Self:
        """The program that gave this `description`."""
        program = cls(model, Shape.from_state(state, vocabulary), state["label_example"], *options)
        program.register = Register(state.get("checksum", ""))
        return program

    def _check(self, batch: Batch) -> Structure:
        with recording(self.model, batch) as sites:
            with watching_numbers(batch) as watch:
                self.record("model", batch, partial(typical_value, engine=self.engine), sites)
            structure = examine(sites, batch)
        #: Whether the model looks something up by the documents' numbers, so that it has nothing for new ones.
        self.numbered = watch.read
        self.words, fn = structure.words, sites[structure.words].fn
        self.observed = {name for name, site in sites.items() if site.observed and not site.deterministic}
        self.shared_latent = [name for name, site in sites.items() if site.latent and not site.local]
        self.proportions = structure.proportions
        with torch.random.fork_rng([]):
            nearby = self.record("model", batch, nearby_value)
            parameters: list[Tensor] = [each for each in self.parameters() if each.requires_grad]
            self.is_mixture = is_named_mixture(nearby[self.words].fn, nearby, parameters)
        self.uses_named_topics = isinstance(fn, Mixture) and fn.topics is sites["topic_word"].value
        copied = isinstance(fn, Mixture) and fn.groups is not None and len(fn.topics) == batch.size
        #: How many numbers the program makes for each document's own copy of the topics.
        self.copied_topics = fn.topics[0].numel() if copied and not self.uses_named_topics else 0
        self._check_shared_sites(structure)
        self._choices: dict[bool, list[Choice]] = {}
        if self.engine != "Gibbs":  # which may be able to sample what cannot be listed
            self._choices = {local: choices(sites.values(), local) for local in (False, True)}
        return structure

    @property
    def dtype(self) -> torch.dtype:
        return self._marker.dtype

    @property
    def reads_numbers(self) -> bool:
        """Whether any part of it is `numbered`."""
        return self.numbered

    def choices(self, local: bool) -> list[Choice]:
        """The joint values of the discrete sites in the plate, or of those outside it."""
        if local not in self._choices:
            sites = self.record("model", self.example_batch(), partial(typical_value, engine=self.engine))
            self._choices[local] = choices(sites.values(), local)
        return self._choices[local]

    def scored(self, sites: Mapping[str, Site]) -> list[Site]:
        """Those that add to the joint density. A label that is withheld sums out to nothing."""
        return [s for s in sites.values() if not s.deterministic and not (s.latent and s.name in self.observed)]

    def running(self, seed: int = 0, threads: int | None = 1) -> AbstractContextManager[None]:
        """`isolated`, in the precision that the program was built in."""
        return in_precision(self.dtype, seed, threads)

    def _check_shared_sites(self, structure: Structure) -> None:
        """A site outside the plate that grows with the batch would be shared by strangers, and not be scaled."""
        batch = self.example_batch(len(structure.sites["doc_topic"].value) + 1)
        with recording(self.model, batch) as sites:
            self.record("model", batch, partial(typical_value, engine=self.engine), sites)
        for name, site in structure.sites.items():
            if not (site.local or site.deterministic) and name in sites and sites[name].value.shape != site.value.shape:
                raise InputError(f"site {name!r} has a value for each document: move it inside `with batch.plate():`")

    def example_batch(self, size: int = 3, alike: bool = False) -> Batch:
        return self.shape.example_batch(size, self.label_example, self._marker.device, alike)

    def description(self) -> dict[str, Any]:
        """What a saved fit needs in order to construct it again."""
        own = {"label_example": self.label_example, "engine": self.engine, "checksum": self.register.checksum}
        return self.shape.state() | own

    def shared_values(self, run: Pass) -> dict[str, Tensor]:
        """The global sites, latent or computed from the latent ones."""
        skipped = {*self.observed, "doc_topic"}
        return {name: site.value for name, site in run.sites.items() if not site.local and name not in skipped}

    def replay(self, batch: Batch, values: dict[str, Tensor]) -> dict[str, Site]:
        """Run the model alone, with its latent sites at these values."""
        return self.record("model", batch, lambda site: values[site.name])

    def record(self, program: str, batch: Batch, choose: Any, into: dict[str, Site] | None = None) -> dict[str, Site]:
        with Recorder(choose, self.store, {} if into is None else into) as recorder, self._promotion or nullcontext():
            self.model.call(program, batch)
        return recorder.sites
