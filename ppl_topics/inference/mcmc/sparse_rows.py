"""Estimates of many topics, which are summed over a chain's draws without ever being written out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.inference.runtime.checkpoint import like


@dataclass(frozen=True)
class SparseRows:
    """A table that is one number for each row, `floors`, plus a few `cells`. Sums stay so; all else gives arrays."""

    floors: np.ndarray
    cells: sparse.csr_array
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def __add__(self, other: Self) -> Self:
        return type(self)(self.floors + other.floors, self.cells + other.cells)

    def __truediv__(self, divisor: float) -> np.ndarray:
        table = np.asarray(self)
        return np.divide(table, divisor, out=table)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self)[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        table = self.cells.toarray()
        table += self.floors[:, None]
        return table.astype(dtype or table.dtype, copy=False)

    def saved(self) -> dict[str, np.ndarray]:
        cells = self.cells
        return {"floors": self.floors, "values": cells.data, "columns": cells.indices, "offsets": cells.indptr}

    @classmethod
    def restored(cls, saved: dict[str, np.ndarray], shape: tuple[int, ...]) -> Self:
        values = like(saved["values"], np.empty(len(saved["columns"])), 0)
        cells = sparse.csr_array((values, saved["columns"], saved["offsets"]), shape, copy=True)
        cells.check_format(full_check=True)
        return cls(np.array(like(saved["floors"], np.empty(shape[0]), 0)), cells)
