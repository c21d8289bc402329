"""Limits that hold for each period, and costs that differ between rounds."""

import multiprocessing
import time
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from helpers import kill_at_each_statement, sql
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from test_limits import GREEDY, SOFT

from sknbandit import ArmBandit, Experiment, Limits, LinUCB, off_policy_value
from sknbandit.limits._ledger import Ledger

DAY = 86_400

pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork")


def start(bandit=GREEDY, url="sqlite://", **options):
    return Experiment("test", bandit, url=url, **options)


def in_hindsight(gains, cost, budget):
    n, k = gains.shape
    one_each = sparse.kron(sparse.eye(n), np.ones((1, k)))
    found = optimize.linprog(
        -gains.ravel(), [cost.ravel()], [budget], one_each, [1] * n
    )
    return -found.fun


def requests(rng, n):
    """Return gains and costs of three arms. The first is free, and earns nothing."""
    gains = rng.gamma(2, size=(n, 3)) * [0, 0.5, 1]
    return gains, rng.lognormal(0, 0.5, (n, 1)) * [0, 0.3, 1]


@pytest.mark.parametrize(
    ("per", "timezone", "first", "end"),
    [
        ("1D", "UTC", "2030-03-04 00:00", "2030-03-05 00:00"),
        ("1D", "Europe/Zurich", "2030-03-31 00:00+01:00", "2030-04-01 00:00+02:00"),
        ("24h", "Europe/Zurich", "2030-10-27 00:00+02:00", "2030-10-28 00:00+01:00"),
        ("1h", "Europe/Zurich", "2030-10-27 02:00+02:00", "2030-10-27 02:00+01:00"),
        ("6h", "Europe/Zurich", "2030-03-31 00:00+01:00", "2030-03-31 06:00+02:00"),
        ("1h", "Asia/Kolkata", "2030-03-04 09:00+05:30", "2030-03-04 10:00+05:30"),
        ("1D", "America/Havana", "2024-03-10 01:00-04:00", "2024-03-11 00:00-04:00"),
        ("1W", "Asia/Tokyo", "2030-03-04 00:00+09:00", "2030-03-11 00:00+09:00"),
        ("month", "Asia/Tokyo", "2032-02-01 00:00+09:00", "2032-03-01 00:00+09:00"),
    ],
)
def test_periods_follow_the_calendar_of_their_zone(per, timezone, first, end):
    test = start(ArmBandit(LinUCB(), arms=["a"]))
    limits = Limits(capacity={"a": 1}, per=per, timezone=timezone)
    first, end = pd.Timestamp(first).timestamp(), pd.Timestamp(end).timestamp()
    for now in first, end, first - 0.001:
        test.decide(None, limits=limits, now=now)
    for now in first, end - 0.001:
        with pytest.raises(ValueError, match="at its capacity"):
            test.decide(None, limits=limits, now=now)
    assert len(test.export()) == 3


@pytest.mark.parametrize("other", [ZoneInfo("Asia/Tokyo"), "Japan", "Asia/Seoul"])
def test_zones_with_the_same_days_share_a_ledger(other):
    test, name = start(ArmBandit(LinUCB(), arms=["a"])), "Asia/Tokyo"
    limits = [Limits(capacity={"a": 1}, per="1D", timezone=z) for z in (name, other)]
    test.decide(None, limits=limits[0], now=0)
    with pytest.raises(ValueError, match="at its capacity"):
        test.decide(None, limits=limits[1], now=0)


def test_an_unaffordable_arm_is_logged_as_unavailable(url):
    test = start(ArmBandit(LinUCB(epsilon=1), arms=["a", "b"], random_state=0), url)
    limits = Limits(cost={"b": 0.1}, budget=0.3, per="1D")
    sent = test.decide(None, n_rounds=40, limits=limits, now=DAY - 1)
    assert (sent.action == "b").sum() == 3
    last = test.decide(None, limits=limits, now=DAY - 1)
    assert (last.action[0], last.propensity[0]) == ("a", 1)
    _, log = test.log(now=9 * DAY)
    could = np.array([mask["b"] for mask in log["available"]])
    assert_array_equal(log["propensity"], np.where(could, 0.5, 1))
    assert_allclose(test.export()["cost"].sum(), 0.3)

    more = Limits(cost={"b": 0.1}, budget=0.5, per="24h")
    sent = test.decide(None, n_rounds=40, limits=more, now=DAY - 1)
    assert (sent.action == "b").sum() == 2


