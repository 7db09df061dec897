"""GraphLDA under the Gibbs driver."""

from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.graph_lda import checks, start
from ppl_topics.inference.kernels.graph_lda.inferencer import GraphInferencer, snapshot
from ppl_topics.inference.kernels.graph_lda.sampler import MOVES, Sampler, learned, moves_for
from ppl_topics.inference.kernels.graph_lda.state import PROPOSALS
from ppl_topics.inference.kernels.samples import check_size
from ppl_topics.inference.mcmc.keeper import Keeper
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.runtime.limits import Needs, needs
from ppl_topics.inference.runtime.schedule import Plateau
from ppl_topics.models.graph_lda import GraphLDA
from ppl_topics.results import Inferencer


@register(GraphLDA)
class GraphKernel(Kernel):
    """A chain runs on one thread. Given a `sampler`, it goes on from that one's state."""

    moves = MOVES
    matches_topics = False
    plateau = Plateau(tolerance=0.012, least=60, most=2000)

    def __init__(self, model: GraphLDA, corpus: Corpus, chain: Chain, sampler: Sampler | None = None) -> None:
        check_size(corpus)
        self.model, self.counts = model, corpus.counts
        if sampler is None:
            warm = chain.start is not None
            if chain.start is not None:
                chain.start.stages[:] = ["Gibbs"]
            sampler = (
                start.blank(model, corpus, chain.rng)
                if chain.resumed
                else start.started(model, corpus, chain.rng, warm)
            )
        self.sampler = sampler
        self.state = self.sampler.state
        self.choose(chain.moves)
        self.state.proposed[:] = self.state.accepted[:] = 0
        self.earlier_nodes: Any = ()
        self._scored = len(PROPOSALS)  # a chain from an older file has no trace of the last ones
        self._keeper = Keeper(lambda: snapshot(self.sampler))

    def choose(self, moves: tuple[str, ...] | None) -> None:
        self._moves = moves_for(self.model, moves)

    def sweep(self) -> None:
        self.sampler.run(self._moves)

    def log_joint(self) -> float:
        return self.sampler.log_joint()

    def statistics(self) -> dict[str, Any]:
        """An acceptance rate is that of all sweeps so far."""
        s, running = self.state, " ".join(dict(self._moves)).replace("split_merge", "split merge").split()
        rates = dict(zip(PROPOSALS[: self._scored], s.accepted / np.maximum(s.proposed, 1), strict=False))
        values = {name: getattr(s, name) for name in learned(self.model)}
        values |= {"nodes": np.count_nonzero(s.permanent | (s.visits > 0)), "width": s.width[1:]}
        return values | {f"accept_{name}": rate for name, rate in rates.items() if name in running}

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        """Nodes are born and die, so only what needs no labels is given."""
        values = {name: value for name, value in self.statistics().items() if not name.startswith("accept_")}
        return values | {"log_likelihood": self.state.log_likelihoods()}

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        self._keeper.offer()
        values = self.sampler.hyperparameters()
        return {name: np.array(value) for name, value in values.items() if name != "gamma" or self.state.dirichlet}

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        return GraphInferencer.of(self.sampler, self.counts, self._keeper.draws(), self.earlier_nodes), means

    def saved(self) -> dict[str, Any]:
        scores = {name: getattr(self.state, name)[: self._scored] for name in ("proposed", "accepted")}
        return self.sampler.saved() | scores | {"kept": self._keeper.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.sampler.restore(saved)
        self._scored = len(saved["proposed"])
        self._keeper.restore(saved["kept"], lambda draw: checks.draw(self.sampler.slots, draw, self.counts.shape[1]))

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        check_size(corpus)  # which no memory would cure
        return needs(corpus, len(model.slots()), token=34, word_topic=4)
