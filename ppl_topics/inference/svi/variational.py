"""A model together with a complete guide, and their evidence lower bound."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import kl_divergence

from ppl_topics.corpus.batch import Batch, example_batch
from ppl_topics.errors import InputError
from ppl_topics.inference.svi.auto_guide import AutoGuide
from ppl_topics.inference.svi.sites import ParameterStore, Recorder, Site, centre, unwrapped
from ppl_topics.inference.svi.structure import Structure, checking_size, examine, recording, typical_value
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.parts.conjugate import DirichletFactor, MeanFieldDirichlet, unexpanded


@dataclass
class Pass:
    """One run of the guide and the model on a batch."""

    sites: dict[str, Site] = field(default_factory=dict)
    posteriors: dict[str, Any] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Any]:
        return {name: site.value for name, site in self.sites.items()}

    def natural_sites(self) -> list[tuple[DirichletFactor, Site]]:
        factors = ((_factor(q), name) for name, q in self.posteriors.items())
        return [(factor, self.sites[name]) for factor, name in factors if factor is not None]


def _factor(q: Any) -> DirichletFactor | None:
    return getattr(unwrapped(q), "factor", None)


class Variational(nn.Module):
    """Construct it under `isolated`. It checks the program on a made-up batch, so loading needs no data.

    For another `engine` than SVI it is the checked program alone, with no guide.
    """

    _marker: Tensor

    def __init__(
        self, model: TopicModel, shape: Shape, labels: np.ndarray | None, collapsed: bool = True, engine: str = "SVI"
    ) -> None:
        super().__init__()
        self.collapsed = collapsed  # see `models.parts.conjugate`
        self.model: TopicModel = model.built(shape)
        self.register_buffer("_marker", torch.empty(0), persistent=False)  # tells which device the module is on
        self.store = ParameterStore(self.model)
        #: A `SampledFactor` for each site that an engine samples by other means. It overrules the guide.
        self.sampled = nn.ModuleDict()
        self.shape, self.label_example = shape, None if labels is None else labels[:1].copy()
        self.model.eval()
        batch, guided = self.example_batch(checking_size(self.model, shape)), {}
        with recording(self.model, batch) as sites:
            if engine == "SVI":
                guided = dict(self.record("guide", batch, lambda site: self._checked_draw(site).detach(), sites))
                sites.clear()
            structure = examine(self.record("model", batch, partial(typical_value, engine=engine), sites), batch)
        latent = [name for name, site in structure.sites.items() if site.latent]
        self.words = structure.words
        self.observed = {name for name, site in structure.sites.items() if site.observed and not site.deterministic}
        self.is_mixture, self.proportions = structure.is_mixture, structure.proportions
        self._check_shared_sites(structure, engine)
        if engine != "SVI":
            return
        sampled = [name for name, site in guided.items() if site.latent]
        for name in sampled:
            self._check_guide_site(guided[name], structure.sites[name] if name in latent else None, structure.conjugate)
        # A KL given the parents' draws is the right term only if the guide draws parents first, as the model does.
        # A site that only documents without labels have is not listed, and gets the sampled estimate.
        self._analytic = dict.fromkeys(latent, sampled == [name for name in latent if name in sampled])
        unguided = [name for name in latent if name not in sampled]
        self.auto = AutoGuide(structure, unguided, partial(self.model.make_encoder, shape))
        local = [name for name in latent if structure.sites[name].local]
        posteriors = self.run(batch).posteriors
        self._integrated = {name for name, q in posteriors.items() if isinstance(unwrapped(q), MeanFieldDirichlet)}
        #: Whether some document-level site has a network for a guide, and no closed-form update.
        self.amortised = not all(getattr(unwrapped(posteriors[name]), "closed_form", False) for name in local)
        self.train()

    def _check_shared_sites(self, structure: Structure, engine: str) -> None:
        """A site outside the plate that grows with the batch would be shared by strangers, and not be scaled."""
        batch = self.example_batch(len(structure.sites["doc_topic"].value) + 1)
        with recording(self.model, batch) as sites:
            self.record("model", batch, partial(typical_value, engine=engine), sites)
        for name, site in structure.sites.items():
            if not (site.local or site.deterministic) and name in sites and sites[name].value.shape != site.value.shape:
                raise InputError(f"site {name!r} has a value for each document: move it inside `with batch.plate():`")

    @staticmethod
    def _check_guide_site(site: Site, prior: Site | None, conjugate: list[str]) -> None:
        if prior is None:
            raise InputError(f"the guide samples {site.name!r}, which is not a latent site of the model")
        if site.value.shape != prior.value.shape or site.local != prior.local:
            raise InputError(
                f"site {site.name!r} has shape {tuple(prior.value.shape)} in the model and {tuple(site.value.shape)} "
                "in the guide; give it the same shape and plates in both"
            )
        if _factor(site.fn) is not None and site.name not in conjugate:
            raise InputError(
                f"the guide gives {site.name!r} a conjugate factor, but the model does not use that site as Dirichlet "
                "topics of a mixture and nothing else; leave the site out of the guide"
            )

    def example_batch(self, size: int = 3) -> Batch:
        shape = self.shape
        return example_batch(shape.vocab_size, shape.num_covariates, self.label_example, size, self._marker.device)

    def description(self) -> dict[str, Any]:
        """What a saved fit needs in order to construct it again."""
        return {"num_covariates": self.shape.num_covariates, "label_example": self.label_example}

    def topic_parameters(self) -> list[nn.Parameter]:
        """Those that some layer's topics depend on, which a warm start sets."""
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        run = self.run(self.example_batch())
        values = [matrix.sum() for matrix in self.model.factors(run.values) if matrix.requires_grad]
        if not parameters or not values:
            return []
        gradients = torch.autograd.grad(values, parameters, allow_unused=True)
        return [parameter for parameter, gradient in zip(parameters, gradients, strict=True) if gradient is not None]

    def run(self, batch: Batch, draw: bool = True, given: Mapping[str, Tensor] | None = None) -> Pass:
        """Run both programs, with each latent site as `given`, at a draw from the guide, or else at its centre."""
        result = Pass()

        def choose(name: str, q: Any) -> Tensor:
            return given[name] if given and name in given else self._draw(q) if draw else centre(q)

        def guide_value(site: Site) -> Tensor:
            if site.name not in self.sampled:
                return choose(site.name, site.fn)
            factor: Any = self.sampled[site.name]
            site.fn = factor()
            return factor.value if draw else site.fn.mean

        guided = self.record("guide", batch, guide_value)
        features = self.auto.encode(batch)

        def value(site: Site) -> Tensor:
            if site.name in guided:
                result.posteriors[site.name] = guided[site.name].fn
                return guided[site.name].value
            if site.name in self.observed:  # a label, withheld from a new document
                return site.fn.sample()
            result.posteriors[site.name] = self.auto.posterior(site, result.sites, batch, features)
            return choose(site.name, result.posteriors[site.name])

        self.record("model", batch, value, result.sites)
        return result

    def shared_values(self, run: Pass) -> dict[str, Tensor]:
        """The global sites, latent or computed from the latent ones."""
        skipped = {*self.observed, "doc_topic"}
        return {name: site.value for name, site in run.sites.items() if not site.local and name not in skipped}

    def sample(self, batch: Batch, given: Mapping[str, Tensor] | None = None) -> Pass:
        """A draw of every site that is not `given`, also of those that `run` integrates analytically."""
        given = given or {}
        run = self.run(batch, given={name: value for name, value in given.items() if name not in self._integrated})
        integrated = {name: q for name, q in run.posteriors.items() if isinstance(unwrapped(q), MeanFieldDirichlet)}
        drawn = {name: given[name] if name in given else q.sample() for name, q in integrated.items()}
        return Pass(self.replay(batch, run.values | drawn), run.posteriors) if drawn else run

    @torch.no_grad()
    def is_finite(self) -> bool:
        """Whether the present parameters give finite values. Finite steps can still lead to an overflow."""
        self.eval()
        values = self.run(self.example_batch(), draw=False).values.values()
        return all(value.isfinite().all() for value in values if isinstance(value, Tensor))

    def replay(self, batch: Batch, values: dict[str, Tensor]) -> dict[str, Site]:
        """Run the model alone, with its latent sites at these values."""
        return self.record("model", batch, lambda site: values[site.name])

    def terms(self, run: Pass) -> dict[str, Tensor]:
        """The bound by site, for the whole corpus: log likelihoods, and minus KL divergences."""
        terms = {}
        for name, site in run.sites.items():
            if name in run.posteriors:
                terms[name] = -site.total(self._divergence(site, run.posteriors[name]))
            elif site.observed and not site.deterministic:  # a label that is withheld sums out to nothing
                terms[name] = site.total(site.fn.log_prob(site.value))
        return terms

    def _draw(self, q: Any) -> Tensor:
        inner = unwrapped(q)
        if not isinstance(inner, MeanFieldDirichlet):
            return q.rsample()
        if inner.factor is None:
            return inner.geometric_mean
        # The gradient at this leaf, times the leaf, is the expected counts that a natural step needs.
        return (inner.mean if self.collapsed else inner.geometric_mean).requires_grad_()

    def _checked_draw(self, site: Site) -> Tensor:
        if not site.fn.has_rsample:
            raise InputError(f"the guide's distribution for {site.name!r} has no reparameterised draws; SVI needs them")
        return self._draw(site.fn)

    def _divergence(self, site: Site, q: Any) -> Tensor:
        if (self.collapsed and _factor(q) is not None) or site.name in self.sampled:
            return unwrapped(q).collapsed_divergence(unwrapped(site.fn).concentration)
        if self._analytic.get(site.name) or isinstance(unwrapped(q), MeanFieldDirichlet):
            try:
                same_events = unwrapped(q).event_shape == unwrapped(site.fn).event_shape
                kl = kl_divergence(unwrapped(q), unwrapped(site.fn)) if same_events else kl_divergence(q, site.fn)
                return kl.reshape(*site.fn.batch_shape, -1).sum(-1)
            except NotImplementedError:
                self._analytic[site.name] = False
        return q.log_prob(site.value) - site.fn.log_prob(site.value)

    def dirichlet_prior(self) -> Tensor | None:
        """α, if documents differ only by `doc_topic` ~ Dirichlet(α) under a mean-field guide. Fold-in then applies."""
        batch = self.example_batch()
        run = self.run(replace(batch, labels=None), draw=False)
        local = [name for name, site in run.sites.items() if site.local and not site.deterministic]
        if local != ["doc_topic", self.words] or not isinstance(run.posteriors.get("doc_topic"), MeanFieldDirichlet):
            return None
        alpha = run.sites["doc_topic"].fn.concentration
        return alpha[0] if len(unexpanded(alpha)) == 1 else None

    def record(self, program: str, batch: Batch, choose: Any, into: dict[str, Site] | None = None) -> dict[str, Site]:
        with Recorder(choose, self.store, {} if into is None else into) as recorder:
            self.model.call(program, batch)
        return recorder.sites
