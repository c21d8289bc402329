"""
A recommender
=============

A news site shows each visitor one of a few articles. Visitors and articles have
features, clicks are counted two days late, and the service restarts every night. The
site is simulated, so we can check an off-policy estimate against the truth.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sknbandit import (
    NTKUCB,
    OffPolicyDisplay,
    load,
    make_log,
    make_pipeline,
    save,
)

rng = np.random.default_rng(0)
articles = pd.DataFrame(
    {
        "topic": rng.choice(["sport", "money", "music"], 60),
        "minutes": rng.uniform(1, 15, 60),
    }
)


def requests(n):
    """Return a row for each visitor and each of the 3 to 6 articles on offer."""
    visitors = pd.DataFrame(
        {
            "request": range(n),
            "age": rng.integers(18, 80, n),
            "device": rng.choice(["phone", "desktop"], n),
        }
    )
    rows = visitors.loc[visitors.index.repeat(rng.integers(3, 7, n))]
    offers = articles.sample(len(rows), replace=True, random_state=rng)
    return rows.reset_index(drop=True).join(offers.reset_index(drop=True))


def click_rate(rows):
    """Return the truth, which the policy never sees."""
    likes = rows["topic"] == np.where(rows["age"] < 45, "music", "money")
    fits = (rows["minutes"] < 8) == (rows["device"] == "phone")
    return (0.05 + 0.3 * likes + 0.2 * fits).to_numpy()


requests(2)

# %%
# Each row describes a visitor and an article together, so what is learned of one
# article carries over to others like it. The transformers are fitted once, on rows
# without rewards. ``epsilon`` keeps the log usable for evaluating other policies.

features = make_column_transformer(
    (StandardScaler(), ["age", "minutes"]), (OneHotEncoder(), ["device", "topic"])
)
model = make_pipeline(features, NTKUCB(epsilon=0.1, random_state=0))
model.fit_transformers(requests(500))

# %%
# ``rounds`` says which rows compete. ``partial_fit`` names its own rows, so it does not
# matter that other choices have been made since.

waiting, daily = [], []
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "recommender.skops")
    for _ in range(20):
        table = requests(150)
        shown = table.iloc[model.select(table, rounds=table["request"])]
        waiting.append((shown, rng.random(len(shown)) < click_rate(shown)))
        if len(waiting) > 2:
            model.partial_fit(*waiting.pop(0))
        save(model, path)
        model = load(path)

        rates = pd.Series(click_rate(table)).groupby(table["request"])
        daily.append(
            [rates.max().mean(), click_rate(shown).mean(), rates.mean().mean()]
        )

ax = pd.DataFrame(daily, range(1, 21), ["Best possible", "NTKUCB", "Random"]).plot()
ax.set(xlabel="Day", ylabel="Expected click rate", xticks=range(0, 21, 5))
plt.show()

# %%
# What would the model earn without ``epsilon``, and what would random choice earn? We
# log some more traffic with its propensities, and estimate both without showing either
# to a visitor. Random choice is far from the logging policy, so its interval is wide.

table = requests(4000)
rounds = table["request"]
rows, propensities = model.select(table, rounds=rounds, return_proba=True)
clicks = rng.random(len(rows)) < click_rate(table.iloc[rows])
log = make_log(rows, clicks, propensities)

rivals = {
    "Without epsilon": model.set_params(ntkucb__epsilon=0.0),
    "Random": clone(model).set_params(ntkucb__epsilon=1.0).fit_transformers(table),
}
display = OffPolicyDisplay.from_estimators(
    rivals, table, log, rounds=rounds, random_state=0
)
truth = [
    rival.select_proba(table, rounds=rounds) @ click_rate(table) / len(log)
    for rival in rivals.values()
]
display.ax_.plot(truth, [0, 1], "rx", markersize=9, label="Truth")
display.ax_.legend()
display.figure_.set_size_inches(6.4, 2.5)
plt.show()
