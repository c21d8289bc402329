"""AutoPolicy at its defaults, on raw columns, against tuned peers.

Run it with `make deployed`. PLAYERS, in the environment, lists the players with commas:
blind, bayesianbandits, vowpal, linear, forest, NTKUCB, AutoPolicy. Finished runs of all
but AutoPolicy are kept in benchmarks/.cache, with their times: delete it after a change
to NTKUCB or Policy, or of machine. `--only tune` finds the table LINEAR again.
"""

import itertools
import os

import numpy as np
from common import OPENML, main, report
from joblib import delayed
from task_faults import FAULTS, fault_regret
from task_players import PLAYERS
from task_runs import in_parallel, people, run_all, set_mistakes, task_regret, timed
from tasks import TASKS, make
from threadpoolctl import threadpool_limits

import sknbandit

AUTO, SETS = "AutoPolicy", [*OPENML, "hpc"]
NOISIEST = "abn", "segments"  # these get 40 seeds
# The bonus in stds, or None for Thompson sampling; the ridge; and whether one model on
# the context crossed with the arms' features does better than a model for each arm.
LINEAR = {
    "campaign": (1, 1000.0, False),
    "flat": (0.3, 10000.0, False),
    "revenue": (1, 1000.0, False),
    "abn": (1, 1, False),
    "segments": (1, 100, False),
    "linear": (2, 10, False),
    "needle": (1, 10, False),
    "catalogue": (1, 10000.0, True),
    "price": (0.3, 100, False),
}
LINEAR_GRID = (0.3, 1, 2, None), (1, 10, 100, 1e3, 1e4, 1e5)
# The options, and whether the columns are raw.
VOWPAL_GRID = [
    (f"--gamma_scale {scale} -l {rate}", raw)
    for scale, rate, raw in itertools.product((10, 1000), (0.05, 0.5), (False, True))
]


def chosen_players(default):
    names = os.environ.get("PLAYERS", default).replace(",", " ").split()
    if unknown := set(names) - set(PLAYERS):
        raise SystemExit(f"PLAYERS has {sorted(unknown)}; choose from {list(PLAYERS)}.")
    return names


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def best_setting(folder, player, name, grid, n_seeds):
    """Choose on seeds from 100 up, which no table reports."""
    cases = [(name, 100 + k, setting) for setting in grid for k in range(n_seeds)]
    regrets = run_all(task_regret, folder, player, cases).reshape(len(grid), -1)
    return grid[regrets.mean(axis=1).argmin()]


def tune(folder):
    for name in TASKS:
        n_seeds = 40 if name in NOISIEST else 5
        has_features = make(name, 0, people(folder)).arm_features is not None
        grid = list(itertools.product(*LINEAR_GRID, [False, True][: 1 + has_features]))
        best = best_setting(folder, "linear", name, grid, n_seeds)
        print(f'"{name}": {best},', flush=True)


def mean_regret(folder, player, name):
    setting = LINEAR[name] if player == "linear" else None
    if player == "vowpal":
        setting = best_setting(folder, player, name, VOWPAL_GRID, 2)
    cases = [(name, seed, setting) for seed in range(40 if name in NOISIEST else 10)]
    return run_all(task_regret, folder, player, cases).mean()


def tasks(folder):
    """Regret as a share of random choice's."""
    players = chosen_players(f"blind,linear,{AUTO}")
    table = np.array(
        [[mean_regret(folder, p, name) for p in players] for name in TASKS]
    )
    rows = [
        [name, *map("{:.3f}".format, row)]
        for name, row in zip(TASKS, table, strict=True)
    ]
    regrets = dict(zip(players, table.T, strict=True))
    if "linear" in regrets:
        means = [geometric_mean(regrets[p] / regrets["linear"]) for p in players]
        rows += [["Over linear, geometric mean", *map("{:.2f}".format, means)]]
    print_table(["Task", *players], rows)
    if {AUTO, "linear"} <= set(players):
        ratios = regrets[AUTO] / regrets["linear"]
        report(
            "Over tuned linear, geometric mean", geometric_mean(ratios), at_most=0.76
        )
        report(
            f"  at worst, on {[*TASKS][ratios.argmax()]}", ratios.max(), at_most=1.25
        )
    if {AUTO, "blind"} <= set(players):
        ratios = regrets[AUTO] / regrets["blind"]
        report(
            f"Over blind Thompson at worst, on {[*TASKS][ratios.argmax()]}",
            ratios.max(),
            at_most=1,
        )


