"""What AutoPolicy learns, from data of the kinds that it is deployed on."""

import pickle

import numpy as np
import pytest
from helpers import plain_loop
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from sknbandit import (
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    Policy,
    load,
    make_log,
    save,
    simulate,
)
from sknbandit.environments import Rounds
from sknbandit.models.auto import _refit
from sknbandit.rules import Belief, SoftUCB


def world(n=1000, seed=0):
    """Return contexts, and three arms' means and rewards, which are near 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    means = 1 + 0.3 * np.c_[X[:, 0], -X[:, 0], np.abs(X[:, 1]) - 0.5]
    return X, means, means + 0.3 * rng.normal(size=(n, 1))


class Given:
    def __init__(self, X, means, rewards):
        self.rounds = Rounds(X, means, rewards, arms=np.arange(means.shape[1]))

    def sample(self, n_rounds, random_state):
        return self.rounds


def regret(X, means, rewards, batch_size=10):
    """Return it as a share of random choice's."""
    bandit = ArmBandit(AutoPolicy(), arms=range(means.shape[1]), random_state=0)
    run = simulate(bandit, Given(X, means, rewards), len(X), batch_size=batch_size)
    best, chosen = means.max(axis=1), means[np.arange(len(X)), run.actions]
    return (best - chosen).sum() / (best - means.mean(axis=1)).sum()


def uniform_log(rewards, seed=1, **stamps):
    arms = np.random.default_rng(seed).integers(rewards.shape[1], size=len(rewards))
    return make_log(arms, rewards[np.arange(len(arms)), arms], **stamps)


@pytest.fixture(scope="module")
def clean():
    found = np.mean([regret(*world(seed=seed)) for seed in range(3)])
    assert found < 0.15
    return found


def spoiled(fault, seed):
    (X, means, rewards), t = world(seed=seed), np.arange(1000)
    if fault == "outlier":
        rewards[100] = 1000
    elif fault == "drift":
        rewards += t[:, None] / 200
    else:
        gaps = np.where(t % 20, np.nan, np.sin(t))
        X = np.c_[X, 1.7e9 + 60 * t if fault == "time" else gaps]
    return X, means, rewards


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["outlier", "drift", "time", "gaps"])
def test_spoiled_data_at_most_double_the_regret(fault, clean):
    assert np.mean([regret(*spoiled(fault, seed)) for seed in range(3)]) < 2 * clean


def test_units_do_not_matter():
    X, _, rewards = world(400)
    moved = X * [1e-4, 1, -30, 1e6] + [0, 500, 0, 1e9]
    plain = ArmBandit(AutoPolicy()).fit(X, uniform_log(rewards))
    other = ArmBandit(AutoPolicy()).fit(moved, uniform_log(1000 * rewards - 70))
    expected = 1000 * plain.predict_rewards(X) - 70
    assert_allclose(other.predict_rewards(moved), expected, atol=5)
    assert_allclose(other.length_scale_ / plain.length_scale_, [1e-4, 1, 30, 1e6], 0.05)


@pytest.mark.parametrize("seed", range(3))
def test_it_does_not_chase_noise(seed):
    rng = np.random.default_rng(seed)
    X, clicks = rng.normal(size=(4000, 20)), rng.random(2000) < 0.03
    predicted = AutoPolicy().fit(X[:2000], clicks).predict(X)
    assert 0.015 < predicted.min() <= predicted.max() < 0.06


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_it_is_not_stuck_on_the_worse_of_two_close_arms(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(30_000, 1))
    means = np.where(X == [0, 1], 0.04, 0.03)
    assert regret(X, means, 1.0 * (rng.random(X.shape) < means), 200) < 0.8


@pytest.mark.slow
def test_an_arm_that_is_mostly_right_does_not_shut_out_the_others():
    X = np.random.default_rng(0).normal(size=(1500, 8))
    right = 1.0 * (np.digitize(X[:, 0], [-1.3, 1.3])[:, None] == np.arange(3))
    always = (1 - right[:, 1].mean()) / (2 / 3)  # the regret of that arm alone
    assert regret(X, right, right) < always / 2


def test_the_attributes_tell_what_matters():
    X, _, rewards = world()
    personal = ArmBandit(AutoPolicy()).fit(
        np.c_[X, np.ones(1000)], uniform_log(rewards)
    )
    alike = ArmBandit(AutoPolicy()).fit(X, uniform_log(rewards[:, :1] + [0, 0.1, 0.2]))
    own = [
        b.variances_["own linear"] + b.variances_["own ntk"] for b in (personal, alike)
    ]
    assert own[0] > 0.2 > 0.02 > own[1]
    assert alike.variances_["common linear"] > 10 * own[1]
    assert personal.length_scale_[:2].max() < personal.length_scale_[2:].min()
    assert personal.length_scale_[4] == np.inf
    assert set(AutoPolicy().fit(X, X[:, 0]).variances_) == {
        "own linear",
        "own ntk",
        "drift",
    }
    assert not hasattr(ArmBandit(NTKUCB()).fit(X[:9], uniform_log(X[:9])), "variances_")


