"""The anchor-words engine: Anchor on LDA, and SupAnchor on supervised LDA."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.workers import Workers
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError, one_of, positive, share
from ppl_topics.inference.anchors.cooccurrence import Cooccurrence
from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.anchors.recovery import Recovery, dirichlet_moments, left_inverse, topics_of
from ppl_topics.inference.anchors.space import Anchors, WordSpace, label_means
from ppl_topics.inference.anchors.spectrum import eigenpairs, rectified
from ppl_topics.inference.anchors.supervision import changes, train_predictor
from ppl_topics.inference.engine import Engine, Job
from ppl_topics.inference.runtime import limits
from ppl_topics.inference.runtime.devices import resolve_device
from ppl_topics.inference.starts.anchors import AnchorStart
from ppl_topics.inference.starts.choice import NAMED, Starter
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.models.labeled import LabeledLDA
from ppl_topics.models.lda import LDA
from ppl_topics.models.parts.seeds import word_columns, word_groups
from ppl_topics.models.supervised import SLDA, SLDATheta, TopicRegression
from ppl_topics.results import Fit

SPARE_RANK = 8  # eigenvectors beyond K: recovery gains from a few, though selection does not
_LEAST_DOCUMENTS = 50  # a rarer word's point is so noisy that it looks like a corner
_TOPIC_WEIGHT = 0.2
_ETA, _ALPHA = 0.05, 0.1  # where the model gives none, and the moments none


@dataclass(frozen=True, kw_only=True)
class AnchorWords(Engine, Starter):
    """Topics from word co-occurrences, with no sampling. Each topic is tied to an anchor: a word that is its alone.

    Args:
        anchors: Words for the first topics, after any seeded ones. A list of words works in tandem.
        anchor_min_df: Candidates occur in this many documents (int), or this share of them (float). Left out, it is 2%
            (4% if supervised) and at least 50, lowered until there are five candidates for each topic.
        rectify: First move the co-occurrences towards what a topic model could have produced.
        l2: The weight of an L2 penalty on p(topic | word). It spreads each word over more topics.
        beta: The weight of a Beta(1, 1 + `beta`) prior on p(word | topic). It keeps frequent words out of small topics,
            so topics overlap less; too much empties the small ones. By default 0, or min(0.1, 40/K²) if supervised.
        label_weight: The variance of SupAnchor's label columns, relative to the words'.
        label_weighting: "presence", or "share", which weighs a document by the word's share of its tokens. That
            distorts topics less when the vocabulary is small.
        hybrid: Predict from TF-IDF too. A share is the topics' weight beside it, and True means 0.2.
        inference: How `transform` works: "variational", or "direct", which is one sparse product and a projection.
        device: Recover topics by ADMM on this torch device, and not by the compiled active-set method.

    Examples:
        >>> pt.fit("lda", corpus, pt.inference.AnchorWords(anchors=["iraq"]), num_topics=3).anchors()[0]
        'iraq'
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
        model: Any = job.model
        corpus, rng = job.corpus, np.random.default_rng(job.seed)
        if type(model) not in (LDA, SLDA, SLDATheta):
            raise InputError(
                f"anchor words estimate LDA and supervised LDA, not {type(model).__name__}; "
                "leave the engine out to use the model's own"
            )
        if not model.standard_priors:
            raise InputError("anchor words take alpha and eta as numbers; use inference.Gibbs")
        if self.hybrid and not isinstance(model, TopicRegression):
            raise InputError("hybrid features predict labels, so they need a supervised model such as supanchor")
        labels = model.encode_labels(corpus) if isinstance(model, TopicRegression) else None
        word_columns("seed", model.seeds, corpus.vocabulary)  # so that an unknown word is called a seed
        count, named = model.num_topics, model.seeds + (self.anchors or [])
        if len(named) > count:
            raise InputError(f"anchors and seed words name {len(named)} topics, so num_topics must be at least that")
        with single_threaded(), Workers(job.threads) as workers:
            q = Cooccurrence(corpus.counts, workers)
            given = checked_anchors(named, corpus.vocabulary, q.marginal, model.seeds)
            candidates, rank = self._candidates(q.marginal, corpus, model), count + SPARE_RANK
            spectrum = eigenpairs(q, len(q.marginal), rank, rng, workers=workers).leading(rank)
            spectrum = rectified(spectrum, rank, workers=workers) if self.rectify else spectrum
            space = WordSpace.of(spectrum, q.marginal, corpus.num_tokens)
            if labels is not None:
                means = label_means(corpus.counts, model.coding.targets(labels), self.label_weighting)
                space = space.with_labels(means, self.label_weight, candidates)
            space = replace(space, chosen=space.select([], count, candidates)).with_anchors(given, lambda: q)
            anchors = space.select(given, count, candidates) if given else space.chosen
            if len(anchors) < count:
                raise InputError(
                    f"the co-occurrences of the candidate anchor words tell only {len(anchors)} topics apart, "
                    f"not {count}; lower num_topics, add documents, or use inference.Gibbs"
                )
            found = self.recover(model, replace(space, chosen=space.chosen + anchors[len(given) :]), anchors, workers)
            parameters = {"alpha": found.alpha}
            if labels is not None:
                found.changes = changes(space, anchors, given, candidates, corpus.vocabulary)
                mix = _TOPIC_WEIGHT if self.hybrid is True else float(self.hybrid or 1)
                parameters = train_predictor(found, job, labels, model.coding, mix)
        return self.result(job, found, parameters, {})

    def memory(self, job: Job) -> limits.Needs:
        found = min(limits.widths(job.model)[0], len(job.corpus.vocabulary))  # more are refused for another reason
        return limits.needs(job.corpus, found, word_topic=48)

    def start(self, job: Job, rng: np.random.Generator) -> WarmStart:
        if isinstance(job.model, LabeledLDA):
            raise InputError("Labelled LDA's topics start from their labels, and not from anchors; leave start out")
        return AnchorStart(self, job, rng)

    def recover(self, model: LDA, space: WordSpace, anchors: Anchors, workers: Workers) -> AnchorInferencer:
        beta = min(0.1, 40 / len(anchors) ** 2) * isinstance(model, TopicRegression) if self.beta is None else self.beta
        device = None if self.device is None else str(resolve_device(self.device))
        mixtures = Recovery(self.l2, beta, device).mixtures(space, anchors, workers)
        prior = np.full((len(anchors), len(mixtures)), model.eta or _ETA)
        for topic, members in enumerate(anchors[: len(model.seeds)]):
            prior[topic, members] += model.seed_weight
        topics, alpha = topics_of(mixtures, space, prior), model.alpha
        if alpha is None:
            alpha = dirichlet_moments(space.spectrum, left_inverse(topics, mixtures), space.marginal @ mixtures)
            alpha = _ALPHA if alpha is None else np.maximum(alpha, 1e-4)
        return AnchorInferencer(topics, alpha, mixtures, space, anchors, self.inference == "direct")

    def _candidates(self, marginal: np.ndarray, corpus: Corpus, model: LDA) -> np.ndarray:
        documents = column_sums(corpus.counts)[0] * (marginal > 0)
        least = self.anchor_min_df or (0.04 if isinstance(model, TopicRegression) else 0.02)
        least = least if isinstance(least, Integral) else least * np.count_nonzero(~corpus.empty)
        if self.anchor_min_df is None:
            enough = np.sort(documents)[-min(5 * model.num_topics, len(documents))]
            least = max(min(max(least, _LEAST_DOCUMENTS), enough), 1)
        found = np.flatnonzero(documents >= least)
        if len(found) < model.num_topics:
            remedy = "keep more words in the vocabulary" if self.anchor_min_df is None else "anchor_min_df"
            raise InputError(
                f"{model.num_topics} topics need as many candidate anchor words, but only {len(found)} words occur "
                f"beside others in {least:g} or more documents; lower num_topics, or {remedy}"
            )
        return found


def checked_anchors(anchors: list[list[str]], vocabulary: list[str], marginal: np.ndarray, settled: Any) -> Anchors:
    """Their columns. Only the `settled` ones, such as seed words, may share words."""
    for i, words in enumerate(anchors):
        for other in anchors[:i]:
            shared = set(words) & set(other)
            if shared and (set(words) == set(other) or words not in settled or other not in settled):
                raise InputError(f"{min(shared)!r} is in two anchors; a word can anchor one topic only")
    columns = word_columns("anchor", anchors, vocabulary)
    for word in (word for members in columns for word in members if not marginal[word]):
        raise InputError(f"{vocabulary[word]!r} never occurs beside another word, so it is no anchor; choose another")
    return columns


NAMED["anchors"] = AnchorWords
