"""Files as bytes and as text, within limits."""

import codecs
import gzip
import io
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
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman", "koi8-r", "cp874"),
    *("cp932", "euc-jis-2004", "gb18030", "big5hkscs", "cp949", *(f"cp{page}" for page in range(1250, 1259))),
)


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
    """chardet's verdict on the first lines that are not plain ASCII. Where it has none, UTF-8, which fails aloud."""
    sample = b""
    with opened_bytes(path) as file:
        while len(sample) <= _BLOCK and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
            if _telling(block):
                sample += b"".join(line for line in block.splitlines(keepends=True) if _telling(line))
    if not sample:
        return "utf-8"
    import chardet

    found = chardet.detect(sample, max_bytes=_BLOCK, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] if found["encoding"] and found["confidence"] > 0.01 else "utf-8"


def _telling(data: bytes) -> bool:
    return not data.isascii() or b"\0" in data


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
