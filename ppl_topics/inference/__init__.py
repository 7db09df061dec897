"""Engines. Each takes a model and a corpus, and returns a `Fit`."""

from ppl_topics.inference import kernels  # noqa: F401 (registers them)
from ppl_topics.inference.anchors import AnchorWords, edit_anchors
from ppl_topics.inference.engine import Engine
from ppl_topics.inference.mcmc.extending import extend
from ppl_topics.inference.mcmc.gibbs import Gibbs
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.mcmc.nuts import NUTS
from ppl_topics.inference.mcmc.stepping import Stepper
from ppl_topics.inference.planning import plan
from ppl_topics.inference.runtime.checkpoint import Checkpoint
from ppl_topics.inference.starts.consensus import Consensus
from ppl_topics.inference.svi import SVI
from ppl_topics.inference.svi.hybrid import Hybrid
from ppl_topics.results import Inferencer
from ppl_topics.results.draws import Dirichlets

__all__ = [
    "NUTS",
    "SVI",
    "AnchorWords",
    "Chain",
    "Checkpoint",
    "Consensus",
    "Dirichlets",
    "Engine",
    "Gibbs",
    "Hybrid",
    "Inferencer",
    "Kernel",
    "Stepper",
    "edit_anchors",
    "extend",
    "plan",
    "register",
]
