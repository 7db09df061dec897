"""Anchor words, SupAnchor and supervised LDA against their peers and targets, on one thread.

Each part runs on the corpora that its target names. `--only paper` prints the comparison of Nguyen et al. (2015).
"""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import ppl_topics as pt
from benchmarks.common import main, row, splits, timed, token_lists
from ppl_topics.inference import AnchorWords, Gibbs
from ppl_topics.inference.anchors.predictor import Predictor
from ppl_topics.models.parts.response import Response

ACCURACY = {"tripadvisor": 0.78, "yelp": 0.745, "amazon": 0.725}
SWEEPS = 200
PARTS: dict[str, Callable[[str], None]] = {}


def part(*corpora: str) -> Callable[[Callable[[str], None]], None]:
    def register(function: Callable[[str], None]) -> None:
        PARTS[function.__name__] = lambda name: function(name) if name in corpora else None

    return register


def fit(name: str, corpus: pt.Corpus, engine: Any = None, num_topics: int = 20) -> pt.Fit:
    return pt.fit(name, corpus, engine, num_topics=num_topics, threads=1)


def warm_up() -> None:
    """Load the compiled kernels and scikit-learn, which a process does once."""
    corpus = pt.simulate(pt.models.SLDA(3, response="binary"), 200, 30, 100)[0]
    for name, engine in (("supanchor", None), ("slda", Gibbs(2)), ("lda", Gibbs(2))):
        result = fit(name, corpus, engine, 3)
        result.transform(corpus) if name == "lda" else result.predict(corpus)


def accuracy(result: pt.Fit, train: pt.Corpus, test: pt.Corpus) -> float:
    """A supervised model's own. Another gets SupAnchor's predictor, on the same two kinds of topic features."""
    if result.model.__class__ is not pt.models.LDA:
        return float(np.mean(result.predict(test, threads=1) == test.labels))
    proportions = [result.transform(corpus, threads=1) for corpus in (train, test)]
    mixtures = result.topic_word().T * (train.lengths @ proportions[0])
    mixtures /= mixtures.sum(1, keepdims=True)
    seen, unseen = (
        np.hstack([np.log(theta), corpus.counts @ mixtures / corpus.lengths[:, None]])
        for theta, corpus in zip(proportions, (train, test), strict=True)
    )
    predictor = Predictor.trained(seen, train.counts, train.labels.astype(float), Response("binary", [0, 1]))
    return float(np.mean((predictor.scores(unseen, test.counts)[:, 0] > 0) == test.labels))


