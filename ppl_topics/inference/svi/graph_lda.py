"""GraphLDA under SVI: the engine's own loop on the model's own program, with this guide.

    q(φ_t) Dirichlet, moved by natural gradients        q(α), q(β), q(η), q(γ) log-normal, moved by Adam
    q(ν_tj) = Beta(α + c_tj, β + c_t,>j), with c the traversals of the documents' present paths
    q(σ_t) a point: the targets by falling traversals   q(widths) a point: those of the start

A minibatch's paths are drawn from their conditional, given the topics and transitions at their means, by a few of the
sampler's moves (as in Mimno, Hoffman and Blei 2012). q(path) is a point at that draw, which keeps the objective a lower
bound, and q(τ) is a Beta around the τ drawn with it. A point has no entropy, so the program is conditioned on it.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor, nn

from ppl_topics.compute.processes import ALONE, ProcessGroup
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import DivergenceError, InputError
from ppl_topics.inference.engine import Job
from ppl_topics.inference.kernels.graph_lda.inferencer import GraphInferencer, snapshot
from ppl_topics.inference.kernels.graph_lda.sampler import DOCUMENT_MOVES, Sampler, learned, moves_for
from ppl_topics.inference.kernels.graph_lda.start import blank, started
from ppl_topics.inference.kernels.samples import check_size
from ppl_topics.inference.svi.engine import SPECIAL, SVI
from ppl_topics.models import GraphLDA, Shape, TopicModel
from ppl_topics.models.parts.concepts import EXIT, FREE
from ppl_topics.models.parts.conjugate import DirichletFactor
from ppl_topics.models.parts.factors import NormalFactor
from ppl_topics.models.parts.walks import Orderings
from ppl_topics.results import Fit

_MOST_SLOTS = 2000  # the program's transitions are a dense table
_NEGLIGIBLE = 1e-3  # of a token; dropping smaller expected counts keeps the moves sparse


class _Paths:
    """Every document's present paths. `slots` are the sampler's active slots, which are the program's."""

    def __init__(self, sampler: Sampler, processes: ProcessGroup = ALONE) -> None:
        self.sampler, self.state, self._processes = sampler, sampler.state, processes
        self.slots = np.flatnonzero(self.state.active)
        self.number = np.full(len(self.state.active) + 1, EXIT)
        self.number[self.slots] = np.arange(len(self.slots))
        unnamed = self.state.active & ~self.state.permanent
        self.widths = np.bincount(self.state.layer, unnamed)[1:].astype(int).tolist()
        self.layout = sampler.model.slots(self.widths)
        self._moves = moves_for(sampler.model, DOCUMENT_MOVES)
        self.state.learning = 0

    def __deepcopy__(self, _: Any) -> Self:
        return self  # the engine copies the model, and this is the fit's own

    def set_transitions(self) -> tuple[Tensor, Tensor]:
        """Count the paths. Gives each slot's targets (T, M) in falling order of traversals, and the traversals."""
        size, path = len(self.slots), self.number[self.state.path]
        cells = (path[:, :-1] * (size + 1) + path[:, 1:] % (size + 1))[path[:, :-1] != EXIT]
        counts = np.bincount(cells, minlength=size * (size + 1)).reshape(size, -1)
        counts[tuple(self.layout.edges.T)] += not self.layout.frozen
        order = Orderings(torch.from_numpy(self.layout.feasible())).by_rank(torch.from_numpy(counts))
        traversals = np.take_along_axis(counts, order.numpy(), 1)
        self.state.visits[self.slots] = np.bincount(path[path != EXIT], minlength=size)
        source, position = traversals.nonzero()
        target = np.append(self.slots, EXIT)[order.numpy()[source, position]]
        self.state.set_edges(np.column_stack([self.slots[source], target, position]), traversals[source, position])
        return order, torch.from_numpy(traversals)

    def set_topics(self, concentration: Tensor) -> None:
        counts = concentration.detach().cpu().numpy().T - np.float32(self.state.eta)
        self.state.set_columns(self.slots, counts * (counts > _NEGLIGIBLE))

    def resample(self, documents: np.ndarray) -> None:
        self.state.random ^= self._processes.rank * 0x9E3779B97F4A7C15 % 2**63  # a stream for each process
        chosen = np.unique(documents)
        for run in np.split(chosen, 1 + np.flatnonzero(np.diff(chosen) > 1)):  # neighbours go in one call
            self.state.begin, self.state.end = run[0], run[-1] + 1
            self.sampler.run(self._moves)
        self.state.begin, self.state.end = 0, len(self.state.start)
        if self._processes.size > 1:
            self._exchange(documents)

    def _exchange(self, documents: np.ndarray) -> None:
        """Every process keeps all paths, since the transitions are counted from them."""
        s, joined = self.state, self._processes.joined
        rows = (documents[:, None] * s.paths + np.arange(s.paths)).ravel()
        tokens = np.concatenate([np.arange(s.start[document], s.stop[document]) for document in documents])
        for places, tables in ((rows, (s.path, s.length, s.tau, s.level_counts)), (tokens, (s.cells,))):
            everywhere = joined(places)
            for table in tables:
                table[everywhere] = joined(table[places])
        s.random = joined(np.array([s.random], np.uint64))[0]


