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
from ppl_topics.inference.engine import Job
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.runtime.limits import Needs
from ppl_topics.inference.runtime.schedule import Plateau
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models import TopicModel
from ppl_topics.results import Inferencer
from ppl_topics.results.draws import means
from ppl_topics.results.fold_in import FoldIn


@dataclass(frozen=True)
class Chain:
    """What a `Kernel` is given besides its model and corpus.

    Attributes:
        rng: The source of all its randomness.
        workers: The threads that it may use.
        start: The topics to begin with. `None` asks for a random start.
        moves: Those of `Kernel.moves` that are to run. `None` asks for all.
        resumed: Whether `Kernel.restore` is about to replace the starting state.
        team: The processes that share this chain.

    Examples:
        >>> pt.inference.Chain(np.random.default_rng(0)).start is None
        True
    """

    rng: np.random.Generator
    workers: Workers = field(default_factory=lambda: Workers(1))
    start: WarmStart | None = None
    moves: tuple[str, ...] | None = None
    resumed: bool = False
    team: ProcessGroup = ALONE


class Kernel(ABC):
    """The base of a sampler of your own: one chain's state, which `sweep` changes in place.

    The constructor sets the starting state. `Gibbs` supplies chains, seeds, warm-up, stopping and stored draws.

    Args:
        model: Its settings.
        corpus: The training documents.
        chain: The random generator, the threads and the start.

    Examples:
        >>> kernel = pt.inference.Stepper(pt.models.LDA(3), test, pt.inference.Gibbs(start="random")).kernel
        >>> before = kernel.log_joint()
        >>> kernel.sweep()
        >>> kernel.log_joint() > before
        True
    """

    plateau: ClassVar[Plateau] = Plateau(tolerance=0.012, least=100, most=2000)
    #: The names in `draw` that have a row for each document.
    local: tuple[str, ...] = ("doc_topic", "log_likelihood")
    #: Whether the driver matches the topics of each of `estimates` to the earlier ones before it averages them.
    matches_topics = True
    #: The names of a sweep's parts, if users may choose among them.
    moves: ClassVar[tuple[str, ...]] = ()
    #: Whether several processes can share one chain. A subclass does not inherit this.
    spreads: ClassVar[bool] = False
    #: Whether a sweep tunes itself, which it may do only while `tuning` is set: during warm-up.
    adapts: ClassVar[bool] = False
    tuning = True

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
        """The fit's inferencer and its `parameters`. By default new documents are folded in under Dirichlet(`alpha`),
        or if `draw` gives no `alpha` are inferred from the program."""
        return FoldIn(np.ascontiguousarray(means.pop("topic_word")), means["alpha"]), means

    def start_at(self, sites: dict[str, np.ndarray]) -> None:
        """Take these values of the program's sites, and draw the rest of the state given them. Geweke tests need it."""
        raise InputError(f"{type(self).__name__} has no start_at(sites), which a Geweke test needs")

    def on(self, model: Any, corpus: Corpus, chain: Chain) -> "Kernel":
        """A kernel for other words in the same documents, with whatever this one has tuned. Geweke tests use it."""
        return type(self)(model, corpus, chain)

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
    def updates(cls, model: Any) -> dict[str, str]:
        """Optional: how each site or part of the state is updated, for `inference.plan`."""
        return dict.fromkeys(cls.moves or ["every site"], f"by {cls.__name__}")

    @classmethod
    def options(cls, model: Any, corpus: Corpus) -> dict[str, Any]:
        """Optional: further arguments of the constructor, which are made once for all the chains of a process."""
        return {}

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        """Optional: the bytes that a chain is sure to need, by what would reduce them."""
        return {}


def concluded(kernel: Kernel, job: Job, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
    if "alpha" in means or type(kernel).conclude is not Kernel.conclude:
        return kernel.conclude(means)
    parameters = {name: mean for name, mean in means.items() if name != "topic_word" or mean.ndim > 2}
    return DrawsInferencer.at_means(job.model, job.corpus, means), parameters


_KERNELS: dict[type, type[Kernel]] = {}
K = TypeVar("K", bound=type[Kernel])


def register(model_class: type[TopicModel]) -> Callable[[K], K]:
    """Make a kernel the one that `Gibbs` uses for a model.

    Args:
        model_class: The kernel serves this exact class, since a subclass may have another posterior.

    Returns:
        A decorator for the kernel's class.

    Examples:
        >>> class Mine(pt.models.LDA): ...
        >>> @pt.inference.register(Mine)
        ... class MyKernel(pt.inference.Kernel): ...  # with sweep, log_joint and draw
    """

    def decorate(kernel: K) -> K:
        _KERNELS[model_class] = kernel
        return kernel

    return decorate


def has_kernel(model: TopicModel) -> bool:
    """Whether one was written for it."""
    return type(model) in _KERNELS and model.standard_priors


def kernel_for(model: TopicModel) -> type[Kernel]:
    """The one that was written for it, or else the one that derives itself from any program."""
    return _KERNELS[type(model) if has_kernel(model) else TopicModel]
