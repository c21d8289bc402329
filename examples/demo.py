"""Play sklearn's digits as a bandit: guess each digit, and hear only right or wrong."""

from sklearn.datasets import load_digits

from sknbandit import NTKUCB, LinUCB, RegretDisplay, compare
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
print("\nThe plot is in regret.png")
