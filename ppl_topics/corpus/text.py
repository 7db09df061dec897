"""From text to tokens, and from tokens to counts."""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.corpus.stop_words import STOP_WORDS
from ppl_topics.errors import InputError, one_of, whole


class _Separators(dict[int, str | int | None]):
    """A `str.translate` table that turns everything outside a word into a space. It fills itself as it is used."""

    def __missing__(self, code: int) -> str | int:
        self[code] = result = code if unicodedata.category(chr(code))[0] in "LMN" else " "
        return result


@dataclass(frozen=True)
class Preprocessor:
    """How text becomes words. A fit saves it, so new text is treated as the training text was.

    A token is a run of letters, combining marks, digits and `joiners`, after NFKC normalisation.
    """

    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    min_length: int = 1
    keep_numbers: bool = True
    joiners: str = ""

    @classmethod
    def create(cls, stop_words: str | Iterable[str] | None, min_length: int, **settings: Any) -> Self:
        plain = cls(min_length=whole("min_length", min_length), **settings)
        if isinstance(stop_words, str):
            stop_words = STOP_WORDS[one_of("stop_words, unless a list or None,", stop_words, STOP_WORDS)]
        # Tokenised, so that "Don't" on a user's list stops what "Don't" in a text turns into.
        return replace(plain, stop_words=frozenset(plain.tokenize(" ".join(() if stop_words is None else stop_words))))

    @classmethod
    def matching(cls, words: Sequence[str], stop_words: Iterable[str] = ()) -> Self:
        """For words that a user tokenised: the settings under which raw text has the best chance to match them."""
        return cls(all(word == word.lower() for word in words), frozenset(stop_words), joiners="_")

    @cached_property
    def _separators(self) -> _Separators:
        # Persian and Indic words hold zero-width joiners; soft hyphens and emoji variation selectors are no letters.
        kept = {ord(character): character for character in self.joiners + "\u200c\u200d"}
        return _Separators({0xAD: None, 0xFE0E: None, 0xFE0F: None, **kept})

    def tokenize(self, text: str) -> list[str]:
        """Every token of a text, before `accepts` is applied."""
        if not text.isascii():
            # Separate first: NFKC would otherwise glue the letters of signs such as ™ onto a word.
            text = unicodedata.normalize("NFKC", text.translate(self._separators))
            text = text.replace("İ", "I") if self.lowercase else text  # "İ".lower() gains a stray combining dot
        return (text.lower() if self.lowercase else text).translate(self._separators).split()

    def accepts(self, word: str) -> bool:
        if len(word) < self.min_length or word in self.stop_words:
            return False
        if self.keep_numbers or word.isalpha():
            return True
        return not any(map(str.isnumeric, word)) and any(map(str.isalpha, word))

    def state(self) -> dict[str, Any]:
        return asdict(self) | {"stop_words": sorted(self.stop_words)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), stop_words=frozenset(state["stop_words"]))


def count_tokens(documents: Iterable[Iterable[str]]) -> tuple[sparse.csr_matrix, list[str]]:
    """The (documents, words) counts of token lists, and the words in order of first use."""
    column: defaultdict[str, int] = defaultdict(count().__next__)
    tokens, ends = array("i"), [0]
    for document in documents:
        tokens.fromlist(list(map(column.__getitem__, document)))
        ends.append(len(tokens))
    for word in column:
        if not isinstance(word, str):
            raise InputError(f"tokens must be strings, but one is {word!r}")
    counts = sparse.csr_matrix((np.ones(len(tokens), np.int32), tokens, ends), shape=(len(ends) - 1, len(column)))
    counts.sum_duplicates()
    return counts, list(column)
