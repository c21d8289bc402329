import runpy
from pathlib import Path

import pandas as pd
from numpy.testing import assert_array_equal


def test_openmls_categories_are_encoded_as_in_the_files(monkeypatch):
    X = pd.DataFrame(
        {
            "work": pd.Categorical(["state", None, "own"], ["state", "own", "unused"]),
            "age": [30, 40, 50],
            "flag": pd.Categorical(["0", "1", "0"]),
        }
    )
    y = pd.Series(["low", "high", "low"], dtype="category")
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda *_, **__: (X, y))
    common = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "common.py")
    table, labels = common["load_raw"]("adult", None)
    assert_array_equal(table, [[30, 0, 0, 0, 1], [40, 1, 1, 0, 0], [50, 0, 0, 1, 0]])
    assert_array_equal(labels, [1, 0, 1])


def test_the_studies_that_call_the_reports_internals_still_run(monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[1] / "benchmarks")
    studies = runpy.run_path(str(folder / "answers.py"))
    assert studies["outcome"]("a silent arm", 0, 5)[:3] == (False, True, True)
    assert not any(studies["false_alarms"]("10% clicks", 0))
    assert studies["accusations"]("even", 0) == (False, True)
