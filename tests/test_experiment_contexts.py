"""Contexts come back from the record as they went in."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sknbandit import ArmBandit, Experiment, make_pipeline

TABLE = pd.DataFrame(
    {
        "float": [0.1, np.nan, -1e-300],
        "single": np.float32([0.1, 2, 3]),
        "big": [2**60 + 1, 0, -1],
        "nullable": pd.array([1, None, 3], "Int16"),
        "flag": [True, False, True],
        "text": ["é", None, "7"],
        "shop": pd.Categorical([7, None, 3], [9, 7, 3]),
        "size": pd.Categorical(["S", "L", "S"], ["S", "M", "L"], ordered=True),
        "day": pd.to_datetime(["2030-01-01 10:00:00.5", None, "1960-05-01 00:00:00.0"]),
        "zoned": pd.date_range("2030-03-30", periods=3, tz="Europe/Paris"),
        "span": pd.to_timedelta([1.5, None, 1e6], "s"),
        "money": [decimal.Decimal("0.10"), None, decimal.Decimal(3)],
        "birthday": [datetime.date(2000, 2, 29), None, datetime.date(1900, 1, 1)],
    }
)


def ones(X):
    return np.ones((X.shape[0] if hasattr(X, "shape") else len(X), 1))


def returned(*requests, url="sqlite://", step=None):
    """Pass requests through an experiment whose bandit takes anything."""
    step = step or FunctionTransformer(ones)
    test = Experiment("test", make_pipeline(step, ArmBandit(arms=["a"])), url=url)
    for X in requests:
        test.decide(X, now=0)
    assert test.learn(now=1e6) == len(test.log(now=1e6)[1])
    return test.log(now=1e6)[0]


def test_pandas(url):
    found = returned(TABLE[:2], TABLE[2:], url=url)
    pd.testing.assert_frame_equal(found, TABLE, check_freq=False, check_exact=True)


def test_polars_and_arrow():
    table = TABLE.drop(columns=["shop", "money", "size"]).astype({"text": "category"})
    frame = pl.from_pandas(table).with_columns(size=pl.lit("S", pl.Enum(["L", "S"])))
    found = returned(frame[:1], frame[1:])
    assert (found.schema, found.rows()) == (frame.schema, frame.rows())
    arrow = pa.table(TABLE.drop(columns=["money", "size", "text"]))
    found = returned(arrow)
    assert found.to_pylist() == arrow.to_pylist()
    assert pa.types.is_dictionary(found["shop"].type)


def test_later_requests_bring_categories_gaps_and_dicts():
    first = pd.DataFrame({"shop": pd.Categorical([7]), 0: [1], "note": None})
    second = pd.DataFrame({"shop": pd.Categorical([8]), 0: [2.5], "note": ["hi"]})
    found = returned(first, second, [{"shop": 9, "note": "ho"}])
    assert found["shop"].cat.categories.tolist() == [7, 8, 9]
    assert_array_equal(found[0], [1, 2.5, np.nan])
    assert found["note"].fillna("gap").tolist() == ["gap", "hi", "ho"]


@pytest.mark.parametrize(
    "X",
    [
        np.float32([[0.1, np.nan]]),
        np.array([[2**60 + 1, 2]]),
        np.array([[True, False]]),
        np.array([["a", 1.5], [None, 2]], dtype=object),
        np.arange(8.0).reshape(2, 2, 2),
    ],
    ids=lambda X: f"{X.dtype}{X.shape}",
)
def test_arrays(X):
    found = returned(X)
    assert found.dtype == X.dtype
    assert_array_equal(found, X)


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_a_later_value_of_another_type_can_be_learned(table):
    first = table({"zip": ["8001"], "price": [decimal.Decimal("1.5")]})
    found = pa.table(returned(first, {"zip": 8001, "price": 0.25}))
    assert found["zip"].to_pylist() == ["8001"] * 2
    assert [*map(float, found["price"].to_pylist())] == [1.5, 0.25]


def test_a_gap_in_text_reaches_an_encoder_that_was_fitted_elsewhere():
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["c"]))
    step = encoder.fit(pd.DataFrame({"c": ["a", "b"]}))
    assert returned({"c": None}, step=step) == [{"c": None}]


def test_other_forms():
    assert returned(None, np.empty((2, 0))) is None
    assert_array_equal(returned([[1, 2]], [[0.5, 2]]), [[1, 2], [0.5, 2]])
    assert_array_equal(returned(sparse.eye(2).tocsr()), np.eye(2))
    texts = ["red wine", "white wine"]
    assert returned(texts, step=CountVectorizer().fit(texts)).tolist() == texts
    with pytest.raises(TypeError, match="Period cannot be stored"):
        returned(pd.DataFrame({"month": pd.period_range("2030", periods=2, freq="M")}))


@pytest.mark.slow
@given(
    st.dictionaries(
        st.text(),
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)
        | st.text() | st.binary() | st.dates() | st.datetimes() | st.uuids(),
        min_size=1,
    )
)  # fmt: skip
def test_any_dict(row):
    assert returned([row]) == [row]
