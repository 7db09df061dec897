"""`report`: one HTML file that needs nothing else, and asks for nothing."""

import base64
import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ppl_topics import __version__
from ppl_topics.compute.atomic import replacing
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.notes import options_of
from ppl_topics.corpus.text.word_forms import word_forms
from ppl_topics.diagnostics import Choice, Diagnosis, Finding, diagnose
from ppl_topics.effects import Regression
from ppl_topics.effects.clusters import clusters_in
from ppl_topics.effects.proportions import documents_of
from ppl_topics.effects.regression import own_formula
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.results import Fit, Run
from ppl_topics.viz import bins, examples, groups, names, shares
from ppl_topics.viz.authors import authors_section
from ppl_topics.viz.content import Content, clipped, encoded, table
from ppl_topics.viz.correlations import correlations_section
from ppl_topics.viz.regression import regression_content
from ppl_topics.viz.variants import variants_section

_SCRIPTS = (
    "core",
    "names",
    "charts",
    "browser",
    "prevalence",
    "graph",
    "disk",
    "effects",
    "regression",
    "correlations",
    "diagnostics",
    "printing",
    "start",
)
_LEVELS = "warning", "note", "ok"
_MOST_COLUMNS = 60  # that are looked at unasked
_OF_A_ROW = re.compile(r"\b(?:(?:row|line)s? \d|encoding)", re.IGNORECASE)
_QUOTED = re.compile(r"""(,? (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))""")


