"""GraphLDA (Chambers, Smyth and Steyvers 2010): a concept graph, and a path through it for each document.

    α, β, η ~ Exponential(means 10, 10, 1)   unless given        alpha, beta, eta
    K_ℓ − 1 ~ Poisson(10), K_ℓ ≤ max_width   unless given        width        (L,)
    φ_t  ~ Dirichlet(η)                      for each slot       topic_word   (T, V)
    σ_t  ~ a uniform order of t's targets                        order        (T, M)
    ν_tj ~ Beta(α, β)                                            sticks       (T, M)
    P(t → σ_t(j)) = ν_tj·Π_{i<j} (1 − ν_ti)                      transitions  (T, T + 1), the exit last
    p_d  ~ a walk from the root to the exit  for each document   path         (B, L + 1), padded with −1
    τ_d  ~ Beta(a, b)                                            tau          (B,)
    θ_d: level k of the path weighs ∝ τ(1 − τ)^k                 doc_topic    (B, T)
    x_d  ~ Multinomial(n_d, θ_d·φ)                               words        (B, V)

A slot's targets are the exit and the slots of the next layer. A node is a slot that some path visits, so the graph
can always grow. The edges of a given graph and the documents' labels are observations.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, one_of, whole
from ppl_topics.models.parts.concepts import ENDS_AT, EXIT, FREE, MAX_CELLS, NamedGraph, Slots, is_path
from ppl_topics.models.parts.hyperparameters import (
    WORDS,
    Hyperparameter,
    Hyperparameterised,
    Prior,
    checked,
    hyperparameter,
    over_words,
)
from ppl_topics.models.parts.likelihoods import TINY, SparseMultinomial
from ppl_topics.models.parts.walks import Orderings, Walk, break_sticks

PRIOR_MEANS = {"alpha": 10.0, "beta": 10.0, "eta": 1.0, "gamma": 1.0}
WIDTH_RATE = 10.0


class GraphLDA(Hyperparameterised):
    """A graph of topics, learned or partly given. Each document draws its words from the nodes on one path from the
    root.

    Below the root are layers of slots, and a node is a slot that some path visits.

    Args:
        num_topics: Unnamed slots in each layer: one number, or one per layer, bottom first. Left out, it is learned.
        max_width: The most unnamed slots that a learned layer can have. An update raises it if it needs room.
        depth: Layers below the root. By default 3, or as many as `num_topics` or `taxonomy` has.
        taxonomy: An initial graph: a networkx.DiGraph, (parent, child) pairs or a file of them. With one, a document's
            label is the node where its path ends, a list of such nodes, or a tuple: its whole path.
        frozen: Keep to the taxonomy's nodes and edges.
        skip: Let an edge jump layers. It is set if one of the taxonomy's does.
        anchor: Whether level 0, the heaviest, is a path's "leaf" or its "root". By default it is the leaf with a
            taxonomy, whose labels name a path's end, and otherwise the root, which then takes the common words.
        levels: How a document's words are shared along its path: "geometric", with weights ∝ (1 − τ)^k, or "dirichlet".
        paths: Paths for each document. A label binds the first. `paths × (depth + 1)` is at most 32.
        alpha: A node's choices of its next step are Beta(α, β) sticks. Left out, α is learned under an exponential
            prior of mean 10.
        beta: β, likewise.
        eta: The topics' Dirichlet concentration. Left out, it is learned under an exponential prior of mean 1.
        tau_prior: τ ~ Beta(a, b).
        gamma: The concentrations of Dirichlet levels. Left out, they are learned like `eta`.
        kappa: A document's paths have Dirichlet(κ / `paths`) weights.

    Examples:
        >>> pt.fit(pt.models.GraphLDA(depth=2), test, pt.inference.Gibbs(4)).paths()[0][0]  # all begin at the root
        0
    """

    def __init__(
        self,
        num_topics: int | Sequence[int] | None = None,
        *,
        max_width: int = 64,
        depth: int | None = None,
        taxonomy: Any = None,
        frozen: bool = False,
        skip: bool = False,
        anchor: str | None = None,
        levels: str = "geometric",
        paths: int = 1,
        alpha: Hyperparameter = None,
        beta: Hyperparameter = None,
        eta: Hyperparameter = None,
        tau_prior: Sequence[float] = (2.0, 5.0),
        gamma: Hyperparameter = None,
        kappa: float = 1.0,
    ) -> None:
        super().__init__()
        self.named = None if taxonomy is None else NamedGraph(taxonomy)
        for name, flag in (("frozen", frozen), ("skip", skip)):
            if not isinstance(flag, bool | np.bool_):
                raise InputError(f"{name} must be true or false, not {flag!r}")
        if frozen and (self.named is None or num_topics is not None):
            raise InputError("frozen=True keeps to the nodes of a taxonomy: give one, and leave num_topics out")
        self.frozen, self.skip = bool(frozen), bool(skip or (self.named and self.named.skips))
        self.depth, self.widths = self._layers(num_topics, depth)
        self.max_width, usual = whole("max_width", max_width, most=2**16), "leaf" if self.named else "root"
        self.anchor = one_of("anchor", usual if anchor is None else anchor, ("leaf", "root"))
        self.levels = one_of("levels", levels, ("geometric", "dirichlet"))
        self.paths = whole(f"at depth {self.depth}, paths", paths, most=MAX_CELLS // (self.depth + 1))
        self.alpha, self.beta, self.eta = checked("alpha", alpha), checked("beta", beta), checked("eta", eta, WORDS)
        if np.shape(tau_prior) != (2,) or kappa is None or isinstance(kappa, Distribution):
            raise InputError("tau_prior must be the two parameters of a Beta distribution, and kappa a number")
        self.tau_prior, self.kappa = checked("tau_prior", tau_prior, (2,)), checked("kappa", kappa)
        if gamma is not None and levels != "dirichlet":
            raise InputError('gamma is the prior of levels="dirichlet"; geometric levels have tau_prior')
        self.gamma = checked("gamma", gamma, (self.depth + 1,))

    def model(self, batch: Batch) -> None:
        alpha, beta, eta = (
            hyperparameter(n, getattr(self, n), Prior.exponential(PRIOR_MEANS[n]), batch.lengths, shape)
            for n, shape in (("alpha", ()), ("beta", ()), ("eta", WORDS))
        )
        if self.levels == "dirichlet":
            gamma = hyperparameter(
                "gamma", self.gamma, Prior.exponential(PRIOR_MEANS["gamma"]), batch.lengths, (self.depth + 1,)
            )
        slots = self.slots(self.widths or pyro.sample("width", self.width_prior(batch)).tolist())
        feasible = torch.as_tensor(slots.feasible(), device=batch.device)
        with pyro.plate("slots", len(slots)):
            topic_word = pyro.sample("topic_word", dist.Dirichlet(over_words("eta", eta, batch.vocab_size)))
            order = pyro.sample("order", Orderings(feasible))
            sticks = pyro.sample("sticks", dist.Beta(alpha, beta).expand(order.shape).to_event(1))
        transitions = pyro.deterministic("transitions", break_sticks(sticks, order, feasible))
        if self.named and not self.frozen:  # each given edge was walked once
            pyro.factor("given_edges", (transitions[tuple(slots.edges.T)] + TINY).log().sum())

        each = (self.paths,) if self.paths > 1 else ()
        with batch.plate():
            path = pyro.sample("path", Walk(transitions, self.depth, each).to_event(len(each)))
            if batch.labels is not None:
                pyro.factor("labels", _agrees(path[:, 0] if each else path, batch.labels, slots).log())
            on_path, level = path != EXIT, torch.arange(self.depth + 1, device=batch.device)
            if self.levels == "geometric":
                tau = pyro.sample("tau", dist.Beta(*alpha.new_tensor(self.tau_prior)).expand(each).to_event(len(each)))
                weights = (1 - tau[..., None]) ** level
            else:  # Gamma variables, normalised over the path's levels, are Dirichlet
                weights = pyro.sample("levels", dist.Gamma(gamma.expand(*each, -1), 1).to_event(1 + len(each)))
            weights = (weights + TINY) * on_path
            weights = weights / weights.sum(-1, keepdim=True)
            if each:
                shares = pyro.sample("shares", dist.Dirichlet(alpha.new_full(each, self.kappa / self.paths)))
                weights = weights * shares[..., None]
            step = (
                (on_path.sum(-1, keepdim=True) - 1 - level).clamp_min(0) if self.anchor == "leaf" else level * on_path
            )
            nodes = path.gather(-1, step).flatten(1)
            doc_topic = weights.new_zeros(batch.size, len(slots)).scatter_add(1, nodes, weights.flatten(1))
            doc_topic = pyro.deterministic("doc_topic", doc_topic, event_dim=1)
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    @property
    def anchor_given(self) -> bool:
        return self._arguments[1].get("anchor") is not None

    def width_prior(self, batch: Batch) -> Any:
        width = torch.arange(self.max_width + 1.0, device=batch.device)
        logits = width * np.log(WIDTH_RATE) - width.lgamma()  # no mass at zero
        return dist.Categorical(logits=logits).expand((self.depth,)).to_event(1)

    def slots(self, widths: Sequence[int] | None = None) -> Slots:
        """The layout with these numbers of unnamed slots, top first; by default with as many as there can be."""
        widths = widths or self.widths or [self.max_width] * self.depth
        if self.named:
            return self.named.slots(widths, self.skip, self.frozen)
        plain = Slots.unnamed(widths)
        return Slots(plain.first, plain.named, plain.edges, self.skip)

    def encode_labels(self, corpus: Corpus) -> np.ndarray | None:
        """Labels name the taxonomy's nodes. Without a taxonomy they are not used, as in any unsupervised model."""
        if corpus.labels is None:
            return None
        if self.named is None and any(map(is_path, corpus.labels)):
            raise InputError("the labels are paths, so give the graph that they run through as `taxonomy`")
        return self.named.encode(corpus.labels.tolist(), self.skip, self.frozen) if self.named else None

    def settings(self) -> dict[str, Any]:
        return super().settings() | ({"taxonomy": self.named.pairs} if self.named else {})

    def _layers(self, num_topics: Any, depth: int | None) -> tuple[int, list[int] | None]:
        """The depth, and each layer's unnamed slots, top first."""
        given = len(self.named.sizes) - 1 if self.named else 0
        listed = isinstance(num_topics, list | tuple | np.ndarray)
        if depth is None:
            depth = len(num_topics) if listed else given if self.frozen else max(given, 3)
        if whole("depth", depth, most=MAX_CELLS - 1) < given:
            raise InputError(f"the taxonomy has {given} layers below its root, and the model only {depth}")
        if listed and len(num_topics) != depth:
            raise InputError(f"num_topics must be one number, or one for each of the {depth} layers")
        if self.frozen:
            return given, [0] * given
        if num_topics is None:
            return depth, None
        widths = list(num_topics)[::-1] if listed else [num_topics] * depth
        return depth, [whole("num_topics", width, int(i >= given), 2**16) for i, width in enumerate(widths)]


def _agrees(path: Tensor, labels: Tensor, slots: Slots) -> Tensor:
    """(B,) 1 where a path is one that its label allows, and otherwise 0."""
    kind, nodes = labels[:, 0], torch.tensor([*slots.named, EXIT], device=path.device)[labels[:, 1:]]
    length = (path != EXIT).sum(1, keepdim=True)
    ends_at = (nodes == path.gather(1, length - 1)).any(1)
    is_whole = ((nodes[:, :, None] == path[:, None]).any(2) & (nodes != EXIT)).sum(1) == length[:, 0]
    is_whole &= (nodes != EXIT).sum(1) == length[:, 0]
    return ((kind == FREE) | torch.where(kind == ENDS_AT, ends_at, is_whole)).to(torch.get_default_dtype())
