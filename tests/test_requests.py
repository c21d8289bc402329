"""Requests as dicts, and contexts with no columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skrub
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sknbandit import (
    ArmBandit,
    BanditClassifier,
    LinUCB,
    make_log,
    make_pipeline,
    online_scorer,
)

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
    with pytest.raises(ValueError, match="has the field 'Age'"):
        model.select(dicts[0] | {"Age": 1})
    with pytest.raises(ValueError, match="Row 1 of X lacks the field 'age'"):
        model.select([dicts[0], {k: v for k, v in dicts[1].items() if k != "age"}])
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
