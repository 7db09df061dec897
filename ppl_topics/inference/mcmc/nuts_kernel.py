"""Pyro's NUTS as a kernel of the one driver."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyro.infer
import torch
from pyro.ops.integrator import potential_grad

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.mcmc.keeper import Keeper
from ppl_topics.inference.mcmc.kernel import Chain, Kernel
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.runtime.checkpoint import concentration, like
from ppl_topics.models import TopicModel
from ppl_topics.models.parts.likelihoods import log_likelihoods
from ppl_topics.results import Inferencer
from ppl_topics.tracing.density import Density, in_double
from ppl_topics.tracing.program import Program

MOST_DIMENSIONS = 50_000
_MOST_DENSE = 200_000  # cells
_POINT = ("point",)  # the one block of the mass matrix


def checked_density(model: TopicModel, corpus: Corpus) -> Density:
    """The model's density on the whole corpus, if NUTS can sample it. The chains of a fit share one."""
    with in_double():
        program = Program.of(model, corpus, "NUTS").eval()
        few = Density(program, program.example_batch(1)), Density(program, program.example_batch(2))
        if (size := few[0].size + (len(corpus) - 1) * (few[1].size - few[0].size)) > MOST_DIMENSIONS:
            raise InputError(
                f"NUTS is for small problems, of up to {MOST_DIMENSIONS:,} latent values, and this one has {size:,}; "
                "use fewer documents, words or topics, or another engine"
            )
        batch: Any = Batch.of(corpus, model.encode_labels(corpus))
        small = batch.size * batch.vocab_size <= _MOST_DENSE
        density = Density(program, replace(batch, counts=replace(batch.counts, small=small)))
        with torch.enable_grad():
            if density.log_density(torch.zeros(density.size)).requires_grad:
                raise InputError(
                    f"{type(model).__name__} has parameters without a prior, which NUTS cannot sample; "
                    "draw them with pyro.sample, or use inference.SVI"
                )
        density.compile()
    return density


class NUTSKernel(Kernel):
    """State: `point`, every latent site in its unconstrained space."""

    def __init__(
        self, model: TopicModel, corpus: Corpus, chain: Chain, density: Density, warmup: int, **tuning: Any
    ) -> None:
        self.rng, self.density, self.sweeps, self._warmup = chain.rng, density, 0, warmup
        self._statistics: dict[str, Any] = {"n_steps": 0, "diverging": False, "step_size": 0.0}
        self._keeper = Keeper(lambda: {name: self._values[name] for name in self._shared})
        self.sampler = pyro.infer.NUTS(potential_fn=density.potential, **tuning)
        with self._seeded():
            self.point = 2 * torch.rand(density.size) - 1
            self.sampler.initial_params = {"point": self.point}
            self.sampler.setup(warmup)
            self._read()

    def sweep(self) -> None:
        sampler, diverged = self.sampler, len(self.sampler._divergences)
        with self._seeded():  # which holds the lock, so no other chain adds to the calls
            self.density.calls = 0
            self.point = sampler.sample({"point": self.point})["point"].detach()
            calls = self.density.calls
            self._read()
        self.sweeps += 1
        self._statistics = {"n_steps": calls, "diverging": len(sampler._divergences) > diverged}
        self._statistics["step_size"] = float(sampler.step_size)

    def log_joint(self) -> float:
        """In the unconstrained space, where the density of a sparse Dirichlet is bounded."""
        return self._log_density

    def statistics(self) -> dict[str, Any]:
        return self._statistics

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        return self._values

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        self._keeper.offer()
        return {name: value for name, value in self._values.items() if name not in self.local}

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        program = self.density.program
        factors: Any = program.model.factors(means)  # type: ignore[arg-type]
        if means["topic_word"].ndim == 2:  # topics by group stay, since the fit's own are their mean
            del means["topic_word"]
        return DrawsInferencer(program, factors, self._keeper.draws()), means

    def saved(self) -> dict[str, Any]:
        tuning = [[_plain(getattr(part, name, 0.0)) for name in names] for part, names in self._tuning()]
        scales = self.sampler.inverse_mass_matrix[_POINT].numpy()
        return {"point": self.point.numpy(), "tuning": tuning, "scales": scales, "kept": self._keeper.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        size = np.empty(self.density.size)
        self.point = torch.tensor(like(saved["point"], size))
        with in_double():
            self.sampler.mass_matrix_adapter.inverse_mass_matrix = {
                _POINT: torch.tensor(concentration(saved["scales"], size))
            }
            self.sampler._cache(
                {"point": self.point}, *reversed(potential_grad(self.density.potential, {"point": self.point}))
            )
            self._read()
        for (part, names), values in zip(self._tuning(), saved["tuning"], strict=True):
            for name, value in zip(names, values, strict=True):
                setattr(part, name, torch.tensor(like(value, size)) if np.ndim(value) else like(value, 0.0))
        self.sweeps = self.sampler._t
        self._keeper.restore(
            saved["kept"], lambda draw: [like(draw[name], self._values[name]) for name in self._shared]
        )

    def _tuning(self) -> list[tuple[Any, tuple[str, ...]]]:
        """Pyro's sampler cannot give its state, so this is where it keeps it."""
        adapter = self.sampler._adapter
        return [
            (self.sampler, ("_t",)),
            (adapter, ("step_size", "_current_window")),
            (adapter._step_size_adapt_scheme, ("prox_center", "_t", "_x_t", "_x_avg", "_g_avg")),
            (adapter.mass_matrix_adapter._adapt_scheme[_POINT], ("n_samples", "_mean", "_m2")),
        ]

    def _seeded(self) -> Any:
        return in_double(int(self.rng.integers(2**63)))

    @torch.no_grad()
    def _read(self) -> None:
        sites, log_density = self.density.sites(self.point)
        self._log_density = float(log_density)
        shown = {name: site for name, site in sites.items() if site.latent or site.deterministic}
        self._values = {name: site.value.numpy().copy() for name, site in shown.items()}
        words, counts = sites[self.density.program.words], self.density.batch.counts
        self._values["log_likelihood"] = log_likelihoods(words.fn, counts).numpy()
        self.local = (*(name for name, site in shown.items() if site.local), "doc_topic", "log_likelihood")
        self._shared = [name for name, site in shown.items() if site.latent and not site.local]


def _plain(value: Any) -> Any:
    return value.numpy() if isinstance(value, torch.Tensor) else value
