"""Which languages a corpus is in, from the stop words of its documents.

One word proves nothing: "war" is a stop word in Breton and German. Running text has many different ones, side by
side in the same documents, and they make up 30 to 60% of it.
"""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics.corpus.text.splitter import spelled
from ppl_topics.corpus.text.stop_words import CODES, stop_list
from ppl_topics.corpus.text.tallies import Counted

_LANGUAGES = list(CODES)  # English first, so that it wins a tie
_SAMPLE_DOCUMENTS, _SAMPLE_ENTRIES = 10_000, 300_000
_MAIN_SHARE, _WORD_SHARE = 0.08, 0.03  # of the tokens: a language's stop words need, and one of them counts for
_FURTHER_SHARE, _VARIETY = 0.02, 12
# No other language has the script of these, so less evidence will do. Korean writes most particles as suffixes.
_LEAST = np.array([0.25 if name in ("armenian", "greek", "gujarati", "korean", "thai") else 1 for name in _LANGUAGES])
# A list also covers much of a related language, such as Russian's of Ukrainian, but not by these commonest words.
_HALLMARKS = {
    "bulgarian": "ще това като че към във със който която",
    "croatian": "je su ili koji što kao",
    "dutch": "een niet zijn voor wordt ik",
    "hindi": "है हैं में और के",
    "portuguese": "não uma um com em",
    "russian": "что это если его ее был было только чтобы очень нет",
    "slovenian": "in ki so tudi ali",
    "spanish": "el los las del",
    "turkish": "ve için ile değil çok",
    "ukrainian": "що це як або якщо від він",
}


class Detected(NamedTuple):
    languages: list[str]  # the main one first; none if there is no evidence
    spared: set[str]  # stop words of one that are ordinary words in the documents of another


@cache
def _stopped_in() -> dict[str, list[int]]:
    found = defaultdict(list)
    for number, language in enumerate(_LANGUAGES):
        for word in set(spelled(" ".join(stop_list(language))).split()):
            if not (word.isdigit() or (len(word) == 1 and word.isascii())):
                found[word].append(number)
    return dict(found)


def detect(counted: Counted) -> Detected:
    counts, words = counted
    size = min(counts.shape[0], _SAMPLE_DOCUMENTS, 200 + _SAMPLE_ENTRIES * counts.shape[0] // max(counts.nnz, 1))
    counts = counts[np.sort(np.random.default_rng(0).choice(counts.shape[0], size, replace=False))]
    used, table = np.flatnonzero(counts.getnnz(0)).tolist(), _stopped_in()
    used = [i for i in used if not words[i].isdigit() and (len(words[i]) > 1 or not words[i].isascii())]
    stops = [i for i in used if words[i].lower() in table]
    listed = np.zeros((len(stops), len(_LANGUAGES)), bool)  # (S, L)
    for row, i in zip(listed, stops, strict=True):
        row[table[words[i].lower()]] = True
    lengths, counts = np.asarray(counts[:, used].sum(1)).ravel(), counts[:, stops].astype(np.float64)  # (D,), (D, S)

    marks = [_HALLMARKS.get(language, "").split() for language in _LANGUAGES]
    hallmarks = np.array([[not own or words[i].lower() in own for own in marks] for i in stops]).reshape(listed.shape)

    if (main := _main(counts, listed, hallmarks, lengths.sum(), len(used))) is None:
        return Detected([], set())
    found = [main]
    while (further := _further(counts, listed, hallmarks, lengths, found)) is not None:
        found.append(further)
    cover = (counts @ listed).sum(0)
    found.sort(key=lambda language: -cover[language])
    spared = {words[stops[i]] for i in np.flatnonzero(_spared(counts, listed[:, found]))}
    return Detected([_LANGUAGES[number] for number in found], spared)


def _genuine(uses: np.ndarray, hallmarks: np.ndarray) -> np.ndarray:
    """(L,) whether each language's hallmarks are among the `uses` (S, L) of its stop words, or those are too few."""
    return (uses * hallmarks).sum(0) >= 0.03 * (uses.sum(0) - 30) * ((uses > 0).sum(0) >= _VARIETY)


def _main(
    counts: sparse.csr_matrix, listed: np.ndarray, hallmarks: np.ndarray, tokens: int, distinct: int
) -> int | None:
    together = counts.sign() @ listed >= 2  # (D, L)
    together[:, 0] = True  # English has no rare or content words on its list, so each one is evidence
    uses = (counts.T @ together) * listed  # (S, L)
    cover, variety = uses.clip(max=max(_WORD_SHARE * tokens, 2)).sum(0), (uses > 0).sum(0)
    likely = (cover > _MAIN_SHARE * _LEAST * tokens) & (variety >= np.clip(distinct // 25, 3, _VARIETY))
    likely &= _genuine(uses, hallmarks)
    # Headlines have few stop words, and text that another tool has cleaned has only the rarer ones.
    likely[0] = uses[:, 0].sum() > (0.02 if variety[0] >= 3 * _VARIETY else _MAIN_SHARE) * tokens
    return int(np.argmax(cover * likely)) if likely.any() else None


def _further(
    counts: sparse.csr_matrix, listed: np.ndarray, hallmarks: np.ndarray, lengths: np.ndarray, found: list[int]
) -> int | None:
    """A language with documents of its own: they are rich in its stop words that the others found do not have."""
    known = listed[:, found].any(1)
    own = listed & ~np.reshape(known, (-1, 1))
    different, cover = counts.sign() @ own, counts @ own  # (D, L)
    shows = (different >= 3) & (cover >= 0.1 * np.outer(lengths, _LEAST)) & (cover >= 0.4 * (counts @ known)[:, None])
    share = np.maximum(lengths @ shows / lengths.sum(), shows.sum(0) / np.count_nonzero(lengths))
    uses = (counts.T @ shows) * listed
    variety = (uses * own > 0).sum(0)
    variety[0] *= 2  # English, again
    likely = (share >= _FURTHER_SHARE) & (variety >= _VARIETY) & _genuine(uses, hallmarks)
    return int(np.argmax((cover * shows).sum(0) * likely)) if likely.any() else None


def _spared(counts: sparse.csr_matrix, listed: np.ndarray) -> np.ndarray:
    """(S,) flags of the stop words with a quarter of their uses in documents clearly in a language that lacks them."""
    different = counts.sign() @ (listed & (listed.sum(1) == 1)[:, None])  # (D, L)
    uses = counts.T @ (different > 0.6 * different.sum(1, keepdims=True))  # (S, L)
    return listed.any(1) & ((uses * ~listed).sum(1) >= np.maximum(0.25 * uses.sum(1), 3))
