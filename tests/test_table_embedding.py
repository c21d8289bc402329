"""TableEmbedding and TableKernel, alone, in pipelines and inside the regressors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

import sknbandit
from sknbandit import (
    NTK,
    NTKUCB,
    ArmBandit,
    NTKClassifier,
    NTKRegressor,
    TableEmbedding,
    TableKernel,
    load,
    make_log,
    off_policy_scorer,
    online_scorer,
    save,
)
from sknbandit.data._encoding import Encoding
from sknbandit.gp._embedding import EmbeddingObjective
from sknbandit.gp._evidence import negative_evidence
from sknbandit.gp._training_set import TrainingSet

WORDS = [
    "the",
    "a",
    "red",
    "green",
    "small",
    "large",
    "parcel",
    "letter",
    "came",
    "went",
    "today",
    "again",
]
GRID = {"beta": [0.1, 1000.0], "sigma": [0.1, 1.0]}


def customers(n, seed=0):
    """Return a raw table, and a target to which each of its first five columns adds."""
    rng = np.random.default_rng(seed)
    is_urgent, hours = rng.random(n) < 0.5, rng.integers(24 * 60, size=n)
    notes = [[*rng.choice(WORDS, 4), "urgent" if u else "later"] for u in is_urgent]
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, n),
            "city": rng.choice(["Lyon", "Oslo", "Rome"], n),
            "credit": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "sent": pd.Timestamp("2030-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(hours, "h"),
            "note": [" ".join(words) for words in notes],
            "id": [f"user-{seed}-{i}" for i in range(n)],
            "empty": None,
            "constant": 7.0,
        }
    )
    y = np.log(X["income"]) / 2 + (X["city"] == "Oslo") + X["credit"].isna() + is_urgent
    return X, y.to_numpy() + 0.7 * np.sin(2 * np.pi * hours / 24)


X, Y = customers(200)
NEW, TRUTH = customers(300, seed=1)


@pytest.fixture(scope="module")
def model():
    return NTKRegressor().fit(X, Y)


# The kernel and the gradients


def formula(A, B, smoothing, linear):
    """Return `TableKernel` by the arc-cosine recursion, in torch."""
    A, B = (torch.nn.functional.pad(Z, (0, 1), value=1.0) for Z in (A, B))
    s = t = (1 - smoothing) * A @ B.T / torch.outer(A.norm(dim=1), B.norm(dim=1))
    for _ in range(2):
        angle = torch.arccos(s)
        s = (torch.sin(angle) + (np.pi - angle) * s) / np.pi
        t = s + t * (1 - angle / np.pi)
    return t / 3 + linear * A @ B.T


@pytest.mark.parametrize("parameters", [(0.05, 0.1), (1e-4, 0.0), (1.0, 3.0)])
def test_the_kernel_is_its_formula(parameters, rng):
    A, kernel = rng.normal(size=(30, 3)), TableKernel(*parameters)
    B = np.r_[A[:2], -100 * A[:2], 0 * A[:1]]
    expected = formula(torch.tensor(A), torch.tensor(np.r_[A, B]), *parameters).numpy()
    assert_allclose(np.c_[kernel(A), kernel(A, B)], expected, atol=1e-10)
    assert_allclose(kernel.diag(A), expected.diagonal(), atol=1e-10)


@pytest.mark.parametrize("given", [{"smoothing": 1.5}, {"linear": -1}], ids=str)
def test_the_kernel_refuses_parameters_out_of_range(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        TableKernel(**given)([[1.0]])


@pytest.mark.parametrize("noises", [[0.3], [0.01, 0.3, 2.0]])
def test_the_evidence_and_its_gradient_are_torchs(noises, rng):
    K, targets = NTK()(rng.normal(size=(20, 3))), rng.normal(size=(20, 3))
    weights = np.geomspace(0.25, 4, 20)  # whose logs add nothing to the constant
    value, by_K, by_noises = negative_evidence(K, targets, np.array(noises), weights)
    K, logs = (torch.tensor(v, requires_grad=True) for v in (K, np.log(noises)))
    covariances = K + logs.exp()[:, None, None] * torch.tensor(np.diag(1 / weights))
    normal = torch.distributions.MultivariateNormal(
        torch.zeros(20).double(), covariances
    )
    expected = -normal.log_prob(torch.tensor(targets.T)).sum()
    expected.backward()
    assert value + 30 * np.log(2 * np.pi) == pytest.approx(expected.item())
    assert_allclose(by_K, K.grad, atol=1e-7)
    assert_allclose(by_noises, logs.grad)


@pytest.mark.parametrize("noises", [1, 2, np.array([0.2])], ids=str)
def test_the_objectives_gradient_is_that_of_the_evidence(noises, rng):
    rows, weights = rng.normal(size=(60, 3)), rng.uniform(0.5, 2, 60)
    targets = 3 * np.c_[np.sin(rows[:, 0]), rows[:, 1] * rows[:, 2]]
    rows[::7, 0] = np.nan
    sample = TrainingSet.of(rows, targets, weights)
    objective = EmbeddingObjective(sample, Encoding.of_numbers(3), noises)
    parameters = {name: rng.normal(v, 0.3) for name, v in objective.start().items()}
    assert parameters["mixing"].size

    def loss(x, name, i):
        fit = objective.model(parameters | {name: x.reshape(parameters[name].shape)})
        K = fit.amplitude * fit.kernel(fit.embedding(rows[i]))
        pairs = zip(targets[i].T, np.broadcast_to(fit.noises, 2), strict=True)
        return -sum(
            stats.multivariate_normal(cov=K + np.diag(noise / weights[i])).logpdf(y)
            for y, noise in pairs
        )

    # Minibatches of one size have equal shares of the hyperprior, which cancel.
    batches = np.arange(60).reshape(2, 30)
    first, second = (objective.gradient(parameters, i) for i in batches)
    for name, x in parameters.items():
        slopes = [
            optimize.approx_fprime(x.ravel(), loss, 1e-7, name, i) for i in batches
        ]
        found = (first[name] - second[name]).ravel()
        assert_allclose(found, slopes[0] - slopes[1], atol=1e-4, err_msg=name)


# Raw tables


def test_every_type_of_column_is_learned_from(model):
    assert np.std(model.predict(NEW) - TRUTH) < 0.2  # any column less: 0.45 or more
    assert NTKClassifier().fit(X, Y > 6).score(NEW, TRUTH > 6) > 0.85
    types = ["number", "category", "number", "time", "text", "category", None, "number"]
    assert model.column_types_ == dict(zip(X, types, strict=True))


def test_the_regressors_embedding_is_that_of_the_transformer(model):
    assert_allclose(
        model.embedding_.transform(NEW), TableEmbedding().fit(X, Y).transform(NEW)
    )


def shuffled_dicts(table):
    rows = table.to_dict("records")
    return [dict(reversed(row.items())) if i % 2 else row for i, row in enumerate(rows)]


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: pl.from_pandas(table),
        lambda table: pl.from_pandas(table).to_arrow(),
        lambda table: table.to_numpy(object),
        lambda table: table.astype({"city": "category", "credit": "Float64"}),
        shuffled_dicts,
    ],
    ids=["polars", "arrow", "objects", "dtypes", "dicts"],
)
def test_the_container_does_not_matter(convert):
    ours, plain = TableEmbedding().fit(convert(X)), TableEmbedding().fit(X)
    assert_allclose(ours.transform(convert(NEW)), plain.transform(NEW), atol=1e-9)
    assert_array_equal(*(e.get_feature_names_out(list(X)) for e in (ours, plain)))


@pytest.mark.parametrize(
    "convert", [pd.Series, pl.Series, pd.DataFrame, list, lambda y: y.astype(object)]
)
def test_nor_does_that_of_the_targets(convert):
    expected = TableEmbedding().fit_transform(X[:40], Y[:40])
    assert_allclose(TableEmbedding().fit_transform(X[:40], convert(Y[:40])), expected)


@pytest.mark.parametrize(
    "y",
    [X["city"], np.zeros(200), make_log(X["city"], Y), X["city"].str.len().astype(str)],
    ids=["labels", "constant", "log", "numerals"],
)
def test_without_targets_that_vary_the_columns_weigh_the_same(y):
    Z = TableEmbedding().fit_transform(X, y)
    assert_allclose(Z @ Z.T, (plain := TableEmbedding().fit_transform(X)) @ plain.T)
    assert np.mean(np.sum(Z**2, axis=1)) == pytest.approx(1)


def test_targets_shrink_the_columns_that_do_not_matter(rng):
    rows = rng.normal(size=(150, 4))
    embedding = TableEmbedding().set_output(transform="pandas")
    Z = embedding.fit_transform(rows, rng.normal(np.abs(rows[:, 0]), 0.1))
    variances = [Z.filter(like=f"x{j}").var().sum() for j in range(4)]
    assert max(variances[1:]) < 0.05 * variances[0]


def test_numerals_are_numbers_too(rng):
    ages = rng.uniform(18, 80, (200, 1)).round(2)
    fitted = NTKRegressor().fit(ages[:100].astype(str), ages[:100, 0])
    assert fitted.score(ages[100:].astype(str), ages[100:, 0]) > 0.99


def test_column_types_overrule_the_inference(rng):
    table = pd.DataFrame({"code": [33, 47] * 20, "leak": rng.normal(size=40)})
    types = {"code": "category", 1: "ignore"}
    fitted = NTKRegressor(column_types=types).fit(table, table["leak"])
    assert set(fitted.embedding_.get_feature_names_out()) == {"code_33", "code_47"}
    with pytest.raises(ValueError, match="needs the default kernel"):
        NTKRegressor(NTK(), column_types=types).fit(table, table["leak"])


@pytest.mark.parametrize("column", ["id", "empty", "constant"])
def test_a_table_that_says_nothing_gives_the_mean_and_the_std(column):
    mean, std = NTKRegressor().fit(X[[column]], Y).predict(NEW[[column]], True)
    assert_allclose(mean, Y.mean())
    assert_allclose(std, Y.std(), 0.15)


@pytest.mark.parametrize("n", [1, 2])
def test_one_or_two_rows_are_enough(n):
    assert_allclose(NTKRegressor().fit(X[:n], Y[:n]).predict(X[:n]), Y[:n], atol=0.3)
    assert_array_equal(NTKClassifier().fit(X[:n], range(n)).predict(X[:n]), range(n))


@pytest.mark.parametrize(
    "change",
    [{"city": "Lima"}, {"city": None}, {"income": 1e308}, {"note": "nothing is known"}],
    ids=str,
)
def test_a_new_value_gives_a_sane_mean_and_a_wider_std(change, model):
    mean, std = model.predict(NEW.assign(**change), return_std=True)
    assert np.abs(mean - Y.mean()).max() < 10 * Y.std()
    assert std.mean() > model.predict(NEW, return_std=True)[1].mean()


def test_a_date_may_run_on(model):
    later = NEW.assign(sent=NEW["sent"] + pd.Timedelta(days=700))
    assert np.sqrt(np.mean((model.predict(later) - TRUTH) ** 2)) < 0.3


@pytest.mark.parametrize("size", [1e-300, 1e290, 1.5e308])
def test_numbers_may_have_any_size(size, rng):
    signs = rng.choice([-1.0, 1.0], 40)
    table = pd.DataFrame({"x": size * signs})
    assert_allclose(NTKRegressor().fit(table, signs).predict(table), signs, atol=0.01)


def test_only_the_most_frequent_categories_get_indicators():
    values = [f"rare-{i}" for i in range(1500)] * 2 + ["usual"] * 3
    names = TableEmbedding().fit({"shop": values}).get_feature_names_out()
    assert len(names) == 1024
    assert "shop_usual" in names


def test_rows_of_weight_zero_are_left_out():
    weights = np.arange(200) < 60
    fitted = NTKRegressor().fit(X, np.where(weights, Y, 1e9), weights)
    expected = NTKRegressor().fit(X[:60], Y[:60]).predict(NEW, return_std=True)
    assert_allclose(fitted.predict(NEW, return_std=True), expected, 1e-5)


def test_a_raw_table_may_have_more_rows_than_the_budget():
    fitted = NTKRegressor(budget=100, random_state=0).fit(*customers(500))
    assert fitted.score(NEW, TRUTH) > 0.9


@pytest.mark.parametrize("kind", [TableEmbedding, NTKRegressor, NTKClassifier])
def test_a_fitted_model_outlasts_files_and_failed_fits(kind, tmp_path):
    fitted = kind().fit(X[:60], Y[:60].round())
    method = next(
        m for m in ("transform", "predict_proba", "predict") if hasattr(kind, m)
    )
    expected = getattr(fitted, method)(NEW)
    with pytest.raises(ValueError, match="NaN"):
        fitted.fit(X[["city"]], np.r_[np.nan, Y[1:]])
    save(fitted, tmp_path / "model")
    names = getattr(fitted, "embedding_", fitted).get_feature_names_out()
    for copy in fitted, load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(getattr(copy, method)(NEW), expected)
        assert_array_equal(
            getattr(copy, "embedding_", copy).get_feature_names_out(), names
        )


# Names and pipelines


def test_the_names_say_what_each_column_holds():
    Z = TableEmbedding().set_output(transform="pandas").fit_transform(X[::-1], Y[::-1])
    assert_array_equal(Z.index, X.index[::-1])
    for city in "Lyon", "Oslo", "Rome":
        assert_array_equal(Z[f"city_{city}"][::-1] > 0, X["city"] == city)
    assert_array_equal(Z["credit_is_missing"][::-1] > 0, X["credit"].isna())
    assert Z["income"].corr(X["income"]) > 0.99
    assert Z["income_score"].corr(np.log(X["income"])) > 0.99
    assert {"income_step0", "sent_cycle0", "note_text0", "combination0"} < set(Z)
    assert not [name for name in Z if name.startswith(("id", "empty", "constant"))]


def test_names_that_would_clash_are_distinct():
    table = {"a": ["b", "c"] * 3, "a_b": [0, 1, 1] * 2}
    Z = (
        TableEmbedding()
        .set_output(transform="polars")
        .fit_transform(pl.DataFrame(table))
    )
    assert len(set(Z.columns)) == 3


@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_dataframe_column_names_consistency",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_sklearns_checks_of_names_and_output(check):
    getattr(estimator_checks, check)("TableEmbedding", TableEmbedding())


def test_it_brings_raw_tables_to_sklearns_kernel_methods():
    gp = GaussianProcessRegressor(
        NTK(bias_bounds="fixed"), alpha=1e-3, normalize_y=True
    )
    assert make_pipeline(TableEmbedding(), gp).fit(X, Y).score(NEW, TRUTH) > 0.9
    svc = make_pipeline(TableEmbedding(), SVC()).fit(X, Y > 6)
    assert svc.score(NEW, TRUTH > 6) > 0.8


@pytest.mark.parametrize("make", [make_pipeline, sknbandit.make_pipeline])
def test_beta_and_sigma_can_be_searched_behind_it(make):
    grid = {f"ntkucb__{name}": values for name, values in GRID.items()}
    policy = make(TableEmbedding(), NTKUCB(random_state=0))
    search = GridSearchCV(
        policy, grid, scoring=online_scorer(), cv=2, error_score="raise"
    )
    assert search.fit(X[:120], Y[:120]).best_params_["ntkucb__beta"] == 0.1
    assert search.best_estimator_.score(NEW, TRUTH) > 0.7


@pytest.mark.parametrize("is_inside", [True, False])
def test_it_serves_a_bandit_with_arms(is_inside, rng):
    arms, best = rng.choice(["a", "b"], 300), np.where(NEW["city"] == "Oslo", "a", "b")
    log = make_log(arms, 1.0 * (arms == best), np.full(300, 0.5))
    if is_inside:
        policy = sknbandit.make_pipeline(TableEmbedding(), NTKUCB())
        bandit, prefix = ArmBandit(policy, random_state=0), "policy__ntkucb"
    else:
        bandit = ArmBandit(NTKUCB(), random_state=0)
        bandit = sknbandit.make_pipeline(TableEmbedding(), bandit)
        prefix = "armbandit__policy"
    grid = {f"{prefix}__{name}": values for name, values in GRID.items()}
    search = GridSearchCV(
        bandit, grid, scoring=off_policy_scorer(), cv=2, error_score="raise"
    )
    found = search.fit(NEW, log).predict(X)
    assert np.mean((found == "a") == (X["city"] == "Oslo")) > 0.95
