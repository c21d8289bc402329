"""Random histories of an experiment, against a plain reference in memory."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from numpy.testing import assert_allclose
from sklearn.base import clone

from sknbandit import NTKUCB, ArmBandit, Experiment, LinUCB, make_log

ARMS, KEYS, DEFAULT = ["a", "b", "c"], ["p", "q", "r", "s"], -0.5
POLICIES = [LinUCB(sigma=1.0, epsilon=0.9), NTKUCB(sigma=0.5, epsilon=0.9)]
NAMES = itertools.count()


class Reference:
    """The facts in lists, and everything else computed from them on demand."""

    def __init__(self):
        self.decisions, self.sent, self.rules = [], [], {}
        self.window, self.policy, self.n_batches = 4, POLICIES[0], 0

    def reward_of(self, d):
        events = {}
        for id_, event, time, value in self.sent:
            if id_ == d.id:
                events.setdefault(event, []).append((time, value))
        values = [
            max(reversed(sent), key=lambda pair: pair[0])[1]
            for sent in events.values()
            if min(sent)[0] <= d.time + self.window
        ]
        return sum(values) if values else DEFAULT

    def barred(self, d):
        """Return the arms that are excluded in the round of a decision."""
        return {
            arm
            for r in self.rules.values()
            if r.get("start", -np.inf) <= d.time < r.get("end", np.inf)
            and d.key in r.get("keys", KEYS)
            and d.id in r.get("ids", [d.id])
            for arm in r.get("arms", [*ARMS, "the whole round"])
        }

    def learn(self, now):
        self.n_batches, self.last_learn = self.n_batches + 1, now
        new = [d for d in self.decisions if not d.batch and d.time + self.window <= now]
        for d in new:
            d.batch = self.n_batches
        return len(self.counted(new))

    def counted(self, decisions):
        return [d for d in decisions if d.arm not in self.barred(d)]

    def model(self):
        """Train on the batches in turn, and note what was expected of each decision."""
        model = ArmBandit(clone(self.policy), arms=ARMS)
        for batch in range(1, self.n_batches + 1):
            if rows := self.counted(d for d in self.decisions if d.batch == batch):
                X, expected = [[d.x] for d in rows], np.full(len(rows), np.nan)
                if hasattr(model, "n_features_in_"):
                    expected = model.predict_rewards(X).mean(axis=1)
                for d, value in zip(rows, expected, strict=True):
                    d.expected = value
                rewards = [self.reward_of(d) for d in rows]
                model.partial_fit(X, make_log([d.arm for d in rows], rewards))
        return model

    def values(self):
        """Return each arm's self-normalised, doubly robust estimate."""
        rows = self.counted(self.decisions)
        rewards = np.array([self.reward_of(d) for d in rows])
        expected = np.array([d.expected for d in rows])
        if not np.isnan(expected).all():
            expected = np.nan_to_num(expected - np.nanmean(expected))
            expected *= np.clip(expected @ rewards / (expected @ expected or 1), 0, 1)
        expected = np.nan_to_num(expected)
        weights = np.array([self.share_kept(d) / d.propensity for d in rows])
        for arm in ARMS:
            offered = np.array([arm not in self.barred(d) for d in rows])
            own = weights * [d.arm == arm for d in rows]
            if own.any():
                yield expected[offered].mean() + own @ (rewards - expected) / own.sum()
            else:
                yield np.nan

    def share_kept(self, d):
        alike = [e for e in self.decisions if self.barred(e) == self.barred(d)]
        return len(self.counted(alike)) / len(alike)


