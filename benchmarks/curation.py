"""Updating, refitting, merging, splitting and dropping on real text. Times are processor seconds on one thread.

python -m benchmarks.curation [--only update edits etm ...] [--corpus tripadvisor]
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import ppl_topics as pt
from benchmarks.common import main, records, row, spent
from ppl_topics.inference import SVI

TOPICS, STOPPED, FEW = 20, 30, 5000
#: Name, engine and settings, for the first `FEW` documents.
MODELS: dict[str, tuple[str, Any, dict[str, Any]]] = {
    "lda-svi": ("lda", SVI(), {}),
    "slda": ("slda", None, {}),
    "anchor": ("anchor", None, {}),
    "gsdmm": ("gsdmm", None, {}),
    "etm": ("etm", None, {}),
    "pgbn": ("pgbn", None, {"num_topics": [TOPICS, 6]}),
    "hpam": ("hpam", None, {"num_topics": [TOPICS - 5, 4]}),
}


def parts(name: str, size: int | None = None) -> tuple[pt.Corpus, pd.DataFrame, list[str]]:
    """The training documents, a tenth as many new ones as they were read from a file, and others to predict."""
    frame = pd.DataFrame(records(name))
    old, rest = frame[frame.split == "train"][:size], frame[frame.split == "test"]
    corpus = pt.Corpus.from_frame(old, label="label")
    assert corpus.num_tokens  # counted before any clock starts
    return corpus, rest[: len(old) // 10], rest.text[-2000:].tolist()


@cache
def lda(name: str) -> tuple[float, pt.Fit]:
    corpus, new, _ = parts(name)
    pt.fit("lda", corpus[:200], num_topics=2, threads=1).update(new[:20], threads=1)  # loads the compiled code
    return spent(lambda: pt.fit("lda", corpus, num_topics=TOPICS, threads=1))


def kept(old: pt.Fit, new: pt.Fit) -> str:
    table = old.match(new)
    return f"{(table.topic == table.other).sum()} of {len(table)}, least similarity {table.similarity.min():.2f}"


def commonest(corpus: pt.Corpus) -> list[str]:
    return [corpus.vocabulary[word] for word in np.argsort(-np.ravel(corpus.counts.sum(0)))[:STOPPED]]


def compared(title: str, old: pt.Fit, new: pd.DataFrame, test: list[str], fresh: Callable[[Any], pt.Fit]) -> None:
    """The peer is a fresh fit of the same documents and words, which are counted already."""
    read = lambda: pt.Corpus.from_frame(new, label="label", preprocessor=old.preprocessor)  # noqa: E731
    ours, updated = spent(lambda: old.update(read(), threads=1))
    theirs, again = spent(lambda: fresh(updated.corpus))
    row(
        f"{title}: update by a tenth",
        f"{ours:.1f} s",
        f"{theirs:.1f} s",
        f"{ours / theirs:.2f}",
        "0.2",
        ours < theirs / 5,
    )
    row(f"{title}: numbers kept by the update", kept(old, updated), kept(old, again))
    scores = [pt.perplexity(fit, test, threads=1) for fit in (updated, again)]
    row(f"{title}: perplexity", *(f"{score:.0f}" for score in scores), f"{scores[0] / scores[1]:.3f}")


def update(name: str) -> None:
    (corpus, new, test), old = parts(name), lda(name)[1]
    compared("lda", old, new, test, lambda both: pt.fit("lda", both, num_topics=TOPICS, threads=1))
    ours, refitted = spent(lambda: old.refit(more_stop_words=commonest(corpus), threads=1))
    theirs, again = spent(lambda: pt.fit("lda", refitted.corpus, num_topics=TOPICS, threads=1))
    row(f"lda: refit without the {STOPPED} commonest words", f"{ours:.1f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}")
    row("lda: numbers kept by the refit", kept(old, refitted), kept(old, again))
    stemmed = old.refit(pt.Corpus.from_texts(corpus.texts, stem=True), threads=1)
    row("lda: numbers kept by a refit with stems", kept(old, stemmed))
    for some in np.array_split(np.arange(len(new)), 10):
        old = old.update(new.iloc[some], threads=1)
    row("lda: numbers kept by ten updates in turn", kept(lda(name)[1], old))


def edits(name: str) -> None:
    """The two most similar topics are merged, the largest is split, and the smallest is dropped."""
    (_, _, test), (seconds, old) = parts(name), lda(name)
    roots, shares = np.sqrt(old.topic_word()), pt.viz.prevalence(old)
    pair = sorted(map(int, np.unravel_index(np.triu(roots @ roots.T, 1).argmax(), (TOPICS, TOPICS))))
    before = pt.perplexity(old, test, threads=1)
    for edit, topics in (("merge", pair), ("split", int(shares.argmax())), ("drop", int(shares.argmin()))):
        ours, new = spent(lambda: getattr(old, edit)(topics, threads=1))  # noqa: B023
        step, after = new.history[-1], pt.perplexity(new, test, threads=1)
        row(
            f"lda: {edit} {topics}",
            f"{ours:.1f} s",
            f"{seconds:.1f} s",
            f"least similarity {min(step.similarities):.2f}",
        )
        row(f"lda: perplexity after the {edit}", f"{after:.0f}", f"{before:.0f}", f"{after / before:.3f}")
        if edit != "drop":
            sources = topics if edit == "merge" else [topics]
            were = "; ".join(" ".join(old.top_words(6)[k]) for k in sources)
            now = "; ".join(" ".join(new.top_words(6)[k]) for k, own in enumerate(step.sources) if own == sources)
            row(f"lda: words after the {edit}", now, were)


def other(title: str, name: str) -> None:
    (corpus, new, test), (model, engine, settings) = parts(name, FEW), MODELS[title]

    def fresh(documents: Any) -> pt.Fit:
        return pt.fit(model, documents, engine, threads=1, **{"num_topics": TOPICS} | settings)

    compared(title, old := fresh(corpus), new, test, fresh)
    row(f"{title}: numbers kept by the refit", kept(old, old.refit(more_stop_words=commonest(corpus), threads=1)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pt.InputWarning)
    others = {title: partial(other, title) for title in MODELS}
    main(__doc__, {"update": update, "edits": edits} | others, ["tripadvisor"])
