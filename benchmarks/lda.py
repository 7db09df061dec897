"""LDA beside tomotopy, topica and scikit-learn. Times are processor seconds on one thread, unless threads are named."""

import os
import subprocess
import sys
import time
import tracemalloc
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import ppl_topics as pt
from benchmarks.common import (
    main,
    records,
    row,
    spent,
    splits,
    timed,
    token_lists,
    tomotopy_fit,
    tomotopy_lda,
    vectorizer,
)
from ppl_topics.evaluation.held_out import hold_out
from ppl_topics.inference import SVI, Chain, Gibbs
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.slda import SLDAKernel
from ppl_topics.models import LDA, SLDA
from ppl_topics.results.inferencer import mixture_log_probs

_MANY = {1000: None, 4000: None, 10_000: 20_000}  # topics and words: topica refuses more topics than words
_WARP_SWEEPS, _SCORED = 200, 400  # test documents


def sampler(train: pt.Corpus, size: int) -> LDAKernel:
    """From a random start, with α = 0.1 and η = 0.01, which the peers are given too."""
    return LDAKernel(LDA(size, 0.1, 0.01), train, Chain(np.random.default_rng(0)))


def swept(kernel: LDAKernel, sweeps: int) -> float:
    return spent(lambda: [kernel.sweep() for _ in range(sweeps)])[0]


