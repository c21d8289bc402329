"""AutoPolicy's posterior: its means, and whether its uncertainty is calibrated."""

import numpy as np
import pandas as pd
import pytest
from helpers import slow
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import StandardScaler

from sknbandit import NTKUCB, ArmBandit, AutoPolicy, make_log, make_pipeline


def believed(arms, rewards, X=None, weights=None, **stamps):
    """Return the mean and the std of each arm, at the first context."""
    bandit = ArmBandit().fit(X, make_log(arms, rewards, **stamps), weights)
    found = bandit.predict_rewards(None if X is None else X[:1], return_std=True)
    return found[0][0], found[1][0]


def sample_means(arms, rewards):
    groups = pd.Series(rewards).groupby(arms)
    return groups.mean().to_numpy(), groups.sem().to_numpy()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n", [300, 2000])
def test_a_jackpot_counts_in_full_and_shows_in_the_std(n, seed):
    rng, arms = np.random.default_rng(seed), np.arange(n) % 2
    rewards = np.where(arms, 1.0, 200.0 * (rng.random(n) < 0.01))
    rewards[0] = 200.0
    (mean, std), (expected, error) = (
        believed(arms, rewards),
        sample_means(arms, rewards),
    )
    assert abs(mean[0] - expected[0]) < 0.5 * error[0]
    assert 0.6 < std[0] / error[0] < 1.8
    assert mean[1] == pytest.approx(1.0, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("n", "chance", "sigma"),
    [(1000, 0.08, 1.0), (20_000, 1.0, 1.5), (20_000, 0.05, 1.5)],
)
def test_a_long_tail_keeps_its_mean(n, chance, sigma, seed):
    rng, arms = np.random.default_rng(seed), np.arange(n) % 2
    rewards = (rng.random(n) < chance) * rng.lognormal(0, sigma, n) * (20 + 10 * arms)
    (mean, std), (expected, error) = (
        believed(arms, rewards),
        sample_means(arms, rewards),
    )
    assert (abs(mean - expected) < 0.6 * error).all()
    assert_allclose(np.log(std / error), 0, atol=0.55)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gaussian", "amounts", "clicks"])
@pytest.mark.parametrize("absurd", [1e4, 1e12, -1e9])
def test_one_absurd_reward_leaves_the_other_arms_alone(absurd, kind):
    rng, arms = np.random.default_rng(0), np.arange(3000) % 3
    X, clicks = rng.normal(size=(3000, 3)), rng.random(3000) < 0.1 + 0.05 * arms
    rewards = {
        "gaussian": rng.normal(1 + 0.2 * arms + 0.3 * X[:, 0], 0.3),
        "amounts": clicks * rng.lognormal(size=3000),
        "clicks": 1.0 * clicks,
    }[kind]
    mean, std = believed(arms, rewards, X)
    rewards[300] = absurd
    found = believed(arms, rewards, X)
    assert (abs(found[0] - mean) < 1.5 * std)[1:].all()
    assert (found[1] < 2 * std)[1:].all()


def test_each_arm_has_its_own_noise():
    rng, arms = np.random.default_rng(0), np.arange(4000) % 2
    std = believed(arms, rng.normal(1, np.where(arms, 5, 0.1)))[1]
    assert_allclose(std, [0.1 / 2000**0.5, 5 / 2000**0.5], rtol=0.15)


def test_a_sorted_export_gives_the_rates():
    rng, arms = np.random.default_rng(0), np.arange(3).repeat(4000)
    clicks = 1.0 * (rng.random(12_000) < np.take([0.05, 0.1, 0.07], arms))
    clicks = np.sort(clicks.reshape(3, -1)).ravel()
    (mean, std), (expected, error) = believed(arms, clicks), sample_means(arms, clicks)
    assert_allclose(mean, expected, atol=5e-4)
    assert_allclose(std, error, rtol=0.1)


def test_a_days_clicks_may_come_first():
    rng, bandit = np.random.default_rng(0), ArmBandit(arms=[0])
    for _ in range(10):
        bandit.partial_fit(
            None, make_log([0] * 1000, np.sort(rng.random(1000) < 0.05)[::-1])
        )
    assert bandit.predict_rewards(None)[0, 0] == pytest.approx(0.05, abs=0.006)


