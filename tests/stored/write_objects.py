"""Write the objects of `stored_objects`. Run it once, with the release that they name.

The folders of older releases are never written again: they stand for what users have.
"""

import pickle
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from stored_objects import estimators, others  # noqa: E402

import sknbandit  # noqa: E402

if __name__ == "__main__":
    folder, saved = HERE / f"objects-{sknbandit.__version__}", estimators()
    folder.mkdir()
    for name, value in saved.items():
        sknbandit.save(value, folder / f"{name}.skops")
    for name, value in (saved | others()).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    # Pickle stores a function, or a class itself, by the module that defines it.
    with open(folder / "definitions.txt", "w") as file:
        for home in (
            sknbandit,
            sknbandit.environments,
            sknbandit.rules,
            sknbandit.theory,
        ):
            for name in home.__all__:
                if callable(member := getattr(home, name)):
                    print(member.__module__, name, file=file)
