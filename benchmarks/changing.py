"""AutoPolicy in worlds that change, as regret over random choice's in ten seeds.

With PYTHONPATH set to another checkout, it plays that one.
"""

import numpy as np
from common import report
from joblib import delayed
from task_runs import in_parallel

from sknbandit import ArmBandit, AutoPolicy, make_log


def _regret(bandit, rng, days, batch, delay=0, payouts=1.0):
    """Play a batch for each row of rates. A click pays that of its arm."""
    waiting, means, earned = [], days * payouts, 0.0
    for rates, expected in zip(days, means, strict=True):
        arms = bandit.select(None, n_rounds=batch).astype(int)
        rewards = (rng.random((batch, 1)) < rates) * payouts
        waiting.append(make_log(arms, rewards[np.arange(batch), arms]))
        earned += expected[arms].mean()
        if len(waiting) > delay:
            bandit.partial_fit(None, waiting.pop(0))
    best = means.max(axis=1).sum()
    return (best - earned) / (best - means.mean(axis=1).sum())


def _bandit(n_arms, seed):
    bandit = ArmBandit(AutoPolicy(), arms=range(n_arms), random_state=seed)
    return bandit, np.random.default_rng([seed, 1])


def swap(seed, delay=0):
    """The best arm changes"""
    days = np.repeat([[0.05, 0.1, 0.07], [0.2, 0.1, 0.07]], 20, axis=0)
    return _regret(*_bandit(3, seed), days, 1000, delay)


def arrival(seed):
    """A better arm arrives"""
    (bandit, rng), rates = _bandit(10, seed), np.array([0.3, *[0.03] * 9, 0.6])
    arms = rng.integers(10, size=2000)
    bandit.fit(None, make_log(arms, rng.random(2000) < rates[arms])).add_arm(10)
    return _regret(bandit, rng, np.tile(rates, (50, 1)), 100)


def jackpot(seed):
    """A jackpot arm"""
    days = np.tile([0.01, 1.0], (50, 1))
    return _regret(*_bandit(2, seed), days, 400, payouts=np.array([200.0, 1.0]))


def late(seed):
    """The best arm changes, and rewards are three batches late"""
    return swap(seed, delay=3)


if __name__ == "__main__":
    for world in (swap, arrival, jackpot, late):
        report(
            world.__doc__, in_parallel([delayed(world)(k) for k in range(10)]).mean()
        )
