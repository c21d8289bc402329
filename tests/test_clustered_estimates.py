"""The estimates treat a key's rounds as one unit."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor

from sknbandit import ArmBandit, LinUCB, make_log, off_policy_lift, off_policy_value

A, B = ArmBandit(arms=["a"]), ArmBandit(arms=["b"])


def returning_users(seed, visits):
    rng, users = np.random.default_rng(seed), np.arange(len(visits)).repeat(visits)
    logger = ArmBandit(LinUCB(), arms=["a", "b"], random_state=seed)
    arms, p = logger.select(None, keys=users, return_proba=True)
    clicks = rng.random(len(users)) < rng.beta(2, 8, len(visits))[users]
    return make_log(arms, clicks, p, keys=users)


@pytest.mark.slow
@pytest.mark.parametrize("visits", [[20] * 300, [1, 4, 15, 60] * 75])
def test_equal_arms_seldom_differ_and_the_standard_error_is_true(visits):
    logs = [returning_users(seed, visits) for seed in range(60)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        lifts = [
            off_policy_lift(B, None, log, baseline=A, method="snips") for log in logs
        ]
    assert [*("Chance alone" in str(w.message) for w in caught)] in ([], [True])
    assert np.mean([not e.interval[0] < 0 < e.interval[1] for e in lifts]) <= 0.07
    errors = np.mean([e.standard_error for e in lifts])
    assert errors == pytest.approx(np.std([e.value for e in lifts]), rel=0.25)
    assert np.mean([np.ptp(e.interval) for e in lifts]) < 8 * errors


@pytest.mark.parametrize("method", ["ips", "snips", "dr"])
def test_copies_of_a_keys_round_add_nothing(method):
    log = returning_users(0, [1] * 400)
    plain = log[["action", "reward", "propensity"]]
    copies = {name: log[name].repeat(4) for name in log.dtype.names}
    copies["key"][::2] = [int(key) for key in copies["key"][::2]]
    expected, *others = (
        off_policy_value(A, None, y, method=method, random_state=0)
        for y in (plain, log, copies)
    )
    for found in others:
        for name in ("value", "interval", "standard_error", "effective_sample_size"):
            assert_allclose(getattr(found, name), getattr(expected, name), rtol=2e-3)


def test_the_reward_model_never_sees_the_key_that_it_predicts(rng):
    users = np.arange(200).repeat(10)
    X, rewards = rng.normal(size=(200, 2))[users], rng.normal(size=200)[users]
    options = {"method": "dm", "reward_model": KNeighborsRegressor(1)}
    gaps = []
    for keys in (None, users):
        log = make_log(["a"] * 2000, rewards, np.ones(2000), keys=keys)
        gaps.append(
            off_policy_lift(A, X, log, random_state=0, **options).standard_error
        )
    assert gaps[0] < 1e-9
    assert gaps[1] == pytest.approx(np.sqrt(2 / 200), rel=0.2)


def test_a_search_keeps_a_keys_rounds_in_one_fold():
    log, folds = returning_users(0, [5] * 60), []

    def scoring(bandit, X, y):
        folds.append(set(y["key"]))
        return bandit.score(X, y)

    search = GridSearchCV(ArmBandit(), {}, cv=GroupKFold(3), scoring=scoring)
    search.fit(np.ones((300, 1)), log, groups=log["key"])
    assert sum(map(len, folds)) == len(set.union(*folds)) == 60
