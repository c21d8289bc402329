"""An experiment whose arms change, and one with slates."""

import itertools
import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import pipeline
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from test_catalogue import PRICES, books

from sknbandit import ArmBandit, Experiment, LinUCB, make_log

DAY = 86_400


def linear(**options):
    policy = LinUCB(sigma=1.0, normalize_y=False, epsilon=0.9)
    return ArmBandit(policy, random_state=0, **options)


def repriced(day):
    return PRICES.assign(price=PRICES["price"] * (1 + day) % 5)


def by_hand(rows, rewards, today):
    """Return the predictions of a linear model of each decision's own features."""

    def design(features):  # the context is 1, and it is crossed with the features
        return np.c_[np.ones(len(features)), features, features]

    return linear().policy.fit(design(np.vstack(rows)), rewards).predict(design(today))


def test_late_rewards_corrections_and_replays_use_the_features_of_the_day(url, rng):
    shop = Experiment("shop", linear(arm_features=PRICES), url=url, window=1.5 * DAY)
    rows, ids, rewards = [], [], rng.normal(size=100)
    for day in range(5):
        made = shop.set_arms(repriced(day)).decide(None, n_rounds=20, now=day * DAY)
        rows.append(repriced(day).loc[made.action].to_numpy())
        ids += made.id.tolist()
        shop.learn(now=day * DAY)
        if day:  # yesterday's, after the prices have moved
            shop.reward(ids[-40:-20], rewards[20 * day - 20 : 20 * day], now=day * DAY)
    shop.reward(ids[-20:], rewards[-20:], now=5 * DAY)
    shop.set_arms(repriced(7))
    today = repriced(7).to_numpy()

    def check(bandit):
        assert_allclose(bandit.predict_rewards(None)[0], by_hand(rows, rewards, today))

    shop.learn(now=9 * DAY)
    check(shop.bandit)
    rewards[[3, 50]] = 9.0
    shop.reward([ids[3], ids[50]], 9.0, now=9 * DAY)
    shop.learn(now=9 * DAY)
    check(shop.bandit)
    check(clone(shop.bandit).fit(*shop.log(now=9 * DAY)))
    for bandit in linear(), linear(arm_features=repriced(7)):
        check(shop.update(bandit=bandit).bandit)
        check(Experiment("shop", url=url).bandit)


def test_an_item_that_is_added_and_repriced_between_two_learns_keeps_its_history():
    shop = Experiment("shop", linear(arm_features=PRICES), url="sqlite://", window=1)
    today = PRICES.copy()
    today.loc["d"] = [7, 1]
    shop.reward(shop.set_arms(today).decide(None, available=["d"], now=0).id, 1, now=0)
    today.loc["d", "price"] = 1
    shop.set_arms(today).learn(now=9)
    expected = by_hand([[7, 1]], [1], today.to_numpy())
    assert_allclose(shop.bandit.predict_rewards(None)[0], expected)


def test_the_first_values_of_a_column_of_gaps_fix_its_type():
    items = PRICES.assign(genre=list("xyx"), stock=None)
    shop = Experiment("shop", ArmBandit(arm_features=items), url="sqlite://")
    shop.set_arms(items.assign(stock=[5, 6, 7]))
    with pytest.raises(ValueError, match="'stock'"):
        shop.set_arms(items.assign(stock="many"))


def test_a_change_does_not_reach_the_model_that_another_thread_is_using():
    scaler = StandardScaler().fit(np.eye(2))
    bandit = pipeline.make_pipeline(scaler, linear(arm_features=PRICES))
    shop = Experiment("shop", bandit, url="sqlite://")
    in_use = shop._models.newest()
    assert shop.set_arms(PRICES[:2]).bandit[-1].arms_.tolist() == ["a", "b"]
    assert in_use.arms.on_offer == ["a", "b", "c"]


