"""A guardrail on complaints, where the best-paying arm harms half of the people."""

import numpy as np
from common import main, report

from sknbandit import ArmBandit, Experiment

SALES = np.array([0.05, 0.1, 0.3])


def run(seed, bound, harm, n_days=30, n=1000):
    """Return the true mean reward and complaint rate of the second half of a run."""
    rng, means = np.random.default_rng(seed), []
    bandit = ArmBandit(arms=range(3), random_state=seed)
    options = {"url": "sqlite://", "guardrails": {"complaint": (None, bound)}}
    test = Experiment("test", bandit, window=1, **options)
    for day in range(n_days):
        sent = test.decide(X := rng.normal(size=(n, 4)), now=day)
        sales = SALES[sent.action]
        harms = bound / 3 + harm * ((sent.action == 2) & (X[:, 0] > 0))
        test.reward(sent.id[rng.random(n) < sales], 1, now=day)
        test.reward(sent.id[rng.random(n) < harms], 1, metric="complaint", now=day)
        test.learn(now=day + 1)
        means.append([sales.mean(), harms.mean()])
    return np.mean(means[n_days // 2 :], axis=0)


def harm(folder):
    for bound, harm in [(0.03, 0.2), (0.01, 0.08)]:
        # The best choice gives arm 2 to the unharmed, and to as many more as it may.
        share = 0.5 + (bound - bound / 3) / harm
        best = share * SALES[2] + (1 - share) * SALES[1]
        rewards, rates = np.transpose([run(seed, bound, harm) for seed in (3, 4, 5)])
        report(
            f"bound {bound}: the worst rate, over it", rates.max() / bound, at_most=1.1
        )
        what = f"bound {bound}: the worst reward, over the best that it allows"
        report(what, rewards.min() / best, at_least=0.9)


if __name__ == "__main__":
    main(__doc__, harm)
