"""A checkpoint notices an edit to a user's program, and nothing else in the script."""

import sys
from types import ModuleType

import pytest

import ppl_topics as pt
from ppl_topics.inference import SVI
from ppl_topics.inference.runtime.checkpoint import FORMAT, identity
from ppl_topics.results import storage
from tests import tiny

HELPERS = """
def smoothing():
    return 0.05
"""
SCRIPT = '''
import argparse, functools, pyro, pyro.distributions as dist, torch
import my_helpers
from ppl_topics.models import SparseMultinomial, TopicModel

ALPHA, CALLS, LOG = 0.3, 0, []
OPTIONS = argparse.Namespace(out="a.ppt", width=9)
SETTINGS, WEIGHTS, SPREAD = {"power": 1}, torch.tensor([1.0, 2.0]), dist.LogNormal(0.0, 0.25)

def note():
    global CALLS
    CALLS += 1
    LOG.append(CALLS)

@functools.cache
def cached():
    return OPTIONS.width / 7

class Link(torch.nn.Module):
    def forward(self, x):
        return x.abs()

class Base(TopicModel):
    gain = 4

    @property
    def alpha(self):
        return ALPHA * self.gain * WEIGHTS ** SETTINGS["power"]

class Mine(Base):
    """My model."""

    def __init__(self, shift):
        self.shift = shift

    def build(self, shape):
        self.link = Link()

    def model(self, batch, floor=0.125):
        """The story."""
        note()  # a comment
        eta = torch.full((2, batch.vocab_size), my_helpers.smoothing() * cached())
        topics = pyro.sample("topic_word", dist.Dirichlet(eta).to_event(1))
        alpha = self.shift(self.link(self.alpha)) * pyro.sample("spread", SPREAD) + floor
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)

def shifted(by):
    return lambda x: x + by

model = Mine(shifted(0.75))
'''


@pytest.fixture
def written(monkeypatch):
    """The model of a script that is typed at a prompt, and so has no file, with one edit."""

    def model(old="", new=""):
        assert not old or (HELPERS + SCRIPT).count(old) == 1
        for name, source in {"my_helpers": HELPERS, "my_script": SCRIPT}.items():
            monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
            exec(source.replace(old, new), vars(module))
        return module.model

    return model


EDITS = {
    "dist.Dirichlet(alpha)": "dist.Dirichlet(2 * alpha)", "0.3": "0.4", "0.05": "0.06", "gain = 4": "gain = 5",
    '"power": 1': '"power": 2', "2.0]": "3.0]", "0.25": "0.5", "LogNormal": "Normal", "/ 7": "/ 8",
    "x.abs()": "x.exp()", "0.125": "0.5", "0.75": "1.0", "x + by": "x * by", "ALPHA * self": "ALPHA + self",
    "width=9": "width=8",
}  # fmt: skip
HARMLESS = {"a comment": "other\n\n", "The story.": "More\nwords.", "My model.": "Ours.", "a.ppt": "b.ppt", "": ""}


@pytest.mark.parametrize(("old", "new"), (EDITS | HARMLESS).items())
def test_what_counts_as_an_edit(written, old, new):
    before, after = (identity(model, tiny.corpus()) for model in (written(), written(old, new)))
    assert (before == after) == (old in HARMLESS)


def fitted(model, path=None):
    return pt.fit(model, tiny.corpus(), SVI(3, start="random"), threads=1, checkpoint=path)


def test_an_edited_program_is_refused_and_the_same_one_goes_on(written, tmp_path):
    model, path = written(), tmp_path / "c"
    with tiny.ctrl_c_at(1), pytest.raises(pt.Interrupted):
        fitted(model, path)
    with pytest.raises(pt.InputError, match=r"another fit: your own code .* changed"):
        fitted(written("0.05", "0.06"), path)
    tiny.assert_same(fitted(model, path), fitted(written()))  # although its counter and its log have changed


def test_a_checkpoint_from_before_code_was_recorded_goes_on(written, tmp_path):
    with tiny.ctrl_c_at(1), pytest.raises(pt.Interrupted):
        fitted(written(), tmp_path / "c")
    content = storage.read(tmp_path / "c", FORMAT)
    del content["identity"][next(name for name in content["identity"] if "own code" in name)]
    storage.write(tmp_path / "c", content, FORMAT)
    tiny.assert_same(fitted(written(), tmp_path / "c"), fitted(written()))


def test_a_users_kernel_counts_and_the_librarys_code_does_not():
    def marks(step):
        kernel = type("Own", (pt.inference.Kernel,), {"sweep": lambda self: step, "__module__": __name__})
        return identity(pt.models.LDA(2), tiny.corpus(), *pt.inference.Gibbs(kernel=kernel).parts(None))

    assert marks(1) == marks(1) != marks(2)
    assert not any("code" in name for name in identity(tiny.model("topicnet"), tiny.corpus(), SVI()))
