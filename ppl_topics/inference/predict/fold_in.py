"""Moved to `results.fold_in`."""

from ppl_topics.results.fold_in import FoldIn, in_parts, word_table

__all__ = ["FoldIn", "in_parts", "word_table"]
