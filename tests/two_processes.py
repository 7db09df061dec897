"""What each of two processes does under torchrun, for test_distributed.py. The results go to the folder given."""

import io
import os
import pickle
import signal
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import ppl_topics as pt
from ppl_topics import cli, models
from ppl_topics.compute import shared_memory
from ppl_topics.compute.adam import Adam
from ppl_topics.compute.processes import ALONE, join
from ppl_topics.corpus.batch import Batches
from ppl_topics.inference import SVI, Chain, Checkpoint, Gibbs, Hybrid
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.runtime.control import RunControl
from ppl_topics.inference.svi.optimiser import Optimiser, Rates
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.isolation import isolated
from ppl_topics.tracing.sites import centre
from tests import tiny, user_models
from tests.stand_in_gpu import gpus

FEW = np.array([[2, 1, 0], [0, 1, 1], [0, 0, 0], [0, 0, 1]])
PARTS = [("i4", 3), ("f8", (70, 3)), ("f4", 0), ("u1", 5), ("f4", (30, 40)), ("i8", 1)]
ALPHA, ETA, SWEEPS = np.array([0.3, 0.9]), 0.4, 1500
LONG = tiny.corpus(matrix=100 * tiny.counts())  # enough tokens for two groups
GIBBS = models.LDA(4, seed_words=[["w0"]]), LONG, Gibbs(12, thin=2)
STEPPED = {"topicnet": tiny.model("topicnet"), "lda": models.LDA(4), "own": user_models.LogisticNormal(3)}
RANDOM = {"batch_size": 10, "start": "random"}
FITS = {
    "svi": (tiny.model("sawetm"), tiny.corpus(), SVI(3, **RANDOM)),
    "hybrid": (tiny.model("whai"), tiny.corpus(), Hybrid(2, **RANDOM)),
    "graph": (tiny.model("graphlda"), tiny.corpus(), SVI(2, **RANDOM)),
    "batches of one": (models.LDA(2), tiny.corpus()[:3], SVI(1, batch_size=1)),
    "gibbs": GIBBS,
    "many topics": (models.LDA(300, seed_words=[["w0"]]), LONG, Gibbs(8, thin=2, start="random")),
}


def first_step(model, processes=ALONE):
    """The bound, the gradients and the natural step for one batch of 15, with each draw at its guide's centre."""
    corpus, found, draw = tiny.corpus(), {}, Variational._draw

    def without_noise(self, q):
        return (
            draw(self, q)
            if hasattr(q, "geometric_mean") or hasattr(getattr(q, "base_dist", q), "factor")
            else centre(q)
        )

    with isolated(0, 1):
        variational = Variational(model.resolved(corpus.vocabulary), models.Shape.of(corpus), None)
        optimiser = Optimiser(variational, 1, torch.device("cpu"))
        batch = next(Batches(corpus.counts).shuffled(15, np.random.default_rng(0), processes=processes))
        with mock.patch.object(Variational, "_draw", without_noise), mock.patch.object(Adam, "step"):
            found["bound"] = optimiser.step(batch, Rates(0, 0, 0.5), processes)
    found |= {name: p.grad for name, p in variational.named_parameters() if p.grad is not None and p.grad.any()}
    return {name: value.detach().numpy() for name, value in (found | dict(variational.named_buffers())).items()}


def visited_states(processes, masses=True):
    corpus = pt.Corpus.from_counts(FEW, ["a", "b", "c"])
    kernel = LDAKernel(models.LDA(2, ALPHA, ETA), corpus, Chain(np.random.default_rng(0), team=processes))
    if not masses:
        kernel.group_masses = lambda sums: np.ones(sums.shape)
    own = np.array([(kernel.sweep(), kernel.topics.copy())[1] for _ in range(SWEEPS)])
    return np.ravel_multi_index(processes.joined(own.T), [2] * FEW.sum())


def exchanged(processes):
    """Parts of several types and layouts, some larger than a slot of the shared memory."""
    rng = np.random.default_rng(processes.rank)
    parts = [rng.integers(99, size=shape).astype(kind) for kind, shape in PARTS]
    sums, shared = ([torch.tensor(part).t() for part in parts] for _ in "12")
    processes.add(*sums)
    processes.share([(place % 2, part) for place, part in enumerate(shared)])
    return parts, [part.t().numpy() for part in sums], [part.t().numpy() for part in shared], processes.joined(parts[1])


