"""Logs that hold slates, or what was available."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import every_policy, small
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sknbandit import (
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    LinUCB,
    compare,
    make_log,
    make_pipeline,
    off_policy_value,
    replay,
    simulate,
)
from sknbandit.environments import ClassificationEnv, FunctionEnv

RNG = np.random.default_rng(0)
ARMS, X = np.array(list("abcd")), RNG.normal(size=(40, 3))
SLATES = RNG.random((40, 4)).argsort(axis=1)[:, :2]
REWARDS = np.where(RNG.random((40, 2)) < 0.3, np.nan, RNG.normal(size=(40, 2)))
ROUNDS, SLOTS = np.nonzero(~np.isnan(REWARDS))


@pytest.mark.parametrize(
    "log",
    [
        make_log(ARMS[SLATES], REWARDS),
        make_log(
            ARMS[SLATES].tolist(), np.where(np.isnan(REWARDS), None, REWARDS).tolist()
        ),
        make_log(pd.DataFrame(ARMS[SLATES]), pd.DataFrame(REWARDS)),
        *(
            frame({"action": ARMS[SLATES].tolist(), "reward": REWARDS.tolist()})
            for frame in (pd.DataFrame, pl.DataFrame)
        ),
    ],
    ids=["arrays", "lists", "frames", "pandas", "polars"],
)
def test_a_slate_teaches_a_row_for_each_slot_seen(log):
    weights = 1 + np.arange(40) % 3
    found = ArmBandit(NTKUCB()).fit(X, log, weights)
    flat = make_log(ARMS[SLATES[ROUNDS, SLOTS]], REWARDS[ROUNDS, SLOTS])
    expected = ArmBandit(NTKUCB()).fit(X[ROUNDS], flat, weights[ROUNDS])
    assert_allclose(found.predict_rewards(X), expected.predict_rewards(X))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_so_does_a_slate_of_candidates(method):
    Z, weights = (
        np.random.default_rng(1).normal(size=(40, 4, 3)),
        1.0 + np.arange(40) % 3,
    )
    rows, y = Z[ROUNDS, SLATES[ROUNDS, SLOTS]], REWARDS[ROUNDS, SLOTS]
    expected = NTKUCB().fit(rows, y, weights[ROUNDS]).predict(X)
    log, pipe = (
        make_log(SLATES, REWARDS),
        make_pipeline(FunctionTransformer(), NTKUCB()),
    )
    assert_allclose(getattr(NTKUCB(), method)(Z, log, weights).predict(X), expected)
    getattr(pipe, method)(Z, log, ntkucb__sample_weight=weights)
    assert_allclose(pipe.predict(X), expected)


def test_slates_that_nobody_saw_teach_nothing():
    unseen = make_log(SLATES, np.full((40, 2), np.nan))
    with pytest.raises(ValueError, match="No slot of the log was seen"):
        ArmBandit().fit(X, unseen)
    bandit = ArmBandit().fit(X, make_log(SLATES, REWARDS))
    before = bandit.predict_rewards(X)
    assert_array_equal(bandit.partial_fit(X, unseen).predict_rewards(X), before)


@pytest.mark.parametrize("candidates", [False, True])
def test_auto_policy_does_not_blame_an_item_for_its_slot(candidates):
    rng = np.random.default_rng(0)
    slates = np.where(rng.random((4000, 1)) < 0.85, [0, 1], [1, 0])
    clicks = rng.random((4000, 2)) < np.array([0.2, 0.3])[slates] * [1, 0.25]
    if candidates:
        policy = make_pipeline(FunctionTransformer(), AutoPolicy())
        policy.fit(np.tile(np.eye(2), (4000, 1, 1)), make_log(slates, clicks))
        found = policy.predict(np.eye(2))
    else:
        bandit = ArmBandit(AutoPolicy()).fit(None, make_log(slates, clicks))
        found = bandit.predict_rewards(None)[0]
    assert clicks[slates == 1].mean() < clicks[slates == 0].mean()
    assert_allclose(found, [0.2, 0.3], atol=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SLATES, REWARDS[:, 0]), "need rewards of that shape"),
        ((SLATES[:, 0], REWARDS), "but actions has not"),
        (([[1, 1]], [[0, 1]]), "an action twice"),
        (([[0, 1], [1]], [[0, 1], [1]]), "as many slots in every round"),
        ((SLATES, REWARDS, np.ones(40)), "the rewards' shape"),
        ((SLATES, REWARDS, np.zeros((40, 2))), "above 0"),
        (([0, 1], [0, 1], None, [[0], [1], [1]]), "available"),
    ],
)
def test_logs_that_do_not_fit_together_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_log(*arguments)


@every_policy
@pytest.mark.parametrize("has_arms", [False, True])
def test_simulated_slates_are_those_of_a_plain_loop(kind, has_arms):
    env = FunctionEnv(lambda Z: Z[:, 0], n_features=3)
    policy = small(kind)
    if has_arms:
        env, policy = (
            ClassificationEnv(X, X.argmax(axis=1)),
            ArmBandit(policy, arms=range(3)),
        )
    result = simulate(policy, env, 6, top_k=2, random_state=0)
    rounds, regret = env.sample(6, random_state=0), 0
    for t, slate in enumerate(result.actions):
        context = rounds.contexts[[t]]
        assert_array_equal(policy.select(context, top_k=2), [slate])
        policy.partial_fit(context, make_log([slate], [rounds.rewards[t, slate]]))
        means = rounds.expected_rewards[t]
        regret += sum(sorted(means)[-2:]) - means[slate].sum()
    assert result.regret[-1] == pytest.approx(regret)


def test_compare_takes_top_k():
    env = ClassificationEnv(X, X.argmax(axis=1))
    (run,) = compare([LinUCB()], env, 20, n_repeats=1, top_k=3)["LinUCB()"]
    assert run.regret[-1] == 0
    assert run.to_frame()["reward"].map(sum).eq(1).all()
    with pytest.raises(ValueError, match="Lower top_k"):
        simulate(LinUCB(), env, 20, top_k=4)


@pytest.mark.parametrize("routing", [False, True])
def test_predict_keeps_to_what_is_available(routing):
    log = make_log(ARMS[np.arange(40) % 4], np.arange(40) % 4)
    bandit = make_pipeline(StandardScaler(), ArmBandit(LinUCB())).fit(X, log)
    with config_context(enable_metadata_routing=routing):
        found = bandit.predict(X[:2], available=[["a", "c"], ["a", "b", "d"]])
        assert_array_equal(found, ["c", "d"])
        with pytest.raises(ValueError, match="no available arm"):
            bandit.predict(X[:2], available=[False] * 4)


def masked_log(n=2000):
    """Arm c pays 1 and the others 0, but in a third of the rounds it is barred."""
    mask = np.ones((n, 3), dtype=bool)
    mask[::3, 2] = False
    uniform = ArmBandit(LinUCB(epsilon=1.0), arms=ARMS[:3], random_state=0)
    actions, p = uniform.select(np.ones((n, 1)), available=mask, return_proba=True)
    return mask, actions, actions == "c", p


MASKS = {
    "array": lambda mask: mask,
    "bits": lambda mask: mask.astype(int),
    "labels": lambda mask: [list(ARMS[:3][row]) for row in mask],
    "pandas": lambda mask: pd.DataFrame(mask[:, ::-1], columns=list("cba")),
    "polars": lambda mask: pl.DataFrame(mask, schema=list("abc"), orient="row"),
    "extra column": lambda mask: pd.DataFrame(mask, columns=list("abc")).reset_index(),
    "views": lambda mask: [dict.fromkeys(ARMS[:3][row]).keys() for row in mask],
    "unnamed": pd.DataFrame,
    "dict": lambda mask: dict(zip("abc", mask.T, strict=True)),
}


@pytest.mark.parametrize("form", MASKS)
def test_the_mask_travels_with_the_log_to_every_estimate(form):
    mask, *columns = masked_log()
    log, ones = make_log(*columns, MASKS[form](mask)), np.ones((len(mask), 1))
    X_train, X_test, train, test = train_test_split(ones, log, random_state=0)
    bandit = ArmBandit(LinUCB(), random_state=0).fit(X_train, train)
    assert off_policy_value(bandit, X_test, test).value == pytest.approx(
        2 / 3, abs=0.04
    )
    assert bandit.score(X_test, test) == pytest.approx(2 / 3, abs=0.06)
    assert replay(bandit, X_test, test, random_state=0).value == pytest.approx(
        2 / 3, abs=0.1
    )


@pytest.mark.parametrize("form", ["labels", "pandas"])
def test_a_mask_by_label_outlives_a_change_of_arms(form):
    mask, *columns = masked_log()
    log, ones = make_log(*columns, MASKS[form](mask)), np.ones((len(mask), 1))
    bandit = ArmBandit(LinUCB()).fit(ones[:99], log[:99]).add_arm("new").remove_arm("a")
    found = off_policy_value(bandit, ones[99:], log[99:])
    assert found.value == pytest.approx(2 / 3, abs=0.01)


@pytest.mark.parametrize("form", [pd.DataFrame, dict, OrderedDict])
def test_a_mask_in_another_row_order_is_refused(form):
    rows, bandit = pd.DataFrame(X[:3]), ArmBandit(LinUCB(), arms=list("abc"))
    mask = pd.DataFrame(np.eye(3, dtype=bool), columns=list("abc"))
    assert_array_equal(bandit.select(rows, available=form(mask)), list("abc"))
    with pytest.raises(ValueError, match="another order"):
        bandit.select(rows, available=form(mask.loc[[2, 0, 1]]))


@pytest.mark.parametrize("arms", [[0, 1, 2], ["a", "b", "c"]], ids=str)
@pytest.mark.parametrize("form", [dict, pd.Series, lambda d: pd.DataFrame([d] * 300)])
def test_an_arm_swapped_in_later_was_not_available(arms, form):
    actions = np.array(arms)[np.arange(300) % 3]
    mask, ones = form(dict.fromkeys(arms, True)), np.ones((300, 1))
    log = make_log(actions, actions == arms[1], np.full(300, 1 / 3), mask)
    bandit = (
        ArmBandit(LinUCB(epsilon=1.0))
        .fit(ones[:9], log[:9])
        .remove_arm(arms[0])
        .add_arm(3)
    )
    found = off_policy_value(bandit, ones[9:], log[9:], method="ips")
    assert found.value == pytest.approx(0.5)


def test_a_column_available_that_is_no_mask_is_refused():
    log = pd.DataFrame(make_log(SLATES[:, 0], X[:, 0], np.full(40, 0.25)))
    bandit = ArmBandit(LinUCB()).fit(X, log)
    with pytest.raises(ValueError, match="something else, rename it"):
        bandit.score(X, log.assign(available=True))


def test_a_missing_flag_is_refused_with_its_round():
    mask = pd.DataFrame({"a": True, "b": pd.array([True, False, None], "boolean")})
    with pytest.raises(ValueError, match="missing value, first at position 2"):
        ArmBandit(arms=["a", "b"]).select(None, n_rounds=3, available=mask)
    with pytest.raises(ValueError, match="missing value, first at position 2"):
        make_log(["a"] * 3, [0] * 3, available=mask)


def test_slates_in_lists_may_have_one_slot_or_pandas_na():
    assert make_log([["a"], ["b"]], [[1], [0]])["action"].shape == (2, 1)
    assert_array_equal(make_log([["a", "b"]], [[1, pd.NA]])["reward"], [[1, np.nan]])


def test_a_mask_of_candidates_is_honoured():
    mask, actions, rewards, p = masked_log()
    Z, columns = np.tile(np.eye(3), (len(mask), 1, 1)), ARMS.searchsorted(actions)
    log = make_log(columns, rewards, p, mask)
    policy = LinUCB().fit(Z, log)
    assert off_policy_value(policy, Z, log).value == pytest.approx(2 / 3, abs=0.01)
    long = make_log(columns, rewards, p, mask.ravel())
    rounds = np.arange(len(mask)).repeat(3)
    estimate = off_policy_value(policy, Z.reshape(-1, 3), long, rounds=rounds)
    assert estimate.value == pytest.approx(2 / 3, abs=0.01)


def test_a_mask_that_bars_the_logged_action_and_a_replay_of_slates_are_refused():
    bandit = ArmBandit(LinUCB()).fit(X, make_log(SLATES, REWARDS))
    with pytest.raises(ValueError, match="was not available"):
        bandit.score(X, make_log(SLATES[:, 0], np.ones(40), np.ones(40), {1, 2}))
    with pytest.raises(ValueError, match="this one has slates"):
        replay(bandit, X, make_log(SLATES, REWARDS, np.ones((40, 2))))
