"""What all engines share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch

from ppl_topics.compute.processes import ALONE, ProcessGroup, join
from ppl_topics.compute.spinning import sharing_cores
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, Interrupted, whole
from ppl_topics.inference import unused
from ppl_topics.inference.runtime import limits
from ppl_topics.inference.runtime.checkpoint import Checkpoint, identity
from ppl_topics.inference.runtime.control import RunControl
from ppl_topics.inference.runtime.devices import DeviceMemoryError, resolve_device
from ppl_topics.models import TopicModel
from ppl_topics.results import Fit, Inferencer, Run
from ppl_topics.results.fit import resolve_threads
from ppl_topics.results.labels import label_parameters


@dataclass(frozen=True)
class Job:
    """One call of `pt.fit`, already checked."""

    model: TopicModel
    corpus: Corpus
    seed: int
    threads: int
    progress: bool = False
    checkpoint: Checkpoint | None = None
    #: Whether `threads` was left to the machine, so that a checkpoint's number may take its place.
    any_threads: bool = False
    processes: ProcessGroup = ALONE
    control: RunControl = field(default_factory=RunControl)

    @classmethod
    def checked(
        cls, model: Any, corpus: Any, seed: int, threads: int | None, progress: bool = False, checkpoint: Any = None,
        distributed: bool = False,
    ) -> "Job":  # fmt: skip
        if not isinstance(model, TopicModel):
            raise InputError(f"model must be a name or a TopicModel object, such as models.LDA(20), not {model!r}")
        corpus = model.prepared(Corpus.of(corpus))
        if not corpus.num_tokens:
            raise InputError(
                f"none of the {len(corpus)} documents has a word left to fit; "
                "check the text column, the stop words and the limits min_df and max_df"
            )
        if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
            checkpoint = Checkpoint(checkpoint)
        model, seed = model.resolved(corpus.vocabulary), whole("seed", seed, 0)
        model = model.designed(corpus)
        corpus = model.design.applied(corpus)
        limits.check_model(model)
        processes, count = join() if distributed else ALONE, resolve_threads(threads)
        if processes.size > 1 and threads is None:  # a machine's processes share its cores, and all take as many
            count = int(processes.listed(max(count // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)).min())
        return cls(model, corpus, seed, count, progress and not processes.rank, checkpoint, threads is None, processes)

    @property
    def seconds(self) -> float:
        return self.control.seconds


class Engine(ABC):
    """The base of every way to infer a model. An engine holds settings only, so one can run any number of fits.

    Examples:
        >>> isinstance(pt.inference.Gibbs(), pt.inference.Engine)
        True
    """

    kind: ClassVar[str]  # see `Run.kind`
    unit: ClassVar[str] = ""  # what its steps are called, if it takes any

    @abstractmethod
    def run(self, job: Job) -> Fit: ...

    def memory(self, job: Job) -> limits.Needs:
        """What a fit is sure to need."""
        return {}

    def parts(self, job: Job) -> list[Any]:
        """What it runs besides the model, and a user may have written. A checkpoint notices edits to these too."""
        return [self, *vars(self).values()]

    def spreads(self, job: Job) -> bool:
        """Whether several processes can share this fit."""
        return False

    def fit(self, job: Job, run: Callable[[Job], Fit] | None = None, **marks: Any) -> Fit:
        """`run`, with a checkpoint, Ctrl-C and progress. `marks` tell it from other fits of the same job."""
        name = type(self).__name__
        unused.warn(job.model, self, job.corpus)
        if job.processes.size > 1 and not self.spreads(job):
            raise InputError(
                f"{type(job.model).__name__} by {name} cannot be shared among processes. SVI can, for every model, "
                "and so can LDA by Gibbs; any sampler's chains can run apart, with the engine's `jobs`"
            )
        marks |= {"the engine": name, "the seed": job.seed, "the number of processes": job.processes.size}
        marks |= {f"the engine's {setting}": value for setting, value in self.settings().items()}
        marks.pop("the engine's device", None)  # a fit may go on elsewhere
        if marks.get("the engine's start") == "auto":  # as checkpoints have always called the default
            marks["the engine's start"] = "warm"
        control = RunControl(
            job.checkpoint,
            identity(job.model, job.corpus, *self.parts(job)) | marks
            if job.checkpoint or job.processes.size > 1
            else None,
            job.processes,
        )
        with control.running(f"{type(job.model).__name__} by {name}", self.unit, job.progress and bool(self.unit)):
            if job.checkpoint and control.threads not in (None, job.threads) and not job.any_threads:
                raise InputError(
                    f"{job.checkpoint.path} is the checkpoint of a fit with threads={control.threads}, and the result "
                    "depends on that number: give it or none, or delete the file to start afresh"
                )
            control.threads = control.threads or job.threads
            job = replace(job, threads=control.threads, control=control)
            control.check_processes()
            limits.check_memory(self.memory(job))
            try:
                with sharing_cores(job.threads):
                    fit = (run or self.run)(job)
            except torch.OutOfMemoryError as error:
                smaller = "a smaller batch_size, " if hasattr(self, "batch_size") else ""
                advice = f"the GPU ran out of memory; use {smaller}fewer topics or words, or else device='cpu'"
                raise DeviceMemoryError(control.farewell(advice)) from error
        if control.stopping:  # also if it came too late to cut anything short, since the caller is to stop too
            message = (
                f"stopped after {fit.run.steps:,} {self.unit or 'step'}s, with the fit so far in this exception's `fit`"
            )
            raise Interrupted(control.farewell(f"{message} (at a prompt, sys.last_value.fit)"), fit)
        return fit

    def settings(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in vars(self).items()}

    def result(
        self,
        job: Job,
        inferencer: Inferencer,
        parameters: dict[str, np.ndarray],
        trace: dict[str, np.ndarray],
        steps: int = 0,
        levelled_off: bool | None = None,
        device: str | None = None,
    ) -> Fit:
        """`device` is where it ran, if that may differ from what its setting says."""
        device = device or str(resolve_device(getattr(self, "device", None) or "cpu"))
        corpus, how = job.corpus, (type(self).__name__, self.kind, self.settings(), steps, levelled_off)
        run = Run(*how, job.seed, job.threads, job.seconds, interrupted=job.control.cut_short, device=device)
        if (seconds := job.control.start_seconds) is not None:
            run = replace(run, start=" + ".join(dict.fromkeys(job.control.start)), start_seconds=seconds)
        model = job.model.judged(inferencer.topics, corpus)
        fit = Fit(model, list(corpus.vocabulary), corpus.preprocessor, inferencer, run, parameters, trace, corpus)
        return replace(fit, parameters=parameters | label_parameters(fit))


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float | str | np.number) else str(value)
