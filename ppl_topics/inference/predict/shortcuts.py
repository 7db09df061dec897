"""Programs in which a document's own sites only give it topic weights, Dirichlet or logistic-normal.

The form is detected by running the program. The documents' priors are then read from it, averaged over the draws of
the global sites, and handed to a compiled kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.distributions import Dirichlet, Gamma, MultivariateNormal, Normal
from torch.quasirandom import SobolEngine

from ppl_topics.compute.simd import padded_zeros
from ppl_topics.corpus.batch import Batch, SparseCounts
from ppl_topics.inference.predict import documents
from ppl_topics.inference.predict.batches import Draw
from ppl_topics.models.parts.likelihoods import Mixture, SparsePoisson
from ppl_topics.results.fold_in import in_parts
from ppl_topics.tracing.sites import Site, unwrapped
from ppl_topics.tracing.structure import unused

_STEPS = 20
_NODES = 64  # at which a softmax is averaged
_WORST_CONDITION = 1e4  # of a covariance; beyond it one logit at a time gets nowhere
_SAME: dict[str, Any] = {"atol": 1e-3, "rtol": 1e-3}


@dataclass(frozen=True)
class Words:
    """A batch's counts as the kernels take them, with the `table` of topics that their words index."""

    counts: SparseCounts
    table: np.ndarray
    threads: int

    def run(self, kernel: Callable[..., None], rest: Callable[[slice], tuple[Any, ...]]) -> None:
        counts = self.counts
        arrays = counts.values.numpy(), counts.words.numpy(), counts.offsets.numpy()
        matrix = sparse.csr_matrix(arrays, (counts.shape[0], len(self.table)))
        in_parts(matrix, lambda rows, *entries: kernel(*entries, self.table, *rest(rows)), self.threads)


class DirichletWeights:
    """Dirichlet weights; or gamma weights under a Poisson, which are Dirichlet once normalised if their rates agree."""

    def __init__(self, name: str) -> None:
        self.name = name

    def proportions(self, draws: list[Draw], batch: Batch, words: Words) -> tuple[Tensor, Tensor]:
        """The posterior means (B, K), and for which documents they hold (B,)."""
        alpha, valid = self._prior(draws, batch)
        size = len(draws[0].orders[0])
        counts = padded_zeros(batch.size, size)
        counts[:, :size] = 1
        words.run(documents.dirichlet_counts, lambda rows: (alpha[rows], _STEPS, counts[rows]))
        weights = torch.from_numpy(counts[:, :size].astype(np.float64) + alpha[:, :size])
        return weights / weights.sum(1, keepdim=True), valid

    def evidence(self, draw: Draw, batch: Batch, words: Words) -> Tensor:
        """(B,) log p(words) with the weights summed out, but for the scale of the table's rows."""
        alpha, out = self._prior([draw], batch)[0], np.empty(batch.size)
        words.run(documents.dirichlet_evidence, lambda rows: (alpha[rows], out[rows]))
        return torch.from_numpy(out)

    def _prior(self, draws: list[Draw], batch: Batch) -> tuple[np.ndarray, Tensor]:
        size, valid = len(draws[0].orders[0]), torch.ones(batch.size, dtype=torch.bool)
        alpha = padded_zeros(batch.size, size)
        for draw in draws:
            fn = unwrapped(draw.run(batch).sites[self.name].fn)
            alpha[:, :size] += fn.concentration.clamp(1e-10, 1e20).numpy()[:, draw.orders[0]] / len(draws)
            if isinstance(fn, Gamma):
                valid &= (fn.rate == fn.rate[:, :1]).all(1)
        return alpha, valid


