"""AutoPolicy on real rewards, beside a forest and a tuned linear peer.

--data is a folder with a folder `real` in it; doc/benchmarks.md lists its files. With
PYTHONPATH set to another checkout, `--only alone headline_tests` plays that one.
"""

import itertools

import numpy as np
import pandas as pd
from common import main
from deployed import geometric_mean, print_table
from joblib import delayed
from scipy import special
from sklearn.ensemble import ExtraTreesRegressor
from task_players import PLAYERS, ours
from task_runs import in_parallel
from tasks import headlines, observed

import sknbandit

SETS = "bnsl", "qbf2011", "maxsat12", "graphs2015", "yeast", "jester", "warfarin"
LINEAR_GRID = list(itertools.product((0.3, 1), (1, 10, 100, 1000), [False]))


def regret(folder, player, name, seed, setting=None):
    with np.load(folder / "real" / f"{name}.npz") as data:
        X, rewards = data["X"], data["R"]
    if player != "AutoPolicy":  # the others get normal scores, and gaps at the median
        ranks = pd.DataFrame(X).rank()
        X = special.ndtri((ranks / (ranks.count() + 1)).fillna(0.5).to_numpy())
    task = observed(X, rewards, seed)
    if player == "forest":
        trees = ExtraTreesRegressor(20, min_samples_leaf=3, max_features=0.3)
        return task.regret(ours(sknbandit.Policy(trees), task, seed))
    return task.regret(PLAYERS[player](task, seed, *([setting] if setting else [])))


def mean_regret(folder, player, name):
    setting = None
    if player == "linear":  # chosen on a seed that is not reported
        jobs = [delayed(regret)(folder, player, name, 100, s) for s in LINEAR_GRID]
        setting = LINEAR_GRID[in_parallel(jobs).argmin()]
    jobs = [delayed(regret)(folder, player, name, k, setting) for k in range(5)]
    return in_parallel(jobs).mean()


def tables(folder, players=("linear", "forest", "AutoPolicy")):
    found = np.array([[mean_regret(folder, p, s) for p in players] for s in SETS])
    rows = zip(
        [*SETS, "Geometric mean"], [*found, map(geometric_mean, found.T)], strict=True
    )
    print_table(["Set", *players], [[s, *map("{:.3f}".format, row)] for s, row in rows])


def alone(folder):
    tables(folder, ["AutoPolicy"])


def _headline_regret(player, test, seed):
    task = headlines(test["clicks"].to_numpy(), test["impressions"].to_numpy(), seed)
    return task.regret(PLAYERS[player](task, seed))


def headline_tests(folder):
    """Every tenth test, with five seeds each."""
    tests = [*pd.read_csv(folder / "real" / "upworthy.csv.gz").groupby("test")][:590:10]
    for player in ("blind", "AutoPolicy"):
        jobs = [
            delayed(_headline_regret)(player, test, 5 * number + k)
            for number, (_, test) in enumerate(tests)
            for k in range(5)
        ]
        found = in_parallel(jobs)
        print(f"{player}: {found.mean():.3f} ± {found.std() / len(found) ** 0.5:.3f}")


if __name__ == "__main__":
    main(__doc__, tables, headline_tests, on_request=[alone])