@pytest.mark.parametrize("budget", [2000, 15])
@pytest.mark.parametrize("kind", [slow("gaussian"), slow("clicks"), "amounts"])
def test_shuffling_the_rows_of_a_call_changes_nothing(kind, budget):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(630, 2)), columns=["a", "b"])
    X["shop"] = rng.choice([f"shop {k}" for k in range(200)], 630)
    X.loc[::7, "b"], arms = np.nan, rng.choice(["x", "y", "z"], 630)
    y = np.sin(2 * X["a"].to_numpy()) * (arms == "x") + 0.3 * rng.normal(size=630)
    y = {"gaussian": y, "clicks": 1.0 * (y > 0.2), "amounts": np.maximum(y - 0.2, 0)}
    log, weights, found = make_log(arms, y[kind]), rng.integers(1, 3, 630), []
    for shuffled in (np.asarray, rng.permutation):
        bandit = ArmBandit(AutoPolicy(budget=budget))
        for i in map(shuffled, (range(600), range(600, 630))):
            bandit.partial_fit(X.iloc[i], log[i], weights[i])
        found.append(
            [*bandit.predict_rewards(X, return_std=True), bandit.select_proba(X)]
        )
    assert_array_equal(*found)


@pytest.mark.slow
@pytest.mark.parametrize("clicks", [False, True])
def test_a_weight_is_a_count_and_acts_smoothly(clicks):
    arms, moves = np.arange(400) % 2, []
    for rng in map(np.random.default_rng, range(3)):
        X = rng.normal(size=(400, 2))
        y = 0.5 * X[:, 0] * arms + rng.normal(size=400)
        log = make_log(arms, 1.0 * (y > 0.5) if clicks else y)
        bandits = (ArmBandit().fit(X, log, np.full(400, w)) for w in (2, 2.1))
        (mean, std), near = (b.predict_rewards(X[:50] + 0.3, True) for b in bandits)
        moves.append([abs(near[0] - mean) / std, abs(np.log(near[1] / std))])
    assert (np.mean(moves, axis=(0, 2, 3)) < 0.1).all()
    # The mean of ten rewards counts five times as much as that of two.
    is_heavy = np.arange(400) < 200
    mean = believed(arms, 1.0 * is_heavy, None, np.where(is_heavy, 10, 2))[0]
    assert_allclose(mean, 10 / 12, atol=0.02)


def test_non_clicks_may_be_a_weighted_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    clicks = rng.random(20_000) < (rates := expit(X[:, 0] / 2 - 3))
    kept = clicks | (np.arange(20_000) % 10 == 0)
    policy = AutoPolicy().fit(X[kept], clicks[kept], np.where(clicks, 1, 10)[kept])
    found = policy.predict(X[~kept])
    assert found.mean() == pytest.approx(clicks.mean(), rel=0.1)
    assert np.std(found - rates[~kept]) < 0.6 * rates.std()


def test_totals_are_as_good_as_their_clicks():
    rows = believed(
        np.arange(3).repeat(200), (np.arange(200) < [[10], [20], [40]]).ravel()
    )
    totals = believed([0, 1, 2], [0.05, 0.1, 0.2], weights=[200] * 3)
    assert_allclose(totals, rows, rtol=0.02)


def world(kind, rng, X):
    """Return the expected rewards of three arms, and a draw of the rewards."""
    slopes, turns = rng.normal(size=(2, X.shape[1], 3))
    bend = rng.choice([0, 0.4])  # half of the worlds are linear
    f = 0.25 * rng.normal(size=3) + 0.25 * X @ slopes + bend * np.sin(X @ turns / 2)
    if kind in ("gaussian", "unequal"):
        return f, rng.normal(f, [0.2, 1, 3] if kind == "unequal" else 1)
    rates = expit(f - 2)
    sales = 1.0 * (rng.random(f.shape) < rates)
    if kind == "clicks":
        return rates, sales
    sizes = 40 * np.exp(0.2 * rng.normal(size=3) + 0.2 * X[:, :1])
    return rates * sizes, sales * sizes * rng.lognormal(-0.5, 1, f.shape)


def coverage(kind, n, seed):
    """Return that of 90% intervals: by the draws, and by the std."""
    rng = np.random.default_rng(seed)
    X, arms = rng.normal(size=(n + 100, 4)), rng.integers(3, size=n)
    means, rewards = world(kind, rng, X)
    bandit = ArmBandit().fit(X[:n], make_log(arms, rewards[np.arange(n), arms]))
    draws = bandit.sample_rewards(X[n:], 400, random_state=0)
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    mean, std = bandit.predict_rewards(X[n:], return_std=True)
    by_draws = (low < means[n:]) & (means[n:] < high)
    return by_draws.mean(), np.mean(abs(mean - means[n:]) < 1.645 * std)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["clicks", "gaussian", "unequal", "revenue"])
@pytest.mark.parametrize("n", [300, 20_000])
def test_intervals_cover(n, kind):
    # A few numbers decide a world's whole coverage, so it takes many worlds.
    found = np.mean([coverage(kind, n, seed) for seed in range(16)], axis=0)
    assert_allclose(found, 0.91, atol=0.06)


