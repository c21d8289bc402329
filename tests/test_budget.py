import numpy as np
import pytest
from helpers import plain_loop, state_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, DotProduct, WhiteKernel

from sknbandit import (
    NNUCB,
    NTK,
    NTKUCB,
    ArmBandit,
    KernelUCB,
    LinUCB,
    make_log,
    simulate,
)
from sknbandit.environments import ClassificationEnv, FunctionEnv


def test_exact_up_to_the_budget(data):
    bounded, exact = (NTKUCB(budget=b).fit(*data) for b in (60, None))
    assert_allclose(bounded.predict(data[0], True), exact.predict(data[0], True))


@pytest.mark.parametrize("kernel", [NTK(), RBF() + WhiteKernel(0.1)])
def test_nothing_is_lost_if_the_rows_come_from_a_pool_within_the_budget(rng, kernel):
    pool = rng.standard_normal((9, 3))
    X, arms = pool[rng.integers(9, size=400)], rng.integers(2, size=400)
    log, weights = make_log(arms, X[:, 0] + rng.standard_normal(400)), rng.random(400)
    bounded, exact = (
        ArmBandit(KernelUCB(kernel, sigma=0.5, budget=b)).fit(X, log, weights)
        for b in (12, None)
    )
    test = rng.standard_normal((20, 3))
    assert_allclose(
        bounded.predict_rewards(test, True),
        exact.predict_rewards(test, True),
        atol=1e-5,
    )
    assert bounded.information_gain_ == pytest.approx(exact.information_gain_, rel=0.1)


def test_one_condensation_is_the_textbook_sparse_gp(data):
    X, y = data[0][:51], data[1][:51]
    policy = KernelUCB(RBF(2), sigma=0.3, normalize_y=False, budget=40).fit(X, y)
    U = policy.__getstate__()["_model"]["summaries"]["vectors"]["values"].reshape(-1, 4)
    k, test = RBF(2), data[0][51:]
    assert len(U) == 40
    # Quiñonero-Candela and Rasmussen (2005), Equation 20.
    S, K = np.linalg.inv(k(U, X) @ k(X, U) / 0.09 + k(U)), k(test, U)
    variance = 1 - np.diag(K @ (np.linalg.inv(k(U)) - S) @ K.T)
    expected = K @ S @ k(U, X) @ y / 0.09, np.sqrt(variance)
    assert_allclose(policy.predict(test, return_std=True), expected, atol=1e-6)


def test_keeps_learning_admits_new_regions_and_stays_unsure_elsewhere(rng):
    policy = KernelUCB(RBF(1), sigma=0.3, normalize_y=False, budget=20)
    test, errors = np.linspace(-3, 3, 50)[:, None], []
    for n in (50, 5000):
        X = rng.uniform(-3, 3, (n, 1))
        policy.partial_fit(X, np.sin(X[:, 0]) + 0.3 * rng.standard_normal(n))
        errors.append(np.abs(policy.predict(test) - np.sin(test[:, 0])).mean())
    assert errors[1] < errors[0] / 4
    assert policy.predict([[20]], return_std=True)[1] == pytest.approx(1)
    policy.partial_fit(rng.uniform(19, 21, (100, 1)), np.full(100, 2))
    mean, std = policy.predict([[20], [1]], return_std=True)
    assert_allclose(mean, [2, np.sin(1)], atol=0.1)
    assert std.max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        NTKUCB(budget=16),
        NNUCB(width=16, budget=16, max_iter=0, random_state=0),
        NTKUCB(decay=0.9),
    ],
)
def test_the_state_stops_growing(rng, policy):
    policy, sizes = clone(policy), []
    for _ in range(4):
        policy.partial_fit(rng.standard_normal((1100, 3)), rng.random(1100))
        sizes.append(len(state_of(policy)))
    assert max(sizes[2:]) < 1.3 * sizes[1]


POLICIES = [
    NTKUCB(budget=8),
    NTKUCB(decay=0.98),
    NTKUCB(budget=8, decay=0.9),
    LinUCB(decay=0.98),
]


@pytest.mark.slow
@given(policy=st.sampled_from(POLICIES), cuts=st.sets(st.integers(1, 149), min_size=1))
def test_the_model_depends_on_the_sequence_alone(policy, cuts):
    rng = np.random.default_rng(0)
    X, log = (
        rng.standard_normal((150, 3)),
        make_log(rng.integers(3, size=150), rng.random(150)),
    )
    bandit = ArmBandit(policy, arms=range(3))
    for i in np.split(np.arange(150), sorted(cuts)):
        bandit.partial_fit(X[i], log[i])
    expected = clone(bandit).fit(X, log).predict_rewards(X, True)
    assert_allclose(bandit.predict_rewards(X, True), expected, atol=1e-7)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("delay", [0, 5])
