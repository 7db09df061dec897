import pytest
import torch
from hypothesis import settings

import ppl_topics as pt
from ppl_topics.compute.notices import announcing
from tests.stand_in_gpu import gpus

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the tests already run in one process a core


def pytest_addoption(parser):
    parser.addoption("--stand-in", action="store_true", help="run the tests that need a GPU on the stand-in for one")


@pytest.fixture(scope="session", autouse=True)
def silent_compiling():
    """What a test prints must not depend on what is cached."""
    with announcing(None):
        yield


@pytest.fixture
def cuda(request):
    """For a test that needs a GPU. `make gpu` finds these by `test_cuda` in their names."""
    if request.config.getoption("--stand-in"):
        with gpus():
            yield
    elif torch.cuda.is_available():
        yield
    else:
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def planted():
    """A corpus drawn from LDA with five topics, and the true values."""
    return pt.simulate(pt.models.LDA(5, alpha=0.1, eta=0.05), num_docs=600, doc_length=60, vocab_size=150, seed=1)


@pytest.fixture(scope="session")
def planted_fit(planted):
    return pt.fit(pt.models.LDA(5), planted[0], pt.inference.Gibbs(sweeps=40), threads=1)
