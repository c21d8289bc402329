"""GP-BUCB, against sklearn's Gaussian process."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.preprocessing import StandardScaler

from sknbandit import NTKUCB, AutoPolicy, KernelTS, KernelUCB, SupNTKUCB, make_pipeline


def test_each_is_chosen_as_if_the_earlier_ones_had_been_observed(data, rng):
    (X, y), Z = data, rng.normal(size=(300, 4))
    policy = KernelUCB(Matern(2.0), beta=9, sigma=0.2, normalize_y=False).fit(X, y)
    gp = GaussianProcessRegressor(Matern(2.0), alpha=0.04, optimizer=None)
    mean, expected = gp.fit(X, y).predict(Z), []
    for _ in range(12):
        gp.fit(np.r_[X, Z[expected]], np.r_[y, mean[expected]])
        bounds = mean + 3 * gp.predict(Z, return_std=True)[1]
        bounds[expected] = -np.inf
        expected.append(bounds.argmax())
    assert policy.select_batch(Z, 12).tolist() == expected
    assert expected != policy.select(Z, top_k=12).tolist()
    assert policy.select(Z) == expected[0]


@pytest.mark.parametrize("kind", [NTKUCB, KernelTS, AutoPolicy])
def test_a_batch_spreads_where_the_top_few_are_one_point(kind, rng):
    X, Z = rng.uniform(-1, 1, (12, 2)), rng.uniform(-1, 1, (3000, 2))
    policy = make_pipeline(StandardScaler(), kind(beta=4, random_state=0))
    assert len(set(policy.fit_transformers(Z).select_batch(Z, 8))) == 8
    policy.partial_fit(X, np.cos(2 * X).sum(axis=1))
    batch, top = policy.select_batch(Z, 8), np.argsort(-policy.acquisition(Z))[:8]
    assert len(set(batch)) == 8
    assert batch[0] == top[0]
    # AutoPolicy takes a dozen rewards for noisy, so one more would teach it little.
    summary, factor = (np.mean, 1) if kind is AutoPolicy else (np.min, 3)
    assert summary(pdist(Z[batch])) > factor * summary(pdist(Z[top]))


def test_what_it_cannot_do_is_refused():
    with pytest.raises(ValueError, match="only 2 candidates"):
        NTKUCB().select_batch([[0], [1]], 3)
    with pytest.raises(TypeError, match="cannot choose a batch"):
        SupNTKUCB().select_batch([[0], [1]], 2)
