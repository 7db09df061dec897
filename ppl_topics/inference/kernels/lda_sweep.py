"""The inner loop of LDA's collapsed sampler over dense tables, and of the samplers that add labels to it.

One token's draw is a long chain of steps that wait for each other, and the next token of its document waits for it. So
eight documents are swept at once, and each step draws a token of each, side by side. Tokens of different documents and
words read no count in common but the topics' sizes n_k, and those are put right by rejection: a topic is proposed with
a floor f_k ≤ n_k in place of its size, and then, one token after another, accepted with probability f_k / n_k. About
one in a hundred is refused, and is drawn afresh from its whole conditional. Either way the draw is an exact one.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ppl_topics.compute.simd import LANES, pick, uniforms
from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.tiles import (
    SIDE,
    TILE,
    add_product,
    bits_of,
    by_row,
    count_below,
    fetch,
    fill_with_noise,
    local,
    pick_each,
    pointer,
    rarely,
    read,
    stacked,
    unit_row,
    write,
)
from ppl_topics.inference.kernels.label_likelihood import label_accepts

#: Tokens, at most, between asking for a word's counts and using them. The token array is that much too long.
LOOKAHEAD = 2
WIDEST = 256  # topics; the tiles of more would not stay in the cache
_LINE = 16  # counts in a cache line
_STREAM = 256  # of a coming document's tokens are asked for, since the processor does not foresee so many short runs
_NOISE = 3 * SIDE // 2  # uint64 that give each row three uniforms
_TINY = np.float32(1e-20)
_STAMPS = 2048  # words that are equal modulo this wait for each other


def scratch_rows(num_sets: int) -> int:
    return 2 * SIDE + 1 + 3 * num_sets


@inlined
def accepts(response: Any, document: int, old: int, new: int, state: np.uint64) -> tuple[np.uint64, bool]:
    """Whether a move stands. numba compiles away the test of None, so plain LDA pays nothing."""
    if response is not None:
        state, uniform, _ = uniforms(state)
        return state, new == old or label_accepts(response, document, old, new, uniform)
    return state, True


def eta_at(eta: Any, cell: Any) -> np.float32:
    """η of one cell of the word counts, whether η is a number or a flat table."""
    raise NotImplementedError("for compiled code only")


def _source(eta: Any) -> Any:
    """The number, or a pointer to the table."""
    raise NotImplementedError("for compiled code only")


@overload(eta_at, inline="always")
def _eta_at(eta, cell):  # type: ignore[no-untyped-def]  # numba compares it with the lambda's signature
    return (lambda eta, cell: eta[cell]) if isinstance(eta, types.Array) else lambda eta, cell: eta


@overload(_source, inline="always")
def _(eta):  # type: ignore[no-untyped-def]
    return (lambda eta: pointer(eta, 0)) if isinstance(eta, types.Array) else lambda eta: eta


@inlined
def drawn(running: Any, end: int, sums: Any, first: float, second: float) -> Any:
    """A place below `end` in proportion to its weight, given two uniforms. `running` points to the lanes' sums after
    each vector of weights, and `sums` is the last of them. Rounding can give a place of weight zero."""
    place = np.int64(pick(sums, first))
    threshold, passed = second * running[end - LANES + place], 0
    for k in range(0, end - LANES, LANES):
        passed += running[k + place] <= threshold
    return place + LANES * passed


@inlined
def _has_weight(running: Any, place: int) -> bool:
    return running[place] > (running[place - LANES] if place >= LANES else 0)


@entry_point
def resample_block(
    bounds: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, word_topic: np.ndarray,
    sizes: np.ndarray, priors: np.ndarray, masses: np.ndarray, eta: Any, eta_sums: np.ndarray, state: np.uint64,
    response: Any, sets: np.ndarray, num_topics: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    """Draw anew the topic of tokens bounds[0, d] to bounds[1, d] of each document d, from

        p(k) ∝ (n_dk + α_dk)·ψ_k·(n_wk + η_wk) / (n_k + Σ_w η_wk),   the token itself left out of every count.

    Counts are int32, with topics padded to whole vectors; `priors` (α) and `masses` (ψ) are zero in the padding.
    `sizes`, `masses` and `eta_sums` have a row for each set of topics, and `sets` says which a document uses. That and
    `priors` have one row for all documents, or a row for each. `eta` is a number, or a flat table like `word_topic`.
    With a `response`, a draw is only a proposal: see `label_likelihood`.
    """
    width, cells, blocks = doc_topic.shape[1], sizes.size, (num_topics + SIDE - 1) // SIDE
    word, topic, own, counts = pointer(words, 0), pointer(topics, 0), pointer(doc_topic, 0), pointer(word_topic, 0)
    alpha, mass, etas, eta_sum = pointer(priors, 0), pointer(masses, 0), _source(eta), pointer(eta_sums, 0)
    # Tiles, with a row for each document: (n_dk + α_k)·scale_k, and the running sums of the weights.
    factors, running, afresh = pointer(scratch, 0), pointer(scratch, SIDE * width), pointer(scratch, 2 * SIDE * width)
    # Until the end a size is held as base + spare, with floor = base + Ση and scale = ψ / floor.
    floor, scale = pointer(afresh, width), pointer(afresh, width + cells)
    base, spare = bits_of(pointer(scale, cells)), pointer(sizes, 0)
    # For each row: its document and tokens; where these begin in `own`, `alpha`, the sizes and `counts`; its word's
    # place in `counts`; and its token's topic, or −1 if the row sits this step out.
    documents, tokens, ends = local(SIDE, np.int64), local(SIDE, np.int64), local(SIDE, np.int64)
    owns, alphas, uses = local(SIDE, np.int64), local(SIDE, np.int64), local(SIDE, np.int64)
    firsts, rows, olds = local(SIDE, np.int64), local(SIDE, np.int64), local(SIDE, np.int64)
    noise, shares, chances = local(_NOISE, np.uint64), local(SIDE, np.float32), local(SIDE, np.float32)
    places, depths, stamps = local(SIDE, np.int32), local(TILE, np.float32), local(_STAMPS, np.uint16)
    step, waiting, busy = np.uint16(0), 0, True

    def refloor(cell: int) -> None:
        """A floor further down has more refusals, and a nearer one is reached more often."""
        size = base[cell] + spare[cell]
        spare[cell] = min(size, SIDE + int(np.sqrt(np.float32(size))) // 2)
        base[cell] = size - spare[cell]
        floor[cell] = np.float32(base[cell]) + eta_sum[cell]
        scale[cell] = mass[cell] / floor[cell]

    def refactor(row: int, k: Any) -> None:
        factor = (np.float32(own[owns[row] + k]) + alpha[alphas[row] + k]) * scale[uses[row] + k]
        factors[SIDE * row + k + (SIDE - 1) * (k & -SIDE)] = factor

    for cell in range(cells):
        base[cell] = 0
        refloor(cell)
    while busy:
        busy, step = False, np.uint16(step + 1)
        for row in range(SIDE):  # take a token out of its document's and its word's counts
            if rarely(tokens[row] == ends[row]):
                while waiting < len(doc_topic) and bounds[0, waiting] == bounds[1, waiting]:
                    waiting += 1
                if waiting == len(doc_topic):
                    olds[row] = -1
                    continue
                used = np.int64(sets[min(waiting, len(sets) - 1)])
                documents[row], tokens[row], ends[row] = waiting, bounds[0, waiting], bounds[1, waiting]
                owns[row], alphas[row] = waiting * width, min(waiting, len(priors) - 1) * width
                uses[row], firsts[row] = used * width, used * (word_topic.size // len(sizes))
                later = min(waiting + 2, len(doc_topic) - 1)
                for i in range(bounds[0, later], min(bounds[1, later] + _LINE, bounds[0, later] + _STREAM), _LINE):
                    fetch(word, i)
                    fetch(topic, i)
                waiting += 1
                for k in range(0, SIDE * blocks, SIDE):
                    fetch(own, waiting * width + k)
                    weights = read(SIDE, own, owns[row] + k) + read(SIDE, alpha, alphas[row] + k)
                    write(factors, SIDE * (k + row), weights * read(SIDE, scale, uses[row] + k))
            i, busy = tokens[row], True
            w, old = np.int64(word[i]), np.int64(topic[i])
            if rarely(stamps[w & (_STAMPS - 1)] == step):  # another row has this word
                olds[row] = -1
                continue
            stamps[w & (_STAMPS - 1)], rows[row], olds[row] = step, firsts[row] + w * width, old
            counts[rows[row] + old] -= 1
            own[owns[row] + old] -= 1
            refactor(row, old)
            if rarely(spare[uses[row] + old] < SIDE):  # this step could take the size below its floor
                refloor(uses[row] + old)
                for other in range(SIDE):
                    refactor(other, old)
            ahead = firsts[row] + np.int64(word[i + 1]) * width
            for line in (ahead, ahead + _LINE):
                fetch(counts, line)
                fetch(etas, line)
            for k in (2 * _LINE, 4 * _LINE, 6 * _LINE):
                if k >= num_topics:
                    break
                for line in (ahead + k, ahead + k + _LINE):
                    fetch(counts, line)
                    fetch(etas, line)

        state = fill_with_noise(noise, _NOISE, state)
        write(shares, 0, unit_row(bits_of(noise), 2 * SIDE))
        sums = read(TILE, 0, 0)
        for k in range(0, SIDE * blocks, SIDE):
            smoothed = stacked(counts, rows, k) + stacked(etas, rows, k)
            sums = add_product(sums, read(TILE, factors, SIDE * k), smoothed)
            write(running, SIDE * k, sums)
        totals = pick_each(sums, unit_row(bits_of(noise), 0), places)
        for half in (0, LANES):  # which of the topics that share a lane, for whichever lane it may be
            limits = read(LANES, running, TILE * (blocks - 1) + half) * by_row(shares, half // SIDE)
            passed = read(LANES, 0, 0)
            for k in range(half, TILE * (blocks - 1), TILE):
                passed = count_below(passed, read(LANES, running, k), limits)
            write(depths, half, passed)
        totals = totals * _TINY  # too small a total gives 0 / 0, and so a refusal
        write(chances, 0, unit_row(bits_of(noise), SIDE) * (totals / totals))

        for row in range(SIDE):  # put the tokens back, one after another
            old, used = olds[row], uses[row]
            if rarely(old < 0):
                continue
            new = SIDE * bits_of(depths)[places[row]] + (places[row] & (SIDE - 1))
            spare[used + old] -= 1
            if rarely(not chances[row] * (floor[used + new] + np.float32(spare[used + new])) < floor[used + new]):
                lanes = read(LANES, 0, 0)
                for k in range(0, width, LANES):
                    weight = read(LANES, own, owns[row] + k) + read(LANES, alpha, alphas[row] + k)
                    below = read(LANES, floor, used + k) + read(LANES, spare, used + k)
                    weight = weight * read(LANES, mass, used + k) / below
                    lanes = lanes + weight * (read(LANES, counts, rows[row] + k) + read(LANES, etas, rows[row] + k))
                    write(afresh, k, lanes)
                state, first, second = uniforms(state)
                new = drawn(afresh, width, lanes, first, second)
                new = new if _has_weight(afresh, new) else old
            state, accepted = accepts(response, documents[row], old, new, state)
            new = new if accepted else old
            topic[tokens[row]] = new
            tokens[row] += 1
            spare[used + new] += 1
            counts[rows[row] + new] += 1
            own[owns[row] + new] += 1
            refactor(row, new)
    for cell in range(cells):
        spare[cell] += base[cell]


@entry_point
def resample_wide_block(
    bounds: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, word_topic: np.ndarray,
    sizes: np.ndarray, priors: np.ndarray, masses: np.ndarray, eta: Any, eta_sums: np.ndarray, state: np.uint64,
    response: Any, sets: np.ndarray, num_topics: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    """The same, one token at a time, for more than `WIDEST` topics. The time then goes into reading the tables."""
    width, counts, etas = doc_topic.shape[1], pointer(word_topic, 0), _source(eta)
    factors, running = pointer(scratch, 0), pointer(scratch, width)
    for document in range(len(doc_topic)):
        if bounds[0, document] == bounds[1, document]:
            continue
        used = np.int64(sets[min(document, len(sets) - 1)])
        own, alpha = pointer(doc_topic, document * width), pointer(priors, min(document, len(priors) - 1) * width)
        size, mass, eta_sum = (
            pointer(sizes, used * width),
            pointer(masses, used * width),
            pointer(eta_sums, used * width),
        )
        first = used * (word_topic.size // len(sizes))
        for k in range(0, width, LANES):
            below = read(LANES, size, k) + read(LANES, eta_sum, k)
            write(factors, k, (read(LANES, own, k) + read(LANES, alpha, k)) * read(LANES, mass, k) / below)
        for i in range(bounds[0, document], bounds[1, document]):
            old, row, ahead = np.int64(topics[i]), first + words[i] * width, first + words[i + LOOKAHEAD] * width
            own[old], size[old], counts[row + old] = own[old] - 1, size[old] - 1, counts[row + old] - 1
            factors[old] = (np.float32(own[old]) + alpha[old]) * mass[old] / (np.float32(size[old]) + eta_sum[old])
            sums = read(LANES, 0, 0)
            for k in range(0, width, LANES):
                for line in (ahead + k, ahead + k + _LINE):
                    fetch(counts, line)
                    fetch(etas, line)
                sums = sums + read(LANES, factors, k) * (read(LANES, counts, row + k) + read(LANES, etas, row + k))
                write(running, k, sums)
            state, uniform, second = uniforms(state)
            new = drawn(running, width, sums, uniform, second)
            new = new if _has_weight(running, new) else old
            state, accepted = accepts(response, document, old, new, state)
            topics[i] = new = new if accepted else old
            own[new], size[new], counts[row + new] = own[new] + 1, size[new] + 1, counts[row + new] + 1
            factors[new] = (np.float32(own[new]) + alpha[new]) * mass[new] / (np.float32(size[new]) + eta_sum[new])


@entry_point
def count_tokens(
    offsets: np.ndarray, words: np.ndarray, topics: np.ndarray, sets: np.ndarray, vocab_size: int,
    doc_topic: np.ndarray, word_topic: np.ndarray,
) -> None:  # fmt: skip
    """Either table may be empty, and is then left out."""
    for document in range(len(offsets) - 1):
        first = sets[min(document, len(sets) - 1)] * vocab_size
        for i in range(offsets[document], offsets[document + 1]):
            if len(doc_topic):
                doc_topic[document, topics[i]] += 1
            if len(word_topic):
                word_topic[first + words[i], topics[i]] += 1