def test_a_new_arm_joins_the_ledger_and_a_removed_one_keeps_its_count():
    test = start(ArmBandit(LinUCB(epsilon=1), arms=["a", "b"], random_state=0))
    options = {"n_rounds": 50, "now": DAY - 1}
    test.decide(None, limits=Limits(capacity={"a": 4}, per="1D"), **options)
    limits = Limits(capacity={"a": 4, "c": 2}, per="1D")
    test.add_arm("c").remove_arm("a").decide(None, limits=limits, **options)
    test.add_arm("a").decide(None, limits=limits, **options)
    assert dict(test.export()["action"].value_counts()) == {"a": 4, "b": 144, "c": 2}


def test_a_key_keeps_its_arm_while_the_prices_stand():
    test, X, keys = start(SOFT), np.zeros((200, 3)), range(200)
    limits = Limits(cost={1: 1}, budget=1e9, per="1D")
    plain, paced = (test.decide(X, keys=keys, limits=k, now=0) for k in (None, limits))
    assert_array_equal(paced.action, plain.action)
    assert_allclose(paced.propensity, plain.propensity)
    assert len(set(paced.action)) == 3


def test_the_holdout_counts_and_keeps_its_control(rng):
    test = start(control=2, holdout=0.1)
    for hour in range(48):
        gains, cost = requests(rng, 40)
        limits = Limits(cost=dict(enumerate(cost.T)), budget=250, per="1D")
        test.decide(gains, limits=limits, now=3600 * hour)
    rows = test.export()
    assert (rows["action"][rows["held_out"]] == 2).all()
    assert rows.groupby(rows["time"].dt.day)["cost"].sum().between(230, 250).all()


def test_a_holdout_that_cannot_be_afforded_gets_the_cheapest_arm():
    test = start(control=2, holdout=0.5)
    limits = Limits(cost={1: 1, 2: 5}, budget=4, per="1D")
    sent = test.decide(np.tile([0, 0, 9], (20, 1)), limits=limits, now=0)
    assert sent.held_out.any()
    assert not sent.action[sent.held_out].any()
    assert sent.propensity[sent.held_out].min() >= 0.5


def test_shares_bound_the_probabilities_of_single_requests():
    test = start()
    limits = Limits(share={0: (0.1, 1), 1: (0.2, 0.2), 2: (0, 0.6)}, per="1D")
    sent = [test.decide([[0, 1, 2]], limits=limits, now=0) for _ in range(30)]
    found = {int(s.action[0]): s.propensity[0] for s in sent}
    assert found == pytest.approx({0: 0.2, 1: 0.2, 2: 0.6})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "1D"}, "Use Experiment.decide"),
        ({"per": "7h"}, "divide a day"),
        ({"per": "daily"}, "per must be"),
        ({"per": "1D", "timezone": "Mars/Olympus"}, "timezone must be"),
        ({"timezone": "Europe/Zurich"}, "needs per"),
        ({"per": "1D", "share": {0: (0.6, 1), 1: (0.6, 1)}}, "more than 1"),
        ({"cost": {1: [1, 2]}, "budget": 1}, r"cost\[1\]"),
        ({"cost": {1: [1, -2, 3]}, "budget": 1}, ">= 0"),
        ({"cost": {1: [1, np.nan, 3]}, "budget": 1}, r"cost\[1\].*NaN"),
        ({"cost": dict.fromkeys(range(3), (1, 2, 3)), "budget": 5}, "cannot be met"),
    ],
)
def test_bad_periods_and_costs_name_their_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GREEDY.select(np.eye(3), limits=Limits(**options))


def test_costs_must_be_in_the_order_of_the_contexts():
    X = pd.DataFrame({"tokens": [1.0, 2.0, 3.0]}, index=[7, 8, 9])
    limits = Limits(cost={"b": X["tokens"][::-1]}, budget=2)
    with pytest.raises(ValueError, match="indexes of X and cost"):
        ArmBandit(arms=["a", "b"]).select(X, limits=limits)


