"""Each topic's words by group or period, for the page."""

from typing import Any

import numpy as np

from ppl_topics.results import Fit
from ppl_topics.results.ranking import top_columns, without_pools
from ppl_topics.viz.content import clipped

_LIKELIEST, _DISTINCT = 8, 5
_MOST_ROWS = 3000


def variants_section(fit: Fit) -> dict[str, Any] | None:
    """For each topic and group: the likeliest words, and those that add most to its divergence from the mean."""
    if (variants := fit.topic_variants()) is None:
        return None
    column, labels, topics = variants

    def words(weights: np.ndarray, count: int) -> list[str]:
        best = top_columns(without_pools(weights, fit), count)
        return [", ".join(clipped(fit.whole_words[i], 40) for i in row) for row in best]

    size, shown = topics.shape[1], []
    for topic in range(min(size, _MOST_ROWS // len(labels))):
        own = topics[:, topic] + 1e-300
        columns = map(clipped, labels), words(own, _LIKELIEST), words(own * np.log(own / own.mean(0)), _DISTINCT)
        shown.append({"rows": list(zip(*columns, strict=True))})
    return {"column": clipped(column), "topics": shown, "left_out": size - len(shown)}
