"""What SupAnchor does with labels: the targets of the word space, the predictor, and the account of what changed."""

from collections.abc import Callable

import numpy as np

from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.anchors.predictor import Predictor, loss
from ppl_topics.inference.anchors.space import Anchors, WordSpace
from ppl_topics.inference.engine import Job
from ppl_topics.models.parts.response import Response

_MIXES = np.arange(1, 10) / 10
_LEAST_TO_VALIDATE = 100  # labelled documents


def targets(labels: np.ndarray, coding: Response) -> np.ndarray:
    """(D, L): a real label, or a column for each class."""
    column = labels[:, None]
    if coding.classes is None:
        return column
    return np.where(np.isnan(column), np.nan, column == np.arange(len(coding.classes)))


def train_predictor(
    found: AnchorInferencer, job: Job, labels: np.ndarray, coding: Response, mix: float
) -> dict[str, np.ndarray]:
    """Give `found` its predictor, and return the fit's parameters. The predictor's own weights are spread over
    collinear features, so `coefficients` is its least-squares summary in θ, which reads like sLDA's."""
    counts, (proportions, features) = job.corpus.counts, found.features(job.corpus, job.threads)
    found.predictor = Predictor.trained(features, counts, labels, coding, mix)
    gram = proportions.T @ proportions + 1e-6 * np.eye(proportions.shape[1])
    coefficients = np.linalg.solve(gram, proportions.T @ found.predictor.scores(features, counts))
    return {"alpha": found.alpha, "coefficients": coefficients, "topic_weight": np.array(mix)}


def validated_mix(
    supervise: Callable[[np.ndarray], AnchorInferencer], job: Job, labels: np.ndarray, coding: Response
) -> float:
    """The hybrid's weight on topics that best predicts a quarter of the labels. Those are hidden from the topics too:
    topics that have seen a label predict it too well."""
    known, counts = np.flatnonzero(~np.isnan(labels)), job.corpus.counts
    if len(known) < _LEAST_TO_VALIDATE:
        return 0.5
    held = np.random.default_rng(job.seed).choice(known, len(known) // 4, replace=False)
    rest = labels.copy()
    rest[held] = np.nan
    features = supervise(rest).features(job.corpus, job.threads)[1]
    predictors = (Predictor.trained(features, counts, rest, coding, mix) for mix in _MIXES)
    losses = [loss(predictor.scores(features[held], counts[held]), labels[held], coding) for predictor in predictors]
    return float(_MIXES[np.argmin(losses)])


def changes(plain: WordSpace, anchors: Anchors, unsupervised: Anchors, vocabulary: list[str]) -> list[str]:
    """Each anchor is "kept" if the words alone would choose it too. It has "moved from" a word that they would choose
    if the two have the most alike neighbours, each for the other. Otherwise it is "added"."""
    if not unsupervised:
        return ["added"] * len(anchors)
    new, old = (plain.corners(chosen) - plain.marginal @ plain.points for chosen in (anchors, unsupervised))
    likeness = new @ old.T / (np.outer(np.linalg.norm(new, axis=1), np.linalg.norm(old, axis=1)) + 1e-300)
    notes = []
    for topic, (members, nearest) in enumerate(zip(anchors, likeness.argmax(1), strict=True)):
        moved = likeness[:, nearest].argmax() == topic and unsupervised[nearest] not in anchors
        note = f"moved from {vocabulary[unsupervised[nearest][0]]}" if moved else "added"
        notes.append("kept" if members in unsupervised else note)
    return notes
