import numpy as np
import pytest
from helpers import POLICIES, every_policy, small
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sknbandit import CNNUCB, CNTKUCB, NNUCB, NTKUCB, LinUCB

EXTREMES = st.sampled_from([0.0, 1.0, -1.0, 1 + 1e-12, 1e-150, -1e-150, 1e150, -1e150])


def assert_sound(policy, X):
    mean, std = policy.predict(X, return_std=True)
    assert np.isfinite([mean, std]).all()
    assert (std >= 0).all()
    assert policy.select_proba(X).sum() == pytest.approx(1)
    return mean


@pytest.mark.slow
@pytest.mark.parametrize("jiggle", [0, 1e-12, 1e-8, 1e-5])
@pytest.mark.parametrize(
    "policy",
    [
        NTKUCB(budget=None),
        NTKUCB(budget=100),
        NTKUCB(bias=0, budget=100, decay=0.999),
        CNTKUCB(budget=100),
        LinUCB(),
    ],
)
def test_thousands_of_nearly_equal_rows_with_almost_no_noise(rng, policy, jiggle):
    X = np.tile([[1.0, 2, 3], [-1, -2, -3]], (1000, 1)) + jiggle * rng.standard_normal(
        (2000, 3)
    )
    y = np.tile([1.0, -1], 1000)
    policy = small(type(policy), **policy.get_params() | {"sigma": 1e-6})
    for i in np.split(np.arange(2000), [1, 2, 3, 1000, 1999]):
        policy.partial_fit(X[i], y[i])
    np.testing.assert_allclose(assert_sound(policy, X[:50]), y[:50], atol=1e-4)


def test_a_network_on_equal_rows_with_almost_no_noise():
    policy = small(NNUCB, sigma=1e-6, max_iter=0).fit(
        np.ones((2000, 3)), np.arange(2000) % 2
    )
    assert_sound(policy, np.ones((2, 3)))


@pytest.mark.slow
@every_policy
@settings(max_examples=25)
@given(
    X=arrays(float, (12, 2), elements=EXTREMES),
    y=arrays(float, 12, elements=EXTREMES),
    params=st.fixed_dictionaries(
        {},
        optional={
            "sigma": st.just(1e-6),
            "bias": st.just(0),
            "budget": st.just(3),
            "decay": st.just(0.9),
            "normalize_y": st.just(False),
        },
    ),
)
def test_extreme_values_give_finite_results_or_a_named_error(kind, X, y, params):
    policy = small(
        kind, **{k: v for k, v in params.items() if k in kind().get_params()}
    )
    try:
        assert_sound(policy.partial_fit(X[:5], y[:5]).partial_fit(X[5:], y[5:]), X)
    except ValueError as error:
        if "scale the" not in str(error).lower():
            raise


@pytest.mark.parametrize("decay", [1.0, 0.9])
@pytest.mark.parametrize("feature", [1.0, 1e150])
@pytest.mark.parametrize("first", [1e-150, 1e150])
@pytest.mark.parametrize("then", [1e-150, 1e150])
def test_the_linear_noise_estimate_does_not_overflow(rng, decay, feature, first, then):
    X, policy = (
        rng.normal(size=(60, 2)) * [feature, 0],
        LinUCB(normalize_y=False, decay=decay),
    )
    for size in (first, then):
        assert_sound(policy.partial_fit(X, size * rng.random(60)), X)


@pytest.mark.parametrize(
    "kind", [k for k in POLICIES if "normalize_y" in k().get_params()]
)
def test_constant_rewards_are_predicted_exactly(kind, data):
    policy = small(kind).partial_fit(data[0], np.full(60, 0.1))
    np.testing.assert_allclose(assert_sound(policy, data[0]), 0.1, atol=1e-12)


@pytest.mark.parametrize("solver", ["adam", "sgd", "gd"])
@pytest.mark.parametrize("kind", [NNUCB, CNNUCB])
def test_a_network_learns_nothing_before_the_first_click(kind, solver, data):
    X, policy = data[0], small(kind, solver=solver)
    for rows in np.split(X, 3):
        policy.partial_fit(rows, np.zeros(len(rows)))
    np.testing.assert_allclose(policy.predict(X), 0, atol=1e-12)
    mean = policy.partial_fit(X[:1], [1.0]).predict(X)
    assert np.ptp(mean) > 1e-9
