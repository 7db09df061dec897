"""Formulas such as `~ treat * party + s(day) + (1 | school)`, as data that codes any documents alike."""

from ppl_topics.corpus.formula.columns import Column, Table
from ppl_topics.corpus.formula.design import Formula

__all__ = ["Column", "Formula", "Table"]
