"""An override is honoured, or refused."""

import copy

import numpy as np
import pytest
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
    off_policy_value,
    simulate,
)
from sknbandit.environments import FunctionEnv

CANDIDATES = FunctionEnv(lambda X: X[:, 0], n_features=3, n_arms=4)
ARMS = FunctionEnv(lambda X: X, n_features=3, arms=[0, 1, 2])


class ByColumn(LinUCB):
    def acquisition(self, X):
        return np.asarray(X)[:, 1]


class First(LinUCB):
    def select_proba(self, Z, **options):
        proba = super().select_proba(Z, **options)
        return 0 * proba + (np.arange(proba.shape[-1]) == 0)


class Last(LinUCB):
    def select(self, Z):
        return len(Z) - 1


class Logs(ArmBandit):
    def select(self, X, **options):
        return super().select(X, **options)


class Inverts(ArmBandit):
    def acquisition(self, X):
        return -np.asarray(X)


@pytest.mark.parametrize(
    "wrap", [lambda p: p, lambda p: make_pipeline("passthrough", p)]
)
def test_overrides_decide_every_way_of_choosing(wrap):
    Z = CANDIDATES.sample(30, random_state=0).contexts
    for policy, expected in [
        (ByColumn(), Z[..., 1].argmax(1)),
        (First(), 0),
        (Last(), 3),
    ]:
        assert_array_equal(
            simulate(wrap(policy), CANDIDATES, 30, random_state=0).actions, expected
        )
    assert_array_equal(wrap(ByColumn()).select(Z, top_k=4), np.argsort(-Z[..., 1]))
    assert_array_equal(wrap(ByColumn()).select_proba(Z).argmax(1), Z[..., 1].argmax(1))
    assert_array_equal(wrap(First()).select(Z, return_proba=True), [[0] * 30, [1] * 30])
    result = simulate(wrap(Inverts()), ARMS, 30, random_state=0)
    assert_array_equal(
        result.actions, ARMS.sample(30, random_state=0).contexts.argmin(1)
    )


def test_where_it_would_be_skipped_it_is_refused(rng):
    class Pipe(Pipeline):
        def acquisition(self, X):
            return X[:, 0]

    Z, log = rng.random((99, 2, 3)), make_log([0] * 99, rng.random(99), [0.5] * 99)
    for call in [
        lambda: simulate(First(), ARMS, 5),
        lambda: simulate(Last(), ARMS, 5),
        lambda: Policy(ByColumn()).select(Z),
        lambda: Pipe([("policy", LinUCB())]).select(Z),
        lambda: off_policy_value(Last(), Z, log),
    ]:
        with pytest.raises(TypeError, match=r"overrides.*Policy\(estimator, rule"):
            call()
    log["action"][::2] = 1
    same, plain = (k(arms=[0, 1]).fit(Z[:, 0], log) for k in (Logs, ArmBandit))
    assert same.score(Z[:, 0], log) == plain.score(Z[:, 0], log)


class PassesOn(KernelTS):
    def partial_fit(self, X, y, sample_weight=None):
        return super().partial_fit(X, y, sample_weight)


class Clips(KernelTS):
    def partial_fit(self, X, y):
        return super().partial_fit(X, np.minimum(y, 0.5))


def test_a_partial_fit_of_ones_own_in_an_arm_bandit(rng):
    plain, own = (
        simulate(k(), ARMS, 60, batch_size=7, random_state=0)
        for k in (KernelTS, PassesOn)
    )
    assert_array_equal(own.actions, plain.actions)
    X, actions, y = rng.random((40, 2)), rng.integers(3, size=40), rng.random(40)
    clipped = ArmBandit(KernelTS()).fit(X, make_log(actions, np.minimum(y, 0.5)))
    assert_allclose(
        ArmBandit(Clips()).fit(X, make_log(actions, y)).select_proba(X),
        clipped.select_proba(X),
    )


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


class Bounds(LinUCB):
    def acquisition(self, X):
        return super().acquisition(X)


def test_policy_keeps_the_rule_and_epsilon_of_a_subclass(data):
    X, y = data
    ours = Passes(beta=99, epsilon=0.3)
    wrapped = Policy(ours).fit(X, y)
    assert_allclose(wrapped.select_proba(X), ours.fit(X, y).select_proba(X))
    with pytest.raises(TypeError, match="overrides how it chooses"):
        Policy(make_pipeline(StandardScaler(), ByColumn())).fit(X, y)
    with pytest.raises(TypeError, match="overrides partial_fit"):
        Policy(make_pipeline(StandardScaler(), ours)).fit(X, y)


@pytest.mark.parametrize("policy", [Bounds(), Policy(Passes())], ids=repr)
def test_a_linear_subclass_still_crosses_the_arms_features(policy, data):
    X, arms = data[0], np.arange(60) % 2
    log = make_log(arms, X[:, 0] * (2 * arms - 1))
    plain, own = (
        ArmBandit(p, arm_features=[-1.0, 1.0], arms=[0, 1]).fit(X, log)
        for p in (LinUCB(), policy)
    )
    assert_allclose(own.predict_rewards(X), plain.predict_rewards(X))


class Doubles(LinUCB):
    def predict(self, X, return_std=False):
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
