"""Documents' embeddings: arrays that users bring, and sentence-transformers models that make them from text."""

import os
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, Self

import numpy as np

from ppl_topics.corpus.checks import is_missing
from ppl_topics.errors import InputError

SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_REMEMBERED = 100_000  # texts an encoder, so that a search over settings embeds each of them once
_SHOWN = 1000  # texts, from which on a terminal shows progress


def checked_embeddings(values: Any, size: int) -> np.ndarray:
    """A private (D, width) float32 copy, of an array or a .npy file. A row of NaN becomes zeros, which mean none."""
    try:
        if isinstance(values, str | os.PathLike):
            values = np.load(Path(values).expanduser(), allow_pickle=False)
        elif hasattr(values, "detach"):
            values = values.detach().cpu().float().numpy()
        with np.errstate(over="ignore"):
            rows = np.array(values.tolist() if getattr(values, "dtype", None) == np.object_ else values, np.float32)
    except (EOFError, OSError, TypeError, ValueError) as error:
        raise InputError(f"embeddings must be a table of numbers, or a .npy file of one: {error}") from error
    if rows.ndim != 2 or len(rows) != size or rows.shape[1] < 2:
        raise InputError(
            f"embeddings need a row of numbers for each of {size:,} documents, and have shape {rows.shape}"
        )
    rows[np.isnan(rows).all(1)] = 0
    if not np.isfinite(rows).all():
        raise InputError(f"the embedding of document {np.argwhere(~np.isfinite(rows))[0, 0]} is not finite")
    return rows


def from_cells(cells: Iterable[Any], column: str) -> np.ndarray:
    """From a column of vectors, or of such text as "[0.1, 0.2]" and "[0.1 0.2]", which pandas writes to CSV files."""
    rows = [cell.strip("[]() \n").replace(",", " ").split() if isinstance(cell, str) else cell for cell in cells]
    rows = [() if is_missing(row) else row for row in rows]
    none = [0] * max(map(np.size, rows), default=2)
    try:
        return checked_embeddings([row if np.size(row) else none for row in rows] or np.empty((0, 2)), len(rows))
    except InputError as error:
        raise InputError(f"the column {column!r} must hold vectors of one length: {error}") from error


class SentenceEncoder(str):
    """A sentence-transformers model, opened when it is first needed. No code that comes with a model is ever run.
    It is also its own name, which is all that a saved fit keeps of it.

    Only one that the user `asked` for may be downloaded or read from a folder. A name that came from a saved fit must
    be in this machine's cache of the hub already.
    """

    asked: bool
    model: Any  # if the user gave the object itself
    _seen: dict[bytes, np.ndarray]

    def __new__(cls, name: str, asked: bool = True, model: Any = None) -> Self:
        encoder = super().__new__(cls, name)
        encoder.asked, encoder.model, encoder._seen = asked, model, {}
        return encoder

    @classmethod
    def of(cls, given: Any) -> "SentenceEncoder":
        """From a name on the hub, a folder, or a `SentenceTransformer`."""
        if isinstance(given, SentenceEncoder):
            return given
        if isinstance(given, str | os.PathLike) and (name := os.path.expanduser(given).strip()):
            return cls(os.path.abspath(name) if os.path.isdir(name) else name)
        if isinstance(given, str) or not hasattr(given, "encode"):
            raise InputError(
                f"encoder must be a sentence-transformers model, or its name or folder, not {given!r:.40}; "
                "an array goes to corpus.with_data(embeddings=array)"
            )
        return cls(getattr(getattr(given, "tokenizer", None), "name_or_path", "") or type(given).__name__, model=given)

    def is_like(self, other: "SentenceEncoder") -> bool:
        return self == other and self.model is other.model

    def __call__(self, texts: Iterable[str]) -> np.ndarray:
        """(D, width), with zeros for a blank text. The model reads only as much of a long text as it has room for."""
        model, seen = self._opened() if self.model is None else (self.model, self._seen)
        encoded = [text.encode(errors="replace").strip() for text in texts]
        keys = [blake2b(text, digest_size=16).digest() for text in encoded]
        found = {key: seen[key] for key in keys if key in seen}
        if new := {key: text.decode() for key, text in zip(keys, encoded, strict=True) if key not in found}:
            rows = model.encode(list(new.values()), show_progress_bar=len(new) >= _SHOWN and os.isatty(2))
            rows = checked_embeddings(rows, len(new)) * np.array([bool(text) for text in new.values()])[:, None]
            found |= zip(new, rows, strict=True)
            seen |= found
            if len(seen) > _REMEMBERED:
                seen.clear()
        return np.array([found[key] for key in keys])

    def _opened(self) -> tuple[Any, dict[bytes, np.ndarray]]:
        name = str(self)
        asking = f"name it: pt.load(path, encoder={name!r}), or --encoder on the command line"
        if not self.asked and os.path.exists(name):
            raise InputError(f"the fit's encoder is the folder {name}. To have it read, {asking}")
        try:
            return _opened(name, self.asked)
        except ImportError as error:
            raise InputError(f"an encoder needs an extra: pip install 'ppl-topics[embeddings]' ({error})") from error
        except (OSError, ValueError) as error:
            if not self.asked:
                raise InputError(f"the fit's encoder is not on this machine. To have it fetched, {asking}") from error
            raise InputError(f"the encoder {name} cannot be opened: {' '.join(str(error).split())}") from error

    def __deepcopy__(self, _: Any) -> Self:
        """Engines copy their model, and its encoder never changes."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must not hold the embeddings of documents."""
        return vars(self) | {"_seen": {}}


@lru_cache(maxsize=2)
def _opened(name: str, download: bool) -> tuple[Any, dict[bytes, np.ndarray]]:
    """The model, and a place for the embeddings that it makes."""
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, trust_remote_code=False, local_files_only=not download), {}
