"""Running a program once and keeping its sites."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor, nn
from torch.distributions import constraints, transform_to

from ppl_topics.corpus.batch import DOCUMENTS, SparseCounts
from ppl_topics.models.parts.likelihoods import CountDistribution


@dataclass
class Site:
    name: str
    fn: Any
    value: Any
    observed: bool
    deterministic: bool
    local: bool  # inside the document plate
    scale: Any
    mask: Any
    plates: tuple[Any, ...] = ()  # Pyro's frames

    @property
    def latent(self) -> bool:
        return not self.observed

    @property
    def discrete(self) -> bool:
        """Whether it is latent and discrete."""
        return self.latent and self.fn.support.is_discrete

    def total(self, log_density: Tensor) -> Tensor:
        """The sum over the site's plates, scaled up to the whole corpus."""
        return scale_and_mask(log_density, 1.0, self.mask).sum() * self.scale


def unwrapped(fn: Any) -> Any:
    """A distribution without its `to_event`."""
    while isinstance(fn, torch.distributions.Independent):
        fn = fn.base_dist
    return fn


def centre(fn: Any) -> Tensor:
    """The mean; for a transformed distribution that has none, the image of its base's."""
    try:
        return fn.mean
    except NotImplementedError:
        fn = unwrapped(fn)
        if not isinstance(fn, torch.distributions.TransformedDistribution):
            raise
        return torch.distributions.ComposeTransform(fn.transforms)(centre(fn.base_dist))


class ParameterStore(nn.Module):
    """A fit's own home for the parameters that its program makes with `pyro.param`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.unconstrained = nn.ParameterList()
        self._owned = set(model.parameters())  # a PyroModule announces its own parameters in the same way
        self._entries: dict[str, tuple[int, constraints.Constraint]] = {}

    def fetch(self, name: str, initial: Any, constraint: constraints.Constraint) -> Tensor | None:
        if name not in self._entries:
            if initial is None or (isinstance(initial, nn.Parameter) and initial in self._owned):
                return initial
            initial = initial() if callable(initial) else initial
            if not (isinstance(initial, nn.Parameter) and constraint is constraints.real):  # not from `pyro.module`
                initial = nn.Parameter(transform_to(constraint).inv(initial).detach().clone().contiguous())
            self._entries[name] = len(self.unconstrained), constraint
            self.unconstrained.append(initial)
        index, constraint = self._entries[name]
        return transform_to(constraint)(self.unconstrained[index])


class Recorder(Messenger):
    """Keeps each site, and lets `choose` give every latent one its value. It is a leaner `poutine.trace`."""

    def __init__(self, choose: Callable[[Site], Any], store: ParameterStore, sites: dict[str, Site]) -> None:
        super().__init__()
        self._choose, self._store, self.sites = choose, store, sites

    def _pyro_param(self, message: dict[str, Any]) -> None:
        message["stop"] = True
        initial = message["args"][1] if len(message["args"]) > 1 else None
        value = self._store.fetch(message["name"], initial, message["kwargs"].get("constraint", constraints.real))
        if value is not None:
            message["value"], message["done"] = value, True

    def _pyro_sample(self, message: dict[str, Any]) -> None:
        message["stop"] = True  # handlers that the caller has open do not see the fit's sites
        if site_is_subsample(message):
            return
        name, fn, value = message["name"], message["fn"], message["value"]
        if name in self.sites:
            raise ValueError(f"two sites are called {name!r}")
        if isinstance(value, SparseCounts) and not isinstance(fn, CountDistribution):
            value = value.to_dense()
        local = any(frame.name == DOCUMENTS for frame in message["cond_indep_stack"])
        deterministic = bool(message["infer"].get("_deterministic"))
        site = Site(name, fn, value, message["is_observed"], deterministic, local, message["scale"], message["mask"])
        site.plates = tuple(frame for frame in message["cond_indep_stack"] if frame.dim is not None)
        if site.latent:
            site.value = self._choose(site)
        message["value"], message["done"] = site.value, True
        self.sites[name] = site
