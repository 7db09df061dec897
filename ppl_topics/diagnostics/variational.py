"""How good is a guide? Its bound by term, and how far each document's guide is from that document's posterior."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.ops.stats import fit_generalized_pareto
from torch import Tensor, nn
from torch.distributions import biject_to, constraints

from ppl_topics.compute.adam import Adam
from ppl_topics.compute.allocator import reusing_memory
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.diagnostics import advice
from ppl_topics.diagnostics.findings import TOPICS, Diagnosis, listed
from ppl_topics.inference.predict.batches import training_numbers
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.parts.factors import base_constraint
from ppl_topics.results import Fit
from ppl_topics.results.draws import spread
from ppl_topics.tracing.sites import Site

_COLLAPSED = 0.1  # nats of KL a document
_DOCUMENTS, _COPIES, _ROUNDS = 64, 8, 50  # so 400 draws of each document
_TUNING_ROUNDS = 40  # the others score the result
_LARGE_GAP = 0.1  # nats a token, about a tenth of perplexity
_RISING = {False: 0.02, True: 0.08}  # nats a token, without an encoder and with one
_FEWEST_EPOCHS = 6
_RELIABLE = 0.7  # Pareto k̂ (Yao et al. 2018)


def _batch(variational: Variational, corpus: Corpus, labels: np.ndarray | None = None) -> Batch:
    numbers = training_numbers(variational, corpus) if variational.reads_numbers else np.arange(len(corpus))
    return Batch.of(corpus, labels).numbered(numbers, variational.shape.num_docs or len(corpus))


def check_climb(fit: Fit, tokens: int | None, into: Diagnosis) -> None:
    """The last third of a run lowers the learning rate, which flattens any trace. So a run of a given length is judged
    as the engine would have judged it before that."""
    run, objective = fit.run, np.ravel(fit.trace.get("objective", fit.trace.get("elbo", [])))
    engine = "Hybrid" if run.engine == "Hybrid" else "SVI"
    given = run.interrupted or any(run.settings.get(name) is not None for name in ("epochs", "learning_rate"))
    call = advice.refit(f"{engine}()" if given and run.steps < 100 else f"{engine}(epochs={3 * run.steps})")
    if run.levelled_off:
        into.add("ok", "convergence", f"The objective levelled off ({run.steps:,} epochs).")
    elif run.levelled_off is not None:
        text = f"The objective was still rising when the run reached its limit ({run.steps:,} epochs)."
        into.fail(TOPICS, "convergence", text, call)
    elif not given:
        into.add("note", "convergence", f"The run had the length that suits this model ({run.steps:,} epochs).")
    elif len(objective) < _FEWEST_EPOCHS:
        into.doubt(TOPICS, "convergence", f"{run.steps} epochs are too few to show that training settled.", call)
    elif tokens:
        search = objective if run.interrupted else objective[: 2 * len(objective) // 3]
        before, after = np.array_split(search[len(search) // 2 :], 2)
        rise = (after.mean() - before.mean()) / tokens
        if abs(rise) <= _RISING[fit.inferencer.variational.amortised]:  # type: ignore[attr-defined]
            into.add("ok", "convergence", f"The objective had levelled off ({run.steps:,} epochs).")
        else:
            text = f"The objective was still {'rising' if rise > 0 else 'falling'}, by {abs(rise):.2f} nats a token"
            into.fail(TOPICS, "convergence", f"{text}, when training began to wind down.", call)


def check_bound(variational: Variational, sample: Corpus, corpus: Corpus, seed: int, into: Diagnosis) -> None:
    """The objective by site, estimated on a sample of the corpus."""
    labelled = variational.label_example is not None and sample.labels is not None
    with variational.running(seed), torch.no_grad():
        run = variational.run(
            _batch(variational, sample, variational.model.encode_labels(sample) if labelled else None)
        )
        title = "ELBO" if variational.is_bound() else "Objective"
        scale = len(corpus) / run.batch.num_docs  # the corpus need not be the training one
        terms = {
            name: float(term) * (scale if run.sites[name].local else 1) for name, term in variational.terms(run).items()
        }
    latent = {name: run.sites[name].latent for name in terms}
    kinds = [("log likelihood", "−KL of each document" if run.sites[n].local else "−KL")[latent[n]] for n in terms]
    table = pd.DataFrame({"site": list(terms), "term": kinds, "total": list(terms.values())})
    table["a document"], table["a token"] = table.total / len(corpus), table.total / max(corpus.num_tokens, 1)
    into.tables[f"{title} by term"] = table
    divergences = {n: -term / len(corpus) for n, term in terms.items() if latent[n] and run.sites[n].local}
    shown = ", ".join(f"{name} {value:.2f}" for name, value in divergences.items())
    idle = [name for name, value in divergences.items() if value < _COLLAPSED]
    if idle and len(idle) == len(divergences) and run.sites["doc_topic"].value.shape[1] > 1:
        text = f"The guide has collapsed onto the prior and ignores the words (KL a document: {shown} nats)."
        into.add("warning", "collapse", f"{text} Keep the warm start, and kl_weight at 1 or less.")
    elif idle:
        into.add("note", "collapse", f"The words tell nothing of {listed(idle)} (KL a document: {shown} nats).")
    elif divergences:
        into.add("ok", "collapse", f"Every layer learns from the words (KL a document: {shown} nats).")


def check_documents(variational: Variational, corpus: Corpus, seed: int, into: Diagnosis) -> None:
    """Importance ratios of the documents' own sites, with the global ones at their centres."""
    if variational.summed:  # the ratios and the corrections are those of continuous sites
        return
    rows = np.flatnonzero(~corpus.empty)
    rows = rows[spread(len(rows), _DOCUMENTS)]
    with variational.running(seed), torch.no_grad(), reusing_memory():
        batch = _batch(variational, corpus[np.tile(rows, _COPIES)])
        centre = variational.run(variational.example_batch(), draw=False)
        shared = {n: site.value for n, site in centre.sites.items() if n in centre.posteriors and not site.local}
        rounds = [_Draw(variational, batch, shared) for _ in range(_ROUNDS)]
        if not rounds[0].local:
            return
        ratios = torch.cat([each.log_ratio for each in rounds]).reshape(-1, len(rows)).double()
        table = pd.DataFrame({"document": rows, "tokens": corpus.lengths[rows], "elbo": ratios.mean(0).numpy()})
        table["pareto_k"] = [pareto_k(column) for column in ratios.T]
        if variational.amortised:
            table["amortisation gap"] = _gaps(variational, batch, rounds, len(rows))
    into.tables["The guide by document"] = table
    if variational.amortised:
        gap = max(table["amortisation gap"].sum() / table.tokens.sum(), 0)
        text = f"Tuning each document's guide by itself gains {gap:.3f} nats a token over the encoder."
        large = bool(gap > _LARGE_GAP)
        into.add(
            "note" if large else "ok", "amortisation", text + " Train longer, or transform with refine=20." * large
        )
    poor = int((~(table.pareto_k <= _RELIABLE)).sum())
    text = f"Pareto k̂ is above {_RELIABLE} for {poor} of {len(table)} sampled documents."
    far = poor > len(table) / 4
    remark = " Their guides miss the posterior's tails, as is usual with many topics: trust means more than intervals."
    into.add("note" if far else "ok", "Pareto k̂", text + remark * far)


