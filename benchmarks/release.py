"""This checkout against a released commit: the same choices, and no more time.

Each side runs in processes of its own, on one thread, and they take turns.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from common import main, report

HERE = Path(__file__).resolve().parent
COMMIT = os.environ.get("COMMIT", "6fe142f")


def both(workload, folder, repeats=1, here=True):
    """Return the results of a function in workloads.py, there and here."""
    archive = subprocess.check_output(
        ["git", "archive", COMMIT, "sknbandit"], cwd=HERE.parent
    )
    command = [sys.executable, HERE / "workloads.py", workload, str(folder or "")]
    alone = os.environ | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as released:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(released, filter="data")
        runs = [
            subprocess.check_output(command, env=alone | {"PYTHONPATH": str(root)})
            for _ in range(repeats)
            for root in (released, HERE.parent)[: 1 + here]
        ]
    runs = [json.loads(run) for run in runs]
    return (runs[::2], runs[1::2]) if here else (runs, [])


def choices(folder):
    (there,), (here,) = both("choices", folder)
    for name, new in here.items():
        differ = sum(a != b for a, b in zip(there[name], new, strict=True))
        report(f"{name}: choices of {len(new):,} that differ", differ, at_most=0)


def speed(folder):
    there, here = both("seconds", folder, repeats=4)
    for name in here[0]:
        old, new = (min(run[name] for run in side) for side in (there, here))
        report(f"{name}: {new:.3g} s; over {COMMIT}", new / old, at_most=1.05)


if __name__ == "__main__":
    main(__doc__, choices, speed)
