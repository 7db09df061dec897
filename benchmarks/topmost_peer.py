"""TopMost's model classes, trained as its own trainer trains them. Install with: pip install --no-deps topmost"""

import importlib
import importlib.util
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import splits

_MODULES = {
    "prodlda": "basic.ProdLDA",
    "etm": "basic.ETM",
    "sawetm": "hierarchical.SawETM.SawETM",
    "hyperminer": "hierarchical.HyperMiner.HyperMiner",
}
_CACHE = Path(__file__).parent / ".cache"


def model_class(name: str) -> Any:
    """The package's `__init__` imports a dozen libraries that the model classes do not need, so it is passed over."""
    spec = importlib.util.find_spec("topmost") if "topmost" not in sys.modules else None
    if spec is not None:
        for package, folder in (("topmost", ""), ("topmost.models", "models")):
            sys.modules[package] = types.ModuleType(package)
            sys.modules[package].__path__ = [str(Path(spec.origin).parent / folder)]
    return getattr(importlib.import_module(f"topmost.models.{_MODULES[name]}"), _MODULES[name].split(".")[-1])


def stepper(model: torch.nn.Module) -> Callable[[torch.Tensor], None]:
    adam = torch.optim.Adam(model.parameters(), lr=0.002)

    def step(counts: torch.Tensor) -> None:
        loss = model(counts)["loss"]
        adam.zero_grad()
        loss.backward()
        adam.step()

    return step


def trained(name: str, corpus: str, seed: int = 0) -> dict[str, np.ndarray]:
    """Topics and test proportions under its defaults: K=50, 200 epochs. That is slow, so the result is kept on disk."""
    path = _CACHE / f"topmost-{name}-{corpus}-{seed}.npz"
    if not path.exists():
        train, test = (torch.tensor(part.counts.toarray(), dtype=torch.float32) for part in splits(corpus))
        torch.manual_seed(seed)
        torch.set_flush_denormal(True)
        model = model_class(name)(train.shape[1])
        step = stepper(model)
        for _ in range(200):
            for rows in torch.randperm(len(train)).split(200):
                step(train[rows])
        torch.set_flush_denormal(False)
        with torch.no_grad():
            _CACHE.mkdir(exist_ok=True)
            np.savez(path, topics=model.eval().get_beta().detach().numpy(), proportions=model.get_theta(test).numpy())
    return dict(np.load(path))
