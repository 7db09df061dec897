"""PGBN's sampler (Zhou, Cong and Chen 2015). With θ¹ and Φ¹ summed out, the words' layer is LDA in which every
document has its own prior a¹. A sweep draws, in this order, since the later steps sum θ out:

    the tokens' topics and η¹;  the rates c;  counts upwards;  ηᵗ, Φᵗ, πᵗ, βᵗ and r;  θ downwards.

The tokens mix most slowly, so after the first few sweeps every other one draws nothing else.
"""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincinv

from ppl_topics.compute.gamma import dirichlet_draws
from ppl_topics.compute.simd import padded_zeros, stream
from ppl_topics.compute.variates import LEAST
from ppl_topics.compute.workers import balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.pgbn import moves
from ppl_topics.inference.kernels.pgbn.inferencer import PGBNInferencer
from ppl_topics.inference.kernels.pgbn.network import LEAST_SHAPE, Layout, bases_of, rate_settings
from ppl_topics.inference.kernels.pgbn.start import common_part, upper_layers
from ppl_topics.inference.kernels.pruning import pruned
from ppl_topics.inference.kernels.tokens import CONJUGATE, SUMMED_OUT, SWEPT
from ppl_topics.inference.mcmc.kernel import Chain, Kernel, register
from ppl_topics.inference.runtime.checkpoint import concentration, like
from ppl_topics.inference.runtime.limits import Needs, needs
from ppl_topics.inference.runtime.schedule import Plateau
from ppl_topics.models import LDA, PGBN
from ppl_topics.models.gamma_belief import background_site, factor_site, weight_site
from ppl_topics.models.seeded import ETA_PRIOR
from ppl_topics.results import Inferencer
from ppl_topics.results.draws import Dirichlets

_DOCUMENTS_PER_THREAD = 500


class _Words(LDAKernel):
    priors: np.ndarray

    def document_prior(self) -> np.ndarray:
        return self.priors


