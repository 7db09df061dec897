"""Seven variants of LDA as a user would write them, with no guide and no kernel."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch.nn.functional import one_hot

from ppl_topics.models import SparseMultinomial, TopicModel

PERIODS = 3


def dirichlet_topics(model, batch):
    return pyro.sample("topic_word", dist.Dirichlet(torch.full((model.num_topics, batch.vocab_size), 0.3)).to_event(1))


def regression(model, batch):
    effects = pyro.sample(
        "effects", dist.Normal(0, 1).expand([batch.covariates.shape[1], model.num_topics]).to_event(2)
    )
    return batch.covariates @ effects


class OtherPrior(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        alpha = pyro.sample("alpha", dist.LogNormal(-1, 0.5))
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(alpha * torch.ones(self.num_topics)))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class DirichletRegression(TopicModel):
    def model(self, batch):
        topics, mean = dirichlet_topics(self, batch), regression(self, batch)
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(mean.exp()))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class LogisticRegression(TopicModel):
    def model(self, batch):
        topics, mean = dirichlet_topics(self, batch), regression(self, batch)
        with batch.plate():
            logits = pyro.sample("logits", dist.Normal(mean, 1.5).to_event(1))
            weights = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class AuthorTopic(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        ones = torch.ones(batch.covariates.shape[1], self.num_topics)
        interests = pyro.sample("interests", dist.Dirichlet(ones).to_event(1))
        with batch.plate():
            shares = batch.covariates / batch.covariates.sum(1, keepdim=True)
            weights = pyro.deterministic("doc_topic", shares @ interests, event_dim=1)
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class RandomWalk(TopicModel):
    def model(self, batch):
        scales = torch.tensor([2.0] + [0.3] * (PERIODS - 1))[:, None, None]
        steps = pyro.sample("steps", dist.Normal(torch.zeros(self.num_topics, batch.vocab_size), scales).to_event(3))
        topics = pyro.deterministic("topic_word", steps.cumsum(0).softmax(-1))
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(torch.full((self.num_topics,), 0.5)))
            period = batch.covariates.argmax(1)
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths, period), obs=batch.counts)


class Unigrams(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        shares = pyro.sample("shares", dist.Dirichlet(torch.ones(self.num_topics)))
        with batch.plate():
            z = pyro.sample("z", dist.Categorical(shares))
            weights = pyro.deterministic("doc_topic", one_hot(z, self.num_topics), event_dim=1)
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class TruncatedHDP(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        shares = pyro.sample("shares", dist.Dirichlet(torch.full((self.num_topics,), 4 / self.num_topics)))
        strength = pyro.sample("strength", dist.Gamma(4, 2))
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(strength * shares))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


SEVEN = OtherPrior, DirichletRegression, LogisticRegression, AuthorTopic, RandomWalk, Unigrams, TruncatedHDP


def covariates(num_docs):
    """One-hot rows, which serve as groups, authors and periods."""
    return np.eye(PERIODS)[np.arange(num_docs) % PERIODS]
