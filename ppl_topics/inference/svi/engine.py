"""SVI's settings, and the run from a model to a fit."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from ppl_topics.compute.allocator import reusing_memory
from ppl_topics.corpus.batch import Batches
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import DivergenceError, positive, whole
from ppl_topics.inference.engine import Engine, Job
from ppl_topics.inference.runtime import limits
from ppl_topics.inference.runtime.devices import CPU, exchanging_on, making_tensors_on, move, resolve_device
from ppl_topics.inference.starts.choice import check_start, starting_point
from ppl_topics.inference.svi.following import Following, follows_counts
from ppl_topics.inference.svi.inferencer import GuideInferencer
from ppl_topics.inference.svi.optimiser import Optimiser
from ppl_topics.inference.svi.placement import device_that_serves
from ppl_topics.inference.svi.start import fit_parameters, samples_start, warm_up
from ppl_topics.inference.svi.step_schedule import StepSchedule
from ppl_topics.inference.svi.training import Training
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.isolation import isolated, torch_threads
from ppl_topics.results import Fit
from ppl_topics.results.stability import stabilities

_ONE_THREAD_BELOW = 1_000_000  # on smaller steps torch's threads gain nothing, and on a busy machine they spin
#: For an exact model class whose guide needs more than its program: what sets that up and then calls `SVI.run`.
SPECIAL: dict[type, Callable[["SVI", Job], Fit]] = {}


@dataclass(frozen=True)
class SVI(Engine):
    """Stochastic variational inference on sparse minibatches. Settings left out are chosen to suit the program.

    Args:
        epochs: Run exactly this many passes. Left out, training stops when the objective has levelled off.
        batch_size: The documents of a step: 200 if the guide has an encoder, and otherwise 1,000.
        learning_rate: Adam's. It falls to zero over the last third of the run, as does the natural-gradient rate.
        kl_weight: Multiplies the documents' KL terms. Only 1 gives a bound on the evidence.
        draws: Draws from the guide per step.
        collapsed: Sum Dirichlet topics and a sawtooth model's weights out, to zeroth order, which predicts far better
            but makes the objective an approximation. False gives the textbook mean field, and a strict bound.
        start: As for `Gibbs`. "auto" is a consensus only for a model whose start runs a sampler anyway, as the neural
            and deep ones' do.
        device: "auto" takes a CUDA device if there is one on which a step works. Under torchrun, the processes take a
            machine's devices in turn.

    Examples:
        >>> pt.fit("lda", train, pt.inference.SVI(3), num_topics=5).trace["objective"].shape
        (1, 3)
    """

    epochs: int | None = None
    _: KW_ONLY
    batch_size: int | None = None
    learning_rate: float | None = None
    kl_weight: float = 1.0
    draws: int = 1
    collapsed: bool = True
    start: Any = "auto"
    device: str | torch.device = "auto"

    kind = "variational approximation"
    unit = "epoch"

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size"):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name))
        if self.learning_rate is not None:
            positive("learning_rate", self.learning_rate)
        positive("kl_weight", self.kl_weight)
        whole("draws", self.draws)
        check_start(self.start)

    def optimiser(self, variational: Variational, device: torch.device) -> Optimiser:
        return (Following if follows_counts(variational) else Optimiser)(variational, self.draws, device)

    def spreads(self, job: Job) -> bool:
        return True

    def memory(self, job: Job) -> limits.Needs:
        return limits.needs(job.corpus, limits.widths(job.model)[0], word_topic=36)

    def run(self, job: Job) -> Fit:
        if type(job.model) in SPECIAL:
            return SPECIAL[type(job.model)](self, job)
        device, corpus = resolve_device(self.device, job.processes), job.corpus
        start_rng, order_rng = np.random.default_rng(job.seed).spawn(2)
        seed = int(order_rng.integers(2**63))
        with isolated(seed, 1, device), torch.enable_grad(), reusing_memory(), ExitStack() as stack:
            labels = job.model.encode_labels(corpus)
            variational = Variational.of(job.model, corpus, self.collapsed)
            if self._step_size(job, variational) > _ONE_THREAD_BELOW:
                stack.enter_context(torch_threads(job.threads))
            chosen = "warm" if self.start == "auto" and not samples_start(variational) else self.start
            replicas: list[Any] = []
            topics_to_fit: dict[int, torch.Tensor] = {}
            if job.control.saved is None and (start := starting_point(chosen, job, start_rng)) is not None:
                replicas, topics_to_fit = warm_up(variational, start, start_rng, job.threads)
            batches_on = cache(partial(Batches, corpus.counts, labels, corpus.covariates))
            if self.device == "auto" and device != CPU:
                size = self._batch_size(variational)
                device = device_that_serves(device, variational, batches_on, size, job.processes)
            move(variational, device)
            with making_tensors_on(device, variational):
                fit_parameters(variational, topics_to_fit, device)
            optimiser, batches = self.optimiser(variational, device), batches_on(device)
            step_schedule = StepSchedule(self, variational, batches, warm=self.start != "random")
            processes = exchanging_on(device, job.processes)
            training = Training(optimiser, batches, step_schedule, order_rng, processes, replicas)
            records = training.run(job)
            move(variational, CPU)
            names = ["objective"] + ["elbo"] * variational.eval().is_bound()

        columns = np.array(records).reshape(-1, 3).T[:, None]
        trace = {"step": columns[0].astype(np.int64), "seconds": columns[2]} | dict.fromkeys(names, columns[1])
        inferencer = GuideInferencer(variational)
        how = len(records), step_schedule.schedule.levelled_off, str(device)
        fit = self.result(job, inferencer, inferencer.parameters, trace, *how)
        if training.replicas and len(topics := fit.topic_word()) > 1:
            fit = replace(fit, stabilities=stabilities(topics, training.replicas, column_sums(corpus.counts)[1]))
        if not optimiser.healthy:
            step = int(optimiser.applied) + 1
            message = f"SVI stopped at step {step}: its loss or gradient was not finite. Try a lower learning_rate"
            raise DivergenceError(f"{message}; the error's `fit` keeps the last good parameters", step, fit)
        return fit

    def _batch_size(self, variational: Variational) -> int:
        return self.batch_size or (200 if variational.amortised else 1000)

    def _step_size(self, job: Job, variational: Variational) -> float:
        """Roughly, the numbers that a step works on."""
        corpus, tensors = job.corpus, [*variational.parameters(), *variational.buffers()]
        entries = corpus.counts.nnz * min(self._batch_size(variational) / len(corpus), 1)
        return sum(map(torch.numel, tensors)) + limits.widths(job.model)[0] * (len(corpus.vocabulary) + entries)
