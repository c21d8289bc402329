"""That damaged data cannot decide a winner, and that each problem's cure works."""

import ast
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sknbandit import (
    ArmBandit,
    Experiment,
    Limits,
    LinUCB,
    make_log,
    off_policy_value,
)

DAY, START = 86_400, 1_893_456_000  # 2030-01-01
RATES = {"a": 0.06, "b": 0.14, "c": 0.24}


def at(day):
    return START + day * DAY


def started(arms="abc", url="sqlite://", **options):
    """Return an experiment that chooses evenly, since it is never told to learn."""
    bandit = ArmBandit(LinUCB(), arms=list(arms), random_state=0)
    return Experiment("test", bandit, url=url, **options)


def play(test, day, rng, rates=RATES, n=1000, **options):
    """Decide, and return the decisions and which of them earn a click."""
    sent = test.decide(None, n_rounds=n, now=at(day), **options)
    return sent, rng.random(n) < [rates[arm] for arm in sent.action]


def play_days(test, days, rng, rates=RATES, n=1000, **options):
    for day in days:
        sent, clicks = play(test, day, rng, rates, n, **options)
        if clicks.any():
            test.reward(sent.id[clicks], 1, now=at(day))
    return sent


def problems(report):
    return [text for text in report.problems if "stopped learning" not in text]


def follow(test, problem, method):
    """Make the call that a problem names, as it is written."""
    call = ast.parse(re.search(rf"{method}\(.*?\)", problem)[0], mode="eval").body
    options = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
    getattr(test, method)(**options)


def test_late_rewards_that_would_change_the_winner_prevent_one(url, rng):
    test = started(url=url)
    for day in range(8):
        sent, clicks = play(test, day, rng)
        is_late = (sent.action == "c") & (rng.random(1000) < 0.7)
        test.reward(sent.id[clicks], 1, now=at(day + 1.25 * is_late[clicks]))
    assert test.report(now=at(8)).winner is None
    report = test.report(now=at(9))
    (problem,) = problems(report)
    assert (report.winner, report.action) == (None, "mend")
    assert report.arms["low"][1] > report.arms["high"][2]  # 'b' seems to have won
    assert re.search(r"\d% of those of 'c', .* 2030-01-01 to 2030-01-08", problem)
    follow(test, problem, "update")
    report = test.report(now=at(9))
    assert (report.winner, problems(report)) == ("c", [])


def test_late_rewards_that_change_nothing_leave_the_winner(rng):
    test = started()
    for day in range(5):
        sent, clicks = play(test, day, rng)
        is_late = (sent.action == "a") & (rng.random(1000) < 0.5)
        test.reward(sent.id[clicks], 1, now=at(day + 1.25 * is_late[clicks]))
    report = test.report(now=at(6))
    assert report.winner == "c"
    assert "of those of 'a'" in problems(report)[0]


def test_a_few_late_rewards_are_told_only_if_they_are_large_enough_to_decide(rng):
    test = started()
    sent = play_days(test, range(4), rng)
    ids = sent.id[sent.action == "b"][:4]
    test.reward(ids, 1, event_ids=["late"] * 4, now=at(4.5))
    report = test.report(now=at(6))
    assert (report.winner, problems(report)) == ("c", [])
    test.reward(ids, 40, event_ids=["late"] * 4, now=at(5))
    report = test.report(now=at(6))
    assert report.winner is None
    assert "4 of " in problems(report)[0]


@pytest.mark.parametrize("has_gap", [False, True])
def test_a_gap_is_found_among_few_keys_that_keep_returning(has_gap, rng):
    test, habits = started(), rng.gamma(1, 0.06, 200)
    for day in range(12):
        keys = rng.integers(200, size=500)
        sent = test.decide(None, n_rounds=500, keys=keys, now=at(day))
        clicks = rng.random(500) < habits[keys]
        clicks &= ~((sent.action == "c") & (has_gap and 4 <= day < 8))
        test.reward(sent.id[clicks], 1, now=at(day))
    found = problems(test.report(now=at(12)))
    assert ["rewards of 'c' have a gap" in text for text in found] == [True] * has_gap


