"""The derived sampler: its speed beside the hand-written one and NUTS, and the coverage of its intervals."""

import argparse
import time
import tracemalloc

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy import sparse

import ppl_topics as pt
from benchmarks.common import row, splits, timed
from ppl_topics.inference import NUTS, Gibbs, Stepper
from ppl_topics.inference.mcmc.nuts_kernel import MOST_DIMENSIONS
from ppl_topics.models import LDA, SparseMultinomial, TopicModel
from ppl_topics.results.alignment import relabelled
from ppl_topics.results.convergence import ess
from ppl_topics.results.posterior import Posterior
from tests.harder_variants import HARDER, Response
from tests.variants import SEVEN, AuthorTopic, DirichletRegression, OtherPrior, TruncatedHDP, covariates


class UsersLDA(TopicModel):
    """The built-in's posterior."""

    def model(self, batch):
        eta = pyro.sample("eta", dist.Gamma(2, 40))
        ones = torch.ones(self.num_topics, batch.vocab_size)
        topics = pyro.sample("topic_word", dist.Dirichlet(eta * ones).to_event(1))
        prior = self.prior(batch)
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(prior))
            pyro.sample("words", SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)

    def prior(self, batch):
        return pyro.sample("alpha", dist.Gamma(2, 10).expand([self.num_topics]).to_event(1))


class UsersRegression(UsersLDA):
    def prior(self, batch):
        baseline = pyro.sample("baseline", dist.Normal(-2, 1).expand([self.num_topics]).to_event(1))
        shape = [batch.covariates.shape[1], self.num_topics]
        effects = pyro.sample("effects", dist.Normal(0, 1).expand(shape).to_event(2))
        return (baseline + batch.covariates @ effects).exp()


class UsersHDP(UsersLDA):
    def prior(self, batch):
        shares = pyro.sample("shares", dist.Dirichlet(torch.full((self.num_topics,), 1 / self.num_topics)))
        return pyro.sample("strength", dist.Gamma(1, 1)) * shares


def newsgroups() -> pt.Corpus:
    """With an indicator for each of six families of newsgroups, and the standardised log length."""
    train = splits("20ng")[0]
    families = np.unique([label.split(".")[0] for label in train.labels], return_inverse=True)[1]
    lengths = np.log(train.lengths)
    return train.with_data(covariates=np.c_[np.eye(7)[families, 1:], (lengths - lengths.mean()) / lengths.std()])


def speed() -> None:
    """Sweeps 1 to 200 of a default run, in turns of 20, with the log joint that the driver takes every fourth."""
    corpus, kinds = newsgroups(), (LDA, UsersLDA, UsersRegression)
    for kind in kinds:
        Stepper(kind(50), corpus[:200]).step(8).log_joint()
    chains, seconds = [Stepper(kind(50), corpus, Gibbs(200)) for kind in kinds], np.zeros(3)
    for _ in range(10):
        seconds += [timed(lambda c=chain: [c.step(4).log_joint() for _ in range(5)])[0] for chain in chains]
    for name, own, limit in zip(("plain LDA", "Dirichlet regression"), seconds[1:], (1.3, 1.6), strict=True):
        ratio = own / seconds[0]
        row(
            f"A user's {name}, ms a sweep",
            f"{5 * own:.1f}",
            f"{5 * seconds[0]:.1f}",
            f"{ratio:.2f}×",
            f"{limit}×",
            ratio <= limit,
        )


