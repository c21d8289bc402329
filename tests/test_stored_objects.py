"""What a release stored besides fitted policies opens whole, wherever it now lives."""

import dataclasses
import enum
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer
from stored_objects import (
    BELIEF,
    LOG,
    NUMBERS,
    TABLE,
    TRUSTED,
    X,
    Y,
    estimators,
    others,
)

import sknbandit as sb

FOLDERS = sorted((Path(__file__).parent / "stored").glob("objects-*"))
IS_NUMPY_1 = np.__version__.startswith("1.")  # the files were written with NumPy 2
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore::sknbandit.BanditWarning",
)


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def unpickled(folder):
    return lambda name: pickle.loads((folder / f"{name}.pickle").read_bytes())


@pytest.fixture(params=["pickle", "skops"])
def opened(request, folder, unpickled):
    if request.param == "pickle":
        return unpickled
    trusted = [*TRUSTED, *["numpy.ma.MaskedArray"] * IS_NUMPY_1]  # its name in NumPy 2
    return lambda name: sb.load(folder / f"{name}.skops", trusted=trusted)


@pytest.fixture(scope="module")
def fresh():
    return estimators() | others()


def test_unfitted_estimators_keep_their_parameters(opened):
    for estimator in opened("unfitted")[:-1]:
        assert estimator.get_params() == type(estimator)().get_params()
    assert opened("unfitted")[-1].fit(X, Y).predict(X).shape == Y.shape
    weights = opened("class-weight").estimator.class_weight
    assert list(weights.items()) == [(True, 9), (False, 1)]


def test_kernels_rules_and_limits_work(opened, fresh):
    for old, new in zip(opened("kernels"), fresh["kernels"], strict=True):
        assert_allclose(old(X), new(X))
    for old, new in zip(opened("rules"), fresh["rules"], strict=True):
        assert_allclose(old.probabilities(BELIEF), new.probabilities(BELIEF))
    assert opened("limits") == fresh["limits"]


@pytest.mark.parametrize("name", ["schedules", "holders"])
def test_estimators_that_hold_our_objects_predict(opened, fresh, unpickled, name):
    if IS_NUMPY_1 and name == "holders" and opened is unpickled:
        pytest.skip("NumPy 1 cannot unpickle a RandomState of NumPy 2.")
    for old, new in zip(opened(name), fresh[name], strict=True):
        assert_allclose(old.predict(X), new.predict(X), atol=1e-6)
    assert [policy.beta for policy in opened("schedules")] == TRUSTED


def test_searches_score(opened):
    online, logged = opened("searches")
    assert np.isfinite([online.score(X, Y), logged.score(X + 1, LOG)]).all()
    assert clone(online).fit(X, Y).best_score_ == pytest.approx(online.best_score_)


def test_models_of_tables_predict_and_learn(opened, fresh):
    regressor, classifier = opened("table-regressor"), opened("table-classifier")
    assert regressor.score(NUMBERS, Y) > 0.9
    assert classifier.score(NUMBERS, Y > 0) > 0.9
    bandit = opened("table-bandit")
    mean, std = bandit.predict_rewards(TABLE, return_std=True)
    assert (abs(mean - fresh["table-bandit"].predict_rewards(TABLE)) < std).all()
    later = bandit.partial_fit(TABLE, LOG).predict_rewards(TABLE, return_std=True)
    assert later[1].mean() < std.mean()


def test_environments_draw_the_same_rounds(fresh, unpickled):
    for old, new in zip(unpickled("environments"), fresh["environments"], strict=True):
        assert_equal(*(vars(env.sample(5, random_state=0)) for env in (old, new)))


def test_results_have_all_their_fields(fresh, unpickled):
    for old, new in zip(unpickled("results"), fresh["results"], strict=True):
        assert type(old) is type(new)
        is_tuple = isinstance(new, tuple)
        names = new._fields if is_tuple else [f.name for f in dataclasses.fields(new)]
        for name in names:
            assert np.shape(getattr(old, name)) == np.shape(getattr(new, name))
        assert repr(old)
    assert unpickled("comparison").to_frame().equals(fresh["comparison"].to_frame())
    assert type(unpickled("warning")) is sb.BanditWarning


def test_a_report_prints(unpickled):
    report = unpickled("report")
    assert "120 rounds" in str(report)
    assert "<svg" in report.to_html()


def test_logs_keep_their_labels(unpickled):
    plain, labelled, recorded = unpickled("logs")
    assert_array_equal(plain, LOG)
    assert len(recorded) == 120
    sb.ArmBandit(sb.LinUCB()).fit(NUMBERS.set_index(TABLE.index), labelled)
    with pytest.raises(ValueError, match="index"):
        sb.ArmBandit(sb.LinUCB()).fit(NUMBERS.set_index(TABLE.index[::-1]), labelled)


def test_displays_plot(unpickled):
    for display in unpickled("displays"):
        assert display.plot(Figure().subplots()).ax_.has_data()


def test_a_moved_module_is_found_before_the_package_is_imported():
    code = (
        "import pickle;"
        "kind = pickle.loads(b'csknbandit.policies._kernel\\nNTKUCB\\n.');"
        f"report = pickle.load(open({str(FOLDERS[0] / 'report.pickle')!r}, 'rb'));"
        "import sknbandit; assert kind is sknbandit.NTKUCB and str(report)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_public_functions_and_classes_are_found_where_the_release_had_them(folder):
    for line in (folder / "definitions.txt").read_text().splitlines():
        module, name = line.split()
        assert pickle.loads(f"c{module}\n{name}\n.".encode()).__name__ == name


def test_class_weights_by_boolean_survive(tmp_path):
    policy = sb.Policy(LogisticRegression(class_weight={True: 20, False: 1}))
    sb.save(policy, tmp_path / "policy.skops")
    twin = sb.load(tmp_path / "policy.skops")
    assert twin.estimator.class_weight == {True: 20, False: 1}
    assert_allclose(twin.fit(X, Y > 1).predict(X), policy.fit(X, Y > 1).predict(X))


@pytest.mark.parametrize(
    "keys",
    [
        [False, True],
        [np.False_, np.True_],
        ["false", "", "true"],
        [False, 2, "a", 0.1, np.inf, np.float32(0.3), np.int8(7), np.str_("b")],
    ],
)
def test_dict_keys_load_as_they_were(keys, tmp_path):
    nested = {"a": [{key: place for place, key in enumerate(keys)}]}
    sb.save(FunctionTransformer(kw_args=nested), tmp_path / "file")
    loaded = sb.load(tmp_path / "file").kw_args
    assert loaded == nested
    assert list(map(type, loaded["a"][0])) == list(map(type, keys))


class Level(enum.IntEnum):
    LOW = 1


@pytest.mark.parametrize(
    "keys",
    [
        [1, "1"],
        [False, "false"],
        [False, ""],
        [None],
        [(1, 2)],
        [Level.LOW],
        [np.datetime64(2030, "ns")],
        [np.timedelta64(5, "ns")],
        [pd.Timestamp("2030-01-01")],
    ],
    ids=str,
)
def test_dict_keys_that_would_change_are_refused(keys, tmp_path):
    transformer = FunctionTransformer(kw_args={"a": [dict.fromkeys(keys, 0)]})
    with pytest.raises(TypeError, match=r"cannot be stored.* key"):
        sb.save(transformer, tmp_path / "file")
    assert not (tmp_path / "file").exists()
