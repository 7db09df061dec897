"""The store's format: one file of arrays that are mapped where they lie.

MAGIC, version (uint32)
each array, little-endian, at a multiple of 64 bytes
a description in JSON, with each array's type, length and CRC-32
the description's length (uint64) and its SHA-256
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

import numpy as np
from scipy import sparse

from ppl_topics.compute.workers import Workers
from ppl_topics.corpus.checks import checked_words
from ppl_topics.corpus.store.counting import Texts, cores
from ppl_topics.corpus.store.mapped import blocks, row_blocks, row_sums, wrapped
from ppl_topics.corpus.store.opening import OpenStore
from ppl_topics.corpus.store.stored import Chosen, Columns, StoredCorpus
from ppl_topics.corpus.text.preprocessor import Preprocessor
from ppl_topics.corpus.vocabulary import Limits
from ppl_topics.errors import InputError

MAGIC, VERSION, SUFFIX = b"\x89ppl-topics store\r\n\0", 2, ".ppc"
_HEAD, _FOOT = struct.Struct(f"<{len(MAGIC)}sI"), struct.Struct("<Q32s")
_ALIGN = 64
_PARTS = ("data", "indices", "indptr")


def is_store(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def write(file: BinaryIO, corpus: StoredCorpus) -> None:
    texts: Any = corpus.texts
    columns: Any = corpus.columns
    limits: Any = corpus._choice
    arrays = {f"counts.{part}": getattr(corpus.counts, part) for part in _PARTS}
    arrays |= {f"tokens.{part}": getattr(corpus._all_counts, part) for part in _PARTS}
    arrays |= {"lengths": corpus.lengths, "unknown": corpus.unknown, "texts": texts.data, "texts.ends": texts.ends}
    arrays |= {"columns": columns.data, "columns.pieces": columns.pieces.ravel()}
    arrays |= {name: rows for name in ("source_rows", "sources") if (rows := getattr(corpus, name)) is not None}
    description = {
        "vocabulary": corpus.vocabulary,
        "tokens": corpus._all_words,
        "columns": columns.names,
        "limits": asdict(limits),
        "preprocessor": corpus.preprocessor.state(),
        "own_phrases": bool(corpus._own_phrases),
        "skipped": corpus.skipped,
        "semicolons": corpus._semicolons,
    }
    write_arrays(file, arrays, description)


def write_arrays(file: BinaryIO, arrays: dict[str, np.ndarray], description: dict[str, Any]) -> None:
    file.write(_HEAD.pack(MAGIC, VERSION))
    listed = []
    for name, array in arrays.items():
        file.write(bytes(-file.tell() % _ALIGN))
        dtype, checksum = array.dtype.newbyteorder("<"), 0
        for block in blocks(array):
            file.write(data := block.astype(dtype, copy=False).data)
            checksum = crc32(data, checksum)
        listed.append([name, dtype.str, len(array), checksum])
    text = json.dumps(description | {"arrays": listed}, default=np.generic.item).encode()
    file.write(text + _FOOT.pack(len(text), hashlib.sha256(text).digest()))


def open_store(path: Path, tokenizer: Any = None) -> StoredCorpus:
    """Every byte is checked, since the kernels that will index these arrays check nothing."""
    try:
        opened = OpenStore(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    try:
        with Workers(cores()) as workers:
            return _corpus(*read_arrays(opened.content, workers), opened, tokenizer, workers)
    except _NewerError as error:
        raise InputError(
            f"{path} was prepared by a newer ppl_topics (format {error}; this one reads up to {VERSION}): upgrade"
        ) from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
        raise InputError(f"{path} is damaged, or is not a corpus store ({error}); prepare it again") from error


class _NewerError(Exception):
    pass


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def read_arrays(content: np.ndarray, workers: Workers) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    magic, version = _HEAD.unpack(content[: _HEAD.size].tobytes())
    _require(magic == MAGIC and version, "it does not begin like one")
    if version > VERSION:
        raise _NewerError(version)
    size, digest = _FOOT.unpack(content[-_FOOT.size :].tobytes())
    end = len(content) - _FOOT.size - size
    _require(end > 0 and hashlib.sha256(content[end : -_FOOT.size].data).digest() == digest, "it is cut or altered")
    description, arrays, place = json.loads(content[end : -_FOOT.size].tobytes()), {}, _HEAD.size
    for name, dtype, length, _ in description["arrays"]:
        _require(dtype in ("|u1", "<i4", "<i8") and length >= 0, f"{name} is of no known type")
        start = place + -place % _ALIGN
        _require(not content[place:start].any(), "it is altered")
        place = start + length * np.dtype(dtype).itemsize
        arrays[name] = content[start:place].view(dtype)
    _require(place == end, "its arrays do not fill it")
    sums = workers.map(lambda name: crc32(arrays[name].data), arrays)
    _require(sums == [entry[3] for entry in description["arrays"]], "a checksum does not match")
    return arrays, description


def _corpus(
    arrays: dict[str, np.ndarray], description: dict[str, Any], opened: OpenStore, tokenizer: Any, workers: Workers
) -> StoredCorpus:
    vocabulary, words, names = checked_words(description["vocabulary"]), description["tokens"], description["columns"]
    _require(_distinct_strings(words) and _distinct_strings(names), "its words are not distinct strings")
    lengths, unknown, size = arrays["lengths"], arrays["unknown"], len(arrays["lengths"])
    _require(lengths.dtype == unknown.dtype == np.int64 and len(unknown) == size, "its lengths do not fit")
    counts, tokens = workers.map(
        lambda part: _matrix(arrays, part[0], part[1], size), [("counts", len(vocabulary)), ("tokens", len(words))]
    )
    done = 0
    for block in row_blocks(counts):
        _require(block.has_canonical_format, "a document's words are out of order")
        _require((row_sums(block) == lengths[done : (done := done + block.shape[0])]).all(), "its lengths do not fit")
    counts.has_canonical_format = True
    _check_ends(arrays["texts.ends"], size, len(arrays["texts"]))
    texts: Any = Texts(arrays["texts"], arrays["texts.ends"])
    columns: Any = Columns(names, arrays["columns"], arrays["columns.pieces"].reshape(-1, 3), size)
    rows, skipped = arrays.get("source_rows"), description.get("skipped", [])  # the first format has neither
    _require((rows is None or len(rows) == size) and _distinct_strings(skipped), "its notes do not fit")
    if (sources := arrays.get("sources")) is not None:  # the columns have a row for each whole document
        _require(
            len(sources) == size and sources[0] == 0 and np.isin(np.diff(sources), (0, 1)).all(),
            "its passages do not fit",
        )
        columns = replace(columns, size=int(sources[-1]) + 1).take(sources)
    preprocessor = Preprocessor.from_state(description["preprocessor"], tokenizer)
    return StoredCorpus(
        tokens,
        words,
        Limits(**description["limits"]),
        preprocessor,
        columns=columns,
        texts=texts,
        _own_phrases=description["own_phrases"],
        skipped=tuple(skipped),
        source_rows=rows,
        sources=sources,
        path=opened.path,
        _opened=opened,
        _semicolons=bool(description.get("semicolons")),
        _ready=Chosen(vocabulary, counts, unknown, lengths),
    )


def _distinct_strings(values: Iterable[Any]) -> bool:
    return isinstance(values, list) and set(map(type, values)) <= {str} and len(set(values)) == len(values)


def _check_ends(ends: np.ndarray, rows: int, entries: int) -> None:
    rising = all((after >= before).all() for before, after in zip(blocks(ends[:-1]), blocks(ends[1:]), strict=True))
    _require(len(ends) == rows + 1 and ends[0] == 0 and ends[-1] == entries and rising, "its rows overlap")


def _matrix(arrays: dict[str, np.ndarray], name: str, width: int, size: int) -> sparse.csr_matrix:
    data, indices, indptr = (arrays[f"{name}.{part}"] for part in _PARTS)
    typed = data.dtype == np.int32 and indices.dtype == indptr.dtype and indices.itemsize > 1
    _require(typed and len(data) == len(indices), "its counts are of the wrong type")
    _check_ends(indptr, size, len(data))
    _require(not len(data) or data.min() > 0, "a count is not positive")
    _require(not len(data) or (indices.min() >= 0 and indices.max() < width), "a word is not in its vocabulary")
    return wrapped(data, indices, indptr, width)
