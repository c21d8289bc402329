import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sknbandit

# Nearly parallel rows, whose kernel comes from the compiled `_next_layer`.
CODE = "from sknbandit import NTK; print(NTK(normalize=False)([[1]], [[1.0001]])[0, 0])"


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A copy of the package with its cache, and the kernel's value."""
    folder = tmp_path_factory.mktemp("package")
    shutil.copytree(Path(sknbandit.__file__).parent, folder / "sknbandit")
    return folder, value_in(folder)


def value_in(folder):
    env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", CODE]
    return float(subprocess.check_output(command, cwd=folder, env=env))


@pytest.mark.slow
def test_a_second_process_compiles_nothing(compiled):
    folder, expected = compiled
    written = {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb[ic]")}
    assert any("dense" in path.name for path in written)
    assert value_in(folder) == expected
    assert {p: p.stat().st_mtime_ns for p in folder.rglob("*.nb[ic]")} == written


@pytest.mark.slow
def test_a_change_to_the_recursion_is_compiled(compiled):
    folder, before = compiled
    source = folder / "sknbandit" / "kernels" / "_fused.py"
    original = source.read_text()
    source.write_text(original.replace("t = 1.0 - gap +", "t = 11.0 - gap +"))
    try:
        assert value_in(folder) > before + 10
    finally:
        source.write_text(original)
