"""TopicNet (Duan et al., NeurIPS 2021). Figures in brackets are from the paper's tables 1 and 2.

What differs from the paper:

- RCV1 and the three million Wikipedia articles were not available.
- The words are the commonest under our own tokeniser and stop list, so perplexities compare in their order only.
- The neural models have this library's start, guide and objective, and stop by its rule.
- The paper's DLDA-Gibbs is PGBN here and its AVITM is ProdLDA. The library has no DLDA-TLASGR.
- The WordNet tree is built by `topic_tree`, with the paper's widths as limits.
"""

from functools import partial
from typing import Any

import numpy as np

import ppl_topics as pt
from benchmarks.common import spent
from benchmarks.papers.runs import Experiment, Protocol, main
from benchmarks.papers.tables import claims, comparison, section, table

WIDTHS = 256, 224, 192, 160, 128, 112, 96, 80, 64, 56, 48, 40, 32, 16, 8
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "LDA": ("lda", {}),
    "ProdLDA": ("prodlda", {"hidden_dim": 256}),
    "NVITM": ("nvitm", {"hidden_dim": 256}),
    "ETM": ("etm", {"hidden_dim": 256, "embedding_dim": 100}),
    "PGBN": ("pgbn", {}),
    "WHAI": ("whai", {"hidden_dim": 256}),
    "SawETM": ("sawetm", {"hidden_dim": 256, "embedding_dim": 100}),
    "Gaussian SawETM": ("gaussian-sawetm", {"hidden_dim": 256, "embedding_dim": 100}),
    "TopicNet": ("topicnet", {"hidden_dim": 256, "embedding_dim": 50}),
}
DEEP = "PGBN", "WHAI", "SawETM", "Gaussian SawETM"
#: By model and depth, on 20 Newsgroups.
PERPLEXITY = {
    "LDA, 1": 735, "ProdLDA, 1": 784, "ETM, 1": 742,
    "PGBN, 1": 702, "PGBN, 5": 678, "PGBN, 15": 670,
    "WHAI, 1": 762, "WHAI, 5": 726, "WHAI, 15": 724,
    "SawETM, 1": 718, "SawETM, 5": 688, "SawETM, 15": 684,
    "Gaussian SawETM, 1": 714, "Gaussian SawETM, 5": 685, "Gaussian SawETM, 15": 678,
}  # fmt: skip
#: Classification accuracy, clustering accuracy and NMI on 20 Newsgroups, and then the same on R8.
LABELS = {
    "LDA, 1": (72.6, 46.5, 45.1, 88.4, 51.4, 40.5),
    "NVITM, 1": (71.5, 48.3, 46.4, 87.3, 52.5, 41.2),
    "ETM, 1": (71.9, 49.8, 48.4, 87.9, 55.3, 42.3),
    "PGBN, 1": (74.2, 46.6, 45.4, 90.8, 51.7, 40.7),
    "PGBN, 4": (76.0, 48.2, 46.5, 91.6, 54.4, 41.2),
    "WHAI, 1": (72.8, 49.4, 46.5, 85.3, 57.9, 42.3),
    "WHAI, 4": (73.7, 49.5, 47.0, 88.4, 60.4, 44.1),
    "SawETM, 1": (70.5, 50.2, 48.7, 88.6, 61.2, 43.4),
    "SawETM, 4": (71.1, 51.2, 50.7, 90.5, 63.8, 45.9),
    "Gaussian SawETM, 1": (72.8, 51.3, 50.6, 89.8, 61.5, 44.1),
    "Gaussian SawETM, 4": (75.2, 53.0, 51.3, 91.0, 65.2, 47.0),
    "TopicNet, 1": (71.6, 49.5, 46.3, 88.6, 61.0, 43.2),
    "TopicNet, 4": (74.3, 50.8, 47.8, 89.5, 64.2, 46.5),
}
_TIMED_DOCUMENTS = 1000


def _model(row: str) -> dict[str, Any]:
    title, depth = row.split(", ")
    return {"model": MODELS[title][0], "depth": int(depth), **MODELS[title][1]}


def _ahead(first: str, second: str, *depths: int) -> list[tuple[str, str]]:
    return [(f"{first}, {depth}", f"{second}, {depth}") for depth in depths]


def _deeper(titles: tuple[str, ...], deep: int, shallow: int) -> list[tuple[str, str]]:
    return [(f"{title}, {deep}", f"{title}, {shallow}") for title in titles]


def _completion(protocol: Protocol) -> Experiment:
    return Experiment(protocol, "20ng", 2000, WIDTHS, completion=True)


def perplexities(fit: pt.Fit, train: pt.Corpus, _: pt.Corpus) -> list[float]:
    return [pt.perplexity(fit, train, inference=inference, threads=1) for inference in ("own", "shared")]


