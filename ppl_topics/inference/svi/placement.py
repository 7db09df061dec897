"""Putting a program and its documents on the device that they will train on."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress

import torch

from ppl_topics.compute.processes import ProcessGroup
from ppl_topics.corpus.batch import Batches
from ppl_topics.inference.runtime.devices import CPU, making_tensors_on, move
from ppl_topics.inference.svi.variational import Variational


def device_that_serves(
    device: torch.device, variational: Variational, batches: Callable[[torch.device], Batches], size: int,
    processes: ProcessGroup,
) -> torch.device:  # fmt: skip
    """The GPU if a step on `size` documents works there, and otherwise the CPU. The step leaves no trace.

    A program may call NumPy or read a global tensor, and a GPU may be full.
    """
    state, fault = copy.deepcopy(variational.state_dict()), None
    try:
        with torch.random.fork_rng([device]):
            move(variational, device)
            batch = next(batches(device).in_order(-(-size // processes.size)))
            with making_tensors_on(device, variational):
                bound = sum(variational.terms(variational.run(batch)).values(), batch.lengths.new_zeros(()))
            if bound.requires_grad:
                bound.backward()
    except (RuntimeError, TypeError) as error:
        if processes.size > 1 and isinstance(error, torch.OutOfMemoryError):  # the others may be inside an exchange
            raise
        fault = str(error).partition("\n")[0]
    variational.zero_grad()
    if processes.listed(fault is not None).any():
        with suppress(RuntimeWarning):  # if warnings are errors
            message = f"training on the CPU, since a step failed on {device}: {fault or 'in another process'}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        move(variational, device := CPU)
    variational.load_state_dict(state)
    return device
