"""One chain of a derived sampler."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.kernels.derived.derivation import Derivation
from ppl_topics.inference.kernels.derived.discrete import word_likelihood
from ppl_topics.inference.kernels.derived.hmc import HMC
from ppl_topics.inference.kernels.derived.merging import merge_redundant
from ppl_topics.inference.kernels.derived.terms import State
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.tokens import Tokens, pinned
from ppl_topics.inference.mcmc.keeper import Keeper
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.runtime.checkpoint import like
from ppl_topics.inference.runtime.limits import Needs, needs, widths
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.inference.starts.earlier import EarlierStart
from ppl_topics.models import LDA, TopicModel
from ppl_topics.models.isolation import torch_threads
from ppl_topics.models.parts.likelihoods import Mixture, log_likelihoods
from ppl_topics.results import Inferencer
from ppl_topics.results.draws import Dirichlets
from ppl_topics.tracing.density import in_double
from ppl_topics.tracing.tape import Node, Values

_LDA_SWEEPS, _SETTLING = 60, 20  # see `_start`
_UNMERGED, _MERGE_EVERY = 16, 8  # sweeps
_TINY = 5000  # entries of all shared sites
_SMALL = 2000  # entries of a site that is traced, and of which new documents get several draws


@register(TopicModel)
class DerivedKernel(Tokens, Kernel):
    """State: the tokens' `topics`, and in `state.values` the program's latent sites that are not summed out.

    torch gets one thread: idle ones would spin beside the sweep's, and their number decides the last bit of a sum.
    """

    adapts = True

    def __init__(self, model: TopicModel, corpus: Corpus, chain: Chain, derivation: Derivation | None = None) -> None:
        self.derivation = plan = derivation or self.options(model, corpus)["derivation"]
        self.recorded = recorded = plan.recorded
        *sets, size, _ = recorded.topics.shape
        super().__init__(corpus, size, chain, num_sets=sets[0] if sets else 1)
        self.state = State(recorded.initial.copy(), chain.rng)
        self._counts: Any = recorded.batch.counts
        self._priors: dict[Node, tuple[Any, Any]] = {}
        moves = *plan.first, *plan.local, *plan.shared
        self.state.tuners = {move: move.tuner() for move in moves if isinstance(move, HMC)}
        self.local = (*sorted(recorded.local), "log_likelihood")
        self._sites = {site.name: site.value for site in recorded.latent} | recorded.computed
        self._held = {site.name: site.value for site in recorded.latent if site.value not in plan.collapsed}
        self._traced = {
            name: node
            for name, node in self._sites.items()
            if name not in (*self.local, "topic_word") and node.inputs.isdisjoint(plan.collapsed)
            if node.shape.numel() <= _SMALL or name in getattr(model, "reported", ())
        }
        # Only in a tiny problem do topics swap places. New documents then need each draw with its own topics.
        shared = {site.name: site.value for site in recorded.latent if not site.local}
        self.matches_topics = sum(node.shape.numel() for node in shared.values()) <= _TINY
        self._kept = {name: node for name, node in shared.items() if self.matches_topics or name in self._traced}
        self._large = sorted(shared.keys() - self._kept.keys())
        self._keeper = Keeper(lambda: self._centres(self._kept))
        self._corpus, self._tables = corpus, corpus.counts.data
        if plan.bursts:
            self.state.values[plan.bursts.lengths] = corpus.lengths.copy()
        plain = len(plan.collapsed) == 2 and not (recorded.groups or isinstance(chain.start, EarlierStart))
        self._merges = plain and hasattr(model, "used_topics")
        self._start(corpus, chain)

    @classmethod
    def options(cls, model: Any, corpus: Corpus) -> dict[str, Any]:
        try:
            return {"derivation": Derivation.of(model, corpus)}
        except InputError as error:
            advice = "inference.plan(model, corpus) says which engines can run it"
            raise InputError(f"Gibbs cannot sample {type(model).__name__}: {error}. {advice}") from error

    @torch_threads(1)
    def _start(self, corpus: Corpus, chain: Chain) -> None:
        """Sites that the tokens read mix far more slowly than sites that are summed out. So a warm start for such a
        program goes on as plain LDA for a while, and the sites then settle on its counts."""
        plan, values = self.derivation, self.state.values
        slow = len(plan.collapsed) < 2 and chain.start is not None
        rough = not (plan.one_topic or isinstance(chain.start, EarlierStart))
        if chain.start and rough and (slow or self.num_sets > 1):
            self._start_as_lda(corpus, chain.start)
        self._regroup()
        if chain.resumed:
            return
        weights = self.doc_topic[:, : self.num_topics] + 0.1
        topics = self._topic_counts().reshape(-1, self.num_topics, self.vocab_size).sum(0) + 0.05
        for name, value in self.recorded.program.model.sites_near(weights, corpus).items():
            values[self.recorded.sites[name].value] = value
        if plan.one_topic:
            noisy = weights + self.rng.uniform(0, 0.5, weights.shape)
            plan.one_topic.set(self.state, np.take_along_axis(noisy, plan.one_topic.topics, 1).argmax(1))
        allowed = [values.array(self._prior_node(node)) > 0 for node in (self.recorded.weights, self.recorded.topics)]
        if not all(each.all() for each in allowed):
            self.redraw(weights * allowed[0], topics / topics.sum(1, keepdims=True) * allowed[1])
        for _ in range(_SETTLING if slow else 1):
            self._move_sites(True)

    def _start_as_lda(self, corpus: Corpus, start: WarmStart) -> None:
        """Topics by group need this too, or a topic could come to mean something else in one group. Their prior is a
        sparse draw, in which a word that a topic has lost hardly comes back, so a sharp consensus is blurred first."""
        start.stages.append("Gibbs")
        model = LDA(self.num_topics) if self.num_sets > 1 else LDA(self.num_topics, 0.1, 0.05)
        flat = LDAKernel(model, corpus, Chain(self.rng, self.workers))  # whose own topics are random
        if self.num_sets > 1 and start.replicas:
            np.copyto(self.topics, flat.topics, where=self.rng.integers(2, size=len(self.topics), dtype=bool))
        flat.assign(self.topics)
        for _ in range(_LDA_SWEEPS):
            flat.sweep()
        self.topics[:] = flat.topics

    @torch_threads(1)
    def sweep(self) -> None:
        plan, self.state.tuning = self.derivation, self.tuning
        if plan.with_tokens:
            self._move_with_tokens()
        elif plan.bursts and self.priors_due:
            self._redraw_given(self._completed(self.rng), rescale=True)
        elif not plan.one_topic:
            self.resample_tokens(self._prior(self.recorded.weights), self._prior(self.recorded.topics))
        if plan.one_topic:
            plan.one_topic(self.state, self, self._prior(self.recorded.topics))
        self.sweeps += 1
        if self._merges and self.tuning and self.sweeps > _UNMERGED and self.sweeps % _MERGE_EVERY == 0:
            nodes = self.recorded.weights, self.recorded.topics
            alpha, eta = (self.state.values.array(self._prior_node(node)) for node in nodes)
            merge_redundant(self, alpha, eta, len(getattr(self.recorded.program.model, "seeds", ())))
        self._move_sites(self.priors_due or plan.tokens_read_shared)

    def _move_sites(self, shared: bool) -> None:
        plan = self.derivation
        self._count()
        summed = plan.conditionals if shared else plan.conditionals[: plan.summed_first]
        drawn = [each for each in reversed(summed) if each.site.value not in plan.collapsed]
        if shared or plan.moves_documents:
            for move in (*plan.first, *plan.local, *plan.shared, *drawn) if shared else (*plan.local, *drawn):
                move(self.state)

    def _move_with_tokens(self) -> None:
        """Discrete sites that the words read, with the tokens' topics summed out and everything else drawn."""
        state = State(self._completed(self.rng), self.rng)
        for move in self.derivation.with_tokens:
            site, trial = move.site.value, state.values.copy()

            def likelihood(value: np.ndarray, site: Node = site, trial: Values = trial) -> np.ndarray:
                trial[site] = value
                return word_likelihood(self.recorded, trial).log_prob(self._counts).numpy()

            move(state, likelihood)
            self.state.values[site] = state.values[site]
        self._redraw_given(state.values)

    def _redraw_given(self, values: Values, rescale: bool = False) -> None:
        if bursts := self.derivation.bursts:
            words = word_likelihood(self.recorded, values)
            probabilities = Mixture.word_log_probs(words, self._counts).exp().numpy()
            if rescale:
                bursts.rescale(self._corpus.counts, probabilities, self.state)
            self._seat(bursts.seated(self._corpus.counts, probabilities, self.state.values, self.rng))
        self._regroup()
        self.redraw(values.array(self.recorded.weights), values.array(self.recorded.topics))
        self._count()

    def _seat(self, tables: np.ndarray) -> None:
        """Take the tables of bursty words as the tokens."""
        counts, self._tables = self._corpus.counts, tables
        matrix = sparse.csr_matrix((tables, counts.indices, counts.indptr), counts.shape)
        self.lay_out(Corpus.from_counts(matrix, self._corpus.vocabulary))

    def _regroup(self) -> None:
        if self.recorded.groups:
            self.sets = self.state.values.array(self.recorded.groups).astype(np.int64)
            if not 0 <= self.sets.min() <= self.sets.max() < self.num_sets:
                raise InputError(f"each document's group must be one of 0 to {self.num_sets - 1}")
        self.assign(self.topics)
        self._count()

    def _topic_counts(self) -> np.ndarray:
        counts = self.word_topic.reshape(self.num_sets, self.vocab_size, -1)[..., : self.num_topics].swapaxes(1, 2)
        return counts if self.recorded.groups else counts[0]

    def _count(self) -> None:
        self.state.values[self.derivation.counts[self.recorded.weights]] = self.doc_topic[:, : self.num_topics]
        self.state.values[self.derivation.counts[self.recorded.topics]] = self._topic_counts()

    def _prior_node(self, node: Node) -> Node:
        collapsed = self.derivation.collapsed
        return collapsed[node].concentration if node in collapsed else node

    def _prior(self, node: Node) -> Any:
        """What the sweep over tokens takes for the weights or the topics. It is made anew only when they change."""
        value = self.state.values[self._prior_node(node)]
        if self._priors.get(node, [None])[0] is not value:
            array = value.numpy() if node in self.derivation.collapsed else pinned(value.numpy())
            self._priors[node] = value, (self.padded_prior if node is self.recorded.weights else self.word_prior)(array)
        return self._priors[node][1]

    def _completed(self, rng: np.random.Generator, only: Any = None) -> Values:
        """With a draw of the sites that are summed out, or of `only` some of them."""
        values = self.state.values.copy()
        for node, conditional in self.derivation.collapsed.items():
            if only is None or node in only:
                values[node] = conditional.draw(values, rng)
        return values

    @torch_threads(1)
    def log_joint(self) -> float:
        """log p(words, their topics, the sites), without the priors of Dirichlet and gamma sites."""
        values = self.state.values
        summed = sum(conditional.log_evidence(values) for conditional in self.derivation.collapsed.values())
        if bursts := self.derivation.bursts:
            summed += bursts.log_seating(self._corpus.counts.data, self._tables, values)
        return summed + values[self.derivation.log_density].item()

    def statistics(self) -> dict[str, Any]:
        return self._centres(self._traced)

    @torch_threads(1)
    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        recorded, collapsed = self.recorded, self.derivation.collapsed
        read = frozenset().union(*(node.inputs for node in recorded.computed.values() if node not in collapsed))
        compact = {node: each for node, each in collapsed.items() if each.rate is None and node not in read}
        values = self._completed(rng, collapsed.keys() - compact.keys() if recorded.program.is_mixture else None)
        found: dict[str, Any] = {}
        for name, node in self._sites.items():
            if node in compact:
                found[name] = compact[node].dirichlets(values)
            elif self.derivation.one_topic and node is recorded.weights:  # one-hot rows, which are stored sparsely so
                found[name] = Dirichlets(values.array(node).astype(np.uint8), 0.0)
            else:
                found[name] = values.array(node)
        if not recorded.program.is_mixture:  # or it follows from `doc_topic` and `topic_word`
            found["log_likelihood"] = log_likelihoods(word_likelihood(recorded, values), self._counts).numpy()
        return found

    @torch_threads(1)
    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Topics are averaged as their conditional means, which have less noise than draws."""
        self._keeper.offer()
        shared = {name: node for name, node in self._sites.items() if name not in self.local}
        computed = {name: node for name, node in shared.items() if node.op}
        values = self._completed(rng, frozenset().union(*(node.inputs for node in computed.values())))
        expected = self.derivation.expected(self.state.values, rng)
        found = self._centres({name: node for name, node in shared.items() if name not in computed}, expected)
        return found | {name: values.array(node).copy() for name, node in computed.items()}

    def _centres(self, sites: dict[str, Node], values: Values | None = None) -> dict[str, np.ndarray]:
        """Their values; or, if they are summed out, their conditional means."""
        values, collapsed = values or self.state.values, self.derivation.collapsed
        return {
            name: collapsed[node].mean(values) if node in collapsed else values.array(node).copy()
            for name, node in sites.items()
        }

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        program = self.recorded.program
        fixed = {name: np.ascontiguousarray(means[name]) for name in self._large}
        factors: Any = [np.ascontiguousarray(each) for each in program.model.factors(means)]  # type: ignore[arg-type]
        if means["topic_word"].ndim == 2:
            del means["topic_word"]
        return DrawsInferencer(program, factors, self._keeper.draws(), fixed), means

    def start_at(self, sites: dict[str, np.ndarray]) -> None:
        values = self.state.values
        for site in self.recorded.latent:
            values[site.value] = torch.tensor(sites[site.name], dtype=site.value.dtype)
        self._redraw_given(values)

    def on(self, model: Any, corpus: Corpus, chain: Chain) -> "DerivedKernel":
        with in_double():
            batch = Batch.of(corpus, model.encode_labels(corpus))
        same = self.derivation if self.recorded.holds_for(batch) else None
        kernel = type(self)(model, corpus, Chain(chain.rng, resumed=True), same)
        kernel.state.tuners = dict(zip(kernel.state.tuners, self.state.tuners.values(), strict=True))
        kernel._counts = batch.counts
        return kernel

    def saved(self) -> dict[str, Any]:
        sites = {name: self.state.values.array(node) for name, node in self._held.items()}
        tuners = [tuner.saved() for tuner in self.state.tuners.values()]
        tables = {"tables": self._tables} if self.derivation.bursts else {}
        return super().saved() | {"sites": sites, "tuners": tuners, "kept": self._keeper.saved()} | tables

    def restore(self, saved: dict[str, Any]) -> None:
        values = self.state.values
        for name, node in self._held.items():
            values[node] = np.array(like(saved["sites"][name], values.array(node), -1e300, 1e300))
        for tuner, tuning in zip(self.state.tuners.values(), saved["tuners"], strict=True):
            tuner.restore(tuning)
        if self.derivation.bursts:
            self._seat(np.minimum(like(saved["tables"], self._tables, 1), self._corpus.counts.data))
        super().restore(saved)
        self._regroup()
        examples = self._centres(self._kept).items()
        self._keeper.restore(saved["kept"], lambda draw: [like(draw[name], value) for name, value in examples])

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        return needs(corpus, widths(model)[0], token=14, document_topic=60, word_topic=60)
