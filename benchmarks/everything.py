"""Time every model under every engine that supports it, through every interface, with peak memory.

Each row is a new process with the library imported, or for the command line a whole command a cell. Run it twice on a
new checkout, since the first run compiles. Times are processor seconds, and memory the largest resident size in
megabytes. `--additions` times only what is new since 0.1.0, with the calls and commands of `benchmarks.features`.
"""

import argparse
import compileall
import dataclasses
import json
import multiprocessing
import os
import pickle
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import ppl_topics as pt
from benchmarks import features
from benchmarks.common import records, timed
from ppl_topics import catalog

SIZES = {
    "200": ("tripadvisor", 200),
    "16k": ("tripadvisor", None),
    "20ng": ("20ng", None),
    "100k": ("tripadvisor-100k", None),
}
PHASES = "read", "fit", "transform", "save", "load", "metrics", "diagnose", "report"
_SUPERVISED = "labeled-lda", "slda", "slda-theta", "supanchor"
_UNSIZED = "labeled-lda", "topicnet", "hyperminer-kg"
#: The models that are new since 0.1.0, with the settings that name the reviews' columns.
_ADDED: dict[str, dict[str, str]] = {
    "dmr": {"prevalence": features.FORMULA},
    "stm": {"prevalence": features.FORMULA, "content": "label"},
    "dtm": {"time": "date"},
    "author-topic": {"authors": "hotel"},
} | {name: {} for name in ("ctm", "hdp", "gsdmm", "bursty-lda", "contextual")}
#: With `--additions`, large fits are cut short, and only these models go through every interface.
_BRIEF_STEPS, _BRIEF_MODELS = 2, ("stm", "contextual")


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

    @property
    def settings(self) -> dict[str, str]:
        return _ADDED.get(self.name, {})

    @property
    def reading(self) -> dict[str, str]:
        return {"text": "text"} | ({"embeddings": "vector"} if self.name == "contextual" else {})


def _processor_time() -> float:
    """Of this process and the commands that it has run."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


class Clock(dict[str, float]):
    def __call__(self, phase: str, work: Callable[[], Any]) -> Any:
        seconds, result = timed(work, clock=_processor_time)
        self[phase] = self.get(phase, 0) + seconds
        return result


def python(case: Case) -> dict[str, float]:
    clock, saved, threads = Clock(), case.folder / "model.ppt", case.threads
    train, test = (
        clock("read", partial(pt.Corpus.read, case.folder / n, label=case.label, **case.reading)) for n in _FILES
    )
    engine = catalog.ENGINES[case.engine](**case.lengths)
    fit = clock("fit", lambda: pt.fit(case.name, train, engine, threads=threads, **case.sizes, **case.settings))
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
    if case.settings or "embeddings" in case.reading:
        texts, new = pd.DataFrame(train), pd.DataFrame(test)
        estimator.set_params(model_settings=case.settings, preprocessing=case.reading)
    clock("fit", lambda: estimator.fit(texts, labels if case.label else None))
    clock("transform", lambda: estimator.transform(new))
    saved = clock("save", lambda: pickle.dumps(estimator))
    clock("load", lambda: pickle.loads(saved))
    clock("metrics", lambda: estimator.score(new, [document["label"] for document in test] if case.label else None))
    return dict(clock, memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)


def _fit_line(case: Case) -> str:
    options = [f"--set={name}={value}" for name, value in case.lengths.items()]
    options += [f"--topics={str(size).strip('[]').replace(' ', '')}" for size in case.sizes.values()]
    named = case.settings | case.reading | {"label": case.label, "threads": case.threads}
    options += [f"--{name}={value}" for name, value in named.items() if value]
    return f"fit train.jsonl --model {case.name} --engine {case.engine} {shlex.join(options)} --out out --overwrite"


def _commands(lines: dict[str, str], folder: Path) -> dict[str, float]:
    clock = Clock()
    for phase, line in lines.items():
        call = [sys.executable, "-m", "ppl_topics", *shlex.split(line)]
        done = clock(phase, partial(subprocess.run, call, cwd=folder, capture_output=True, text=True))
        if done.returncode:
            raise (pt.InputError if done.returncode == 2 else RuntimeError)(done.stderr.splitlines()[-1])
    return dict(clock, memory=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)


def command(case: Case) -> dict[str, float]:
    """`fit` also reads, saves, and writes the tables and the report; every cell includes start-up."""
    threads = f"--threads {case.threads}"
    lines = {
        "fit": _fit_line(case),
        "transform": f"transform out test.jsonl {threads}",
        "load": "topics out",
        "metrics": f"evaluate out test.jsonl {threads}",
        "diagnose": "diagnose out train.jsonl",
        "report": f"report out train.jsonl --overwrite {threads}",
    }
    # The other commands of the added models differ from each other by what the Python rows show.
    return _commands(
        {phase: lines[phase] for phase in ("fit", "transform")} if case.name in _ADDED else lines, case.folder
    )


def python_features(case: Case) -> dict[str, float]:
    clock, (train, test) = Clock(), (pt.Corpus.read(case.folder / name, **case.reading) for name in _FILES)
    fit = clock("fit", lambda: pt.fit(case.name, train, threads=case.threads, **case.sizes))
    for name, call in features.CALLS.items():
        clock(name, partial(call, fit, test, case.folder))
    return dict(clock, memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)


def command_features(case: Case) -> dict[str, float]:
    return _commands({"fit": _fit_line(case)} | features.COMMANDS, case.folder)


_FILES = "train.jsonl", "test.jsonl"
_CONTEXT = multiprocessing.get_context("forkserver")
INTERFACES = {"python": python, "command": command, "sklearn": sklearn}


def write_documents(size: str, folder: Path) -> None:
    """The folder `embedded` gets the same files with a vector for each text, by latent semantic analysis."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    name, count = SIZES[size]
    frame = pd.DataFrame(records(name)).drop(columns="id", errors="ignore").groupby("split").head(count or sys.maxsize)
    if "date" in frame:
        frame["year"] = pd.to_datetime(frame.date).dt.year
    vectors = TruncatedSVD(64, n_iter=1, random_state=0).fit_transform(
        TfidfVectorizer(max_features=2000).fit_transform(frame.text)
    )
    (folder / "embedded").mkdir()
    for place, table in ((folder, frame), (folder / "embedded", frame.assign(vector=vectors.round(4).tolist()))):
        for split, part in table.groupby("split"):
            part.drop(columns="split").to_json(place / f"{split}.jsonl", orient="records", lines=True)