def scale() -> None:
    """A third of 20 Newsgroups and ten copies of that, from a random start. Memory is NumPy's and torch's peak."""
    from torch.profiler import ProfilerActivity, profile

    small = newsgroups()[::3]
    counts = sparse.vstack([small.counts] * 10)
    large = pt.Corpus.from_counts(counts, small.vocabulary, covariates=np.tile(small.covariates, (10, 1)))
    for kind in (UsersLDA, UsersRegression):
        found = []
        pt.fit(kind(50), small[:200], Gibbs(8), threads=1)
        for corpus in (small, large):
            seconds = timed(lambda c=corpus, k=kind: pt.fit(k(50), c, Gibbs(40, start="random"), threads=1))[0]
            tracemalloc.start()
            with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
                pt.fit(kind(50), corpus, Gibbs(4, start="random"), threads=1)
            changes = [e.nbytes() for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
            found.append((seconds, (tracemalloc.get_traced_memory()[1] + np.cumsum(changes).max()) / 1e6))
            tracemalloc.stop()
        for unit, (few, many) in zip(("seconds for 40 sweeps", "MB"), np.transpose(found), strict=True):
            row(
                f"{kind.__name__}, ten times the documents: {unit}",
                f"{many:,.1f}",
                f"{few:,.1f}",
                f"{many / few:.1f}×",
                "11×",
                many <= 11 * few,
            )


def aligned(fit: pt.Fit, truth: dict[str, np.ndarray], names: list[str]) -> dict[str, np.ndarray]:
    """The first chain's draws, with topics in the order of the truth."""
    posterior = Posterior(fit)
    order = pt.match_topics(fit.model.factors(truth)[0], fit.topic_word())
    draws = [relabelled(posterior.at(0, i), posterior.axes, [order]) for i in range(len(posterior))]
    return {name: np.array([draw[name] for draw in draws]) for name in names}


def nuts() -> None:
    """As many documents as NUTS takes with 5 topics, 500 words and 3 covariates. Warm-up counts in the time."""
    model, size = DirichletRegression(5), (MOST_DIMENSIONS - 5 * 499 - 15) // 4
    corpus, truth = pt.simulate(model, size, 30, 500, covariates=covariates(size))
    pt.fit(model, corpus[:200], Gibbs(8), threads=1)
    found = []
    for engine in (Gibbs(2000, warmup=400, draw_memory=400), NUTS(100, warmup=100, chains=1, draw_memory=400)):
        began = time.process_time()
        fit = pt.fit(model, corpus, engine, threads=1)
        seconds = time.process_time() - began
        effects = aligned(fit, truth, ["effects"])["effects"]
        found.append((np.median(ess(effects[None])), seconds, np.abs(effects.mean(0) - truth["effects"]).max()))
    ours, theirs = (
        f"{n / seconds:.2f} ({n:.0f} in {seconds:.0f} s; largest error {error:.2f})" for n, seconds, error in found
    )
    ratio = found[0][0] / found[0][1] / (found[1][0] / found[1][1])
    row(f"Effective draws of an effect a second, {size:,} documents", ours, theirs, f"{ratio:.0f}×", "10×", ratio >= 10)


def coverage(kinds=SEVEN) -> None:
    """Each corpus is drawn from the program's prior: 3 topics, 30 words, 90 documents of 30 tokens.
    A site that is one number needs more corpora: over 100, its coverage has a standard error of 3 points."""
    for kind in kinds:
        covered: dict[str, list[float]] = {}
        given = np.eye(30)[np.arange(90) % 30] if kind is AuthorTopic else covariates(90)
        if kind is AuthorTopic:  # every third document has a second author
            given[np.arange(0, 90, 3), np.arange(30)] = 1
        for seed in range(300 if kind in (OtherPrior, TruncatedHDP) else 100):
            corpus, truth = pt.simulate(kind(3), 90, 30, 30, seed, covariates=given)
            fit = pt.fit(kind(3), corpus, Gibbs(1000, warmup=200, thin=8), seed=seed, threads=1)
            names = [
                name
                for name, value in truth.items()
                if len(np.unique(value)) > 3 or name in ("alpha", "strength", "shares")
            ]
            for name, draws in aligned(fit, truth, names).items():
                low, high = np.quantile(draws, [0.05, 0.95], 0, method="weibull")
                covered.setdefault(name, []).append(np.mean((low <= truth[name]) & (truth[name] <= high)))
        shares = {name: np.mean(each) for name, each in covered.items()}
        listed = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        row(
            f"{kind.__name__}: 90% intervals cover",
            listed,
            "",
            "",
            "85–95%",
            all(0.85 <= s <= 0.95 for s in shares.values()),
        )


def geweke() -> None:
    """Longer than in the test suite."""
    for kind in (*SEVEN, *HARDER):
        check = pt.diagnostics.geweke(kind(3), draws=600 if kind is Response else 2000, covariates=covariates(4))
        row(f"{kind.__name__}: the largest Geweke z", f"{check.largest_z:.1f}", "", "", "under 4.5", check.passed)


def hdp() -> None:
    """Five planted topics and room for 15. A topic counts if it has 1% of the tokens."""
    for size, length in ((300, 50), (1000, 100)):
        found = []
        for seed in range(5):
            corpus, _ = pt.simulate(LDA(5, 0.3, 0.05), size, length, 500, seed)
            fit = pt.fit(UsersHDP(15), corpus, Gibbs(), seed=seed, threads=1)
            found.append(int((corpus.lengths @ fit.transform(corpus) > 0.01 * corpus.num_tokens).sum()))
        row(f"The HDP's topics, {size:,} documents of {length} tokens", str(found), "", "", "5", set(found) == {5})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, scale, nuts, coverage, geweke, hdp)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    print("| Measure | Ours | Peer | Result | Target | |\n|---|---|---|---|---|---|")
    for name in parser.parse_args().only:
        parts[name]()
