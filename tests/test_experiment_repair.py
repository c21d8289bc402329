"""Mending an experiment: corrections, exclusions, updates and erasure."""

import datetime
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa
from helpers import kill_at_each_statement, sql
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV

from sknbandit import (
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    Experiment,
    LinUCB,
    make_log,
    make_pipeline,
    off_policy_value,
)

MEMORY = "sqlite://"
pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork")


def started(url=MEMORY, policy=None, arms="ab", **options):
    bandit = ArmBandit(policy, arms=list(arms), random_state=0)
    return Experiment("test", bandit, url=url, **{"window": 10} | options)


def linear(url=MEMORY, **options):
    return started(url, LinUCB(sigma=1.0, epsilon=0.5), **options)


def play(test, n_days, n=20, first=0):
    """Decide, reward and learn on each day of ten seconds. Return the decisions."""
    rng, days = np.random.default_rng(first), []
    for day in range(first, first + n_days):
        X = pd.DataFrame({"x": rng.normal(size=n)})
        days.append(sent := test.decide(X, keys=range(n), now=10 * day))
        test.reward(sent.id, X["x"] * (sent.action == "a") + 1, now=10 * day)
        test.learn(now=10 * day + 10)
    return days


def assert_it_has_learned_its_log(test, now=1e6):
    X, log = test.log(now=now)
    once = ArmBandit(LinUCB(sigma=1.0), arms=test.all_arms_).fit(X, log)
    columns = [test.all_arms_.index(arm) for arm in test.bandit.arms_]
    assert_allclose(test.bandit.coef_, once.coef_[columns], atol=1e-9)


@pytest.fixture
def n_rows_learned(monkeypatch):
    sizes, partial_fit = [], ArmBandit.partial_fit

    def counted(self, X, y):
        sizes.append(len(X))
        return partial_fit(self, X, y)

    monkeypatch.setattr(ArmBandit, "partial_fit", counted)
    return sizes


def test_a_correction_after_learn_counts_in_the_report_and_the_model(url, rng):
    test = started(url)
    sent = test.decide(None, n_rounds=1000, now=0)
    wrong, right = sent.id[sent.action == "a"], sent.id[sent.action == "b"][::3]
    test.reward([*wrong, *right], 1, now=1)
    test.learn(now=10)
    assert test.report(now=10).winner == test.bandit.predict(None) == "a"
    test.reward(wrong, 0, now=500)
    assert test.report(now=500).winner == "b"
    assert test.status(now=500).needs_repair
    assert test.learn(now=500) == 0
    assert not test.status(now=500).needs_repair
    assert test.bandit.predict(None) == "b"
    assert test.report(now=500).problems == []


@pytest.mark.parametrize("cure", ["correct", "exclude"])
def test_a_day_of_rewards_that_were_too_large_can_be_undone(cure, rng):
    test, rates = started(arms="abc"), {"a": 0.1, "b": 0.1, "c": 0.3}
    for day in range(2):
        sent = test.decide(None, n_rounds=600, now=10 * day)
        clicked = rng.random(600) < [rates[arm] for arm in sent.action]
        test.reward(sent.id[clicked], 1, now=10 * day)
    test.reward(wrong := sent.id[clicked & (sent.action == "a")], 100, now=11)
    test.learn(now=20)
    assert (test.decide(None, n_rounds=600, now=25).action == "a").mean() > 0.5
    if cure == "correct":
        test.reward(wrong, 1, now=30)
    else:
        test.exclude(start=10, end=20, reason="The scorer was broken.")
    test.learn(now=30)
    assert test.bandit.predict_rewards(None).max() < 0.5
    assert (test.decide(None, n_rounds=600, now=30).action == "a").mean() < 0.1


def test_clicks_count_even_if_learn_ran_ahead_of_the_clock(url):
    test = linear(url, window="1h")
    ids = test.decide([[1.0]] * 50).id
    assert test.learn(now=time.time() + 8 * 3600) == 50
    test.reward(ids, 1)
    test.learn()
    assert test.log(now=time.time() + 3600)[1]["reward"].all()
    assert_allclose(test.bandit.predict_rewards([[1.0]]), 1)