class GuidedGraphLDA(TopicModel):
    """A batch's labels carry its documents' rows in their last column. The engine's trial batches have none."""

    def __init__(self, program: GraphLDA, paths: _Paths) -> None:
        super().__init__(len(paths.slots))
        self.__dict__["program"], self.paths = program, paths  # not a submodule, whose sites would be renamed
        self.points: dict[str, Tensor] = {}

    def encode_labels(self, corpus: Corpus) -> np.ndarray:
        labels = self.program.encode_labels(corpus)
        return np.column_stack([np.full(len(corpus), FREE) if labels is None else labels, np.arange(len(corpus))])

    def build(self, shape: Shape) -> None:
        s, values = self.paths.state, self.paths.sampler.hyperparameters()
        self.q_topics = DirichletFactor(len(self.paths.slots), shape.vocab_size)
        self.q_topics.concentration.copy_(torch.from_numpy(s.counts[:, self.paths.slots].T + s.eta))
        starts = {name: torch.tensor(values[name], dtype=torch.get_default_dtype()) for name in learned(self.program)}
        self.q = nn.ModuleDict({n: NormalFactor(x, dist.constraints.positive, x.dim()) for n, x in starts.items()})

    def model(self, batch: Batch) -> None:
        points = self.points
        if len(points["path"]) != batch.size:  # the engine's check of shapes runs the model without the guide
            points = points | {"path": points["path"][[0] * batch.size]}
        with poutine.condition(data=points):
            self.program.model(replace(batch, labels=None if batch.labels is None else batch.labels[:, :-1]))

    def guide(self, batch: Batch) -> None:
        s, like = self.paths.state, batch.lengths
        rows = np.zeros(batch.size, np.int64) if batch.labels is None else batch.labels[:, -1].cpu().numpy()
        for name, factor in self.q.items():
            pyro.sample(name, factor())
        self.synchronise()
        self.paths.resample(rows)
        order, traversals = (table.to(batch.device) for table in self.paths.set_transitions())
        later = traversals.sum(1, keepdim=True) - traversals.cumsum(1)
        with pyro.plate("slots", len(order)):
            pyro.sample("topic_word", self.q_topics())
            pyro.sample("sticks", dist.Beta(s.alpha + traversals.to(like), s.beta + later.to(like)).to_event(1))

        own = rows if s.paths == 1 else rows[:, None] * s.paths + np.arange(s.paths)
        path = torch.as_tensor(self.paths.number[s.path[own, :-1]], device=batch.device)
        self.points = {"width": order.new_tensor(self.paths.widths), "order": order, "path": path}
        tokens, on_path = like.new_tensor(s.level_counts[own]), path != EXIT
        with batch.plate():
            if s.dirichlet:
                gamma = like.new_tensor(s.gamma)
                rate = 1 + on_path * (tokens.sum(-1, keepdim=True) / (gamma * on_path).sum(-1, keepdim=True))
                pyro.sample("levels", dist.Gamma(gamma + tokens, rate).to_event(own.ndim))
            else:
                tau, level = like.new_tensor(s.tau[own]).clamp(1e-3, 1 - 1e-3), torch.arange(s.depth + 1).to(like)
                g = (1 - tau[..., None]) ** level * on_path
                mean, square = ((g * level**power).sum(-1) / g.sum(-1) for power in (1, 2))
                # The Beta's precision is the prior's plus the levels' Fisher information, N·Var(k)/(1 − τ)².
                weight = s.tau_a + s.tau_b + tokens.sum(-1) * (square - mean**2).clamp_min(0) * tau / (1 - tau)
                pyro.sample("tau", dist.Beta(1 + tau * weight, 1 + (1 - tau) * weight).to_event(own.ndim - 1))
            if s.paths > 1:
                pyro.sample("shares", dist.Dirichlet(s.kappa / s.paths + tokens.sum(-1)))

    def get_extra_state(self) -> dict[str, Any]:
        """torch puts this into the `state_dict`, and so the paths are in a checkpoint."""
        return self.paths.sampler.saved()

    def set_extra_state(self, saved: dict[str, Any]) -> None:
        self.paths.sampler.restore(saved)
        self.paths.set_transitions()

    def synchronise(self) -> None:
        """Hand the moves the guide's topics and the medians of its hyperparameters."""
        medians = {
            name: factor.get_parameter("loc").detach().clamp(-60, 60).exp().cpu().numpy()
            for name, factor in self.q.items()
        }
        self.paths.sampler.set_hyperparameters(self.paths.sampler.hyperparameters() | medians)
        self.paths.set_topics(self.q_topics.concentration)


