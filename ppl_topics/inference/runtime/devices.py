"""Which device a fit runs on, and putting a program there."""

import copy
import os
import socket
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Transform

from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.errors import InputError, one_of
from ppl_topics.inference.runtime.checkpoint import digest

CPU = torch.device("cpu")


class DeviceMemoryError(InputError, MemoryError):
    """A GPU is too small for a fit with these settings."""


def resolve_device(name: str | torch.device, processes: ProcessGroup = ALONE) -> torch.device:
    """A GPU gets its number. A machine's processes take its GPUs in turn."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}") from error
    if one_of("device", device.type, ("cpu", "cuda")) == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name!r} was asked for, but torch finds {torch.cuda.device_count()} CUDA devices")
    if len(set(processes.listed(device.type == "cuda"))) > 1:
        raise InputError("some processes of this fit have a GPU and some do not; give all of them device='cpu'")
    if device.type == "cpu":
        return CPU
    if device.index is not None:
        return device
    turn = os.environ.get("LOCAL_RANK") if processes.size > 1 else None
    return torch.device("cuda", torch.cuda.current_device() if turn is None else int(turn) % torch.cuda.device_count())


def exchanging_on(device: torch.device, processes: ProcessGroup) -> ProcessGroup:
    """NCCL refuses two processes on one GPU, so then all pass their tensors through the host."""
    places = processes.listed(digest([socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"), str(device)]))
    return replace(processes, through_host=device.type == "cuda" and len(set(places)) < processes.size)


def move(module: nn.Module, device: torch.device) -> None:
    """`module.to(device)`, and also the tensors and distributions that it holds as plain attributes."""
    for part in module.to(device).modules():
        vars(part).update(_moved(vars(part), device))


def _moved(value: Any, device: torch.device) -> Any:
    """`value` itself if all of it is there already."""
    if isinstance(value, Tensor):
        return value if isinstance(value, nn.Parameter) else value.to(device)
    if isinstance(value, dict):
        changed = {key: new for key, old in value.items() if (new := _moved(old, device)) is not old}
        return value | changed if changed else value
    if type(value) in (list, tuple):
        items = [_moved(item, device) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    if isinstance(value, Distribution | Transform):
        held = {name: part for name, part in vars(value).items() if name != "_inv"}  # an inverse refers back to it
        if (moved := _moved(held, device)) is not held:
            vars(value := copy.copy(value)).update(moved)
    return value


def making_tensors_on(device: torch.device, module: nn.Module) -> AbstractContextManager[Any]:
    """Inside, a user's plain `torch.ones(K)` is on the device. That takes every torch call through Python, which the
    built-in models are spared."""
    packages = {type(part).__module__.partition(".")[0] for part in module.modules()}
    return nullcontext() if device.type == "cpu" or packages <= {"ppl_topics", "pyro", "torch"} else device
