"""A running fit's state on disk, what tells its fit from any other, and the checks of what is read back."""

import inspect
import os
import re
import sys
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from ppl_topics.compute.atomic import clear_drafts
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, positive
from ppl_topics.inference.runtime.own_code import own_code
from ppl_topics.models import TopicModel
from ppl_topics.results import storage

FORMAT = storage.Format("ppl-topics checkpoint", 1, "checkpoint")
_CHUNK = 2**22  # entries


@dataclass(frozen=True)
class Checkpoint:
    """Where a fit keeps its state, so that the same call can go on from there.

    Args:
        path: The file.
        every: Seconds between writes. By default 20, or as many more as keep the writing to 2% of the time.
        keep: Leave the file when the fit has finished, for a caller who removes it once the result is saved.
        overwrite: Start afresh if the file is the checkpoint of another fit, which is otherwise refused.

    Examples:
        >>> checkpoint = pt.inference.Checkpoint("lda.checkpoint", every=600)
        >>> pt.fit("lda", test, pt.inference.Gibbs(20), num_topics=3, checkpoint=checkpoint).run.interrupted
        False
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    every: float | None = None
    keep: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise InputError(f"checkpoint must be the path of a file, not {self.path!r}")
        if self.every not in (None, 0):
            positive("every", self.every)

    @property
    def file(self) -> Path:
        return Path(self.path).expanduser().absolute()

    def interval(self, writing: float) -> float:
        return max(20, 50 * writing) if self.every is None else self.every

    def open(self) -> dict[str, Any] | None:
        """What the file holds, if it is there. A path that cannot be written is refused now, and not after hours."""
        content = storage.read(self.file, FORMAT) if self.file.exists() else None
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            clear_drafts(self.file)
        except OSError as error:
            raise InputError(f"the checkpoint {self.file} cannot be written: {error.strerror}") from error
        return content

    def write(self, content: dict[str, Any]) -> None:
        storage.write(self.file, content, FORMAT)


def identity(model: TopicModel, corpus: Corpus, *parts: Any) -> dict[str, Any]:
    """Digests, under the names by which a refusal calls them. `parts` may hold more of the user's code."""
    counts, arguments = corpus.counts, inspect.signature(type(model).__init__).parameters.values()
    settings = {each.name: each.default for each in arguments if each.default is not each.empty} | model.settings()
    settings |= {name: getattr(model, name) for name in model.implied}
    for name in model.unmarked:
        settings.pop(name, None)
    whole_numbers = (
        part[first : first + _CHUNK].astype(np.int64)
        for part in (counts.indptr, counts.indices, counts.data)
        for first in range(0, len(part), _CHUNK)
    )
    marks = {
        "the documents": digest([len(corpus), [digest(part) for part in whole_numbers]]),
        "the vocabulary": digest(corpus.vocabulary),
        "the labels": digest(corpus.labels),
        "the covariates": digest(corpus.covariates),
        "the model": type(model).__name__,
    } | {f"the model's {name}": _brief(value) for name, value in settings.items()}
    # Each release of Python compiles to instructions of its own, so they are compared only within one.
    code = own_code(model, *settings.values(), *parts)
    return marks | ({f"your own code (Python 3.{sys.version_info.minor})": _brief(code)} if code else {})


def _brief(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, int | float) else {"digest": digest(value)}


def digest(value: Any) -> int:
    """Of plain data and arrays. Anything else counts by its repr, without the addresses in that."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data, digest(value.shape))
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        text = repr([item if type(item) in (str, int, float) else digest(item) for item in value])
    else:
        text = value if isinstance(value, str) else re.sub(r" at 0x\w+", "", repr(value))
    return crc32(text.encode(errors="backslashreplace"))


def first_difference(saved: dict[str, Any], present: dict[str, Any]) -> str | None:
    """A setting that only one of them has, as after an upgrade, is none."""
    for name, value in present.items():
        if name in saved and saved[name] != value:
            opaque = isinstance(value, dict) or isinstance(saved[name], dict) or name in _DIGESTS
            return f"{name} changed" if opaque else f"{name} changed from {saved[name]!r} to {value!r}"
    return None


_DIGESTS = "the documents", "the vocabulary", "the labels", "the covariates", "the earlier fit"


def like(saved: Any, example: Any, least: float = -1e100, most: float = 1e100) -> Any:
    """`saved`, if it has the type and shape of `example` and lies within these bounds. Compiled kernels index without
    checks, and a checksum shows only that a file was not damaged by chance."""
    values, example = np.asarray(saved), np.asarray(example)
    same_type = values.dtype == example.dtype or (not values.ndim and np.can_cast(values.dtype, example.dtype))
    if not same_type or values.shape != example.shape:
        raise ValueError(f"it has {values.dtype} {values.shape} in place of {example.dtype} {example.shape}")
    if values.size and not least <= values.min().item() <= values.max().item() <= most:
        raise ValueError("some of its values are out of range")
    return saved


def concentration(saved: Any, example: Any) -> Any:
    return like(saved, np.asarray(example, np.float64), 1e-300, 1e30)
