"""
A real e-mail experiment, on a budget
=====================================

In 2008, Kevin Hillstrom published an experiment for the MineThatData challenge: 64,000
customers got an e-mail about men's goods, one about women's goods, or none, at random.
If we can afford to write to only 30% of them, whom should we write to?

Run ``python examples/hillstrom.py FILE`` with the path of its CSV file.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sknbandit import ArmBandit, Limits, make_log, off_policy_lift

table = pd.read_csv(sys.argv[1]).rename(columns={"segment": "action"})
X = table[["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]]
log = make_log(table["action"], table["visit"], np.full(len(table), 1 / 3))
X_train, X_test, train, test = train_test_split(X, log, test_size=0.5, shuffle=False)


class Plan:
    """Who gets what in the second half, if a bandit chooses within the budget."""

    def __init__(self, bandit):
        cost = {"Mens E-Mail": 1, "Womens E-Mail": 1}
        limits = Limits(cost=cost, budget=0.3 * len(X_test))
        self.arms, self.actions = bandit.arms_, bandit.select(X_test, limits=limits)

    def select_proba(self, X):
        return 1.0 * (self.actions[:, None] == self.arms)


learned = ArmBandit(random_state=0).fit(X_train, train)
plans = {
    "no e-mail": ArmBandit(arms=["No E-Mail"]),
    "as many e-mails at random": Plan(ArmBandit(arms=learned.arms_, random_state=0)),
}
plan = Plan(learned)
print(pd.Series(plan.actions).value_counts().to_string())
for name, baseline in plans.items():
    lift = off_policy_lift(plan, X_test, test, baseline=baseline, anytime=True)
    low, high = lift.interval
    print(f"Over {name}: {lift.value:+.2%} visit ({low:+.2%} to {high:+.2%})")
