"""Write the files of the current format. Run it once, when the format is released.

The files of older formats are never written again: they stand for what users have.
"""

import json
import pickle
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from stored_models import carry_on, models  # noqa: E402

from sknbandit import save  # noqa: E402
from sknbandit.persistence._state import FORMAT  # noqa: E402

if __name__ == "__main__":
    folder, expected = HERE / f"format{FORMAT}", {}
    folder.mkdir()
    for name, model in models().items():
        save(model, folder / f"{name}.skops")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = carry_on(model)
    (folder / "expected.json").write_text(json.dumps(expected))
