"""Checkpoints, Ctrl-C, progress and limits, as a user meets them."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.compute import atomic, memory
from ppl_topics.inference import SVI, AnchorWords, Checkpoint, Gibbs
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.runtime import limits
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models import LDA
from tests import tiny

CALL = {"model": LDA(4), "corpus": tiny.corpus(), "engine": Gibbs(40), "seed": 1, "threads": 1}


def stopped(pause=3, **changes):
    with tiny.ctrl_c_at(pause), pytest.raises(pt.Interrupted) as caught:
        pt.fit(**CALL | changes)
    return caught.value


@pytest.fixture
def path(tmp_path):
    stopped(checkpoint=tmp_path / "c")
    return tmp_path / "c"


@pytest.mark.parametrize("engine", [Gibbs(40), Gibbs(40, chains=2, warmup=4), SVI(5, batch_size=6)], ids=repr)
@pytest.mark.parametrize("pause", [0, 3])
def test_without_a_checkpoint_ctrl_c_still_leaves_a_fit(engine, pause, tmp_path):
    stop = stopped(pause, engine=engine)
    assert isinstance(stop, KeyboardInterrupt)
    stop.fit.save(tmp_path / "a.ppt")
    loaded = pt.load(tmp_path / "a.ppt")
    assert loaded.run.interrupted
    assert loaded.run.steps == (4 * pause if isinstance(engine, Gibbs) else 0), "SVI stops within its first epoch"
    np.testing.assert_array_equal(loaded.transform(["w1 w2"]), stop.fit.transform(["w1 w2"]))


def test_ctrl_c_in_the_start_stops_at_once(monkeypatch):
    monkeypatch.setattr(WarmStart, "clusters", lambda *_: (signal.raise_signal(signal.SIGINT), pytest.fail("went on")))
    assert stopped(None).fit is None


def test_chains_that_ctrl_c_leaves_apart_go_on_from_where_each_was(tmp_path, monkeypatch):
    engine, sweep, sweeps = Gibbs(40, chains=3), LDAKernel.sweep, iter(range(1000))
    with monkeypatch.context() as patch:
        patch.setattr(
            LDAKernel, "sweep", lambda k: (sweep(k), next(sweeps) == 77 and signal.raise_signal(signal.SIGINT))
        )
        assert stopped(None, engine=engine, checkpoint=tmp_path / "c").fit.trace["log_joint"].shape == (3, 6)
    assert next(sweeps) == 78
    tiny.assert_same(
        pt.fit(**CALL | {"engine": engine}, checkpoint=tmp_path / "c"), pt.fit(**CALL | {"engine": engine})
    )
    assert not os.listdir(tmp_path)


def test_a_callers_own_handler_is_left_alone_and_other_threads_can_fit(tmp_path, monkeypatch):
    heard, sweep = [], LDAKernel.sweep
    with ThreadPoolExecutor(1) as pool:
        expected = pool.submit(pt.fit, **CALL, checkpoint=Checkpoint(tmp_path / "c", every=0, keep=True)).result()
    assert os.listdir(tmp_path) == ["c"]
    monkeypatch.setattr(LDAKernel, "sweep", lambda k: (sweep(k), signal.raise_signal(signal.SIGINT)))
    usual = signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    try:
        tiny.assert_same(pt.fit(**CALL), expected)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert len(heard) == 40


def test_after_kill_9_the_same_call_ends_as_if_nothing_had_happened(tmp_path):
    script = f"""
import ppl_topics as pt
from tests import tiny
where = pt.inference.Checkpoint({str(tmp_path / "c")!r}, every=0.01)
pt.fit("lda", tiny.corpus(), pt.inference.Gibbs(3000, thin=50, start="random"), num_topics=4, checkpoint=where)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[1]) as process:
        while process.poll() is None and not (tmp_path / "c").exists():
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    atomic._draft(tmp_path / "c", "left").write_bytes(b"half")
    call = "lda", tiny.corpus(), Gibbs(3000, thin=50, start="random")
    tiny.assert_same(pt.fit(*call, num_topics=4, checkpoint=tmp_path / "c"), pt.fit(*call, num_topics=4))
    assert not os.listdir(tmp_path)


