"""A weight has one meaning: the reward is the mean of that many."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression, Ridge

from sknbandit import (
    CNNUCB,
    CNTKUCB,
    NNUCB,
    NTKUCB,
    ArmBandit,
    KernelTS,
    KernelUCB,
    LinUCB,
    NeuralTS,
    NeuralUCB,
    Policy,
    SupNTKUCB,
    load,
    make_log,
    save,
)
from sknbandit.rules import InverseGap

RNG = np.random.default_rng(0)
X = RNG.standard_normal((96, 4))
NOISE = RNG.standard_normal((96, 10))
Y = X[:, 0] + NOISE[:, 0]
NETWORK = {"width": 16, "solver": "gd", "max_iter": 5}
OURS = [
    NTKUCB(),
    NTKUCB(beta="theory"),
    CNTKUCB(),
    KernelUCB(RBF(3.0)),
    KernelTS(),
    LinUCB(),
    NNUCB(**NETWORK),
    CNNUCB(**NETWORK),
    NeuralUCB(**NETWORK),
    NeuralTS(**NETWORK),
]
FOREST = Policy(ExtraTreesRegressor(10, random_state=0))


def fitted(policy, *data, **params):
    return clone(policy).set_params(random_state=0, **params).fit(*data)


@pytest.mark.parametrize("normalize_y", [False, True])
@pytest.mark.parametrize("policy", OURS, ids=repr)
def test_a_mean_of_k_is_k_rows(policy, normalize_y):
    counts = 1 + np.arange(24) % 4
    rows = np.arange(24).repeat(counts)
    # The spread within a mean is not known, so it cannot be part of the rewards' scale.
    y = Y[rows] + (not normalize_y) * NOISE[: len(rows), 1]
    means = np.bincount(rows, y) / counts
    found, expected = (
        fitted(policy, *data, sigma=0.5, normalize_y=normalize_y)
        for data in ((X[:24], means, counts), (X[rows], y))
    )
    assert_allclose(found.predict(X, True), expected.predict(X, True), atol=1e-5)
    assert_allclose(found.acquisition(X), expected.acquisition(X), atol=1e-5)
    assert_allclose(found.select_proba(X), expected.select_proba(X), atol=1e-5)


@pytest.mark.parametrize("sigma", [0.5, "auto"])
@pytest.mark.parametrize("policy", OURS, ids=repr)
def test_a_mean_of_more_rewards_is_surer(policy, sigma):
    stds = []
    for k in (1, 3, 10):
        y = X[:, 0] + 2 * NOISE[:, :k].mean(axis=1)
        model = fitted(policy, X, y, k, sigma=sigma, normalize_y=False)
        stds.append(model.predict(X, True)[1].mean())
    assert stds[0] > 1.1 * stds[1] > 1.21 * stds[2]


@pytest.mark.parametrize("kind", [NTKUCB, LinUCB])
@pytest.mark.parametrize("counts", [[2], [10], [2, 10]], ids=str)
def test_the_estimated_noise_is_that_of_one_reward(kind, counts):
    weights = np.resize(counts, 96)
    y = X[:, 0] + 2 * NOISE[:, 0] / np.sqrt(weights)
    found = kind(normalize_y=False).fit(X, y, weights).sigma_
    assert found == pytest.approx(2, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [slice(None), slice(0, None, 2)], ids=["all", "half"])
@pytest.mark.parametrize("policy", [*OURS[:7], FOREST], ids=repr)
def test_a_small_change_of_weights_changes_little(policy, rows):
    stds = []
    for weight in np.geomspace(2, 3, 21):
        weights = np.full(96, 1.5)
        weights[rows] = weight
        stds.append(fitted(policy, X, Y, weights).predict(X, True)[1].mean())
    assert np.abs(np.diff(np.log(stds))).max() < 0.02


@pytest.mark.parametrize("n_arms", [2, 4, 12])
@pytest.mark.parametrize(
    "policy", [NTKUCB(), KernelTS(), LinUCB(), NNUCB(width=16)], ids=repr
)
def test_totals_of_clicks_are_as_sure_as_their_rounds(policy, n_arms):
    rates = np.linspace(0.2, 0.4, n_arms)
    log = make_log(np.arange(n_arms).repeat(2), [1, 0] * n_arms)
    counts = 1000 * np.c_[rates, 1 - rates].ravel()
    bandit = ArmBandit(policy, random_state=0).fit(None, log, counts)
    mean, std = bandit.predict_rewards(None, return_std=True)
    assert_allclose(mean[0], rates, atol=0.01)
    ratios = std[0] / np.sqrt(rates * (1 - rates) / 1000)
    assert ratios.min() > 0.4  # sigma is 0.5 until there are eight rows
    assert ratios.max() < 1.6


@pytest.mark.parametrize(
    "policy",
    [
        Policy(Ridge()),
        Policy(LogisticRegression(tol=1e-9)),
        Policy(LinUCB(sigma=1.0), rule=InverseGap()),
    ],
    ids=repr,
)
def test_a_rule_counts_the_rewards_and_not_the_rows(policy, tmp_path):
    counts, log = [4, 96, 9, 91], make_log(list("aabb"), [1, 0, 1, 0])
    expected = ArmBandit(policy).fit(None, log.repeat(counts)).select_proba(None)
    save(ArmBandit(policy).fit(None, log, counts), tmp_path / "file")
    bandit = load(tmp_path / "file")
    assert_allclose(bandit.select_proba(None), expected, atol=1e-5)
    expected = ArmBandit(policy).fit(None, log).select_proba(None)
    assert_allclose(bandit.fit(None, log).select_proba(None), expected)


def test_the_levels_of_a_sup_policy_take_weights():
    heavy, repeated = (SupNTKUCB(random_state=0) for _ in range(2))
    for model, weights in ((heavy, [3]), (repeated, [1, 1, 1])):
        for weight in weights:
            model.select(X[:1])
            model.partial_fit(X[:1], Y[:1], weight)
    assert_allclose(heavy.predict(X, True), repeated.predict(X, True))


@pytest.mark.parametrize("y", [Y, np.ones(96)], ids=["fitted", "constant"])
def test_the_least_std_of_an_estimator_is_that_of_a_mean_of_so_many(y):
    stds = [fitted(FOREST, X, y, k).predict(X, True)[1] for k in (1, 10)]
    assert_allclose(stds[1] / stds[0], np.sqrt(97 / 961))


def test_a_heavy_row_does_not_wait_for_an_estimators_next_fit():
    weights = np.r_[np.ones(95), 1000]
    policy = Policy(Ridge()).fit(X[:95], Y[:95]).partial_fit(X[95:], Y[95:], 1000)
    assert_allclose(policy.predict(X), Ridge().fit(X, Y, weights).predict(X))
