"""Are the topics real? A fifth of each document's tokens are hidden and predicted from the rest.

The fit has seen those tokens, so its own score proves nothing: topics that memorise noise score well too. A quick LDA
is therefore fitted without them, as a second opinion. Its gain over a single topic says whether the corpus has topics
at all, and how much they are worth. The fit should gain about as much, and should have found much the same topics.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics import catalog
from ppl_topics.corpus import Corpus
from ppl_topics.diagnostics import advice
from ppl_topics.diagnostics.copies import without_copies
from ppl_topics.diagnostics.faulty_topics import departures, idle, merged
from ppl_topics.diagnostics.findings import TOPICS, Diagnosis, listed
from ppl_topics.diagnostics.topics import MANY
from ppl_topics.evaluation.held_out import hold_out
from ppl_topics.inference import Gibbs
from ppl_topics.models import LDA
from ppl_topics.results import Fit
from ppl_topics.results.alignment import pairs
from ppl_topics.results.draws import spread
from ppl_topics.results.fold_in import FoldIn
from ppl_topics.results.inferencer import mixture_log_probs

_SECOND = Gibbs(52, warmup=36, draw_memory=0)
_THOROUGH = Gibbs(160, start="consensus", draw_memory=0)  # for where the quick one leaves doubt, as on short texts
_MOST_TOKENS, _MOST_TOPICS = 150_000, 50  # of the second opinion
_SCORED = 60_000  # tokens of the documents on which gains are measured
_FEWEST_DOCUMENTS, _ENOUGH_HIDDEN = 5, 1000
_TRUST = np.array([0.999, 0.97, 0.9, 0.75, 0.5, 0.25, 0.1])  # weights of the topics' prediction beside the baseline's
_SURE = 3  # standard errors
_LEAST_GAIN = 0.002  # nats a token
#: The share of the second opinion's gain that a fit must reach: if it is of the same model, and otherwise.
_OF_THE_SAME, _OF_ANOTHER = 0.93, 0.4
_FOUND_AGAIN = 0.4  # the cosine between two topics' departures from the corpus's word frequencies
_TWINS, _MANY_TWINS, _AS_WELL = 0.6, 0.3, 0.99  # such a cosine; a share of the topics; a share of the gain


@dataclass(frozen=True)
class Gain:
    """By document: the nats gained over a baseline, and the tokens on which."""

    nats: np.ndarray
    tokens: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.nats.sum() / self.tokens.sum())

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.nats - self.mean * self.tokens) / self.tokens.sum())

    @property
    def is_clear(self) -> bool:
        return self.mean > max(_SURE * self.error, _LEAST_GAIN)

    def falls_short(self, other: "Gain", share: float) -> bool:
        """Whether it is clearly less than this share of another on the same tokens."""
        return Gain(share * other.nats - self.nats, self.tokens).is_clear

    def __str__(self) -> str:
        return f"{max(np.expm1(self.mean), 0):.0%}" if self.mean > 0.1 else f"{max(np.expm1(self.mean), 0):.1%}"


def check_reality(fit: Fit, corpus: Corpus, seed: int, topics: dict[str, Any], into: Diagnosis) -> None:
    size = len(fit.inferencer.topics[0])
    sample, whole = _sample(corpus, seed)
    seen, hidden = hold_out(sample, seed=seed)
    if np.count_nonzero((hidden.getnnz(1) > 0) & ~seen.empty) < _FEWEST_DOCUMENTS:
        text = "There are too few different documents of two words or more to test the topics on. Find more text."
        return into.doubt(TOPICS, "signal", text, advice.OTHER_DOCUMENTS)
    plain = Corpus.from_counts(seen.counts, seen.vocabulary)

    @cache
    def opinion(engine: Gibbs, count: int = min(size, _MOST_TOPICS)) -> Fit:
        return catalog.fit(LDA(count), plain, engine, seed=seed + 1, threads=1)

    second = opinion(_SECOND)
    frequencies = np.asarray(seen.counts.sum(0)).ravel() + 0.5
    frequencies /= frequencies.sum()
    rows = spread(len(seen), max(len(seen) * _SCORED // sample.num_tokens, 200))
    attainable = gain(second, plain[rows], hidden[rows])
    if not attainable.is_clear and hidden.sum() < _ENOUGH_HIDDEN:
        attainable = gain(second := opinion(_THOROUGH), plain[rows], hidden[rows])
    if not attainable.is_clear:
        text = (
            "Words do not go together in these documents more than by chance: topics that are fitted to part of the "
            "text predict the rest no better than plain word frequencies do."
        )
        if hidden.sum() < _ENOUGH_HIDDEN:
            return into.doubt(
                TOPICS, "signal", f"{text} There may be too little text to show it.", advice.OTHER_DOCUMENTS
            )
        return into.fail(TOPICS, "signal", f"{text} They need more text, or other words kept.", advice.OTHER_DOCUMENTS)
    unseen = _gain_on_new_words(second, plain[rows], hidden[rows], frequencies)
    if unseen and not unseen.is_clear and unseen.mean + _SURE * unseen.error < attainable.mean / 2:
        text = (
            "Words repeat within documents, but do not go together: topics predict more of the words that a document "
            "has already used, and no others."
        )
        return into.fail(TOPICS, "signal", f"{text} They need more text, or other words kept.", advice.OTHER_DOCUMENTS)

    own = gain(fit, seen[rows], hidden[rows], frequencies)
    same = advice.is_plain_lda(fit) and fit.run.engine != "AnchorWords"
    text = f"They make hidden words {own} likelier than plain word frequencies do"
    if not own.is_clear or own.falls_short(attainable, _OF_THE_SAME if same else _OF_ANOTHER):
        text = f"The topics miss much of what the text holds. {text}, and a quick LDA reaches {attainable}."
        return into.fail(TOPICS, "signal", text, advice.afresh(fit))
    # A concept, a label or a graph's node may cover two subjects by design, or have few words of its own.
    free = not fit.model.layer_names(0) and "depth" not in fit.topic_notes()
    # A fit may gain less than the quick LDA by its nature, but not because it missed a distinction that LDA found.
    short = free and own.falls_short(attainable, 1)
    if short and (pairs_in_one := merged(fit.inferencer.topics[0], second.inferencer.topics[0], frequencies)):
        text = (
            f"Some topics are two subjects in one: {listed(pairs_in_one)}. {text}, and a quick LDA that keeps those "
            f"subjects apart reaches {attainable}."
        )
        return into.fail(TOPICS, "merged", text, advice.afresh(fit))
    into.add(
        "ok",
        "signal",
        f"{text}. That is not memory alone: a quick LDA that never saw those words reaches {attainable}.",
    )
    # A graph's and a label's topics may be alike by design. Elsewhere, twins are the parts of a needless split.
    flat = fit.model.interchangeable and "depth" not in fit.topic_notes()
    if flat and size > 2 and (twins := _twins(fit, frequencies)) >= _MANY_TWINS * size:
        fewer = max(min(size - twins, len(second.topic_word()) * 3 // 4), 2)
        if gain(opinion(_SECOND, fewer), plain[rows], hidden[rows]).mean >= _AS_WELL * attainable.mean:
            text = f"{twins} of the {size} topics are variants of another, and {fewer} topics predict as well."
            into.fail(TOPICS, "splits", text, advice.RESIZE)
    if free and fit.inferencer.is_mixture:
        _check_idle(fit, seen[rows], hidden[rows], frequencies, own, into)
    if whole and size <= _MOST_TOPICS and fit.inferencer.is_mixture and flat:
        if found_again(fit.inferencer.topics[0], second.inferencer.topics[0], frequencies).mean() <= 0.5:
            second = opinion(_THOROUGH)
        _check_second(fit, second, frequencies, topics, into)


def check_held_out(fit: Fit, documents: Corpus, seed: int, into: Diagnosis) -> None:
    seen, hidden = hold_out(_sample(documents, seed, _SCORED)[0], seed=seed)
    if not hidden.nnz:
        return into.add("note", "held-out", "The held-out documents have too few known words to test the topics on.")
    found = gain(fit, seen, hidden)
    if found.is_clear:
        return into.add("ok", "held-out", f"Held-out words are {found} likelier than under a single topic.")
    text = "On the held-out documents the topics predict no better than a single topic."
    if hidden.sum() < _ENOUGH_HIDDEN:
        return into.add("note", "held-out", f"{text} They are too few to judge by.")
    into.fail(TOPICS, "held-out", text, advice.RESIZE)


def gain(fit: Fit, seen: Corpus, hidden: sparse.csr_matrix, frequencies: np.ndarray | None = None) -> Gain:
    """Over the fit's own average topic, or over the `frequencies` if they predict better. Proportions from a few words
    are noisy, and a topic may lack a word, so the prediction is blended with that baseline as far as it helps."""
    topics = fit.inferencer.topics[0]
    if fit.inferencer.is_mixture:
        proportions = _proportions(topics, seen)
        predicted = np.exp(mixture_log_probs(proportions, topics, hidden))
        bases = [np.average(proportions, 0, seen.lengths + 1e-9) @ topics, frequencies]
    else:
        predicted = np.exp(fit.inferencer.word_log_probs(seen, hidden, 1))
        counts = np.asarray(seen.counts.sum(0)).ravel() + 0.5
        bases = [counts / counts.sum() if frequencies is None else frequencies]
    options = (np.maximum(base[hidden.indices], 1e-12) for base in bases if base is not None)
    base = max(options, key=lambda each: np.log(each) @ hidden.data)
    return _best_blend(np.nan_to_num(predicted) / base, hidden)


def _proportions(topics: np.ndarray, seen: Corpus) -> np.ndarray:
    weights = FoldIn(topics, 0.1).expectation_maximisation(seen.counts, 15, 1)
    return weights / weights.sum(1, keepdims=True)


def _check_idle(
    fit: Fit, seen: Corpus, hidden: sparse.csr_matrix, frequencies: np.ndarray, own: Gain, into: Diagnosis
) -> None:
    """Junk takes some tokens by chance, so it does not look unused. Topics that are idle one at a time may stand in
    for each other, so they are also taken out together."""
    topics = fit.inferencer.topics[0]
    junk = idle(topics, _proportions(topics, seen), hidden, frequencies)
    if not junk.any() or junk.all():
        return
    if gain(catalog.from_topics(topics[~junk], fit.vocabulary), seen, hidden, frequencies).mean < _AS_WELL * own.mean:
        return
    text = (
        f"Words are predicted as well without {junk.sum()} of the {len(junk)} topics: {listed(np.flatnonzero(junk))}."
    )
    if junk.mean() > MANY:
        return into.fail(TOPICS, "idle", text, advice.RESIZE)
    into.add("note", "idle", text)


def _gain_on_new_words(fit: Fit, seen: Corpus, hidden: sparse.csr_matrix, frequencies: np.ndarray) -> Gain | None:
    """Of a mixture, on the hidden words that their document's other tokens lack, and given that they are such."""
    topics, counts = fit.inferencer.topics[0], seen.counts
    new = sparse.csr_matrix(hidden - hidden.multiply(counts > 0))
    if new.sum() < _ENOUGH_HIDDEN / 5:
        return None
    proportions = _proportions(topics, seen)
    rows, used = np.repeat(np.arange(len(seen)), np.diff(new.indptr)), counts.sign()
    left, base_left = 1 - (proportions * (used @ topics.T)).sum(1), 1 - used @ frequencies
    ratios = np.exp(mixture_log_probs(proportions, topics, new)) / frequencies[new.indices] * (base_left / left)[rows]
    return _best_blend(ratios, new)


