import pytest
import torch
from hypothesis import settings

import ppl_topics as pt

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the tests already run in one process a core


@pytest.fixture(scope="session")
def planted():
    """A corpus drawn from LDA with five topics, and the true values."""
    return pt.simulate(pt.models.LDA(5, alpha=0.1, eta=0.05), num_docs=600, doc_length=60, vocab_size=150, seed=1)


@pytest.fixture(scope="session")
def planted_fit(planted):
    return pt.fit(pt.models.LDA(5), planted[0], pt.inference.Gibbs(sweeps=40), threads=1)
