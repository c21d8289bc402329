"""A GPU gives what the processor gives. These run only where there is one."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF

import sknbandit
from sknbandit import CNNUCB, CNTK, NNUCB, NTK, NTKClassifier, NTKRegressor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

X = np.random.default_rng(0).normal(size=(400, 16))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]


def own_network():
    torch.manual_seed(0)
    layers = torch.nn.Linear(16, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)
    return torch.nn.Sequential(*layers).double()


MODELS = {
    "exact": lambda **given: NTKRegressor(**given),
    "inducing": lambda **given: NTKRegressor(NTK(), budget=100, **given),
    "images": lambda **given: NTKRegressor(CNTK(image_shape=(4, 4)), **given),
    "rbf": lambda **given: NTKRegressor(RBF(4.0), budget=100, **given),
    "network": lambda **given: NNUCB(width=32, max_iter=10, **given),
    "pooled": lambda **given: CNNUCB(
        image_shape=(4, 4), width=16, max_iter=10, **given
    ),
    "module": lambda **given: NNUCB(network=own_network(), max_iter=10, **given),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_is_the_same_and_moves_to_the_processor(name, tmp_path):
    here, there = (
        MODELS[name](device=device, random_state=0).fit(X[:300], y[:300])
        for device in ("cpu", "cuda")
    )
    expected = here.predict(X[300:], return_std=True)
    assert_allclose(there.predict(X[300:], return_std=True), expected, atol=1e-6)
    sknbandit.save(there, tmp_path / "model")
    layers = [torch.nn.Sequential, torch.nn.Linear, torch.nn.Tanh]
    moved = sknbandit.load(tmp_path / "model", trusted=layers).set_params(device="cpu")
    assert_allclose(moved.predict(X[300:], return_std=True), expected, atol=1e-6)


@pytest.mark.parametrize("budget", [100, 1000])
def test_a_classifier_is_the_same(budget):
    here, there = (
        NTKClassifier(budget=budget, device=device, random_state=0)
        .fit(X[:300], np.digitize(y[:300], [-0.5, 0.5]))
        .predict_proba(X[300:])
        for device in ("cpu", "cuda")
    )
    assert_allclose(there, here, atol=1e-6)
