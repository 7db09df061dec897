"""One checked run of a program: is it a topic model, and which of its sites are conjugate?"""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from ppl_topics.corpus.batch import Batch, SparseCounts
from ppl_topics.errors import InputError
from ppl_topics.inference.svi.sites import Site, centre, unwrapped
from ppl_topics.models.parts.likelihoods import Mixture, SparseMultinomial


@dataclass(frozen=True)
class Structure:
    sites: dict[str, Site]
    words: str  # the site that observes the counts
    topics: str | None  # a global Dirichlet site whose only use is as the topics of a mixture
    proportions: str | None  # a local Dirichlet site whose only use is as the weights of those topics


def typical_value(site: Site) -> Tensor:
    """A latent site's value in the checked run: a leaf, so that gradients show what depends on it."""
    if site.fn.support.is_discrete:
        raise InputError(f"SVI needs continuous latent sites, but {site.name!r} is discrete: sum it out in the model")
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
    _check_named_sites(sites, batch)
    if not isinstance(words.fn, Mixture):
        return Structure(sites, words.name, None, None)
    _check_simplex(f"the topics of site {words.name!r}", words.fn.topics)
    if isinstance(words.fn, SparseMultinomial):
        _check_simplex(f"the weights of site {words.name!r}", words.fn.weights)

    others = [site.fn.log_prob(_detached(site)).sum() for site in sites.values() if site is not words]
    topics = _conjugate(sites.values(), words.fn.topics, False, [*others, words.fn.weights.sum()])
    proportions = _conjugate(sites.values(), words.fn.weights, True, others)
    if not (topics and proportions and list(sites).index(topics) < list(sites).index(proportions)):
        proportions = None
    return Structure(sites, words.name, topics, proportions if isinstance(words.fn, SparseMultinomial) else None)


def _is_counts(value: Tensor | SparseCounts, counts: SparseCounts) -> bool:
    return value is counts or (isinstance(value, Tensor) and value.shape == counts.shape)


def _detached(site: Site) -> Tensor:
    return site.value.detach() if site.latent else site.value


def _conjugate(sites: Collection[Site], value: Tensor, local: bool, elsewhere: list[Tensor]) -> str | None:
    for site in sites:
        if site.value is value and site.latent and site.local == local:
            uses = [term for term in elsewhere if term.requires_grad]
            unused = not uses or torch.autograd.grad(uses, value, retain_graph=True, allow_unused=True)[0] is None
            if unused and isinstance(unwrapped(site.fn), torch.distributions.Dirichlet):
                return site.name
    return None


def _check_named_sites(sites: dict[str, Site], batch: Batch) -> None:
    for name in ("topic_word", "doc_topic"):
        if name not in sites:
            raise InputError(f"the model has no site {name!r}: name it with pyro.sample or pyro.deterministic")
    topics, weights = sites["topic_word"].value, sites["doc_topic"].value
    if topics.dim() != 2 or topics.shape[1] != batch.vocab_size:
        raise InputError(f"site 'topic_word' must have shape (topics, {batch.vocab_size}), not {tuple(topics.shape)}")
    if weights.shape != (batch.size, len(topics)):
        raise InputError(
            f"site 'doc_topic' must have shape (documents, topics) = ({batch.size}, {len(topics)}), "
            f"not {tuple(weights.shape)}: sample it inside `with batch.plate():`"
        )
    if sites["doc_topic"].latent and not sites["doc_topic"].local:
        raise InputError("site 'doc_topic' belongs inside `with batch.plate():`")
    if (weights < 0).any():
        raise InputError("site 'doc_topic' has negative values: name the weights after the softmax, not before")
    _check_simplex("site 'topic_word'", topics)


def _check_simplex(what: str, rows: Tensor) -> None:
    if (rows < 0).any() or ((rows.sum(-1) - 1).abs() > 1e-2).any():
        raise InputError(f"each row of {what} must be probabilities that sum to 1")
