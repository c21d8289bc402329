"""AutoPolicy in the loops that users leave running."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from sknbandit import ArmBandit, AutoPolicy, make_log, off_policy_lift
from sknbandit.rules import BatchUCB, Belief


def day(bandit, rates, rng, n_rounds=1000):
    """Return the log of a batch of clicks, with no context."""
    actions, chances = bandit.select(None, n_rounds=n_rounds, return_proba=True)
    clicks = rng.random(n_rounds) < np.take(rates, actions)
    return make_log(actions, clicks, chances)


def shares(bandit, rates, rng, n_days, n_rounds=1000):
    """Play and learn, and return each day's probabilities."""
    found = []
    for _ in range(n_days):
        found.append(bandit.select_proba(None)[0])
        bandit.partial_fit(None, day(bandit, rates, rng, n_rounds))
    return np.array(found)


def started(n_arms, seed):
    return ArmBandit(arms=range(n_arms), random_state=seed), np.random.default_rng(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_an_arm_that_becomes_the_best_gets_most_rounds(seed):
    bandit, rng = started(2, seed)
    assert shares(bandit, [0.05, 0.1], rng, 20)[-5:, 1].mean() > 0.9
    assert shares(bandit, [0.2, 0.1], rng, 20)[:, 0].mean() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_better_arm_that_comes_late_gets_most_rounds(seed):
    (bandit, rng), rates = started(10, seed), [0.3] + [0.03] * 9 + [0.6]
    bandit.fit(None, day(bandit, rates, rng, 2000)).add_arm(10)
    assert shares(bandit, rates, rng, 50, 100)[:, 10].mean() > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_new_arm_gets_a_share_that_fits_its_chance(seed):
    (bandit, rng), rates = started(3, seed), [0.05, 0.055, 0.06, 0.055]
    shares(bandit, rates, rng, 5)
    bandit.add_arm(3)
    waiting = []
    for k in range(8):  # rewards are three days late
        share, chance = bandit.select_proba(None)[0, 3], bandit.best_proba(None)[0, 3]
        assert abs(share - chance) < 0.3
        assert k > 3 or 0.2 < share < 0.7
        waiting.append(day(bandit, rates, rng))
        if len(waiting) > 3:
            bandit.partial_fit(None, waiting.pop(0))


@pytest.mark.slow
def test_equal_arms_get_a_spread():
    days = [
        shares(b, [0.05] * 3, rng, 30) for b, rng in (started(3, k) for k in range(4))
    ]
    assert np.mean(np.max(days, axis=2) > 0.95) < 0.05
    assert np.mean(np.max(days, axis=2)) < 0.8


@pytest.mark.parametrize(("clicks", "n"), [([5, 7, 9], 20), ([30, 34, 38], 100)])
def test_close_totals_leave_every_arm_a_real_share(clicks, n):
    log = make_log([0, 1, 2], np.divide(clicks, n))
    bandit = ArmBandit().fit(None, log, sample_weight=[n] * 3)
    assert_allclose(bandit.best_proba(None)[0], [0.07, 0.25, 0.67], atol=0.06)
    assert bandit.select_proba(None).min() > 0.025
    assert (np.diff(bandit.select_proba(None)[0]) > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_its_own_log_proves_the_lift(seed):
    (bandit, rng), logs = started(3, seed), []
    for _ in range(14):
        logs.append(day(bandit, [0.04, 0.05, 0.08], rng))
        bandit.partial_fit(None, logs[-1])
    last, first = (ArmBandit(arms=[arm]) for arm in (2, 0))
    lift = off_policy_lift(last, None, np.concatenate(logs), baseline=first)
    assert 0 < lift.interval[0] < 0.04 < lift.interval[1] < 0.09


@pytest.mark.slow
def test_a_jackpot_arm_is_not_locked_out():
    found = []
    for seed in range(10):
        bandit, rng = started(2, seed)
        for _ in range(25):
            actions = bandit.select(None, n_rounds=400)
            rewards = np.where(actions, 1.0, 200.0 * (rng.random(400) < 0.01))
            bandit.partial_fit(None, make_log(actions, rewards))
        found.append(bandit.select_proba(None)[0, 0])
    assert np.sum(np.greater(found, 0.5)) >= 8


@given(
    arrays(float, (3, 5), elements=st.floats(-1e6, 1e6)),
    arrays(float, (3, 5), elements=st.floats(0, 1e3)),
    arrays(bool, (3, 5)),
    st.integers(1, 10**6),
    st.floats(1, 1e6),
)
def test_no_available_action_vanishes(mean, std, available, t, batch):
    available[:, 0] = True
    belief = Belief(mean, std, available, t, batch=batch)
    proba = BatchUCB().probabilities(belief)
    assert_allclose(proba.sum(axis=1), 1)
    assert (proba[~available] == 0).all()
    assert proba[available].min() > 2e-3 / t**0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_huge_sale_between_refits_keeps_the_predictions_within_the_rewards(seed):
    (bandit, rng), largest = started(3, seed), 1.0
    for _ in range(100):
        X = rng.normal(size=(1, 2))
        reward = (rng.random(1) < 0.3) * rng.lognormal(3, 2.5, 1)
        bandit.partial_fit(X, make_log(bandit.select(X), reward))
        largest = max(largest, reward[0])
        assert bandit.predict_rewards(X).max() < 3 * largest


@pytest.mark.parametrize("stamps", ["only at first", "one in milliseconds"])
def test_time_goes_on_whatever_the_stamps(stamps):
    bandit, rng = started(2, 0)
    for k in range(40):
        actions, times = (
            bandit.select(None, n_rounds=25),
            1.7e9 + 25 * k + np.arange(25),
        )
        times[0] *= 1000 if k == 3 else 1
        times = None if k and stamps == "only at first" else times
        rewards = rng.normal(np.where(actions, 0, 1 if k < 25 else -0.5), 0.5)
        bandit.partial_fit(None, make_log(actions, rewards, times=times))
    assert bandit.select_proba(None)[0, 1] > 0.7


def test_one_unlucky_reward_beside_a_steady_arm_proves_little():
    bandit = ArmBandit().fit(None, make_log([0] * 200 + [1], [0] * 200 + [-0.5]))
    assert bandit.predict_rewards(None, return_std=True)[1][0, 1] > 0.01
    assert bandit.best_proba(None)[0, 1] > 0.1


@pytest.mark.parametrize(("n", "weight"), [(8, 1), (300, 2)])
def test_a_typing_error_is_held_back_in_a_young_arm_and_with_weights(n, weight):
    arms = np.repeat([0, 1, 2], [300, 300, n])
    rewards = np.random.default_rng(0).normal(0.5 * (arms == 0))
    rewards[-1] = 1e6
    bandit = ArmBandit().fit(None, make_log(arms, rewards), np.full(len(arms), weight))
    mean, std = bandit.predict_rewards(None, return_std=True)
    assert_allclose(mean[0, :2], [0.5, 0], atol=0.15)
    assert std[0, :2].max() < 0.08


def test_the_size_of_a_sale_is_remembered_through_a_dry_spell():
    bandit = ArmBandit(AutoPolicy(budget=5), arms=[0])
    for sales in [[0.01] * 5 + [0] * 20] * 2 + [[0] * 25] * 12:
        bandit.partial_fit(None, make_log([0] * 25, sales))
    assert 0 < bandit.predict_rewards(None)[0, 0] < 1e-3


@pytest.mark.slow
def test_an_arm_with_rare_large_orders_gets_most_rounds():
    found = []
    for seed in range(7):
        bandit, rng = started(2, seed)
        for _ in range(28):
            is_b = bandit.select(None, n_rounds=1000) == 1
            sold = rng.random(1000) < np.where(is_b, 0.04, 0.05)
            is_large = is_b & (rng.random(1000) < 0.05)
            amounts = np.where(is_large, rng.normal(1000, 50, 1000), 20.0)
            bandit.partial_fit(None, make_log(1 * is_b, sold * amounts))
        found.append(bandit.select_proba(None)[0, 1])
    assert np.sum(np.greater(found, 0.5)) >= 6


@pytest.mark.parametrize("seed", range(3))
def test_rare_clicks_that_are_pure_noise_give_no_pattern(seed):
    rng = np.random.default_rng(seed)
    X, clicks = rng.normal(size=(4000, 20)), rng.random(2000) < 0.03
    assert np.ptp(AutoPolicy().fit(X[:2000], clicks).predict(X)) < 0.02


def test_a_typing_error_among_a_few_sales_does_not_take_the_traffic():
    rewards = np.zeros(500)
    rewards[:8], rewards[8] = 40.0 + np.arange(8), 1e6
    bandit = ArmBandit().fit(None, make_log(np.arange(500) % 2, rewards))
    assert bandit.predict_rewards(None).max() < 5


def test_thousands_of_poor_actions_do_not_drown_a_few_better_ones():
    """The better ones get about the share that independent draws would give them."""
    mean, std = np.r_[np.full(10, 0.03), np.zeros(1990)], np.full(2000, 0.1)
    belief = Belief(mean[None], std[None], np.ones((1, 2000), bool), 4000, batch=2000)
    noise = np.sqrt(0.7 * std**2 * (1 - 1 / (1 + std**2)))
    draws = np.random.default_rng(0).normal(mean, noise, (1000, 2000))
    expected = np.mean(draws.argmax(axis=1) < 10)
    assert BatchUCB().probabilities(belief)[0, :10].sum() == pytest.approx(
        expected, abs=0.1
    )
