"""Intervals on rare clicks, the lift, and the value of slates."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.preprocessing import OneHotEncoder

from sknbandit import (
    ArmBandit,
    BanditWarning,
    LinUCB,
    Policy,
    make_log,
    make_pipeline,
    off_policy_lift,
    off_policy_scorer,
    off_policy_value,
)

may_doubt = pytest.mark.filterwarnings("ignore:The log cannot support")


class Given:
    """A policy of two arms whose context is its probability of the second."""

    arms = 0, 1

    def __init__(self, column=0):
        self.column = column

    def select_proba(self, X):
        return np.c_[1 - X[:, self.column], X[:, self.column]]


class Shares:
    def __init__(self, shares):
        self.shares = shares

    def probabilities(self, belief):
        weights = belief.available * np.array(self.shares)
        return weights / weights.sum(axis=1, keepdims=True)


def fixed(shares):
    policy = Policy(LinUCB(), rule=Shares(shares))
    return ArmBandit(policy, arms=range(len(shares)), random_state=0)


@may_doubt
@pytest.mark.parametrize("n_clicks", [0, 1, 5, 100, 1000, 2000])
def test_with_equal_weights_the_interval_is_clopper_and_pearsons(n_clicks):
    log = make_log([0] * 2000, np.arange(2000) < n_clicks, np.ones(2000))
    found = off_policy_value(fixed([1]), None, log, method="ips", confidence=0.9)
    expected = stats.binomtest(n_clicks, 2000).proportion_ci(0.9)
    assert_allclose(found.interval, expected, rtol=0.02, atol=1e-12)


@may_doubt
def test_the_interval_is_the_bayesian_bootstraps_with_the_extremes_added():
    rng = np.random.default_rng(0)
    X, clicks = rng.random((300, 1)), rng.random(300) < 0.03
    log = make_log([0, 1] * 150, clicks, np.full(300, 0.5))
    draws = rng.dirichlet(np.ones(301), 40_000)
    weights = 2 * np.where(log["action"], X[:, 0], 1 - X[:, 0])
    expected = [
        np.quantile(draws @ np.append(weights * clicks, extreme), level)
        for extreme, level in [(0, 0.025), (weights.max(), 0.975)]
    ]
    found = off_policy_value(Given(), X, log, method="ips")
    assert_allclose(found.interval, expected, rtol=0.02)


@pytest.mark.slow
@may_doubt
@pytest.mark.parametrize("method", ["ips", "snips", "dr"])
def test_a_heavy_weight_that_has_met_no_click_is_allowed_for(method):
    rng, target, covered = np.random.default_rng(0), fixed([711] + [1] * 79), []
    for _ in range(25):
        arms, clicks = rng.integers(80, size=5000), rng.random(5000) < 0.004
        log = make_log(arms, clicks, np.full(5000, 1 / 80))
        low, high = off_policy_value(
            target, None, log, method=method, random_state=0
        ).interval
        covered.append(0 <= low <= 0.004 <= high < 0.2)
    assert np.mean(covered) > 0.9


@may_doubt
def test_what_the_log_never_tried_or_clipping_cut_off_widens_the_interval():
    log = make_log([0, 1] * 2000, [0, 0, 1, 1] * 1000, np.full(4000, 0.5))
    low, high = off_policy_value(fixed([1, 1, 2]), None, log, method="ips").interval
    assert low < 0.25 < 0.75 < high
    clipped = off_policy_value(fixed([1, 0]), None, log, method="ips", clip=1)
    assert clipped.value == 0.25
    assert clipped.interval[0] < 0.5 < clipped.interval[1]
    rare = off_policy_value(fixed([93, 0, 7]), None, log, method="snips")
    assert rare.interval[1] > 0.93 * 0.5 + 0.07


def test_a_round_whose_arms_have_all_been_removed_is_an_error():
    log = make_log(["a", "b"], [1, 1], [1, 0.5], [{"a"}, {"a", "b"}])
    bandit = ArmBandit(arms=["a", "b"]).remove_arm("a")
    with pytest.raises(ValueError, match="In 1 of the log's 2 rounds"):
        off_policy_value(bandit, None, log, method="ips")


def test_a_policy_has_no_lift_over_its_own_log():
    assert off_policy_lift(
        fixed(LOGGER), None, cascade(500, 0), method="ips"
    ).interval == (0, 0)


@may_doubt
def test_the_interval_allows_for_a_long_tail(rng):
    logs = (make_log([0] * 300, rng.pareto(1.5, 300), np.ones(300)) for _ in range(200))
    ends = [off_policy_value(fixed([1]), None, y, method="ips").interval for y in logs]
    assert np.mean([low < 2 < high for low, high in ends]) >= 0.92


def test_the_interval_of_the_direct_method_holds_with_a_wrong_model(rng):
    X, arms = rng.integers(2, size=(2000, 1)), rng.integers(2, size=2000)
    log = make_log(arms, rng.random(2000) < 0.2 + 0.6 * (arms == X[:, 0]), [0.5] * 2000)
    found = off_policy_value(
        Given(), X, log, method="dm", reward_model=DummyRegressor(), random_state=0
    )
    assert found.value == pytest.approx(0.5, abs=0.03)
    assert 0.7 < found.interval[0] < 0.8 < found.interval[1] < 0.9


def test_propensities_that_are_too_low_are_an_error():
    log = make_log([0, 1] * 200, [0, 0, 1, 1] * 100, np.full(400, 0.25))
    with pytest.raises(ValueError, match=r"too low.*average 2,"):
        off_policy_value(fixed([1, 1]), None, log)


def test_a_policy_that_takes_no_logged_action_has_no_score():
    with pytest.raises(ValueError, match="none of the logged actions"):
        off_policy_scorer("snips")(fixed([1, 0]), None, make_log([1], [1], [0.5]))


@may_doubt
@pytest.mark.parametrize("n_arms", [2, 20])
def test_the_default_model_of_clicks_gives_probabilities_that_beat_the_mean(n_arms):
    rng = np.random.default_rng(0)
    X, arms = rng.normal(size=(4000, 3)), rng.integers(n_arms, size=4000)
    rates = expit(-3 + 1.5 * X[:, 0])
    log = make_log(arms, rng.random(4000) < rates, np.full(4000, 1 / n_arms))
    scorer, target, errors = off_policy_scorer("dm"), fixed([1] * n_arms), []
    for rounds in np.argsort(rates)[[*range(10), *range(-10, 0)]].reshape(2, 10):
        found = scorer(target, X, log, np.isin(np.arange(4000), rounds))
        assert 0 < found < 1
        errors.append(
            abs(found - rates[rounds].mean()) / abs(rates.mean() - rates[rounds].mean())
        )
    assert max(errors) < 0.3


def test_a_fresh_log_that_begins_as_a_learned_one_by_chance_is_judged():
    clicks = np.r_[np.arange(100) == 7, np.arange(900) % 10 == 0]
    log = make_log(["a"] * 1000, clicks, np.ones(1000))
    bandit = ArmBandit().fit(None, log[:100])
    assert off_policy_scorer("snips")(bandit, None, log) == pytest.approx(0.091)


def test_a_baseline_with_other_arms_may_read_text_that_the_policy_encodes():
    class OfferB:
        arms = ("b",)

        def select_proba(self, X):
            return np.ones((len(X), 1))

    rng = np.random.default_rng(0)
    X, actions = rng.choice(["a", "b"], (1000, 1)), rng.choice(["a", "b"], 1000)
    log = make_log(actions, actions == X[:, 0], np.full(1000, 0.5))
    bandit = make_pipeline(OneHotEncoder(sparse_output=False), ArmBandit(LinUCB()))
    bandit.fit(X[:200], log[:200])
    X, log = X[200:], log[200:]
    lift = off_policy_lift(bandit, X, log, baseline=OfferB(), random_state=0)
    assert lift.value == pytest.approx(np.mean(X == "a"), abs=0.005)


@pytest.mark.parametrize("method", ["ips", "snips", "dr"])
def test_the_lift_is_the_difference_with_a_far_narrower_interval(method):
    rng, n = np.random.default_rng(0), 10_000
    first = rng.integers(2, size=n)
    X = 1.0 * np.c_[first, np.where(np.arange(n) % 10, first, 1 - first)]
    arms = rng.integers(2, size=n)
    log = make_log(
        arms, rng.random(n) < np.where(arms == first, 0.25, 0.15), np.full(n, 0.5)
    )
    options = {"method": method, "random_state": 0}
    ours, theirs = (off_policy_value(Given(k), X, log, **options) for k in (0, 1))
    lift = off_policy_lift(Given(0), X, log, baseline=Given(1), **options)
    assert lift.value == pytest.approx(ours.value - theirs.value)
    assert lift.interval[0] < 0.01 < lift.interval[1]
    assert np.ptp(lift.interval) < 0.5 * min(
        np.ptp(ours.interval), np.ptp(theirs.interval)
    )

    over_log = off_policy_lift(Given(0), X, log, **options)
    assert over_log.value == pytest.approx(ours.value - log["reward"].mean())
    assert 0 < over_log.interval[0] < 0.05 < over_log.interval[1]
    assert off_policy_lift(Given(0), X, log, baseline=Given(0), **options).interval == (
        0,
        0,
    )


APPEAL, LOGGER, TARGET = np.array([[0.1, 0.2, 0.4, 0.6], [3, 3, 2, 2], [1, 1, 2, 4]])


def chance_of(slate, shares):
    return np.prod(
        [
            shares[a] / (shares.sum() - shares[slate[:k]].sum())
            for k, a in enumerate(slate)
        ]
    )


def cascade(n, seed):
    """People look down a slate of three, and stop at their first click."""
    slates, p = (
        fixed(LOGGER).reseed(seed).select(None, n_rounds=n, top_k=3, return_proba=True)
    )
    clicks = np.random.default_rng(seed).random((n, 3)) < APPEAL[slates]
    return make_log(slates, np.where(clicks.cumsum(axis=1) > clicks, np.nan, clicks), p)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ips", "snips", "dr"])
def test_the_value_of_slates_is_that_of_a_simulated_truth(method):
    slates = [list(slate) for slate in itertools.permutations(range(4), 3)]
    truth, logged = (
        sum(chance_of(s, shares) * (1 - np.prod(1 - APPEAL[s])) for s in slates)
        for shares in (TARGET, LOGGER)
    )
    log, options = cascade(20_000, 1), {"method": method, "random_state": 0}
    value = off_policy_value(fixed(TARGET), None, log, **options)
    assert truth - 0.05 < value.interval[0] < truth < value.interval[1] < truth + 0.05
    assert off_policy_scorer(method)(fixed(TARGET), None, log) == pytest.approx(
        value.value
    )
    low, high = off_policy_lift(fixed(TARGET), None, log, **options).interval
    assert 0 < low < truth - logged < high


def test_counts_that_may_be_chance_get_a_warning_and_an_estimate():
    log = cascade(20_000, 0)  # one arm is four standard errors short, by luck
    with pytest.warns(BanditWarning, match="arm 1 are missing.*Chance alone"):
        assert off_policy_value(fixed(TARGET), None, log, method="ips").value > 0.5


def test_each_slot_is_weighted_by_the_ratios_up_to_it():
    log = cascade(500, 1)
    weights = [
        [chance_of(s[:k], TARGET) / chance_of(s[:k], LOGGER) for k in (1, 2, 3)]
        for s in log["action"]
    ]
    earned, weights = np.nan_to_num(log["reward"]), np.array(weights)
    expected = {"ips": weights, "snips": weights / weights.mean(axis=0)}
    candidates, bare = np.tile(np.eye(4), (500, 1, 1)), fixed(TARGET).policy
    for method, w in expected.items():
        for policy, X in ((fixed(TARGET), None), (bare, candidates)):
            found = off_policy_value(policy, X, log, method=method).value
            assert found == pytest.approx((w * earned).sum() / 500)
    with pytest.raises(ValueError, match="not for slates"):
        off_policy_value(fixed(TARGET), None, log, method="dm")


def test_rounds_without_any_of_the_policys_arms_are_named(rng):
    has_b = np.arange(2000) >= 100
    actions = np.where(has_b & (rng.random(2000) < 0.5), "b", "a")
    available = [["a", "b"] if flag else ["a"] for flag in has_b]
    p, clicks = np.where(has_b, 0.5, 1), rng.random(2000) < 0.3
    log = make_log(actions, clicks, p, available=available)
    with pytest.raises(ValueError, match=r"In 100 of the log's 2000 rounds.*'b'"):
        off_policy_value(ArmBandit(arms=["b"]), None, log)
    low, high = off_policy_value(ArmBandit(arms=["b"]), None, log[has_b]).interval
    assert low < 0.3 < high
    with pytest.raises(ValueError, match=r"log has \['a', 'b'\].*\['B'\].*spelling"):
        off_policy_value(ArmBandit(arms=["B"]), None, log)