def test_a_new_arm_starts_from_what_its_features_have_taught():
    rng = np.random.default_rng(0)
    X, features = rng.normal(size=(600, 2)), rng.normal(size=(30, 2)) * [1, 100]
    log = uniform_log(X[:, :1] * features[:, 0] + 0.3 * rng.normal(size=(600, 1)))
    bandit = ArmBandit(AutoPolicy(), arms=range(30), arm_features=features).fit(X, log)
    found = bandit.add_arm(30, [1.0, 0.0]).predict_rewards([[-1, 0], [1, 0]])[:, 30]
    assert_allclose(found, [-1, 1], atol=0.15)
    assert max(bandit.variances_, key=bandit.variances_.get) == "features linear"


def categories(rng, n, n_kinds):
    """The second arm is the better one only in the last of four categories."""
    kinds = rng.integers(n_kinds, size=n)
    means = np.where(kinds[:, None] == 3, [0, 2], [1, 0])
    return np.eye(4)[kinds], means + 0.3 * rng.normal(size=(n, 1))


def test_a_category_that_comes_late_is_explored_afresh():
    rng = np.random.default_rng(0)
    X, rewards = categories(rng, 2000, 3)
    bandit = ArmBandit(AutoPolicy(), random_state=0).fit(X, uniform_log(rewards))
    for batch in range(20):  # across several refits
        X, rewards = categories(rng, 100, 4)
        arms, proba = bandit.select(X), bandit.select_proba(X)
        bandit.partial_fit(X, make_log(arms, rewards[np.arange(100), arms]))
        assert batch < 3 or np.mean(proba[range(100), X[:, 3].astype(int)]) > 0.95


def test_a_category_that_has_left_the_kept_rows_is_remembered():
    rng = np.random.default_rng(0)
    parts = categories(rng, 500, 4), categories(rng, 4000, 3)
    X, rewards = map(np.vstack, zip(*parts, strict=True))
    bandit = ArmBandit(AutoPolicy(budget=100)).fit(X, uniform_log(rewards))
    assert_allclose(bandit.predict_rewards(np.eye(4)[2:]), [[1, 0], [0, 2]], atol=0.15)


def test_a_large_reward_with_a_large_weight_is_no_outlier():
    rewards = np.random.default_rng(0).normal(1, 0.1, 200)
    rewards[0], weights = 200, np.r_[100, np.ones(199)]
    policy = AutoPolicy().fit(np.ones((200, 1)), rewards, weights)
    expected = np.average(rewards, weights=weights)
    assert policy.predict([[1]])[0] == pytest.approx(expected, rel=0.03)


def test_a_gap_can_carry_the_signal():
    X = world(300)[0]
    X[::3, 0] = np.nan
    policy = AutoPolicy().fit(X, np.isnan(X[:, 0]) + 0.1 * X[:, 1])
    assert_allclose(policy.predict([[np.nan, 0, 0, 0], [0] * 4]), [1, 0], atol=0.1)


@pytest.mark.parametrize("params", [{}, {"budget": 8}, {"decay": 0.95}], ids=str)
def test_simulate_is_the_plain_loop(params):
    env = Given(*world(150))
    fast, slow = (
        ArmBandit(AutoPolicy(**params), arms=range(3), random_state=0) for _ in range(2)
    )
    actions = plain_loop(slow, env.rounds, batch_size=3)
    assert_array_equal(simulate(fast, env, 150, batch_size=3).actions, actions)


@pytest.mark.slow
def test_rows_beyond_the_budget_count_and_take_no_room(monkeypatch):
    monkeypatch.setattr(_refit, "MIN_RESIDUAL", 0.0)  # or the size has two levels
    X, means, rewards = world(8000)
    log, bandit, sizes = uniform_log(rewards), ArmBandit(AutoPolicy(budget=50)), []
    for i in np.split(np.arange(8000), 8):
        sizes.append(len(pickle.dumps(bandit.partial_fit(X[i], log[i]))))
    assert max(sizes[4:]) < 1.05 * max(sizes[:4])
    latest = ArmBandit(AutoPolicy()).fit(X[-750:], log[-750:])  # all that it keeps
    errors = [np.std(b.predict_rewards(X) - means) for b in (bandit, latest)]
    assert errors[0] < 0.8 * errors[1]