def test_a_gap_in_one_arm_is_told_until_it_is_excluded(rng):
    test = started()
    play_days(test, [0], rng)
    play_days(test, range(1, 11), rng, RATES | {"c": 0})
    assert "rewards of 'c' have stopped" in problems(test.report(now=at(11)))[0]
    play_days(test, range(11, 14), rng)
    report = test.report(now=at(14))
    (problem,) = problems(report)
    assert report.winner is None
    assert "exclude(arms=['c'], start='2030-01-02', end='2030-01-12')" in problem
    follow(test, problem, "exclude")
    report = test.report(now=at(14))
    assert (report.winner, problems(report)) == ("c", [])


def test_an_outage_among_single_requests_is_told_to_the_round(rng):
    test, times = started(), at(np.sort(rng.random(1500)) * 3)
    sent = [test.decide(None, now=time) for time in times]
    ids = np.concatenate([each.id for each in sent])
    clicks = (rng.random(1500) < 0.3) & ((times < at(1.2)) | (times > at(2.1)))
    test.reward(ids[clicks], 1, now=times[clicks])
    (problem,) = problems(test.report(now=at(4)))
    assert problem.startswith("Rewards have a gap")
    assert "from 2030-01-02 to 2030-01-03" in problem
    follow(test, problem, "exclude")
    report = test.report(now=at(4))
    assert problems(report) == []
    assert_allclose(report.arms["reward"], 0.3, atol=0.06)
    assert test.log(now=at(4))[1]["reward"].sum() == clicks.sum()


def test_a_quiet_period_for_all_arms_is_no_gap(rng):
    test = started()
    play_days(test, range(3), rng)
    play_days(test, [3], rng, {"a": 0.005, "b": 0.005, "c": 0})
    play_days(test, [4], rng)
    assert problems(test.report(now=at(5))) == []


def test_an_arm_that_grew_as_all_rates_rose_had_no_gap_before():
    test = started("ab")
    # The share of "b", and one in how many rounds of either arm is clicked.
    for day, (share, step) in enumerate([(0.1, 25)] * 3 + [(0.9, 4)] * 3):
        limits = Limits(share={"b": (share, share)})
        sent = test.decide(None, n_rounds=1000, limits=limits, now=at(day))
        for arm in "ab" if day else "a":  # luck takes the four clicks that "b" is due
            test.reward(sent.id[sent.action == arm][::step], 1, now=at(day))
    assert problems(test.report(now=at(6))) == []


def test_a_share_that_is_low_by_luck_is_not_taken_for_a_lack_of_chances():
    test = started("ab")
    sent = test.decide(None, n_rounds=2000, now=at(0))
    test.reward(sent.id[::5], 1, now=at(0))
    # 960 rounds of "b" and 810 of "a" are 3.6 standard errors from an even split.
    a, b = (sent.id[sent.action == arm] for arm in "ab")
    test.exclude(ids=[*a[810:], *b[960:]])
    assert not any("no chance" in text for text in test.report(now=at(1)).problems)


@pytest.mark.parametrize("control", [None, "c"])
def test_an_arm_without_any_event_prevents_a_winner(control, rng):
    test = started(control=control)
    sent = play_days(test, range(4), rng, RATES | {"c": 0})
    report = test.report(now=at(4))
    if control is None:
        assert report.winner is None
        assert "No reward has ever come for 'c'" in problems(report)[0]
        test.reward(sent.id[sent.action == "c"][0], 0, now=at(3))
        report = test.report(now=at(4))
    assert (report.winner, problems(report)) == ("b", [])


@pytest.mark.parametrize("clicks_always", [False, True])
def test_a_dominating_key_is_named(clicks_always, rng):
    test = started()
    for day in range(5):
        is_bot = rng.random(1000) < 0.3
        keys = np.where(is_bot, "undefined", np.arange(1000) + 1000 * day)
        sent, clicks = play(test, day, rng, keys=keys)
        clicks[is_bot] = clicks_always
        test.reward(sent.id[clicks], 1, now=at(day))
    report = test.report(now=at(5))
    (problem,) = problems(report)
    assert report.winner in (None, "c")
    assert re.match(r"The key 'undefined' has (29|30|31)% of the rounds", problem)
    follow(test, problem, "exclude")
    report = test.report(now=at(5))
    assert (report.winner, problems(report)) == ("c", [])


@pytest.mark.parametrize("value", [1e6, -1e6])
def test_a_huge_reward_is_named(value, rng):
    test = started()
    sent = play_days(test, range(4), rng)
    test.reward(id_ := sent.id[sent.action == "a"][0], value, now=at(3.5))
    report = test.report(now=at(4))
    (problem,) = problems(report)
    assert (report.winner, report.action) == (None, "mend")
    assert f"The decision {id_}, of 'a' on 2030-01-04" in problem
    follow(test, problem, "exclude")
    report = test.report(now=at(4))
    assert (report.winner, problems(report)) == ("c", [])


