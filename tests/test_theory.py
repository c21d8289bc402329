import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import eval_legendre

from sknbandit import (
    CNTK,
    NTK,
    NTKUCB,
    EmpiricalNTK,
    InformationGainDisplay,
    KernelUCB,
    simulate,
    theory,
)
from sknbandit.environments import GPEnv, RKHSEnv, _synthetic
from sknbandit.environments._synthetic import on_sphere


@pytest.mark.parametrize(
    "kernel", [NTK(), CNTK(), EmpiricalNTK(width=16, random_state=0)]
)
def test_information_gain_is_the_log_determinant_and_lemma_c2s_sum(data, kernel):
    X, y = data
    policy, variances = KernelUCB(kernel, sigma=0.3, normalize_y=False), [1.0]
    for t in range(60):
        policy.partial_fit(X[[t]], y[[t]])
        variances += [policy.predict(X[[(t + 1) % 60]], True)[1][0] ** 2]
    lemma = 0.5 * np.log1p(np.array(variances[:60]) / 0.09).cumsum()
    assert_allclose(theory.information_gain(kernel, X, 0.3, cumulative=True), lemma)
    log_det = np.linalg.slogdet(np.eye(60) + kernel(X) / 0.09)[1] / 2
    assert_allclose(
        [policy.information_gain_, theory.information_gain(kernel, X, 0.3)], log_det
    )


def test_greedy_brackets_the_maximum(rng):
    pool = on_sphere(7, 3, rng)
    lower, upper, rows = theory.max_information_gain(NTK(), pool, 4, 0.5)
    sequences = itertools.combinations_with_replacement(pool, 4)
    best = max(theory.information_gain(NTK(), X, 0.5) for X in sequences)
    assert lower[-1] - 1e-12 <= best <= upper[-1]
    assert_allclose(
        lower, theory.information_gain(NTK(), pool[rows], 0.5, cumulative=True)
    )


def test_the_cntk_gains_less(rng):
    X = on_sphere(300, 8, rng)
    dense, shifted = (
        theory.information_gain(k(1, bias=0), X, 0.1) for k in (NTK, CNTK)
    )
    assert shifted < 0.8 * dense


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("d", [2, 3, 5])
def test_eigenvalues_decay_as_k_to_the_minus_d(d, depth):
    eigenvalues = theory.spectrum(NTK(depth, bias=0), d, n_degrees=101).eigenvalues
    k = np.arange(50, 101, 2)
    law = theory.fit_power_law(eigenvalues[k], t=k + (d - 2) / 2)
    assert law.exponent == pytest.approx(-d, abs=0.1)


def test_eigenvalues_sum_back_to_the_kernel(rng):
    mu, counts = theory.spectrum(NTK(), 3, n_degrees=300)
    X = on_sphere(20, 3, rng)
    series = (mu * counts) @ eval_legendre(np.arange(300)[:, None], X[1:] @ X[0])
    assert_allclose(series, NTK()(X[:1], X[1:])[0], atol=1e-5)
    assert mu @ counts == pytest.approx(1, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("image_shape", [(4,), (2, 2), (2, 1, 2)])
def test_lemma_5_1_gives_the_eigenvalues_of_a_large_gram_matrix(rng, image_shape):
    kernel, X = (
        CNTK(2, image_shape=image_shape, normalize=False),
        on_sphere(1500, 4, rng),
    )
    mu, counts = theory.spectrum(kernel, 4, n_degrees=300)
    expected = np.repeat(mu[:4], counts[:4].astype(int))
    found = np.linalg.eigvalsh(kernel(X) / 1500)[::-1][: len(expected)]
    assert_allclose(found, expected, rtol=0.25)
    assert mu @ counts == pytest.approx(kernel.diag(X).mean(), rel=0.02)


@pytest.mark.parametrize("kernel", [CNTK(), NTK(length_scale=[1, 2, 3])])
def test_kernels_without_such_a_spectrum(kernel):
    with pytest.raises(ValueError, match=r"normalize=False|angle alone"):
        theory.spectrum(kernel, 3)


@pytest.mark.slow
def test_lemma_c1_and_theorem_3_2_hold_as_often_as_promised():
    env, t = GPEnv(NTK(), n_features=3, n_arms=5, noise=0.1), np.arange(1, 31)
    prior = NTKUCB(beta="theory", delta=0.2, sigma=0.1, normalize_y=False)
    covered, bounded, errors = [], [], []
    for seed in range(80):
        result, rounds = (
            simulate(prior, env, 30, random_state=seed),
            env.sample(30, random_state=seed),
        )
        bound = theory.regret_bound(t, result.information_gain, 5, 0.1, delta=0.2)
        bounded.append((result.regret <= bound).all())
        policy, z = NTKUCB(**prior.get_params()), [rounds.expected_rewards[0]]
        for k in range(1, 30):
            policy.partial_fit(
                rounds.contexts[k - 1, [result.actions[k - 1]]], result.rewards[[k - 1]]
            )
            mean, std = policy.predict(rounds.contexts[k], return_std=True)
            z.append((rounds.expected_rewards[k] - mean) / std)
        covered.append(
            (np.square(z).max(axis=1) <= theory.gp_beta(t, 5, delta=0.2)).all()
        )
        errors.append(z)
    assert np.mean(covered) >= 0.8
    assert np.mean(bounded) >= 0.8
    assert np.std(errors) == pytest.approx(
        1, abs=0.05
    )  # the intervals are not just wide


@pytest.mark.slow
@pytest.mark.parametrize("joint", [5000, 3])
def test_gp_env_has_the_kernels_covariance(rng, monkeypatch, joint):
    monkeypatch.setattr(_synthetic, "_JOINT", joint)
    pool = rng.standard_normal((4, 5))
    pool[1] = np.roll(pool[0], 2)
    env = GPEnv(CNTK(bias=0), pool=pool)
    draws = np.array([env._expected(pool, seed) for seed in range(2000)])
    assert_allclose(draws.T @ draws / 2000, CNTK(bias=0)(pool), atol=0.08)
    assert_allclose(draws[:, 0], draws[:, 1], atol=1e-3)


def test_rkhs_env_has_the_norm(rng):
    rounds = RKHSEnv(CNTK(), 3.0, pool=rng.standard_normal((8, 4))).sample(
        1, random_state=0
    )
    f = rounds.expected_rewards[0]
    assert f @ np.linalg.solve(CNTK()(rounds.contexts[0]), f) == pytest.approx(9)


def test_rates_have_the_papers_exponents():
    t = np.logspace(100, 101, 5)
    gain = theory.information_gain_rate(t, 4, 0.1)
    assert theory.fit_power_law(gain, t=t).exponent == pytest.approx(3 / 4, abs=0.01)
    convolved = theory.information_gain_rate(t, 4, 0.1, convolutional=True)
    assert_allclose(gain / convolved, 4 ** (3 / 4), rtol=0.01)
    law = theory.fit_power_law(theory.regret_rate(t, 4, convolutional=True), t=t)
    assert_allclose(law, (7 / 8, 4 ** (-3 / 8)))


def test_display():
    result = simulate(NTKUCB(), GPEnv(NTK(), n_features=2), 20, random_state=0)
    (line,) = InformationGainDisplay.from_results(result).lines_
    assert_allclose(line.get_ydata(), result.information_gain)
