"""Named metrics, and the bounds that an experiment keeps. A day is ten seconds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    NTKUCB,
    ArmBandit,
    Experiment,
    Limits,
    LinUCB,
    SupNTKUCB,
    make_pipeline,
)

ARMS = np.array(["none", "mild", "pushy"])


def started(url="sqlite://", policy=None, seed=0, **options):
    bandit = ArmBandit(policy, arms=ARMS, random_state=seed)
    return Experiment("test", bandit, url=url, window=10, **options)


def campaign(X):
    """Return the rates of sales and of complaints. "pushy" harms half of the people."""
    harms = np.outer(X["x"] > 0, [0, 0, 0.2]) + 0.01
    return np.tile([0.05, 0.1, 0.3], (len(X), 1)), harms


def play(test, world, n_days, n=500, seed=0, first=0, context=True):
    """Return the true mean reward and metric of each day."""
    rng, means = np.random.default_rng(seed), []
    for day in range(first, first + n_days):
        X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
        sent = test.decide(
            X if context else None, n_rounds=1 if context else n, now=10 * day
        )
        sales, harms = (rates[sent.action[:, None] == ARMS] for rates in world(X))
        test.reward(sent.id[rng.random(n) < sales], 1, now=10 * day)
        test.reward(sent.id[rng.random(n) < harms], 1, metric="complaint", now=10 * day)
        test.learn(now=10 * day + 10)
        means.append([sales.mean(), harms.mean()])
    return np.array(means)


def test_a_metric_follows_the_rules_of_the_reward(url):
    test = started(url, LinUCB(), default_reward=-1)
    a, b, c, d = test.decide({"time": [1, 2, 3, 4]}, now=0).id
    test.reward(a, 7, now=1)
    test.reward(
        [a, a, b, c],
        [1, 2, 5, 9],
        metric="time",
        event_ids=[1, 2, 1, 1],
        now=[1, 1, 1, 11],
    )
    test.reward(d, 1, metric="complaint", now=1)
    test.learn(now=10)
    test.reward(b, 4, metric="time", event_ids=1, now=99)
    assert test.log(metric="time", now=99)[1]["reward"].tolist() == [3, 4, 0, 0]
    assert test.log(now=99)[1]["reward"].tolist() == [7, -1, -1, -1]
    assert not test.status(now=99).needs_repair
    names = ["complaint", "metric_time", "context_time"]
    assert test.export()[names].to_numpy().T.tolist() == [
        [0, 0, 0, 1],
        [3, 4, 0, 0],
        [1, 2, 3, 4],
    ]
    test.update(window=11)
    assert test.log(metric="time", now=99)[1]["reward"].tolist() == [3, 4, 9, 0]
    with pytest.raises(ValueError, match=r"'tmie'.*\['complaint', 'time'\]"):
        test.log(metric="tmie", now=99)


@pytest.mark.slow
def test_it_spares_those_whom_the_best_arm_harms():
    test = started(guardrails={"complaint": (None, 0.03)})
    reward, metric = play(test, campaign, 24)[12:].mean(axis=0)
    # At best, a fifth of those who are harmed get "pushy" too, and the others "mild".
    assert reward >= 0.9 * (0.6 * 0.3 + 0.4 * 0.1)
    assert metric <= 1.1 * 0.03
    assert test.report(now=240).problems == []


def steady(X):
    return np.tile([0.1, 0.1, 0.9], (len(X), 1)), np.tile([0, 0.2, 0.8], (len(X), 1))


@pytest.mark.parametrize("policy", [None, NTKUCB()], ids=["random", "deterministic"])
def test_without_context_it_mixes_arms_with_true_propensities(policy):
    test = started(
        policy=policy,
        guardrails={"complaint": (None, 0.3)},
        control="mild",
        holdout=0.2,
    )
    reward, metric = play(test, steady, 6, n=1000, context=False)[3:].mean(axis=0)
    assert metric == pytest.approx(0.3, abs=0.025)
    assert reward >= 0.9 * (0.1 + 0.8 * 0.26 / 0.8)
    sent = test.decide(None, n_rounds=4000, now=60)
    for arm in ARMS:
        chosen = sent.action == arm
        assert_allclose(sent.propensity[chosen], chosen.mean(), atol=0.025)


def test_a_lower_bound_and_a_change_of_bounds(url):
    def reversed_world(X):
        return steady(X)[0][:, ::-1], steady(X)[1]

    test = started(url)
    play(test, reversed_world, 1, n=1500, context=False)

    def share():
        return np.mean(
            started(url).decide(None, n_rounds=1500, now=99).action == "pushy"
        )

    assert share() < 0.05
    for least in (0.4, 0.6):
        test.update(guardrails={"complaint": (least, None)})
        assert share() == pytest.approx(least / 0.8, abs=0.06)
    test.add_arm("new").remove_arm("new")
    assert share() == pytest.approx(0.75, abs=0.06)
    test.update(guardrails={})
    assert share() < 0.05


def test_two_guardrails_hold_together(rng):
    bounds = {"complaint": (None, 0.2), "cost": (None, 0.4)}
    test = started(guardrails=bounds)
    for day in range(3):
        sent = test.decide(None, n_rounds=1500, now=10 * day)
        arm = (sent.action[:, None] == ARMS).argmax(axis=1)
        test.reward(sent.id, rng.normal(np.array([0, 0.5, 1])[arm]), now=10 * day)
        for name, k in (("complaint", 2), ("cost", 1)):
            values = rng.normal(arm == k, 0.3)
            test.reward(sent.id, values, metric=name, now=10 * day)
        test.learn(now=10 * day + 10)
    # After 3,000 rounds, each margin of two standard errors is about 0.02.
    assert_allclose(np.bincount(arm) / 1500, [0.44, 0.38, 0.18], atol=0.03)


def test_a_guardrail_that_cannot_be_met_is_a_problem_and_it_does_the_least_harm():
    def harmful(X):
        return steady(X)[0], np.tile([0.3, 0.2, 0.5], (len(X), 1))

    test = started(guardrails={"complaint": (None, 0.1)})
    assert play(test, harmful, 5, context=False)[-1, 1] < 0.215
    (problem,) = test.report(now=50).problems
    assert "guardrail on 'complaint' cannot be met" in problem
    assert "update(guardrails=...)" in problem


def test_a_corrected_metric_changes_the_prices(rng):
    X = pd.DataFrame({"x": rng.normal(size=600)})
    bandit = make_pipeline(StandardScaler().fit(X), ArmBandit(LinUCB(), arms=ARMS))
    options = {
        "url": "sqlite://",
        "window": 10,
        "guardrails": {"complaint": (None, 0.1)},
    }
    test = Experiment("test", bandit, **options)
    sent = test.decide(X, now=0)
    pushed = sent.id[sent.action == "pushy"]
    test.reward(pushed, 1, now=0)
    test.reward(pushed, 1, metric="complaint", now=0)
    test.learn(now=10)
    assert np.mean(test.decide(X, now=50).action == "pushy") < 0.15
    test.reward(pushed, 0, metric="complaint", now=50)
    test.learn(now=50)
    assert np.mean(test.decide(X, now=50).action == "pushy") > 0.95


def test_bad_guardrails_and_metrics_name_their_cause(url):
    bounds = {"complaint": (None, 0.01)}
    test = started(url, guardrails=bounds)
    cases = {
        "dict by metric": lambda: started(guardrails=[0.01]),
        "a pair such as": lambda: started(guardrails={"complaint": 0.01}),
        r"got \(None, None\)": lambda: test.update(guardrails={"c": (None, None)}),
        r"\(least, most\)": lambda: test.update(guardrails={"c": (1, 0)}),
        "finite number": lambda: test.update(guardrails={"c": (None, "1%")}),
        "non-empty string; got ''": lambda: test.update(guardrails={None: (0, 1)}),
        "non-empty string; got 3": lambda: test.reward(1, 1, metric=3),
        "too large": lambda: test.reward(1, 1e200, metric="complaint"),
        "Sup policy": lambda: started(policy=SupNTKUCB(), guardrails=bounds),
        "not for slates": lambda: test.decide(None, top_k=2),
        "started with guardrails": lambda: started(url, guardrails={"c": (0, 1)}),
    }
    for message, call in cases.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    test.update(guardrails={"c": (0, 1)})
    assert len(started(url, guardrails=bounds).decide(None).id) == 1


def test_a_guardrail_holds_beside_limits():
    test = started(guardrails={"complaint": (None, 0.3)})
    play(test, steady, 2, n=1000, context=False)
    limits = Limits(capacity={"pushy": 100})
    sent = test.decide(None, n_rounds=1000, limits=limits, now=20)
    assert 90 <= np.sum(sent.action == "pushy") <= 100


@pytest.mark.parametrize(
    "limits",
    [Limits(share={"pushy": (0.7, 1)}), Limits(capacity={"none": 20, "mild": 100})],
    ids=["share", "capacity"],
)
def test_a_guardrail_that_limits_break_is_a_problem_until_they_are_lifted(limits, rng):
    test, found = started(guardrails={"complaint": (None, 0.3)}), []
    for day in range(4):
        own = limits if day < 3 else None
        sent = test.decide(None, n_rounds=400, limits=own, now=10 * day)
        sales, harms = (r[sent.action[:, None] == ARMS] for r in steady(sent.id))
        test.reward(sent.id, rng.random(400) < sales, now=10 * day)
        test.reward(sent.id, rng.random(400) < harms, metric="complaint", now=10 * day)
        test.learn(now=10 * day + 10)
        found.append(test.status(now=10 * day + 10).problems)
    assert [len(problems) for problems in found] == [0, 1, 1, 0]
    assert "'complaint' is not being kept: its bound is 0.3, and its" in found[2][0]


def test_a_guarded_metric_that_never_comes_is_a_problem():
    test = started(policy=LinUCB(), guardrails={"complaint": (None, 0.01)})
    ids = test.decide(None, n_rounds=2000, now=0).id
    test.reward(ids[::5], 1, now=0)
    test.reward(ids[::9], 1, metric="complaints", now=0)
    test.reward(ids[::9], 1, metric="complaint", now=11)
    late, problem = test.report(now=12).problems
    assert "223 of 223 events of the metric 'complaint' came after" in late
    assert "guardrail on 'complaint' has nothing to act on" in problem
    test.reward(ids[::9], 0, metric="complaint", now=1)
    assert test.report(now=12).problems == []


def test_late_events_of_a_metric_are_a_problem_until_they_count():
    bandit = ArmBandit(arms=["a", "b"], random_state=0)
    emails = Experiment("emails", bandit, url="sqlite://", window="1h")
    sent = emails.decide(None, n_rounds=100, now=0)
    emails.reward(sent.id[::2], 1, now=0)
    emails.reward(sent.id[:4], 1, metric="unsubscribe", now=[60, 60, 60, 9000])
    (problem,) = emails.status(now=9999).problems
    assert "1 of 4 events of the metric 'unsubscribe'" in problem
    assert "update(window='3h')" in problem
    assert emails.update(window="3h").status(now=11_000).problems == []
