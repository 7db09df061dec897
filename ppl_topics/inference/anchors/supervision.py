"""What SupAnchor does with labels: the predictor, and the account of which anchors they changed."""

from dataclasses import replace

import numpy as np

from ppl_topics.inference.anchors.inferencer import AnchorInferencer
from ppl_topics.inference.anchors.predictor import Predictor
from ppl_topics.inference.anchors.space import Anchors, WordSpace
from ppl_topics.inference.engine import Job
from ppl_topics.models.parts.response import Response


def train_predictor(
    found: AnchorInferencer, job: Job, labels: np.ndarray, coding: Response, mix: float
) -> dict[str, np.ndarray]:
    """Give `found` its predictor, and return the fit's parameters. The predictor's own weights are spread over
    collinear features, so `coefficients` is its least-squares summary in θ, which reads like sLDA's."""
    counts, (proportions, features) = job.corpus.counts, found.features(job.corpus, job.threads)
    predicted, codes = coding.as_classes(labels)
    found.predictor = Predictor.trained(features, counts, codes, predicted, mix)
    scores = found.predictor.scores(features, counts)
    if coding.kind == "ordered":
        scores = coding.means(scores) @ coding.encode(coding.classes or [])[:, None]
    gram = proportions.T @ proportions + 1e-6 * np.eye(proportions.shape[1])
    coefficients = np.linalg.solve(gram, proportions.T @ scores)
    return {"alpha": found.alpha, "coefficients": coefficients, "topic_weight": np.array(mix)}


def changes(
    space: WordSpace, anchors: Anchors, given: Anchors, candidates: np.ndarray, vocabulary: list[str]
) -> list[str]:
    """An anchor that was not "given" is "kept" if the words alone would choose it too. It has "moved from" a word
    that they would choose if each of the two is the other's most alike in its neighbours. Otherwise it is "added"."""
    plain = replace(space, label_columns=space.label_columns[:, :0])
    unsupervised = plain.select(given, len(anchors), candidates)
    if not unsupervised:
        return ["added"] * len(anchors)
    new, old = (plain.corners(chosen) - plain.marginal @ plain.points for chosen in (anchors, unsupervised))
    likeness = new @ old.T / (np.outer(np.linalg.norm(new, axis=1), np.linalg.norm(old, axis=1)) + 1e-300)
    notes = []
    for topic, (members, nearest) in enumerate(zip(anchors, likeness.argmax(1), strict=True)):
        moved = likeness[:, nearest].argmax() == topic and unsupervised[nearest] not in anchors
        note = f"moved from {vocabulary[unsupervised[nearest][0]]}" if moved else "added"
        notes.append("kept" if members in unsupervised else note)
    return ["given"] * len(given) + notes[len(given) :]
