"""Positive hyperparameters. Each is fixed by a number or a vector, or else learned: under a distribution that the user
gives, or under the model's own if it is left out."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from ppl_topics.errors import InputError, one_of, positive
from ppl_topics.models.base import TopicModel
from ppl_topics.models.parts.factors import NormalFactor, base_constraint

Hyperparameter = float | Sequence[float] | np.ndarray | Tensor | torch.distributions.Distribution | Mapping | None
WORDS = (-1,)  # the shape of one that may have a value for each word, which only a corpus settles
#: A saved prior is one of these names and its parameters, so a file cannot name anything else to run.
FAMILIES = (
    "Beta", "Chi2", "Dirichlet", "Exponential", "Gamma", "HalfCauchy", "HalfNormal", "InverseGamma", "LogNormal",
    "Pareto", "Uniform", "Weibull",
)  # fmt: skip


def concentration(name: str, value: float) -> float:
    """Engines work in float32, where products of concentrations outside this range lose their meaning."""
    if not 1e-6 <= positive(name, value) <= 1e6:
        raise InputError(f"{name} must lie between 1e-6 and 1e6, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class Prior:
    """`given` is plain data, as {"distribution": "Gamma", "concentration": 2, "rate": 10}, or else a Pyro
    distribution that is not of the `FAMILIES`."""

    given: Any

    @classmethod
    def gamma(cls, shape: float, rate: float) -> "Prior":
        return cls({"distribution": "Gamma", "concentration": shape, "rate": rate})

    @classmethod
    def exponential(cls, mean: float) -> "Prior":
        return cls({"distribution": "Exponential", "rate": 1 / mean})

    def over(self, shape: tuple[int, ...], like: Tensor, validate: bool | None = None) -> Any:
        """Independent copies that make up one event of this shape, on `like`'s device."""
        fn = self.given
        if isinstance(fn, Mapping):
            parameters = {name: _like(value, like) for name, value in fn.items() if name != "distribution"}
            fn = getattr(dist, fn["distribution"])(**parameters, validate_args=validate)
        shape = fn.shape() if shape == WORDS else shape
        return fn.expand(shape[: len(shape) - fn.event_dim]).to_event()


def _like(value: Any, like: Tensor) -> Tensor:
    return like.new_tensor(value) if np.ndim(value) else like.new_full((), value)  # which waits for no device


def checked(name: str, value: Any, shape: tuple[int, ...] = ()) -> Any:
    """None, a `Prior`, one number, or nested lists of this shape."""
    if value is None or isinstance(value, Prior):
        return value
    if isinstance(value, torch.distributions.Distribution | Mapping):
        return _checked_prior(name, value, shape)
    values = np.array(value.tolist() if isinstance(value, Tensor) else value, object)
    _check_shape(name, values.shape, shape)
    return np.vectorize(concentration)(name, values).tolist()


def _check_shape(name: str, found: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if found not in ((), shape) and not (shape == WORDS and len(found) == 1 and found[0]):
        others = (
            " or one for each word" if shape == WORDS else f" or {' × '.join(map(str, shape))} of them" * bool(shape)
        )
        raise InputError(f"{name} must be one number{others}, and has shape {tuple(found)}")


def _checked_prior(name: str, given: Any, shape: tuple[int, ...]) -> Prior:
    if not isinstance(given, Mapping):
        while isinstance(given, torch.distributions.Independent):
            given = given.base_dist
        family = type(given).__name__
        if family in FAMILIES and type(given) in (getattr(dist, family), getattr(torch.distributions, family, None)):
            names = [each for each in inspect.signature(type(given)).parameters if each != "validate_args"]
            given = {"distribution": family} | {each: getattr(given, each).tolist() for each in names}
        elif not isinstance(given, dist.Distribution):
            raise InputError(f"{name}'s prior must come from pyro.distributions, not torch's")
    if isinstance(given, Mapping):
        one_of(f"{name}'s distribution", given.get("distribution"), FAMILIES)
    try:
        fn = Prior(given).over(WORDS, torch.empty(0), validate=True)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name}'s prior is not valid: {' '.join(str(error).split())}") from error
    support = base_constraint(fn.support)
    lowest = 0 if support is constraints.simplex else getattr(support, "lower_bound", -1)
    if support.is_discrete or (torch.as_tensor(lowest) < 0).any():
        raise InputError(f"{name} is a positive number, so its prior must be one such as Gamma or LogNormal")
    _check_shape(name, tuple(fn.event_shape), shape)
    return Prior(given)


def is_learned(value: Any) -> bool:
    return value is None or isinstance(value, Prior)


def hyperparameter(name: str, value: Any, default: Prior, like: Tensor, shape: tuple[int, ...] = ()) -> Tensor:
    """The model's side: a `checked` value as a tensor on `like`'s device, sampled if it is learned."""
    if is_learned(value):
        return pyro.sample(name, (value or default).over(shape, like))
    return _like(value, like) if shape == WORDS else _like(value, like).expand(shape)


def over_words(name: str, value: Tensor, vocab_size: int) -> Tensor:
    if value.shape not in ((), (vocab_size,)):
        raise InputError(f"{name} has {len(value):,} values, and the vocabulary {vocab_size:,} words")
    return value.expand(vocab_size)


def guide_factor(value: Prior | None, default: Prior, start: float, shape: tuple[int, ...] = ()) -> NormalFactor:
    """The guide's side. Under the model's own prior it begins at `start`, and otherwise near the prior's median."""
    fn = (value or default).over(shape, torch.empty(0))
    if value is None:
        return NormalFactor(torch.full(fn.shape(), start), constraints.positive, fn.event_dim)
    onto = torch.distributions.biject_to(fn.support)
    return NormalFactor(onto(onto.inv(fn.sample((25,))).median(0).values), fn.support, fn.event_dim)


class Hyperparameterised(TopicModel):
    """A model that keeps `checked` hyperparameters as attributes, under their settings' names."""

    @property
    def standard_priors(self) -> bool:
        """The hand-written kernels take the model's own priors, and one η for all words."""
        values = vars(self)
        return not isinstance(values.get("eta"), list) and not any(isinstance(v, Prior) for v in values.values())

    def settings(self) -> dict[str, Any]:
        found = super().settings()
        for name, given in found.items():
            if isinstance(value := vars(self).get(name), Prior):
                found[name] = value.given
            elif isinstance(given, Tensor) and isinstance(value, list):
                found[name] = value
        return found
