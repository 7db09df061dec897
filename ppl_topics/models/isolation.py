"""Keeping a fit apart from the process-wide state of torch and Pyro."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyro
import torch

from ppl_topics.compute.blas import LOCK


def seed_generators(seed: int, device: torch.device) -> None:
    """The CPU's, and that of the current GPU if `device` is one. `torch.manual_seed` would seed every GPU's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def isolated(seed: int, threads: int | None = None, device: torch.device | str = "cpu") -> Iterator[None]:
    """Run programs under their own seed, thread count and parameter store, and then put everything back."""
    device = torch.device(device)
    with LOCK, ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        seed_generators(seed, device)
        if torch.get_default_device().type != "cpu":  # as Pyro's tutorials set it; programs are built on the CPU
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch_threads(threads))
        stack.enter_context(pyro.get_param_store().scope())
        # Validation reads tensors on the host at every step; engines check a program once instead.
        checks = ("validate_distributions_pyro", "validate_distributions_torch", "validate_poutine")
        stack.enter_context(pyro.settings.context(**dict.fromkeys(checks, False)))
        yield


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Give torch this many threads for a while. None leaves them as they are."""
    with ExitStack() as stack:
        if count is not None and count != torch.get_num_threads():
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        yield
