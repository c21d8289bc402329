"""What a report says, and that it may be read every day. Times are in days."""

import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from helpers import sql
from numpy.testing import assert_allclose
from pages import ROOT
from scipy import stats

from sknbandit import (
    ArmBandit,
    BanditWarning,
    Experiment,
    Limits,
    LinUCB,
    make_log,
    off_policy_lift,
    off_policy_value,
)

DAY = 86_400


def started(policy=None, arms="abc", seed=0, url="sqlite://", **options):
    bandit = ArmBandit(policy, arms=list(arms), random_state=seed)
    return Experiment("test", bandit, url=url, **options)


def play(test, day, rates, rng, n=1000, learns=True, **options):
    sent = test.decide(None, n_rounds=n, now=day * DAY, **options)
    clicks = rng.random(n) < [rates[arm] for arm in sent.action]
    test.reward(sent.id[clicks], 1, now=day * DAY + 1)
    if learns:
        test.learn(now=(day + 1) * DAY)
    return sent, clicks


def welch_width(rewards, held):
    found = stats.ttest_ind(rewards[~held], rewards[held], equal_var=False)
    return np.ptp(found.confidence_interval())


def test_it_finds_the_lift_and_the_winner_and_is_nearly_as_sharp_as_one_test(url, rng):
    test, rates = (
        started(url=url, control="a", holdout=0.1),
        {"a": 0.04, "b": 0.05, "c": 0.08},
    )
    limits = Limits(share=dict.fromkeys("abc", (0.1, 1)))
    days = [play(test, day, rates, rng, limits=limits) for day in range(21)]
    report = pickle.loads(pickle.dumps(test.report(now=21 * DAY)))
    held, actions = (
        np.concatenate([getattr(s, k) for s, _ in days]) for k in ("held_out", "action")
    )
    truth = np.mean([rates[arm] for arm in actions[~held]]) - 0.04
    low, high = report.lift.interval
    assert 0 < low < truth < high
    assert (
        1.4
        < (high - low) / welch_width(1.0 * np.concatenate([c for _, c in days]), held)
        < 1.8
    )
    assert (report.winner, report.problems) == ("c", [])
    table = pd.DataFrame(report.arms).set_index("arm")
    assert (
        table["rounds"].tolist() == np.unique(actions, return_counts=True)[1].tolist()
    )
    assert (table["low"] < pd.Series(rates)).all()
    assert (table["high"] > pd.Series(rates)).all()
    assert_allclose(table["best"], [0, 0, 1], atol=0.01)
    assert "Is it working? Yes." in str(report)


@pytest.mark.slow
def test_a_context_that_predicts_the_reward_sharpens_it(rng):
    test, rewards, held = started(control="a", holdout=0.1), [], []
    for day in range(21):
        sent = test.decide(X := rng.normal(size=(300, 2)), now=day * DAY)
        rewards.append(rng.normal((X[:, 0] ** 2 - 1) / 2**0.5))
        held.append(sent.held_out)
        test.reward(sent.id, rewards[-1], now=day * DAY)
        test.learn(now=(day + 1) * DAY)
    width = np.ptp(test.report(now=21 * DAY).lift.interval)
    assert width < 1.3 * welch_width(np.concatenate(rewards), np.concatenate(held))


@pytest.mark.slow
@pytest.mark.parametrize("world", ["rare", "revenue", "visitors", "drift"])
def test_equal_arms_show_nothing_however_often_one_looks(world):
    n_false = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        test = started(LinUCB(epsilon=0.2), seed=seed, control="a", holdout=0.1)
        habits, is_false = rng.beta(1, 5, 200), False
        for day in range(0, 60, 10):
            keys = rng.integers(200, size=600) if world == "visitors" else None
            sent = test.decide(None, n_rounds=600, keys=keys, now=day * DAY)
            rates = {"rare": 0.005, "revenue": 0.1, "drift": 0.02 + day / 150}
            rewards = 1.0 * (rng.random(600) < rates.get(world, habits[keys]))
            rewards *= rng.lognormal(0, 1.5, 600) if world == "revenue" else 1
            test.reward(sent.id[rewards > 0], rewards[rewards > 0], now=day * DAY)
            test.learn(now=(day + 1) * DAY)
            report = test.report(now=(day + 1) * DAY)
            low, high = report.lift.interval
            is_false |= not low <= 0 <= high or report.winner is not None
        n_false += is_false
    assert n_false <= 1