@pytest.mark.slow
def test_it_is_calibrated_on_friedman_1():
    X, means = make_friedman1(25_000, random_state=0)
    y = np.random.default_rng(0).normal(means)[:24_000]
    policy = AutoPolicy().fit(X[:24_000], y)
    mean, std = policy.predict(X[24_000:], return_std=True)
    assert policy.sigma_ == pytest.approx(1 / y.std(), rel=0.15)
    assert 0.85 < np.mean(abs(mean - means[24_000:]) < 1.645 * std) < 0.97
    assert np.std(mean - means[24_000:]) < 0.43


@pytest.mark.slow
@pytest.mark.parametrize("shape", [np.sin, np.sign, lambda x: 3 * x])
def test_rewards_may_have_no_noise(shape):
    X, policy = np.random.default_rng(0).normal(size=(3000, 2)), AutoPolicy()
    for i in np.split(np.arange(2500), [10, 20, 50, 100, 110, 400, 1000, 1010, 2400]):
        policy.partial_fit(X[i], shape(X[i, 0]))
    assert np.median(abs(policy.predict(X[2500:]) - shape(X[2500:, 0]))) < 0.02


def test_a_category_that_comes_later_is_one_of_its_own():
    rng, bandit = np.random.default_rng(0), ArmBandit(arms=["only"])
    rates = {"phone": 0.5, "desktop": 0.3, "tablet": 0.05}
    for kinds in ([*rates][:2], [*rates], [*rates]):
        X = pd.DataFrame({"device": rng.choice(kinds, 1500)})
        clicks = rng.random(1500) < X["device"].map(rates)
        bandit.partial_fit(X, make_log(["only"] * 1500, clicks))
    found = bandit.predict_rewards(pd.DataFrame({"device": [*rates]}))
    assert_allclose(found[:, 0], [*rates.values()], atol=0.035)


@pytest.mark.parametrize(("n_shops", "n"), [(100, 4000), slow(1000, 12_000)])
def test_integer_categories_are_not_numbers(n_shops, n):
    rng = np.random.default_rng(0)
    best, shops, arms = (
        rng.integers(*a) for a in [(0, 2, n_shops), (0, n_shops, n), (0, 2, n)]
    )
    X = pd.DataFrame({"shop": pd.Categorical(shops)})
    bandit = ArmBandit().fit(X, make_log(arms, rng.normal(arms == best[shops], 0.5)))
    assert np.mean(bandit.predict(X) == best[shops]) > 0.98


def test_the_default_bandit_takes_age_and_income():
    rng = np.random.default_rng(0)
    X, arms = (
        rng.normal([40, 50_000], [12, 20_000], (3000, 2)),
        rng.integers(2, size=2000),
    )
    is_young = X[:, 0] < 40
    clicks = rng.random(2000) < np.where(arms == is_young[:2000], 0.5, 0.1)
    bandit = ArmBandit().fit(X[:2000], make_log(arms, clicks))
    assert np.mean(bandit.predict(X[2000:]) == is_young[2000:]) > 0.94


def test_draws_keep_what_the_arms_share():
    rng, arms = np.random.default_rng(0), np.arange(600) % 3
    X = rng.normal(size=(600, 1))
    log = make_log(arms, rng.normal(X[:, 0] + 0.05 * arms))
    pipeline = make_pipeline(StandardScaler(), ArmBandit()).fit(X, log)
    draws = pipeline.sample_rewards([[3.0], [3.01]], 4000, random_state=0)
    assert draws.shape == (4000, 2, 3)
    assert np.corrcoef(draws[:, 0, 0], draws[:, 1, 0])[0, 1] > 0.99
    assert np.corrcoef(draws[:, 0, 0], draws[:, 0, 1])[0, 1] > 0.2
    chances = np.bincount(draws[:, 0].argmax(axis=1)) / 4000
    assert_allclose(pipeline.best_proba([[3.0]])[0], chances, atol=0.04)
    masked = pipeline.best_proba([[3.0]], available=[0, 2])[0]
    assert masked[1] == 0
    assert masked[0] == pytest.approx(
        np.mean(draws[:, 0, 0] > draws[:, 0, 2]), abs=0.04
    )
    with pytest.raises(TypeError, match="Use AutoPolicy"):
        ArmBandit(NTKUCB()).fit(X, log).best_proba(X)


@pytest.mark.parametrize("unit", ["s", "D"])
def test_times_show_a_change_within_a_call_and_after_calls_without_them(unit):
    rng, arms = np.random.default_rng(0), np.arange(9000) % 2
    clicks = rng.random(9000) < np.where(
        (np.arange(9000) > 7000) & (arms == 0), 0.4, 0.1
    )
    times = np.datetime64("2026-01-01", unit) + np.arange(9000)
    bandit = ArmBandit().fit(None, make_log(arms[:1000], clicks[:1000]))
    i = rng.permutation(np.arange(1000, 9000))
    bandit.partial_fit(None, make_log(arms[i], clicks[i], times=times[i]))
    assert_allclose(bandit.predict_rewards(None)[0], [0.4, 0.1], atol=0.06)
