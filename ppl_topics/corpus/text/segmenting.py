"""Word breaks in the scripts that are written without spaces, from ICU's dictionaries."""

import re
from collections.abc import Iterable, Mapping

from ppl_topics.errors import InputError

HAN = "\u3005\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA = "\u3041-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_SOUTHEAST = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
UNSPACED = HAN + _KANA + _SOUTHEAST
_RUN = re.compile(f"([{UNSPACED}]+)")
# Each kind of script, and a mean length of words that no segmented text reaches.
_SCRIPTS = (
    (re.compile(f"[{HAN}{_KANA}]"), 3.2, "Chinese or Japanese"),
    (re.compile(f"[{_SOUTHEAST}]"), 10, "Thai, Lao, Khmer or Burmese"),
)


def segmented(text: str) -> str:
    """With spaces between the words. A text that has them already keeps its own, which may be a better tool's."""
    parts = _RUN.split(text)
    if not (runs := parts[1::2]):
        return text
    if max(map(len, runs)) <= 3 and 10 * sum(map(len, runs)) < len(text):
        return text  # a few strays in another script, which are often a wrongly decoded sign: "don鈥檛"
    spaced = sum(gap.isspace() for gap in parts[2:-1:2])
    longest = 5.5 if _SCRIPTS[1][0].match(runs[0]) else 2.5
    if 2 * spaced < len(runs) or sum(map(len, runs)) > longest * len(runs):
        from icu4py.breakers import WordBreaker

        parts[1::2] = " ".join(WordBreaker("\n".join(runs), "und")).split("\n")
    return " ".join(parts)


def pieces_of(text: str) -> list[str]:
    """A text without spaces, cut where its words break."""
    return segmented(text).split() if _RUN.search(text) else [text]


def refuse_unsegmented(totals: Mapping[str, int]) -> None:
    """For a model whose words were found by another tool: such text would give a token for each clause."""
    foreign = [(word, times) for word, times in totals.items() if not word.isascii()]
    characters = sum(len(word) * times for word, times in totals.items()) if foreign else 0
    for script, longest, languages in _SCRIPTS:
        found = [(len(word) * times, times) for word, times in foreign if script.search(word)]
        length, tokens = sum(pair[0] for pair in found), sum(pair[1] for pair in found)
        if length > 0.3 * characters and length > longest * tokens:
            raise InputError(
                f"the text looks like {languages} with no spaces between its words, and the model was trained on "
                "words that were already apart. Put spaces between them in the same way, or give lists of tokens"
            )


def is_unspaced(words: Iterable[str]) -> bool:
    """Whether most of these words are of a script that is written without spaces."""
    flags = [bool(_RUN.search(word)) for word in words]
    return 2 * sum(flags) > len(flags)