def pareto_k(log_ratios: Tensor) -> float:
    """The shape of the importance ratios' upper tail (Vehtari et al. 2024). Above 0.7 they are of no use."""
    size = math.ceil(min(len(log_ratios) / 5, 3 * len(log_ratios) ** 0.5))
    tail = (log_ratios - log_ratios.max()).topk(size + 1).values.clamp_min(-700).exp()
    return float(fit_generalized_pareto(tail[:-1] - tail[-1])[0]) if tail[0] > tail[-1] * (1 + 1e-4) else -math.inf


def _log_joint(sites: dict[str, Site], variational: Variational) -> Any:
    """(B,), without the labels, which are withheld."""
    return sum(site.fn.log_prob(site.value) for site in variational.scored(sites) if site.local)


class _Draw:
    def __init__(self, variational: Variational, batch: Batch, shared: dict[str, Tensor]) -> None:
        run = variational.sample(batch, shared)
        self.values = run.values
        self.local = {name: run.sites[name].fn.support for name in run.posteriors if run.sites[name].local}
        self.log_q: Any = sum(run.posteriors[name].log_prob(self.values[name]) for name in self.local)
        self.log_ratio = _log_joint(run.sites, variational) - self.log_q
        self.values = {name: value for name, value in self.values.items() if run.sites[name].latent}


