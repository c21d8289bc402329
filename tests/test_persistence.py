import copy
import datetime
import enum
import functools
import io
import json
import os
import pickle
import re
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.special
import sklearn
import skops.io
from helpers import SLOW_POLICIES, slow
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from stored_models import LOG, TRUSTED, X, Y, carry_on, models
from torch import nn

from sknbandit import (
    NNUCB,
    NTK,
    NTKUCB,
    ArmBandit,
    KernelUCB,
    load,
    make_log,
    make_pipeline,
    online_scorer,
    save,
)
from sknbandit.persistence import _state

STORED = Path(__file__).parent / "stored"
MODELS = models()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skops"


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not (module.startswith("sknbandit") and "._" in module), (module, name)
        return super().find_class(module, name)


@pytest.mark.parametrize(
    "name", [slow(name) if name in SLOW_POLICIES else name for name in MODELS]
)
def test_a_reloaded_model_goes_on_exactly(name, path):
    model = MODELS[name]
    save(model, path)
    joblib.dump(model, path.with_suffix(".joblib"))
    twins = [
        load(path, trusted=TRUSTED, resume=True),
        joblib.load(path.with_suffix(".joblib"), mmap_mode="r"),
        PublicOnly(io.BytesIO(pickle.dumps(model))).load(),
    ]
    with zipfile.ZipFile(path) as archive:
        assert not re.search(
            r'"sknbandit[\w.]*\._', archive.read("schema.json").decode()
        )
    expected = carry_on(model)
    for twin in twins:
        assert carry_on(twin) == expected


@pytest.mark.parametrize(
    "file",
    [
        slow(p) if p.stem in SLOW_POLICIES else p
        for p in sorted(STORED.glob("format*/*"))
        if p.suffix != ".json"
    ],
    ids=lambda p: f"{p.parent.name}/{p.name}",
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_files_of_every_format_open_and_play_on(file):
    if file.suffix == ".skops":
        model = load(file, trusted=TRUSTED, resume=True)
    else:
        model = pickle.loads(file.read_bytes())
    expected = json.loads((file.parent / "expected.json").read_text())[file.stem]
    choices, numbers = carry_on(model)
    if "AutoPolicy" in file.stem and file.parent.name < "format3":
        # It is fitted again as it opens, and so agrees only within its std.
        (mean, std), (old_mean, old_std) = (
            np.reshape(found, (2, 2, -1))[0] for found in (numbers, expected[1])
        )
        assert np.mean(abs(mean - old_mean) / old_std) < 1
        assert_allclose(np.log(std / old_std), 0, atol=np.log(3))
        assert not np.allclose(*np.reshape(numbers, (2, -1)))  # it learns on
        return
    assert choices == expected[0]
    # Training in float32 is rounded differently by each processor.
    tolerance = 1e-3 if hasattr(model, "solver") else 1e-7
    is_transformer = not choices
    half = len(numbers) if is_transformer else len(numbers) // 2
    assert_allclose(numbers[:half], expected[1][:half], atol=tolerance)
    # Later learning may be corrected, so it only has to be close.
    assert_allclose(numbers[half:], expected[1][half:], atol=0.05)


def test_every_model_has_files_of_the_last_released_format():
    last = max(STORED.glob("format[0-9]"))
    assert int(last.name[-1]) >= _state.FORMAT - 1
    for suffix in ("skops", "pickle"):
        assert {file.stem for file in last.glob(f"*.{suffix}")} == MODELS.keys()


def test_a_newer_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(_state, "FORMAT", 99)
    newer = pickle.dumps(NTKUCB())
    monkeypatch.undo()
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        pickle.loads(newer)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sknbandit.json", '{"format": 99}')
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        load(path)


def test_a_large_factor_is_left_out_and_rebuilt(path, rng):
    rows = rng.standard_normal((900, 3))
    policy = NTKUCB(budget=500, epsilon=0.3, random_state=0).fit(rows, rows[:, 0] ** 2)
    save(policy, path)
    hashes = len(pickle.dumps(policy.__getstate__()["_seen"]))
    size = path.stat().st_size - hashes
    assert size < 1.2 * 8 * 500**2 / 2  # the inducing rows' precision
    twin = load(path, resume=True)
    assert twin.information_gain_ == pytest.approx(policy.information_gain_)
    (choices, numbers), expected = carry_on(twin), carry_on(policy)
    assert choices == expected[0]
    assert_allclose(numbers, expected[1], rtol=1e-8)


def test_damaged_and_foreign_files_are_named(path):
    save(NTKUCB().fit(X, Y), path)
    whole = path.read_bytes()
    middle = len(whole) // 2
    for data, cause in [
        (whole[:middle], "truncated"),
        (b"", "truncated"),
        (whole[:middle] + b"\x01" * 99 + whole[middle + 99 :], "damaged"),
        (pickle.dumps(NTKUCB()), "not written by"),
        (skops.io.dumps([1]), "not written by"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=cause):
            load(path)


def schedule(t, n_arms):
    return 1 / t


@pytest.mark.parametrize("function", [schedule, np.load, joblib.load])
def test_functions_must_be_trusted_by_name(path, function):
    save(make_pipeline(FunctionTransformer(function), NTKUCB()), path)
    with pytest.raises(TypeError, match=rf"trusted=.*{function.__name__}"):
        load(path)
    assert load(path, trusted=[function])[0].func is function


def test_what_could_not_be_loaded_is_not_saved(path):
    save(NTKUCB(beta=3), path)
    with pytest.raises(TypeError, match="top level"):
        save(NTKUCB(beta=lambda t, n_arms: 1), path)
    assert load(path).beta == 3
    assert os.listdir(path.parent) == [path.name]


def test_a_users_network_and_a_search(path):
    network = nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 1)
    )
    policy = NNUCB(network=network, random_state=0).partial_fit(X[:9], Y[:9])
    save(policy, path)
    with pytest.raises(TypeError, match="Sequential"):
        load(path)
    twin = load(path, trusted=[nn.Sequential, *map(type, network)], resume=True)
    assert carry_on(twin) == carry_on(copy.deepcopy(policy))

    search = GridSearchCV(NTKUCB(), {"beta": [1]}, scoring=online_scorer()).fit(X, Y)
    save(search, path)
    for twin in (load(path), PublicOnly(io.BytesIO(pickle.dumps(search))).load()):
        assert twin.score(X, Y) == search.score(X, Y)


