"""A shop's recommender, run through `Experiment` on a catalogue that changes daily.

Set OMP_NUM_THREADS=1. SEEDS, in the environment, lists the shop's seeds with commas.
"""

import functools
import itertools
import os
import sqlite3
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from common import main, report
from scipy.special import expit
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from sknbandit import ArmBandit, Experiment

N_SLOTS, N_USERS = 5, 400
GENRES = [
    "crime",
    "romance",
    "history",
    "cooking",
    "travel",
    "science",
    "poetry",
    "art",
]
THEMES = ["dark", "funny", "gentle", "epic", "modern", "classic"]
SEGMENTS = ["student", "parent", "retired", "worker"]
POSITIONS = np.array([1.0, 0.8, 0.65, 0.5, 0.4])  # each slot's share of the clicks
START = pd.Timestamp("2030-01-01")


class Shop:
    """Clicks depend on an item's genre, a word of its title, its price and its quality.

    Each segment of users has its own taste in genres. Age changes the taste in themes
    and the sensitivity to price. The ratings hint at quality, and a fifth are gaps.
    """

    def __init__(self, seed, n_items):
        self.rng = rng = np.random.default_rng(seed)
        self.taste = 0.6 * rng.normal(size=(len(SEGMENTS), len(GENRES)))
        self.appeal, self.by_age = 0.3 * rng.normal(size=(2, len(THEMES)))
        self.n_made = 0
        self.truth = self._new(n_items)
        self.control = self.truth.index[self.truth["rating"].fillna(0).argsort()[::-1]]
        self.control = self.control[:N_SLOTS].tolist()  # the best rated

    def _new(self, n):
        rng, self.n_made = self.rng, self.n_made + n
        theme, quality = rng.integers(len(THEMES), size=n), 0.3 * rng.normal(size=n)
        words = rng.zipf(1.3, size=(n, 3)) % 500
        rating = (3.5 + quality + 0.3 * rng.normal(size=n)).round(1)
        usual = rng.lognormal(2.7, 0.4, n)
        columns = {
            "title": [
                f"The {THEMES[t]} word{a} of word{b} and word{c}"
                for t, (a, b, c) in zip(theme, words, strict=True)
            ],
            "genre": rng.choice(GENRES, n),
            "price": usual.round(2),
            "rating": np.where(rng.random(n) < 0.2, np.nan, rating),
            "theme": theme,
            "quality": quality,
            "usual": usual,
        }
        return pd.DataFrame(columns, [f"item {self.n_made - k}" for k in range(n)])

    @property
    def items(self):
        return self.truth[["title", "genre", "price", "rating"]]

    def next_day(self, replaced=0.02, repriced=0.2):
        rng, n = self.rng, len(self.truth)
        others = self.truth.index.difference(self.control)
        gone = rng.choice(others, round(replaced * n), replace=False)
        self.truth = truth = pd.concat([self.truth.drop(gone), self._new(len(gone))])
        prices = (truth["usual"] * rng.lognormal(0, 0.25, n)).round(2)
        truth["price"] = np.where(rng.random(n) < repriced, prices, truth["price"])

    def users(self, n):
        rng = self.rng
        columns = {"segment": rng.choice(SEGMENTS, n), "age": rng.integers(18, 80, n)}
        return pd.DataFrame(columns | {"device": rng.choice(["phone", "desk"], n)})

    def rates(self, users):
        """Return the chance that each user clicks each item in the first slot."""
        items, age = self.truth, (users[["age"]].to_numpy() - 49) / 18
        segment = pd.Index(SEGMENTS).get_indexer(users["segment"])
        taste = self.taste[segment][:, pd.Index(GENRES).get_indexer(items["genre"])]
        theme, price = items["theme"].to_numpy(), np.log(items["price"].to_numpy() / 15)
        liking = self.appeal[theme] + age * self.by_age[theme] - (1 - 0.4 * age) * price
        return expit(-4.5 + taste + liking + items["quality"].to_numpy())

    def day(self, choose):
        """Return the users, their slates' columns, the clicks, and the day's values."""
        users = self.users(N_USERS)
        rates, slates = self.rates(users), choose(users)
        shown = np.take_along_axis(rates, slates, axis=1) * POSITIONS
        ideal = np.argsort(-rates, axis=1)[:, :N_SLOTS]
        self.wanted = self.items.index[np.unique(ideal)]  # among someone's five best
        best = np.take_along_axis(rates, ideal, axis=1) @ POSITIONS
        values = best, shown.sum(axis=1), rates.mean(axis=1) * POSITIONS.sum()
        return (
            users,
            slates,
            1.0 * (self.rng.random(shown.shape) < shown),
            np.array(values),
        )


