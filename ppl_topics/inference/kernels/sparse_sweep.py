"""The inner loop of LDA's collapsed sampler for many topics, of which a word uses few.

With c_k = (n_dk + α_k)·ψ_k / (n_k + Ση), a topic's weight is c_k·n_wk + c_k·η (Yao, Mimno and McCallum 2009). The first
part is summed over the word's list of topics. The second is the same for all words, so its sums over blocks of topics
are kept up to date. A document's counts are made from its tokens when its turn comes. The draws have the distribution
of those of `lda_sweep`.
"""

from typing import Any

import numpy as np

from ppl_topics.compute.simd import LANES, padded, pick, total, uniforms
from ppl_topics.compute.structs import entry_point
from ppl_topics.compute.tiles import fetch, looked_up, pointer, rarely, read, write
from ppl_topics.inference.kernels.lda_sweep import LOOKAHEAD, accepts, drawn
from ppl_topics.inference.kernels.sparse_counts import UNUSED, WHOLE, find, place_of, sighted


def scratch(width: int) -> tuple[np.ndarray, ...]:
    """What one thread needs: c, with a zero for `UNUSED`; running sums; the blocks' sums twice; a document's counts."""
    blocks = padded(width // LANES)
    floats = (np.zeros(size, np.float32) for size in (UNUSED + 1, width, blocks))
    return *floats, np.zeros(blocks), np.zeros(width, np.int32)


@entry_point
def resample_block(
    bounds: np.ndarray, words: np.ndarray, topics: np.ndarray, doc_topic: np.ndarray, word_topic: np.ndarray,
    sizes: np.ndarray, priors: np.ndarray, masses: np.ndarray, eta: np.float32, eta_sums: np.ndarray, state: np.uint64,
    response: Any, offsets: np.ndarray, lists: tuple[np.ndarray, ...], space: tuple[np.ndarray, ...],
) -> None:  # fmt: skip
    """As `lda_sweep.resample_block`, for one set of topics and one η. `offsets` are the bounds of the whole documents.
    The tables `doc_topic` and `word_topic` are only kept up to date, and may be empty."""
    width, num_blocks = sizes.shape[1], len(space[2])
    word, topic, size = pointer(words, 0), pointer(topics, 0), pointer(sizes, 0)
    mass, eta_sum = pointer(masses, 0), pointer(eta_sums, 0)
    starts, lengths, names, counts = (
        pointer(lists[0], 0),
        pointer(lists[1], 0),
        pointer(lists[2], 0),
        pointer(lists[3], 0),
    )
    # Sums that are updated are float64, so that their errors stay far below float32's.
    factors, running, blocks = pointer(space[0], 0), pointer(space[1], 0), pointer(space[2], 0)
    fine, own, alpha, everything, fresh = pointer(space[3], 0), pointer(space[4], 0), pointer(priors, 0), 0.0, False

    def factor(k: Any, less: int) -> np.float32:
        return (np.float32(own[k] - less) + alpha[k]) * mass[k] / (np.float32(size[k] - less) + eta_sum[k])

    def put(k: Any, value: np.float32) -> float:
        change = np.float64(value) - factors[k]
        factors[k] = value
        fine[k >> 5] += change
        blocks[k >> 5] = fine[k >> 5]
        return change

    for document in range(bounds.shape[1]):
        if bounds[0, document] == bounds[1, document]:
            continue
        if not fresh or len(priors) > 1:
            alpha, everything, fresh = pointer(priors, min(document, len(priors) - 1) * width), 0.0, True
            for k in range(0, width, LANES):
                below = read(LANES, size, k) + read(LANES, eta_sum, k)
                prior = read(LANES, alpha, k) * read(LANES, mass, k) / below
                write(factors, k, prior)
                fine[k >> 5] = blocks[k >> 5] = total(prior)
                everything += fine[k >> 5]
        for i in range(offsets[document], offsets[document + 1]):
            held = np.int64(topic[i])
            own[held] += 1
            everything += put(held, factor(held, 0))

        for i in range(bounds[0, document], bounds[1, document]):
            w, old, ahead = np.int64(word[i]), np.int64(topic[i]), starts[word[i + LOOKAHEAD]]
            start, length = starts[w], np.int64(lengths[w])
            name, count = pointer(names, start), pointer(counts, start)
            for line in (0, LANES):
                fetch(names, ahead + line)
                fetch(counts, ahead + line)
                fetch(counts, ahead + line + LANES // 2)
            # The token's own topic is weighed apart, so nothing need be written back if it stays.
            was, fewer, sums, whole = factors[old], factor(old, 1), read(LANES, 0, 0), length == WHOLE
            factors[old] = 0
            if whole:
                end, place = width, old
                for j in range(0, width, LANES):
                    sums = sums + read(LANES, factors, j) * read(LANES, count, j)
                    write(running, j, sums)
            else:
                end, seen = (length + LANES - 1) & -LANES, 0
                for j in range(0, end, LANES):
                    sums = sums + looked_up(factors, name, j) * read(LANES, count, j)
                    write(running, j, sums)
                    seen = sighted(seen, name, j, old)
                place = place_of(seen)
            stay = fewer * (np.float32(count[place] - 1) + eta)
            smoothing = stay + eta * np.float32(everything - was)
            state, uniform, first = uniforms(state)
            state, second, third = uniforms(state)
            threshold = uniform * (smoothing + total(sums))
            if threshold < stay:
                factors[old] = was
                continue
            if threshold >= smoothing:
                target = drawn(running, end, sums, first, second)
                new = np.int64(name[target])
            else:
                blocks[old >> 5], sums = fine[old >> 5] - was, read(LANES, 0, 0)
                for j in range(0, num_blocks, LANES):
                    sums = sums + read(LANES, blocks, j)
                    write(running, j, sums)
                new = LANES * drawn(running, num_blocks, sums, first, second)
                new += np.int64(pick(read(LANES, factors, new), third))
                target, blocks[old >> 5] = new if whole else find(name, length, new), fine[old >> 5]
            possible, factors[old] = factors[new] > 0, was  # rounding can give a weight of zero
            state, accepted = accepts(response, document, old, new if possible else old, state)
            if rarely(not possible) or not accepted:
                continue

            topic[i] = new
            own[old] -= 1
            own[new] += 1
            size[old] -= 1
            size[new] += 1
            everything += put(old, fewer) + put(new, factor(new, 0))
            place, end = start + place, start + length
            counts[place] -= 1
            if target >= 0:
                counts[start + target] += 1
                if not whole and counts[place] == 0:
                    names[place], counts[place] = names[end - 1], counts[end - 1]
                    names[end - 1], counts[end - 1], lengths[w] = UNUSED, 0, length - 1
            else:
                grows = counts[place] != 0
                place = end if grows else place
                names[place], counts[place], lengths[w] = new, 1, length + grows
            if len(doc_topic):
                doc_topic[document, old] -= 1
                doc_topic[document, new] += 1
            if len(word_topic):
                word_topic[w, old] -= 1
                word_topic[w, new] += 1

        for i in range(offsets[document], offsets[document + 1]):
            held = np.int64(topic[i])
            own[held] = 0
            everything += put(held, factor(held, 0))