@pytest.mark.parametrize(("rate", "winner"), [(0.1, None), (0.2, "a")])
def test_an_arm_that_brings_more_visits_is_judged_by_its_keys(rate, winner, rng):
    test = started("ab")
    for day in range(4):
        keys = np.arange(1000) + 1000 * day
        sent, clicks = play(test, day, rng, {"a": rate, "b": 0.1}, keys=keys)
        test.reward(sent.id[clicks], 1, now=at(day))
        again = np.repeat(keys[sent.action == "a"], 2)
        test.decide(None, n_rounds=len(again), keys=again, now=at(day))
    report = test.report(now=at(4))
    assert (report.winner, problems(report)) == (winner, [])
    assert_allclose(report.arms["reward"], [rate / 3, 0.1], atol=0.015)
    assert_allclose(report.per_key["reward"], [rate, 0.1], atol=0.02)
    assert report.per_key["keys"].sum() == 4000
    assert "each key's total reward" in report.advice
    assert "What does each key bring?" in str(report)


@pytest.mark.parametrize("sign", [1, -1])
def test_figures_keep_the_sign_of_the_rewards(sign, rng):
    test = started()
    sent, clicks = play(test, 0, rng, n=300)
    test.reward(sent.id[clicks], sign * rng.lognormal(3, 2, clicks.sum()), now=at(0))
    report = test.report(now=at(1))
    figures = sign * np.array(report.arms[["reward", "low", "high"]].tolist())
    assert figures.min() == 0
    assert report.per_key is None


def test_an_arm_about_which_nothing_is_known_says_so_and_does_not_lead(rng):
    arms = [f"arm {k}" for k in range(40)]
    test, rates = started(arms), dict.fromkeys(arms, 0.05) | {"arm 39": 0.5}
    play_days(test, [0], rng, rates, n=2000)
    play_days(
        test, range(1, 5), rng, rates, 2000, limits=Limits(capacity={"arm 39": 0})
    )
    report = test.report(now=at(5))
    figures = np.array(report.arms[["reward", "low", "high"]].tolist())
    assert figures.min() >= 0
    assert figures.max() <= 1
    assert report.arms["reward"].argmax() == 39
    assert np.isnan(report.arms["best"][39])
    assert re.search(r"arm 39 .* unknown +too few data", str(report))
    assert "'arm 39' is ahead" not in report.advice


@pytest.mark.slow
def test_the_interval_widens_with_the_variance_and_not_with_the_rounds(rng):
    def width_in_errors(rewards):
        log, n = make_log([0] * len(rewards), rewards, [1] * len(rewards)), len(rewards)
        found = off_policy_value(
            ArmBandit(arms=[0]), None, log, method="ips", anytime=True
        )
        return np.ptp(found.interval) / 2 / (rewards.std() / np.sqrt(n))

    noise = rng.normal(size=20_000)
    for rewards in noise, noise * np.arange(20_000) ** 2:
        age = np.sum(rewards**2) / np.sum(rewards[:1000] ** 2)
        robbins = np.sqrt((1 + 1 / age) * np.log((1 + age) / 0.05**2))
        assert width_in_errors(rewards) == pytest.approx(robbins, rel=0.02)


def test_the_share_that_is_advised_can_be_set(rng):
    test, rates = started("ab"), {"a": 0.1, "b": 0.13}
    capacity = {"a": 300}
    for day, share in enumerate([0.3, 0.06, 0.06, 0.06]):
        limits = Limits(capacity=capacity, share={"a": (share, share)})
        play_days(test, [day], rng, rates, limits=limits)
    advice = test.report(now=at(4)).advice
    share = ast.literal_eval(re.search(r"Limits\(share=(.*?})\)", advice)[1])
    sent, _ = play(test, 4, rng, rates, limits=Limits(capacity=capacity, share=share))
    assert np.sum(sent.action == "a") == 300


def test_under_a_capacity_no_share_beyond_it_is_advised(rng):
    test = started("ab")
    limits = Limits(capacity={"a": 60}, share={"a": (0.06, 1)})
    play_days(test, range(4), rng, {"a": 0.1, "b": 0.1}, limits=limits)
    advice = test.report(now=at(4)).advice
    assert "Limits(" not in advice
    assert "capacity, budget or share that holds 'a' back" in advice


