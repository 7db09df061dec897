"""GraphLDA, hLDA and hPAM: recovery, scaling, the paper's Wikipedia experiments, and tomotopy."""

from collections import Counter
from functools import cache
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import ppl_topics as pt
from benchmarks.common import DATA, main, records, row, spent, splits, timed, token_lists, vectorizer
from benchmarks.graph_recovery import recovery, simulation, true_paths, visit_probabilities
from ppl_topics.inference import SVI, Chain, Gibbs
from ppl_topics.inference.kernels.graph_lda import GraphKernel
from ppl_topics.inference.kernels.graph_lda.sampler import Sampler, moves_for
from ppl_topics.inference.kernels.graph_lda.state import Documents
from ppl_topics.inference.kernels.graph_lda.tree_start import tree_paths
from ppl_topics.inference.kernels.hlda import HLDAKernel
from ppl_topics.inference.kernels.hpam import HPAMKernel
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models import HLDA, HPAM, LDA, GraphLDA

SEEDS = range(1000, 1010)  # the start was developed on seeds below 100
HELD_OUT_SWEEPS, HELD_OUT_SAMPLES = 1000, 2  # the paper has 10,000 and 10


def _fit(model: Any, corpus: Any, engine: Any = None, **settings: Any) -> tuple[float, Any]:
    """Processor seconds on one thread, and the fit."""
    return spent(lambda: pt.fit(model, corpus, engine, threads=1, **settings))


