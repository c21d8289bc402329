"""AutoPolicy in single rounds: blocks of updates, the packed form, and heavy keys."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknbandit import ArmBandit, AutoPolicy, make_log
from sknbandit.models.auto import AutoModel, _model, _refit


def world(rng, n_rows, n_arms=3):
    X = rng.normal(size=(n_rows, 3))
    return X, np.sin(2 * X[:, :n_arms]) + 0.1 * rng.normal(size=(n_rows, n_arms))


def trained(rng, n_rows, **options):
    (X, rewards), arms = world(rng, n_rows), rng.integers(3, size=n_rows)
    log = make_log(arms, rewards[np.arange(n_rows), arms])
    return ArmBandit(random_state=0, **options).fit(X, log)


def play(bandit, X, rewards):
    for x, row in zip(X[:, None], rewards, strict=True):
        arm = bandit.select(x).astype(int)
        bandit.partial_fit(x, make_log(arm, row[arm]))


def test_single_rounds_after_a_long_log_call_for_no_refit(rng, monkeypatch):
    bandit, refitted, refits = trained(rng, 5000), AutoModel.refitted, []

    def counted(model, *args, **options):
        refits.append(model.n_rows)
        return refitted(model, *args, **options)

    monkeypatch.setattr(AutoModel, "refitted", counted)
    play(bandit, *world(rng, 600))
    assert refits == []


def test_predictions_reflect_a_reward_at_once_and_choices_within_a_block(rng):
    bandit, x = trained(rng, 600), np.array([[-0.8, 1.6, 1.6]])
    before = bandit.predict_rewards(x)[0]
    worst, proba = before.argmin(), bandit.select_proba(x)
    bandit.partial_fit(x, make_log([worst], [1.0]))
    assert bandit.predict_rewards(x)[0, worst] > before[worst] + 0.2
    for _ in range(600 // 64):
        bandit.partial_fit(x, make_log([worst], [1.0]))
    assert bandit.select_proba(x)[0, worst] > max(0.5, proba[0, worst])


@pytest.mark.parametrize(("arm", "weight"), [(0, 100), ("new", 1)])
def test_a_heavy_row_or_a_new_arms_first_does_not_wait(arm, weight, rng):
    bandit, x = trained(rng, 600).add_arm("new"), np.array([[3.0, 3.0, 3.0]])
    before = bandit.select_proba(x)
    bandit.partial_fit(x, make_log([arm], [-1.0]), [weight])
    assert np.abs(bandit.select_proba(x) - before).max() > 0.01


def test_blocks_give_the_posterior_of_single_updates(monkeypatch):
    found = []
    for size in (1, 32):
        monkeypatch.setattr(_model, "BLOCK_ROWS", size)
        bandit = trained(rng := np.random.default_rng(0), 900)
        X, rewards = world(rng, 50)
        for t in range(40):
            bandit.partial_fit(X[[t]], make_log([t % 3], [rewards[t, t % 3]]))
        found.append(bandit.predict_rewards(X[40:], return_std=True))
    assert_allclose(*found, atol=1e-8)


def test_waiting_rows_are_stored_and_reading_changes_nothing(rng):
    bandit, (X, rewards) = trained(rng, 900), world(rng, 40)
    play(bandit, X[:5], rewards[:5])
    twin = pickle.loads(pickle.dumps(bandit))
    bandit.predict_rewards(X)
    for each in bandit, twin:
        play(each, X[5:], rewards[5:])
    assert_array_equal(twin.select_proba(X), bandit.select_proba(X))


@pytest.mark.parametrize("features", [None, [[0.0], [1.0], [3.0]]])
@pytest.mark.parametrize(("n_rows", "most"), [(27, 1 + 1e-5), (1500, 1.25)])
def test_the_variance_for_choices_is_near_the_exact_one(
    features, n_rows, most, rng, monkeypatch
):
    """It is exact while an arm's rows are all among a row's neighbours."""
    monkeypatch.setattr(_refit, "MIN_RESIDUAL", 0.0)
    bandit = trained(rng, n_rows, arms=range(3), arm_features=features)
    (process,), now, X = bandit._model.processes, 1.0, world(rng, 200)[0]
    posterior, arms = process.posterior, [0, 1, 2]
    if n_rows < 100:
        arms = [arm for arm in arms if len(posterior.exact[arm].roots) <= 10]
    mean, variance = process.contrasts(X, arms, now)
    assert_allclose(mean, process.moments(X, arms, now)[0], atol=1e-8)
    for k, arm in enumerate(arms):
        at = posterior.stages(arm, process.prior.basis.embed(X, now))
        exact = at.own_variance + at.residual_variance
        if features is not None:
            n_shared = len(process.prior.shared) - process.prior.width + 1
            covariance = posterior.shared_covariance(n_shared)
            crossed = posterior.crossed_covariances([arm], covariance)[0]
            left = at.left[:, : len(crossed)]
            exact += np.einsum("ij,jk,ik->i", left, crossed, left)
        assert 1 / most < np.median(np.sqrt(variance[:, k] / exact)) < most
    assert arms


def test_one_row_gets_the_probabilities_that_it_has_in_a_batch(rng):
    bandit, X = trained(rng, 600), world(rng, 30)[0]
    singly = [bandit.select_proba(x)[0] for x in X[:, None]]
    assert_allclose(singly, bandit.select_proba(X), atol=1e-7)


@pytest.mark.parametrize("seed", range(9))
def test_a_bot_that_always_clicks_does_not_choose_for_the_people(seed):
    bandit = ArmBandit(arms=["a", "b"], random_state=seed)
    rng, is_bot, shares = np.random.default_rng(seed), np.arange(1000) < 300, []
    for day in range(28):
        keys = [f"{day} {k}" if k >= 300 else "bot" for k in range(1000)]
        arms = bandit.select(None, keys=keys)
        clicks = is_bot | (rng.random(1000) < np.where(arms == "a", 0.05, 0.08))
        bandit.partial_fit(None, make_log(arms, clicks, keys=keys))
        shares.append(np.mean(arms[~is_bot] == "b"))
    assert np.mean(shares[-7:]) > 0.7


@pytest.mark.parametrize("n_keys", [1, 5, 300])
def test_keys_with_like_numbers_of_rounds_change_nothing(n_keys, rng):
    (X, rewards), keys = world(rng, 300), rng.integers(n_keys, size=300)
    logs = [make_log([0, 1] * 150, rewards[:, 0], keys=k) for k in (None, keys)]
    found = [ArmBandit(AutoPolicy()).fit(X, log).predict_rewards(X) for log in logs]
    assert_array_equal(*found)


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_heavy_key_does_not_make_noise_pass_for_signal(share, rng):
    X, y = rng.normal(size=(1000, 3)), rng.normal(size=1000)
    keys = ["bot" if k < 1000 * share else str(k) for k in range(1000)]
    bandit = ArmBandit().fit(X, make_log(rng.integers(3, size=1000), y, keys=keys))
    mean = bandit.predict_rewards(X)
    standard_error = np.sqrt(3 / (1000 * (1 - share)))  # of an arm's mean, by people
    assert np.sqrt(np.mean(mean**2)) < 2 * standard_error
    assert 0.8 < bandit._model.noise < 1.2


@pytest.mark.parametrize("n_views", [5, 20])
def test_a_heavy_keys_click_rates_stay_click_rates(n_views, rng):
    is_bot = np.arange(600) % 3 == 0
    keys = np.where(is_bot, "bot", np.arange(600).astype(str))
    rates = rng.binomial(n_views, np.where(is_bot, 0.7, 0.05)) / n_views
    log = make_log([0, 1] * 300, rates, keys=keys)
    bandit = ArmBandit().fit(None, log, np.full(600, n_views))
    assert bandit._model.family == "bernoulli"
    assert bandit.predict_rewards(None).max() < 0.1


def test_a_heavy_keys_single_rounds_count_for_little(rng):
    log = make_log([0, 1] * 500, rng.random(1000) < 0.05, keys=np.arange(1000))
    bandit = ArmBandit().fit(None, log)
    before = bandit.predict_rewards(None)[0, 0]
    for _ in range(400):
        bandit.partial_fit(None, make_log([0], [1.0], keys=["bot"]))
    assert before < bandit.predict_rewards(None)[0, 0] < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_an_uncertain_arm_does_not_outbid_one_that_always_pays(seed):
    rng = np.random.default_rng(seed)
    X = np.r_[rng.uniform(-3, 3, (400, 2)), rng.uniform(-1, 1, (30, 2))]
    arms = np.repeat(["sure", "other"], [400, 30])
    log = make_log(arms, (arms == "sure") | (X[:, 0] > 0))
    bandit = ArmBandit(arms=["sure", "other"], random_state=0)
    for i in np.array_split(rng.permutation(430), 215):
        bandit.partial_fit(X[i], log[i])
    unknown = np.c_[rng.uniform(1.5, 3, 50), rng.uniform(-3, 3, 50)]
    assert bandit.select_proba(unknown)[:, 0].mean() > 0.75
