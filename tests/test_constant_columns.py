"""A column that varies only by rounding error counts as an exact constant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknbandit import ArmBandit, AutoPolicy, NTKClassifier, NTKRegressor, make_log

N = 200
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(N, 2)), RNG.normal(size=(50, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.05 * RNG.normal(size=N)
Q = RNG.uniform(1, 100, N)
SINGLE = np.float32(7.31) * Q.astype(np.float32) / Q.astype(np.float32)
ROUNDED = {
    "float32": SINGLE,
    "float32, centred in float64": SINGLE.astype(float) - 7.31,
    "float64": 7.31 * Q / Q,
    "float64, centred": 7.31 * Q / Q - 7.31,
}


def regress(X, new):
    return NTKRegressor(random_state=0).fit(X, Y).predict(new)


def classify(X, new):
    return NTKClassifier(random_state=0).fit(X, Y > 0).predict_proba(new)


def bandit(X, new):
    arms = np.arange(N) % 2
    log = make_log(arms, Y * (2 * arms - 1), times=np.arange(N))
    return ArmBandit(AutoPolicy()).fit(X, log).predict_rewards(new)


@pytest.mark.parametrize("name", ROUNDED)
@pytest.mark.parametrize("predict", [regress, classify, bandit])
def test_rounding_error_is_no_feature(predict, name):
    column = ROUNDED[name]
    assert np.ptp(column) > 0
    new = np.c_[NEW, np.full(len(NEW), column[0] + 0.01)]
    expected = predict(np.c_[X, np.full(N, column[0])], new)
    assert_allclose(predict(np.c_[X, column], new), expected, atol=1e-6)


def test_a_table_that_is_all_float32():
    table, new = np.c_[X, SINGLE].astype(np.float32), np.c_[NEW, np.full(50, 7.32)]
    found = regress(table, new)
    table[:, 2] = 7.31
    assert_allclose(found, regress(table, new), atol=1e-6)


@pytest.mark.parametrize(
    "values",
    [(0, 1e-9), (0, 2.0**-19), (1, 1 + 1e-9), (1.7e9, 1.7e9 + 1), (1e6, 1e6 + 1)],
)
def test_a_small_real_difference_is_a_feature(values):
    flags = np.arange(N) // 2 % 2
    table = np.c_[X, np.take(values, flags)]
    found = NTKRegressor(random_state=0).fit(table, flags).predict(table[:20])
    assert_allclose(found, flags[:20], atol=0.1)
    arms = np.arange(N) % 2
    fitted = ArmBandit().fit(table, make_log(arms, 1.0 * (arms == flags)))
    assert_array_equal(fitted.predict(table[:20]), flags[:20])


def test_rounding_error_brings_no_refit():
    table, log = np.c_[X, SINGLE], make_log(np.arange(N) % 2, Y, times=np.arange(N))
    fitted = ArmBandit().fit(table[:180], log[:180])
    scales = fitted.length_scale_
    assert scales[2] == np.inf
    fitted.partial_fit(table[180:], log[180:])
    assert_array_equal(fitted.length_scale_, scales)
