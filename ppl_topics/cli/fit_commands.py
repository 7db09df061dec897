"""The commands that train a model and write its results."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from ppl_topics.cli import destination, team
from ppl_topics.cli import options as opt
from ppl_topics.cli.report_commands import EXCERPTS_NOTE, REPORT_FILE, NoExcerpts
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    from ppl_topics.corpus import Corpus
    from ppl_topics.results import Fit

FILES = opt.MODEL_FILE, "topics.csv", "documents.csv", REPORT_FILE
KeepDocuments = Annotated[
    bool,
    Option("--keep-documents", help="Let the saved model reveal single documents; GraphLDA then updates without them."),
]


def demo(
    context: Context,
    out: Annotated[Path | None, Option(help="The folder for the results.  [default: a new one, demo-topics]")] = None,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
    as_json: opt.Json = False,
) -> None:
    """Find topics in the State of the Union addresses."""
    from ppl_topics import catalog
    from ppl_topics.cli import output
    from ppl_topics.corpus.demo import CREDIT, state_of_the_union
    from ppl_topics.inference import Gibbs

    folders = (Path("demo-topics" + f"-{number}" * (number > 1)) for number in itertools.count(1))
    out = out or next(each for each in folders if overwrite or not each.exists() or destination.is_unfinished(each))
    results = destination.claim_folder(context, out, FILES, overwrite)
    corpus = state_of_the_union()
    output.note(f"{CREDIT}\n{output.describe(corpus)}")
    result = catalog.fit("lda", corpus, Gibbs(sweeps=200), num_topics=24, threads=threads, progress=not quiet)
    page = {
        "title": "The State of the Union in 24 topics",
        "description": CREDIT.replace("`", ""),
        "by": ["year", "president"],
        "cite": "address",
    }
    present(result, corpus, results, threads, as_json, page)


def fit(
    context: Context,
    documents: opt.Documents,
    out: Annotated[Path, Option(help="The folder for model.ppt, topics.csv, documents.csv and report.html.")],
    source: opt.Source,
    training: opt.Training,
    words: opt.Words,
    model: Annotated[str, Option(help="The model's name.")] = "lda",
    topics: Annotated[
        str | None, Option(help="How many topics; for layers a list such as 100,30,8.  [default: chosen for you]")
    ] = None,
    engine: Annotated[str | None, Option(help=f"{opt.ENGINES}.  [default: the model's own]")] = None,
    label: opt.Label = None,
    no_excerpts: NoExcerpts = False,
    keep_documents: KeepDocuments = False,
    seed: opt.Seed = 0,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
    as_json: opt.Json = False,
) -> None:
    """Fit a model, print its topics, and write the results and a report. Under torchrun its processes share the fit."""
    from ppl_topics import catalog
    from ppl_topics.cli import output, resuming
    from ppl_topics.diagnostics import sizing
    from ppl_topics.results import supervision

    results = None if team.rank() else resuming.claim(context, out, FILES, overwrite)
    (runner,), settings = training.engines(model, [engine])
    if topics is not None and "num_topics" in settings:
        raise InputError("num_topics is given both by --topics and by --set; leave one out")
    settings |= opt.given(num_topics=opt.parsed(topics))
    sizes = sizing.sizes_for(model, settings)
    trial = catalog.create(model, **settings | sizes(2))  # refuses a wrong setting before any work
    source.check_use(trial)
    corpus = trial.prepared(source.read(documents, label, **words.options()))
    output.note(output.describe(corpus))
    if model.lower() == "lda" and corpus.is_short and corpus.texts is not None:
        output.note(_suggestion(corpus))
    if label is not None and not (hasattr(trial, "coding") or getattr(trial, "named", None)):
        output.note(f"note: {model} does not learn from labels, so --label plays no part in the fit; slda does")
    page: dict[str, Any] = {"title": f"Topics in {documents.absolute().name}", "excerpts": not no_excerpts}
    if sizes(2) and corpus.num_tokens:
        processes, size = team.processes(), 0
        if not processes.rank:
            choice = sizing.choose_num_topics(corpus, seed=seed, threads=threads)
            output.note(f"{choice.reason} Set the number yourself with --topics.")
            size, page["choice"] = choice.num_topics, (choice.table, choice.reason)
        settings |= sizes(int(processes.listed(size)[0]))
    elif "num_topics" not in settings:
        output.note(f"Without --topics, {model} takes its size from its labels, its settings or its own sampler.")
    with resuming.shared(out, overwrite) as checkpoint:
        options: dict[str, Any] = {"seed": seed, "threads": threads, "progress": not quiet, "checkpoint": checkpoint}
        result = catalog.fit(model, corpus, runner, distributed=team.is_shared(), **settings | options)
        if results is None:
            return
        present(result, corpus, results, threads, as_json, page, keep_documents)
    if "coefficients" in result.parameters and hasattr(trial, "coding"):
        output.note(supervision.described(result))
    if not no_excerpts and corpus.texts is not None:
        output.note(EXCERPTS_NOTE)


def _suggestion(corpus: "Corpus") -> str:
    from ppl_topics.corpus.embeddings import MULTILINGUAL, SUGGESTED

    encoder = SUGGESTED if set(corpus.preprocessor.languages) <= {"english"} else MULTILINGUAL
    return (
        f"note: these texts are short, with {corpus.lengths[~corpus.empty].mean():.0f} words to model in each, so "
        f"sentence embeddings should give clearer topics: --model contextual --encoder {encoder} "
        "(after pip install 'ppl-topics[embeddings]')"
    )


def present(
    result: "Fit",
    corpus: "Corpus",
    results: destination.Destination,
    threads: int | None,
    as_json: bool,
    page: dict[str, Any],
    keep_documents: bool = False,
) -> None:
    """Files come before printing, so that a closed pipe costs nothing."""
    from ppl_topics import viz
    from ppl_topics.cli import output
    from ppl_topics.results.reading import Reading

    out, layers = results.folder, result.transform_layers(corpus, threads=threads)
    readings = [Reading(corpus, proportions) for proportions in layers]
    topics = output.topic_table(result, 20, readings)
    with results.together() as folder:
        result.save(folder / FILES[0], keep_documents=keep_documents)
        topics.write(folder / FILES[1])
        output.proportion_table(result, corpus, layers[0]).write(folder / FILES[2])
        viz.report(result, folder / FILES[3], corpus, proportions=layers, threads=threads, **page)
    if as_json:
        found = {"model": repr(result.model), "run": vars(result.run), "choice": page.get("choice", [None] * 2)[1]}
        output.print_json(found | {"files": [str(out / name) for name in FILES], "topics": topics.records()})
    for layer in () if as_json else reversed(range(result.num_layers)):
        if result.num_layers > 1:
            print(f"Layer {layer}")
        output.print_topics(result, 10, layer, readings[layer].shares)
    output.note_lone_topics(result)
    if result.run.levelled_off is False:
        output.note(f"The fit was still changing when it reached its limit of {result.run.steps:,} steps.")
    output.note(f"Wrote {', '.join(FILES[:3])} to {out}. Open {out / FILES[3]} to browse the topics.")


COMMANDS = demo, fit
