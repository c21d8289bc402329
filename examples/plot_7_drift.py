"""
A drifting world
================

We reach each customer by email, text or push message, and the best channel depends on
the customer. After 1,500 rounds tastes turn round. With ``decay``, a policy remembers
about ``1 / (1 - decay)`` rounds, and so follows the change.
"""

import matplotlib.pyplot as plt
import numpy as np

from sknbandit import NTKUCB, compare
from sknbandit.environments import Rounds


class Customers:
    """An environment is anything whose ``sample`` returns `Rounds`."""

    def sample(self, n_rounds, random_state=None):
        rng = np.random.default_rng(random_state)
        X = rng.standard_normal((n_rounds, 2))
        turn = np.pi * np.clip((np.arange(n_rounds) - 1500) / 200, 0, 1)
        taste = np.arctan2(X[:, 1], X[:, 0]) + turn
        rates = 0.45 + 0.35 * np.cos(taste[:, None] - 2 * np.pi * np.arange(3) / 3)
        answers = rng.random(rates.shape) < rates
        return Rounds(X, rates, answers, arms=["email", "text", "push"])


policies = {f"decay={decay}": NTKUCB(decay=decay) for decay in (1, 0.998, 0.98)}
results = compare(policies, Customers(), 3000, n_repeats=3, random_state=0)
print(results)

# %%
# Without decay, old rewards outvote new ones for about as long as they took to gather.
# A short memory recovers soonest, but pays for exploring again all the time.

_, ax = plt.subplots(layout="constrained")
for name, regret in results.regret.items():
    total = regret.mean(axis=0)
    ax.plot(range(100, 3000), (total[100:] - total[:-100]) / 100, label=name)
ax.axvspan(1500, 1700, color="gray", alpha=0.15, label="Tastes turn")
ax.set(xlabel="Round", ylabel="Regret a round, over the last 100")
ax.legend()
plt.show()
