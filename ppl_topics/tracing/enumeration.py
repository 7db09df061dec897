"""Summing discrete sites out, by running the program once for each of their joint values.

Documents are independent given the global sites, so one run tries the same value in all of them. The program sees
ordinary shapes, and need not be written to broadcast as Pyro's parallel enumeration asks.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.models.parts.likelihoods import TINY, SparseMultinomial
from ppl_topics.models.parts.sparse import embed
from ppl_topics.tracing.sites import Site

Choice = dict[str, Tensor]  # a value of each discrete site; of a site in the plate, one document's
MOST_IN_PLATE, MOST_SHARED = 1024, 64  # joint values


def entry_values(site: Site) -> Tensor:
    """(M, ...) all the values of one entry of a discrete site."""
    fn = site.fn
    while not fn.has_enumerate_support and hasattr(fn, "base_dist"):  # `to_event` and `mask`
        fn = fn.base_dist
    try:
        return fn.enumerate_support(expand=False).reshape(-1, *fn.event_shape)
    except NotImplementedError:
        raise InputError(f"site {site.name!r} is discrete, and its values cannot be listed") from None


def values_of(site: Site) -> Tensor:
    """(C, ...) all the values that a discrete site can take, in one document if it is in the plate."""
    support, shape = entry_values(site), site.fn.shape()[int(site.local) :]
    cells = shape.numel() // support[0].numel()
    _check_count([site], len(support) ** min(cells, 64))
    picks = torch.tensor(list(itertools.product(range(len(support)), repeat=cells)), device=support.device)
    return support[picks].reshape(len(picks), *shape)


def choices(sites: Iterable[Site], local: bool) -> list[Choice]:
    """The joint values of the discrete sites in the plate, or of those outside it. With none, one empty choice."""
    discrete = [site for site in sites if site.discrete and site.local == local]
    values = {site.name: values_of(site) for site in discrete}
    _check_count(discrete, math.prod(map(len, values.values())))
    return [dict(zip(values, joint, strict=True)) for joint in itertools.product(*values.values())]


def _check_count(sites: list[Site], count: int) -> None:
    if sites and count > (most := MOST_IN_PLATE if sites[0].local else MOST_SHARED):
        names = " with ".join(repr(site.name) for site in sites)
        raise InputError(f"site {names} is discrete, with more than the {most:,} joint values that can be summed out")


def chosen(choice: Mapping[str, Tensor], site: Site, batch: Batch) -> Tensor:
    return choice[site.name].to(batch.device).expand(site.fn.shape())


def drawn(options: list[Choice], log_weights: Tensor) -> Choice:
    """One of the options for each column of `log_weights`, which is (C,) or (C, B)."""
    picks = torch.distributions.Categorical(logits=log_weights.movedim(0, -1)).sample()
    return {name: torch.stack([each[name] for each in options]).to(picks.device)[picks] for name in options[0]}


def by_document(site: Site, log_density: Tensor, batch: Batch) -> Tensor:
    """(B,) with the site's own mask and scale, but not the plate's."""
    return scale_and_mask(log_density, site.scale * batch.size / batch.num_docs, site.mask)


class Scorer:
    """Log densities of sites over many runs on one batch. If a choice picks one topic for each document, as in a
    mixture of unigrams, one product scores the words under all K of them."""

    def __init__(self) -> None:
        self._topics: Tensor | None = None
        self._table: Any = None

    def __call__(self, site: Site) -> Tensor:
        fn, counts = site.fn, site.value
        plain = isinstance(fn, SparseMultinomial) and fn.groups is None and not isinstance(counts, Tensor)
        if not plain or counts.small or fn.weights.requires_grad or not (fn.weights.amax(1) == 1).all():
            return fn.log_prob(counts)
        if fn.topics is not self._topics:
            total, each = counts.sum_by_document(counts.values), counts.sum_by_document((counts.values + 1).lgamma())
            orders = ((total + 1).lgamma() - each)[:, None]
            self._topics, self._table = fn.topics, orders + embed(counts, counts.values, (fn.topics.T + TINY).log())
        return (self._table * fn.weights).sum(1)

    def documents(self, sites: Iterable[Site], batch: Batch) -> Any:
        """(B,) the joint log density of those of these sites that are in the plate."""
        return sum(by_document(site, self(site), batch) for site in sites if site.local and not site.deterministic)
