"""GraphLDA's posterior on a tiny corpus by brute force. It shares no formula with the sampler: it sums over every
full ordering of a slot's targets and over every level, and integrates τ numerically."""

import math
from collections import Counter
from functools import cache, partial
from itertools import pairwise, permutations, product

import numpy as np
from pyro import poutine
from scipy import special, stats

import ppl_topics as pt
from ppl_topics.inference.kernels.graph_lda import reroute
from ppl_topics.inference.kernels.graph_lda.sampler import Sampler, moves_for
from ppl_topics.inference.kernels.graph_lda.state import Documents
from ppl_topics.models import Batch, GraphLDA, graph_lda
from ppl_topics.models.isolation import isolated
from tests.oracles import frequency_z, mutant

DOCUMENTS = ((0, 0), (0, 1), (2,))
FIXED = {"alpha": 2.0, "beta": 1.5, "eta": 0.3}


def tiny(num_topics=2, **settings):
    return GraphLDA(num_topics, **{"depth": 2, "anchor": "leaf"} | FIXED | settings)


def corpus_of(documents, labels=None, vocab_size=3):
    counts = [np.bincount(np.array(words, int), minlength=vocab_size) for words in documents]
    return pt.Corpus.from_counts(counts, list("abcdefgh")[:vocab_size], labels)


def urn(draws, concentration):
    """The probability of these draws, in order, under Dirichlet proportions."""
    weights, probability = list(concentration), 1.0
    for draw in draws:
        probability = probability * weights[draw] / sum(weights)
        weights[draw] = weights[draw] + 1
    return probability


def emissions(nodes, words, eta, vocab_size=3):
    return math.prod(
        urn([w for n, w in zip(nodes, words, strict=True) if n == t], [eta] * vocab_size) for t in set(nodes)
    )


def all_paths(slots):
    paths, targets = [(0,)], slots.feasible()[:, :-1]
    for path in paths:
        paths += [(*path, target) for target in np.flatnonzero(targets[path[-1]]).tolist()]
    return paths


def pattern(paths):
    """The paths with their nodes numbered in order of appearance."""
    number = {}
    return tuple(tuple(number.setdefault(node, len(number)) for node in path) for path in paths)


@cache
def _sticks(counts, alpha, beta):
    def moment(order):
        pairs = ((alpha + count, beta + sum(order[j + 1 :])) for j, count in enumerate(order[:-1]))
        return math.prod(special.beta(*pair) / special.beta(alpha, beta) for pair in pairs)

    return np.mean([moment(order) for order in permutations(counts)])


def walks(model, slots, paths):
    """p(these paths, and the given edges)."""
    edges = Counter(edge for path in paths for edge in pairwise((*path, len(slots))))
    edges.update(() if model.frozen else map(tuple, slots.edges.tolist()))
    counts = ([edges[t, target] for target in np.flatnonzero(row)] for t, row in enumerate(slots.feasible()))
    return math.prod(_sticks(tuple(sorted(row)), model.alpha, model.beta) for row in counts)


def geometric(tau, length):
    return np.array([tau * (1 - tau) ** k / (1 - (1 - tau) ** (length + 1)) for k in range(length + 1)])


def tau_rule(a, b, size=40):
    nodes, weights = special.roots_sh_legendre(size)
    return nodes, weights * stats.beta.pdf(nodes, a, b)


@cache
def _geometric_prior(levels, length, a, b):
    nodes, weights = tau_rule(a, b)
    return weights @ geometric(nodes, length)[list(levels)].prod(0)


def _seatings(model, paths, words):
    """Each way to seat one document's tokens: their (path, level) pairs, their nodes, and its prior probability."""
    cells = [(r, k) for r, path in enumerate(paths) for k in range(len(path))]
    for seats in product(cells, repeat=len(words)):
        prior = urn([r for r, _ in seats], [model.kappa / len(paths)] * len(paths))
        for own, path in enumerate(paths):
            levels = tuple(k for r, k in seats if r == own)
            if model.levels == "dirichlet":
                prior *= urn(levels, np.broadcast_to(model.gamma, model.depth + 1)[: len(path)])
            else:
                prior *= _geometric_prior(levels, len(path) - 1, *model.tau_prior)
        yield seats, tuple(paths[r][-1 - k if model.anchor == "leaf" else k] for r, k in seats), prior


