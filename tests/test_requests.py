"""Requests as dicts, and contexts with no columns."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skrub
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sknbandit import (
    ArmBandit,
    BanditClassifier,
    LinUCB,
    load,
    make_log,
    make_pipeline,
    online_scorer,
    save,
)
from sknbandit.plotting import CandidatesDisplay

RNG = np.random.default_rng(0)
COLUMNS = {
    "age": RNG.uniform(-2, 2, 80).tolist(),
    "visits": RNG.integers(5, size=80).tolist(),
    "plan": RNG.choice(["basic", "plus"], 80).tolist(),
}
NUMBERS = {name: COLUMNS[name] for name in ("age", "visits")}
ACTIONS = RNG.choice(["mail", "sms"], 80)
LOG = make_log(ACTIONS, (ACTIONS == "sms") * np.array(COLUMNS["age"]), [0.5] * 80)


def by_name():
    return make_column_transformer(
        (StandardScaler(), ["age", "visits"]), (OneHotEncoder(), ["plan"])
    )


def backwards(columns):
    names = list(columns)[::-1]
    return [{name: columns[name][t] for name in names} for t in range(80)]


@pytest.mark.parametrize(
    ("model", "columns", "library"),
    [
        (ArmBandit(LinUCB()), NUMBERS, pd),
        (ArmBandit(LinUCB()), NUMBERS, pl),
        (make_pipeline(StandardScaler(), ArmBandit(LinUCB())), NUMBERS, pl),
        (make_pipeline(by_name(), ArmBandit(LinUCB())), COLUMNS, pd),
        (ArmBandit(make_pipeline(by_name(), LinUCB())), COLUMNS, pd),
        (make_pipeline(skrub.TableVectorizer(), ArmBandit(LinUCB())), COLUMNS, pd),
        (make_pipeline(skrub.TableVectorizer(), ArmBandit(LinUCB())), COLUMNS, pl),
    ],
)
def test_dicts_are_read_by_name(model, columns, library):
    frame, dicts = library.DataFrame(columns), backwards(columns)
    expected = model.fit(frame, LOG).predict_rewards(frame)
    assert_allclose(model.predict_rewards(dicts), expected)
    assert_allclose(model.predict_rewards(dicts[3]), expected[3:4])
    assert_allclose(model.predict_rewards(columns), expected)
    assert_allclose(model.select_proba(dicts), model.select_proba(frame))
    assert_array_equal(model.predict(dicts), model.predict(frame))
    assert model.select(dicts[0]).shape == (1,)
    assert model.score(dicts, LOG) == pytest.approx(model.score(frame, LOG))
    scorer = online_scorer(n_repeats=1)
    assert scorer(model, dicts, LOG) == pytest.approx(scorer(model, frame, LOG))
    after = model.partial_fit(dicts, LOG).predict_rewards(frame)
    twice = model.fit(frame, LOG).partial_fit(frame, LOG).predict_rewards(frame)
    assert_allclose(after, twice)


def test_policies_and_classifiers_learn_from_dicts():
    frame, dicts, y = pd.DataFrame(NUMBERS), backwards(NUMBERS), LOG["reward"]
    policy = LinUCB().fit(dicts, y)
    assert_allclose(policy.predict(dicts), LinUCB().fit(frame, y).predict(frame))
    assert policy.select(dicts) == policy.select(frame[["visits", "age"]])
    is_old = frame["age"] > 0
    for X in (frame, dicts):
        classifier = BanditClassifier(LinUCB(), random_state=0).fit(X, is_old)
        assert np.mean(classifier.predict(dicts) == is_old) > 0.9


@pytest.mark.parametrize("X", [np.empty((80, 0)), pd.DataFrame(index=range(80))])
def test_a_table_with_no_columns_is_no_context(X):
    bandit, plain = ArmBandit().fit(X, LOG), ArmBandit().fit(None, LOG)
    assert_allclose(bandit.predict_rewards(None), plain.predict_rewards(None))
    assert_allclose(plain.select_proba(X), plain.select_proba(None, n_rounds=80))


def test_a_bare_bandit_names_the_wrong_field():
    model, dicts = ArmBandit(LinUCB()).fit(NUMBERS, LOG), backwards(NUMBERS)
    with pytest.raises(ValueError, match="has the field 'Age'"):
        model.select(dicts[0] | {"Age": 1})
    with pytest.raises(ValueError, match="Row 1 of X lacks the field 'age'"):
        model.select([dicts[0], {"visits": 1}])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda step: make_pipeline(step, ArmBandit(LinUCB())),
        lambda step: ArmBandit(make_pipeline(step, LinUCB())),
    ],
)
def test_a_pipelines_steps_judge_the_fields(wrap, library):
    frame, dicts = library.DataFrame(COLUMNS | {"id": range(80)}), backwards(COLUMNS)
    model = wrap(by_name()).fit(frame, LOG)
    rows = [dicts[0], dicts[1] | {"id": 1, "note": "new"}]
    assert_allclose(model.predict_rewards(rows), model.predict_rewards(frame[:2]))
    with pytest.raises(ValueError, match=r"missing.*age"):
        model.select([dicts[0], {"visits": 1, "plan": "plus"}])
    model = wrap(StandardScaler()).fit(library.DataFrame(NUMBERS), LOG)
    with pytest.raises(ValueError, match="unseen at fit time:\n- plan"):
        model.select(dicts[0])
    with pytest.raises(ValueError, match="now missing:\n- age"):
        model.select({"visits": 1})


PLANS = ["basic", "plus", None, "plus"] * 20


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"c": PLANS}),
        pd.DataFrame({"c": PLANS}, dtype=object),
        pd.DataFrame({"c": [plan or np.nan for plan in PLANS]}, dtype=object),
        pd.DataFrame({"c": PLANS}, dtype="category"),
        pl.DataFrame({"c": PLANS}),
        pl.DataFrame({"c": PLANS}, schema={"c": pl.Categorical}),
    ],
)
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_gap_in_a_dict_is_the_frames(frame, gap, tmp_path):
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinUCB())
    save(model.fit(frame, [0, 1, 5, 1] * 20), tmp_path / "file")
    model, expected = load(tmp_path / "file"), model.predict(frame)
    assert_allclose(model.predict({"c": gap}), expected[2:3])
    assert_allclose(model.predict([{"c": "plus"}, {"c": gap}]), expected[1:3])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": range(9)}),
        pd.DataFrame({"x": range(9)}, dtype="int8[pyarrow]"),
        pd.DataFrame({"x": [True, False] * 4 + [True]}),
        pl.DataFrame({"x": range(9)}),
        pl.DataFrame({"x": np.arange(9.0)}),
    ],
)
def test_no_number_is_rounded_to_the_fitted_type(frame):
    model = make_pipeline(StandardScaler(), LinUCB()).fit(frame, np.arange(9.0))
    for values in ([1, 1.9], [300], [np.float64(2), np.int64(3)]):
        expected = model.predict(pd.DataFrame({"x": values}, dtype=float))
        assert_allclose(model.predict([{"x": x} for x in values]), expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_dicts_get_the_fitted_types(library):
    day, seen = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC), []
    frame = pd.DataFrame({"day": [day, None], "n": pd.array([1, None], "Int16")})
    frame["size"] = pd.Categorical(["S", None], ["S", "M"], ordered=True)
    frame = frame if library is pd else pl.from_pandas(frame)
    step = FunctionTransformer(lambda X: seen.append(X) or np.ones((len(X), 1)))
    model = make_pipeline(step, LinUCB()).fit(frame, [0, 1])
    for t, row in enumerate([(day, 1, "S"), (None, None, None)]):
        model.predict(dict(zip(frame.columns, row, strict=True)))
        assert list(seen[-1].dtypes) == list(frame.dtypes)
        if library is pl:
            assert seen[-1].rows() == [row]
        else:
            assert seen[-1].equals(frame[t : t + 1].set_axis([0]))


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_names_that_an_old_release_kept_as_strings(steps):
    frame = pd.DataFrame(RNG.random((9, 3)), columns=[10, 5, 7])
    model = make_pipeline(*steps, LinUCB()) if steps else LinUCB()
    expected = model.fit(frame, frame[5]).predict(frame)
    state = model.__getstate__()
    del state["_schema"]
    state["_column_names"] = ["10", "5", "7"]  # as release 0.2 stored them
    old = object.__new__(type(model))
    old.__setstate__(state if steps else state | {"_format": 2})
    assert_allclose(old.predict(frame[[7, 10, 5]].to_dict("records")), expected)


def test_a_display_takes_the_dict_of_a_request():
    frame, ax = pd.DataFrame(COLUMNS), Figure().subplots()
    model = make_pipeline(by_name(), ArmBandit(LinUCB())).fit(frame, LOG)
    display = CandidatesDisplay.from_estimator(model, backwards(COLUMNS)[0], ax=ax)
    assert_allclose(display.mean, model.predict_rewards(frame)[0])
