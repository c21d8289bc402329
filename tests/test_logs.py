import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import pipeline
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    ArmBandit,
    LinUCB,
    OffPolicyDisplay,
    make_log,
    make_pipeline,
    off_policy_value,
    online_scorer,
    replay,
    simulate,
)
from sknbandit.environments import FunctionEnv

ARMS = np.array(["a", "b", "c"], dtype=object)
WORLD = FunctionEnv(
    lambda X: 0.5 + 0.45 * X, n_features=3, arms=ARMS, noise="bernoulli"
)


def skewed_log(n, seed):
    """A logger that prefers the arm that is worst for the context."""
    rounds, rng = WORLD.sample(n, random_state=seed), np.random.default_rng(seed)
    proba = 0.1 + 0.7 * (rounds.contexts.argmin(axis=1)[:, None] == range(3))
    taken = np.arange(n), (rng.random((n, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    return rounds.contexts, make_log(
        ARMS[taken[1]], rounds.rewards[taken], proba[taken]
    )


@pytest.fixture(scope="module")
def bandit():
    return ArmBandit(LinUCB(epsilon=0.2, sigma=1), random_state=0).fit(
        *skewed_log(300, 10**6)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "model"),
    [
        ("ips", None),
        ("snips", None),
        ("dr", DummyRegressor()),
        ("dr", KNeighborsRegressor(1)),
    ],
)
def test_estimates_are_unbiased_and_intervals_cover(bandit, method, model):
    world = WORLD.sample(200_000, random_state=10**7)
    truth = (bandit.select_proba(world.contexts) * world.expected_rewards).sum(1).mean()
    estimates = [
        off_policy_value(
            bandit,
            *skewed_log(800, seed),
            method=method,
            reward_model=model,
            random_state=0,
        )
        for seed in range(150)
    ]
    values = np.array([estimate.value for estimate in estimates])
    assert abs(values.mean() - truth) < 3 * values.std() / np.sqrt(150)
    assert np.mean([e.interval[0] < truth < e.interval[1] for e in estimates]) >= 0.9
    errors = [estimate.standard_error for estimate in estimates]
    assert np.mean(errors) == pytest.approx(values.std(), rel=0.2)


def test_formulas_and_clipping(bandit):
    X, log = skewed_log(800, 0)
    proba = bandit.select_proba(X)
    w = proba[log["action"][:, None] == ARMS] / log["propensity"]
    ips = off_policy_value(bandit, X, log, method="ips", clip=2)
    assert ips.value == pytest.approx(np.mean(np.minimum(w, 2) * log["reward"]))
    assert ips.effective_sample_size == pytest.approx(w.sum() ** 2 / (w**2).sum())
    log["reward"] = X[log["action"][:, None] == ARMS]  # a linear model is then exact
    for method in ("dm", "dr"):
        estimate = off_policy_value(
            bandit, X, log, method=method, reward_model=LinearRegression()
        )
        assert estimate.value == pytest.approx((proba * X).sum(axis=1).mean())


def test_replay_agrees_with_an_online_run():
    policy = LinUCB(sigma=1)
    replays = [replay(policy, *skewed_log(1000, s), random_state=s) for s in range(120)]
    online = [
        simulate(policy, WORLD, result.n_used, random_state=1000 + s).rewards.mean()
        for s, result in enumerate(replays)
    ]
    values = [result.value for result in replays]
    assert np.mean([result.n_used for result in replays]) == pytest.approx(
        100, rel=0.05
    )
    error = np.hypot(np.std(values), np.std(online)) / np.sqrt(120)
    assert abs(np.mean(values) - np.mean(online)) < 3 * error < 0.025

    X, log = skewed_log(1000, 0)
    rows, fresh = replays[0].rows, ArmBandit(policy, arms=ARMS)
    expected = fresh.fit(X[rows], log[rows]).predict_rewards(X)
    assert_allclose(replays[0].policy.predict_rewards(X), expected)


def test_candidates_as_a_stack_or_a_long_table(rng):
    Z, actions = rng.standard_normal((600, 3, 2)), rng.integers(3, size=600)
    log = make_log(actions, Z[range(600), actions, 0], np.full(600, 1 / 3))
    pipe = make_pipeline(StandardScaler(), LinUCB(beta=0, random_state=0))
    earlier = rng.standard_normal(Z.shape)
    pipe.fit(earlier, make_log(actions, earlier[range(600), actions, 0]))
    value = off_policy_value(pipe, Z, log, random_state=0).value
    assert value == pytest.approx(Z[..., 0].max(axis=1).mean(), abs=0.01)
    rows = replay(pipe, Z, log, random_state=0).rows

    table, ids = Z.reshape(-1, 2), np.arange(600).repeat(3)
    by_position = log.copy()
    by_position["action"] += 3 * np.arange(600)
    for y in (log, by_position):
        assert (
            off_policy_value(pipe, table, y, rounds=ids, random_state=0).value == value
        )
        assert_array_equal(
            replay(pipe, table, y, rounds=ids, random_state=0).rows, rows
        )
    log["action"][5] = 3
    with pytest.raises(ValueError, match="action 3 of round 5"):
        replay(pipe, Z, log)


def test_rounds_of_different_sizes(rng):
    sizes = rng.integers(1, 5, 900)
    ids, x = np.arange(900).repeat(sizes), rng.standard_normal(sizes.sum())
    logger, policy = (
        LinUCB(epsilon=1, random_state=0),
        LinUCB(beta=0).fit(x[:, None] / 2, x / 2),
    )
    rows, chances = logger.select(x[:, None], rounds=ids, return_proba=True)
    log, best = make_log(rows, x[rows], chances), pd.Series(x).groupby(ids).max()
    estimate = off_policy_value(policy, x[:, None], log, rounds=ids)
    assert estimate.value == pytest.approx(best.mean(), abs=1e-3)
    result = replay(policy, x[:, None], log, rounds=ids, random_state=0)
    assert_array_equal(result.rewards, best[result.rows])


FORMS = {
    "shuffled": lambda f: f.iloc[:, ::-1].assign(day=1).set_axis(f.index[::-1] * 3),
    "categorical": lambda f: f.astype({"action": "category", "reward": bool}),
    "nullable": lambda f: f.convert_dtypes(),
    "nullable booleans": lambda f: f.astype({"reward": "boolean"}),
    "arrow dtypes": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "arrow table": pa.Table.from_pandas,
    "polars": lambda f: pl.from_pandas(f).cast(
        {"action": pl.Categorical, "reward": pl.Boolean}
    ),
    "dict": lambda f: f.to_dict("list"),
    "columns": lambda f: make_log(
        f["action"].astype("category"), f["reward"].astype(int), f["propensity"]
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_logs_as_people_have_them(bandit, form):
    X, log = skewed_log(800, 0)
    theirs = form(pd.DataFrame(log))
    for method in (off_policy_value, replay):
        expected = method(bandit, X, log, random_state=0).value
        assert method(bandit, X, theirs, random_state=0).value == expected


@pytest.mark.parametrize("method", ["snips", "dm", "dr"])
def test_the_unit_of_the_rewards_carries_over(bandit, method):
    X, log = skewed_log(800, 0)
    before = off_policy_value(bandit, X, log, method=method, random_state=0)
    log["reward"] = 5000 * log["reward"] - 2000
    after = off_policy_value(bandit, X, log, method=method, random_state=0)
    assert_allclose(after.interval, 5000 * np.array(before.interval) - 2000)


@pytest.mark.parametrize("method", [off_policy_value, replay])
@pytest.mark.parametrize(
    "frame", [lambda f: f, pd.DataFrame.convert_dtypes, pl.from_pandas]
)
@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("propensity", 0, "propensities must be above 0"),
        ("propensity", 1.2, "at most 1"),
        ("propensity", None, "propensities contains NaN"),
        ("reward", None, "rewards contains NaN, first in row 7"),
        ("action", None, "missing"),
    ],
)
def test_gaps_in_a_log_are_errors(bandit, method, frame, column, value, cause):
    X, log = skewed_log(50, 0)
    log = pd.DataFrame(log)
    with pytest.raises(ValueError, match="no propensities"):
        method(bandit, X, log.drop(columns="propensity"))
    log.loc[7, column] = value
    with pytest.raises(ValueError, match=cause):
        method(bandit, X, frame(log))


def test_a_log_that_cannot_support_the_estimate(bandit):
    X, log = skewed_log(3000, 0)
    with pytest.warns(UserWarning, match="effective sample size"):
        off_policy_value(bandit, X[:50], log[:50])
    with pytest.raises(ValueError, match="survived"):
        replay(bandit, X[:20], log[:20], random_state=0)
    wider = ArmBandit(LinUCB(epsilon=1), arms=[*ARMS, "d", "e", "f"])
    with pytest.warns(UserWarning, match="never tried"):
        off_policy_value(wider, X, log, random_state=0)
    with pytest.raises(ValueError, match="never tried"):
        replay(wider, X, log, random_state=0)
    log["reward"] = np.arange(3000) < 2
    with pytest.warns(UserWarning, match="differ from the rest"):
        off_policy_value(bandit, X, log)


def test_off_policy_display(bandit):
    X, log = skewed_log(800, 0)
    display = OffPolicyDisplay.from_estimators({"ours": bandit}, X, log, method="ips")
    (bar,) = display.errorbar_.lines[2][0].get_segments()
    assert_allclose(bar[:, 0], off_policy_value(bandit, X, log, method="ips").interval)
    assert display.logged == log["reward"].mean()


def test_a_classifier_models_clicks_by_their_probability(bandit):
    X, log = skewed_log(3000, 0)
    values = [
        off_policy_value(
            bandit, X, log, method="dm", reward_model=model, random_state=0
        ).value
        for model in (LogisticRegression(), LinearRegression())
    ]
    assert values[0] == pytest.approx(values[1], abs=0.02)


def test_a_stack_of_regressors_or_a_pipeline_on_arrow_models_the_rewards():
    X, log = skewed_log(800, 0)
    log["reward"] = X[log["action"][:, None] == ARMS]
    table = pa.table(dict(zip("xyz", X.T, strict=True)))
    for rows, model in [
        (X, StackingRegressor([("linear", LinearRegression())])),
        (table, pipeline.make_pipeline(StandardScaler(), LinearRegression())),
    ]:
        found = off_policy_value(
            ArmBandit(arms=["b"]),
            rows,
            log,
            method="dm",
            reward_model=model,
            random_state=0,
        )
        assert found.value == pytest.approx(X[:, 1].mean(), abs=1e-3)


def test_the_online_scorer_raises_if_few_rounds_survive(bandit):
    X, log = skewed_log(800, 0)
    log["propensity"][0] = 0.004
    with pytest.raises(ValueError, match="survived"):
        online_scorer()(bandit, X, log)