def report(
    fit: Fit,
    path: str | os.PathLike[str] = "report.html",
    corpus: Any = None,
    *,
    title: str | None = None,
    description: str | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    cluster: Any = None,
    effects: str | Regression | bool = True,
    excerpts: bool = True,
    cite: str | None = None,
    diagnostics: Diagnosis | bool = True,
    choice: Choice | tuple[pd.DataFrame, str] | None = None,
    proportions: Any = None,
    threads: int | None = None,
) -> Path:
    """Write one page about a fit, to browse offline and to share.

    Args:
        fit: A fitted model.
        path: The HTML file, which is written atomically.
        corpus: The documents to show; by default the fit's own. A loaded fit has none, and shows what needs none.
        title: The heading.
        description: A line below it.
        by: The columns to show prevalence by: names, or a mapping from names to a value for each document. A name may
            end in a kind, as in "hotel:category"; see `viz.prevalence_by`. By default every column that makes groups
            and identifies nobody, and `[]` for none.
        cluster: A column that says which documents belong together, for the intervals. By default passages are
            clustered by their document, and False treats them as independent.
        effects: A formula, or a `Regression`, for a section of effects. By default the model's own formula, if any.
        excerpts: False leaves the documents' text, and an author-topic model's authors, out of the file.
        cite: A column, such as a title or an id, to show with each example document.
        diagnostics: By default a brief diagnosis is run. False leaves it out, and a result of `diagnose` is shown as it
            is.
        choice: How the number of topics was chosen: the result of `choose_num_topics`, or a table whose first column
            has the numbers, and a sentence.
        proportions: `fit.transform(corpus)` or `fit.transform_layers(corpus)`, if it is at hand.
        threads: By default every core.

    Returns:
        The path.

    Examples:
        >>> pt.report(fit, "report.html", title="Seven addresses", by=["party"]).exists()
        True
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError("the file's name comes before the documents: pt.report(fit, 'report.html', corpus)")
    given = corpus if isinstance(corpus, Corpus) else None
    corpus, path = documents_of(fit, corpus), Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'report.html'}")
    if corpus is None and ((by is not None and len(by)) or cite or proportions is not None or cluster is not None):
        raise InputError("a loaded fit keeps no documents; give them to use by, cite, cluster or proportions")
    choice = (choice.table, choice.reason) if isinstance(choice, Choice) else choice
    if choice is not None and not (isinstance(choice, tuple) and len(choice) == 2):
        raise InputError("choice must be what pt.choose_num_topics returns, or a pair of a table and a sentence")
    if not isinstance(diagnostics, Diagnosis | bool):
        raise InputError("diagnostics must be True, False or what pt.diagnose returns")
    columns = [] if corpus is None else list(_columns(corpus, by))
    cited, titles = (None, None) if corpus is None or cite is None else groups.column_of(corpus, cite)
    clusters = None if corpus is None else clusters_in(corpus, cluster)
    readings = [] if corpus is None else _readings(fit, corpus, proportions, threads)

    if corpus is not None:  # a loaded fit may not know the whole words behind its stems
        fit = replace(fit, forms=word_forms(fit.vocabulary, fit.preprocessor, corpus.texts, fit.word_forms))
    parts, text = Content(fit, readings), _text(fit, corpus, given)
    content = parts.topics() | parts.columns(columns, by is not None, clusters) | parts.pictures()
    content |= _regression(parts, corpus, effects, cluster)
    content |= {"examples": parts.examples(excerpts, titles), "fingerprint": names.fingerprint(fit)}
    content |= {"cited": cited and clipped(cited), "common": _too_common(text["options"])}
    answers, findings, content["tables"] = _diagnosis(fit, corpus, diagnostics)
    if choice is not None:
        content["choice"] = table("Numbers of topics tried", pd.DataFrame(choice[0])) | {"text": str(choice[1])}

    page = _render(
        content,
        title=title or f"{len(fit.inferencer.topics[0]):,} topics{f' in {len(corpus):,} documents' if corpus else ''}",
        description=description,
        fit=fit,
        corpus=corpus,
        answers=answers,
        findings=findings,
        variants=variants_section(fit),
        authors=authors_section(fit, corpus) if excerpts else None,
        correlations=correlations_section(fit),
        **text,
        excerpts=excerpts and corpus is not None,
        model_settings=_plain(fit.model.settings()),
        engine_settings=_plain(fit.run.settings),
        run=_run(fit.run),
        estimates=_plain({name: np.ravel(x)[0].item() for name, x in fit.parameters.items() if np.size(x) == 1}),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def _readings(fit: Fit, corpus: Corpus, proportions: Any, threads: int | None) -> list[shares.Reading]:
    proportions = fit.transform_layers(corpus, threads=threads) if proportions is None else proportions
    listed = isinstance(proportions, list | tuple) and all(np.ndim(layer) == 2 for layer in proportions)
    given = dict(enumerate(proportions if listed else [proportions]))
    if len(given) > fit.num_layers:
        raise InputError(f"proportions has {len(given)} layers, and the fit {fit.num_layers}")
    return [shares.read(fit, corpus, layer, given.get(layer), threads) for layer in range(fit.num_layers)]


def _columns(corpus: Corpus, by: Any) -> Iterator[groups.Groups | str]:
    """Each column's groups, or why it has none. Periods of time come first."""
    if hasattr(by, "items") and not hasattr(by, "dtype"):  # a mapping or a data frame
        yield from (groups.groups_by(corpus, {name: cells}) for name, cells in by.items())
    elif by is not None:
        wanted = [by] if isinstance(by, str) or hasattr(by, "dtype") else by
        yield from (groups.groups_by(corpus, name) for name in wanted)
    else:
        found: list[groups.Groups] = []
        for place, name in enumerate(groups.columns_of(corpus)):
            if place == _MOST_COLUMNS:
                yield f"the columns from {name!r} on were not looked at"
                break
            try:
                found.append(groups.groups_by(corpus, name, bins.FEW))
            except InputError as error:
                yield str(error)
        yield from sorted(found, key=lambda column: column.times is None)


def _regression(parts: Content, corpus: Corpus | None, effects: Any, cluster: Any) -> dict[str, Any]:
    fit, unasked = parts.fit, effects is True
    if not isinstance(effects, str | Regression | bool):
        raise InputError("effects must be a formula, a pt.Regression, or False")
    if isinstance(effects, Regression) and not np.array_equal(effects.fit.topic_word(), fit.topic_word()):
        raise InputError("the effects are those of another fit")
    if effects is False or (unasked and (corpus is None or not own_formula(fit))):
        return {}
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # the page shows the notes
        try:
            if not isinstance(effects, Regression):
                effects = Regression(fit, None if effects is True else effects, corpus, cluster=cluster)
            return {"regression": regression_content(effects, parts.offsets[effects.layer])}
        except InputError as error:
            if not unasked:
                raise
            return {"no_regression": clipped(error, 300)}


