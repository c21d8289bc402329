"""What sklearn takes, `Policy` takes: it gives the model that sklearn would."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import compose, ensemble, linear_model
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sknbandit import ArmBandit, Policy, load, make_log, save

RNG = np.random.default_rng(0)
WEIGHTS = RNG.exponential(size=60)
MEMBERS = [("weak", Ridge(30)), ("strong", Ridge())]


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (VotingRegressor(MEMBERS), "sample_weight"),
        (StackingRegressor(MEMBERS), "sample_weight"),
        (GridSearchCV(Ridge(), {"alpha": [1, 9]}), "sample_weight"),
        (TransformedTargetRegressor(Ridge()), "sample_weight"),
        (TransformedTargetRegressor(make_pipeline(Ridge())), "ridge__sample_weight"),
        (make_pipeline(make_pipeline(Ridge())), "pipeline__ridge__sample_weight"),
    ],
)
def test_weights_reach_a_meta_estimator(model, name, data):
    X, y = data
    expected = clone(model).fit(X, y, **{name: WEIGHTS}).predict(X)
    assert_allclose(Policy(model).fit(X, y, WEIGHTS).predict(X), expected)


def test_weights_are_routed(data):
    X, y = data
    with sklearn.config_context(enable_metadata_routing=True):
        unasked = Policy(make_pipeline(Ridge())).fit(X, y)
        with pytest.raises(ValueError, match="set_fit_request"):
            unasked.partial_fit(X[:1], y[:1], [2.0])
        unasked.partial_fit(X, y)
        steps = StandardScaler(), Ridge()
        model = make_pipeline(*(s.set_fit_request(sample_weight=True) for s in steps))
        expected = clone(model).fit(X, y, sample_weight=WEIGHTS).predict(X)
        assert_allclose(Policy(model).fit(X, y, WEIGHTS).predict(X), expected)


def test_a_stack_learns_from_its_first_rows_on(data):
    X, clicks = data[0], data[0][:, 0] > 0
    stacks = (
        StackingRegressor(MEMBERS),
        StackingClassifier([("a", LogisticRegression())], cv=2),
    )
    for policy in map(Policy, stacks):
        for start in range(0, 60, 20):
            policy.partial_fit(X[start : start + 20], clicks[start : start + 20])
        assert np.mean((policy.predict(X) > 0.5) == clicks) > 0.9
    assert_allclose(Policy(stacks[0]).fit(X[:2], [0, 1]).predict(X), 0.5)


def test_a_forest_under_pandas_output(data):
    X, y = data
    policy = Policy(
        make_pipeline(StandardScaler(), ExtraTreesRegressor(3)), random_state=0
    )
    expected = clone(policy).fit(X, y).predict(X)
    with sklearn.config_context(transform_output="pandas"):
        assert_allclose(policy.fit(X, y).predict(X), expected)


def shops(n=600):
    names = RNG.choice(["north", "south", "east", None], n)
    table = pd.DataFrame({"age": RNG.random(n), "shop": names})
    return table, table["age"] + 2.0 * (names == "south")


def test_boosting_gets_its_categories(tmp_path):
    table, y = shops()
    table = table.astype({"shop": "category"})
    model = HistGradientBoostingRegressor(max_iter=30)
    expected = clone(model).fit(table, y).predict(table)
    save(Policy(model).fit(table, y), tmp_path / "file")
    policy = load(tmp_path / "file", trusted=["functools.partial", sklearn])
    assert_allclose(policy.predict(table), expected)
    assert_allclose(policy.predict(table.to_dict("records")), expected)
    gap, new = policy.predict([{"age": 0.5, "shop": s} for s in (None, "west")])
    assert new == gap
    later = pd.DataFrame({"age": RNG.random(200), "shop": "west"})
    policy.partial_fit(later, np.full(200, -3.0))
    assert policy.predict(later).max() < -2.5 < policy.predict(table).min()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_pipeline_gets_its_columns_by_name(library):
    if library is pl and sklearn.__version__ < "1.7":
        pytest.skip("This sklearn's ColumnTransformer cannot pass polars through.")
    table, y = shops()
    table = library.DataFrame(table.fillna("none").to_dict("list"))
    encoder = make_column_transformer(
        (OneHotEncoder(), ["shop"]), remainder="passthrough"
    )
    bandit = ArmBandit(Policy(make_pipeline(encoder, Ridge(1e-6))))
    bandit.fit(table, make_log(np.arange(600) % 2, y.to_numpy()))
    assert_allclose(bandit.predict_rewards(table), np.c_[y, y], atol=1e-4)


def test_text_for_a_model_that_takes_none_is_an_error():
    table, y = shops(20)
    with pytest.raises(ValueError, match="could not convert string"):
        Policy(Ridge()).partial_fit(table.fillna("none"), y)


@pytest.mark.parametrize(("ids", "new"), [([10, 20], 30), ([False, True], True)])
def test_categories_keep_their_types(ids, new, tmp_path):
    def table(values):
        return pd.DataFrame({"id": pd.Categorical(values), "x": 0.5})

    X, y, later = table(ids * 20), [0.0, 1.0] * 20, table([new, ids[0]])
    encoder = OneHotEncoder(categories=[sorted({*ids, new}), [0.5]])
    forest = ExtraTreesRegressor(3, random_state=0)
    for model in (make_pipeline(encoder, Ridge()), Ridge(), forest):
        save(Policy(model).fit(X, y), tmp_path / "file")
        policy = load(tmp_path / "file", trusted=[sklearn])
        expected = clone(model).fit(X, y).predict(later)
        assert_allclose(policy.predict(later), expected)
        for spelt in (str, float):
            rows = [{"id": spelt(v), "x": 0.5} for v in (new, ids[0])]
            assert_allclose(policy.predict(rows), expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_an_unseen_text_reaches_the_estimator(library):
    lengths = FunctionTransformer(lambda X: [[len(word)] for word in X["word"]])
    policy = Policy(make_pipeline(lengths, Ridge(1e-9)))
    policy.fit(library.DataFrame({"word": ["a", "bb", "777"]}), [1, 2, 3])
    rows = [{"word": word} for word in ("zzzzz", "a", 777.0, "four")]
    assert_allclose(policy.predict(rows), [5, 1, 3, 4])


def test_boosting_learns_from_dicts_with_text():
    table, y = shops()
    model = HistGradientBoostingRegressor(max_iter=10)
    frame, dicts = table.astype({"shop": "category"}), table.to_dict("records")
    policy, expected = Policy(model).fit(dicts, y), model.fit(frame, y).predict(frame)
    assert_allclose(policy.predict(dicts), expected)
    assert_allclose(policy.predict(dicts[0] | {"age": table["age"][0]}), expected[0])


def test_a_gap_in_arrows_text_is_no_category():
    table, y = pa.table({"c": ["a", "b", None]}), [0, 1, 5]
    policy = Policy(make_pipeline(OneHotEncoder(), Ridge(1e-9))).fit(table, y)
    assert_allclose(policy.predict(table), y, atol=1e-4)


def log1p(y):
    if y.min() <= -1:
        raise ValueError("It is out of the valid range.")
    return np.log1p(y)


@pytest.mark.parametrize(
    ("estimator", "least", "bad"),
    [
        (linear_model.PoissonRegressor(), 0.0, -2.0),
        (linear_model.GammaRegressor(), 0.1, 0.0),
        (linear_model.TweedieRegressor(power=1.5), 0.0, -2.0),
        (ensemble.HistGradientBoostingRegressor("gamma", max_iter=2), 0.1, 0.0),
        (ensemble.RandomForestRegressor(2, criterion="poisson"), 0.0, -2.0),
        (compose.TransformedTargetRegressor(linear_model.GammaRegressor()), 0.1, 0.0),
        (
            compose.TransformedTargetRegressor(func=log1p, inverse_func=np.expm1),
            -0.5,
            -2,
        ),
    ],
)
def test_a_reward_that_a_later_refit_would_refuse_is_refused(
    estimator, least, bad, data
):
    X, y = data[0], np.abs(data[1])
    policy = Policy(estimator).fit(X, y).partial_fit(X[:1], [least])
    with pytest.raises(ValueError, match=r"each reward must be|valid range"):
        policy.partial_fit(X[:1], [bad])
    policy.partial_fit(X, y)
    assert (policy.predict(X) > 0).all()
