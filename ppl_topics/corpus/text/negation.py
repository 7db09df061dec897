"""Joining a negation to the word that it turns round, so that "not very clean" is not counted as "clean"."""

import re
from dataclasses import dataclass
from functools import cache

_APOSTROPHE = r"(?:['’`´]|&#?\w+;)?"
_AUXILIARIES = "ai are ca could did do does had has have is should was were wo would"


@dataclass(frozen=True)
class _Words:
    marks: dict[str, str]  # each prefix, and the words that are written as it
    between: str  # may stand between a negation and its word
    telling: str  # stop words that mean something once they are negated
    also: str  # carries a negation on to one more word


LANGUAGES = {
    "english": _Words(
        {
            "not": "not never cannot neither nor hardly barely "
            + " ".join(f"{verb}n{_APOSTROPHE}t" for verb in _AUXILIARIES.split()),
            "no": "no without",
        },
        "a all an any as at be been especially even ever exactly have more most much overly particularly quite really "
        "so that the too very",
        "again come enough go like ok well",
        "or",
    ),
    "german": _Words(
        {"nicht": "nicht nie niemals kaum weder", "kein": "kein keine keinem keinen keiner keines ohne"},
        "allzu besonders das der die ein eine ganz gerade immer mehr sehr so wirklich zu",
        "genug gern gut wieder",
        "oder",
    ),
    "french": _Words(
        {"pas": "pas jamais guère ni", "sans": "sans aucun aucune"},
        "assez de du été la le les si tout très trop un une vraiment",
        "bien bon",
        "ou",
    ),
    "spanish": _Words(
        {"no": "no nunca jamás ni tampoco", "sin": "sin ningún ninguna"},
        "el era es está estaba fue ha hay la lo me muy nada nos se tan un una",
        "bien buena bueno",
        "o",
    ),
    "italian": _Words(
        {"non": "non mai né", "senza": "senza nessun nessuna"},
        "ci così è era ha il la lo mi molto si sono tanto troppo un una",
        "bene buono",
        "o",
    ),
    "portuguese": _Words(
        {"não": "não nunca jamais nem", "sem": "sem nenhum nenhuma"},
        "a é era está estava foi há me muito nada o se tão um uma",
        "bem boa bom",
        "ou",
    ),
    "dutch": _Words(
        {"niet": "niet nooit nauwelijks", "geen": "geen zonder"},
        "al de echt een erg heel het meer te zo",
        "genoeg goed",
        "of",
    ),
}


def known(languages: tuple[str, ...]) -> list[str]:
    """Those of a corpus's languages whose negations are listed. Text in no detected language counts as English."""
    return [name for name in languages or ("english",) if name in LANGUAGES]


def prefixes(languages: tuple[str, ...]) -> set[str]:
    return {mark for name in known(languages) for mark in LANGUAGES[name].marks}


def joined(text: str, languages: tuple[str, ...], stop_words: frozenset[str]) -> str:
    """With "wasn't very clean or quiet" written as "not not_clean not_quiet". Punctuation ends a negation."""
    for name in known(languages):
        marks, telling = list(LANGUAGES[name].marks), LANGUAGES[name].telling.split()

        def rewritten(match: re.Match[str], marks: list[str] = marks, telling: list[str] = telling) -> str:
            mark = next(mark for mark, found in zip(marks, match.groups(), strict=False) if found)
            words = [word for word in match.groups()[-2:] if word]
            turned = (f"{mark}_{w}" if w.lower() not in stop_words or w.lower() in telling else w for w in words)
            return " ".join([mark, *turned])

        text = _pattern(name).sub(rewritten, text)
    return text


@cache
def _pattern(language: str) -> re.Pattern[str]:
    """Its groups are one for each mark, and then the one or two words."""
    words = LANGUAGES[language]
    marks = "|".join(f"({'|'.join(forms.split())})" for forms in words.marks.values())
    initials = "".join({form[0] for forms in words.marks.values() for form in forms.split()})  # only to save time
    between = rf"(?:(?:{'|'.join(words.between.split())})\s+){{0,3}}"
    word = rf"(?!(?:{'|'.join(' '.join(words.marks.values()).split())})\b)([^\W\d_]{{2,}})(?![\w@'’]|://)"
    scope = rf"\s+{between}{word}(?:\s+{words.also}\s+{between}{word})?"
    return re.compile(rf"\b(?=[{initials}])(?<![/@])(?:{marks})(?![\w@/-])(?:{scope})?", re.IGNORECASE)
