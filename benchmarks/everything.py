"""Time every model under every engine that supports it, through every interface, with peak memory.

Each row is a new process with the library imported, or for the command line a whole command a cell. Run it twice on a
new checkout, since the first run compiles. Times are seconds, and memory the largest resident size in megabytes.
"""

import argparse
import compileall
import dataclasses
import json
import multiprocessing
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import ppl_topics as pt
from benchmarks.common import records
from ppl_topics import catalog

SIZES = {"200": ("tripadvisor", 200), "20ng": ("20ng", None), "100k": ("tripadvisor-100k", None)}
PHASES = "read", "fit", "transform", "save", "load", "metrics", "diagnose", "report"
_SUPERVISED = "labeled-lda", "slda", "slda-theta", "supanchor"
_UNSIZED = "labeled-lda", "topicnet", "hyperminer-kg"


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    engine: str
    folder: Path
    steps: int | None
    threads: int | None

    @property
    def sizes(self) -> dict[str, Any]:
        layers = [20, 5] if catalog.entry(self.name).layered else 20
        return {} if self.name in _UNSIZED else {"num_topics": layers}

    @property
    def lengths(self) -> dict[str, int]:
        """A sampler gets ten sweeps for each epoch, which is about as much work. NUTS would need hours."""
        if self.engine == "nuts":
            return {"draws": 10, "warmup": 10, "chains": 1, "max_tree_depth": 4}
        steps = {"gibbs": {"sweeps": 10}, "svi": {"epochs": 1}, "hybrid": {"epochs": 1}}.get(self.engine, {})
        return {name: self.steps * each for name, each in steps.items()} if self.steps else {}

    @property
    def label(self) -> str | None:
        return "label" if self.name in _SUPERVISED else None


class Clock(dict[str, float]):
    def __call__(self, phase: str, work: Callable[[], Any]) -> Any:
        began, result = time.perf_counter(), work()
        self[phase] = self.get(phase, 0) + time.perf_counter() - began
        return result


def python(case: Case) -> dict[str, float]:
    clock, saved, threads = Clock(), case.folder / "model.ppt", case.threads
    train, test = (clock("read", lambda n=n: pt.Corpus.read(case.folder / n, label=case.label)) for n in _FILES)
    engine = catalog.ENGINES[case.engine](**case.lengths)
    fit = clock("fit", lambda: pt.fit(case.name, train, engine, threads=threads, **case.sizes))
    clock("transform", lambda: fit.transform(test, threads=threads))
    clock("save", lambda: fit.save(saved))
    clock("load", lambda: pt.load(saved))
    clock("metrics", lambda: (pt.perplexity(fit, test, threads=threads), pt.coherence(fit, train), pt.diversity(fit)))
    clock("diagnose", lambda: pt.diagnose(fit))
    clock("report", lambda: pt.report(fit, case.folder / "report.html", threads=threads))
    return dict(clock, memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)


def sklearn(case: Case) -> dict[str, float]:
    clock = Clock()
    train, test = ([*map(json.loads, (case.folder / name).read_text().splitlines())] for name in _FILES)
    texts, labels = ([document[key] for document in train] for key in ("text", "label"))
    engine, new = catalog.ENGINES[case.engine](**case.lengths), [document["text"] for document in test]
    estimator = pt.TopicEstimator(case.name, engine=engine, threads=case.threads, **case.sizes)
    clock("fit", lambda: estimator.fit(texts, labels if case.label else None))
    clock("transform", lambda: estimator.transform(new))
    saved = clock("save", lambda: pickle.dumps(estimator))
    clock("load", lambda: pickle.loads(saved))
    clock("metrics", lambda: estimator.score(new, [document["label"] for document in test] if case.label else None))
    return dict(clock, memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)


