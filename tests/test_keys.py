"""With `keys`, a user keeps their arm."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import every_policy, small
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    ArmBandit,
    AutoPolicy,
    LinUCB,
    Policy,
    make_log,
    make_pipeline,
    save,
)

USERS = np.arange(20_000)


class Shares:
    def __init__(self, shares):
        self.shares = shares

    def probabilities(self, belief):
        weights = belief.available * np.array(self.shares)
        return weights / weights.sum(axis=1, keepdims=True)


def split(shares, arms="abcd", random_state=0):
    policy = Policy(LinUCB(), rule=Shares(shares))
    return ArmBandit(policy, arms=list(arms), random_state=random_state)


SERVER = """
import sys, numpy as np, sknbandit
bandit, size = sknbandit.load(sys.argv[1]), int(sys.argv[2])
order = np.random.default_rng(size).permutation(300)
X, found = np.sin(np.arange(600.0)).reshape(300, 2), {}
for i in np.split(order, 300 // size):
    found |= zip(i, bandit.select(X[i], keys=[f"user {k}" for k in i], top_k=2))
print(*("".join(found[k]) for k in range(300)))
"""


@pytest.mark.slow
def test_four_processes_agree_in_any_order_and_batch(tmp_path):
    X = np.sin(np.arange(600.0)).reshape(300, 2)
    bandit = ArmBandit(AutoPolicy(epsilon=0.5), random_state=3)
    save(bandit.fit(X, make_log(list("abc") * 100, X[:, 0] > 0)), tmp_path / "model")
    servers = [
        subprocess.Popen(
            [sys.executable, "-c", SERVER, tmp_path / "model", size],
            env=os.environ | {"PYTHONHASHSEED": size},
            stdout=subprocess.PIPE,
            text=True,
        )
        for size in ("1", "4", "50", "300")
    ]
    slates = bandit.select(X, keys=[f"user {k}" for k in range(300)], top_k=2)
    expected = ["".join(slate) for slate in slates]
    assert [server.communicate()[0].split() for server in servers] == [expected] * 4
    assert len(set(expected)) == 6


def test_users_keep_their_arm_across_releases():
    found = split([0.25] * 4).select(None, keys=[*range(12), "ann", "bo", "cy"])
    assert "".join(found) == "cbddaacddbccdab"


@pytest.mark.parametrize("keys", [USERS, [f"u{k}" for k in USERS]], ids=["int", "str"])
def test_slates_and_masks_follow_their_propensities(keys):
    shares = np.array([0.5, 0.3, 0.15, 0.05])
    bandit, arms = split(shares), np.array(list("abcd"))
    first = bandit.select(None, keys=keys)
    assert_allclose((first[:, None] == arms).mean(axis=0), shares, atol=0.012)
    assert np.mean(first[1:] == first[:-1]) == pytest.approx(shares @ shares, abs=0.012)

    options = {"available": ["b", "c", "d"], "top_k": 2, "return_proba": True}
    slates, proba = bandit.select(None, keys=keys, **options)
    pairs, joint = slates.sum(axis=1), proba.prod(axis=1)
    assert len(set(pairs)) == 6
    for pair in set(pairs):
        assert_allclose(joint[pairs == pair], np.mean(pairs == pair), atol=0.012)
    assert_array_equal(slates[first != "a", 0], first[first != "a"])


def test_a_small_change_moves_few_users():
    before = split([0.25] * 4).select(None, keys=USERS)
    after = split([0.27, 0.25, 0.25, 0.23]).select(None, keys=USERS)
    assert 0.02 <= np.mean(before != after) < 0.04
    reordered = split([0.25] * 4, "dcba").select(None, keys=USERS)
    assert_array_equal(reordered, before)
    other = split([0.25] * 4, random_state=1).select(None, keys=USERS)
    assert np.mean(other == before) == pytest.approx(0.25, abs=0.012)


@pytest.mark.parametrize(
    "label", [str, lambda c: (c, 1), frozenset], ids=["str", "tuple", "other"]
)
def test_removing_an_arm_moves_only_its_own_users(label):
    arms = [label(c) for c in "abcd"]
    bandit = ArmBandit(LinUCB(epsilon=1.0), arms=arms, random_state=0)
    before = bandit.select(None, keys=USERS[:500])
    after = bandit.remove_arm(arms[0]).select(None, keys=USERS[:500])
    assert_array_equal(before != after, [arm == arms[0] for arm in before])


def test_an_id_is_the_same_in_any_form_and_leaves_the_stream_alone():
    bandit, ids = split([0.25] * 4), np.arange(50)
    expected = bandit.select(None, keys=ids)
    forms = ids.astype(str), ids.astype(float), pd.Index(ids), pd.array(ids), range(50)
    for keys in forms:
        assert_array_equal(bandit.select(None, keys=keys), expected)
    fresh = split([0.25] * 4)
    assert_array_equal(
        bandit.select(None, n_rounds=50), fresh.select(None, n_rounds=50)
    )
    assert_array_equal(bandit.reseed().select(None, keys=ids), expected)


@every_policy
def test_candidates_in_a_stack_alone_or_in_a_long_table(kind, data):
    Z, keys = data[0].reshape(20, 3, -1), np.arange(20) + 100
    policy = make_pipeline(StandardScaler(), small(kind, epsilon=1.0))
    expected = policy.fit_transformers(Z).select(Z, keys=keys)
    assert len(set(expected)) == 3
    assert policy.select(Z[7], keys=107) == expected[7]
    rounds = np.arange(20).repeat(3)
    for given in (keys, keys.repeat(3)):
        assert_array_equal(
            policy.select(data[0], rounds=rounds, keys=given) % 3, expected
        )


@pytest.mark.parametrize(
    ("seed", "keys", "message"),
    [
        (None, [1, 2], "integer random_state"),
        (np.random.RandomState(0), [1, 2], "integer random_state"),
        (0, [1], "keys"),
        (0, [1, None], "missing value"),
        (0, [1, 2.5], "integers or strings"),
        (0, "id", "list of labels"),
    ],
)
def test_bad_keys_are_refused(seed, keys, message):
    with pytest.raises((TypeError, ValueError), match=message):
        split([0.25] * 4, random_state=seed).select([[0.0], [1.0]], keys=keys)
