"""A program on a whole corpus, recorded as a graph whose inputs are its latent sites."""

from dataclasses import dataclass
from typing import Any

import pyro.distributions
import torch
from pyro.distributions.util import scale_and_mask
from torch import Tensor, distributions
from torch.distributions import biject_to, constraints
from torch.overrides import TorchFunctionMode

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.models.parts.factors import base_constraint
from ppl_topics.models.parts.likelihoods import Mixture
from ppl_topics.tracing.enumeration import entry_values
from ppl_topics.tracing.program import Program
from ppl_topics.tracing.sites import Site, unwrapped
from ppl_topics.tracing.structure import recording, typical_value
from ppl_topics.tracing.tape import Node, Recording, Tape, Values, ancestry, aten

_TRIALS = 3
#: The parameters that are recorded of the families whose form a sampler can use.
_FAMILIES: dict[str, tuple[str, tuple[str, ...]]] = {
    "dirichlet": ("Dirichlet", ("concentration",)),
    "gamma": ("Gamma", ("concentration", "rate")),
    "exponential": ("Exponential", ("rate",)),
    "categorical": ("Categorical", ("probs",)),
    "one-hot": ("OneHotCategorical", ("probs",)),
    "normal": ("Normal", ("loc", "scale")),
    "multivariate normal": ("MultivariateNormal", ("loc", "_unbroadcasted_scale_tril")),
}
_LEAVING = {"__bool__", "__float__", "__index__", "__int__", "__array__", "item", "numpy", "tolist"}


@dataclass(frozen=True, eq=False)
class RecordedSite:
    name: str
    value: Node  # an input, if the site is latent
    density: Node  # its log density, entry by entry of its plates
    latent: bool
    local: bool
    family: str | None  # a key of `_FAMILIES`
    parameters: tuple[Node, ...]
    support: Any
    choices: Tensor | None  # (M, *one draw's shape) all the values of a discrete site


class Recorded:
    """Construct it under `in_double`. It refuses a program whose arithmetic is not the same at all values."""

    def __init__(self, program: Program, batch: Batch) -> None:
        self.program, self.batch = program, batch
        self._inputs: dict[str, Node] = {}
        self.initial, recorder = Values(), Recording()

        def typical(site: Site) -> Tensor:
            recorder.paused = True
            value = typical_value(site, "Gibbs").detach()
            recorder.paused = False
            self._inputs[site.name] = node = Node(None, (), {}, value)
            self.initial[node] = value
            return recorder.track(value, node)

        with torch.enable_grad(), recorder, recording(program.model, batch) as sites:
            with _StayingInTorch(recorder, self._inputs):
                program.record("model", batch, typical, sites)
            self.likelihood: Mixture = _mixture(sites[program.words])
            self.sites = {
                name: _recorded(site, recorder)
                for name, site in sites.items()
                if not site.deterministic and name != program.words
            }
        self.parts = {name: recorder.node(part) for name, part in _parts(self.likelihood).items()}
        self._as_written = dict(self.parts)
        self._regroup()
        self.weights, self.topics = self.parts["weights"], self.parts["topics"]
        self.groups, self.concentration = self.parts.get("groups"), self.parts.get("concentration")
        #: The deterministic sites, and which of them have a row for each document.
        self.computed = {name: recorder.node(site.value) for name, site in sites.items() if site.deterministic}
        self.local = {name for name, site in sites.items() if site.local} - {program.words} | {"doc_topic"}
        self._data = {name for name in ("lengths", "labels") if recorder.has_read(getattr(batch, name))}
        self._refuse_parameters()
        self.tape = Tape([self._trial() for _ in range(_TRIALS)])
        self._check_replay(self.tape.trials[0])

    @property
    def latent(self) -> list[RecordedSite]:
        return [site for site in self.sites.values() if site.latent]

    def holds_for(self, batch: Batch) -> bool:
        """Whether the same documents with these other words would give the same graph."""
        return all(torch.equal(getattr(batch, name), getattr(self.batch, name)) for name in self._data)

    def _regroup(self) -> None:
        """`topics[period]`, a copy for each document, is the same as `topics` with the periods as `groups`."""
        topics, groups = self.parts["topics"], self.parts.get("groups")
        if groups and topics.kind is aten.index and len(topics.args[0].shape) == 3 and len(topics.args[1].args) == 1:
            (index,), count = topics.args[1].args, topics.args[0].shape[0]
            if index.dtype == torch.int64:
                index = Node(aten.remainder.Scalar, (index, count), {}, index)
                self.parts |= {
                    "topics": topics.args[0],
                    "groups": Node(aten.index_select.default, (index, 0, groups), {}, groups),
                }

    def _refuse_parameters(self) -> None:
        used = {self.program.words: [*self.parts.values()]} | {n: [s.density] for n, s in self.sites.items()}
        for name, nodes in used.items():
            if any(node.constant is not None and node.constant.requires_grad for node in ancestry(nodes)):
                raise InputError(f"site {name!r} reads parameters that have no prior; draw them with pyro.sample")

    def _trial(self) -> Values:
        return Values({site.value: random_value(site) for site in self.latent})

    @torch.no_grad()
    def _check_replay(self, trial: Values) -> None:
        def value(site: Site) -> Tensor:
            if site.name not in self._inputs:
                raise InputError(f"site {site.name!r} is drawn only at some values of the others")
            return trial[self._inputs[site.name]].clone()

        with recording(self.program.model, self.batch) as sites:
            self.program.record("model", self.batch, value, sites)
        words = self.program.words
        pairs = [(words, self._as_written[name], part) for name, part in _parts(sites[words].fn).items()]
        pairs += [(name, site.density, _density(sites[name])) for name, site in self.sites.items()]
        pairs += [(name, node, sites[name].value) for name, node in self.computed.items()]
        for name, node, true in pairs:
            if not (node.shape == true.shape and trial[node].allclose(true, 1e-7, 1e-9, equal_nan=True)):
                raise InputError(
                    f"site {name!r} is not one fixed function of the sites before it; the program may draw random "
                    "numbers outside pyro.sample, index by a single sampled number, or change a tensor in place"
                )