def fit_graph(engine: SVI, job: Job) -> Fit:
    model: Any = job.model
    check_size(job.corpus)
    if not model.standard_priors:
        raise InputError("GraphLDA's moves take each hyperparameter as a number, or learn it under their own prior")
    if len(model.slots()) > _MOST_SLOTS:
        raise InputError(f"SVI fits graphs of up to {_MOST_SLOTS:,} slots; use inference.Gibbs for this one")
    rng, saved = np.random.default_rng(job.seed), job.control.saved
    sampler = blank(model, job.corpus, rng) if saved else started(model, job.corpus, rng, warm=engine.start != "random")
    job.control.start = ["Gibbs"]  # even the random start has its paths from the sampler
    if saved:
        with job.control.restoring():
            sampler.restore(saved["extra"]["model._extra_state"])

    def concluded(fit: Fit) -> Fit:
        fit.inferencer.variational.model.synchronise()  # type: ignore[attr-defined]
        draw, values = snapshot(sampler), sampler.hyperparameters()
        inferencer = GraphInferencer.of(sampler, job.corpus.counts, [draw])
        parameters = {name: np.array(x) for name, x in values.items() if name != "gamma" or sampler.state.dirichlet}
        run = replace(fit.run, settings=fit.run.settings | {"start": str(engine.start)})
        trace = {name: value for name, value in fit.trace.items() if name != "elbo"}  # the paths have no guide
        return replace(fit, model=model, inferencer=inferencer, parameters=parameters, trace=trace, run=run)

    try:
        return concluded(
            replace(engine, start="random").run(
                replace(job, model=GuidedGraphLDA(model, _Paths(sampler, job.processes)))
            )
        )
    except DivergenceError as error:
        raise DivergenceError(str(error), error.step, concluded(error.fit)) from None


SPECIAL[GraphLDA] = fit_graph
