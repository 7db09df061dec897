"""Moving a program's topics to a warm start, however they are parametrised."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.compute.adam import Adam
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.inference.starts.earlier import EarlierStart
from ppl_topics.inference.starts.knowledge import concept_topics
from ppl_topics.inference.starts.sampled import affordable, layered_topics, stacked_topics
from ppl_topics.inference.svi.following import follows_counts
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.parts.conjugate import DirichletFactor
from ppl_topics.models.parts.factors import SimplexFactor
from ppl_topics.models.sawtooth import Sawtooth

_FITTING_STEPS, _FITTING_RATES = 90, (0.05, 0.1, 0.1)
_NEAR = 0.5  # nats a layer


def samples_start(variational: Variational) -> bool:
    """Whether a sampler finds its first topics, with nothing but the documents to go by."""
    model = variational.model
    guided = isinstance(model, Sawtooth) and model.starts_from_concepts
    return _needs_sampler(variational) and not guided


def _needs_sampler(variational: Variational) -> bool:
    return variational.amortised or follows_counts(variational)


def warm_up(
    variational: Variational, start: WarmStart, rng: np.random.Generator, threads: int
) -> tuple[list[Any], dict[int, Tensor]]:
    """Gradients alone rarely leave the optimum in which topics repeat each other, so they start near a better one.
    Returns the start's `replicas`, and by layer the topics that are left for `fit_parameters`."""
    earlier = start.earlier if isinstance(start, EarlierStart) else None
    if earlier and earlier.tensors is not None:
        variational.load_state_dict(earlier.tensors)
        return [], {}
    model, batch = variational.model, variational.example_batch()
    with torch.no_grad():
        widths = [len(matrix) for matrix in model.factors(variational.run(batch, draw=False).values)]
    sample = affordable(start, rng) if samples_start(variational) and not earlier else start
    if earlier:
        topics = earlier.layers
    elif isinstance(model, Sawtooth) and model.starts_from_concepts:
        topics = model.arrange(model.found_topics or concept_topics(start, model.taxonomy, widths, rng, threads))
    elif follows_counts(variational):
        topics = model.arrange(stacked_topics(sample, widths, rng, threads))
    elif variational.amortised:
        topics = model.arrange(layered_topics(sample, widths, rng, threads, getattr(model, "background", 0)))
    else:  # natural gradients get from clusters to good topics as fast as the sampler would
        clusters = start.topic_counts(widths[0])
        topics = [0.05 + (clusters + clusters.mean(0) * rng.uniform(0.5, 1.5, clusters.shape)) / 2]
    start.stages += ["Gibbs"] * (_needs_sampler(variational) and not earlier)
    targets = [torch.tensor(layer, dtype=torch.get_default_dtype()) for layer in topics]
    with torch.no_grad():
        model.initialize(start, targets)
        variational.auto.initialize(start)
        dirichlets = [part for part in variational.modules() if isinstance(part, DirichletFactor | SimplexFactor)]
        values = variational.run(batch, draw=False).values
        matrices, unset = model.factors(values), {}
        for layer, (matrix, target) in enumerate(zip(matrices, targets, strict=False)):
            owners = [part for part in dirichlets if torch.equal(_over_groups(part().mean), matrix)]
            if owners:
                owners[0].start_at(target)
                if values["topic_word"].dim() == 3:  # the topics that the groups' vary around
                    for part in dirichlets:
                        if isinstance(part, SimplexFactor) and part.log_concentration.shape[-2:] == target.shape:
                            part.start_at(target)
            else:
                unset[layer] = target / target.sum()
    return sample.replicas, unset


def _over_groups(topics: Tensor) -> Tensor:
    return topics.mean(0) if topics.dim() == 3 else topics


def fit_parameters(variational: Variational, targets: dict[int, Tensor], device: torch.device) -> None:
    """Minimise the KL from the targets to topics that are functions of parameters. A model that has no `initialize`
    of its own begins far off, and gets further rounds of longer steps."""
    if not targets or not (parameters := variational.topic_parameters()):
        return
    batch, wanted = variational.example_batch(), [target.to(device) for target in targets.values()]
    for rate in _FITTING_RATES:
        adam = Adam(parameters, (0.8, 0.99))
        for step in range(_FITTING_STEPS):
            factors = variational.model.factors(variational.run(batch, draw=False).values)
            pairs = [(factors[layer], target) for layer, target in zip(targets, wanted, strict=True)]
            pairs = [(matrix, target) for matrix, target in pairs if matrix.requires_grad]
            slopes = [(matrix.detach() + 1e-30).reciprocal_().mul_(target).neg_() for matrix, target in pairs]
            if not pairs or not all(slope.sum().isfinite() for slope in slopes):
                return
            torch.autograd.backward([matrix for matrix, _ in pairs], slopes, inputs=parameters)
            adam.step(rate * min((step + 1) / 10, 2 * (1 - step / _FITTING_STEPS), 1))
        ratios = (
            (target / target.sum(1, keepdim=True) / (matrix.detach() + 1e-30), target) for matrix, target in pairs
        )
        if sum(torch.xlogy(target, ratio).sum() for ratio, target in ratios) < _NEAR * len(targets):
            return
