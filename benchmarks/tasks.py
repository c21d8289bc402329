"""Bandit problems as deployed: rare clicks, batches, no context, many similar arms.

The contexts are real rows. The rewards are simulated, so that the regret is known.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit


@dataclass(frozen=True)
class Task:
    """A player chooses for `batch` contexts at once, and then learns its rewards."""

    X: np.ndarray | None  # (n_rounds, d), unscaled; None where there is no context
    means: np.ndarray  # (n_rounds, n_arms), hidden from the player
    rewards: np.ndarray  # (n_rounds, n_arms), of which the player sees one a round
    batch: int
    arm_features: np.ndarray | None = None  # (n_arms, k)

    def regret(self, actions: np.ndarray) -> float:
        """Return the regret as a share of random choice's; the oracle's is 0."""
        best, chosen = self.means.max(1), self.means[np.arange(len(actions)), actions]
        return float((best - chosen).sum() / (best - self.means.mean(1)).sum())


def standard(A):
    return (A - A.mean(0)) / np.maximum(A.std(0), 1e-12)


def _people(rng, people, n):
    """Return n rows, and their columns that vary enough to carry an effect."""
    X = people[rng.choice(len(people), n, replace=n > len(people))].astype(float)
    common = (np.median(X, 0) != X).mean(0) > 0.15
    return X, standard(X[:, common]).clip(-3, 3)


def _effects(rng, Z, count):
    """Return effects of unit spread, each with trends, a step and an interaction."""
    columns = []
    for _ in range(count):
        a, b, c, d, e = Z[:, rng.choice(Z.shape[1], 5, replace=False)].T
        parts = np.c_[a, b, c > np.mean(c), d * e]
        columns.append(standard(parts).clip(-3, 3) @ rng.normal(size=4))
    return standard(np.array(columns).T)


def _clicks(rng, X, rates, batch, arm_features=None):
    return Task(
        X, rates, 1.0 * (rng.random((len(rates), 1)) < rates), batch, arm_features
    )


def _offers(rng, people, rate, personal):
    X, Z = _people(rng, people, 20_000)
    shift = (
        0.5 * _effects(rng, Z, 1)
        + 0.25 * rng.normal(size=5)
        + personal * _effects(rng, Z, 5)
    )
    return X, expit(logit(rate) + shift)


def campaign(rng, people):
    """Five messages, about 4% clicks; the best one depends on the person."""
    return _clicks(rng, *_offers(rng, people, 0.03, personal=0.6), batch=500)


def flat(rng, people):
    """The same, but one message is best for all: the context only distracts."""
    return _clicks(rng, *_offers(rng, people, 0.04, personal=0.0), batch=500)


def revenue(rng, people):
    """Five offers; one person in ten buys, for an amount with a long tail."""
    X, rates = _offers(rng, people, 0.08, personal=0.6)
    bought = rng.random((len(X), 1)) < rates
    return Task(
        X, 40 * rates, 40 * bought * rng.lognormal(-0.5, 1, (len(X), 1)), batch=500
    )


def abn(rng, people):
    """Eight variants of a page, 2% to 6% clicks, no context."""
    return _clicks(
        rng, None, np.tile(rng.uniform(0.02, 0.06, 8), (20_000, 1)), batch=200
    )


def segments(rng, people):
    """Four messages, and only six distinct contexts."""
    segment = rng.choice(6, 10_000, p=rng.dirichlet(np.full(6, 3)))
    return _clicks(
        rng, np.eye(6)[segment], rng.uniform(0.05, 0.25, (6, 4))[segment], batch=100
    )


def linear(rng, people):
    """Ten arms with linear rewards and Gaussian noise: LinUCB's home ground."""
    X = rng.normal(size=(5_000, 10))
    means = X @ rng.normal(size=(10, 10)) / np.sqrt(10)
    return Task(X, means, means + rng.normal(size=(len(X), 1)), batch=10)


def needle(rng, people):
    """Fifty columns in unlike units, of which three matter, and not linearly."""
    Z = rng.normal(size=(5_000, 50))
    a, b, c = Z[:, rng.choice(50, 3, replace=False)].T
    means = (
        standard(np.c_[a, b, np.abs(c), np.sin(2 * a), b * c])
        @ rng.normal(size=(5, 5))
        / np.sqrt(5)
    )
    X = Z * 10 ** rng.uniform(-2, 3, 50) + 100 * rng.normal(size=50)
    return Task(X, means, means + 0.5 * rng.normal(size=(len(X), 1)), batch=10)


def catalogue(rng, people):
    """Two hundred items with six features each; about 50 showings an item."""
    X, Z = _people(rng, people, 10_000)
    items = rng.normal(size=(200, 6))
    taste = 0.5 * _effects(rng, Z, 3) @ items[:, :3].T / np.sqrt(3)
    appeal = 0.4 * items @ rng.normal(size=6) / np.sqrt(6) + 0.2 * rng.normal(size=200)
    return _clicks(
        rng, X, expit(logit(0.06) + taste + appeal), batch=100, arm_features=items
    )


def price(rng, people):
    """Twenty prices; the reward is the price if the person buys."""
    X, Z = _people(rng, people, 10_000)
    prices = np.linspace(5, 100, 20)
    willing = rng.uniform(25, 50) * np.exp(0.4 * _effects(rng, Z, 1))
    sales = _clicks(rng, X, expit(4 * np.log(willing / prices)), batch=100)
    return Task(
        X, prices * sales.means, prices * sales.rewards, sales.batch, prices[:, None]
    )


TASKS: dict[str, Callable[..., Task]] = {
    f.__name__: f
    for f in (campaign, flat, revenue, abn, segments, linear, needle, catalogue, price)
}


def make(name: str, seed: int, people: np.ndarray) -> Task:
    """Draw one problem of a kind. `people` is any table of real rows."""
    return TASKS[name](np.random.default_rng(seed), people)


def observed(X: np.ndarray, rewards: np.ndarray, seed: int) -> Task:
    """Play up to 5,000 rows whose every reward is known, in batches of 10.

    The oracle knows each row's luck too, so no player comes near a regret of 0.
    """
    order = np.random.default_rng(seed).permutation(len(X))[:5000]
    order = order[: len(order) // 10 * 10]
    rewards = rewards[order].astype(float)
    return Task(X[order].astype(float), rewards, rewards, batch=10)


def headlines(clicks: np.ndarray, impressions: np.ndarray, seed: int) -> Task:
    """Play a real A/B test again, with its rates and as many rounds."""
    rates = np.tile(clicks / impressions, (impressions.sum(), 1))
    return _clicks(np.random.default_rng(seed), None, rates, batch=500)