def random_value(site: RecordedSite) -> Tensor:
    """Anywhere in the support, whatever the prior favours."""
    shape = site.value.shape
    if site.choices is not None:
        return site.choices[torch.randint(len(site.choices), shape[: len(shape) - site.choices.dim() + 1])]
    if base_constraint(site.support) is constraints.simplex:
        return torch.rand(shape).mul(2).softmax(-1)
    onto = biject_to(site.support)
    return onto(torch.rand(onto.inverse_shape(shape)) * 2 - 1)


def _mixture(site: Site) -> Mixture:
    if not isinstance(site.fn, Mixture) or not type(site.fn).log_prob.__module__.startswith("ppl_topics."):
        raise InputError(
            f"site {site.name!r} is a {type(site.fn).__name__}, and tokens can be given topics only in a mixture: "
            "a SparseMultinomial, SparsePoisson or BurstyMultinomial"
        )
    if not _plain(site):
        raise InputError(f"site {site.name!r} is scaled or masked, so its counts are not tokens")
    return site.fn


def _parts(fn: Mixture) -> dict[str, Tensor]:
    parts = {name: getattr(fn, name, None) for name in ("weights", "topics", "groups", "concentration")}
    return {name: part for name, part in parts.items() if part is not None}


def _plain(site: Site) -> bool:
    return not torch.is_tensor(site.scale) and site.scale == 1 and (site.mask is None or site.mask is True)


def _density(site: Site) -> Tensor:
    return scale_and_mask(site.fn.log_prob(site.value), site.scale, site.mask)


def _recorded(site: Site, recorder: Recording) -> RecordedSite:
    base, support = unwrapped(site.fn), site.fn.support if site.latent else constraints.real
    libraries = distributions, pyro.distributions
    forms = (
        name for name, (kind, _) in _FAMILIES.items() if any(type(base) is getattr(home, kind) for home in libraries)
    )
    family = next(forms, None) if _plain(site) else None
    parameters = [getattr(base, name) for name in _FAMILIES[family][1]] if family else []
    if family == "exponential":
        family, parameters = "gamma", [torch.ones_like(parameters[0]), *parameters]
    choices = entry_values(site) if site.discrete else None
    if site.latent and recorder.follows([choices, *vars(base_constraint(support)).values()]):
        raise InputError(f"the range of site {site.name!r} depends on another site; draw a share of that range instead")
    nodes = recorder.node(site.value), recorder.node(_density(site))
    return RecordedSite(
        site.name, *nodes, site.latent, site.local, family, tuple(map(recorder.node, parameters)), support, choices
    )


class _StayingInTorch(TorchFunctionMode):
    """A sampled value that became a Python number, as in an `if`, would be recorded as a constant."""

    def __init__(self, recorder: Recording, inputs: dict[str, Node]) -> None:
        super().__init__()
        self._recorder, self._inputs = recorder, inputs

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _LEAVING and not self._recorder.paused and self._recorder.follows(args[0]):
            read = self._recorder.node(args[0]).inputs
            name = next(name for name, node in self._inputs.items() if node in read)
            raise InputError(
                f"the value of site {name!r} is read outside torch, as by `if` or .item(); use torch.where"
            )
        return func(*args, **kwargs or {})