@pytest.mark.slow
@settings(max_examples=100)
@given(st.integers(1, 300), st.integers(0, 999), st.sampled_from([GREEDY, SOFT]))
def test_costs_for_each_round_hold_with_all_other_limits(n, seed, bandit):
    rng = np.random.default_rng(seed)
    (gains, cost), mask = requests(rng, n), rng.random((n, 3)) < [1, 1, 0.7]
    cost, least = cost + 0.1, 0.1 * (n > 50) * (seed % 2)
    budget, most = cost[:, 1].sum() * rng.uniform(0.7, 2), rng.integers(n + 1)
    limits = Limits(
        cost=dict(enumerate(cost.T)),
        budget=budget,
        capacity={2: most, 0: n if n < 50 else 0.9 * n},
        share={1: (least, 1)},
    )
    actions = bandit.select(gains, available=mask, limits=limits)
    assert mask[range(n), actions].all()
    assert cost[range(n), actions].sum() <= budget * (1 + 1e-9)
    counts = np.bincount(actions, minlength=3)
    assert counts[0] <= limits.capacity[0]
    assert counts[1] >= least * n - 1e-9
    assert counts[2] <= most


def test_costs_for_each_round_nearly_earn_the_optimum_and_are_stored(rng):
    (gains, cost), test = requests(rng, 1000), start()
    sent = test.decide(gains, limits=Limits(cost=dict(enumerate(cost.T)), budget=150))
    taken = range(1000), sent.action
    assert gains[taken].sum() > 0.98 * in_hindsight(gains, cost, 150)
    assert_array_equal(test.export()["cost"], cost[taken])
    assert cost[taken].sum() <= 150

    test = start(control=2, holdout=0.1)
    sent = test.decide(gains, limits=Limits(cost=dict(enumerate(cost.T)), budget=150))
    assert (sent.action[sent.held_out] == 2).all()
    assert 145 < test.export()["cost"].sum() <= 150


@pytest.mark.slow
@pytest.mark.parametrize("per", [None, "1D"])
def test_propensities_are_exact_while_the_budget_runs_out(rng, per):
    """Given an arm's availability, its inverse propensity has a mean of 1."""
    (gains, cost), n = requests(rng, 30), 300
    test = start(SOFT, **({"control": 1, "holdout": 0.3} if per else {}))
    limits = Limits(cost=dict(enumerate(cost.T)), budget=8, capacity={2: 3}, per=per)
    for day in range(n):
        test.decide(gains / 4, limits=limits, now=day * DAY)
    _, log = test.log(now=1e9)
    for arm in range(3):
        could = np.array([mask[arm] for mask in log["available"]])
        errors = (log["action"] == arm) / log["propensity"] - could
        assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(30 * n) < 0.1
    assert 0.1 < could.mean() < 0.97


@pytest.mark.slow
def test_pacing_follows_traffic_that_rises_and_falls(rng):
    test, shares = start(), []
    for day in range(3):
        times = np.sort(rng.random(2000))
        times = times[rng.random(2000) < 0.5 - 0.4 * np.cos(2 * np.pi * times - 1)]
        (gains, cost), earned, spent = requests(rng, len(times)), 0, 0
        cost += 0.02  # so money must be kept for the last requests
        for now, x, c in zip(DAY * (day + times), gains, cost, strict=True):
            limits = Limits(cost=dict(enumerate(c)), budget=200, per="1D")
            arm = test.decide([x], limits=limits, now=now).action[0]
            earned, spent = earned + x[arm], spent + c[arm]
        assert spent <= 200
        shares.append(earned / in_hindsight(gains, cost, 200))
    assert shares[0] > 0.9  # with no history
    assert min(shares[1:]) > 0.97


def test_a_daily_job_gets_the_whole_budget_from_its_second_day(rng):
    test = start()
    for day, minutes in enumerate([0, -3, 4, -1]):
        gains, cost = requests(rng, 500)
        limits = Limits(cost=dict(enumerate(cost.T)), budget=80, per="1D")
        sent = test.decide(gains, limits=limits, now=DAY * day + 60 * (540 + minutes))
        earned = gains[range(500), sent.action].sum()
        assert not day or earned > 0.96 * in_hindsight(gains, cost, 80)


