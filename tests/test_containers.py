"""One log, in every container, gives one model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sknbandit import NTKUCB, ArmBandit, LinUCB, make_log, off_policy_scorer

TABLES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
}
COLUMNS = {"lists": list, "tuples": tuple, "numpy": np.array, "series": pd.Series}
COLUMNS |= {"polars": pl.Series, "Arrow": pa.array}
NUMBERS = [st.booleans(), st.integers(-9, 9), st.floats(-9, 9, width=16)]
ARMS = [["a", "b", "c"], [7, -1, 3], [0.5, 2.25, 1.0]]


@st.composite
def logs(draw):
    n, arms = draw(st.integers(2, 12)), draw(st.sampled_from(ARMS))

    def column(values):
        return draw(st.lists(values, min_size=n, max_size=n))

    X = {name: column(draw(st.sampled_from(NUMBERS))) for name in "xyz"}
    log = {
        "action": column(st.sampled_from(arms)),
        "reward": column(draw(st.sampled_from(NUMBERS))),
        "propensity": column(st.sampled_from([0.25, 0.5, 1.0])),
    }
    return X, log


def results(X, log):
    bandit = ArmBandit(NTKUCB(epsilon=0.3), random_state=0).fit(X, log)
    bandit.partial_fit(X, log)
    numbers = [
        *bandit.predict_rewards(X, True),
        off_policy_scorer("ips")(bandit, X, log),
    ]
    return bandit.select(X), np.hstack([np.ravel(part) for part in numbers])


@pytest.mark.slow
@given(logs())
def test_every_container_gives_one_model(drawn):
    X, log = drawn
    rows = list(zip(*X.values(), strict=True))
    actions, numbers = results(np.array(rows, dtype=float), make_log(*log.values()))
    forms = {f"{name} tables": (to(X), to(log)) for name, to in TABLES.items()}
    forms["categories"] = rows, pd.DataFrame(log).astype("category")
    for name, to in COLUMNS.items():
        forms[name] = rows, make_log(*map(to, log.values()))
    for name, form in forms.items():
        other_actions, other_numbers = results(*form)
        assert_array_equal(other_actions, actions, err_msg=name)
        assert_allclose(other_numbers, numbers, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("policy", [NTKUCB, LinUCB])
@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"shop": pd.Categorical([10, 20])}),
        pl.DataFrame({"shop": pl.Series(["10", "20"], dtype=pl.Enum(["10", "20"]))}),
        pa.table({"shop": pa.array([10, 20]).dictionary_encode()}),
    ],
)
def test_categories_are_not_read_as_numbers(policy, X):
    fitted = policy().fit(pd.DataFrame({"shop": [10, 20]}), [0, 1])
    for call in (lambda X: policy().fit(X, [0, 1]), fitted.predict, policy().select):
        with pytest.raises(ValueError, match=r"'shop'.*OneHotEncoder.*cast it"):
            call(X)
