"""The commands that read a saved model."""

from typing import Annotated

from typer import Context, Option

from ppl_topics.cli import destination
from ppl_topics.cli import options as opt
from ppl_topics.errors import InputError


def topics(
    model: opt.Saved,
    words: Annotated[int, Option(help="Words for each topic.")] = 10,
    layer: opt.Layer = 0,
    as_json: opt.Json = False,
) -> None:
    """Print a saved model's topics."""
    from ppl_topics.cli import output

    result = opt.open_fit(model)
    if as_json:
        output.topic_table(result, words, layers=[layer]).write(None, as_json)
    else:
        output.print_topics(result, words, layer)


def transform(
    context: Context,
    model: opt.Saved,
    source: opt.Source,
    documents: opt.Documents,
    out: opt.TableFile = None,
    layer: opt.Layer = 0,
    refine: Annotated[int, Option(help="Steps that improve a guide's answer.")] = 0,
    threads: opt.Threads = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Give the topic proportions of new documents, a row for each."""
    from ppl_topics.cli import output

    destination.claim(context, out, overwrite)
    result = opt.open_fit(model)
    corpus = source.read_for(result, documents)
    output.note(output.describe(corpus))
    proportions = result.transform(corpus, layer, refine=refine, threads=threads)
    output.proportion_table(result, corpus, proportions, layer).write(out, as_json)


def evaluate(
    model: opt.Saved,
    source: opt.Source,
    documents: opt.Documents,
    label: opt.Label = None,
    seed: opt.Seed = 0,
    threads: opt.Threads = None,
    as_json: opt.Json = False,
) -> None:
    """Score a model on documents it has not seen; with --label, against their labels too."""
    from ppl_topics import evaluation
    from ppl_topics.cli import output
    from ppl_topics.evaluation.held_out import too_short

    result = opt.open_fit(model)
    corpus = source.read_for(result, documents, label)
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
            try:
                classes = evaluation.classification(result, *corpus.split(0.5, seed))  # trained on one half
            except InputError as error:
                classes = {}
                output.note(f"note: classification is not scored: {error}")
            scores |= {f"clustering {key}": value for key, value in clusters.items()}
            scores |= {f"classification {key}": value for key, value in classes.items()}
    if as_json:
        return output.print_json(scores | {"documents too short for perplexity": too_short(corpus)})
    for name, value in scores.items():
        print(f"{name:<24} {value:.3f}")


COMMANDS = topics, transform, evaluate