def _recover(
    title: str, target: int | None, engine: Any = None, anchor: str = "root", labelled: bool = False, limit: int = 30
) -> None:
    pt.fit("graphlda", simulation(0, 50, 20)[0], engine)  # compiles
    passed, slowest = 0, 0.0
    for seed in SEEDS:
        (corpus, truth), settings = simulation(seed, anchor=anchor), dict[str, Any](anchor=anchor)
        if labelled:  # the initial graph is what the labelled paths show
            known = true_paths(truth)[: len(corpus) // 4]
            corpus = corpus.with_data(known + [None] * (len(corpus) - len(known)))
            settings["taxonomy"] = sorted({edge for path in known for edge in pairwise(path)})
        seconds, fit = _fit("graphlda", corpus, engine, **settings)
        result, busiest = recovery(fit, truth), visit_probabilities(truth["transitions"])[1:].max()
        passed, slowest = passed + result.passed, max(slowest, seconds)
        scores = f"{result.kept} kept, {result.matched} matched (TV ≤ {result.distance:.3f}), "
        scores += f"recall {result.recall:.2f}, precision {result.precision:.2f}, paths {result.accuracy:.3f}"
        row(f"{title}, seed {seed} (busiest node {busiest:.0%})", scores, result=f"{seconds:.1f} s", met=result.passed)
    met = None if target is None else passed >= target and slowest <= limit
    row(title, f"{passed} of {len(SEEDS)}", "", f"slowest {slowest:.1f} s", f"{target} of 10" if target else "", met)


def scaling(_: str) -> None:
    """Named nodes in three layers, each with two parents. The same documents start at random leaves."""
    corpus, rng, first = simulation(0, 1000)[0], np.random.default_rng(0), None
    for nodes in (100, 1000, 10_000):
        layers = np.split(np.arange(nodes), [1, 1 + round(nodes ** (1 / 3)), 1 + round(nodes ** (2 / 3))])
        edges = [(p, c) for up, down in pairwise(layers) for c in down for p in rng.choice(up, 2)]
        model = GraphLDA(2, taxonomy=edges)
        leaves = model.encode_labels(corpus.with_data(rng.choice(layers[-1], len(corpus))))
        sampler = Sampler(model, Documents.of(corpus.counts), model.slots().relabel(leaves), rng)
        sampler.load(sampler.state.path)
        sampler.insert()
        sampler.state.set_labels(None)
        kernel = GraphKernel(model, corpus, Chain(rng), sampler)
        seconds = timed(kernel.sweep, 10)[0]
        size = nodes + len(sampler.state.edges()[0])
        first = first or (seconds, size)
        growth, limit = seconds / first[0], size / first[1]
        measure = f"sweep with {nodes:,} nodes and {size - nodes:,} used edges"
        row(measure, f"{1000 * seconds:.0f} ms", "", f"{growth:.1f}×", f"at most {limit:.1f}×", growth <= limit)


@cache
def articles() -> list[dict[str, Any]]:
    """All of IT and Mathematics, filled to 518 from Science."""
    documents = records("wiki-schools")
    tops = [{label.split("/")[0] for label in document["labels"]} for document in documents]
    chosen = [i for i, own in enumerate(tops) if own & {"IT", "Mathematics"}]
    science = [i for i, own in enumerate(tops) if "Science" in own and i not in chosen]
    chosen += np.random.default_rng(0).choice(science, 518 - len(chosen), replace=False).tolist()
    return [documents[i] for i in sorted(chosen)]


def counted(train: list[dict[str, Any]], *others: list[dict[str, Any]]) -> list[Any]:
    counter = vectorizer("wiki-schools").fit(document["text"] for document in train)
    matrices = (counter.transform(document["text"] for document in part) for part in (train, *others))
    return [pt.Corpus.from_counts(matrix, counter.get_feature_names_out()) for matrix in matrices]


def _sample(name: str, size: int) -> tuple[Any, list[str]]:
    """Training documents, drawn with seed 0, and their labels."""
    documents = [document for document in records(name) if document["split"] == "train"]
    chosen = [documents[i] for i in np.random.default_rng(0).permutation(len(documents))[:size]]
    counter = vectorizer(name)
    counts = counter.fit_transform(document["text"] for document in chosen)
    return pt.Corpus.from_counts(counts, counter.get_feature_names_out()), [document["label"] for document in chosen]


def subjects(name: str) -> None:
    """Whether the first steps of two default fits are the labels' subjects, and each other's."""
    (corpus, labels), steps = _sample(name, 1500), []
    for seed in (0, 1):
        seconds, fit = _fit("graphlda", corpus, seed=seed)
        steps.append([(*path, -1)[1] for path in fit.paths()])
        score, graph = normalized_mutual_info_score(labels, steps[-1]), fit.graph()
        busiest = max(count for *_, count in graph.out_edges(0, data="count")) / len(corpus)
        measure = f"{name}, seed {seed} ({len(graph)} nodes, busiest {busiest:.0%}): first step's NMI"
        row(measure, f"{score:.3f}", result=f"{seconds:.0f} s")
    row(f"{name}: adjusted Rand index of the seeds", f"{adjusted_rand_score(*steps):.2f}")
    for _, node, count in sorted(graph.out_edges(0, data="count"), key=lambda edge: -edge[2])[:12]:
        below = [child for _, child, uses in graph.out_edges(node, data="count") if uses >= 20]
        title, *titles = (" ".join(graph.nodes[each]["words"].split()[:4]) for each in (node, *below))
        row(f"{count} through {title}", "; ".join(titles))


def posterior(name: str) -> None:
    """The log joint per token, 60 sweeps after a tree of clusters, and after its leaves under arbitrary parents."""
    corpus, labels = _sample(name, 1500)
    for anchor in ("leaf", "root"):
        model, rng = GraphLDA(anchor=anchor), np.random.default_rng(0)
        tree = tree_paths(corpus, model.slots(), rng)
        routes, route = np.unique(tree, axis=0, return_inverse=True)
        for step in (1, 2):
            routes[routes[:, step] > 0, step] = rng.permutation(routes[routes[:, step] > 0, step])
        for title, path in (("tree", tree), ("arbitrary parents", routes[route.ravel()])):
            sampler = Sampler(model, Documents.of(corpus.counts), None, rng)
            sampler.load(path)
            sampler.run(moves_for(model, ["levels", "tau", "eta"]), 15)
            sampler.run(moves_for(model), 60)
            score = normalized_mutual_info_score(labels, sampler.state.path[:, 1])
            row(
                f"{name}, {anchor} anchor, {title}",
                f"{sampler.log_joint() / corpus.num_tokens:.3f}",
                result=f"{score:.2f}",
            )


def newsgroups(_: str) -> None:
    corpus = splits("20ng")[0]
    seconds, fit = _fit("graphlda", corpus)
    score = normalized_mutual_info_score(corpus.labels, [(*path, -1)[1] for path in fit.paths()])
    measure = f"20ng: {fit.run.steps} sweeps, {len(fit.graph())} nodes, first step's NMI {score:.2f}"
    row(measure, f"{seconds:.0f} s", target="180 s", met=seconds < 180)


def wikipedia(_: str) -> None:
    (corpus,) = counted(articles())
    pt.fit(GraphLDA(2), corpus[:20], Gibbs(2))
    seconds, fit = _fit(GraphLDA(25, anchor="leaf"), corpus, Gibbs(10_000, warmup=9000, thin=100))
    measure = f"10,000 sweeps, {corpus.num_tokens:,} tokens, {len(fit.topic_word())} nodes"
    row(measure, f"{seconds:.0f} s", target="300 s", met=seconds < 300)


def held_out(_: str) -> None:
    """A random fifth of the articles is held out. Samples come from the last tenth of the sweeps."""
    test = np.random.default_rng(0).permutation(518) < 104
    train, test = counted(*([d for d, held in zip(articles(), test, strict=True) if held == side] for side in (0, 1)))
    engine = Gibbs(HELD_OUT_SWEEPS, warmup=HELD_OUT_SWEEPS * 9 // 10, thin=HELD_OUT_SWEEPS // 100)
    for title, model in {
        "GraphLDA": GraphLDA(25, anchor="leaf"),
        "GraphLDA, root anchor": GraphLDA(25),
        "GraphLDA, Dirichlet levels": GraphLDA(25, anchor="leaf", levels="dirichlet"),
        "GraphLDA, Dirichlet levels, 4 paths": GraphLDA(25, anchor="leaf", levels="dirichlet", paths=4),
        "hLDA": HLDA(25, depth=3),
        "hPAM": HPAM(25),
        "LDA": LDA(76),
    }.items():
        fit = pt.fit(model, train, engine, threads=1)
        scores = [score(fit, test, samples=HELD_OUT_SAMPLES) for score in (pt.empirical_likelihood, pt.left_to_right)]
        row(f"{title}, {len(fit.topic_word())} topics: empirical, left-to-right", "{:.3f}, {:.3f}".format(*scores))


def _race(kernel: Any, peer: Any, sweeps: int, target: int, reset: Any = lambda: None) -> tuple[Any, ...]:
    """The two take turns, so drift hits both alike."""
    seconds = np.zeros(2)
    for _ in range(sweeps):
        reset()
        seconds += timed(kernel.sweep)[0], timed(lambda: peer.train(1, workers=1))[0]
    ours, theirs = 1000 * seconds / sweeps
    return f"{ours:.1f} ms", f"{theirs:.1f} ms", f"{theirs / ours:.1f}×", f"{target}×", theirs >= target * ours


def _peer(model: Any, corpus: Any, sweeps: int) -> Any:
    for tokens in token_lists(corpus):
        model.add_doc(tokens)
    model.train(sweeps, workers=1)
    return model


def _trees(name: str, corpus: Any, peer: Any, rng: np.random.Generator) -> None:
    """Each of our sweeps starts from a tree of document clusters with as many nodes in each layer as the peer's."""
    _, inner, leaves = np.bincount([peer.level(k) for k in range(peer.k) if peer.is_live_topic(k)])
    leaf = WarmStart(corpus, rng).clusters(leaves, rng)
    kernel = HLDAKernel(HLDA(gamma=1e-6, eta=1), corpus, Chain(rng))

    def reset() -> None:
        kernel.plant(np.column_stack([0 * leaf, leaf % inner, leaf]), kernel.state.cells[:-1], kernel.values())

    for _ in range(5):
        reset()
        kernel.sweep()
    result = _race(kernel, peer, 8, 2, reset)
    nodes = f"{1 + inner + leaves} nodes (after a sweep {kernel.statistics()['nodes']} and {peer.live_k})"
    row(f"{name}: hLDA, {nodes}", *result)


def peers(_: str) -> None:
    """tomotopy's default γ = 0.1 grows a handful of nodes, and a larger γ more."""
    import tomotopy

    for name, corpus in (("Wikipedia", counted(articles())[0]), ("20ng", splits("20ng")[0])):
        rng = np.random.default_rng(0)
        for gamma in (0.1, 1):
            _trees(name, corpus, _peer(tomotopy.HLDAModel(depth=3, gamma=gamma, seed=0), corpus, 10), rng)
        kernel, peer = HPAMKernel(HPAM(25), corpus, Chain(rng)), _peer(tomotopy.HPAModel(k1=25, k2=25), corpus, 1)
        kernel.sweep()
        row(f"{name}: hPAM, 25 × 25", *_race(kernel, peer, 3, 5))


def _update(**settings: Any) -> None:
    """The articles under their categories, and then 400 abstracts. The vocabulary is the library's own."""
    graph = pt.taxonomy.read_graph(DATA / "wiki-schools-categories.tsv")
    tops = ("IT", "Mathematics", "Science")
    labels = [[label for label in d["labels"] if label.split("/")[0] in tops] for d in articles()]
    used = {node for own in labels for label in own for node in (label, *nx.ancestors(graph, label))}
    corpus = pt.Corpus.from_texts([d["text"] for d in articles()], labels, min_df=5, max_df=0.5)
    old = pt.fit("graphlda", corpus, taxonomy=graph.subgraph(used), threads=1, **settings)
    abstracts = records("icml")
    chosen = np.random.default_rng(0).choice(len(abstracts), 400, replace=False)
    new = old.update([abstracts[i]["text"] for i in chosen], threads=1)
    before, after = old.graph(), new.graph()
    assert new.paths()[:518] == old.paths()
    added = [edge for edge in after.edges if not before.has_edge(*edge)]
    words = len(new.vocabulary) - len(old.vocabulary)
    row(
        f"update with {settings or 'defaults'}: new words, nodes, edges",
        f"{words:,}, {len(after) - len(before)}, {len(added)}",
    )

    def title(node: int) -> str:
        return after.nodes[node].get("name") or f"{node} ({' '.join(after.nodes[node]['words'].split()[:3])})"

    for node, count in Counter(path[1] for path in new.paths()[518:] if len(path) > 1).most_common():
        row(f"abstracts below {title(node)}", str(count))
    for node in range(len(before), len(after)):
        parents = sorted(after.in_edges(node, data="count"), key=lambda edge: -edge[2])
        below = ", ".join(f"{title(parent)}: {count}" for parent, _, count in parents)
        row(f"new node {node}: {after.nodes[node]['words']}", f"below {below}")
    for parent, child in added:
        if child < len(before):
            row(f"new edge {title(parent)} → {title(child)}", str(after.edges[parent, child]["count"]))


if __name__ == "__main__":
    parts = {
        "recovery": lambda _: _recover("recovery", 9),
        "recovery-leaf": lambda _: _recover("recovery, leaf anchor", 9, anchor="leaf"),
        "root-alone": lambda _: _recover("from the root alone", 8, Gibbs(start="random"), limit=60),
        "root-alone-leaf": lambda _: _recover(
            "from the root alone, leaf anchor", 8, Gibbs(start="random"), "leaf", limit=60
        ),
        "labelled": lambda _: _recover("recovery, a quarter labelled", 10, anchor="leaf", labelled=True),
        "svi": lambda _: _recover("recovery under SVI", None, SVI()),
        "subjects": subjects,
        "posterior": posterior,
        "newsgroups": newsgroups,
        "scaling": scaling,
        "wikipedia": wikipedia,
        "held-out": held_out,
        "peers": peers,
        "update": lambda _: _update(),
        "update-subjects": lambda _: _update(num_topics=[25, 25, 0]),  # no new node beside the three subjects
    }
    main(__doc__, parts, ["wiki-schools"])