@pytest.mark.parametrize("early", ["2030-01-01 01:00", "1999-01-01", 0])
def test_a_reward_before_its_decision_names_time_zones(early):
    test = linear()
    ids = test.decide(None, n_rounds=2, now="2030-01-01 09:00").id
    with pytest.raises(ValueError, match=r"before its decision.*time zones"):
        test.reward(ids, 1, now=early)
    test.reward(ids[0], 1, now="2030-01-01 08:58")  # a clock that is a little behind
    assert test.log(now="2031-01-01")[1]["reward"].tolist() == [1, 0]


def test_two_values_for_one_id_name_event_ids(url):
    test = linear(url)
    (id_,) = test.decide(None, now=0).id
    for events in (None, "order"):
        with pytest.raises(ValueError, match=r"90 and 10.*event_ids"):
            test.reward([id_, id_], [90, 10], event_ids=events, now=0)
    test.reward([id_, id_], [90, 90], now=0)
    assert test.log(now=10)[1]["reward"] == 90


def test_repeats_leave_one_row_and_nothing_to_repair(url):
    test = linear(url)
    (id_,) = test.decide(None, now=0).id
    test.reward(id_, 1, now=0)
    test.learn(now=10)
    test.reward([id_] * 5000, 1, now=np.arange(5000))
    test.reward(id_, 1)
    assert sql(url, "SELECT count(*) FROM sknbandit_reward") == [(1,)]
    assert not test.status().needs_repair


def test_a_repair_replays_a_span_in_proportion_to_the_mistakes_age(
    tmp_path, n_rows_learned
):
    test = linear(url := f"sqlite:///{tmp_path}/db")
    days = play(test, 40, n=1)
    assert sql(url, "SELECT count(*) FROM sknbandit_checkpoint") == [(10,)]
    for age in (1, 2, 3, 5, 8, 13, 40):
        n_rows_learned.clear()
        test.reward(days[-age].id, 50, now=400)
        test.learn(now=400)
        assert age <= sum(n_rows_learned) <= 2 * age
    assert_it_has_learned_its_log(test)


def test_a_repaired_model_is_the_one_that_never_saw_the_mistake(rng):
    test, twin = started(), ArmBandit(arms=["a", "b"])
    days = play(test, 4, n=50)
    test.reward(days[1].id[:20], rng.normal(size=20), now=40)
    test.exclude(keys=[3, 4], start=20)
    test.learn(now=40)
    X, log = test.log(now=40)
    for day in np.unique(log["time"]):
        twin.partial_fit(X[log["time"] == day], log[log["time"] == day])
    assert_allclose(test.bandit.predict_rewards(X), twin.predict_rewards(X), atol=1e-6)


def test_a_repair_follows_the_arms_and_servers_go_on_meanwhile(url, monkeypatch):
    test, server, partial_fit = linear(url), linear(url), ArmBandit.partial_fit
    days = play(test, 3)
    test.add_arm("c").remove_arm("b")
    play(test, 1, first=3)
    test.reward(days[1].id, 7, now=40)

    def interrupted(*arguments):
        monkeypatch.undo()
        server.decide({"x": 1.0}, now=45)
        server.reward(days[0].id[0], 9, now=45)
        server.reward(days[1].id[0], 9, now=45)
        return partial_fit(*arguments)

    monkeypatch.setattr(ArmBandit, "partial_fit", interrupted)
    assert test.learn(now=45) + test.learn(now=55) == 1
    assert test.bandit.arms_.tolist() == ["a", "c"]
    assert_it_has_learned_its_log(test)


def test_an_excluded_arm_is_unavailable_and_the_others_stay_unbiased(rng):
    test = started(policy=LinUCB(epsilon=1.0), arms="abc")
    for day in range(2):
        sent = test.decide(None, n_rounds=3000, now=10 * day)
        rewards = day + (sent.action == "a") + 0.1 * rng.normal(size=3000)
        test.reward(sent.id, rewards, now=10 * day)
    number = test.exclude(arms="c", end=10)
    report, log = test.report(now=20), test.log(now=20)[1]
    assert report.problems == []
    # Of the rounds that are left, 2,000 are of day 0 and 3,000 of day 1.
    assert_allclose(report.arms["reward"], [1.6, 0.6, 1], atol=0.03)
    assert log["available"][0] == {"a": True, "b": True, "c": False}
    assert all(log["available"][-1].values())
    always = ArmBandit(LinUCB(), arms=["a"])
    with pytest.raises(ValueError, match="had_excluded_arm"):
        off_policy_value(always, None, log, method="ips")
    later = log[~log["had_excluded_arm"]]
    assert len(later) == 3000
    found = off_policy_value(always, None, later, method="ips")
    assert found.value == pytest.approx(2, abs=0.15)
    test.restore(number)
    assert_allclose(test.report(now=20).arms["reward"], [1.5, 0.5, 0.5], atol=0.03)


