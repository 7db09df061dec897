"""From files and frames to a `Corpus`: which column is the text, the label or a covariate."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ppl_topics.corpus import checks
from ppl_topics.corpus.corpus import Corpus, Covariates
from ppl_topics.corpus.covariates import Covariate, encode
from ppl_topics.corpus.files import bags, sources
from ppl_topics.corpus.files.cells import Table, find_column, joined, typed
from ppl_topics.corpus.store import store_file
from ppl_topics.corpus.text.preprocessor import Preprocessor
from ppl_topics.corpus.text.stop_words import language_name, stop_list
from ppl_topics.corpus.vocabulary import Limits
from ppl_topics.errors import InputError, one_of

Options = dict[str, Any]


def read_file(path: Path, text: str | None, label: str | None, covariates: Covariates, options: Options) -> Corpus:
    if store_file.is_store(path) or (path.suffix.lower() == store_file.SUFFIX and path.is_file()):
        given = _given(options, ("tokenizer",), f"{path} is a store, whose words were chosen when it was prepared")
        return _from_store(store_file.open_store(path, given.get("tokenizer")), text, label, covariates, path)
    encoding, sheet, form, vocabulary = (options.pop(key) for key in ("encoding", "sheet", "format", "vocabulary"))
    if form := bags.format_of(path) if form is None else one_of("format", form, bags.FORMATS):
        options |= {"text": text, "label": label, "covariates": covariates, "sheet": sheet}
        return _from_bags(bags.read_bags(path, form, vocabulary, encoding), path, options)
    if vocabulary is not None:
        raise InputError(f"a vocabulary goes with counts; if {path} holds them, give its format too")
    names = text_names(text, options.get("preprocessor"))
    table = joined(sources.Source(path, names, encoding, sheet))
    column = sources.text_column(table, names, text is not None, path)
    return _from_table(table, column, label, _kinds(covariates), path, options)


def read_frame(frame: Any, text: str | None, label: str | None, covariates: Covariates, options: Options) -> Corpus:
    table, kinds, source = sources.frame_table(frame), _kinds(covariates), "the frame"
    column = sources.text_column(table, text_names(text, options.get("preprocessor")), text is not None, source)
    categorical = {name for name, dtype in zip(table, frame.dtypes, strict=True) if dtype.name == "category"}
    table = sources.frame_index(frame) | table
    for name, kind in kinds.items():
        if kind is None and find_column(table, name, "covariate", source) in categorical:
            kinds[name] = "category"
    return _from_table(table, column, label, kinds, source, options)


def text_names(text: str | None, preprocessor: Preprocessor | None) -> list[str]:
    """What the text column may be called: as the user says, or else as it was in training, or else "text"."""
    earlier = None if preprocessor is None else preprocessor.text_column
    return [str(text)] if text is not None else [earlier, "text"] if earlier else ["text"]


def _from_table(
    table: Table, column: str, label: str | None, covariates: Covariates, source: object, options: Options
) -> Corpus:
    texts = sources.texts_of(table.pop(column))
    columns = {name: checks.checked_column(name, values, len(texts)) for name, values in table.items()}
    labels, coding = _roles(columns, label, covariates, source)  # first, since counting takes longer
    corpus = Corpus.from_texts(texts, **options)
    preprocessor = options.get("preprocessor") or replace(corpus.preprocessor, text_column=column)
    return _with_roles(replace(corpus, columns=columns, preprocessor=preprocessor), labels, coding)


def _from_store(corpus: Corpus, text: str | None, label: str | None, covariates: Covariates, path: Path) -> Corpus:
    if text is not None:
        find_column([corpus.preprocessor.text_column or "text"], text, "text", path)
    return _with_roles(corpus, *_roles(corpus.columns, label, covariates, path))


def _roles(
    columns: Mapping[str, Any], label: str | None, covariates: Covariates, source: object
) -> tuple[list[Any] | None, tuple[Covariate, ...]]:
    labels = None if label is None else typed(columns[find_column(columns, label, "label", source)], label)
    kinds = {find_column(columns, name, "covariate", source): kind for name, kind in _kinds(covariates).items()}
    return labels, tuple(Covariate.of(name, columns[name], kind) for name, kind in kinds.items())


def _with_roles(corpus: Corpus, labels: list[Any] | None, coding: tuple[Covariate, ...]) -> Corpus:
    if coding:
        corpus = replace(corpus, preprocessor=replace(corpus.preprocessor, covariates=coding))
    return corpus.with_data(labels, encode(corpus.preprocessor.covariates, corpus.columns))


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
