"""The layered models under default settings: what depth, the upper layers and training are worth.

Fits use one thread, and times are processor seconds.
"""

from functools import cache, partial
from typing import Any

import numpy as np

import ppl_topics as pt
from benchmarks.common import main, row, spent, splits
from benchmarks.deep import SAWTOOTH, SEEDS, scores, shown
from benchmarks.knowledge import GROUPS, taxonomy
from benchmarks.papers.runs import Protocol
from ppl_topics.inference import SVI

WIDTHS, WIDE = (100, 30, 8), (256, 64, 16)


@cache
def fitted(model: str, name: str, seed: int, engine: Any, widths: Any = WIDTHS) -> tuple[float, pt.Fit]:
    return spent(lambda: pt.fit(model, splits(name)[0], engine, num_topics=widths, seed=seed, threads=1))


def parent_closeness(fit: pt.Fit) -> float:
    """How often a parent is closer to one of its children than to a topic that is not, in Hellinger distance between
    word distributions."""
    graph, wins = fit.graph(), []
    for layer in range(1, fit.num_layers):
        for parent, near in enumerate(np.sqrt(fit.topic_word(layer)) @ np.sqrt(fit.topic_word(layer - 1)).T):
            child = np.array([graph.has_edge((layer, parent), (layer - 1, topic)) for topic in range(len(near))])
            wins += (near[child, None] > near[~child]).ravel().tolist()
    return float(np.mean(wins))


def parent_labels(fit: pt.Fit, test: pt.Corpus) -> tuple[float, float]:
    """The model never sees labels. Cosines between topics' label profiles: parent and child, and other such pairs."""
    labels, graph = test.labels[:, None] == np.unique(test.labels), fit.graph()
    profiles = [np.sqrt(labels.T @ layer) for layer in fit.transform_layers(test, threads=1)]
    profiles = [(profile - profile.mean(0)) / np.linalg.norm(profile - profile.mean(0), axis=0) for profile in profiles]
    pairs: dict[bool, list[float]] = {True: [], False: []}
    for layer in range(1, fit.num_layers):
        for (parent, child), value in np.ndenumerate(profiles[layer].T @ profiles[layer - 1]):
            pairs[graph.has_edge((layer, parent), (layer - 1, child))].append(value)
    return float(np.mean(pairs[True])), float(np.mean(pairs[False]))


def group_clusters(fit: pt.Fit, name: str) -> list[float]:
    """Purity and NMI in percent, of the top layer's proportions against the six groups of the subjects."""
    (source, concepts), test = taxonomy(name), splits(name)[1]
    graph, known = pt.taxonomy.read_graph(source), np.isin(concepts, list(GROUPS))
    groups = [next(iter(graph.pred[concept])) for concept in concepts[known]]
    labelled = pt.Corpus.from_counts(test.counts[known], test.vocabulary, groups)
    clusters = pt.clustering(fit, labelled, layer=fit.num_layers - 1)
    return [100 * clusters["purity"], 100 * clusters["nmi"]]


def layered(model: str, name: str) -> None:
    (times, group), (train, test) = zip(*(fitted(model, name, seed, None) for seed in SEEDS), strict=True), splits(name)
    values = scores(list(group), name, "hyperminer")
    met = values[0] <= 1630 and values[1] >= 0.30 and values[2] >= 0.60
    row(f"{model}: perplexity / NPMI / diversity", shown(values), target="1,630 / .30 / .60", met=met)
    row(f"{model}: seconds of the slowest fit", f"{max(times):.0f}", target="180", met=max(times) <= 180)
    target, met = ("60 / 55", values[3] >= 60 and values[4] >= 55) if model in SAWTOOTH else ("", None)
    row(f"{model}: purity / NMI, HyperMiner's protocol", f"{values[3]:.1f} / {values[4]:.1f}", target=target, met=met)
    top = np.mean([[pt.coherence(fit, train, layer=2), pt.diversity(fit, layer=2)] for fit in group], 0)
    met = top[0] >= 0.22 and top[1] >= 0.75
    row(f"{model}: top layer's NPMI / diversity", f"{top[0]:.3f} / {top[1]:.2f}", target=".22 / .75", met=met)
    if name == "20ng":
        ours = np.mean([group_clusters(fit, name) for fit in group], 0)
        lda = np.mean([group_clusters(fitted("lda", name, seed, None, 8)[1], name) for seed in SEEDS], 0)
        texts = ("{:.1f} / {:.1f}".format(*each) for each in (ours, lda))
        row(f"{model}: top layer's purity / NMI, and LDA's", *texts, target="no worse", met=all(ours >= lda))
    related, unrelated = parent_labels(group[0], test)
    closeness = f"{np.mean([parent_closeness(fit) for fit in group]):.1%}; {related:.2f} against {unrelated:.2f}"
    row(f"{model}: parent nearer its child than another topic; correlation of their labels", closeness)
    print(*(" ".join(words) for words in group[0].top_words(8, 2)), sep="\n")


def training(model: str, name: str) -> None:
    """The first seed's default fit, beside its start, a run three times as long, and one that no sampler started."""
    default = fitted(model, name, 0, None)[1]
    engines = {"default": None, "start": SVI(1, learning_rate=1e-9), "longer": SVI(3 * default.run.steps)}
    for title, engine in (engines | {"random start": SVI(start="random")}).items():
        seconds, fit = fitted(model, name, 0, engine)
        own = pt.perplexity(fit, splits(name)[1], inference="own", threads=1)
        text = f"{own:,.0f} / {shown(scores([fit], name))}; {fit.run.steps} epochs, {seconds:.0f} s"
        row(f"{model}, {title}: own perplexity / topics alone / NPMI / diversity", text)


def depth(model: str, name: str) -> None:
    """On 2,000 words."""
    train, test = Protocol().corpora(name, 2000)
    for widths in (WIDE[:1], WIDE):
        seconds, fit = spent(partial(pt.fit, model, train, num_topics=widths, threads=1))
        kinds = [(fit, "own"), (fit, "shared"), *([] if model == "pgbn" else [(fit.refined(20), "own")])]
        values = " / ".join(f"{pt.perplexity(each, test, inference=how, threads=1):.1f}" for each, how in kinds)
        reading = spent(partial(fit.transform, test, threads=1), 3 if model != "pgbn" else 1)[0]
        row(
            f"{model}, {widths}: own perplexity / topics alone / refined; fit; transform",
            f"{values}; {seconds:.0f} s; {reading:.2f} s",
        )


if __name__ == "__main__":
    parts = {model: partial(layered, model) for model in (*SAWTOOTH, "pgbn")}
    parts |= {f"depth-{model}": partial(depth, model) for model in (*SAWTOOTH, "pgbn")}
    parts |= {f"training-{model}": partial(training, model) for model in ("sawetm", "hyperminer")}
    main(__doc__, parts, ["20ng"])
