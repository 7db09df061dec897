"""hPAM's proportions for new documents: the sampler's conditional with expected counts in place of counts.

As in CVB0 (Asuncion et al. 2009), a token is left out of its own update. With a_s as in `hpam_sweep`, a word's share
r_t of node t is ∝ φ_tw·(ending_t − c_t·r_t), where c_t is what one token at t adds to `ending`. A sub-topic's tokens
are then split among the super-topics ∝ a_s·(α_su + n_su), again less the part that a token has in n_su itself.
"""

import numpy as np

from ppl_topics.compute.simd import LANES, kernel, load, splat, store, total

_STEPS = 20
_TINY = np.float32(1e-30)


@kernel
def fold_in(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, alpha: np.ndarray,
    sub_alpha: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """For documents in CSR arrays and `table` (V, padded T), fill `out` (D, T) with weights ∝ their proportions."""
    width, supers, choices = table.shape[1], len(sub_alpha), sub_alpha.shape[1]
    longest = 0
    for document in range(len(out)):
        longest = max(longest, offsets[document + 1] - offsets[document])
    shares, vectors = np.empty(longest * width, np.float32), np.empty((6, width), np.float32)
    prior, slope, weights = vectors[0], vectors[1], vectors[2]
    tokens, previous, squares = vectors[3], vectors[4], vectors[5]
    passing, onward = np.empty(supers), np.empty((supers, choices))
    for document in range(len(out)):
        first, size = offsets[document], offsets[document + 1] - offsets[document]
        shares[: size * width], vectors[:], onward[:] = 0, 0, 0
        for step in range(_STEPS + 1):
            # ending = prior + slope·tokens, in which tokens − r cannot be rounded below zero.
            prior[:], slope[:] = 0, 0
            prior[0], slope[0] = alpha[0], 1
            for i in range(supers):
                passed, whole = 0.0, 0.0
                for j in range(choices):
                    passed, whole = passed + onward[i, j], whole + sub_alpha[i, j]
                passing[i] = (alpha[1 + i] + passed) / (whole + passed)
                for j in range(choices):
                    node = np.uint64(supers + j if j else 1 + i)
                    prior[node] += passing[i] * sub_alpha[i, j]
                    slope[node] += passing[i] * onward[i, j] / (tokens[node] + _TINY)
            for t in range(out.shape[1]):
                out[document, t] = prior[t] + slope[t] * tokens[t]
            if step == _STEPS:
                break
            for k in range(0, width, LANES):
                store(previous, k, load(tokens, k))
            tokens[:], squares[:] = 0, 0
            for entry in range(size):
                row, own, rate = words[first + entry] * width, entry * width, splat(0)
                for k in range(0, width, LANES):
                    ending = load(prior, k) + load(slope, k) * (load(previous, k) - load(shares, own + k))
                    weight = ending * load(table, row + k)
                    store(weights, k, weight)
                    rate = rate + weight
                scale, count = splat(np.float32(1) / (total(rate) + _TINY)), splat(counts[first + entry])
                for k in range(0, width, LANES):
                    share = load(weights, k) * scale
                    store(shares, own + k, share)
                    store(tokens, k, load(tokens, k) + count * share)
                    store(squares, k, load(squares, k) + count * share * share)
            for i in range(supers):
                onward[i, 0] = tokens[1 + i]
            for j in range(1, choices):
                here, whole = tokens[supers + j], 0.0
                kept = max(1 - squares[supers + j] / (here + _TINY) / (here + _TINY), 0.0)
                for i in range(supers):
                    onward[i, j] = passing[i] * (sub_alpha[i, j] + kept * onward[i, j])
                    whole += onward[i, j]
                for i in range(supers):
                    onward[i, j] *= here / whole
