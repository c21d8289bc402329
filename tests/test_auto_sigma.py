import numpy as np
import pytest
from helpers import plain_loop
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct

from sknbandit import (
    CNNUCB,
    NNUCB,
    NTK,
    NTKUCB,
    ArmBandit,
    KernelUCB,
    LinUCB,
    make_log,
    simulate,
)
from sknbandit.environments import FunctionEnv, GPEnv


@pytest.mark.parametrize(
    "policy",
    [
        NTKUCB(),
        NTKUCB(budget=100),
        LinUCB(),
        NNUCB(width=16, max_iter=0),
        CNNUCB(width=16, max_iter=0),
    ],
)
@pytest.mark.parametrize("noise", [0.2, 1.0, 5.0])
def test_finds_the_noise(rng, policy, noise):
    X = rng.standard_normal((800, 2))
    y = X.sum(axis=1) / 2 + noise * rng.standard_normal(800)
    assert clone(policy).fit(X, y).sigma_ * y.std() == pytest.approx(noise, rel=0.2)


@pytest.mark.parametrize("unit", [1, 1000])
def test_finds_it_in_the_rewards_unit_without_normalize_y(unit):
    rounds = GPEnv(NTK(), n_features=3, n_arms=1, noise=0.3).sample(512, random_state=0)
    policy = NTKUCB(normalize_y=False).fit(
        rounds.contexts[:, 0], unit * rounds.rewards[:, 0]
    )
    assert policy.sigma_ == pytest.approx(0.3 * unit, rel=0.2)


@pytest.mark.parametrize(
    ("policy", "kernel"), [(NTKUCB(), NTK()), (LinUCB(), DotProduct(1))]
)
@pytest.mark.parametrize("noise", [0.02, 3])
def test_is_the_gp_of_its_estimates(rng, policy, kernel, noise):
    X = rng.standard_normal((70, 3))
    y = X[:, 0] + noise * rng.standard_normal(70)
    policy = clone(policy).fit(X[:50], y[:50])
    if hasattr(policy, "kernel_"):
        kernel = policy.kernel_
    else:
        kernel = policy.__getstate__()["_model"]["noise"]["amplitude"] ** 2 * kernel
    gp = GaussianProcessRegressor(
        kernel, alpha=policy.sigma_**2, optimizer=None, normalize_y=True
    )
    assert policy.sigma_ != 0.5
    assert_allclose(
        policy.predict(X, True), gp.fit(X[:50], y[:50]).predict(X, True), atol=1e-8
    )


@pytest.mark.slow
@given(cuts=st.sets(st.integers(1, 199), min_size=1))
def test_depends_on_the_sequence_alone(cuts):
    rng = np.random.default_rng(0)
    X, arms = rng.standard_normal((200, 3)), rng.integers(2, size=200)
    log, bandit = (
        make_log(arms, X[:, 0] + rng.random(200)),
        ArmBandit(NTKUCB(), arms=[0, 1]),
    )
    for i in np.split(np.arange(200), sorted(cuts)):
        bandit.partial_fit(X[i], log[i])
    whole = clone(bandit).fit(X, log)
    assert bandit.sigma_ == pytest.approx(whole.sigma_, rel=1e-9)
    assert_allclose(
        bandit.predict_rewards(X, True), whole.predict_rewards(X, True), atol=1e-8
    )


def test_is_steady_on_few_rows_constant_rewards_and_rare_clicks(rng):
    X = rng.standard_normal((2000, 5))
    assert (
        NTKUCB().fit(X[:3], [0, 1, 5]).sigma_
        == NTKUCB().fit(X, np.ones(2000)).sigma_
        == 0.5
    )
    policy, clicks = NTKUCB(), rng.random(2000) < 0.02
    for i in np.split(np.arange(2000), 40):
        assert 0.4 < policy.partial_fit(X[i], clicks[i]).sigma_ < 1.5


