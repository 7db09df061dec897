"""From anchors to topics: C (V, K) holds p(topic | word), and Bayes' rule turns it into p(word | topic)."""

from dataclasses import dataclass

import numpy as np
import torch

from ppl_topics.compute.workers import Workers
from ppl_topics.inference.anchors import simplex
from ppl_topics.inference.anchors.products import times
from ppl_topics.inference.anchors.space import Anchors, WordSpace
from ppl_topics.inference.anchors.spectrum import Spectrum

_RIDGE = 1e-10  # keeps the solution unique when a user's anchors are dependent
_BETA_SWEEPS = 3


@dataclass(frozen=True)
class Recovery:
    """Each word's row c minimises, over the simplex, with anchors of mean squared spread 1,

        ½·‖point − cᵀ·anchors‖² + ½·l2·‖c‖² − beta·Σ_k log(1 − A_k),   A_k = p(word | topic k) = p·c_k / π_k.

    The penalties are those of Nguyen, Hu and Boyd-Graber (2014). The last is a Beta(1, 1 + beta) prior on each A_k,
    which keeps frequent words out of small topics. It couples the words through π, so it is linearised in a few sweeps.
    """

    l2: float = 0.0
    beta: float = 0.0
    device: str | None = None  # for ADMM; None is the active-set method

    def mixtures(self, space: WordSpace, anchors: Anchors, workers: Workers) -> np.ndarray:
        """C. An anchor's words belong to their topics outright, and a word never seen beside another has C = π."""
        corners, size = space.corners(anchors), len(anchors)
        centre = corners.mean(0)
        corners -= centre
        scaled = corners.T * size / max(np.square(corners).sum(), 1e-300)
        gram = corners @ scaled + (self.l2 + _RIDGE) * np.eye(size)
        targets = times(space.points, scaled, workers) - centre @ scaled
        members = sorted({word for words in anchors for word in words})
        own = np.array([[word in words for words in anchors] for word in members], np.float64)
        p, mixtures = space.marginal, None
        for _ in range(1 + (_BETA_SWEEPS if self.beta else 0)):
            slope = 0.0
            if mixtures is not None:
                rate = p[:, None] / np.maximum(p @ mixtures, 1e-300)
                slope = np.minimum(self.beta * rate / np.maximum(1 - rate * mixtures, 0.01), 1e6)
            mixtures = self._solve(gram, targets - slope, mixtures, workers)
            mixtures[members] = own / own.sum(1, keepdims=True)
        assert mixtures is not None
        unseen = np.setdiff1d(np.flatnonzero(p == 0), members)
        mixtures[unseen] = p @ mixtures
        return mixtures

    def _solve(self, gram: np.ndarray, targets: np.ndarray, start: np.ndarray | None, workers: Workers) -> np.ndarray:
        if self.device is None:
            return simplex.active_set(gram, targets, workers, start)
        return simplex.admm(torch.tensor(gram).to(self.device), torch.tensor(targets).to(self.device)).cpu().numpy()


def topics_of(mixtures: np.ndarray, space: WordSpace, prior: np.ndarray | float) -> np.ndarray:
    """(K, V) expected counts, smoothed by the model's Dirichlet `prior`, so that no word is impossible."""
    counts = np.ascontiguousarray(mixtures.T) * (space.num_tokens * space.marginal) + prior
    return counts / counts.sum(1, keepdims=True)


def left_inverse(topics: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """Jᵀ (V, K), where J = (CᵀA)⁻¹Cᵀ. Since JA = I, it takes a document's expected word shares back to θ."""
    return mixtures @ np.linalg.pinv(topics @ mixtures, 1e-10)


def dirichlet_moments(spectrum: Spectrum, inverse: np.ndarray, shares: np.ndarray) -> np.ndarray | None:
    """The α with mean π = `shares` whose E[θθᵀ] has the trace of R = JQJᵀ, if there is one."""
    trace = np.square(inverse.T @ spectrum.vectors).sum(0) @ spectrum.values
    if not shares @ shares + 1e-9 < trace < 1:
        return None
    return shares * (1 - trace) / (trace - shares @ shares)
