"""A built and checked model, which every engine runs its program through."""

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
from ppl_topics.tracing.sites import ParameterStore, Recorder, Site
from ppl_topics.tracing.structure import Structure, checking_size, examine, recording, typical_value


@dataclass
class Pass:
    """One run of the model on a batch, with the distributions that gave its latent sites their values."""

    sites: dict[str, Site] = field(default_factory=dict)
    posteriors: dict[str, Any] = field(default_factory=dict)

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
        self._check(self.example_batch(checking_size(self.model, shape)))

    @classmethod
    def of(cls, model: TopicModel, corpus: Corpus, engine: str = "SVI") -> Self:
        return cls(model, Shape.of(corpus), model.encode_labels(corpus), engine)

    def _check(self, batch: Batch) -> Structure:
        with recording(self.model, batch) as sites:
            structure = examine(self.record("model", batch, partial(typical_value, engine=self.engine), sites), batch)
        self.words = structure.words
        self.observed = {name for name, site in structure.sites.items() if site.observed and not site.deterministic}
        self.is_mixture, self.proportions = structure.is_mixture, structure.proportions
        self._check_shared_sites(structure)
        return structure

    def _check_shared_sites(self, structure: Structure) -> None:
        """A site outside the plate that grows with the batch would be shared by strangers, and not be scaled."""
        batch = self.example_batch(len(structure.sites["doc_topic"].value) + 1)
        with recording(self.model, batch) as sites:
            self.record("model", batch, partial(typical_value, engine=self.engine), sites)
        for name, site in structure.sites.items():
            if not (site.local or site.deterministic) and name in sites and sites[name].value.shape != site.value.shape:
                raise InputError(f"site {name!r} has a value for each document: move it inside `with batch.plate():`")

    def example_batch(self, size: int = 3) -> Batch:
        return self.shape.example_batch(size, self.label_example, self._marker.device)

    def description(self) -> dict[str, Any]:
        """What a saved fit needs in order to construct it again."""
        return self.shape.state() | {"label_example": self.label_example, "engine": self.engine}

    def shared_values(self, run: Pass) -> dict[str, Tensor]:
        """The global sites, latent or computed from the latent ones."""
        skipped = {*self.observed, "doc_topic"}
        return {name: site.value for name, site in run.sites.items() if not site.local and name not in skipped}

    def replay(self, batch: Batch, values: dict[str, Tensor]) -> dict[str, Site]:
        """Run the model alone, with its latent sites at these values."""
        return self.record("model", batch, lambda site: values[site.name])

    def record(self, program: str, batch: Batch, choose: Any, into: dict[str, Site] | None = None) -> dict[str, Site]:
        with Recorder(choose, self.store, {} if into is None else into) as recorder:
            self.model.call(program, batch)
        return recorder.sites
