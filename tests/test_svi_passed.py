"""Under SVI, the Dirichlets that topics are drawn around step towards their expected tables."""

import numpy as np
import pytest
import torch
from scipy.special import digamma

from ppl_topics.corpus.batch import Batches
from ppl_topics.inference.engine import Job
from ppl_topics.inference.svi import optimiser
from ppl_topics.inference.svi.passed import PassedFactor
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import STM
from ppl_topics.models.isolation import isolated
from tests import tiny

CLOSENESS, ETA = 12.0, 0.3


class Squared(STM):
    def sample_topics(self, *args):
        return super().sample_topics(*args) ** 2


def guide(model, collapsed=True):
    job = Job.checked(model, tiny.corpus("dtm"), 0, 1)
    return Variational.of(job.model, job.corpus, collapsed), job.corpus


def error_of_the_step():
    with isolated(0, 1), torch.enable_grad():
        variational, corpus = guide(STM(3, content="group", closeness=CLOSENESS, eta=ETA))
        base, topics = (variational.auto.factor(name) for name in ("base", "topic_word"))
        prior, counts = CLOSENESS * base().mean.numpy(), np.random.default_rng(0).gamma(1, 3, (2, 3, 24)) + 0.1
        topics.start_at(torch.tensor(prior + counts))
        batch = next(Batches(corpus.counts, None, corpus.covariates).in_order(10))
        optimiser.Optimiser(variational, 1, torch.device("cpu")).step(batch, optimiser.Rates(0.1, 0.1, 1.0))
    present = -np.expm1(-counts)
    tables = present * prior * (digamma(prior + counts / present) - digamma(prior))
    return np.abs(base().concentration.numpy() - ETA - tables.sum(0)).max()


def test_a_full_step_gives_the_prior_plus_the_expected_tables(monkeypatch):
    assert error_of_the_step() < 1e-3
    monkeypatch.setattr(optimiser, "leave_tables", lambda run: None)
    assert not error_of_the_step() < 0.1


@pytest.mark.parametrize(
    ("model", "collapsed", "count"),
    [(tiny.model("dtm"), True, 2), (tiny.model("dtm"), False, 0), (Squared(3, content="group"), True, 0)],
)
def test_only_sums_of_multiples_are_passed_to_and_only_when_collapsed(model, collapsed, count):
    with isolated(0, 1), torch.enable_grad():
        assert sum(isinstance(part, PassedFactor) for part in guide(model, collapsed)[0].modules()) == count
