import pickle

import numpy as np
import pytest
from helpers import plain_loop
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import (
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    SGDRegressor,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    NTKUCB,
    ArmBandit,
    KernelTS,
    LinUCB,
    Policy,
    SupNTKUCB,
    load,
    make_log,
    make_pipeline,
    save,
    simulate,
)
from sknbandit.environments import FunctionEnv
from sknbandit.rules import UCB, Belief, InverseGap, Softmax, Thompson

ENV = FunctionEnv(lambda X: np.abs(X), n_features=3, arms=list("abc"))


@pytest.mark.parametrize("rule", [UCB(), Thompson(), InverseGap(), Softmax()], ids=repr)
@given(
    mean=arrays(int, (3, 4), elements=st.integers(-9, 9)),
    std=arrays(int, (3, 4), elements=st.integers(0, 9)),
    available=arrays(bool, (3, 4)).filter(lambda mask: mask.any(axis=1).all()),
    unit=st.sampled_from([2.0**-40, 2.0**30]),
)
def test_a_distribution_on_the_available_in_any_unit(rule, mean, std, available, unit):
    proba = rule.probabilities(Belief(mean / 1, std / 1, available, t=9))
    assert proba.min() >= 0
    assert not proba[~available].any()
    assert_allclose(proba.sum(axis=1), 1)
    other = Belief(unit * (mean + 1024), unit * std, available, 9, unit, unit * 1024)
    assert_allclose(rule.probabilities(other), proba, atol=1e-9)


def test_inverse_gap_is_squarecb():
    belief = Belief(
        np.array([[0.9, 0.5, 0.1, 2]]), None, np.array([[1, 1, 1, 0]]) > 0, 12
    )
    others = 1 / (3 + 2 * 6 * np.array([0.4, 0.8]))
    assert_allclose(
        InverseGap(2).probabilities(belief), [[1 - others.sum(), *others, 0]]
    )


class Power(BaseEstimator):
    """It ignores the mask."""

    def __init__(self, power=2):
        self.power = power

    def probabilities(self, belief):
        weights = (1.0 + belief.mean.argsort().argsort()) ** self.power
        return weights / weights.sum(axis=1, keepdims=True)


def test_a_users_rule_gets_all_the_rest(tmp_path):
    bandit = ArmBandit(
        Policy(rule=Power(), epsilon=0.3), arms=list("abc"), random_state=0
    )
    result = simulate(bandit, ENV, 100, random_state=0)
    assert result.actions.tolist() == plain_loop(
        bandit, ENV.sample(100, random_state=0)
    )

    x = [[3.0, 0.0, 1.5]]  # a, then c, then b
    assert_allclose(bandit.select_proba(x)[0], 0.7 * np.array([9, 1, 4]) / 14 + 0.1)
    masked = bandit.select_proba(x, available=["b", "c"])[0]
    assert_allclose(
        masked, [0, 0.7 * 4 / 13 + 0.15, 0.7 * 9 / 13 + 0.15]
    )  # "a" is last
    slates, chances = bandit.select(x * 3000, top_k=2, return_proba=True)
    second = slates[slates[:, 0] == "a", 1]
    assert np.mean(second == "c") == pytest.approx(masked[2], abs=0.04)
    assert_allclose(chances[(slates == ["a", "c"]).all(axis=1), 1], masked[2])

    save(bandit, tmp_path / "model")
    assert_array_equal(
        load(tmp_path / "model", trusted=[Power], resume=True).select(x * 50),
        bandit.select(x * 50),
    )
    X = np.random.default_rng(0).standard_normal((200, 2))
    search = GridSearchCV(Policy(LinUCB(), rule=Power()), {"rule__power": [0, 9]}, cv=2)
    assert search.fit(X, X[:, 0]).best_params_ == {"rule__power": 9}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([0.5, 0.5], "shape"),
        ([[2, -1]], "at least 0"),
        ([[np.nan, 1]], "sum to 1"),
        ([[0, 1]], "belief.available"),
    ],
)
def test_a_rule_that_breaks_the_contract_is_named(answer, message):
    rule = type("Broken", (), {"probabilities": lambda self, belief: answer})()
    with pytest.raises(ValueError, match=f"Broken.probabilities.*{message}"):
        Policy(rule=rule).select(np.eye(2), available=[True, False])


