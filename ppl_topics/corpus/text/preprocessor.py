"""From text to tokens, and from tokens to counts."""

import html
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.corpus.checks import check_distinct
from ppl_topics.corpus.covariates import Covariate
from ppl_topics.corpus.text.wordnet import lemma
from ppl_topics.errors import InputError

Tokenizer = Callable[[str], Iterable[str]]
Counted = tuple[sparse.csr_matrix, list[str]]
_TAGS = "a|b|blockquote|br|div|em|font|h[1-6]|hr|i|img|li|ol|p|span|strong|table|td|th|tr|u|ul"
_ATTRIBUTE = r"""\s+[\w-]+=(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+)"""
_TAG = re.compile(rf"</?(?:{_TAGS})(?:{_ATTRIBUTE})*\s*/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,8};")


class _Memo(dict[Any, Any]):
    """A table of a function's values, which fills itself as it is used."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> Any:
        self[key] = value = self._function(key)
        return value


@dataclass(frozen=True)
class Preprocessor:
    """How documents become words and covariates. A fit saves it, so new ones are treated as the training ones were.

    A token is a run of letters, combining marks, digits and `joiners`, after NFKC normalisation. Those that
    `accepts` lets through are then lemmatised, stemmed and joined into phrases, as far as that is asked for.
    """

    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    min_length: int = 1
    keep_numbers: bool = True
    joiners: str = ""
    markup: bool = False  # whether HTML's tags are taken out, and its entities read
    languages: tuple[str, ...] = ()  # the main one first
    lemmatize: bool = False
    stem: bool = False
    phrases: frozenset[str] = frozenset()  # pairs of words, joined by "_"
    #: A user's function cannot be saved, so only the fact that there was one is.
    own_tokenizer: bool = False
    tokenizer: Tokenizer | None = field(default=None, compare=False)
    #: The words came as tokens or counts, so these settings are only a guess at how they were made.
    guessed: bool = False
    text_column: str | None = None
    covariates: tuple[Covariate, ...] = ()

    @classmethod
    def matching(cls, words: Sequence[str], stop_words: Iterable[str] = ()) -> Self:
        """For words that a user tokenised: the settings under which raw text has the best chance to match them."""
        return cls(all(word == word.lower() for word in words), frozenset(stop_words), joiners="_", guessed=True)

    @cached_property
    def _separators(self) -> _Memo:
        """A `str.translate` table that turns everything outside a word into a space."""
        table = _Memo(lambda code: code if unicodedata.category(chr(code))[0] in "LMN" else " ")
        # Persian and Indic words hold zero-width joiners; soft hyphens and emoji variation selectors are no letters.
        table.update({ord(character): character for character in self.joiners + "\u200c\u200d"})
        table.update({0xAD: None, 0xFE0E: None, 0xFE0F: None})
        return table

    @cached_property
    def _base_forms(self) -> _Memo:
        steps: list[Callable[[str], str]] = [lemma] if self.lemmatize else []
        if self.stem:
            from nltk.stem import SnowballStemmer

            steps.append(SnowballStemmer(self.languages[0]).stem)

        def base_form(word: str) -> str:
            if self.accepts(word):  # a stop word's stem would no longer be known as one
                for step in steps:
                    word = step(word) or word
            return word

        return _Memo(base_form)

    def split(self, text: str) -> list[str]:
        """The built-in tokeniser."""
        if self.markup:
            text = _TAG.sub(" ", text) if "<" in text else text
            text = _ENTITY.sub(lambda match: html.unescape(match[0]), text) if "&" in text else text
        if not text.isascii():
            # Separate first: NFKC would otherwise glue the letters of signs such as ™ onto a word.
            text = unicodedata.normalize("NFKC", text.translate(self._separators))
            text = text.replace("İ", "I") if self.lowercase else text  # "İ".lower() gains a stray combining dot
        return (text.lower() if self.lowercase else text).translate(self._separators).split()

    def _own_split(self, text: str) -> list[str]:
        if self.tokenizer is None:
            raise InputError(
                "this model was fitted with a tokenizer of your own, which cannot be saved; to give it raw text, "
                "open it with pt.load(path, tokenizer=...), or else give it lists of tokens"
            )
        tokens = self.tokenizer(text) if text else []
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            raise InputError(f"a tokenizer must return a list of strings, not a {type(tokens).__name__}")
        tokens = list(tokens)
        if odd := [token for token in tokens if not isinstance(token, str)]:
            raise InputError(f"a tokenizer must return a list of strings, but one token is {odd[0]!r}")
        return [token.lower() if self.lowercase else token for token in tokens if token.strip()]

    def tokenize(self, text: str) -> list[str]:
        """Every token of a text in its final form, with those that `accepts` refuses still in their places."""
        tokens = self._own_split(text) if self.own_tokenizer else self.split(text)
        if self.stem or self.lemmatize:
            tokens = list(map(self._base_forms.__getitem__, tokens))
        return self._with_phrases(tokens) if self.phrases else tokens

    def _with_phrases(self, tokens: list[str]) -> list[str]:
        joined: list[str] = []
        free = False  # whether the last token can still begin a phrase
        for token in tokens:
            if free and (phrase := f"{joined[-1]}_{token}") in self.phrases:
                joined[-1], free = phrase, False
            else:
                joined.append(token)
                free = True
        return joined

    def count(self, texts: Iterable[str]) -> Counted:
        return count_tokens(map(self.tokenize, texts))

    def accepts(self, word: str) -> bool:
        if len(word) < self.min_length or word in self.stop_words:
            return False
        if self.keep_numbers or word.isalpha():
            return True
        return not any(map(str.isnumeric, word)) and any(map(str.isalpha, word))

    def accepts_like(self, other: "Preprocessor") -> bool:
        return self._same(other, "stop_words", "min_length", "keep_numbers")

    def tokenizes_like(self, other: "Preprocessor") -> bool:
        if None not in (self.tokenizer, other.tokenizer) and self.tokenizer != other.tokenizer:
            return False
        if (self.stem or self.lemmatize) and not (self.accepts_like(other) and self._same(other, "languages")):
            return False
        return self._same(other, "lowercase", "joiners", "markup", "own_tokenizer", "lemmatize", "stem", "phrases")

    def _same(self, other: "Preprocessor", *names: str) -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in names)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # without the tables

    def state(self) -> dict[str, Any]:
        state = self.__getstate__()
        del state["tokenizer"]
        covariates = [[covariate.column, covariate.levels] for covariate in self.covariates]
        return state | {
            "stop_words": sorted(self.stop_words),
            "phrases": sorted(self.phrases),
            "covariates": covariates,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], tokenizer: Tokenizer | None = None) -> Self:
        saved = cls(**state)
        if tokenizer is not None and not (saved.own_tokenizer or saved.guessed):
            raise InputError("this was made with the built-in tokenizer, and another would give other words")
        covariates = state.get("covariates", ())
        return replace(
            saved,
            stop_words=frozenset(saved.stop_words),
            languages=tuple(saved.languages),
            phrases=frozenset(saved.phrases),
            own_tokenizer=saved.own_tokenizer or tokenizer is not None,
            tokenizer=tokenizer,
            covariates=tuple(Covariate(name, None if levels is None else tuple(levels)) for name, levels in covariates),
        )


def count_tokens(documents: Iterable[Iterable[str]]) -> Counted:
    """The (documents, words) counts of token lists, and the words in order of first use."""
    column: defaultdict[str, int] = defaultdict(count().__next__)
    tokens, ends = array("i"), [0]
    for document in documents:
        tokens.fromlist(list(map(column.__getitem__, document)))
        ends.append(len(tokens))
        check_distinct(len(column))
    for word in column:
        if not isinstance(word, str):
            raise InputError(f"tokens must be strings, but one is {word!r}")
    counts = sparse.csr_matrix((np.ones(len(tokens), np.int32), tokens, ends), shape=(len(ends) - 1, len(column)))
    counts.sum_duplicates()
    return counts, list(map(str, column))  # not NumPy's strings