def topica_run(train: pt.Corpus, size: int, kind: str, sweeps: int, every: int) -> tuple[list[float], Any]:
    """The seconds that it has taken after `every` so many sweeps, and the model. It reports progress with a log
    likelihood, whose time is taken off, and its time after the last sweep is not counted."""
    import topica

    corpus, times = topica.Corpus.from_documents(token_lists(train)), []
    peer = topica.LDA(size, alpha_sum=0.1 * size, beta=0.01, optimize_interval=0, sampler=kind)
    began = time.process_time()
    peer.fit(
        corpus, iters=sweeps, num_samples=1, sample_interval=1, keep_theta_draws=False, check_every=0,
        progress=lambda *_: times.append(time.process_time() - began), progress_interval=every,
    )  # fmt: skip
    scoring = spent(peer.log_likelihood)[0]
    return [each - scoring * (i + 1) for i, each in enumerate(times[: sweeps // every])], peer


def throughput(name: str) -> None:
    """The first sweeps from a random start. We and tomotopy take turns, so drift hits both alike."""
    train = splits(name)[0]
    sampler(train[:10], 2).sweep()
    for size, sweeps in ((20, 100), (100, 100), (256, 40)):
        kernel, peer = sampler(train, size), tomotopy_lda(train, size, learn_alpha=False)
        peer.train(0, workers=1)
        seconds = np.zeros(3)
        for _ in range(sweeps // 10):
            seconds[:2] += swept(kernel, 10), spent(lambda peer=peer: peer.train(10, workers=1))[0]
        seconds[2] = topica_run(train, size, "sparse", sweeps, sweeps)[0][-1]
        ours, theirs, topicas = train.num_tokens * sweeps / seconds / 1e6
        row(
            f"{name}: million tokens/s, K={size}, {sweeps} sweeps (log likelihood a token)",
            f"{ours:.1f} ({kernel.log_joint() / train.num_tokens:.3f})",
            f"tomotopy {theirs:.1f} ({peer.ll_per_word:.3f}), topica {topicas:.1f}",
            f"{ours / theirs:.2f}×, {ours / topicas:.2f}×",
            "3.5× tomotopy",
            ours >= 3.5 * theirs,
        )


def many(name: str) -> None:
    """Sweeps 21 to 30 beside topica's exact sampler, and the most memory that our sampler has held by then."""
    for size, words in _MANY.items():
        train = splits(name, words)[0]
        sampler(train[:10], size).sweep()
        tracemalloc.start()
        swept(kernel := sampler(train, size), 20)
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times, peer = topica_run(train, size, "sparse", 30, 10)
        ours, theirs = train.num_tokens * 10 / np.array([swept(kernel, 10), times[2] - times[1]]) / 1e6
        tables = 4 * size * (len(train) + len(train.vocabulary))
        row(
            f"{name}: million tokens/s, K={size:,}, sweeps 21 to 30 (log likelihood a token)",
            f"{ours:.1f} ({kernel.log_joint() / train.num_tokens:.3f}) in {memory / 1e6:.0f} MB of {tables / 1e6:.0f}",
            f"{theirs:.2f} ({peer.log_likelihood() / train.num_tokens:.3f})",
            f"{ours / theirs:.1f}×",
            "3×",
            ours >= 3 * theirs,
        )


def warp(name: str) -> None:
    """The time, set-up included, after which our present state has the perplexity of topica's approximate sampler."""
    for size, words in _MANY.items():
        train, test = splits(name, words)
        test = test[test.lengths > 1]
        test = test[:: max(len(test) // _SCORED, 1)]
        sampler(train[:10], size).sweep()
        (theirs,), peer = topica_run(train, size, "warp", _WARP_SWEEPS, _WARP_SWEEPS)
        column = {word: i for i, word in enumerate(peer.vocabulary)}
        topics = peer.topic_word[:, [column[word] for word in train.vocabulary]]
        goal = pt.perplexity(pt.from_topics(topics, train.vocabulary), test, threads=1)
        del peer, topics
        ours, kernel = spent(partial(sampler, train, size))
        for sweeps in (10, 20, 40, 80, 160, 320):
            ours += swept(kernel, sweeps - kernel.sweeps)
            fit = pt.from_topics(kernel.estimates(kernel.rng)["topic_word"], train.vocabulary)
            if (reached := pt.perplexity(fit, test, threads=1)) <= goal:
                break
        row(
            f"{name}: seconds to the perplexity of {_WARP_SWEEPS} sweeps of topica's warp sampler, K={size:,}",
            f"{ours:.1f} ({reached:,.0f} at {sweeps} sweeps)",
            f"{theirs:.1f} ({goal:,.0f})",
            f"{theirs / ours:.1f}×",
            "2×",
            reached <= goal and theirs >= 2 * ours,
        )


def classes(name: str) -> None:
    """A sweep of sLDA at K=20. Each of the corpus's classes is cut at random, to make so many in all."""
    train, each = splits(name)[0], {}
    codes = np.unique(train.labels, return_inverse=True)[1]
    for count in (20, 100, 300):
        parts = count // (codes.max() + 1)
        labels = codes * parts + np.random.default_rng(0).integers(parts, size=len(codes))
        kernel = SLDAKernel(SLDA(20, response="multiclass"), train.with_data(labels), Chain(np.random.default_rng(0)))
        swept(kernel, 4)
        seconds = swept(kernel, 3) / 3
        each[count] = seconds / count
        row(
            f"{name}: seconds a sweep of sLDA with {count} classes",
            f"{seconds:.2f}",
            "",
            f"{1e3 * each[count]:.1f} ms a class",
        )
    row(
        f"{name}: cost of a class at 300 against 100",
        "",
        "",
        f"{each[300] / each[100]:.2f}×",
        "1×",
        each[300] < 1.15 * each[100],
    )


def clock(threads: int) -> Any:
    return spent if threads == 1 else timed


@cache
def trained_peer(name: str, threads: int) -> tuple[float, object]:
    peer = tomotopy_lda(splits(name)[0], 50)
    return clock(threads)(lambda: peer.train(500, workers=threads))[0], peer


@cache
def warm_fit(name: str) -> tuple[float, pt.Fit]:
    return spent(lambda: pt.fit(LDA(50), splits(name)[0], Gibbs(start="warm"), threads=1))


def convergence(name: str, threads: int = 1) -> None:
    """The time of the shortest whole fit, in steps of four sweeps, that reaches the peer's perplexity."""
    train, test = splits(name)
    pt.fit(LDA(2), train[:50], Gibbs(4))
    theirs, peer = trained_peer(name, threads)
    goal = pt.perplexity(tomotopy_fit(peer, train.vocabulary), test)
    for sweeps in [*range(8, 64, 4), *range(64, 513, 32)]:
        ours, fit = clock(threads)(partial(pt.fit, LDA(50), train, Gibbs(sweeps, start="warm"), threads=threads))
        if (reached := pt.perplexity(fit, test)) <= goal:
            break
    row(
        f"{name}: seconds to tomotopy's perplexity at 500 sweeps, K=50, threads={threads}",
        f"{ours:.2f} ({reached:,.0f} at {sweeps} sweeps)",
        f"{theirs:.1f} ({goal:,.0f})",
        f"{theirs / ours:.0f}×",
        "10×",
        reached <= goal and theirs >= 10 * ours,
    )


def quality(name: str) -> None:
    train, test = splits(name)
    seconds, peer = trained_peer(name, 1)

    def scores(seconds: float, fit: pt.Fit) -> str:
        words = f"{pt.coherence(fit, train):.3f} / {pt.diversity(fit):.2f}"
        return f"{pt.perplexity(fit, test):,.0f} / {words} in {seconds:.1f} s"

    ours, theirs = warm_fit(name), tomotopy_fit(peer, train.vocabulary)
    row(f"{name}: warm start, perplexity / NPMI / diversity", scores(*ours), scores(seconds, theirs))


def transform(name: str) -> None:
    """Both infer under the peer's topics and α, so that only the inference differs. One thread."""
    train, test = splits(name)
    peer = trained_peer(name, 1)[1]
    fit = tomotopy_fit(peer, train.vocabulary)
    seen, held = hold_out(test)
    seen, held = seen[~seen.empty], held[~seen.empty]

    def infer(corpus: pt.Corpus) -> tuple[float, np.ndarray]:
        documents = [peer.make_doc(tokens) for tokens in token_lists(corpus)]
        return spent(lambda: np.array(peer.infer(documents, iterations=50, workers=1)[0]))

    scores = [
        np.exp(-np.average(mixture_log_probs(proportions, fit.topic_word(), held), weights=held.data))
        for proportions in (fit.transform(seen), infer(seen)[1])
    ]
    ours, theirs = spent(lambda: fit.transform(test, threads=1), 2)[0], infer(test)[0]
    row(
        f"{name}: seconds to transform the test split (perplexity)",
        f"{ours:.2f} ({scores[0]:,.0f})",
        f"{theirs:.2f} ({scores[1]:,.0f})",
        f"{theirs / ours:.0f}×",
        "5×",
        theirs >= 5 * ours and scores[0] <= scores[1],
    )


def svi(name: str) -> None:
    from sklearn.decomposition import LatentDirichletAllocation
    from threadpoolctl import threadpool_limits

    train, test = splits(name)
    peer = LatentDirichletAllocation(50, learning_method="online", max_iter=10, random_state=0)
    with threadpool_limits(1):
        theirs = spent(lambda: peer.fit(train.counts))[0]
    seconds, fit = spent(lambda: pt.fit(LDA(50), train, SVI(device="cpu"), threads=1))
    gibbs, ours = pt.perplexity(warm_fit(name)[1], test), pt.perplexity(fit, test)
    behind = pt.perplexity(pt.from_topics(peer.components_, train.vocabulary), test) / gibbs - 1
    row(
        f"{name}: SVI's perplexity against our Gibbs ({gibbs:,.0f}), K=50; the peer is scikit-learn",
        f"{ours / gibbs - 1:+.1%} in {seconds:.1f} s",
        f"{behind:+.1%} in {theirs:.1f} s",
        target="3%, in the peer's time",
        met=ours <= 1.03 * gibbs and seconds <= theirs,
    )


def text(name: str) -> None:
    texts, counter = [record["text"] for record in records(name)], vectorizer(name)
    limits = {"min_length": 3, "min_df": counter.min_df, "max_df": 0.5, "max_words": counter.max_features}
    ours = spent(lambda: pt.Corpus.from_texts(texts, **limits).counts, 2)[0]
    theirs = spent(lambda: counter.fit_transform(texts), 2)[0]
    measure = f"{name}: seconds from text to counts; the peer is CountVectorizer"
    row(measure, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×", "1×", ours <= theirs)


@cache
def _commands() -> None:
    for argument, limit in (("--help", 0.5), ("demo", 15)):
        command = [Path(sys.executable).with_name("ppl-topics"), argument]
        run = partial(subprocess.run, command, capture_output=True, check=True)
        first, second = (timed(run, clock=lambda: sum(os.times()[2:4]))[0] for _ in "12")
        measure = f"seconds for `ppl-topics {argument}`, second run (first)"
        row(measure, f"{second:.2f} ({first:.2f})", target=f"{limit} s", met=second < limit)


if __name__ == "__main__":
    chosen = throughput, many, warp, classes, convergence, quality, transform, svi, text
    parts = {part.__name__: part for part in chosen} | {"threads": partial(convergence, threads=2)}
    main(__doc__, parts | {"commands": lambda _: _commands()}, ["20ng", "amazon"])