def levels_joint(model, paths, documents):
    """{every token's (path, level): p(those, words | paths)}."""
    each = [_seatings(model, paths[d * model.paths :][: model.paths], words) for d, words in enumerate(documents)]
    ways = (zip(*way, strict=True) for way in product(*each))
    words = sum(documents, ())
    return {sum(seats, ()): math.prod(p) * emissions(sum(nodes, ()), words, model.eta) for seats, nodes, p in ways}


def allowed(model, slots, path, label):
    names = dict(zip(slots.named.tolist(), model.named.names, strict=True)) if model.named else {}
    if isinstance(label, tuple):
        return tuple(map(names.get, path)) == label
    return label is None or names.get(path[-1]) in ([label] if isinstance(label, str) else label)


def joint(model, documents=DOCUMENTS, labels=None):
    """{state: p(state, words)}. A state is every path; under a learned width, the widths and the paths' pattern."""
    likelihood, result = cache(lambda paths: sum(levels_joint(model, paths, documents).values())), Counter()
    labels = [label if r == 0 else None for label in labels or [None] * len(documents) for r in range(model.paths)]
    for widths in [model.widths] if model.widths else product(range(1, model.max_width + 1), repeat=model.depth):
        slots, prior = model.slots(widths), stats.poisson.pmf(np.array(widths) - 1, graph_lda.WIDTH_RATE).prod()
        for paths in product(*([p for p in all_paths(slots) if allowed(model, slots, p, label)] for label in labels)):
            value = walks(model, slots, paths) * likelihood(pattern(paths))
            result[paths if model.widths else (widths, pattern(paths))] += value if model.widths else prior * value
    return result


def placed(model, documents=DOCUMENTS, labels=None, vocab_size=3, seed=0):
    corpus = corpus_of(documents, labels, vocab_size)
    encoded = model.encode_labels(corpus)
    encoded = None if encoded is None else model.slots().relabel(encoded)
    sampler = Sampler(model, Documents.of(corpus.counts), encoded, np.random.default_rng(seed))
    sampler.load(sampler.state.path)
    sampler.insert()
    return sampler


@cache
def one_way_reroute():
    """Broken on purpose: its ratio lacks the chance of proposing the way back."""
    return partial(mutant(reroute, "value + _propose_route(s, picked, HOME, 0.0)", "value").reroute, tries=20)


def enumeration_z(model, moves, sweeps, documents=DOCUMENTS, labels=None, **replaced):
    """The largest |z| of a state's frequency. `replaced` gives other functions for named moves."""
    exact, sampler = joint(model, documents, labels), placed(model, documents, labels)
    s, moves = sampler.state, [(name, replaced.get(name, move)) for name, move in moves_for(model, moves)]
    index, seen, states = {state: i for i, state in enumerate(exact)}, {}, []
    for _ in range(sweeps):
        sampler.run(moves)
        if (key := s.path.tobytes() + s.width.tobytes()) not in seen:
            paths = tuple(tuple(path[path >= 0].tolist()) for path in s.path)
            seen[key] = index[paths if model.widths else (tuple(s.width[1:].tolist()), pattern(paths))]
        states.append(seen[key])
    return frequency_z(states, np.array(list(exact.values())) / sum(exact.values()))


def evidence_z(model, expected, documents=DOCUMENTS, labels=None, copies=100, runs=600):
    """|z| between p(words in order) and the mean of the program's observed factors under its own prior. One run draws
    each document many times over; given the global values they are independent, so their means multiply."""
    corpus = corpus_of(documents * copies, labels and labels * copies)
    batch, estimates = Batch.of(corpus, model.encode_labels(corpus)), []
    orders = math.prod(len(set(permutations(words))) for words in documents)
    with isolated(0):
        for _ in range(runs):
            nodes = poutine.trace(model.model).get_trace(batch).nodes
            logs = {
                n: nodes[n]["fn"].log_prob(nodes[n]["value"]) for n in ("words", "labels", "given_edges") if n in nodes
            }
            each = (logs["words"] + logs.get("labels", 0)).exp().reshape(copies, -1).mean(0)
            estimates.append(float(each.prod()) * math.exp(logs.get("given_edges", 0)) / orders)
    error = np.std(estimates) / np.sqrt(runs)
    assert error < 0.2 * np.mean(estimates)
    return abs(np.mean(estimates) - expected) / error
