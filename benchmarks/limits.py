"""Choosing within limits: what it earns, and how long it takes."""

import functools

import numpy as np
from common import best_times, main, report
from joblib import delayed
from scipy import optimize, sparse
from task_runs import in_parallel, people
from tasks import make
from workloads import random_log

from sknbandit import ArmBandit, Limits, LinUCB, make_log


def optimum(folder, n=2000, k=10):
    """A greedy bandit that knows the rewards, which are the context's columns."""
    rows, arms = (
        np.random.default_rng(0).normal(size=(200 * k, k)),
        np.arange(200 * k) % k,
    )
    bandit = ArmBandit(LinUCB(beta=0, sigma=1e-3), random_state=0)
    bandit.fit(rows, make_log(arms, rows[range(len(rows)), arms]))
    shares = []
    for rng in map(np.random.default_rng, range(20)):
        cost = np.r_[0, rng.lognormal(-1, 1.5, k - 1)]
        gains = rng.gamma(2, size=(n, k)) * np.sqrt(cost)
        budget, most = (
            n * np.median(cost) * rng.uniform(0.1, 2),
            rng.integers(20, 500, 3),
        )
        limits = Limits(
            cost=dict(enumerate(cost)),
            budget=budget,
            capacity=dict(zip((1, 2, 3), most, strict=True)),
            share={0: (0.1, 1)},
        )
        best = optimize.linprog(
            -gains.ravel(),
            np.tile([cost, *np.eye(k)[1:4], -np.eye(k)[0]], n),
            [budget, *most, -0.1 * n],
            sparse.kron(sparse.eye(n), np.ones((1, k))),
            np.ones(n),
        )
        shares.append(
            gains[range(n), bandit.select(gains, limits=limits)].sum() / -best.fun
        )
    report(
        "Over the linear programme's optimum, least of 20", min(shares), at_least=0.98
    )


COST, BUDGET = np.array([0, 0.05, 0.3, 1, 2]), 100  # for a batch of 500


def within_budget(way, bandit, X):
    if way == "limits":
        return bandit.select(
            X, limits=Limits(cost=dict(enumerate(COST)), budget=BUDGET)
        )
    if way == "masks":  # only the arms that all could get
        return bandit.select(X, available=COST * len(X) <= BUDGET)
    actions, left = np.zeros(0, int), BUDGET
    while len(actions) < len(X):  # each gets its choice among what is still affordable
        more = bandit.select(X[len(actions) :], available=left >= COST)
        more = more[COST[more].cumsum() <= left]
        actions, left = np.r_[actions, more], left - COST[more].sum()
    return actions


def campaign_clicks(folder, way, seed):
    task = make("campaign", seed, people(folder))
    bandit, clicks = ArmBandit(arms=range(5), random_state=seed), 0.0
    for i in np.split(np.arange(len(task.X)), len(task.X) // task.batch):
        actions = within_budget(way, bandit, task.X[i])
        assert COST[actions].sum() <= BUDGET + 1e-6
        bandit.partial_fit(task.X[i], make_log(actions, task.rewards[i, actions]))
        clicks += task.means[i, actions].sum()
    return clicks


def campaign(folder, n_seeds=8):
    ways = "limits", "masks", "first come, first served"
    jobs = [
        delayed(campaign_clicks)(folder, w, s) for w in ways for s in range(n_seeds)
    ]
    ours, *others = in_parallel(jobs).reshape(len(ways), -1)
    report("Expected clicks of a campaign, with limits", ours.mean())
    for way, clicks in zip(ways[1:], others, strict=True):
        what = f"  over {way}; ahead in {(ours > clicks).sum()} of {n_seeds} seeds"
        report(what, ours.mean() / clicks.mean(), at_least=1)


def speed(folder):
    X, log = random_log(100_000, 10)
    limits = Limits(
        cost={arm: arm / 9 for arm in range(10)},
        budget=25_000,
        capacity={1: 5000, 2: 3000},
        share={9: (0.05, 1)},
    )
    for name, policy in {"AutoPolicy": None, "LinUCB": LinUCB()}.items():
        select = functools.partial(
            ArmBandit(policy).fit(X[:2000], log[:2000]).select, X
        )
        times = best_times(
            {"": select, "limits": functools.partial(select, limits=limits)}, 3
        )
        what = f"{name}: 100,000 rounds with limits, {times['limits']:.2f} s; over none"
        report(what, times["limits"] / times[""], at_most=2)


if __name__ == "__main__":
    main(__doc__, optimum, campaign, speed)
