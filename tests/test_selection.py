import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF

from sknbandit import NTKUCB, KernelUCB, LinUCB


@pytest.fixture
def policy(data):
    return NTKUCB(random_state=0).fit(*data)


def test_slates_are_ordered_by_the_bound(policy, rng):
    Z = rng.standard_normal((8, 4))
    assert_array_equal(policy.select(Z, top_k=8), np.argsort(-policy.acquisition(Z)))


def test_slot_probabilities_are_given_the_earlier_slots(policy, rng):
    Z = np.tile(rng.standard_normal((4, 4)), (50, 1, 1))
    slates, chances = policy.set_params(epsilon=0.4).select(
        Z, top_k=2, return_proba=True
    )
    left = np.arange(4) != slates[:, :1]
    expected = policy.select_proba(Z, available=left)[range(50), slates[:, 1]]
    assert_allclose(chances[:, 1], expected)


def test_theory_beta_is_that_of_theorem_3_2(policy, data):
    X = data[0][:7]
    mean, std = policy.predict(X, return_std=True)
    beta = 2 * np.log(7 * 61**2 * np.pi**2 / (6 * 0.1))
    bounds = policy.set_params(beta="theory", delta=0.1).acquisition(X)
    assert_allclose(bounds, mean + np.sqrt(beta) * std)


def test_a_schedule_is_told_the_round_and_the_available_arms(policy):
    calls = []
    policy.set_params(beta=lambda t, n_arms: calls.append((t, n_arms)) or 1)
    policy.select(np.ones((2, 3, 4)), available=[[1, 1, 0], [1, 1, 1]])
    assert calls == [(61, 2), (61, 3)]
    with pytest.raises(ValueError, match=r"beta\(t, n_arms\)"):
        policy.set_params(beta=lambda t, n_arms: np.nan).select(np.ones((3, 4)))


@pytest.mark.parametrize("kind", [NTKUCB, LinUCB])
@pytest.mark.parametrize(("unit", "offset"), [(1000, 50), (1e-100, 0), (1, 1e9)])
def test_the_unit_of_the_rewards_does_not_matter(kind, data, rng, unit, offset):
    (X, y), Z = data, rng.standard_normal((200, 5, 4))
    scaled = kind(random_state=0).fit(X, unit * y + offset)
    assert_array_equal(scaled.select(Z), kind(random_state=0).fit(X, y).select(Z))


def test_a_kernel_changed_in_place_is_noticed(data):
    policy = KernelUCB(RBF()).fit(*data)
    before = policy.predict(data[0])
    policy.kernel.length_scale = 3.0
    assert_array_equal(policy.predict(data[0]), before)
    with pytest.raises(ValueError, match="kernel changed"):
        policy.partial_fit(*data)


def test_score_is_the_share_of_the_attainable_gain(rng):
    X = rng.standard_normal((1000, 1))
    y = 5 + X[:, 0]
    assert LinUCB(beta=0).fit(X, y).score(X, y) == pytest.approx(1)
    assert abs(LinUCB(epsilon=1).fit(X, y).score(X, y)) < 0.1
    assert LinUCB().fit(X, y).score(X, np.full(1000, 0.1)) == 0
    assert LinUCB().fit(X, y).score(X[:1], y[:1]) == 0
    # Of the rows 0, 1 and 5, the worst is 2 below their mean and the best 3 above.
    backwards = LinUCB(beta=0, sigma=1).fit(X, -y)
    assert backwards.score([[0], [1], [5]], [0, 1, 5]) == pytest.approx(-2 / 3)
    assert backwards.score([[0], [1], [5], [-9]], [0, 1, 5, 7], [2, 2, 2, 0]) == (
        pytest.approx(-2 / 3)
    )


def test_score_depends_on_beta_and_is_repeatable(data):
    X, y = data
    scores = [NTKUCB(beta=b).fit(X[:20], y[:20]).score(X, y) for b in (0.1, 0.1, 1e3)]
    assert scores[0] == scores[1] != scores[2]
