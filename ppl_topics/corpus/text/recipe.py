"""From a user's options and the documents themselves to a `Preprocessor`: languages, stop words and phrases."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

from ppl_topics.corpus.checks import as_list
from ppl_topics.corpus.text import negation, sentences
from ppl_topics.corpus.text.languages import Detected, detect
from ppl_topics.corpus.text.preprocessor import RULES, Preprocessor, Tokenizer
from ppl_topics.corpus.text.stop_words import SAFE, language_name, stop_list
from ppl_topics.corpus.text.tallies import Counted
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError, whole

PHRASE_DOCUMENTS, PHRASE_NPMI = 5, 0.5
_PHRASE_SAMPLE = 10_000_000  # tokens; the table of pairs would otherwise grow with the corpus
_BOILERPLATE_SAMPLE = 20_000_000  # characters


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
    keep_words: Iterable[str] = ()
    remove_boilerplate: bool = False
    negation: bool | None = None

    def count(
        self, counter: Callable[[Preprocessor], Counted], texts: Callable[[], Any]
    ) -> tuple[Counted, Preprocessor]:
        """The documents' counts, and what made them. `counter` counts the documents, and then `texts` gives them.

        Base forms and phrases depend on the stop words, and those on the language, so they cost a second count.
        """
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise InputError(f"tokenizer must be a function from a text to its tokens, not {self.tokenizer!r}")
        named, more = self._named_languages(), _words("more_stop_words", self.more_stop_words)
        plain = Preprocessor(self.lowercase, frozenset(), whole("min_length", self.min_length), self.keep_numbers)
        plain = replace(plain, markup=True, rules=RULES, languages=tuple(named))
        plain = replace(plain, own_tokenizer=self.tokenizer is not None, tokenizer=self.tokenizer)
        counted = counter(plain)
        if self.remove_boilerplate:  # before the language is told, which a publisher's notice need not share
            found = sentences.repeats(sentences.sample(texts(), _BOILERPLATE_SAMPLE))
            plain = replace(plain, boilerplate=frozenset(each.digest for each in found))
            counted = counter(plain) if found else counted
        detected = Detected(named, set()) if named else detect(counted)
        made = replace(plain, languages=tuple(detected.languages), stem=bool(self.stem), lemmatize=bool(self.lemmatize))
        made = replace(made, stop_words=self._stop_words(made, detected) | _tokens(made, more))
        made = replace(made, keep_words=self._keep_words(made), negation=self.negation)
        if self.negation and (made.own_tokenizer or not negation.known(made.languages)):
            raise InputError(f"negation needs the built-in tokenizer, and text in {', '.join(negation.LANGUAGES)}")
        if self.phrases:
            made = with_phrases(made, texts(), int(column_sums(counted[0])[1].sum()))
        made = made.recording(
            language="named" if named else "auto",
            stop_words=self.stop_words if isinstance(self.stop_words, str) else "own",
            more_stop_words=len(more),  # not the words, which may be names that the user wants hidden
            remove_boilerplate=bool(self.remove_boilerplate),
        )
        return counted if made.tokenizes_like(plain) else counter(made), made

    def _named_languages(self) -> list[str]:
        listed = [language_name(self.stop_words)] if self._lists_a_language() else []
        if self.language is None:
            return listed
        given = self.language.split(",") if isinstance(self.language, str) else as_list("language", self.language)
        return [language_name(language) for language in given]

    def _lists_a_language(self) -> bool:
        return isinstance(self.stop_words, str) and self.stop_words != "auto"

    def _stop_words(self, made: Preprocessor, detected: Detected) -> frozenset[str]:
        if not isinstance(self.stop_words, str):
            return _tokens(made, _words("stop_words", () if self.stop_words is None else self.stop_words))
        chosen = [language_name(self.stop_words)] if self._lists_a_language() else detected.languages
        listed = [word for language in chosen for word in stop_list(language)] or list(SAFE)
        listed += [] if self.lowercase else [*map(str.capitalize, listed)]
        # The lists' entries are words already, so they get the tokens' spelling, but are not cut.
        spelt = (made.splitter.tokens(made.splitter.local(word)) for word in listed)
        words = {tokens[0] for tokens in spelt if len(tokens) == 1}
        return frozenset(words.union(listed if made.own_tokenizer else ()) - detected.spared)

    def _keep_words(self, made: Preprocessor) -> frozenset[str]:
        """In their final form. A stop word has no other, since it is not cut to its stem."""
        words = _words("keep_words", self.keep_words)
        tokens = _tokens(made, words) if made.own_tokenizer else {token for word in words for token in made.split(word)}
        return frozenset(made.reduced(list(tokens)))


def _words(name: str, words: Any) -> list[str]:
    words = as_list(name, words)
    if odd := [word for word in words if not isinstance(word, str)]:
        raise InputError(f"{name} must be strings, but one is {odd[0]!r}")
    return list(map(str, words))


def _tokens(made: Preprocessor, words: list[str]) -> frozenset[str]:
    """Tokenised, so that "Don't" on a list stands for what "Don't" in a text turns into."""
    tokens = [] if made.own_tokenizer else [token for word in words for token in made.split(word)]
    whole = (word for word in words if made.own_tokenizer or word.isalpha())
    return frozenset([*tokens, *(word.lower() if made.lowercase else word for word in whole)])


def token_totals(counted: Counted) -> Mapping[str, int]:
    return dict(zip(counted[1], column_sums(counted[0])[1].tolist(), strict=True))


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
