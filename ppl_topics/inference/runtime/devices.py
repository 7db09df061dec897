"""Which device a fit runs on."""

import torch

from ppl_topics.errors import InputError, one_of


def resolve_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}") from error
    one_of("device", device.type, ("cpu", "cuda"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name!r} was asked for, but torch finds {torch.cuda.device_count()} CUDA devices")
    return device
