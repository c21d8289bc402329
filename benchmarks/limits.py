"""Choosing within limits: what it earns, and how long it takes."""

import functools
import itertools
import os
import tempfile
import timeit
import uuid
import warnings

import numpy as np
from common import best_times, main, report
from joblib import delayed
from scipy import optimize, sparse
from task_runs import in_parallel, people
from tasks import make
from workloads import random_log

from sknbandit import ArmBandit, Experiment, Limits, LinUCB, make_log, off_policy_value


def knowing(k):
    """Return a greedy bandit that knows the rewards: the context's columns."""
    rows = np.random.default_rng(0).normal(size=(200 * k, k))
    arms = np.arange(len(rows)) % k
    bandit = ArmBandit(LinUCB(beta=0, sigma=1e-3), random_state=0)
    return bandit.fit(rows, make_log(arms, rows[range(len(rows)), arms]))


def optimum(folder, n=2000, k=10):
    bandit = knowing(k)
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
        actions, left = np.r_[actions, more], max(left - COST[more].sum(), 0)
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


def in_hindsight(gains, cost, budget, most):
    """Return the most that a budget, and a capacity for the last arm, can earn."""
    n, k = gains.shape
    return -optimize.linprog(
        -gains.ravel(),
        [cost.ravel(), np.tile(np.eye(k)[-1], n)],
        [budget, most],
        sparse.kron(sparse.eye(n), np.ones((1, k))),
        np.ones(n),
    ).fun


def paced_days(seed, n_days=4, n=1500):
    """Return each day's reward over the best in hindsight, and the refused requests.

    Traffic peaks at a random hour, at nine times its low, and its level varies by day.
    The cheapest arm earns nothing, so all of the reward is due to the allocation.
    """
    rng, found, n_refused = np.random.default_rng(seed), [], 0
    test = Experiment("paced", knowing(4), url="sqlite://")
    prices, peak = np.array([0.01 * (seed % 2), 0.1, 0.4, 1]), rng.random()
    budget, most = n * rng.uniform(0.05, 0.3), n // 20
    for day in range(n_days):
        times = np.sort(rng.random(rng.poisson(2 * n * rng.uniform(0.8, 1.2))))
        rate = 0.5 + 0.4 * np.cos(2 * np.pi * (times - peak))
        times = 86_400 * (day + times[rng.random(len(times)) < rate])
        gains = rng.gamma(2, size=(len(times), 4)) * np.sqrt([0, 0.1, 0.4, 1])
        cost, earned = rng.lognormal(-0.125, 0.5, (len(times), 1)) * prices, 0.0
        for time, x, c in zip(times, gains, cost, strict=True):
            limits = Limits(
                cost=dict(enumerate(c)), budget=budget, capacity={3: most}, per="1D"
            )
            try:
                earned += x[test.decide([x], limits=limits, now=time).action[0]]
            except ValueError:
                n_refused += 1
        found.append(earned / in_hindsight(gains, cost, budget, most))
    return [*found, n_refused]


def pacing(folder, n_seeds=4):
    found = in_parallel([delayed(paced_days)(seed) for seed in range(n_seeds)])
    first, later = found[:, 0], found[:, 1:-1]
    report("Paced, over the best in hindsight: all days", found[:, :-1].mean())
    report("  the first day, with no history", first.mean())
    report("  the worst first day", first.min())
    report("  later days", later.mean(), at_least=0.97)
    report("  the worst later day", later.min())
    report("  requests refused", found[:, -1].sum())


def covers(seed, n=200):
    """Tell whether each fixed arm's interval holds its value, as the default learns."""
    rng, truth = np.random.default_rng(seed), []
    bandit = ArmBandit(arms=range(3), random_state=seed)
    test = Experiment("paced", bandit, url="sqlite://", window="1h")
    for now in range(0, 3 * 86_400, 6 * 3600):
        test.learn(now=now)
        X, size = rng.random((n, 2)), rng.lognormal(-0.125, 0.5, n)
        truth.append(means := 0.2 + X[:, :1] * [0, 0.3, 0.6])
        limits = Limits(cost={1: 0.3 * size, 2: size}, budget=0.8 * n, per="1D")
        sent = test.decide(X, limits=limits, now=now)
        test.reward(sent.id, rng.random(n) < means[range(n), sent.action], now=now)
    (X, log), truth, found = test.log(now=1e6), np.vstack(truth), []
    could = np.ones(truth.shape, bool)
    if "available" in log.dtype.names:
        could = np.array([[*mask.values()] for mask in log["available"]])
    for arm, method in itertools.product(range(3), ["ips", "dr"]):
        i = could[:, arm]
        some = make_log(*(log[name][i] for name in ("action", "reward", "propensity")))
        with warnings.catch_warnings(action="ignore"):
            value = off_policy_value(ArmBandit(arms=[arm]), X[i], some, method=method)
        found.append(value.interval[0] < truth[i, arm].mean() < value.interval[1])
    return found


def coverage(folder, n_seeds=12):
    found = in_parallel([delayed(covers)(seed) for seed in range(n_seeds)])
    for arm, both in enumerate(found.reshape(-1, 3, 2).mean(axis=0)):
        for method, share in zip(["IPS", "doubly robust"], both, strict=True):
            report(f"95% intervals on a paced log: arm {arm}, {method}", share)


def paced_speed(folder):
    """On a SQLite file, or on the server at POSTGRESQL_URL."""
    X, log = random_log(2000, 5)
    limits = Limits(
        cost={arm: arm / 4 for arm in range(5)}, budget=1e3, capacity={1: 1e3}, per="1D"
    )

    def seconds(test, i, limits):
        return timeit.timeit(lambda: test.decide(X[[i]], limits=limits), number=1)

    with tempfile.TemporaryDirectory() as path:
        url = os.environ.get("POSTGRESQL_URL", f"sqlite:///{path}/speed.db")
        for name, policy in {"AutoPolicy": None, "LinUCB": LinUCB()}.items():
            test = Experiment(uuid.uuid4().hex, ArmBandit(policy).fit(X, log), url=url)
            pairs = [[seconds(test, i, k) for k in (None, limits)] for i in range(400)]
            plain, paced = np.median(pairs, axis=0)
            what = f"{name}: a paced decision, {1000 * paced:.2f} ms; over plain"
            report(what, paced / plain, at_most=1.5)


def masks(folder, k=20):
    bandit, rng, tasks = knowing(k), np.random.default_rng(0), {}
    cost = dict(enumerate(np.r_[0, rng.uniform(0.1, 2, k - 1)]))
    for n in 4000, 40_000:
        mask = rng.random((n, k)) < np.r_[1, np.full(k - 1, 0.7)]
        options = {"available": mask, "limits": Limits(cost=cost, budget=0.3 * n)}
        tasks[n] = functools.partial(bandit.select, rng.random((n, k)), **options)
    times = best_times(tasks, 2)
    report("20 costed arms with masks, 4,000 rounds, in seconds", times[4000])
    report("  40,000 rounds over that", times[40_000] / times[4000], at_most=10)


if __name__ == "__main__":
    main(__doc__, optimum, campaign, speed, masks, pacing, coverage, paced_speed)
