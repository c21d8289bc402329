"""Input past a stated limit gets a ValueError, before memory or time is spent."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from sknbandit import (
    NTKUCB,
    ArmBandit,
    Experiment,
    LinUCB,
    NTKRegressor,
    compare,
    make_log,
    simulate,
)
from sknbandit.environments import FunctionEnv

HUGE = 10**400
ENV = FunctionEnv(lambda X: X[:, :2], n_features=3, arms=["a", "b"])
LONG = ["x" * 10**6, *map(str, range(999))]
WIDE = np.ones((2, 100_000))
LOG = make_log(["a", "b"], [0, 1])


def bandit():
    return ArmBandit(arms=["a", "b"], random_state=0)


def experiment():
    return Experiment("test", bandit(), url="sqlite://")


@pytest.fixture
def little_memory():
    experiment()  # which imports SQLAlchemy
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bandit().select(None, n_rounds=10**9), "at most 10,000,000"),
        (lambda: bandit().select_proba(None, n_rounds=HUGE), "at most 10,000,000"),
        (lambda: experiment().decide(None, n_rounds=10**9), "at most 10,000,000"),
        (lambda: simulate(LinUCB(), ENV, 10**9), "at most 10,000,000"),
        (lambda: compare([LinUCB()], ENV, 10**9), "at most 10,000,000"),
        (lambda: ENV.sample(10**9), "at most 10,000,000"),
        (lambda: bandit().select(None, top_k=10**9), "only 2 available"),
        (lambda: LinUCB().select([[1], [2]], top_k=10**9), "only 2 available"),
        (lambda: experiment().decide(None, top_k=10**9), "only 2 available"),
        (lambda: ArmBandit(arms=range(100_000)).select(None), "limit is 50,000"),
        (lambda: ArmBandit(arms=range(10**9)).select(None), "limit is 50,000"),
        (
            lambda: ArmBandit().fit(None, make_log(range(100_000), np.ones(100_000))),
            "limit is 50,000",
        ),
        (lambda: bandit().fit(WIDE, LOG), "limit is 20,000"),
        (lambda: bandit().select(pd.DataFrame(WIDE)), "limit is 20,000"),
        (lambda: experiment().decide(WIDE), "limit is 20,000"),
        (lambda: experiment().decide(None, keys=LONG), "limit is 2,000"),
        (lambda: bandit().select({"x": HUGE}), "too large"),
        (lambda: bandit().select([[HUGE]]), "too large"),
        (lambda: experiment().decide({"x": HUGE}), "too large"),
        (lambda: LinUCB().fit([[HUGE]], [1]), "too large"),
        (lambda: NTKRegressor().fit([[HUGE], [1]], [1, 2]), "too large"),
        (lambda: NTKRegressor().fit([[0], [1]], [HUGE, 2]), "too large"),
        (lambda: make_log(["a"], [HUGE]), "too large"),
        (lambda: LinUCB().fit([[1]], [1], [HUGE]), "too large"),
        (lambda: experiment().reward(1, HUGE), "too large"),
        (lambda: experiment().decide(None, now=HUGE), "too large"),
        (lambda: NTKUCB(beta=HUGE).select([[1]]), "beta must be a finite"),
    ],
)
def test_input_past_a_limit(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.usefixtures("little_memory")
def test_one_long_string_does_not_widen_the_others():
    for X in ({"text": LONG}, [[text, 1.0] for text in LONG]):
        assert len(bandit().select(X, keys=LONG)) == 1000
    assert make_log(["a"] * 1000, np.ones(1000), keys=LONG)["key"][0] == LONG[0]
    test = experiment()
    ids = test.decide({"text": LONG}).id
    test.reward(ids, 1, event_ids=LONG[1:] + LONG[1:2])
    with pytest.raises(ValueError, match="limit is 2,000"):
        test.reward(ids, 1, event_ids=LONG)
    assert test.forget(LONG) == 0
