"""Programs that take the derived sampler's other routes."""

import pyro
import pyro.distributions as dist
import torch
from torch.nn.functional import one_hot

from ppl_topics.models import SparseMultinomial, SparsePoisson, TopicModel
from tests.variants import PERIODS, dirichlet_topics


def observe(weights, topics, batch, groups=None):
    pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths, groups), obs=batch.counts)


def flat(model, value=0.7):
    return dist.Dirichlet(torch.full((model.num_topics,), value))


class PlainLDA(TopicModel):
    def model(self, batch):
        alpha = pyro.sample("alpha", dist.Gamma(4, 5).expand([self.num_topics]).to_event(1))
        eta = pyro.sample("eta", dist.Gamma(4, 5))
        ones = torch.ones(self.num_topics, batch.vocab_size)
        topics = pyro.sample("topic_word", dist.Dirichlet(eta * ones).to_event(1))
        with batch.plate():
            observe(pyro.sample("doc_topic", dist.Dirichlet(alpha)), topics, batch)


class DeepGamma(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        links = pyro.sample("links", dist.Dirichlet(torch.ones(2, self.num_topics)).to_event(1))
        shape = pyro.sample("shape", dist.Gamma(6, 3).expand([2]).to_event(1))
        with batch.plate():
            rate = pyro.sample("rate", dist.Gamma(8, 8))
            upper = pyro.sample("upper", dist.Gamma(shape, 1).to_event(1))
            weights = pyro.sample("doc_topic", dist.Gamma(upper @ links + 0.2, rate[:, None]).to_event(1))
            pyro.sample("words", SparsePoisson(weights, topics), obs=batch.counts)


class ScaledGamma(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        scale = pyro.sample("scale", dist.Gamma(6, 4).expand([self.num_topics]).to_event(1))
        with batch.plate():
            own = pyro.sample("own", dist.Exponential(torch.ones(self.num_topics)).to_event(1))
            weights = pyro.deterministic("doc_topic", own * scale, event_dim=1)
            pyro.sample("words", SparsePoisson(weights, topics), obs=batch.counts)


class Background(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        common = pyro.sample("common", dist.Dirichlet(torch.ones(batch.vocab_size)))
        share = pyro.sample("share", dist.Beta(2, 3))
        with batch.plate():
            weights = pyro.sample("doc_topic", flat(self))
            observe(weights, (1 - share) * topics + share * common, batch)


class TopicsByGroup(TopicModel):
    def model(self, batch):
        base = pyro.sample("base", dist.Dirichlet(torch.ones(self.num_topics, batch.vocab_size)).to_event(1))
        strength = pyro.sample("strength", dist.LogNormal(1, 0.5))
        topics = pyro.sample("topic_word", dist.Dirichlet((strength * base).expand(PERIODS, -1, -1)).to_event(2))
        with batch.plate():
            observe(pyro.sample("doc_topic", flat(self)), topics[batch.covariates.argmax(1)], batch)


class Clusters(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        shares = pyro.sample("shares", dist.Dirichlet(torch.ones(2)))
        priors = pyro.sample("priors", dist.Gamma(2, 2).expand([2, self.num_topics]).to_event(2))
        with batch.plate():
            z = pyro.sample("z", dist.Categorical(shares))
            observe(pyro.sample("doc_topic", dist.Dirichlet(priors[z])), topics, batch)


class Dialects(TopicModel):
    def model(self, batch):
        topics = pyro.sample("topic_word", dist.Dirichlet(torch.ones(2, self.num_topics, batch.vocab_size)).to_event(2))
        with batch.plate():
            dialect = pyro.sample("dialect", dist.Bernoulli(0.3))
            observe(pyro.sample("doc_topic", flat(self)), topics, batch, dialect.long())


class Switches(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        on = pyro.sample("on", dist.Bernoulli(torch.full((self.num_topics,), 0.4)).to_event(1))
        with batch.plate():
            z = pyro.sample("z", dist.Categorical(torch.ones(self.num_topics)))
            prior = 0.3 + 2 * on + one_hot(z, self.num_topics) * 0.5
            observe(pyro.sample("doc_topic", dist.Dirichlet(prior)), topics, batch)


class Correlated(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        mean = pyro.sample("mean", dist.Normal(0, 1).expand([self.num_topics]).to_event(1))
        scale = pyro.sample("scale", dist.LogNormal(0, 0.4).expand([self.num_topics]).to_event(1))
        factor = pyro.sample("factor", dist.LKJCholesky(self.num_topics, 2.0))
        with batch.plate():
            logits = pyro.sample("logits", dist.MultivariateNormal(mean, scale_tril=scale[:, None] * factor))
            observe(pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1), topics, batch)


class Sticks(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        sticks = pyro.sample("sticks", dist.Beta(2, 2).expand([self.num_topics - 1]).to_event(1))
        shares = torch.ones(self.num_topics)
        shares[1:] = (1 - sticks).cumprod(0)
        shares[:-1] *= sticks
        strength = pyro.sample("strength", dist.Gamma(6, 2))
        with batch.plate():
            observe(pyro.sample("doc_topic", dist.Dirichlet(strength * shares)), topics, batch)


class Slanted(TopicModel):
    def model(self, batch):
        topics = pyro.sample("topic_word", dist.Dirichlet(torch.ones(self.num_topics, batch.vocab_size)).to_event(1))
        slanted = topics * pyro.sample("slant", dist.Laplace(0, 0.5).expand([batch.vocab_size]).to_event(1)).exp()
        with batch.plate():
            observe(pyro.sample("doc_topic", flat(self)), slanted / slanted.sum(1, keepdim=True), batch)


class NormalisedGamma(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        with batch.plate():
            own = pyro.sample("own", dist.Gamma(torch.full((self.num_topics,), 1.5), 1).to_event(1))
            observe(pyro.deterministic("doc_topic", own / own.sum(1, keepdim=True), event_dim=1), topics, batch)


class Response(TopicModel):
    def model(self, batch):
        topics = dirichlet_topics(self, batch)
        alpha = pyro.sample("alpha", dist.Gamma(6, 5).expand([self.num_topics]).to_event(1))
        slopes = pyro.sample("slopes", dist.Normal(0, 1).expand([self.num_topics]).to_event(1))
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            observe(weights, topics, batch)
            pyro.sample("label", dist.Normal(weights @ slopes, 0.4), obs=batch.labels)


HARDER = (
    PlainLDA, DeepGamma, ScaledGamma, Background, TopicsByGroup, Clusters, Dialects, Switches, Correlated, Sticks,
    Slanted, NormalisedGamma, Response,
)  # fmt: skip
