"""numba's disk cache across upgrades, and where nothing can be written."""

import gc
import importlib
import sys

import numba
import pytest

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.compute import compiling, notices, simd, structs, variates
from ppl_topics.inference.kernels import lda_sweep
from tests import tiny

HEAD = "from ppl_topics.compute.simd import inline, kernel\n"
RELEASE = {
    "__init__": "",
    "sizes": "SCALE = 10\nUNUSED = 0\n",
    "deep": HEAD + "from .sizes import SCALE\n@inline\ndef scaled(x):\n    return SCALE * x\n",
    "shared": HEAD + "from .deep import scaled\n@kernel\ndef step(x):\n    return scaled(x) + 1\n",
    "other": HEAD + "@kernel\ndef unrelated(x):\n    return x\n",
    "top": HEAD
    + "from . import shared\nfrom .other import unrelated\n@kernel\ndef run(x):\n    return shared.step(x)\n",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes a small package with one edit, and gives its top kernel as a new process would find it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "released").mkdir()

    def install(module="", old="", new=""):
        for name, source in RELEASE.items():
            assert name != module or old in source
            (tmp_path / f"released/{name}.py").write_text(source.replace(old, new) if name == module else source)
        compiling._digest.cache_clear()
        importlib.invalidate_caches()
        forget()
        return importlib.import_module("released.top").run

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "released"]:
            del sys.modules[name]

    yield install
    forget()


@pytest.mark.parametrize(
    ("edit", "value", "reused"),
    [
        ((), 21, True),
        (("other", "return x", "return -x"), 21, True),
        (("sizes", "UNUSED = 0", "UNUSED = 1"), 21, True),
        (("shared", "+ 1", "+ 2"), 22, False),
        (("deep", "* x", "+ x"), 13, False),
        (("sizes", "10", "20"), 41, False),
    ],
)
def test_a_kernel_is_compiled_again_just_when_something_that_it_uses_has_changed(install, edit, value, reused):
    assert install()(2) == 21
    run = install(*edit)
    assert (run(2), bool(run.stats.cache_hits)) == (value, reused)


def test_a_process_that_outlives_an_upgrade_does_not_cache_old_code_as_new(install, tmp_path):
    old = install()
    (tmp_path / "released/deep.py").write_text(RELEASE["deep"].replace("* x", "+ x"))
    assert old(2) == 21
    assert install("deep", "* x", "+ x")(2) == 13


def test_a_kernel_runs_if_its_cache_cannot_be_written(install, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(compiling.IndexDataCacheFile, "save", full)
    assert install()(2) == 21
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_vectors_source_counts_for_the_sweep_and_the_structs_does_not():
    sweeps = [each.py_func for each in vars(lda_sweep).values() if numba.extending.is_jitted(each)]
    used = set().union(*map(compiling._dependencies, sweeps))
    assert [compiling._source(module.__file__) in used for module in (simd, structs, variates)] == [True, False, False]


@pytest.mark.parametrize("order", [("top", "shared"), ("shared", "top")])
def test_a_function_that_is_linked_whole_serves_python_and_its_callers_from_the_cache_too(install, monkeypatch, order):
    lean = "from ppl_topics.compute.structs import entry_point as kernel, inlined as inline\n"
    for name, source in RELEASE.items():
        monkeypatch.setitem(RELEASE, name, source.replace(HEAD, lean))
    for cached in (False, True):
        functions = {"top": install(), "shared": sys.modules["released.shared"].step}
        assert [(functions[name](2), bool(functions[name].stats.cache_hits)) for name in order] == [(21, cached)] * 2
    assert gc.isenabled()


def test_compiling_is_announced_once_and_loading_is_not(install, monkeypatch):
    monkeypatch.setattr(notices, "_listeners", [])
    for expected in ([notices.COMPILING], []):
        with notices.announcing((said := []).append):
            install()(2)
        assert said == expected


def test_the_announcement_follows_progress_quiet_and_json(tmp_path, monkeypatch, capsys):
    def compiling_too(*arguments):
        notices.announce_compiling()
        return sweep(*arguments)

    sweep = pt.inference.kernels.lda.LDAKernel.sweep
    monkeypatch.setattr(pt.inference.kernels.lda.LDAKernel, "sweep", compiling_too)
    monkeypatch.setattr(notices, "_listeners", [])
    monkeypatch.setattr("ppl_topics.cli.fit_commands.present", lambda *_: None)
    for progress in (False, True):
        pt.fit("lda", tiny.corpus(), pt.inference.Gibbs(2, start="random"), progress=progress)
        assert [text.count(notices.COMPILING) for text in capsys.readouterr()] == [0, progress]
    (tmp_path / "a.txt").write_text("cat dog\nrice soup\n" * 5)
    for flags in ([], ["--quiet"], ["--json"]):
        options = ["--topics", "2", "--sweeps", "2", "--out", str(tmp_path / "out"), *flags]
        assert main(["fit", str(tmp_path / "a.txt"), *options]) == 0
        assert [text.count(notices.COMPILING) for text in capsys.readouterr()] == [0, not flags]
