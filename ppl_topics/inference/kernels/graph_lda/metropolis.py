"""What the Metropolis-Hastings moves share."""

import math

from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import normal, uniform
from ppl_topics.inference.kernels.graph_lda.state import State

TRIES = 5  # of each cheap move in a sweep


@inlined
def accepts(s: State, move: int, log_ratio: float) -> bool:
    """Accept with probability min(1, ratio), and keep the score."""
    accepted = math.log(uniform(s)) < log_ratio
    s.proposed[move] += 1
    s.accepted[move] += accepted
    return accepted


@entry_point
def rescaled(s: State, value: float, mean: float) -> tuple[float, float]:
    """A random walk on the logarithm of a value with an exponential prior: the proposal, and the log of its prior
    ratio times the Jacobian. Steps run from 0.01 to 1, since a posterior's width depends on the corpus."""
    log_jacobian = normal(s) * math.exp(-4.6 * uniform(s))
    proposal = value * math.exp(log_jacobian)
    if not 1e-6 <= proposal <= 1e6:
        return value, -math.inf
    return proposal, log_jacobian - (proposal - value) / mean
