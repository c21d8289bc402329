"""AutoPolicy's regret with one of its devices switched off, over that with all.

Every variant plays the same shortened problems, at seeds from 200 up, and only those
that the device can affect. SEEDS, in the environment, is the number of seeds, and OFF
lists the devices to try, with commas.
"""

import contextlib
import functools
import os
from dataclasses import replace
from unittest import mock

import changing
import numpy as np
import real
from common import main, rounds
from deployed import geometric_mean, print_table
from joblib import delayed
from task_players import auto
from task_runs import in_parallel, people
from tasks import TASKS, Task, make, observed

from sknbandit.models.auto import _history, _prior, _process, _refit

LABELLED = ["magic", "churn", "pendigits", "phoneme", "spambase", "hpc", "shuttle"]
CHANGING = ["swap", "arrival", "jackpot", "late"]
SUITES = {"tasks": TASKS, "real": real.SETS, "labelled": LABELLED, "changing": CHANGING}
RARE = ["campaign", "flat", "revenue", "catalogue"]
AMOUNTS = ["linear", "needle", *real.SETS]
SHORT = ["linear", "needle", "segments", *real.SETS, *LABELLED]
SHAPE = "radius", "roughness"
FIXED = 1e-3  # a hyperprior with this std keeps its hyperparameter at the median
#: The constants that switch each device off, and the problems that it is tried on.
DEVICES = {
    "relevance": (_prior, {"STDS": {"relevance": FIXED}}, SHORT),
    "shape": (_prior, {"STDS": dict.fromkeys(SHAPE, FIXED)}, SHORT),
    "least roughness": (_refit, {"LEAST_ROUGHNESS": -15.0}, LABELLED),
    "blur": (_refit, {"BLUR": 1.0}, AMOUNTS),
    "rare clicks": (_prior, {"CAUTION": 0.0, "RARE_POWER": 0.0}, RARE),
    "jumps": (_prior, {"JUMP_WEIGHTS": 1e-9}, ["flat", *CHANGING]),
    "new arms": (_prior, {"NEWCOMER": 1.0}, CHANGING),
    "surprises": (_process, {"SURPRISE": np.inf}, CHANGING),
    "refits": (_history, {"EARLY": 1.0, "LATE": 1.0}, SHORT + CHANGING),
}


def first(task, n_rounds):
    X = None if task.X is None else task.X[:n_rounds]
    means, rewards = task.means[:n_rounds], task.rewards[:n_rounds]
    return replace(task, X=X, means=means, rewards=rewards)


def problem(folder, name, seed):
    if name in TASKS:
        task = make(name, seed, people(folder))
        return first(task, len(task.means) // (2 if task.batch > 10 else 4))
    if name in LABELLED:
        X, y = rounds(name, folder, 1500, seed, scaled=False)
        right = 1.0 * (y[:, None] == np.arange(max(y) + 1))
        return Task(X, right, right, batch=10)
    with np.load(folder / "real" / f"{name}.npz") as data:
        return first(observed(data["X"], data["R"], seed), 1200)


def regret(folder, device, name, seed):
    with contextlib.ExitStack() as stack:
        if device:
            module, constants, _ = DEVICES[device]
            if "STDS" in constants:  # several modules share that dict
                stack.enter_context(mock.patch.dict(module.STDS, constants["STDS"]))
            else:
                stack.enter_context(mock.patch.multiple(module, **constants))
        if name in CHANGING:
            return np.mean([getattr(changing, name)(3 * seed + k) for k in range(3)])
        task = problem(folder, name, seed)
        return task.regret(auto(task, seed))


@functools.cache
def mean_regret(folder, device, name):
    seeds = range(200, 200 + int(os.environ.get("SEEDS", "2")))
    return in_parallel([delayed(regret)(folder, device, name, k) for k in seeds]).mean()


def devices(folder):
    rows = []
    for device in os.environ.get("OFF", ",".join(DEVICES)).split(","):
        ratios = {
            name: mean_regret(folder, device, name) / mean_regret(folder, None, name)
            for name in DEVICES[device][2]
        }
        parts = [[ratios[n] for n in s if n in ratios] for s in SUITES.values()]
        cells = [f"{geometric_mean(part):.2f}" if part else "" for part in parts]
        worst = max(ratios, key=ratios.get)
        rows.append([device, *cells, f"{ratios[worst]:.2f}, {worst}"])
    print_table(["Switched off", *SUITES, "At worst"], rows)


if __name__ == "__main__":
    main(__doc__, devices)
