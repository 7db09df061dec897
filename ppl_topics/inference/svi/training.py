"""The one training loop, and its state between any two steps."""

import copy
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.compute.processes import ProcessGroup
from ppl_topics.corpus.batch import Batch, Batches
from ppl_topics.errors import whole
from ppl_topics.inference.engine import Job
from ppl_topics.inference.mcmc.recording import packed_replicas, restored_replicas
from ppl_topics.inference.runtime.checkpoint import digest, like
from ppl_topics.inference.svi.optimiser import Optimiser
from ppl_topics.inference.svi.step_schedule import StepSchedule
from ppl_topics.models.isolation import seed_generators

_CHECK_EVERY = 50  # steps between looks at whether an update was refused; each look waits for the device


class Training:
    def __init__(
        self,
        optimiser: Optimiser,
        batches: Batches,
        step_schedule: StepSchedule,
        rng: np.random.Generator,
        processes: ProcessGroup,
        replicas: list[sparse.csr_matrix],
    ) -> None:
        self.optimiser, self.batches, self.step_schedule, self.rng = optimiser, batches, step_schedule, rng
        self.processes, self.replicas = processes, replicas  # those of the start; see `WarmStart`
        self.variational, self.schedule = optimiser.variational, step_schedule.schedule
        self.per_epoch, self.taken = batches.steps(step_schedule.batch_size), 0
        self.records: list[tuple[int, float, float]] = []
        self._bound = torch.zeros_like(optimiser.healthy, dtype=torch.float64)  # of the present epoch so far
        self._shuffle = rng.bit_generator.state  # from which the present epoch's order is drawn
        self._proven: dict[str, Any] | None = None  # the latest parameters known to give a finite step

    def run(self, job: Job) -> list[tuple[int, float, float]]:
        """Each finished epoch's number, bound and time."""
        control, schedule = job.control, self.schedule
        if control.saved is not None:
            with control.restoring():
                self.restore(control.saved)
        elif self.processes.size > 1:  # the same parameters, and draws of their own
            self.processes.share(
                [(0, value) for value in self.variational.state_dict().values() if torch.is_tensor(value)]
            )
            seed_generators(int(torch.randint(2**62, (self.processes.size,))[self.processes.rank]), self._bound.device)
        control.begin(self.saved)
        going = not control.pause(self.saved, schedule, self.taken / self.per_epoch)
        while going and len(self.records) != schedule.total:
            schedule.step = len(self.records) + 1
            for batch in self.batches.shuffled(
                self.step_schedule.batch_size, self.rng, self.taken % self.per_epoch, self.processes
            ):
                going = self._step(batch)
                if going and self.taken % self.per_epoch == 0:
                    going = self._close_epoch(job)
                if not (going := going and not control.pause(self.saved, schedule, self.taken / self.per_epoch)):
                    break
        with self.optimiser.on_device:
            if self._proven is not None and not self.variational.is_finite():
                self.variational.load_state_dict(self._proven)
                self.optimiser.healthy.fill_(False)
        return self.records

    def _step(self, batch: Batch) -> bool:
        check = self.taken % _CHECK_EVERY == 0 or self._proven is None
        before = copy.deepcopy(self.variational.state_dict()) if check else None
        first, last = (step * self.batches.num_docs // self.per_epoch for step in (self.taken, self.taken + 1))
        self._bound += (last - first) * self.optimiser.step(batch, self.step_schedule.rates(self.taken), self.processes)
        self.taken += 1
        if check and not self.optimiser.healthy:
            return False
        self._proven = before or self._proven
        return True

    def _close_epoch(self, job: Job) -> bool:
        if not self.optimiser.healthy:
            return False
        self.records.append((self.schedule.step, self._bound.item(), job.seconds))
        self._bound.zero_()
        self._shuffle = self.rng.bit_generator.state
        if self.schedule.total is None:
            epochs, bounds, _ = zip(*self.records, strict=True)
            self.schedule.observe(epochs, np.divide(bounds, job.corpus.num_tokens).tolist())
        return True

    def saved(self) -> dict[str, Any]:
        state = self.variational.state_dict()
        return {
            "tensors": {name: value.numpy(force=True) for name, value in state.items() if torch.is_tensor(value)},
            "extra": {name: value for name, value in state.items() if not torch.is_tensor(value)},
            "optimiser": self.optimiser.saved(),
            "schedule": self.schedule.saved(),
            "records": np.array(self.records).reshape(-1, 3),
            "taken": self.taken,
            "replicas": packed_replicas(self.replicas),
            "bound": self._bound.item(),
            "shuffle": self._shuffle,
            "generator": self.processes.joined(_generator_state(self._bound.device)),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        tensors = {name: torch.tensor(array) for name, array in saved["tensors"].items()}
        for name, tensor in self.variational.state_dict().items():
            if torch.is_tensor(tensor) and tensor.isfinite().all():  # a buffer may be a mask of infinities
                like(saved["tensors"][name], tensor.numpy(force=True), -1e38, 1e38)
        self.variational.load_state_dict(tensors | saved["extra"])
        self.optimiser.restore(saved["optimiser"])
        self.schedule.restore(saved["schedule"])
        self.taken = whole("the step", saved["taken"], 0, self.schedule.step * self.per_epoch)
        records = like(saved["records"], np.empty((self.taken // self.per_epoch, 3)))
        self.records = [(int(epoch), bound, seconds) for epoch, bound, seconds in records.tolist()]
        self._bound.fill_(saved["bound"])
        self.replicas = restored_replicas(saved.get("replicas", []))
        self.rng.bit_generator.state = self._shuffle = saved["shuffle"]
        _restore_generator(np.split(saved["generator"], self.processes.size)[self.processes.rank], self._bound.device)


def _generator_state(device: torch.device) -> np.ndarray:
    return (torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()).numpy()


def _restore_generator(state: np.ndarray, device: torch.device) -> None:
    if len(like(state, np.empty(len(state), np.uint8))) != len(_generator_state(device)):
        seed_generators(digest(state), device)  # the other kind of device has another kind of generator
    elif device.type == "cuda":
        torch.cuda.set_rng_state(torch.tensor(state), device)
    else:
        torch.set_rng_state(torch.tensor(state))
