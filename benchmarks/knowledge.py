"""What a taxonomy does for TopicNet and HyperMiner-KG, under default settings and on one thread."""

import re
from typing import Any

import numpy as np

import ppl_topics as pt
from benchmarks.common import DATA, main, records, row, splits
from benchmarks.deep import SEEDS

UNGUIDED = {"topicnet": "gaussian-sawetm", "hyperminer-kg": "hyperminer"}
GROUPS = {
    "ATHEISM": "alt.atheism", "GRAPHICS": "comp.graphics", "WINDOWS": "comp.os.ms-windows.misc",
    "PC HARDWARE": "comp.sys.ibm.pc.hardware", "MACINTOSH": "comp.sys.mac.hardware", "CARS": "rec.autos",
    "X WINDOW SYSTEM": "comp.windows.x", "FOR SALE": "misc.forsale", "MOTORCYCLES": "rec.motorcycles",
    "BASEBALL": "rec.sport.baseball", "HOCKEY": "rec.sport.hockey", "CRYPTOGRAPHY": "sci.crypt", "SPACE": "sci.space",
    "ELECTRONICS": "sci.electronics", "MEDICINE": "sci.med", "CHRISTIANITY": "soc.religion.christian",
    "GUNS": "talk.politics.guns", "MIDDLE EAST": "talk.politics.mideast", "GOVERNMENT": "talk.politics.misc",
}  # fmt: skip


def taxonomy(name: str) -> tuple[Any, np.ndarray]:
    """A corpus's taxonomy, and each test document's concept in it, or "".
    The concepts of `wiki-schools` are its second-level categories, with the words of their names and those below."""
    if name == "20ng":
        concepts = {group: concept for concept, group in GROUPS.items()}
        return DATA / "20ng-subjects.tsv", np.array([concepts.get(label, "") for label in splits(name)[1].labels])
    edges = []
    for path in (node.split("/") for node in pt.taxonomy.read_graph(DATA / f"{name}-categories.tsv") if "/" in node):
        concept, words = "/".join(path[:2]), re.findall("[a-z]{3,}", path[-1].lower())
        edges += [(path[0], concept), *((concept, word) for word in words if word != "general")]
    firsts = (document["labels"][0] for document in records(name) if document["split"] == "test")
    return edges, np.array(["/".join(label.split("/")[:2]) for label in firsts])


def by_names(fit: pt.Fit, concepts: list[str], test: pt.Corpus, truth: np.ndarray) -> list[float]:
    """How many topics keep a name; how many of those are used most by their own concept's documents; and the accuracy
    of the largest proportion, over the documents that have a concept, whether it is named or not."""
    shares, names, classes = fit.transform(test, threads=1)[:, : len(concepts)], np.array(concepts), np.unique(truth)
    homes = classes[np.argmax([shares[truth == each].mean(0) for each in classes], 0)]
    named, known = names == fit.topic_names()[: len(names)], np.isin(truth, names)
    return [named.sum(), (named & (homes == names)).sum(), (names[shares.argmax(1)] == truth)[known].mean()]


def quality(fit: pt.Fit, train: pt.Corpus, test: pt.Corpus) -> list[float]:
    clusters = pt.clustering(fit, test)
    return [pt.coherence(fit, train), pt.perplexity(fit, test, threads=1), clusters["purity"], clusters["nmi"]]


def own_taxonomy(name: str) -> None:
    (train, test), (source, truth) = splits(name), taxonomy(name)
    tree = pt.taxonomy.topic_tree(source, train.vocabulary)
    concepts, words = tree.names[0], np.array(train.vocabulary)

    def scored(title: str, model: str, **settings: Any) -> list[int]:
        fits, guided = [pt.fit(model, train, seed=seed, threads=1, **settings) for seed in SEEDS], len(settings) > 1
        text = "{:.3f} / {:,.0f} / {:.3f} / {:.3f}".format(*np.mean([quality(fit, train, test) for fit in fits], 0))
        row(f"{title}, {name}: NPMI / perplexity / purity / NMI", f"{text}; {max(f.run.seconds for f in fits):.0f} s")
        if guided:
            values = np.mean([by_names(fit, concepts, test, truth) for fit in fits], 0)
            row(f"{title}, of {len(concepts)}: named / right / accuracy", "{:.1f} / {:.1f} / {:.3f}".format(*values))
        return fits[0].model.num_topics

    for model, unguided in UNGUIDED.items():
        widths = scored(model, model, taxonomy=source, knowledge="corpus")
        scored(f"{unguided} at {widths}", unguided, num_topics=widths)
    seeds = {concept: words[own].tolist() for concept, own in zip(concepts, tree.members(0), strict=True)}
    scored("seeded LDA", "lda", num_topics=widths[0], seed_words=seeds)


def wordnet(name: str) -> None:
    """The named topics are printed, since whether a name fits has to be read."""
    train, test = splits(name)
    for model in UNGUIDED:
        fit = pt.fit(model, train, threads=1)
        names = [fit.topic_notes(layer).get("name", []) for layer in range(fit.num_layers)]
        text = "{:.3f} / {:,.0f} / {:.3f} / {:.3f}".format(*quality(fit, train, test))
        counts = [sum(map(bool, layer)) for layer in names]
        row(f"{model}, WordNet: named; NPMI / perplexity / purity / NMI", f"{counts}; {text}")
        for layer, each in enumerate(names):
            for concept, top in zip(each, fit.top_words(10, layer), strict=False):
                print(*[layer, concept, *top, "\n"] * bool(concept), end="")


if __name__ == "__main__":
    main(__doc__, {"own": own_taxonomy, "wordnet": wordnet}, ["20ng"])