def test_a_forecast_is_a_range_that_holds():
    test, forecasts = started("ab"), []
    for day in range(20):
        sent = test.decide(None, n_rounds=1000, now=at(day))
        for arm, every in ("a", 10), ("b", 7):
            test.reward(sent.id[sent.action == arm][3::every], 1, now=at(day))
        if (report := test.report(now=at(day + 1))).winner:
            break
        found = re.search(r"take ([\d,]+) to ([\d,]+) more rounds", report.advice)
        forecasts.append([int(n.replace(",", "")) for n in found.groups()])
    assert report.winner == "b"
    assert len(forecasts) >= 2
    for k, (least, most) in enumerate(forecasts):
        assert least <= 1000 * (day - k) <= most


@pytest.mark.parametrize(("bad_day", "value", "share"), [(0, 2, 1), (2, 20, 0.1)])
def test_a_day_of_inflated_clicks_names_no_winner(bad_day, value, share, rng):
    test = started("ab")
    for day in range(3):
        sent, clicks = play(test, day, rng, {"a": 0.2, "b": 0.18}, 6000)
        is_bad = (sent.action[clicks] == "b") & (rng.random(clicks.sum()) < share)
        values = np.where(is_bad & (day == bad_day), value, 1)
        values[:3] = 2  # a few real double clicks
        test.reward(sent.id[clicks], values, now=at(day))
    report = test.report(now=at(3))
    assert (report.action, report.winner) == ("mend", None)
    (problem,) = problems(report)
    assert f"on 2030-01-0{bad_day + 1} many are {value}." in problem
    follow(test, problem, "exclude")
    report = test.report(now=at(3))
    assert problems(report) == []
    assert_allclose(report.arms["reward"], [0.2, 0.18], atol=0.015)


@pytest.mark.parametrize(
    "rewards",
    [
        lambda rng, day: rng.poisson(0.003 * (1 + day), 1000),
        lambda rng, day: rng.poisson(0.05 * (1 + day), 1000),
        lambda rng, day: rng.poisson(1.0 if day == 4 else 0.02, 1000),
        lambda rng, day: (rng.random(1000) < 0.1) * (1 if day < 3 else 2),
        lambda rng, day: (rng.random(1000) < 0.1) * (0.8 if day == 4 else 1),
        lambda rng, day: rng.choice([0, 1, 5], 1000, p=[0.99, 0.008, 0.002]),
    ],
    ids=["rare", "growing", "campaign", "new price", "sale", "two prices"],
)
def test_counts_and_prices_are_not_taken_for_inflated_clicks(rewards, rng):
    test = started()
    for day in range(10):
        sent = test.decide(None, n_rounds=1000, now=at(day))
        test.reward(sent.id, rewards(rng, day), now=at(day))
    assert problems(test.report(now=at(10))) == []


def test_the_spend_of_a_day_allows_for_the_night():
    test, limits = started("a"), Limits(cost={"a": 1}, budget=50)
    for time in [0.4, 0.7, 1.4, 1.7, 2.4, 2.7]:
        test.decide(None, n_rounds=50, limits=limits, now=at(time))
    assert "300 in all, or about 100 a day" in " ".join(
        str(test.report(now=at(4))).split()
    )


def test_the_days_of_a_zone_add_up_as_pandas_groups_them(url, rng):
    test, limits = started(url=url), Limits(cost={"a": 0.5}, budget=1000)
    assert len(test.daily()) == 0
    times = np.sort(rng.uniform(66, 72, 30))  # the clocks change in between
    for day in times:
        play_days(test, [day], rng, n=20, limits=limits)
    test.exclude(arms="b", end=at(69))
    zone, now = "America/New_York", at(72)
    days, table = test.daily(timezone=zone, now=now), test.export(now=now)
    table["reward"] = table["reward"].where(~table["open"])
    groups = table.groupby(table["time"].dt.tz_convert(zone).dt.date)
    assert days["day"].tolist() == list(groups.groups)
    assert_allclose(days["decisions"], groups.size())
    for name in "open", "excluded", "cost":
        assert_allclose(days[name], groups[name].sum())
    assert_allclose(days["mean_reward"], groups["reward"].mean())
    assert_allclose(days["max_reward"], groups["reward"].max())
