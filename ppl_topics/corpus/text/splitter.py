"""The built-in tokeniser.

Saved models name the rules that they were trained with (`Preprocessor.rules`), so a change in what this file, or one
that it calls, makes of a text needs a new number there, with the old rules kept.
"""

import re
import string
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from ppl_topics.corpus.text.cleaning import BARE_ADDRESS, unbroken, without_links, without_markup
from ppl_topics.corpus.text.segmenting import segmented

SIGNS = "-.'+#@&_·"  # these can be part of a term
_PART, _LETTER = rf"[^ {re.escape(SIGNS)}]", r"[^\W\d_]"
_TOKEN = re.compile(
    rf"""{_PART}++(?![^ ])
      | (?<!{_PART})@(?:{_PART}|_)+                                        # @some_reader
      | (?:{_LETTER}|[Pp]h)(?:\.{_LETTER}(?!{_PART}))+\.?                   # U.S.
      | (?:{_PART}++\.){{1,3}}(?:(?:com|org|net|edu|gov)(?:\.[a-z]{{2}})?|(?:co|ac)\.[a-z]{{2}})(?!{_PART})
      | {_LETTER}{{1,2}}&{_LETTER}{{1,2}}(?!{_PART})                        # R&D
      | {_LETTER}\#(?!{_PART})                                              # C#
      | (?:(?<!-){_LETTER}(?:-(?={_LETTER}{{2}})|\.(?=\d)))?                # X-ray, H.264
        {_PART}+
        (?:
          (?: ' | _+ | (?<=l)·(?=l)                                         # O'Brien, snake_case, col·legi
            | (?<={_LETTER})-(?=\d) | (?<=\d)-(?={_LETTER}{{1,2}}(?!{_PART}))  # IL-6, 5-HT
            | (?<=\d)\.(?=\d)                                               # 3.5mm
          ){_PART}+
        )*
        (?:\+\+(?!\+)|\+(?!\+|{_PART}))?                                    # C++, CD4+
    """,
    re.VERBOSE,
)
_PLAIN = re.compile(r"[a-z]{2,}+(?:-[a-z]++)*+(?:'s)?")  # most chunks with a sign, and quicker to cut
# Two more short cuts: the UTF-8 bytes that begin no Hebrew or Asian letter, and letters that have one spelling.
_WESTERN = bytes([*range(0xD7), 0xE2])
_SPELLED = re.compile("[a-zA-ZÀ-ÖØ-öø-ÿа-яА-Я]+")
# The short words that English and Catalan hang on a word's end, and French, Italian and Catalan on its start.
_ELIDED = (
    "[cdjlmnstv]|(?:jus|lors|puis|quoi|quel|pres)?qu|(?:[dn]e|[cn]o|da|su|a|que)ll|un|gl|quest|anch|com|cos|senz|tutt"
)
_CLITIC = re.compile(
    rf"(?<=[^ '])'(?:s|re|ve|ll|d|m|n|l|ls|ns|hi|ho)(?!{_PART})|(?<!{_PART})(?:{_ELIDED})'(?={_PART})", re.IGNORECASE
)
_STRESS = re.compile("(?<=[\u0400-\u04ff])[\u0300\u0301]")
_HEBREW_QUOTE = re.compile('["״](?<=[א-ת].)(?=[א-ת](?![א-ת]))')  # inside an acronym
# In capitals among small letters these are names, which would otherwise go with the pronouns.
_CAPITALS = {
    name: re.compile(rf"{name}(?<![\w-]{name})(?<![A-Z] {name})(?!\w|['’][A-Z]| [A-Z]{{2}})")
    for name in ("US", "WHO", "IT")
}
_TURKISH_LETTER = re.compile("[ığşİĞŞ]")
_TURKISH_SUFFIX = re.compile(rf"['’ʼ](?<=[\w.].){_LETTER}+")
_GREEK = str.maketrans("άέήίόύώϊϋΐΰΆΈΉΊΌΎΏ", "αεηιουωιυιυΑΕΗΙΟΥΩ")
_SAME = {"’": "'", "ʼ": "'", "׳": "'", "\u2010": "-", "\u2011": "-", "ё": "е", "Ё": "Е", "أ": "ا", "إ": "ا", "ٱ": "ا"}
# Letters that have two forms in a language, and are different letters in another.
_VARIANTS = {
    "persian": str.maketrans("يىك", "ییک"),
    "urdu": str.maketrans("يىك", "ییک"),
    "romanian": str.maketrans("şţŞŢ", "șțȘȚ"),
}


