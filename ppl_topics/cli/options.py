"""Arguments that several commands share, and their translation into library objects."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ppl_topics.errors import InputError, one_of

if TYPE_CHECKING:
    from ppl_topics.corpus import Corpus
    from ppl_topics.inference import Engine
    from ppl_topics.results import Fit

Documents = Annotated[Path, Argument(help="CSV, TSV, JSON Lines, a document per line (.txt) or a folder; or gzipped.")]
Saved = Annotated[Path, Argument(help="A saved model, or the folder that `fit` wrote.")]
Text = Annotated[str | None, Option(help="The column that holds the text.  [default: text]")]
Label = Annotated[str | None, Option(help="The column that holds the labels.")]
Encoding = Annotated[str, Option(help="The file's encoding.  [default: UTF-8]", show_default=False)]
Layer = Annotated[int, Option(help="The layer of a deep model; 0 is nearest the words.")]
Seed = Annotated[int, Option(help="The same seed and settings give the same result.")]
Threads = Annotated[int | None, Option(help="[default: every core]")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]

MODEL_FILE = "model.ppt"


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def parsed(text: str | None) -> Any:
    """A typed value: a number, true or false, a list such as 100,30,8, or else the text itself."""
    if text is None:
        return None
    for candidate in (text, f"[{text}]"):
        try:
            return json.loads(candidate)
        except ValueError:
            continue
    return text


def word_lists(items: list[str] | None) -> list[list[str]] | None:
    """A repeated option whose values are words joined by commas."""
    return [item.replace(",", " ").split() for item in items] if items else None


def assignments(items: list[str] | None) -> dict[str, Any]:
    settings = {}
    for item in items or []:
        name, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {item!r}")
        settings[name.strip().replace("-", "_")] = parsed(value)
    return settings


def make_engine(model: str, name: str | None, settings: dict[str, Any], own: dict[str, Any]) -> "Engine":
    """The engine with its `own` options, and with those of `settings` that are its fields, which are taken out."""
    from ppl_topics import catalog

    engine = (
        catalog.entry(model).engine() if name is None else catalog.ENGINES[one_of("--engine", name, catalog.ENGINES)]()
    )
    fields = {field.name for field in dataclasses.fields(engine)}  # type: ignore[arg-type]
    if foreign := own.keys() - fields:
        raise InputError(f"--{min(foreign).replace('_', '-')} does not apply to {type(engine).__name__}; see --engine")
    return dataclasses.replace(engine, **own | {key: settings.pop(key) for key in fields & settings.keys()})  # type: ignore[type-var]


def open_fit(path: Path) -> "Fit":
    from ppl_topics.catalog import load

    return load(path / MODEL_FILE if path.is_dir() else path)


def read_for(fit: "Fit", path: Path, text: str | None, label: str | None, encoding: str) -> "Corpus":
    """A file's documents, tokenised as the fit's were and mapped onto its vocabulary."""
    from ppl_topics.corpus import Corpus

    return fit.prepare(Corpus.read(path, text, label, encoding=encoding, preprocessor=fit.preprocessor))
