"""GraphLDA (Chambers, Smyth and Steyvers, NIPS 2010). The experiments are the parts of `benchmarks.graphlda`.

What differs from the paper:

- Only its abstract and a summary were at hand, so there are claims to compare with, and no figures.
- Its Wikipedia articles were not available. 518 on IT, mathematics and science stand in for them, and the update adds
  abstracts from ICML.
- The sampler is our own. Simulated graphs grow from the root alone, and held-out fits start from clusters of documents.
- Levels count from the leaf here. The library's default, which counts from the root, has a row of its own.
- Held-out likelihood has 1,000 sweeps and two samples, where the paper has 10,000 and ten.
"""

import argparse

from benchmarks.papers.parts import rows
from benchmarks.papers.tables import claims, section, table


def _rows(part: str) -> list[list[str]]:
    return rows("graphlda", part, "wiki-schools")


def recovery() -> None:
    section("Simulated graphs", "The paper recovers a known graph, both without labels and with some.")
    table(["Fit", "Graphs recovered"], [_rows(part)[-1][:2] for part in ("root-alone-leaf", "labelled")])


def held_out() -> None:
    section(
        "Held-out likelihood",
        "Nats per token. The paper finds GraphLDA competitive with hLDA and hPAM in empirical likelihood, and weaker by"
        " the left-to-right estimator, for which it blames the geometric distribution of levels.",
    )
    found = {measure.split(":")[0]: ours.split(", ") for measure, ours, *_ in _rows("held-out")}
    table(["Model", "Empirical", "Left-to-right"], [[title, *pair] for title, pair in found.items()])
    scores = {
        (title.rsplit(", ", 1)[0], estimator): float(value)
        for title, pair in found.items()
        for estimator, value in zip(("empirical", "left"), pair, strict=True)
    }
    peers = "hLDA", "hPAM"
    pairs = {
        f"GraphLDA beats {p} in empirical likelihood": [(("GraphLDA", "empirical"), (p, "empirical"))] for p in peers
    }
    pairs["GraphLDA trails both, left-to-right"] = [((peer, "left"), ("GraphLDA", "left")) for peer in peers]
    pairs["Dirichlet levels do better, left-to-right"] = [
        (("GraphLDA, Dirichlet levels", "left"), ("GraphLDA", "left"))
    ]
    claims(pairs, scores)


def update() -> None:
    section("Updating a category graph", "The paper adds documents to a labelled graph, which gains nodes and edges.")
    table(["Measure", "Result"], [row[:2] for row in _rows("update")])


if __name__ == "__main__":
    parts = {"recovery": recovery, "held-out": held_out, "update": update}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    chosen = parser.parse_args().only
    print(f"# {__doc__}", end="", flush=True)
    for name in chosen:
        parts[name]()