def _best_blend(ratios: np.ndarray, hidden: sparse.csr_matrix) -> Gain:
    """From each entry's prediction over its baseline."""
    nats = np.log1p(_TRUST[:, None] * (ratios - 1)) * hidden.data
    rows = np.repeat(np.arange(size := hidden.shape[0]), np.diff(hidden.indptr))
    return Gain(*(np.bincount(rows, each, size) for each in (nats[nats.sum(1).argmax()], hidden.data)))


def found_again(first: np.ndarray, second: np.ndarray, frequencies: np.ndarray, aligned: bool = False) -> np.ndarray:
    """(K,) whether each of the first topics has a partner of its own among the second."""
    ours, theirs = (departures(each, frequencies) for each in (first, second))
    if aligned:
        return (ours * theirs).sum(1) >= _FOUND_AGAIN
    cosines = ours @ theirs.T
    return cosines[pairs(cosines)] >= _FOUND_AGAIN


def _twins(fit: Fit, frequencies: np.ndarray) -> int:
    """How many topics are much like an earlier one."""
    directions = departures(fit.inferencer.topics[0], frequencies)
    return int((np.tril(directions @ directions.T, -1) > _TWINS).any(1).sum())


def _check_second(fit: Fit, second: Fit, frequencies: np.ndarray, topics: dict[str, Any], into: Diagnosis) -> None:
    again = topics["found again"] = found_again(fit.inferencer.topics[0], second.inferencer.topics[0], frequencies)
    text = f"A second fit finds {again.sum()} of the {len(again)} topics again."
    if again.all():
        into.add("ok", "second fit", text)
    elif again.mean() > 0.5:
        into.add("note", "second fit", f"{text} Lean less on the others: {listed(np.flatnonzero(~again))}.")
    else:
        into.doubt(TOPICS, "second fit", f"{text} The others may be chance.", advice.RESIZE)


def _sample(corpus: Corpus, seed: int, tokens: int = _MOST_TOKENS) -> tuple[Corpus, bool]:
    """Documents of about so many tokens, and whether they are all there is."""
    rows = np.flatnonzero(corpus.lengths > 1)
    total = int(corpus.lengths[rows].sum())
    sample = corpus[rows[spread(len(rows), max(len(rows) * tokens // max(total, 1), 500))]]
    if len(sample):
        sample = without_copies(sample)
    if sample.num_tokens > 2 * tokens:  # long documents
        sample = hold_out(sample, 1 - tokens / sample.num_tokens, seed)[0]
    return sample, total <= tokens