class _Correction(nn.Module):
    """Each document's own shift and stretch of one site's draws, in unconstrained space. For a Gaussian or a Weibull
    that reaches the whole family. A simplex is tilted in its logarithms, where float32 holds small shares."""

    def __init__(self, support: constraints.Constraint, draws: Tensor, size: int) -> None:
        super().__init__()
        self.onto = None if base_constraint(support) is constraints.simplex else biject_to(support)
        free = self._free(draws)
        free = free.reshape(-1, size, *free.shape[1:])
        self.centre, self.scale = free.mean(0), free.std(0).clamp(0.05, 1)
        self.shift = nn.Parameter(torch.zeros(self.centre.shape))
        self.log_stretch = nn.Parameter(torch.zeros((self.centre if self.onto else self.centre[..., :1]).shape))

    def _free(self, value: Tensor) -> Tensor:
        return value.clamp_min(1e-37).log() if self.onto is None else self.onto.inv(value)

    def forward(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """The moved draws, and the log determinant of the move."""
        free = self._free(value)
        stacked = free.reshape(-1, *self.centre.shape)
        moved = self.centre + self.scale * self.shift + self.log_stretch.exp() * (stacked - self.centre)
        moved, stretch = (
            moved.reshape(free.shape).clamp(-80, 80),
            self.log_stretch.expand_as(stacked).reshape(free.shape),
        )
        if self.onto is None:
            moved = moved.log_softmax(-1).clamp_min(-85)
            result, volumes = moved.exp(), [moved - free, stretch[..., 1:]]
        else:
            result, jacobian = self.onto(moved), self.onto.log_abs_det_jacobian
            volumes = [jacobian(moved, result) - jacobian(free, value), stretch]
        return result, sum(volume.reshape(len(value), -1).sum(1) for volume in volumes)  # type: ignore[return-value]


def _gaps(variational: Variational, batch: Batch, rounds: list[_Draw], size: int) -> np.ndarray:
    """What each document's bound gains when its guide is corrected by itself, scored on draws not used for that."""
    corrections = {
        name: _Correction(support, torch.cat([each.values[name] for each in rounds[:_TUNING_ROUNDS]]), size)
        for name, support in rounds[0].local.items()
    }
    parameters = [parameter for correction in corrections.values() for parameter in correction.parameters()]
    adam = Adam(parameters, (0.8, 0.95), maximize=True)

    def gain(draw: _Draw) -> Tensor:
        moved = {name: correction(draw.values[name]) for name, correction in corrections.items()}
        sites = variational.replay(batch, draw.values | {name: value for name, (value, _) in moved.items()})
        return (
            _log_joint(sites, variational) + sum(volume for _, volume in moved.values()) - draw.log_q - draw.log_ratio
        )

    for step, draw in enumerate(rounds[:_TUNING_ROUNDS]):
        with torch.enable_grad():
            for parameter, gradient in zip(parameters, torch.autograd.grad(gain(draw).sum(), parameters), strict=True):
                parameter.grad = gradient.nan_to_num(0, 0, 0).contiguous()
        adam.step(0.25 * (1 - step / _TUNING_ROUNDS) ** 2)
    return torch.cat([gain(draw) for draw in rounds[_TUNING_ROUNDS:]]).reshape(-1, size).mean(0).numpy()