def small_slots(processes):
    with mock.patch.object(shared_memory, "SLOT", 256):
        return replace(
            processes,
            shared=shared_memory.SharedMemory.open(replace(processes, shared=None)),
        )


def board_of_two_machines(processes):
    """The second process finds some other file where the first one's memory should be."""
    with mock.patch.object(os, "readlink", (lambda _: "/notes.txt") if processes.rank else os.readlink):
        return shared_memory.SharedMemory.open(processes)


def refusal(*call, **options):
    try:
        pt.fit(*call, distributed=True, **options)
    except pt.InputError as error:
        return str(error)


def fitted(name, **options):
    return pt.fit(*FITS[name], threads=1, distributed=True, **options)


def killed_midway(name, folder, rank):
    """The second process dies at its fifth pause. torchrun then starts both again."""
    pause, calls, mark = RunControl.pause, count(), folder / f"killed in {name}"

    def dying(*args):
        if next(calls) == 4 and rank and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return pause(*args)

    with mock.patch.object(RunControl, "pause", dying):
        return fitted(name, checkpoint=Checkpoint(folder / name, every=0)), next(calls)


def interrupted(name, folder, rank):
    """Only the second process gets the signal, and it asks to go on while the first is still writing."""
    write = Checkpoint.write

    def slowly(*args):
        time.sleep(0.3)
        write(*args)

    try:
        with tiny.ctrl_c_at(3 if rank else None), mock.patch.object(Checkpoint, "write", slowly):
            fitted(name, checkpoint=folder / name)
    except pt.Interrupted as stop:
        return stop.fit.run, fitted(name, checkpoint=folder / name)


def command(*arguments):
    """Its exit code, and what this process printed on each stream."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as error:
        return cli.main(list(map(str, arguments))), out.getvalue(), error.getvalue()


def commands(folder, processes):
    """`fit` chooses its size, is stopped by a Ctrl-C in the second process, and goes on."""
    fit = "fit", folder / "in.txt", "--out", folder / "out", "--sweeps", 12, "--threads", 1
    with tiny.ctrl_c_at(3 if processes.rank else None):
        results = {"stopped": command(*fit), "kept": sorted(path.name for path in (folder / "out").glob("[!.]*"))}
    processes.barrier()
    results["fit"] = command(*fit)
    return results | {
        "topics": command("topics", folder / "out"),
        "missing": command("fit", "none.txt", *fit[2:], "--overwrite"),
    }


def on_gpus(count):
    """Where each trained, and what. NCCL takes no two processes on one GPU."""

    def checked(collective):
        def exchange(tensor, *args, **kwargs):
            on_device.append(tensor.is_cuda)
            return collective(tensor, *args, **kwargs)

        return mock.patch.object(torch.distributed, collective.__name__, exchange)

    on_device = []
    with gpus(count), checked(torch.distributed.all_reduce), checked(torch.distributed.broadcast):
        fit = pt.fit(tiny.model("whai"), tiny.corpus(), Hybrid(1, start="random"), threads=1, distributed=True)
    return fit.run.device, any(on_device), fit.topic_word()


if __name__ == "__main__":
    folder, processes = Path(sys.argv[1]), join()
    results = {"killed": killed_midway("gibbs", folder, processes.rank)}
    results["interrupted"] = {name: interrupted(name, folder, processes.rank) for name in ("svi", "graph")}
    results["fits"] = {name: fitted(name) for name in FITS}
    results["steps"] = {name: first_step(model, processes) for name, model in STEPPED.items()}
    sockets = replace(processes, shared=None)
    results["exchanges"] = [exchanged(each) for each in (processes, sockets, small_slots(processes))]
    results["boards"] = processes.shared is not None, board_of_two_machines(processes) is not None
    results["steps over sockets"] = {name: first_step(model, sockets) for name, model in STEPPED.items()}
    results["states"] = visited_states(processes), visited_states(processes, masses=False)
    results["refusals"] = refusal(*GIBBS, seed=processes.rank), refusal("pgbn", LONG, num_topics=2)
    results["gpus"] = {count: on_gpus(count) for count in (1, 2)}
    results["commands"] = commands(folder, processes)
    (folder / f"{processes.rank}.pickle").write_bytes(pickle.dumps(results))
