"""Streaming text into a store. Memory holds a few blocks of text and the distinct words, but no row of the corpus."""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics.compute.atomic import clear_drafts, replacing
from ppl_topics.corpus.checks import checked_texts
from ppl_topics.corpus.files.request import Request, batched
from ppl_topics.corpus.files.sources import Source
from ppl_topics.corpus.reading import counts_format, file_source
from ppl_topics.corpus.store import store_file
from ppl_topics.corpus.store.counting import Texts, TextSpool, cores, count_blocks
from ppl_topics.corpus.store.mapped import Spool
from ppl_topics.corpus.store.stored import Columns, StoredCorpus
from ppl_topics.corpus.text.preprocessor import Counted, Preprocessor
from ppl_topics.corpus.text.recipe import Recipe
from ppl_topics.corpus.vocabulary import DEFAULT_WORDS, Limits
from ppl_topics.errors import InputError, whole

_PAUSE = 5  # seconds between lines of progress


def prepare(
    documents: Any, out: Path, text: str | None, threads: int | None, progress: bool, options: dict[str, Any]
) -> StoredCorpus:
    threads, source = cores() if threads is None else whole("threads", threads), _source(documents, text, options)
    given, size = options.pop("preprocessor", None), options.pop("passages", None)
    size = None if size is None else whole("passages", size)
    limits = Limits(options.pop("min_df", None), options.pop("max_df", None), options.pop("max_words", DEFAULT_WORDS))
    if foreign := options.keys() - {option.name for option in fields(Recipe)}:
        raise InputError(f"{min(foreign)} is no option of a store; labels and covariates are named when it is read")
    if out.exists() and not store_file.is_store(out):
        raise InputError(f"{out} exists and is not a store, so it is left alone; choose another name")
    out.parent.mkdir(parents=True, exist_ok=True)
    clear_drafts(out)
    intake = _Intake(source, out.parent)

    def counter(preprocessor: Preprocessor) -> Counted:
        blocks = intake.blocks()
        return count_blocks(_reported(blocks) if progress else blocks, preprocessor, threads, out.parent)

    recipe = Recipe(**options)
    if given is None:
        counted, made = recipe.count(counter, lambda: intake.texts)
        made = made.recording(**vars(limits))
        made = replace(made, text_column=source.column if isinstance(source.name, Path) else None)
    else:
        counted = counter(made := given.with_tokenizer(recipe.tokenizer))
    corpus = StoredCorpus(
        *counted,
        limits,
        made,
        columns=intake.columns(),
        texts=intake.texts,
        _own_phrases=recipe.phrases and not given,
        skipped=tuple(source.request.notes),
        source_rows=intake.rows(),
        path=out,
        _semicolons=source.request.semicolons,
        _processes=threads,
    ).in_passages(size)
    with replacing(out) as file:
        store_file.write(file, corpus)
    return store_file.open_store(out, made.tokenizer)


def _source(documents: Any, text: str | None, options: dict[str, Any]) -> Source:
    if isinstance(documents, str | os.PathLike):
        path = Path(documents).expanduser()
        if counts_format(path, options.get("format")) or store_file.is_store(path):
            raise InputError(f"{path} holds counts, and a store is prepared from text")
        return file_source(path, text, options)
    if not isinstance(documents, Iterable) or hasattr(documents, "columns"):
        raise InputError(f"a store is prepared from a file, a folder or texts, not a {type(documents).__name__}")
    texts = (text for row, item in enumerate(documents) for text in checked_texts([item], row))
    return Source(Request(Path()), (({"text": part}, None) for part in batched(texts, len)), "the input")


class _Intake:
    """Reads the input once, and keeps its texts and its other columns in files as they go by."""

    def __init__(self, source: Source, folder: Path) -> None:
        self._source = source
        self._texts, self._cells = TextSpool(folder), Spool(np.uint8, folder)
        self._pieces, self._rows = Spool(np.int64, folder), Spool(np.int64, folder)
        self._names: dict[str, int] = {}

    def blocks(self) -> Iterator[Texts]:
        return self.texts.blocks() if self._texts.size else self._first_pass()

    def _first_pass(self) -> Iterator[Texts]:
        for part in self._source:
            first, texts = self._texts.size, Texts.of(part.texts)
            self._texts.add(texts)
            self._rows.add(part.rows or ())
            for name, cells in part.columns.items():
                self._cells.add(json.dumps(cells, default=str).encode())
                self._pieces.add([self._names.setdefault(name, len(self._names)), first, self._cells.size])
            yield texts

    def rows(self) -> np.ndarray | None:
        return self._rows.array() if self._rows.size else None

    @cached_property
    def texts(self) -> Any:
        return self._texts.texts()

    def columns(self) -> Any:
        return Columns(list(self._names), self._cells.array(), self._pieces.array().reshape(-1, 3), len(self.texts))


def _reported(blocks: Iterable[Texts]) -> Iterator[Texts]:
    done, shown = 0, time.monotonic()
    for block in blocks:
        yield block
        done += len(block)
        if time.monotonic() - shown > _PAUSE:
            print(f"Counting: {done:,} documents", file=sys.stderr, flush=True)
            shown = time.monotonic()