def test_a_new_bandit_gets_the_history_of_the_features_or_is_refused(rng):
    shop = Experiment("shop", linear(arm_features=PRICES), url="sqlite://", window=1)
    rows, rewards = [], rng.normal(size=(3, 10))
    for day in range(3):
        outdated = clone(shop.bandit)
        made = shop.set_arms(repriced(day)).decide(None, n_rounds=10, now=day * DAY)
        rows.append(repriced(day).loc[made.action].to_numpy())
        shop.reward(made.id, rewards[day], now=day * DAY)
        shop.learn(now=day * DAY + 9)
    today = repriced(2)
    with pytest.raises(ValueError, match="differ from those whose history"):
        shop.update(bandit=linear(arm_features=today / 10))
    for bandit in outdated, linear(arm_features=today[["size", "price"]]):
        found = shop.update(bandit=bandit).bandit.predict_rewards(None)[0]
        assert_allclose(found, by_hand(rows, rewards.ravel(), today.to_numpy()))
    fitted = linear(arm_features=today).fit(None, make_log(["a"], [3.0]))
    found = shop.update(bandit=fitted).bandit.predict_rewards(None)[0]
    rows.append(today[:1].to_numpy())
    assert_allclose(found, by_hand(rows, [*rewards.ravel(), 3], today.to_numpy()))


def test_a_new_bandit_may_have_the_first_table_after_a_column_got_its_type():
    items = PRICES.assign(genre=None)
    shop = Experiment("shop", ArmBandit(arm_features=items), url="sqlite://")
    shop.set_arms(items[1:].assign(genre="crime"))
    shop.update(bandit=ArmBandit(arm_features=items, random_state=1))
    assert shop.bandit.arms_.tolist() == ["b", "c"]


def test_a_new_bandit_may_do_without_the_features():
    shop = Experiment("shop", linear(arm_features=PRICES), url="sqlite://", window=1)
    shop.add_arm("d", [7, 1])
    shop.reward(shop.decide(None, available=["d"], now=0).id, 1, now=0)
    shop.update(bandit=linear(arms=list("abc"))).learn(now=9)
    direct = linear(arms=list("abcd")).fit(None, make_log(["d"], [1]))
    assert_allclose(shop.bandit.predict_rewards(None), direct.predict_rewards(None))


@pytest.mark.parametrize("today", [PRICES, repriced(1)])
def test_new_column_types_leave_the_arms_their_features(today):
    shop = Experiment("shop", ArmBandit(arm_features=PRICES), url="sqlite://")
    shop.set_arms(today).decide({"zip": 7})
    shop.update(column_types={"zip": "category"}).set_arms(today).add_arm("d", [7, 1])
    pd.testing.assert_frame_equal(shop.bandit.arm_features, PRICES)
    assert len(shop.history()) == 2 + (today is not PRICES)


def test_a_repair_gives_the_model_that_the_right_reward_would_have(rng):
    found, items = [], [books(rng, range(day, 40 + day)) for day in range(4)]
    for is_wrong in False, True:
        bandit = ArmBandit(arm_features=items[0], random_state=0)
        shop = Experiment("shop", bandit, url="sqlite://", window=1)
        for day in range(4):
            arms = day + np.arange(60) % 40
            made = shop.set_arms(items[day]).decide(
                None, n_rounds=60, available=[[arm] for arm in arms], now=day * DAY
            )
            rewards = items[day].loc[arms, "price"].fillna(1).to_numpy()
            shop.reward(made.id, rewards + 50 * is_wrong * (day == 1), now=day * DAY)
            shop.learn(now=day * DAY + 9)
            if day == 1:
                correction = made.id, rewards
        shop.reward(*correction, now=9 * DAY)
        shop.learn(now=9 * DAY)
        found.append(shop.bandit.predict_rewards(None))
    assert_allclose(*found, rtol=1e-6)


def test_another_process_sees_all_of_a_change_or_none(url, rng):
    items = books(rng, [f"book {k}" for k in range(30)])
    writer = Experiment("shop", ArmBandit(arm_features=items), url=url)
    reader = Experiment("shop", url=url)
    for bad in items[:0], items.assign(stock=1), pd.concat([items, items[:1]]):
        with pytest.raises(ValueError, match=r"empty|'stock'|more than once"):
            writer.set_arms(bad)
    assert_array_equal(reader.bandit.arms_, items.index)
    today = pd.concat([items[3:].assign(price=1.0), books(rng, [("new", 1), "new"])])
    writer.set_arms(today).set_arms(today)
    for other in reader, Experiment("shop", url=url):
        assert set(other.decide(None, top_k=29).action[0]) == set(today.index)
    (change,) = reader.history()
    assert (change.kind, change.details) == (
        "set_arms",
        {"added": 2, "removed": 3, "updated": 27},
    )


