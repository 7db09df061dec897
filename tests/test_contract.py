"""What a program may do beyond LDA: groups of topics, discrete sites, and rows of its own for each document."""

import itertools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import ppl_topics as pt
from ppl_topics import catalog
from ppl_topics.corpus.batch import Batch, Batches, SparseCounts
from ppl_topics.inference import NUTS, SVI, Gibbs
from ppl_topics.inference.mcmc.nuts_kernel import checked_density
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import SparseMultinomial, SparsePoisson, TopicModel
from ppl_topics.models.isolation import isolated
from ppl_topics.tracing.density import Density, in_double
from ppl_topics.tracing.program import Program
from tests import variants
from tests.user_models import PointTopics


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


@pytest.mark.parametrize("engine", [SVI(3), NUTS(2, warmup=2, chains=1, max_tree_depth=2)], ids=["svi", "nuts"])
@pytest.mark.parametrize("kind", variants.SEVEN)
def test_each_variant_is_fitted_saved_and_loaded(kind, engine, tmp_path, monkeypatch):
    monkeypatch.setattr(Density, "compile", lambda self: None)  # which takes longer than these few steps
    corpus, truth = simulated(kind)
    fit = pt.fit(kind(2), corpus, engine, threads=1)
    fit.save(tmp_path / "fit.ppt")
    loaded = pt.load(tmp_path / "fit.ppt", kind)
    assert np.array_equal(loaded.transform(corpus), fit.transform(corpus))
    assert pt.perplexity(loaded, corpus, inference="own") < 2 * len(corpus.vocabulary)
    if truth["topic_word"].ndim == 3:
        np.testing.assert_allclose(loaded.parameters["topic_word"].mean(0), loaded.topic_word(), atol=1e-6)


