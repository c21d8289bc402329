"""AutoPolicy's regret with a group of its constants switched off, over that with all.

Every variant plays the same problems, at seeds from 200 up. SEEDS, in the environment,
is their number, and OFF lists the groups to try, with commas.
"""

import contextlib
import os
from unittest import mock

import changing
import numpy as np
import real
from common import main
from deployed import geometric_mean, print_table
from joblib import delayed
from task_runs import in_parallel, set_mistakes, task_regret
from tasks import TASKS

from sknbandit.models.auto import _history, _model, _prior, _refit

FIXED = 1e-3  # a hyperprior with this std keeps its hyperparameter at the median
ONE_RELEVANCE = np.array([[FIXED], [FIXED], [FIXED], [1.3], [FIXED]])
GROUPS = {
    "nothing": [],
    "shape of the NTK": [
        (_prior.STDS, {"sizes": FIXED, "roughness": FIXED}),
        (vars(_refit), {"BLUR": 1.0}),
    ],
    "rare clicks": [(vars(_prior), {"CAUTION": 0.0, "ALIKE": 0.0})],
    "jumps": [(vars(_prior), {"JUMP_WEIGHTS": 1e-9})],
    "relevance by part": [(_prior.STDS, {"relevance": ONE_RELEVANCE})],
    "bounds": [
        (vars(_prior), {"NEWCOMER": 1.0}),
        (vars(_model), {"UNIFORM_STD": np.inf}),
        (vars(_refit), {"LEAST_NOISE": 1e-6}),
    ],
    "early refits": [(vars(_history), {"EARLY": 0.6, "LATE": 0.6})],
}
SUITES = {
    "tasks": list(TASKS),
    "real": real.SETS,
    "labelled": ["magic", "churn", "pendigits", "phoneme"],
    "changing": ["swap", "arrival", "jackpot", "late"],
}


def regret(folder, group, suite, name, seed):
    with contextlib.ExitStack() as stack:
        for constants, values in GROUPS[group]:
            stack.enter_context(mock.patch.dict(constants, values))
        if suite == "tasks":
            return task_regret(folder, "AutoPolicy", name, seed, None)
        if suite == "real":
            return real.regret(folder, "AutoPolicy", name, seed)
        if suite == "labelled":
            return set_mistakes(folder, "AutoPolicy", name, seed, False)[0]
        return getattr(changing, name)(seed)


def mean_regrets(folder, group, suite):
    """Return the mean regret on each problem. The noisier suites get more seeds."""
    n_seeds = int(os.environ.get("SEEDS", "1"))
    seeds = 200 + np.arange(n_seeds * (3 if suite in ("tasks", "changing") else 1))
    jobs = [
        delayed(regret)(folder, group, suite, name, int(seed))
        for name in SUITES[suite]
        for seed in seeds
    ]
    return in_parallel(jobs).reshape(-1, len(seeds)).mean(axis=1)


def groups(folder):
    usual = {suite: mean_regrets(folder, "nothing", suite) for suite in SUITES}
    names = os.environ.get("OFF", ",".join([*GROUPS][1:])).split(",")
    rows = []
    for group in names:
        ratios = [mean_regrets(folder, group, suite) / usual[suite] for suite in SUITES]
        rows.append([group, *(f"{geometric_mean(part):.3f}" for part in ratios)])
    print_table(["Switched off", *SUITES], rows)


if __name__ == "__main__":
    main(__doc__, groups)
