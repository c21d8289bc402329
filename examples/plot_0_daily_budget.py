"""
Routing prompts within a daily budget
=====================================

Each prompt goes to a small language model or to a large one, which costs twenty times
as much for each token. The large one is always better, but the budget pays for it on
only a part of the prompts. The experiment learns from the raw text where it helps the
most, and spreads each day's money over traffic that peaks in the afternoon.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sknbandit import ArmBandit, Experiment, Limits

TOPICS = {
    "chat": "recipe holiday poem birthday film gift dinner joke song garden",
    "code": "python compile segfault regex thread pointer query stack lambda debug",
    "maths": "prove integral prime matrix theorem limit derivative lemma sum bound",
}
FILLER = "please can you help me with this the a about my for today quickly thanks"
# The chance of a good answer, which the bandit does not know.
QUALITY = {
    "small": {"chat": 0.85, "code": 0.35, "maths": 0.2},
    "large": {"chat": 0.9, "code": 0.8, "maths": 0.9},
}
BUDGET, ZONE = 20, "Europe/Zurich"
rng = np.random.default_rng(0)


def new_prompt(topic):
    words = rng.choice(TOPICS[topic].split(), 3).tolist()
    words += rng.choice(FILLER.split(), rng.integers(4, 12)).tolist()
    return " ".join(rng.permutation(words))


# %%
# Each request is decided alone, with its own costs. With a file or PostgreSQL as the
# ``url``, any number of processes would share the budget. ``now`` is only for playing
# four days in a moment.

bandit = ArmBandit(arms=["small", "large"], random_state=0)
router = Experiment("router", bandit, url="sqlite://", window="10min")
topics = []
for hour in pd.date_range("2030-03-04", periods=4 * 24, freq="h", tz=ZONE):
    if hour.hour % 6 == 0:
        router.learn(now=hour)
    n_requests = rng.poisson(12 + 9 * np.cos(2 * np.pi * (hour.hour - 15) / 24))
    for now in hour.timestamp() + np.sort(rng.uniform(0, 3600, n_requests)):
        topics.append(topic := rng.choice(list(TOPICS)))
        tokens = len((prompt := new_prompt(topic)).split())
        cost = {"small": 0.001 * tokens, "large": 0.02 * tokens}
        limits = Limits(cost=cost, budget=BUDGET, per="1D", timezone=ZONE)
        choice = router.decide({"prompt": prompt}, limits=limits, now=now)
        is_good = rng.random() < QUALITY[choice.action[0]][topic]
        router.reward(choice.id, is_good, now=now)

# %%
# By the last day, the large model goes mostly to mathematics, where it adds the most.

rows = router.export().assign(topic=topics)
local = rows["time"].dt.tz_convert(ZONE)
rows = rows.assign(time=local, day=local.dt.date, large=rows["action"] == "large")
print(rows.pivot_table("large", "day", "topic").round(2))
print(rows.groupby("day").agg(spend=("cost", "sum"), quality=("reward", "mean")))

# %%
# The spending follows the traffic, lasts until midnight, and never exceeds the budget.

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for day, some in rows.groupby("day"):
    hours = some["time"].dt.hour + some["time"].dt.minute / 60
    ax.plot(hours, some["cost"].cumsum(), label=str(day))
ax.axhline(BUDGET, color="grey", linestyle="--", label="Budget")
ax.set(xlabel="Hour of the day", ylabel="Spent so far")
ax.legend()
plt.show()
