"""Budgets, capacities and shares, against enumeration and scipy's linear programme."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    Experiment,
    Limits,
    LinUCB,
    Policy,
    SupNTKUCB,
    make_log,
    make_pipeline,
    off_policy_value,
)
from sknbandit.rules import Softmax


def knowing(n_arms, policy=None):
    """Return a bandit that expects arm `k` to earn the context's column `k`."""
    X = np.random.default_rng(0).normal(size=(200 * n_arms, n_arms))
    arms = np.arange(len(X)) % n_arms
    bandit = ArmBandit(policy or LinUCB(beta=0, sigma=1e-3), random_state=0)
    return bandit.fit(X, make_log(arms, X[range(len(X)), arms]))


GREEDY, SOFT = knowing(3), knowing(3, Policy(LinUCB(sigma=1e-3), rule=Softmax(1.0)))


def holds(limits, actions):
    counts, n = np.bincount(actions, minlength=3), len(actions)
    cost = sum(price * counts[arm] for arm, price in (limits.cost or {}).items())
    shares = (limits.share or {}).items()
    return (
        cost <= (limits.budget or 0) + 1e-9
        and all(counts[arm] <= most for arm, most in (limits.capacity or {}).items())
        and all(a * n - 1e-9 <= counts[arm] <= b * n + 1e-9 for arm, (a, b) in shares)
    )


@st.composite
def problems(draw, most):
    n, arms = draw(st.integers(1, most)), st.integers(0, 2)
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    cost = draw(st.dictionaries(arms, st.sampled_from([0, 0.05, 0.1, 0.7, 1, 30])))
    pairs = st.tuples(st.sampled_from([0, 0.1, 1 / 3]), st.sampled_from([0.4, 0.7, 1]))
    limits = Limits(
        cost=cost,
        budget=n * draw(st.sampled_from([0, 0.03, 0.1, 0.5, 4])),
        capacity=draw(st.dictionaries(arms, st.integers(0, n), max_size=2)),
        share=draw(st.dictionaries(arms, pairs, max_size=2)),
    )
    mask = rng.random((n, 3)) < draw(st.sampled_from([0.5, 1]))
    mask[range(n), rng.integers(3, size=n)] = True
    return rng.normal(size=(n, 3)) * draw(st.sampled_from([0, 1])), mask, limits


@pytest.mark.slow
@settings(max_examples=300)
@given(problems(7), st.sampled_from([GREEDY, SOFT]))
def test_limits_hold_and_are_refused_only_if_nothing_meets_them(problem, bandit):
    X, mask, limits = problem
    ways = itertools.product(*map(np.flatnonzero, mask))
    if any(holds(limits, way) for way in ways):
        actions = bandit.select(X, available=mask, limits=limits)
        assert holds(limits, actions)
        assert mask[range(len(X)), actions].all()
    else:
        with pytest.raises(ValueError, match="cannot be met in these"):
            bandit.select(X, available=mask, limits=limits)


@pytest.mark.slow
@settings(max_examples=150)
@given(problems(3000), st.sampled_from([GREEDY, SOFT]))
def test_limits_hold_in_large_batches(problem, bandit):
    X, mask, limits = problem
    mask[:, 0] = True
    try:
        actions, p = bandit.select(X, available=mask, limits=limits, return_proba=True)
    except ValueError as error:
        assert "cannot be met in these" in str(error)  # noqa: PT017
        assert not holds(limits, np.zeros(len(X), int))
    else:
        assert holds(limits, actions)
        assert mask[range(len(X)), actions].all()
        assert 0 < p.min() <= p.max() <= 1


@pytest.mark.slow
def test_frequencies_match_the_propensities(rng):
    X, mask = rng.normal(size=(12, 3)), rng.random((12, 3)) < [2, 0.7, 0.7]
    limits = Limits(cost={1: 0.7, 2: 2}, budget=7, share={1: (0.2, 0.5)})
    counts, proba, n = np.zeros((12, 3)), np.zeros((12, 3)), 600
    SOFT.reseed(0)
    for _ in range(n):
        actions, p = SOFT.select(X, available=mask, limits=limits, return_proba=True)
        known = proba[range(12), actions]
        assert_array_equal(p[known > 0], known[known > 0])
        counts[range(12), actions] += 1
        proba[range(12), actions] = p
    assert_allclose(proba.sum(axis=1), 1, atol=0.01)
    assert ((proba > 0.1) & (proba < 0.9)).sum() > 12
    assert (abs(counts - n * proba) <= 3.5 * np.sqrt(n * proba * (1 - proba)) + 1).all()


