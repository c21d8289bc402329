"""What makes large logs fast must change no result."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from helpers import state_of
from numpy.testing import assert_allclose
from scipy.linalg import cholesky, solve_triangular
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import BayesianRidge

from sknbandit import (
    CNTKUCB,
    NNUCB,
    NTK,
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    KernelUCB,
    LinUCB,
    Policy,
    SupNTKUCB,
    make_log,
)
from sknbandit.rules import UCB

POLICIES = [
    NTKUCB(),
    NTKUCB(budget=40),
    CNTKUCB(),
    LinUCB(),
    AutoPolicy(),
    AutoPolicy(budget=10),
    SupNTKUCB(beta=0.01),
    NNUCB(width=8, max_iter=0, covariance="diag", random_state=0),
    Policy(BayesianRidge()),
]


def logged(rng, n_rows, n_arms):
    X, arms = rng.standard_normal((n_rows, 3)), rng.integers(n_arms, size=n_rows)
    rewards = np.sin(3 * X[:, 0] + arms) + 0.1 * rng.standard_normal(n_rows)
    return X, make_log(arms, rewards)


@pytest.mark.parametrize("sigma", [0.3, 1e-4])
@pytest.mark.parametrize("batch", [7, 100, 1000])
def test_a_summary_is_a_regression_on_the_inducing_rows_so_far(
    rng, batch, sigma, monkeypatch
):
    # So few are admitted that the inducing rows are chosen only once.
    monkeypatch.setattr("sknbandit.gp._sparse._MOST_INTAKE", 48)
    k, X = Matern(2.0), rng.standard_normal((540, 4))
    y, test = np.sin(X.sum(axis=1)), rng.standard_normal((1100, 4))
    policy = KernelUCB(k, sigma=sigma, normalize_y=False, budget=280)
    for i, j in pairwise([0, *range(351, 540, batch), 540]):
        policy.partial_fit(X[i:j], y[i:j])
    record = policy.__getstate__()["_model"]["summaries"]
    U = record["vectors"]["values"].reshape(-1, 4)
    since = np.array([np.flatnonzero((u == X).all(axis=1))[0] for u in U])
    assert (since[:280] < 351).all()
    assert 5 < np.count_nonzero(since >= 351) < 33

    L = cholesky(k(U), lower=True)
    V, W = (solve_triangular(L, k(U, rows), lower=True).T for rows in (X, test))
    V *= since <= np.maximum(np.arange(540), 350)[:, None]
    noise = sigma**2 + (np.arange(540) > 350) * (1 - (V**2).sum(axis=1)).clip(0)
    covariance = np.linalg.inv(np.eye(len(U)) + V.T @ (V / noise[:, None]))
    mean = W @ covariance @ V.T @ (y / noise)
    variance = 1 - (W**2).sum(axis=1) + (W @ covariance * W).sum(axis=1)
    for n in (1, 50, 1100):  # each is computed in another way
        expected = mean[:n], np.sqrt(variance[:n])
        assert_allclose(policy.predict(test[:n], True), expected, atol=1e-5)


@pytest.mark.parametrize("sigma", [0.3, 1e-3])
def test_a_bulk_fit_far_past_the_budget_equals_small_batches(rng, sigma):
    X, log = logged(rng, 3000, 2)
    bandit = ArmBandit(NTKUCB(sigma=sigma, budget=60), arms=[0, 1])
    for i in np.array_split(np.arange(3000), 130):
        bandit.partial_fit(X[i], log[i])
    bulk = clone(bandit).fit(X, log)
    expected = bandit.predict_rewards(X[:50], True)
    assert_allclose(bulk.predict_rewards(X[:50], True), expected, atol=1e-6)
    assert bulk.information_gain_ == pytest.approx(bandit.information_gain_)


def test_one_row_at_a_time_is_sklearns_posterior_past_a_panel(rng):
    X, y = rng.standard_normal((530, 3)), rng.standard_normal(530)
    policy = NTKUCB(sigma=0.3, normalize_y=False)
    for i in range(520):
        policy.partial_fit(X[i : i + 1], y[i : i + 1])
    gp = GaussianProcessRegressor(NTK(), alpha=0.09, optimizer=None)
    mean, std = gp.fit(X[:520], y[:520]).predict(X[520:], return_std=True)
    assert_allclose(policy.predict(X[520:], True), (mean, std), atol=1e-9)
    assert_allclose(policy.predict(X[-1:], True), (mean[-1:], std[-1:]), atol=1e-9)


def test_merging_equal_rows_keeps_the_exact_posterior(rng):
    X, y = rng.standard_normal((10, 2))[rng.integers(10, size=700)], rng.random(700)
    weights, test = 0.5 + rng.random(700), rng.standard_normal((5, 2))
    policy = KernelUCB(RBF(), sigma=0.5, normalize_y=False).fit(X, y, weights)
    gp = GaussianProcessRegressor(RBF(), alpha=0.25 / weights, optimizer=None)
    expected = gp.fit(X, y).predict(test, return_std=True)
    assert_allclose(policy.predict(test, True), expected, atol=1e-9)
    scaled = RBF()(X) * np.sqrt(np.outer(weights, weights)) / 0.25
    gain = np.linalg.slogdet(np.eye(700) + scaled)[1] / 2
    assert policy.information_gain_ == pytest.approx(gain)


@pytest.mark.parametrize("kind", [NTKUCB, AutoPolicy])
def test_few_distinct_contexts_make_a_small_file(rng, kind):
    X = rng.standard_normal((10, 16))[rng.integers(10, size=12_000)]
    log = make_log(rng.integers(2, size=12_000), rng.standard_normal(12_000) + X[:, 0])
    bandit = ArmBandit(kind(), random_state=0).fit(X, log)
    stored = pickle.dumps(bandit)
    assert len(stored) < X.nbytes / 4
    twin, more = pickle.loads(stored), (X[:5000], log[:5000])
    expected = bandit.partial_fit(*more).predict_rewards(X[:9])
    assert_allclose(twin.partial_fit(*more).predict_rewards(X[:9]), expected)


@pytest.mark.parametrize("clicks", [False, True])
@pytest.mark.parametrize("features", [None, [0.0, 1.0, 3.0, 4.0]])
@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_the_mean_alone_is_that_which_comes_with_the_std(rng, policy, features, clicks):
    X, log = logged(rng, 200, 3)
    log = make_log(log["action"], log["reward"] > 0) if clicks else log
    bandit = ArmBandit(policy, arms=range(4), arm_features=features).fit(X, log)
    mean, _ = bandit.predict_rewards(X[:40], return_std=True)
    assert_allclose(bandit.predict_rewards(X[:40]), mean, atol=1e-8)


class Among(UCB):
    """Applies a mask itself, so that the policy computes every arm."""

    def __init__(self, beta=0.75, mask=None):
        self.beta, self.mask = beta, mask

    def probabilities(self, belief):
        return super().probabilities(type(belief)(belief.mean, belief.std, self.mask))


@pytest.mark.parametrize("n_rounds", [1, 300])
@pytest.mark.parametrize("model", [NTKUCB(), AutoPolicy(), BayesianRidge()], ids=repr)
@pytest.mark.parametrize("n_tried", [9, 12])
def test_computing_only_the_arms_on_offer_changes_no_choice(
    rng, model, n_rounds, n_tried
):
    X, log = logged(rng, 400, n_tried)
    mask = rng.random((n_rounds, 12)).argsort(axis=1) < 2
    bandit = ArmBandit(Policy(model, rule=UCB()), arms=range(12)).fit(X, log)
    proba = bandit.select_proba(X[:n_rounds], available=mask)
    bandit.set_params(policy__rule=Among(mask=mask))
    assert_allclose(proba, bandit.select_proba(X[:n_rounds]))


class Counting(RBF):
    n_entries = 0

    def __call__(self, X, Y=None, eval_gradient=False):
        Counting.n_entries += len(X) * len(X if Y is None else Y)
        return super().__call__(X, Y)


def test_the_work_follows_what_is_on_offer(rng):
    X = rng.standard_normal((1000, 3))
    log = make_log(np.arange(1000) % 50, X[:, 0])
    bandit = ArmBandit(KernelUCB(Counting(), sigma=1.0)).fit(X, log)
    for available in ([3, 4], rng.random((1000, 50)).argsort(axis=1) < 2):
        Counting.n_entries = 0
        bandit.select(X, available=available)
        assert Counting.n_entries == 1000 * 2 * 20
    expected = 3 + bandit.predict_rewards(X)[:, 3:5].argmax(axis=1)
    Counting.n_entries = 0
    assert (bandit.predict(X, available=[4, 3]) == expected).all()
    assert Counting.n_entries == 1000 * 2 * 20


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_a_fit_shows_its_progress_if_asked(rng, policy, capsys):
    X, log = logged(rng, 150, 2)
    quiet = ArmBandit(policy).fit(X, log)
    assert not capsys.readouterr().err
    shown = ArmBandit(policy).fit(X, log, progress=True)
    assert "150/150" in capsys.readouterr().err
    assert_allclose(shown.predict_rewards(X), quiet.predict_rewards(X))
    clone(policy).fit(X, log["reward"], np.arange(150) % 2, progress=True)
    assert "75/75" in capsys.readouterr().err


@pytest.mark.parametrize("policy", [NTKUCB(budget=20), AutoPolicy(budget=20)], ids=repr)
def test_an_interrupted_fit_leaves_the_old_model(rng, policy, monkeypatch):
    X, log = logged(rng, 600, 2)
    bandit = ArmBandit(policy, random_state=0).fit(X[:100], log[:100])
    before, steps = state_of(bandit), []

    def update(bar, n_rows):
        steps.append(n_rows)
        if sum(steps) > 300:
            raise KeyboardInterrupt

    monkeypatch.setattr("tqdm.std.tqdm.update", update)
    with pytest.raises(KeyboardInterrupt):
        bandit.fit(X, log, progress=True)
    assert sum(steps) < 600
    assert state_of(bandit) == before
