"""Whether different seeds give the same topics, and at what cost. Times are processor seconds on one thread."""

import argparse
import time
from itertools import combinations

import numpy as np
from scipy.stats import spearmanr

import ppl_topics as pt
from benchmarks.common import splits, tomotopy_fit, tomotopy_lda
from ppl_topics.inference import Gibbs
from ppl_topics.results.alignment import RECURS, matched_similarities


def fitted(arguments: argparse.Namespace, start: str, seed: int) -> tuple[float, pt.Fit]:
    train, size, began = splits(arguments.corpus)[0], arguments.topics, time.process_time()
    if start == "tomotopy":
        peer = tomotopy_lda(train, size, seed)
        peer.train(500, workers=1)
        fit = tomotopy_fit(peer, train.vocabulary)
    else:
        fit = pt.fit(arguments.model, train, Gibbs(start=start), num_topics=size, seed=seed, threads=1)
    return time.process_time() - began, fit


def agreement(fits: list[pt.Fit]) -> str:
    """Over all pairs of seeds. The last figure is the rank correlation of a fit's own `stability` with how well the
    other seeds then found each topic."""
    topics = [fit.topic_word() for fit in fits]
    if len(fits) < 2:
        return " | | "
    found = np.array([matched_similarities(*pair) for pair in combinations(topics, 2)])
    later = [np.mean([matched_similarities(a, b) for b in topics if b is not a], 0) for a in topics]
    foretold = spearmanr(np.concatenate([fit.stability() for fit in fits]), np.concatenate(later))[0]
    means = found.mean(1)
    return (
        f"{found.mean():.3f} ({means.min():.3f} to {means.max():.3f}) | {(found >= RECURS).mean():.0%} | {foretold:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="20ng")
    parser.add_argument("--model", default="lda")
    parser.add_argument("--topics", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--start", nargs="+", default=["auto", "warm", "tomotopy"])
    arguments = parser.parse_args()
    train, test = splits(arguments.corpus)
    pt.fit(arguments.model, train[:50], Gibbs(4, start="consensus"), num_topics=2, threads=1)
    print(
        "| Start | Seconds | Sweeps | Perplexity | NPMI | Diversity | Similarity | At 0.8 or more | Foretold |\n"
        + "|---" * 9
    )
    found: dict[str, list[tuple[float, pt.Fit]]] = {start: [] for start in arguments.start}
    for seed in range(arguments.seeds):  # the starts take turns, so that drift hits them alike
        for start in arguments.start:
            if seed < {"tomotopy": 1, "warm": 3}.get(start, arguments.seeds):
                found[start].append(fitted(arguments, start, seed))
    for start, results in found.items():
        seconds, fits = zip(*results, strict=True)
        scores = [(pt.perplexity(fit, test), pt.coherence(fit, train), pt.diversity(fit)) for fit in fits]
        quality = "{:,.0f} | {:.3f} | {:.3f}".format(*np.mean(scores, 0))
        cost = f"{np.mean(seconds):.1f} | {np.mean([fit.run.steps for fit in fits]):.0f}"
        print(f"| {start} | {cost} | {quality} | {agreement(list(fits))} |")


if __name__ == "__main__":
    main()