KILLER = """
import os, signal, sys, time
import numpy as np
from sknbandit import LinUCB, load, save

path, rng = sys.argv[1], np.random.default_rng(0)
policy = LinUCB().fit(rng.random((5, 700)), rng.random(5))
save(policy, path)
folder = os.path.dirname(path)
for _ in range(50):
    before = os.listdir(folder), os.stat(path)
    if not (child := os.fork()):
        while True:
            save(policy, path)
    while (os.listdir(folder), os.stat(path)) == before:  # until it starts to write
        pass
    time.sleep(rng.exponential(0.001))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert load(path).information_gain_ == policy.information_gain_
print(len(os.listdir(folder)) - 1, "interrupted")
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_killed_while_saving_leaves_a_file_that_loads(path):
    command = [sys.executable, "-W", "ignore", "-c", KILLER, path]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert int(re.match(r"\d+", output)[0]) > 0


def test_labels_from_pandas(path):
    table, actions = (
        pd.DataFrame(X, columns=list("uvw")),
        pd.Series(LOG["action"], dtype="str"),
    )
    columns = make_column_transformer((StandardScaler(), table.columns))
    pipe = make_pipeline(columns, ArmBandit(arms=actions.unique())).fit(table, LOG)
    save(pipe, path)
    with pytest.raises(TypeError, match="as lists"):
        save(ArmBandit(arms=actions[:2]), path)
    twin = load(path).partial_fit(table, LOG)
    assert_allclose(
        twin.predict_rewards(table), pipe.partial_fit(table, LOG).predict_rewards(table)
    )


class Channel(enum.Enum):
    EMAIL, SMS = 1, 2


class Unbuildable:
    def __new__(cls, value):
        return super().__new__(cls)

    def __getnewargs__(self):
        return (0,)


@pytest.mark.parametrize(
    ("arms", "trusted"),
    [
        (range(2), []),
        ([frozenset("a"), frozenset("ab")], []),
        ([datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 2, 3)], []),
        ([datetime.timedelta(1), datetime.timedelta(7)], []),
        (list(Channel), [Channel]),
        (pd.date_range("2026-01-01", periods=2), []),
        (np.array(["2026-01-01", "2026-01-02"], "datetime64[ns]"), []),
    ],
)
def test_arms_of_any_kind_come_back(path, arms, trusted):
    log = make_log([arms[0], arms[1]], [0, 1])
    save(ArmBandit(arms=arms).fit(X[[0, 0]], log), path)
    bandit = load(path, trusted=trusted).partial_fit(X[[0, 0]], log)
    assert list(bandit.predict(X[:1])) == [arms[1]]


def test_what_could_not_be_loaded_does_not_replace_a_file(path):
    save(NTKUCB(beta=3), path)
    with pytest.raises(TypeError, match=r"Unbuildable.*cannot be stored"):
        save(ArmBandit(arms=[Unbuildable(0)]), path)
    assert load(path).beta == 3


def test_a_parameter_that_a_kernel_gained_since_is_no_change():
    policy = KernelUCB(NTK()).fit(X, Y)
    state = policy.__getstate__()
    del state["_fitted_with"]["kernel"]["bias"]
    policy.__setstate__(state)
    policy.partial_fit(X, Y)
    with pytest.raises(ValueError, match="kernel changed"):
        policy.set_params(kernel__depth=3).partial_fit(X, Y)


def test_parameters_that_a_reload_rebuilds_are_no_change(path):
    rounding = FunctionTransformer(functools.partial(np.round, decimals=2))
    pipe = make_pipeline(SimpleImputer(), rounding, NTKUCB()).fit(X, Y)
    twin = pickle.loads(pickle.dumps(pipe)).partial_fit(X, Y)
    assert_allclose(twin.predict(X), pipe.partial_fit(X, Y).predict(X))


# skops trusts the first two by itself. The last has no public name.
@pytest.mark.parametrize(
    "ufunc", [np.log1p, scipy.special.expit, scipy.special._ufuncs._lambertw]
)
def test_a_ufunc_can_be_trusted(path, ufunc):
    save(make_pipeline(FunctionTransformer(ufunc), NTKUCB()), path)
    assert load(path, trusted=[ufunc])[0].func is ufunc


def test_a_flipped_bit_in_a_header_is_damage_or_changes_nothing(path):
    save(np.arange(3), path)
    whole = path.read_bytes()
    headers = set(range(len(whole)))
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            start = member.header_offset + 30 + len(member.filename)
            headers -= set(range(start, start + member.compress_size))
    outcomes = set()
    for position in headers:
        for bit in range(8):
            data = bytearray(whole)
            data[position] ^= 1 << bit
            path.write_bytes(data)
            try:
                outcomes.add(str(load(path)))  # a date, say, which nothing reads
            except ValueError as error:
                outcomes.add(str(error).removeprefix(f"{path} "))
    assert outcomes == {"[0 1 2]", "is truncated or damaged. Restore it from a copy."}


@pytest.mark.skipif(os.name != "posix", reason="needs folders that can be opened")
def test_the_folder_is_synced_after_the_rename(path, monkeypatch):
    synced = []

    def fsync(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    save(NTKUCB(), path)
    assert synced == [(False, False), (True, True)]


@pytest.mark.parametrize("with_pandas", [True, False])
def test_requests_for_metadata_come_back(path, with_pandas, monkeypatch):
    weights = np.linspace(0.1, 2, len(Y))
    with sklearn.config_context(enable_metadata_routing=True):
        policy = NTKUCB().set_fit_request(sample_weight="w")
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        scorer = make_scorer(r2_score).set_score_request(sample_weight="w")
        search = GridSearchCV(policy, {"beta": [1]}, scoring=scorer, cv=2)
        pipe = make_pipeline(scaler, clone(policy))
        for model in (pipe.fit(X, Y, w=weights), search.fit(X, Y, w=weights), policy):
            with monkeypatch.context() as patch:
                if not with_pandas:
                    patch.delitem(sys.modules, "pandas")
                save(model, path)
            twin = load(path, trusted=[r2_score])
            assert str(twin.get_metadata_routing()) == str(model.get_metadata_routing())
            given = {"sample_weight" if model is policy else "w": weights}
            assert_allclose(
                clone(twin).fit(X, Y, **given).predict(X),
                clone(model).fit(X, Y, **given).predict(X),
            )


def test_a_cycle_is_named(path):
    policy = NTKUCB()
    policy.itself = policy
    with pytest.raises(TypeError, match="refers back to itself"):
        save(policy, path)
