"""What surrounds an engine's loop: its checkpoint, Ctrl-C and the progress bar."""

import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from ppl_topics.compute.notices import announcing
from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.errors import DivergenceError, InputError, Interrupted, whole
from ppl_topics.inference.runtime.checkpoint import Checkpoint, digest, first_difference, like
from ppl_topics.inference.runtime.progress import Progress
from ppl_topics.inference.runtime.schedule import Schedule
from ppl_topics.results import storage

State = Callable[[], dict[str, Any]]
_USUAL: dict[int, list[Any]] = {
    signal.SIGINT: [signal.default_int_handler],
    signal.SIGTERM: [signal.default_int_handler, signal.SIG_DFL],
}


class RunControl:
    """An engine restores `saved`, if there is such, calls `begin`, and then `pause` wherever it could go on from.

    Until `begin`, and from the second time on, Ctrl-C stops at once. In between it waits for the next pause.
    SIGTERM does the same, but a second one is no sign of impatience: `timeout` and schedulers often send two.
    The processes of a group pause and stop together. Each asks for the state, and the first writes it.
    """

    def __init__(
        self,
        checkpoint: Checkpoint | None = None,
        identity: dict[str, Any] | None = None,
        processes: ProcessGroup = ALONE,
    ) -> None:
        self._processes = processes
        self.checkpoint, self._identity = checkpoint, identity or {}
        self.saved: dict[str, Any] | None = None
        self.threads: int | None = None  # those of the fit that was saved, and then of this one
        self.stopping = self.cut_short = self.resumable = False
        self._began, self._seconds_before, self._patient = time.perf_counter(), 0.0, False
        self._due = self._began + checkpoint.interval(0) if checkpoint else float("inf")
        self.start = ["random"]  # its stages
        self.start_seconds: float | None = None
        self._bar: Progress | None = None
        self._warned = self._resumed = False

    @property
    def seconds(self) -> float:
        """Those before the checkpoint included."""
        return self._seconds_before + time.perf_counter() - self._began

    @contextmanager
    def running(self, label: str, unit: str, progress: bool) -> Iterator[None]:
        with ExitStack() as stack:
            self._processes.barrier()  # the first process may still be writing for the last call
            content = self.checkpoint.open() if self.checkpoint else None
            if content is not None:
                self._resume(content)
            if progress:
                self._bar = Progress(label, unit)
                stack.callback(self._bar.close)
                stack.enter_context(announcing(self._bar.note))
                if self.checkpoint and self.resumable:
                    self._bar.note(f"Going on from {self.checkpoint.path}")
            # Only the main thread gets signals, and a handler of the caller's own is left to do as it does.
            for number, usual in _USUAL.items() if threading.current_thread() is threading.main_thread() else ():
                if signal.getsignal(number) in usual:
                    stack.callback(signal.signal, number, signal.signal(number, self._interrupt))
            try:
                yield
            except KeyboardInterrupt as error:
                raise Interrupted(self.farewell("the fit was stopped before it had a result")) from error
            except DivergenceError:  # going on would only repeat it
                self._discard()
                raise
        if self.checkpoint and not (self.stopping or self.checkpoint.keep):
            self._discard()

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """A checkpoint of the right fit whose parts are not what they should be is called damaged."""
        try:
            yield
        except storage.MISFITS as error:
            if self.checkpoint is None or not self._resumed:
                raise
            raise InputError(f"{self.checkpoint.path} is damaged ({error}); delete it to start afresh") from error

    def check_processes(self) -> None:
        if len(set(self._processes.listed(digest([self._identity, self.threads])))) > 1:
            raise InputError("the processes of one fit must be given the same documents, model, seed and settings")
        if len(set(self._processes.listed(self._seconds_before))) > 1:
            raise InputError("the processes of one fit must all see its checkpoint: put it on a disk that they share")

    def begin(self, state: State) -> None:
        if self.checkpoint:
            try:
                storage.pack(state(), {})
            except TypeError as error:
                raise InputError(f"this fit cannot have a checkpoint: {error}") from error
        self.start_seconds = self.seconds if self.saved is None else None
        self.saved, self._patient = None, True

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """For a wait that changes nothing here: Ctrl-C ends it at once, and is then acted on at the next pause."""
        try:
            self._patient = False
            yield
        except KeyboardInterrupt:
            self.stopping = True
        finally:
            self._patient = True

    def wants_pause(self) -> bool:
        """Whether to go to `pause` before the place at which the engine would anyway."""
        return self._processes.size == 1 and (self.stopping or time.perf_counter() >= self._due)

    @property
    def stops_alone(self) -> bool:
        return self._processes.size == 1 and self.stopping

    def pause(self, state: State, schedule: Schedule, done: float) -> bool:
        """Write the checkpoint if it is due. Returns whether to stop. `done` counts steps, and parts of one."""
        if self._bar is not None:
            self._bar.show(done, schedule.expected_total, schedule.total is not None)
        if done == schedule.total:
            return False
        self._processes.add(votes := np.array([self.stopping, time.perf_counter() >= self._due], np.int32))
        if votes[0]:
            self.stopping = self.cut_short = True
        if self.checkpoint and votes.any():
            self._write(self.checkpoint, state)
        return self.cut_short

    def farewell(self, message: str) -> str:
        where = self.checkpoint.path if self.checkpoint and self.resumable else None
        return message if where is None else f"{message}; the same call goes on from {where}"

    def _resume(self, content: dict[str, Any]) -> None:
        self.resumable = self._resumed = True
        with self.restoring():
            difference = first_difference(content["identity"], self._identity)
            self.saved, self.threads = dict(content["state"]), whole("threads", content["threads"], most=4096)
            self._seconds_before = like(content["seconds"], 0.0, 0)
        if difference and self.checkpoint and self.checkpoint.overwrite:
            self.saved, self.threads, self._seconds_before = None, None, 0.0
            self.resumable = self._resumed = False
        elif difference and self.checkpoint:
            raise InputError(
                f"{self.checkpoint.path} is the checkpoint of another fit: {difference}. "
                "Run that fit again, or delete the file to start afresh"
            )

    def _write(self, checkpoint: Checkpoint, state: State) -> None:
        header = {"identity": self._identity, "threads": self.threads, "seconds": self.seconds}
        began = time.perf_counter()
        try:
            content = header | {"state": state()}
            if not self._processes.rank:
                checkpoint.write(content)
            self.resumable = True
        except (OSError, MemoryError, TypeError) as error:  # the running fit is worth more than its copy
            if not self._warned:
                self._warned = True
                with suppress(RuntimeWarning):  # if warnings are errors
                    warnings.warn(f"the fit goes on, but its checkpoint failed: {error}", RuntimeWarning, stacklevel=1)
        self._due = (now := time.perf_counter()) + checkpoint.interval(now - began)

    def _discard(self) -> None:
        if self.checkpoint and not self._processes.rank:
            with suppress(OSError):
                self.checkpoint.file.resolve().unlink()

    def _interrupt(self, number: int, _: object) -> None:
        # The flag outlives an exception that is swallowed, as one is in the callbacks of numba's compiler.
        again, self.stopping = self.stopping, True
        if (again and number == signal.SIGINT) or not self._patient:
            raise KeyboardInterrupt
