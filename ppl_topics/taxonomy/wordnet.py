"""WordNet's noun hierarchy (Princeton University), through nltk."""

import contextlib
import io
from collections.abc import Iterable
from functools import cache
from typing import Any

from ppl_topics.errors import InputError


@cache
def _wordnet() -> Any:
    import nltk
    from nltk.corpus import wordnet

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
                "machine with internet access and copy its nltk_data folder here, or give a taxonomy of your own"
            ) from error
    return wordnet


def ancestors(words: Iterable[str]) -> dict[str, list[str]]:
    """For each word that is a noun, the concepts above its first sense, from just below `entity` downwards."""
    wordnet, paths = _wordnet(), {}
    for word in words:
        path, concepts = [], wordnet.synsets(word, wordnet.NOUN)[:1]
        while concepts:
            path.append(concept := min(concepts, key=lambda synset: synset.name()))  # nltk's order varies between runs
            concepts = concept.hypernyms() + concept.instance_hypernyms()
        if len(path) > 2:
            paths[word] = [concept.name() for concept in reversed(path[1:-1])]
    return paths
