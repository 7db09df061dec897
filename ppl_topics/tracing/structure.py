"""One checked run of a program: is it a topic model, and which of its sites are conjugate?"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import transform_to

from ppl_topics.corpus.batch import Batch, SparseCounts
from ppl_topics.errors import InputError
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.checking import check_mixture, check_named_sites, explained
from ppl_topics.models.parts.bursty import BurstyMultinomial
from ppl_topics.models.parts.likelihoods import CountDistribution, Mixture, SparseMultinomial
from ppl_topics.tracing.enumeration import values_of
from ppl_topics.tracing.sites import Site, centre, unwrapped


@dataclass(frozen=True)
class Structure:
    sites: dict[str, Site]
    words: str  # the site that observes the counts
    conjugate: list[str]  # the global Dirichlet sites whose only use is as rows of a mixture's topics
    topics: str | None  # that one of them which is all of those topics
    proportions: str | None  # a local Dirichlet site whose only use is as the weights of those topics
    #: The global Dirichlet sites that `conjugate` ones are drawn around, in one step or several, and that is all.
    around: tuple[str, ...] = ()


def checking_size(model: TopicModel, shape: Shape) -> int:
    """A batch size that is no other size of the model, so that a wrong shape cannot pass by chance."""
    taken = {
        shape.vocab_size,
        shape.num_covariates,
        shape.num_docs,
        *np.ravel(getattr(model, "num_topics", ())).tolist(),
    }
    return next(size for size in itertools.count(3) if size not in taken)


@contextmanager
def recording(model: TopicModel, batch: Batch) -> Iterator[dict[str, Site]]:
    """A dict to record sites in, with which a failure is explained."""
    sites: dict[str, Site] = {}
    with explained(model, batch, lambda: {name: site.value for name, site in sites.items()}):
        yield sites


def typical_value(site: Site, engine: str = "SVI") -> Tensor:
    """A latent site's value in the checked run: a leaf, so that gradients show what depends on it."""
    if isinstance(site.fn, CountDistribution | torch.distributions.Multinomial) and site.local:
        raise InputError(f"site {site.name!r} draws counts and observes nothing: give it obs=batch.counts")
    if site.fn.support.is_discrete:
        if engine != "Gibbs":  # the others sum it out
            values_of(site)
        return site.fn.sample()
    try:
        value = centre(site.fn)
    except NotImplementedError:
        value = None
    if value is None or not value.isfinite().all():  # heavy tails
        value = site.fn.sample((9,)).median(0).values
    return value.detach().clone().requires_grad_()


def examine(sites: dict[str, Site], batch: Batch) -> Structure:
    assert batch.counts is not None
    observing = [site for site in sites.values() if site.observed and not site.deterministic]
    observing.sort(key=lambda site: site.value is not batch.counts)  # another site may have the counts' shape
    words = next((site for site in observing if _is_counts(site.value, batch.counts)), None)
    if words is None:
        raise InputError("the model never observes the words: give one site obs=batch.counts")
    if not words.local:
        raise InputError(f"site {words.name!r} observes the words, so it belongs inside `with batch.plate():`")
    if words.fn.batch_shape + words.fn.event_shape != batch.counts.shape or len(words.fn.event_shape) != 1:
        raise InputError(
            f"site {words.name!r} must have batch shape (documents,) = ({batch.size},) and event shape (words,) = "
            f"({batch.vocab_size},), not {tuple(words.fn.batch_shape)} and {tuple(words.fn.event_shape)}"
        )
    _check_plates(sites, batch)
    check_named_sites({name: site.value for name, site in sites.items()}, batch)
    if sites["doc_topic"].latent and not sites["doc_topic"].local:
        raise InputError("site 'doc_topic' belongs inside `with batch.plate():`")
    if not isinstance(fn := words.fn, Mixture):
        return Structure(sites, words.name, [], None, None)
    check_mixture(words.name, fn)

    others = [site.fn.log_prob(_detached(site)).sum() for site in sites.values() if site is not words]
    dirichlets = [s for s in sites.values() if s.latent and isinstance(unwrapped(s.fn), torch.distributions.Dirichlet)]
    conjugate = [
        site.name
        for site in dirichlets
        if not site.local and _rows_of(fn.topics, site.value) and unused(site.value, [*others, fn.weights.sum()])
    ]
    topics = next((name for name in conjugate if sites[name].value is fn.topics), None)
    proportions = next(
        (s.name for s in dirichlets if s.local and s.value is fn.weights and unused(s.value, others)), None
    )
    ordered = topics and proportions and list(sites).index(topics) < list(sites).index(proportions)
    proportions = proportions if ordered and isinstance(fn, SparseMultinomial) and fn.groups is None else None
    around: list[str] = []
    for site in reversed(dirichlets) if conjugate else ():
        if site.name not in conjugate and not site.local and site.value.shape[-1] == batch.vocab_size:
            around += [site.name] * _is_centre(site.value, [*conjugate, *around], sites)
    return Structure(sites, words.name, conjugate, topics, proportions, tuple(around))