def test_nothing_that_is_written_grows_with_the_catalogue(tmp_path):
    sizes = []
    for n in 200, 2000:
        path, items = tmp_path / f"{n}.db", pd.DataFrame({"price": np.arange(n) % 7.0})
        shop = Experiment("shop", linear(arm_features=items), url=f"sqlite:///{path}")
        database = sqlite3.connect(path)
        models = database.execute("SELECT * FROM sknbandit_checkpoint").fetchall()
        items.loc[5, "price"] = 99.0
        shop.set_arms(items[2:]).decide(None, top_k=2)
        shop.decide(None, top_k=2, available=[7, 8, 9])
        assert (
            database.execute("SELECT * FROM sknbandit_checkpoint").fetchall() == models
        )
        queries = (
            "SELECT length(available), length(shortlist) FROM sknbandit_decision",
            "SELECT number, length(features) FROM sknbandit_arm",
        )
        sizes.append([database.execute(query).fetchall() for query in queries])
        database.close()
    assert sizes[0] == sizes[1]


def test_the_log_knows_what_was_available_in_each_round(url):
    shop = Experiment("shop", linear(arms=range(300)), url=url, window=1)
    offers = [
        set(range(300)),
        {4, 9},
        set(range(0, 300, 2)),
        set(range(50, 310)),
        {305},
    ]
    for k, offer in enumerate(offers):
        if k == 3:
            shop.set_arms(range(50, 310))
        shop.decide(None, available=None if k in (0, 3) else offer, now=k)
    shop.set_arms([1, 400])
    assert shop.log(now=9)[1]["available"].tolist() == offers


def test_guardrails_follow_the_catalogue(rng):
    items = books(rng, range(20))
    bandit, bounds = (
        ArmBandit(arm_features=items, random_state=0),
        {"returned": (None, 0.1)},
    )
    shop = Experiment("shop", bandit, url="sqlite://", window=1, guardrails=bounds)
    for day in range(3):
        made = shop.decide(None, n_rounds=300, now=day * DAY)
        is_crime = (items.loc[made.action, "genre"] == "crime").to_numpy()
        shop.reward(made.id, rng.random(300) < 0.2 + 0.5 * is_crime, now=day * DAY)
        shop.reward(made.id[is_crime], 1, metric="returned", now=day * DAY)
        shop.learn(now=day * DAY + 9)
        items = pd.concat([items[2:], books(rng, [20 + 2 * day, 21 + 2 * day])])
        shop.set_arms(items)
    assert is_crime.mean() < 0.2


def slates(url="sqlite://", n_arms=4, **options):
    options = {"control": [2, 0], "holdout": 0.3, "window": 1} | options
    return Experiment("slates", linear(arms=range(n_arms)), url=url, **options)


def test_the_holdout_gets_its_slate_and_the_propensities_are_exact(url):
    made = slates(url).decide(None, n_rounds=3000, top_k=2, now=0)
    assert (made.action[made.held_out] == [2, 0]).all()
    assert made.held_out.mean() == pytest.approx(0.3, abs=0.03)
    for slate in itertools.permutations(range(4), 2):  # untrained, it is uniform
        chances = made.propensity[(made.action == slate).all(axis=1)].prod(axis=1)
        assert len(chances)
        assert_allclose(chances, 0.7 / 12 + 0.3 * (slate == (2, 0)))


