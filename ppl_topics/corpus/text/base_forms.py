"""Stems and lemmas, by language."""

from collections.abc import Callable

from ppl_topics.corpus.text.splitter import Splitter
from ppl_topics.corpus.text.stop_words import CODES
from ppl_topics.corpus.text.wordnet import lemma
from ppl_topics.errors import InputError

_SIMPLEMMA_CODES = CODES | {"croatian": "hbs", "norwegian": "nb"}


def stemmer(language: str) -> Callable[[str], str]:
    from nltk.stem import SnowballStemmer

    if language not in SnowballStemmer.languages:
        known = ", ".join(name for name in SnowballStemmer.languages if name != "porter")
        raise InputError(f"the documents are in {language.title()}, and there are stemmers only for {known}")
    return SnowballStemmer(language).stem


def lemmatizer(language: str, splitter: Splitter) -> Callable[[str], str]:
    """From WordNet for English, and otherwise from simplemma, spelt as the `splitter` would spell them."""
    if language == "english":
        return lemma
    import simplemma
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    if (code := _SIMPLEMMA_CODES[language]) not in SUPPORTED_LANGUAGES:
        known = ", ".join(name for name, code in _SIMPLEMMA_CODES.items() if code in SUPPORTED_LANGUAGES)
        raise InputError(f"the documents are in {language.title()}, and there are lemmas only for {known}")

    def base_form(word: str) -> str:
        tokens = splitter.split(simplemma.lemmatize(word, code))
        return tokens[0] if len(tokens) == 1 else word

    return base_form
