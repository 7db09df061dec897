"""From files and frames to a `Corpus`: which column is the text, the label or a covariate."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics.corpus import checks
from ppl_topics.corpus.corpus import Corpus, Covariates
from ppl_topics.corpus.covariates import Covariate, encode
from ppl_topics.corpus.embeddings import from_cells
from ppl_topics.corpus.files import bags, sources
from ppl_topics.corpus.files.cells import Table, find_column, joined
from ppl_topics.corpus.files.request import Notes, Request
from ppl_topics.corpus.files.values import typed
from ppl_topics.corpus.store import store_file
from ppl_topics.corpus.store.stored import StoredCorpus
from ppl_topics.corpus.text.preprocessor import Preprocessor
from ppl_topics.corpus.text.stop_words import language_name, stop_list
from ppl_topics.corpus.vocabulary import Limits
from ppl_topics.errors import InputError, one_of

Options = dict[str, Any]


def read_file(path: Path, text: str | None, label: str | None, covariates: Covariates, options: Options) -> Corpus:
    size = options.pop("passages", None)  # cut last, so that they share their document's label and columns
    return _whole_documents(path, text, label, covariates, options).in_passages(size)


def _whole_documents(
    path: Path, text: str | None, label: str | None, covariates: Covariates, options: Options
) -> Corpus:
    if store_file.is_store(path) or (path.suffix.lower() == store_file.SUFFIX and path.is_file()):
        given = _given(options, ("tokenizer",), f"{path} is a store, whose words were chosen when it was prepared")
        return _from_store(store_file.open_store(path, given.get("tokenizer")), text, label, covariates, path)
    if form := counts_format(path, options["format"]):
        encoding, vocabulary, notes = options.pop("encoding"), options.pop("vocabulary"), Notes()
        options |= {"text": text, "label": label, "covariates": covariates, "format": None}
        corpus = _from_bags(bags.read_bags(path, form, vocabulary, encoding, notes), path, options)
        return replace(corpus, skipped=tuple(notes))
    return _from_source(file_source(path, text, options), {}, label, _kinds(covariates), options)


def counts_format(path: Path, form: str | None) -> str | None:
    """None for a file of text."""
    if form is None:
        return bags.format_of(path)
    return None if one_of("format", form, [*bags.FORMATS, *bags.LAYOUTS, *sources.FORMATS]) in sources.FORMATS else form


def file_source(path: Path, text: str | None, options: Options) -> sources.Source:
    """The documents in a file or folder, for `read` and `prepare` alike. It takes its own options out of `options`."""
    encoding, sheet, form = (options.pop(key, None) for key in ("encoding", "sheet", "format"))
    if options.pop("vocabulary", None) is not None:
        raise InputError(f"a vocabulary goes with counts; if {path} holds them, give its format too")
    return sources.Source.of_file(_request(path, text, options, encoding), sheet, form)


def read_frame(frame: Any, text: str | None, label: str | None, covariates: Covariates, options: Options) -> Corpus:
    table, index, kinds = sources.frame_table(frame), sources.frame_index(frame), _kinds(covariates)
    categorical = {name for name, dtype in zip(table, frame.dtypes, strict=True) if dtype.name == "category"}
    for name, kind in kinds.items():
        if kind is None and find_column(index | table, name, "covariate", "the frame") in categorical:
            kinds[name] = "category"
    source = sources.Source(_request(Path(), text, options), [(table, None)], "the frame")
    size = options.pop("passages", None)
    return _from_source(source, index, label, kinds, options).in_passages(size)


def _request(path: Path, text: str | None, options: Options, encoding: str | None = None) -> Request:
    """The text column is called as the user says, or else as it was in training, or else "text"."""
    earlier = getattr(options.get("preprocessor"), "text_column", None)
    names = [str(text)] if text is not None else [earlier, "text"] if earlier else ["text"]
    return Request(path, names, text is not None, encoding)


def _from_source(
    source: sources.Source, index: Table, label: str | None, covariates: Covariates, options: Options
) -> Corpus:
    parts = list(source)
    texts = [text for part in parts for text in part.texts]
    table = index | joined((part.columns, len(part.texts)) for part in parts)
    table.pop(source.column or "", None)
    vectors = _embedding_column(table, options, source.name)
    embeddings = None if vectors is None else from_cells(table.pop(vectors), vectors)
    columns = {name: checks.checked_column(name, values, len(texts)) for name, values in table.items()}
    rows = None if parts[0].rows is None else np.concatenate([np.asarray(part.rows, np.int64) for part in parts])
    roles = _roles(columns, label, covariates, source.name, source.request.semicolons)  # first: counting takes longer
    corpus = Corpus.from_texts(texts, **options)
    if options.get("preprocessor") is None:
        corpus = replace(corpus, preprocessor=replace(corpus.preprocessor, text_column=source.column))
    if vectors is not None:
        corpus = replace(corpus, embeddings=embeddings, preprocessor=corpus.preprocessor.recording(embeddings=vectors))
    return _with_roles(replace(corpus, columns=columns, source_rows=rows, skipped=tuple(source.request.notes)), *roles)


def _embedding_column(table: Table, options: Options, source: object) -> str | None:
    """The one that the user names, or else the one that training had, if it is there."""
    if (name := options.pop("embeddings", None)) is None:
        earlier = getattr(options.get("preprocessor"), "given", {}).get("embeddings")
        return earlier if earlier in table else None
    if not isinstance(name, str):
        raise InputError("here embeddings is the name of a column; give an array to the corpus's with_data")
    return find_column(table, name, "embeddings", source)


def _from_store(
    corpus: StoredCorpus, text: str | None, label: str | None, covariates: Covariates, path: Path
) -> Corpus:
    if text is not None:
        find_column([corpus.preprocessor.text_column or "text"], text, "text", path)
    return _with_roles(corpus, *_roles(corpus.columns, label, covariates, path, corpus._semicolons))


def _roles(
    columns: Mapping[str, Any], label: str | None, covariates: Covariates, source: object, semicolons: bool
) -> tuple[list[Any] | None, str | None, tuple[Covariate, ...]]:
    """The labels, their column's name, and the covariates."""
    label = label if label is None else find_column(columns, label, "label", source)
    labels = None if label is None else typed(columns[label], label, semicolons)
    kinds = {find_column(columns, name, "covariate", source): kind for name, kind in _kinds(covariates).items()}
    return labels, label, tuple(Covariate.of(name, columns[name], kind, semicolons) for name, kind in kinds.items())


