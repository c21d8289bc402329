"""NTKRegressor and NTKClassifier, against sklearn's Gaussian process."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import slow
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.special import expit
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from sknbandit import (
    CNTK,
    NTK,
    NTKClassifier,
    NTKRegressor,
    TableEmbedding,
    TableKernel,
    load,
    save,
)

KERNELS = [
    NTK(bias_bounds="fixed"),
    NTK(3, length_scale=[1, 2, 3, 4], normalize=False, bias_bounds="fixed"),
    CNTK(bias_bounds="fixed"),
    CNTK(2, image_shape=(2, 1, 2), pool_size=2, normalize=False, bias_bounds="fixed"),
    Matern(2.0, "fixed") + WhiteKernel(0.1, "fixed"),
    TableKernel(),
]
every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


def assert_same(ours, theirs, X, other=None, tolerance=1e-8):
    other = X if other is None else other
    for option in "return_std", "return_cov":
        pairs = (
            ours.predict(X, **{option: True}),
            theirs.predict(other, **{option: True}),
        )
        for found, expected in zip(*pairs, strict=True):
            assert found.shape == expected.shape
            assert_allclose(found, expected, 0, tolerance)
    expected = theirs.log_marginal_likelihood_value_
    assert ours.log_marginal_likelihood_value_ == pytest.approx(expected, tolerance)


@every_kernel
@pytest.mark.parametrize(
    ("normalize_y", "n_outputs"), [(True, 1), (False, 1), (True, 3)]
)
def test_with_a_fixed_kernel_it_is_sklearns(kernel, normalize_y, n_outputs, data, rng):
    (X, y), weights = data, rng.uniform(0.5, 2, 60)
    X[1], y[1] = X[0], y[0]
    y = y if n_outputs == 1 else np.c_[y, y**2, X[:, 0]]
    weights = np.ones(60) if normalize_y else weights
    ours = NTKRegressor(kernel, alpha=0.05, normalize_y=normalize_y).fit(X, y, weights)
    theirs = GaussianProcessRegressor(
        kernel, alpha=0.05 / weights, normalize_y=normalize_y
    )
    assert_same(ours, theirs.fit(X, y), rng.normal(size=(9, 4)))


@pytest.mark.parametrize("alpha", ["auto", 0.1, np.linspace(0.01, 1, 60)], ids=np.ndim)
def test_the_default_is_sklearns_with_the_fitted_kernel(alpha, data, rng):
    ours, new = NTKRegressor(alpha=alpha).fit(*data), rng.normal(size=(9, 4))
    embed, alpha = ours.embedding_.transform, 0 if isinstance(alpha, str) else alpha
    theirs = GaussianProcessRegressor(ours.kernel_, alpha=alpha, normalize_y=True)
    assert_same(ours, theirs.fit(embed(data[0]), data[1]), new, embed(new))


@pytest.mark.parametrize("kernel", [RBF([1.0] * 4), NTK()], ids=repr)
def test_it_finds_the_maximum_that_sklearn_finds(kernel, data, rng):
    X, y = data[0], data[1] + 0.5 * rng.normal(size=60)
    theirs = GaussianProcessRegressor(1.0 * kernel + WhiteKernel(), normalize_y=True)
    with warnings.catch_warnings(action="ignore"):  # some reach their bounds
        expected = theirs.fit(X, y).log_marginal_likelihood_value_
    assert (
        NTKRegressor(kernel).fit(X, y).log_marginal_likelihood_value_ > expected - 0.05
    )


def test_the_gradient_by_the_scales_is_that_of_the_evidence(data, monkeypatch):
    minimize, errors = optimize.minimize, []

    def checked(loss, start, **options):
        x = np.random.default_rng(0).normal(start, 0.3)
        slopes = optimize.approx_fprime(x, lambda x: loss(x)[0], 1e-6)
        errors.append(np.abs(slopes - loss(x)[1]).max())
        return minimize(loss, start, **options)

    monkeypatch.setattr(optimize, "minimize", checked)
    NTKRegressor(RBF([1.0] * 4)).fit(data[0], np.c_[data[1], data[0][:, 3] ** 2])
    assert errors[0] < 1e-4


@pytest.mark.parametrize(
    "kernel", [DotProduct(1, "fixed"), RBF(30.0, "fixed")], ids=repr
)
def test_inducing_rows_that_span_the_kernel_give_the_exact_posterior(kernel, rng):
    X = rng.normal(size=(700, 2))
    y = X @ [1, -2] + 0.1 * rng.normal(size=700)
    ours = NTKRegressor(kernel, alpha=0.01, budget=400, random_state=0).fit(X, y)
    theirs = GaussianProcessRegressor(kernel, alpha=0.01, normalize_y=True).fit(X, y)
    assert_same(ours, theirs, X[:20] + 0.1, tolerance=1e-4)


def test_inducing_rows_give_the_textbooks_projected_process(rng):
    X, kernel = rng.normal(size=(300, 3)), NTK(bias_bounds="fixed")
    y, new = np.sin(2 * X[:, 0]), rng.normal(size=(5, 3))
    model = NTKRegressor(kernel, alpha=1e4, budget=40, normalize_y=False).fit(
        X, 1e4 * y
    )
    Z = model._posteriors[0]["centres"]
    Kzz, Kzx, Kzn = kernel(Z), kernel(Z, X), kernel(Z, new)
    inner = np.linalg.inv(1e4 * Kzz + Kzx @ Kzx.T)
    mean, covariance = model.predict(new, return_cov=True)
    assert_allclose(mean, Kzn.T @ inner @ Kzx @ (1e4 * y), 1e-3)
    expected = kernel(new) - Kzn.T @ (np.linalg.inv(Kzz) - 1e4 * inner) @ Kzn
    assert_allclose(covariance, expected, atol=1e-5)


@pytest.mark.parametrize("kernel", [None, *KERNELS], ids=repr)
@pytest.mark.parametrize("budget", [100, 30])
def test_a_torch_device_gives_the_same(kernel, budget, data):
    models = [
        NTKRegressor(kernel, budget=budget, device=device, random_state=0).fit(*data)
        for device in (torch.device("cpu"), "cpu")
    ]
    assert_same(*models, np.r_[data[0][:1], data[0][:8] + 0.1], tolerance=1e-6)
    labels = data[1] > 3
    found = [
        NTKClassifier(kernel, budget=budget, device=device, random_state=0)
        .fit(data[0], labels)
        .predict_proba(data[0] + 0.1)
        for device in ("cpu:0", "cpu")
    ]
    assert_allclose(*found, atol=1e-5)


def test_it_finds_a_kink_in_one_of_twelve_raw_columns(rng):
    Z = rng.uniform(-1, 1, (1000, 12))
    X, truth = 100 + Z * 10.0 ** np.arange(-4, 8), 60 * np.abs(Z[:, 0])
    model = NTKRegressor().fit(X[:400], rng.normal(truth[:400], 0.5))
    assert np.sqrt(np.mean((model.predict(X[400:]) - truth[400:]) ** 2)) < 0.45


@pytest.mark.slow
def test_on_friedman_1_it_beats_boosting_and_its_intervals_cover():
    X, truth = make_friedman1(27_000, random_state=0)
    y, train, test = (
        np.random.default_rng(0).normal(truth),
        slice(24_000),
        slice(24_000, None),
    )
    model = NTKRegressor(random_state=0).fit(X[train], y[train])
    mean, std = model.predict(X[test], return_std=True)
    trees = HistGradientBoostingRegressor(random_state=0).fit(X[train], y[train])
    assert np.std(mean - truth[test]) < 0.7 * np.std(
        trees.predict(X[test]) - truth[test]
    )
    assert 0.87 < np.mean(np.abs(mean - y[test]) < 1.645 * std) < 0.94


def test_hundreds_of_columns_that_all_matter_are_not_overfitted(rng):
    X, weights = rng.normal(size=(1400, 300)), rng.normal(size=(300, 5))
    y, alike = rng.normal(X @ weights / 300**0.5, 0.3), NTK(length_scale=17.0)
    scores = [
        NTKRegressor(k).fit(X[:400], y[:400]).score(X[400:], y[400:])
        for k in (None, alike)
    ]
    assert scores[0] > scores[1] - 0.05


def test_two_columns_are_found_among_a_hundred(rng):
    X = rng.normal(size=(1400, 100))
    y = rng.normal(np.abs(X[:, 0]) + np.sin(2 * X[:, 1]), 0.1)
    assert NTKRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


def test_rounding_does_not_change_seeded_draws(data):
    model = NTKRegressor(NTK(), alpha=0.1).fit(*data)
    new = np.random.default_rng(1).normal(size=(30, 4))
    draws = [model.sample_y(new * (1 + k * 1e-12), random_state=0) for k in range(8)]
    assert np.ptp(draws, axis=0).max() < 1e-6


def test_draws_have_the_predicted_distribution(data):
    model = NTKRegressor().fit(data[0], np.c_[data[1], -10 * data[1]])
    mean, covariance = model.predict(new := data[0][:3] + 0.5, return_cov=True)
    draws = model.sample_y(new, 20_000)
    assert_allclose(draws.mean(axis=2), mean, atol=0.03 * covariance.max() ** 0.5)
    assert_allclose(
        np.cov(draws[:, 1]), covariance[..., 1], atol=0.04 * covariance.max()
    )


def test_repeated_rows_and_heavy_weights_are_not_taken_for_a_lack_of_noise(rng):
    X = rng.normal(size=(150, 2))
    y = rng.normal(X[:, 0])
    plain = NTKRegressor().fit(X, y).predict(X)
    assert_allclose(NTKRegressor().fit(X, y, [1000] * 150).predict(X), plain, atol=1e-3)
    assert_allclose(
        NTKRegressor().fit(X.repeat(2, 0), y.repeat(2)).predict(X), plain, atol=0.1
    )


def test_a_few_distinct_rows_may_fix_the_target(rng):
    X = rng.integers(2, size=(200, 2))
    y = X[:, 0] ^ X[:, 1]
    assert_allclose(NTKRegressor().fit(X, y).predict(X), y, atol=0.01)
    assert_allclose(NTKClassifier().fit(X, y).predict_proba(X)[:, 1], y, atol=0.05)


def test_categories_whose_few_rows_agree_are_not_taken_for_copies(rng):
    levels, effects = rng.integers(200, size=4800), rng.normal(size=200)
    X, y = levels.astype(str)[:, None], rng.random(4800) < expit(3 * effects[levels])
    given = {"column_types": {0: "category"}}
    regressor = NTKRegressor(**given).fit(X[:800], effects[levels[:800]])
    assert regressor.score(X[800:], effects[levels[800:]]) > 0.85
    proba = NTKClassifier(**given).fit(X[:800], y[:800]).predict_proba(X[800:])
    indicators = np.eye(200)[levels]
    linear = LogisticRegression().fit(indicators[:800], y[:800])
    expected = roc_auc_score(y[800:], linear.decision_function(indicators[800:]))
    assert roc_auc_score(y[800:], proba[:, 1]) > expected - 0.03


def test_repeats_do_not_use_up_the_budget(rng):
    levels, means = rng.integers(30, size=400), rng.normal(size=30)
    model = NTKRegressor(budget=64, random_state=0)
    model.fit(np.eye(30)[levels], rng.normal(means[levels], 0.1))
    assert_allclose(model.predict(np.eye(30)), means, atol=0.15)


def test_one_absurd_value_does_not_hide_its_column(rng):
    X = rng.normal(size=(800, 3))
    y = rng.normal(np.sin(2 * X[:, 0]) + X[:, 1] / 2, 0.1)
    X[0, 0] = -99_999
    assert NTKRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_targets_that_are_not_normalised_may_have_any_unit(data):
    small, large = (
        NTKRegressor(normalize_y=False).fit(data[0], k * data[1]) for k in (1, 1e6)
    )
    assert_allclose(large.predict(-data[0]), 1e6 * small.predict(-data[0]), 1e-3)


@pytest.mark.slow
def test_a_classifiers_weights_may_be_counts_or_balance_the_classes(rng):
    model = NTKClassifier(random_state=0).fit(
        [[0], [0], [1], [1]], [0, 1, 0, 1], [450, 50, 50, 450]
    )
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.1, 0.9], atol=0.02)
    X = rng.normal(size=(3400, 3))
    y = X[:, 0] + 0.5 * rng.logistic(size=3400) > 1.8
    model.fit(X[:400], y[:400], compute_sample_weight("balanced", y[:400]))
    found = roc_auc_score(y[400:], model.predict_proba(X[400:])[:, 1])
    assert found > roc_auc_score(y[400:], X[400:, 0]) - 0.04


def test_the_only_class_that_has_weight_is_predicted(data):
    X, y = data[0], np.arange(len(data[0])) % 2
    assert (NTKClassifier().fit(X, y, sample_weight=y).predict(X) == 1).all()


def test_a_class_whose_counts_are_all_0_keeps_its_column():
    X, y = [[0], [1]] * 3, [0, 0, 1, 1, 2, 2]
    proba = NTKClassifier().fit(X, y, [90, 10, 10, 90, 0, 0]).predict_proba(X[:2])
    assert_allclose(proba, [[0.9, 0.1, 0], [0.1, 0.9, 0]], atol=0.05)


def test_the_cntk_needs_no_tuning():
    X, y = load_digits(return_X_y=True)
    X, kernel = X / 16, CNTK(image_shape=(8, 8))
    model = NTKClassifier(kernel).fit(X[:1200:2], y[:1200:2])
    ridge = KernelRidge(1e-6, kernel="precomputed").fit(
        kernel(X[:1200:2]), np.eye(10)[y[:1200:2]]
    )
    expected = np.mean(
        ridge.predict(kernel(X[1::4], X[:1200:2])).argmax(axis=1) == y[1::4]
    )
    assert model.score(X[1::4], y[1::4]) > expected - 0.01 > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("n", "budget"), [(800, 800), (5000, 400)])
def test_probabilities_are_calibrated(n, budget, rng):
    X = rng.normal(size=(n + 2000, 3))
    truth = expit(2 * X[:, 0] - X[:, 1] ** 2)
    y = np.where(rng.random(n) < truth[:n], "yes", "no")
    proba = (
        NTKClassifier(budget=budget, random_state=0)
        .fit(X[:n], y)
        .predict_proba(X[n:])[:, 1]
    )
    for i in np.array_split(np.argsort(proba), 5):
        assert proba[i].mean() == pytest.approx(truth[n:][i].mean(), abs=0.05)


@pytest.mark.parametrize("kind", [NTKRegressor, NTKClassifier])
@pytest.mark.parametrize("budget", [100, 30])
def test_frames_progress_and_files(kind, budget, data, tmp_path, capsys):
    X, y = pd.DataFrame(data[0], columns=list("abcd")), data[1].round()
    save(model := kind(budget=budget).fit(X, y, progress=True), tmp_path / "model")
    assert "Solving" in capsys.readouterr().err
    assert_array_equal(
        load(tmp_path / "model").predict(X), expected := model.predict(X)
    )
    assert_allclose(model.predict(X.iloc[0].to_dict()), expected[:1])
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[list("dcba")])
    with pytest.raises(ValueError, match="holds categories"):
        kind(NTK()).fit(X.assign(e=pd.Categorical([1, 2] * 30)), y)
    with pytest.raises(ValueError, match="device='nowhere' cannot be used"):
        model.set_params(device="nowhere").fit(X, y)
    assert_array_equal(model.set_params(device="cpu").predict(X), expected)


def test_what_cannot_fit_is_refused_at_once(data):
    X = np.zeros((2_000_000, 1))
    with pytest.raises(MemoryError, match="budget"):
        NTKRegressor(budget=10**6).fit(X, X[:, 0])
    with pytest.raises(MemoryError, match="covariance"):
        NTKRegressor().fit(data[0][:, :1], data[1]).predict(X, return_cov=True)


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2, axis=0))


def coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(np.abs(mean - y) < 1.96 * std, axis=0)


def wave(rng, n):
    X = rng.normal(size=(n, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1]


def test_rows_that_a_join_has_repeated_five_times_keep_their_noise():
    errors = []
    for rng in map(np.random.default_rng, range(8)):
        X, truth = wave(rng, 150)
        model = NTKRegressor().fit(X.repeat(5, 0), rng.normal(truth, 0.5).repeat(5))
        assert model.alpha_ > 0.05
        errors.append(error(model, *wave(rng, 1000)))
    assert np.mean(errors) < 0.28


@pytest.mark.parametrize("n_copies", [2, 5])
def test_so_do_repeated_rows_of_small_integers(n_copies, rng):
    X = rng.integers(14, size=(1150, 2))
    truth = np.sin(X[:, 0] / 2) + X[:, 1] / 4
    y = rng.normal(truth[:150], 0.5)
    once, joined = (
        NTKRegressor().fit(X[:150].repeat(k, 0), y.repeat(k)) for k in (1, n_copies)
    )
    assert error(joined, X[150:], truth[150:]) < 1.5 * error(once, X[150:], truth[150:])


def test_a_column_of_row_numbers_may_run_on():
    errors = []
    for rng in map(np.random.default_rng, range(4)):
        X, truth = wave(rng, 1000)
        X = np.c_[X, np.arange(1000)]
        model = NTKRegressor().fit(X[:250], rng.normal(truth[:250], 0.5))
        errors.append(error(model, X[250:], truth[250:]))
    assert np.mean(errors) < 0.22


@pytest.mark.parametrize("remedy", [None, slow("weights"), slow("copies")])
def test_a_rare_class_is_ranked_well(remedy):
    areas = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.normal(size=(11_000, 5))
        y = rng.random(11_000) < expit(-5 + 1.5 * X[:, 0] + X[:, 1])
        i = np.arange(1000).repeat(np.where(y[:1000] & (remedy == "copies"), 40, 1))
        weights = (
            compute_sample_weight("balanced", y[i]) if remedy == "weights" else None
        )
        proba = NTKClassifier().fit(X[i], y[i], weights).predict_proba(X[1000:])
        areas.append(roc_auc_score(y[1000:], proba[:, 1]))
    assert np.mean(areas) > 0.84
    assert min(areas) > 0.82


def test_each_output_has_its_own_noise(rng):
    X, truth = wave(rng, 3250)
    truth = np.c_[truth, X[:, 0] - np.cos(X[:, 1])]
    Y = rng.normal(truth, [0.02, 1.0])
    both, alone = (NTKRegressor().fit(X[:250], y[:250]) for y in (Y, Y[:, 0]))
    new, truth = X[250:], truth[250:]
    # The outputs still share their scales, which costs the precise one something.
    assert error(both, new, truth)[0] < 2.5 * error(alone, new, truth[:, 0])
    assert_allclose(coverage(both, new, Y[250:]), 0.95, atol=0.03)
    assert_allclose(np.sqrt(both.alpha_) * Y[:250].std(axis=0), [0.02, 1.0], 0.3)
    embed = both.embedding_.transform
    for k, kernel in enumerate(both.kernel_):
        theirs = GaussianProcessRegressor(kernel, alpha=0, normalize_y=True)
        expected = theirs.fit(embed(X[:250]), Y[:250, k]).predict(embed(new[:9]), True)
        assert_allclose(np.array(both.predict(new[:9], True))[..., k], expected, 1e-5)


@pytest.mark.parametrize("least", [0.0, 0.01])
def test_a_known_noise_for_each_row_is_sklearns(least, data, rng):
    alpha, kernel = np.resize([least, 0.1, 2.0], 60), KERNELS[0]
    theirs = GaussianProcessRegressor(kernel, alpha=alpha, normalize_y=True).fit(*data)
    ours = NTKRegressor(kernel, alpha=alpha).fit(*data)
    assert_same(ours, theirs, rng.normal(size=(9, 4)))
    for wrong, message in (-alpha, "negative"), (alpha[1:], "59 entries"):
        with pytest.raises(ValueError, match=message):
            NTKRegressor(alpha=wrong).fit(*data)


def test_the_std_is_that_of_a_row_of_the_median_weight_in_any_unit(rng):
    X, weights = rng.normal(size=(240, 2)), np.resize([0.1, 1, 1, 50], 240)
    y = rng.normal(X[:, 0], 0.5 / np.sqrt(weights))
    plain, heavy = (
        NTKRegressor().fit(X, y, k * weights).predict(X / 2, return_std=True)
        for k in (1, 1e6)
    )
    assert_allclose(heavy, plain, atol=1e-6)
    assert_allclose(plain[1], 0.5, 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("budget", [8000, 1000])
def test_intervals_cover_on_4000_rows_with_uneven_and_heavy_tailed_noise(budget, rng):
    """Real tables have such noise, but need a download: the benchmarks run them."""
    X, truth = make_friedman1(10_000, random_state=0)
    y = truth + np.exp(2 * X[:, 0] - 1) * rng.standard_t(4, 10_000)
    model = NTKRegressor(budget=budget, random_state=0).fit(X[:4000], y[:4000])
    assert 0.94 <= coverage(model, X[4000:], y[4000:]) <= 0.97


def test_a_gpus_free_memory_is_checked_and_not_its_total(data, monkeypatch):
    monkeypatch.setattr("sknbandit.gp._torch.check_device", lambda device: device)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (10**5, 80 * 10**9))
    with pytest.raises(MemoryError, match=r"cuda has 0\.0 GB free"):
        NTKRegressor(device="cuda").fit(*data)


def test_a_device_gets_the_factor_once_for_each_fit(data, monkeypatch):
    (X, y), tensor, shapes = data, torch.tensor, []

    def upload(values, **options):
        shapes.append(values.shape)
        return tensor(values, **options)

    model = NTKRegressor(device=torch.device("cpu"))
    monkeypatch.setattr(torch, "tensor", upload)
    for sign in 1, -1:
        model.fit(X, sign * y)
        shapes.clear()
        for _ in range(3):
            assert_allclose(model.predict(X[:5], True)[0], sign * y[:5], atol=0.5)
        assert shapes.count((60, 60)) == 1


def test_conjugate_gradients_give_the_probabilities_of_the_direct_solve(
    rng, monkeypatch
):
    from sknbandit.gp import _batch

    X = rng.normal(size=(2500, 3))
    y = rng.random(2500) < expit(3 * X[:, 0] * X[:, 1])
    monkeypatch.setattr(_batch, "_DOUBLINGS", 0)  # so both get the same inducing rows
    found = []
    for n_rows in (1, 10**9):
        monkeypatch.setattr(_batch, "_ITERATIVE_ROWS", n_rows)
        model = NTKClassifier(NTK(bias_bounds="fixed"), budget=300, random_state=0)
        found.append(model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1])
    assert 0 < np.abs(found[0] - found[1]).mean() < 0.03
    assert np.corrcoef(found)[0, 1] > 0.995


@pytest.mark.slow
def test_intervals_cover_with_more_columns_than_rows():
    covered = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.normal(size=(1100, 200))
        y = X @ rng.normal(size=200) / 200**0.5 + 0.3 * rng.normal(size=1100)
        mean, std = NTKRegressor().fit(X[:100], y[:100]).predict(X[100:], True)
        covered.append(np.abs(y[100:] - mean) < 1.96 * std)
    assert 0.92 < np.mean(covered) < 0.98


def test_a_wide_raw_table_with_weights_and_two_outputs_is_cross_validated(rng):
    X = (
        pd.DataFrame(rng.normal(size=(45, 5)))
        .add_prefix("x")
        .assign(code=[7] * 44 + ["n/a"])
    )
    Y, weights = X[["x0", "x1"]] + rng.normal(size=(45, 2)), rng.integers(1, 4, 45)
    std = NTKRegressor().fit(X, Y, weights).predict(X, return_std=True)[1]
    assert 0.6 < np.median(std) < 2.5


def dated(level, rng, n=600):
    days = np.sort(rng.uniform(0, 300, n))
    dates = pd.Timestamp("2030-01-01") + pd.to_timedelta(days, unit="D")
    X = pd.DataFrame({"x": rng.normal(size=n), "date": dates})
    return X, X["x"].to_numpy() + level(days) + 0.3 * rng.normal(size=n)


def test_intervals_cover_after_the_last_date():
    covered = []
    for rng in map(np.random.default_rng, range(6)):
        walk = 0.3 * rng.normal(size=301).cumsum()
        X, y = dated(lambda days, walk=walk: walk[days.astype(int)], rng, 300)
        model = NTKRegressor().fit(X[:200], y[:200])
        mean, std = model.predict(X[200:], return_std=True)
        covered.append(np.mean(abs(y[200:] - mean) < 1.96 * std))
    assert np.mean(covered) > 0.85
    covariance = model.predict(X[200:], return_cov=True)[1]
    assert_allclose(covariance.diagonal(), std**2)
    assert covariance[-1, -2] > 0.8 * covariance[-2, -2]  # the level is shared


@pytest.mark.parametrize("stray", ["1970-01-01", "2099-12-31"])
@pytest.mark.parametrize("n_stray", [1, 120])
def test_a_placeholder_date_does_not_extend_the_training_period(stray, n_stray, rng):
    walk = 0.3 * rng.normal(size=301).cumsum()
    X, y = dated(lambda days: walk[days.astype(int)], rng)
    i = rng.choice(400, n_stray, replace=False)
    X.loc[i, "date"], y[i] = pd.Timestamp(stray), rng.normal(X["x"][i], 0.3)
    model = NTKRegressor().fit(X[:400], y[:400])
    clean = NTKRegressor().fit(X[:400].drop(i), np.delete(y[:400], i))
    for date in "2029-10-01", "2030-10-01":
        row = pd.DataFrame({"x": [0.0], "date": pd.Timestamp(date)})
        stds = [each.predict(row, return_std=True)[1] for each in (model, clean)]
        assert_allclose(*stds, rtol=0.3)
    assert model.predict(X.loc[i], return_std=True)[1].max() < 1.5  # it was seen


def test_a_placeholder_date_does_not_bring_in_a_cycle_of_the_seasons(rng):
    X, y = dated(np.zeros_like, rng, 200)
    names = TableEmbedding().fit(X, y).get_feature_names_out()
    X.loc[0, "date"] = pd.Timestamp("2099-12-31")
    assert [*TableEmbedding().fit(X, y).get_feature_names_out()] == [*names]


def test_a_burst_of_timestamps_does_not_hide_the_cycles_of_the_other_rows(rng):
    X, y = dated(np.zeros_like, rng, 200)
    names = TableEmbedding().fit(X, y).get_feature_names_out()
    X.loc[20:179, "date"] = X["date"][20] + pd.to_timedelta(np.arange(160), unit="s")
    found = TableEmbedding().fit(X, y).get_feature_names_out()
    cycles = [name for name in names if "cycle" in name]
    assert cycles
    assert [name for name in found if "cycle" in name] == cycles


@pytest.mark.parametrize("size", [0, 3])
def test_a_weekly_cycle_does_not_widen_the_intervals_of_later_dates(size, rng):
    X, y = dated(lambda days: size * (days.astype(int) % 7 < 2), rng)
    std = NTKRegressor().fit(X[:400], y[:400]).predict(X[400:], return_std=True)[1]
    assert std.max() < 0.5


def test_dates_that_move_together_do_not_widen_the_intervals(rng):
    X, nights = dated(lambda days: 0, rng, 400)[0], rng.uniform(0, 30, 400)
    X["end"] = X["date"] + pd.to_timedelta(nights, unit="D")
    y = nights / 10 + 0.1 * rng.normal(size=400)
    std = NTKRegressor().fit(X[:300], y[:300]).predict(X[300:], return_std=True)[1]
    assert np.median(std) < y.std()
