"""Arms with features, and bandits with no context."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import POLICIES, every_policy, policy_cases, small
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from sknbandit import (
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    LinUCB,
    load,
    make_log,
    off_policy_value,
    online_scorer,
    replay,
    save,
)

RNG = np.random.default_rng(0)
OFFERS = pd.DataFrame({"price": [1.0, 2, 4], "free": [0, 1, 0]}, index=list("abc"))
X, CHOSEN = RNG.standard_normal((90, 2)), RNG.integers(3, size=90)
F = OFFERS.to_numpy()[CHOSEN]
Y = 5 + X[:, 0] * F[:, 0] + F[:, 1]
LOG = make_log(OFFERS.index[CHOSEN], Y)


@pytest.mark.parametrize(
    "kind", policy_cases(k for k in POLICIES if k is not AutoPolicy)
)
def test_the_row_is_the_context_beside_the_features(kind):
    def rows(X, F):
        products = (X[:, :, None] * F[:, None]).reshape(len(X), -1)
        return np.hstack([X, F, products] if kind is LinUCB else [X, F])

    bandit = ArmBandit(small(kind), arm_features=OFFERS).fit(X, LOG)
    bandit.add_arm("new", {"free": 1, "price": 3})
    assert bandit.select(X, top_k=4).shape == (90, 4)
    expected = (
        small(kind).fit(rows(X, F), Y).predict(rows(X, np.tile([3, 1], (90, 1))), True)
    )
    assert_allclose(
        np.array(bandit.predict_rewards(X, True))[..., 3], expected, atol=1e-6
    )


@pytest.mark.parametrize(
    "features",
    [
        OFFERS[::-1],
        OFFERS.to_numpy(),
        OFFERS.to_numpy().tolist(),
        OFFERS.reset_index(drop=True),
        pl.DataFrame(OFFERS.to_dict("list")),
    ],
)
def test_features_in_any_form_and_through_a_file(features, tmp_path):
    expected = ArmBandit(arm_features=OFFERS).fit(X, LOG).partial_fit(X, LOG)
    bandit = ArmBandit(arms=list("abc"), arm_features=features).fit(X, LOG)
    save(bandit, tmp_path / "model")
    bandit = load(tmp_path / "model").partial_fit(X, LOG)
    assert_allclose(bandit.predict_rewards(X), expected.predict_rewards(X))


def test_a_new_arm_is_looked_up_and_starts_from_its_like():
    table = pd.concat([OFFERS, OFFERS[2:].set_axis(["twin"])])
    bandit = ArmBandit(NTKUCB(), arms=list("abc"), arm_features=table).fit(X, LOG)
    rewards = bandit.add_arm("twin").predict_rewards(X)
    assert_allclose(rewards[:, 3], rewards[:, 2])


def test_mistakes_with_features_are_named():
    bandit = ArmBandit(arm_features=OFFERS).fit(X, LOG)
    linear = ArmBandit(LinUCB(), arm_features=OFFERS)
    for cause, call in [
        ("give those of 'd'", lambda: bandit.add_arm("d")),
        ("1 values", lambda: bandit.add_arm("d", [1])),
        ("'cost'", lambda: bandit.add_arm("d", {"cost": 1, "free": 0})),
        ("NaN", lambda: linear.add_arm("d", [1, np.nan])),
        ("infinity", lambda: bandit.add_arm("d", [1, np.inf])),
        ("no arm_features", lambda: ArmBandit(arms=[0]).add_arm(1, [1])),
        ("needs `arms`", lambda: ArmBandit(arm_features=F).select(X)),
        ("90 rows for 1", lambda: ArmBandit(arms=[0], arm_features=F).select(X)),
        (
            "no row for the arm 'z'",
            lambda: ArmBandit(arms=["z"], arm_features=OFFERS).select(X),
        ),
        (
            "arm_features changed",
            lambda: bandit.set_params(arm_features=2 * OFFERS).select(X),
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("features", [None, OFFERS])
def test_the_weights_give_the_predictions(features):
    bandit = ArmBandit(LinUCB(2.0), arms=list("abc"), arm_features=features).fit(X, LOG)
    bandit.remove_arm("a").add_arm("new", None if features is None else [0, 0])
    assert_allclose(X @ bandit.coef_.T + bandit.intercept_, bandit.predict_rewards(X))
    assert_allclose(bandit.fit(None, LOG).intercept_, bandit.predict_rewards(None)[0])
    assert not hasattr(ArmBandit(NTKUCB()).fit(X, LOG), "coef_")
    assert not hasattr(LinUCB(), "coef_")


def test_the_weights_are_ridges():
    policy = LinUCB(0, sigma=2, normalize_y=False).fit(X, Y)
    assert_allclose(policy.coef_, Ridge(4, fit_intercept=False).fit(X, Y).coef_)
    assert policy.intercept_ == 0


@every_policy
def test_no_context_is_a_constant_one(kind):
    none, ones = (
        ArmBandit(small(kind, epsilon=0.5), arms=list("abc")) for _ in range(2)
    )
    assert_array_equal(none.select(None, n_rounds=9), ones.select(np.ones((9, 1))))
    none.partial_fit(None, LOG), ones.partial_fit(np.ones((90, 1)), LOG)
    assert_allclose(none.predict_rewards(None, True), ones.predict_rewards([[1]], True))
    mask = np.eye(3, dtype=bool)
    assert none.select(None, n_rounds=3, available=mask).tolist() == list("abc")


def test_a_log_with_no_context_is_judged(rng):
    pages = rng.choice(["A", "B"], 2000)
    log = make_log(
        pages, rng.random(2000) < np.where(pages == "A", 0.2, 0.6), [0.5] * 2000
    )
    bandit = ArmBandit(LinUCB(), random_state=0).fit(None, log[:300])
    clicks = log["reward"][pages == "B"]
    assert bandit.score(None, log) == pytest.approx(clicks.mean())
    rest = log[300:]
    assert off_policy_value(bandit, None, rest).value == pytest.approx(0.6, abs=0.04)
    assert replay(LinUCB(), None, log, random_state=0).value > 0.5
    assert online_scorer(n_repeats=1)(bandit, None, log) > 0.5
    with pytest.raises(ValueError, match="no context, so X must be None"):
        bandit.select([[1.0]])
    with pytest.raises(ValueError, match="2 features, so X must not be None"):
        bandit.fit(X, LOG).select(None)
    with pytest.raises(ValueError, match="n_rounds is for X=None"):
        bandit.select(X, n_rounds=5)


def test_a_new_arm_does_not_take_the_row_of_another_by_position():
    bandit = ArmBandit(arms=[1, 2, 3], arm_features=OFFERS.reset_index(drop=True))
    with pytest.raises(ValueError, match="give those of 0"):
        bandit.add_arm(0)


@pytest.mark.parametrize("form", [pd.DataFrame, pd.Series])
def test_categories_are_not_read_as_numbers(form):
    shops = form(pd.Series([10, 20, 30], list("abc"), "category", "shop"))
    with pytest.raises(ValueError, match="'shop' of arm_features holds categories"):
        ArmBandit(LinUCB(), arm_features=shops).fit(X, LOG)
