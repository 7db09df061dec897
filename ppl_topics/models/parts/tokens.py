"""Word counts given each token's topic, for programs that cannot sum the topics out."""

import torch
from torch import Tensor

from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models.parts.likelihoods import TINY, CountDistribution, draw_columns


class TokenWords(CountDistribution):
    """Token n of document d draws its word from topics[assignments[d, n]], for each n that `present` (B, N) marks.

    Counts forget the tokens' order. Since tokens are exchangeable, they are scored in order of word, times the number
    of orders; summed over the assignments, that is the probability of the counts.
    """

    def __init__(self, assignments: Tensor, topics: Tensor, present: Tensor) -> None:
        self.assigned, self.topics, self.lengths = assignments[present], topics, present.sum(1)
        super().__init__(len(present), topics.shape[1])

    def _log_rates(self, counts: SparseCounts) -> Tensor:
        entries = torch.repeat_interleave(counts.values.long())
        logs = (self.topics[self.assigned, counts.words[entries]] + TINY).log()
        return logs.new_zeros(len(counts.values)).index_add(0, entries, logs) / counts.values

    def _draw_words(self, rows: Tensor) -> Tensor:
        return draw_columns(self.topics, self.assigned)
