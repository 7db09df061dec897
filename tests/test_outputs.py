"""Commands that are stopped as they write, that meet at one --out, or that are pointed at their own input."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import ppl_topics as pt
from ppl_topics import viz
from ppl_topics.cli import main
from ppl_topics.inference.runtime.control import RunControl
from tests import tiny

FIT = "fit in.csv --topics 2 --sweeps 4 --threads 1 --quiet --out out"
FILES = ["documents.csv", "model.ppt", "report.html", "topics.csv"]


def run(command):
    return main(command.split())


def visible(folder="out"):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("[!.]*"))}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    rows = (
        f"{' '.join(word for word, n in zip(tiny.WORDS, row, strict=True) for _ in range(n))},{i % 2}"
        for i, row in enumerate(tiny.counts())
    )
    (folder / "in.csv").write_text("\n".join(["text,kind", *rows]))
    (folder / "edges.csv").write_text("parent,child\nall,a\n")
    corpus = pt.Corpus.read(folder / "in.csv", label="kind")
    for name in ("supanchor", "graphlda"):
        (folder / name).mkdir()
        fit = pt.fit(name, corpus, tiny.engine(name), num_topics=2, threads=1)
        fit.save(folder / name / "model.ppt", keep_documents=True)
    return folder


@pytest.fixture(autouse=True)
def here(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    monkeypatch.setattr(os, "fsync", lambda _: None)


def at_each_change(monkeypatch, act):
    """Call `act` before and after each rename and removal."""
    for name in ("rename", "replace", "unlink", "rmdir"):

        def watched(original, *args, **options):
            act()
            original(*args, **options)
            act()

        monkeypatch.setattr(os, name, partial(watched, getattr(os, name)))


@pytest.mark.parametrize("earlier", ["", " --overwrite"])
def test_after_a_kill_at_any_moment_the_files_are_of_one_run_and_the_command_completes(earlier, tmp_path, monkeypatch):
    """A kill leaves the disk as it is, so copies of it stand for kills."""
    monkeypatch.setattr(viz, "report", lambda fit, path, *_, **__: path.write_text(str(fit.run.seed)))
    if earlier:
        assert run(f"{FIT} --seed 1") == 0
    old, states = visible(), {}

    def copy():
        state = tuple(str(path) for path in sorted(Path().rglob("*")) if path.suffix != ".part")
        if state not in states and any("mark" in name for name in state):
            states[state] = shutil.copytree(".", tmp_path / str(len(states)))

    with monkeypatch.context() as patch:
        at_each_change(patch, copy)
        assert run(FIT + earlier) == 0
    new = visible()
    assert len(states) > 10 and list(new) == FILES
    for folder in states.values():
        monkeypatch.chdir(folder)
        assert visible() in ({}, old, new)
        assert run(FIT + earlier) == 0
        assert sorted(os.listdir("out")) == FILES and not list(Path().glob(".*"))


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")], ids=repr)
def test_a_failure_among_the_renames_leaves_the_earlier_files(error, monkeypatch):
    monkeypatch.setattr(viz, "report", lambda fit, path, *_, **__: path.write_text(str(fit.run.seed)))
    assert run(FIT) == 0
    Path("out/notes.txt").write_text("mine")
    Path("out/model.ppt").chmod(0o600)
    old, move = visible(), shutil.move
    for moment in range(2 * len(FILES)):

        def failing(*paths, calls=itertools.count(), moment=moment):  # noqa: B008
            if next(calls) == moment:
                raise error
            move(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(shutil, "move", failing)
            assert run(f"{FIT} --seed 1 --overwrite") == (1 if isinstance(error, OSError) else 130)
        assert visible() == old and len(os.listdir("out")) == len(old)
    assert run(f"{FIT} --seed 1 --overwrite") == 0
    assert visible()["notes.txt"] == b"mine" and Path("out/model.ppt").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "command",
    [
        "transform supanchor in.csv --out out/a.csv",
        "predict supanchor in.csv --out out/a.csv",
        "paths graphlda --out out/a.csv",
        "graph graphlda --out out/a.graphml",
        "cut-graph edges.csv --root all --out out/a.csv",
        "name supanchor 0=A --out out/a.ppt",
        "edit supanchor --documents in.csv --label kind --add w3,w4 --out out",
        "report supanchor --out out",
        "prepare in.csv --threads 1 --out out/a.ppc",
        "update graphlda in.csv --sweeps 2 --quiet --out out",
        "diagnose supanchor --out out",
        "compare in.csv --topics 2 --sweeps 4 --seeds 1 --points 1 --threads 1 --quiet --out out",
    ],
    ids=lambda command: command.split()[0],
)
def test_every_command_keeps_out_a_second_one_and_completes_after_a_late_ctrl_c(command, monkeypatch, capsys):
    codes, flush = [], sys.stdout.flush

    def meet_and_stop():  # `main` flushes once the command has returned
        if list(Path("out").glob("[!.]*")) and sys._getframe(1).f_code is main.__code__:
            monkeypatch.setattr(sys.stdout, "flush", flush)
            codes.append(run(f"{command} --overwrite"))
            raise KeyboardInterrupt

    monkeypatch.setattr(sys.stdout, "flush", meet_and_stop)
    assert (run(command), codes) == (130, [2])
    assert "another command is writing" in capsys.readouterr().err
    names = list(visible())
    assert (run(command), run(command), sorted(os.listdir("out"))) == (0, 2, names)


def test_a_command_cannot_write_among_the_results_of_a_running_one(monkeypatch):
    codes, report = [], viz.report
    others = [
        "transform supanchor in.csv --out out/topics.csv",
        "diagnose supanchor --out ./out/",
        "name supanchor 0=A --out out",
    ]

    def meeting(*args, **options):
        codes.extend(map(run, [*others, "transform supanchor in.csv --out out/other.csv"]))
        report(*args, **options)

    monkeypatch.setattr(viz, "report", meeting)
    assert (run(FIT), codes) == (0, [2, 2, 2, 0])


@pytest.mark.parametrize(
    "command",
    [
        "fit out/documents.csv --out out",
        "fit in.csv --stop-words out/topics.csv --out out",
        "fit in.csv --model graphlda --set taxonomy=out/topics.csv --out out/../out",
        "transform supanchor in.csv --out link.csv",
        "transform supanchor in.csv --out hard.csv",
        "transform supanchor in.csv --out supanchor/model.ppt",
        "transform supanchor out --out out/topics.csv",
        "transform supanchor counts.mm --out counts.vocab",
        "update graphlda in.csv --out graphlda",
        "edit supanchor --remove w0 --out supanchor",
        "name supanchor out/topics.csv --out out/topics.csv",
        "cut-graph edges.csv --root all --out edges.csv",
        "prepare in.csv --out in.csv",
    ],
)
def test_an_output_never_replaces_an_input(command, capsys):
    os.mkdir("out")
    for name in ("out/documents.csv", "out/topics.csv", "counts.mm", "counts.vocab"):
        shutil.copy("in.csv", name)
    os.link("in.csv", "hard.csv")
    os.symlink("in.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert run(f"{command} --overwrite") == 2
    assert "is an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_a_folder_may_share_its_name_with_a_model():
    assert run("fit in.csv --model supanchor --label kind --topics 2 --threads 1 --out supanchor --overwrite") == 0


def test_ctrl_c_too_late_for_a_checkpoint_does_not_bar_the_same_command(capsys):
    with tiny.ctrl_c_at(2):
        assert run(FIT) == 130
    assert os.listdir("out") == ["unfinished.ppt"]
    assert run("topics out/unfinished.ppt") == 0 and "was stopped" in capsys.readouterr().err
    assert (run(FIT), sorted(os.listdir("out"))) == (0, FILES)


def test_sigterm_stops_a_fit_as_ctrl_c_does_even_if_it_comes_twice(tmp_path, monkeypatch):
    call, pause = (
        {"model": "lda", "corpus": tiny.corpus(), "engine": tiny.engine("lda", 9), "threads": 1},
        RunControl.pause,
    )

    def signalled(*args):
        assert callable(signal.getsignal(signal.SIGTERM))
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        return pause(*args)

    with monkeypatch.context() as patch, pytest.raises(pt.Interrupted) as stop:
        patch.setattr(RunControl, "pause", signalled)
        pt.fit(**call, checkpoint=tmp_path / "c")
    assert stop.value.fit.run.interrupted and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    tiny.assert_same(pt.fit(**call, checkpoint=tmp_path / "c"), pt.fit(**call))


def test_sigterm_outside_a_fit_ends_the_process_tidily():
    code = "import os, signal; from ppl_topics import cli; os.fsync = lambda _: signal.raise_signal(15); cli.run()"
    command = [sys.executable, "-c", code, "cut-graph", "edges.csv", "--root", "all", "--out", "out/a.csv"]
    ended = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    )
    assert (ended.returncode, ended.stderr.strip(), os.path.exists("out")) == (130, b"", False)