def test_an_exclusion_covers_later_rounds_and_whole_slates(url):
    test = linear(url, arms="abc")
    first = test.decide(None, keys=["bot", "ann", "bob"], top_k=2, now=0)
    test.exclude(keys="bot")
    test.exclude(ids=first.id[1, 1])
    test.decide(None, keys=["bot", "cy"], top_k=2, now=1)
    assert test.learn(now=20) == 4
    assert test.log(now=20)[1]["key"].tolist() == ["bob", "cy"]
    assert test.status(now=20).excluded == 6


def test_a_new_column_keeps_the_holdout_and_the_report(url):
    options = {"control": "a", "holdout": 0.2}
    test, server = started(url, **options), started(url, **options)
    (first,) = play(test, 1, n=200)
    test.update(column_types={"language": "category"})
    X = pd.DataFrame({"language": ["de", "fr"] * 100, "x": 0.0})
    sent = server.decide(X, keys=range(200), now=10)
    assert_array_equal(sent.held_out, first.held_out)
    server.reward(sent.id, 3.0 * (X["language"] == "de"), now=10)
    for request in (X[["x"]][:1], {"x": 1}, pl.DataFrame({"x": [1.0]})):
        started(url, **options).decide(request, now=10)
    assert test.learn(now=20) == 203
    assert test.column_types_ == {"x": "number", "language": "category"}
    languages = test.log(now=20)[0]["language"]
    assert languages.isna().tolist() == [True] * 200 + [False] * 200 + [True] * 3
    assert test.report(now=20).arms["rounds"].sum() == 403
    de, fr = test.bandit.predict_rewards(X[["x", "language"]][:2])[:, 0]
    assert de - fr > 2


def test_a_first_column_for_an_experiment_without_context():
    test = started()
    test.decide(None, n_rounds=3, now=0)
    test.learn(now=10)
    test.update(column_types={"age": "number"})
    test.decide({"age": 30}, now=10)
    test.decide(None, now=10)
    assert test.learn(now=20) == 2
    assert [row["age"] for row in test.log(now=20)[0]] == [None] * 3 + [30, None]


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("learned", [False, True])
def test_update_cures_a_column_that_began_with_a_number(form, learned):
    test = started()
    test.decide(form({"country": [41]}), now=0)
    test.learn(now=10 * learned)
    with pytest.raises(ValueError, match=r"'CH'.*update\(column_types=\.\.\.\)"):
        test.decide({"country": "CH"}, now=10)
    test.update(column_types={"country": "category"})
    test.decide({"country": "CH"}, now=10)
    test.learn(now=20)
    assert test.status(now=20).unlearned == 0
    assert test.column_types_ == {"country": "category"}
    with pytest.raises(ValueError, match=r"holds 'CH'.*another type"):
        test.update(column_types={"country": "number"})


@pytest.mark.parametrize(
    ("first", "second"), [("CH", 41), (datetime.date(2030, 1, 1), 1.9e9)]
)
def test_forget_changes_no_type(first, second):
    test = started()
    test.decide({"c": first}, keys=["first"], now=0)
    test.decide({"c": second}, keys=["second"], now=0)
    test.learn(now=10)
    test.forget("first")
    test.decide({"c": first}, now=10)
    assert test.learn(now=20) == 1


def test_a_new_bandit_learns_the_record_and_earlier_settings_still_open_it(url):
    test = started(url)
    play(test, 2)
    test.add_arm("c").remove_arm("a")
    new = ArmBandit(LinUCB(sigma=1.0), arms=["b", "a"])
    test.update(bandit=new, window=5)
    assert_it_has_learned_its_log(test)
    for opened in (started(url), Experiment("test", new, url=url, window=5)):
        assert type(opened.bandit.policy) is LinUCB
        assert opened.bandit.arms_.tolist() == ["b", "c"]
        opened.decide({"x": 0.0}, now=100)
        assert opened.learn(now=105) == 1
    with pytest.raises(ValueError, match=r"was started with.*update"):
        started(url, NTKUCB())


