"""Tests of a sampler against the program that it claims to sample. Both need only the program's own simulations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics import catalog
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, whole
from ppl_topics.inference import Chain, Engine, Gibbs, Kernel
from ppl_topics.inference.mcmc.kernel import kernel_for
from ppl_topics.models import TopicModel
from ppl_topics.models.simulation import Simulator
from ppl_topics.results.draws import sampled
from ppl_topics.results.posterior import Posterior

Z_LIMIT = 4.5  # a right sampler passes this on all of a few dozen statistics in over 99 runs of 100
_TUNING = 130  # sweeps before the test, for a kernel that adapts
Statistics = Callable[[Mapping[str, np.ndarray], np.ndarray], Mapping[str, float]]


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `geweke` or `calibrate`. It has `passed` if no z-score exceeds 4.5.

    Attributes:
        test: Its name.
        table: A row for each `statistic`, with its `z`.
        ranks: After `calibrate`, each statistic's rank in each simulation, scaled to (0, 1).

    Examples:
        >>> pt.diagnostics.Check("A test", pd.DataFrame({"statistic": ["mean"], "z": [6.0]})).passed
        False
    """

    test: str
    table: pd.DataFrame
    ranks: pd.DataFrame | None = None

    @property
    def largest_z(self) -> float:
        return float(np.abs(self.table.z.to_numpy()).max())

    @property
    def passed(self) -> bool:
        return self.largest_z < Z_LIMIT

    def __repr__(self) -> str:
        worst = self.table.statistic[self.table.z.abs().fillna(np.inf).idxmax()]
        outcome = "passed" if self.passed else "FAILED"
        return f"{self.test} {outcome}: the largest |z| is {self.largest_z:.1f}, for {worst} (the limit is {Z_LIMIT})"


def label_free(sites: Mapping[str, np.ndarray], counts: np.ndarray) -> dict[str, float]:
    """The statistics that `geweke` and `calibrate` use by default. None depends on the topics' order.

    Args:
        sites: The program's sites, by name.
        counts: (D, V) dense word counts.

    Returns:
        By name, each site's size and spread, and how the sites go with the counts.

    Examples:
        >>> list(pt.diagnostics.label_free({"alpha": np.array([0.1, 0.3])}, np.ones((4, 3))))
        ['mean alpha', 'mean alpha²']
    """
    found: dict[str, float] = {}
    lengths = np.log1p(counts.sum(1))
    for name, value in sites.items():
        tame = np.arcsinh(value.astype(np.float64))  # priors may have heavy tails
        found |= {f"mean {name}": tame.mean()} | ({f"mean {name}²": np.square(tame).mean()} if value.size > 1 else {})
        if value.ndim == 2 and len(value) == len(counts) and name != "topic_word":
            found[f"{name} × length"] = lengths @ tame.mean(1)
    if "doc_topic" in sites and "topic_word" in sites:
        weights = np.maximum(sites["doc_topic"], 1e-30)
        topics = sites["topic_word"].reshape(-1, *sites["topic_word"].shape[-2:])[0]  # the first group's
        words = weights / weights.sum(1, keepdims=True) @ topics
        found["likelihood of a token"] = (counts * words).sum() / counts.sum()
        found["first word in first document"] = words[0, 0]
    return found


