"""Play sklearn's digits as a bandit, and then run a short campaign to its report."""

import numpy as np
from sklearn.datasets import load_digits

from sknbandit import (
    NTKUCB,
    ArmBandit,
    Experiment,
    Limits,
    LinUCB,
    RegretDisplay,
    compare,
)
from sknbandit.environments import ClassificationEnv

X, y = load_digits(return_X_y=True)
policies = {"NTK-UCB": NTKUCB(), "LinUCB": LinUCB(), "random": LinUCB(epsilon=1)}
env = ClassificationEnv((X - X.mean(axis=0)) / 16, y)
results = compare(policies, env, len(y), progress=True, random_state=0)

print(f"\nWrong guesses in {len(y):,} rounds, over 5 orders of the digits\n")
print(results)
display = RegretDisplay.from_results(results)
display.ax_.set(title="Online digits", ylabel="Wrong guesses", ylim=(0, 600))
display.figure_.savefig("regret.png", dpi=120)

rng = np.random.default_rng(0)
bandit = ArmBandit(arms=["none", "email", "sms", "call"], random_state=0)
spring = Experiment("Spring", bandit, url="sqlite://", control="none", holdout=0.1)
limits = Limits(cost={"sms": 0.05, "call": 2}, budget=150)
for day in np.arange("2030-03-01", "2030-03-15", dtype="M8[D]"):
    spring.learn(now=day)
    ages = rng.integers(18, 80, 1000)
    sent = spring.decide({"age": ages}, limits=limits, now=day)
    suits = sent.action == np.where(ages < 40, "sms", "email")
    rates = 0.03 + 0.06 * suits + 0.12 * (sent.action == "call")
    spring.reward(sent.id[rng.random(1000) < rates], 1, now=day)
report = spring.report(by="age", now="2030-03-15")
report.to_html("report.html")
print(f"\n{report}\n\nThe plot is in regret.png, and the report in report.html")
