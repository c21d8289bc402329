import itertools
import tracemalloc

import numpy as np
import pytest
from helpers import reference_ntk
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor

from sknbandit import CNNUCB, CNTK, CNTKUCB, NTK, ArmBandit, make_log

SHAPES = [
    (None, None),
    (None, 3),
    ((3, 4), None),
    ((3, 4), 2),
    ((4, 5, 2), 3),
    ((6, 1, 3), None),
    ((150,), None),  # from here on, by FFT
    ((12, 11, 2), None),
    ((14, 15), 7),
]


def shifted(X, image_shape, pool_size):
    """Every shift of the rows that is pooled."""
    shape = image_shape or X.shape[1:]
    images, axes = X.reshape(-1, *shape), (1, 2)[: len(shape)]
    steps = [range(min(pool_size or size, size)) for size in shape[:2]]
    return [
        np.roll(images, s, axes).reshape(X.shape) for s in itertools.product(*steps)
    ]


@pytest.mark.parametrize("depth", [1, 7])
@pytest.mark.parametrize(("image_shape", "pool_size"), SHAPES)
def test_is_the_mean_over_pairs_of_shifts(rng, depth, image_shape, pool_size):
    X = rng.standard_normal((5, np.prod(image_shape or 7)))
    copies = np.concatenate(shifted(X, image_shape, pool_size))
    expected = reference_ntk(copies, copies, depth, 0.5)
    expected = expected.reshape(-1, 5, len(copies) // 5, 5).mean(axis=(0, 2))
    kernel = CNTK(depth, bias=0.5, image_shape=image_shape, pool_size=pool_size)
    scales = np.sqrt(np.diag(expected))
    # Between equal rows, the reference's arccos has lost half its digits.
    assert_allclose(kernel(X), expected / np.outer(scales, scales), rtol=1e-6)
    kernel.set_params(normalize=False)
    assert_allclose(kernel(X[:2], X[2:]), expected[:2, 2:], rtol=1e-11)
    assert_allclose(kernel(X, X.copy()), kernel(X), rtol=1e-11)
    assert_allclose(kernel.diag(X), np.diag(expected), rtol=1e-6)


@pytest.mark.parametrize("shape", [(3, 4, 2), (12, 11, 2)])
def test_nearly_equal_shifts_keep_their_digits(rng, shape):
    x = rng.standard_normal(shape).ravel()
    copies = np.concatenate(shifted(x[None], shape, None))
    near = copies[5:6] + 1e-7 * rng.standard_normal(x.size)
    K = CNTK(image_shape=shape, normalize=False)(x[None], near)
    assert_allclose(K, NTK(1, normalize=False)(copies, near).mean(), rtol=1e-12)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(("image_shape", "pool_size"), SHAPES[2:7])
def test_gradient_matches_finite_differences(rng, image_shape, pool_size, normalize):
    X = rng.standard_normal((6, np.prod(image_shape)))
    X[3], X[4], X[5] = X[0], -X[1], 0
    kernel = CNTK(
        2, bias=2, image_shape=image_shape, pool_size=pool_size, normalize=normalize
    )
    up, down = (kernel.clone_with_theta(kernel.theta + s)(X) for s in (1e-4, -1e-4))
    gradient = kernel(X, eval_gradient=True)[1]
    assert_allclose(gradient[..., 0], (up - down) / 2e-4, atol=1e-6)


def test_large_inputs_are_tiled(rng, two_threads):
    X, kernel = rng.standard_normal((1100, 3)), CNTK(normalize=False)
    expected = np.mean(
        [NTK(1, normalize=False)(X, Y) for Y in shifted(X, None, None)], 0
    )
    assert_allclose(kernel(X), expected, atol=1e-10)
    assert_allclose(kernel(X, X[:1050]), expected[:, :1050], atol=1e-10)
    assert_allclose(kernel.diag(X), np.diag(expected))


@pytest.mark.parametrize("pool_size", [None, 3])
def test_memory_does_not_follow_the_input(rng, pool_size):
    X, kernel = (
        rng.random((600, 128 * 128)),
        CNTK(image_shape=(128, 128), pool_size=pool_size),
    )
    kernel(X[:1])
    tracemalloc.start()
    kernel(X, X[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * X.nbytes


def test_a_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"image_shape=\(2, 2\) has 4 values"):
        CNTK(image_shape=(2, 2))(np.ones((1, 5)))


@pytest.mark.parametrize("kind", [CNTKUCB, CNNUCB])
def test_shift_invariant_and_yet_tells_arms_apart(rng, kind):
    X, arms = rng.standard_normal((40, 12)), np.arange(40) % 2
    bandit = ArmBandit(kind(image_shape=(2, 3, 2)), random_state=0)
    rewards = bandit.fit(X, make_log(arms, arms)).predict_rewards(X, return_std=True)
    for moved in shifted(X, (2, 3, 2), None):
        assert_allclose(
            bandit.predict_rewards(moved, return_std=True), rewards, atol=1e-7
        )
    assert (rewards[0][:, 1] > rewards[0][:, 0] + 0.5).all()


def test_arms_are_separate_channels(rng):
    X, y, arms = rng.standard_normal((30, 5)), rng.random(30), rng.integers(3, size=30)
    Z = np.zeros((30, 5, 3))
    Z[np.arange(30), :, arms] = X
    gp = GaussianProcessRegressor(
        CNTK(bias=0, image_shape=(5, 1, 3), pool_size=2), alpha=0.09, normalize_y=True
    ).fit(Z.reshape(30, -1), y)
    bandit = ArmBandit(CNTKUCB(bias=0, pool_size=2, sigma=0.3)).fit(
        X, make_log(arms, y)
    )
    ours = np.array(bandit.predict_rewards(X, return_std=True))[:, np.arange(30), arms]
    assert_allclose(ours, gp.predict(Z.reshape(30, -1), return_std=True), atol=1e-9)
