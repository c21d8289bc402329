"""
A campaign with a guardrail on unsubscribes
===========================================

Daily emails sell the most, but they drive away the people who seldom visit. One
experiment cares for sales alone. The other is also told that at most 1.5% of the people
may unsubscribe. It learns whom the daily emails harm, and spares them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sknbandit import ArmBandit, Experiment

SALES = {"none": 0.03, "weekly": 0.08, "daily": 0.2}


def run(guardrails):
    rng, days = np.random.default_rng(0), []
    bandit = ArmBandit(arms=list(SALES), random_state=0)
    emails = Experiment("emails", bandit, url="sqlite://", guardrails=guardrails)
    for today in pd.date_range("2030-03-01", periods=14):
        emails.learn(now=today)
        people = pd.DataFrame({"visits": rng.integers(0, 20, 1000)})
        sent = emails.decide(people, now=today)
        is_annoyed = (sent.action == "daily") & (people["visits"] < 10)
        buys = rng.random(1000) < [SALES[action] for action in sent.action]
        leaves = rng.random(1000) < np.where(is_annoyed, 0.12, 0.005)
        emails.reward(sent.id[buys], 1, now=today)
        emails.reward(sent.id[leaves], 1, metric="unsubscribe", now=today)
        days.append([100 * buys.mean(), 100 * leaves.mean()])
    return np.array(days), pd.Series(sent.action == "daily").groupby(people["visits"])


runs = {
    "Sales alone": run(None),
    "With the guardrail": run({"unsubscribe": (None, 0.015)}),
}

# %%
# The guardrail holds from the second day on, once there is something to learn from. On
# the last day, the daily emails go to the frequent visitors, who do not mind them.

_, axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
for name, (days, daily) in runs.items():
    axes[0].plot(range(1, 15), days[:, 0], label=name)
    axes[1].plot(range(1, 15), days[:, 1])
    axes[2].plot(100 * daily.mean())
axes[1].axhline(1.5, color="gray", linestyle="dashed")
axes[0].set(xlabel="Day", ylabel="Sales (%)", ylim=0)
axes[1].set(xlabel="Day", ylabel="Unsubscribes (%)", ylim=0)
axes[2].set(xlabel="Visits", ylabel="Get daily emails (%)")
axes[0].legend()
plt.show()
