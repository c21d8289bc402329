"""
A month of a campaign
=====================

Each day, 600 customers get one offer, within a budget. Their clicks count for two days.
On day 10 a new offer is added, and on day 20 the discount is retired.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sknbandit import ArmBandit, Experiment, Limits

rng, n = np.random.default_rng(0), 18_000
customers = pd.DataFrame(
    {
        "plan": rng.choice(["basic", "family", "student"], n),
        "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
    }
)

# %%
# The true click rates, which the bandit never sees. The upgrade is not for families,
# who have it already.

plan, is_old = customers["plan"], customers["age"] > 55
rates = pd.DataFrame(
    {
        "newsletter": 0.05,
        "discount": np.where(plan == "student", 0.2, 0.04),
        "upgrade": np.where(is_old, 0.16, 0.03),
        "cinema": np.where(plan == "family", 0.22, 0.02),
    }
)
eligible = pd.DataFrame(True, index=rates.index, columns=rates.columns)
eligible["upgrade"] = plan != "family"

# %%
# A day is one ``decide``. Only the clicks are reported, and ``learn`` takes the days
# whose window has closed.

bandit = ArmBandit(arms=["newsletter", "discount", "upgrade"], random_state=0)
campaign = Experiment(
    "offers", bandit, url="sqlite://", window="2D", control="newsletter", holdout=0.1
)
limits, days = Limits(cost={"discount": 1}, budget=150), {}
for day, now in enumerate(pd.date_range("2030-03-01", periods=30)):
    if day == 10:
        campaign.add_arm("cinema")
    if day == 20:
        campaign.remove_arm("discount")
    campaign.learn(now=now)
    today = customers[600 * day : 600 * (day + 1)]
    allowed = eligible.loc[today.index]
    sent = campaign.decide(
        today, keys=today.index, available=allowed, limits=limits, now=now
    )

    chances = rates.to_numpy()[today.index, rates.columns.get_indexer(sent.action)]
    campaign.reward(sent.id[rng.random(600) < chances], 1, now=now)
    days[day] = {**pd.Series(sent.action).value_counts() / 600, "rate": chances.mean()}

print(campaign.report(now="2030-04-01"))

# %%
# The first two days are random, since no window has closed. The discount never gets
# more than the quarter that the budget pays for.

days = pd.DataFrame(days).T.fillna(0).rename_axis("Day")
_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 6), layout="constrained")
days[rates.columns].plot.area(ax=top, ylabel="Share of customers", linewidth=0)
top.legend(loc="center left", bbox_to_anchor=(1, 0.5))
days["rate"].plot(ax=bottom, style="k-", ylabel="Expected click rate", ylim=0)
plt.show()
