"""What a label says about a token's topic, in supervised LDA.

The token's conditional is LDA's, times the label's likelihood L_k with the token in topic k. The sweep draws from LDA's
and accepts a move with probability min(1, L_new / L_old). This Metropolis-Hastings step has that conditional as its
stationary distribution, and it looks at the label only for the few tokens that would move.
"""

import math
from typing import Any

import numpy as np

from ppl_topics.compute.simd import inline, uniforms

REAL, BINARY, MULTICLASS = range(3)
KINDS = {"real": REAL, "binary": BINARY, "multiclass": MULTICLASS}
#: Columns of a document's row: its label (NaN if it has none), 1/n_d, and from SCORES on, z̄_d·coefficients.
LABEL, STEP, SCORES = range(3)


@inline
def label_accepts(response: Any, document: int, old: int, new: int, state: np.uint64) -> tuple[np.uint64, bool]:
    """Decide on a move, and if it stands, bring the document's scores up to date."""
    kind, precision, coefficients, rows = response
    label, step = rows[document, LABEL], rows[document, STEP]
    if math.isnan(label):
        return state, True
    state, uniform, _ = uniforms(state)
    outputs = coefficients.shape[1]
    score, change = rows[document, SCORES], (coefficients[new, 0] - coefficients[old, 0]) * step
    if kind == REAL:
        ratio = math.exp(precision * change * (label - score - change / 2))
    elif kind == BINARY:
        sign = 2 * label - 1
        ratio = (1 + math.exp(min(-sign * score, 500.0))) / (1 + math.exp(min(-sign * (score + change), 600.0)))
    else:  # L = 1 / Σ_c exp(score_c − score_label)
        own, before, after = int(label), 0.0, 0.0
        change = (coefficients[new, own] - coefficients[old, own]) * step
        for c in range(outputs):
            lead = rows[document, SCORES + c] - rows[document, SCORES + own]
            before += math.exp(min(lead, 500.0))
            after += math.exp(min(lead + (coefficients[new, c] - coefficients[old, c]) * step - change, 600.0))
        ratio = before / after
    accepted = uniform < ratio
    if accepted:
        for c in range(outputs):
            rows[document, SCORES + c] += (coefficients[new, c] - coefficients[old, c]) * step
    return state, accepted
