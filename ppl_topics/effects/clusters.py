"""Which documents are not independent of each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import checked_column
from ppl_topics.corpus.formula import Column, Table
from ppl_topics.corpus.splitting import linked


@dataclass(frozen=True, eq=False)
class Clusters:
    name: str  # as it reads after "clustered by"
    index: np.ndarray  # (D,)

    @property
    def count(self) -> int:
        return len(np.unique(self.index))

    def __getitem__(self, rows: np.ndarray) -> "Clusters":
        return Clusters(self.name, self.index[rows])


def with_cluster(table: Table, cluster: Any) -> tuple[Table, list[str]]:
    """The table with `cluster` among its columns, if that is a value for each document; and the column's name."""
    if cluster is None or cluster is False:
        return table, []
    if isinstance(cluster, str):
        return table, [table.find(cluster)]
    name = "the given clusters"
    return table | Table({name: checked_column("clusters", cluster, table.size)}, table.size), [name]


def clusters_of(table: Table, names: Sequence[str], sources: np.ndarray | None) -> Clusters | None:
    """Documents that share a value of any of these columns share a cluster; with no columns, passages of one do."""
    keys = {name: Column.of(name, table, category=True).read(table) for name in names}
    if not keys and sources is not None and len(np.unique(sources)) < len(sources):
        keys = {"the document that each passage was cut from": sources}
    return Clusters(" and ".join(keys), linked(*keys.values())) if keys else None


def clusters_in(corpus: Corpus, cluster: Any) -> Clusters | None:
    """`cluster` is a column's name, a value for each document, False for none, or None for passages' documents."""
    return clusters_of(*with_cluster(Table.of(corpus), cluster), None if cluster is False else corpus.sources)
