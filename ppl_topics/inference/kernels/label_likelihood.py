"""What a label says about a token's topic, in supervised LDA.

The token's conditional is LDA's, times the label's likelihood L_k with the token in topic k. The sweep draws from LDA's
and accepts a move with probability min(1, L_new / L_old). This Metropolis-Hastings step has that conditional as its
stationary distribution, and it looks at the label only for the few tokens that would move.
"""

import math
from typing import Any

import numpy as np

from ppl_topics.compute.simd import inline

REAL, BINARY, MULTICLASS = range(3)
KINDS = {"real": REAL, "binary": BINARY, "multiclass": MULTICLASS}
#: Columns of a document's row: its label (NaN if it has none), 1/n_d, and from SCORES on, z̄_d·coefficients.
LABEL, STEP, SCORES = range(3)


@inline
def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@inline
def label_accepts(response: Any, document: int, old: int, new: int, uniform: float) -> bool:
    """Decide on a move, and if it stands, bring the document's scores up to date.

    One token barely moves the scores, so a bound on the log ratio accepts most moves with no exponential.
    """
    kind, precision, coefficients, rows = response
    d, was, now, outputs = np.uint64(document), np.uint64(old), np.uint64(new), coefficients.shape[1]
    label, step = rows[d, LABEL], rows[d, STEP]
    score, change = rows[d, SCORES], (coefficients[now, 0] - coefficients[was, 0]) * step
    if math.isnan(label):
        accepted = True
    elif kind == REAL:
        gain = precision * change * (label - score - change / 2)
        accepted = uniform < 1 + gain or uniform < math.exp(gain)
    elif kind == BINARY:
        against = 1 - 2 * label  # −log L = softplus(against·score), whose slope is below 1
        accepted = uniform < 1 - against * change or uniform < math.exp(
            _softplus(against * score) - _softplus(against * (score + change))
        )
    else:
        own, most, top = int(label), change, score
        for c in range(outputs):
            most = max(most, (coefficients[now, c] - coefficients[was, c]) * step)
            top = max(top, rows[d, SCORES + c])
        least_gain = (coefficients[now, own] - coefficients[was, own]) * step - most
        accepted = uniform < 1 + least_gain
        if not accepted:
            before, after = 0.0, 0.0
            for c in range(outputs):
                weight = math.exp(rows[d, SCORES + c] - top)
                before += weight
                after += weight * math.exp((coefficients[now, c] - coefficients[was, c]) * step - most)
            accepted = uniform * after < before * math.exp(least_gain)
    if accepted:
        for c in range(outputs):
            rows[d, SCORES + c] += (coefficients[now, c] - coefficients[was, c]) * step
    return accepted
