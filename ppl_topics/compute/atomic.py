"""Atomic writes: a draft beside the file, which then takes its place."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zlib import crc32


def beside(path: Path, ending: str) -> Path:
    """A hidden name that belongs to `path`, and is short however long that is."""
    return path.parent / f".{crc32(os.fsencode(path.name)):08x}-{ending}"


def _draft(path: Path, tag: str) -> Path:
    return beside(path, f"{tag}.part")


def clear_drafts(path: Path) -> None:
    """Remove what a killed process left of its writes to `path`. Raises OSError if none could be made now."""
    path = path.resolve()
    _draft(path, secrets.token_hex(8)).touch()
    for draft in path.parent.glob(_draft(path, "*").name):
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path = path.resolve()  # write through a symbolic link, not over it
    draft = _draft(path, secrets.token_hex(8))
    try:
        with open(draft, "xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