def regret_of(values):
    best, earned, random = np.hstack(values).sum(axis=1)
    return (best - earned) / (best - random)


def linear_regret(seed, ridge, bonus):
    """Play LinUCB on the users' features crossed with the items', and the slot."""
    shop, values = Shop(seed, 2000), []
    words = TfidfVectorizer(min_df=2).fit(shop.items["title"])
    axes = TruncatedSVD(20, random_state=0).fit(words.transform(shop.items["title"]))

    def of_items(items):
        text = 3 * axes.transform(words.transform(items["title"]))
        genres = items[["genre"]].to_numpy() == GENRES
        rating = (items["rating"] - 3.5) / 0.4
        numbers = [np.log(items["price"] / 15) / 0.45, rating.fillna(0), rating.isna()]
        return np.c_[np.ones(len(items)), genres, text, np.transpose(numbers)]

    def of_users(users):
        segments, age = (
            users[["segment"]].to_numpy() == SEGMENTS,
            (users["age"] - 49) / 18,
        )
        return np.c_[np.ones(len(users)), segments, age, users["device"] == "phone"]

    d, k = 7, 32
    precision, moments = ridge * np.eye(d * k + N_SLOTS), np.zeros(d * k + N_SLOTS)
    for _ in range(30):
        A, covariance = of_items(shop.items), np.linalg.inv(precision)
        weights = (covariance @ moments)[: d * k].reshape(d, k)

        def choose(users, A=A, covariance=covariance, weights=weights):
            U, blocks = (
                of_users(users),
                covariance[: d * k, : d * k].reshape(d, k, d, k),
            )
            means = U @ weights @ A.T
            by_item = np.einsum("ikjl,ak,al->aij", blocks, A, A, optimize=True)
            variances = np.einsum("ui,uj,aij->ua", U, U, by_item, optimize=True)
            ties = 1e-9 * np.random.default_rng(0).random(means.shape)
            scores = means + bonus * np.sqrt(variances) + ties
            return np.argsort(-scores, axis=1)[:, :N_SLOTS]

        users, slates, clicks, found = shop.day(choose)
        crossed = np.einsum("ui,usk->usik", of_users(users), A[slates]).reshape(
            -1, d * k
        )
        rows = np.c_[crossed, np.tile(np.eye(N_SLOTS), (len(users), 1))]
        precision += rows.T @ rows
        moments += rows.T @ clicks.ravel()
        values.append(found)
        shop.next_day()
    return regret_of(values)


def start(shop, folder, seed=0):
    bandit = ArmBandit(arm_features=shop.items, random_state=seed)
    url = f"sqlite:///{folder}/shop{len(shop.items)}.db"
    return Experiment(
        "shop", bandit, url=url, control=shop.control, holdout=0.1, window="1h"
    )


def run_day(shop, experiment, day):
    """Return the day's values of the rounds outside the hold-out, and its decisions."""
    now, made = START + pd.Timedelta(days=day), []

    def choose(users):
        made.append(experiment.decide(users, top_k=N_SLOTS, now=now))
        return shop.items.index.get_indexer(made[0].action.ravel()).reshape(-1, N_SLOTS)

    _, _, clicks, values = shop.day(choose)
    experiment.reward(made[0].id[clicks > 0], 1, now=now)
    return values[:, ~made[0].held_out], made[0]


