"""Any sequence of calls leaves the model that one `fit` on the same rows gives."""

import tempfile

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)
from numpy.testing import assert_allclose

from sknbandit import CNTKUCB, NTKUCB, ArmBandit, KernelTS, LinUCB, load, make_log, save

POLICIES = [
    NTKUCB(),
    NTKUCB(budget=3, decay=0.97),
    CNTKUCB(),
    KernelTS(),
    LinUCB(decay=0.9),
]
SEEDS = st.integers(0, 2**16)


class Deployment(RuleBasedStateMachine):
    @initialize(policy=st.sampled_from(POLICIES))
    def start(self, policy):
        self.bandit = ArmBandit(policy, arms=[0, "b"], random_state=0)
        self.arms, self.offered, self.waiting, self.learned = [0, "b"], [0, "b"], [], []

    @rule(seed=SEEDS, n=st.integers(1, 12))
    def select(self, seed, n):
        X = np.random.default_rng(seed).standard_normal((n, 3))
        actions = self.bandit.select(X).tolist()
        assert set(actions) <= set(self.offered)
        self.waiting += zip(X, actions, X[:, 0] ** 2, strict=True)

    @precondition(lambda self: self.waiting)
    @rule(seed=SEEDS, n=st.integers(1, 12))
    def learn(self, seed, n):
        np.random.default_rng(seed).shuffle(self.waiting)
        due, self.waiting = self.waiting[:n], self.waiting[n:]
        X, actions, rewards = zip(*due, strict=True)
        self.bandit.partial_fit(X, make_log(actions, rewards))
        self.learned += due

    @rule(arm=st.sampled_from([0, 1, "b", "c"]))
    def add_or_remove(self, arm):
        if arm not in self.offered:
            self.bandit.add_arm(arm)
            self.offered.append(arm)
            self.arms += [arm] * (arm not in self.arms)
        elif len(self.offered) > 1:
            self.bandit.remove_arm(arm)
            self.offered.remove(arm)

    @rule(
        x=st.sampled_from([1, np.nan, "text"]),
        arm=st.sampled_from([0, "typo"]),
        reward=st.sampled_from([1, 1e200]),
    )
    def bad_call(self, x, arm, reward):
        if (x, arm, reward) != (1, 0, 1):
            with pytest.raises(ValueError, match=r"NaN|text|typo|large"):
                self.bandit.partial_fit(
                    [[1, 2, 3], [x, 0, 0]], make_log([0, arm], [1, reward])
                )

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            save(self.bandit, f"{folder}/bandit")
            self.bandit = load(f"{folder}/bandit")

    @precondition(lambda self: self.learned)
    @invariant()
    def equals_a_batch_fit(self):
        X, actions, rewards = zip(*self.learned, strict=True)
        batch = ArmBandit(self.bandit.policy, arms=self.arms).fit(
            X, make_log(actions, rewards)
        )
        columns = [k for k, arm in enumerate(self.arms) if arm in self.offered]
        expected = np.array(batch.predict_rewards(np.eye(3), True))[..., columns]
        assert_allclose(
            self.bandit.predict_rewards(np.eye(3), True), expected, atol=1e-6
        )


TestDeployment = Deployment.TestCase
TestDeployment.settings = settings(max_examples=25, stateful_step_count=25)
