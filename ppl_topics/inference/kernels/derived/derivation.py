"""Choosing each site's update from a program's graph.

A sweep is a partially collapsed Gibbs sampler. After the tokens, it sums conjugate sites out from the bottom up, moves
what is left while they are out, and then draws them again from the top down. The documents' own sites move before any
shared site is summed out, since that would tie the documents together.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.kernels.derived.bursts import Bursts
from ppl_topics.inference.kernels.derived.conjugate import Conditional, Propose, SumOut, unrepeated
from ppl_topics.inference.kernels.derived.discrete import Enumerate, OneTopic
from ppl_topics.inference.kernels.derived.hmc import HMC
from ppl_topics.inference.kernels.derived.scales import Scale
from ppl_topics.inference.kernels.derived.terms import Move, State, Term, by_document, reading, total
from ppl_topics.inference.kernels.tokens import CONJUGATE, SUMMED_OUT, SWEPT
from ppl_topics.models import SparsePoisson, TopicModel
from ppl_topics.models.embedded import Embedded
from ppl_topics.tracing.density import in_double
from ppl_topics.tracing.program import Program
from ppl_topics.tracing.recorded import Recorded, RecordedSite
from ppl_topics.tracing.tape import Node, Values

_FEW_CELLS = 100_000  # of a table of Dirichlets, up to which HMC can afford its evidence itself
_MOST_TRIES = 2000  # runs of the program that one discrete site may cost a sweep
_SET_ASIDE: WeakKeyDictionary[TopicModel, tuple[Corpus, "Derivation"]] = WeakKeyDictionary()


class Derivation:
    """The moves of a sweep, which the chains of a fit share. It raises `InputError` if a site is in the way."""

    def __init__(self, model: TopicModel, corpus: Corpus) -> None:
        if isinstance(model, Embedded):  # recording the program would tell, but can take gigabytes
            raise InputError("its embeddings are parameters that have no prior; draw them with pyro.sample")
        #: In plain words, by site.
        self.updates: dict[str, str] = {}
        #: Before the tokens' topics are counted; before anything more is summed out; for the documents' own sites; and
        #: for the shared ones.
        self.with_tokens: list[Enumerate] = []
        self.first: list[Move] = []
        self.local: list[Move] = []
        self.shared: list[Move] = []
        self.one_topic: OneTopic | None = None
        #: In the order in which they are summed out. Those that the sweep over tokens sums out too are `collapsed`.
        self.conditionals: list[Conditional] = []
        self.collapsed: dict[Node, Conditional] = {}
        with in_double(), torch.no_grad():
            program = Program.of(model, corpus, "Gibbs").eval()
            self.recorded = Recorded(program, Batch.of(corpus, model.encode_labels(corpus)))
            self._derive()
        self.recorded.tape.trials.clear()

    @classmethod
    def of(cls, model: TopicModel, corpus: Corpus) -> "Derivation":
        """The one that was set aside for these very objects, or else a new one."""
        known, derivation = _SET_ASIDE.pop(model, (None, None))
        return derivation if derivation and known is corpus else cls(model, corpus)

    def set_aside(self, model: TopicModel, corpus: Corpus) -> None:
        """For the fit that is about to follow."""
        _SET_ASIDE[model] = corpus, self

    def expected(self, values: Values, rng: np.random.Generator) -> Values:
        """With the Dirichlets that summed-out topics are drawn around at their means, given fresh tables. A draw
        gives a rare word next to nothing nearly every time, so an average of a few dozen predicts such words badly."""
        above, wanted = [], {self.recorded.topics} & self.collapsed.keys()
        for each in self.conditionals:
            if each.site.value in wanted and each.rate is None:
                above += [] if each.site.value in self.collapsed else [each]
                wanted |= each.concentration.inputs
        if not above:
            return values
        state = State(values.copy(), rng)
        for move in (*self.local, *self.shared):
            if isinstance(move, SumOut):
                move(state, rescale=False)
        for each in reversed(self.conditionals):
            if each in above:
                state.values[each.site.value] = each.mean(state.values)
            elif each.site.value not in self.collapsed:  # a gamma site is cleared when it is summed out
                state.values[each.site.value] = values[each.site.value]
        return state.values

    def described(self) -> dict[str, str]:
        """In the program's order, and then the tokens."""
        tokens = "all of a document's tokens share its topic" if self.one_topic else SWEPT
        if self.bursts:
            tokens = f"a word's repeats are seated at tables, which are the tokens; {tokens}"
        sites = {site.name: self.updates[site.name] for site in self.recorded.latent}
        return sites | {self.recorded.program.words: tokens}

    def _derive(self) -> None:
        recorded = self.recorded
        self._tape = tape = recorded.tape
        #: The inputs that count the tokens, by the node whose logarithm they multiply.
        self.counts = {node: tape.input(1 + torch.rand(node.shape)) for node in (recorded.weights, recorded.topics)}
        priors = [Term.of_site(tape, site) for site in recorded.sites.values()]
        words = [Term.of_counts(tape, counts, node) for node, counts in self.counts.items()]
        if isinstance(recorded.likelihood, SparsePoisson):
            words.append(Term(tape.apply(torch.neg, recorded.weights), reads=(recorded.weights,)))
        self.bursts = recorded.concentration and Bursts(tape, recorded.concentration, self.counts[recorded.weights])
        self._terms = [*priors, *words, *(self.bursts.terms if self.bursts else ())]
        self.local += [self.bursts] if self.bursts else []
        continuous = [site for site in reversed(recorded.latent) if site.choices is None]
        discrete = [site for site in recorded.latent if site.choices is not None]
        early = {site.value for site in recorded.latent if site.local or site in discrete}
        for site in discrete:
            if any(site.value in node.inputs for node in recorded.parts.values()):
                self._with_tokens(site, priors)

        for site in continuous:
            if site.local or (site.value is recorded.topics and site.density.inputs & early):
                self._sum_out(site, self.local, forbidden=early)
        self.summed_first, preparing = len(self.conditionals), len(self.local)
        for site in self._left(discrete):
            self.local.append(self._enumerated(site, self._terms))
            self.updates[site.name] = "each of its values is tried, given the tokens' topics"
        self._move_local(self._left([site for site in continuous if site.local]))

        #: Whether documents have sites that are not collapsed, which are then moved after every sweep.
        self.moves_documents = len(self.local) > preparing or len(self.collapsed) < len(self.conditionals)

        for site in self._left(continuous):
            self._sum_out(site, self.shared)
        self._move_shared(self._left(continuous), [site for site in continuous if site.local])
        resized = self._move_sizes(priors, continuous)
        self._move_scales(priors, [site for site in continuous if site not in resized])

        #: The densities of conjugate sites are unbounded, and their noise would drown the rest of the log joint.
        conjugate = {site.name for site in continuous if site.family in ("dirichlet", "gamma")}
        scored = [term for term in priors if term.site not in conjugate]
        scored += [term for term in words if self.collapsed.keys().isdisjoint([term.base, *term.reads])]
        self.log_density = total(tape, [term.density for term in scored])
        direct = self.counts.keys() - self.collapsed.keys()
        #: Whether the tokens read a shared site's value, which must then be drawn after every sweep.
        self.tokens_read_shared = any(not s.local and s.value in node.inputs for s in continuous for node in direct)

    def _left(self, sites: list[RecordedSite]) -> list[Any]:
        return [site for site in sites if site.name not in self.updates]

    def _enumerated(self, site: RecordedSite, terms: list[Term]) -> Enumerate:
        density = by_document(self._tape, terms, [site]) if site.local else None
        move = Enumerate(site, density or total(self._tape, [term.density for term in reading(terms, [site.value])]))
        if (tries := move.entries * len(move.choices)) > _MOST_TRIES:
            raise InputError(f"site {site.name!r} is discrete, and trying its values would take {tries:,} runs a sweep")
        return move

    def _with_tokens(self, site: RecordedSite, priors: list[Term]) -> None:
        move = self._enumerated(site, priors)
        readers = {self.recorded.sites[term.site or ""].value for term in reading(priors, [site.value])}
        if one_topic := self.recorded.topics not in readers and OneTopic.of(self.recorded, move):
            self.one_topic = one_topic
            self.updates[site.name] = "whole documents move between topics, with their tokens"
        else:
            self.with_tokens.append(move)
            self.updates[site.name] = "each of its values is tried, with the tokens' topics summed out"

    def _sum_out(self, site: RecordedSite, moves: list[Move], forbidden: Any = frozenset()) -> None:
        """Counts that say where a `forbidden` site is cannot be spent yet, as that site has still to move."""
        if self._other_readers(site):
            return
        conditional = Conditional.of(self._tape, site, self._terms)
        if conditional is None or conditional.passed.sources & forbidden:
            return
        above = [each for each in self.recorded.latent if each.value in conditional.concentration.inputs]
        few = site.value.shape.numel() <= _FEW_CELLS
        last = few and not any(each.family in ("dirichlet", "gamma") for each in above)
        moves.append(move := SumOut(self._tape, conditional, self._terms, last))
        self._terms = move.terms
        self.conditionals.append(conditional)
        direct = conditional.passed.counts is self.counts.get(site.value)
        # A gamma's rate cancels from a token's weights only if all topics share it.
        if direct and (conditional.rate is None or unrepeated(self._tape, conditional.rate, 2).shape[-1] == 1):
            self.collapsed[site.value] = conditional
            self.updates[site.name] = SUMMED_OUT
        else:
            self.updates[site.name] = CONJUGATE

    def _other_readers(self, site: RecordedSite) -> list[Term]:
        return [term for term in reading(self._terms, [site.value]) if term.opaque and term.site != site.name]

    def _move_local(self, sites: list[RecordedSite]) -> None:
        for site in sites:
            others = self._other_readers(site)
            density = by_document(self._tape, others, [site])
            if density and (conditional := Conditional.of(self._tape, site, self._terms)):
                self.local.append(Propose(conditional, density))
                readers = " and ".join(repr(term.site) for term in others if term.site)
                self.updates[site.name] = (
                    f"proposed from its conjugate conditional, and accepted on {readers}" if others else CONJUGATE
                )
        if (sites := self._left(sites)) and by_document(self._tape, self._terms, sites):
            self.local.append(HMC(self._tape, sites, self._terms, sites[0].value.shape[0]))
            self.updates |= {site.name: "HMC, accepted document by document" for site in sites}

    def _move_shared(self, sites: list[RecordedSite], local: list[RecordedSite]) -> None:
        if not sites:
            return
        self.shared.append(HMC(self._tape, sites, self._terms))
        self.updates |= {site.name: "HMC" for site in sites}
        shared, own = ({site.value for site in group} for group in (sites, local))
        parents = {site: frozenset().union(*(node.inputs for node in site.parameters)) for site in local}
        gaussian = [site for site in local if site.family in ("normal", "multivariate normal") and site not in sites]
        if carried := [site for site in gaussian if parents[site] & shared and not parents[site] & own]:
            above = [site for site in sites if any(site.value in parents[each] for each in carried)]
            self.shared.append(HMC(self._tape, above, self._terms, carried=carried))
            names = " and ".join(repr(site.name) for site in carried)
            self.updates |= {
                site.name: f"HMC, once with {names} held and once with that carried along" for site in above
            }

    def _move_sizes(self, priors: list[Term], continuous: list[RecordedSite]) -> list[RecordedSite]:
        """Through tables, the size of a large concentration moves slowly. So the sites that set it also get HMC."""
        weights = self.collapsed.get(self.recorded.weights)
        if not weights or weights.rate or weights.site.value.shape.numel() > _FEW_CELLS:
            return []
        above = [site for site in continuous if site.value in weights.concentration.inputs]
        sites = [site for site in above if site.family != "dirichlet" and self._serves_only(site, weights.site, priors)]
        if not sites or all(self.updates[site.name] != CONJUGATE for site in above):
            return []
        own = [term for term in priors if term.site in {site.name for site in sites}]
        self.first.append(HMC(self._tape, sites, [*own, weights.evidence(self._tape)]))
        return sites

    def _move_scales(self, priors: list[Term], sites: list[RecordedSite]) -> None:
        """A number that scales something sampled gets a slice step too. One that stands alone, as η does, is small,
        has few tables, and mixes through them."""
        for move in (*self.local, *self.shared):
            if isinstance(move, Bursts):
                a, reader = move.concentration, None
            elif isinstance(move, SumOut) and move.seats_dirichlets and len(move.conditional.concentration.inputs) > 1:
                a, reader = move.conditional.concentration, move.conditional.site
            else:
                continue
            for site in sites:
                serves = site.value in a.inputs and self._serves_only(site, reader, priors)
                if serves and (scale := Scale.of(self._tape, site, a)):
                    move.scales.append(scale)
                    self.updates[site.name] += "; also by a slice step, with the tables summed out"

    def _serves_only(self, site: RecordedSite, reader: RecordedSite | None, priors: list[Term]) -> bool:
        """Whether it is shared, and read only by that site; or with None, only by the words' concentration."""
        parts = [node for name, node in self.recorded.parts.items() if reader or name != "concentration"]
        return (
            not site.local
            and {term.site for term in reading(priors, [site.value])} == {site.name, (reader or site).name}
            and not any(site.value in node.inputs for node in parts)
        )
