"""The commands that diagnose a fit, extend its chains, and compare several."""

import ast
import inspect
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

from ppl_topics.cli import destination, fit_commands
from ppl_topics.cli import options as opt
from ppl_topics.cli.report_commands import EXCERPTS_NOTE, NoExcerpts
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

WARNED = 3  # the exit code
_COMPARISON_FILES = "comparison.csv", "runs.csv", "comparison.png"


def diagnose(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: Annotated[Path | None, Argument(help="The training documents, for the checks that need words.")] = None,
    held_out: Annotated[Path | None, Option(help="Other documents, which the topics should predict.")] = None,
    about: Annotated[str | None, Option(help="The sites whose intervals are in question; by default all.")] = None,
    label: opt.Label = None,
    tables: Annotated[bool, Option("--tables", help="Also print the tables, the long ones abridged.")] = False,
    out: Annotated[Path | None, Option(help="A folder to write each table to, as CSV.")] = None,
    strict: Annotated[bool, Option("--strict", help=f"Exit with code {WARNED} unless both answers are yes.")] = False,
    seed: opt.Seed = 0,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Say whether a saved fit's topics are real, and whether its intervals can be trusted."""
    from ppl_topics import diagnostics
    from ppl_topics.cli import output

    results = out and destination.claim_folder(context, out, ["diagnosis-topics.csv"], overwrite)
    result = opt.open_fit(model)
    corpus = source.read_for(result, documents, label) if documents else None
    others = source.read_for(result, held_out) if held_out else None
    for each in filter(None, (corpus, others)):
        output.note(output.describe(each))
    found = diagnostics.diagnose(result, corpus, held_out=others, about=about, seed=seed)
    if results:
        with results.together() as folder:
            for title, table in found.tables.items():
                _write(table, folder / f"diagnosis-{title.lower().replace(' ', '-')}.csv")
    if as_json:
        output.print_json(found.to_dict())
    else:
        print(found)
        for call in dict.fromkeys(answer.call for answer in found.answers if answer.call):
            if command := _as_command(call, model, documents):
                print(f"For {call}\n  {command}")
        for title, table in found.tables.items() if tables else ():
            print(f"\n{title}\n{table.to_string(index=False, max_rows=60, float_format='{:.4g}'.format)}")
    if strict and not found.ok:
        raise Exit(WARNED)


def extend(
    context: Context,
    model: opt.Saved,
    documents: Annotated[Path, Argument(help="The training documents.")],
    out: Annotated[Path, Option(help="The folder for the new model and its tables and report.")],
    source: opt.Source,
    sweeps: Annotated[int | None, Option(help="How many more to keep.  [default: as many again]")] = None,
    until: Annotated[str | None, Option(help="Then go on until these sites, or all, are reliable.")] = None,
    restart: Annotated[
        bool, Option("--restart", help="Count the run so far as warm-up, and go on from the best chain.")
    ] = False,
    label: opt.Label = None,
    no_excerpts: NoExcerpts = False,
    keep_documents: fit_commands.KeepDocuments = False,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
    as_json: opt.Json = False,
) -> None:
    """Let a saved sampler's chains go on, for more draws. The saved run is first repeated from its seed."""
    from ppl_topics import inference
    from ppl_topics.cli import output, resuming

    results, fit = resuming.claim(context, out, fit_commands.FILES, overwrite), opt.open_fit(model)
    corpus = source.read_for(fit, documents, label)
    output.note(output.describe(corpus))
    with resuming.checkpointed(out, overwrite):
        longer = inference.extend(fit, sweeps, until=until, restart=restart, corpus=corpus, progress=not quiet)
        fit_commands.present(longer, corpus, results, None, as_json, {"excerpts": not no_excerpts}, keep_documents)
    output.note(f"The chains have now run {longer.run.steps:,} sweeps, up from {fit.run.steps:,}.")
    if not no_excerpts and corpus.texts is not None:
        output.note(EXCERPTS_NOTE)


def compare(
    context: Context,
    documents: opt.Documents,
    source: opt.Source,
    training: opt.Training,
    words: opt.Words,
    model: Annotated[list[str] | None, Option(help="Models' names: lda,etm.  [default: lda]")] = None,
    engine: Annotated[list[str] | None, Option(help=f"Any of {opt.ENGINES}.  [default: each model's own]")] = None,
    topics: Annotated[
        list[str] | None,
        Option(help="Sizes to try: 10,20,40. For a layered model, repeat it with each list of widths."),
    ] = None,
    label: opt.Label = None,
    start: Annotated[
        str | None,
        Option(help="One start for all engines: random, warm, consensus or anchors.  [default: each one's own]"),
    ] = None,
    test: Annotated[float, Option(help="The share of the documents to hold out.")] = 0.2,
    seeds: Annotated[int, Option(help="Fits of each candidate.")] = 3,
    points: Annotated[int, Option(help="Lengths of run on each curve.")] = 4,
    jobs: Annotated[int, Option(help="Fits to run at once, each in its own process.")] = 1,
    out: Annotated[Path | None, Option(help="A folder for comparison.csv, runs.csv and comparison.png.")] = None,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
    as_json: opt.Json = False,
) -> None:
    """Compare engines, models or numbers of topics on one split of the documents."""
    from ppl_topics import catalog
    from ppl_topics.cli import output
    from ppl_topics.diagnostics import comparison

    results = out and destination.claim_folder(context, out, _COMPARISON_FILES, overwrite)
    names, engines = _names(model) or ["lda"], _names(engine)
    candidates, taken = [], set()
    accepted = {name: inspect.signature(catalog.entry(name).model.__init__).parameters.keys() for name in names}
    known = set().union(*accepted.values())
    for name in names:
        runners, settings = training.engines(name, engines or [None], alone=len(names) == 1)
        taken |= {setting for runner in runners for setting in vars(runner)}
        sizes = [opt.parsed(each) for each in topics or []]
        if not catalog.entry(name).layered:
            sizes = [size for each in sizes for size in (each if isinstance(each, list) else [each])]
        settings = {key: value for key, value in settings.items() if key in accepted[name] or key not in known}
        models = {name: catalog.create(name, **settings)}
        chosen = dict(zip(engines or [""], runners, strict=True))
        candidates += comparison.candidates(models, chosen, sizes or None, named=len(names) > 1)
    for option in ("sweeps", "chains", "epochs", "device"):
        if getattr(training, option) is not None and option not in taken:
            raise InputError(f"--{option} applies to none of these models' engines; see --engine")
    if len({candidate.name for candidate in candidates}) < len(candidates):
        raise InputError("a model, an engine or a size is given twice")
    corpus = source.read(documents, label, **words.options())
    output.note(output.describe(corpus))
    found = comparison.run(
        candidates, corpus, test, seeds, points if out or as_json else 1, threads, jobs, not quiet, start
    )
    if results:
        from matplotlib.figure import Figure

        from ppl_topics.compute.atomic import replacing

        found.plot((figure := Figure((7, 4.2), layout="constrained")).add_subplot())
        with results.together() as folder, replacing(folder / _COMPARISON_FILES[2]) as file:
            _write(found.table, folder / _COMPARISON_FILES[0])
            _write(found.runs, folder / _COMPARISON_FILES[1])
            figure.savefig(file, format="png", dpi=150)
    if as_json:
        output.print_json(found.to_dict())
    else:
        print(found)
    output.note(f"Wrote {', '.join(_COMPARISON_FILES)} to {out}" if out else "With --out, there is also a plot.")


COMMANDS = diagnose, extend, compare


def _as_command(call: str, model: Path, documents: Path | None) -> str | None:
    """What a verdict's Python call is on the command line."""
    node: Any = ast.parse(call, mode="eval").body
    files = shlex.join([str(model), str(documents or "DOCUMENTS")])
    given: Any = {each.arg: each.value.value for each in node.keywords if isinstance(each.value, ast.Constant)}
    if node.func.attr == "diagnose":
        return f"run: ppl-topics diagnose {files}"
    if node.func.attr == "extend":
        until = f" --until {shlex.quote(given['until'])}" if "until" in given else ""
        restart = " --restart" * ("restart" in given)
        return f"run: ppl-topics extend {files}{until}{restart} --out FOLDER, with the options that read your file"
    if node.func.attr == "refit":  # that command runs one chain
        sweeps = node.args[1].args
        return f"run: ppl-topics refit {files} --sweeps {sweeps[0].value} --out FOLDER" if sweeps else None
    if node.args[1].id != "corpus":
        return None
    options = ["--model", str(node.args[0].value)] if isinstance(node.args[0], ast.Constant) else []
    options += ["--topics", str(given["num_topics"])] if "num_topics" in given else []
    for engine in node.args[2:]:
        settings = [("draws" if engine.func.attr == "NUTS" else "sweeps", each) for each in engine.args]
        settings += [(each.arg, each.value) for each in engine.keywords]
        options += ["--engine", engine.func.attr.lower(), *(f"--set {name}={v.value}" for name, v in settings)]
    dropped = "the engine's settings" + " or --topics" * (len(node.keywords) > len(given))
    return f"run ppl-topics fit again without {dropped}" + f", and with: {' '.join(options)}" * bool(options)


def _names(items: list[str] | None) -> list[str]:
    return [name.lower() for names in opt.word_lists(items) or [] for name in names]


def _write(table: "pd.DataFrame", path: Path) -> None:
    from ppl_topics.cli.output import Table

    Table({str(name): column.tolist() for name, column in table.items()}).write(path)
