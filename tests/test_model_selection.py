import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import slow
from numpy.testing import assert_allclose
from sklearn import pipeline
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TimeSeriesSplit,
    cross_val_score,
    learning_curve,
)
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    NTKUCB,
    ArmBandit,
    BanditClassifier,
    LinUCB,
    Pipeline,
    compare,
    make_log,
    make_pipeline,
    off_policy_scorer,
    online_scorer,
)
from sknbandit.environments import FunctionEnv


@pytest.fixture(params=[False, True], ids=["unrouted", "routed"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


def problem(shape, wrapper=None):
    """Return an estimator, its data, and the prefix of its policy's parameters."""
    rng = np.random.default_rng(0)
    X, actions = rng.standard_normal((240, 3)), rng.integers(2, size=240)
    signal = X[:, 0] * X[:, 1] + 0.3 * rng.standard_normal(240)
    log = make_log(actions, signal * (2 * actions - 1), np.full(240, 0.5))
    Z = np.stack([X, X * [-1, 1, 1]], axis=1)[:, ::-1]
    policy = NTKUCB(random_state=0)
    estimator, X, y, prefix = {
        "policy": (policy, X, signal, ""),
        "candidates": (policy, Z, log, ""),
        "bandit": (ArmBandit(policy), X, log, "policy__"),
        "classifier": (BanditClassifier(policy), X, signal > 0, "policy__"),
    }[shape]
    if wrapper is None:
        return estimator, X, y, prefix
    return (
        wrapper([("scale", StandardScaler()), ("last", estimator)]),
        X,
        y,
        f"last__{prefix}",
    )


SHAPES = ["policy", "bandit", "classifier"]
CASES = [(shape, w) for shape in SHAPES for w in (None, Pipeline)]
CASES += [slow(shape, pipeline.Pipeline) for shape in SHAPES]
CASES += [("candidates", None), ("candidates", Pipeline)]
SCORERS = {
    "own": None,
    "warm": online_scorer(n_repeats=1),
    "cold": online_scorer(cold_start=True, n_repeats=1),
    "dr": off_policy_scorer(),
}


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize(("shape", "wrapper"), CASES)
def test_beta_and_sigma_move_the_score(routing, shape, wrapper, scorer):
    estimator, X, y, prefix = problem(shape, wrapper)
    if (shape, scorer) == ("policy", "dr"):  # rows with rewards are not a log
        with pytest.raises(ValueError, match="candidates of each round"):
            SCORERS[scorer](estimator.fit(X, y), X, y)
        return
    grid = {f"{prefix}beta": [0.1, 100], f"{prefix}sigma": [0.1, 10]}
    search = GridSearchCV(
        estimator, grid, scoring=SCORERS[scorer], cv=2, error_score="raise"
    )
    scores = search.fit(X, y).cv_results_["mean_test_score"].reshape(2, 2)
    assert np.isfinite(scores).all()
    assert (scores[0] != scores[1]).any()
    assert (scores[:, 0] != scores[:, 1]).any()


@pytest.mark.slow
@pytest.mark.parametrize("scorer", ["own", "cold"])
@pytest.mark.parametrize("shape", SHAPES)
def test_sklearns_other_tools(routing, shape, scorer):
    estimator, X, y, prefix = problem(shape, Pipeline)
    grid = {f"{prefix}beta": [0.1, 100], f"{prefix}sigma": [0.1, 10]}
    options = {"scoring": SCORERS[scorer], "error_score": "raise", "cv": 2}
    for search in (
        RandomizedSearchCV(estimator, grid, n_iter=2, random_state=0, **options),
        HalvingGridSearchCV(estimator, grid, random_state=0, **options),
    ):
        assert np.isfinite(search.fit(X, y).cv_results_["mean_test_score"]).all()
    curves = learning_curve(estimator, X, y, train_sizes=[0.5, 1.0], **options)
    assert np.isfinite(curves[1:]).all()
    options["cv"] = TimeSeriesSplit(2)
    assert np.isfinite(cross_val_score(estimator, X, y, **options)).all()


@pytest.mark.parametrize("wrapper", [Pipeline, pipeline.Pipeline])
def test_return_std_passes_through_a_pipeline(routing, wrapper):
    pipe, X, y, _ = problem("policy", wrapper)
    expected = pipe.fit(X, y)[-1].predict(pipe[0].transform(X), return_std=True)
    assert_allclose(pipe.predict(X, return_std=True), expected)
    assert pipe.score(X, y) == online_scorer()(pipe, X, y)


@pytest.mark.slow
def test_the_cold_scorer_picks_a_beta_that_is_good_online():
    env = FunctionEnv(lambda X: np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2], n_features=4)
    betas = [0, 0.01, 0.1, 1, 10, 100]
    policies = {beta: NTKUCB(beta=beta, sigma=0.2) for beta in betas}
    truth = compare(policies, env, 300, n_repeats=12, random_state=0).to_frame()[
        "regret"
    ]
    rows = env.sample(600, random_state=99)
    search = GridSearchCV(
        NTKUCB(sigma=0.2), {"beta": betas}, scoring=online_scorer(cold_start=True), cv=2
    ).fit(rows.contexts[:, 0], rows.rewards[:, 0])
    assert truth[search.best_params_["beta"]] <= 1.15 * truth.min()
    assert min(truth[0], truth[100]) > 1.15 * truth.min()


def test_within_rounds_knowing_the_user_is_worth_nothing(rng):
    user = np.arange(400).repeat(rng.integers(1, 9, 400))
    table = pd.DataFrame({"user": user, "keen": rng.standard_normal(400)[user]})
    table["match"] = rng.standard_normal(len(table))
    y = 3 * table["keen"] + table["match"]

    def score(column, **options):
        only = make_column_transformer(("passthrough", [column]))
        pipe = make_pipeline(only, LinUCB()).fit(table, y)
        return online_scorer(**options)(pipe, table, y)

    assert score("keen") > 0.9
    assert abs(score("keen", rounds="user")) < 0.05
    assert score("match", rounds="user") == score("match", rounds=0) > 0.95
    with pytest.raises(ValueError, match="not a column"):
        score("match", rounds="request")


@pytest.mark.parametrize("scorer", ["warm", "cold", "dr"])
def test_a_scorer_takes_a_table_without_columns_as_no_context(rng, scorer):
    arms = rng.integers(2, size=1000)
    log = make_log(arms, rng.random(1000) < 0.2 + 0.6 * arms, np.full(1000, 0.5))
    bandit = ArmBandit(LinUCB(), random_state=0).fit(None, log[:500])
    for X in (np.empty((500, 0)), pd.DataFrame(index=range(500))):
        assert SCORERS[scorer](bandit, X, log[500:]) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_search_takes_no_context_as_a_table_without_columns(rng, scorer):
    arms = rng.integers(2, size=1000)
    log = make_log(arms, rng.random(1000) < 0.2 + 0.6 * arms, np.full(1000, 0.5))
    search = GridSearchCV(
        ArmBandit(LinUCB(), random_state=0),
        {"policy__epsilon": [1.0, 0.0]},
        scoring=SCORERS[scorer],
        cv=2,
        error_score="raise",
    ).fit(np.empty((1000, 0)), log)
    assert_allclose(search.cv_results_["mean_test_score"], [0.5, 0.8], atol=0.07)


def test_the_rounds_may_be_a_column_of_a_memory_map(data, tmp_path):
    X, y = np.c_[np.arange(60) // 6, data[0]], data[1]
    np.save(tmp_path / "X.npy", X)
    scorer, policy = online_scorer(rounds=0), NTKUCB(random_state=0).fit(X, y)
    assert scorer(policy, np.load(tmp_path / "X.npy", "r"), y) == scorer(policy, X, y)