@pytest.mark.parametrize("ours", [NTKUCB(beta=2), KernelTS(), LinUCB(epsilon=0.2)])
def test_around_our_policy_it_is_that_policy(ours):
    bare, wrapped = (simulate(p, ENV, 80, random_state=0) for p in (ours, Policy(ours)))
    assert_array_equal(wrapped.actions, bare.actions)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Policy(SupNTKUCB()), "Sup policy"),
        (Policy(make_pipeline(StandardScaler(), SupNTKUCB())), "Sup policy"),
        (Policy(Ridge), "estimator must be"),
        (Policy(rule=UCB), "rule must be"),
        (Policy(Ridge(), rule=UCB()), "has none"),
        (Policy(Ridge(alpha=-1)), "alpha"),
        (Policy(LogisticRegression()), "0 or 1"),
    ],
)
def test_what_does_not_go_together_is_named(policy, message):
    with pytest.raises((TypeError, ValueError), match=message):
        policy.fit(np.eye(3), [0, 1, 2]).select(np.eye(3))


def test_it_is_uniform_until_it_can_be_fitted_and_then_the_estimator(data):
    X, y = data
    policy = Policy(KNeighborsRegressor())
    assert_allclose(policy.partial_fit(X[:3], y[:3]).select_proba(X), 1 / 60)
    expected = KNeighborsRegressor().fit(X, y).predict(X)
    assert_allclose(policy.partial_fit(X[3:], y[3:]).predict(X), expected)
    assert_allclose(policy.partial_fit(X[:5], 0 * y[:5]).predict(X), expected)
    assert not np.allclose(policy.partial_fit(X[:1], y[:1]).predict(X), expected)


@pytest.mark.parametrize("estimator", [ExtraTreesRegressor(3), LogisticRegression()])
def test_an_arm_with_one_bad_reward_is_tried_again(estimator):
    bandit = ArmBandit(Policy(estimator), arms=["good", "poor"], random_state=0)
    bandit.fit(None, make_log(["good", "poor", "poor", "poor"], [0, 0, 1, 0]))
    for t in range(150):
        arm = bandit.select(None)
        bandit.partial_fit(None, make_log(arm, [(t % 10 > 0) == (arm[0] == "good")]))
    assert bandit.predict(None) == ["good"]


@pytest.mark.parametrize(
    "estimator", [ExtraTreesRegressor(3), HistGradientBoostingRegressor(max_iter=3)]
)
def test_trees_are_saved_and_take_nan(estimator, data, tmp_path):
    X, y = data
    X[::7, 0] = np.nan
    policy = Policy(estimator, random_state=0).fit(X, y)
    save(policy, tmp_path / "model")
    twins = load(tmp_path / "model"), pickle.loads(pickle.dumps(policy)), policy
    first, *others = (twin.partial_fit(X, y).select_proba(X) for twin in twins)
    assert_array_equal([first, first], others)


def test_an_estimator_that_cannot_be_fitted_says_so(data):
    X, rare = data[0], -1.0 * (np.arange(60) % 10 == 0)
    wrapped = TransformedTargetRegressor(PoissonRegressor())  # so only a fit can tell
    for method in ("fit", "partial_fit"):
        with pytest.raises(ValueError, match="out of the valid range"):
            getattr(Policy(wrapped), method)(X[:20], rare[:20])
    few = Policy(KNeighborsRegressor()).fit(X[:3], [0.0, 0.0, 3.0])
    assert_allclose(few.predict(X), 1.0)


def test_weights_that_the_estimator_cannot_take_are_never_kept(data):
    X, y = data
    policy = Policy(KNeighborsRegressor()).fit(X, y)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        policy.partial_fit(X[:1], y[:1], sample_weight=[2.0])
    policy.partial_fit(X, y)


def test_a_pipelines_scaler_does_not_stay_with_its_first_rows(data):
    X, y = data
    model = make_pipeline(StandardScaler(), SGDRegressor(random_state=0, tol=0.1))
    policy = Policy(model).partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:])
    assert_allclose(policy.predict(X), model.fit(X, y).predict(X))


def test_our_policy_in_a_pipeline_keeps_its_rule_epsilon_and_seed(data):
    X, y = data
    model = make_pipeline(
        StandardScaler(), KernelTS(beta=9, epsilon=0.3, random_state=0)
    )
    first, second = (Policy(model).fit(X, y) for _ in range(2))
    assert_allclose(first.select_proba(X), model.fit(X, y).select_proba(X))
    Z = X.reshape(20, 3, -1)
    assert_array_equal(first.select(Z), second.select(Z))


def test_a_rule_is_held_to_the_mask_in_a_nested_policy():
    class Even:
        def probabilities(self, belief):
            return np.full(belief.mean.shape, 1 / 3)

    policy = Policy(Policy(rule=Even()))
    proba = policy.select_proba(np.eye(3), available=[True, False, True])
    assert proba.tolist() == [0.5, 0, 0.5]
