"""HyperMiner (Xu et al., NeurIPS 2022). Figures in brackets are from the authors' slides.

What differs from the paper:

- Only 20 Newsgroups and `tmn` were available. Our `tmn` holds headlines alone, on a random split. No published figures
  for it were at hand, so its claims are those of 20 Newsgroups.
- The words are the 8,000 commonest under our own tokeniser and stop list.
- The neural models have this library's start, guide and objective, and stop by its rule.
- The authors' scripts report each score's best epoch on the test documents. These are scores of the last epoch.
- The WordNet tree is built by `topic_tree`, with the widths in the authors' code as limits. It sets the widths of all
  layered models, and the others have as many topics as its bottom layer.
"""

from functools import partial
from typing import Any

import ppl_topics as pt
from benchmarks.papers import store
from benchmarks.papers.picture import draw_embeddings, generality
from benchmarks.papers.runs import Experiment, Protocol, main
from benchmarks.papers.tables import claims, comparison, section

WIDTHS = 560, 325, 83, 12, 2
_ENCODED, _EMBEDDED = {"hidden_dim": 300}, {"hidden_dim": 300, "embedding_dim": 50}
#: Each model's settings, and its published purity and NMI on 20 Newsgroups.
MODELS: dict[str, tuple[dict[str, Any], tuple[float, float]]] = {
    "LDA": ({}, (38.4, 36.0)),
    "ProdLDA": (_ENCODED, (39.2, 36.5)),
    "ETM": (_EMBEDDED, (42.7, 37.7)),
    "WHAI": (_ENCODED, (40.9, 38.9)),
    "SawETM": (_EMBEDDED, (43.4, 41.6)),
    "TopicNet": (_EMBEDDED, (42.9, 40.8)),
    "HyperETM": (_EMBEDDED, (43.6, 39.1)),
    "HyperMiner": (_EMBEDDED, (44.4, 42.8)),
    "HyperMiner-KG": (_EMBEDDED, (45.2, 43.7)),
}
CLAIMS = {
    "HyperETM beats ETM": [("HyperETM", "ETM")],
    "HyperMiner beats SawETM": [("HyperMiner", "SawETM")],
    "HyperMiner-KG beats HyperMiner": [("HyperMiner-KG", "HyperMiner")],
    "HyperMiner-KG beats TopicNet": [("HyperMiner-KG", "TopicNet")],
    "The eight neural models beat LDA": [(title, "LDA") for title in list(MODELS)[1:]],
}


def scores(fit: pt.Fit, train: pt.Corpus, test: pt.Corpus) -> list[float]:
    clusters = [pt.clustering(fit, test, protocol=protocol) for protocol in ("hyperminer", "classes")]
    percentages = [100 * each[score] for each in clusters for score in ("purity", "nmi")]
    return [*percentages, pt.coherence(fit, train), pt.diversity(fit)]


def clustering(corpus: str, protocol: Protocol) -> None:
    experiment = Experiment(protocol, corpus, 8000, WIDTHS, from_tree=True)
    section(
        f"Clustering `{corpus}`",
        f"{experiment.sizes()} Purity and NMI are in percent: first with the authors' 30 clusters, on which the claims"
        " are counted, and then with as many clusters as classes. NPMI and diversity are of the bottom layer.",
    )
    ours = {
        title: experiment.scores(scores, title.lower(), len(WIDTHS), **MODELS[title][0])
        for title in protocol.chosen(MODELS)
    }
    published = {title: figures for title, (_, figures) in MODELS.items() if corpus == "20ng"}
    header = ["Model", "Purity", "NMI", "Purity, classes", "NMI, classes", "NPMI", "Diversity"]
    comparison(header, ours, published, [*[".1f"] * 4, ".3f", ".2f"])
    claims(CLAIMS, {title: values.mean(0)[:2] for title, values in ours.items()}, published)


def plane_scores(fit: pt.Fit, train: pt.Corpus, test: pt.Corpus) -> list[float]:
    return [pt.perplexity(fit, test, threads=1), pt.coherence(fit, train), pt.diversity(fit), generality(fit)]


def pictures(protocol: Protocol) -> None:
    experiment, path = Experiment(protocol, "20ng", 2000, (20,)), store.FOLDER.parent / "embeddings.png"
    section(
        "Two-dimensional embeddings",
        f"{experiment.sizes()} The vocabulary's size and the curvature of −1 are those that the authors' code pairs"
        " with two dimensions. If the space holds a hierarchy, the words that many topics share lie near its centre:"
        " the last column is the rank correlation of a word's nearness to the origin with the entropy of its topics.",
    )
    flat = {"depth": 1, "hidden_dim": 300, "embedding_dim": 2}
    models = {"ETM": flat, "HyperETM": flat | {"geometry": pt.models.Poincare(curvature=1.0)}}
    ours = {title: experiment.scores(plane_scores, title.lower(), keep=True, **own) for title, own in models.items()}
    header = ["Model", "Perplexity", "NPMI", "Diversity", "General words central"]
    comparison(header, ours, {}, [",.0f", ".3f", ".2f", ".2f"])
    draw_embeddings({title: experiment.kept(title.lower(), **own) for title, own in models.items()}, path)
    print(f"\nThe picture is in {path}")


if __name__ == "__main__":
    main(__doc__, {corpus: partial(clustering, corpus) for corpus in ("20ng", "tmn")} | {"pictures": pictures})
