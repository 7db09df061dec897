"""Whether `loo` is reliable and `az.compare` finds the true model."""

import argparse
import time
import warnings
from itertools import product
from typing import Any

import numpy as np

import ppl_topics as pt
from ppl_topics import inference, models

with warnings.catch_warnings(action="ignore"):
    import arviz

NAMES = "lda", "dmr", "bursty-lda"


def simulated(name: str, seed: int, num_docs: int, num_topics: int = 5, vocab_size: int = 100) -> pt.Corpus:
    """By numpy, and not by the models' own programs. Documents have 60 words, and a column that only `dmr` uses."""
    rng, group = np.random.default_rng(seed), np.arange(num_docs) % 2
    topics, effects = rng.dirichlet([0.1] * vocab_size, num_topics), np.linspace(-1, 1, num_topics) * (name == "dmr")
    probs = [rng.dirichlet(0.3 * np.exp((x - 0.5) * effects)) @ topics for x in group]
    counts = [rng.multinomial(60, rng.dirichlet(100 * p + 1e-9) if name == "bursty-lda" else p) for p in probs]
    return pt.Corpus.from_counts(np.array(counts), [f"w{i}" for i in range(vocab_size)]).with_columns({"group": group})


def exported(name: str, corpus: pt.Corpus, engine: Any, num_topics: int = 5) -> Any:
    settings = {"prevalence": "~ group"} if name == "dmr" else {}
    return pt.fit(name, corpus, engine, num_topics=num_topics, threads=1, **settings).to_arviz()


def comparisons(seeds: int, num_docs: int) -> None:
    for seed, truth in np.ndindex(seeds, len(NAMES)):
        corpus = simulated(NAMES[truth], seed, num_docs)
        data = {name: exported(name, corpus, inference.Gibbs(600, warmup=200, chains=2)) for name in NAMES}
        began = time.process_time()
        scores = {name: arviz.loo(each, pointwise=True) for name, each in data.items()}
        reliable = {name: round(float((score.pareto_k < 0.7).mean()), 3) for name, score in scores.items()}
        print(f"\nTrue: {NAMES[truth]}. k̂ below 0.7: {reliable}. {time.process_time() - began:.1f} s for all three")
        print(arviz.compare(scores).round(1).to_string(), flush=True)


def sparse(seeds: int, num_docs: int) -> None:
    """Topics of few words each, so that many a word is known from one document alone."""
    for seed, (size, words, eta) in product(range(seeds), [(5, 150, 0.05), (10, 1000, 0.02)]):
        corpus = pt.simulate(models.LDA(size, 0.1, eta), num_docs, 60, words, seed=seed)[0]
        data = exported("lda", corpus, inference.Gibbs(600, warmup=200, chains=2), size)
        began = time.process_time()
        share = float((arviz.loo(data, pointwise=True).pareto_k < 0.7).mean())
        print(f"{size} topics, {words} words: k̂ below 0.7 for {share:.1%}, in {time.process_time() - began:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["compare", "sparse"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--documents", type=int, default=300)
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):  # of single high k̂
        (sparse if arguments.part == "sparse" else comparisons)(arguments.seeds, arguments.documents)
