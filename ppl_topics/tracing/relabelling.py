"""Sites that depend on how topics are numbered in some other way than by an axis with an entry for each."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from pyro import poutine
from pyro.distributions import Categorical
from torch.distributions import constraints

from ppl_topics.corpus.batch import DOCUMENTS, Batch
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.factors import base_constraint, is_real
from ppl_topics.tracing.axes import FAULTS, Axes, sample_sites, widened

#: "number": its values are topics. "cholesky": a factor of a matrix over topics. "first" and "last": K − 1 contrasts
#: with that topic, along the axis that follows. "unknown": its size follows K, and it cannot be relabelled.
Rule = tuple[Literal["number", "cholesky", "first", "last", "unknown"], int]
_FACTORS = constraints.corr_cholesky, constraints.lower_cholesky


def site_rules(model: TopicModel, shape: Shape, axes: Axes) -> dict[str, Rule]:
    """For the bottom layer's topics. As in `site_axes`, a wider model tells what follows K from what does not."""
    batch = shape.example_batch(1)
    built, sites = sample_sites(model, shape, batch)
    wider = widened(model, shape, batch)
    size, rules, contrasts = sites["doc_topic"]["value"].shape[-1], dict[str, Rule](), {}
    for name, site in sites.items():
        if name not in axes or (site["is_observed"] and not site["infer"].get("_deterministic")):
            continue
        other, sizes = wider and wider[1].get(name), site["value"].shape
        grown = other["value"].shape if other else [n + (n == size - 1) for n in sizes]
        odd = [
            axis
            for axis, (label, *pair) in enumerate(zip(axes[name], sizes, grown, strict=False))
            if label.startswith(f"{name}_dim_") and pair[0] != pair[1]
        ]
        if odd:
            rules[name] = "unknown", 0
            if len(odd) == 1 and sizes[odd[0]] == size - 1:
                contrasts[name] = odd[0] - len(sizes)
        elif _choices(site) == size and (not other or _choices(other) != size):
            rules[name] = "number", 0
        elif axes[name][-2:] == ("topic", "topic") and base_constraint(site["fn"].support) in _FACTORS:
            rules[name] = "cholesky", 0
    for each in _with_covariates(batch) if contrasts else ():
        for reference in ("last", "first"):
            with suppress(*FAULTS), isolated(0, 1), torch.no_grad():
                if found := _confirmed(built, each, axes, {n: (reference, a) for n, a in contrasts.items()}, rules):
                    return rules | found
    return rules


def renumbered(value: np.ndarray, rule: Rule, order: np.ndarray) -> np.ndarray:
    """The site's value once topic `order[k]` is called k. Axes over topics are in that order already."""
    kind, axis = rule
    if kind == "number":
        return np.argsort(order)[value.astype(np.intp)].astype(value.dtype)
    if kind == "cholesky":  # L·Lᵀ = Rᵀ·R if Lᵀ = Q·R
        upper = np.linalg.qr(value.swapaxes(-1, -2), "r")
        return (upper * np.copysign(1, np.diagonal(upper, 0, -2, -1))[..., None]).swapaxes(-1, -2).astype(value.dtype)
    if kind == "unknown":
        return value
    place = 0 if kind == "first" else len(order) - 1
    full = np.take(np.insert(value, place, 0, axis), order, axis)
    return np.delete(full - np.take(full, [place], axis), place, axis)


def _choices(site: dict[str, Any]) -> int | None:
    distribution = site["fn"]
    while hasattr(distribution, "base_dist"):
        distribution = distribution.base_dist
    return distribution.param_shape[-1] if isinstance(distribution, Categorical) else None


def _with_covariates(batch: Batch) -> list[Batch]:
    """A coefficient shows what it does only where its covariate is not zero."""
    if batch.covariates is None:
        return [batch]
    return [replace(batch, covariates=batch.covariates + (batch.covariates == 0)), batch]


def _confirmed(model: TopicModel, batch: Batch, axes: Axes, guesses: Any, rules: dict[str, Rule]) -> dict[str, Rule]:
    """Those of the guesses that the program bears out: with the shared sites relabelled, the typical document's
    proportions are the same ones in the new order. A site that has no part in them, such as a scale, shows nothing."""
    sites = _typical(model, batch, {})
    shared = {name: site["value"] for name, site in sites.items() if not site["is_observed"] and not _local(site)}
    real = [n for n in guesses if n in shared and is_real(sites[n]["fn"].support)]
    shared |= {name: 0.3 * torch.randn_like(shared[name]) for name in real}

    def values(given: dict[str, Any]) -> dict[str, np.ndarray]:
        found = _typical(model, batch, shared | given)
        return {name: found[name]["value"].numpy() for name in {*shared, *guesses, "doc_topic"}}

    before = values({})
    order = np.roll(np.arange(before["doc_topic"].shape[-1]), 1)
    acting = [n for n in real if not np.allclose(values({n: -shared[n]})["doc_topic"], before["doc_topic"], 1e-5, 0)]

    def moved(name: str, rule: Rule | None) -> np.ndarray:
        value = before[name]
        for axis in np.flatnonzero(np.array(axes[name]) == "topic") if axes[name] else ():
            value = np.take(value, order, axis)
        return value if rule is None else renumbered(value, rule, order)

    after = values({n: torch.tensor(moved(n, guesses[n] if n in acting else rules.get(n))) for n in shared})
    if not acting or not np.allclose(after["doc_topic"], moved("doc_topic", None), 1e-3, 1e-6):
        return {}
    return {
        name: rule
        for name, rule in guesses.items()
        if before[name].any() and np.allclose(after[name], moved(name, rule), 1e-3, 1e-5)
    }


def _local(site: dict[str, Any]) -> bool:
    return any(frame.name == DOCUMENTS for frame in site["cond_indep_stack"])


class _Centred(poutine.messenger.Messenger):
    def _pyro_sample(self, msg: Any) -> None:
        if msg["value"] is None and _local(msg):
            msg["value"] = msg["fn"].mean


def _typical(model: TopicModel, batch: Batch, shared: dict[str, Any]) -> Any:
    """The sites, with each of a document's own at its mean."""
    with poutine.trace() as tracer, _Centred(), poutine.condition(data=shared):
        model.call("model", batch)
    return {
        n: s for n, s in tracer.trace.nodes.items() if s["type"] == "sample" and not poutine.util.site_is_subsample(s)
    }
