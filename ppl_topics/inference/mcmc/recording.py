"""A running chain, and what is remembered of it."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.compute.blas import single_threaded
from ppl_topics.inference.mcmc.kernel import Kernel
from ppl_topics.inference.mcmc.sparse_rows import SparseRows
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.inference.runtime.schedule import Schedule
from ppl_topics.results.alignment import match_topics, relabelled
from ppl_topics.results.draws import Draws, Packed, pack, size_of, spread
from ppl_topics.tracing.axes import Axes
from ppl_topics.tracing.relabelling import Rule

# Topics swap places within a chain only when they hold few tokens, which is also when matching them is cheap.
_MATCH_BELOW = 2_000_000  # K²·V
_WANTED = 25  # draws a chain; documents are left out to make room for this many
_FEWEST_DOCUMENTS, _PROBED_DOCUMENTS = 100, 20_000
_SLACK = 1.05  # sparse draws differ in size


@dataclass(frozen=True)
class Plan:
    """Which whole draws the chains store: the sweeps, and the documents whose rows of the `local` sites are kept."""

    steps: list[int]
    local: list[str]
    documents: np.ndarray

    @classmethod
    def within(cls, budget: float, ample: float, kernel: Kernel, size: int, kept: range) -> Self:
        """Evenly spaced over the `kept` sweeps, in `budget` bytes a chain, for a corpus of `size` documents.
        Beyond the draws that are wanted, it stays within `ample` bytes."""
        first = kernel.draw(np.random.default_rng(0))
        probe = cls([], [name for name in first if name in kernel.local], spread(size, _PROBED_DOCUMENTS))
        packed = probe.packed(first)
        each = _SLACK * size_of({name: packed[name] for name in probe.local}) / len(probe.documents)
        shared = _SLACK * size_of(packed) - each * len(probe.documents)
        room = (budget / min(len(kept), _WANTED) - shared) / each if each else size
        documents = spread(size, max(int(room), _FEWEST_DOCUMENTS))
        draw = shared + each * len(documents)
        count = min(int(budget / draw), max(int(ample / draw), _WANTED))
        return cls([kept[place] for place in spread(len(kept), count)], probe.local, documents)

    def stretched(self, kept: range, done: int, room: int) -> Self:
        """For kept sweeps that now go on past step `done`: as far apart as before, or further if there would be more
        than `room` draws, or than there are."""
        old, room = sum(step <= done for step in kept), max(room, len(self.steps))
        earlier = [step for step in self.steps if step <= done]
        count = min(room, math.ceil(len(kept) * len(earlier) / old) if old and earlier else room)
        earlier = [earlier[place] for place in spread(len(earlier), count * old // len(kept))]
        later = kept[old:]
        return replace(self, steps=[*earlier, *(later[at] for at in spread(len(later), max(count - len(earlier), 1)))])

    def packed(self, draw: dict[str, Any]) -> dict[str, Packed]:
        everything = self.documents[-1] == len(self.documents) - 1
        rows = slice(None) if everything else self.documents
        return {name: pack(value[rows] if name in self.local else value) for name, value in draw.items()}


class Record:
    """One chain: its kernel, its statistics, the sums of its kept estimates, and its stored draws.

    `keeper` saves and restores the kernel. `rngs` are the chain's own generator and the one for its draws.
    Given `axes`, the topics of each estimate are matched to the earlier ones.
    """

    def __init__(
        self,
        kernel: Kernel,
        keeper: Any,
        rngs: list[np.random.Generator],
        axes: Callable[[], tuple[Axes, dict[str, Rule]]] | None,
    ) -> None:
        self.kernel, self._keeper, self._rngs, self._axes = kernel, keeper, rngs, axes
        self.trace: defaultdict[str, list[Any]] = defaultdict(list)
        self.sums: dict[str, Any] = {}  # arrays or `SparseRows`
        self.stored: dict[int, dict[str, Packed]] = {}
        self.replicas: list[sparse.csr_matrix] = []  # see `WarmStart`
        self.step = self.kept = 0
        self._sizes: dict[int, int] = {}

    def advance(
        self, until: int, schedule: Schedule, thin: int, plan: Plan | None, clock: Callable[[], float],
        pause: Callable[[], bool] = bool,
    ) -> None:  # fmt: skip
        while self.step < until:
            if self.kernel.adapts:
                self.kernel.tuning = schedule.search is None or self.step < schedule.search
            self.kernel.sweep()
            self.step += 1
            if self.step in schedule.recorded(thin):
                self.note(clock(), self.step in schedule.kept(thin))
            if plan is not None and self.step in plan.steps:
                self.stored[self.step] = plan.packed(self.kernel.draw(self._rngs[1]))
            if pause():
                return

    def note(self, seconds: float, keep: bool) -> None:
        for name, value in self._row(self.kernel.log_joint(), seconds, keep).items():
            self.trace[name].append(np.array(value))
        if keep:
            self.keep()

    def _row(self, log_joint: float, seconds: float, keep: bool) -> dict[str, Any]:
        return (
            {"log_joint": log_joint} | self.kernel.statistics() | {"step": self.step, "seconds": seconds, "kept": keep}
        )

    def keep(self) -> None:
        draw = self.kernel.estimates(self._rngs[1])
        if self._axes and (shape := draw["topic_word"].shape)[-2] * math.prod(shape) < _MATCH_BELOW:
            draw = self._matched(draw | {"topic_word": np.asarray(draw["topic_word"])})
        for name, value in draw.items():
            if self.kept:
                self.sums[name] += value
            else:
                self.sums[name] = value if isinstance(value, SparseRows) else np.array(value, np.float64)
        self.kept += 1

    def _matched(self, draw: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self.kept and self._axes:
            pair = (each["topic_word"] for each in (self.sums, draw))
            with single_threaded():
                order = match_topics(*(topics.sum(0) if topics.ndim == 3 else topics for topics in pair))
            if (np.diff(order) < 0).any():
                axes, rules = self._axes()
                draw = relabelled(draw, axes, [order], {n: rule for n, rule in rules.items() if rule[0] != "number"})
        return draw

    def means(self) -> dict[str, np.ndarray]:
        """Row by row, however the sums lie in memory: that decides the last bit of whatever is summed from them."""
        return {name: _mean(total, self.kept) for name, total in self.sums.items()}

    def saved(self) -> dict[str, Any]:
        sums = {name: total.saved() if isinstance(total, SparseRows) else total for name, total in self.sums.items()}
        return self.state() | {"sums": sums, "stored": packed_draws(self.stored)}

    def state(self) -> dict[str, Any]:
        """With the stored draws as they are, and not copied."""
        return {
            "kernel": self._keeper.saved(),
            "rngs": [rng.bit_generator.state for rng in self._rngs],
            "step": self.step,
            "kept": self.kept,
            "trace": {name: np.array(values) for name, values in self.trace.items()},
            "sums": self.sums,
            "stored": self.stored,
            "replicas": packed_replicas(self.replicas),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._keeper.restore(saved["kernel"])
        self.step, self.kept = like(saved["step"], 0, 0), like(saved["kept"], 0, 0)
        if self.kept:
            examples = self.kernel.estimates(self._rngs[1]).items()
            self.sums = {name: _restored_sum(saved["sums"][name], np.shape(x)) for name, x in examples}
            self._keeper.restore(saved["kernel"])  # which may have taken note of that estimate
        if saved["trace"]:
            size = len(saved["trace"]["step"])
            for name, example in self._row(0, 0, False).items():
                if np.shape(values := saved["trace"][name]) != (size, *np.shape(example)):
                    raise ValueError(f"its trace of {name} has the wrong shape")
                self.trace[name] = list(values)
        if self.kept > len(self.trace.get("step", ())):
            raise ValueError("its trace is too short")
        for rng, state in zip(self._rngs, saved["rngs"], strict=True):
            rng.bit_generator.state = state
        stored = Draws.from_state(saved["stored"])
        self.stored = dict(zip(stored.steps, stored.chains[0], strict=True))
        self.replicas = restored_replicas(saved.get("replicas", []))

    def stored_bytes(self) -> int:
        self._sizes = {step: self._sizes.get(step) or size_of(draw) for step, draw in self.stored.items()}
        return sum(self._sizes.values())


def _mean(total: Any, count: int) -> np.ndarray:
    return total / count if isinstance(total, SparseRows) else np.divide(total, count, order="C")


def _restored_sum(saved: Any, shape: tuple[int, ...]) -> Any:
    """A sum that was saved as an array stays one, whatever is added to it."""
    if isinstance(saved, dict):
        return SparseRows.restored(saved, shape)
    return saved if isinstance(saved, SparseRows) else like(np.array(saved), np.empty(shape))


def packed_replicas(replicas: list[sparse.csr_matrix]) -> list[Any]:
    return [[each.data, each.indices, each.indptr, *each.shape] for each in replicas]


def restored_replicas(saved: list[Any]) -> list[sparse.csr_matrix]:
    return [_restored_counts(*parts) for parts in saved]


def _restored_counts(data: np.ndarray, indices: np.ndarray, offsets: np.ndarray, *shape: int) -> sparse.csr_matrix:
    counts = sparse.csr_matrix((like(data, np.empty(len(indices), np.float32), 0), indices, offsets), shape)
    counts.check_format()
    return counts


def packed_draws(stored: dict[int, dict[str, Packed]]) -> dict[str, Any]:
    return Draws([], np.empty(0), 0, list(stored), [list(stored.values())]).state()


def trim(records: list[Record], budget: float) -> None:
    """Drop the earliest stored draws while the chains hold more than `budget` bytes each."""
    used = sum(record.stored_bytes() for record in records)
    while used > budget * len(records):
        used -= sum(size_of(record.stored.pop(min(record.stored))) for record in records)
