import gc
import os

import pytest

os.environ["MPLBACKEND"] = "agg"
# Tests run in several processes, whose idle threads would spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Training magnifies rounding, and stored networks must go on to their stored numbers.
# This makes MKL, which multiplies for torch, round alike on every x86 processor.
os.environ["MKL_CBWR"] = "COMPATIBLE"
# glibc would hand each large array back to the system, and fetch it again page by page.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**30))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**30))


def pytest_collection_modifyitems(items):
    # This doctest needs an extra, so tests/test_neural_tangents.py runs it.
    items[:] = [i for i in items if not i.name.endswith(".NeuralTangentsKernel")]


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through all that has been imported


@pytest.fixture(autouse=True)
def _close_figures():
    import matplotlib.pyplot as plt

    yield
    plt.close("all")
