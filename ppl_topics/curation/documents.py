"""The documents that inference goes on with."""

import warnings
from dataclasses import replace
from typing import Any

from ppl_topics.corpus import Corpus, Preprocessor
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.results import Fit
from ppl_topics.results.draws import fingerprint
from ppl_topics.results.fit import OTHER_DOCUMENTS
from ppl_topics.results.history import listed


def with_documents(fit: Fit, corpus: Any, call: str) -> tuple[Fit, Corpus]:
    """With its training documents, which are checked. `call` shows how to give them."""
    if corpus is not None:
        expected = fit.trained_on if fit.corpus is None else fingerprint(fit.corpus.counts)
        fit = fit.with_corpus(as_parts(corpus, fit.preprocessor))
        assert fit.corpus is not None
        if expected not in (None, fingerprint(fit.corpus.counts)):
            raise InputError(OTHER_DOCUMENTS)
    elif fit.corpus is None:
        raise InputError(
            "a saved fit does not hold its documents, and inference goes on with them; give them by "
            f"{call} or --trained-on"
        )
    elif fit.trained_on not in (None, fingerprint(fit.corpus.counts)):  # they came by `with_corpus`
        raise InputError(OTHER_DOCUMENTS)
    return fit, fit.corpus


def as_parts(documents: Any, preprocessor: Preprocessor) -> list[Corpus]:
    """One set of documents, or a list of corpora or frames, tokenised and cut into passages as a fit's were."""
    several = isinstance(documents, list | tuple) and documents and all(hasattr(part, "columns") for part in documents)
    parts = [Corpus.of(part, preprocessor) for part in (documents if several else [documents])]
    size = preprocessor.given.get("passages")
    return [part.in_passages(size) if part.sources is None and part.texts is not None else part for part in parts]


def without_words(corpus: Corpus, words: list[str]) -> Corpus:
    """A word goes in its final form, so a stem goes with all the words that it stands for."""
    made, known = corpus.preprocessor, set(corpus.vocabulary)
    if odd := [word for word in words if not isinstance(word, str)]:
        raise InputError(f"more_stop_words must be strings, but one is {odd[0]!r}")
    forms = {word: {word} if word in known or made.own_tokenizer else set(made.tokenize(word)) for word in words}
    if idle := [repr(word) for word, own in forms.items() if known.isdisjoint(own)]:
        warnings.warn(f"the vocabulary is already without {listed('the stop word', idle)}", InputWarning, 4)
    gone = set().union(*forms.values())
    made = replace(made, stop_words=made.stop_words | gone, keep_words=made.keep_words - gone)
    made = made.recording(more_stop_words=made.given.get("more_stop_words", 0) + len(words))
    return corpus.with_vocabulary([word for word in corpus.vocabulary if word not in gone], made)