def test_a_new_pipeline_may_bring_a_new_column(url):
    test, X = linear(url), pd.DataFrame({"x": [0.0, 1], "note": ["a", None]})
    play(test, 1)
    step = make_column_transformer(("passthrough", ["x"])).fit(X)
    new = make_pipeline(step, ArmBandit(LinUCB(sigma=1.0)))
    test.update(bandit=new, column_types={"note": "text"})
    test.decide(X, now=10)
    assert test.learn(now=20) == 2


def test_a_new_window_attributes_the_rewards_anew(url):
    test, server = linear(url), linear(url)
    ids = test.decide([[1.0]] * 3, now=0).id
    server.reward(ids[:2], [1, 2], now=[4, 15])
    test.learn(now=10)
    test.update(window=20)
    assert test.status(now=15).open == 3
    server.reward(ids[2], 3, now=18)
    test.learn(now=20)
    assert test.log(now=20)[1]["reward"].tolist() == [1, 2, 3]
    assert_it_has_learned_its_log(test)
    assert test.update(window=3).log(now=20)[1]["reward"].tolist() == [0, 0, 0]
    assert_it_has_learned_its_log(test)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_forget_erases_a_persons_own_category_and_their_key(library, tmp_path):
    test, towns = started(f"sqlite:///{tmp_path}/db"), ["Secretville", "Bern", "Bern"]
    X = pd.DataFrame({"town": pd.Categorical(towns)})
    if library == "polars":
        X = pl.DataFrame({"town": pl.Series(towns, dtype=pl.Enum(towns[:2]))})
    test.decide(X, keys=["Secret Person", "b", "c"], now=0)
    test.learn(now=10)
    test.exclude(keys=["Secret Person", "c"])
    assert test.forget("Secret Person") == 1
    assert b"Secret" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
    found = test.log(now=10)[0]["town"]
    assert (list(found), list(found.dtype.categories)) == (["Bern"], ["Bern"])


def test_forget_before_a_time(url):
    test = linear(url)
    play(test, 3)
    assert test.forget(before=10) == 20
    assert test.forget([0, 1], before=20) == 2
    assert len(test.log(now=30)[1]) == 38
    assert_it_has_learned_its_log(test)


def test_status_history_and_export(url):
    test, moment = linear(url, control="a", default_reward=-1), "1970-01-01 00:00:"
    assert test.status(now=0).last_decision is None
    assert len(test.export()) == 0
    X = pd.DataFrame({"x": [1.0, 2], "time": [3.0, 4]})
    days = [test.decide(X, keys=["p", "q"], now=now) for now in (0, 10, 20)]
    test.reward([days[0].id[0], days[2].id[0]], [5, 6], now=[1, 21])
    test.learn(now=10)
    test.restore(test.exclude(arms=["b"], end=5, reason="Why not"))
    test.exclude(keys="q", start=10)
    test.add_arm("c").update(window="9s")

    def at(second):
        return datetime.datetime.fromisoformat(f"{moment}{second}Z")

    assert test.status(now=25) == {
        "open": 2,
        "closed": 4,
        "unlearned": 1,
        "excluded": 1,
        "failed": [],
        "needs_repair": False,
        "last_decision": at("20"),
        "last_reward": at("21"),
        "last_learn": at("10"),
        "problems": [],
    }
    assert [(c.number, c.kind, c.details) for c in test.history()] == [
        (
            1,
            "exclude",
            {"end": at("05"), "arms": ["b"], "reason": "Why not", "restored": True},
        ),
        (2, "restore", {"exclusion": 1}),
        (
            3,
            "exclude",
            {"start": at("10"), "keys": ["q"], "reason": "", "restored": False},
        ),
        (4, "add_arm", {"arms": ["c"]}),
        (5, "update", {"window": datetime.timedelta(seconds=9)}),
    ]
    frame = test.export(now=25)
    for name in ("id", "action", "propensity", "held_out"):
        assert_array_equal(frame[name], np.ravel([getattr(d, name) for d in days]))
    assert_array_equal(frame["reward"], [5, -1, -1, -1, 6, np.nan])
    assert frame["excluded"].tolist() == [False, False, False, True, False, True]
    assert frame.loc[3, ["time", "key", "x", "context_time"]].tolist() == [
        at("10"),
        "q",
        2,
        4,
    ]
    assert test.export(start=10, end=20)["id"].tolist() == days[1].id.tolist()


