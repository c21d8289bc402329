"""The keys, the times and the row labels of a log."""

import copy
import datetime
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

from sknbandit import ArmBandit, LinUCB, make_log, make_pipeline

NOON = [datetime.datetime(2024, month, 1, 12) for month in (1, 7)]
PARIS = [
    t.replace(tzinfo=datetime.UTC).astimezone(ZoneInfo("Europe/Paris")) for t in NOON
]


@pytest.mark.parametrize("times", [NOON, PARIS], ids=["naive", "zoned"])
@pytest.mark.parametrize(
    "column", [list, np.array, pd.Series, pd.Index, pl.Series, pa.array]
)
def test_datetimes_of_any_library_are_kept_in_utc(times, column):
    log = make_log(["a", "b"], [0, 1], times=column(times))
    assert log["time"].tolist() == NOON


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("time", [NOON[0], None], "missing value, first in row 1"),
        ("time", pd.Series([PARIS[0], pd.NaT]), "missing value, first in row 1"),
        ("time", [1.0, np.nan], "NaN"),
        ("time", [NOON[0], PARIS[1]], "some have none"),
        ("time", ["2024-01-01", "2024-01-02"], "Parse text"),
        ("time", [1, 2, 3], "3 entries for 2"),
        ("key", [1.5, 2], "integers or strings"),
        ("key", ["u", None], "missing"),
        ("key", [1], "1 entries for 2"),
    ],
)
def test_bad_keys_and_times_are_named(column, values, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make_log(["a", "b"], [0, 1], **{f"{column}s": values})
    with pytest.raises((TypeError, ValueError), match=cause):
        ArmBandit().fit(None, {"action": [0, 1], "reward": [0, 1], column: values})


def test_keys_and_times_are_joined_and_split_with_the_rest():
    first = make_log([0, 1], [0, 1], keys=[7, 8], times=[0, 1])
    second = make_log([0, 1], [2, 3], keys=["7", "long name"], times=[2.0, 3.0])
    log = np.concatenate([first, second])
    assert log["key"].tolist() == ["7", "8", "7", "long name"]
    for part in train_test_split(log, random_state=0):
        assert_array_equal(part["time"], part["reward"])
        assert_array_equal(part["key"], log["key"][part["reward"].astype(int)])


def test_a_pipeline_hands_on_the_keys_and_times_of_the_slots_that_were_seen():
    class Spy(LinUCB):
        def partial_fit(self, X, y, sample_weight=None):
            seen.append((y.slots.tolist(), y.keys.tolist(), y.times.tolist()))
            return self

    seen = []
    log = make_log([[0, 1], [2, 0]], [[0, 1], [1, np.nan]], keys=[7, 8], times=PARIS)
    make_pipeline(Spy()).partial_fit(np.ones((2, 3, 1)), log)
    january, july = (t.timestamp() for t in PARIS)
    assert seen == [([0, 1, 0], ["7", "7", "8"], [january, january, july])]


@pytest.mark.parametrize("wrap", [lambda bandit: bandit, make_pipeline])
def test_a_log_in_another_order_than_x_is_refused(wrap):
    X = pd.DataFrame({"x": [0.0, 1.0] * 20})
    sent = X.assign(arm="a", reward=X["x"]).iloc[::-1]
    bandit = wrap(ArmBandit(LinUCB()))
    with pytest.raises(ValueError, match="position"):
        bandit.fit(X, make_log(sent["arm"], sent["reward"]))
    bandit.fit(X.loc[sent.index], make_log(sent["arm"], sent["reward"]))
    assert bandit.predict_rewards(X[:2])[:, 0] == pytest.approx([0, 1], abs=0.1)


def test_a_log_of_pandas_objects_keeps_their_index():
    rewards = pd.Series(np.arange(8.0), index=np.arange(8) * 10)
    log = make_log([0, 1] * 4, rewards)
    parts = [log, log[2:5], log[[3, 1]], log[log["reward"] > 4], log[["reward"]]]
    parts += [log.copy(), copy.copy(log), copy.deepcopy(log[::-1]), log[...]]
    parts += [pickle.loads(pickle.dumps(log)), *train_test_split(log, random_state=0)]
    for part in parts:
        assert_array_equal(part.row_labels, 10 * part["reward"])
        assert type(part["reward"]) is np.ndarray
    assert getattr(np.concatenate([log, log]), "row_labels", None) is None
    assert type(make_log([0, 1], [0, 1])) is np.ndarray
    assert pd.DataFrame(log)["reward"].tolist() == rewards.tolist()
