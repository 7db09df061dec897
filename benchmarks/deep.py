"""The neural and deep models: speed beside TopMost, memory, and quality under default settings.
`hierarchies` has the layered models' quality.

Fits use one thread, so that two parts can run at once on two cores; `steps` and `kernel` should run alone.
"""

import itertools
import multiprocessing
import os
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch

import ppl_topics as pt
from benchmarks import topmost_peer
from benchmarks.common import main, row, spent, splits, timed, tomotopy_fit, tomotopy_lda
from ppl_topics import catalog
from ppl_topics.compute.allocator import reusing_memory
from ppl_topics.corpus.batch import Batches
from ppl_topics.inference import SVI
from ppl_topics.inference.runtime.devices import CPU
from ppl_topics.inference.svi.optimiser import Rates
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import Gaussian, Shape
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts import gaussian_kernel

SEEDS = range(int(os.environ.get("SEEDS", 3)))
SAWTOOTH = "sawetm", "gaussian-sawetm", "hyperminer"


def our_stepper(name: str, corpus: pt.Corpus, device: torch.device, **settings: Any) -> Callable[[], None]:
    variational = Variational(catalog.create(name, **settings), Shape.of(corpus), None).to(device)
    optimiser, rng = SVI().optimiser(variational, device), np.random.default_rng(0)
    batches = Batches(corpus.counts, device=device)
    stream = itertools.chain.from_iterable(batches.shuffled(200, rng) for _ in itertools.count())
    return lambda: optimiser.step(next(stream), Rates(0.002, 0.002, 0.03))


_LAYERS = {"num_topics_list": [8, 30, 100]}
STEPS = {  # our settings at TopMost's default sizes, its settings, and the target
    "prodlda": ({"num_topics": 100, "hidden_dim": 200}, {"num_topics": 100}, 2.5),
    "etm": ({"num_topics": 100, "hidden_dim": 800, "embedding_dim": 200}, {"num_topics": 100, "train_WE": True}, 3),
    "sawetm": ({"hidden_dim": 256, "embedding_dim": 100}, _LAYERS, 4),
    "hyperminer": ({"hidden_dim": 300, "embedding_dim": 50}, _LAYERS, 40),
}


def step_seconds(step: Callable[[], None], count: int, device: torch.device) -> float:
    def run() -> None:
        for _ in range(count):
            step()
        getattr(torch, device.type).synchronize()

    return (spent if device.type == "cpu" else timed)(run, 4)[0] / count


def peer_stepper(model: str, counts: Any, device: torch.device) -> Callable[[], None]:
    """Its corpus is dense already."""
    dense, settings = torch.tensor(counts[:4000].toarray(), dtype=torch.float32, device=device), STEPS[model][1]
    settings = settings | {"device": device} if settings is _LAYERS else settings
    step = topmost_peer.stepper(topmost_peer.model_class(model)(counts.shape[1], **settings).to(device))
    return lambda: step(dense[torch.randint(len(dense), (200,), device=device)])


def peer_step_seconds(model: str, counts: Any) -> tuple[float, float]:
    """As it comes, and then with our allocator setting and flushed denormals."""
    torch.set_num_threads(1)
    seconds = partial(step_seconds, peer_stepper(model, counts, CPU), 1 if "hyper" in model else 6, CPU)
    stock = seconds()
    torch.set_flush_denormal(True)
    with reusing_memory():
        return stock, seconds()


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def steps(name: str) -> None:
    """A step of 200 documents on the processor. `benchmarks.gpu` times it on a GPU."""
    train = splits(name)[0]
    for model, (settings, _, target) in STEPS.items():
        with isolated(0, 1), reusing_memory():
            ours = step_seconds(our_stepper(model, train, CPU, **settings), 20, CPU)
        stock, helped = in_new_process(peer_step_seconds, model, train.counts)
        row(
            f"{model}: ms a step (the peer given our allocator setting)",
            f"{1e3 * ours:.1f}",
            f"{1e3 * stock:.0f} ({1e3 * helped:.0f})",
            f"{stock / ours:.1f}× ({helped / ours:.1f}×)",
            f"{target}×",
            stock >= target * ours,
        )


