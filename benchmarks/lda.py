"""LDA beside tomotopy and scikit-learn."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

import ppl_topics as pt
from benchmarks.common import main, records, row, splits, timed, token_lists, tomotopy_fit, tomotopy_lda, vectorizer
from ppl_topics.evaluation.held_out import hold_out
from ppl_topics.inference import SVI, Chain, Gibbs
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.models import LDA
from ppl_topics.results.inferencer import mixture_log_probs


def throughput(name: str) -> None:
    """The first sweeps from a random start, α = 0.1 and η = 0.01. The two take turns, so drift hits both alike."""
    train = splits(name)[0]
    LDAKernel(LDA(2), train[:10], Chain(np.random.default_rng(0))).sweep()
    for size, sweeps in ((20, 100), (100, 100), (256, 40), (1000, 20)):
        kernel = LDAKernel(LDA(size, 0.1, 0.01), train, Chain(np.random.default_rng(0)))
        peer = tomotopy_lda(train, size, learn_alpha=False)
        peer.train(0, workers=1)
        seconds = np.zeros(2)
        for _ in range(sweeps // 10):
            seconds[0] += timed(lambda kernel=kernel: [kernel.sweep() for _ in range(10)])[0]
            seconds[1] += timed(lambda peer=peer: peer.train(10, workers=1))[0]
        ours, theirs = train.num_tokens * sweeps / seconds / 1e6
        likelihood = kernel.log_joint() / train.num_tokens
        row(
            f"{name}: million tokens/s, K={size}, {sweeps} sweeps (log likelihood a token)",
            f"{ours:.1f} ({likelihood:.3f})",
            f"{theirs:.1f} ({peer.ll_per_word:.3f})",
            f"{ours / theirs:.2f}×",
            "2×",
            ours >= 2 * theirs,
        )


@cache
def trained_peer(name: str, threads: int) -> tuple[float, object]:
    peer = tomotopy_lda(splits(name)[0], 50)
    return timed(lambda: peer.train(500, workers=threads))[0], peer


@cache
def warm_fit(name: str) -> pt.Fit:
    return pt.fit(LDA(50), splits(name)[0], Gibbs(start="warm"), threads=1)


def convergence(name: str) -> None:
    """The time of the shortest whole fit, in steps of four sweeps, that reaches the peer's perplexity."""
    train, test = splits(name)
    pt.fit(LDA(2), train[:50], Gibbs(4))
    for threads in (1, 2):
        theirs, peer = trained_peer(name, threads)
        goal = pt.perplexity(tomotopy_fit(peer, train.vocabulary), test)
        for sweeps in [*range(8, 64, 4), *range(64, 513, 32)]:
            fit = pt.fit(LDA(50), train, Gibbs(sweeps, start="warm"), threads=threads)
            if (reached := pt.perplexity(fit, test)) <= goal:
                break
        ours = fit.run.seconds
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

    def scores(fit: pt.Fit, seconds: float) -> str:
        words = f"{pt.coherence(fit, train):.3f} / {pt.diversity(fit):.2f}"
        return f"{pt.perplexity(fit, test):,.0f} / {words} in {seconds:.1f} s"

    ours, theirs = warm_fit(name), tomotopy_fit(peer, train.vocabulary)
    row(f"{name}: warm start, perplexity / NPMI / diversity", scores(ours, ours.run.seconds), scores(theirs, seconds))


def transform(name: str) -> None:
    """Both infer under the peer's topics and α, so that only the inference differs. One thread."""
    train, test = splits(name)
    peer = trained_peer(name, 1)[1]
    fit = tomotopy_fit(peer, train.vocabulary)
    seen, held = hold_out(test)
    seen, held = seen[~seen.empty], held[~seen.empty]

    def infer(corpus: pt.Corpus) -> tuple[float, np.ndarray]:
        documents = [peer.make_doc(tokens) for tokens in token_lists(corpus)]
        return timed(lambda: np.array(peer.infer(documents, iterations=50, workers=1)[0]))

    scores = [
        np.exp(-np.average(mixture_log_probs(proportions, fit.topic_word(), held), weights=held.data))
        for proportions in (fit.transform(seen), infer(seen)[1])
    ]
    ours, theirs = timed(lambda: fit.transform(test, threads=1), 2)[0], infer(test)[0]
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
        theirs = timed(lambda: peer.fit(train.counts))[0]
    fit = pt.fit(LDA(50), train, SVI(device="cpu"), threads=1)
    gibbs, ours = pt.perplexity(warm_fit(name), test), pt.perplexity(fit, test)
    behind = pt.perplexity(pt.from_topics(peer.components_, train.vocabulary), test) / gibbs - 1
    row(
        f"{name}: SVI's perplexity against our Gibbs ({gibbs:,.0f}), K=50; the peer is scikit-learn",
        f"{ours / gibbs - 1:+.1%} in {fit.run.seconds:.1f} s",
        f"{behind:+.1%} in {theirs:.1f} s",
        target="3%, in the peer's time",
        met=ours <= 1.03 * gibbs and fit.run.seconds <= theirs,
    )


def text(name: str) -> None:
    texts, counter = [record["text"] for record in records(name)], vectorizer(name)
    limits = {"min_length": 3, "min_df": counter.min_df, "max_df": 0.5, "max_words": counter.max_features}
    ours = timed(lambda: pt.Corpus.from_texts(texts, **limits).counts, 2)[0]
    theirs = timed(lambda: counter.fit_transform(texts), 2)[0]
    measure = f"{name}: seconds from text to counts; the peer is CountVectorizer"
    row(measure, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×", "1×", ours <= theirs)


@cache
def _commands() -> None:
    for argument, limit in (("--help", 0.5), ("demo", 15)):
        command = [Path(sys.executable).with_name("ppl-topics"), argument]
        first, second = (timed(lambda c=command: subprocess.run(c, capture_output=True, check=True))[0] for _ in "12")
        measure = f"seconds for `ppl-topics {argument}`, second run (first)"
        row(measure, f"{second:.2f} ({first:.2f})", target=f"{limit} s", met=second < limit)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, convergence, quality, transform, svi, text)}
    main(__doc__, parts | {"commands": lambda _: _commands()}, ["20ng", "amazon"])
