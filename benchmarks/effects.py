"""How often 95% intervals for an effect cover the truth, and how often they find an effect where there is none.

python -m benchmarks.effects coverage --model lda --case 10 30 100 rare many
python -m benchmarks.effects speeches
"""

import argparse
import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import ppl_topics as pt
from ppl_topics.errors import InputWarning


@dataclass(frozen=True)
class Case:
    """Two groups of documents. Topic 0's prevalence is `before` in one and `after` in the other, at topic 1's cost."""

    tokens: int
    topics: int = 6
    documents: int = 1000
    words: int = 500
    before: float = 0.1
    after: float = 0.25

    def simulated(self, seed: int) -> tuple[pt.Corpus, np.ndarray, np.ndarray]:
        """The corpus, whose label is the group; its topics; and each group's expected prevalence."""
        rng = np.random.default_rng(seed)
        topics, groups = rng.dirichlet(np.full(self.words, 0.05), self.topics), rng.integers(2, size=self.documents)
        means = np.full((2, self.topics), 1 / self.topics)
        means[:, 0] = self.before, self.after
        means[:, 1] = 2 / self.topics - means[:, 0]
        proportions = np.vstack([rng.dirichlet(0.2 * self.topics * means[group]) for group in groups])
        counts = rng.multinomial(self.tokens, proportions @ topics)
        return pt.Corpus.from_counts(counts, [f"w{i}" for i in range(self.words)], groups), topics, means


CASES = {
    "10": Case(10),
    "30": Case(30),
    "100": Case(100),
    "rare": Case(30, before=0.01, after=0.03),
    "many": Case(30, topics=30, documents=2000, words=1000, before=0.02, after=0.045),
}


def trial(case: Case, seed: int, model: str = "lda") -> dict[str, float]:
    corpus, topics, means = case.simulated(seed)
    options = {} if model == "lda" else {"prevalence": "~ label"}
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = pt.fit(model, corpus, num_topics=case.topics, seed=seed, threads=1, progress=False, **options)
    order, truth = pt.match_topics(topics, fit.topic_word()), means[1] - means[0]
    table = pt.estimate_effects(fit, "~ label").iloc[order]
    shares = pt.viz.prevalence_by(fit, "label").set_index(["group", "topic"])
    shares = shares.loc[[(group, topic) for group in "01" for topic in order]]
    inferred = fit.transform(corpus, threads=1)[:, order[0]]
    covered = ((table.low <= truth) & (truth <= table.high)).to_numpy()
    return {
        "planted": truth[0],
        "estimate": table.estimate.iloc[0],
        "by transform": inferred[corpus.labels == 1].mean() - inferred[corpus.labels == 0].mean(),
        "width": (table.high - table.low).iloc[0],
        "squared z": np.square(2 * 1.96 * (table.estimate - truth) / (table.high - table.low)).mean(),
        "covers": covered[0],
        "all topics' effects": covered.mean(),
        "prevalence_by": ((shares.low <= means.ravel()) & (means.ravel() <= shares.high)).mean(),
        "all topics found": np.sqrt(topics * fit.topic_word()[order]).sum(1).min() > 0.5,
        "sweeps": fit.run.steps,
        "warns": any("intervals are rough" in str(each.message) for each in caught),
    }


def logged(folder: Path | None, name: str, seed: int, model: str) -> dict[str, float]:
    """A trial's result is kept in the folder, if there is one, so that a run that was stopped goes on from there."""
    if folder is None:
        return trial(CASES[name], seed, model)
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / f"{model}-{name}-{seed}.json").exists():
        path.write_text(json.dumps(trial(CASES[name], seed, model), default=float))
    return json.loads(path.read_text())


def coverage(model: str, cases: list[str], seeds: range, folder: Path | None) -> None:
    for place, name in enumerate(cases):
        trials = [logged(folder, name, seed, model) for seed in seeds]
        if not place:
            print("| case |", " | ".join(trials[0]), "|\n|", "---|" * (1 + len(trials[0])))
        means = (np.mean([each[key] for each in trials]) for key in trials[0])
        print(f"| {name} |", " | ".join(f"{mean:.3f}" for mean in means), "|", flush=True)


def speeches(seeds: range, addresses: int | None) -> None:
    """Whole addresses go to two groups at random, so every effect that is found is false."""
    fit = pt.fit("lda", pt.state_of_the_union(), num_topics=20, threads=1, progress=False)
    corpus, rates = fit.corpus, []
    for seed in seeds:
        chosen = np.random.default_rng(seed).permutation(corpus.sources.max() + 1)[:addresses]
        treated = np.isin(corpus.sources, chosen[: len(chosen) // 2])
        part = replace(corpus, labels=treated)[np.isin(corpus.sources, chosen)]
        tables = [pt.estimate_effects(fit, "~ label", part, cluster=cluster) for cluster in (None, False)]
        rates.append([((table.low > 0) | (table.high < 0)).mean() for table in tables])
    print("Intervals that leave out 0: {:.1%} clustered, {:.1%} not".format(*np.mean(rates, 0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["coverage", "speeches"])
    parser.add_argument("--model", default="lda")
    parser.add_argument("--case", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 100], metavar=("FIRST", "END"))
    parser.add_argument("--results", type=Path, help="a folder that keeps each corpus's result")
    parser.add_argument("--addresses", type=int, help="how many to draw; by default all")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    if arguments.part == "coverage":
        coverage(arguments.model, arguments.case, range(*arguments.seeds), arguments.results)
    else:
        speeches(range(*arguments.seeds), arguments.addresses)
