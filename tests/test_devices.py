"""Fits on a GPU, as far as a stand-in for one can show."""

from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.nn import PyroSample

import ppl_topics as pt
from ppl_topics import catalog
from ppl_topics.cli import main
from ppl_topics.inference import SVI, AnchorWords, Checkpoint, Hybrid
from ppl_topics.models import SparseMultinomial, TopicModel
from tests import tiny
from tests.stand_in_gpu import gpus

QUICK = partial(SVI, 2, batch_size=15, start="random")
PRIOR = torch.full((3,), 0.5)


class Plain(TopicModel):
    """As Pyro's tutorials would write it, with no thought of devices."""

    def alpha(self):
        return pyro.param("alpha", torch.ones(3), constraint=dist.constraints.positive) * torch.tensor([1.0, 2.0, 3.0])

    def model(self, batch):
        with pyro.plate("topics", 3):
            topics = pyro.sample("topic_word", dist.Dirichlet(torch.ones(batch.vocab_size)))
        alpha = self.alpha() * pyro.sample("scale", dist.LogNormal(0.0, 1.0))
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class Attributes(Plain):
    def __init__(self):
        self.base, self.tables = torch.ones(3), {"weights": [torch.ones(3)]}
        self.prior = dist.LogNormal(torch.zeros(3), 1.0).to_event(1)

    def build(self, shape):
        self.gain = PyroSample(dist.Gamma(torch.ones(3), 1.0).to_event(1))

    def alpha(self):
        return self.base + self.tables["weights"][0] * pyro.sample("alpha", self.prior) * self.gain


class Global(Plain):
    def alpha(self):
        return PRIOR


class ThroughNumpy(Plain):
    def alpha(self):
        return torch.tensor(np.sqrt(torch.ones(3).numpy()))


def fitted(model, engine=None, **options):
    return pt.fit(model, tiny.corpus(), engine or QUICK(), threads=1, **options)


def test_the_stand_in_keeps_cudas_rules_and_leaves_no_trace():
    with gpus(2):
        ones = torch.ones(3, device="cuda")
        for stray in (torch.ones(3), torch.from_numpy(np.ones(3)), PRIOR, ones.cpu(), ones.to("cuda:1")):
            with pytest.raises(RuntimeError, match="same device"):
                ones * stray
        with pytest.raises(TypeError, match="numpy"):
            np.asarray(ones.exp()[1:])
        assert (ones * torch.tensor(2.0))[torch.arange(2)].device == torch.device("cuda:0")
        state = torch.get_rng_state()
        torch.cuda.set_sync_debug_mode("error")
        with pytest.raises(RuntimeError, match="synchronizing"):
            ones.sum().item()
        torch.cuda.set_sync_debug_mode("default")
        assert not torch.equal(torch.rand_like(ones), torch.rand(3, device="cuda"))
        assert torch.equal(state, torch.get_rng_state())
    assert (ones * torch.ones(3)).numpy().sum() == 3


@pytest.mark.parametrize("model", [Plain(), Attributes()], ids=repr)
def test_ordinary_pyro_code_trains_on_the_gpu_and_is_used_without_one(model, tmp_path):
    with gpus() as gpu:
        fit = fitted(model)
        proportions = fit.transform(tiny.corpus())
        fit.save(tmp_path / "a.ppt")
    assert gpu.operations[0] > 500
    loaded = pt.load(tmp_path / "a.ppt", model)
    assert fit.run.device == loaded.run.device == "cuda:0"
    np.testing.assert_array_equal(loaded.transform(tiny.corpus()), proportions)


