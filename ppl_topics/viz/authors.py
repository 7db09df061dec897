"""Each topic's leading authors, for the page."""

from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.models import AuthorTopic
from ppl_topics.results import Fit
from ppl_topics.results.ranking import top_columns
from ppl_topics.viz.content import clipped

_LISTED, _MOST_ROWS = 10, 3000


def authors_section(fit: Fit, corpus: Corpus | None) -> dict[str, Any] | None:
    """Those who wrote most on each topic: their documents times their interest in it. Without the documents, those
    whose interest is greatest. An author whom the topic interests less than the typical one is never listed."""
    if not isinstance(fit.model, AuthorTopic):
        return None
    names, interests = fit.model.author_names, fit.parameters["interests"].T
    written = None if corpus is None else fit.model.documents_written(corpus)
    weights = interests * (interests > fit.parameters["shares"][:, None]) * (1 if written is None else written)
    leading = top_columns(weights, int(np.clip(_MOST_ROWS // len(weights), 1, _LISTED)))

    def row(topic: int, author: int) -> list[str]:
        cells = [clipped(names[author]), f"{interests[topic, author]:.0%}"]
        return cells if written is None else [*cells, f"{written[author]:,}"]

    topics = [[row(topic, each) for each in top if weights[topic, each]] for topic, top in enumerate(leading)]
    return {"count": len(names), "counted": written is not None, "topics": topics}