def shop(folder):
    """The regret, as a share of random slates', in 30 days with 2,000 items."""
    grid = list(itertools.product([30, 300, 3000], [0.03, 0.1, 0.3]))
    tuned = min(grid, key=lambda s: sum(linear_regret(k, *s) for k in (100, 101)))
    print("The linear peer's ridge and bonus:", tuned)
    for seed in map(int, os.environ.get("SEEDS", "0,1,2").split(",")):
        with tempfile.TemporaryDirectory() as scratch:
            world, values, n_new, n_shown = Shop(seed, 2000), [], 0, 0
            experiment = start(world, scratch, seed)
            for day in range(30):
                found, made = run_day(world, experiment, day)
                values.append(found)
                if day >= 10:
                    new = world.items.index[-40:].intersection(world.wanted)
                    n_new += len(new)
                    n_shown += len(new.intersection(made.action.ravel()))
                experiment.learn(now=START + pd.Timedelta(days=day, hours=23))
                world.next_day()
                experiment.set_arms(world.items)
            found = experiment.report(now=START + pd.Timedelta(days=30))
        ours, peer = regret_of(values), linear_regret(seed, *tuned)
        print(f"Seed {seed}: regret {ours:.3f}, and the peer's {peer:.3f}")
        report("  ours over the peer's", ours / peer, at_most=1)
        report(
            "  the low end of the lift in a slate", found.lift.interval[0], at_least=0
        )
        report(
            "  share of the suitable new items shown on their first day",
            n_shown / n_new,
        )
        report("  problems", len(found.problems), at_most=0)
    print(found)


def seconds(call, n_times=1):
    times = []
    for _ in range(n_times):
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    return np.median(times)


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def costs(n_items, scratch):
    """Return what each call takes after five days."""
    world = Shop(0, n_items)
    experiment, now, found = start(world, scratch), START + pd.Timedelta(days=9), {}
    for day in range(5):
        run_day(world, experiment, day)
        learn = functools.partial(
            experiment.learn, now=START + pd.Timedelta(days=day, hours=23)
        )
        if day == 3:
            found["learn, MB"] = peak_megabytes(learn)
        else:
            found["learn, s"] = seconds(learn)
        world.next_day(replaced=20 / n_items, repriced=0)
        found["set_arms, s"] = seconds(lambda: experiment.set_arms(world.items))
    user = world.users(1).to_dict("records")[0]
    shortlist = [*{*world.control, *world.items.index[:95]}]

    def decide(**options):
        experiment.decide(user, top_k=N_SLOTS, now=now, **options)

    found["decide, s"] = seconds(decide, 41)
    found["decide, MB"] = peak_megabytes(decide)
    found["decide among 100, s"] = seconds(lambda: decide(available=shortlist), 201)
    found["report, s"] = seconds(lambda: experiment.report(now=now), 3)
    found["report, MB"] = peak_megabytes(lambda: experiment.report(now=now))
    with sqlite3.connect(Path(scratch, f"shop{n_items}.db")) as connection:
        size = "length(available) + coalesce(length(shortlist), 0)"
        query = f"SELECT {size} FROM sknbandit_decision ORDER BY id LIMIT 1"
        assert connection.execute(query).fetchone() == (0,), "a row has a mask"
    return found


def five_arms(scratch):
    """Return the seconds of a decision among five arms, after as many rounds."""
    world, url = Shop(0, 5), f"sqlite:///{scratch}/five.db"
    experiment = Experiment("five", ArmBandit(arms=range(5)), url=url, window=1)
    users = world.users(5 * N_USERS)
    made = experiment.decide(users, now=START)
    rates = world.rates(users)[np.arange(len(users)), made.action]
    experiment.reward(made.id, world.rng.random(len(users)) < 3 * rates, now=START)
    experiment.learn()
    user = world.users(1).to_dict("records")[0]
    return seconds(lambda: experiment.decide(user), 201)


def growth(folder):
    with tempfile.TemporaryDirectory() as scratch:
        small, few, large = (
            costs(2000, scratch),
            five_arms(scratch),
            costs(20_000, scratch),
        )
    report(
        "A slate from 2,000 items, over a decision among five",
        small["decide, s"] / few,
        at_most=8,
    )
    for name, value in small.items():
        what = f"{name}: {value:.3g} with 2,000 items; with 20,000, over that"
        report(what, large[name] / value, at_most=10)


if __name__ == "__main__":
    main(__doc__, shop, growth)
