"""Writing small files, and reading them back."""

import csv
import io
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from ppl_topics import Corpus, InputError


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def save(folder, name, content):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, name, content, *arguments, **options):
    return Corpus.read(save(folder, name, content), *arguments, **options)


def read_both_ways(path, text=None, label=None, covariates=None, **options):
    """What `read` gives or raises, once a store is known to give or raise the same."""

    def stored():
        with tempfile.TemporaryDirectory() as folder:
            Corpus.prepare(path, Path(folder, "a.ppc"), text, threads=1, **options)
            return Corpus.read(Path(folder, "a.ppc"), label=label, covariates=covariates)

    def parts(corpus):
        columns = {name: column.tolist() for name, column in corpus.columns.items()}
        roles = corpus.labels, corpus.covariates
        return corpus.texts.tolist(), corpus.vocabulary, columns, roles, corpus.source_rows, corpus.skipped

    try:
        direct = Corpus.read(path, text, label, covariates=covariates, **options)
    except InputError as error:
        with pytest.raises(InputError) as also:
            stored()
        assert str(also.value) == str(error)
        raise
    np.testing.assert_equal(parts(stored()), parts(direct))
    return direct
