"""The whole words that stems and lemmas stand for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ppl_topics.corpus.text import sentences
from ppl_topics.corpus.text.preprocessor import Preprocessor
from ppl_topics.corpus.text.recipe import token_totals

_SAMPLE = 20_000_000  # characters
_MOST = 8  # forms of a word


def word_forms(
    vocabulary: Sequence[str], preprocessor: Preprocessor, texts: Any, known: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """For the words of a stemmed or lemmatised vocabulary, how the `texts` write each: first the form to show, which is
    the commonest or the lemma, and then others to search by. Forms that are `known` stay, and `texts` may be None."""
    found = {word: known[word] for word in vocabulary if word in known}
    usable = texts is not None and not (preprocessor.own_tokenizer and preprocessor.tokenizer is None)
    if not (usable and (preprocessor.stem or preprocessor.lemmatize)) or len(found) == len(vocabulary):
        return found
    plain = replace(preprocessor, stem=False, lemmatize=False, phrases=frozenset())
    totals = token_totals(plain.count(sentences.sample(texts, _SAMPLE)))
    written = sorted(filter(plain.accepts, totals), key=lambda word: (-totals[word], word))
    forms: defaultdict[str, list[str]] = defaultdict(list)
    for word, base in zip(written, preprocessor.reduced(written), strict=True):
        if base not in forms or totals[word] > 1:  # a form that is used once is most often a slip
            forms[base].append(word)

    def shown(word: str) -> str:
        parts = word.split("_") if word in preprocessor.phrases else [word]
        return "_".join(forms.get(part, [part])[0] for part in parts) if preprocessor.stem else word

    return {word: [*dict.fromkeys([shown(word), *forms.get(word, ())])][:_MOST] for word in vocabulary} | found
