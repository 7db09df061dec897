"""Arguments that several commands share, and their translation into library objects."""

import dataclasses
import inspect
import json
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ppl_topics.compute.notices import announcing
from ppl_topics.errors import InputError, InputWarning

if TYPE_CHECKING:
    from ppl_topics.corpus import Corpus
    from ppl_topics.results import Fit

Documents = Annotated[
    Path,
    Argument(
        help="CSV, xlsx, Parquet, JSON Lines, RIS, Web of Science, PubMed, a document per line (.txt), "
        "a folder, counts or a store."
    ),
]
Saved = Annotated[Path, Argument(help="A saved model, or the folder that `fit` wrote.")]
Text = Annotated[str | None, Option(help="The column that holds the text.  [default: text, or as in training]")]
Label = Annotated[str | None, Option(help="The column that holds the labels.")]
Encoding = Annotated[str | None, Option(help="The file's encoding.  [default: detected]")]
Layer = Annotated[int, Option(help="The layer of a deep model; 0 is nearest the words.")]
Seed = Annotated[int, Option(help="The same seed and settings give the same result.")]
Threads = Annotated[int | None, Option(help="[default: every core]")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
Json = Annotated[bool, Option("--json", help="Give the result as JSON.")]
TableFile = Annotated[Path | None, Option(help="The CSV file to write.  [default: standard output]")]

ENGINES = "gibbs, svi, nuts, hybrid, anchors"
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


def open_fit(path: Path, encoder: str | None = None) -> "Fit":
    from ppl_topics.loading import opened

    fit = opened(path / MODEL_FILE if path.is_dir() else path, encoder=encoder)
    if fit.run.interrupted:
        warnings.warn(f"{path} holds a fit that was stopped after {fit.run.steps:,} steps", InputWarning, 2)
    return fit


@dataclass(frozen=True)
class Source:
    """How a file of documents is read."""

    text: Text = None
    encoding: Encoding = None
    sheet: Annotated[str | None, Option(help="A workbook's sheet.  [default: the one with the text column]")] = None
    format: Annotated[
        str | None,
        Option(
            "--format",
            "--counts-format",
            help="lines or mallet; for counts matrix-market, uci, lda-c, document-term or term-document.  "
            "[default: by the file's name]",
        ),
    ] = None
    vocabulary: Annotated[Path | None, Option(help="For counts, the file of their words.  [default: beside them]")] = (
        None
    )
    passages: Annotated[
        int | None, Option(metavar="WORDS", help="Cut documents into passages of at most this many words.")
    ] = None
    tokenizer: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="A function from a text to its tokens, such as jieba:lcut.")
    ] = None
    encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="For contextual, a sentence-transformers model to download, or its folder."),
    ] = None
    embeddings: Annotated[
        str | None, Option(metavar="FILE", help="For contextual, a .npy file with a row a document, or a column.")
    ] = None

    def options(self) -> dict[str, Any]:
        """Those that were given, as keywords of `Corpus.read`."""
        found = given(**vars(self))
        if self.tokenizer is not None:
            try:
                found["tokenizer"] = pkgutil.resolve_name(self.tokenizer)
            except (ImportError, AttributeError, ValueError) as error:
                raise InputError(
                    f"--tokenizer {self.tokenizer} cannot be imported ({error}); "
                    "its module must be installed, or in a folder on PYTHONPATH"
                ) from error
        return found

    def read(self, path: Path, label: str | None = None, **options: Any) -> "Corpus":
        from ppl_topics.corpus import Corpus

        options = self.options() | options
        encoder = options.pop("encoder", None)
        file = options.pop("embeddings") if str(self.embeddings).lower().endswith(".npy") else None
        corpus = Corpus.read(path, label=label, **options)
        return corpus.with_data(embeddings=file or corpus.embeddings, encoder=encoder) if file or encoder else corpus

    def read_for(self, fit: "Fit", path: Path, label: str | None = None) -> "Corpus":
        """Tokenised as the fit's documents were, and mapped onto its vocabulary."""
        if self.encoder or self.embeddings:  # only then is it worth building a saved fit's model
            self.check_use(fit.model)
        return fit.prepare(self.read(path, label, preprocessor=fit.preprocessor))

    def check_use(self, model: Any) -> None:
        from ppl_topics.models import Contextual

        if (unread := given(encoder=self.encoder, embeddings=self.embeddings)) and not isinstance(model, Contextual):
            raise InputError(f"--{min(unread)} is for --model contextual, and {type(model).__name__} has no use for it")


