"""The documents that best show each topic, and a passage of each."""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ppl_topics.corpus import Preprocessor
from ppl_topics.corpus.text.segmenting import pieces_of
from ppl_topics.results.ranking import top_columns
from ppl_topics.viz.kinds import EMAIL
from ppl_topics.viz.shares import Reading

_LEAST_SHARE = 0.05
_SEARCHED = 10_000  # characters of a long document in which its passage is sought
_MARKS = string.punctuation + "“”‘’«»…"


def typical_rows(reading: Reading, count: int) -> Iterator[list[int]]:
    """For each topic, the documents with most of it, without repeats. A short one proves little, and counts less."""
    corpus = reading.corpus
    lengths, counts = corpus.lengths, corpus.counts
    weights = lengths / (lengths + np.median(lengths[lengths > 0]) / 2)
    # A document with little of a topic, or less than the corpus has, is no example of it.
    least = np.maximum(0.999 * reading.shares, _LEAST_SHARE)
    for start in range(0, reading.proportions.shape[1], 32):
        some = reading.proportions[:, start : start + 32].T
        scores = np.multiply(some, weights, order="C") * (some >= least[start : start + 32, None])
        for topic, rows in enumerate(top_columns(scores, 8 * count), start):
            different: dict[bytes, int] = {}
            for row in rows[reading.proportions[rows, topic] >= least[topic]].tolist():
                different.setdefault(counts.indices[counts.indptr[row] : counts.indptr[row + 1]].tobytes(), row)
            yield [row for row in different.values() if lengths[row]][:count]


class Finder:
    """Tells which pieces of a text, between spaces, are words of a topic as the fit writes them."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        split = not (preprocessor.own_tokenizer or preprocessor.guessed)
        plain = replace(preprocessor, phrases=frozenset(), boilerplate=frozenset())
        self._forms = cache(lambda piece: plain.tokenize(piece) if split else [piece.strip(_MARKS)])

    def of(self, words: Iterable[str]) -> Callable[[str], bool]:
        forms = {part for word in words for part in (word.lower(), *word.lower().split("_")) if part}  # phrases too
        return lambda piece: "".join(self._forms(piece)).lower() in forms


def masked(text: str) -> str:
    """Without e-mail addresses, which say who and nothing of a topic."""
    return EMAIL.sub("[e-mail]", text) if "@" in text else text


def marked(text: str, is_own: Callable[[str], bool]) -> list[str]:
    """The text in parts, of which every second is a word to be highlighted."""
    parts = [""]
    for piece in (piece for spaced in re.split(r"(\s+)", text) for piece in pieces_of(spaced)):
        if is_own(piece):
            before, word, after = piece.partition(piece.strip(_MARKS) or piece)
            parts[-1:] = parts[-1] + before, word, after
        else:
            parts[-1] += piece
    return parts


def passage(text: str, is_own: Callable[[str], bool], size: int) -> str:
    """About `size` characters of the text, where it has most of a topic's own words."""
    pieces = text[:_SEARCHED].split()
    whole = " ".join(pieces)
    if len(whole) <= size and len(text) <= _SEARCHED:
        return whole
    starts = np.cumsum([0, *(len(piece) + 1 for piece in pieces)])
    hits = np.cumsum([0, *map(is_own, pieces)])
    ends = np.searchsorted(starts, starts + size + 1, "right") - 1
    opens = np.array([True, *(piece.endswith((".", "?", "!", "。", "؟", "।")) for piece in pieces)])
    first = int(np.argmax(hits[ends] - hits + 2.5 * opens * (starts + size // 2 < len(whole))))  # best at a sentence
    start, end = starts[first], starts[ends[first]] - 1
    end = end if end > start + size // 2 else start + size  # text without spaces is cut anywhere
    return "… " * bool(first) + whole[start:end] + "\xa0…" * bool(end < len(whole) or len(text) > _SEARCHED)
