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
from ppl_topics.corpus.files import bags, grids, sources
from ppl_topics.corpus.files.cells import Table
from ppl_topics.corpus.reading import text_names
from ppl_topics.corpus.store import store_file
from ppl_topics.corpus.store.counting import Texts, cores, count_blocks
from ppl_topics.corpus.store.mapped import Spool
from ppl_topics.corpus.store.stored import Columns, StoredCorpus, choose
from ppl_topics.corpus.text.preprocessor import Counted, Preprocessor
from ppl_topics.corpus.text.recipe import Recipe
from ppl_topics.corpus.vocabulary import DEFAULT_WORDS, Limits
from ppl_topics.errors import InputError, whole

_PAUSE = 5  # seconds between lines of progress


def prepare(
    documents: Any, out: Path, text: str | None, threads: int | None, progress: bool, options: dict[str, Any]
) -> StoredCorpus:
    threads, given = cores() if threads is None else whole("threads", threads), options.pop("preprocessor", None)
    limits = Limits(options.pop("min_df", None), options.pop("max_df", None), options.pop("max_words", DEFAULT_WORDS))
    names, encoding, sheet = text_names(text, given), options.pop("encoding", None), options.pop("sheet", None)
    if foreign := options.keys() - {option.name for option in fields(Recipe)}:
        raise InputError(f"{min(foreign)} is no option of a store; labels and covariates are named when it is read")
    if out.exists() and not store_file.is_store(out):
        raise InputError(f"{out} exists and is not a store, so it is left alone; choose another name")
    source, tables = _tables(documents, names, encoding, sheet)
    out.parent.mkdir(parents=True, exist_ok=True)
    clear_drafts(out)
    intake = _Intake(tables, names, text is not None, source, out.parent)

    def counter(preprocessor: Preprocessor) -> Counted:
        blocks = intake.blocks()
        return count_blocks(_reported(blocks) if progress else blocks, preprocessor, threads, out.parent)

    recipe = Recipe(**options)
    counted, made = recipe.count(counter, lambda: intake.texts) if given is None else (counter(given), given)
    if given is None and isinstance(source, Path):
        made = replace(made, text_column=intake.column)
    chosen = choose(counted, limits.choose(*counted, made), made, threads, out.parent)
    parts: dict[str, Any] = {"columns": intake.columns(), "texts": intake.texts, "path": out, "_ready": chosen}
    with replacing(out) as file:
        store_file.write(file, StoredCorpus(*counted, limits, made, _own_phrases=recipe.phrases and not given, **parts))
    return store_file.open_store(out, made.tokenizer)


def _tables(documents: Any, names: list[str], encoding: str | None, sheet: str | None) -> tuple[Any, Iterable[Table]]:
    if isinstance(documents, str | os.PathLike):
        path = Path(documents).expanduser()
        if bags.format_of(path) or store_file.is_store(path):
            raise InputError(f"{path} holds counts, and a store is prepared from text")
        return path, sources.Source(path, names, encoding, sheet)
    if not isinstance(documents, Iterable) or hasattr(documents, "columns"):
        raise InputError(f"a store is prepared from a file, a folder or texts, not a {type(documents).__name__}")
    rows = ([text] for row, item in enumerate(documents) for text in checked_texts([item], row))
    return "the texts", ({"text": [row[0] for row in part]} for part in grids.batched(rows))


class _Intake:
    """Reads the input once, and keeps its texts and its other columns in files as they go by."""

    def __init__(self, tables: Iterable[Table], names: list[str], chosen: bool, source: object, folder: Path) -> None:
        self._tables, self._choice = tables, (names, chosen, source)
        self._data, self._cells = Spool(np.uint8, folder), Spool(np.uint8, folder)
        self._ends, self._pieces = Spool(np.int64, folder), Spool(np.int64, folder)
        self._names: dict[str, int] = {}
        self.column: str | None = None

    def blocks(self) -> Iterator[Texts]:
        return self._first_pass() if self.column is None else self.texts.blocks()

    def _first_pass(self) -> Iterator[Texts]:
        self._ends.add([0])
        for table in self._tables:
            if self.column is None:
                self.column = sources.text_column(table, *self._choice)
            first, size = self._ends.size - 1, max(map(len, table.values()))
            texts = Texts.of(checked_texts(sources.texts_of(table.pop(self.column, [None] * size)), first))
            self._ends.add(texts.ends[1:] + self._data.size)
            self._data.add(texts.data)
            for name, cells in table.items():
                self._cells.add(json.dumps(cells, default=str).encode())
                self._pieces.add([self._names.setdefault(name, len(self._names)), first, self._cells.size])
            yield texts
        if self.column is None:
            raise InputError("there are no documents to prepare")

    @cached_property
    def texts(self) -> Texts:
        return Texts(self._data.array(), self._ends.array())

    def columns(self) -> Columns:
        return Columns(list(self._names), self._cells.array(), self._pieces.array().reshape(-1, 3), len(self.texts))


def _reported(blocks: Iterable[Texts]) -> Iterator[Texts]:
    done, shown = 0, time.monotonic()
    for block in blocks:
        yield block
        done += len(block)
        if time.monotonic() - shown > _PAUSE:
            print(f"Counting: {done:,} documents", file=sys.stderr, flush=True)
            shown = time.monotonic()
