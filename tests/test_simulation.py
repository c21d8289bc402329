import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import plain_loop
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from sknbandit import (
    NTKUCB,
    ArmBandit,
    KernelUCB,
    LinUCB,
    RegretDisplay,
    compare,
    simulate,
)
from sknbandit.environments import ClassificationEnv, FunctionEnv

X, y = load_digits(return_X_y=True)
DIGITS = ClassificationEnv(X / 16, y)
SADDLE = FunctionEnv(lambda X: X[:, 0] * X[:, 1], n_features=3, n_arms=4)


@pytest.mark.slow
@given(
    policy=st.sampled_from(
        [
            NTKUCB(),
            NTKUCB(beta="theory", normalize_y=False),
            KernelUCB(RBF(2.0) + WhiteKernel(0.1)),
            LinUCB(epsilon=0.1),
        ]
    ),
    env=st.sampled_from([DIGITS, SADDLE]),
    batch_size=st.sampled_from([1, 2, 7, 100]),
    delay=st.sampled_from([0, 1, 30, 270, 1000]),
)
def test_looking_ahead_changes_no_choice(policy, env, batch_size, delay):
    result = simulate(
        policy, env, 300, batch_size=batch_size, delay=delay, random_state=2
    )
    player = type(policy)(**policy.get_params(deep=False)).set_params(random_state=2)
    if env is DIGITS:
        player = ArmBandit(player, arms=range(10))
    rounds = env.sample(300, random_state=2)
    assert result.actions.tolist() == plain_loop(player, rounds, batch_size, delay)
    assert result.policy.information_gain_ == pytest.approx(player.information_gain_)


def test_unscaled_features_do_not_upset_looking_ahead():
    env = ClassificationEnv(X[:, 20:24] * 1e7 + 1, y % 2)
    result = simulate(LinUCB(sigma=1), env, 200, random_state=0)
    bandit = ArmBandit(LinUCB(sigma=1), arms=[0, 1], random_state=0)
    assert result.actions.tolist() == plain_loop(
        bandit, env.sample(200, random_state=0)
    )


def test_the_result_adds_up():
    policy = NTKUCB(sigma=0.3)
    result = simulate(policy, SADDLE, 80, random_state=0)
    rounds, t = SADDLE.sample(80, random_state=0), np.arange(80)
    chosen = rounds.contexts[t, result.actions]
    lost = rounds.expected_rewards.max(axis=1) - chosen[:, 0] * chosen[:, 1]
    assert_allclose(result.regret, lost.cumsum())
    assert_array_equal(result.rewards, rounds.rewards[t, result.actions])
    assert vars(policy) == vars(NTKUCB(sigma=0.3))
    for n in (1, 30, 80):
        gain = policy.fit(chosen[:n], result.rewards[:n]).information_gain_
        assert result.information_gain[n - 1] == pytest.approx(gain)
    assert result.to_frame().loc[80, "regret"] == result.regret[-1]


class Last:
    """A user's own policy."""

    n_rows = 0

    def select(self, Z):
        return len(Z) - 1

    def partial_fit(self, X, y):
        self.n_rows += len(y)


def test_a_users_policy_is_played_through_its_own_methods():
    result = simulate(Last(), SADDLE, 10, batch_size=3, delay=2)
    assert result.actions.tolist() == [3] * 10
    assert result.policy.n_rows == 10


def test_a_bandit_keeps_its_own_arms():
    result = simulate(ArmBandit(arms=[7, 2]), DIGITS, 100, random_state=0)
    assert set(result.actions) == {2, 7}
    assert result.regret[-1] == 100 - result.rewards.sum()
    with pytest.raises(ValueError, match="'a'"):
        simulate(ArmBandit(arms=["a"]), DIGITS, 10)
    with pytest.raises(ValueError, match="fitted ArmBandit"):
        simulate(NTKUCB().fit(X[:5], y[:5]), DIGITS, 10)
    with pytest.raises(TypeError, match="bare policy"):
        simulate(ArmBandit(arms=range(4)), SADDLE, 10)


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.coo_array, np.ndarray.tolist])
def test_forms_of_a_data_set(form):
    result = simulate(LinUCB(), ClassificationEnv(form(X / 16), y), 40, random_state=0)
    assert_array_equal(
        result.actions, simulate(LinUCB(), DIGITS, 40, random_state=0).actions
    )


def test_every_row_is_played_before_any_comes_again():
    env = ClassificationEnv(np.arange(7)[:, None], list("abababa"))
    rows = env.sample(14, random_state=0).contexts.reshape(2, 7)
    assert_array_equal(np.sort(rows), [range(7)] * 2)


def test_noise_and_pools():
    rounds = SADDLE.sample(2000, random_state=0)
    assert np.std(rounds.rewards - rounds.expected_rewards) == pytest.approx(
        0.1, rel=0.05
    )
    assert_allclose(np.linalg.norm(rounds.contexts, axis=2), 1)
    env = FunctionEnv(np.ravel, pool=[[0.1], [0.6]], noise="bernoulli")
    rounds = env.sample(2000, random_state=0)
    assert_array_equal(np.sort(rounds.expected_rewards), [[0.1, 0.6]] * 2000)
    clicks = rounds.rewards[rounds.expected_rewards == 0.6]
    assert clicks.mean() == pytest.approx(0.6, abs=0.03)
    with pytest.raises(ValueError, match="all rows at once"):
        FunctionEnv(np.sum, n_features=2).sample(3)


@pytest.mark.slow
def test_compare_gives_every_policy_the_same_rounds():
    policies = [NTKUCB(), NTKUCB(), LinUCB()]
    serial = compare(policies, SADDLE, 60, n_repeats=2, random_state=5)
    parallel = compare(policies, SADDLE, 60, n_repeats=2, random_state=5, n_jobs=2)
    assert list(serial) == ["NTKUCB()", "NTKUCB() (2)", "LinUCB()"]
    assert_array_equal(serial.regret["NTKUCB()"], parallel.regret["NTKUCB() (2)"])
    regret = serial.regret["LinUCB()"]
    assert_array_equal(regret[1], simulate(LinUCB(), SADDLE, 60, random_state=6).regret)
    assert serial.to_frame().loc["LinUCB()", "regret"] == regret[:, -1].mean()
    assert len(str(serial).splitlines()) == 4

    display = RegretDisplay.from_results(serial)
    assert [line.get_label() for line in display.lines_] == list(serial)
    assert_allclose(display.lines_[2].get_ydata(), regret.mean(axis=0))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing"])
def test_compare_shows_progress_on_any_backend(backend, capsys):
    arguments = {"linear": ArmBandit(LinUCB())}, DIGITS, 5
    expected = compare(*arguments, n_repeats=3, random_state=0)
    assert not capsys.readouterr().err
    with joblib.parallel_config(backend, n_jobs=2):
        runs = compare(*arguments, n_repeats=3, progress=True, random_state=0)
    assert "3/3" in capsys.readouterr().err
    assert_array_equal(runs.regret["linear"], expected.regret["linear"])
