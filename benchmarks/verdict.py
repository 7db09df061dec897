"""The verdict: how often it fails a good fit, what it costs beside four chains, and how that grows with the topics."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

import ppl_topics as pt
from benchmarks.common import main, row, splits, timed
from ppl_topics.inference import SVI, Gibbs

_ENGINES = Gibbs(), Gibbs(chains=4), Gibbs(chains=2), SVI(), Gibbs(800, chains=2)


def good_fit(seed: int) -> pt.Fit:
    """LDA with the true number of topics, on a corpus of its own kind. Sizes, priors and engines vary."""
    rng = np.random.default_rng(seed)
    size, documents, length, words = (int(rng.integers(*span)) for span in ((2, 9), (150, 400), (30, 90), (60, 400)))
    model = pt.models.LDA(size, float(rng.choice([0.05, 0.1, 0.3, 0.6])), float(rng.choice([0.02, 0.05, 0.2])))
    corpus = pt.simulate(model, documents, length, words, seed=seed)[0]
    return pt.fit(pt.models.LDA(size), corpus, _ENGINES[seed % len(_ENGINES)], seed=seed, threads=1)


def good(_: str) -> None:
    found = [pt.diagnose(good_fit(seed), brief=True) for seed in range(100)]
    for question in ("topics", "intervals"):
        answers = Counter(getattr(each, question).answer for each in found)
        row(f"100 good fits: {question}", ", ".join(f"{count} {answer}" for answer, count in answers.most_common()))
    noes = sum(bool(each.warnings) for each in found)
    row("100 good fits: any no", str(noes), target="≤ 5", met=noes <= 5)


def cost(name: str) -> None:
    train = splits(name)[0]
    pt.diagnose(pt.fit("lda", train[:100], Gibbs(40, chains=2)))
    sampling, fit = timed(lambda: pt.fit("lda", train, Gibbs(chains=4), num_topics=50))
    seconds = timed(lambda: pt.diagnose(fit))[0]
    measure = f"{name}: seconds to diagnose four chains at K=50, and to sample their {fit.run.steps} sweeps"
    row(measure, f"{seconds:.1f}", f"{sampling:.1f}", f"{seconds / sampling:.2f}", "< 0.25", seconds < sampling / 4)


def growth(_: str) -> None:
    corpus = pt.simulate(pt.models.LDA(50, 0.05, 0.02), 2000, 60, 2000)[0]
    pt.diagnose(pt.fit("lda", corpus[:100], Gibbs(40, chains=2)))
    fits = [pt.fit("lda", corpus, Gibbs(40, thin=2, chains=2, start="random"), num_topics=k) for k in (200, 2000)]
    with tempfile.TemporaryDirectory() as folder:
        for name, work in {"diagnose": pt.diagnose, "report": partial(pt.report, path=Path(folder) / "r.html")}.items():
            few, many = (timed(partial(work, fit))[0] for fit in fits)
            measure = f"seconds to {name} 2,000 topics, and 200"
            row(measure, f"{many:.1f}", f"{few:.1f}", f"{many / few:.1f}", "≤ 10", many <= 10 * few)


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (good, cost, growth)}, ["20ng"])
