"""One single-threaded fit from a store, alone or under torchrun, for other benchmarks. It writes its seconds a pass."""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np

import ppl_topics as pt
from ppl_topics.compute import shared_memory
from ppl_topics.inference import SVI, AnchorWords, Gibbs

SIZES = {"lda": 50, "anchor": 50, "sawetm": [50, 16]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("name", choices=SIZES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--cold", dest="start", action="store_const", const="random", default="warm")
    parser.add_argument("--transform", action="store_true")
    parser.add_argument("--processor-time", action="store_true")
    parser.add_argument("--sockets", action="store_true", help="share no memory, as processes on two machines would")
    given = parser.parse_args()
    if given.processor_time:
        time.perf_counter = time.process_time  # the clock of `fit.trace`
    if given.sockets:
        shared_memory.MOST_PROCESSES = 0
    corpus = pt.Corpus.read(given.store)
    engines = {
        "lda": Gibbs(given.passes, start=given.start),
        "sawetm": SVI(given.passes, batch_size=given.batch, start=given.start),
        "anchor": AnchorWords(),
    }
    options = {"threads": 1, "distributed": True, "checkpoint": given.out.with_suffix(".ppk")}
    fit = pt.fit(given.name, corpus, engines[given.name], num_topics=SIZES[given.name], **options)
    if given.transform:
        fit.transform(corpus, threads=1)
    seconds = fit.run.seconds
    if fit.trace:  # the later half, since the first passes are slower
        steps, clock = (fit.trace[name][0] for name in ("step", "seconds"))
        seconds = np.median((np.diff(clock) / np.diff(steps))[(len(steps) - 1) // 2 :])
    if os.environ.get("RANK", "0") == "0":
        given.out.write_text(json.dumps(float(seconds)))


if __name__ == "__main__":
    main()
