"""The commands that edit a saved model's topics, go on with more documents or other words, and match two models."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from ppl_topics.cli import fit_commands, graph_commands
from ppl_topics.cli import options as opt
from ppl_topics.cli.fit_commands import KeepDocuments
from ppl_topics.cli.graph_commands import TrainedOn
from ppl_topics.cli.report_commands import EXCERPTS_NOTE, NoExcerpts
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    from ppl_topics.corpus import Corpus
    from ppl_topics.results import Fit

Out = Annotated[Path, Option(help="The folder for the new model and its tables and report.")]
_LIMITS = "min_df", "max_df", "max_words"


@dataclass(frozen=True)
class Going:
    """How inference goes on, and what is written."""

    label: Annotated[str | None, Option(help="The column that holds the labels.  [default: as in the fit]")] = None
    engine: Annotated[str | None, Option(help="gibbs, svi, hybrid or anchors.  [default: the fit's own]")] = None
    sweeps: Annotated[int | None, Option(help="Gibbs sweeps.  [default: as many as the change needs]")] = None
    epochs: Annotated[int | None, Option(help="SVI epochs.  [default: as many as the change needs]")] = None
    no_excerpts: NoExcerpts = False
    keep_documents: KeepDocuments = False
    seed: opt.Seed = 0
    threads: opt.Threads = None
    overwrite: opt.Overwrite = False
    quiet: opt.Quiet = False
    as_json: opt.Json = False

    def read(self, fit: "Fit", source: opt.Source, files: list[Path] | None) -> "list[Corpus] | None":
        def part(source: opt.Source, file: Path) -> "Corpus":
            return source.read(file, self.label_for(fit), preprocessor=fit.preprocessor)

        return _read(source, files or [], part) or None

    def label_for(self, fit: "Fit") -> str | None:
        """A supervised model's is by default the column that it was fitted with."""
        return self.label or (fit.preprocessor.given.get("label") if hasattr(fit.model, "coding") else None)

    def run(self, context: Context, fit: "Fit", out: Path, prepare: Callable[[], Callable[..., "Fit"]]) -> None:
        """`prepare` reads the documents, and gives the operation that lacks only its options."""
        from ppl_topics.cli import output, resuming
        from ppl_topics.models import GraphLDA

        grows = isinstance(fit.model, GraphLDA) and context.info_name == "update"
        files = graph_commands.UPDATE_FILES if grows else fit_commands.FILES
        results, engine = resuming.claim(context, out, files, self.overwrite), self._engine(fit)
        if self.label is not None and not (hasattr(fit.model, "coding") or getattr(fit.model, "named", None)):
            output.note("note: the model does not learn from labels, so --label plays no part")
        operation = prepare()
        with resuming.checkpointed(out, self.overwrite) as checkpoint:
            options = {"seed": self.seed, "threads": self.threads, "progress": not self.quiet, "checkpoint": checkpoint}
            new = operation(engine=engine, **options)
            assert new.corpus is not None
            output.note(output.describe(new.corpus))
            if grows:
                graph_commands.present_update(fit, new, results, self.keep_documents, self.as_json)
            else:
                page = {"excerpts": not self.no_excerpts}
                fit_commands.present(new, new.corpus, results, self.threads, self.as_json, page, self.keep_documents)
        output.note(str(new.history[-1]))
        if not self.no_excerpts and new.corpus.texts is not None:
            output.note(EXCERPTS_NOTE)

    def _engine(self, fit: "Fit") -> Any:
        from ppl_topics import catalog
        from ppl_topics.curation.engines import own_engine

        lengths = opt.given(sweeps=self.sweeps, epochs=self.epochs)
        if self.engine is None and not lengths:
            return None
        engine: Any = own_engine(fit) if self.engine is None else catalog.engine_named(self.engine)()
        if foreign := lengths.keys() - vars(engine).keys():
            raise InputError(f"--{min(foreign)} does not apply to {type(engine).__name__}; see --engine")
        return replace(engine, **lengths)


