"""What carries over in the models whose documents take paths, and whose nodes are born and die."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.curation.outline import Outline
from ppl_topics.inference.kernels.graph_lda.sampler import moves_for
from ppl_topics.inference.kernels.graph_lda.topics import count_documents
from ppl_topics.inference.kernels.graph_lda.update import UpdateKernel
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.results import Fit
from ppl_topics.results.alignment import pairs, similarities

_SETTLING = 4  # sweeps of the tokens' levels


class RefitKernel(UpdateKernel):
    """GraphLDA given the `earlier` paths, as in an update. The tokens are others, so their levels are first drawn
    under the nodes' (K, V) `counts`."""

    def __init__(self, model: Any, corpus: Corpus, chain: Chain, earlier: Any, counts: np.ndarray) -> None:
        earlier, documents = copy.copy(earlier), earlier.saved["documents"]
        earlier.saved = earlier.saved | {"documents": documents | {"cells": documents["cells"][:0]}}
        super().__init__(model, corpus, chain, earlier, None)
        if chain.resumed:
            return
        s, sampler = self.state, self.sampler
        table = np.zeros((counts.shape[1], len(s.sizes)), np.int32)
        table[:, earlier.nodes], s.learning = counts.T.round(), 0
        s.set_topics(sparse.csr_matrix(table))
        count_documents(s)
        sampler.run(moves_for(model, ["levels", "tau"]), _SETTLING)
        s.learning = 1
        sampler.load(s.path, s.cells[:-1], documents["edges"])


def on_paths(fit: Fit, outline: Outline) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """For hLDA: the proportions within each document's path, and those paths with the nodes' depths.
    The fit's own documents come first, and start where they were."""
    known = fit.paths()
    paths = np.array(known + (fit.paths(outline.corpus[len(known) :]) if len(known) < len(outline.corpus) else []))
    proportions = np.zeros_like(outline.proportions)
    np.put_along_axis(proportions, paths, np.take_along_axis(outline.proportions, paths, 1) + 0.05, 1)
    return proportions, {"paths": paths, "depths": np.array(fit.topic_notes()["depth"])}


def renumbered(before: Fit, topics: np.ndarray, fit: Fit) -> Fit:
    """hLDA's nodes with the numbers of the earlier nodes of their depth, whose `topics` they most resemble. Where there
    are now fewer, the last ones take the numbers of those that died."""
    depths = [np.array(each.topic_notes()["depth"]) for each in (before, fit)]
    weight = np.log1p([count for _, count in before.graph().nodes(data="count")])[:, None]
    scores = weight * (1 + similarities(topics, fit.topic_word())) ** 4 * (depths[0][:, None] == depths[1])
    order = np.full(len(depths[1]), -1)
    numbers, nodes = pairs(scores)
    kept = (numbers < len(order)) & (scores[numbers, nodes] > 0)
    order[numbers[kept]] = nodes[kept]
    order[order < 0] = np.setdiff1d(np.arange(len(order)), order)
    state = fit.inferencer.state()
    state = state | {"nodes": state["nodes"][order]}
    return replace(fit, inferencer=type(fit.inferencer).from_state(state, fit.model, fit.vocabulary))