def test_decay_follows_a_change_of_the_best_arm():
    X, means, rewards = world()
    means[700:], rewards[700:] = means[700:, ::-1], rewards[700:, ::-1]
    log = uniform_log(rewards, times=np.arange(1000))
    errors = [
        np.std(bandit.fit(X, log).predict_rewards(X[700:]) - means[700:])
        for bandit in (ArmBandit(AutoPolicy(decay=0.99)), ArmBandit(AutoPolicy()))
    ]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["resent", "weighted"])
def test_repeats_and_heavy_weights_are_not_taken_for_certainty(change):
    i = np.arange(600).repeat(1 + (np.arange(600) % 10 == 0) * (change == "resent"))
    weights, errors = np.full(len(i), 100 if change == "weighted" else 1), 0
    for seed in range(6):
        X, means, rewards = world(600, seed)
        plain = AutoPolicy().fit(X, rewards[:, 2])
        other = AutoPolicy().fit(X[i], rewards[i, 2], sample_weight=weights)
        # A mean of 100 has a tenth of the noise of one reward.
        noise = other.sigma_ / np.sqrt(weights[0])
        assert noise == pytest.approx(plain.sigma_, rel=0.1)
        errors += np.std([p.predict(X) - means[:, 2] for p in (plain, other)], axis=1)
    assert errors[1] < 1.2 * errors[0]


def test_counts_may_be_given_as_weights():
    log = make_log(["a", "a", "b", "b"], [1, 0, 1, 0])
    bandit = ArmBandit(AutoPolicy()).fit(
        None, log, sample_weight=[400, 9600, 300, 9700]
    )
    mean, std = bandit.predict_rewards(None, return_std=True)
    assert_allclose(mean, [[0.04, 0.03]], atol=0.001)
    assert std.max() < 0.004


def test_the_likelihood_follows_the_rewards():
    X = world(200)[0]
    clicks, far = 1.0 * (X[:, 0] > 0), [[-9, 0, 0, 0], [9, 0, 0, 0]]
    policy = AutoPolicy().fit(X, clicks)
    assert_allclose(policy.predict(far), [0, 1], atol=0.05)
    assert policy.partial_fit(X, 5 * clicks).predict(far)[1] > 2
    strict = AutoPolicy(likelihood="bernoulli").fit(X, clicks)
    with pytest.raises(ValueError, match="must be 0 or 1; got 5"):
        strict.partial_fit(X, 5 * clicks)


def test_it_tries_the_other_arms_alike_until_the_rewards_vary():
    X = world(50)[0]
    bandit = ArmBandit(AutoPolicy(), arms=range(4)).fit(X, make_log([0] * 50, [0] * 50))
    proba = bandit.select_proba(X)
    assert_allclose(proba[:, 1:], proba[:, [1, 1, 1]])
    assert (proba[:, 0] < proba[:, 1]).all()


@pytest.mark.slow
def test_a_large_model_opens_as_it_was(tmp_path):
    X = world(600)[0]
    policy = AutoPolicy().fit(X[:500], np.sin(3 * X[:500, 0]) * X[:500, 1])
    save(policy, tmp_path / "model")
    twins = policy, load(tmp_path / "model")
    found = [p.partial_fit(X[500:510], np.zeros(10)).predict(X, True) for p in twins]
    assert_allclose(*found, atol=1e-6)


@pytest.mark.slow
def test_a_search_finds_that_too_much_exploration_costs():
    X, _, rewards = world(200)
    grid = {"beta": [1.0, 1e4], "sigma": ["auto", 0.7]}
    search = GridSearchCV(AutoPolicy(random_state=0), grid, cv=2).fit(X, rewards[:, 0])
    assert search.best_params_["beta"] == 1.0


def test_soft_ucb_follows_its_formula():
    mean, std = np.array([[1.0, 0.9, 5.0]]), np.array([[0.3, 0.1, 1.0]])
    belief = Belief(mean, std, np.array([[True, True, False]]))
    odds = np.exp((1.1 - 1.6) / (2 * np.sqrt((0.3**2 + 0.1**2) / 2)))
    found = SoftUCB(4.0, temperature=2.0).probabilities(belief)
    assert_allclose(found, np.array([[1, odds, 0]]) / (1 + odds))
    certain = Policy(NTKUCB(), rule=SoftUCB(temperature=1e-9)).fit([[0], [1]], [0, 1])
    assert_array_equal(certain.select_proba([[0], [1]]), [0, 1])
