"""Ordinary data that can mislead the paper's policies."""

import numpy as np
import pytest

from sknbandit import (
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    KernelTS,
    LinUCB,
    Policy,
    make_log,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(512, 5))
Y = X[:, 0] + RNG.normal(size=512)


def test_rows_sent_twice_do_not_hide_the_noise():
    i = np.arange(512).repeat(1 + (np.arange(512) % 10 == 0))
    expected = NTKUCB().fit(X, Y).sigma_
    assert NTKUCB().fit(X[i], Y[i]).sigma_ == pytest.approx(expected, rel=0.2)


def test_many_equal_rewards_do_show_that_there_is_none():
    i = np.arange(512) % 20
    assert NTKUCB().fit(X[i], Y[i]).sigma_ < 0.1


@pytest.mark.parametrize("weight", [0.01, 100, 1e6])
@pytest.mark.parametrize("kind", [NTKUCB, LinUCB])
def test_a_weight_common_to_all_rows_changes_little(kind, weight):
    plain = kind().fit(X, Y).predict(X, return_std=True)
    heavy = kind().fit(X, Y, np.full(512, weight)).predict(X, return_std=True)
    np.testing.assert_allclose(heavy, plain, atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [NTKUCB, KernelTS, LinUCB, AutoPolicy])
def test_a_late_arm_is_tried_beside_one_that_always_pays_the_same(kind):
    bandit = ArmBandit(kind(), arms=["same", "poor"], random_state=0)
    for t, x in enumerate(X[:260, None]):
        if t == 200:
            bandit.add_arm("late")
        (arm,) = bandit.select(x)
        reward = {"same": 1, "poor": 0.1 * Y[t], "late": 2}[arm]
        bandit.partial_fit(x, make_log([arm], [reward]))
    assert np.mean(bandit.predict(X) == "late") > 0.9


@pytest.mark.parametrize("unit", [1, 1e3, 1e9])
def test_a_raw_unix_time_is_refused_where_it_does_harm(unit):
    timed = np.c_[X[:20], unit * (1.7e9 + np.arange(20))]
    for policy in (NTKUCB(), Policy(NTKUCB())):
        with pytest.raises(ValueError, match=r"Column 5 .* Unix time"):
            policy.fit(timed, Y[:20])
    with pytest.raises(ValueError, match="Unix time"):
        ArmBandit(NTKUCB()).partial_fit(timed[:1], make_log(["a"], [1.0]))
    AutoPolicy().fit(timed, Y[:20])
    NTKUCB(length_scale=np.r_[np.ones(5), 1e9 * unit]).fit(timed, Y[:20])