def batch_means(draws: Any, batches: int = 50) -> tuple[np.ndarray, np.ndarray]:
    """The mean of correlated draws, with a standard error that allows for their correlation.

    Args:
        draws: (N, ...) in the order in which they were drawn.
        batches: How many runs to cut them into. Each should be far longer than the correlation lasts.

    Returns:
        The mean and its standard error, each (...).

    Examples:
        >>> mean, error = pt.diagnostics.batch_means(np.random.default_rng(0).normal(size=1000))
        >>> bool(abs(mean) < 3 * error)
        True
    """
    draws = np.asarray(draws, float)
    means = draws[: len(draws) // batches * batches].reshape(batches, -1, *draws.shape[1:]).mean(1)
    return means.mean(0), means.std(0, ddof=1) / np.sqrt(batches)


def geweke_z(forward: Any, chain: Any) -> np.ndarray:
    """The z-scores of a Geweke test, for a loop of your own.

    Args:
        forward: (N, ...) statistics of draws from the prior.
        chain: (N, ...) the same of a chain that also redraws its data.

    Returns:
        (...) differences of the means, in standard errors.

    Examples:
        >>> pt.diagnostics.geweke_z(*np.random.default_rng(0).normal(size=(2, 1000, 3))).shape
        (3,)
    """
    (first, first_error), (second, second_error) = batch_means(forward), batch_means(chain)
    return (second - first) / np.maximum(np.hypot(first_error, second_error), 1e-6 * np.abs(first) + 1e-12)


def geweke(
    model: TopicModel,
    kernel: type[Kernel] | None = None,
    *,
    draws: int = 2000,
    num_docs: int = 4,
    doc_length: int = 4,
    vocab_size: int = 3,
    covariates: Any = None,
    statistics: Statistics = label_free,
    seed: int = 0,
) -> Check:
    """Test whether a sampler has the model's posterior as its target (Geweke 2004).

    A chain alternates a sweep with new words from the program. If the sweep keeps the posterior, the chain's sites
    follow the prior. Keep the corpus tiny and the priors firm: much data would hold the chain still.

    Args:
        model: The program to test against.
        kernel: A `Kernel` class that has `start_at`; by default the model's own.
        draws: More find smaller faults.
        num_docs: Of each simulated corpus.
        doc_length: Tokens in each document.
        vocab_size: Different words.
        covariates: A few rows, for a program that reads them.
        statistics: A function from the sites and the dense counts to a dict of numbers, which must not depend on the
            topics' order.
        seed: Fixes the random draws.

    Returns:
        A z-score for each statistic, and whether the test `passed`.

    Examples:
        >>> pt.diagnostics.geweke(pt.models.LDA(2, alpha=1.0, eta=1.0), draws=200).passed
        True
    """
    kernel, rng = kernel or kernel_for(model), np.random.default_rng(whole("seed", seed, 0))
    simulate = _nonempty(_simulator(model, num_docs, doc_length, vocab_size, covariates), rng)
    forward = [simulate(None) for _ in range(whole("draws", draws, 100))]
    (corpus, sites), chain, state = forward[0], [], None
    resolved = model.resolved(corpus.vocabulary).designed(corpus)
    for step in range(-_TUNING * kernel.adapts, draws):
        state = state.on(resolved, corpus, Chain(rng)) if state else kernel(resolved, corpus, Chain(rng))
        state.tuning = step < 0
        state.start_at(sites)
        state.sweep()
        drawn = sampled(state.draw(rng), rng)
        drawn = {name: drawn[name] for name in sites if name in drawn}
        chain.append(statistics(drawn, corpus.counts.toarray()))
        corpus, sites = simulate(drawn)
    if missing := sites.keys() - drawn.keys():
        raise InputError(f"{kernel.__name__}.draw must give the site {min(missing)!r} for a Geweke test")
    prior = pd.DataFrame([statistics(sites, corpus.counts.toarray()) for corpus, sites in forward])
    visited = pd.DataFrame(chain[-draws:])[prior.columns]
    table = {"statistic": prior.columns, "prior": prior.mean().to_numpy(), "chain": visited.mean().to_numpy()}
    return Check("Geweke test", pd.DataFrame(table | {"z": geweke_z(prior, visited)}))


def calibrate(
    model: TopicModel,
    engine: Engine | None = None,
    *,
    simulations: int = 200,
    num_docs: int = 6,
    doc_length: int = 8,
    vocab_size: int = 5,
    covariates: Any = None,
    statistics: Statistics = label_free,
    seed: int = 0,
) -> Check:
    """Test any engine that gives draws by simulation-based calibration (Talts et al. 2018).

    Each simulated corpus is fitted, and each statistic's true value is ranked among 19 draws. Under the posterior the
    ranks are uniform. Their mean shows a bias, and their spread a posterior that is too narrow (z > 0) or too wide.

    Args:
        model: The program to simulate and to fit.
        engine: By default a short run of Gibbs. Its draws must lie far enough apart to be nearly independent.
        simulations: More find smaller faults.
        num_docs: As in `geweke`.
        doc_length: As in `geweke`.
        vocab_size: As in `geweke`.
        covariates: As in `geweke`.
        statistics: As in `geweke`.
        seed: Fixes the random draws.

    Returns:
        The z-scores and the ranks, and whether the test `passed`.

    Examples:
        >>> pt.diagnostics.calibrate(pt.models.LDA(2, alpha=1.0, eta=1.0), simulations=20).passed
        True
    """
    rng, rows = np.random.default_rng(whole("seed", seed, 0)), []
    simulate = _nonempty(_simulator(model, num_docs, doc_length, vocab_size, covariates), rng)
    engine = engine or Gibbs(115, warmup=20, thin=5, start="random")
    for _ in range(whole("simulations", simulations, 20)):
        corpus, truth = simulate(None)
        posterior = Posterior(catalog.fit(model, corpus, engine, seed=int(rng.integers(2**31)), threads=1), draws=19)
        if posterior.is_point:
            raise InputError(f"{type(engine).__name__} gives no draws, so it cannot be calibrated")
        counts, draws = corpus.counts.toarray(), [posterior.at(0, draw) for draw in range(len(posterior))]
        shared = [name for name in truth if name in draws[0]]
        true, *drawn = (statistics({name: sites[name] for name in shared}, counts) for sites in (truth, *draws))
        values = np.array([[*each.values()] for each in (true, *drawn)])
        ties = np.isclose(values, values[0], rtol=1e-5, atol=0)
        ranks = ((values < values[0]) & ~ties).sum(0) + rng.random(len(true)) * ties.sum(0)
        rows.append(dict(zip(true, ranks / len(values), strict=True)))
    table = pd.DataFrame(rows)
    # For uniform u, Var u = 1/12 and Var (u − ½)² = 1/180.
    bias, width = (table - 0.5).mean() * 12**0.5, ((table - 0.5) ** 2 - 1 / 12).mean() * 180**0.5
    z = pd.concat([bias.add_suffix(": bias"), width.add_suffix(": spread")]) * simulations**0.5
    return Check("Calibration", pd.DataFrame({"statistic": z.index, "z": z.to_numpy()}), table)


def _simulator(model: TopicModel, num_docs: int, doc_length: int, vocab_size: int, covariates: Any) -> Simulator:
    """Given covariates, there is a document for each of their rows."""
    rows = pd.DataFrame(covariates) if isinstance(covariates, Mapping) else covariates
    return Simulator(model, num_docs if rows is None else len(rows), doc_length, vocab_size, None, covariates)


def _nonempty(simulator: Simulator, rng: np.random.Generator) -> Callable[[Any], tuple[Corpus, dict[str, np.ndarray]]]:
    """A kernel needs a token. Drawing again conditions both sides of a test on that."""

    def simulate(given: Any) -> tuple[Corpus, dict[str, np.ndarray]]:
        for _ in range(10_000):
            corpus, sites = simulator(int(rng.integers(2**63)), given)
            if corpus.num_tokens:
                return corpus, {name: value for name, value in sites.items() if name != "label"}  # which is data
        raise InputError("the model simulates only empty documents; give it priors under which they have words")

    return simulate
