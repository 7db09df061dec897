"""From text to tokens, and from tokens to counts."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ppl_topics.corpus.covariates import Covariate
from ppl_topics.corpus.text import negation, sentences
from ppl_topics.corpus.text.base_forms import lemmatizer, stemmer
from ppl_topics.corpus.text.cleaning import without_markup
from ppl_topics.corpus.text.segmenting import HAN
from ppl_topics.corpus.text.splitter import SIGNS, Memo, Splitter, spelling_of
from ppl_topics.corpus.text.tallies import Counted, count_chunks, count_tokens
from ppl_topics.errors import InputError, whole

Tokenizer = Callable[[str], Iterable[str]]
RULES = 2
_SYLLABLE = re.compile(f"[{HAN}\uac00-\ud7a3]")  # one of these can be a word, and counts as two letters
_TERM = re.compile(rf"[\d{re.escape(SIGNS)}]")
_CLOCK = re.compile(r"\d\d?(?:\.\d\d)?[ap]m", re.IGNORECASE)  # a number, and often only the end of one: 10:30pm
_SETS = "stop_words", "keep_words", "phrases", "boilerplate"


@dataclass(frozen=True)
class Preprocessor:
    """How documents become words and covariates. A fit saves it, so new ones are treated as the training ones were.

    Under `rules` 1 a token is a run of letters, combining marks, digits and `joiners`, after NFKC normalisation.
    Rules 2 are those of `Splitter`. The tokens that `accepts` lets through are then lemmatised, stemmed and joined into
    phrases, as far as that is asked for.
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
    rules: int = 1
    keep_words: frozenset[str] = frozenset()  # which no other setting or limit removes
    boilerplate: frozenset[str] = frozenset()  # digests of the sentences that are taken out
    #: Whether "not clean" becomes not_clean. None is False, but lets a supervised model turn it on.
    negation: bool | None = None
    #: Options as the user gave them, for reports. They have no effect.
    given: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def matching(cls, words: Sequence[str], stop_words: Iterable[str] = ()) -> Self:
        """For words that a user tokenised: the settings under which raw text has the best chance to match them."""
        return cls(all(word == word.lower() for word in words), frozenset(stop_words), joiners="_", guessed=True)

    def with_tokenizer(self, tokenizer: Tokenizer | None) -> Self:
        """With the user's function back, which saving lost."""
        if tokenizer is None:
            return self
        if not (self.own_tokenizer or self.guessed):
            raise InputError("this was made with the built-in tokenizer, and another would give other words")
        return replace(self, own_tokenizer=True, tokenizer=tokenizer)

    def recording(self, **options: Any) -> Self:
        plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in options.items()}
        return replace(self, given=self.given | plain)

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(self.lowercase, spelling_of(self.languages), accents=self.lemmatize)

    @cached_property
    def _separators(self) -> dict[int, Any]:
        """A `str.translate` table that turns everything outside a word into a space."""
        # Persian and Indic words hold zero-width joiners; soft hyphens and emoji variation selectors are no letters.
        own = {ord(character): character for character in self.joiners + "\u200c\u200d"}
        special = own | {0xAD: None, 0xFE0E: None, 0xFE0F: None}
        return Memo(lambda code: special.get(code, code if unicodedata.category(chr(code))[0] in "LMN" else " "))

    @cached_property
    def _base_forms(self) -> Memo:
        language = self.languages[0] if self.languages else "english"
        steps = [lemmatizer(language, self.splitter)] if self.lemmatize else []
        steps += [stemmer(language)] if self.stem else []

        def base_form(word: str) -> str:
            if self.pool(word):
                mark, _, negated = word.partition("_")
                return f"{mark}_{base_form(negated)}"
            fixed = self.rules > 1 and (word in self.keep_words or _TERM.search(word))
            if self.accepts(word) and not fixed:  # a stop word's stem would no longer be known as one
                for step in steps:
                    word = step(word) or word
            return word

        return Memo(base_form)

    def split(self, text: str) -> list[str]:
        """The built-in tokeniser."""
        if self.rules > 1:
            return self.splitter.split(text)
        text = without_markup(text) if self.markup else text
        if not text.isascii():
            # Separate first: NFKC would otherwise glue the letters of signs such as ™ onto a word.
            text = unicodedata.normalize("NFKC", text.translate(self._separators))
            text = text.replace("İ", "I") if self.lowercase else text  # "İ".lower() gains a stray combining dot
        return (text.lower() if self.lowercase else text).translate(self._separators).split()

    def _own_split(self, text: str) -> list[str]:
        if self.tokenizer is None:
            raise InputError(
                "this model was fitted with a tokenizer of your own, which cannot be saved; to give it raw text, "
                "open it with pt.load(path, tokenizer=...) or pass --tokenizer, or else give it lists of tokens"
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
        text = self._body(text)
        tokens = self.reduced(self._own_split(text) if self.own_tokenizer else self.split(text))
        return self._with_phrases(tokens) if self.phrases else tokens

    def _body(self, text: str) -> str:
        text = sentences.without(self.boilerplate, text) if self.boilerplate else text
        return negation.joined(text, self.languages, self.stop_words) if self.negation else text

    def pool(self, word: str) -> str | None:
        """What a negated word counts as if it is too rare for the vocabulary: all such not_words are not_*."""
        mark, _, negated = word.partition("_")
        return f"{mark}_*" if negated and mark in self._negations else None

    @cached_property
    def _negations(self) -> set[str]:
        return negation.prefixes(self.languages) if self.negation else set()

    def reduced(self, tokens: list[str]) -> list[str]:
        return list(map(self._base_forms.__getitem__, tokens)) if self.stem or self.lemmatize else tokens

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
        """Each row's columns are in no order."""
        if self.rules == 1 or self.own_tokenizer or self.phrases:
            return count_tokens(map(self.tokenize, texts))
        tokens = self.splitter.tokens
        final = (lambda chunk: self.reduced(tokens(chunk))) if self.stem or self.lemmatize else tokens
        return count_chunks(map(self.splitter.spaced, map(self._body, texts)), final)

    def refusal(self, word: str) -> str | None:
        """The option that leaves this word out, if one does."""
        if word in self.keep_words:
            return None
        if word in self.stop_words or (self.rules > 1 and word[1:2] == "-" and word[2:] in self.stop_words):  # "t-il"
            return "stop_words"
        if not (self.keep_numbers or word.isalpha() or self._is_term(word)):
            return "keep_numbers"
        if len(word) < self.min_length and (self.rules == 1 or len(_SYLLABLE.sub("..", word)) < self.min_length):
            return "min_length"
        return None

    def _is_term(self, word: str) -> bool:
        if self.rules == 1:
            return any(map(str.isalpha, word)) and not any(map(str.isnumeric, word))
        return any(map(str.isalpha, word)) and not _CLOCK.fullmatch(word)

    def accepts(self, word: str) -> bool:
        if word.isalpha() and len(word) >= self.min_length:  # most words, quickly
            return word not in self.stop_words or word in self.keep_words
        return self.refusal(word) is None

    def accepts_like(self, other: "Preprocessor") -> bool:
        return self._same(other, "stop_words", "min_length", "keep_numbers", "keep_words", "rules")

    def tokenizes_like(self, other: "Preprocessor") -> bool:
        if None not in (self.tokenizer, other.tokenizer) and self.tokenizer != other.tokenizer:
            return False
        if bool(self.negation) != bool(other.negation):
            return False
        if (self.stem or self.lemmatize or self.negation) and not (
            self.accepts_like(other) and self._same(other, "languages")
        ):
            return False
        if not self.own_tokenizer and not self._same(other, "joiners", "markup", "rules", "splitter"):
            return False
        return self._same(other, "lowercase", "own_tokenizer", "lemmatize", "stem", "phrases", "boilerplate")

    def _same(self, other: "Preprocessor", *names: str) -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in names)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # without the tables

    def state(self) -> dict[str, Any]:
        state = self.__getstate__()
        del state["tokenizer"]
        covariates = [[covariate.column, covariate.levels] for covariate in self.covariates]
        return state | {name: sorted(state[name]) for name in _SETS} | {"covariates": covariates}

    @classmethod
    def from_state(cls, state: dict[str, Any], tokenizer: Tokenizer | None = None) -> Self:
        saved = cls(**state)
        covariates = state.get("covariates", ())
        sets: dict[str, Any] = {name: frozenset(getattr(saved, name)) for name in _SETS}
        return replace(
            saved,
            **sets,
            rules=whole("the tokenising rules", saved.rules, 1, RULES),
            given=dict(saved.given),
            languages=tuple(saved.languages),
            tokenizer=None,
            covariates=tuple(Covariate(name, None if levels is None else tuple(levels)) for name, levels in covariates),
        ).with_tokenizer(tokenizer)