@part("20ng")
def anchor(name: str) -> None:
    from anchortopics import OTFR

    train, test = splits(name)
    for size in (20, 100):
        ours, result = timed(lambda size=size: fit("anchor", train, None, size), 3)
        theirs, model = timed(lambda size=size: OTFR(size).fit(train.counts), 3 if size == 20 else 1)
        # It leaves some words impossible, so it gets the smoothing that ours has.
        shares = model.topic_posterior_ @ model.word_frequencies_
        counts = model.components_ * (train.num_tokens * shares / shares.sum())[:, None]
        peer, label = pt.from_topics(counts + 0.05, train.vocabulary), f"{name}, Anchor, K={size}"
        row(f"{label}: time", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×", "3×", theirs >= 3 * ours)
        first, second = (pt.perplexity(scored, test, threads=1) for scored in (result, peer))
        row(f"{label}: perplexity", f"{first:,.0f}", f"{second:,.0f}", "", "no higher", first <= second)
        first, second = (pt.coherence(scored, train) for scored in (result, peer))
        row(f"{label}: NPMI", f"{first:.3f}", f"{second:.3f}", "", "no lower", first >= second)


@part("20ng")
def refit(name: str) -> None:
    result = fit("anchor", splits(name)[0])
    anchors = result.anchors()
    for edit in ({"add": "motorcycle"}, {"remove": anchors[0]}, {"combine": anchors[:2]}):
        seconds = timed(lambda edit=edit: pt.edit_anchors(result, threads=1, **edit), 3)[0]
        row(f"{name}, refit after `{min(edit)}`", f"{seconds:.3f} s", "", "", "under 0.1 s", seconds < 0.1)


@part(*ACCURACY)
def quality(name: str) -> None:
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    train, test = splits(name)
    result = fit("supanchor", train)
    ours, diversity = accuracy(result, train, test), pt.diversity(result)
    row(f"{name}, SupAnchor: accuracy", f"{ours:.3f}", "", "", f"{ACCURACY[name]}", ours >= ACCURACY[name])
    row(f"{name}, SupAnchor: diversity", f"{diversity:.2f}", "", "", "0.5", diversity >= 0.5)
    seen, unseen = (np.log(result.transform(corpus, threads=1)) for corpus in (train, test))
    papers = LogisticRegression(max_iter=1000).fit(seen, train.labels).score(unseen, test.labels)
    row(f"{name}, SupAnchor: accuracy from log θ only", f"{papers:.3f}")
    for other in ("anchor", "lda", "slda"):
        theirs = accuracy(fit(other, train), train, test)
        row(f"{name}, accuracy against our `{other}`", f"{ours:.3f}", f"{theirs:.3f}", "", "above", ours > theirs)
    ours = accuracy(fit("supanchor", train, AnchorWords(hybrid=True)), train, test)
    baseline = make_pipeline(TfidfTransformer(), LogisticRegression(max_iter=1000)).fit(train.counts, train.labels)
    theirs = baseline.score(test.counts, test.labels)
    row(f"{name}, hybrid against TF-IDF", f"{ours:.4f}", f"{theirs:.4f}", "", "no lower", ours >= theirs)


@part(*ACCURACY)
def speed(name: str) -> None:
    """Our times cover all of `pt.fit`. tomotopy's covers its sweeps, and not adding the documents."""
    import tomotopy

    train, test = splits(name)
    peer = tomotopy.SLDAModel(k=20, vars="b", alpha=0.1, eta=0.01, seed=0)
    for tokens, label in zip(token_lists(train), train.labels, strict=True):
        peer.add_doc(tokens, [float(label)])
    peer.train(0, workers=1)
    theirs = timed(lambda: peer.train(SWEEPS, workers=1))[0]
    ours = timed(lambda: fit("supanchor", train), 3)[0]
    ratio = theirs / ours
    row(f"{name}, SupAnchor: training", f"{ours:.2f} s", f"{theirs:.1f} s", f"{ratio:.0f}×", "50×", ratio >= 50)
    ours, result = timed(lambda: fit("slda", train, Gibbs(SWEEPS)))
    sweeps = (f"{1000 * seconds / SWEEPS:.0f} ms" for seconds in (ours, theirs))
    row(f"{name}, sLDA: a sweep", *sweeps, f"{theirs / ours:.1f}×", "2×", theirs >= 2 * ours)
    documents = [peer.make_doc(tokens) for tokens in token_lists(test)]
    peer.infer(documents, workers=1)
    theirs = np.mean([peer.estimate(document)[0] > 0.5 for document in documents] == test.labels)
    ours = accuracy(result, train, test)
    row(f"{name}, sLDA: accuracy", f"{ours:.3f}", f"{theirs:.3f}", "", "no lower", ours >= theirs)


def _whole_job(name: str, num_topics: int, words: list[str], train: Any, test: Any) -> tuple[float, float, float]:
    def work() -> float:
        seen, unseen = (pt.Corpus.from_counts(counts, words, labels) for counts, labels in (train, test))
        result = fit(name, seen, None, num_topics)
        result.transform(seen, threads=1), result.transform(unseen, threads=1)
        return accuracy(result, seen, unseen) if name == "supanchor" else np.nan

    with threadpool_limits(1):
        seconds, score = timed(work)
    with open("/proc/self/status") as status:  # unlike getrusage's, this peak does not inherit the parent's
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return seconds, peak * 1024 / 1e9, score


def in_a_new_process(name: str, num_topics: int, train: pt.Corpus, test: pt.Corpus) -> tuple[float, float, float]:
    """Seconds to train, infer and predict from counts, the process's peak memory in GB (on Linux), and accuracy."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        data = ((corpus.counts, corpus.labels) for corpus in (train, test))
        return pool.submit(_whole_job, name, num_topics, train.vocabulary, *data).result()


@part("tripadvisor-100k")
def scale(name: str) -> None:
    seconds, memory, score = in_a_new_process("supanchor", 20, *splits(name))
    row(f"{name}: train, infer, predict", f"{seconds:.1f} s", "", f"accuracy {score:.3f}", "under 10 s", seconds < 10)
    row(f"{name}: peak memory", f"{memory:.2f} GB", "", "", "under 1 GB", memory < 1)


@part("simulated")
def vocabulary(name: str) -> None:
    corpora = pt.simulate(pt.models.LDA(50, 0.1, 0.05), 25_000, 200, 100_000)[0].split()
    for size in (20, 100):
        seconds, memory, _ = in_a_new_process("anchor", size, *corpora)
        row(f"V=100,000, K={size}: peak memory", f"{memory:.2f} GB", "", f"{seconds:.1f} s", "under 2 GB", memory < 2)


@part(*ACCURACY)
def paper(name: str) -> None:
    train, test = splits(name)
    print(f"\n| {name}: accuracy, seconds, NPMI | SupAnchor | Anchor | LDA | sLDA |\n|---|---|---|---|---|")
    for size in (20, 40, 60, 80):
        cells = []
        for model, engine in (("supanchor", None), ("anchor", None), ("lda", Gibbs(SWEEPS)), ("slda", Gibbs(SWEEPS))):
            result = fit(model, train, engine, size)
            scores = accuracy(result, train, test), result.run.seconds, pt.coherence(result, train)
            cells.append("{:.3f}, {:.2f}, {:.3f}".format(*scores))
        print(f"| K={size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        warm_up()
        main(__doc__, PARTS, ["20ng", *ACCURACY, "tripadvisor-100k", "simulated"])
