"""The package where it is installed: with nowhere to write, and with a share of a machine."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import joblib
from packaging.requirements import Requirement

import ppl_topics as pt
from tests import tiny

SCRIPT = """
import sys, numpy, ppl_topics as pt
assert pt.__file__.startswith(sys.argv[1])
loaded = pt.load(sys.argv[2])
corpus = pt.Corpus.from_counts(numpy.eye(len(loaded.vocabulary)), loaded.vocabulary)
fit = pt.fit(pt.models.LDA(2), corpus, pt.inference.SVI(1, start="random"), threads=1)
print(round(loaded.transform(corpus[:3]).sum()), fit.run.steps)
"""


def test_a_read_only_install_with_no_home_loads_and_fits(tmp_path):
    """A file lies wherever a folder would be made, since permissions would not stop root."""
    package = tmp_path / "site/ppl_topics"
    shutil.copytree(Path(pt.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_"))}
    environment |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(package.parent)}
    command = [sys.executable, "-c", SCRIPT, package, Path(__file__).parent / "fixtures/lda-gibbs-1.ppt"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3 1\n", "")
    assert not list(tmp_path.rglob("*.nbi"))


def test_threads_follow_a_containers_quota(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr(joblib.externals.loky.backend.context, "_cpu_count_cgroup", lambda _: 3)
    assert pt.fit(pt.models.LDA(2), tiny.corpus(), pt.inference.Gibbs(2, start="random")).run.threads == 3


def test_versions_that_are_known_to_fail_are_ruled_out():
    """nltk 3.9 cannot be imported without WordNet's data. Older typers fail with click 8.3 and later."""
    listed = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, listed)}
    assert "3.9" not in allowed["nltk"] and "0.17.4" not in allowed["typer"]