def test_looking_ahead_stops_for_upkeep(policy, delay):
    env = FunctionEnv(np.abs, n_features=3, arms=range(3))
    bandit = ArmBandit(policy, arms=range(3), random_state=0)
    actions = simulate(bandit, env, 300, delay=delay, random_state=0).actions
    assert actions.tolist() == plain_loop(
        bandit, env.sample(300, random_state=0), 1, delay
    )


@pytest.mark.parametrize("kind", [NTKUCB, LinUCB])
def test_decay_is_a_geometric_weight(data, kind):
    X, y = data  # 60 rows are 15 periods at this rate
    weighted = kind(sigma=0.3).fit(X, y, 0.976 ** np.arange(60)[::-1])
    decayed = kind(sigma=0.3, decay=0.976).fit(X, y)
    assert_allclose(decayed.predict(X, True), weighted.predict(X, True), atol=1e-9)
    assert decayed.information_gain_ == pytest.approx(weighted.information_gain_)


@pytest.mark.parametrize("kind", [NTKUCB, LinUCB])
def test_decay_follows_a_change(rng, kind):
    X = rng.standard_normal((1000, 2))
    env = ClassificationEnv(X, (X[:, 0] > 0) ^ (np.arange(1000) >= 700), shuffle=False)
    keeps, forgets = (
        simulate(kind(decay=d), env, 1000, random_state=0).rewards[700:]
        for d in (1, 0.98)
    )
    assert 1 - forgets.mean() < (1 - keeps.mean()) / 2


@pytest.mark.slow
def test_an_arm_that_is_left_alone_returns_to_the_prior(rng):
    X = rng.standard_normal((1500, 2))
    policy = KernelUCB(RBF(), budget=4, decay=0.5, normalize_y=False)
    bandit = ArmBandit(policy).fit(X, make_log(np.arange(1500) >= 20, np.ones(1500)))
    mean, std = bandit.predict_rewards(X[:5], return_std=True)
    assert_allclose((mean[:, 0], std[:, 0]), [[0] * 5, [1] * 5])


@pytest.mark.parametrize("kind", [NTKUCB, NNUCB])
def test_a_job_that_cannot_fit_is_refused_at_once(kind):
    n, policy = 2_000_000, kind(budget=None)
    with pytest.raises(MemoryError, match=r"2,000,000 rows.*GB.*budget"):
        policy.fit(np.ones((n, 1)), np.ones(n))
    with pytest.raises(MemoryError, match="budget"):
        simulate(policy, FunctionEnv(np.ravel, n_features=1, n_arms=1), n)


@pytest.mark.parametrize("kernel", [2 * NTK(), NTK() + WhiteKernel(0.1)], ids=repr)
def test_an_arm_that_is_wholly_forgotten_stops_no_other(rng, kernel):
    X = rng.standard_normal((400, 3))
    log = make_log(np.arange(400) >= 5, X[:, 0])
    policy = KernelUCB(kernel, sigma=0.5, decay=0.9)
    bandit = ArmBandit(policy).fit(X, log)
    never = ArmBandit(policy, arms=[False, True]).fit(X[5:], log[5:])
    assert_allclose(bandit.predict_rewards(X), never.predict_rewards(X), atol=0.05)


@pytest.mark.slow
def test_the_information_gain_fades_past_the_budget_too(rng):
    X = rng.standard_normal((2000, 3))
    exact, bounded = (
        NTKUCB(sigma=1.0, decay=0.98, budget=b).fit(X, X[:, 0]) for b in (None, 20)
    )
    assert bounded.information_gain_ == pytest.approx(exact.information_gain_, rel=0.3)


def test_a_context_is_the_same_alone_and_in_a_batch(rng):
    X = rng.standard_normal((30, 5))[np.arange(90) % 30]
    y = X[:, 0] + rng.standard_normal(90)
    whole = NTKUCB(sigma=0.5, budget=None).fit(X, y)
    live = NTKUCB(sigma=0.5, budget=None).fit(X[:30], y[:30])
    for t in range(30, 90):
        live.partial_fit(X[[t]], y[[t]])
    assert len(state_of(live)) == pytest.approx(len(state_of(whole)), rel=0.02)


@pytest.mark.parametrize(("budget", "rate"), [(100, 0.8), (20, 0.95)])
def test_a_summary_may_start_from_rows_that_tell_nothing(rng, budget, rate, capfd):
    X, weights = rng.standard_normal((1100, 2)), rate ** np.arange(1100)[::-1]
    bounded, exact = (
        NTKUCB(sigma=0.2, budget=b).fit(X, X[:, 0], weights).predict(X[-5:])
        for b in (budget, None)
    )
    assert_allclose(bounded, exact, atol=0.15)
    assert capfd.readouterr() == ("", "")  # where LAPACK complains


def test_a_summary_may_start_from_rows_of_no_variance(rng):
    X = np.r_[np.zeros((40, 2)), rng.standard_normal((60, 2))]
    bounded, exact = (
        KernelUCB(DotProduct(0.0), sigma=0.5, budget=b).fit(X, X[:, 0]).predict(X, True)
        for b in (20, None)
    )
    assert_allclose(bounded, exact, atol=1e-4)
