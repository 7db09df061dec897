"""New documents are inferred from the program. Importance sampling from the prior gives the true posterior means."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import sparse

import ppl_topics as pt
from ppl_topics import inference
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.predict.shortcuts import DirichletWeights, GaussianLogits
from ppl_topics.models import SparseMultinomial, SparsePoisson, TopicModel
from ppl_topics.results import Fit, Run
from ppl_topics.results.fold_in import FoldIn
from ppl_topics.tracing.density import in_double
from ppl_topics.tracing.program import Program
from tests import variants

K, V, D = 3, 12, 9
RNG = np.random.default_rng(0)
TOPICS, GROUPED = RNG.dirichlet(np.full(V, 0.4), K), RNG.dirichlet(np.full(V, 0.4), (3, K))
EFFECTS = torch.tensor([[1.0, -1, 0], [-1, 0.5, 0], [0, 0, -1]])  # float32, as a user's constants are
ROOT = torch.tensor([[1.5, 0, 0], [1.2, 0.9, 0], [-0.5, 0, 1.2]])


def dirichlet(x):
    return pyro.sample("weights", dist.Dirichlet((x @ EFFECTS).exp()))


def gamma(x):
    return pyro.sample("weights", dist.Gamma((x @ EFFECTS).exp(), 0.1).to_event(1))


def correlated(x):
    return pyro.sample("logits", dist.MultivariateNormal(x @ EFFECTS, scale_tril=ROOT)).softmax(1)


def non_centred(x):
    free = x @ EFFECTS[:, :2] + 1.5 * pyro.sample("noise", dist.Normal(torch.zeros(2), 1).to_event(1))
    return torch.nn.functional.pad(free, (0, 1)).softmax(1)


def unequal_spreads(x):
    return pyro.sample("logits", dist.Normal(x @ EFFECTS, 1 - 0.7 * x[:, 1:2]).to_event(1)).softmax(1)


def heavy_tails(x):
    return pyro.sample("logits", dist.StudentT(8.0, x @ EFFECTS, 0.6).to_event(1)).softmax(1)


def cluster(x):
    return torch.nn.functional.one_hot(pyro.sample("z", dist.Categorical(logits=x @ EFFECTS)), K).float()


def switches(x):
    on = pyro.sample("on", dist.Bernoulli(logits=x @ EFFECTS).to_event(1)) + 0.1
    return on / on.sum(1, keepdim=True)


def clustered_dirichlet(x):
    z = pyro.sample("z", dist.Categorical(logits=x @ EFFECTS))
    return pyro.sample("weights", dist.Dirichlet((0.4 + 5 * torch.eye(K))[z]))


def clustered_logits(x):
    z = pyro.sample("z", dist.Bernoulli(logits=x @ EFFECTS[:, 0]))[:, None]
    return pyro.sample("logits", dist.Normal(2 * (2 * z - 1) * EFFECTS[0], 0.2 + 0.4 * z).to_event(1)).softmax(1)


class Given(TopicModel):
    """`weights` is a function of the covariates."""

    def __init__(self, weights, grouping=None):
        super().__init__(K)
        self.weights, self.grouping = weights, grouping

    def model(self, batch):
        shape = (*[3] * bool(self.grouping), K, V)
        topics = pyro.sample("topic_word", dist.Dirichlet(torch.ones(shape)).to_event())
        with batch.plate():
            weights = pyro.deterministic("doc_topic", self.weights(batch.covariates), event_dim=1)
            groups = batch.covariates.argmax(1) if self.grouping else None
            topics, groups = (topics[groups], None) if self.grouping == "indexed" else (topics, groups)
            words = SparseMultinomial(weights, topics, batch.lengths, groups)
            pyro.sample("words", SparsePoisson(weights, topics) if self.weights is gamma else words, obs=batch.counts)


@pytest.fixture(scope="module")
def corpus():
    counts = np.array([RNG.multinomial(n, RNG.dirichlet(np.ones(K)) @ TOPICS) for n in (0, 1, 2, 3, 5, 8, 8, 12, 20)])
    return pt.Corpus.from_counts(counts, [f"w{i}" for i in range(V)], covariates=variants.covariates(D))


def fitted(model, corpus, topics):
    with in_double():
        program = Program.of(model, corpus, "Gibbs")
    inferencer = DrawsInferencer(program, model.factors({"topic_word": topics}), [{}, {}], {"topic_word": topics})
    return Fit(model, corpus.vocabulary, corpus.preprocessor, inferencer, Run("given", "point estimate"))


def true_means(weights, corpus, topics):
    """Each document's proportions, and its next word's probabilities."""
    means, words = [], []
    with torch.random.fork_rng(), pyro.plate("draws", 100_000):
        torch.manual_seed(0)
        for counts, x in zip(corpus.counts.toarray(), corpus.covariates, strict=True):
            theta = weights(torch.tensor(x).float().expand(100_000, -1)).double()
            theta, own = theta / theta.sum(1, keepdim=True), topics if topics.ndim == 2 else topics[x.argmax()]
            likelihood = ((theta @ torch.tensor(own)).log() @ torch.tensor(counts).double()).softmax(0)
            means.append((likelihood @ theta).numpy())
            words.append(means[-1] @ own)
    return np.array(means), np.array(words)


@pytest.mark.parametrize(
    ("weights", "grouping", "shortcut", "within"),
    [
        (dirichlet, None, DirichletWeights, 0.05),
        (dirichlet, "groups", DirichletWeights, 0.05),
        (dirichlet, "indexed", DirichletWeights, 0.05),
        (gamma, None, DirichletWeights, 0.05),
        (correlated, None, GaussianLogits, 0.07),
        (non_centred, "groups", GaussianLogits, 0.06),
        (unequal_spreads, None, GaussianLogits, 0.06),
        (heavy_tails, None, type(None), 0.06),
        (cluster, None, type(None), 0.01),
        (switches, "groups", type(None), 0.01),
        (clustered_dirichlet, None, DirichletWeights, 0.05),
        (clustered_logits, None, type(None), 0.05),
    ],
)
def test_proportions_are_the_posterior_means_of_each_document_alone(corpus, weights, grouping, shortcut, within):
    topics = GROUPED if grouping else TOPICS
    fit = fitted(Given(weights, grouping), corpus, topics)
    found, (means, words) = fit.transform(corpus), true_means(weights, corpus, topics)
    assert isinstance(fit.inferencer.shortcut, shortcut)
    assert np.abs(found - means).max() < within
    blind = FoldIn(fit.topic_word(), 1.0).transform(corpus, 0, 1)
    assert np.abs(blind - means).max() > 3 * within  # so the test tells a program's prior from none
    np.testing.assert_allclose(fit.transform(corpus[[7, 0]]), found[[7, 0]], atol=1e-9)
    scores = fit.inferencer.word_log_probs(corpus, sparse.csr_matrix(np.ones((D, V))), 1)
    assert np.abs(np.exp(scores).reshape(D, V) - words).max() < within / 2


def test_draws_whose_topics_have_changed_places_are_matched(corpus):
    with in_double():
        program = Program.of(variants.DirichletRegression(K), corpus, "NUTS")
    draws = [{"topic_word": TOPICS[order], "effects": EFFECTS.numpy()[:, order]} for order in ([0, 1, 2], [2, 0, 1])]
    one, both = (DrawsInferencer(program, [TOPICS], some).transform(corpus, 0, 1) for some in (draws[:1], draws))
    np.testing.assert_allclose(one, both, atol=1e-6)


def test_a_kernel_need_only_give_the_means_of_the_programs_sites(corpus):
    model, means = variants.DirichletRegression(K), {"topic_word": TOPICS, "effects": EFFECTS.numpy()}
    found = DrawsInferencer.at_means(model, corpus, means).transform(corpus, 0, 1)
    np.testing.assert_allclose(found, fitted(Given(dirichlet), corpus, TOPICS).transform(corpus), atol=1e-6)
    with pytest.raises(pt.InputError, match="'effects'"):
        DrawsInferencer.at_means(model, corpus, {"topic_word": TOPICS})


def test_an_inferencer_of_ones_own_is_saved_and_loaded(corpus, tmp_path):
    class Even(FoldIn):
        kind = "even shares"

        def transform(self, corpus, layer, threads):
            return np.ones((len(corpus), K))

    fit = pt.from_topics(TOPICS, corpus.vocabulary)
    for kind in ("os.system", "even shares"):
        inferencer = Even(TOPICS, 0.1)
        inferencer.kind = kind
        Fit(fit.model, fit.vocabulary, fit.preprocessor, inferencer, fit.run).save(tmp_path / kind)
    assert np.allclose(pt.load(tmp_path / "even shares").transform(corpus), 1 / K)
    with pytest.raises(pt.InputError, match="import its class"):
        pt.load(tmp_path / "os.system")


def test_a_comparison_shows_what_covariates_add_to_the_topics():
    given = {"effects": 3 * EFFECTS.numpy(), "topic_word": TOPICS}
    model = variants.DirichletRegression(K)
    corpus, _ = pt.simulate(model, 300, 6, V, covariates=variants.covariates(300), given=given)
    row = pt.compare(model, corpus, inference.SVI(30), seeds=1, points=1, threads=1).table.iloc[0]
    assert row["own perplexity"] < 0.97 * row["perplexity"]
