"""A first graph from flat LDA: find pure topics, and then the layer of each.

With long documents the exact moves cannot undo a blended topic, or a child that sits above its parent.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_topics.corpus import Corpus
from ppl_topics.inference.gibbs.kernel import Chain
from ppl_topics.inference.gibbs.lda import LDAKernel
from ppl_topics.models.lda import LDA
from ppl_topics.models.parts.concepts import EXIT, Slots

_PRESENT = 0.05  # a topic is present in a document from this share on
_RARE = 0.005  # of the documents


def flat_topics(corpus: Corpus, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each token's topic, with topics numbered from 0 up."""
    kernel = LDAKernel(LDA(count), corpus, Chain(rng))
    for sweeps in (100, 20, 20, 20, 20):
        for _ in range(sweeps):
            kernel.sweep()
        topics = np.unique(_purified(kernel, rng), return_inverse=True)[1]
        eta, kernel = kernel.eta, LDAKernel(LDA(int(topics.max()) + 1), corpus, Chain(rng))
        kernel.assign(topics)
        kernel.eta = eta
    return topics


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
        own = np.argsort(-counts[pure])[:50]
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
        topics[rng.random(len(topics)) < moved[topics, words]] = pure
        counts = np.bincount(topics * counts.shape[1] + words, minlength=counts.size).reshape(counts.shape) * 1.0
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
    rows, columns = linear_sum_assignment(votes[voted][:, slots.layer[free]], maximize=True)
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