ONE_MORE = tiny.counts() + (np.arange(720) == 333).reshape(30, 24)
OTHER_FITS = {
    "the documents changed": {"corpus": tiny.corpus(matrix=ONE_MORE)},
    "the vocabulary changed": {"corpus": pt.Corpus.from_counts(tiny.counts(), tiny.WORDS[::-1])},
    "the labels changed": {"corpus": tiny.corpus("slda")},
    "num_topics changed from 4 to 5": {"model": LDA(5)},
    "alpha changed from None to 0.1": {"model": LDA(4, alpha=0.1)},
    "seed_words changed": {"model": LDA(4, seed_words=[["w1"]])},
    "the model changed from 'LDA' to 'PGBN'": {"model": pt.models.PGBN(4)},
    "the seed changed from 1 to 2": {"seed": 2},
    "sweeps changed from 40 to 41": {"engine": Gibbs(41)},
    "the engine changed": {"engine": AnchorWords()},
    "threads=1": {"threads": 2},
}


@pytest.mark.parametrize("message", OTHER_FITS)
def test_another_fits_checkpoint_is_refused_and_kept(path, message):
    before = path.read_bytes()
    with pytest.raises(pt.InputError, match=message):
        pt.fit(**CALL | OTHER_FITS[message], checkpoint=path)
    assert path.read_bytes() == before


def test_another_fits_checkpoint_is_replaced_if_that_is_asked(path):
    call = CALL | {"seed": 2}
    tiny.assert_same(pt.fit(**call, checkpoint=Checkpoint(path, overwrite=True)), pt.fit(**call))


