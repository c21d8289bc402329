"""These need the extra; `make test-neural-tangents` installs it."""

import configparser
import doctest
import importlib.util
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from packaging.requirements import Requirement
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import GridSearchCV

from sknbandit import CNTK, NTK, KernelUCB, NeuralTangentsKernel

INSTALLED = importlib.util.find_spec("neural_tangents") is not None


@pytest.fixture(scope="module")
def stax():
    if not (INSTALLED or os.environ.get("REQUIRE_NEURAL_TANGENTS")):
        pytest.skip("neural-tangents is not installed")
    with warnings.catch_warnings(action="ignore"):
        from neural_tangents import stax
    return stax


def dense(stax, depth, bias=None):
    layers = [stax.Dense(1, b_std=bias)]
    layers += [stax.Relu(), stax.Dense(1, W_std=2**0.5)] * depth
    return stax.serial(*layers)[2]


@pytest.mark.parametrize("depth", [1, 2, 5, 8])
@pytest.mark.parametrize("bias", [0.0, 0.5])
def test_ntk_equals_theirs(stax, rng, depth, bias):
    X, Y = rng.standard_normal((13, 7)), rng.standard_normal((600, 7))
    theirs = NeuralTangentsKernel(dense(stax, depth, bias))(X * 7**0.5, Y * 7**0.5)
    assert_allclose(
        NTK(depth, bias=bias, normalize=False)(X, Y), theirs, rtol=0, atol=1e-10
    )


@pytest.mark.parametrize("shape", [(7, 1, 1), (3, 4, 2)])
@pytest.mark.parametrize("bias", [0.0, 0.5])
def test_cntk_equals_a_circular_convolution_with_pooling(stax, rng, shape, bias):
    d = np.prod(shape)
    X, Y = rng.standard_normal((6, d)), rng.standard_normal((5, d))
    kernel_fn = stax.serial(
        stax.Conv(1, shape[:2], padding="CIRCULAR", W_std=d**0.5, b_std=bias),
        stax.Relu(),
        stax.GlobalAvgPool(),
        stax.Dense(1, W_std=2**0.5),
    )[2]
    theirs = NeuralTangentsKernel(kernel_fn, input_shape=shape)
    ours = CNTK(bias=bias, image_shape=shape, normalize=False)
    assert_allclose(ours(X, Y), theirs(X, Y), rtol=0, atol=1e-10)
    assert_allclose(ours.diag(X), theirs.diag(X), rtol=1e-7)


def test_in_a_gp_a_policy_and_a_parallel_search(stax, data):
    import jax

    X, y = data
    kernel = clone(NeuralTangentsKernel(dense(stax, 2)))
    ours = NTK(bias=0, length_scale=2, normalize=False)
    gp = GaussianProcessRegressor(ours, alpha=0.09, normalize_y=True).fit(
        X[:40], y[:40]
    )
    expected = gp.predict(X[40:], return_std=True)
    for model in (clone(gp).set_params(kernel=kernel), KernelUCB(kernel, sigma=0.3)):
        assert_allclose(
            model.fit(X[:40], y[:40]).predict(X[40:], True), expected, atol=1e-6
        )
    assert not jax.config.jax_enable_x64

    grid = {"kernel__get": ["ntk", "nngp"]}
    serial, parallel = (
        GridSearchCV(KernelUCB(kernel, random_state=0), grid, cv=2, n_jobs=n_jobs)
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for n_jobs in (1, 2)
    )
    assert_array_equal(serial, parallel)
    assert np.isfinite(serial).all()


@pytest.mark.skipif(INSTALLED, reason="neural-tangents is installed")
def test_without_the_extra():
    with pytest.raises(ImportError, match=r"pip install '\.\[neural-tangents\]'"):
        NeuralTangentsKernel(print)([[1.0]])


@pytest.mark.skipif(INSTALLED, reason="neural-tangents is installed")
def test_the_extra_is_for_the_pythons_that_the_error_names():
    with pytest.raises(ImportError, match=r"Python 3\.11 to 3\.13"):
        NeuralTangentsKernel(print)([[1.0]])
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[1] / "setup.cfg")
    for line in setup["options.extras_require"]["neural-tangents"].strip().splitlines():
        marker = Requirement(line).marker
        assert marker.evaluate({"python_version": "3.13"})
        assert not marker.evaluate({"python_version": "3.14"})


def test_the_docstrings_example(stax):
    example = doctest.DocTestFinder().find(NeuralTangentsKernel, globs={})[0]
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