def test_mistakes_with_the_control_are_named():
    for cause, call in [
        ("top_k=3", lambda: slates().decide(None, top_k=3)),
        ("top_k=None", lambda: slates().decide(None)),
        ("list of top_k", lambda: slates(control=2).decide(None, top_k=2)),
        ("once", lambda: slates(control=[1, 1])),
        ("order", lambda: slates(control={1, 2})),
        ("Unknown arm 9", lambda: slates(control=[1, 9])),
        ("0 would not be", lambda: slates().set_arms([1, 2, 3])),
        ("round 0", lambda: slates(n_arms=300).decide(None, top_k=2, available=[1, 2])),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            call()


def test_an_unseen_slot_teaches_nothing_and_can_be_corrected(url):
    shop = slates(url, default_reward=-1.0)
    made = shop.decide(None, n_rounds=3, top_k=2, now=0)
    shop.reward(made.id[:2], [[1, np.nan], [np.nan, np.nan]], now=0)

    def check(expected):
        shop.learn(now=9)
        X, log = shop.log(now=9)
        assert_array_equal(log["reward"], expected)
        assert_array_equal(shop.export(now=9)["reward"], np.ravel(expected))
        direct = linear(arms=range(4)).fit(X, log).predict_rewards(None)
        assert_allclose(shop.bandit.predict_rewards(None), direct)
        assert shop.report(now=9).arms["rounds"].sum() == np.isfinite(expected).sum()

    check([[1, np.nan], [np.nan, np.nan], [-1, -1]])
    shop.reward([made.id[1, 0], made.id[2, 1]], [2, np.nan], now=0.5)
    check([[1, np.nan], [2, np.nan], [-1, np.nan]])
    with pytest.raises(ValueError, match="only for the rewards of slates"):
        shop.reward(made.id[0, 0], np.nan, metric="returned", now=0)


def test_a_first_batch_that_nobody_saw_is_no_failure():
    shop = slates()
    shop.reward(shop.decide(None, top_k=2, now=0).id, np.nan, now=0)
    assert shop.learn(now=9) == 2
    assert shop.status(now=9).failed == []


def play(shop, rng, rates, positions, n_days, n_rounds):
    """Return the true mean value of the slates outside the hold-out."""
    values = []
    for day in range(n_days):
        made = shop.decide(None, n_rounds=n_rounds, top_k=len(positions), now=day * DAY)
        chances = rates[made.action] * positions
        shop.reward(made.id[rng.random(chances.shape) < chances], 1, now=day * DAY)
        shop.learn(now=day * DAY + 9)
        values += chances[~made.held_out].sum(axis=1).tolist()
    return np.mean(values)


def test_a_report_on_a_large_catalogue_has_the_lift_and_the_leading_items(rng):
    rates, positions = np.r_[np.full(995, 0.03), np.full(5, 0.5)], 0.8 ** np.arange(5)
    items = pd.DataFrame({"hint": rates + 0.02 * rng.normal(size=1000)})
    bandit = ArmBandit(LinUCB(epsilon=0.5), arm_features=items, random_state=0)
    options = {"control": [0, 1, 2, 3, 4], "holdout": 0.1, "window": 1}
    shop = Experiment("shop", bandit, url="sqlite://", **options)
    lift = play(shop, rng, rates, positions, 4, 500) - rates[:5] @ positions
    report = shop.report(now=9 * DAY)
    assert 0 < report.lift.interval[0] < lift < report.lift.interval[1]
    assert (report.action, report.winner, report.problems) == ("keep", None, [])
    assert (report.arms["low"][995:] < 0.5).all()
    assert (report.arms["high"][995:] > 0.5).all()
    assert report.arms["reward"][995:].mean() == pytest.approx(0.5, abs=0.05)
    lines = repr(report).splitlines()
    assert len(lines) < 40
    assert {line.split()[0] for line in lines[-20:-15]} == set(
        map(str, range(995, 1000))
    )
    assert "Which items lead?" in report.to_html()


def test_a_report_on_very_many_single_arms_is_short(rng):
    shop = Experiment("shop", linear(arms=range(500)), url="sqlite://", window=1)
    made = shop.decide(None, n_rounds=2000, now=0)
    shop.reward(made.id, rng.random(2000) < 0.1, now=0)
    report = shop.report(now=9)
    assert len(report.arms) == 500
    assert len(repr(report).splitlines()) < 80


@pytest.mark.parametrize("control", [None, 1, [1, 3]])
def test_without_a_holdout_the_lift_is_that_of_the_whole_slate(control, rng):
    rates, positions = np.array([0.7, 0.1, 0.6, 0.1]), np.array([1, 0.5])
    shop = slates(control=control, holdout=0)
    shop.update(bandit=ArmBandit(LinUCB(epsilon=0.5), random_state=0))
    value = play(shop, rng, rates, positions, 3, 2000)
    log = shop.log(now=9 * DAY)[1]
    is_first = log["action"][:, 0] == 1
    second = np.average(
        rates[log["action"][is_first, 1]], weights=1 / log["propensity"][is_first, 0]
    )
    baselines = {"None": 1.5 * rates.mean(), "1": 0.1 + 0.5 * second, "[1, 3]": 0.15}
    low, high = shop.report(now=9 * DAY).lift.interval
    assert 0 < low < value - baselines[str(control)] < high


def test_a_bandit_that_loses_to_the_holdout_should_give_way_to_its_slate(rng):
    shop = slates()
    made = shop.decide(None, n_rounds=2000, top_k=2, now=0)
    rates = np.array([0.6, 0.1, 0.6, 0.1])
    shop.reward(made.id[rng.random((2000, 2)) < rates[made.action]], 1, now=0)
    report = shop.report(now=1)
    assert (report.action, report.winner) == ("ship", None)
    assert "Go back to the control's slate." in repr(report)


def test_a_report_on_slates_says_nothing_that_holds_only_for_single_arms():
    shop = slates()
    pages = [shop.report().to_html()]
    for now in 0, 5:
        made = shop.decide([{"new": 0}, {"new": 1}] * 20, top_k=2, now=now)
        shop.reward(made.id[::3, 0], 1, now=now)
    pages.append(shop.report(by="new", now=9).to_html())
    for page in pages:
        assert "a round is one slate" in page
        assert "they hold for a single look" in page
        for words in "winner", "Best arm", "one choice", "share of the rounds":
            assert words not in page.partition("</style>")[2]
    assert "share of the slots" in pages[1]


def test_lost_rewards_of_the_holdouts_slate_are_a_problem(rng):
    shop = slates()
    made = shop.decide(None, n_rounds=2000, top_k=2, now=0)
    clicked = (rng.random((2000, 2)) < 0.2) & ~made.held_out[:, None]
    shop.reward(made.id[clicked], 1, now=0)
    report = shop.report(now=9)
    assert report.action == "mend"
    assert "No reward has ever come for the hold-out's slate" in report.problems[0]


@pytest.mark.slow
def test_the_lifts_interval_covers_with_position_effects():
    rates, positions, misses = np.linspace(0.1, 0.5, 8), np.array([1, 0.6, 0.3]), 0
    for seed in range(100):
        bandit = ArmBandit(LinUCB(epsilon=0.2), arms=range(8), random_state=seed)
        options = {"control": [4, 3, 2], "holdout": 0.2, "window": 1}
        shop = Experiment("shop", bandit, url="sqlite://", **options)
        value = play(shop, np.random.default_rng(seed), rates, positions, 2, 400)
        low, high = shop.report(now=9 * DAY).lift.interval
        assert high - low < 0.6
        misses += not low < value - rates[[4, 3, 2]] @ positions < high
    assert misses <= 5


def test_changes_of_the_arms_do_not_restart_learning_or_a_repair(url, monkeypatch):
    shop = Experiment("shop", linear(arm_features=PRICES), url=url, window=1)
    made, days = shop.decide(None, n_rounds=30, now=0), itertools.count(1)
    other, partial_fit = Experiment("shop", url=url), ArmBandit.partial_fit

    def interrupted(bandit, *data):
        other.set_arms(repriced(day := next(days)))
        assert day < 3
        return partial_fit(bandit, *data)

    monkeypatch.setattr(ArmBandit, "partial_fit", interrupted)
    for day in 1, 2:
        shop.reward(made.id, rewards := np.arange(30.0) * day, now=0)
        shop.learn(now=9)
        rows, today = [PRICES.loc[made.action].to_numpy()], repriced(day).to_numpy()
        assert_allclose(
            other.bandit.predict_rewards(None)[0], by_hand(rows, rewards, today)
        )
