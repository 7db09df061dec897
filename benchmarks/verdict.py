"""The verdict: how often it fails a good fit, what it costs beside four chains, and how that grows with the topics.

Times are processor seconds on one thread.
"""

import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

import ppl_topics as pt
from benchmarks.common import main, row, spent, splits
from ppl_topics.inference import SVI, Gibbs

_ENGINES = Gibbs(), Gibbs(chains=4), Gibbs(chains=2), SVI(), Gibbs(800, chains=2)


def good_fit(seed: int) -> pt.Fit:
    """LDA with the true number of topics, on a corpus of its own kind. Sizes, priors and engines vary."""
    rng = np.random.default_rng(seed)
    size, documents, length, words = (int(rng.integers(*span)) for span in ((2, 9), (150, 400), (30, 90), (60, 400)))
    model = pt.models.LDA(size, float(rng.choice([0.05, 0.1, 0.3, 0.6])), float(rng.choice([0.02, 0.05, 0.2])))
    corpus = pt.simulate(model, documents, length, words, seed=seed)[0]
    return pt.fit(pt.models.LDA(size), corpus, _ENGINES[seed % len(_ENGINES)], seed=seed, threads=1)


def followed(fit: pt.Fit, call: str) -> pt.Fit:
    """What a verdict's call gives."""
    return eval(call, {"pt": pt, "fit": fit, "corpus": fit.corpus})


def good(_: str) -> None:
    found = [pt.diagnose(good_fit(seed), brief=True) for seed in range(100)]
    for question in ("topics", "intervals"):
        answers = Counter(getattr(each, question).answer for each in found)
        row(f"100 good fits: {question}", ", ".join(f"{count} {answer}" for answer, count in answers.most_common()))
    noes = sum(bool(each.warnings) for each in found)
    row("100 good fits: any no", str(noes), target="≤ 5", met=noes <= 5)


def calls(_: str) -> None:
    """Follows the advice on intervals, up to three times."""
    needed, seconds = Counter[str](), []
    for seed in range(15):
        fit, began = good_fit(seed), time.process_time()
        for count in range(4):
            if (answer := pt.diagnose(fit, brief=True).intervals) or count == 3 or not answer.call:
                break
            fit = followed(fit, answer.call)
        needed[f"yes after {count}" if answer else answer.answer] += 1
        seconds.append(time.process_time() - began)
    found = ", ".join(f"{count} {outcome}" for outcome, count in sorted(needed.items()))
    row("15 good fits: calls until the intervals get a yes", found)
    row("their seconds: median, longest", f"{np.median(seconds):.1f}, {max(seconds):.1f}")


def cost(name: str) -> None:
    train = splits(name)[0]
    pt.diagnose(pt.fit("lda", train[:100], Gibbs(40, chains=2, start="consensus"), threads=1))
    sampling, fit = spent(lambda: pt.fit("lda", train, Gibbs(chains=4), num_topics=50, threads=1))
    seconds, found = spent(lambda: pt.diagnose(fit))
    sweeping = sampling * (1 - fit.run.start_seconds / fit.run.seconds)
    for what, total in (("the whole fit", sampling), (f"its {fit.run.steps} sweeps alone", sweeping)):
        measure = f"{name}: seconds to diagnose four chains at K=50, and for {what}"
        row(measure, f"{seconds:.1f}", f"{total:.1f}", f"{seconds / total:.2f}", "< 0.25", seconds < total / 4)
    row(f"{name}: topics that recur in all four chains", str((found.tables["Topics"].chains == 4).sum()))
    row(f"{name}: the verdict", found.verdict)


def growth(_: str) -> None:
    corpus = pt.simulate(pt.models.LDA(50, 0.05, 0.02), 2000, 60, 2000)[0]
    engine = Gibbs(40, thin=2, chains=2, start="random")
    first, *fits = (pt.fit("lda", corpus, engine, num_topics=size, threads=1) for size in (2, 200, 2000))
    with tempfile.TemporaryDirectory() as folder:
        report = partial(pt.report, path=Path(folder) / "report.html", threads=1)
        for name, work in {"diagnose": pt.diagnose, "to_arviz": pt.Fit.to_arviz, "report": report}.items():
            work(first)  # loads the code
            few, many, again = (spent(partial(work, fit))[0] for fit in (*fits, fits[0]))
            few = (few + again) / 2
            measure = f"seconds of {name} with 2,000 topics, and 200"
            row(measure, f"{many:.1f}", f"{few:.2f}", f"{many / few:.1f}", "≤ 10", many <= 10 * few)


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (good, calls, cost, growth)}, ["20ng"])
