"""
Tuning beta and sigma
=====================

Given past actions and their rewards, which settings would have earned the most? R²
cannot tell, since ``beta`` changes no prediction. :func:`~sknbandit.online_scorer`
deals the rows into sets of candidates, and lets a fresh policy play them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from sknbandit import NTKUCB, make_pipeline, online_scorer

# %%
# A plant has recorded the yield at 900 pairs of temperature and pressure. There is a
# broad hill, on which a greedy policy would settle, and a narrow, higher peak.

rng = np.random.default_rng(0)
X = rng.uniform([150, 1], [250, 5], (900, 2))
hill = np.exp(-(((X - [175, 2]) / [50, 2]) ** 2).sum(axis=1))
peak = np.exp(-(((X - [235, 4.4]) / [15, 0.6]) ** 2).sum(axis=1))
rewards = 20 * hill + 60 * peak + rng.normal(0, 2, 900)

betas, sigmas = [0, 0.75, 5, 30, 1000], [0.2, 3, "auto"]
scorer = online_scorer(cold_start=True, n_candidates=30, n_rounds=400, n_repeats=4)
search = GridSearchCV(
    make_pipeline(StandardScaler(), NTKUCB(random_state=0)),
    {"ntkucb__beta": betas, "ntkucb__sigma": sigmas},
    scoring={"online": scorer, "r2": "r2"},
    refit="online",
    cv=2,
)
search.fit(X, rewards)
print(search.best_params_)

# %%
# The online score is 0 for random choice and 1 for always taking the best candidate.
# The defaults are ``beta=0.75`` and ``sigma="auto"``.

_, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, name, title in zip(axes, ["online", "r2"], ["Online score", "R²"], strict=True):
    scores = search.cv_results_[f"mean_test_{name}"].reshape(len(betas), -1)
    ax.imshow(scores, cmap="Greens", aspect="auto", alpha=0.6)
    for row, line in enumerate(scores):
        for column, score in enumerate(line):
            ax.text(column, row, f"{score:.2f}", ha="center", va="center")
    ax.set_xticks(range(len(sigmas)), sigmas)
    ax.set_yticks(range(len(betas)), betas)
    ax.set(title=title, xlabel="sigma")
axes[0].set_ylabel("beta")
plt.show()
