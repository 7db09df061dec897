"""Files as bytes and as text, within limits."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from ppl_topics.corpus.checks import MAX_CHARACTERS
from ppl_topics.errors import InputError

#: Prose shrinks to a third, and the most repetitive tables to a fiftieth. Below the floor, any ratio is harmless.
MAX_EXPANSION, EXPANSION_FLOOR = 200, 100 * 2**20
_BLOCK = 2**16
_ENCODINGS = (
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman", "cp850", "iso8859-2", "koi8-r", "cp874"),
    *("cp932", "euc-jis-2004", "gb18030", "big5hkscs", "cp949", *(f"cp{page}" for page in range(1250, 1259))),
)
_MISREAD = re.compile("[a-z][À-ÖØ-ÞŠŒŽŸ‡ˆ‰]")  # what a Mac's "café" and "it’s" become


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(EXPANSION_FLOOR, MAX_EXPANSION * packed):
        raise InputError(
            f"{path} expands to more than {MAX_EXPANSION} times its size, which real documents do not; "
            "if you trust it, unpack it or save it as plain CSV first"
        )


class _Unzipped(io.RawIOBase):
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._source = file, path, gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._source.readinto(memoryview(buffer)[:_BLOCK])
        check_expansion(self._path, self._file.tell(), self._source.tell())
        return size


@contextmanager
def opened_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield io.BufferedReader(_Unzipped(file, path), _BLOCK) if path.suffix.lower() == ".gz" else file
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    encoding = encoding or encoding_of(path)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        io.TextIOWrapper(io.BytesIO(), codec)  # some codecs, such as hex, are not for text
    except LookupError as error:
        raise InputError(f"{encoding!r} is not an encoding; try utf-8, cp1252 or utf-16") from error
    try:
        with opened_bytes(path) as file, io.TextIOWrapper(file, codec) as text:
            yield text
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text throughout: it is damaged, or mixes encodings. "
            "Save it again as UTF-8, or give its encoding, such as cp1252"
        ) from error


def encoding_of(path: Path) -> str:
    """UTF-8, unless the first stretch that is not ASCII says otherwise. A close call is refused, not guessed."""
    with opened_bytes(path) as file:
        while (sample := file.read(_BLOCK) + file.readline(_BLOCK)).isascii() and b"\0" not in sample:
            if not sample:
                return "utf-8"
    text = sample.decode("utf-8", "replace")
    faults = text.count("\ufffd") - sample.count("\ufffd".encode())
    # With more good letters than bad it is damaged UTF-8, which any one-byte encoding would read as nonsense.
    if sample.count(0) * 100 < len(sample) and 2 * faults <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    if b"\0" not in sample:
        sample = b"".join(line for line in sample.splitlines(keepends=True) if not line.isascii())
    return _legacy_encoding(sample, path)


def _legacy_encoding(sample: bytes, path: Path) -> str:
    import chardet

    ranked = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False)
    scores = {found["encoding"]: found["confidence"] for found in ranked if found["encoding"]}
    if not scores:
        raise InputError(f"{path} does not hold text; if it does, give its encoding, such as utf-16")
    best, top = next(iter(scores.items()))
    # English with a few accents scores alike in every western encoding, and nearly always comes from Windows.
    if 1.02 * scores.get("cp1252", 0) > top and not _MISREAD.search(sample.decode("cp1252", "replace")):
        return "cp1252"
    for other, score in scores.items():
        close = (1.25 if other == "cp1252" else 1.02) * score > top
        if close and sample.decode(other, "replace") != sample.decode(best, "replace"):
            raise InputError(
                f"{path} is not UTF-8, and could be {best} or {other}; give its encoding (in the Americas and "
                "western Europe, Windows writes cp1252 and old Macs mac-roman), or save it as UTF-8"
            )
    return best


def lines(file: TextIO, path: Path) -> Iterator[str]:
    """A file's lines. One that never ends is refused before it fills the memory."""
    while line := file.readline(MAX_CHARACTERS + 1):
        if len(line) > MAX_CHARACTERS:
            raise InputError(f"{path} has a line of over {MAX_CHARACTERS:,} characters; cut it into shorter documents")
        yield line


def whole_text(path: Path, encoding: str | None) -> str:
    with opened(path, encoding) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} has over {MAX_CHARACTERS:,} characters; cut it into shorter documents")
    return text