def labelled(folder):
    """Mistakes in 5,000 rounds, or all rows. The forest plays if PLAYERS has it."""
    players = ["NTKUCB", *({"forest"} & set(chosen_players(""))), AUTO]
    n_seeds = int(os.environ.get("SEEDS", "3"))
    names = SETS if folder else list(OPENML)
    if not folder:
        print("hpc is left out: it needs --data.")
    for noisy, target in ((False, 0.92), (True, 0.92)):
        cases = [(name, seed, noisy) for name in names for seed in range(n_seeds)]
        runs = np.array([run_all(set_mistakes, folder, p, cases) for p in players])
        counts, seconds = runs.reshape(len(players), len(names), -1, 2).mean(axis=2).T
        ratios, slower = counts[:, -1] / counts[:, 0], seconds[:, -1] / seconds[:, 0]
        rows = [
            [name, *map("{:.0f}".format, row), f"{ratio:.2f}", f"{times:.2f}"]
            for name, row, ratio, times in zip(
                names, counts, ratios, slower, strict=True
            )
        ]
        title = "Set, noisy clicks" if noisy else "Set"
        print_table([title, *players, "Over NTKUCB", "CPU time over NTKUCB's"], rows)
        report(
            "Mistakes over NTKUCB's, geometric mean",
            geometric_mean(ratios),
            at_most=target,
        )
        report(f"  at worst, on {names[ratios.argmax()]}", ratios.max(), at_most=1.5)
        report("CPU time over NTKUCB's, likewise", geometric_mean(slower), at_most=3)


def faults(folder):
    jobs = [
        delayed(fault_regret)(f, seed) for f in (None, *FAULTS) for seed in range(3)
    ]
    clean, *spoiled = in_parallel(jobs).reshape(-1, 3).mean(axis=1)
    report("Regret on clean data, over random choice's", clean)
    for (fault, (_, limit)), regret in zip(FAULTS.items(), spoiled, strict=True):
        report(f"  with {fault}, over clean", regret / clean, at_most=limit)

    predictions = []
    for rng in map(np.random.default_rng, range(3)):
        X, clicks = rng.normal(size=(4000, 20)), 1.0 * (rng.random(2000) < 0.03)
        predictions += [sknbandit.AutoPolicy().fit(X[:2000], clicks).predict(X)]
    report(
        "Pure noise with 3% clicks: least prediction",
        np.min(predictions),
        at_least=0.015,
    )
    report("  greatest", np.max(predictions), at_most=0.06)


def resident_memory(n_batches, batch=10_000):
    """Yield the megabytes after each batch of clicks on five arms."""
    import psutil

    rng = np.random.default_rng(0)
    bandit = sknbandit.ArmBandit(sknbandit.AutoPolicy(), arms=range(5), random_state=0)
    for _ in range(n_batches):
        X = rng.normal(size=(batch, 10))
        arms = bandit.select(X)
        clicks = rng.random(batch) < np.where(X[np.arange(batch), arms] > 0, 0.06, 0.02)
        bandit.partial_fit(X, sknbandit.make_log(arms, 1.0 * clicks))
        yield psutil.Process().memory_info().rss / 1e6


@threadpool_limits.wrap(limits=1)
def cost(folder):
    memory = list(resident_memory(100))  # first, so that no other run's heap hides it
    report("Resident MB at 100,000 rounds", memory[9])
    report("  at a million, over that", memory[-1] / memory[9], at_most=1.2)
    task = make("campaign", 0, people(folder))
    ntk, auto = (timed(player, task, 0)[1] for player in ("NTKUCB", AUTO))
    report("A campaign, seconds of CPU", auto)
    report(f"  over NTKUCB's {ntk:.1f}", auto / ntk, at_most=0.25)


if __name__ == "__main__":
    main(__doc__, cost, faults, tasks, labelled, on_request=[tune])
