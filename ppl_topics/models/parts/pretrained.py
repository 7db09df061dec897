"""Pretrained word vectors, matched to a vocabulary by word."""

import os
import re
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics.corpus.files.streams import opened
from ppl_topics.errors import InputError


def word_vectors(source: Any, vocabulary: list[str]) -> np.ndarray:
    """(V, D) float32, with NaN rows for missing words, from an array in vocabulary order, a mapping from words (such
    as gensim's KeyedVectors), or a GloVe or word2vec text file."""
    if isinstance(source, str | os.PathLike):
        source = _read(Path(source).expanduser(), set(vocabulary))
    try:
        if hasattr(source, "keys") or hasattr(source, "key_to_index"):
            found = {i: np.asarray(source[word], np.float32) for i, word in enumerate(vocabulary) if word in source}
            if not found:
                raise InputError("the word embeddings share no word with the corpus")
            vectors = np.full((len(vocabulary), len(next(iter(found.values())))), np.nan, np.float32)
            vectors[list(found)] = list(found.values())
        else:
            vectors = np.array(source, np.float32)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"word embeddings must be vectors of numbers, all of one length: {error}") from error
    if vectors.ndim != 2 or len(vectors) != len(vocabulary) or not vectors.size:
        raise InputError(f"word embeddings must have shape ({len(vocabulary)}, dimension), not {vectors.shape}")
    if np.isinf(vectors).any() or not np.nan_to_num(vectors).any():
        raise InputError("word embeddings must be finite, and not all zero")
    return vectors


def _read(path: Path, wanted: set[str]) -> dict[str, list[str]]:
    """A vector is a line's last D fields, since a token may hold spaces, as "at name@domain.com" does in glove.840B."""
    with opened(path) as file:
        start = [line for line in islice(file, 100) if line.strip()]
        if start and re.fullmatch(r"\d+ \d+\s*", start[0]):  # word2vec's sizes
            del start[0]
        size = min((line.rstrip().count(" ") for line in start), default=0)
        if not size:
            raise InputError(f"{path} must hold a word and its numbers on each line, with spaces between them")
        beginnings = {word.partition(" ")[0] for word in wanted}
        vectors: dict[str, list[str]] = {}
        for line in chain(start, file):
            if line.partition(" ")[0] in beginnings:
                word, *numbers = line.rstrip().rsplit(" ", size)
                if word in wanted:
                    vectors.setdefault(word, numbers)
    return vectors