def kernel(_: str) -> None:
    with isolated(0, 1):
        lower, upper = (torch.randn(size, 200).mul(0.5).requires_grad_() for size in (8000, 256))

        def run(function: Any) -> torch.Tensor:
            scores = function(*Gaussian.moments(lower), *Gaussian.moments(upper))
            scores.backward(torch.ones_like(scores))
            return scores.detach()

        (ours, scores), theirs = (
            timed(lambda: run(gaussian_kernel.log_kernel), 3),
            timed(lambda: run(gaussian_kernel.broadcast))[0],
        )
        with torch.no_grad():
            exact = gaussian_kernel.blocked(*Gaussian.moments(lower.double()), *Gaussian.moments(upper.double()))
    error = (scores - exact).abs().max().item()
    measure, met = (
        "Gaussian kernel, V=8,000, K=256, D=100: seconds forward and backward",
        theirs >= 15 * ours and error <= 1e-3,
    )
    row(
        measure,
        f"{ours:.2f} (error {error:.0e})",
        f"{theirs:.1f} (broadcasting)",
        f"{theirs / ours:.0f}×",
        "15×, 0.001",
        met,
    )


def _peak_gigabytes(model: str) -> float:
    corpus = pt.simulate(pt.models.LDA(20, 0.1, 0.05), 1000, 100, 50_000)[0]
    pt.fit(model, corpus, SVI(2, device="cpu"), num_topics=[256, 64, 16], embedding_dim=100, threads=1).transform(
        corpus
    )
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def memory(_: str) -> None:
    for model in SAWTOOTH[1:]:
        peak = in_new_process(_peak_gigabytes, model)
        row(f"{model}: peak GB of a whole fit, V=50,000, K=256, D=100", f"{peak:.2f}", target="2", met=peak < 2)


@cache
def fits(model: str, name: str, widths: Any = None, **settings: Any) -> list[pt.Fit]:
    settings |= {} if widths is None else {"num_topics": widths}
    return [pt.fit(model, splits(name)[0], seed=seed, threads=1, **settings) for seed in SEEDS]


def scores(group: list[pt.Fit], name: str, protocol: str | None = None) -> np.ndarray:
    """Means of perplexity, NPMI and diversity, and under a protocol of purity and NMI in percent."""
    train, test = splits(name)
    rows = [[pt.perplexity(fit, test, threads=1), pt.coherence(fit, train), pt.diversity(fit)] for fit in group]
    for values, fit in zip(rows, group if protocol else [], strict=False):
        clusters = pt.clustering(fit, test, protocol=protocol)
        values += [100 * clusters["purity"], 100 * clusters["nmi"]]
    return np.mean(rows, 0)


def shown(values: np.ndarray) -> str:
    return f"{values[0]:,.0f} / {values[1]:.3f} / {values[2]:.3f}"


def wide(name: str) -> None:
    values = scores(fits("hyperminer", name, (560, 325, 83, 12, 2)), name)
    met = values[0] <= 1675 and values[2] >= 0.30
    row(
        "hyperminer, 560, 325, 83, 12, 2: perplexity / NPMI / diversity",
        shown(values),
        target="1,675 / – / .30",
        met=met,
    )


def short(_: str) -> None:
    train = splits("tmn")[0]
    (peer := tomotopy_lda(train, 50)).train(500, workers=1)
    theirs = shown(scores([tomotopy_fit(peer, train.vocabulary)], "tmn"))
    for model in SAWTOOTH:
        values = scores(fits(model, "tmn", (50, 20, 5)), "tmn")
        met = values[0] <= 1560 and values[2] >= 0.70
        measure = f"{model}, tmn, 50, 20, 5, and tomotopy's LDA: perplexity / NPMI / diversity"
        row(measure, shown(values), theirs, target="1,560 / – / .70", met=met)


def flat(model: str, name: str) -> None:
    def text(values: np.ndarray) -> str:
        return f"{values[0]:.3f} / {values[1]:.2f} / {values[2]:.1f} / {values[3]:.1f}"

    train, test = splits(name)
    measure, ours = f"{model}: NPMI / diversity / purity / NMI", scores(fits(model, name), name, "classes")[1:]
    if model not in ("prodlda", "etm"):
        return row(measure, text(ours), target="no collapse: diversity .5", met=ours[1] >= 0.5)
    peer = topmost_peer.trained(model, name)
    topics = torch.tensor(peer["topics"])
    fit = pt.from_topics(topics.softmax(1) if topics.min() < 0 else topics, train.vocabulary)
    fit.inferencer.transform = lambda *_: peer["proportions"]  # its own encoder's
    clusters = pt.clustering(fit, test)
    theirs = np.array([pt.coherence(fit, train), pt.diversity(fit), 100 * clusters["purity"], 100 * clusters["nmi"]])
    row(
        measure,
        text(ours),
        text(theirs),
        target="no worse on NPMI and clustering",
        met=all((ours >= theirs)[[0, 2, 3]]),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, kernel, memory, wide, short)}
    parts |= {model: partial(flat, model) for model in ("prodlda", "nvitm", "etm", "hyperetm", "whai")}
    main(__doc__, parts, ["20ng"])
