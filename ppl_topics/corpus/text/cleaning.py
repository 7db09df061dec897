"""What is done to a whole text before it is cut into tokens: markup, links and words broken at line ends.

Each pattern that runs over every text begins with a literal, which `re` finds many times faster than a class.
"""

import html
import re
import string
from functools import cache

from ppl_topics.corpus.text.segmenting import UNSPACED

_TAGS = "a|b|blockquote|br|div|em|font|h[1-6]|hr|i|img|li|ol|p|span|strong|table|td|th|tr|u|ul"
_ATTRIBUTE = r"""\s+[\w-]+=(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+)"""
_TAG = re.compile(rf"</?(?:{_TAGS})(?:{_ATTRIBUTE})*\s*/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,8};")

_REST = rf"""[^\s<>"—“”\u3000-\u303f\uff00-\uffef{UNSPACED}]*"""
_DOMAINS = "com|org|net|edu|gov|mil|int|info|biz|app|dev|news|COM|ORG|NET|EDU|GOV|(?!js)[a-z]{2}"
_WEB = re.compile(rf"https?:(?://|\\/|/?…){_REST}")
_PATH_HINT = re.compile(r"/(?:(?<=:/)|(?<=\.\w\w/)|(?<=\.\w{3}/)|(?<=\.\w{4}/)|(?<=[.:]\d{5}/)|(?<=:\d{4}/))")
_PATH = re.compile(
    r"(?<![A-Za-z0-9])(?:[A-Za-z]{2,12}:/|(?i:doi:)?10\.\d{4,5}|(?i:www\.)[\w.-]{1,200}"
    rf"|(?:[A-Za-z0-9_-]{{1,63}}+\.){{1,5}}(?:{_DOMAINS})(?::\d+)?)/{_REST}"
)
#: An e-mail address, or a web address without a slash. Neither has a character that ends one of `Splitter`'s chunks.
BARE_ADDRESS = re.compile(r"(?<!\w)(?:\w[\w.+'-]{0,63}+@[\w-]++|(?i:www)\d?)(?:\.[\w-]++)+")

_LINE_END = r"[ \t]*(?:\r\n?|[\n\f\u2028])\s*"
# Text pasted from a PDF has a space where the line ended. Only an ending that is no word tells that from a dash.
_ENDINGS = "ment|mation|[ast]?tion|sion|ture|ing|it(?:y|ie)|ness|[ae]nce|ous|t?ive|i?cal|ly"
_BREAK = re.compile(rf"-(?=\s)(?<=[^\s-]-)(?:{_LINE_END}(?=(\w+))|(?<=[a-z]{{2}}-) (?=(?:{_ENDINGS})s?\b))")
_SOFT_BREAK = re.compile(r"\xad-?\s*")
_OTHER_HYPHEN = re.compile(rf"[\u2010\u2011¬](?={_LINE_END})")
_PUNCTUATION = str.maketrans(dict.fromkeys(set(string.punctuation) - {"-"}, " "))
_HEAD = re.compile(r"[\w-]*")
_OWN_HYPHEN = {"and", "und", "oder", "self", "well"}  # "pre- and post-war", "self-made"


def without_markup(text: str) -> str:
    text = _TAG.sub(" ", text) if "<" in text else text
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text) if "&" in text else text


def without_links(text: str) -> str:
    """Without the links that have a slash, and the marks before a retweet's handle and an e-mail address."""
    if "/" in text or "…" in text:
        text = _WEB.sub(" ", text)
        if _PATH_HINT.search(text):
            text = " ".join(_PATH.sub(" ", piece) if "/" in piece else piece for piece in text.split(" "))
    if "@" in text:
        text = f" {text}".replace(" RT @", " @").replace("mailto:", " ")
    return text


def has_link(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_WEB, _PATH, BARE_ADDRESS))


def unbroken(text: str) -> str:
    """With the words joined that a hyphen breaks at the end of a line, unless the hyphen is their own."""
    if not text.isascii() and any(hyphen in text for hyphen in "\xad\u2010\u2011¬"):
        text = _OTHER_HYPHEN.sub("-", _SOFT_BREAK.sub("", text))
    return _mended(text) if "-" in text and _BREAK.search(text) else text


def _mended(text: str) -> str:
    @cache
    def words() -> set[str]:
        return set(_BREAK.sub("0", text).lower().translate(_PUNCTUATION).split())

    def joint(match: re.Match[str]) -> str:
        if (tail := match[1]) is None:
            return ""
        head = _HEAD.findall(text[max(match.start() - 40, 0) : match.start()][::-1])[0][::-1]
        if "-" in head or head[-1:].isdigit() or tail[0].isdigit() or (tail[0].isupper() and not head.isupper()):
            return "-"
        head, tail = head.lower(), tail.lower()
        if head + tail in words():
            return ""
        return "-" if {head, tail} & _OWN_HYPHEN or {head, tail} <= words() or f"{head}-{tail}" in words() else ""

    return _BREAK.sub(joint, text)