def test_refused_requests_count_as_traffic():
    """On the first day a surge uses all the money. The second day allows for it."""
    test, refused = start(), [0, 0]
    limits = Limits(cost={0: 1, 1: 3, 2: 3}, budget=900, per="1D")
    for day, hour in np.ndindex(2, 24):
        X = np.tile([0, 1, 1], (10 if hour < 20 else 120, 1))
        try:
            test.decide(X, limits=limits, now=DAY * day + 3600 * hour)
        except ValueError as error:
            assert "the budget has" in str(error)  # noqa: PT017
            refused[day] += 1
    assert refused[0] > 0 == refused[1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The log cannot support a sharp estimate")
def test_intervals_cover_on_paced_logs():
    covered = []
    for rng in map(np.random.default_rng, range(40)):
        test = start(SOFT, control=0, holdout=0.1)
        for hour in range(12):
            X, cost = rng.normal(size=(50, 3)) / 2, requests(rng, 50)[1]
            limits = Limits(cost=dict(enumerate(cost.T)), budget=40, per="6h")
            keys = rng.integers(10**9, size=50)
            sent = test.decide(X, keys=keys, limits=limits, now=3600 * hour)
            rewards = X[range(50), sent.action] + rng.normal(size=50)
            test.reward(sent.id, rewards, now=3600 * hour)
        X, log = test.log(now=9 * DAY)
        could = np.array([[*mask.values()] for mask in log["available"]])
        truth = np.where(could, X, -np.inf).max(axis=1).mean()
        low, high = off_policy_value(GREEDY, X, log, method="ips").interval
        covered.append(low < truth < high)
    assert sum(covered) >= 36


@pytest.mark.slow
@pytest.mark.parametrize(("per", "gain"), [("1D", 0.7), ("1D", 0.3), (None, 0.3)])
def test_a_guardrail_holds_when_a_budget_rations_the_harmless_arm(rng, per, gain):
    bandit = ArmBandit(arms=["none", "harsh", "dear"], random_state=0)
    test = start(bandit, window="1h", guardrails={"harm": (None, 0.1)})
    limits = Limits(cost={"dear": 1}, budget=200 if per else 50, per=per)
    for now in range(0, 3 * DAY, DAY // 4):
        test.learn(now=now)
        sent = test.decide(None, n_rounds=250, limits=limits, now=now)
        is_harsh, is_dear = sent.action == "harsh", sent.action == "dear"
        test.reward(
            sent.id, rng.random(250) < 0.1 + 0.7 * is_harsh + gain * is_dear, now=now
        )
        test.reward(sent.id, rng.random(250) < 0.5 * is_harsh, metric="harm", now=now)
    last = test.export(start=2 * DAY)
    assert 180 < last["cost"].sum() <= 200
    assert 0.1 < (last["action"] == "harsh").mean() < 0.22


DAILY = Limits(cost={"b": 0.7, "c": 2}, budget=20, capacity={"c": 4}, per="1D")


def uniform(url):
    """Return an experiment that ignores the prices, so only the ledger holds it."""
    bandit = ArmBandit(LinUCB(epsilon=1), arms=["a", "b", "c"], random_state=0)
    return start(bandit, url)


def check_ledgers(test, url):
    rows = test.export()
    days = rows.groupby(rows["time"].dt.floor("D"))
    stored = sql(url, "SELECT spent FROM sknbandit_ledger ORDER BY start")
    assert_allclose(np.ravel(stored), days["cost"].sum())
    assert (days["cost"].sum() <= 20 + 1e-9).all()
    assert (days["action"].agg(lambda arms: (arms == "c").sum()) <= 4).all()
    return days["cost"].sum()


def serve(url, counter):
    test = uniform(url)
    while True:
        counter.value += 1
        test.decide(None, limits=DAILY, now=counter.value * DAY / 100)


@pytest.mark.slow
def test_four_processes_never_exceed_a_period_even_if_killed(url, rng):
    fork, test = multiprocessing.get_context("fork"), uniform(url)
    counter, running, n_killed = fork.RawValue("i"), [], 0
    try:
        while n_killed < 100 and (n_killed < 12 or counter.value < 1000):
            while len(running) < 4:
                running.append(fork.Process(target=serve, args=(url, counter)))
                running[-1].start()
            time.sleep(rng.uniform(0, 0.3))
            (oldest := running.pop(0)).kill()
            oldest.join()
            assert oldest.exitcode == -9
            n_killed += 1
    finally:
        for process in running:
            process.kill()
            process.join()
    assert (check_ledgers(test, url) > 19.3).sum() >= 5


@pytest.mark.slow
def test_a_decision_and_its_spending_are_stored_together(url):
    test = uniform(url)

    def work(url):
        uniform(url).decide(None, available=["b"], limits=DAILY, now=0)

    n_deaths = kill_at_each_statement(
        url, work, lambda: check_ledgers(test, url), lambda: 0
    )
    assert n_deaths > 5
    assert check_ledgers(test, url).sum() >= 0.7


def test_the_forecast_is_not_negative_after_the_usual_traffic_has_ended(rng):
    """It is then 0 but for rounding, and pacing takes its square root."""
    for end in range(1, 95):
        usual = rng.uniform(0, 3, 96) * (np.arange(96) < end)
        assert 0 <= Ledger(usual=usual, n_periods=3).count((end + 1) / 96, 1) < 25
