"""NTK-UCB on MNIST, and the NTK itself, against the products that they need."""

import cProfile
import functools
import multiprocessing
import pstats
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import best_times, main, report, rounds
from peer_players import Ours, play

from sknbandit import NTK, NTKUCB, BanditClassifier


def numpy_ntk(X, Y, depth=2):
    """The normalised kernel with bias 1, written plainly."""
    X, Y = (np.column_stack([A, np.ones(len(A))]) for A in (X, Y))
    X, Y = (A / np.linalg.norm(A, axis=1, keepdims=True) for A in (X, Y))
    s = t = np.clip(X @ Y.T, -1, 1)
    for _ in range(depth):
        a = np.pi - np.arccos(s)
        s = np.minimum((s * a + np.sqrt(1 - s * s)) / np.pi, 1)
        t = s + t * a / np.pi
    return t / (depth + 1)


def mistakes(X, y, seed=0):
    classifier = BanditClassifier(NTKUCB(), shuffle=False, random_state=seed)
    return classifier.fit(X, y).regret_[-1]


def peak_gigabytes(folder):
    mistakes(*rounds("mnist", folder, 10_000, 0))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def bandit(folder):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        peak = fresh.submit(peak_gigabytes, folder).result()
    counts = [mistakes(*rounds("mnist", folder, 5000, seed), seed) for seed in range(3)]
    report("Mistakes in 5,000 MNIST rounds, 3 seeds", np.mean(counts), at_most=760)
    X, y = rounds("mnist", folder, 10_000, 0)
    Y = X.copy()  # numpy would notice X @ X.T, and do half the work
    times = best_times({"play": lambda: mistakes(X, y), "product": lambda: X @ Y.T})
    report("10,000 MNIST rounds, seconds", times["play"])
    report("  over one product", times["play"] / times["product"], at_most=1.8)
    report("  peak memory of the process, GB", peak, at_most=1)


def kernel(d):
    X, Y = np.random.default_rng(0).standard_normal((2, 4000, d))
    np.testing.assert_allclose(NTK()(X, Y), numpy_ntk(X, Y), atol=1e-10)
    tasks = {
        "ours": lambda: NTK()(X, Y),
        "product": lambda: X @ Y.T,
        "numpy": lambda: numpy_ntk(X, Y),
    }
    times = best_times(tasks, repeats=9)
    report(f"4,000 x 4,000 NTK at d = {d}, seconds", times["ours"])
    over, under = times["ours"] / times["product"], times["numpy"] / times["ours"]
    report("  over the bare product", over, at_most=1.15 if d == 784 else None)
    report("  times as fast as numpy", under, at_least=5 if d == 16 else None)


def kernels(folder):
    kernel(784)
    kernel(16)


def share_of_algebra(task):
    """Return the share of a task's own times that BLAS and the fused kernel take."""
    with cProfile.Profile() as profiler:
        task()
    stats = pstats.Stats(profiler)
    wrappers = {"product", "whiten", "solve", "cholesky", "eigh", "dense", "one_row"}
    inside = sum(row[2] for key, row in stats.stats.items() if key[2] in wrappers)
    return inside / stats.total_tt


def profile(folder):
    for name, n_before in (("mnist", 5000), ("pendigits", 1000)):
        X, y = rounds(name, folder, n_before + 500, 0)
        player, rewards = Ours(10, 0), np.eye(10)[y]
        play(player, X[:n_before], rewards[:n_before])
        task = functools.partial(play, player, X[n_before:], rewards[n_before:])
        report(f"Share of algebra in a live round of {name}", share_of_algebra(task))
    task = functools.partial(mistakes, *rounds("mnist", folder, 10_000, 0))
    report("  in 10,000 simulated rounds of mnist", share_of_algebra(task))


def imports(folder):
    code = (
        "import time, sklearn.gaussian_process; start = time.perf_counter();"
        "import sknbandit; print(time.perf_counter() - start)"
    )
    times = [
        float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)
    ]
    report(
        "import sknbandit after sklearn's GP, seconds", np.median(times), at_most=0.3
    )


if __name__ == "__main__":
    main(__doc__, bandit, kernels, profile, imports)
