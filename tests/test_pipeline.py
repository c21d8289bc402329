import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import plain_loop, state_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler

from sknbandit import (
    NTKUCB,
    ArmBandit,
    BanditClassifier,
    CandidatesDisplay,
    compare,
    make_log,
    make_pipeline,
    online_scorer,
    simulate,
)
from sknbandit.environments import ClassificationEnv, FunctionEnv


def scaled(last=None):
    return make_pipeline(StandardScaler(), last or NTKUCB(random_state=0))


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_stacks_equal_transforming_by_hand(data, rng, output):
    X, y = data
    pipe, scaler = (
        scaled().set_output(transform=output).fit(X, y),
        StandardScaler().fit(X),
    )
    policy = NTKUCB(random_state=0).fit(scaler.transform(X), y)
    Z = rng.standard_normal((7, 5, 4))
    Zt = scaler.transform(Z.reshape(-1, 4)).reshape(Z.shape)
    options = {"available": [True, False, True, True, True]}
    assert_allclose(pipe.select_proba(Z, **options), policy.select_proba(Zt, **options))
    options |= {"top_k": 2, "return_proba": True}
    assert_array_equal(pipe.select(Z.tolist(), **options), policy.select(Zt, **options))
    assert pipe.select(Z[0]) == policy.select(Zt[0])
    assert_allclose(pipe.acquisition(Z[0]), policy.acquisition(Zt[0]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_long_frames_through_a_column_transformer(rng, frame, sparse_threshold):
    items = np.tile(list("abcd"), 25)
    table = frame(
        {"request": np.arange(100) // 4, "item": items, "age": rng.random(100)}
    )
    columns = make_column_transformer(
        (OneHotEncoder(), ["item"]),
        (StandardScaler(), ["age"]),
        sparse_threshold=sparse_threshold,
    )
    pipe = make_pipeline(columns, NTKUCB(beta=0)).fit_transformers(table)
    assert len(pipe.select(table, rounds=table["request"])) == 25
    pipe.partial_fit(table[:1], [0]).partial_fit(table, items == "c")
    assert_array_equal(
        pipe.select(table, rounds=table["request"]), np.arange(2, 100, 4)
    )


def test_select_never_fits(data):
    pipe = scaled()
    with pytest.raises(NotFittedError, match=r"'standardscaler'.*fit_transformers"):
        pipe.select(data[0])
    assert not hasattr(pipe[0], "mean_")
    assert pipe.fit_transformers(data[0].reshape(6, 10, 4)).select(data[0]) in range(60)
    assert_allclose(pipe[0].mean_, data[0].mean(axis=0))


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * np.asarray(X)


def test_frozen_and_stateless_steps_need_no_fitting(data):
    X, y = data
    frozen = FrozenEstimator(StandardScaler().fit(X))
    pipe = clone(
        make_pipeline(frozen, Doubler(), "passthrough", Normalizer(), NTKUCB())
    )
    assert pipe.select(X) in range(60)
    pipe.partial_fit(X[:1], y[:1]).partial_fit(X + 9, y)
    assert_allclose(pipe[0].mean_, X.mean(axis=0))


def test_partial_fit_fits_transformers_once(data):
    X, y = data
    pipe = scaled()
    with pytest.raises(ValueError, match=r"one row.*fit_transformers"):
        pipe.partial_fit(X[:1], y[:1])
    with pytest.raises(ValueError, match="NaN"):
        pipe.partial_fit(X, y * np.nan)
    pipe.partial_fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])
    assert_allclose(pipe[0].mean_, X[:20].mean(axis=0))
    with pytest.raises(ValueError, match="Call fit"):
        pipe.fit_transformers(X)
    with pytest.raises(ValueError, match="1 columns are constant, such as 'age'"):
        scaled().partial_fit(pd.DataFrame({"age": 30, "price": X[:, 0]}), y)


def test_a_failed_fit_changes_nothing(data):
    X, y = data
    pipe = scaled().fit(X, y)
    before = pipe.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        pipe.fit(X + 5, y * np.nan)
    assert_array_equal(pipe.predict(X), before)


def test_a_pipeline_is_a_policy():
    env = FunctionEnv(lambda X: X[:, 0] ** 2, n_features=3)
    pipe, rounds = scaled(), env.sample(50, random_state=0)
    before = state_of(pipe)
    actions = compare([pipe], env, 50, n_repeats=1, random_state=0)
    assert state_of(pipe) == before
    expected = plain_loop(pipe.fit_transformers(rounds.contexts), rounds)
    assert next(iter(actions.values()))[0].actions.tolist() == expected


def test_arms_inside_or_outside_the_pipeline(data):
    X, y = 50 + 10 * data[0], (data[0][:, 0] > 0).astype(int)
    env = ClassificationEnv(X, y, shuffle=False)
    plain = ClassificationEnv(StandardScaler().fit_transform(X), y, shuffle=False)
    expected = simulate(NTKUCB(random_state=0), plain, 60)
    for player in (
        scaled(),
        ArmBandit(scaled()),
        scaled(ArmBandit(NTKUCB(), random_state=0)),
    ):
        result = simulate(player, env, 60)
        assert_array_equal(result.actions, expected.actions)
        bandit = result.policy.partial_fit(X[:1], make_log([0], [1]))
        assert bandit.add_arm(2).predict_rewards(X).shape == (60, 3)
    classifier = BanditClassifier(scaled(), shuffle=False).fit(X, y)
    assert_array_equal(classifier.regret_, expected.regret)


def test_candidates_display(data, rng):
    X, y = data
    pipe = scaled(NTKUCB(beta=4)).fit(X, y)
    mean, std = pipe.predict(X[:5], return_std=True)
    display = CandidatesDisplay.from_estimator(pipe, X[:5])
    assert_allclose(display.points_.get_xdata(), mean)
    assert_allclose([bar.get_width() for bar in display.bars_], 2 * std)
    bandit = ArmBandit(NTKUCB(beta=4)).fit(X, make_log(rng.choice(["a", "b"], 60), y))
    display = CandidatesDisplay.from_estimator(bandit, X[:1])
    assert_allclose(display.bonus, 2 * bandit.predict_rewards(X[:1], True)[1][0])
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == ["a", "b"]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_transformer_cannot_change_under_the_policy(data, method):
    pipe = getattr(scaled(), method)(*data)
    scaler, before = pipe[0], pipe.predict(data[0])
    for other in (StandardScaler(with_std=False).fit(data[0]), "passthrough"):
        with pytest.raises(ValueError, match="A transformer changed"):
            pipe.set_params(standardscaler=other).partial_fit(*data)
    assert_array_equal(pipe.set_params(standardscaler=scaler).predict(data[0]), before)
    pipe.partial_fit(*data).set_params(standardscaler="passthrough")
    pipe.fit(*data).partial_fit(*data)


def test_a_classifier_around_a_pipeline_takes_a_frame(rng):
    table = pd.DataFrame({"item": rng.choice(list("abc"), 90), "age": rng.random(90)})
    labels = (table["item"] == "b").to_numpy()
    columns = make_column_transformer((OneHotEncoder(), ["item"]))
    inside = BanditClassifier(make_pipeline(columns, NTKUCB()), random_state=0)
    outside = make_pipeline(clone(columns), BanditClassifier(random_state=0))
    inside.fit(table, labels)
    assert_array_equal(inside.regret_, outside.fit(table, labels)[-1].regret_)
    assert_array_equal(inside.predict(table), labels)
    assert inside.partial_fit(table, labels).score(table, labels) == 1
    assert online_scorer()(inside, table, labels) == 1


def test_rounds_that_cannot_work_are_explained(data):
    table = pd.DataFrame({"request": range(60), "x": data[0][:, 0]})
    pipe = scaled().fit(table, data[1])
    with pytest.raises(TypeError, match=r"table\['request'\]"):
        pipe.select(table, rounds="request")
    with pytest.raises(ValueError, match="nothing competes"):
        assert online_scorer(rounds="request")(pipe, table, data[1]) == 0
