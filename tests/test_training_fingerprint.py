"""A policy is not judged on rounds that it has learned, and is on all others."""

import pickle

import numpy as np
import pytest
from sklearn.decomposition import PCA

from sknbandit import (
    ArmBandit,
    LinUCB,
    load,
    make_log,
    make_pipeline,
    off_policy_lift,
    off_policy_scorer,
    off_policy_value,
    save,
)

pytestmark = pytest.mark.filterwarnings("ignore:The log cannot support")
N = 1200
CUSTOMERS = np.random.default_rng(99).normal(size=(N, 3))
CONTEXTS = {
    "new": lambda rng: rng.normal(size=(N, 3)),
    "same": lambda rng: CUSTOMERS,
    "many": lambda rng: CUSTOMERS[rng.integers(200, size=N)],
    "few": lambda rng: CUSTOMERS[rng.integers(6, size=N)],
    "none": lambda rng: np.empty((N, 0)),
}


def day(seed, contexts="new", rewards="clicks", **columns):
    rng = np.random.default_rng(seed)
    X, arms = CONTEXTS[contexts](rng), rng.integers(3, size=N)
    earned = {
        "clicks": rng.random(N) < 0.1,
        "amounts": rng.normal(size=N),
        "certain": arms == (X.sum(axis=1) > 0),
    }[rewards]
    return X, make_log(arms, earned, np.full(N, 1 / 3), **columns)


def fitted(X, log):
    return ArmBandit(LinUCB(epsilon=0.3)).fit(X if X.size else None, log)


def is_refused(policy, X, log):
    try:
        off_policy_scorer("ips")(policy, X, log)
    except ValueError as error:
        assert "Split the log" in str(error)  # noqa: PT017
        return True
    return False