def merge(
    context: Context,
    model: opt.Saved,
    topics: Annotated[list[str], Argument(help="Numbers or names, such as 3 7; or several groups, such as 3,7 1,4.")],
    out: Out,
    source: opt.Source,
    going: Going,
    trained_on: TrainedOn = None,
) -> None:
    """Make several topics one, and go on fitting."""
    fit = _opened(model, source)
    groups = [_topics(fit, item) for item in topics]
    groups = groups if any(len(group) > 1 for group in groups) else [[topic for (topic,) in groups]]
    going.run(context, fit, out, lambda: partial(fit.merge, groups, corpus=going.read(fit, source, trained_on)))


def split(
    context: Context,
    model: opt.Saved,
    topic: Annotated[str, Argument(help="A number or a name.")],
    out: Out,
    source: opt.Source,
    going: Going,
    trained_on: TrainedOn = None,
    into: Annotated[int | None, Option(help="The number of parts.  [default: 2]")] = None,
    words: Annotated[
        list[str] | None, Option(metavar="WORDS", help="Words that a part starts from: a,b,c. Repeat it for each part.")
    ] = None,
) -> None:
    """Make one topic two or more, and go on fitting."""
    fit = _opened(model, source)
    chosen, *others = _topics(fit, topic)
    parts: dict[str, Any] = {"into": into, "words": opt.word_lists(words)}
    if others:
        raise InputError("one topic is split at a time")
    going.run(
        context, fit, out, lambda: partial(fit.split, chosen, corpus=going.read(fit, source, trained_on), **parts)
    )


def drop(
    context: Context,
    model: opt.Saved,
    topics: Annotated[list[str], Argument(help="Numbers or names.")],
    out: Out,
    source: opt.Source,
    going: Going,
    trained_on: TrainedOn = None,
    with_words: Annotated[bool, Option("--with-words", help="Also drop the words that are mostly theirs.")] = False,
) -> None:
    """Take topics away, and go on fitting with the rest."""
    fit = _opened(model, source)
    chosen = [topic for item in topics for topic in _topics(fit, item)]
    going.run(
        context,
        fit,
        out,
        lambda: partial(fit.drop, chosen, with_words=with_words, corpus=going.read(fit, source, trained_on)),
    )


def update(
    context: Context,
    model: opt.Saved,
    documents: opt.Documents,
    out: Out,
    source: opt.Source,
    going: Going,
    trained_on: TrainedOn = None,
    new_topics: Annotated[int, Option(help="Room for this many more topics.")] = 0,
    new_words: Annotated[bool, Option(help="Add the new documents' words to the vocabulary.")] = True,
    min_df: Annotated[
        str | None, Option(help="Add no word in fewer documents (a count, or a share).  [default: as in the fit]")
    ] = None,
) -> None:
    """Add documents and their words to a saved model. Topics keep their numbers and names."""
    from ppl_topics.cli import output

    fit = _opened(model, source)

    def prepare() -> Any:
        def part(source: opt.Source, file: Path) -> "Corpus":
            read = partial(source.read, file, preprocessor=fit.preprocessor)
            if file is not documents:  # a graph's old documents keep their paths, and need no labels
                return read(going.label_for(fit) if hasattr(fit.model, "coding") else None)
            if going.label is None and (label := going.label_for(fit)):
                with suppress(InputError):
                    return read(label)
                output.note(f"note: {file} gives no {label}, so its documents count as unlabelled")
            return read(going.label)

        *old, new = _read(source, [*(trained_on or ()), documents], part)
        options: dict[str, Any] = {"new_topics": new_topics, "new_words": new_words, "min_df": opt.parsed(min_df)}
        return partial(fit.update, new, corpus=old or None, **options)

    going.run(context, fit, out, prepare)


