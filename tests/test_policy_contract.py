"""What every policy promises."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import (
    POLICIES,
    WRAPPERS,
    name_of,
    plain_loop,
    policy_cases,
    small,
    state_of,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags

from sknbandit import ArmBandit, BanditClassifier, simulate
from sknbandit.environments import FunctionEnv
from sknbandit.rules import Softmax

pytestmark = pytest.mark.parametrize("kind", policy_cases(POLICIES + WRAPPERS))


def rewards_for(kind, y):
    """A classifier needs clicks."""
    return 1.0 * (y > np.median(y)) if getattr(kind, "classifies", False) else y


def env_for(kind, reward, **options):
    noise = 0 if getattr(kind, "classifies", False) else 0.1
    return FunctionEnv(
        lambda X: rewards_for(kind, reward(X)), n_features=4, noise=noise, **options
    )


def has_std(kind):
    return getattr(kind, "has_std", True)


@pytest.fixture
def data(kind, data):
    return data[0], rewards_for(kind, data[1])


@pytest.fixture
def fitted(kind, data):
    return small(kind).fit(*data)


def test_chooses_before_any_data_and_stays_unfitted(kind, rng):
    policy, Z = small(kind), rng.standard_normal((5, 3))
    assert policy.select(Z) in range(5)
    assert policy.select_proba(Z).sum() == pytest.approx(1)
    assert (policy.acquisition(Z) > 0).all() == has_std(kind)
    with pytest.raises(NotFittedError):
        policy.predict(Z)
    assert policy.select(Z[:, :2]) in range(5)


def test_shapes(fitted, rng):
    Z = rng.standard_normal((6, 5, 4))
    assert type(fitted.select(Z[0])) is int
    assert fitted.select(Z).shape == (6,)
    assert fitted.select(Z[0], top_k=2).shape == (2,)
    assert fitted.select(Z[:, :1]).tolist() == [0] * 6
    slates, chances = fitted.select(Z, top_k=5, return_proba=True)
    assert_array_equal(np.sort(slates), np.tile(range(5), (6, 1)))
    assert_allclose(chances[:, -1], 1)
    assert_allclose(chances[:, 0], fitted.select_proba(Z)[range(6), slates[:, 0]])


def test_select_draws_from_select_proba(fitted, rng):
    Z, available = rng.standard_normal((5, 4)), [True, True, False, True, True]
    proba = fitted.set_params(epsilon=0.2).select_proba(Z, available=available)
    choices, chances = fitted.select(
        np.tile(Z, (1500, 1, 1)), available=available, return_proba=True
    )
    assert proba[2] == 0
    assert np.delete(proba, 2).min() >= 0.05 - 1e-12
    assert_allclose(np.bincount(choices) / 1500, proba, atol=0.04)
    assert_allclose(chances, proba[choices], atol=1e-5)


def test_equal_candidates_are_equally_likely(fitted):
    assert_allclose(fitted.select_proba(np.ones((7, 4))), 1 / 7)


def test_long_form(fitted, rng):
    Z, ids = rng.standard_normal((9, 4)), np.array(list("babcbaccb"))
    proba = fitted.select_proba(Z, rounds=ids)
    for id_ in "abc":
        assert_allclose(
            proba[ids == id_], fitted.select_proba(Z[ids == id_]), atol=1e-5
        )
    rows, chances = fitted.select(Z, rounds=pd.Series(ids), return_proba=True)
    assert ids[rows].tolist() == ["b", "a", "c"]
    assert_allclose(chances, proba[rows])


def test_selecting_changes_no_prediction(kind, fitted, data):
    before = fitted.predict(data[0], return_std=has_std(kind))
    fitted.select(data[0])
    fitted.score(data[0][:20], data[1][:20])
    assert_array_equal(fitted.predict(data[0], return_std=has_std(kind)), before)


def test_acquisition_is_the_upper_bound(kind, fitted, data):
    X, beta = data[0], name_of(fitted, "beta")
    if not has_std(kind):
        assert_array_equal(fitted.acquisition(X), fitted.predict(X))
        return
    mean, std = fitted.predict(X, return_std=True)
    assert_allclose(fitted.set_params(**{beta: 4}).acquisition(X), mean + 2 * std)
    fitted.set_params(**{beta: lambda t, n_arms: t * n_arms})
    assert_allclose(fitted.acquisition(X, n_arms=3), mean + np.sqrt(61 * 3) * std)


def test_seed_decides_and_global_generator_is_left_alone(kind, data):
    X, y = data
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, same, other = (
        small(kind, epsilon=0.5, random_state=seed)
        .fit(X, y)
        .select(X.reshape(30, 2, 4))
        for seed in (1, 1, 2)
    )
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert_array_equal(first, same)
    assert (first != other).any()


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda p: pickle.loads(state_of(p))]
)
def test_a_copy_plays_on_alike(kind, fitted, duplicate):
    rounds = env_for(kind, lambda X: X[:, 0]).sample(20, random_state=0)
    plain_loop(fitted.set_params(epsilon=0.3), rounds)
    twin = duplicate(fitted)
    assert plain_loop(twin, rounds) == plain_loop(fitted, rounds)


def test_fit_forgets(fitted, data):
    X, y = data[0][:20, :3], data[1][:20]
    fitted.set_params(epsilon=0.5).select(data[0])
    fresh, Z = clone(fitted).fit(X, y), X.reshape(10, 2, 3)
    assert_array_equal(fitted.fit(X, y).predict(X), fresh.predict(X))
    assert_array_equal(fitted.select(Z), fresh.select(Z))


def test_keeps_no_view_of_the_input(kind, data):
    X, y = data[0].copy(), data[1].copy()
    policy = small(kind).fit(X, y)
    X[:], y[:] = 0, 0
    expected = small(kind).fit(*data).partial_fit(*data).predict(data[0], has_std(kind))
    assert_array_equal(
        policy.partial_fit(*data).predict(data[0], has_std(kind)), expected
    )


def read_only(X):
    X = X.astype(float)
    X.flags.writeable = False
    return X


FORMS = {
    "list": np.ndarray.tolist,
    "int": lambda X: X,
    "bool": lambda X: X.astype(bool),
    "float32": np.float32,
    "frame": pd.DataFrame,
    "read-only": read_only,
    "strided": lambda X: np.repeat(X / 1, 2, axis=1)[:, ::2],
    "fortran": lambda X: np.asfortranarray(X / 1),
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_input_forms_give_the_result_of_float64(kind, rng, form):
    X, y = rng.integers(2, size=(10, 6)), rng.integers(2, size=10)
    clean = small(kind).partial_fit(X / 1, y / 1)
    policy = small(kind).partial_fit(form(X), y.astype(bool).tolist())
    assert_array_equal(
        policy.predict(form(X), has_std(kind)), clean.predict(X / 1, has_std(kind))
    )
    assert policy.select(form(X)) == clean.select(X / 1)
    assert policy.score(form(X), y) == clean.score(X / 1, y)


ROWS = np.ones((2, 4))
BAD_CALLS = [
    ("NaN", lambda p: p.partial_fit(ROWS * np.nan, [0, 1])),
    ("infinity", lambda p: p.partial_fit(ROWS, [0, np.inf])),
    ("NaN", lambda p: p.fit([[np.nan], [1.0]], [0, 1])),
    ("too large|0 or 1", lambda p: p.partial_fit(ROWS, [0, 1e200])),
    ("3 features", lambda p: p.partial_fit(ROWS[:, :3], [0, 1])),
    ("3 features", lambda p: p.select(ROWS[:, :3])),
    ("inconsistent", lambda p: p.partial_fit(ROWS, [0])),
    ("Reshape", lambda p: p.partial_fit(ROWS[0], [0])),
    ("scalar", lambda p: p.partial_fit(ROWS[:1], 1.0)),
    ("empty", lambda p: p.partial_fit(ROWS[:0], [])),
    ("empty", lambda p: p.select(ROWS[:0])),
    (
        "Encode text|column 3 of X held numbers.*'red'",
        lambda p: p.partial_fit([[1, 2, 3, "red"]], [0]),
    ),
    (
        "Encode text|column 3 of X held numbers.*'red'",
        lambda p: p.select([[1, 2, 3, "red"]]),
    ),
    ("negative", lambda p: p.partial_fit(ROWS, [0, 1], [1, -1])),
    ("shape", lambda p: p.select(ROWS[0])),
    ("rounds", lambda p: p.select([pd.DataFrame(ROWS)] * 2)),
    ("length", lambda p: p.select([ROWS, ROWS[:1]])),
    ("infinity", lambda p: p.select(ROWS * np.inf)),
    ("no available", lambda p: p.select(ROWS, available=[False, False])),
    ("shape", lambda p: p.select(ROWS, available=[True])),
    ("top_k", lambda p: p.select(ROWS, top_k=3)),
    ("top_k", lambda p: p.select(ROWS, top_k=0)),
    ("missing", lambda p: p.select(ROWS, rounds=[0, None])),
]


def test_bad_input_is_named_and_changes_nothing(kind, fitted):
    fitted.select(ROWS)
    before = state_of(fitted)
    for cause, call in BAD_CALLS:
        if cause == "NaN" and get_tags(fitted).input_tags.allow_nan:
            continue
        with pytest.raises((ValueError, TypeError), match=cause):
            call(fitted)
        assert state_of(fitted) == before, cause
    fresh = small(kind)
    attributes = vars(fresh).copy()
    with pytest.raises(ValueError, match="NaN"):
        fresh.partial_fit(ROWS, [0, np.nan])
    assert vars(fresh) == attributes


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("random_state", -1),
        ("beta", -1),
        ("beta", "big"),
        ("sigma", -1),
        ("sigma", 0),
        ("epsilon", 2),
    ],
)
def test_bad_parameters_are_named(kind, name, value):
    if kind in WRAPPERS and name in ("beta", "sigma"):
        pytest.skip("its rule and its estimator have other parameters")
    policy = small(kind, **{name: value})
    with pytest.raises(ValueError, match=name):
        policy.fit(ROWS, [0, 1])
    with pytest.raises(ValueError, match=name):
        policy.select(ROWS)


def test_sigma_cannot_change_under_the_model_but_beta_can(kind, fitted, data):
    free, fixed = {name_of(fitted, "beta"): 3}, {name_of(fitted, "sigma"): 0.77}
    if kind in WRAPPERS:
        free, fixed = {"rule": Softmax()}, {"estimator": Ridge()}
    fitted.set_params(**free).partial_fit(*data)
    with pytest.raises(ValueError, match=r"(sigma|estimator) changed.*Call fit"):
        fitted.set_params(**fixed).partial_fit(*data)
    fitted.fit(*data).partial_fit(*data)


@pytest.mark.parametrize("arms", [None, ["a", "b", "c"]])
@pytest.mark.parametrize(("batch_size", "delay"), [(1, 0), (3, 4)])
def test_simulate_makes_the_choices_of_a_plain_loop(kind, arms, batch_size, delay):
    env = env_for(kind, lambda X: np.abs(X[:, :3] if arms else X[:, 0]), arms=arms)
    policy = small(kind, epsilon=0.1)
    player = ArmBandit(policy, arms=arms) if arms else policy
    result = simulate(
        player, env, 70, batch_size=batch_size, delay=delay, random_state=1
    )
    rounds = env.sample(70, random_state=1)
    assert result.actions.tolist() == plain_loop(player, rounds, batch_size, delay)
    assert result.information_gain[-1] == pytest.approx(
        player.information_gain_, nan_ok=True
    )


def test_learns_to_classify(kind, rng):
    y = rng.integers(2, size=200)
    X = np.where(y[:, None], [2, 2, 2], [-2, -2, -2]) + rng.standard_normal((200, 3))
    assert (BanditClassifier(small(kind)).fit(X, y).predict(X) == y).mean() > 0.9


@pytest.mark.slow
def test_grid_search_gives_the_same_scores_in_two_processes(kind, data):
    name = name_of(small(kind), "beta") if has_std(kind) else "rule__gamma"
    search = GridSearchCV(small(kind), {name: [0.1, 10]}, cv=2, refit=False)
    serial, parallel = (
        search.set_params(n_jobs=n_jobs).fit(*data).cv_results_["mean_test_score"]
        for n_jobs in (1, 2)
    )
    assert_array_equal(serial, parallel)
