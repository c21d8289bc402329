"""A subclass may learn and predict in its own way, but it chooses by a rule."""

import copy

import numpy as np
import pytest
from helpers import POLICIES
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    ArmBandit,
    KernelTS,
    KernelUCB,
    LinUCB,
    Pipeline,
    Policy,
    make_log,
    make_pipeline,
    simulate,
)
from sknbandit.environments import FunctionEnv
from sknbandit.rules import Belief, Thompson

CANDIDATES = FunctionEnv(lambda X: X[:, 0], n_features=3, n_arms=4)


@pytest.mark.parametrize("base", [*POLICIES, ArmBandit, Pipeline])
@pytest.mark.parametrize("method", ["select", "select_proba", "acquisition"])
def test_a_way_of_choosing_is_refused_where_it_is_defined(base, method):
    own = {method: lambda self, X: 0, "__module__": __name__}
    message = rf"Mine overrides {method}.*Policy\(estimator, rule"
    with pytest.raises(TypeError, match=message):
        type("Mine", (base,), own)
    with pytest.raises(TypeError, match=message):
        type("Mine", (type("Mixin", (), own), base), {"__module__": __name__})


class Clips(KernelTS):
    def partial_fit(self, X, y):
        return super().partial_fit(X, np.minimum(y, 0.5))


@pytest.mark.parametrize(
    "wrap", [lambda p: p, lambda p: make_pipeline("passthrough", p), Policy]
)
def test_a_simulation_calls_a_partial_fit_of_ones_own(wrap):
    Z = CANDIDATES.sample(50, random_state=1).contexts[:, 0]
    own, plain = (
        simulate(wrap(kind()), CANDIDATES, 60, random_state=0).policy.predict(Z).max()
        for kind in (Clips, KernelTS)
    )
    assert own < 0.65 < plain


def test_an_arm_bandit_calls_it_for_each_arm_and_keeps_the_rule(rng):
    X, actions, y = rng.random((40, 2)), rng.integers(3, size=40), rng.random(40)
    bandit = ArmBandit(Clips()).partial_fit(X, make_log(actions, y))
    for arm in range(3):
        alone = KernelTS().fit(X[actions == arm], np.minimum(y, 0.5)[actions == arm])
        assert_allclose(bandit.predict_rewards(X)[:, arm], alone.predict(X))
    mean, std = bandit.predict_rewards(X, return_std=True)
    belief = Belief(mean, std, np.ones(mean.shape, bool))
    assert_allclose(bandit.select_proba(X), Thompson().probabilities(belief), atol=1e-9)


@pytest.mark.parametrize(
    "wrap", [lambda p: p, lambda p: make_pipeline(StandardScaler(), p)]
)
def test_a_shallow_copy_learns_alone(wrap, data):
    X, y = data
    original = wrap(LinUCB()).fit(X, y)
    before = original.predict(X)
    assert not np.allclose(copy.copy(original).partial_fit(X, -y).predict(X), before)
    assert_array_equal(original.predict(X), before)


def test_white_noise_is_no_part_of_the_bonus():
    policy = KernelUCB(RBF() + WhiteKernel(), sigma=0.5, normalize_y=False)
    std = policy.fit([[0.0]] * 50, [1.0] * 50).predict([[0.0]], return_std=True)[1]
    assert std == pytest.approx((1 + 50 / 1.25) ** -0.5)


class Passes(LinUCB):
    def partial_fit(self, X, y, sample_weight=None):
        return super().partial_fit(X, y, sample_weight)


def test_policy_keeps_the_rule_and_epsilon_of_a_subclass(data):
    X, y = data
    ours = Passes(beta=99, epsilon=0.3)
    wrapped = Policy(ours).fit(X, y)
    assert_allclose(wrapped.select_proba(X), ours.fit(X, y).select_proba(X))


@pytest.mark.parametrize("policy", [Passes(), Policy(Passes())], ids=repr)
def test_a_linear_subclass_still_crosses_the_arms_features(policy, data):
    X, arms = data[0], np.arange(60) % 2
    log = make_log(arms, X[:, 0] * (2 * arms - 1))
    plain, own = (
        ArmBandit(p, arm_features=[-1.0, 1.0], arms=[0, 1]).fit(X, log)
        for p in (LinUCB(), policy)
    )
    assert_allclose(own.predict_rewards(X), plain.predict_rewards(X))


class Doubles(LinUCB):
    def predict(self, X):
        return 2 * super().predict(X)


def test_a_round_of_clones_does_not_depend_on_its_batch(rng):
    X, asked = rng.standard_normal((60, 3)), set()

    def beta(t, n_arms):
        asked.add(n_arms)
        return n_arms

    bandit = ArmBandit(Doubles(beta=beta)).fit(X, make_log(np.arange(60) % 4, X[:, 0]))
    asked.clear()
    assert_allclose(bandit.acquisition(X)[:1], bandit.acquisition(X[:1]))
    bandit.select(X, available=[0, 1])
    assert asked == {4}