def test_limits_that_do_not_bind_leave_the_rule_alone(rng):
    X, limits = (
        rng.normal(size=(500, 3)),
        Limits(share={0: (0.1, 0.9)}, capacity={1: 400}),
    )
    actions, p = SOFT.select(X, limits=limits, return_proba=True)
    assert_allclose(p, SOFT.select_proba(X)[range(500), actions], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize("seed", range(4))
def test_a_greedy_rule_nearly_earns_the_linear_programmes_optimum(n, seed):
    rng = np.random.default_rng(seed)
    cost = np.array([0, 0.05, 0.3, 1, 2])
    gains = rng.gamma(2, size=(n, 5)) * np.sqrt(cost)
    mask = rng.random((n, 5)) < [1, 1, 0.8, 0.8, 0.6]
    budget, most = n * rng.uniform(0.05, 0.6), n // 30
    limits = Limits(
        cost=dict(enumerate(cost)),
        budget=budget,
        capacity={4: most},
        share={0: (0.1, 1)},
    )
    actions = knowing(5).select(gains, available=mask, limits=limits)
    best = optimize.linprog(
        -gains.ravel(),
        np.tile([cost, np.eye(5)[4], -np.eye(5)[0]], n),
        [budget, most, -0.1 * n],
        sparse.kron(sparse.eye(n), np.ones((1, 5))),
        np.ones(n),
        np.c_[np.zeros(5 * n), mask.ravel()],
    )
    assert gains[range(n), actions].sum() > 0.98 * -best.fun


@pytest.mark.parametrize("policy", [AutoPolicy(), NTKUCB()], ids=repr)
def test_losing_arms_get_their_least_share_and_no_more(policy):
    log = make_log(list("abc"), [0.04, 0.05, 0.3])
    bandit = ArmBandit(policy).fit(None, log, sample_weight=[5000] * 3)
    limits = Limits(share=dict.fromkeys("abc", (0.1, 1)))
    actions, p = bandit.select(None, n_rounds=1000, limits=limits, return_proba=True)
    assert_allclose(np.unique(actions, return_counts=True)[1], [100, 100, 800], atol=2)
    assert_allclose(p, np.where(actions == "c", 0.8, 0.1), atol=0.002)


@pytest.mark.slow
def test_estimates_are_unbiased_on_a_limited_log_with_a_holdout(rng):
    test = Experiment("test", SOFT, url="sqlite://", control=0, holdout=0.2)
    limits, truth = Limits(cost={0: 0.1, 1: 1, 2: 2}, budget=250, capacity={2: 50}), []
    for day in range(20):
        truth.append(X := rng.normal(size=(500, 3)) / 2)
        sent = test.decide(
            X, keys=range(500 * day, 500 * day + 500), limits=limits, now=0
        )
        assert holds(limits, sent.action)
        assert not sent.action[sent.held_out].any()
        test.reward(sent.id, 1 + X[range(500), sent.action], now=0)
    X, log = test.log(now=1e6)
    for arm in range(3):
        assert log["reward"][log["action"] == arm].mean() > 1.05
        found = off_policy_value(ArmBandit(arms=[arm]), X, log, method="ips")
        assert abs(found.value - 1 - X[:, arm].mean()) < 3 * found.standard_error < 0.15


def test_a_pipeline_takes_them_and_a_removed_arms_limits_lapse(rng):
    bandit = make_pipeline(
        StandardScaler(), ArmBandit(arms=["a", "b", "c"], random_state=0)
    )
    bandit.fit_transformers(X := rng.normal(size=(50, 2))).remove_arm("c")
    limits = Limits(capacity=pd.Series({"a": 5}), share={"c": (0.5, 1)})
    assert bandit.select(X, limits=limits).tolist().count("a") == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 1}, "go together"),
        ({"cost": {"a": -1}, "budget": 1}, r"cost\['a'\] must be a finite number >= 0"),
        ({"capacity": 5}, "dict by arm"),
        ({"capacity": {"A": 5}}, "Unknown arm 'A'.*Is it 'a'"),
        ({"share": {"a": 0.1}}, "must be a pair"),
        ({"share": {"a": (10, 90)}}, "<= 1"),
        ({"share": {"a": (0.5, 0.2)}}, ">= 0.5"),
        (
            {"share": {"a": (0.5, 1)}, "capacity": {"a": 2}},
            "'a' must get 5, and can get 2",
        ),
        ({"share": {"a": (0.55, 1), "b": (0.45, 1)}}, "come to 11 whole rounds"),
        ({"capacity": {"a": 4, "b": 4}}, "room for only 8"),
        ({"cost": {"a": 1, "b": 2}, "budget": 9}, "at least 10, and the budget has 9"),
    ],
)
def test_bad_limits_name_their_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ArmBandit(arms=["a", "b"]).select(None, n_rounds=10, limits=Limits(**options))


