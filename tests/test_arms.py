import numpy as np
import pandas as pd
import pytest
from helpers import state_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.linear_model import SGDRegressor

from sknbandit import NTKUCB, ArmBandit, BanditClassifier, KernelUCB, LinUCB, make_log

ARMS = ["sms", "email", "push"]
MISSPELT = {"SMS": [True], "email": [False], "push": [False]}


@pytest.fixture
def logged(data, rng):
    return data[0], make_log(rng.choice(ARMS, 60), data[1], rng.uniform(0.2, 1, 60))


@pytest.fixture
def bandit(logged):
    return ArmBandit(NTKUCB(sigma=0.3), arms=ARMS, random_state=0).fit(*logged)


@pytest.mark.parametrize(
    "arms", [[7, -1], ["a", "a "], [1, "1"], [(0, 1), (1, 0)], [2**63, 2**63 + 1]]
)
def test_labels_come_back_as_they_are(arms):
    bandit = ArmBandit(arms=arms).fit(
        [[-1], [1]] * 2, make_log(arms + arms[::-1], [1, 1, 0, 0])
    )
    assert bandit.predict([[-1], [1]]).tolist() == arms
    assert bandit.arms_.tolist() == arms


def test_arms_come_from_the_first_log(logged):
    with pytest.raises(ValueError, match="no available arm"):
        ArmBandit().select(logged[0])
    assert ArmBandit().fit(*logged).arms_.tolist() == sorted(ARMS)


def test_select_takes_the_highest_bound(bandit, data):
    mean, std = bandit.predict_rewards(data[0], return_std=True)
    assert_array_equal(bandit.predict(data[0]), bandit.arms_[mean.argmax(axis=1)])
    slates = bandit.set_params(policy__beta=9).select(data[0], top_k=3)
    assert_array_equal(slates, bandit.arms_[np.argsort(-mean - 3 * std)])


@pytest.mark.parametrize(
    "available",
    [
        ["push", "sms"],
        {"push", "sms"},
        {"email": False, "push": True, "sms": True},
        [{"email": 0, "push": 1, "sms": 1}] * 2,
        pd.Series({"email": False, "push": True, "sms": True}),
        pd.Series([True, False, True]),
        pd.Series(["push", "sms"]),
        [True, False, True],
        np.array([[True, False, True]] * 2),
        [["sms", "push"], ("push", "sms")],
        pd.DataFrame({"email": [False] * 2, "push": True, "sms": True}),
    ],
)
def test_forms_of_available(bandit, available):
    bandit.set_params(policy__epsilon=1)
    proba = bandit.select_proba(np.ones((2, 4)), available=available)
    assert_allclose(proba, [[0.5, 0, 0.5]] * 2)


def test_adding_and_removing_arms(bandit, logged):
    X, log = logged
    late = make_log(["sms", "post"], [9, 1])
    bandit.remove_arm("sms").add_arm("post").partial_fit(X[:2], late)
    assert bandit.arms_.tolist() == ["email", "push", "post"]
    assert "sms" not in bandit.select(X, top_k=3)
    expected = clone(bandit).set_params(arms=[*ARMS, "post"]).fit(X, log)
    expected = expected.partial_fit(X[:2], late).predict_rewards(X)
    assert_allclose(bandit.add_arm("sms").predict_rewards(X), expected)
    assert bandit.fit(X, log).arms_.tolist() == [*ARMS, "post"]


