"""`ArmBandit.set_arms`, and arms that are described by a raw table."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from sknbandit import NTKUCB, ArmBandit, LinUCB, load, make_log, make_pipeline, save

PRICES = pd.DataFrame({"price": [1.0, 2, 4], "size": [3, 1, 2]}, index=list("abc"))


def books(rng, labels):
    n = len(labels)
    mood, words = rng.choice(["dark", "funny"], n), rng.integers(30, size=(n, 2))
    columns = {
        "title": [
            f"A {m} tale of w{a} and w{b}"
            for m, (a, b) in zip(mood, words, strict=True)
        ],
        "genre": pd.Categorical(rng.choice(["crime", "poetry", "travel"], n)),
        "price": np.where(rng.random(n) < 0.2, np.nan, rng.uniform(5, 30, n)),
        "published": pd.Timestamp("2020")
        + pd.to_timedelta(rng.integers(900, size=n), "D"),
    }
    return pd.DataFrame(columns, index=labels)


def test_text_categories_dates_and_gaps_teach_about_new_items(rng):
    items, new = books(rng, range(100)), books(rng, range(100, 140))
    arms, young = rng.integers(100, size=1200), rng.choice([-1.0, 1.0], (1200, 1))

    def truth(items, young):
        is_crime = (items["genre"] == "crime").to_numpy()
        return young * items["title"].str.contains("funny").to_numpy() + is_crime

    rewards = truth(items.iloc[arms], young[:, 0]) + 0.2 * rng.normal(size=1200)
    bandit = ArmBandit(arm_features=items).fit(young, make_log(arms, rewards))
    users = np.array([[-1.0], [1.0]])
    errors = bandit.set_arms(new).predict_rewards(users) - truth(new, users)
    assert np.abs(errors).mean() < 0.15


def test_one_call_adds_withdraws_brings_back_and_updates():
    log = make_log(list("abc") * 10, np.tile([1.0, 2, 4], 10))
    bandit = ArmBandit(LinUCB(), arm_features=PRICES).fit(None, log).remove_arm("b")
    reference = (
        copy.copy(bandit).add_arm("a2", [3, 3]).add_arm("d", [5, 0]).add_arm("b")
    )
    today = pd.DataFrame({"size": [0, 1, 3], "price": [5, 2, 3]}, index=list("dba"))
    assert bandit.set_arms(today).arms_.tolist() == ["a", "b", "d"]
    expected = dict(
        zip(reference.arms_, reference.predict_rewards(None)[0], strict=True)
    )
    assert_allclose(
        bandit.predict_rewards(None)[0], [expected[k] for k in ("a2", "b", "d")]
    )
    assert bandit.set_arms(["c", "a"]).arms_.tolist() == ["a", "c"]
    assert bandit.set_arms({"e": {"size": 1, "price": 1}}).arms_.tolist() == ["e"]


@pytest.mark.parametrize(
    ("arms", "cause"),
    [
        (PRICES.set_axis(list("aab")), "'a' more than once"),
        (["a", "a"], "'a' more than once"),
        (PRICES[:0], "empty"),
        ([], "empty"),
        (None, "got None"),
        ("a", "list of labels"),
        (PRICES.assign(colour="red"), "new column 'colour'"),
        (PRICES[["price"]], "lacks 'size'"),
        (PRICES.assign(price="dear"), "'price'"),
        (PRICES.assign(price=np.inf), "infinity"),
        (PRICES.reset_index(drop=True), "default index"),
        (PRICES.set_axis(["A", "b", "c"]), "would replace the arm 'a'"),
        (pl.DataFrame({"price": [1.0], "size": [1]}), "no index"),
        (["a", "z"], "give those of 'z'"),
        (pd.Series(["a", "z"]), "give those of 'z'"),
    ],
)
def test_a_bad_table_is_named_and_changes_nothing(arms, cause):
    bandit = ArmBandit(arm_features=PRICES).fit(
        None, make_log(list("abc"), [1, 2, 3.5])
    )
    before = bandit.predict_rewards(None)
    with pytest.raises((ValueError, TypeError), match=cause):
        bandit.set_arms(arms)
    assert bandit.arms_.tolist() == list("abc")
    assert_array_equal(bandit.predict_rewards(None), before)


def test_a_feature_whose_values_are_also_labels_is_still_a_feature():
    stock = pd.Series([1, 2, 3], index=[1, 2, 3], name="stock")
    bandit = ArmBandit(LinUCB(), arm_features=stock).fit(None, make_log([1, 3], [1, 3]))
    _, two, three = bandit.predict_rewards(None)[0]
    bandit.set_arms(pd.Series([3, 2], index=[1, 2], name="stock"))
    assert bandit.arms_.tolist() == [1, 2]
    assert_allclose(bandit.predict_rewards(None)[0], [three, two])
    assert bandit.set_arms(pd.Series([3], name="id")).arms_.tolist() == [3]


def test_a_lost_index_is_not_taken_for_integer_labels():
    items = PRICES.set_axis([1, 2, 3])
    with pytest.raises(ValueError, match="default index"):
        ArmBandit(arm_features=items).set_arms(items.reset_index(drop=True))


def test_titles_become_text_in_a_catalogue_that_grows_slowly(rng):
    items = books(rng, range(60))[["title"]]
    is_funny = items["title"].str.contains("funny").to_numpy(float)
    bandit = ArmBandit(arm_features=items[:5])
    for n in range(6, 61):
        bandit.set_arms(items[:n])
    arms = np.arange(400) % 40
    bandit.fit(None, make_log(arms, is_funny[arms] + 0.1 * rng.normal(size=400)))
    assert np.abs(bandit.predict_rewards(None)[0] - is_funny)[40:].mean() < 0.2


def test_labels_alone_need_no_features_and_a_table_does():
    bandit = make_pipeline(StandardScaler(), ArmBandit(arms=["a", "b"]))
    assert clone(bandit.set_arms(pd.Series(["c", "b"]))).arms_.tolist() == ["b", "c"]
    with pytest.raises(ValueError, match="no arm_features"):
        bandit.set_arms(PRICES)


def test_a_policy_for_numbers_names_the_column_that_it_cannot_take(rng):
    with pytest.raises(ValueError, match="'title' of arm_features holds categories"):
        ArmBandit(NTKUCB(), arm_features=books(rng, range(30))).select(None)


def test_the_change_outlasts_files_clones_and_a_table_changed_in_place(rng, tmp_path):
    items = books(rng, [f"book {k}" for k in range(120)])
    log = make_log(
        items.index.repeat(2),
        rng.normal(size=240) + items["price"].fillna(0).to_numpy().repeat(2),
    )
    bandit = ArmBandit(arm_features=items).fit(None, log)
    items["price"] += 10
    bandit.set_arms(items[5:]).partial_fit(None, log[:30])
    save(bandit, tmp_path / "file")
    for twin in load(tmp_path / "file"), pickle.loads(pickle.dumps(bandit)):
        assert_allclose(twin.predict_rewards(None), bandit.predict_rewards(None))
        pd.testing.assert_frame_equal(twin.arm_features, items)
    bandit.set_arms(items[5:].assign(price=items["price"][::-1].to_numpy()[5:]))
    fresh = clone(bandit).fit(None, log)
    assert_array_equal(fresh.arms_, items.index[5:])
    assert_allclose(
        fresh.predict_rewards(None), bandit.fit(None, log).predict_rewards(None)
    )


def test_a_new_price_counts_at_once_and_the_item_keeps_its_merit(rng):
    items = pd.DataFrame({"price": rng.uniform(0, 4, 30)})
    merit, arms = np.r_[2.0, np.zeros(29)], np.arange(1500) % 30
    rewards = (merit - items["price"].to_numpy())[arms] + 0.3 * rng.normal(size=1500)
    bandit = ArmBandit(arm_features=items).fit(None, make_log(arms, rewards))
    items = items.assign(price=4 - items["price"])
    found = bandit.set_arms(items).predict_rewards(None)[0]
    assert_allclose(found, merit - items["price"], atol=0.45)


@pytest.mark.parametrize("clicks", [False, True])
def test_changes_of_a_price_show_its_effect_where_the_items_hide_it(clicks, rng):
    """The dearer item is the better one, and each sells less when its price rises."""
    usual, arms = np.array([2.0, 3.0, 4.0]), np.arange(300) % 3

    def table(prices):
        return pd.DataFrame({"price": prices})

    def rates(prices):
        return 0.1 * usual + 0.1 - 0.2 * (prices - usual)

    bandit = ArmBandit(arm_features=table(usual))
    for _ in range(25):
        prices = usual + rng.uniform(-1, 1, 3)
        means = rates(prices)[arms]
        rewards = rng.random(300) < means if clicks else rng.normal(means, 0.2)
        bandit.set_arms(table(prices)).partial_fit(None, make_log(arms, rewards))
    for prices in usual - 0.8, usual + 0.8:
        found = bandit.set_arms(table(prices)).predict_rewards(None)[0]
        assert_allclose(found, rates(prices), atol=0.06)


def test_a_shortlist_among_many_arms_is_chosen_from_as_among_few(rng):
    items = pd.DataFrame({"price": rng.normal(size=400)})
    X, arms = rng.normal(size=(300, 1)), rng.integers(400, size=300)
    log = make_log(arms, X[:, 0] * items["price"].to_numpy()[arms])
    bandit = ArmBandit(LinUCB(epsilon=0.5), arm_features=items, random_state=0).fit(
        X, log
    )
    few, keys = [3, 77, 250, 399], range(300)
    found = bandit.select(X, available=few, keys=keys, top_k=2, return_proba=True)
    expected = bandit.set_arms(few).select(X, keys=keys, top_k=2, return_proba=True)
    assert_allclose(found, expected)