def command(case: Case) -> dict[str, float]:
    """`fit` also reads, saves, and writes the tables and the report; every cell includes start-up."""
    clock, threads = Clock(), f"--threads {case.threads}" if case.threads else ""
    options = " ".join(f"--set {name}={value}" for name, value in case.lengths.items())
    options += "".join(f" --topics {str(size).strip('[]').replace(' ', '')}" for size in case.sizes.values())
    options += " --label label" if case.label else ""
    lines = {
        "fit": f"fit train.jsonl --model {case.name} --engine {case.engine} {options} {threads} --out out --overwrite",
        "transform": f"transform out test.jsonl {threads}",
        "load": "topics out",
        "metrics": f"evaluate out test.jsonl {threads}",
        "diagnose": "diagnose out train.jsonl",
        "report": f"report out train.jsonl --overwrite {threads}",
    }
    for phase, line in lines.items():
        call = [sys.executable, "-m", "ppl_topics", *line.split()]
        done = clock(phase, lambda call=call: subprocess.run(call, cwd=case.folder, capture_output=True, text=True))
        if done.returncode:
            raise (pt.InputError if done.returncode == 2 else RuntimeError)(done.stderr.splitlines()[-1])
    return dict(clock, memory=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)


_FILES = "train.jsonl", "test.jsonl"
_CONTEXT = multiprocessing.get_context("forkserver")
INTERFACES = {"python": python, "command": command, "sklearn": sklearn}


def write_documents(size: str, folder: Path) -> None:
    name, count = SIZES[size]
    documents = records(name)
    for file in _FILES:
        part = [{"text": d["text"], "label": d["label"]} for d in documents if d["split"] == file.split(".")[0]]
        (folder / file).write_text("\n".join(map(json.dumps, part[:count])))


def measured(size: str, interface: str, case: Case) -> str | None:
    """A row of the table, from a process and a folder of its own."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, _CONTEXT) as pool:
        for name in _FILES:
            Path(folder, name).symlink_to(case.folder / name)
        try:
            found = pool.submit(INTERFACES[interface], dataclasses.replace(case, folder=Path(folder))).result()
        except pt.InputError:
            if catalog.ENGINES[case.engine] is catalog.entry(case.name).engine:
                raise
            return None
    cells = " | ".join(f"{found[phase]:.2f}" if phase in found else "" for phase in PHASES)
    return f"| {size} | {interface} | {case.name} | {case.engine} | {cells} | {found['memory']:,.0f} |"


def pairs(names: list[str], engines: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        own = next(key for key, kind in catalog.ENGINES.items() if kind is catalog.entry(name).engine)
        for engine in dict.fromkeys(own if each == "own" else each for each in engines):
            if engine == own or not _belongs_to_another(name, engine):
                yield name, engine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, choices in {"models": catalog.CATALOG, "interfaces": INTERFACES, "sizes": SIZES}.items():
        parser.add_argument(f"--{option}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--engines", nargs="+", choices=["own", *catalog.ENGINES], default=list(catalog.ENGINES))
    parser.add_argument("--steps", type=int, help="epochs, or tens of sweeps, in place of the default stop")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="rows to measure at once")
    given, package = parser.parse_args(), Path(pt.__file__).parent
    os.environ["PYTHONPATH"] = str(package.parent)
    compileall.compile_dir(package, quiet=1)  # as pip does when it installs
    _CONTEXT.set_forkserver_preload(
        ["ppl_topics.estimator", "ppl_topics.diagnostics", "ppl_topics.viz", "sklearn.cluster"]
    )
    print(f"| Size | Interface | Model | Engine | {' | '.join(PHASES)} | MB |\n{'|---' * (5 + len(PHASES))}|")
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(given.jobs) as pool:
            write_documents(size, Path(folder))
            cases = [
                Case(*pair, Path(folder), given.steps, given.threads) for pair in pairs(given.models, given.engines)
            ]
            for interface in given.interfaces:
                for row in filter(None, pool.map(partial(measured, size, interface), cases)):
                    print(row, flush=True)


def _belongs_to_another(name: str, engine: str) -> bool:
    """Several names share a model, as `lda` and `anchor` do. Each pair of model and engine is timed once."""
    sharing = [other for other, entry in catalog.CATALOG.items() if entry.model is catalog.entry(name).model]
    return name != sharing[0] or any(catalog.entry(other).engine is catalog.ENGINES[engine] for other in sharing)


if __name__ == "__main__":
    main()