ORDER = np.random.default_rng(0).permutation(2 * N)
PARTS = {
    "whole": np.arange(N),
    "shuffled": ORDER[ORDER < N],
    "sampled": ORDER[ORDER < N][: N // 3],
    "joined": ORDER,
    "overlapping": np.arange(N // 2, 2 * N),
}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize(
    ("contexts", "rewards", "columns"),
    [
        ("new", "clicks", []),
        ("new", "certain", []),
        ("new", "clicks", ["keys"]),
        ("same", "clicks", []),
        ("many", "amounts", []),
        ("few", "clicks", ["keys", "times"]),
        ("none", "clicks", ["keys", "times"]),
    ],
)
def test_learned_rounds_are_refused(part, contexts, rewards, columns):
    days = [
        day(k, contexts, rewards, **dict.fromkeys(columns, k * N + np.arange(N)))
        for k in (0, 1)
    ]
    X, log = map(np.concatenate, zip(*days, strict=True))
    assert is_refused(fitted(*days[0]), X[PARTS[part]], log[PARTS[part]])


@pytest.mark.parametrize("contexts", ["few", "none"])
@pytest.mark.parametrize("rewards", ["clicks", "amounts"])
def test_with_few_contexts_a_log_is_known_whole_or_by_its_order(contexts, rewards):
    X, log = day(0, contexts, rewards)
    bandit = fitted(X[:200], log[:200])
    for rounds in np.split(np.arange(200, N), 10):
        bandit.partial_fit(X[rounds] if X.size else None, log[rounds])
    assert is_refused(bandit, X[::-1], log[::-1])
    assert is_refused(bandit, X[500:900], log[500:900])
    days = day(1, contexts, rewards), (X, log), day(2, contexts, rewards)
    assert is_refused(bandit, *map(np.concatenate, zip(*days, strict=True)))


@pytest.mark.parametrize("rate", [0.003, 0.1])
@pytest.mark.parametrize("order", ["one seed", "alternating", "sorted"])
def test_fresh_logs_with_the_same_pattern_are_not_refused(rng, rate, order):
    arms = np.arange(N) % 2 if order == "alternating" else rng.integers(2, size=N)
    logs = [make_log(arms, rng.random(N) < rate, np.full(N, 0.5)) for _ in range(30)]
    first, *others = map(np.sort, logs) if order == "sorted" else logs
    bandit = ArmBandit(LinUCB(epsilon=0.3)).fit(None, first)
    assert not any(is_refused(bandit, None, log) for log in others)


@pytest.mark.parametrize("contexts", CONTEXTS)
@pytest.mark.parametrize("rewards", ["clicks", "amounts", "certain"])
def test_fresh_rounds_are_not_refused(contexts, rewards):
    bandit = fitted(*day(0, contexts, rewards))
    for seed in range(1, 11):
        X, log = day(seed, contexts, rewards)
        assert not is_refused(bandit, X, log)
        assert not is_refused(bandit, X[:100], log[:100])


@pytest.mark.parametrize("visits", [1, 20])
@pytest.mark.parametrize("is_certain", [False, True])
def test_users_who_keep_their_arm_may_come_again(visits, is_certain):
    rng, users = np.random.default_rng(0), np.arange(600).repeat(visits)
    X, arms = CUSTOMERS[users], rng.integers(2, size=600)[users]
    rates = (rng.random(600) < 0.3) if is_certain else rng.beta(2, 8, 600)
    first, second = (
        make_log(
            arms,
            rng.random(len(X)) < rates[users],
            np.full(len(X), 0.5),
            keys=users,
            times=np.full(len(X), time) if is_certain else None,
        )
        for time in (0, 1)
    )
    bandit = fitted(X, first)
    assert not is_refused(bandit, X, second)
    assert is_refused(bandit, X, first)


@pytest.mark.parametrize("contexts", ["new", "few", "none"])
def test_fresh_rounds_are_not_refused_once_an_arm_is_removed(contexts):
    bandit = fitted(*day(0, contexts)).remove_arm(0)
    assert not is_refused(bandit, *day(1, contexts))
    if contexts == "new":
        assert is_refused(bandit, *day(0, contexts))


STAMPS = [(), ("keys",), ("times",), ("keys", "times")]


@pytest.mark.parametrize("contexts", ["same", "few"])
@pytest.mark.parametrize("judged", STAMPS, ids=str)
@pytest.mark.parametrize("learned", STAMPS, ids=str)
def test_the_stamps_may_differ_between_learning_and_judging(learned, judged, contexts):
    rng = np.random.default_rng(0)
    X, arms, rates = CONTEXTS[contexts](rng), rng.integers(3, size=N), rng.beta(1, 6, N)
    clicks = rng.random((6, N)) < rates

    def log(k, names):
        stamps = {"keys": np.arange(N), "times": k * N + np.arange(N)}
        stamps = {name: stamps[name] for name in names}
        return make_log(arms, clicks[k], np.full(N, 1 / 3), **stamps)

    bandit = fitted(X, log(0, learned))
    part = PARTS["sampled"] if contexts == "same" else slice(300, 900)
    for rounds in (PARTS["shuffled"], part):
        assert is_refused(bandit, X[rounds], log(0, judged)[rounds])
    if "keys" in judged:
        assert not any(is_refused(bandit, X, log(k, judged)) for k in range(1, 6))


def test_rows_learned_one_by_one_through_a_transformer_are_known_once_stored(tmp_path):
    X, log = day(0)
    pipe = make_pipeline(PCA(), ArmBandit(LinUCB(), arms=range(3))).fit_transformers(X)
    for t in range(300):
        pipe.partial_fit(X[t : t + 1], log[t : t + 1])
    save(pipe, tmp_path / "bandit.skops")
    pipe = load(tmp_path / "bandit.skops")
    for rounds in (slice(50), slice(260, 300), slice(None)):
        with pytest.raises(ValueError, match="Split the log"):
            off_policy_value(pipe, X[rounds], log[rounds])
    with pytest.raises(ValueError, match="Split the log"):
        off_policy_lift(ArmBandit(arms=[0]), X, log, baseline=pipe)
    assert 0 < pipe.score(X, log) < 1
    assert not is_refused(pipe, X[300:], log[300:])
    assert not is_refused(pipe.fit(X[300:], log[300:]), X[:300], log[:300])


@pytest.mark.parametrize("n_slots", [1, 3])
@pytest.mark.parametrize("has_arms", [False, True])
def test_candidates_and_slates_are_known(rng, n_slots, has_arms):
    X = rng.normal(size=(600, 2) if has_arms else (600, 3, 2))
    slates = rng.permuted([[0, 1, 2]] * 600, axis=1)[:, :n_slots]
    chances = np.full((600, 3), [1 / 3, 1 / 2, 1])[:, :n_slots]
    log = make_log(slates, rng.random(slates.shape) < 0.3, chances)
    policy = (ArmBandit(LinUCB()) if has_arms else LinUCB()).fit(X[:300], log[:300])
    assert is_refused(policy, X[200:], log[200:])
    assert not is_refused(policy, X[300:], log[300:])


def test_a_long_log_is_known_from_a_sample_of_bounded_size(rng):
    X, n = rng.normal(size=(60_000, 2)), 60_000
    log = make_log(rng.integers(2, size=n), rng.random(n) < 0.05, np.full(n, 0.5))
    small, large = (vars(fitted(X[:k], log[:k]))["_seen"] for k in (10_000, n))
    assert len(pickle.dumps(large)) < 1.01 * len(pickle.dumps(small)) < 45_000
    assert is_refused(fitted(X, log), X[::50], log[::50])
