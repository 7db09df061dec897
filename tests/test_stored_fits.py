"""Engines read a store by blocks and keep their state in files. Here blocks are tiny, so that there are many."""

import mmap
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import ppl_topics as pt
from ppl_topics.corpus.batch import Batches
from ppl_topics.inference import SVI, AnchorWords, Gibbs, Stepper
from ppl_topics.inference.runtime import blocks
from ppl_topics.models import LDA, LabeledLDA
from tests import tiny
from tests.oracles import topic_error

SMALL = {
    "corpus.store.mapped.BLOCK": 2000,
    "inference.runtime.blocks.TOKENS": 5000,
    "corpus.store.mapped._DOCUMENTS": 50,
    "inference.starts.clusters._SAMPLE": 200,
    "compute.memory._MAPPED_FROM": 1,
}


@pytest.fixture
def small_blocks(monkeypatch):
    for name, size in SMALL.items():
        monkeypatch.setattr(f"ppl_topics.{name}", size)


@pytest.fixture(scope="module")
def corpora(planted, tmp_path_factory):
    """A store, the same counts in memory, and the true topics on their vocabulary."""
    corpus, truth = planted
    words = np.array([f"w{'abcdefghijklm'[i // 13]}{'abcdefghijklm'[i % 13]}x" for i in range(150)])
    texts = ["", *(" ".join(np.repeat(words, row)) for row in corpus.counts.toarray())]
    store = pt.Corpus.prepare(texts, tmp_path_factory.mktemp("store") / "a.ppc", min_df=1, max_df=1.0, threads=1)
    topics = truth["topic_word"][:, [words.tolist().index(word) for word in store.vocabulary]]
    return store, pt.Corpus.from_counts(store.counts, store.vocabulary), topics / topics.sum(1, keepdims=True)


ENGINES = [Gibbs(60), Gibbs(20, start="anchors"), SVI(30), AnchorWords(), AnchorWords(inference="direct")]


@pytest.mark.parametrize("engine", ENGINES, ids=["gibbs", "gibbs from anchors", "svi", "anchors", "direct"])
def test_a_store_gives_the_fit_that_memory_gives(corpora, engine, small_blocks, monkeypatch):
    store, held, topics = corpora
    fit = pt.fit(LDA(5), store, engine, threads=1)
    tiny.assert_same(fit, pt.fit(LDA(5), held, engine, threads=1))
    assert topic_error(topics, fit.topic_word()) < 0.1
    by_blocks = fit.transform(store)
    monkeypatch.undo()
    np.testing.assert_allclose(by_blocks, fit.transform(held), atol=1e-6)
    assert os.listdir(store.path.parent) == ["a.ppc"]


def test_the_samplers_tokens_and_documents_are_mapped_and_batches_copy_nothing(corpora, small_blocks):
    def owner(array):
        while isinstance(array, np.ndarray) and array.base is not None:
            array = array.base
        return getattr(array, "obj", array)

    store, kernel = corpora[0], Stepper(LDA(5), corpora[0]).step().kernel
    assert all(isinstance(owner(array), mmap.mmap) for array in (kernel.words, kernel.topics, kernel.doc_topic))
    np.testing.assert_array_equal(kernel.words[: store.num_tokens], np.repeat(store.counts.indices, store.counts.data))
    np.testing.assert_array_equal(kernel.doc_topic.sum(1), store.lengths)
    assert np.shares_memory(Batches(store.counts)._values.numpy(), store.counts.data)


def test_a_start_by_blocks_keeps_to_the_labels(corpora, small_blocks):
    labelled = corpora[1].with_data(["abc"[i % 3] for i in range(len(corpora[1]))])
    kernel = Stepper(LabeledLDA(), labelled).kernel
    assert not kernel.allowed.all() and not kernel.doc_topic[:, : kernel.num_topics][~kernel.allowed].any()


@given(arrays(np.int32, st.tuples(st.integers(1, 12), st.just(4)), elements=st.integers(0, 3)), st.integers(1, 9))
def test_products_by_blocks_are_the_whole_products(counts, size):
    matrix, table = sparse.csr_matrix(counts), np.arange(8.0).reshape(4, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ppl_topics.corpus.store.mapped.BLOCK", size)
        patch.setattr("ppl_topics.corpus.store.mapped._DOCUMENTS", 2)
        np.testing.assert_array_equal(rows := blocks.product(matrix, table), counts @ table)
        np.testing.assert_array_equal(blocks.transposed_product(matrix, rows), counts.T @ rows)