class GaussianLogits:
    """Weights whose centred logarithms are affine in Gaussian sites, however the program writes that: centred or not,
    correlated, or with one logit held at zero. The documents' means may differ, but not their covariance."""

    def __init__(self, draws: list[Draw], dimensions: int) -> None:
        self._probe: Tensor = torch.randn(dimensions, generator=torch.Generator().manual_seed(0))
        noise = torch.cat([torch.zeros(1, dimensions), torch.eye(dimensions), self._probe[None]])
        batch = draws[0].example(len(noise), alike=True)
        logits = torch.stack([_logits(draw, batch, noise) for draw in draws])
        loadings, self._moves = logits[:, 1:-1] - logits[:, :1], logits[:, -1] - logits[:, 0]
        self.applies = torch.allclose(self._probe.double() @ loadings, self._moves, **_SAME)
        size, covariance = logits.shape[2], (loadings.mT @ loadings).mean(0)
        # A softmax ignores what all logits share. With the others' mean variance there, independent logits stay so.
        covariance = covariance + covariance.trace() / max(size - 1, 1) / size
        self.applies = self.applies and bool(torch.linalg.cond(covariance) < _WORST_CONDITION)
        if self.applies:
            self._precision, self._spreads = padded_zeros(size, size), covariance.diag().float().numpy()
            self._precision[:, :size] = covariance.inverse().numpy()
            nodes = torch.special.ndtri(SobolEngine(size, True, 0).draw(_NODES, dtype=torch.float64).clamp_min(1e-9))
            scales = covariance.diag().sqrt()
            self._nodes = (nodes @ torch.linalg.cholesky(covariance / scales / scales[:, None]).T).float()

    def proportions(self, draws: list[Draw], batch: Batch, words: Words) -> tuple[Tensor, Tensor]:
        """As `DirichletWeights.proportions`, under the draws that it was made with."""
        centres = torch.stack([_logits(draw, batch, 0 * self._probe[None]) for draw in draws])
        moved = _logits(draws[0], batch, self._probe[None]) - centres[0]
        means = centres.mean(0).float()
        variances = torch.empty_like(means)
        arrays = means.numpy(), variances.numpy()
        words.run(
            documents.gaussian_logits,
            lambda rows: (self._precision, self._spreads, _STEPS, *(each[rows] for each in arrays)),
        )
        scales = variances.sqrt()
        total: Any = sum(torch.addcmul(means, scales, node).softmax(1) for node in self._nodes)
        return total.double() / _NODES, torch.isclose(moved, self._moves[0], **_SAME).all(1)


def _logits(draw: Draw, batch: Batch, noise: Tensor) -> Tensor:
    """(B, K) centred log weights, with the Gaussian sites at these standard values, which are (B or 1, dimensions)."""
    taken = 0

    def value(site: Site) -> Tensor:
        nonlocal taken
        fn, shape = unwrapped(site.fn), site.fn.event_shape
        own = noise[:, taken : (taken := taken + shape.numel())].reshape(-1, *shape)
        if isinstance(fn, Normal):
            return fn.loc + fn.scale * own
        return fn.loc + torch.einsum("...ij,...j->...i", fn._unbroadcasted_scale_tril, own)

    logs = draw.run(batch, value).sites["doc_topic"].value.double().clamp_min(1e-300).log()[:, draw.orders[0]]
    return logs - logs.mean(1, keepdim=True)


def shortcut(draws: list[Draw]) -> DirichletWeights | GaussianLogits | None:
    """The one that the program's form allows."""
    program = draws[0].program
    with torch.enable_grad():
        # At random values, since at their typical ones all weights are alike.
        run = draws[0].run(draws[0].example(), lambda site: site.fn.sample().requires_grad_(not site.discrete))
        own, fn = [run.sites[name] for name in run.posteriors], run.sites[program.words].fn
        if not own or not isinstance(fn, Mixture) or len(draws[0].orders) > 1:
            return None
        skipped = {*run.posteriors, program.words}
        others = [site for site in program.scored(run.sites) if site.local and site.name not in skipped]
        uses = [fn.topics.sum(), *(site.fn.log_prob(site.value).sum() for site in others)]
        if not all(unused(site.value, uses) for site in own):
            return None
    weights, named = (each / each.sum(1, keepdim=True) for each in (fn.weights, run.sites["doc_topic"].value))
    if weights.shape != named.shape or not torch.allclose(weights, named.to(weights), atol=1e-6):
        return None
    discrete, poisson = program.choices(local=True) != [{}], isinstance(fn, SparsePoisson)
    if len(own) == 1 and own[0].value is fn.weights:
        conjugate = Gamma if poisson and not discrete else Dirichlet
        return DirichletWeights(own[0].name) if isinstance(unwrapped(own[0].fn), conjugate) else None
    if discrete or poisson or not all(isinstance(unwrapped(site.fn), Normal | MultivariateNormal) for site in own):
        return None
    found = GaussianLogits(draws, sum(site.fn.event_shape.numel() for site in own))
    return found if found.applies else None