def test_that_fails_if_tensors_are_left_on_the_host(monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.svi.optimiser.making_tensors_on", lambda *_: torch.device("cpu"))
    with gpus(), pytest.raises(RuntimeError, match="same device"):
        fitted(Plain(), QUICK(device="cuda"))


@pytest.mark.parametrize("model", [Global(), ThroughNumpy()], ids=repr)
def test_a_program_that_needs_the_host_trains_there(model):
    with gpus():
        with pytest.warns(RuntimeWarning, match="training on the CPU, since a step failed on cuda:0"):
            fit = fitted(model)
        with pytest.raises((RuntimeError, TypeError), match=r"same device|numpy"):
            fitted(model, QUICK(device="cuda"))
    assert fit.run.device == "cpu"
    tiny.assert_same(fit, fitted(model))


TRAINED = [name for name, entry in catalog.CATALOG.items() if entry.engine in (SVI, Hybrid)]


@pytest.mark.parametrize("name", [*TRAINED, "lda", "pgbn", "graphlda"])
def test_built_in_models_train_on_the_gpu(name):
    kind = Hybrid if catalog.entry(name).engine is Hybrid else SVI
    with gpus():
        fit = pt.fit(tiny.model(name), tiny.corpus(name), kind(1, start="random"), threads=1)
    assert fit.run.device == "cuda:0"
    np.testing.assert_allclose(fit.transform(tiny.corpus(name)[:2]).sum(1), 1, 1e-5)


@pytest.mark.parametrize("name", ["prodlda", "graphlda"])
def test_a_seed_fixes_the_draws_on_a_gpu_and_the_callers_generators_are_left_alone(name):
    with gpus(2) as gpu:
        gpu.current = 1
        first, second, other = (
            fitted(tiny.model(name), QUICK(device=device), seed=seed)
            for device, seed in (("auto", 0), ("cuda:1", 0), ("cuda:1", 1))
        )
    tiny.assert_same(first, second)  # so the trial step of "auto" leaves no trace
    assert not np.array_equal(first.topic_word(), other.topic_word())
    assert (gpu.streams, gpu.operations[0], first.run.device) == ([[0, 0], [0, 0]], 0, "cuda:1")


def test_other_engines_record_their_device():
    with gpus():
        engines = pt.inference.Gibbs(2), AnchorWords(), AnchorWords(device="auto")
        assert [fitted(pt.models.LDA(3), engine).run.device for engine in engines] == ["cpu", "cpu", "cuda:0"]


def stopped(path, device):
    with tiny.ctrl_c_at(3), pytest.raises(pt.Interrupted) as stop:
        fitted(Plain(), QUICK(device=device), checkpoint=path)
    return stop.value.fit


@pytest.mark.parametrize(("before", "after"), [("cuda", "cpu"), ("cpu", "cuda"), ("cuda:0", "cuda:1")])
def test_a_checkpoint_goes_on_on_another_device(before, after, tmp_path):
    with gpus(2):
        first = stopped(tmp_path / "c", before)
        fit = fitted(Plain(), QUICK(device=after), checkpoint=tmp_path / "c")
        if "cpu" not in (before, after):
            tiny.assert_same(fit, fitted(Plain(), QUICK(device=after)))
    assert (first.run.steps, fit.run.steps) == (1, 2) and fit.run.device.startswith(after)
    assert fit.trace["seconds"][0, 0] == first.trace["seconds"][0, 0]


def test_the_same_call_goes_on_on_a_machine_without_a_gpu(tmp_path):
    with gpus():
        first = stopped(tmp_path / "c", "auto")
    fit = fitted(Plain(), checkpoint=tmp_path / "c")
    assert (first.run.device, fit.run.device) == ("cuda:0", "cpu")
    assert fit.trace["seconds"][0, 0] == first.trace["seconds"][0, 0]


def test_a_gpu_that_is_too_small_is_passed_over_or_named(tmp_path, capsys):
    (tmp_path / "in.txt").write_text("apple pear plum\nplum fig lime\n" * 10)
    with gpus() as gpu:
        gpu.largest = 50
        with pytest.warns(RuntimeWarning, match="out of memory"):
            assert fitted(tiny.model("prodlda")).run.device == "cpu"
        with pytest.raises(pt.InputError, match=r"GPU ran out of memory; use a smaller batch_size.*device='cpu'"):
            fitted(tiny.model("prodlda"), QUICK(device="cuda"))
        gpu.largest = 1
        options = ["--model", "prodlda", "--topics", "2", "--device", "cuda", "--out", str(tmp_path / "out")]
        assert main(["fit", str(tmp_path / "in.txt"), *options]) == 2
    assert "GPU ran out of memory" in capsys.readouterr().err


def test_a_fit_whose_gpu_fills_up_goes_on_from_its_checkpoint_on_the_cpu(tmp_path, monkeypatch):
    write = Checkpoint.write

    def filling(checkpoint, content):
        write(checkpoint, content)
        gpu.largest = 1 if content["state"]["taken"] == 3 else gpu.largest

    with gpus() as gpu, monkeypatch.context() as patch, pytest.raises(MemoryError, match="goes on from"):
        patch.setattr(Checkpoint, "write", filling)
        fitted(Plain(), checkpoint=Checkpoint(tmp_path / "c", every=0))
    saved = Checkpoint(tmp_path / "c").open()["state"]["records"]
    assert fitted(Plain(), QUICK(device="cpu"), checkpoint=tmp_path / "c").trace["seconds"][0, 0] == saved[0, 2]


@pytest.mark.parametrize("name", ["lda", "whai"])
def test_a_default_device_that_the_caller_has_set_changes_nothing(name, tmp_path):
    def used():
        fitted(tiny.model(name), tiny.engine(name, 1, start="random")).save(tmp_path / "a.ppt")
        return pt.load(tmp_path / "a.ppt").transform(tiny.corpus())

    with gpus():
        with torch.device("cuda"):
            proportions = used()
        np.testing.assert_array_equal(proportions, used())
