"""The contract between the Gibbs driver and a model's kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.compute.workers import Workers
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError
from ppl_topics.inference.predict.fold_in import FoldIn
from ppl_topics.inference.runtime.limits import Needs
from ppl_topics.inference.runtime.schedule import Plateau
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models import TopicModel
from ppl_topics.results import Inferencer
from ppl_topics.results.draws import means


@dataclass(frozen=True)
class Chain:
    """What a kernel may draw on. All its randomness comes from `rng`."""

    rng: np.random.Generator
    workers: Workers = field(default_factory=lambda: Workers(1))
    start: WarmStart | None = None  # None asks for a random start
    moves: tuple[str, ...] | None = None  # those of `Kernel.moves` that are to run; None asks for all
    resumed: bool = False  # whether `Kernel.restore` is about to replace the starting state
    team: ProcessGroup = ALONE  # the processes that share this chain


class Kernel(ABC):
    """One chain's state, which `sweep` changes in place. The constructor sets the starting state."""

    plateau: ClassVar[Plateau] = Plateau(tolerance=0.012, least=100, most=2000)
    #: The names in `draw` that have a row for each document.
    local: tuple[str, ...] = ("doc_topic", "log_likelihood")
    #: Whether the driver matches the topics of each of `estimates` to the earlier ones before it averages them.
    matches_topics: ClassVar[bool] = True
    #: The names of a sweep's parts, if users may choose among them.
    moves: ClassVar[tuple[str, ...]] = ()
    #: Whether several processes can share one chain. A subclass does not inherit this.
    spreads: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, model: Any, corpus: Corpus, chain: Chain) -> None: ...

    @abstractmethod
    def sweep(self) -> None:
        """A transition that leaves the posterior invariant."""

    @abstractmethod
    def log_joint(self) -> float:
        """The log density of the state and the data. It decides when to stop and which chain is best."""

    def statistics(self) -> dict[str, Any]:
        """Numbers and small arrays of fixed shape to record in `fit.trace`."""
        return {}

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        """The program's sites given the present state, by name: arrays of fixed shape, or `Dirichlets` for a site that
        is summed out. It must leave the chain alone, so any randomness comes from this `rng`."""

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """New arrays of fixed shape, whose averages over the kept draws are the posterior means of the global sites."""
        return means({name: value for name, value in self.draw(rng).items() if name not in self.local})

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        """The fit's inferencer and its `parameters`. By default documents are folded in under Dirichlet(`alpha`)."""
        if "alpha" not in means:
            raise InputError(f"{type(self).__name__}.draw must give `alpha`, the Dirichlet prior of new documents")
        return FoldIn(np.ascontiguousarray(means.pop("topic_word")), means["alpha"]), means

    def start_at(self, sites: dict[str, np.ndarray]) -> None:
        """Take these values of the program's sites, and draw the rest of the state given them. Geweke tests need it."""
        raise InputError(f"{type(self).__name__} has no start_at(sites), which a Geweke test needs")

    def choose(self, moves: tuple[str, ...] | None) -> None:  # noqa: B027 (most kernels have one move)
        """Have later sweeps run these of `moves`, or all of them."""

    def saved(self) -> dict[str, Any]:
        """Optional: the state for a checkpoint, as arrays and plain data; `chain.rng` is saved apart. Without it all
        the attributes are saved, which works if they are arrays, numbers, generators, lists and dicts."""
        raise NotImplementedError

    def restore(self, saved: dict[str, Any]) -> None:
        """Take the state that `saved` gave, in a kernel that was just made. Raise ValueError if it cannot be one."""
        raise NotImplementedError

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        """Optional: the bytes that a chain is sure to need, by what would reduce them."""
        return {}


_KERNELS: dict[type, type[Kernel]] = {}
K = TypeVar("K", bound=type[Kernel])


def register(model_class: type[TopicModel]) -> Callable[[K], K]:
    """Class decorator. The kernel serves this exact class: a subclass may have another posterior."""

    def decorate(kernel: K) -> K:
        _KERNELS[model_class] = kernel
        return kernel

    return decorate


def has_kernel(model: TopicModel) -> bool:
    return type(model) in _KERNELS


def kernel_for(model: TopicModel) -> type[Kernel]:
    if not has_kernel(model):
        raise InputError(
            f"no Gibbs kernel is registered for {type(model).__name__}, and a subclass does not inherit one, "
            "since its posterior may differ; engines that can run it: inference.SVI, inference.NUTS"
        )
    return _KERNELS[type(model)]