def test_threads_left_to_the_machine_are_those_of_the_checkpoint(path, monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.engine.resolve_threads", lambda _: 7)
    assert pt.fit(**CALL | {"threads": None}, checkpoint=path).run.threads == 1


def test_paths_that_cannot_serve_are_refused_before_training(path, tmp_path, monkeypatch):
    pt.fit(**CALL).save(model := tmp_path / "a.ppt")
    (notes := tmp_path / "notes.txt").write_text("mine")
    monkeypatch.setattr(LDAKernel, "__init__", None)
    cases = {
        tmp_path: "is a folder",
        notes / "c": "cannot be written",
        notes: "not a checkpoint",
        model: "model, not a",
    }
    for place, message in (cases | {True: "path of a file"}).items():
        with pytest.raises(pt.InputError, match=message):
            pt.fit(**CALL, checkpoint=place)
    assert notes.read_text() == "mine"
    with pytest.raises(pt.InputError, match="checkpoint, not a saved model"):
        pt.load(path)


def test_a_full_disk_costs_neither_the_fit_nor_the_last_checkpoint(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(RuntimeWarning, match="No space") as warned:
        fit = pt.fit(**CALL, checkpoint=Checkpoint(path, every=0, keep=True))
    tiny.assert_same(fit, pt.fit(**CALL))
    assert (len(warned), path.read_bytes(), os.listdir(path.parent)) == (1, before, ["c"])
    assert stopped(checkpoint=path).fit.run.steps == 24, "also where warnings are errors"


def test_progress_suits_where_it_is_shown(capsys, monkeypatch):
    pt.fit(**CALL)
    assert capsys.readouterr() == ("", "")
    pt.fit(**CALL, progress=True)
    log = capsys.readouterr().err
    assert log.splitlines()[-1].startswith("LDA by Gibbs: sweep 40 of 40 after")
    assert not set(log) & set("\r\x1b")
    with monkeypatch.context() as patch:
        patch.setattr("rich.console.Console", lambda **_: Console(stderr=True, force_jupyter=True))
        pt.fit(**CALL, progress=True)
    notebook = capsys.readouterr().err
    assert (notebook[0], notebook.count("\n"), "sweep 40 of 40" in notebook) == ("\r", 1, True)
    monkeypatch.setattr("rich.console.Console", lambda **_: Console(stderr=True, force_terminal=True, _environ={}))
    pt.fit(**CALL, progress=True)
    assert "━" in capsys.readouterr().err


@pytest.mark.parametrize("engine", [Gibbs(), SVI(), AnchorWords()], ids=lambda engine: type(engine).__name__)
def test_a_fit_that_cannot_fit_in_memory_is_refused(engine, monkeypatch):
    monkeypatch.setattr(limits, "total_memory", lambda: 3e9)
    corpus = pt.Corpus.from_counts(np.eye(2, 20_000), map(str, range(20_000)))
    with pytest.raises(pt.InputError, match=r"needs at least .* there are 3.0 GB; use fewer topics or words"):
        pt.fit(LDA(19_000), corpus, engine)


def test_limits_say_what_to_reduce(monkeypatch):
    monkeypatch.setattr(limits, "total_memory", lambda: 4e9)
    with pytest.raises(pt.InputError, match="use fewer or shorter documents"):
        pt.fit(LDA(2), pt.Corpus.from_counts([[1], [2e9]], ["a"]))
    with pytest.raises(pt.InputError, match="65,535"):
        pt.fit("prodlda", tiny.corpus(), num_topics=70_000)


@pytest.mark.parametrize(
    ("line", "file"), [("0::/jobs/mine", "jobs/memory.max"), ("4:memory:/docker/x", "memory/memory.limit_in_bytes")]
)
def test_a_containers_limit_counts(line, file, tmp_path, monkeypatch):
    for name, text in {"self": f"3:cpu:/\n{line}\n", "jobs/mine/memory.max": "max\n", file: "12345\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.total_memory() > 1e8
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.total_memory() == 12345


def test_by_default_large_draws_are_few(planted):
    default, roomy = (
        pt.fit(LDA(60), planted[0], Gibbs(720, warmup=20, thin=1, draw_memory=size, start="warm"))
        for size in (None, 32)
    )
    assert 25 <= len(default.draws) < len(roomy.draws)
    assert default.draws.nbytes < 4.2e6 < roomy.draws.nbytes


def test_the_command_saves_after_ctrl_c_and_goes_on(tmp_path, capsys):
    texts = (
        " ".join(np.repeat([f"word{letter}" for letter in "abcdefghijklmnopqrstuvwx"], row)) for row in tiny.counts()
    )
    (documents := tmp_path / "a.txt").write_text("\n".join(texts))

    def run(folder, *more):
        return main(["fit", str(documents), "--topics", "3", "--sweeps", "40", "--out", str(tmp_path / folder), *more])

    for steps in (8, 16):
        with tiny.ctrl_c_at(2):
            assert run("out") == 130
        assert sorted(os.listdir(tmp_path / "out")) == ["checkpoint.ppk", "model.ppt"]
        assert pt.load(tmp_path / "out/model.ppt").run.steps == steps
    assert "again to go on" in capsys.readouterr().err
    assert run("out", "--seed", "5") == 2
    assert (run("out"), run("whole"), run("out")) == (0, 0, 2)
    assert sorted(os.listdir(tmp_path / "out")) == sorted(os.listdir(tmp_path / "whole"))
    with tiny.ctrl_c_at(2):
        assert run("out", "--seed", "5", "--overwrite") == 130
    assert pt.load(tmp_path / "out/unfinished.ppt").run.interrupted
    tiny.assert_same(pt.load(tmp_path / "out/model.ppt"), pt.load(tmp_path / "whole/model.ppt"))


@pytest.mark.parametrize("engine", [Gibbs(40, chains=2), SVI(5, batch_size=6, start="random")], ids=["gibbs", "svi"])
def test_a_fit_that_was_stopped_early_can_be_diagnosed_and_reported(engine, tmp_path):
    fit = stopped(1, engine=engine).fit
    assert str(pt.diagnose(fit))
    pt.report(fit, tmp_path / "a.html")
    assert fit.top_words(1)[0][0] in (tmp_path / "a.html").read_text()
