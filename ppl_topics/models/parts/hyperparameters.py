"""Positive hyperparameters that are fixed by a number, and otherwise learned under an exponential prior."""

from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.models.lda import concentration


def checked(name: str, value: Any, shape: tuple[int, ...] = ()) -> Any:
    """None, one number, or nested lists of this shape."""
    if value is None:
        return None
    values = np.array(value, object)
    if values.shape not in ((), shape):
        others = f" or {' × '.join(map(str, shape))} of them" if shape else ""
        raise InputError(f"{name} must be one number{others}, not {value!r}")
    return np.vectorize(concentration)(name, values).tolist()


def hyperparameter(name: str, value: Any, mean: float, batch: Batch, shape: tuple[int, ...] = ()) -> Tensor:
    if value is not None:
        return batch.lengths.new_tensor(value).expand(shape)
    return pyro.sample(name, dist.Exponential(torch.full(shape, 1 / mean, device=batch.device)).to_event(len(shape)))