TOPICS = torch.tensor([[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
COUNTS = [[3, 0, 1], [0, 1, 2], [1, 1, 0]]


class Switched(TopicModel):
    """A discrete site for each document, and one that chooses their prior."""

    def model(self, batch):
        topics = pyro.deterministic("topic_word", TOPICS)
        lean = pyro.sample("lean", dist.Bernoulli(0.3))
        shift = pyro.sample("shift", dist.Normal(0.0, 0.01))
        with batch.plate():
            z = pyro.sample("z", dist.Bernoulli(logits=4 * lean - 2 + shift))
            weights = pyro.deterministic("doc_topic", torch.stack([1 - z, z], 1).float(), event_dim=1)
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


def switched_joints(shift):
    """p(lean, words | shift), over every assignment of the whole corpus."""
    joints = np.zeros(2)
    for lean, *topics in itertools.product(range(2), repeat=4):
        prior = stats.bernoulli.pmf(lean, 0.3) * stats.bernoulli.pmf(topics, special.expit(4 * lean - 2 + shift)).prod()
        rows = TOPICS.double().numpy()[topics]
        words = [stats.multinomial.pmf(x, sum(x), row / row.sum()) for x, row in zip(COUNTS, rows, strict=True)]
        joints[lean] += prior * np.prod(words)
    return joints


def test_nuts_sums_discrete_sites_out_and_draws_them_given_the_rest():
    density = checked_density(Switched(2), pt.Corpus.from_counts(COUNTS, list("abc")))
    joints = switched_joints(0.02)
    with in_double():
        point = torch.tensor([0.02])
        energy = float(density.potential({"point": point}))
        leans = [float(density.sites(point)[0]["lean"].value) for _ in range(150)]
    assert -energy == pytest.approx(np.log(joints.sum()) + stats.norm.logpdf(0.02, 0, 0.01), abs=1e-5)
    assert np.mean(leans) == pytest.approx(joints[1] / joints.sum(), abs=0.07)


def test_svis_bound_with_discrete_sites_is_the_evidence_when_its_guide_is_right():
    corpus, joints = pt.Corpus.from_counts(COUNTS, list("abc")), switched_joints(0)
    with isolated(0):
        variational = Variational.of(Switched(2), corpus)
        lean, shift = variational.auto.factor("lean"), variational.auto.factor("shift")
        lean.logits.data = torch.tensor(np.log(joints) / lean.gain).float()
        shift.loc.data.zero_(), shift.log_scale.data.fill_(np.log(0.01) / shift.gain)
        for value in (0.0, 1.0):
            run = variational.run(Batch.of(corpus), given={"lean": torch.tensor(value), "shift": torch.tensor(0.0)})
            bound = sum(variational.terms(run).values())
            assert bound.item() == pytest.approx(np.log(joints.sum()), abs=1e-4)
            assert torch.autograd.grad(bound, lean.logits)[0].abs().max() < 1e-3


def test_svi_finds_the_clusters_of_a_mixture_of_unigrams():
    corpus, truth = simulated(variants.Unigrams, 90, 30, 30, 3, given={"shares": [0.5, 0.3, 0.2]})
    fit = pt.fit(variants.Unigrams(3), corpus, SVI(40))
    order = pt.match_topics(truth["topic_word"], fit.topic_word())
    assert (fit.transform(corpus)[:, order].argmax(1) == truth["z"]).all()
    assert np.abs(fit.parameters["shares"][order] - truth["doc_topic"].mean(0)).max() < 0.08


class Numbered(TopicModel):
    """Each document's logits have a row of their own: as a parameter, as a site, or in the guide."""

    def __init__(self, where):
        super().__init__(2)
        self.where = where

    def model(self, batch):
        topics, zeros = pyro.deterministic("topic_word", TOPICS), torch.zeros(batch.num_docs, 2)
        rows = pyro.sample("rows", dist.Normal(zeros, 2).to_event(2)) if self.where == "site" else None
        with batch.plate() as i:
            if self.where == "guide":
                logits = pyro.sample("logits", dist.Normal(zeros[0], 2).to_event(1))
            else:
                logits = pyro.param("rows", zeros, event_dim=1) if rows is None else rows[i]
            weights = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)

    def guide(self, batch):
        if self.where == "guide":
            loc = pyro.param("loc", torch.zeros(batch.num_docs, 2))
            with batch.plate() as i:
                pyro.sample("logits", dist.Normal(loc[i], 0.3).to_event(1))


@pytest.mark.parametrize(("where", "batch_size"), [("parameter", 12), ("parameter", 4), ("site", 4), ("guide", 4)])
def test_rows_that_the_plate_indexes_are_each_documents_own(where, batch_size, tmp_path):
    second = np.random.default_rng(0).permutation(12) % 2
    counts = [[1, 2, 20 + d] if is_second else [20 + d, 9, 1] for d, is_second in enumerate(second)]
    corpus, new = (pt.Corpus.from_counts(each, list("abc")) for each in (counts, [[0, 1, 30]]))
    fit = pt.fit(Numbered(where), corpus, SVI(25, batch_size=batch_size, learning_rate=0.2, start="random"))
    fit.save(tmp_path / "fit.ppt")
    loaded = pt.load(tmp_path / "fit.ppt", Numbered).with_corpus(corpus)
    assert np.abs(loaded.transform(corpus)[:, 1] - second).max() < 0.25
    assert np.array_equal(fit.transform(corpus[[7, 2]]), fit.transform(corpus)[[7, 2]])
    assert np.abs(fit.inferencer.sample(corpus, 0)["doc_topic"][:, 1] - second).max() < 0.5
    terms = pt.diagnose(fit).tables[f"{'ELBO' if 'elbo' in fit.trace else 'Objective'} by term"]
    assert terms.set_index("site").total["words"] > -100  # far less on wrong rows
    if where == "guide":  # the model itself applies to any document
        assert loaded.transform(new)[0, 1] > 0.9
    else:
        with pytest.raises(pt.InputError, match="number of a training document"):
            loaded.transform(new)


def test_the_default_engine_is_gibbs_unless_a_model_has_its_own_guide_or_no_kernel_can_be_derived():
    class Variant(pt.models.LDA):
        pass

    class Guided(variants.OtherPrior):
        def guide(self, batch):
            pass

    corpus, _ = simulated(variants.OtherPrior)
    for model in (variants.OtherPrior(2), Variant(2), pt.models.LDA(2, alpha=dist.LogNormal(-2, 1))):
        assert isinstance(catalog.default_engine(model, corpus), Gibbs)
    for model in (Guided(2), PointTopics(2), pt.models.ProdLDA(2), pt.models.SLDATheta(2)):
        assert isinstance(catalog.default_engine(model, corpus), SVI)


@pytest.mark.parametrize(("slant", "is_mixture"), [("none", True), ("site", False), ("parameter", False)])
def test_words_that_leave_the_named_topics_are_noticed_though_they_start_there(slant, is_mixture):
    class Slanted(TopicModel):
        def model(self, batch):
            logs = torch.zeros(batch.vocab_size)
            logs = pyro.sample("slant", dist.Normal(logs, 1).to_event(1)) if slant == "site" else logs
            logs = pyro.param("slant", logs) if slant == "parameter" else logs
            topics = (variants.dirichlet_topics(self, batch).log() + logs).softmax(1)
            with batch.plate():
                weights = pyro.sample("doc_topic", dist.Dirichlet(torch.ones(2)))
                pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)

    corpus, _ = simulated(variants.OtherPrior)
    with isolated(0):
        assert Program.of(Slanted(2), corpus).is_mixture == is_mixture