def measured(work: Callable[[Case], dict[str, float]], case: Case) -> dict[str, float] | None:
    """From a process and a folder of its own. None if the engine is not the model's own, and cannot run it."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, _CONTEXT) as pool:
        for name in _FILES:
            Path(folder, name).symlink_to(case.folder / ("embedded" if "embeddings" in case.reading else "") / name)
        try:
            return pool.submit(work, dataclasses.replace(case, folder=Path(folder))).result()
        except pt.InputError:
            if catalog.ENGINES[case.engine] is catalog.entry(case.name).engine:
                raise
            return None


def model_rows(size: str, interface: str, cases: list[Case], jobs: int) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        for case, found in zip(cases, pool.map(partial(measured, INTERFACES[interface]), cases), strict=True):
            if found:
                cells = " | ".join(f"{found[phase]:.2f}" if phase in found else "" for phase in PHASES)
                print(
                    f"| {size} | {interface} | {case.name} | {case.engine} | {cells} | {found['memory']:,.0f} |",
                    flush=True,
                )


def feature_rows(size: str, interface: str, case: Case) -> Iterator[str]:
    found = measured(python_features if interface == "python" else command_features, case)
    return (f"| {size} | {interface} | {name} | {value:.2f} |" for name, value in (found or {}).items())


def pairs(names: list[str], engines: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        own = next(key for key, kind in catalog.ENGINES.items() if kind is catalog.entry(name).engine)
        for engine in dict.fromkeys(own if each == "own" else each for each in engines):
            if engine == own or not _belongs_to_another(name, engine):
                yield name, engine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, choices in {"models": catalog.CATALOG, "interfaces": INTERFACES, "sizes": SIZES}.items():
        parser.add_argument(f"--{option}", nargs="*", choices=list(choices), default=list(choices))
    parser.add_argument("--engines", nargs="+", choices=["own", *catalog.ENGINES], default=list(catalog.ENGINES))
    parser.add_argument("--steps", type=int, help="epochs, or tens of sweeps, in place of the default stop")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="rows to measure at once")
    parser.add_argument("--additions", action="store_true", help="what is new since 0.1.0, on two sizes")
    parser.add_argument("--no-features", action="store_true", help="only the models")
    if parser.parse_args().additions:
        parser.set_defaults(models=list(_ADDED), engines=["own"], sizes=["200", "16k"])
    given, package = parser.parse_args(), Path(pt.__file__).parent
    os.environ["PYTHONPATH"] = str(package.parent)
    compileall.compile_dir(package, quiet=1)  # as pip does when it installs
    _CONTEXT.set_forkserver_preload(
        ["ppl_topics.estimator", "ppl_topics.diagnostics", "ppl_topics.viz", "sklearn.cluster"]
    )
    print(f"| Size | Interface | Model | Engine | {' | '.join(PHASES)} | MB |\n{'|---' * (5 + len(PHASES))}|")
    later = []
    for size in given.sizes:
        brief, reviews = given.additions and size != "200", SIZES[size][0] != "20ng"  # posts have no columns
        steps = given.steps or (_BRIEF_STEPS if brief else None)
        with tempfile.TemporaryDirectory() as folder:
            write_documents(size, Path(folder))
            cases = [Case(*pair, Path(folder), steps, given.threads) for pair in pairs(given.models, given.engines)]
            cases = [case for case in cases if reviews or not case.settings]
            for interface in given.interfaces:
                few = brief and interface != "python"
                model_rows(
                    size, interface, [case for case in cases if not few or case.name in _BRIEF_MODELS], given.jobs
                )
                if reviews and interface != "sklearn" and not given.no_features:
                    later += feature_rows(size, interface, Case("lda", "gibbs", Path(folder), None, given.threads))
    if later:
        print("\n| Size | Interface | With LDA's fit | Seconds, or MB |\n|---|---|---|---|", *later, sep="\n")


def _belongs_to_another(name: str, engine: str) -> bool:
    """Several names share a model, as `lda` and `anchor` do. Each pair of model and engine is timed once."""
    sharing = [other for other, entry in catalog.CATALOG.items() if entry.model is catalog.entry(name).model]
    return name != sharing[0] or any(catalog.entry(other).engine is catalog.ENGINES[engine] for other in sharing)


if __name__ == "__main__":
    main()