@register(PGBN)
class PGBNKernel(Kernel):
    """State: `words.topics`; `theta`, a row of the upper layers for each document; `rates` (D, T); `factors`;
    `backgrounds`; `r`; `eta`. The `shapes` and `counts` of the upper layers lie like `theta`, and `words` has those of
    the bottom one. A layer's background is the last row of the `_links` above it.
    """

    # Long after the topics have settled the upper layers go on sharpening, which gains about 0.008 at every check.
    plateau = Plateau(tolerance=0.015, least=300, most=1500)
    matches_topics = False

    def __init__(self, model: PGBN, corpus: Corpus, chain: Chain) -> None:
        self.model, self.rng, self.workers = model, chain.rng, chain.workers
        widths, size = model.num_topics, len(corpus)
        self.layout = Layout(widths)
        self.local = (*map(weight_site, range(len(widths))), "rates")
        self.words = _Words(LDA(widths[0], alpha=1.0, eta=model.eta), corpus, Chain(chain.rng, chain.workers))
        self.words.priors = padded_zeros(size, widths[0])
        self.r = np.full(widths[-1], model.fixed_top_shape or 3 / widths[-1])
        self.eta = np.full(len(widths) - 1, model.eta or 0.05)
        self._rate_prior, rates = rate_settings(model)
        self.rates = np.tile(rates, (size, 1))
        upper = self.layout.size - self.words.priors.shape[1]
        self.theta, self.shapes, self.counts = (padded_zeros(size, upper, kind) for kind in ("f", "f", np.int32))
        cuts = balanced_cuts(np.ones(size), min(self.workers.count, 1 + size // _DOCUMENTS_PER_THREAD))
        self._shards = [slice(*span) for span in pairwise(cuts)]

        self._links = [np.zeros((width + bool(model.background), below), np.int32) for below, width in pairwise(widths)]
        self.factors = [self.rng.dirichlet(np.ones(below), width) for below, width in pairwise(widths)]
        if chain.start is not None:
            chain.start.stages.append("Gibbs")
            bottom = pruned(corpus, widths[0], chain)
            self.words.assign(bottom.topics)
            self.words.eta = model.eta or bottom.eta
            for layer, (links, uses) in enumerate(upper_layers(bottom.doc_topic[:, : widths[0]], widths, chain), 1):
                self.factors[layer - 1] = links / links.sum(1, keepdims=True, dtype=float)
                self.counts[:, self.layout.upper[layer - 1]] = np.ceil(np.log1p(uses))
        #: The values of their sites.
        self.backgrounds = dict(zip(model.background_sites, map(common_part, self.factors), strict=False))
        if self.backgrounds:
            self.backgrounds["background_weights"] = np.full(len(widths) - 1, model.background / 2)
        if not model.rate:
            self.rates[:, 0] = 5 / (5 + corpus.lengths)
        self.resample_weights()

    def sweep(self) -> None:
        self.words.sweep()
        if self.words.sweeps % 2 and not self.words.priors_due:
            return
        tables, exposures = self.resample_counts()
        self.resample_factors()
        if self.backgrounds:
            self.resample_background_weights(exposures)
        if not self.model.top_shape:
            self.r = dirichlet.draw_concentration(self.model.top_shape_prior, tables, -exposures[-1], self.rng)
        self.resample_weights()

    def resample_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The rates, and the upward pass. Returns the top layer's tables, and the Poisson exposure of each layer's."""
        network, size, layers = self._network(), self.layout.size, self.layout.layers

        def upward(job: tuple[slice, np.uint64]) -> tuple[np.ndarray, ...]:
            rows, links, tables = job[0], np.zeros((size, size), np.int32), np.zeros(size, np.int64)
            state = self.words.doc_topic[rows], *self._documents(rows)
            return links, tables, moves.upward_all(job[1], *network, self._rate_prior, *state, links, tables)

        links, tables, exposures = (
            reduce(np.add, parts) for parts in zip(*self.workers.map(upward, self._jobs()), strict=True)
        )
        self._links = [
            np.vstack([links[parents, children], *[tables[children]] * bool(self.backgrounds)], dtype=np.int32)
            for children, parents in pairwise(layers)
        ]
        return tables[layers[-1]], exposures

    def resample_factors(self) -> None:
        """ηᵗ with Φᵗ and πᵗ⁻¹ summed out, and then each of their rows ~ Dirichlet(ηᵗ + links)."""
        for number, links in enumerate(self._links):
            width, eta = links.shape[1], self.eta[number]
            if not self.model.eta:
                tally = dirichlet.Tally(links, width, links.sum())
                self.eta[number] = eta = tally.symmetric(eta, ETA_PRIOR, width, links.sum(1), self.rng)
            rows = np.maximum(dirichlet_draws(eta + links, self.rng), LEAST)
            self.factors[number] = rows[: len(self.factors[number])]
            if self.backgrounds:
                self.backgrounds[background_site(number)] = rows[-1]

    def resample_background_weights(self, exposures: np.ndarray) -> None:
        """βᵗ ~ Gamma(1 + tables, exposure), cut off at its prior's end. Where the cut lies so far out in the left tail
        that float64 cannot hold its probability, the log density is a line there."""
        most, rate = self.model.background, exposures[:-1]
        shape, uniform = 1.0 + np.array([links[-1].sum() for links in self._links]), 1 - self.rng.random(len(rate))
        below = gammainc(shape, rate * most)
        with np.errstate(all="ignore"):
            linear = most * uniform ** (1 / (shape - rate * most))
            exact = gammaincinv(shape, uniform * below) / rate
        self.backgrounds["background_weights"] = np.where(below > 1e-280, exact, linear).clip(1e-100, most)

    def resample_weights(self) -> None:
        network = self._network()
        self.workers.map(lambda job: moves.downward_all(job[1], *network, *self._documents(job[0])), self._jobs())

    def log_joint(self) -> float:
        """log p(words, their topics | a¹, c¹, η¹). The densities of the θ above are left out: at small shapes they are
        unbounded, and their noise would drown everything else."""
        words, c = self.words, self.rates[:, 0]
        parts = self.workers.map(
            lambda rows: dirichlet.row_rising(words.doc_topic[rows], words.priors[rows]), self._shards
        )
        counts = np.concatenate(parts) - words.priors.sum(1) * np.log1p(1 / c) - words.lengths * np.log1p(c)
        topics = dirichlet.Tally(words.word_topic, words.num_topics, len(words.topics)).log_rising(words.eta)
        return counts.sum() + topics + dirichlet.log_normaliser(words.vocab_size * words.eta, words.topic_sizes)

    def statistics(self) -> dict[str, Any]:
        weights = {name: value.copy() for name, value in self.backgrounds.items() if name == "background_weights"}
        return {"eta": np.array([self.words.eta, *self.eta]), "top_shape": self.r.copy()} | weights

    def concentrations(self) -> list[np.ndarray]:
        """Each Φᵗ's Dirichlet, given the counts."""
        bottom = self.words.word_topic[:, self.layout.layers[0]].T + self.words.eta
        upper = zip(self.eta, self._links, self.model.num_topics[1:], strict=True)
        return [bottom, *(eta + links[:width] for eta, links, width in upper)]

    def estimates(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sites = {factor_site(layer): counts for layer, counts in enumerate(self.concentrations())}
        sites |= {name: self.eta[t] + self._links[t][-1] for t, name in enumerate(self.model.background_sites)}
        means = {name: counts / counts.sum(-1, keepdims=True) for name, counts in sites.items()}
        return means | self.statistics()

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        words = self.words
        bottom = moves.bottom_weights(stream(rng), words.doc_topic, words.priors, self.rates, words.num_topics)
        weights = [bottom, *(self.theta[:, layer] for layer in self.layout.upper)]
        factors = [Dirichlets(words.word_topic[:, : words.num_topics].T, words.eta), *self.factors]
        sites = self.statistics() | {factor_site(layer): factor for layer, factor in enumerate(factors)}
        return sites | self.backgrounds | dict(zip(self.local, [*weights, self.rates], strict=True))

    def start_at(self, sites: dict[str, np.ndarray]) -> None:
        upper = range(1, len(self.layout.layers))
        eta = sites.get("eta", [self.words.eta, *self.eta])
        self.words.start_at(
            {"doc_topic": sites["doc_topic"], "topic_word": sites["topic_word"], "eta": np.array(eta[0])}
        )
        self.eta[:], self.r[:], self.rates[:] = eta[1:], sites.get("top_shape", self.r), sites.get("rates", self.rates)
        self.factors = [sites[factor_site(layer)].astype(float) for layer in upper]
        self.backgrounds = {name: sites[name].astype(float) for name in self.backgrounds}
        for layer, places in enumerate(self.layout.upper, 1):
            self.theta[:, places] = np.maximum(sites[weight_site(layer)], LEAST)
        (_, weights, base), width = self._network(), self.words.priors.shape[1]
        shapes = self.theta @ np.tril(weights)[width:] + base
        self.words.priors[:], self.shapes[:] = shapes[:, :width], shapes[:, width:]

    def conclude(self, means: dict[str, np.ndarray]) -> tuple[Inferencer, dict[str, np.ndarray]]:
        factors = [np.ascontiguousarray(means.pop(factor_site(layer))) for layer in range(len(self.layout.layers))]
        return PGBNInferencer(self.model, factors, means["top_shape"], means), means

    def saved(self) -> dict[str, Any]:
        """The documents' rows have every layer, without padding."""
        bottom = self.layout.layers[0]
        priors, counts = self.words.priors[:, bottom], self.words.doc_topic[:, bottom]
        rows = {
            name: np.hstack([first, *(getattr(self, name)[:, layer] for layer in self.layout.upper)], dtype=kind)
            for name, first, kind in (("theta", 0 * priors, float), ("shapes", priors, float), ("counts", counts, "i"))
        }
        return {"words": self.words.saved(), "arrays": self._arrays() | rows}

    def restore(self, saved: dict[str, Any]) -> None:
        self.words.restore(saved["words"])
        arrays = {name: like(saved["arrays"][name], own, 0, 1e30) for name, own in self.saved()["arrays"].items()}
        for name, array in self._arrays().items():
            array[...] = arrays[name]
        for name, least in (("theta", LEAST), ("shapes", LEAST_SHAPE), ("counts", 0)):
            layers = np.hsplit(arrays[name], np.cumsum(self.model.num_topics)[:-1])
            for places, layer in zip(self.layout.upper, layers[1:], strict=True):
                getattr(self, name)[:, places] = np.maximum(layer, least)
        concentration(self.eta, self.eta)

    @classmethod
    def updates(cls, model: Any) -> dict[str, str]:
        upper = [site(layer) for layer in range(1, len(model.num_topics)) for site in (factor_site, weight_site)]
        upper += model.background_sites + ["background_weights"] * bool(model.background_sites)
        learned = [
            name
            for name, fixed in (("eta", model.eta), ("top_shape", model.top_shape), ("rates", model.rate))
            if not fixed
        ]
        return dict.fromkeys([*learned, *upper], CONJUGATE) | {
            "topic_word": SUMMED_OUT,
            "doc_topic": SUMMED_OUT,
            "words": SWEPT,
        }

    @classmethod
    def memory(cls, model: Any, corpus: Corpus) -> Needs:
        bottom = needs(corpus, model.num_topics[0], token=8, document_topic=8, word_topic=28)
        size = Layout(model.num_topics).size
        return bottom | {"fewer topics in all layers": size * (20 * len(corpus) + 12 * size)}

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("r", "eta", "rates")}
        arrays |= {f"links {layer}": links for layer, links in enumerate(self._links, 1)}
        arrays |= {f"factor {layer}": factor for layer, factor in enumerate(self.factors, 1)}
        return arrays | self.backgrounds | {"priors": self.words.priors[:, self.layout.layers[0]]}

    def _network(self) -> tuple[np.ndarray, ...]:
        return self.layout.network(self.factors, bases_of(self.model, self.backgrounds, self.r))

    def _documents(self, rows: slice) -> list[np.ndarray]:
        return [array[rows] for array in (self.words.priors, self.theta, self.shapes, self.counts, self.rates)]

    def _jobs(self) -> list[tuple[slice, np.uint64]]:
        return [(rows, stream(self.rng)) for rows in self._shards]