def test_the_unit_of_the_rewards_changes_no_choice():
    rounds = FunctionEnv(np.abs, n_features=3, arms=range(3)).sample(
        300, random_state=0
    )
    scaled = type(rounds)(
        rounds.contexts, None, 1000 * rounds.rewards + 50, arms=rounds.arms
    )
    assert_array_equal(
        *(
            plain_loop(ArmBandit(NTKUCB(), arms=range(3), random_state=0), r)
            for r in (rounds, scaled)
        )
    )


@pytest.mark.slow
def test_learns_that_4_percent_is_better_than_2():
    env = FunctionEnv(
        lambda X: np.tile([0.02, 0.04], (len(X), 1)),
        n_features=3,
        arms=[0, 1],
        noise="bernoulli",
    )
    late = [
        simulate(NTKUCB(budget=100), env, 6000, random_state=s).actions[3000:]
        for s in range(4)
    ]
    assert np.mean(late) > 0.7


def test_with_decay_it_forgets_too(rng):
    X = rng.standard_normal((1000, 3))
    y = X[:, 0] + 10 * (np.arange(1000) < 300) + 0.2 * rng.standard_normal(1000)
    assert LinUCB(decay=0.98).fit(X, y).sigma_ == pytest.approx(0.2, rel=0.3)


def test_epsilon_recovers_an_arm_whose_first_reward_was_unlucky():
    bandit = ArmBandit(NTKUCB(epsilon=0.02), arms=["steady", "jackpot"], random_state=0)
    bandit.fit([[0.0]] * 50, make_log(["jackpot"] + ["steady"] * 49, [0] + [1] * 49))
    rng = np.random.default_rng(0)
    for _ in range(60):
        actions = bandit.select([[0.0]] * 50)
        rewards = np.where(actions == "steady", 1, 10 * (rng.random(50) < 0.3))
        bandit.partial_fit([[0.0]] * 50, make_log(actions, rewards))
    assert bandit.predict([[0.0]]) == ["jackpot"]


@pytest.mark.parametrize("normalize_y", [True, False])
@pytest.mark.parametrize("n_rows", [16, 96])
def test_a_linear_model_finds_what_its_kernel_finds(rng, n_rows, normalize_y):
    X, weights = rng.standard_normal((n_rows, 20)), rng.uniform(0.5, 3, n_rows)
    log = make_log(np.arange(n_rows) % 2, 3 + 4 * X[:, 0] + rng.standard_normal(n_rows))
    linear, kernel = (
        ArmBandit(policy.set_params(normalize_y=normalize_y)).fit(X, log, weights)
        for policy in (LinUCB(), KernelUCB(DotProduct(1)))
    )
    assert linear.sigma_ == pytest.approx(kernel.sigma_, rel=1e-6)


@pytest.mark.parametrize("decay", [1, 0.99])
@pytest.mark.parametrize("normalize_y", [True, False])
def test_a_linear_model_finds_it_beside_a_huge_column(rng, decay, normalize_y):
    X = rng.standard_normal((2000, 5))
    y = X[:, 0] + X[:, 1] + 0.3 * rng.standard_normal(2000)
    policy = LinUCB(decay=decay, normalize_y=normalize_y).fit(X * [1, 1e8, 1, 1, 1], y)
    unit = y.std() if normalize_y else 1
    assert policy.sigma_ * unit == pytest.approx(0.3, rel=0.2)


@pytest.mark.parametrize("kind", [NTKUCB, LinUCB])
@pytest.mark.parametrize(
    "weights", [0.98 ** np.arange(511)[::-1], np.where(np.arange(511) < 384, 1, 1e4)]
)
def test_steeply_growing_weights_keep_the_noise(rng, kind, weights):
    X = rng.standard_normal((511, 5))
    y = X[:, 0] + 10 * rng.standard_normal(511) / np.sqrt(weights)
    policy, stepwise = kind().fit(X, y, weights), kind()
    spread = np.sqrt(np.cov(y, aweights=weights, ddof=0))
    assert policy.sigma_ * spread == pytest.approx(10, rel=0.35)
    for i in np.array_split(np.arange(511), 300):
        stepwise.partial_fit(X[i], y[i], weights[i])
    assert stepwise.sigma_ == pytest.approx(policy.sigma_)
