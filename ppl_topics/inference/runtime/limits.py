"""How large a fit may be, and the refusal of one that cannot fit in memory."""

from numbers import Integral
from typing import Any

from ppl_topics.compute.memory import total_memory
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError
from ppl_topics.models.seeded import MAX_TOPICS

#: Bytes, by what would reduce them.
Needs = dict[str, float]


def widths(model: Any) -> list[int]:
    """The topics of each layer, as far as a model tells."""
    given = getattr(model, "num_topics", None)
    return [
        int(width) for width in (given if isinstance(given, list | tuple) else [given]) if isinstance(width, Integral)
    ] or [1]


def check_model(model: Any) -> None:
    if (widest := max(widths(model))) > MAX_TOPICS:
        raise InputError(f"a layer may have up to {MAX_TOPICS:,} topics, not {widest:,}; use fewer")


def needs(corpus: Corpus, topics: int, token: float = 0, document_topic: float = 0, word_topic: float = 0) -> Needs:
    """From the bytes for each token, and for each cell of a (D, K) and of a (V, K) table."""
    return {
        "fewer or shorter documents": token * corpus.num_tokens,
        "fewer topics or documents": document_topic * len(corpus) * topics,
        "fewer topics or words (max_words)": word_topic * len(corpus.vocabulary) * topics,
    }


def check_memory(needed: Needs) -> None:
    """The estimates are low ones, so that nothing is refused that could have run."""
    if (total := sum(needed.values())) > (limit := total_memory()):
        raise InputError(
            f"this fit needs at least {total / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB; "
            f"use {max(needed, key=needed.__getitem__)}"
        )
