"""What a report tells its reader to do, and its spend, metrics and segments."""

import datetime
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from pages import ROOT

from sknbandit import ArmBandit, Experiment, Limits, LinUCB, make_log
from sknbandit.__main__ import main

DAY = 86_400


def started(arms="abc", policy=None, url="sqlite://", **options):
    bandit = ArmBandit(policy, arms=list(arms), random_state=0)
    return Experiment("test", bandit, url=url, **options)


def play(test, days, rates, rng, n=1000, **options):
    """Return each day's decisions. Nothing is learned, so the shares stay even."""
    found = []
    for day in days:
        found.append(sent := test.decide(None, n_rounds=n, now=day * DAY, **options))
        clicks = rng.random(n) < [rates[arm] for arm in sent.action]
        test.reward(sent.id[clicks], 1, now=day * DAY)
    return found


def words(report):
    return re.sub("[ \n]+", " ", str(report))


def test_a_winner_beyond_the_budget_is_not_shipped(url, rng):
    test = started(["none", "email", "call"], url=url, control="none", holdout=0.1)
    rates = {"none": 0.03, "email": 0.15, "call": 0.6}
    play(test, range(4), rates, rng, limits=Limits(cost={"call": 2}, budget=150))
    report = test.report(now=3.5 * DAY)
    assert (report.winner, report.action, report.spend) == ("call", "keep", 600)
    assert "do not ship it. Keep the bandit." in report.advice
    assert "What to do now: Keep the bandit." in words(report)
    for text in words(report), report.to_html():
        assert "would cost about 2,000 a day, and the spend is 150 a day" in text
        assert "600 in all" in text
    test.exclude(end=DAY)  # the money is still spent
    assert test.report(now=3.5 * DAY).spend == 600
    assert test.report(now=1.5 * DAY).spend == 300
    assert "Keep the bandit, and resume its" in words(test.report(now=70 * DAY))


def test_a_winner_within_the_spend_is_shipped(rng):
    test, limits = started(), Limits(cost={"a": 2, "c": 0.1}, budget=600)
    play(test, range(2), {"a": 0.1, "b": 0.1, "c": 0.3}, rng, limits=limits)
    report = test.report(now=2 * DAY)
    assert report.action == "ship"
    assert "What to do now: Ship 'c' to everyone." in words(report)


def test_a_winner_under_a_capacity_is_not_shipped(rng):
    test, limits = started(), Limits(capacity={"c": 60})
    play(test, range(3), {"a": 0.1, "b": 0.1, "c": 0.6}, rng, limits=limits)
    report = test.report(now=3 * DAY)
    assert (report.winner, report.action) == ("c", "keep")
    assert "'c' got only 6% of the latest rounds" in report.advice


def test_a_winner_that_some_may_not_get_is_not_shipped(rng):
    test, mask = started("ab"), np.c_[np.ones(1000), np.arange(1000) % 2] > 0
    play(test, range(2), {"a": 0.1, "b": 0.4}, rng, available=mask)
    report = test.report(now=2 * DAY)
    assert (report.winner, report.action, report.spend) == ("b", "keep", 0)
    assert "available in only 50%" in report.advice


def test_a_bandit_that_beats_the_winner_by_personalising_is_kept(rng):
    bandit = ArmBandit(LinUCB(epsilon=0.4), arms=["a", "b"], random_state=0)
    bandit.fit([[1], [-1]] * 100, make_log(list("aabb") * 50, [1, 0, 0, 1] * 50))
    test = Experiment("test", bandit, url="sqlite://")
    sent = test.decide(X := rng.choice([1, -1], (6000, 1), p=[0.6, 0.4]), now=0)
    test.reward(sent.id, (sent.action == "a") == (X[:, 0] > 0), now=0)
    report = test.report(by=0, now=DAY)
    assert (report.winner, report.action) == ("a", "keep")
    assert "earns more than even 'a'" in report.advice
    assert report.segments[["value", "best", "is_winner"]].tolist() == [
        (-1, "b", True),
        (1, "a", True),
    ]


def test_a_bandit_that_does_worse_gives_way_to_the_control(rng):
    test = started("abcd", control="a", holdout=0.2)
    play(test, range(2), {"a": 0.3, "b": 0.3, "c": 0.01, "d": 0.01}, rng)
    report = test.report(now=2 * DAY)
    assert (report.winner, report.action) == (None, "ship")
    assert "Go back to 'a'." in words(report)