def _with_roles(corpus: Corpus, labels: list[Any] | None, label: str | None, coding: tuple[Covariate, ...]) -> Corpus:
    if coding:
        corpus = replace(corpus, preprocessor=replace(corpus.preprocessor, covariates=coding))
    corpus = corpus.with_data(labels, encode(corpus.preprocessor.covariates, corpus.columns))
    return corpus if label is None else replace(corpus, preprocessor=corpus.preprocessor.recording(label=label))


def _kinds(columns: Covariates) -> dict[str, str | None]:
    if isinstance(columns, Mapping):
        return dict(columns)
    names = [] if columns is None else [columns] if isinstance(columns, str) else checks.as_list("covariates", columns)
    if not all(isinstance(name, str) for name in names):
        raise InputError("here covariates are names of columns; give an array of them to the corpus's with_data")
    return dict.fromkeys(names)


def _given(options: Options, allowed: Iterable[str], reason: str) -> Options:
    """The options that were set, which must be among those `allowed`. A fit's preprocessor is applied by the fit."""
    given = {name: value for name, value in options.items() if value is not None and name != "preprocessor"}
    if foreign := given.keys() - allowed:
        raise InputError(f"{reason}, so {min(foreign)} does not apply")
    return given


def _from_bags(counted: bags.Bags, path: Path, options: Options) -> Corpus:
    """Counts stay as they are, unless frequency limits or stop words are asked for."""
    given = _given(options, ("min_df", "max_df", "max_words", "stop_words"), f"{path} holds only counts")
    corpus = Corpus.from_counts(*counted)
    if (stop_words := given.pop("stop_words", "auto")) != "auto":
        listed = stop_list(language_name(stop_words)) if isinstance(stop_words, str) else stop_words
        corpus = replace(corpus, preprocessor=Preprocessor.matching(corpus.vocabulary, listed))
    elif not given:
        return corpus
    return replace(corpus, _choice=replace(Limits(1, 1.0), **given))
