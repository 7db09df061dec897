"""Models as a user would write them: public names only, and no guide."""

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroParam

from ppl_topics.models import SparseMultinomial, SparsePoisson, TopicModel


class Mixture(TopicModel):
    """Dirichlet topics; a subclass says where the weights come from."""

    def model(self, batch):
        ones = batch.lengths.new_ones(self.num_topics, batch.vocab_size)
        topics = pyro.sample("topic_word", dist.Dirichlet(0.05 * ones).to_event(1))
        self.documents(batch, topics, ones[:, 0])


class Plain(Mixture):
    def documents(self, batch, topics, ones):
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(0.1 * ones))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class LogisticNormal(Mixture):
    def documents(self, batch, topics, ones):
        mean = pyro.sample("mean", dist.Normal(0 * ones, ones).to_event(1))
        scale = pyro.param("scale", 2 * ones, constraint=dist.constraints.positive)
        with batch.plate():
            logits = pyro.sample("logits", dist.Normal(mean, scale).to_event(1))
            weights = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


class GammaPoisson(Mixture):
    def documents(self, batch, topics, ones):
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Gamma(0.3 * ones, 0.03 * ones).to_event(1))
            pyro.sample("words", SparsePoisson(weights, topics), obs=batch.counts)


class Dense(Mixture):
    def documents(self, batch, topics, ones):
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(0.3 * ones))
            pyro.sample("words", dist.Multinomial(int(batch.lengths.max()), weights @ topics), obs=batch.counts)


class PointTopics(TopicModel):
    def build(self, shape):
        uniform = (0.1 * torch.randn(self.num_topics, shape.vocab_size)).softmax(-1)
        self.topics = PyroParam(uniform, constraint=dist.constraints.simplex)

    def model(self, batch):
        topics = pyro.deterministic("topic_word", self.topics)
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(0.3 * torch.ones_like(topics[:, 0])))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)