@dataclass(frozen=True)
class Words:
    """How text becomes a vocabulary."""

    language: Annotated[str | None, Option(help="A name or a code, or several: de,fr.  [default: detected]")] = None
    stop_words: Annotated[str | None, Option(help="A language, none, a,b,c or a file.  [default: auto]")] = None
    more_stop_words: Annotated[str | None, Option(metavar="WORDS", help="Further ones: a,b,c or a file.")] = None
    keep_words: Annotated[str | None, Option(metavar="WORDS", help="Never drop these: a,b,c or a file.")] = None
    lowercase: Annotated[bool, Option(help="Write every word in small letters.")] = True
    keep_numbers: Annotated[bool, Option("--keep-numbers", help="Keep plain numbers, such as 1984.")] = False
    remove_boilerplate: Annotated[
        bool, Option("--remove-boilerplate", help="Drop sentences and placeholders that many documents repeat.")
    ] = False
    stem: Annotated[bool, Option("--stem", help="Cut words to their stems.")] = False
    lemmatize: Annotated[bool, Option("--lemmatize", help="Use words' dictionary forms.")] = False
    phrases: Annotated[bool, Option("--phrases", help="Join words that go together, as in happy_hour.")] = False
    negation: Annotated[
        bool | None,
        Option(help='Count "not clean" as not_clean.  [default: for supervised models]', show_default=False),
    ] = None
    min_df: Annotated[str | None, Option(help="Drop words in fewer documents (a count, or a share).")] = None
    max_df: Annotated[str | None, Option(help="Drop words in more documents (a count, or a share).")] = None
    max_words: Annotated[int | None, Option(help="Keep the most frequent; 0 keeps all.  [default: 20000]")] = None
    min_length: Annotated[int | None, Option(help="Drop shorter words.  [default: 2]")] = None
    preprocessor: Annotated[
        Path | None, Option(metavar="MODEL", help="Turn text into words just as this saved model does.")
    ] = None
    covariates: Annotated[
        list[str] | None,
        Option("--covariates", metavar="COLUMNS", help="Such as age,region; region:category if its numbers are codes."),
    ] = None

    def options(self) -> dict[str, Any]:
        """Those that were given, as keywords of `Corpus.read`."""
        from ppl_topics.corpus.files.sources import read_words

        defaults = vars(Words())
        found = {name: value for name, value in vars(self).items() if value != defaults[name]}
        found |= given(min_df=parsed(self.min_df), max_df=parsed(self.max_df))
        for name in found.keys() & {"stop_words", "more_stop_words", "keep_words"}:
            if os.path.isfile(typed := found[name]):
                found[name] = read_words(Path(typed))
            elif Path(typed).suffix.lower() in (".txt", ".csv"):
                raise InputError(f"--{name.replace('_', '-')}: there is no file {typed}")
            elif name != "stop_words" or "," in typed:
                found[name] = [word.strip() for word in typed.split(",") if word.strip()]
            elif typed.lower() == "none":
                found[name] = []
        if self.max_words == 0:
            found["max_words"] = None
        if self.preprocessor is not None:
            if idle := found.keys() - {"preprocessor", "min_df", "max_df", "max_words", "covariates"}:
                raise InputError(f"--{min(idle).replace('_', '-')} would have no effect beside --preprocessor")
            found["preprocessor"] = open_fit(self.preprocessor).preprocessor
        if self.covariates:
            columns = [column.strip() for column in ",".join(self.covariates).split(",")]
            found["covariates"] = {
                column.removesuffix(":category"): "category" if column.endswith(":category") else None
                for column in columns
            }
        return found


@dataclass(frozen=True)
class Training:
    """Settings of the model and the engine."""

    sweeps: Annotated[int | None, Option(help="Gibbs sweeps.  [default: until the fit levels off]")] = None
    chains: Annotated[int | None, Option(help="Chains of Gibbs or NUTS; the fit's topics are the best one's.")] = None
    epochs: Annotated[int | None, Option(help="SVI epochs.  [default: until the fit levels off]")] = None
    device: Annotated[str | None, Option(help="SVI's device: auto, cpu or cuda.")] = None
    seed_words: Annotated[
        list[str] | None, Option(metavar="WORDS", help="Seed a topic with words: a,b,c. Repeat it for more topics.")
    ] = None
    prevalence: Annotated[
        str | None, Option(metavar="FORMULA", help='For dmr and stm, such as "~ treat * party + s(day)".')
    ] = None
    content: Annotated[str | None, Option(metavar="COLUMN", help="For stm, the groups whose words differ.")] = None
    time: Annotated[str | None, Option(metavar="COLUMN", help="For dtm, the dates or years.")] = None
    authors: Annotated[str | None, Option(metavar="COLUMN", help="For author-topic, names joined by semicolons.")] = (
        None
    )
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting of the model or the engine.")
    ] = None

    def engines(self, model: str, names: Sequence[str | None], alone: bool = True) -> tuple[list[Any], dict[str, Any]]:
        """Each engine with the settings that it has, and the rest for the model. None is the model's own engine.
        Unless the model is `alone`, an option that none of its engines has may be meant for another model's."""
        from ppl_topics import catalog

        kinds: list[Any] = [
            catalog.entry(model).engine if name is None else catalog.engine_named(name) for name in names
        ]
        fields = [{field.name for field in dataclasses.fields(kind)} for kind in kinds]
        own = given(sweeps=self.sweeps, chains=self.chains, epochs=self.epochs, device=self.device)
        if alone and (foreign := own.keys() - set().union(*fields)):
            raise InputError(f"--{min(foreign)} does not apply to {kinds[0].__name__}; see --engine")
        settings, named = assignments(self.settings), given(seed_words=word_lists(self.seed_words))
        named |= given(prevalence=self.prevalence, content=self.content, time=self.time, authors=self.authors)
        if twice := settings.keys() & (own | named).keys():
            raise InputError(f"{min(twice)} is given both by its own option and by --set; leave one out")
        settings |= named
        engines = [
            kind(**{name: value for name, value in (own | settings).items() if name in known})
            for kind, known in zip(kinds, fields, strict=True)
        ]
        return engines, {name: value for name, value in settings.items() if name not in set().union(*fields)}


def _note(message: str) -> None:
    print(message, file=sys.stderr)


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer needs it: each parameter that is a dataclass of options gives way to those options."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in parameters if dataclasses.is_dataclass(each.annotation)
    }
    flat = [each for each in parameters if each.name not in groups]
    flat += [each for group in groups.values() for each in inspect.signature(group).parameters.values()]

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        with announcing(None if values.get("quiet") or values.get("as_json") else _note):
            command(**values)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {each.name: each.annotation for each in flat}
    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    return run
