"""Long runs: a bounded cost, what it costs in regret, forgetting, and many actions."""

import time

import numpy as np
import psutil
from common import best_times, main, report, rounds
from joblib import Parallel, delayed

from sknbandit import NTKUCB, ArmBandit, BanditClassifier, LinUCB, make_log, simulate
from sknbandit.environments import ClassificationEnv, FunctionEnv

DIRECTIONS = np.random.default_rng(0).standard_normal((2, 16, 10))


def reward(X):
    """For each of ten arms, a linear part and a part that no linear model has."""
    return (X @ DIRECTIONS[0] + 2 * np.abs(X @ DIRECTIONS[1])) / 4


def long_run(policy, n_chunks, chunk=10_000):
    """Yield the seconds and the regret of a round, and the memory, of each chunk."""
    env = FunctionEnv(reward, n_features=16, arms=range(10))
    for seed in range(n_chunks):
        start = time.perf_counter()
        result = simulate(policy, env, chunk, random_state=seed)
        policy, seconds = result.policy, time.perf_counter() - start
        yield (
            seconds / chunk,
            result.regret[-1] / chunk,
            psutil.Process().memory_info().rss,
        )


def million(folder, budget=200):
    chunks = np.array(list(long_run(NTKUCB(budget=budget), 100)))
    early, late = chunks[5:10].mean(axis=0), chunks[-5:].mean(axis=0)
    print(f"budget={budget}; means of the 50,000 rounds before 100,000 and 1,000,000")
    report("Microseconds a round, late", 1e6 * late[0])
    report("  over early", late[0] / early[0], at_most=1.2)
    report("Resident MB, late", late[2] / 1e6)
    report("  over early", late[2] / early[2], at_most=1.2)
    # A linear model has converged long before 30,000 rounds.
    linear = min(
        list(long_run(LinUCB(beta=beta, sigma=sigma), 3))[-1][1]
        for beta in (0.1, 1, 10)
        for sigma in (0.3, 1)
    )
    report("Regret a round of the best of six LinUCBs", linear)
    report("Regret a round, late", late[1], at_most=linear)


def mistakes(policy, X, y):
    start = time.perf_counter()
    classifier = BanditClassifier(policy, shuffle=False, random_state=0).fit(X, y)
    return classifier.regret_[-1], time.perf_counter() - start


def budgets(folder):
    for name in ("mnist", "covertype"):
        X, y = rounds(name, folder, 20_000, 0)
        sizes = None, 2000, 1000, 500
        runs = Parallel(-1)(delayed(mistakes)(NTKUCB(budget=b), X, y) for b in sizes)
        for budget, (count, seconds) in zip(sizes, runs, strict=True):
            what = (
                f"{name}, budget={budget}: {count} wrong, {seconds:.0f} s; over exact"
            )
            report(what, count / runs[0][0], at_most=1.2 if budget == 500 else None)


def drift(folder):
    X, y = rounds("pendigits", folder, 10_000, 0)
    y = np.where(np.arange(len(y)) < 7000, y, (y + 1) % 10)
    for decay in (1, 0.999, 0.997):
        env = ClassificationEnv(X, y, shuffle=False)
        right = simulate(NTKUCB(decay=decay), env, len(y), random_state=0).rewards
        recovered = np.convolve(right[7000:], np.ones(100) / 100, "valid") >= 0.8
        wait = recovered.argmax() + 100 if recovered.any() else np.inf
        counts = (
            f"{np.sum(right[:7000] == 0)} before, {np.sum(right[7000:] == 0)} after"
        )
        report(f"decay={decay}: mistakes {counts}; rounds to 80% right", wait)


def many_actions(folder):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20_000, 16)), rng.random(20_000)

    def live_rounds(n_arms):
        n = 20 * n_arms
        bandit = ArmBandit(NTKUCB()).fit(X[:n], make_log(np.arange(n) % n_arms, y[:n]))
        return lambda: [
            bandit.partial_fit(x, make_log(bandit.select(x), [0.5]))
            for x in X[:20, None]
        ]

    policy = NTKUCB().fit(X[:1000], y[:1000])
    tasks = {n: live_rounds(n) for n in (100, 1000)}
    times = best_times(tasks)
    report("A live round with 1,000 arms of 20 rows, ms", times[1000] / 20 * 1e3)
    report("  over 100 arms", times[1000] / times[100], at_most=10)
    times = best_times({n: lambda n=n: policy.select(X[:n]) for n in (1000, 10_000)})
    report("select among 10,000 candidates after 1,000 rows, ms", times[10_000] * 1e3)
    report("  over 1,000 candidates", times[10_000] / times[1000], at_most=10)


if __name__ == "__main__":
    main(__doc__, many_actions, drift, budgets, million)