def test_what_limits_cannot_go_with_is_refused():
    for options in {"keys": [1]}, {"top_k": 1}:
        with pytest.raises(ValueError, match="neither keys nor top_k"):
            ArmBandit(arms=["a"]).select(None, limits=Limits(), **options)
    with pytest.raises(TypeError, match="Sup policy"):
        ArmBandit(SupNTKUCB(), arms=["a"]).select(None, limits=Limits())
    test = Experiment("t", SOFT, url="sqlite://", control=0, holdout=0.5)
    with pytest.raises(ValueError, match="hold-out alone"):
        test.decide(np.ones((100, 3)), limits=Limits(capacity={0: 10}))


def test_a_decision_stores_its_cost():
    test = Experiment("t", ArmBandit(arms=["a", "b"], random_state=0), url="sqlite://")
    test.decide(None, limits=Limits(capacity={"a": 1}), now=0)
    sent = test.decide(None, n_rounds=9, limits=Limits(cost={"b": 2}, budget=6), now=1)
    assert_array_equal(test.export()["cost"], np.r_[np.nan, 2 * (sent.action == "b")])


@pytest.mark.parametrize("budget", [10 - sum([0.1] * 100), 2e-14, 1e-300, 0])
def test_a_budget_that_is_all_but_spent_leaves_the_free_arms(rng, budget):
    limits = Limits(cost={1: 0.1, 2: 3}, budget=budget)
    assert not SOFT.select(rng.normal(size=(50, 3)), limits=limits).any()


@pytest.mark.slow
@pytest.mark.parametrize("n", [1000, 4000])
def test_the_solver_gets_a_small_problem_however_many_masks(rng, monkeypatch, n):
    sizes, solve = [], optimize.milp

    def counted(c, **arguments):
        assert arguments["options"]["time_limit"] < 30
        sizes.append(len(c))
        return solve(c, **arguments)

    monkeypatch.setattr(optimize, "milp", counted)
    cost = np.r_[0, rng.uniform(0.1, 2, 19)]
    mask = rng.random((n, 20)) < np.r_[1, [0.7] * 19]
    limits = Limits(cost=dict(enumerate(cost)), budget=0.3 * n)
    actions = knowing(20).select(rng.random((n, 20)), available=mask, limits=limits)
    assert 0.29 * n < cost[actions].sum() <= 0.3 * n
    assert mask[range(n), actions].all()
    assert 0 < sum(sizes) < 7000


FORKS_AFTER_SOLVING = """
import functools, os, signal, numpy as np
from scipy import optimize
from sknbandit import ArmBandit, Limits, LinUCB

solve, solved = optimize.milp, []

def on_two_threads(c, *, options, **arguments):  # as HiGHS does from three cores
    solved.append(c)
    return solve(c, options=options | {"threads": 2}, **arguments)

optimize.milp = on_two_threads
select = functools.partial(
    ArmBandit(LinUCB(epsilon=0.5), arms=range(6), random_state=0).select,
    None,
    n_rounds=101,
    limits=Limits(cost=dict(enumerate([0, 0.3, 0.7, 1.1, 1.9, 2.3])), budget=41.37),
)
select()
assert solved
solved.clear()
if not os.fork():
    signal.alarm(20)
    select()
    os._exit(0 if solved else 1)
assert os.wait()[1] == 0
"""


@pytest.mark.slow
def test_a_forked_child_can_use_the_solver_after_its_parent():
    subprocess.run([sys.executable, "-c", FORKS_AFTER_SOLVING], check=True, timeout=90)
