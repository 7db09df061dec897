import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from ppl_topics.compute.kmeans import k_means, nearest
from ppl_topics.compute.svd import leading_directions


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 40), st.integers(0, 6), st.integers(0, 99))
def test_the_svd_agrees_with_scikit_learn(rows, columns, size, iterations, seed):
    matrix, size = sparse.random(rows, columns, 0.6, "csr", np.float32, seed), min(size, rows, columns)
    _, *expected = randomized_svd(matrix, size, n_iter=iterations, n_oversamples=3, random_state=seed)
    for found, wanted in zip(
        leading_directions(matrix, size, iterations=iterations, seed=seed, spare=3), expected, strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-6, strict=True)


@given(st.integers(100, 300), st.integers(1, 12), st.integers(1, 4), st.integers(1, 15), st.integers(0, 99))
def test_k_means_agrees_with_scikit_learn(size, count, tries, iterations, seed):
    points = np.random.default_rng(seed).normal(3, 1, (size, 5))
    expected = KMeans(count, n_init=tries, max_iter=iterations, random_state=seed).fit(points)
    centres = k_means(points, count, tries=tries, iterations=iterations, seed=seed)
    np.testing.assert_allclose(centres, expected.cluster_centers_, atol=1e-9)
    np.testing.assert_array_equal(nearest(points, centres), expected.labels_)


@given(st.integers(1, 4), st.integers(4, 9), st.integers(0, 99))
def test_copies_share_a_cluster_however_many_there_are_to_fill(distinct, count, seed):
    points = np.tile(np.random.default_rng(seed).random((distinct, 3), np.float32), (9, 1))
    centres = k_means(points, count, tries=2, iterations=5, seed=seed)
    np.testing.assert_allclose(centres[nearest(points, centres)], points, atol=1e-5)
