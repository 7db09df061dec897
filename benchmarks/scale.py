"""Corpora past memory: python -m benchmarks.scale --corpus 100000 1000000

A corpus is named by its number of documents. Texts and stores are kept in the folder PPL_TOPICS_STORES.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np

from benchmarks import common
from ppl_topics.compute.atomic import replacing
from ppl_topics.corpus import Corpus

FOLDER = Path(os.environ.get("PPL_TOPICS_STORES", Path(__file__).parent / ".cache"))
TOPICS, WORDS, LENGTH, BLOCK = 50, 20_000, 100, 10_000
FITS = {"lda": ("--passes", 32), "sawetm": ("--passes", 2, "--batch", 2000), "anchor": ()}
_FIRST: dict[str, tuple[int, float]] = {}  # each model's first corpus, and its seconds a pass


def text_file(size: int) -> Path:
    """JSON Lines drawn from LDA with α = 0.1, and topics around Zipf's law. A label is the document's largest topic."""
    path = FOLDER / f"simulated-{size}.jsonl"
    if path.exists():
        return path
    rng = np.random.default_rng(0)
    syllables = list(map("".join, product("bdfgklmnprstvz", "aeiou")))
    words = np.array(list(map("".join, islice(product(syllables, repeat=3), 0, 17 * WORDS, 17))), object)
    zipf = 1 / np.arange(50, WORDS + 50)
    topics = rng.dirichlet(0.05 * WORDS * zipf / zipf.sum(), TOPICS)
    FOLDER.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        for start in range(0, size, BLOCK):
            shares = rng.multinomial(LENGTH, rng.dirichlet(np.full(TOPICS, 0.1), min(BLOCK, size - start)))
            assigned = np.repeat(np.tile(np.arange(TOPICS, dtype=np.uint8), len(shares)), shares.ravel())
            tokens = np.empty(len(assigned), np.intp)
            tokens[np.argsort(assigned, kind="stable")] = np.concatenate(
                [rng.choice(WORDS, count, p=topic) for count, topic in zip(shares.sum(0), topics, strict=True)]
            )
            documents = zip(words[tokens].reshape(-1, LENGTH).tolist(), shares.argmax(1).tolist(), strict=True)
            for row, (document, label) in enumerate(documents, start):
                file.write(json.dumps({"id": row, "text": " ".join(document), "label": label}).encode() + b"\n")
    return path


def store_file(size: int) -> Path:
    path = FOLDER / f"simulated-{size}.ppc"
    if not path.exists():
        Corpus.prepare(text_file(size), path)
    return path


def anonymous_bytes(pid: int) -> int:
    """The memory of a process and its descendants that no file backs. Linux only."""
    total = 0
    with contextlib.suppress(OSError):  # it may end meanwhile
        status = Path(f"/proc/{pid}/status").read_text().splitlines()
        total += sum(1024 * int(line.split()[1]) for line in status if line.startswith("RssAnon:"))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(anonymous_bytes(int(child)) for child in children.read_text().split())
    return total


def measured(*arguments: object) -> tuple[float, float]:
    """The seconds that Python takes with these arguments, and its peak anonymous memory in MB, sampled every 20 ms."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *map(str, arguments)]) as process:
        while process.poll() is None:
            peak = max(peak, anonymous_bytes(process.pid))
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - began, peak / 1e6


def prepare(corpus: str) -> None:
    text = text_file(size := int(corpus))
    store = text.with_suffix(".ppc")
    seconds, peak = measured("-m", "ppl_topics", "prepare", text, "--out", store, "--overwrite", "--quiet")
    files = f"{text.stat().st_size / 1e6:,.0f} MB of text, {store.stat().st_size / 1e6:,.0f} MB stored"
    common.row(f"prepare {size:,} documents", f"{seconds:.1f} s, {peak:.0f} MB", "", files, "2 GB", peak < 2000)


def opening(corpus: str) -> None:
    store = store_file(size := int(corpus))
    seconds, peak = measured("-c", "import sys, ppl_topics; ppl_topics.Corpus.read(sys.argv[1]).num_tokens", store)
    common.row(f"open and check {size:,} documents", f"{seconds:.1f} s, {peak:.0f} MB")


def fitted(size: int, name: str, *options: object, launcher: tuple[str, ...] = ()) -> tuple[float, float]:
    """The seconds a pass, and the peak memory, of `benchmarks.passes` with these options and one thread."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "seconds.json")
        peak = measured(*launcher, "-m", "benchmarks.passes", store_file(size), name, out, *options)[1]
        return json.loads(out.read_text()), peak


def fitting(corpus: str, name: str) -> None:
    """A fit with a checkpoint, and then `transform` of all its documents."""
    each, peak = fitted(size := int(corpus), name, *FITS[name], "--transform", "--processor-time")
    first_size, first = _FIRST.setdefault(name, (size, each))
    growth = f"{each / first:.1f}× the time for {size / first_size:.0f}× the documents" if size > first_size else ""
    met = peak < 2000 and each / first <= 1.1 * size / first_size
    common.row(f"{name} on {size:,} documents", f"{each:.3g} s a pass, {peak:.0f} MB", "", growth, "2 GB, 11×", met)


if __name__ == "__main__":
    fits = {name: partial(fitting, name=name) for name in FITS}
    common.main(__doc__, {"prepare": prepare, "open": opening} | fits, ["100000", "1000000"])