def _diagnosis(fit: Fit, corpus: Corpus | None, wanted: Diagnosis | bool) -> tuple[Any, list[Finding], list[Any]]:
    """The answers, the findings (gravest first) and the tables. The page writes topics' names, which readers change."""
    if wanted is False:
        return (), [], []
    found = diagnose(fit, corpus if fit.corpus is None else None, brief=True) if wanted is True else wanted
    frames = dict(found.tables)
    if "Topics" in frames:
        frames["Topics"] = frames["Topics"].drop(columns="name").rename(columns={"share": "share of a sample"})
    tables = [table(title, frame) for title, frame in frames.items()]
    return found.answers, sorted(found.findings, key=lambda finding: _LEVELS.index(finding.level)), tables


def _text(fit: Fit, corpus: Corpus | None, given: Corpus | None) -> dict[str, Any]:
    """How text became counts. The corpus that chose the fit's vocabulary also knows why each other word is out."""
    if corpus is None:
        return {"options": [(*pair, "") for pair in options_of(fit.preprocessor).items()], "notes": []}
    if given is not None and given.preprocessor == fit.preprocessor and given.vocabulary == fit.vocabulary:
        corpus = given
    # Each note in parts, of which every second is an excerpt. So is a quoted cell, which may be a document.
    notes = [_QUOTED.split(text) if _OF_A_ROW.search(text) else [text] for text in corpus.skipped]
    notes += [[note.text, f" {note.quotation}".rstrip()] for note in corpus.account.notes]
    return {"options": corpus.account.options(), "notes": [list(map(examples.masked, parts)) for parts in notes]}


def _too_common(options: list[tuple[str, str, str]]) -> list[str]:
    """The words that Method names under max_df, so that a search can say why no topic has them."""
    listed = "".join(removed.partition(": ")[2] for name, _, removed in options if name == "max_df")
    return re.sub(r" and [\d,]+ more$", "", listed).split(", ") if listed else []


def _run(run: Run) -> dict[str, Any]:
    ends = {True: ", until it levelled off", False: ", and still changing", None: ""}
    end = ", cut short" if run.interrupted else ends[run.levelled_off]
    steps = {"steps": f"{run.steps:,}{end}"} if run.steps else {}
    return {"result": run.kind, **steps, "seed": run.seed, "threads": run.threads, "seconds": f"{run.seconds:.1f}"}


def _plain(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings that can be shown in a line. A path would tell readers about the author's machine."""
    shown = {}
    for name, value in settings.items():
        if isinstance(value, Mapping) and "name" in value:
            value = ", ".join(str(item) if key == "name" else f"{key} {item}" for key, item in value.items())
        elif isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value):
            value = ", ".join(f"{item:.4g}" for item in value)
        if isinstance(value, str | int | float) and value != "":
            shown[name] = f"{value:.4g}" if isinstance(value, float) else clipped(os.path.basename(str(value)))
    return shown


def _render(content: dict[str, Any], **values: Any) -> str:
    def asset(name: str) -> str:
        return (resources.files("ppl_topics.viz") / "assets" / name).read_text("utf-8")

    own = "\n".join(asset(f"{name}.js") for name in _SCRIPTS)
    scripts = [f"/*\n{asset('vendor/d3.LICENSE')}*/\n{asset('vendor/d3.min.js')}", f'"use strict";\n{own}']
    # The page's policy lets the browser run these two scripts, and fetch nothing.
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["thousands"] = "{:,}".format
    return environment.from_string(asset("report.html.jinja")).render(
        values,
        content=content,
        data=encoded(content),
        style=asset("report.css"),
        scripts=scripts,
        hashes=hashes,
        version=__version__,
    )
