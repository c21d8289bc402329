"""
Online digits
=============

Guess each handwritten digit, and hear only whether the guess was right. Each class is
an arm, so the regret is the number of mistakes.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from sknbandit import (
    NTKUCB,
    CandidatesDisplay,
    KernelTS,
    LinUCB,
    RegretDisplay,
    compare,
)
from sknbandit.environments import ClassificationEnv

images, labels = load_digits(return_X_y=True)
X = (images - images.mean(axis=0)) / 16  # the NTK needs centred features

# %%
# Every policy meets the same digits in the same order, at its default settings. The
# last three digits are kept back.

policies = {"LinUCB": LinUCB(), "KernelTS": KernelTS(), "NTKUCB": NTKUCB()}
env = ClassificationEnv(X[:-3], labels[:-3])
results = compare(policies, env, 1500, random_state=0)
print(results)

display = RegretDisplay.from_results(results)
display.ax_.set(ylabel="Wrong guesses")
plt.show()

# %%
# Each result holds the bandit that played. It chooses the arm whose mean plus bonus
# reaches furthest, and the bonus is large where it has seen few digits like this one.

bandit = results["NTKUCB"][0].policy
figure, axes = plt.subplots(2, 3, height_ratios=[1, 3], layout="constrained")
for i, (above, below) in zip([-3, -2, -1], axes.T, strict=True):
    above.imshow(images[i].reshape(8, 8), cmap="gray_r")
    above.set(title=f"Label {labels[i]}", xticks=[], yticks=[])
    CandidatesDisplay.from_estimator(bandit, X[[i]], ax=below).ax_.legend().remove()
figure.legend(*below.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()
