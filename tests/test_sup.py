import itertools
import pickle

import numpy as np
import pytest
from helpers import slow
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor

from sknbandit import (
    CNNUCB,
    CNTK,
    NNUCB,
    NTK,
    ArmBandit,
    SupCNNUCB,
    SupCNTKUCB,
    SupNNUCB,
    SupNTKUCB,
    make_log,
    simulate,
    theory,
)
from sknbandit.environments import RKHSEnv
from sknbandit.environments._synthetic import on_sphere
from sknbandit.estimators import _sup_policies as _decisions

GD = {"depth": 1, "width": 32, "solver": "gd", "max_iter": 3, "covariance": "exact"}


class Transcription:
    """Algorithms 2 and 6 as they are printed, around any regressor."""

    def __init__(self, model, beta, sigma, finest):
        self.model, self.beta, self.sigma, self.finest = model, beta, sigma, finest
        self.psi, self.fitted = {}, {}

    def posterior(self, s, Z):
        if s not in self.psi:
            return np.zeros(len(Z)), np.ones(len(Z))
        return self.fitted[s].predict(Z, return_std=True)

    def step(self, Z):
        """Return the actions that may be chosen, the level, and the survivors."""
        A = np.arange(len(Z))
        for s in itertools.count(1):
            mu, std = self.posterior(s, Z[A])
            width = np.sqrt(self.beta) * std
            if (width <= self.finest).all():
                return A[np.isclose(mu + width, max(mu + width), rtol=1e-9)], None, A
            if (width <= self.sigma * 2.0**-s).all():
                A = A[mu + width >= max(mu + width) - self.sigma * 2.0 ** (1 - s)]
            else:
                return A[width > self.sigma * 2.0**-s], s, A

    def learn(self, s, x, y):
        if s is not None:
            self.psi.setdefault(s, []).append((x, y))
            rows, rewards = map(np.array, zip(*self.psi[s], strict=True))
            self.fitted[s] = clone(self.model).fit(rows, rewards)


def gp(kernel, sigma):
    return GaussianProcessRegressor(kernel, alpha=sigma**2, optimizer=None)


def net(kind):
    return kind(sigma=0.5, normalize_y=False, random_state=0, **GD)


@pytest.mark.parametrize(
    ("policy", "model", "finest"),
    [
        (SupNTKUCB(horizon=200), gp(NTK(), 0.5), 0.5 / 200**0.5),
        slow(SupCNTKUCB(horizon=200), gp(CNTK(), 0.5), 0.5 / 200**0.5),
        slow(SupNNUCB(horizon=4, **GD), net(NNUCB), 0.5 / 4**2),
        slow(SupCNNUCB(horizon=4, **GD), net(CNNUCB), 0.5 / 4**2),
    ],
)
@pytest.mark.parametrize("lag", [0, 7])
def test_makes_the_choices_of_the_pseudo_code(rng, policy, model, finest, lag):
    pool = on_sphere(4, 3, rng) * 3
    policy = clone(policy).set_params(beta=0.1, sigma=0.5, random_state=0)
    paper, waiting, levels = Transcription(model, 0.1, 0.5, finest), [], set()
    for t in range(230):
        Z = rng.permutation(pool)[:3]
        allowed, level, _ = paper.step(Z)
        assert_allclose(
            policy.select_proba(Z), np.isin(range(3), allowed) / len(allowed)
        )
        x = Z[policy.select(Z)]
        waiting.append((level, x, x[0] + 0.1 * rng.standard_normal()))
        levels.add(level)
        if t % 50 == 0:
            policy = pickle.loads(pickle.dumps(policy))
        if len(waiting) > 2 * lag:  # a batch, and late
            due, waiting = waiting[: lag + 1], waiting[lag + 1 :]
            policy.partial_fit([x for _, x, _ in due], [y for _, _, y in due])
            for feedback in due:
                paper.learn(*feedback)
    assert {1, 2, 3, None} <= levels


@pytest.mark.slow
def test_the_best_arm_survives_elimination(rng):
    env = RKHSEnv(NTK(), 1.0, pool=on_sphere(5, 3, rng))
    rounds = env.sample(2000, random_state=0)
    policy = simulate(
        SupNTKUCB(sigma=0.1, horizon=2000), env, 2000, random_state=0
    ).policy
    paper = Transcription(None, theory.sup_beta(2000, 5), 0.1, 0.1 / 2000**0.5)
    paper.psi = paper.fitted = {s: Level(p) for s, p in policy._model.levels.items()}
    survivors = paper.step(rounds.contexts[0])[2]
    assert len(survivors) < 5
    assert rounds.expected_rewards[0].argmax() in survivors


class Level:
    def __init__(self, posterior):
        self.posterior = posterior

    def predict(self, Z, return_std):
        return np.array(self.posterior.predict(Z, [0]))[..., 0]


@pytest.mark.slow
@pytest.mark.parametrize(("size", "beta"), [(5, "theory"), (20, 1)])
def test_regret_is_sublinear_on_a_small_pool(rng, size, beta):
    env = RKHSEnv(NTK(), 2.0, pool=on_sphere(size, 3, rng))
    policy = SupNTKUCB(beta=beta, sigma=0.1, horizon=2000)
    result = simulate(policy, env, 2000, random_state=0)
    assert len(rows_by_level(result.policy)) >= 2
    assert result.regret[-1] - result.regret[999] < 0.2 * result.regret[999]


def rows_by_level(agent):
    return {s: m["n_rows"] for s, m in agent.__getstate__()["_model"]["levels"].items()}


@pytest.fixture
def sure():
    """A policy whose first level is sure of the row [1, 0.1], and its second is not."""
    return SupNTKUCB(beta=1, sigma=0.1).fit([[1, 0.1]] * 9, [1.0] * 9)


def test_each_choice_is_worth_one_reward(sure):
    for _ in range(2):
        sure.select([[1, 0.1]])
    with pytest.raises(ValueError, match="too large"):
        sure.partial_fit([[1, 0.1]], [1e200])
    sure.partial_fit(np.float32([[1, 0.1]] * 3), [0, 0, 0])
    assert rows_by_level(sure) == {1: 10, 2: 2}
    assert sure.predict([[1, 0.1]]) == pytest.approx(0.9, abs=0.01)  # the surer level


def test_the_record_is_bounded(sure, monkeypatch):
    monkeypatch.setattr(_decisions, "CAPACITY", 3)
    sure.select(np.tile([1, 0.1], (5, 1, 1)))
    assert rows_by_level(sure.partial_fit([[1, 0.1]] * 5, [1] * 5)) == {1: 11, 2: 3}


def test_arms_and_slots_have_records_of_their_own():
    bandit = ArmBandit(SupNTKUCB(beta=1, sigma=0.1), arms=["old", "new"])
    bandit.fit([[1]] * 9, make_log(["old"] * 9, [1] * 9))
    assert bandit.select([[1]], top_k=2).tolist() == [["new", "old"]]
    assert rows_by_level(bandit.partial_fit([[1]], make_log(["old"], [1]))) == {
        1: 9,
        2: 1,
    }
    assert rows_by_level(bandit.partial_fit([[1]], make_log(["new"], [1]))) == {
        1: 10,
        2: 1,
    }


def test_a_longer_horizon_still_gives_a_distribution():
    policy = SupNTKUCB(horizon=2, beta=1e-4).fit(np.eye(2), [0, 0])
    assert_allclose(policy.set_params(horizon=10**6).select_proba(np.eye(2)), 0.5)
