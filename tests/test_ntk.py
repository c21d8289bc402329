import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import reference_ntk
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from sknbandit import CNTK, NTK
from sknbandit._utils.threads import threads_for


@pytest.mark.parametrize("depth", [1, 2, 5, 6, 12])
@pytest.mark.parametrize("bias", [0, 0.5])
def test_values_follow_the_recursion(rng, depth, bias):
    X, Y = rng.standard_normal((30, 3)), rng.standard_normal((700, 3))
    expected = reference_ntk(X, Y, depth, bias)
    assert_allclose(NTK(depth, bias=bias, normalize=False)(X, Y), expected, atol=1e-10)
    x, y = ((depth + 1) * ((A**2).sum(axis=1) + bias**2) for A in (X, Y))
    expected /= np.sqrt(np.outer(x, y))
    assert_allclose(NTK(depth, bias=bias)(X, Y), expected, atol=1e-11)


def test_length_scale_divides_the_features(data):
    X, scales = data[0], np.array([0.5, 1, 2, 4])
    assert_allclose(NTK(length_scale=scales)(X), NTK()(X / scales))


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("length_scale", [1.5, [0.5, 1.0, 2.0]])
@pytest.mark.parametrize("bias", [0, 0.7])
@pytest.mark.parametrize("depth", [1, 3])
def test_gradient_matches_finite_differences(rng, depth, bias, length_scale, normalize):
    X = rng.standard_normal((8, 3))
    X[5], X[6] = X[0], -X[1]
    kernel = NTK(
        depth,
        bias=bias,
        length_scale=length_scale,
        normalize=normalize,
        length_scale_bounds=(1e-2, 1e2),
    )
    K, gradient = kernel(X, eval_gradient=True)
    assert gradient.shape == (8, 8, np.size(length_scale) + (bias > 0))
    assert_allclose(K, kernel(X))
    for k, step in enumerate(1e-5 * np.eye(kernel.n_dims)):
        up, down = (kernel.clone_with_theta(kernel.theta + s)(X) for s in (step, -step))
        assert_allclose(gradient[..., k], (up - down) / 2e-5, atol=1e-6)


@given(
    X=arrays(
        float, (7, 3), elements=st.sampled_from([0, 1, -1, 2, 1e-9, 1e-150, 1e150])
    ),
    bias=st.sampled_from([0, 1]),
    depth=st.sampled_from([1, 2, 7]),
)
def test_is_a_finite_covariance_on_awkward_rows(X, bias, depth):
    kernel = NTK(depth, bias=bias, length_scale_bounds=(0.1, 10))
    K, gradient = kernel(X, eval_gradient=True)
    assert np.isfinite(gradient).all()
    assert_array_equal(np.diag(K), kernel.diag(X))
    assert_allclose(K, kernel(X, X.copy()), atol=1e-12)
    assert np.linalg.eigvalsh(K).min() > -1e-11


def test_small_angles_keep_their_digits():
    angle = np.logspace(-12, -5, 8)
    K = NTK(1, bias=0)([[1, 0]], np.column_stack([np.cos(angle), np.sin(angle)]))
    assert_allclose(1 - K[0], angle / (2 * np.pi), rtol=1e-4, atol=np.spacing(1.0))


def test_algebra_and_repr(data):
    X, kernel = data[0], 2.0 * NTK(3, bias=0.5) ** 2 + RBF()
    assert_allclose(kernel(X), 2 * NTK(3, bias=0.5)(X) ** 2 + RBF()(X))
    assert_allclose(kernel.diag(X), 3)
    assert clone(kernel) == kernel
    assert repr(NTK(3, bias=0.5)) == (
        "NTK(depth=3, bias=0.5, length_scale=1, normalize=True)"
    )


@pytest.mark.parametrize("form", [list, pd.DataFrame, sparse.csr_array, np.float32])
def test_input_forms(rng, form):
    X = rng.integers(-3, 4, (6, 4))
    assert_allclose(NTK()(form(X), form(X[:2])), NTK()(X / 1, X[:2] / 1))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"depth": 0}, "depth"),
        ({"depth": 1.5}, "depth"),
        ({"bias": -1}, "bias"),
        ({"length_scale": [1, 2]}, "length_scale"),
        ({"length_scale": 0}, "length_scale"),
    ],
)
def test_bad_parameters(data, params, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        NTK(**params)(data[0])


def test_marginal_likelihood_finds_the_relevant_feature(rng):
    X = rng.standard_normal((80, 2))
    y = np.abs(X[:, 0]) + 0.05 * rng.standard_normal(80)
    kernel = 1.0 * NTK(length_scale=[1, 1], length_scale_bounds=(1e-3, 1e6))
    kernel += WhiteKernel(0.1, "fixed")
    gp = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    assert gp.log_marginal_likelihood() > gp.log_marginal_likelihood(kernel.theta) + 10
    relevant, irrelevant = gp.kernel_.k1.k2.length_scale
    assert irrelevant > 5 * relevant


@pytest.mark.parametrize("model", [GaussianProcessClassifier(NTK()), SVC(kernel=NTK())])
def test_classifiers(model):
    X, y = make_circles(120, factor=0.3, noise=0.05, random_state=0)
    model = clone(model).fit(X[:80].tolist(), y[:80])
    assert model.score(X[80:].tolist(), y[80:]) > 0.95


def test_kernel_methods_equal_their_precomputed_forms(data):
    X, y = data
    K = NTK()(X)
    ridge = KernelRidge(kernel=NTK()).fit(X, y)
    assert_allclose(ridge.predict(X), K @ np.linalg.solve(K + np.eye(len(K)), y))
    assert_allclose(
        KernelPCA(3, kernel=NTK()).fit(X).eigenvalues_,
        KernelPCA(3, kernel="precomputed").fit(K).eigenvalues_,
    )
    features = Nystroem(NTK(), n_components=len(X), n_jobs=2).fit_transform(X)
    assert_allclose(features @ features.T, K, atol=1e-8)


def test_large_matrices_from_several_threads(rng, two_threads):
    X, Y = rng.standard_normal((2, 1100, 5))
    expected = reference_ntk(X, Y, 2, 1)
    with ThreadPoolExecutor(3) as pool:
        for K in pool.map(lambda _: NTK(normalize=False)(X, Y), range(4)):
            assert_allclose(K, expected, atol=1e-10)
    with threadpool_limits(1):
        assert threads_for(10**9) == 1


@pytest.mark.slow
def test_works_where_numba_cannot_cache():
    # The only place for a cache is then one that applies to notebooks alone.
    env = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    code = "import sknbandit; assert 0 < sknbandit.NTK()([[1]], [[2]]) < 1"
    subprocess.run([sys.executable, "-c", code], env=env, check=True)


@pytest.mark.slow
def test_a_second_process_does_not_compile_again():
    NTK()([[1]], [[2]])
    CNTK()([[1, 2]], [[2, 3]])
    code = (
        "from sknbandit.kernels._fused import dense, one_row, pooled;"
        "assert all(f.stats.cache_hits and not f.stats.cache_misses"
        " for f in (dense, one_row, pooled()))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
