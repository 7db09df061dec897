"""numba's disk cache across upgrades, and where nothing can be written."""

import importlib
import sys

import numba
import pytest

from ppl_topics.compute import compiling, simd, structs, variates
from ppl_topics.inference.kernels import lda_sweep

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
