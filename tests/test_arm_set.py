"""The arms on offer outlast a new start."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from sknbandit import NTKUCB, ArmBandit, AutoPolicy, load, make_log, make_pipeline, save

RNG = np.random.default_rng(0)
X = RNG.standard_normal((400, 2))
ACTIONS = np.take(["a", "b", "c", "new"], np.arange(400) % 4)
LOG = make_log(ACTIONS, X[:, 0] + 5.0 * (ACTIONS == "c"), [0.25] * 400)
OLD = ACTIONS != "new"
PRICES = pd.DataFrame({"price": [1.0, 2, 3]}, index=list("abc"))


def changed(**params):
    bandit = ArmBandit(NTKUCB(), **params).fit(X[OLD], LOG[OLD])
    features = [4.0] if "arm_features" in params else None
    return bandit.add_arm("new", features).remove_arm("c")


@pytest.mark.parametrize(
    "params", [{}, {"arms": list("abc")}, {"arm_features": PRICES}], ids=str
)
@pytest.mark.parametrize("rows", [OLD, slice(None)], ids=["old log", "whole log"])
def test_a_withdrawn_arm_is_not_served_after_fit(params, rows, tmp_path):
    save(changed(**params), tmp_path / "file")
    for model in (
        changed(**params),
        clone(changed(**params)),
        load(tmp_path / "file"),
        make_pipeline(StandardScaler(), changed(**params)),
    ):
        for _ in range(2):
            model.fit(X[rows], LOG[rows])
            assert sorted(model.arms_) == ["a", "b", "new"]
            assert "c" not in model.select(X)


def test_nor_after_a_search():
    search = GridSearchCV(changed(arms=list("abc")), {"policy__beta": [1]}, cv=2)
    assert search.fit(X, LOG).best_estimator_.arms_.tolist() == ["a", "b", "new"]


def test_nor_after_the_features_have_changed():
    bandit = changed(arm_features=PRICES).set_params(arm_features=2 * PRICES)
    assert bandit.fit(X, LOG).arms_.tolist() == ["a", "b", "new"]


def test_new_arms_as_a_parameter_are_taken_at_their_word():
    bandit = changed(arms=list("abc")).set_params(arms=["c", "b", "a"])
    assert bandit.fit(X[OLD], LOG[OLD]).arms_.tolist() == ["c", "b", "a"]


def test_arms_that_came_from_a_log_go_with_it():
    bandit = ArmBandit().fit(X, LOG).fit(X[:2], make_log(["x", "y"], [0, 1]))
    assert bandit.arms_.tolist() == ["x", "y"]


def test_after_any_change_the_arms_on_offer_stay():
    window = make_log(["a", "x"], [0, 1])
    for bandit in (changed(), ArmBandit().fit(X, LOG).remove_arm("c")):
        for model in (clone(bandit), bandit, bandit):
            assert model.fit(X[:2], window).arms_.tolist() == ["a", "b", "new", "x"]


def test_an_arm_that_was_added_in_an_old_release_stays():
    bandit = load(Path(__file__).parent / "stored/format2/ArmBandit.skops")
    before = bandit.arms_.tolist()
    assert 7 in before
    assert bandit.fit(X[:2], make_log(before[:1] * 2, [0, 1])).arms_.tolist() == before


def test_a_withdrawn_arms_rows_still_teach():
    everything = ArmBandit(AutoPolicy(), arms=["a", "b", "c", "new"])
    fewer = clone(everything).remove_arm("c").fit(X, LOG)
    expected = everything.fit(X, LOG).predict_rewards(X)[:, [0, 1, 3]]
    assert_allclose(fewer.predict_rewards(X), expected)
