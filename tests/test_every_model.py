"""Odd input under every name of the catalogue gives finite, normalised rows in input order, or a clear error."""

from functools import cache

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics import catalog
from ppl_topics.inference import SVI, AnchorWords
from tests import tiny

pytestmark = pytest.mark.parametrize("name", tiny.NAMES)
EMPTY, ONE_WORD, MILLION = 0, 1, 2


def odd_counts(million):
    """31 documents, so that batches of 10 would leave a last one of a single document."""
    counts = tiny.counts(31)
    counts[[EMPTY, ONE_WORD, -1]] = 0
    counts[ONE_WORD, 3], counts[MILLION, 7] = 1, million
    return counts


def fitted(name, counts, topics=4, seed=0, batch_size=10, start="random"):
    kind = catalog.entry(name).engine
    options = (
        {} if kind is AnchorWords else {"start": start} | ({"batch_size": batch_size} if issubclass(kind, SVI) else {})
    )
    return pt.fit(tiny.model(name, topics), tiny.corpus(name, counts), tiny.engine(name, 1, **options), seed=seed)


@cache
def usual(name):
    return fitted(name, odd_counts(5))


def checked_rows(fit, documents):
    for layer in reversed(range(fit.num_layers)):
        rows, topics = fit.transform(documents, layer), fit.topic_word(layer)
        assert (rows.shape, topics.shape[1]) == ((len(documents), len(topics)), len(fit.vocabulary))
        for table in (rows, topics):
            assert np.isfinite(table).all() and (table >= 0).all()
            np.testing.assert_allclose(table.sum(1), 1, 1e-5)
    return rows


def test_empty_and_one_word_documents_keep_their_rows(name):
    corpus = tiny.corpus(name, odd_counts(5))
    rows, order = checked_rows(usual(name), corpus), [5, EMPTY, 9, ONE_WORD]
    np.testing.assert_allclose(usual(name).transform(corpus[order]), rows[order], atol=1e-4)
    np.testing.assert_allclose(rows[EMPTY], rows[-1], atol=1e-6)
    assert np.ptp(rows, axis=0).max() > 0


def test_a_corpus_of_one_word_documents(name):
    counts = np.eye(8, 24, dtype=int)
    if catalog.entry(name).engine is AnchorWords:
        with pytest.raises(pt.InputError, match="two or more words"):
            fitted(name, counts)
    else:  # every batch has one document, too
        checked_rows(fitted(name, counts, batch_size=1), tiny.corpus(name, counts))


def test_a_count_of_a_million(name):
    counts = odd_counts(1_000_000)
    checked_rows(fitted(name, counts), tiny.corpus(name, counts)[1:4])


def test_more_topics_than_documents(name):
    counts = tiny.counts(3)
    if catalog.entry(name).engine is AnchorWords:
        with pytest.raises(pt.InputError, match="lower num_topics"):
            fitted(name, counts, 9)
    else:
        warm = name in ("lda", "labeled-lda", "slda", "prodlda", "pgbn", "topicnet", "graphlda", "hlda", "hpam")
        checked_rows(fitted(name, counts, 9, start="warm" if warm else "random"), tiny.corpus(name, counts))


def test_only_unknown_words_get_the_row_of_an_empty_document(name):
    rows = checked_rows(usual(name), ["never seen before", "", None, "w3 w4 unheard", "w3 w4"])
    np.testing.assert_allclose(rows[[0, 2, 3]], rows[[1, 1, 4]], atol=1e-6)
    assert usual(name).transform([]).shape == (0, rows.shape[1])


def test_counts_that_are_not_counts_are_refused(name):
    for value in (-1, 0.5, np.nan, np.inf):
        counts = tiny.counts().astype(float)
        counts[4, 2] = value
        with pytest.raises(pt.InputError, match=r"whole numbers.*row 4, column 2"):
            fitted(name, counts)
        for use in (usual(name).transform, lambda matrix: pt.fit(tiny.model(name), matrix)):
            with pytest.raises(pt.InputError, match="from_counts"):  # the only way in, and it checks them
                use(counts)


def test_transform_is_the_same_after_saving_and_loading(name, tmp_path):
    corpus = tiny.corpus(name, odd_counts(5))[:6]
    before = checked_rows(usual(name), corpus)
    usual(name).save(tmp_path / "a.ppt")
    for fit in (usual(name), pt.load(tmp_path / "a.ppt")):
        np.testing.assert_array_equal(checked_rows(fit, corpus), before)


def test_all_layers_at_once_are_those_of_transform(name):
    fit = usual(name)
    for corpus in (tiny.corpus(name, odd_counts(5))[:6], []):
        layers = fit.transform_layers(corpus)
        assert len(layers) == fit.num_layers
        for layer, rows in enumerate(layers):
            np.testing.assert_array_equal(rows, fit.transform(corpus, layer), strict=True)


def test_the_same_seed_twice(name):
    tiny.assert_same(fitted(name, odd_counts(5)), usual(name))
    if catalog.entry(name).engine is not AnchorWords:  # which on so few words has nothing to draw
        assert not np.array_equal(fitted(name, odd_counts(5), seed=1).topic_word(), usual(name).topic_word())