class Memo(dict[Any, Any]):
    """A table of a function's values, which fills itself as it is used, and starts again when it is large."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> Any:
        if len(self) > 500_000:
            self.clear()
        self[key] = value = self._function(key)
        return value


def _kept(code: int) -> str:
    """What a character counts as: itself, another, a space or nothing."""
    character = chr(code)
    category = unicodedata.category(character)
    optional = category == "Mn" and (0x591 <= code <= 0x6FF or 0x8D3 <= code <= 0x8FF)  # Hebrew and Arabic vowels
    if optional or character in "\u0640\xad\ufe0e\ufe0f\u2060":
        return ""
    if character in _SAME:
        return _SAME[character]
    # Persian and Indic words hold zero-width joiners.
    if category[0] in "LMN" or character in "\u200c\u200d" or unicodedata.normalize("NFKC", character) in tuple(SIGNS):
        return character
    return " "


_KEPT = Memo(_kept)


def spelled(text: str, lowercase: bool = True, accents: bool = False) -> str:
    """One spelling for what is written in several ways, with a space for whatever cannot be part of a word."""
    # Separate first: NFKC would otherwise glue the letters of signs such as ™ onto a word.
    text = unicodedata.normalize("NFKC", text.translate(_KEPT)).replace("\u0e4d\u0e32", "\u0e33")
    text = text.replace("İ", "I").lower() if lowercase else text  # "İ".lower() gains a stray combining dot
    text = _STRESS.sub("", text.translate(_KEPT))
    return text if accents else text.translate(_GREEK)


def spelling_of(languages: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the rules for a language that these languages call for."""
    if "turkish" in languages:
        return ("turkish",) if len(languages) == 1 else ("some turkish",)
    return tuple(name for name in languages if name in _VARIANTS and (name == "romanian" or "arabic" not in languages))


@dataclass(frozen=True)
class Splitter:
    """Cuts a text into chunks, which is quick, and a chunk into tokens, which is done once for each distinct chunk."""

    lowercase: bool = True
    spelling: tuple[str, ...] = ()
    accents: bool = False  # whether Greek keeps them. Its capitals have none, but a dictionary needs them.

    @cached_property
    def _bytes(self) -> bytes:
        spaces = bytes(code for code in range(128) if not chr(code).isalnum() and chr(code) not in SIGNS)
        table = bytes.maketrans(spaces, b" " * len(spaces))
        return table.lower() if self.lowercase else table

    def spaced(self, text: str) -> bytes:
        """The text in UTF-8, with spaces between its chunks."""
        text = without_links(unbroken(without_markup(text)))
        if not text.isascii() and text.encode(errors="replace").translate(None, _WESTERN):
            text = segmented(_HEBREW_QUOTE.sub("", text))
        for name, pattern in _CAPITALS.items():
            if self.lowercase and name in text and not text.isupper():
                text = pattern.sub(".".join(name), text)
        return self.local(text).encode(errors="replace").translate(self._bytes)

    def local(self, text: str) -> str:
        for name in self.spelling:
            if name in _VARIANTS:
                text = text.translate(_VARIANTS[name])
            elif name == "turkish" or _TURKISH_LETTER.search(text):
                text = _TURKISH_SUFFIX.sub("", unicodedata.normalize("NFC", text))
                text = text.replace("I", "ı") if self.lowercase else text
        return text

    def tokens(self, chunk: str) -> list[str]:
        if not (text := chunk.strip(".-'")).isascii():
            if _SPELLED.fullmatch(text):
                return [text.lower() if self.lowercase else text]
            text = spelled(text, self.lowercase, self.accents)
        elif text.isalnum():
            return [text]
        elif _PLAIN.fullmatch(text):
            return text.removesuffix("'s").split("-")
        if "." in text and ("@" in text or "www" in text.lower()):
            text = BARE_ADDRESS.sub(" ", text)
        tokens = _TOKEN.findall(_CLITIC.sub(" ", text) if "'" in text else text)
        return [token + "." * _is_initials(token) for token in tokens] if "." in text else tokens

    @cached_property
    def _tokens(self) -> Memo:
        return Memo(lambda chunk: self.tokens(chunk.decode()))

    def split(self, text: str) -> list[str]:
        return list(chain.from_iterable(map(self._tokens.__getitem__, self.spaced(text).split())))


def _is_initials(token: str) -> bool:
    return token[-2:-1] == "." and token[-1] not in string.digits