def refit(
    context: Context,
    model: opt.Saved,
    documents: Annotated[list[Path], Argument(help="The documents, in one file or in several.")],
    out: Out,
    source: opt.Source,
    words: opt.Words,
    going: Going,
) -> None:
    """Fit again after a change of stop words or other options for text. Those that you leave out stay as they were,
    and topics keep their numbers and names."""
    fit = _opened(model, source)

    def prepare() -> Any:
        options = words.options()
        more = options.pop("more_stop_words", ())
        return partial(fit.refit, _reread(fit, source, documents, going.label_for(fit), options), more_stop_words=more)

    going.run(context, fit, out, prepare)


def match(model: opt.Saved, other: opt.Saved, layer: opt.Layer = 0, as_json: opt.Json = False) -> None:
    """Give each topic of a saved model its partner in another, and their similarity. The vocabularies may differ."""
    from ppl_topics.cli import output

    table = opt.open_fit(model).match(opt.open_fit(other), layer).round(4)
    output.Table(table.astype(object).where(table.notna(), None).to_dict("list")).write(None, as_json)


COMMANDS = merge, split, drop, update, refit, match


def _opened(model: Path, source: opt.Source) -> "Fit":
    fit = opt.open_fit(model, source.encoder)
    source.check_use(fit.model)
    return fit


def _read(source: opt.Source, files: list[Path], read: Callable[[opt.Source, Path], "Corpus"]) -> "list[Corpus]":
    """One file of embeddings has the rows of all the documents, in order."""
    import numpy as np

    from ppl_topics.corpus.embeddings import checked_embeddings

    if not (files and str(source.embeddings).lower().endswith(".npy")):
        return [read(source, file) for file in files]
    parts = [read(replace(source, embeddings=None), file) for file in files]
    ends = np.cumsum([len(part) for part in parts])
    pairs = zip(parts, np.split(checked_embeddings(source.embeddings, int(ends[-1])), ends[:-1]), strict=True)
    return [part.with_data(embeddings=rows, encoder=source.encoder) for part, rows in pairs]


def _topics(fit: "Fit", item: str) -> list[int | str]:
    """Numbers or names, with commas between them. A name may hold commas of its own."""
    if item in fit.topic_names() and not item.isdecimal():
        return [item]
    return [int(part) if part.isdecimal() else part for part in map(str.strip, item.split(","))]


def _reread(fit: "Fit", source: opt.Source, files: list[Path], label: str | None, options: dict[str, Any]) -> "Corpus":
    """With the fit's own options for text, but for these."""
    from ppl_topics.corpus.joining import joined, limits_of, within

    made = options.pop("preprocessor", fit.preprocessor)
    limits = {name: options.pop(name) for name in _LIMITS if name in options}
    source = replace(source, passages=source.passages or made.given.get("passages"))
    shared = opt.given(covariates=options.pop("covariates", None)) | limits
    record = {name: value for name, value in made.given.items() if name not in options} | limits

    def part(source: opt.Source, file: Path) -> "Corpus":
        """The first file settles what depends on the documents, such as the phrases."""
        nonlocal made
        if file is not files[0]:
            return source.read(file, label, preprocessor=made)
        recipe = _recipe(made, options) | options if options else {"preprocessor": made}
        source = replace(source, text=source.text or made.text_column) if options else source
        corpus = source.read(file, label, **recipe | shared)
        made = corpus.preprocessor.recording(**record)
        return corpus

    first, *rest = _read(source, files, part)
    return within(joined([first, *rest], [], made) if rest else replace(first, preprocessor=made), limits_of(made))


def _recipe(made: Any, changed: dict[str, Any]) -> dict[str, Any]:
    """The options that make this preprocessor again."""
    if made.guessed:
        return {}
    same = {name: getattr(made, name) for name in ("lowercase", "min_length", "keep_numbers", "lemmatize", "stem")}
    same |= {"negation": made.negation}
    same |= {"phrases": bool(made.phrases), "remove_boilerplate": bool(made.given.get("remove_boilerplate"))}
    same |= {"keep_words": made.keep_words, "language": made.languages or None}
    return same | ({} if "language" in changed else {"stop_words": made.stop_words})
