"""Choosing the number of topics by held-out perplexity."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics import catalog
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.diagnostics.comparison import tolerance
from ppl_topics.errors import whole
from ppl_topics.evaluation.held_out import hold_out
from ppl_topics.inference import Gibbs
from ppl_topics.models import HDP, HLDA, HPAM, LDA, GraphLDA, HyperMinerKG, LabeledLDA, TopicNet
from ppl_topics.results.alignment import similarities
from ppl_topics.results.fit import resolve_threads
from ppl_topics.results.fold_in import FoldIn

_GROWTH = 1.6
_MOST_TOKENS = 300_000  # of a larger corpus a sample is used
_FOLDS = 5
#: Short texts have shown their own number if it gains this much on no topics at all, or if more lose this much again.
_CLEAR_GAIN, _CLEAR_LOSS = 0.6, 1.04
_CROSS_VALIDATED = 60_000  # tokens; a smaller corpus gets more folds, since one would be too noisy
_ENGINE = Gibbs(80, warmup=56, draw_memory=0)


@dataclass(frozen=True, repr=False)
class Choice:
    """The result of `choose_num_topics`.

    Attributes:
        num_topics: The number that was chosen.
        reason: A sentence on how.
        table: `topics` and `perplexity` of each size that was tried.

    Examples:
        >>> list(pt.choose_num_topics(test, most=3).table)
        ['topics', 'perplexity']
    """

    num_topics: int
    reason: str
    table: pd.DataFrame

    def __repr__(self) -> str:
        return self.reason


def sizes_for(name: str, settings: Mapping[str, Any]) -> Callable[[int], dict[str, Any]]:
    """From a chosen number of topics to this model's setting; or to none, if something else decides its size."""
    entry = catalog.entry(name)
    decided = {"num_topics", "taxonomy", "penalty", "anchors"} & settings.keys() or np.ndim(settings.get("alpha", 0))
    if decided or entry.model in (GraphLDA, HDP, HLDA, HyperMinerKG, LabeledLDA, TopicNet):
        return lambda _: {}
    if not entry.layered:
        return lambda size: {"num_topics": max(size, len(settings.get("seed_words") or ()))}
    if entry.model is HPAM:
        return lambda size: {"num_topics": [size, max(size // 4, 2)]}
    return lambda size: {
        "num_topics": [size, *(width for width in (round(0.3 * size), round(0.08 * size)) if width > 1)]
    }


def choose_num_topics(corpus: Any, most: int | None = None, *, seed: int = 0, threads: int | None = None) -> Choice:
    """Find the fewest topics with which LDA predicts held-out documents about as well as it can.

    Sizes grow by 60% until two in a row gain nothing, and bisection then finds the smallest that is as good. Copies
    count once, and the passages of a document are held out together, if there are enough documents. One half of a
    headline says little of the other, so short texts get √documents / 3 unless the best is clear.

    Args:
        corpus: The documents.
        most: On real text more topics nearly always predict better, so the search ends here: by default at √documents,
            from 5 up to 100.
        seed: Fixes the random draws.
        threads: By default every core.

    Returns:
        The `num_topics`, with a `reason` and the sizes that were tried.

    Examples:
        >>> pt.choose_num_topics(test, most=3).num_topics <= 3
        True
    """
    corpus, rng = Corpus.of(corpus), np.random.default_rng(whole("seed", seed, 0))
    different = (corpus.originals == np.arange(len(corpus))) & ~corpus.empty
    rows = rng.permutation(np.flatnonzero(different & (corpus.lengths > 1)))
    most = min(max(math.isqrt(int(different.sum())), 5), 100) if most is None else whole("most", most, 2)
    if len(rows) < 2 * _FOLDS:
        reason = "Chose 2 topics, since there are too few different documents of two words or more to test any number."
        return Choice(2, reason, pd.DataFrame({"topics": [], "perplexity": []}))
    rows = rows[: max(np.searchsorted(np.cumsum(corpus.lengths[rows]), _MOST_TOKENS), 10 * _FOLDS)]
    sample = corpus[rows]
    places = np.arange(len(rows))
    if sample.sources is not None and len(np.unique(sample.sources)) >= 2 * _FOLDS:
        places = pd.factorize(sample.sources)[0]
    if sample.num_tokens > 2 * _MOST_TOKENS:  # a few long documents
        sample = hold_out(sample, 1 - _MOST_TOKENS / sample.num_tokens, seed)[0]
    sample, folds = Corpus.from_counts(sample.counts, sample.vocabulary), []
    for fold in range(min(1 + _CROSS_VALIDATED // sample.num_tokens, _FOLDS)):
        train, test = sample.split(places % _FOLDS == fold)
        folds.append((train, *hold_out(test, 0.5, seed)))
    workers = resolve_threads(threads)
    held = max(sum(int(fold[2].sum()) for fold in folds), 1)

    fits: dict[int, list[FoldIn]] = {}
    scores: dict[int, float] = {}

    def score(size: int, candidates: list[Any]) -> None:
        pairs = zip(candidates, folds, strict=True)
        total = sum(each.word_log_probs(seen, unseen, workers) @ unseen.data for each, (_, seen, unseen) in pairs)
        if (value := math.exp(-total / held)) < scores.get(size, math.inf):
            scores[size], fits[size] = value, candidates

    def sample_anew(size: int) -> None:
        score(size, [catalog.fit(LDA(size), fold[0], _ENGINE, seed=seed, threads=workers).inferencer for fold in folds])

    size = 2
    while size not in scores:
        sample_anew(size)
        values = list(scores.values())
        if len(values) > 2 and tolerance(1) * min(values[-2:]) >= min(values[:-2]):
            break
        size = min(round(_GROWTH * size), most)
    # A chain with just enough topics often blends two and wastes another, so merged larger fits are tried first.
    best = min(scores.values())

    def enough(size: int) -> bool:
        return bool(scores[size] <= tolerance(size) * best)

    low, high = 1, min(filter(enough, scores))
    sampled = set(scores)
    while high > max(low + 1, 2):
        middle = min(max((low + high) // 2, round(high / _GROWTH)), high - 1)
        score(middle, [_merged(each, middle) for each in fits[high]])
        if not enough(middle) and middle not in sampled:
            sample_anew(middle)
        low, high = (low, middle) if enough(middle) else (middle, high)

    table = pd.DataFrame(sorted(scores.items()), columns=["topics", "perplexity"])
    plain = math.exp(-sum(_plain_log_prob(train, unseen) for train, _, unseen in folds) / held)
    telling = best < _CLEAR_GAIN * plain or scores[max(scores)] > _CLEAR_LOSS * best
    if corpus.is_short and not telling:
        usable = int(np.clip(round(math.sqrt(different.sum()) / 3), 2, most))
        why = "these texts are too short for held-out words to tell one number from another"
        return Choice(
            usable, f"Chose {usable} topics to suit {different.sum():,} different documents, since {why}.", table
        )
    how = f"held-out perplexity of quick LDA fits with 2 to {max(scores)} topics"
    how += f", on a sample of {len(rows):,} documents" if sample.num_tokens < 0.9 * corpus.num_tokens else ""
    capped = min(scores, key=scores.__getitem__) == most and high > 0.8 * most
    why = (
        f"the fewest within {tolerance(high) - 1:.1%} of the best" + ", though still more might predict better" * capped
    )
    return Choice(high, f"Chose {high} topics by the {how}: {why}.", table)


def _plain_log_prob(train: Corpus, unseen: Any) -> float:
    """Of held-out counts, under the training words' frequencies."""
    words = column_sums(train.counts)[1] + 0.5
    return float(unseen.data @ np.log(words[unseen.indices] / words.sum()))


def _merged(fit: FoldIn, size: int) -> FoldIn:
    """Ward's merges, in Hellinger distance and with α as the weights, down to `size` topics."""
    topics, alpha = fit.topics[0].copy(), fit.alpha.copy()
    while len(alpha) > size:
        costs = (1 - similarities(*[topics.astype(np.float32)] * 2)) / np.add.outer(1 / alpha, 1 / alpha)
        np.fill_diagonal(costs, np.inf)
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        topics[pair[0]], alpha[pair[0]] = np.average(topics[pair], 0, alpha[pair]), alpha[pair].sum()
        topics, alpha = np.delete(topics, pair[1], 0), np.delete(alpha, pair[1])
    return FoldIn(topics, alpha)
