"""PGBN's sampler, and the start that it and LDA's give the neural models.

Fits use four fifths of the training split, and are scored on the rest. Times are processor seconds on one thread.
"""

from contextlib import suppress
from functools import cache, partial
from unittest import mock

import numpy as np

import ppl_topics as pt
from benchmarks.common import main, records, row, spent, vectorizer
from ppl_topics.inference import SVI, Gibbs, Hybrid
from ppl_topics.inference.svi import engine

HYPERMINER = 560, 325, 83, 12, 2


@cache
def validation(name: str, words: int) -> tuple[pt.Corpus, pt.Corpus]:
    texts = [document["text"] for document in records(name) if document["split"] == "train"]
    counter = vectorizer(name).set_params(max_features=words)
    counts = counter.fit_transform([texts[i] for i in np.random.default_rng(0).permutation(len(texts))])
    corpus = pt.Corpus.from_counts(counts, counter.get_feature_names_out())
    corpus = corpus[~corpus.empty]
    return corpus[: len(corpus) * 4 // 5], corpus[len(corpus) * 4 // 5 :]


def fits(widths: tuple[int, ...], words: int, sweeps: int | None, name: str) -> None:
    train, held = validation(name, words)
    pt.fit("pgbn", train[:300], Gibbs(4, start="consensus"), num_topics=(290, 2), threads=1).transform(
        held[:2]
    )  # compiles
    seconds, fit = spent(lambda: pt.fit("pgbn", train, Gibbs(sweeps), num_topics=widths, seed=0, threads=1))
    own, alone = (pt.perplexity(fit, held, inference=how, threads=1) for how in ("own", "shared"))
    top = f"{pt.coherence(fit, train, layer=len(widths) - 1):.3f} / {pt.diversity(fit, layer=len(widths) - 1):.2f}"
    row(
        f"{widths}: sweeps; own perplexity / topics alone; top NPMI / diversity",
        f"{fit.run.steps}; {own:.1f} / {alone:.1f}; {top}",
    )
    row(f"{widths}: fit; transform", f"{seconds:.1f} s; {spent(lambda: fit.transform(held, threads=1))[0]:.2f} s")


class _Started(Exception):
    pass


def start(model: str, name: str) -> None:
    """All that comes before the first step of training."""
    own = Hybrid() if model == "whai" else SVI()

    def until_training(corpus: pt.Corpus, widths: tuple[int, ...]) -> None:
        with mock.patch.object(engine, "Training", side_effect=_Started), suppress(_Started):
            pt.fit(model, corpus, own, num_topics=widths, seed=0, threads=1)

    train = validation(name, 8000)[0]
    until_training(train[:100], (301, 2))  # compiles
    seconds = spent(lambda: until_training(train, HYPERMINER))[0]
    row(f"{model}'s start at {HYPERMINER}", f"{seconds:.1f} s", target="30 s", met=seconds <= 30)


if __name__ == "__main__":
    parts = {
        "wide": partial(fits, (256, 64, 16), 2000, None),
        "wide-400": partial(fits, (256, 64, 16), 2000, 400),
        "flat": partial(fits, (256,), 2000, None),
        "narrow": partial(fits, (100, 30, 8), 8000, None),
    }
    main(__doc__, parts | {f"start-{model}": partial(start, model) for model in ("hyperminer", "whai")}, ["20ng"])
