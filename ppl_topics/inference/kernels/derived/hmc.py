"""Hamiltonian Monte Carlo on continuous sites given the counts, for all documents at once or for the shared sites.

Given the counts, a site is much narrower than its posterior, so the spread of the draws would be the wrong metric.
The metric is measured instead: the gradient is probed one standard deviation away, and the scales are corrected until
it changes there by one. Like the step size, it is tuned during warm-up only.
"""

import math
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.inference.kernels.derived.terms import Move, State, Term, reading, total
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.models.parts.factors import base_constraint
from ppl_topics.tracing.recorded import RecordedSite
from ppl_topics.tracing.tape import Function, Node, Tape

_ACCEPTANCE, _MOST_STEPS = 0.75, 24
# A quarter turn of a standard normal takes π/2. Shared sites are wider than their metric says, and move rarely.
_LENGTH, _SHARED_LENGTH = 1.5, 1.8
_DENSE, _MOST_ROWS, _MOST_WORK = 24, 64, 3e7  # see `_layout`
_PROBES = 4


class Metric:
    """A square root of the inverse mass of part of a position (chains, rows·columns), dense within each column."""

    def __init__(self, place: slice, chains: int, rows: int) -> None:
        self.place, self.rows, self._chains = place, rows, chains
        self.root = np.tile(0.03 * np.eye(rows), (chains * (place.stop - place.start) // rows, 1, 1))

    def times(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        if self.rows == 1:
            return vector * self.root.reshape(self._chains, -1)
        return np.einsum(
            "cji,jc->ic" if transposed else "cij,jc->ic", self.root, vector.reshape(self.rows, -1)
        ).reshape(1, -1)

    def probe(self, number: int, rng: np.random.Generator) -> np.ndarray:
        """One row of every column, with random signs, which keep the columns' effects on each other apart."""
        vector = np.zeros((self.rows, len(self.root)))
        vector[number % self.rows] = 2 * rng.integers(2, size=len(self.root), dtype=np.int8) - 1
        return vector.reshape(self._chains, -1)

    def correct(self, changes: np.ndarray, gain: float) -> None:
        """From the probes' changes of the whitened gradient, whose outer products sum to the squared Hessian."""
        rounds = len(changes) // self.rows
        changes = (
            np.nan_to_num(changes[: rounds * self.rows], nan=1e3)
            .clip(-1e3, 1e3)
            .reshape(rounds * self.rows, self.rows, -1)
        )
        squares = np.einsum("pic,pjc->cij", changes, changes) / rounds
        sizes, axes = np.linalg.eigh(squares) if self.rows > 1 else (squares[:, 0], None)
        factors = sizes.clip(4.0**-4, 1e4)[:, None] ** (-gain / 4)
        root = (self.root if axes is None else self.root @ axes) * factors
        self.root = root / np.maximum(np.linalg.norm(root, axis=1, keepdims=True) / 1e3, 1)  # a flat direction


class Tuner:
    """One chain's metric and step sizes for one `HMC`."""

    def __init__(self, parts: list[tuple[slice, int]], chains: int) -> None:
        self.metrics = [Metric(place, chains, rows) for place, rows in parts]
        self.steps, self.updates = np.full(chains, parts[-1][0].stop ** -0.25), 0

    def times(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        parts = [metric.times(vector[:, metric.place], transposed) for metric in self.metrics]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def measure(self, gradient: Callable[[np.ndarray], Any], position: np.ndarray, rng: np.random.Generator) -> None:
        """At the start and then ever more rarely, but steadily for documents, whose counts keep changing."""
        count = self.updates
        if count & (count - 1) and (len(self.steps) == 1 or count % 8):
            return
        (here,) = gradient(position)
        for _ in range(1 if count else 3):
            probes = range(max(_PROBES, *(metric.rows for metric in self.metrics)))
            shifts = (self.times(np.hstack([metric.probe(i, rng) for metric in self.metrics])) for i in probes)
            changes = np.array([self.times(gradient(position + shift)[0] - here, True) for shift in shifts])
            for metric in self.metrics:
                metric.correct(changes[..., metric.place], 1 if count < 8 else 0.5)

    def observe(self, gain: np.ndarray) -> None:
        """From each chain's log acceptance ratio. In equilibrium 2 / (1 + exp|gain|) has the acceptance rate as its
        mean. A chain that is still catching up with the counts gains at any step, however much too long, so a large
        gain says nothing and leaves the step as it is."""
        acceptance = np.maximum(2 * expit(-np.abs(gain)), _ACCEPTANCE * (gain > 0))
        self.updates += 1
        self.steps = (self.steps * np.exp((acceptance - _ACCEPTANCE) / math.sqrt(1 + self.updates / 2))).clip(1e-6, 1.3)

    def saved(self) -> dict[str, Any]:
        return {"roots": [metric.root for metric in self.metrics], "steps": self.steps, "updates": self.updates}

    def restore(self, saved: dict[str, Any]) -> None:
        for metric, root in zip(self.metrics, saved["roots"], strict=True):
            metric.root = np.array(like(root, metric.root))
        self.steps, self.updates = np.array(like(saved["steps"], self.steps, 1e-6, 2)), like(saved["updates"], 0, 0)


class HMC(Move):
    """With several `chains`, each document's sites are accepted on their own.

    `carried` are Gaussian sites below these, whose standardised values are held in place of their values: the
    non-centred form (Yu and Meng 2011).
    """

    def __init__(
        self, tape: Tape, sites: list[RecordedSite], terms: list[Term], chains: int = 1, carried: Any = ()
    ) -> None:
        free = {site: tape.apply(lambda x, site=site: _unconstrained(site, x), site.value) for site in sites}
        sites, self._parts = _layout(free, chains)
        self._position = tape.apply(
            lambda *xs: torch.cat([x.reshape(chains, -1) for x in xs], 1), *(free[site] for site in sites)
        )
        volumes: list[Node] = []
        position, changes, first = tape.input(tape.trials[0][self._position]), {}, 0
        for site in sites:
            shape, last = free[site].shape, first + free[site].shape.numel() // chains
            part = tape.apply(
                lambda u, a=first, b=last, shape=shape: (u[:, a:b] if len(sites) > 1 else u).reshape(shape), position
            )
            changes[site.value], *volume = tape.apply(lambda u, site=site: _constrained(site, u), part)
            volumes, first = volumes + volume, last
        for site in carried:
            noise = tape.apply(lambda *xs, site=site: _standardised(site, *xs), site.value, *site.parameters)
            moved = tape.substituted(site.parameters, changes)
            changes[site.value] = tape.apply(lambda *xs, site=site: _scaled(site, *xs), noise, *moved)
        densities = [term.density for term in reading(terms, changes) if term.site not in {s.name for s in carried}]
        density = total(tape, [*tape.substituted(densities, changes), *volumes], chains)
        density, gradient = tape.gradients(density, [position])
        self._sites, self._values = list(changes), Function(list(changes.values()), position)
        self._gradient, self._both = Function([gradient], position), Function([gradient, density], position)

    def tuner(self) -> Tuner:
        return Tuner(self._parts, self._position.shape[0])

    @np.errstate(all="ignore")  # a trajectory that overflows is rejected
    def __call__(self, state: State) -> None:
        values, rng, tuner = state.values, state.rng, state.tuners[self]
        start, gradient, both = values.array(self._position), self._gradient.given(values), self._both.given(values)
        if state.tuning:
            tuner.measure(gradient, start, rng)
        # A step that is now and then much shorter gets the chain out of a narrow place.
        step = tuner.steps[:, None] * 1.2 * math.exp(-rng.exponential(0.25))
        count = min(math.ceil((_LENGTH if len(start) > 1 else _SHARED_LENGTH) / np.median(tuner.steps)), _MOST_STEPS)
        position, momentum, (slope, before) = start, rng.standard_normal(start.shape), both(start)
        before = before - np.square(momentum).sum(1) / 2
        for i in range(count):
            momentum += (step if i else step / 2) * tuner.times(slope, True)
            position = position + step * tuner.times(momentum)
            slope, *after = (gradient if i < count - 1 else both)(position)
        momentum += step / 2 * tuner.times(slope, True)
        gain = after[0] - np.square(momentum).sum(1) / 2 - before
        gain = np.where(np.isfinite(after[0]) & ~np.isnan(gain), gain, -np.inf)
        if state.tuning:
            tuner.observe(gain)
        if (accepted := rng.random(len(gain)) < np.exp(gain)).any():
            position = np.where(accepted[:, None], position, start)
            for site, value in zip(self._sites, self._values.given(values)(position), strict=True):
                values[site] = value


def _layout(free: dict[RecordedSite, Node], chains: int) -> tuple[list[RecordedSite], list[tuple[slice, int]]]:
    """The sites' order in a position, and its parts, each with the rows of its metric.

    A few shared values have a dense metric. Among many, sites whose last axes are equally long are stacked, and each
    column has one: it holds the correlations among a topic's coefficients, or among a word's periods.
    """

    def columns(site: RecordedSite) -> int:
        return 1 if size <= _DENSE else (1, *free[site].shape)[-1]

    if (size := sum(node.shape.numel() for node in free.values())) and chains > 1:
        return list(free), [(slice(0, size // chains), 1)]
    sites, parts, first = sorted(free, key=columns), [], 0
    for width, alike in groupby(sites, columns):
        rows = sum(free[site].shape.numel() for site in alike) // width
        parts.append(
            (slice(first, first + rows * width), rows if rows <= _MOST_ROWS and width * rows**3 <= _MOST_WORK else 1)
        )
        first += rows * width
    return sites, parts


def _unconstrained(site: RecordedSite, value: Tensor) -> Tensor:
    return value.log() if base_constraint(site.support) is constraints.simplex else biject_to(site.support).inv(value)


def _constrained(site: RecordedSite, free: Tensor) -> list[Tensor]:
    """The value, and the log determinant of the map if it has one. A simplex is a softmax, which treats all entries
    alike. Adding a number to them all changes nothing, so the chain is one on the simplex itself."""
    if (support := base_constraint(site.support)) is constraints.simplex:
        return [(log := free.log_softmax(-1)).exp(), log]
    if support is constraints.real:
        return [free]
    onto = biject_to(site.support)
    return [value := onto(free), onto.log_abs_det_jacobian(free, value)]


def _standardised(site: RecordedSite, value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    if site.family == "normal":
        return (value - loc) / scale
    rows = value - loc if scale.dim() == 2 else (value - loc)[..., None, :]
    return torch.linalg.solve_triangular(scale.mT, rows, upper=True, left=False).reshape(value.shape)


def _scaled(site: RecordedSite, noise: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    if site.family == "normal":
        return loc + scale * noise
    return loc + (noise @ scale.T if scale.dim() == 2 else (scale @ noise[..., None])[..., 0])
