"""From a user's options and the documents themselves to a `Preprocessor`: languages, stop words and phrases."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

from ppl_topics.corpus.checks import as_list
from ppl_topics.corpus.text.preprocessor import Counted, Preprocessor, Tokenizer
from ppl_topics.corpus.text.stop_words import detect_languages, language_name, stop_list
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError, whole

PHRASE_DOCUMENTS, PHRASE_NPMI = 5, 0.5
_PHRASE_SAMPLE = 10_000_000  # tokens; the table of pairs would otherwise grow with the corpus
# Scripts with no spaces between words, a mean token length that no segmented text reaches, and a segmenter.
_UNSPACED = (
    (re.compile("[\u3040-\u309f\u3400-\u9fff]"), 3.2, "Chinese or Japanese", "jieba.lcut, or fugashi's for Japanese"),
    (re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"), 10, "Thai, Lao, Khmer or Burmese", "pythainlp's"),
)


@dataclass(frozen=True)
class Recipe:
    """The options of `Corpus.from_texts` that say how text becomes words."""

    language: str | Iterable[str] | None = None
    stop_words: str | Iterable[str] | None = "auto"
    more_stop_words: Iterable[str] = ()
    lowercase: bool = True
    min_length: int = 2
    keep_numbers: bool = False
    lemmatize: bool = False
    stem: bool = False
    phrases: bool = False
    tokenizer: Tokenizer | None = None

    def count(
        self, counter: Callable[[Preprocessor], Counted], texts: Callable[[], Iterable[str]]
    ) -> tuple[Counted, Preprocessor]:
        """The documents' counts, and what made them. `counter` counts the documents, and `texts` goes through them.

        Base forms and phrases depend on the stop words, and those on the language, so they cost a second count.
        """
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise InputError(f"tokenizer must be a function from a text to its tokens, not {self.tokenizer!r}")
        plain = Preprocessor(self.lowercase, frozenset(), whole("min_length", self.min_length), self.keep_numbers)
        plain = replace(plain, markup=True, own_tokenizer=self.tokenizer is not None, tokenizer=self.tokenizer)
        named = self._named_languages()
        counted = counter(plain)
        totals = token_totals(counted, lower=not self.lowercase)
        if self.tokenizer is None:
            refuse_unsegmented(totals)
        languages = named or detect_languages(totals)
        self._check_base_forms(languages[0])
        stop_words = self._stop_words(plain, languages)
        made = replace(plain, languages=tuple(languages), stop_words=stop_words)
        made = replace(made, stem=bool(self.stem), lemmatize=bool(self.lemmatize))
        if self.phrases:
            made = with_phrases(made, texts(), sum(totals.values()))
        return counted if made.tokenizes_like(plain) else counter(made), made

    def _named_languages(self) -> list[str]:
        listed = [language_name(self.stop_words)] if self._lists_a_language() else []
        if self.language is None:
            return listed
        given = self.language.split(",") if isinstance(self.language, str) else as_list("language", self.language)
        return [language_name(language) for language in given]

    def _lists_a_language(self) -> bool:
        return isinstance(self.stop_words, str) and self.stop_words != "auto"

    def _stop_words(self, plain: Preprocessor, languages: list[str]) -> frozenset[str]:
        own = as_list("more_stop_words", self.more_stop_words)
        listed: list[str] = []
        if isinstance(self.stop_words, str):
            chosen = [language_name(self.stop_words)] if self._lists_a_language() else languages
            listed = [word for language in chosen for word in stop_list(language)]
            listed += [] if self.lowercase else [*map(str.capitalize, listed)]
        elif self.stop_words is not None:
            own += as_list("stop_words", self.stop_words)
        if odd := [word for word in own if not isinstance(word, str)]:
            raise InputError(f"stop words must be strings, but one is {odd[0]!r}")
        if plain.own_tokenizer:
            listed += [word.lower() if self.lowercase else word for word in own]
            return frozenset(listed)
        # Tokenised, so that "Don't" on a list stops what "Don't" in a text turns into.
        return frozenset(plain.split(" ".join(listed + own)))

    def _check_base_forms(self, language: str) -> None:
        if self.lemmatize and language != "english":
            raise InputError(
                f"lemmatising is for English, and the documents are in {language.title()}; "
                "use stemming, or a tokenizer that lemmatises, or give the language"
            )
        if self.stem:
            from nltk.stem import SnowballStemmer

            if language not in SnowballStemmer.languages:
                known = ", ".join(name for name in SnowballStemmer.languages if name != "porter")
                raise InputError(f"the documents are in {language.title()}, and there are stemmers only for {known}")


def token_totals(counted: Counted, lower: bool = False) -> Mapping[str, int]:
    pairs = zip(counted[1], column_sums(counted[0])[1].tolist(), strict=True)
    if not lower:
        return dict(pairs)
    totals = Counter[str]()
    for word, times in pairs:
        totals[word.lower()] += times
    return totals


def refuse_unsegmented(totals: Mapping[str, int]) -> None:
    """Such text would give a token for each clause, and topics of nothing."""
    foreign = [(word, times) for word, times in totals.items() if not word.isascii()]
    characters = sum(len(word) * times for word, times in totals.items()) if foreign else 0
    for script, longest, languages, segmenter in _UNSPACED:
        found = [(len(word) * times, times) for word, times in foreign if script.search(word)]
        length, tokens = sum(pair[0] for pair in found), sum(pair[1] for pair in found)
        if length > 0.3 * characters and length > longest * tokens:
            raise InputError(
                f"the text looks like {languages} with no spaces between its words. Pass a function that finds them "
                f"as tokenizer= (such as {segmenter}), or put spaces between the words first"
            )


def is_unspaced(words: Iterable[str]) -> bool:
    """Whether most of these words are of a script that is written without spaces."""
    flags = [any(script.search(word) for script, *_ in _UNSPACED) for word in words]
    return 2 * sum(flags) > len(flags)


def with_phrases(preprocessor: Preprocessor, texts: Iterable[str], num_tokens: int) -> Preprocessor:
    """With the pairs of words that are neighbours in several documents, and far more often than by chance.

    The measure is NPMI = log(p(a, b) / (p(a) p(b))) / −log p(a, b), which is 0 by chance and 1 if they never part.
    """
    single = replace(preprocessor, phrases=frozenset())
    words, pairs, documents = Counter[str](), Counter[Any](), Counter[Any]()
    accepted: dict[str, bool] = {}
    for text in islice(texts, 0, None, 1 + num_tokens // _PHRASE_SAMPLE):
        words.update(tokens := single.tokenize(text))
        accepted.update((token, single.accepts(token)) for token in set(tokens).difference(accepted))
        pairs.update(found := [pair for pair in pairwise(tokens) if accepted[pair[0]] and accepted[pair[1]]])
        documents.update(set(found))
    size, phrases = words.total(), set()
    for (first, second), times in pairs.items():
        if documents[first, second] < PHRASE_DOCUMENTS or first == second:
            continue
        if math.log(times * size / (words[first] * words[second])) >= PHRASE_NPMI * math.log(size / times):
            phrases.add(f"{first}_{second}")
    return replace(single, phrases=frozenset(phrases))
