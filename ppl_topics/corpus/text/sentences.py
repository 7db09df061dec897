"""Texts as sentences: cutting them into passages, and finding and removing the sentences that many of them repeat."""

import hashlib
import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median
from typing import Any

import numpy as np

from ppl_topics.corpus.text.segmenting import UNSPACED

# A stop after a lone letter ends an initial, and a line that ends in a hyphen goes on.
_END = re.compile(
    r"""[.!?\n。！？؟।|©>](?:(?<=[.!?])(?<!\b\w\.)["'”’)\]]*\s+|(?<=\n)(?<![-\xad]\n)(?<![-\xad]\r\n)\s*"""
    r"""|(?<=[。！？؟।])\s*|(?<= \|) |(?<=(©))(?<!ight ©)|(?:(?<=<br>)|(?<=<br/>)|(?<=<br />)|(?<=</p>))\s*)"""
)
# In a script without spaces, two characters count as a word.
_WORD = re.compile(rf"(?:[{UNSPACED}]{{1,2}}|(?:[-\xad]\s*\n\s*|<[^<>]{{1,500}}>|[^\s{UNSPACED}])++)\s*")
_LETTERS = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_{UNSPACED}]+|©")
_ADDRESS = re.compile(r"://\S+")
_LONG = 8  # words


def sentences(text: str) -> list[str]:
    """Sentences and lines, which add up to the text. A copyright sign begins one."""
    cuts = [0, *(match.start() if match[1] else match.end() for match in _END.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts) if end > start]


def passages(text: str, size: int) -> list[str]:
    """Pieces of at most `size` words and of about one length, which add up to the text. They end where a paragraph
    does if one is near, or else a sentence, unless that is itself too long."""
    if len(text) <= size:
        return [text]
    pieces: list[str] = []
    lengths: list[int] = []
    for sentence in sentences(text):
        length = len(sentence.split() if sentence.isascii() else _WORD.findall(sentence))
        cuts = [0, *(match.end() for match in _WORD.finditer(sentence))] if length > size else [0, len(sentence)]
        pieces += [sentence[start:end] for start, end in pairwise(cuts)]
        lengths += [1] * (len(cuts) - 1) if length > size else [length]
    words, found, start = [0, *accumulate(lengths)], [], 0
    while (left := words[-1] - words[start]) > size:
        aim, last = words[start] + left / math.ceil(left / size), bisect_right(words, words[start] + size) - 1
        ends = range(min(bisect_left(words, words[start] + size / 4), last), last + 1)
        end = min(ends, key=lambda end: abs(words[end] - aim) - size / 4 * ("\n" in pieces[end - 1][-3:]))
        found.append("".join(pieces[start:end]))
        start = end
    return [*found, "".join(pieces[start:])]


def _key(sentence: str) -> str:
    """The same for sentences that differ only in case, signs, numbers and links."""
    return " ".join(_LETTERS.findall(_ADDRESS.sub("", sentence).lower()))


def _digest(key: str) -> str:
    """What a model saves of a sentence, so that the sentence cannot be read from the file."""
    return hashlib.blake2b(key.encode(), digest_size=8).hexdigest()


def without(boilerplate: Collection[str], text: str) -> str:
    parts = sentences(text)
    keys = list(map(_key, parts))
    if _digest(_whole(keys)) in boilerplate:
        return ""
    return "".join("\n" if _digest(key) in boilerplate else part for part, key in zip(parts, keys, strict=True))


def _whole(keys: Iterable[str]) -> str:
    """The key of a placeholder, which counts only where it is the whole document."""
    return "=" + " ".join(dict.fromkeys(filter(None, keys)))


@dataclass(frozen=True)
class Repeat:
    digest: str
    example: str
    share: float  # of the documents


def _least_share(key: str) -> float:
    """Of the documents that a sentence must be in. Writers choose a short one alike, but seldom a long one."""
    length = key.count(" ") + 1
    return 0.001 if length >= _LONG or key.startswith(("©", "copyright ")) else 0.01 if length >= 3 else 0.3


def repeats(texts: Iterable[str]) -> list[Repeat]:
    """The boilerplate of some documents, commonest first.

    That is a sentence that many different documents have, or a placeholder: the whole text of many, which is in
    brackets or far shorter than the others.
    Copies of an ordinary document are not boilerplate.
    """
    documents, examples = Counter[tuple[str, ...]](), dict[str, str]()
    for text in texts:
        keyed = {_key(sentence): sentence for sentence in sentences(text)}
        if keys := tuple(filter(None, keyed)):
            documents[keys] += 1
            examples.update(keyed | {_whole(keys): text})
    if len(documents) < 3:
        return []
    size, least = documents.total(), min(max(len(documents) // 2, 3), 5)
    lengths = {keys: sum(key.count(" ") + 1 for key in keys) for keys in documents}
    different, counts = Counter(key for keys in documents for key in keys), Counter[str]()
    for keys, times in documents.items():
        for key in keys:
            if different[key] >= least and different[key] >= _least_share(key) * len(documents):
                counts[key] += times
    short = min(median(lengths.values()) / 2, 15)
    for keys, times in documents.items():
        text = examples[whole := _whole(keys)].strip()
        marked = text[0] in "[(<" and text[-1] in "])>" and lengths[keys] < _LONG
        if times >= max(3 if marked else least, 0.01 * size) and (marked or lengths[keys] < short):
            counts.update({} if counts.keys() >= set(keys) else {whole: times})
    return [Repeat(_digest(key), " ".join(examples[key].split()), times / size) for key, times in counts.most_common()]


def sample(texts: Any, characters: int) -> Iterator[str]:
    """Documents at random, always the same ones, up to about this many characters. It takes at least twenty."""
    rows = np.random.default_rng(0).choice(len(texts), min(len(texts), characters // 250), replace=False)
    for number, row in enumerate(rows.tolist(), 1):
        yield (text := texts[row])
        if (characters := characters - len(text)) < 0 and number >= 20:
            return
