"""The commands. Results go to standard output, and progress and notes to standard error."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ppl_topics.cli import options as opt
from ppl_topics.errors import DivergenceError

if TYPE_CHECKING:
    from ppl_topics.corpus import Corpus
    from ppl_topics.results import Fit

_FILES = opt.MODEL_FILE, "topics.csv", "documents.csv"


def demo(
    out: Annotated[Path | None, Option(help="Also write the model and its tables to this folder.")] = None,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
) -> None:
    """Find topics in the State of the Union addresses."""
    from ppl_topics import catalog
    from ppl_topics.cli import output
    from ppl_topics.corpus.demo import CREDIT, state_of_the_union
    from ppl_topics.inference import Gibbs

    output.check_outputs([out / name for name in _FILES] if out else [], overwrite)
    corpus = state_of_the_union()
    output.note(f"{CREDIT}\n{output.describe(corpus)}")
    result = catalog.fit("lda", corpus, Gibbs(sweeps=200), num_topics=24, threads=threads, progress=not quiet)
    _present(result, corpus, out, threads)


def fit(
    documents: opt.Documents,
    out: Annotated[Path, Option(help="The folder for model.ppt, topics.csv and documents.csv.")],
    model: Annotated[str, Option(help="The model's name.")] = "lda",
    topics: Annotated[str | None, Option(help="How many topics; for layers a list such as 100,30,8.")] = None,
    text: opt.Text = None,
    label: opt.Label = None,
    engine: Annotated[str | None, Option(help="gibbs, svi, hybrid or anchors.  [default: the model's own]")] = None,
    sweeps: Annotated[int | None, Option(help="Gibbs sweeps.  [default: until the fit levels off]")] = None,
    chains: Annotated[int | None, Option(help="Gibbs chains; the best is kept.")] = None,
    epochs: Annotated[int | None, Option(help="SVI epochs.  [default: until the fit levels off]")] = None,
    device: Annotated[str | None, Option(help="SVI's device: auto, cpu or cuda.")] = None,
    seed_words: Annotated[
        list[str] | None, Option(metavar="WORDS", help="Seed a topic with words: a,b,c. Repeat it for more topics.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting of the model or the engine.")
    ] = None,
    stop_words: Annotated[str, Option(help="english, none, or a file of words.")] = "english",
    min_df: Annotated[str | None, Option(help="Drop words in fewer documents (a count, or a share).")] = None,
    max_df: Annotated[str | None, Option(help="Drop words in more documents (a count, or a share).")] = None,
    max_words: Annotated[int | None, Option(help="Keep the most frequent words.  [default: 20000]")] = None,
    min_length: Annotated[int | None, Option(help="Drop shorter words.  [default: 2]")] = None,
    encoding: opt.Encoding = "utf-8-sig",
    seed: opt.Seed = 0,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    quiet: opt.Quiet = False,
) -> None:
    """Fit a model, print its topics, and write the results."""
    from ppl_topics import catalog
    from ppl_topics.cli import output
    from ppl_topics.corpus import Corpus
    from ppl_topics.corpus.files import read_words

    output.check_outputs([out / name for name in _FILES], overwrite)
    chosen = opt.assignments(settings) | opt.given(num_topics=opt.parsed(topics), seed_words=opt.word_lists(seed_words))
    runner = opt.make_engine(
        model, engine, chosen, opt.given(sweeps=sweeps, chains=chains, epochs=epochs, device=device)
    )
    program = catalog.create(model, **chosen)
    stops = None if stop_words == "none" else read_words(Path(stop_words)) if Path(stop_words).is_file() else stop_words
    limits = opt.given(min_df=opt.parsed(min_df), max_df=opt.parsed(max_df), max_words=max_words, min_length=min_length)
    corpus = Corpus.read(documents, text, label, encoding=encoding, stop_words=stops, **limits)
    output.note(output.describe(corpus))
    try:
        result = catalog.fit(program, corpus, runner, seed=seed, threads=threads, progress=not quiet)
    except DivergenceError as error:
        out.mkdir(parents=True, exist_ok=True)
        error.fit.save(kept := out / "last-good.ppt")
        output.note(f"Wrote the last good parameters to {kept}")
        raise
    _present(result, corpus, out, threads)


def _present(result: "Fit", corpus: "Corpus", out: Path | None, threads: int | None) -> None:
    """Files come before printing, so that a closed pipe costs nothing."""
    from ppl_topics.cli import output

    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        result.save(out / _FILES[0])
    layers = [result.transform(corpus, layer, threads=threads) for layer in range(result.num_layers)]
    shares = [output.prevalence(corpus, proportions) for proportions in layers]
    if out is not None:
        output.write_csv(out / _FILES[1], output.topic_rows(result, shares))
        output.write_csv(out / _FILES[2], output.document_rows(corpus, {}, layers[0]))
    for layer in reversed(range(result.num_layers)):
        if result.num_layers > 1:
            print(f"Layer {layer}")
        output.print_topics(result, 10, layer, shares[layer])
    if result.run.levelled_off is False:
        output.note(f"The fit was still changing when it reached its limit of {result.run.steps:,} steps.")
    if out is not None:
        output.note(f"Wrote {', '.join(_FILES)} to {out}")


def topics(
    model: opt.Saved, words: Annotated[int, Option(help="Words for each topic.")] = 10, layer: opt.Layer = 0
) -> None:
    """Print a saved model's topics."""
    from ppl_topics.cli import output

    output.print_topics(opt.open_fit(model), words, layer)


def transform(
    model: opt.Saved,
    documents: opt.Documents,
    out: Annotated[Path | None, Option(help="The CSV file to write.  [default: standard output]")] = None,
    text: opt.Text = None,
    layer: opt.Layer = 0,
    refine: Annotated[int, Option(help="Steps that improve an encoder's output.")] = 0,
    encoding: opt.Encoding = "utf-8-sig",
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Give the topic proportions of new documents, a row for each."""
    from ppl_topics.cli import output

    output.check_outputs([out] if out else [], overwrite)
    result = opt.open_fit(model)
    corpus = opt.read_for(result, documents, text, None, encoding)
    output.note(output.describe(corpus))
    output.write_csv(
        out, output.document_rows(corpus, {}, result.transform(corpus, layer, refine=refine, threads=threads))
    )


def evaluate(
    model: opt.Saved,
    documents: opt.Documents,
    text: opt.Text = None,
    label: opt.Label = None,
    encoding: opt.Encoding = "utf-8-sig",
    seed: opt.Seed = 0,
    threads: opt.Threads = None,
) -> None:
    """Score a model on documents it has not seen; with --label, against their labels too."""
    from ppl_topics import evaluation
    from ppl_topics.cli import output

    result = opt.open_fit(model)
    corpus = opt.read_for(result, documents, text, label, encoding)
    output.note(output.describe(corpus))
    scores = {
        "perplexity": evaluation.perplexity(result, corpus, seed=seed, threads=threads),
        "coherence (NPMI)": evaluation.coherence(result, corpus),
        "diversity": evaluation.diversity(result),
    }
    if label is not None:
        coding = getattr(result.model, "coding", None)
        if coding is not None:
            scores |= {f"prediction {key}": value for key, value in evaluation.prediction(result, corpus).items()}
        if coding is None or coding.classes is not None:
            clusters = evaluation.clustering(result, corpus, seed=seed)
            classes = evaluation.classification(result, *corpus.split(0.5, seed))  # trained on one half
            scores |= {f"clustering {key}": value for key, value in clusters.items()}
            scores |= {f"classification {key}": value for key, value in classes.items()}
    for name, value in scores.items():
        print(f"{name:<24} {value:.3f}")
