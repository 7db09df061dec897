"""SVI's trained state for another vocabulary, so that an encoder need not be trained again."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ppl_topics.inference.engine import Job
from ppl_topics.inference.svi.inferencer import GuideInferencer
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.gamma_belief import factor_site
from ppl_topics.models.isolation import isolated
from ppl_topics.results import Fit
from ppl_topics.results.matching import places

_MISPLACED = 0.02  # of the tokens, by which new words may differ from the old ones that stand in for them


def carried_state(fit: Fit, job: Job, counts: np.ndarray) -> dict[str, Any] | None:
    """None unless every tensor has its old shape, but for one axis over the words. Whatever a tensor means, a new word
    can start with the entries of the old word whose (K,) `counts` are nearest its own."""
    if not isinstance(fit.inferencer, GuideInferencer) or len(counts) != len(fit.inferencer.topics[0]):
        return None
    old, columns = fit.inferencer.variational, places(job.corpus.vocabulary, fit.vocabulary)
    sizes, new = (len(fit.vocabulary), len(columns)), columns < 0
    hidden = sizes[0] == sizes[1] and job.corpus.vocabulary != fit.vocabulary  # no shape would show the words' axis
    made = replace(job.corpus.preprocessor, stop_words=fit.preprocessor.stop_words)
    if hidden or not made.tokenizes_like(fit.preprocessor):
        return None
    if new.any():
        from sklearn.metrics import pairwise_distances_argmin

        roots = np.sqrt(counts.T, dtype=np.float32)
        nearest = np.flatnonzero(~new)[pairwise_distances_argmin(roots[new], roots[~new])]
        if np.abs(counts[:, nearest] - counts[:, new]).sum() > _MISPLACED * counts.sum():
            return None
        columns[new] = columns[nearest]

    def moved(tensor: Any, shape: Any) -> torch.Tensor:
        axes = [axis for axis, pair in enumerate(zip(tensor.shape, shape, strict=False)) if pair == sizes]
        return tensor.index_select(axes[0], torch.from_numpy(columns)) if axes and sizes[0] != sizes[1] else tensor

    with isolated(0, 1), torch.no_grad():
        variational, given = Variational.of(job.model, job.corpus, old.collapsed), old.state_dict()
        wanted = variational.state_dict()
        state = {name: moved(given[name], own.shape) for name, own in wanted.items() if name in given}
        if any(name not in state or state[name].shape != own.shape for name, own in wanted.items()):
            return None
        variational.load_state_dict(state)
        for layer in range(len(old.sampled)):  # the hybrid engine starts its samples from the guide's own factors
            factor = variational.model.q_factors[layer]
            factor.start_at(moved(old.sampled[factor_site(layer)].concentration, factor().concentration.shape))
    return variational.state_dict()
