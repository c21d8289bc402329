"""The experiments of the paper's Appendix A. Each returns a dict of arrays.

As there, networks have width 128 and the diagonal covariance. They are trained with
the default solver, since Appendix A.1's schedule would take days at these sizes.
"""

import numpy as np
import torch
from common import load_raw, rounds

from sknbandit import CNNUCB, NNUCB, NTKUCB, ArmBandit, make_log, simulate
from sknbandit.environments import ClassificationEnv

SETTINGS = {"beta": 1.0, "sigma": 0.2, "random_state": 0}
# Those of the authors' code, whose sigma is a variance: at 1, that is the same.
AUTHORS = SETTINGS | {"beta": 1e-6, "sigma": 1.0, "bias": 0.0, "normalize_y": False}
# The start of the grid that the paper searches for each plot.
VARIANCES = 1, 1e-2, 1e-4, 1e-6


def policy_of(kind, depth, settings):
    if kind == "NTK":
        return NTKUCB(depth, budget=None, **settings)
    return NNUCB(depth, covariance="diag", **settings)


def gains(policy, X, log, step):
    """Return an untrained network's information gain, every so many rounds of a log."""
    bandit = ArmBandit(policy.set_params(max_iter=0, budget=None), arms=range(10))
    batches = np.arange(len(X)).reshape(-1, step)
    return [bandit.partial_fit(X[i], log[i]).information_gain_ for i in batches]


def online(folder, kind, depth, n_rounds):
    """Figures 1 and 2, with our settings."""
    policy = policy_of(kind, depth, SETTINGS)
    X, y = rounds("mnist", folder, n_rounds, 0)
    result = simulate(policy, ClassificationEnv(X, y, shuffle=False), n_rounds)
    curves = {"regret": result.regret, "gain": result.information_gain}
    if kind == "NN":
        # The same network and the same rows, with the whole matrix G'G.
        log = make_log(result.actions, result.rewards)
        curves["exact_gain"] = gains(policy.set_params(covariance="exact"), X, log, 250)
    return curves


def as_authors(folder, kind, depth, seed):
    """Figure 2 as the authors' code plays it: after round 200, it learns every 100."""
    policy = policy_of(kind, depth, AUTHORS | {"random_state": seed})
    X, y = rounds("mnist", folder, 5000, seed)
    bandit, logs = ArmBandit(policy, arms=range(10)), []
    for i in np.split(np.arange(5000), [*range(1, 200), *range(200, 5000, 100)]):
        actions = bandit.select(X[i])
        logs.append(make_log(actions, actions == y[i]))
        bandit.partial_fit(X[i], logs[-1])
    log = np.concatenate(logs)
    curves = {"regret": np.cumsum(1 - log["reward"])}
    if kind == "NN" and seed == 0:
        curves["gains"] = [
            gains(policy.set_params(sigma=variance**0.5), X, log, 10)
            for variance in VARIANCES
        ]
    return curves


def convolution(folder, pooled):
    """Figure 3, whose length the paper does not give, at the default beta and sigma."""
    policy = NNUCB(covariance="diag")
    if pooled:
        policy = CNNUCB(image_shape=(28, 28), pool_size=5)
    env = ClassificationEnv(*rounds("mnist", folder, 2000, 0), shuffle=False)
    return {"regret": simulate(policy, env, 2000, random_state=0).regret}


def train_then_watch(X, y, n_train, batch_size, max_iter, settings):
    """Play the first rows; then freeze the network and record the rest (A.3)."""
    policy = NNUCB(2, covariance="diag", max_iter=max_iter, **settings)
    env = ClassificationEnv(X[:n_train], y[:n_train], shuffle=False)
    bandit = simulate(policy, env, n_train, batch_size=batch_size).policy
    bandit.set_params(policy__max_iter=0)
    stds, bounds = [], []
    for x, label in zip(X[n_train:, None], y[n_train:], strict=True):
        mean, std = bandit.predict_rewards(x, return_std=True)
        stds.append(std[0])
        bounds.append(mean[0] + np.sqrt(policy.beta) * std[0])
        action = bounds[-1].argmax()
        bandit.partial_fit(x, make_log([action], [action == label]))
    return {"std": stds, "bounds": bounds, "labels": y[n_train:]}


def imbalance(folder):
    """Figure 4: all the ones, and a twentieth as many zeros."""
    X, y = load_raw("mnist", folder)
    rng, ones = np.random.default_rng(0), np.flatnonzero(y == 1)
    zeros = rng.choice(np.flatnonzero(y == 0), len(ones) // 20, replace=False)
    rows = rng.permutation(np.r_[zeros, ones])
    return train_then_watch(
        X[rows] / 255, y[rows], int(0.8 * len(rows)), 1, None, AUTHORS
    )


def misclassified(X, y, n_train):
    """Return the test digits that a supervised two-layer CNN gets wrong."""
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Conv2d(1, 32, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    network = nn.Sequential(*layers, nn.Linear(32 * 12 * 12, 10))
    images, labels = torch.tensor(X).float().view(-1, 1, 28, 28), torch.tensor(y).long()
    optimizer = torch.optim.Adam(network.parameters())
    for _ in range(3):
        for i in torch.randperm(n_train).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[i]), labels[i]).backward()
            optimizer.step()
    with torch.no_grad():
        guesses = torch.cat([network(x).argmax(1) for x in images[n_train:].split(500)])
    return (guesses != labels[n_train:]).numpy()


def ambiguity(folder):
    """Figures 5 and 6, on all of MNIST. The network learns every hundredth round."""
    X, y = rounds("mnist", folder, None, 0)
    n_train = int(0.8 * len(y))
    ambiguous = misclassified(X, y, n_train)
    watched = train_then_watch(X, y, n_train, 100, 1, SETTINGS)
    return {**watched, "ambiguous": ambiguous, "images": X[n_train:][ambiguous]}