@pytest.mark.slow
def test_the_estimates_hold_at_all_times_only_if_asked():
    only_a, only_b, n_false = ArmBandit(arms=["a"]), ArmBandit(arms=["b"]), np.zeros(2)
    for rng in map(np.random.default_rng, range(40)):
        log = make_log(
            rng.choice(["a", "b"], 6400), rng.normal(size=6400), [0.5] * 6400
        )
        for anytime in False, True:
            options = {"baseline": only_b, "method": "ips", "anytime": anytime}
            looks = [
                off_policy_lift(
                    only_a, None, log[:n], confidence=0.8, **options
                ).interval
                for n in 200 * 2 ** np.arange(6)
            ]
            n_false[int(anytime)] += any(low * high > 0 for low, high in looks)
    assert n_false[1] <= 0.2 * 40 < n_false[0]


def test_an_anytime_estimate_predicts_each_round_from_earlier_ones_alone(rng):
    X, arms, seen = np.arange(1000.0)[:, None], rng.integers(2, size=1000), []

    class Spy:
        def fit(self, X, y):
            self.latest = X.max()
            return self

        def predict(self, X):
            seen.append(self.latest < X.min())
            return np.zeros(len(X))

    log = make_log(arms, rng.normal(size=1000), [0.5] * 1000, times=X[:, 0])
    i = rng.permutation(1000)
    off_policy_value(
        ArmBandit(arms=[0]), X[i], log[i], reward_model=Spy(), anytime=True
    )
    assert seen == [True] * 4


