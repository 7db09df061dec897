"""A model together with a complete guide, and their evidence lower bound."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro.distributions import Unit
from torch import Tensor, nn
from torch.distributions import kl_divergence

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.svi.auto_guide import AutoGuide
from ppl_topics.inference.svi.discrete import ChoiceFactor, Listed, summed_out
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.parts.conjugate import DirichletFactor, MeanFieldDirichlet, unexpanded
from ppl_topics.models.parts.passing import SettledGamma
from ppl_topics.tracing.enumeration import Choice, Scorer, by_document, chosen, drawn
from ppl_topics.tracing.numbering import watching_numbers
from ppl_topics.tracing.program import Pass, Program
from ppl_topics.tracing.sites import Site, centre, unwrapped
from ppl_topics.tracing.structure import Structure, recording


def natural_sites(run: Pass) -> list[tuple[DirichletFactor, Site]]:
    factors = ((_factor(q), name) for name, q in run.posteriors.items())
    return [(factor, run.sites[name]) for factor, name in factors if factor is not None]


def _factor(q: Any) -> DirichletFactor | None:
    return getattr(unwrapped(q), "factor", None)


class Variational(Program):
    """Construct it under `isolated`."""

    def __init__(self, model: TopicModel, shape: Shape, labels: np.ndarray | None, collapsed: bool = True) -> None:
        self.collapsed = collapsed  # see `models.parts.conjugate`
        super().__init__(model, shape, labels)

    def _check(self, batch: Batch) -> Structure:
        #: A `SampledFactor` for each site that an engine samples by other means. It overrules the guide.
        self.sampled = nn.ModuleDict()
        with recording(self.model, batch) as guided, watching_numbers(batch) as watch:
            self.record("guide", batch, lambda site: self._checked_draw(site).detach(), guided)
        self.guide_numbered, self._guided = watch.read, list(guided)
        structure = super()._check(batch)
        #: The documents' discrete sites, which are summed out and have no guide.
        self.summed = list(self.choices(local=True)[0])
        latent = [name for name, site in structure.sites.items() if site.latent and name not in self.summed]
        sampled = [name for name, site in guided.items() if site.latent]
        for name in sampled:
            self._check_guide_site(guided[name], structure.sites[name] if name in latent else None, structure.conjugate)
        # A KL given the parents' draws is the right term only if the guide draws parents first, as the model does.
        # A site that only documents without labels have is not listed, and gets the sampled estimate.
        self._analytic = dict.fromkeys(latent, sampled == [name for name in latent if name in sampled])
        unguided = [name for name in latent if name not in sampled]
        structure = structure if self.collapsed else replace(structure, around=())
        self.auto = AutoGuide(structure, unguided, partial(self.model.make_encoder, self.shape))
        local = [name for name in latent if structure.sites[name].local]
        posteriors = self.run(batch).posteriors
        self._integrated = {name for name, q in posteriors.items() if self._stands_in(q)}
        #: Whether some document-level site has a network for a guide, and no closed-form update.
        self.amortised = not all(getattr(unwrapped(posteriors[name]), "closed_form", False) for name in local)
        #: Whether the model's own guide has any of the documents' sites.
        self.guides_documents = any(name in sampled for name in local)
        self.train()
        return structure

    @property
    def reads_numbers(self) -> bool:
        return self.numbered or self.guide_numbered

    @torch.no_grad()
    def is_bound(self) -> bool:
        """Whether `terms` add up to a lower bound on the evidence. They do not if topics are collapsed or sampled, or
        if a `pyro.factor` adds a penalty."""
        run = self.run(self.example_batch(), draw=False)
        penalised = any(isinstance(site.fn, Unit) for site in run.sites.values())
        settled = any(isinstance(unwrapped(q), SettledGamma) for q in run.posteriors.values())
        return not (self.sampled or (self.collapsed and (natural_sites(run) or settled)) or penalised)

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
        """Run both programs, with each latent site as `given`, at a draw from the guide, or else at its centre.
        Those that are `summed` out only hold a place."""
        result = Pass(batch=batch)

        def choose(name: str, q: Any) -> Tensor:
            return given[name] if given and name in given else self._draw(q) if draw else centre(q)

        def guide_value(site: Site) -> Tensor:
            if site.name not in self.sampled:
                return choose(site.name, site.fn)
            factor: Any = self.sampled[site.name]
            site.fn = factor()
            return given[site.name] if given and site.name in given else factor.value if draw else site.fn.mean

        guided = self.record("guide", batch, guide_value)
        features = self.auto.encode(batch)

        def value(site: Site) -> Tensor:
            if site.name in guided:
                result.posteriors[site.name] = guided[site.name].fn
                return guided[site.name].value
            if site.name in self.observed:  # a label, withheld from a new document
                return site.fn.sample()
            if site.name in self.summed:
                return chosen({**self.choices(local=True)[0], **(given or {})}, site, batch)
            result.posteriors[site.name] = self.auto.posterior(site, result.sites, batch, features)
            return choose(site.name, result.posteriors[site.name])

        self.record("model", batch, value, result.sites)
        return result

    def sample(self, batch: Batch, given: Mapping[str, Tensor] | None = None) -> Pass:
        """A draw of every site that is not `given`, also of those that `run` integrates analytically."""
        given = given or {}
        run = self.run(batch, given={name: value for name, value in given.items() if name not in self._integrated})
        if self.summed:
            run = self._rerun(run, drawn(self.choices(local=True), self._summed_terms(run)[1]), self.auto.encode(batch))
        integrated = {name: q for name, q in run.posteriors.items() if self._stands_in(q)}
        values = {name: given[name] if name in given else q.sample() for name, q in integrated.items()}
        return Pass(self.replay(batch, run.values | values), run.posteriors, batch) if values else run

    def guide_sites(self, batch: Batch, given: Mapping[str, Tensor]) -> list[Site]:
        """The whole guide as a program of its own: the latent sites in the order of drawing, each with its distribution
        given the earlier values. A discrete site that is summed out gets its weight in the sum."""
        run = self.run(batch, given=given)
        posteriors = dict(run.posteriors)
        if self.summed:
            log_weights, options = self._summed_terms(run)[1].T, self.choices(local=True)
            for name in self.summed:
                posteriors[name] = Listed(torch.stack([each[name] for each in options]), log_weights, run.sites[name])
        for name, q in run.posteriors.items():
            if isinstance(q, ChoiceFactor):
                posteriors[name] = Listed(q.values, q.log_weights, run.sites[name])
        order = dict.fromkeys(name for name in (*self._guided, *run.sites) if name in posteriors)
        return [replace(run.sites[name], fn=posteriors[name]) for name in order]

    def _rerun(self, run: Pass, choice: Choice, features: Tensor | None) -> Pass:
        """With these discrete values. The documents' automatic guides are asked again, since they read the priors."""
        result = Pass(posteriors=dict(run.posteriors), batch=run.batch)

        def value(site: Site) -> Tensor:
            if site.name in choice:
                return chosen(choice, site, run.batch)
            if not site.local or site.name in self._guided or site.name not in run.posteriors:
                return run.sites[site.name].value
            result.posteriors[site.name] = self.auto.posterior(site, result.sites, run.batch, features)
            return self._draw(result.posteriors[site.name])

        self.record("model", run.batch, value, result.sites)
        return result

    @torch.no_grad()
    def is_finite(self) -> bool:
        """Whether the present parameters give finite values. Finite steps can still lead to an overflow."""
        self.eval()
        values = self.run(self.example_batch(), draw=False).values.values()
        return all(value.isfinite().all() for value in values if isinstance(value, Tensor))

    def terms(self, run: Pass) -> dict[str, Tensor]:
        """The bound by site, for the whole corpus: log likelihoods, and minus KL divergences."""
        terms = self._terms(run)
        for name, factor in run.posteriors.items():
            if isinstance(factor, ChoiceFactor):
                with torch.no_grad():
                    features = self.auto.encode(run.batch)
                    others = (self._terms(self._rerun(run, {name: value}, features)) for value in factor.values)
                    totals = torch.stack([torch.stack(list(each.values())).sum() for each in others])
                terms[name] = terms[name] + factor.term(totals - totals[factor.place(run.sites[name].value)])
        return terms

    def _terms(self, run: Pass) -> dict[str, Tensor]:
        summed = self._summed_terms(run)[0] if self.summed else {}
        terms = {}
        for site in self.scored(run.sites):
            q = run.posteriors.get(site.name)
            if site.name in summed:
                terms[site.name] = summed[site.name].sum() * run.batch.num_docs / run.batch.size
            elif q is None or isinstance(q, ChoiceFactor):
                terms[site.name] = site.total(site.fn.log_prob(site.value))
            else:
                terms[site.name] = -site.total(self._divergence(site, q))
        return terms

    def _summed_terms(self, run: Pass) -> tuple[dict[str, Tensor], Tensor]:
        """The (B,) terms of the sites in the plate, and the log weights of the choices."""
        scorer, features = Scorer(), self.auto.encode(run.batch)

        def term(site: Site, q: Any) -> Tensor:
            if q is None:
                return scorer(site)
            if isinstance(unwrapped(q), MeanFieldDirichlet):
                return -self._divergence(site, q)
            return scorer(site) - q.log_prob(site.value)  # a KL in its place would not give a bound under the sum

        terms = []
        for choice in self.choices(local=True):
            other = self._rerun(run, choice, features)
            local = [site for site in self.scored(other.sites) if site.local]
            terms.append({s.name: by_document(s, term(s, other.posteriors.get(s.name)), run.batch) for s in local})
        return summed_out(terms, self.summed[0])

    def _stands_in(self, q: Any) -> bool:
        """Whether the program gets a fixed value in place of a draw."""
        inner = unwrapped(q)
        return isinstance(inner, MeanFieldDirichlet) or (self.collapsed and isinstance(inner, SettledGamma))

    def _draw(self, q: Any) -> Tensor:
        inner = unwrapped(q)
        if not self._stands_in(q):
            return q.rsample()
        if isinstance(inner, SettledGamma):
            return inner.stand_in
        if inner.factor is None:
            return inner.geometric_mean
        # The gradient at this leaf, times the leaf, is the expected counts that a natural step needs.
        return (inner.mean if self.collapsed else inner.geometric_mean).requires_grad_()

    def _checked_draw(self, site: Site) -> Tensor:
        if site.discrete:
            raise InputError(f"the guide samples the discrete site {site.name!r}: leave it out, and SVI enumerates it")
        if not site.fn.has_rsample:
            raise InputError(f"the guide's distribution for {site.name!r} has no reparameterised draws; SVI needs them")
        return self._draw(site.fn)

    def _divergence(self, site: Site, q: Any) -> Tensor:
        if (self.collapsed and _factor(q) is not None) or site.name in self.sampled:
            return unwrapped(q).collapsed_divergence(unwrapped(site.fn).concentration)
        prior = unwrapped(site.fn)
        if self.collapsed and isinstance(unwrapped(q), SettledGamma) and isinstance(prior, torch.distributions.Gamma):
            return unwrapped(q).divergence(prior).sum(-1)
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
        if not self.is_mixture or self.numbered:
            return None
        batch = self.example_batch()
        run = self.run(replace(batch, labels=None), draw=False)
        local = [name for name, site in run.sites.items() if site.local and not site.deterministic]
        if local != ["doc_topic", self.words] or not isinstance(run.posteriors.get("doc_topic"), MeanFieldDirichlet):
            return None
        alpha = run.sites["doc_topic"].fn.concentration
        return alpha[0] if len(unexpanded(alpha)) == 1 else None
