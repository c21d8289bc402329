"""Whatever an experiment accepts can be learned and read back."""

import datetime
import decimal
import enum
import uuid
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sknbandit import NTKUCB, ArmBandit, Experiment, LinUCB

Colour = enum.Enum("Colour", "RED")
ODD = [
    *(None, np.nan, pd.NA, pd.NaT, True, 0, -1, 2**63, 2**70, -(10**400), 1.5, -0.0),
    *(1e39, 1e49, 1e308, 5e-324, np.inf, 2e8, np.float32(0.1), np.uint64(2**64 - 1)),
    *(1j, decimal.Decimal("1.5"), decimal.Decimal("NaN"), decimal.Decimal("1e400")),
    *("", "a", "31", "1e999", "nan", "\ud800", "\0", "😀 =1", "2030-01-01", "x" * 9999),
    *(b"\xff", uuid.UUID(int=1), Colour.RED, object(), [], [1, "a"], (1,), {1}, {}),
    *({"__sknbandit__": 1}, [{"__sknbandit__": ["date", "x"]}], {1: 2}, np.ones(2)),
    *(
        datetime.date.min,
        datetime.datetime.max,
        datetime.time(1),
        datetime.timedelta.max,
    ),
    datetime.datetime(2030, 1, 1, tzinfo=datetime.UTC),
    datetime.datetime.min.replace(tzinfo=ZoneInfo("Asia/Tokyo")),
    datetime.datetime.min.replace(
        tzinfo=datetime.timezone(datetime.timedelta(hours=5))
    ),
    *(np.datetime64("2030-01-01T00:00:00.000000001"), np.datetime64("99999", "Y")),
    *(np.timedelta64(1, "M"), pd.Timedelta(1), pd.Interval(0, 1), pd.Period("2030")),
]
DAY = datetime.datetime(2030, 1, 1)
FIRST = {
    "float32": pd.DataFrame({"c": np.float32([0.5])}),
    "pandas integer": pd.DataFrame({"c": [1]}),
    "pandas text": pd.DataFrame({"c": ["u"]}),
    "pandas category": pd.DataFrame({"c": pd.Categorical([7])}),
    "pandas time": pd.DataFrame({"c": [pd.Timestamp(DAY, tz="Europe/Paris")]}),
    "polars integer": pl.DataFrame({"c": [1]}),
    "polars text": pl.DataFrame({"c": ["u"]}),
    "polars time": pl.DataFrame({"c": [DAY]}),
    "polars gap": pl.DataFrame({"c": [None]}),
    "arrow flag": pa.table({"c": [True]}),
    "arrow category": pa.table({"c": pa.array(["u"]).dictionary_encode()}),
    "dict number": {"c": 1.0},
    "dict text": {"c": "u"},
    "dict gap": {"c": None},
    "array": np.array([[1]], np.int8),
}


def experiment(policy=None):
    bandit = ArmBandit(policy, arms=["a", "b"], random_state=0)
    return Experiment("test", bandit, url="sqlite://", window=1)


def is_accepted(test, call, *args, **options):
    before = len(test.export()), test.status(now=0).last_reward
    try:
        call(*args, **options)
    except (ValueError, TypeError):
        assert (len(test.export()), test.status(now=0).last_reward) == before
        return False
    return True


def try_contexts(test, first, values, learns_between):
    count = len(test.decide(first, now=0).id)
    for t, value in enumerate(values, 1):
        if learns_between:
            test.learn(now=t)
        row = np.empty((1, 1), object)
        row[0, 0] = value
        X = row if isinstance(first, np.ndarray) else [{"c": value}]
        count += is_accepted(test, test.decide, X, now=t)
    test.learn(now=999)
    status = test.status(now=999)
    assert (status.closed, status.unlearned, status.failed) == (count, 0, [])
    assert len(test.log(now=999)[0]) == len(test.export()) == count
    assert np.isfinite(test.decide(first).propensity)
    return count - 1


@pytest.mark.parametrize(
    ("first", "value", "policy", "accepted"),
    [
        ("dict number", 1e308, None, False),
        ("float32", 1e39, None, True),
        ("polars integer", 2**70, None, True),
        ("pandas text", "\ud800", None, False),
        ("dict text", {"__sknbandit__": 1}, None, False),
        ("array", 2e8, NTKUCB(), False),
    ],
    ids=ascii,
)
def test_values_that_could_stop_the_learner(first, value, policy, accepted):
    assert try_contexts(experiment(policy), FIRST[first], [value], False) == accepted


@pytest.mark.slow
@pytest.mark.parametrize("first", FIRST)
def test_every_odd_value_after_every_first_request(first):
    assert try_contexts(experiment(), FIRST[first], ODD, False) > 3


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.sampled_from(sorted(FIRST)),
    st.lists(
        st.sampled_from(ODD) | st.floats() | st.integers() | st.text(), max_size=3
    ),
    st.booleans(),
)
def test_any_odd_values(first, values, learns_between):
    try_contexts(experiment(), FIRST[first], values, learns_between)


@pytest.mark.parametrize("argument", ["rewards", "event_ids", "now", "keys"])
def test_odd_rewards_events_times_and_keys(argument):
    test, count = experiment(LinUCB() if argument == "keys" else None), 0
    for value in [*ODD, 1e150, -1e150, 1e149]:
        if argument == "keys":
            count += is_accepted(test, test.decide, None, keys=[value], now=0)
        else:
            options = {"rewards": 1, "now": 0} | {argument: value}
            is_accepted(test, test.reward, test.decide(None, now=0).id, **options)
            count += 1
    assert test.learn(now=1) == len(test.log(now=1)[1]) == count
    assert np.isfinite(test.bandit.predict_rewards(None)).all()
    assert test.report(now=1).arms["rounds"].sum() == count