def perplexity(protocol: Protocol) -> None:
    experiment = _completion(protocol)
    section(
        "Perplexity by depth",
        f"{experiment.sizes()} As in the paper, a fit sees four fifths of each training document and predicts the rest."
        " A guide's proportions are its means, where the paper averages draws. The last column gives"
        " every mixture model the same fold-in.",
    )
    ours = {row: experiment.scores(perplexities, keep=True, **_model(row)) for row in protocol.chosen(PERPLEXITY)}
    published = {row: [figure] for row, figure in PERPLEXITY.items()}
    comparison(["Model, depth", "Perplexity", "Topics alone"], ours, published, [",.0f"] * 2)
    pairs = {
        "5 layers beat 1": _deeper(DEEP, 5, 1),
        "15 layers beat 5": _deeper(DEEP, 15, 5),
        "PGBN beats the neural models": [pair for other in DEEP[1:] for pair in _ahead("PGBN", other, 1, 5, 15)],
        "SawETM beats WHAI": _ahead("SawETM", "WHAI", 1, 5, 15),
        "Gaussian SawETM beats SawETM": _ahead("Gaussian SawETM", "SawETM", 1, 5, 15),
    }
    claims(pairs, {row: -ours[row][:, 0].mean() for row in ours}, {row: -PERPLEXITY[row] for row in ours})


def label_scores(fit: pt.Fit, train: pt.Corpus, test: pt.Corpus) -> list[float]:
    clusters = pt.clustering(fit, test)
    return [100 * pt.classification(fit, train, test)["accuracy"], 100 * clusters["accuracy"], 100 * clusters["nmi"]]


def labels(protocol: Protocol) -> None:
    # The paper's four layers start below WordNet's two highest concepts, so the tree has a fifth that goes unused.
    experiments = [
        Experiment(protocol, corpus, words, (314, 152, 52, 11, 2), from_tree=True)
        for corpus, words in (("20ng", 20_000), ("r8", 10_000))
    ]
    section(
        "Classification and clustering",
        f"{' '.join(experiment.sizes(4) for experiment in experiments)} The paper's widths for these vocabularies were"
        " not at hand, so the limits are those of its tree for 2,000 words. Scores are in percent, from"
        " `pt.classification` and `pt.clustering`, which take the square root of the proportions.",
    )
    ours = {
        row: np.hstack([each.scores(label_scores, **_model(row)) for each in experiments])
        for row in protocol.chosen(LABELS)
    }
    header = [f"{corpus} {score}" for corpus in ("20ng", "R8") for score in ("classified", "clustered", "NMI")]
    comparison(["Model, depth", *header], ours, LABELS, [".1f"] * 6)
    pairs = {
        "4 layers beat 1": _deeper((*DEEP, "TopicNet"), 4, 1),
        "Gaussian SawETM beats SawETM": _ahead("Gaussian SawETM", "SawETM", 1, 4),
        "Gaussian SawETM beats WHAI": _ahead("Gaussian SawETM", "WHAI", 1, 4),
        "Gaussian SawETM beats TopicNet": _ahead("Gaussian SawETM", "TopicNet", 1, 4),
        "Gaussian SawETM, 4, beats LDA": [("Gaussian SawETM, 4", "LDA, 1")],
    }
    claims(pairs, {row: values.mean(0) for row, values in ours.items()}, LABELS)


def qualities(fit: pt.Fit, train: pt.Corpus, _: pt.Corpus) -> list[float]:
    return [pt.coherence(fit, train, layer=layer) * pt.diversity(fit, layer=layer) for layer in range(fit.num_layers)]


def quality(protocol: Protocol) -> None:
    experiment = Experiment(protocol, "20ng", 2000, (411, 316, 231, 130, 46, 11, 2), from_tree=True)
    section(
        "Topic quality by layer",
        f"{experiment.sizes()} Quality is NPMI times diversity. The paper has only a plot, so its claims are counted,"
        " layer by layer.",
    )
    ours = {
        title: experiment.scores(qualities, **_model(f"{title}, 7")) for title in protocol.chosen([*DEEP, "TopicNet"])
    }
    comparison(["Model", *(f"Layer {layer}" for layer in range(1, 8))], ours, {}, [".3f"] * 7)
    means = {(title, layer): value for title in ours for layer, value in enumerate(ours[title].mean(0), 1)}

    def ahead(first: str, second: str, layers: range = range(1, 8)) -> list[Any]:
        return [((first, layer), (second, layer)) for layer in layers]

    pairs = {
        "Gaussian SawETM beats SawETM": ahead("Gaussian SawETM", "SawETM"),
        "TopicNet beats Gaussian SawETM": ahead("TopicNet", "Gaussian SawETM"),
        "PGBN beats TopicNet in the first two layers": ahead("PGBN", "TopicNet", range(1, 3)),
        "TopicNet beats PGBN above them": ahead("TopicNet", "PGBN", range(3, 8)),
    }
    claims(pairs, means)


def test_time(protocol: Protocol) -> None:
    experiment = _completion(protocol)
    documents = experiment.corpora[1][:_TIMED_DOCUMENTS]
    section(
        "Test time",
        f"Processor time for `transform` of {len(documents):,} test documents on one thread, the best of two, with the"
        " first seed's fits of the perplexity table. PGBN samples, and the others have a guide, which the paper says"
        " is fast. No published times were at hand.",
    )

    def milliseconds(row: str) -> str:
        fit = experiment.kept(**_model(row))
        return f"{1000 * spent(partial(fit.transform, documents, threads=1), 2)[0]:,.0f}"

    rows = [row for row in protocol.chosen(PERPLEXITY) if row.split(", ")[0] in DEEP]
    table(["Model, depth", "Milliseconds"], [[row, milliseconds(row)] for row in rows])


if __name__ == "__main__":
    main(__doc__, {"perplexity": perplexity, "labels": labels, "quality": quality, "time": test_time})
