"""What a file holds, whose it is, and when it is replaced."""

import datetime
import functools
import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skrub
import torch
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array
from stored_models import TRUSTED, X, Y
from torch import nn

from sknbandit import (
    NNUCB,
    ArmBandit,
    GradientFeatures,
    LinUCB,
    Policy,
    load,
    make_log,
    make_pipeline,
    save,
)

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def path(tmp_path):
    save(LinUCB(beta=3), tmp_path / "model.skops")
    return tmp_path / "model.skops"


def fitted_on_times(zone):
    table = pd.DataFrame({"t": pd.date_range("2026-01-01", periods=80, tz=zone)})
    steps = skrub.TableVectorizer(), StandardScaler()
    return make_pipeline(*steps, LinUCB()).fit(table, Y), table


PARIS = pytest.param(
    tz.gettz("Europe/Paris"),
    marks=pytest.mark.skipif(pd.__version__ < "3", reason="it may not read this zone"),
)


@pytest.mark.parametrize("zone", [PARIS, tz.tzutc(), tz.tzoffset("x", 60)])
def test_a_zone_without_a_name_leaves_the_old_file(path, zone):
    with pytest.raises(ValueError, match=r"time zone.*tz_convert"):
        save(fitted_on_times(zone)[0], path)
    assert load(path).beta == 3


@pytest.mark.parametrize(
    "zone", ["Europe/Paris", "UTC", datetime.timezone(datetime.timedelta(hours=2))]
)
def test_other_zones_come_back(path, zone):
    pipe, table = fitted_on_times(zone)
    save(pipe, path)
    assert_array_equal(load(path, trusted=[skrub]).predict(table), pipe.predict(table))


def test_a_model_of_trusted_classes_that_would_not_open_leaves_the_old_file(path):
    with pytest.raises(TypeError, match="loading it fails"):
        save(LinUCB(beta={"__sknbandit__": "no such record"}), path)
    assert load(path).beta == 3


@pytest.mark.skipif(os.name != "posix" or os.getuid(), reason="needs root")
def test_the_owner_the_group_and_the_mode_are_kept(path):
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    save(LinUCB(), path)
    found = path.stat()
    assert (found.st_uid, found.st_gid) == (1234, 5678)
    assert stat.S_IMODE(found.st_mode) == 0o640


@pytest.mark.skipif(os.name != "posix", reason="needs owners")
def test_a_user_who_may_not_give_files_away_still_saves(path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    save(LinUCB(beta=4), path)
    assert load(path).beta == 4


def test_text_categories_keep_their_numbers(path):
    table = pd.DataFrame({"plan": ["plus"] * 40 + ["basic", "__sknbandit__"] * 40})
    y = (table["plan"] == "basic").to_numpy(float)
    policy = Policy(HistGradientBoostingRegressor(max_iter=30), random_state=0)
    save(policy.partial_fit(table[:40], y[:40]).partial_fit(table[40:], y[40:]), path)
    twin = load(path, trusted=[functools.partial, check_array])  # the trees' encoder
    assert_array_equal(twin.predict(table), policy.predict(table))
    assert_allclose(twin.predict(table), y, atol=0.1)


def n_found(rows, data):
    return sum(value.tobytes() in data for value in rows.ravel())


@pytest.mark.parametrize("options", [{}, {"decay": 0.999}, {"normalize_y": False}])
def test_a_linear_model_stores_no_context(path, rng, options):
    rows, y = rng.standard_normal((1000, 4)), rng.standard_normal(1000)
    policy, log = LinUCB(**options), make_log(np.arange(1000) % 3, y)
    for model in (ArmBandit(policy).fit(rows, log), policy.fit(rows, y)):
        save(model, path)
        assert n_found(rows, path.read_bytes() + pickle.dumps(model)) == 0


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_an_old_linear_model_loses_its_contexts(path, folder):
    old = STORED / folder / "LinUCB.skops"
    assert n_found(X[1:40], old.read_bytes()) > 100
    save(load(old), path)
    assert n_found(X[1:40], path.read_bytes()) == 0


def test_an_old_linear_model_without_normalize_y_goes_on_estimating(rng):
    rows = rng.standard_normal((400, 3))
    y = 5 + 3 * rows[:, 0] + 0.3 * rng.standard_normal(400)
    state = LinUCB(normalize_y=False).fit(rows[:300], y[:300]).__getstate__()
    del state["_model"]["squares"]
    state["_model"]["__sknbandit__"] = "gaussian process"
    (policy := LinUCB()).__setstate__(state | {"_format": 2})
    assert policy.partial_fit(rows[300:], y[300:]).sigma_ == pytest.approx(0.3, rel=0.2)


def test_a_module_from_format_1_is_still_told_from_another():
    policy = load(STORED / "format1" / "NNUCB-module.skops", trusted=TRUSTED)
    policy.partial_fit(X[:1], Y[:1]).network = nn.Linear(3, 1)
    with pytest.raises(ValueError, match="network changed"):
        policy.partial_fit(X[:1], Y[:1])


def test_so_is_one_in_a_pipelines_transformer():
    features = GradientFeatures(network=nn.Linear(3, 1))
    pipe = make_pipeline(features, LinUCB()).fit(X[:5], Y[:5])
    pipe._fitted_with["A transformer"][0]["network"] = [["Linear"], [[1, 3], [1]]]
    pipe = pickle.loads(pickle.dumps(pipe)).partial_fit(X[:1], Y[:1])
    pipe[0].network = nn.Linear(3, 1, bias=False)
    with pytest.raises(ValueError, match="transformer changed"):
        pipe.partial_fit(X[:1], Y[:1])


def test_attributes_that_format_3_dropped_are_left_out():
    state = ArmBandit().__getstate__() | {"_format": 2, "_learned": [], "_copies": {}}
    (bandit := ArmBandit()).__setstate__(state)
    assert not vars(bandit).keys() & {"_learned", "_copies"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_module_keeps_its_precision(path, dtype):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).to(dtype)
    policy = NNUCB(network=network, random_state=0).partial_fit(X[:5], Y[:5])
    save(policy, path)
    twin = load(path, trusted=TRUSTED)
    for ours, theirs in zip(
        network.parameters(), twin.network.parameters(), strict=True
    ):
        assert theirs.dtype == dtype
        assert torch.equal(ours, theirs)
    assert_allclose(*(p.partial_fit(X[5:9], Y[5:9]).predict(X) for p in (policy, twin)))