def test_each_metric_has_its_lift_and_a_guardrail_stops_the_winner(rng):
    test = started("ab", control="a", guardrails={"unsubscribe": (None, 0.15)})
    for sent in play(test, range(4), {"a": 0.1, "b": 0.3}, rng):
        time = test.export().set_index("id")["time"][sent.id[0]]
        leaves = sent.id[sent.action == "b"][::5]
        test.reward(leaves, 1, metric="unsubscribe", now=time)
        test.reward(sent.id, rng.normal(5, 1, 1000), metric="minutes", now=time)
    report = test.report(now=4 * DAY)
    assert list(report.metrics) == ["minutes", "unsubscribe"]
    for name, truth in {"minutes": 0, "unsubscribe": 0.1}.items():
        low, high = report.metrics[name].interval
        assert truth - 0.1 < low < truth < high < truth + 0.1
    assert (report.winner, report.action) == ("b", "keep")
    assert "would break the guardrail on 'unsubscribe', with about 20" in report.advice
    assert "at most 15%" in words(report)
    assert "at most 15%" in report.to_html()


def test_it_gives_one_message_while_a_lead_may_be_luck():
    n_near_certain = 0
    for rng in map(np.random.default_rng, range(3)):
        test = started()
        for day in range(5):
            play(test, [day], {"a": 0.04, "b": 0.05, "c": 0.08}, rng)
            report = test.report(now=(day + 1) * DAY)
            table = str(report).split("\n\n")[-1]
            assert ("winner" in table) == (report.winner is not None)
            if report.winner is None:
                n_near_certain += np.nanmax(report.arms["best"]) > 0.99
                assert "99%" not in words(report).split("Arm Rounds")[0]
                assert "over 99%" not in table + report.to_html()
                assert table.count("ahead so far") == 1
    assert n_near_certain


def test_open_decisions_are_counted_and_it_says_how_long_to_wait():
    test = started()
    assert "Start making decisions." in words(test.report())
    test.decide(None, n_rounds=1000, now="2030-03-01 09:00")
    test.decide(None, n_rounds=500, now="2030-03-01 12:00")
    report = test.report(now="2030-03-01 15:00")
    assert report.action == "wait"
    for text in words(report), report.to_html():
        assert "As of 2030-03-01 15:00 UTC" in text
        assert "Wait about 18 hours." in text
        assert "1,500 rounds, which will count by 2030-03-02 12:00 UTC" in text


def test_without_a_result_it_says_how_long_to_wait():
    for every, title in (
        (10, "Wait, and look again in about 2 days."),
        (7, r"Wait .*\d"),
    ):
        test = started("ab")
        for day in range(2):
            sent = test.decide(None, n_rounds=500, now=day * DAY)
            for arm, step in ("a", 10), ("b", every):
                test.reward(sent.id[sent.action == arm][::step], 1, now=day * DAY)
        report = test.report(now=2 * DAY)
        assert report.action == "wait"
        assert re.search(f"What to do now: {title}", words(report).split(" It is")[0])


def test_it_says_when_decisions_have_stopped(rng):
    test = started()
    play(test, range(3), dict.fromkeys("abc", 0.1), rng)
    assert "Decisions have stopped" not in words(test.report(now=5 * DAY))
    text = words(test.report(now=72 * DAY))
    assert "Decisions have stopped: the last was 1970-01-03 00:00 UTC, 70 days" in text
    assert "What to do now: Resume the decisions, or end the experiment." in text
    test.remove_arm("a").remove_arm("b")
    assert "What to do now: Add an arm." in words(test.report(now=5 * DAY))


def test_once_the_data_are_mended_it_stops_asking_for_that(rng):
    test, rates = started("ab"), {"a": 0.2, "b": 0.3}
    play(test, range(2), rates, rng)
    play(test, [2], rates | {"b": 0}, rng)
    test.learn(now=3 * DAY)
    report = test.report(now=3 * DAY)
    assert report.action == "mend"
    assert "What to do now: Mend the data." in words(report)
    test.exclude(start=2 * DAY, end=3 * DAY)
    text = words(report := test.report(now=3 * DAY))
    assert (report.action, report.problems) == ("ship", [])
    assert "mend" not in text.lower()
    assert "Excluded: 1,000 rounds." in text
    assert "at its next 'learn'" in text
    test.learn(now=3 * DAY)
    assert "at its next 'learn'" not in words(test.report(now=3 * DAY))


def test_names_are_printed_as_typed_in_aligned_columns(rng):
    arms = ["10\xa0€ off", "🎁 gift", "", "red\x1b[31m", "a long name " * 8 + "ends"]
    test = started(arms, control=arms[0])
    play(test, [0], dict(zip(arms, [0.7, 0.4, 0.2, 0.1, 0], strict=True)), rng, 3000)
    text = str(test.report(now=DAY))
    assert "'10\xa0€" in text
    assert "\\xa0" not in text
    header, *lines = text.split("\n\n")[-1].split("\n")
    names = [line.split("  ")[0] for line in lines]
    assert names == [*arms[:2], "''", r"'red\x1b[31m'", arms[-1], ""]
    del lines[4]  # a long name has a line to itself
    assert {len(line) + line.count("🎁") for line in lines} == {len(header)}
    assert len(header) <= 80