def _is_centre(value: Tensor, below: list[str], sites: dict[str, Site]) -> bool:
    """Whether only the concentrations of these Dirichlets read it, and those are sums of multiples of its rows."""
    rest = [site.fn.log_prob(_detached(site)).sum() for name, site in sites.items() if name not in below]
    total = torch.stack([unwrapped(sites[name].fn).concentration.sum() for name in below]).sum()
    if not unused(value, rest) or unused(value, [total]):
        return False
    (slope,) = torch.autograd.grad(total, value, create_graph=True)
    return unused(value, [slope.sum()]) and bool((slope > 0).all()) and slope.allclose(slope[..., :1])


def _is_counts(value: Tensor | SparseCounts, counts: SparseCounts) -> bool:
    return value is counts or (isinstance(value, Tensor) and value.shape == counts.shape)


def _detached(site: Site) -> Tensor:
    return site.value.detach() if site.latent else site.value


def unused(value: Tensor, terms: list[Tensor]) -> bool:
    """Whether none of these scalars depends on `value`."""
    uses = [term for term in terms if term.requires_grad]
    return not uses or torch.autograd.grad(uses, value, retain_graph=True, allow_unused=True)[0] is None


def _rows_of(topics: Tensor, value: Tensor) -> bool:
    """Whether `topics` use `value` only by copying its rows, as `torch.cat` and indexing do. Then if each row of
    `value` is moved by a marker of its own, each row of `topics` moves by one such marker or not at all."""
    if value is topics or not topics.requires_grad or value.shape[-1] != topics.shape[-1]:
        return value is topics
    rows, probe = value.reshape(-1, value.shape[-1]), torch.zeros_like(topics, requires_grad=True)
    sizes = torch.arange(2, len(rows) + 2).to(rows).log()  # so that no average of two markers is a third
    markers = sizes[:, None] * torch.linspace(1, 2, rows.shape[1]).to(rows)
    try:  # the derivative along the markers, as the gradient of a gradient
        (gradient,) = torch.autograd.grad(topics, value, probe, create_graph=True)
        moves = torch.autograd.grad(gradient, probe, markers.reshape(value.shape))[0].flatten(0, -2)
    except RuntimeError:  # the topics do not use it, or not in a way that copies
        return False
    moved = moves.any(1)
    found = torch.searchsorted(sizes, moves[moved, 0].contiguous()).clamp_max(len(rows) - 1)
    copied = torch.equal(moves[moved], markers[found]) and torch.equal(topics.flatten(0, -2)[moved], rows[found])
    return copied and bool(moved.any())


def nearby_value(site: Site) -> Tensor:
    """A value near the typical one. At that itself all rows are alike and all effects zero, which hides much."""
    value = typical_value(site, "Gibbs").detach()
    with suppress(NotImplementedError):  # a discrete site, or a support with no map onto it
        onto = transform_to(site.fn.support)
        return onto((free := onto.inv(value)) + 0.3 * torch.randn_like(free))
    return value


def is_named_mixture(fn: Any, sites: dict[str, Site], parameters: list[Tensor]) -> bool:
    """Whether a document's words are `doc_topic`'s mixture of `topic_word` and nothing else, from a run at
    `nearby_value`. A parameter that starts at zero may part them later, which its gradient shows."""
    if not isinstance(fn, Mixture) or fn.groups is not None or isinstance(fn, BurstyMultinomial):
        return False
    for used, named in ((fn.topics, sites["topic_word"].value), (fn.weights, sites["doc_topic"].value)):
        if used is named:
            continue
        if used.shape != named.shape:
            return False
        first, second = (each / each.sum(1, keepdim=True) for each in (used, named.to(used)))
        if not torch.allclose(first, second, rtol=1e-3, atol=1e-7):
            return False
        if (gap := ((first - second) * torch.randn_like(first)).sum()).requires_grad and parameters:
            gradients = torch.autograd.grad(gap, parameters, retain_graph=True, allow_unused=True)
            if any(gradient is not None and gradient.abs().max() > 1e-5 for gradient in gradients):
                return False
    return True


def _check_plates(sites: dict[str, Site], batch: Batch) -> None:
    for name, site in sites.items():
        if name == "topic_word" and site.local and (site.latent or site.value.dim() == 3):
            raise InputError("site 'topic_word' is shared by all documents: move it above `with batch.plate():`")
        if site.deterministic:
            continue
        if site.latent and site.value.dtype == torch.float64 != torch.get_default_dtype():
            raise InputError(f"site {name!r} is in float64, as tensors made from NumPy's arrays are; add .float()")
        if site.local and site.fn.batch_shape != (batch.size,):
            raise InputError(
                f"site {name!r} has batch shape {tuple(site.fn.batch_shape)} in a plate of {batch.size} documents: put "
                "the documents first, and declare the other dimensions with .to_event()"
            )
