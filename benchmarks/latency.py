"""The waits that are not sampling: starting a command, compiling on first use, and sharing the machine.

    python -m benchmarks.latency                       # about five minutes
    python -m benchmarks.latency --only busy           # about three; it needs an otherwise idle machine

Each measure is of new processes, with Python's bytecode cached as it is in an installed package.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.common import records, row

THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
USUAL = {
    name: value
    for name, value in os.environ.items()
    if name not in (*THREADS, "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "PYTHONDONTWRITEBYTECODE")
}
ONE_THREAD = USUAL | dict.fromkeys(THREADS, "1")

#: The model, its settings, the engine, its settings, and how many of Yelp's reviews it gets.
FITS: dict[str, tuple[str, dict[str, Any], str, dict[str, Any], int]] = {
    "SawETM by SVI": ("sawetm", {"num_topics": [100, 30]}, "SVI", {"epochs": 8}, 4000),
    "ProdLDA by SVI": ("prodlda", {"num_topics": 100}, "SVI", {"epochs": 8}, 4000),
    "LDA by Gibbs": ("lda", {"num_topics": 50}, "Gibbs", {"sweeps": 200}, 8000),
    "PGBN by Gibbs": ("pgbn", {"num_topics": [50, 15]}, "Gibbs", {"sweeps": 60}, 4000),
    "CTM by a derived sampler": ("ctm", {"num_topics": 20}, "Gibbs", {"sweeps": 60}, 4000),
    "LDA by NUTS": (
        "lda",
        {"num_topics": 8},
        "NUTS",
        {"draws": 9, "warmup": 9, "chains": 1, "max_tree_depth": 4},
        1000,
    ),
    "LDA by anchor words": ("lda", {"num_topics": 100}, "AnchorWords", {}, 8000),
}
# It fits whatever each line asks for, so that two of them can start at the same moment.
WORKER = """
import json, sys, time
import ppl_topics as pt
corpus = pt.Corpus.read(sys.argv[1], max_words=5000)
for line in sys.stdin:
    (model, settings, engine, options, size), threads = json.loads(line)
    documents, began, spent = corpus[:size], time.perf_counter(), time.process_time()
    pt.fit(model, documents, getattr(pt.inference, engine)(**options), threads=threads, **settings)
    print(time.perf_counter() - began, time.process_time() - spent, flush=True)
"""
FIRST_USE = """
import sys, time
import ppl_topics as pt, sklearn.cluster
corpus, engine, times = pt.Corpus.read(sys.argv[1]), pt.inference.Gibbs(12), []
for _ in range(2):
    began = time.process_time()
    pt.fit(sys.argv[2], corpus, engine, threads=1).transform(corpus[:5], threads=1)
    times.append(time.process_time() - began)
print(times[0] - times[1])
"""


def reviews(folder: Path, count: int, name: str = "yelp") -> Path:
    path = folder / f"{name}-{count}.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records(name)[:count]))
    return path


def command_seconds(*arguments: Any, repeats: int = 5) -> float:
    """The least processor time, on one thread."""
    times = []
    for _ in range(repeats):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, "-m", "ppl_topics", *arguments], env=ONE_THREAD, capture_output=True, check=True
        )
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def commands(folder: Path, _: list[str]) -> None:
    file, lda, deep = reviews(folder, 200, "tripadvisor"), folder / "lda", folder / "sawetm"
    command_seconds("fit", file, "--out", deep, "--model", "sawetm", "--topics", "10,3", "--epochs", "2", repeats=1)
    for name, arguments, target in (
        ("`fit`, choosing the number of topics", ("fit", file, "--out", lda, "--overwrite"), 2.5),
        ("`fit --topics 20`", ("fit", file, "--out", lda, "--overwrite", "--topics", "20"), 2.5),
        ("`topics`, LDA", ("topics", lda), 0.7),
        ("`topics`, SawETM", ("topics", deep), 0.7),
        ("`transform` of 200 documents, LDA", ("transform", lda, file), 0.7),
    ):
        seconds = command_seconds(*arguments, repeats=3 if arguments[0] == "fit" else 5)
        row(name, f"{seconds:.2f} s", target=f"{target} s", met=seconds <= target)


def compiling(folder: Path, _: list[str]) -> None:
    """What the first fit and transform take beyond the second, with nothing cached."""
    file = reviews(folder, 200)
    for model in ("lda", "graphlda"):
        environment = ONE_THREAD | {"NUMBA_CACHE_DIR": str(folder / model / "cache")}
        seconds = float(subprocess.check_output([sys.executable, "-c", FIRST_USE, file, model], env=environment))
        row(f"compiling {model}", f"{seconds:.1f} s")


def busy(folder: Path, chosen: list[str]) -> None:
    """Two fits at once with the default threads, against two at once with one thread each."""
    command = [sys.executable, "-W", "ignore", "-c", WORKER, reviews(folder, 8000)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    pair = [subprocess.Popen(command, env=USUAL, **pipes) for _ in range(2)]

    def together(workers: list[Any], fit: Any, threads: int | None) -> tuple[float, float]:
        for worker in workers:
            print(json.dumps([fit, threads]), file=worker.stdin)
        wall, spent = zip(*(map(float, worker.stdout.readline().split()) for worker in workers), strict=True)
        time.sleep(0.1)  # for threads that still spin
        return sum(wall) / len(wall), sum(spent) / len(spent)

    for name, fit in FITS.items():
        if not chosen or any(part.lower() in name.lower() for part in chosen):
            brief = {setting: 2 if setting in ("epochs", "sweeps") else value for setting, value in fit[3].items()}
            together(pair, (*fit[:3], brief, 300), None)  # imports and compiles
            single, both, alone = together(pair, fit, 1), together(pair, fit, None), together(pair[:1], fit, None)
            ours, peer = (f"{wall:.1f} s ({spent:.1f} processor s)" for wall, spent in (both, single))
            ratio = both[0] / single[0]
            row(f"{name}, two at once", ours, f"one thread: {peer}", f"{ratio:.2f}×", "1.3×", ratio <= 1.3)
            row(f"{name}, alone", f"{alone[0]:.1f} s ({alone[1]:.1f} processor s)")
    for worker in pair:
        worker.communicate()


if __name__ == "__main__":
    parts = {"commands": commands, "compiling": compiling, "busy": busy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--fits", nargs="+", default=[], help="for busy, parts of the fits' names")
    options = parser.parse_args()
    print("| Measure | Ours | Peer | Result | Target | |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.only:
            parts[part](Path(scratch), options.fits)
