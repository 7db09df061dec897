"""From the columns that a model's settings name to `batch.covariates`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, one_of

_KINDS = "Terms", "Groups", "Periods", "Members"  # all that a saved file can name


def table_of(data: Any) -> Any:
    from ppl_topics.corpus.formula import Table  # only models with columns wait for pandas

    return Table.of(data)


def learned(kind: str, data: Any, *settings: Any) -> Any:
    """The coding of this kind that suits these documents."""
    return _coding(kind).of(table_of(data), *settings)


def _coding(kind: str) -> Any:
    from ppl_topics.models.parts import codings

    return getattr(codings, one_of("the kind of coding", kind, _KINDS))


def column_name(setting: str, value: Any) -> Any:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{setting} is text that names columns; attach values with corpus.with_columns(frame)")
    return value


class Design(dict[str, Any]):
    """Learned codings by setting. A document's covariates are their numbers side by side."""

    def applied(self, corpus: Corpus) -> Corpus:
        """With these covariates in place of any that it had."""
        if not self or not len(corpus):
            return corpus
        table = table_of(corpus)
        covariates = np.hstack([coding.encode(table) for coding in self.values()])
        if corpus.preprocessor.covariates:
            corpus = replace(corpus, preprocessor=replace(corpus.preprocessor, covariates=()))
        return corpus.with_data(covariates=covariates)

    def read(self, batch: Batch, setting: str) -> Tensor:
        """(B, width) the part of the covariates that codes this setting's columns."""
        if setting not in self or batch.covariates is None:
            raise InputError(f"the model has not seen the columns of its {setting}; pass them as a frame or a dict")
        first = sum(self[name].width for name in list(self)[: list(self).index(setting)])
        return batch.covariates[:, first:][:, : self[setting].width]

    @property
    def of_topics(self) -> Any:
        """The coding of the column by which words differ, if there is one."""
        return next((coding for coding in self.values() if type(coding).__name__ in ("Groups", "Periods")), None)

    def group(self, at: Any) -> int:
        """Which set of topics a document has whose column has this value."""
        if (coding := self.of_topics) is None:
            raise InputError("this model's words are the same for all documents; dtm's, or stm's with content, differ")
        if not isinstance(at, Mapping) or len(at) != 1 or (table := table_of(at)).size != 1:
            raise InputError(f"at takes one value of one column, as in at={{{coding.column.name!r}: ...}}, not {at!r}")
        return int(coding.encode(table)[0, 0])

    def state(self) -> list[Any]:
        return [[setting, type(coding).__name__, coding.state()] for setting, coding in self.items()]

    @classmethod
    def from_state(cls, state: list[tuple[str, str, Mapping[str, Any]]]) -> Self:
        return cls({setting: _coding(kind).from_state(own) for setting, kind, own in state})
