"""What a fit knows of single documents, in a form that only those documents can open.

A document's topic counts beside the topics' word counts say much about its words. Yet diagnostics and updates need
them, and are given the documents anyway. So a saved fit enciphers them under a key that it does not hold: the SHA-256
of the training counts. The stream is SHAKE-256 of the key and a tag, and the tag is the content's HMAC, so no stream
is used for two contents and a wrong key is noticed.
"""

import hashlib
import hmac
import json
from typing import Any

import numpy as np
import safetensors.numpy
from scipy import sparse

from ppl_topics.results import storage

_TAG = 32  # bytes
_CHUNK = 2**22  # entries; a store's counts need not fit in memory


def key_of(counts: sparse.csr_matrix) -> bytes:
    """Of every count, in order. It is part of the saved format."""
    digest = hashlib.sha256(b"ppl-topics documents")
    for part, kind in ((counts.indptr, "<i8"), (counts.indices, "<i4"), (counts.data, "<i4")):
        for first in range(0, len(part), _CHUNK):
            digest.update(np.ascontiguousarray(part[first : first + _CHUNK], kind).data)
    return digest.digest()


def seal(content: dict[str, Any], key: bytes) -> np.ndarray:
    """Arrays and plain data as bytes."""
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(storage.pack(content, arrays)).encode()
    plain = safetensors.numpy.save(arrays | {"content": np.frombuffer(description, np.uint8)})
    tag = hmac.digest(key, plain, "sha256")
    return np.concatenate([np.frombuffer(tag, np.uint8), _crossed(np.frombuffer(plain, np.uint8), key, tag)])


def unseal(sealed: np.ndarray, key: bytes) -> dict[str, Any] | None:
    """None if the key is not the one."""
    tag = sealed[:_TAG].tobytes()
    plain = _crossed(sealed[_TAG:], key, tag).tobytes()
    if not hmac.compare_digest(tag, hmac.digest(key, plain, "sha256")):
        return None
    arrays = safetensors.numpy.load(plain)
    return dict(storage.unpack(json.loads(arrays["content"].tobytes()), arrays))


def _crossed(data: np.ndarray, key: bytes, tag: bytes) -> np.ndarray:
    return data ^ np.frombuffer(hashlib.shake_256(key + tag).digest(len(data)), np.uint8)
