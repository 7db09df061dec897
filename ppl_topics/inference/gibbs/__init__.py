"""One driver, and a hand-written kernel for each model that has one."""

from ppl_topics.inference.gibbs import graph_lda, hlda, hpam, labeled_lda, lda, pgbn, slda
from ppl_topics.inference.gibbs.driver import Gibbs
from ppl_topics.inference.gibbs.kernel import Chain, Kernel, register

__all__ = ["Chain", "Gibbs", "Kernel", "graph_lda", "hlda", "hpam", "labeled_lda", "lda", "pgbn", "register", "slda"]