def test_a_bad_change_names_its_cause_and_stores_nothing(url):
    test = started(url)
    ids = test.decide({"x": [1.0, None], "c": ["u", "v"]}, now=0).id
    test.reward(ids, [0.5, 2.5], now=0)
    test.learn(now=10)
    fitted = ArmBandit().fit({"y": [1, 2]}, make_log(["a", "b"], [0, 1]))
    cases = {
        "Say what to exclude": test.exclude,
        "Say what to forget": test.forget,
        "after start": lambda: test.exclude(start=5, end=5),
        "Unknown arm 'z'": lambda: test.exclude(arms="z"),
        "such as 99": lambda: test.exclude(ids=[ids[0], 99]),
        "reason must be": lambda: test.exclude(end=5, reason=3),
        "isoformat": lambda: test.exclude(end="yesterday"),
        "no exclusion 1": lambda: test.restore(1),
        "window must be": lambda: test.update(window="soon"),
        "must be one of": lambda: test.update(column_types={"x": "float"}),
        "needs a string": lambda: test.update(column_types={7: "text"}),
        "holds 'u'": lambda: test.update(column_types={"c": "time"}),
        "has the arms": lambda: test.update(bandit=ArmBandit(arms=["a", "z"])),
        "must be an ArmBandit": lambda: test.update(bandit=LinUCB()),
        "table of numbers": lambda: test.update(bandit=ArmBandit(LinUCB())),
        "has the field 'x'": lambda: test.update(bandit=fitted),
        "0 or 1": lambda: test.update(
            bandit=ArmBandit(AutoPolicy(likelihood="bernoulli"))
        ),
    }

    def stored():
        names = sa.inspect(
            sa.create_engine(url, poolclass=sa.NullPool)
        ).get_table_names()
        return [sql(url, f"SELECT * FROM {name} ORDER BY 1, 2") for name in names]

    before = stored()
    for message, call in cases.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert stored() == before


def test_excluding_an_arm_invents_no_lift():
    test = started(policy=LinUCB(epsilon=1.0), arms="abc", control="a")
    test.decide(None, n_rounds=3000, now=0)
    test.add_arm("d").remove_arm("b")
    test.reward(test.decide(None, n_rounds=3000, now=10).id, 1, now=10)
    test.exclude(arms="b")
    assert test.report(now=20).lift.value == pytest.approx(0, abs=1e-9)


def test_an_arm_that_is_excluded_throughout_is_unknown_until_it_is_removed():
    test = started(policy=LinUCB(epsilon=1.0), arms="abc")
    sent = test.decide(None, n_rounds=1500, now=0)
    test.reward(sent.id, (sent.action == "a") ^ (sent.id % 10 == 0), now=0)
    test.exclude(arms="b")
    report = test.report(now=10)
    assert np.isnan(report.lift.value)
    assert (report.winner, "remove_arm" in report.advice) == (None, True)
    assert test.remove_arm("b").report(now=10).winner == "a"


def test_a_long_read_holds_up_neither_a_repair_nor_the_servers(tmp_path):
    test = linear((url := f"sqlite:///{tmp_path}/db") + "?timeout=600")
    (sent,), server = play(test, 1), linear(url + "?timeout=1")
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as reader:
        reader.exec_driver_sql("BEGIN")
        reader.exec_driver_sql("SELECT * FROM sknbandit_decision").all()
        test.reward(sent.id, 5, now=10)
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(lambda: test.learn(now=10) + test.forget([0]))
            try:
                while not work.done():
                    server.decide({"x": 0.0}, now=99)
            finally:
                reader.rollback()
    with pytest.raises(OSError, match="erased, but the files"):
        work.result()
    assert len(test.log(now=10)[1]) == len(sent.id) - 1
    assert not test.status(now=10).needs_repair


def test_a_new_bandit_does_not_learn_the_record_twice():
    test = linear()
    play(test, 2, n=40)
    test.remove_arm("b")
    plain = ArmBandit(LinUCB(sigma=1.0), arms=["a", "b"])
    with pytest.raises(ValueError, match="learn them twice"):
        test.update(bandit=clone(plain).fit(*test.log(now=20)))
    search = GridSearchCV(plain, {"policy__beta": [1, 4]}, cv=2).fit(*test.log(now=20))
    assert_it_has_learned_its_log(test.update(bandit=search))
    old = make_log(["a", "b"], [9, 9])
    test.update(bandit=clone(plain).fit(pd.DataFrame({"x": [0.0, 1]}), old))
    assert test.bandit.information_gain_ > search.best_estimator_.information_gain_


