"""The anchor-words engine: Anchor on LDA, and SupAnchor on supervised LDA."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ppl_topics.compute.workers import Workers
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, one_of, positive, share
from ppl_topics.inference.anchors.cooccurrence import Cooccurrence
from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.anchors.recovery import Recovery, dirichlet_moments, left_inverse, topics_of
from ppl_topics.inference.anchors.space import Anchors, WordSpace, label_means
from ppl_topics.inference.anchors.spectrum import eigenpairs, rectified
from ppl_topics.inference.anchors.start import AnchorStart
from ppl_topics.inference.anchors.supervision import changes, train_predictor
from ppl_topics.inference.engine import Engine, Job
from ppl_topics.inference.svi.engine import _resolve
from ppl_topics.inference.warm_start import Starter, WarmStart, single_threaded
from ppl_topics.models.lda import LDA
from ppl_topics.models.parts.seeds import word_columns, word_groups
from ppl_topics.models.supervised import SLDA, SLDATheta, TopicRegression
from ppl_topics.results import Fit

SPARE_RANK = 8  # eigenvectors beyond K: they improve the topics, and leave room for anchors that a user adds
_LEAST_DOCUMENTS = 50  # a rarer word's point is so noisy that it looks like a corner
_TOPIC_WEIGHT = 0.2
_ETA, _ALPHA = 0.05, 0.1  # where the model gives none, and the moments none


@dataclass(frozen=True, kw_only=True)
class AnchorWords(Engine, Starter):
    """Topics from word co-occurrences, with no sampling. Each topic is tied to an anchor: a word that is its alone.

    anchors:         words for the first topics, after any seeded ones; a list of words works in tandem.
    anchor_min_df:   candidates occur in this many documents (int), or this share of them (float). Left out, it is
                     2% (4% if supervised) and at least 50, lowered until there are five candidates for each topic.
    rectify:         first move the co-occurrences towards what a topic model could have produced.
    l2, beta:        the regularisers' weights; see `Recovery`. beta is by default 0, or min(0.1, 40/K²) if supervised.
    label_weight:    the variance of SupAnchor's label columns, relative to the words'.
    label_weighting: "presence" or "share"; see `label_means`.
    hybrid:          predict from TF-IDF too. A share is the topics' weight beside it, and True means 0.2.
    inference:       of documents' proportions: "variational", or "direct", which is one sparse product.
    device:          recover topics by ADMM on this torch device, and not by the compiled active-set method.
    """

    anchors: Any = None
    anchor_min_df: float | None = None
    rectify: bool = True
    l2: float = 0.0
    beta: float | None = None
    label_weight: float = 3.0
    label_weighting: str = "presence"
    hybrid: bool | float = False
    inference: str = "variational"
    device: str | None = None

    kind = "point estimate"

    def __post_init__(self) -> None:
        if self.anchors is not None:
            object.__setattr__(self, "anchors", word_groups("anchors", self.anchors))
        least = self.anchor_min_df
        if least is not None:
            (positive if isinstance(least, Integral) else share)("anchor_min_df", least)
        for name, value in (("l2", self.l2), ("beta", self.beta or 0), ("label_weight", self.label_weight)):
            if value != 0 and positive(name, value) > 1e6:
                raise InputError(f"{name} must be at most 1e6, not {value!r}")
        if not isinstance(self.hybrid, bool):
            share("hybrid, unless true or false,", self.hybrid)
        if not isinstance(self.rectify, bool):
            raise InputError(f"rectify must be true or false, not {self.rectify!r}")
        one_of("label_weighting", self.label_weighting, ("presence", "share"))
        one_of("inference", self.inference, ("variational", "direct"))

    def run(self, job: Job) -> Fit:
        model, corpus, rng = job.model, job.corpus, np.random.default_rng(job.seed)
        if type(model) not in (LDA, SLDA, SLDATheta) or not isinstance(model, LDA):
            raise InputError(
                f"anchor words estimate LDA and supervised LDA, not {type(model).__name__}; "
                "leave the engine out, or give the model's own engine start='anchors'"
            )
        if self.hybrid and not isinstance(model, TopicRegression):
            raise InputError("hybrid features predict labels, so they need a supervised model such as supanchor")
        labels = model.encode_labels(corpus) if isinstance(model, TopicRegression) else None
        word_columns("seed", model.seeds, corpus.vocabulary)  # so that an unknown word is called a seed
        given = checked_anchors(model.seeds + (self.anchors or []), corpus.vocabulary, model.seeds)
        if len(given) > model.num_topics:
            raise InputError(f"anchors and seed words name {len(given)} topics, so num_topics must be at least that")
        with single_threaded(job.threads), Workers(job.threads) as workers:
            plain = self._space(corpus, model.num_topics, rng, workers)
            candidates = self._candidates(plain, corpus, model)
            if labels is None or not isinstance(model, TopicRegression):
                found = self.recover(model, plain, _selected(plain, given, model.num_topics, candidates), workers)
                return self.result(job, found, {"alpha": found.alpha}, {})
            means = label_means(corpus.counts, model.coding.targets(labels), self.label_weighting)
            space = plain.with_labels(means, self.label_weight, candidates)
            found = self.recover(model, space, _selected(space, given, model.num_topics, candidates), workers)
            unsupervised = plain.select(given, model.num_topics, candidates)
            found.changes = changes(plain, found.anchors, unsupervised, corpus.vocabulary)
            mix = _TOPIC_WEIGHT if self.hybrid is True else float(self.hybrid or 1)
            return self.result(job, found, train_predictor(found, job, labels, model.coding, mix), {})

    def start(self, job: Job, rng: np.random.Generator) -> WarmStart:
        return AnchorStart(self, job, rng)

    def recover(self, model: LDA, space: WordSpace, anchors: Anchors, workers: Workers) -> AnchorInferencer:
        beta = min(0.1, 40 / len(anchors) ** 2) * isinstance(model, TopicRegression) if self.beta is None else self.beta
        device = None if self.device is None else str(_resolve(self.device))
        mixtures = Recovery(self.l2, beta, device).mixtures(space, anchors, workers)
        prior = np.full((len(anchors), len(mixtures)), model.eta or _ETA)
        for topic, members in enumerate(anchors[: len(model.seeds)]):
            prior[topic, members] += model.seed_weight
        topics, alpha = topics_of(mixtures, space, prior), model.alpha
        if alpha is None:
            alpha = dirichlet_moments(space.spectrum, left_inverse(topics, mixtures), space.marginal @ mixtures)
            alpha = _ALPHA if alpha is None else np.maximum(alpha, 1e-4)
        return AnchorInferencer(topics, alpha, mixtures, space, anchors, self.inference == "direct")

    def _space(self, corpus: Corpus, count: int, rng: np.random.Generator, workers: Workers) -> WordSpace:
        q, size, rank = Cooccurrence(corpus.counts, workers), len(corpus.vocabulary), count + SPARE_RANK
        if count > size:  # said now, before the work
            raise InputError(f"{count} topics need as many candidate anchor words, not {size}; lower num_topics")
        spectrum = eigenpairs(q, size, rank, rng).leading(rank)
        spectrum = rectified(spectrum, rank) if self.rectify else spectrum
        return WordSpace(spectrum, q.marginal, corpus.num_tokens, np.empty((size, 0)))

    def _candidates(self, space: WordSpace, corpus: Corpus, model: LDA) -> np.ndarray:
        least = self.anchor_min_df or (0.04 if isinstance(model, TopicRegression) else 0.02)
        least = least if isinstance(least, Integral) else least * np.count_nonzero(~corpus.empty)
        least = max(least, _LEAST_DOCUMENTS) if self.anchor_min_df is None else least
        return space.candidates(corpus.counts, least, model.num_topics, self.anchor_min_df is None)


def checked_anchors(anchors: list[list[str]], vocabulary: list[str], settled: Any = ()) -> Anchors:
    """Their columns. Only the `settled` ones, such as seed words, may share words."""
    for i, words in enumerate(anchors):
        for other in anchors[:i]:
            shared = set(words) & set(other)
            if shared and (words == other or words not in settled or other not in settled):
                raise InputError(f"{min(shared)!r} is in two anchors; a word can anchor one topic only")
    return word_columns("anchor", anchors, vocabulary)


def _selected(space: WordSpace, given: Anchors, count: int, candidates: np.ndarray) -> Anchors:
    anchors = space.select(given, count, candidates)
    if len(anchors) < count:
        raise InputError(
            f"the co-occurrences of the candidate anchor words tell only {len(anchors)} topics apart, not {count}; "
            "lower num_topics, add documents, or use inference.Gibbs"
        )
    return anchors