@pytest.mark.parametrize(
    ("size", "shown"), [(3.8e-5, "0.000038"), (3.8e7, "38,000,000")]
)
def test_small_and_large_numbers_have_no_exponent(size, shown):
    test = started("ab")
    sent = test.decide(None, n_rounds=200, now=0)
    test.reward(sent.id, np.where(sent.action == "a", size, size / 2), now=0)
    report = test.report(now=DAY)
    for text in str(report), report.to_html().split("</style>")[1]:
        assert shown in text
        assert not re.search(r"\de[-+]\d", text)


def segmented(values, rng, **options):
    test = started("ab", **options)
    sent = test.decide([{"x": value} for value in values], now=0)
    test.reward(sent.id[rng.random(len(values)) < 0.2], 1, now=0)
    return test


DATES = [datetime.date(2030, 1, 1) + datetime.timedelta(k) for k in range(100)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["b", "a", None, "", "a"], {"a": 2, "b": 1, None: 2}),
        ([10, 9, np.nan, 9.0], {9: 2, 10: 1, None: 1}),
        ([True, False, True], {False: 1, True: 2}),
        (["CH", 41, "41"], {"41": 2, "CH": 1}),
        (
            [*range(100), None],
            {"under 20": 20, "20 to under 40": 20, "40 to under 60": 20}
            | {"60 to under 80": 20, "80 or more": 20, None: 1},
        ),
        (
            [0.0] * 900 + [*np.arange(1, 21) / 8],
            {"under 0.12": 900, "0.12 or more": 20},
        ),
        (
            [*DATES, *[DATES[50]] * 900],
            {"before 2030-02-20": 50, "from 2030-02-20": 950},
        ),
        (["CH"] * 5 + [f"id{k}" for k in range(500)], {"CH": 5, "(all others)": 500}),
        (DATES[:2], dict.fromkeys(DATES[:2], 1)),
        ([None, None], {None: 2}),
    ],
)
def test_a_column_is_cut_into_segments(values, expected, rng):
    report = segmented(values, rng).report(by="x", now=DAY)
    assert report.segments[["value", "rounds"]].tolist() == list(expected.items())
    assert ("(missing)" in report.to_html()) == (None in expected)


def test_there_are_few_segments_and_their_ranges_allow_for_their_number(rng):
    values = [f"v{k}" for k in rng.integers(30, size=6000)]
    test = segmented(values, rng, control="a")
    segments = pd.DataFrame(test.report(by="x", now=DAY).segments).set_index("value")
    assert (len(segments), segments["rounds"].sum()) == (20, 6000)
    assert not segments["is_winner"].any()
    first = segments.iloc[0]
    test.exclude(ids=test.export().query("x != @first.name")["id"])
    alone = test.report(confidence=1 - 0.05 / 20, now=DAY).lift
    assert [alone.value, *alone.interval] == pytest.approx([*first["lift":"high"]])


def test_late_rewards_that_decide_a_segment_leave_it_without_a_winner(rng):
    test, is_rare = started("ab"), np.arange(6000) < 1000
    sent = test.decide({"is_rare": is_rare}, now=0)
    clicks = rng.random(6000) < np.where(sent.action == "b", 0.5, 0.2)
    is_late = is_rare & (sent.action == "b") & (rng.random(6000) < 0.95)
    test.reward(sent.id[clicks], 1, now=1.1 * DAY * is_late[clicks])
    report = test.report(by="is_rare", now=1.2 * DAY)
    assert report.winner == "b"
    assert report.segments["is_winner"].tolist() == [True, False]


def test_segments_of_no_rounds_of_no_column_and_on_the_command_line(url, rng, capsys):
    test = started(url=url)
    assert test.report().segments is None
    assert len(test.report(by="plan").segments) == 0
    test.decide({"plan": ["basic", "plus"]}, now=0)
    assert len(test.report(by="plan", now=1).segments) == 0
    with pytest.raises(ValueError, match=r"'plans' is not a column.*\['plan'\]"):
        test.report(by="plans")
    assert main(["report", "test", "--url", url, "--by", "plan"]) == 0
    assert re.search("plan +Rounds.*\nbasic +1 .*\nplus +1 ", capsys.readouterr().out)


def test_a_report_of_the_release_has_the_new_attributes():
    path = ROOT / "tests" / "stored" / "report" / "report.pickle"
    report = pickle.loads(path.read_bytes())
    assert (report.action, report.metrics, report.segments) == (None, {}, None)
    assert np.isnan(report.spend)
    assert "Chance of best" in report.to_html()