def test_a_column_that_is_added_before_the_first_decision_may_be_absent():
    test = started().update(column_types={"z": "number"})
    test.decide({"x": 1.0}, now=0)
    assert test.learn(now=10) == 1
    assert test.column_types_ == {"x": "number", "z": "number"}
    test = linear().update(column_types={"z": "number"})
    with pytest.raises(ValueError, match="NaN"):
        test.decide({"x": 1.0})
    play(test := linear(), 1)
    test.exclude(end=99)
    with pytest.raises(ValueError, match="NaN"):
        test.update(column_types={"z": "number"})


def test_column_types_pass_between_an_experiment_and_a_new_bandit():
    test = started(column_types={"d": "category"})
    test.decide({"c": 41, "d": 1}, now=0)
    test.update(bandit=ArmBandit(AutoPolicy(column_types={"c": "category"})))
    test.decide({"c": "CH", "d": "one"}, now=0)
    assert test.learn(now=10) == 2
    assert test.column_types_ == {"c": "category", "d": "category"}


def test_an_error_that_no_row_caused_sets_none_aside(monkeypatch):
    def fail(*_):
        raise RuntimeError("The device is lost.")

    test = linear()
    test.decide(None, n_rounds=5, now=0)
    monkeypatch.setattr(ArmBandit, "partial_fit", fail)
    with pytest.raises(RuntimeError, match="device"):
        test.learn(now=10)
    monkeypatch.undo()
    assert test.learn(now=10) == 5


def test_a_longer_window_leaves_learned_what_closed_long_ago():
    test = linear()
    test.decide(None, n_rounds=5, now=0)
    test.learn(now=1000)
    assert test.update(window=20).status(now=1000).unlearned == 0


CHANGES = {
    "repair": lambda test: test.learn(now=30),
    "update": lambda test: test.update(bandit=ArmBandit(LinUCB(sigma=1.0)), window=9),
    "forget": lambda test: test.forget([0, 1]),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_process_that_is_killed_at_any_point_loses_nothing(url, change):
    test = started(url, LinUCB(sigma=1.0 + (change == "update")))
    days = play(test, 3, n=4)
    test.reward(days[1].id, 9, now=30)
    log = test.log(now=30)[1]
    logs = [log.tolist(), log[~np.isin(log["key"], ["0", "1"])].tolist()]

    def check():
        test.decide({"x": 0.0}, now=1000)
        assert test.log(now=30)[1].tolist() in logs[: 1 + (change == "forget")]

    def work(url):
        if change == "update" and test.history():  # as cron would, from here on
            test.learn(now=30)
        else:
            CHANGES[change](test)

    def progress():
        return sql(url, "SELECT version FROM sknbandit_experiment")

    assert kill_at_each_statement(url, work, check, progress) > 25
    assert not test.status(now=30).needs_repair
    assert test.log(now=30)[1].tolist() == logs[change == "forget"]
    assert_it_has_learned_its_log(test, now=30)


def test_forget_says_when_a_long_read_keeps_the_rows_on_disk(tmp_path):
    url = f"sqlite:///{tmp_path}/e.db?timeout=0.2"
    test = Experiment("test", ArmBandit(arms=["a", "b"]), url=url)
    test.decide(None, keys=["a secret key", "another"])
    reader = sqlite3.connect(tmp_path / "e.db")
    reader.execute("BEGIN").execute("SELECT * FROM sknbandit_decision").fetchone()
    with pytest.raises(OSError, match="Call forget again"):
        test.forget("a secret key")
    reader.close()
    assert test.forget("a secret key") == 0
    assert not any(b"a secret key" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_backup_is_as_private_as_its_database_and_reuses_no_id(tmp_path):
    test = linear(f"sqlite:///{tmp_path}/db")
    (tmp_path / "db").chmod(0o600)
    test.backup(tmp_path / "copy")
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o600
    lost = test.decide({"x": 0.0}).id
    restored = linear(f"sqlite:///{tmp_path}/copy")
    restored.decide({"x": 1.0})
    with pytest.raises(ValueError, match="not those of this"):
        restored.reward(lost, 1)
