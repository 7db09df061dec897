"""Princeton's WordNet, through nltk, and English lemmas from it."""

import contextlib
import io
from functools import cache
from typing import Any

from ppl_topics.errors import InputError


@cache
def load_wordnet(instead: str) -> Any:
    """`instead` tells a user who cannot get WordNet what else to do."""
    import nltk
    from nltk.corpus import CorpusReader, LazyCorpusLoader, WordNetCorpusReader

    class English(WordNetCorpusReader):
        def map_wn(self, version: str = "") -> None:
            """Half of nltk's loading goes on this table, which only other languages need."""

    wordnet = LazyCorpusLoader("wordnet", English, LazyCorpusLoader("omw", CorpusReader, ""))
    try:
        wordnet.ensure_loaded()
    except LookupError:
        with contextlib.redirect_stderr(io.StringIO()):
            nltk.download("wordnet", quiet=True)
        try:
            wordnet.ensure_loaded()
        except LookupError as error:
            raise InputError(
                "WordNet is not installed and could not be downloaded. Run `python -m nltk.downloader wordnet` on a "
                f"machine with internet access and copy its nltk_data folder here, or {instead}"
            ) from error
    return wordnet


def lemma(word: str) -> str:
    """The singular of a noun, or else the base form of a verb. There is no context, so nouns come first."""
    wordnet = load_wordnet("use stemming")

    def base(word: str, part: str) -> str:  # nltk's own lemmatiser would load WordNet a second time
        return str(min(wordnet._morphy(word, part), key=len, default=word))

    if (singular := base(word, wordnet.NOUN)) == word:
        return word if wordnet.lemmas(word, wordnet.NOUN) else base(word, wordnet.VERB)
    # "rooms" and "boss" are both nouns in their own right, and both look like plurals. Usage tells them apart.
    uses = [sum(sense.count() for sense in wordnet.lemmas(form, wordnet.NOUN)) for form in (word, singular)]
    return word if uses[0] > uses[1] else singular
