"""A first graph from flat LDA: find pure topics, and then the layer of each.

With long documents the exact moves cannot undo a blended topic, or a child that sits above its parent.
"""

import numpy as np
import scipy  # which loads `optimize` when it is first used
from scipy import sparse
from scipy.special import gammaln

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.models.lda import LDA
from ppl_topics.models.parts.concepts import EXIT, Slots

_ROUNDS = (60, 20, 20, 20, 10)  # sweeps of LDA
_TOP_WORDS = 50
_PRESENT = 0.05  # a topic is present in a document from this share on
_RARE = 0.005  # of the documents


def flat_topics(corpus: Corpus, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each token's topic, out of at most `count`. Between runs of LDA, topics are purified, merged and split."""
    kernel, owners = LDAKernel(LDA(count), corpus, Chain(rng)), np.repeat(np.arange(len(corpus)), corpus.lengths)
    for sweeps in _ROUNDS:
        for _ in range(sweeps):
            kernel.sweep()
        kernel.assign(_purified(kernel, rng))
        into = _merged(kernel)
        kept, topics = np.unique(into[kernel.topics], return_inverse=True)
        alpha, eta = np.bincount(into, kernel.alpha)[kept].tolist(), kernel.eta
        for topic in np.argsort(-np.bincount(topics)):
            tokens = np.flatnonzero(topics == topic)
            if len(alpha) < count and (half := _second_half(owners[tokens], kernel.words[tokens])).any():
                topics[tokens[half]] = len(alpha)
                alpha.append(alpha[topic])
        kernel = LDAKernel(LDA(len(alpha)), corpus, Chain(rng))
        kernel.assign(topics)
        kernel.assign(_purified(kernel, rng))
        kernel.alpha, kernel.eta = np.array(alpha), eta
    for _ in range(_ROUNDS[-1]):
        kernel.sweep()
    return kernel.topics.astype(np.int64)


def _second_half(owners: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Flags of the tokens of one topic that belong to a second one, if it is a blend.

    LDA fuses a parent and a child that nearly always occur together. But their ratio varies between documents, so the
    topic's standardised residuals have a singular value beyond the edge of noise, whose vector tells their words apart.
    """
    counts = sparse.csr_matrix((np.ones(len(words)), (owners, words))) if len(words) else sparse.csr_matrix((1, 1))
    totals = np.asarray(counts.sum(0)).ravel()
    common = np.argsort(-totals)[:_TOP_WORDS]
    table = counts[:, common[totals[common] >= 30]].toarray()
    rows = np.flatnonzero(table.sum(1) >= 10)
    if min(len(rows), table.shape[1]) < 5 or not table[rows].sum(0).all():
        return np.zeros(len(words), bool)
    table, lengths = table[rows], table[rows].sum(1)
    expected = np.outer(lengths, table.sum(0) / table.sum())
    with single_threaded():
        left, values, _ = np.linalg.svd((table - expected) / np.sqrt(expected), full_matrices=False)
    if values[0] < 1.15 * np.sqrt(table.shape).sum():
        return np.zeros(len(words), bool)
    return (counts[rows].T @ (left[:, 0] / np.sqrt(lengths)))[words] > 0


def _merged(kernel: LDAKernel) -> np.ndarray:
    """The topic that each one joins. Spare topics end up as fragments of the commonest ones, so pairs are merged, best
    first, for as long as that raises LDA's collapsed joint."""
    size, eta, alpha = kernel.num_topics, kernel.eta, kernel.alpha.copy()
    documents, words = (table[:, :size].T.astype(np.int64, "C") for table in (kernel.doc_topic, kernel.word_topic))
    rising, base = gammaln(eta + np.arange(words.sum(0).max() + 1)) - gammaln(eta), words.shape[1] * eta

    def log_joint(documents: np.ndarray, sizes: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """But for the terms of single words."""
        topic, document = documents.nonzero()
        used = gammaln(alpha[topic] + documents[topic, document]) - gammaln(alpha)[topic]
        return np.bincount(topic, used, len(alpha)) + gammaln(base) - gammaln(base + sizes)

    into, sizes, gains = np.arange(size), words.sum(1), np.full((size, size), -np.inf)
    alone = log_joint(documents, sizes, alpha)

    def compare(i: int, others: np.ndarray) -> None:
        columns = np.flatnonzero(words[i])  # the term of a word that one of the two lacks does not change
        own, theirs = words[i, columns], words[others[:, None], columns]
        shared = (rising[own + theirs] - rising[theirs]).sum(1) - rising[own].sum()
        together = log_joint(documents[i] + documents[others], sizes[i] + sizes[others], alpha[i] + alpha[others])
        gains[i, others] = gains[others, i] = shared + together - alone[i] - alone[others]

    for i in range(1, size):
        compare(i, np.arange(i))
    while gains.max() > 0:
        i, j = divmod(int(gains.argmax()), size)
        for table in (documents, words, sizes, alpha):
            table[i] += table[j]
        alone[i] = log_joint(documents[[i]], sizes[[i]], alpha[[i]])[0]
        into[into == j], gains[j], gains[:, j] = i, -np.inf, -np.inf
        compare(i, np.setdiff1d(into, i))
    return into


def _purified(kernel: LDAKernel, rng: np.random.Generator) -> np.ndarray:
    """Topics with what they hold of one another handed back.

    A child never occurs without its parent, so LDA may as well give it a share c of the parent's topic. Then all the
    parent's words are at least c times as likely in the child, and c is a low quantile of that ratio. A duplicate has
    c near 1, and is absorbed.
    """
    topics, words = kernel.topics.astype(np.int64), kernel.words[: len(kernel.topics)]
    counts = kernel.word_topic[:, : kernel.num_topics].T.astype(np.float64)
    entropy = -np.sum((p := counts / np.maximum(counts.sum(1, keepdims=True), 1)) * np.log(p + 1e-300), 1)
    for pure in np.argsort(entropy):
        own = np.argsort(-counts[pure])[:_TOP_WORDS]
        own = own[counts[pure, own] > 0]
        if counts[pure].sum() < 100:
            continue
        ratios = counts[:, own] / counts[pure, own]
        order = np.argsort(ratios, 1)
        low = (np.cumsum(counts[pure, own][order], 1) < 0.15 * counts[pure, own].sum()).sum(1)
        contained = np.take_along_axis(ratios, order, 1)[np.arange(len(counts)), low]
        contained[pure] = 0
        if not contained.any():
            continue
        # The quantile only says that there is a blend: sampling noise puts it below c. Words near it give c itself.
        near = ratios <= 2 * contained[:, None]
        share = (near * counts[:, own]).sum(1) / np.maximum((near * counts[pure, own]).sum(1), 1) * (contained > 0)
        moved = np.minimum(1, share[:, None] * counts[pure] / np.maximum(counts, 1e-9))
        moved[((1 - moved) * counts).sum(1) < 0.2 * counts.sum(1)] = 1
        chance = moved.ravel()[topics * counts.shape[1] + words]
        tokens = np.flatnonzero(chance)
        tokens = tokens[rng.random(len(tokens)) < chance[tokens]]
        np.subtract.at(counts, (topics[tokens], words[tokens]), 1)
        np.add.at(counts[pure], words[tokens], 1)
        topics[tokens] = pure
    return topics


def layered(
    topics: np.ndarray, owners: np.ndarray, size: int, slots: Slots, paths: int, from_leaf: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Paths (D·Q, L + 2) for `size` documents and cells for their tokens, from each token's topic and document."""
    count, depth = topics.max() + 1, slots.depth
    shares = np.bincount(owners * count + topics, minlength=size * count).reshape(size, count)
    shares = shares / np.maximum(shares.sum(1, keepdims=True), 1)
    root = np.argmax((shares >= _PRESENT / 5).sum(0))
    shares[:, root] = 0
    shares[:, (shares >= _PRESENT).mean(0) < _RARE] = 0

    # Geometric weights rise along a path towards its anchor, so a topic's rank in a document is a vote for its layer.
    ranked = np.argsort(-shares, 1)[:, :depth]
    present = np.take_along_axis(shares, ranked, 1) >= _PRESENT
    rank = np.arange(ranked.shape[1])
    layer = present.sum(1, keepdims=True) - rank if from_leaf else np.broadcast_to(rank + 1, ranked.shape)
    votes = np.zeros((count, depth + 1))
    np.add.at(votes, (ranked[present], layer[present]), 1)
    free = np.concatenate([np.flatnonzero(~slots.permanent & (slots.layer == i))[:count] for i in range(depth + 1)])
    voted = np.flatnonzero(votes.any(1))
    rows, columns = scipy.optimize.linear_sum_assignment(votes[voted][:, slots.layer[free]], maximize=True)
    slot = np.full(count, EXIT)
    slot[root], slot[voted[rows]] = 0, free[columns]

    # Path r takes each layer's r-th largest topic, down to the deepest that is present.
    path = np.full((size, paths, depth + 2), EXIT)
    path[:, :, 0], lengths = 0, np.zeros((size, paths), np.int64)
    for step in range(1, depth + 1):
        members = np.flatnonzero((slot > 0) & (slots.layer[slot] == step))
        if not len(members):
            break
        chosen = members[np.argsort(-shares[:, members], 1)[:, np.arange(paths) % len(members)]]
        path[:, :, step] = slot[chosen]
        lengths[np.take_along_axis(shares, chosen, 1) >= _PRESENT] = step
    path[np.arange(depth + 2) > lengths[..., None]] = EXIT

    cells = np.zeros(len(topics), np.int64)  # a token whose topic is off its paths goes to the heaviest level
    for r, step in np.ndindex(paths, depth + 1):
        here = (path[owners, r, step] == slot[topics]) & (slot[topics] != EXIT) & ((step > 0) | (r == 0))
        cells[here] = r * (depth + 1) + (lengths[owners[here], r] - step if from_leaf else step)
    return path.reshape(-1, depth + 2), cells
