"""The size of real logs: bulk fits, stalls, large requests and files.

Run it with OMP_NUM_THREADS=1, so that both sides of a ratio have one core.
"""

import functools
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
from common import best_times, main, report
from scipy.linalg import blas, cholesky
from workloads import random_log

from sknbandit import NTK, NTKUCB, ArmBandit, AutoPolicy, make_log, save

BUDGET = 2000
POLICIES = {kind.__name__: kind for kind in (NTKUCB, AutoPolicy)}
if "POLICY" in os.environ:
    POLICIES = {os.environ["POLICY"]: POLICIES[os.environ["POLICY"]]}


def projection(X, inducing, factor):
    """Project rows on inducing rows: their kernel, and a triangular solve."""
    return blas.dtrsm(1.0, factor, NTK()(inducing, X).T, side=1, overwrite_b=1)


def inducing_rows():
    rows = random_log(BUDGET, 1)[0]
    return rows, cholesky(NTK()(rows) + 1e-8 * np.eye(BUDGET))


def timed_fit(name, n_rows, n_arms):
    X, log = random_log(n_rows, n_arms)
    ArmBandit(POLICIES[name]()).fit(X[:100], log[:100])  # loads the compiled kernel
    start = time.perf_counter()
    ArmBandit(POLICIES[name]()).fit(X, log)
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def fresh_fit(*arguments):
    """Return the seconds and the peak GB of a fit in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
        return fresh.submit(timed_fit, *arguments).result()


def fits(folder):
    X, inducing = random_log(20_000, 2)[0], inducing_rows()

    def floor():
        for rows in np.split(X, 10):
            blas.dsyrk(1.0, projection(rows, *inducing), trans=1)

    for name in POLICIES:
        least, small = np.inf, (np.inf, 0)
        for _ in range(2):
            least = min(least, best_times({"": floor}, 1)[""])
            small = min(small, fresh_fit(name, 20_000, 2))
        large = fresh_fit(name, 200_000, 2)
        what = f"{name}: fit on 20,000 rows of 2 arms, {small[0]:.1f} s; over the floor"
        report(what, small[0] / least, at_most=3)
        report("  200,000 rows over 20,000, time", large[0] / small[0], at_most=11)
        report(f"  memory, {large[1]:.2f} GB over {small[1]:.2f}", large[1] / small[1])


def million(folder):
    small, large = (fresh_fit("AutoPolicy", n, 2) for n in (100_000, 1_000_000))
    what = (
        f"AutoPolicy: a million rows over 100,000, {large[0]:.0f} s over {small[0]:.0f}"
    )
    report(what, large[0] / small[0], at_most=11)
    what = f"  memory, {large[1]:.2f} GB over {small[1]:.2f}"
    report(what, large[1] / small[1], at_most=11)


def dicts(folder):
    X, log = random_log(2000, 5)
    kinds = np.array(list("abc"))[(X[:, 8:12] > 0).astype(int) + (X[:, 12:] > 1)]
    rows = np.array(
        [[*a[:8], *b] for a, b in zip(X.tolist(), kinds.tolist(), strict=True)], object
    )
    tasks = {}
    for name, table in {
        "dict": [dict(zip("abcdefghijkl", row, strict=True)) for row in rows],
        "array": np.c_[X[:, :8], np.searchsorted(list("abc"), kinds)],
    }.items():
        select = ArmBandit().fit(table, log).select
        tasks[name] = lambda f=select, t=table: [f(t[k : k + 1]) for k in range(300)]
    times = best_times(tasks)
    what = "AutoPolicy: a dict of 12 mixed fields, over an array of 12 numbers"
    report(what, times["dict"] / times["array"], at_most=2)


def many_arms(folder):
    for name in POLICIES:
        seconds, peak = fresh_fit(name, 200_000, 50)
        report(f"{name}: 200,000 rows of 50 arms, {seconds:.0f} s; GB", peak, at_most=3)


def stalls(folder, n_rounds=100_000):
    """A stall is a `partial_fit` that takes over a tenth of a second."""
    X, rewards = random_log(n_rounds, 2, whole=True)
    for name, kind in POLICIES.items():
        bandit = ArmBandit(kind(), arms=range(2), random_state=0)
        ArmBandit(kind()).fit(*random_log(100, 2))
        seconds = np.empty((n_rounds, 2))
        for t, x in enumerate(X[:, None]):
            start = time.perf_counter()
            arm = bandit.select(x)
            middle = time.perf_counter()
            bandit.partial_fit(x, make_log(arm, rewards[t, arm]))
            seconds[t] = middle - start, time.perf_counter() - middle
        late = np.flatnonzero(seconds[:, 1] > 0.1)
        counts = np.histogram(late, n_rounds / 2.0 ** np.arange(5, -1, -1))[0]
        print(f"{name}: stalls in each of the last five doublings: {counts}")
        report("  the longest, seconds", seconds[:, 1].max())
        share = seconds[late, 1].sum() / seconds.sum()
        report("  their share of the time", share, at_most=0.2)
        report("  a late round, ms", 1e3 * np.median(seconds[-5000:].sum(axis=1)))


def requests(folder):
    X, log = random_log(20_000, 2)
    for name, kind in POLICIES.items():
        policy = kind().fit(X[:BUDGET], log["reward"][:BUDGET])
        tasks = {
            "mean": functools.partial(policy.predict, X[-4000:]),
            "kernel": functools.partial(NTK(), X[-4000:], X[:BUDGET]),
        }
        times = best_times(tasks, 9)
        what = f"{name}: predict, 4,000 rows on 2,000, over their kernel matrix"
        report(what, times["mean"] / times["kernel"], at_most=1.5)

        bandit = ArmBandit(kind()).fit(X, log)
        seconds, inside = min(with_blas_time(bandit.select, X) for _ in range(3))
        what = f"  select for 20,000 contexts, {seconds:.1f} s; over its BLAS calls"
        report(what, seconds / inside, at_most=1.5)


def with_blas_time(task, *arguments):
    """Return the seconds of a task, and those of its products and triangular solves."""
    inside = []

    def timed(routine, *arguments, **options):
        start = time.perf_counter()
        result = routine(*arguments, **options)
        inside.append(time.perf_counter() - start)
        return result

    names = "dgemm", "dtrmm", "dtrsm"
    wrapped = {name: functools.partial(timed, getattr(blas, name)) for name in names}
    with mock.patch.multiple(blas, **wrapped):
        timed(task, *arguments)
    return inside[-1], sum(inside[:-1])


def offers(folder):
    X, log = random_log(20_000, 1000)
    ten = np.random.default_rng(0).random((500, 1000)).argsort(axis=1) < 10
    for name, kind in POLICIES.items():
        select = ArmBandit(kind()).fit(X, log).select
        cases = [(1, "ten", range(10)), (500, "ten", range(10)), (500, "any ten", ten)]
        for n, which, available in cases:
            tasks = {
                "ten": functools.partial(select, X[:n], available=available),
                "all": functools.partial(select, X[:n]),
            }
            times = best_times(tasks)
            what = f"{name}: {which} of 1,000 arms in {n} rounds, over all"
            what += f" ({1e3 * times['all']:.0f} ms)"
            report(
                what,
                times["ten"] / times["all"],
                at_most=0.2 if which == "ten" else None,
            )


def files(folder):
    X, log = random_log(8000, 2)
    few, long_log = random_log(50_000, 2)
    few = few[np.arange(len(few)) % 10]
    for name, kind in POLICIES.items():
        bandit = ArmBandit(kind()).fit(X[:4000], log[:4000])
        size = largest_file(bandit, X[4000:], log[4000:], 20)
        report(f"{name}: a file of 2 full arms, largest MB", size)
        size = largest_file(ArmBandit(kind()), few, long_log, 37)
        report("  of ten distinct contexts", size, at_most=1)
        many = ArmBandit(kind()).fit(*random_log(20_000, 1000))
        with tempfile.TemporaryDirectory() as scratch:
            task = functools.partial(save, many, f"{scratch}/model")
            report("  saving 1,000 arms, seconds", best_times({"": task}, 3)[""])


def largest_file(bandit, X, log, n_batches):
    """Return the most MB that a bandit takes, if it is saved after each batch."""
    sizes = []
    with tempfile.TemporaryDirectory() as folder:
        for i in np.array_split(np.arange(len(X)), n_batches):
            save(bandit.partial_fit(X[i], log[i]), f"{folder}/model")
            sizes.append(os.path.getsize(f"{folder}/model") / 1e6)
    return max(sizes)


if __name__ == "__main__":
    main(__doc__, fits, million, dicts, many_arms, requests, offers, files, stalls)
