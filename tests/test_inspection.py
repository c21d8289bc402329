"""Asking a policy why it chooses as it does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skrub
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import pipeline
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    ArmBandit,
    ArmEffectsDisplay,
    AutoPolicy,
    LinUCB,
    Policy,
    choice_importance,
    make_log,
    make_pipeline,
)

RNG = np.random.default_rng(0)
X, ARMS = RNG.normal(size=(600, 3)), RNG.integers(2, size=600)
LOG = make_log(ARMS, 3 * X[:, 0] + X[:, 1] * ARMS)
TABLE = pd.DataFrame(
    {
        "age": np.where(np.arange(600) % 9, 40 + 10 * X[:, 0], np.nan),
        "plan": np.where(X[:, 1] > 0, "plus", "basic"),
        "joined": pd.date_range("2024-01-01", periods=600),
    }
)


def test_the_needle_comes_first_and_a_common_column_gets_nothing():
    Z = np.random.default_rng(1).normal(size=(600, 30))
    rewards = 2 * Z[:, 0] + (np.abs(Z[:, 17]) - 0.7) * (2 * ARMS - 1) + 0.3 * X[:, 2]
    Z *= np.logspace(-2, 3, 30)
    bandit = ArmBandit(AutoPolicy()).fit(Z, make_log(ARMS, rewards))
    result = choice_importance(bandit, Z, n_repeats=2, random_state=0)
    assert result.importances.shape == (30, 2)
    assert result.importances_mean.argmax() == 17
    assert (
        np.delete(result.importances_mean, 17).max()
        < 0.05 * result.importances_mean[17]
    )


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csr_matrix,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
    ],
)
def test_the_loss_is_that_of_the_formula_in_any_container(form):
    # Blind to a standard normal gap, a choice loses 1 / sqrt(2 pi) of it.
    bandit = ArmBandit(LinUCB()).fit(form(X), LOG)
    found = choice_importance(bandit, form(X), random_state=0).importances_mean
    assert_allclose(found, [0, (2 * np.pi) ** -0.5, 0], atol=0.03)


def test_sklearns_own_pipeline_and_a_column_that_is_nearly_always_0():
    rare = np.c_[X, np.where(np.arange(600) < 9, np.arange(600), 0)]
    ours, theirs = (
        make(StandardScaler(), ArmBandit(LinUCB())).fit(rare, LOG)
        for make in (make_pipeline, pipeline.make_pipeline)
    )
    found = [
        choice_importance(p, rare, random_state=0).importances for p in (ours, theirs)
    ]
    assert_allclose(*found)
    assert ArmEffectsDisplay.from_estimator(theirs, rare, 3).values == list(range(9))


def test_among_candidates_a_column_that_they_share_gets_nothing():
    Z = np.stack([X[:, :1].repeat(2, axis=1), np.tile([0, 1], (600, 1))], axis=2)
    policy = LinUCB().fit(Z.reshape(-1, 2), Z.reshape(-1, 2).sum(axis=1))
    found = choice_importance(policy, Z, random_state=0).importances_mean
    assert_allclose(found, [0, 0.5], atol=0.03)
    with pytest.raises(ValueError, match="n_rounds, n_arms, n_features"):
        choice_importance(policy, Z[0])


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_through_a_pipeline_both_speak_of_the_raw_columns(form):
    age = X[:, 0] * TABLE["age"].notna().to_numpy()  # so that the table tells all
    table, log = form(TABLE), make_log(ARMS, age + np.sign(X[:, 1]) * ARMS)
    bandit = make_pipeline(skrub.TableVectorizer(), ArmBandit(AutoPolicy())).fit(
        table, log
    )
    found = choice_importance(bandit, table, n_repeats=2, random_state=0)
    assert_allclose(found.importances_mean, [0, 0.5, 0], atol=0.06)

    display = ArmEffectsDisplay.from_estimator(bandit, table, "plan")
    assert [t.get_text() for t in display.ax_.get_xticklabels()] == ["basic", "plus"]
    assert_allclose(display.mean[:, 1] - display.mean[:, 0], [-1, 1], atol=0.1)
    for feature in ("age", "joined"):
        display = ArmEffectsDisplay.from_estimator(
            bandit, table, feature, grid_resolution=9
        )
        assert display.values == sorted(display.values)
        assert display.mean.shape == display.std.shape == (9, 2)
        assert display.ax_.get_xlabel() == feature


def test_the_display_draws_the_partial_dependence():
    bandit = ArmBandit(LinUCB()).fit(X, LOG)
    display = ArmEffectsDisplay.from_estimator(
        bandit, X, 1, arms=[1], subsample=600, lw=5
    )
    ((x, y),) = [line.get_data() for line in display.lines_]
    mean, std = bandit.predict_rewards(np.where([0, 1, 0], x[3], X), return_std=True)
    assert y[3] == pytest.approx(mean[:, 1].mean())
    assert display.std[3, 0] == pytest.approx(std[:, 1].mean())
    assert (display.lines_[0].get_linewidth(), len(display.ax_.collections)) == (5, 1)
    assert display.plot(display.ax_).figure_ is display.ax_.figure

    sure = ArmBandit(Policy(LinearRegression())).fit(X, LOG)
    assert not ArmEffectsDisplay.from_estimator(sure, X, 1).ax_.collections
    with pytest.raises(ValueError, match="neither the name nor the position"):
        ArmEffectsDisplay.from_estimator(bandit, X, "age")
