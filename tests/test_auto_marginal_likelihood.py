"""AutoPolicy's objective and posterior, against a dense Gaussian process in torch.

The objective has no public name, so these tests alone reach into the model.
"""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from sknbandit import ArmBandit, AutoPolicy, make_log
from sknbandit.models.auto import _evidence, _features, _prior, _refit

N, N_ARMS = 150, 3


def fitted(rewards, features, has_arms=True):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(N, 3)), rng.integers(2, size=N)]
    X[::9, 0], arms = np.nan, rng.integers(N_ARMS, size=N) * has_arms
    y = np.sin(2 * X[:, 1] + arms) + 0.3 * rng.normal(size=N)
    y = {"gaussian": y, "clicks": 1.0 * (y > 1.2), "amounts": np.maximum(y - 0.3, 0)}
    weights, y = rng.integers(1, 4, N), y[rewards]
    if not has_arms:
        return AutoPolicy().fit(X, y, weights), X
    table = rng.normal(size=(N_ARMS, 2)) if features else None
    bandit = ArmBandit(AutoPolicy(), arms=range(N_ARMS), arm_features=table)
    return bandit.fit(X, make_log(arms, y, times=np.arange(N)), weights), X


def ntk(A, B, blur):
    A, B = (torch.nn.functional.pad(M, (0, 1), value=1.0) for M in (A, B))
    s = (A / A.norm(dim=1)[:, None]) @ (B / B.norm(dim=1)[:, None]).T
    is_same = blur * s > 1 - 1e-13
    s = t = torch.where(is_same, 0.0, blur * s)
    for _ in range(2):
        active = 1 - torch.arccos(s) / torch.pi
        s = s * active + torch.sqrt(1 - s * s) / torch.pi
        t = s + t * active
    return torch.where(is_same, 1.0, t / 3)


def dense(theta, prior, inputs, design, arms, directions):
    """Return the covariance from the weights, and that of the residual."""
    basis, T = prior.basis, torch.as_tensor
    relevance = theta["relevance"][:, prior.sources]
    scales = torch.exp((relevance[0] + relevance[1]) / 2)
    size = (scales * T(basis.columns.spread)).norm()
    scales = scales * _prior.MEDIAN_RADIUS * theta["radius"].exp() / size
    X, Z, B = T(inputs) * scales, T(basis.landmarks) * scales, T(basis.mixing)
    jitter = 1e-9 * torch.eye(B.shape[1])
    root = torch.linalg.cholesky(B.T @ ntk(Z, Z, basis.blur) @ B + jitter)
    leading = torch.linalg.solve_triangular(
        root, (ntk(X, Z, basis.blur) @ B).T, upper=False
    ).T
    F = T(design[:, :-1].copy())
    F[:, basis.at_ntk] = leading[:, 1:]
    parts = T(prior.parts / np.exp(prior.theta["parts"])) * theta["parts"].exp()
    logs = torch.zeros(3, F.shape[1], dtype=F.dtype)
    logs[:, basis.at_linear] = relevance[0, basis.linear]
    logs[:, basis.at_ntk] = theta["roughness"] * T(prior.ranks)
    common, crossed, own = parts[:, basis.kinds] * logs.exp()
    same = T(arms[:, None] == arms)
    is_drift = T(basis.kinds == _features.DRIFT)
    mine = F * own * (theta["drifts"][arms, None] * is_drift).exp()
    K = (F * common) @ F.T + same * (mine @ F.T)
    if directions is not None:
        u, c = T(directions[arms]), prior.n_crossed
        between = (u * theta["directions"].exp()) @ u.T
        K = K + between * ((F * crossed)[:, :c] @ F[:, :c].T)
    residual = parts[2, 2] * theta["roughness"].exp()
    return K, same * residual * (ntk(X, X, basis.blur) - leading @ leading.T)


