"""SVI against TopMost on one GPU: the time of a step, and of HyperMiner's 300 epochs at its paper's widths.

The corpus is 20 Newsgroups, or a simulated one of its size if that is absent. CUDA_VISIBLE_DEVICES chooses among cards.
`--stand-in` checks the code at a small size on the tests' stand-in for a GPU, and judges no target.
"""

import argparse
import importlib.util
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

import ppl_topics as pt
from benchmarks import deep
from benchmarks.common import DATA, row, splits, timed
from benchmarks.papers.hyperminer import MODELS, WIDTHS
from ppl_topics.inference import SVI
from ppl_topics.models.isolation import isolated
from tests.stand_in_gpu import gpus

SPEEDUPS = {"prodlda": 5, "sawetm": 5, "hyperminer": 20}
EPOCHS, SECONDS = 300, 60
_PATIENCE = 180  # seconds of training, so that a slow card still gets an answer


def corpus(small: bool) -> tuple[str, pt.Corpus]:
    if not small and (DATA / "20ng.jsonl.gz").exists():
        return "20 Newsgroups", splits("20ng")[0]
    documents, words = (400, 300) if small else (11_314, 8000)
    lengths = np.random.default_rng(0).lognormal(4.2, 0.9, documents).astype(int) + 1
    model = pt.models.LDA(100, alpha=0.03, eta=0.01)
    return "simulated", pt.simulate(model, num_docs=documents, doc_length=lengths, vocab_size=words, seed=0)[0]


def steps(train: pt.Corpus, device: torch.device, judged: bool) -> None:
    """200 documents at TopMost's default sizes. Its corpus is on the card already, as a dense matrix."""
    for model, target in SPEEDUPS.items():
        with isolated(0, 1, device):
            step = deep.our_stepper(model, train, device, **deep.STEPS[model][0])
            ours = deep.step_seconds(step, 20 if judged else 1, device)
            theirs = deep.step_seconds(deep.peer_stepper(model, train.counts, device), 20 if judged else 1, device)
        verdict = (f"{target}×", theirs >= target * ours) if judged else ()
        row(f"{model}: ms a step", f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.1f}×", *verdict)


def long_fit(train: pt.Corpus, device: torch.device, epochs: int, widths: Sequence[int], judged: bool) -> None:
    """The start runs on the processor, so the epochs are also timed without it."""

    def fit(documents: pt.Corpus, layers: Sequence[int], engine: SVI) -> pt.Fit:
        return pt.fit("hyperminer", documents, engine, num_topics=layers, **MODELS["HyperMiner"][0])

    fit(train[:400], [4, 2], SVI(1, device=device))  # compiles the start
    trial = fit(train, widths, SVI(3, start="random", device=device)).trace["seconds"][0]
    run = min(epochs, max(int(_PATIENCE / (trial[-1] - trial[-2])), 2))
    whole, result = timed(lambda: fit(train, widths, SVI(run, device=device)))
    ends = result.trace["seconds"][0]
    title = f"hyperminer, {run} of {epochs} epochs at {', '.join(map(str, widths))}"
    verdict = (f"{SECONDS} s", run == epochs and whole <= SECONDS) if judged else ()
    row(f"{title}: all of `pt.fit`", f"{whole:.1f} s", "", "", *verdict)
    row(f"{title}: the epochs after the first", f"{ends[-1] - ends[0]:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["steps", "fit"], default=["steps", "fit"])
    parser.add_argument("--stand-in", action="store_true")
    options = parser.parse_args()
    if not (options.stand_in or torch.cuda.is_available()):
        raise SystemExit(f"This benchmark needs a GPU, and torch {torch.__version__} finds none. Nothing was measured.")
    if "steps" in options.only and importlib.util.find_spec("topmost") is None:
        raise SystemExit("The peer is missing: pip install --no-deps topmost")
    device, (name, train), judged = torch.device("cuda:0"), corpus(options.stand_in), not options.stand_in
    with nullcontext() if judged else gpus():
        print(f"{torch.cuda.get_device_name(device)}; torch {torch.__version__}; {name}, {len(train):,} documents\n")
        print("| Measure | Ours | TopMost | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)
        if "steps" in options.only:
            steps(train, device, judged)
        if "fit" in options.only:
            long_fit(train, device, *((EPOCHS, WIDTHS) if judged else (2, (8, 4, 2))), judged)


if __name__ == "__main__":
    main()
