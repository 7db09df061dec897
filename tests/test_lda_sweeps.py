"""What is particular to each sweep over tokens: the dense one's floors, and the sparse one's lists."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import ppl_topics as pt
from ppl_topics.compute.workers import Workers
from ppl_topics.inference import Chain, Gibbs
from ppl_topics.inference.kernels import lda_sweep, sparse_sweep, tokens
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.sparse_counts import WHOLE
from ppl_topics.inference.mcmc.sparse_rows import SparseRows
from ppl_topics.models import LDA
from ppl_topics.results.draws import pack
from tests import tiny
from tests.oracles import Z_LIMIT, frequency_z, mean_z, mutant
from tests.test_lda_gibbs import ALPHA, COUNTS, enumeration_z


class Sparse(LDAKernel):
    sparse_from = 1


class Dense(LDAKernel):
    sparse_from = 2**16


class Tabled(LDAKernel):
    def word_prior(self, eta):
        return super().word_prior(np.full((self.num_topics, self.vocab_size), eta))


def kernel_of(kind, model, counts, groups=1, seed=0):
    corpus = pt.Corpus.from_counts(counts, [f"w{i}" for i in range(counts.shape[1])])
    return kind(model, corpus, Chain(np.random.default_rng(seed)), groups)


@pytest.fixture(scope="module")
def smooths_twice():
    return mutant(sparse_sweep, "stay + eta *", "stay + (eta + eta) *")


def sizes_z():
    """With a word of its own for each document, a state's probability depends on the first topic's size alone. The
    sizes are large enough to have floors, which they often reach."""
    size, alpha, eta, m = 60, np.array([1.0, 1.3]), 0.02, np.arange(61)
    kernel = kernel_of(LDAKernel, LDA(2, alpha, eta), np.eye(size, dtype=int))
    logs = [
        n * np.log(a) - special.gammaln(n + 1) - special.gammaln(n + size * eta)
        for n, a in zip((m, size - m), alpha, strict=True)
    ]
    return frequency_z([(kernel.sweep(), kernel.topic_sizes[0])[1] for _ in range(4000)], special.softmax(sum(logs)))


def test_tokens_that_are_drawn_side_by_side_match_enumeration():
    assert sizes_z() < Z_LIMIT


def test_enumeration_catches_floors_taken_for_sizes(monkeypatch):
    monkeypatch.setattr(tokens, "lda_sweep", mutant(lda_sweep, "np.float32(spare[used + new])", "np.float32(0)"))
    assert sizes_z() > 2 * Z_LIMIT


@pytest.mark.parametrize("groups", [1, 2])
def test_the_sparse_sweep_matches_enumeration(groups):
    assert enumeration_z(COUNTS, ALPHA, groups, 6000, Sparse) < Z_LIMIT


def test_enumeration_catches_a_sparse_sweep_that_smooths_twice(monkeypatch, smooths_twice):
    monkeypatch.setattr(tokens, "sparse_sweep", smooths_twice)
    assert enumeration_z(COUNTS, ALPHA, 1, 6000, Sparse) > 2 * Z_LIMIT


def geweke_z(kind, size, eta, groups, repeats=100):
    """Topics and words are drawn from the prior, so the topics are a draw from the posterior, and must still be one
    after some sweeps. Gives the largest |z| of the changes in their statistics, and the lengths of the last lists."""
    rng, changes = np.random.default_rng(0), []
    alpha, documents = rng.permutation(np.geomspace(2, 60, size)) / size, np.repeat(np.arange(30), np.arange(30) * 3)
    places = np.arange(size)
    marks = np.array([alpha, places % 2, places % 32, places * 3 // size, places])

    def draws(table, rows):
        return (table.cumsum(1)[rows, :-1] < rng.random((len(rows), 1))).sum(1)

    for seed in range(repeats):
        topics = draws(rng.dirichlet(alpha, 30), documents)
        words = draws(rng.dirichlet(np.full(12, eta), size), topics)
        counts = sparse.csr_matrix((np.ones(len(words), int), (documents, words)), (30, 12))
        kernel, order = kernel_of(kind, LDA(size, alpha, eta), counts, groups, seed), np.lexsort((words, documents))
        kernel.assign(topics[order])
        for _ in range(4):
            kernel.sweep()
        before, after = (
            [*marks[:, z].sum(1), *(len(np.unique(z + size * by)) for by in (0, documents, words[order]))]
            for z in (topics[order], kernel.topics.astype(int))
        )
        changes.append(np.subtract(after, before))
    return mean_z(changes, 0), kernel.lists.lengths if kernel.sparse else None


@pytest.mark.parametrize(
    ("kind", "size", "eta", "groups"),
    [
        (Dense, 75, 0.2, 1),
        (Dense, 21, 0.2, 3),
        (Tabled, 40, 0.2, 1),
        (Tabled, 300, 0.2, 2),
        (Sparse, 64, 0.1, 2),
        (Sparse, 1100, 0.3, 1),
    ],
)
def test_geweke(kind, size, eta, groups):
    z, lengths = geweke_z(kind, size, eta, groups)
    assert z < Z_LIMIT
    if kind is Sparse:
        assert WHOLE in lengths and lengths.max() > 0 if size == 64 else lengths.max() > 32


def test_geweke_catches_a_sparse_sweep_that_smooths_twice(monkeypatch, smooths_twice):
    monkeypatch.setattr(tokens, "sparse_sweep", smooths_twice)
    assert geweke_z(Sparse, 64, 0.1, 1, 50)[0] > 2 * Z_LIMIT


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([2, 32, 70, 300]), st.integers(1, 3), st.booleans(), st.booleans())
def test_lists_hold_what_tables_would(seed, size, groups, seeded, with_tables):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(0.3, 40, 9) * rng.integers(2, size=(7, 1))) + np.eye(7, 9, dtype=int) * [
        [1],
        [0],
        *[[70]] * 5,
    ]
    model = LDA(size, seed_words=[["w0", "w8"], ["w0"]] if seeded else None)
    kernel, dense = (kernel_of(kind, model, counts, groups, seed) for kind in (Sparse, Dense))
    kernel.sweep()
    if with_tables:  # which the sweeps must then keep up to date
        kernel.redraw(rng.dirichlet(np.ones(size), 7), rng.dirichlet(np.ones(9), size))
    kernel.sweep()
    kernel.sweep()
    dense.restore(kernel.saved())
    assert kernel.log_joint() == pytest.approx(dense.log_joint())
    np.testing.assert_allclose(*(np.asarray(each.estimates(rng)["topic_word"]) for each in (kernel, dense)))
    for name, rows in (("topic_word", slice(None)), ("doc_topic", np.array([1, 2, 6]))):
        ours, theirs = (each.draw(rng)[name] for each in (kernel, dense))
        np.testing.assert_equal(pack(ours[rows]), pack(theirs[rows]))
        np.testing.assert_allclose(ours.mean(), theirs.mean())
    assert ("word_topic" in vars(kernel), "doc_topic" in vars(kernel)) == (with_tables, with_tables)
    for name in ("word_topic", "doc_topic", "topic_sizes"):
        np.testing.assert_array_equal(getattr(kernel, name), getattr(dense, name))


def test_real_threads_share_no_list(planted):
    results = []
    for threads in (1, 3):
        with Workers(threads) as workers:
            kernel = LDAKernel(LDA(400), planted[0], Chain(np.random.default_rng(0), workers), groups=3)
            results.append([(kernel.sweep(), kernel.topics.copy())[1] for _ in range(5)])
    assert kernel.sparse
    np.testing.assert_array_equal(*results)


CALL = {"model": LDA(400), "corpus": tiny.corpus(), "engine": Gibbs(40, start="random", chains=2), "threads": 1}


def stop_among_the_kept_sweeps(path):
    with tiny.ctrl_c_at(8), pytest.raises(pt.Interrupted):
        pt.fit(**CALL, checkpoint=path)


def test_a_fit_of_many_topics_holds_no_table_and_resumes_with_the_same_draws(tmp_path, monkeypatch):
    for name in ("doc_topic", "word_topic"):
        monkeypatch.setattr(LDAKernel, name, None)
    whole = pt.fit(**CALL)
    assert isinstance(whole.ending.state["chains"][0]["sums"]["topic_word"], SparseRows)
    np.testing.assert_allclose(whole.topic_word().sum(1), 1)
    stop_among_the_kept_sweeps(tmp_path / "c")
    tiny.assert_same(pt.fit(**CALL, checkpoint=tmp_path / "c"), whole)
    assert pt.extend(whole, 8, restart=True).run.steps > 40


def test_a_checkpoint_with_dense_sums_goes_on_with_the_sparse_sweep(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(LDAKernel, "sparse_from", 2**16)
        stop_among_the_kept_sweeps(tmp_path / "c")
    fit = pt.fit(**CALL, checkpoint=tmp_path / "c")
    assert fit.run.steps == 40
    np.testing.assert_allclose(fit.topic_word().sum(1), 1)


def test_sparse_sums_that_point_outside_the_table_are_refused():
    saved = SparseRows(np.ones(2), sparse.csr_array(np.eye(2, 3))).saved()
    np.testing.assert_array_equal(SparseRows.restored(saved, (2, 3)), 1 + np.eye(2, 3))
    with pytest.raises(ValueError, match="must be <"):
        SparseRows.restored(saved | {"columns": saved["columns"] + 2}, (2, 3))
