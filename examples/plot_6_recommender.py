"""
A recommender
=============

A bookshop shows each visitor three of its 200 books. Every day some books are replaced
and the prices move. An ``Experiment`` keeps the record, and a tenth of the visitors get
a fixed slate to compare with. The shop is simulated, so we know the true click rates.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sknbandit import ArmBandit, Experiment

rng = np.random.default_rng(0)
POSITIONS = np.array([1.0, 0.7, 0.5])  # lower slots are clicked less


def new_books(first, n):
    """Return a raw table, indexed by book. A fifth of the page counts are missing."""
    moods = rng.choice(["dark", "funny"], n)
    things = rng.choice(["garden", "winter", "letter", "island", "dinner"], (n, 2))
    columns = {
        "title": [
            f"The {m} {a} of the {b}" for m, (a, b) in zip(moods, things, strict=True)
        ],
        "genre": rng.choice(["crime", "history", "poetry"], n),
        "price": rng.uniform(5, 25, n).round(2),
        "pages": np.where(rng.random(n) < 0.2, np.nan, rng.integers(80, 600, n)),
    }
    return pd.DataFrame(columns, index=[f"book {first + k}" for k in range(n)])


def click_rates(visitors, books):
    """Return the truth for each visitor and book, which the bandit never sees."""
    favourite = np.where(visitors[["age"]] < 45, "crime", "history")
    likes = books["genre"].to_numpy() == favourite
    is_funny = books["title"].str.contains("funny").to_numpy()
    return (0.04 + 0.2 * likes + 0.1 * is_funny) * (
        1.5 - books["price"].to_numpy() / 25
    )


books = new_books(0, 200)
books.head()

# %%
# The books' columns need no encoding. ``control`` is the slate of the hold-out.

shop = Experiment(
    "bookshop",
    ArmBandit(arm_features=books, random_state=0),
    url="sqlite://",
    window="1h",
    control=["book 0", "book 1", "book 2"],
    holdout=0.1,
)

# %%
# Each slot of a slate has an id of its own. A reward of NaN says that the visitor did
# not scroll down to it. ``set_arms`` takes each day's catalogue whole, and works out
# what has changed.

daily, days = [], pd.date_range("2030-03-01", periods=10)
for k, day in enumerate(days):
    visitors = pd.DataFrame({"age": rng.integers(18, 80, 400)})
    shown = shop.decide(visitors, top_k=3, now=day)

    rates = click_rates(visitors, books)
    columns = books.index.get_indexer(shown.action.ravel()).reshape(-1, 3)
    chances = np.take_along_axis(rates, columns, axis=1)
    clicks = 1.0 * (rng.random(chances.shape) < chances * POSITIONS)
    clicks[rng.random(400) < 0.3, 2] = np.nan
    shop.reward(shown.id, clicks, now=day)
    shop.learn(now=day + pd.Timedelta("23h"))

    best = np.sort(rates, axis=1)[:, -3:].mean()
    daily.append([best, chances[~shown.held_out].mean(), rates[:, :3].mean()])
    books = pd.concat([books.drop(books.index[3:7]), new_books(200 + 4 * k, 4)])
    books["price"] = (books["price"] * rng.uniform(0.95, 1.05, 200)).round(2)
    shop.set_arms(books)

ax = pd.DataFrame(daily, range(1, 11), ["Best possible", "Bandit", "Hold-out"]).plot()
ax.set(xlabel="Day", ylabel="Click rate of the books shown, in the first slot")
plt.show()

# %%
# The report compares whole slates with the hold-out's, and ranks the books.

print(shop.report(now="2030-03-11"))