class Histories(RuleBasedStateMachine):
    url = None

    @initialize()
    def start(self):
        bandit = ArmBandit(POLICIES[0], arms=ARMS, random_state=0)
        options = {"url": self.url, "window": 4, "default_reward": DEFAULT}
        name = f"test {next(NAMES)}"
        # Two handles, as in two processes, of which one makes all changes.
        self.server, self.test = (Experiment(name, bandit, **options) for _ in range(2))
        self.reference, self.now, self.rng = Reference(), 0, np.random.default_rng(0)
        for _ in range(2):
            self.decide(KEYS)
            self.learn(3)

    def some(self, data):
        return data.draw(st.sampled_from(self.reference.decisions))

    @rule(keys=st.lists(st.sampled_from(KEYS), min_size=1, max_size=4))
    def decide(self, keys):
        self.now += 1
        X = self.rng.normal(size=(len(keys), 1))
        sent = self.server.decide(X, keys=keys, now=self.now)
        for t, key in enumerate(keys):
            facts = {"id": sent.id[t].item(), "arm": sent.action[t], "key": key}
            facts |= {"x": X[t, 0], "propensity": sent.propensity[t], "time": self.now}
            self.reference.decisions.append(SimpleNamespace(**facts, batch=0))

    @precondition(lambda self: self.reference.decisions)
    @rule(
        data=st.data(),
        event=st.sampled_from([None, "order"]),
        delay=st.integers(0, 8),
        value=st.integers(-2, 9),
    )
    def reward(self, data, event, delay, value):
        d = self.some(data)
        self.server.reward(d.id, value, event_ids=event, now=d.time + delay)
        self.reference.sent.append((d.id, event, d.time + delay, value))

    @precondition(lambda self: self.reference.sent)
    @rule(data=st.data(), value=st.integers(-2, 9))
    def correct(self, data, value):
        id_, event, *_ = data.draw(st.sampled_from(self.reference.sent))
        self.server.reward(id_, value, event_ids=event, now=self.now + 9)
        self.reference.sent.append((id_, event, self.now + 9, value))

    @precondition(lambda self: self.reference.decisions)
    @rule(data=st.data())
    def exclude(self, data):
        d = self.some(data)
        every = {"start": d.time, "end": d.time + 3, "arms": [d.arm]}
        every |= {"keys": [d.key], "ids": [d.id]}
        names = data.draw(
            st.sets(st.sampled_from(sorted(every)), min_size=1, max_size=3)
        )
        given = {name: every[name] for name in names}
        self.reference.rules[self.test.exclude(**given)] = given

    @precondition(lambda self: self.reference.rules)
    @rule(data=st.data())
    def restore(self, data):
        self.test.restore(number := data.draw(st.sampled_from([*self.reference.rules])))
        del self.reference.rules[number]

    @rule(window=st.integers(1, 7))
    def update_window(self, window):
        self.test.update(window=window)
        learned = [d for d in self.reference.decisions if d.batch]
        latest = max((d.time for d in learned), default=0)
        now = max(self.reference.last_learn, latest + self.reference.window)
        for d in learned:  # which may be open again
            d.batch *= d.time + window <= now
        self.reference.window = window

    @rule(policy=st.sampled_from(POLICIES))
    def update_bandit(self, policy):
        self.test.update(bandit=ArmBandit(policy))
        self.reference.policy = policy

    @precondition(lambda self: self.reference.decisions)
    @rule(data=st.data(), by_key=st.booleans())
    def forget(self, data, by_key):
        d, reference = self.some(data), self.reference
        count = self.test.forget(d.key) if by_key else self.test.forget(before=d.time)
        gone = {
            e.id
            for e in reference.decisions
            if (e.key == d.key if by_key else e.time < d.time)
        }
        assert count == len(gone)
        reference.decisions = [e for e in reference.decisions if e.id not in gone]
        reference.sent = [sent for sent in reference.sent if sent[0] not in gone]
        for given in reference.rules.values():
            if by_key and "keys" in given:
                given["keys"] = [key for key in given["keys"] if key != d.key]

    @rule(wait=st.integers(0, 5))
    def learn(self, wait):
        self.now += wait
        assert self.test.learn(now=self.now) == self.reference.learn(self.now)

    def teardown(self):
        if not hasattr(self, "reference"):
            return
        self.learn(7)
        reference, server = self.reference, self.server
        model, rows = reference.model(), reference.counted(reference.decisions)
        assert not server.status(now=self.now).needs_repair
        if not rows:
            assert not hasattr(server.bandit, "n_features_in_")
            return
        X, log = server.log(now=self.now)
        assert X.ravel().tolist() == [d.x for d in rows]
        assert log[["action", "reward", "propensity", "key"]].tolist() == [
            (d.arm, reference.reward_of(d), d.propensity, d.key) for d in rows
        ]
        everything = [dict.fromkeys(ARMS, True)] * len(rows)
        masks = log["available"] if "available" in log.dtype.names else everything
        assert list(masks) == [
            {arm: arm not in reference.barred(d) for arm in ARMS} for d in rows
        ]
        found = server.bandit.predict_rewards(X, return_std=True)
        assert_allclose(found, model.predict_rewards(X, return_std=True), atol=1e-8)
        arms = server.report(now=self.now).arms
        assert arms["rounds"].tolist() == [sum(d.arm == a for d in rows) for a in ARMS]
        assert_allclose(arms["reward"], [*reference.values()], atol=1e-6)


@pytest.mark.parametrize("n_examples", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_the_log_the_report_and_the_model_follow_the_facts(url, n_examples):
    machine = type("Histories", (Histories,), {"url": url})
    options = settings(max_examples=n_examples, stateful_step_count=25)
    run_state_machine_as_test(machine, settings=options)
