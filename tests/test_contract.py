"""What a program may do beyond LDA: groups of topics, discrete sites, and rows of its own for each document."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.corpus.batch import Batches, SparseCounts
from ppl_topics.models import SparseMultinomial, SparsePoisson
from ppl_topics.models.isolation import isolated
from ppl_topics.tracing.program import Program
from tests import variants


def simulated(kind, num_docs=12, length=20, words=9, topics=2, **options):
    return pt.simulate(kind(topics), num_docs, length, words, covariates=variants.covariates(num_docs), **options)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 12))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_grouped_topics_score_and_differentiate_as_dense_distributions_do(seed, count, size):
    with isolated(seed):
        topics, weights = torch.randn(count, 3, 5).softmax(-1).requires_grad_(), torch.randn(size, 3).softmax(-1)
        groups, dense = torch.randint(count, (size,)), torch.poisson(torch.full((size, 5), 2.0))
    rates, counts = torch.einsum("dk,dkw->dw", weights, topics[groups]), SparseCounts.from_dense(dense)
    multinomial = dist.Multinomial(probs=rates, validate_args=False).log_prob(dense)
    for fn, expected in [
        (SparseMultinomial(weights, topics, groups=groups.float()), multinomial),
        (SparseMultinomial(weights, topics[groups]), multinomial),
        (SparsePoisson(weights, topics, groups), dist.Poisson(rates).log_prob(dense).sum(1)),
    ]:
        torch.testing.assert_close(fn.log_prob(counts), expected, atol=1e-4, rtol=1e-4)
    (gradient,) = torch.autograd.grad(fn.log_prob(counts).sum(), topics)
    torch.testing.assert_close(gradient, torch.autograd.grad((dense * rates.log()).sum(), topics)[0])


def test_grouped_topics_draw_their_own_groups_words():
    topics, weights = torch.eye(4).reshape(2, 2, 4), torch.tensor([[1, 0], [0, 1], [0, 1]])
    drawn = SparseMultinomial(weights, topics, torch.full((3,), 5), torch.tensor([1, 1, 0])).sample()
    assert drawn.words.tolist() == [2, 3, 1]


@pytest.mark.parametrize("group", [-1, 2, 0.5, np.nan])
def test_a_group_that_has_no_topics_is_refused(group):
    with pytest.raises(pt.InputError, match="groups 0 to 1"):
        SparsePoisson(torch.ones(1, 2), torch.eye(4).reshape(2, 2, 4), torch.tensor([group]))


def test_the_plate_yields_the_documents_own_numbers():
    counts = simulated(variants.OtherPrior)[0].counts
    for size in (5, 12):
        for batch in Batches(counts, np.arange(12)).shuffled(size, np.random.default_rng(0)):
            with batch.plate() as rows:
                assert rows.tolist() == batch.index.tolist() == batch.labels.tolist()
                assert pyro.subsample(torch.arange(12), event_dim=0).tolist() == rows.tolist()


@pytest.mark.parametrize("kind", variants.SEVEN)
def test_programs_are_checked_on_real_covariates(kind):
    corpus, _ = simulated(kind)
    with isolated(0):
        batch = Program.of(kind(2), corpus, "Gibbs").example_batch(5)
    assert batch.num_docs == 12
    assert np.array_equal(batch.covariates, corpus.covariates[batch.index])