def test_bad_calls_are_named_and_change_nothing(bandit, logged):
    X, log = logged
    before = state_of(bandit)
    for cause, call in [
        (
            "'fax'.*add_arm",
            lambda: bandit.partial_fit(X[:2], make_log(["sms", "fax"], [0, 1])),
        ),
        ("'fax'", lambda: bandit.fit(X[:1, :2], make_log(["fax"], [0]))),
        ("'fax'", lambda: bandit.select(X, available=["fax"])),
        ("'fax'", lambda: bandit.remove_arm("fax")),
        ("'fax'", lambda: bandit.score(X[:1], make_log(["fax"], [0], [1]))),
        ("'sms'", lambda: bandit.select(X[:1], available=pd.DataFrame(MISSPELT))),
        ("durations", lambda: make_log([0, 1], pd.Series(pd.to_timedelta([1, None])))),
        (
            "dates",
            lambda: bandit.select(
                pd.DataFrame(X).assign(t=pd.NaT).iloc[:, 1:].set_axis(range(4), axis=1)
            ),
        ),
        ("missing", lambda: BanditClassifier().fit(X[:2], ["a", np.nan])),
        ("ArmBandit", lambda: NTKUCB().fit(X, log)),
        ("already", lambda: bandit.add_arm("sms")),
        ("no available", lambda: bandit.select(X, available=[])),
        ("make_log", lambda: bandit.partial_fit(X, log["reward"])),
        ("inconsistent", lambda: bandit.partial_fit(X, log[:5])),
        ("propensities", lambda: bandit.score(X, log[["action", "reward"]])),
        ("propensities", lambda: make_log([0], [1], [0])),
        ("propensities", lambda: make_log([0], [1], [1.5])),
        ("NaN", lambda: make_log([0], [np.nan])),
        ("missing", lambda: make_log([None], [1])),
        ("more than once", lambda: ArmBandit(arms=[1, 1]).select(X)),
        ("list of labels", lambda: ArmBandit(arms=3).select(X)),
        ("policy must", lambda: ArmBandit(NTKUCB, arms=[1]).select(X)),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            call()
        assert state_of(bandit) == before, cause


def test_a_data_frame_is_a_log(bandit, logged):
    X, log = logged
    frame = pd.DataFrame(log).iloc[:, ::-1].assign(user=1).set_axis(range(60, 0, -1))
    assert_array_equal(
        clone(bandit).fit(X, frame).predict_rewards(X), bandit.predict_rewards(X)
    )


def test_score_is_snips(bandit, logged):
    X, log = logged
    weights = (bandit.select(X) == log["action"]) / log["propensity"]
    assert bandit.score(X, log) == pytest.approx(
        weights @ log["reward"] / weights.sum()
    )
    with pytest.raises(ValueError, match="none of the logged"):
        bandit.score(X[weights == 0], log[weights == 0])


def test_the_default_policy_can_be_tuned():
    assert ArmBandit().set_params(policy__beta=3).policy.beta == 3
    assert KernelUCB().set_params(kernel__depth=3).kernel.depth == 3
    assert BanditClassifier().set_params(policy__beta=3).policy.beta == 3


class Pessimist(BaseEstimator):
    def partial_fit(self, X, y):
        self.model_ = getattr(self, "model_", LinUCB()).partial_fit(X, y)
        return self

    fit = partial_fit

    def predict(self, X):
        return self.model_.predict(X)

    def acquisition(self, X):
        return -self.model_.acquisition(X)


def test_a_foreign_policy_gets_a_clone_for_each_arm(logged):
    X, log = logged
    clones = [
        Pessimist().fit(X[log["action"] == a], log["reward"][log["action"] == a])
        for a in ARMS
    ]
    best = np.argmax([c.acquisition(X) for c in clones], axis=0)
    bandit = ArmBandit(Pessimist(), arms=ARMS).fit(X, log)
    assert_array_equal(bandit.select(X), np.take(ARMS, best))


def test_a_plain_regressor_tries_each_arm_first(logged):
    bandit = ArmBandit(SGDRegressor(), arms=[*ARMS, "new"]).fit(*logged)
    assert set(bandit.select(logged[0])) == {"new"}


@pytest.mark.slow
def test_classifier_is_told_only_whether_it_was_right():
    X, y = load_iris(return_X_y=True)
    order = np.random.default_rng(0).permutation(150)
    X, y = X[order] - X.mean(axis=0), np.take(["x", "y", "z"], y[order])
    bandit, wrong = ArmBandit(arms=["x", "y", "z"], random_state=3), []
    for row, label in zip(X[:, None], y, strict=True):
        guess = bandit.select(row)
        bandit.partial_fit(row, make_log(guess, guess == label))
        wrong.append(guess[0] != label)

    classifier = BanditClassifier(shuffle=False, random_state=3).fit(X[:50], y[:50])
    assert classifier.score(X[50:], y[50:]) == pytest.approx(1 - np.mean(wrong[50:]))
    assert_array_equal(classifier.partial_fit(X[50:], y[50:]).regret_, np.cumsum(wrong))
    assert_array_equal(classifier.predict(X), bandit.predict(X))
    with pytest.raises(ValueError, match="unknown class 'w'"):
        classifier.partial_fit(X[:1], ["w"])
    assert len(classifier.regret_) == 150


def test_arms_cannot_be_set_under_a_fitted_bandit(bandit, logged):
    with pytest.raises(ValueError, match="add_arm"):
        bandit.set_params(arms=[*ARMS, "fax"]).select(logged[0])
    assert len(bandit.fit(*logged).arms_) == 4


def test_arms_in_place_of_the_policy_are_named():
    with pytest.raises(TypeError, match="policy must be"):
        ArmBandit(["email", "sms"]).select([[0.0]])
