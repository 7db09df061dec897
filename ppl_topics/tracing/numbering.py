"""Programs that read the documents' own numbers, as in `with batch.plate() as i: loc[i]`.

What they look up by number exists for the training documents only, so other documents have to be told from those.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch


class _Watch(torch.overrides.TorchFunctionMode):
    def __init__(self, index: torch.Tensor) -> None:
        super().__init__()
        self._index, self.read = index, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if not isinstance(result, int | torch.Size | torch.device | torch.dtype):  # which tell nothing of the numbers
            self.read |= any(leaf is self._index for leaf in tree_leaves((args, kwargs)))
        return result


@contextmanager
def watching_numbers(batch: Batch) -> Iterator[_Watch]:
    """Afterwards its `read` says whether anything was computed from `batch.index`."""
    with _Watch(batch.index) as watch:
        yield watch


class Register:
    """Finds the training documents' numbers by their words and covariates. Only `checksum`, which is of the whole
    corpus, is saved: a digest of one short document would give its words away."""

    def __init__(self, checksum: str = "") -> None:
        self.checksum = checksum
        self._numbers: dict[bytes, int] = {}

    def enter(self, corpus: Corpus) -> None:
        digests = _digests(corpus)
        self.checksum, self._numbers = _checksum(digests), {digest: row for row, digest in enumerate(digests)}

    def numbers(self, corpus: Corpus) -> np.ndarray | None:
        """None unless all are training documents. Outside the whole corpus, the last of a document's copies serves."""
        digests = _digests(corpus)
        if _checksum(digests) == self.checksum:
            return np.arange(len(corpus))
        known = all(digest in self._numbers for digest in digests)
        return np.array([self._numbers[digest] for digest in digests]) if known else None


def _digests(corpus: Corpus) -> list[bytes]:
    counts, covariates = corpus.counts, np.empty((len(corpus), 0)) if corpus.covariates is None else corpus.covariates
    rows = (
        np.concatenate([counts.indices[start:stop], counts.data[start:stop], row], dtype=np.float64)
        for (start, stop), row in zip(pairwise(counts.indptr), covariates, strict=True)
    )
    return [blake2b(row.tobytes(), digest_size=12).digest() for row in rows]


def _checksum(digests: list[bytes]) -> str:
    return blake2b(b"".join(digests), digest_size=16).hexdigest()