def adaptive_log(rng, n=60_000, masked=False):
    proba = np.repeat(rng.dirichlet([4, 4, 4], 60), n // 60, axis=0)
    mask = rng.random((n, 3)) < ([1, 0.8, 0.5] if masked else 1)
    proba = proba * mask / (proba * mask).sum(axis=1, keepdims=True)
    arms = (proba.cumsum(axis=1) > rng.random((n, 1))).argmax(axis=1)
    clicks, labels = rng.random(n) < 0.05, np.array(list("abc"))[arms]
    return make_log(labels, clicks, proba[range(n), arms], mask if masked else None)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("arm", "abc")
def test_lost_rounds_are_found_and_named(arm, masked):
    rng, uniform = np.random.default_rng(ord(arm)), ArmBandit(arms=list("abc"))
    log = adaptive_log(rng, masked=masked)
    low, high = off_policy_value(uniform, None, log, method="ips").interval
    assert low < 0.05 < high
    is_lost = (log["action"] == arm) & (log["reward"] == 0) & (rng.random(60_000) < 0.1)
    with pytest.raises(
        (ValueError, BanditWarning) if masked else ValueError,
        match=rf"'{arm}' are missing: it has ([7-9]|1[0-2])%",
    ):
        off_policy_value(uniform, None, log[~is_lost], method="ips")


def test_a_late_arm_and_rounded_propensities_are_not_taken_for_lost_rounds(rng):
    arms = np.r_[rng.integers(2, size=30_000), rng.integers(3, size=90_000)]
    log = make_log(arms, rng.random(120_000) < 0.05, [0.5] * 30_000 + [1 / 3] * 90_000)
    rounded = make_log(arms[30_000:], log["reward"][30_000:], [0.33] * 90_000)
    for each in log, rounded:
        found = off_policy_value(ArmBandit(arms=[0]), None, each, method="snips")
        assert found.value == pytest.approx(0.05, abs=0.004)


def test_each_problem_is_told(url, rng):
    test, rates = started(url=url), dict.fromkeys("abc", 0.2)

    def problems(day):
        return " ".join(test.report(now=day * DAY).problems)

    even = Limits(share=dict.fromkeys("abc", (0.3, 1)))
    for day in range(3):
        sent, clicks = play(test, day, rates, rng, limits=even)
    test.reward(sent.id[clicks], 1, now=3.5 * DAY)  # these are only repeats
    assert problems(3.6) == ""
    test.reward(sent.id[~clicks][:40], 1, now=3.5 * DAY)
    assert "40 of " in problems(3.6)
    assert "after the window of 1 day" in problems(3.6)
    play(test, 3, rates | {"b": 0}, rng, learns=False, limits=even)
    assert "rewards of 'b' have stopped" in problems(4)
    assert "stopped learning" not in problems(4.5)
    assert "stopped learning: 1,000 decisions" in problems(7)
    play(test, 4, dict.fromkeys("abc", 0), rng)
    assert "Rewards have stopped: the last 1,000" in problems(7)
    assert "stopped learning" not in problems(7)
    lost = "arm = 2 AND reward IS NULL AND id - id / 2 * 2 = 0"
    sql(url, f"DELETE FROM sknbandit_decision WHERE {lost}")
    report = test.report(now=7 * DAY)
    assert "the arm 'c' are missing" in report.problems[0]
    assert report.winner is None


@pytest.mark.parametrize("fault", ["stopped", "late"])
def test_an_arm_whose_rewards_fail_loses_to_no_one(fault, rng):
    test = started(arms="ab", control="a")
    for day in range(4):
        rates = {"a": 0.2 * (fault == "stopped" and not day), "b": 0.2}
        sent, _ = play(test, day, rates, rng, learns=False)
        if fault == "late":
            test.reward(sent.id[sent.action == "a"][::5], 1, now=(day + 1.1) * DAY)
    report = test.report(now=4.5 * DAY)
    assert report.lift.interval[0] > 0
    assert report.winner is None
    assert "Is it working? Unsure" in str(report)


def test_a_first_report_claims_little():
    test = started()
    sent = test.decide(None, n_rounds=30, now=0)
    test.reward(sent.id[sent.action == "a"][:2], 1, now=0)
    report = test.report(now=DAY)
    assert report.lift.interval == (0, 0)
    assert "done the same as" in str(report)
    assert 0.5 < report.arms["best"][0] < 0.95
    assert "'a' and 'd' on offer" in test.add_arm("d").report(now=DAY).advice


def test_a_policy_that_does_not_explore_proves_nothing(rng):
    X = rng.normal(size=(4000, 1))
    bandit = ArmBandit(LinUCB(beta=0)).fit(
        [[1], [-1]] * 2, make_log(list("aabb"), [1, 0, 0, 1])
    )
    test = Experiment("test", bandit, url="sqlite://")
    sent = test.decide(X, now=0)
    test.reward(sent.id, X[:, 0] > 0, now=0)  # whichever the arm
    report = test.report(now=DAY)
    assert report.winner is None
    assert (report.arms["low"] <= 0.51).all()
    assert (report.arms["high"] >= 0.49).all()
    assert "next to no chance of 'a', 'b'" in report.problems[0]


def test_an_arm_that_came_at_a_bad_time_is_judged_by_its_own_days(rng):
    test = started(arms="ab")
    play(test, 0, {"a": 0.9, "b": 0.9}, rng, 4000, learns=False)
    test.add_arm("c")
    play(test, 1, {"a": 0.1, "b": 0.1, "c": 0.3}, rng, 2000, learns=False)
    report = test.report(now=2 * DAY)
    assert report.winner == "c"
    assert report.arms["reward"].argmin() == report.arms["best"].argmax() == 2
    assert "removed" in str(test.remove_arm("c").report(now=2 * DAY))


def test_without_a_winner_it_says_what_would_bring_one(rng):
    test = started(arms="ab")
    assert "None is yet" in test.report().advice
    assert "Too early to say" in test.report().to_html()
    for day in range(4):
        limits = Limits(share={"a": (0.05, 0.05)})
        sent = test.decide(None, n_rounds=1000, limits=limits, now=day * DAY)
        for arm, every in ("a", 10), ("b", 7):
            test.reward(sent.id[sent.action == arm][::every], 1, now=day * DAY)
    report = test.report(now=4 * DAY)
    assert report.winner is None
    assert "'b' is ahead of 'a'" in report.advice
    assert "any capacity, budget or share that holds 'a' back" in report.advice
    assert 0.9 < report.arms["best"][1] < 0.99


def test_the_page_stands_alone_and_names_stay_text(rng, tmp_path):
    arms = ["<script>alert(1)</script>", '"><img src=x>', "R&amp;D", *"abcdefg"]
    bandit = ArmBandit(arms=arms, random_state=0)
    test = Experiment("</title><b>", bandit, url="sqlite://", control=arms[1])
    for day in range(3):
        play(test, day, dict.fromkeys(arms, 0.1) | {arms[0]: 0.5}, rng)
    html, tags, texts = test.report(now=3 * DAY).to_html(tmp_path / "a.html"), [], []
    assert (tmp_path / "a.html").read_text() == html
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(
        (tag, dict(attributes))
    )
    parser.handle_data = texts.append
    parser.feed(html)
    assert {*arms, "</title><b>"} <= set(texts)
    assert not {"script", "img", "b", "link"} & {tag for tag, _ in tags}
    assert not any({"src", "href"} & set(attributes) for _, attributes in tags)
    assert [tag for tag, _ in tags].count("svg") == 2
    assert "nan" not in html


def test_a_report_that_an_earlier_release_pickled_opens_whole():
    folder = ROOT / "tests" / "stored" / "report"
    report = pickle.loads((folder / "report.pickle").read_bytes())
    assert f"{report}\n" == (folder / "report.txt").read_text()
    assert report.winner == "c"
    assert report.to_html().count("<svg") == 2