@pytest.mark.parametrize(
    ("rewards", "features", "has_arms"),
    [
        ("gaussian", False, True),
        ("gaussian", True, True),
        ("gaussian", False, False),
        ("clicks", True, True),
        ("amounts", False, True),
    ],
)
def test_each_gradient_is_autograds(rewards, features, has_arms, monkeypatch):
    found = []

    def optimise(evidence, *options):
        found.append((evidence, evidence.design.copy()))
        return _evidence.optimise(evidence, *options)

    monkeypatch.setattr(_evidence, "BLOCK", 20)
    monkeypatch.setattr(_refit, "optimise", optimise)
    fitted(rewards, features, has_arms)
    evidence, design = found[-1]
    evidence.design, rng = design, np.random.default_rng(1)
    at = {
        k: v + 0.3 * rng.normal(size=v.shape) for k, v in evidence.prior.theta.items()
    }
    at["parts"][0, 0] = 0.0  # its hyperprior fixes it
    value, gradient, _ = evidence(at)

    theta = {k: torch.tensor(v, requires_grad=True) for k, v in at.items()}
    arms, in_block = np.empty(len(design), int), np.zeros(len(design), bool)
    for arm, i in evidence.groups.items():
        arms[i], in_block[i][: evidence.blocks.get(arm, 0)] = arm, True
    assert in_block.any()
    prior = evidence.prior
    K, residual = dense(
        theta, prior, evidence.inputs, design, arms, evidence.directions
    )
    is_kept = np.outer(in_block, in_block) | np.eye(len(arms), dtype=bool)
    noise = prior.unit * (theta["noise"] + theta["arms"]).exp()
    beside = residual.diag().mean() * evidence.weight
    noise = torch.hypot(noise, beside) - beside
    noise = noise + torch.tensor((prior.least_noises + 0 * prior.noises)[:-1])
    noises = noise[arms] / torch.tensor(evidence.weights * evidence.slopes)
    slopes = evidence.slopes * evidence.pooled
    R = residual * torch.tensor(is_kept) + torch.diag(noises)
    totals = noises + residual.diag().mean() / torch.tensor(slopes)
    stds = (totals / R.diag()).sqrt()
    C = K + R * stds * stds[:, None]
    y = torch.tensor(design[:, -1])
    expected = -0.5 * (y @ torch.linalg.solve(C, y) + torch.logdet(C))
    for arm, (extra, squares) in evidence.within.items():
        squares += _evidence.PSEUDO_RESIDUAL * prior.unit
        expected = expected - 0.5 * (extra * noise[arm].log() + squares / noise[arm])
    for name, std in _prior.STDS.items():
        stds = torch.tensor(std, dtype=torch.float64)
        centre, odds = _prior.ABSENT.get(name, (0, -np.inf))
        odds = odds + _prior.CAUTION * prior.rarity * (name == "parts")
        odds = torch.tensor(odds, dtype=torch.float64).exp()
        absent = (theta[name] - centre) / _prior.ABSENT_STD
        density = odds * stds / _prior.ABSENT_STD * torch.exp(-0.5 * absent**2)
        density = density + torch.exp(-0.5 * (theta[name] / stds) ** 2)
        expected = expected + density.log().sum()
    expected.backward()
    assert value == pytest.approx(expected.item(), rel=1e-7)
    for name, tensor in theta.items():
        assert_allclose(gradient[name], tensor.grad, 1e-3, 1e-4, err_msg=name)


@pytest.mark.parametrize("features", [False, True])
def test_the_posterior_is_that_of_a_dense_gaussian_process(features, monkeypatch):
    monkeypatch.setattr(_refit, "MIN_RESIDUAL", 0.0)
    bandit, X = fitted("gaussian", features)
    bandit.partial_fit(X[:3] + 0.1, make_log([0, 1, 1], [0.5, 0.2, 0.1]))
    model = bandit._model
    (process,), new = model.processes, np.nan_to_num(X[:4]) - 0.2
    assert process.is_exact
    assert model.clock.refitted_rows == N
    prior, link, table = process.prior, process.likelihood, model.table
    times, arms, _, weights, _, _, y = table[:, :7].T
    arms = np.r_[arms.astype(int), np.arange(N_ARMS).repeat(4)]
    inputs = prior.basis.columns.inputs(np.vstack([table[:, 8:], *[new] * N_ARMS]))
    design = prior.basis.fixed_design(inputs, np.r_[times, [model.clock.now] * 12], 0)
    theta = {k: torch.tensor(v) for k, v in prior.theta.items()}
    K = sum(dense(theta, prior, inputs, design, arms, process.posterior.directions))
    K, n = K.numpy(), len(y)
    gain = np.linalg.solve(
        K[:n, :n] + np.diag(prior.noise(arms[:n]) / weights), K[:n, n:]
    )
    mean = link.mean(link.latent(y) @ gain)
    covariance = link.scale**2 * (K[n:, n:] - K[n:, :n] @ gain)
    found = bandit.predict_rewards(new, return_std=True)
    assert_allclose(found[0].T.ravel(), mean, atol=1e-6)
    assert_allclose(found[1].T.ravel() ** 2, covariance.diagonal(), atol=1e-6)
    assert_allclose(bandit.predict_rewards(new), found[0], atol=1e-9)
    draws = bandit.sample_rewards(new, 40_000, random_state=0).transpose(0, 2, 1)
    draws, size = draws.reshape(40_000, -1), covariance.max()
    assert_allclose(draws.mean(axis=0), mean, atol=0.03 * size**0.5)
    assert_allclose(np.cov(draws.T), covariance, atol=0.03 * size)
