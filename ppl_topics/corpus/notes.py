"""What the step from text to counts found and removed, in words for the user."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppl_topics.corpus.text import sentences
from ppl_topics.corpus.text.cleaning import has_link
from ppl_topics.corpus.text.preprocessor import Preprocessor
from ppl_topics.corpus.vocabulary import Limits, column_sums

if TYPE_CHECKING:
    from ppl_topics.corpus.corpus import Corpus

_SAMPLE = 2_000_000  # characters
_NAMED = 20  # words


class Note(NamedTuple):
    text: str
    quotation: str = ""  # from the documents, and so kept apart for pages that are to hold none

    def __str__(self) -> str:
        return f"{self.text} {self.quotation}".strip()


def options_of(preprocessor: Preprocessor) -> dict[str, str]:
    """The options of `from_texts` that made a preprocessor, as far as it knows them."""
    if preprocessor.guessed:
        return {}
    made, given = preprocessor, preprocessor.given
    named = " and ".join(map(str.title, made.languages))
    options = {
        "language": (f"{named}, detected" if given.get("language") == "auto" else named) or "none detected",
        "stop_words": _counted(len(made.stop_words), "word"),
        "more_stop_words": given.get("more_stop_words") and _counted(given["more_stop_words"], "word"),
        "keep_words": _listed(sorted(made.keep_words)),
        "lowercase": made.lowercase,
        "min_length": made.min_length,
        "keep_numbers": made.keep_numbers,
        "lemmatize": made.lemmatize,
        "stem": made.stem,
        "phrases": bool(made.phrases) and _counted(len(made.phrases), "pair"),
        "negation": made.negation,
        "remove_boilerplate": bool(given.get("remove_boilerplate")) and _counted(len(made.boilerplate), "passage"),
        "passages": given.get("passages") and f"at most {given['passages']} words",
        "tokenizer": "the user's own" if made.own_tokenizer else "built-in",
    }
    options |= {name: given[name] or "no limit" for name in ("max_words",) if name in given}
    options |= {name: given[name] or "by the number of documents" for name in ("min_df", "max_df") if name in given}
    return {name: "yes" if value is True else str(value or "no") for name, value in options.items()}


class Account:
    """Of one corpus. Each part is worked out when it is asked for, so making a corpus pays for none."""

    def __init__(self, corpus: "Corpus") -> None:
        self._corpus, self._made = corpus, corpus.preprocessor
        self._documents, self._tokens = column_sums(corpus._all_counts)

    @cached_property
    def _lost(self) -> dict[str, list[int]]:
        """The words left out, most frequent first, by the option that did it."""
        corpus, kept = self._corpus, set(self._corpus.vocabulary)
        bounds = corpus._choice.bounds(corpus._all_counts) if isinstance(corpus._choice, Limits) else None
        lost: dict[str, list[int]] = {}
        used = np.argsort(-self._tokens, kind="stable")[: np.count_nonzero(self._tokens)]
        for i, documents in zip(used.tolist(), self._documents[used].tolist(), strict=True):
            if (word := corpus._all_words[i]) not in kept and self._made.pool(word) not in kept:
                reason = self._made.refusal(word) or ("vocabulary" if bounds is None else None)
                if reason is None and bounds is not None:
                    reason = "max_df" if documents > bounds[1] else "min_df" if documents < bounds[0] else "max_words"
                lost.setdefault(str(reason), []).append(i)
        return lost

    def _words(self, option: str, most: int = _NAMED) -> str:
        return _listed([self._corpus._all_words[i] for i in self._lost[option]], most)

    def _size(self, option: str) -> str:
        tokens = int(self._tokens[self._lost[option]].sum())
        share = _percent(tokens / self._tokens.sum())
        return f"{_counted(len(self._lost[option]), 'word')}, {_counted(tokens, 'token')} ({share})"

    def options(self) -> list[tuple[str, str, str]]:
        """(option, value, what it removed). Rare words are not named, since one may identify a person."""
        options = options_of(self._made)
        if isinstance(limits := self._corpus._choice, Limits) and (options or self._lost):
            least, most = limits.bounds(self._corpus._all_counts)
            options["min_df"] = _counted(int(np.ceil(least)), "document")
            options["max_df"] = _counted(int(most), "document")
            options["max_words"] = str(limits.max_words or "no limit")
        removed = {name: self._size(name) for name in self._lost}
        if "max_df" in removed:
            removed["max_df"] += f": {self._words('max_df', 200)}"
        if "vocabulary" in removed:
            options["vocabulary"] = _counted(len(self._corpus.vocabulary), "word")
        return [(name, options.get(name, ""), removed.get(name, "")) for name in options | removed]

    @cached_property
    def notes(self) -> list[Note]:
        own = isinstance(self._corpus._choice, Limits)  # or else the words were chosen for other documents
        parts = [self._language(), self._limits()] if own else []
        if self._made.negation and own:
            parts.append(
                iter([Note('Negations are kept: "not very clean" counts as not_clean, and a rare one as not_*.')])
            )
        return [note for part in (*parts, self._texts(), self._copies(), self._lengths()) for note in part]

    def _language(self) -> Iterator[Note]:
        if self._made.given.get("language") != "auto":
            return
        if not self._made.languages:
            text = "No language was detected"
            if self._made.given.get("stop_words") == "auto":
                only = f" but {self._words('stop_words')}" if "stop_words" in self._lost else ""
                text += f", so no stop words were removed{only}"
            text += ", and base forms are English ones" * (self._made.stem or self._made.lemmatize)
            yield Note(f"{text}. The option language names one.")
            return
        removed = f" Stop words removed: {self._size('stop_words')}." if "stop_words" in self._lost else ""
        yield Note(f"Detected {' and '.join(map(str.title, self._made.languages))}.{removed}")

    def _limits(self) -> Iterator[Note]:
        corpus = self._corpus
        if "max_df" in self._lost and isinstance(corpus._choice, Limits):
            most = int(corpus._choice.bounds(corpus._all_counts)[1])
            yield Note(
                f"Removed for being in more than {most:,} of the {len(corpus):,} documents: {self._words('max_df')}. "
                "To keep any, list them in keep_words or raise max_df."
            )
        if absent := self._made.keep_words and self._made.keep_words.difference(corpus.vocabulary):
            yield Note(f"Words to keep that no document has: {_listed(sorted(absent))}.")

    def _texts(self) -> Iterator[Note]:
        if self._corpus.texts is None or self._made.guessed:
            return
        texts = list(sentences.sample(self._corpus.texts, _SAMPLE))
        if self._made.rules > 1 and not self._made.own_tokenizer and (links := sum(map(has_link, texts))):
            share = _percent(links / len(texts))
            yield Note(f"Links and e-mail addresses were removed from {share} of the documents.")
        found = sentences.repeats(texts)
        if removed := self._made.boilerplate:
            quoted = _quoted(each for each in found if each.digest in removed)
            yield Note(f"Removed {_counted(len(removed), 'repeated passage')} as boilerplate.", quoted)
        elif found and not self._made.given.get("remove_boilerplate"):
            yield Note(
                f"Found {_counted(len(found), 'repeated passage')} that may be boilerplate and become topics; "
                "the option remove_boilerplate takes such passages out.",
                _quoted(found),
            )

    def _copies(self) -> Iterator[Note]:
        originals = self._corpus.originals
        if len(copied := originals[originals != np.arange(len(originals))]):
            yield Note(
                f"Copies: {len(copied):,} of the {len(originals):,} documents {'has' if len(copied) == 1 else 'have'} "
                f"the same words as an earlier one, which leaves {len(originals) - len(copied):,} different. "
                "All are modelled, and a random split keeps copies on one side."
            )

    def _lengths(self) -> Iterator[Note]:
        corpus = self._corpus
        if corpus.sources is not None:
            text = (
                f"The {len(corpus):,} documents are passages of {_counted(len(np.unique(corpus.sources)), 'document')}."
            )
            if found := _dominant(np.bincount(corpus.sources, corpus.lengths)):
                text += f" Those of document {found[0]} hold {found[1]:.0%} of the tokens."
            yield Note(text)
        elif found := _dominant(corpus.lengths):
            cut = " The option passages cuts long documents up." * (corpus.texts is not None)
            yield Note(
                f"One document has {'most' if found[1] > 0.5 else 'many'} of the tokens: document {found[0]}, with "
                f"{found[1]:.0%}. It weighs that much in the topics and their prevalence.{cut}"
            )


def _dominant(lengths: np.ndarray) -> tuple[int, float] | None:
    """The longest document and its share of the tokens, if that is large and the document is far longer than most."""
    used = np.sort(lengths[lengths > 0])
    if len(used) < 2 or used[-1] < 100:
        return None
    share, times = float(used[-1] / used.sum()), used[-1] / np.median(used[:-1])
    return (int(lengths.argmax()), share) if (share > 0.5 and times >= 3) or (share >= 0.1 and times >= 20) else None


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _listed(words: list[str], most: int = _NAMED) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def _quoted(repeats: Iterable[sentences.Repeat]) -> str:
    shown = [
        f'"{each.example[:80]}{"…" * (len(each.example) > 80)}" (in {_percent(each.share)})'
        for each in list(repeats)[:4]
    ]
    return f"Commonest: {'; '.join(shown)}." if shown else ""
