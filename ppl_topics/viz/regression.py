"""A regression as the page draws it: bars for each term, and curves over each column of numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.effects import Regression
from ppl_topics.errors import InputError
from ppl_topics.viz.content import Data, clipped, rounded

_CELLS, _POINTS = 20_000, 30  # estimates on the page, and points of a curve
_BASIS = re.compile(r"\)\[\d+\]")  # a spline's coefficient, which means nothing alone


def regression_content(regression: Regression, offset: int) -> Data:
    """`offset` is the place of the layer's first topic among the page's."""
    table = regression.effects()
    size = table.topic.max() + 1
    if len(table) > _CELLS:
        raise InputError(f"the page has room for {_CELLS:,} effects, not {len(table):,}; use estimate_effects")
    terms = [
        {"name": clipped(term, 120), "drawn": not _BASIS.search(term), "values": _values(part)}
        for term, part in table.groupby("term", sort=False)
    ]
    curves: list[Data] = []
    for column in regression.formula.columns.values():
        if column.kind != "category" and len(grid := regression.grid(column.name, _POINTS)) > 2:
            if (len(curves) + 1) * _POINTS * size > _CELLS and curves:
                regression.notes.append(f"The page has no room for curves over {column.name!r}.")
                continue
            values = _values(regression.predict({column.name: grid}).sort_values("topic", kind="stable"), size)
            curves.append({"name": clipped(column.name), "at": rounded(grid, 7), "values": values})
    references = [f"{c.name} = {c.levels[0]}" for c in regression.formula.columns.values() if c.kind == "category"]
    return {
        "formula": regression.formula.text,
        "method": regression.method,
        "notes": regression.notes,
        "references": [clipped(reference) for reference in references],
        "topics": list(range(offset, offset + size)),
        "terms": terms,
        "curves": curves,
    }


def _values(table: pd.DataFrame, *shape: int) -> Any:
    return rounded(np.reshape(table[["estimate", "low", "high"]].to_numpy(), (*shape, -1, 3)))
