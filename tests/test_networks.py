import contextlib
import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import state_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from torch import nn

from sknbandit import (
    CNNUCB,
    CNTK,
    CNTKUCB,
    NNUCB,
    NTK,
    NTKUCB,
    ArmBandit,
    EmpiricalNTK,
    GradientFeatures,
    KernelUCB,
    NeuralUCB,
    load,
    make_log,
    save,
)


class Paper:
    """Section 2.2's network on block vectors, written plainly, with given weights."""

    def __init__(self, network, n_arms=1, convolves=False):
        first = [network.start(f"input@{arm}") for arm in range(n_arms)]
        hidden = [
            W for k in range(1, network.depth) for W in network.start(f"hidden{k}")
        ]
        weights = [np.concatenate(first), *hidden, network.start("output")]
        self.weights = [torch.tensor(W).double().requires_grad_() for W in weights]
        self.n_arms, self.convolves, self.m = n_arms, convolves, network.width

    def __call__(self, x, arm=0):
        shifts = range(len(x) if self.convolves else 1)
        return sum(self.dense(np.roll(x, s), arm) for s in shifts) / len(shifts)

    def dense(self, x, arm):
        z = torch.tensor(np.kron(np.eye(self.n_arms)[arm], [*x, 1]))
        first, *hidden, last = self.weights
        f = z @ first
        for halves in zip(hidden[::2], hidden[1::2], strict=True):
            f = (2 / (self.m / 2)) ** 0.5 * f.relu() @ torch.block_diag(*halves)
        return 2**0.5 * f.relu() @ last

    def features(self, X, arms=None):
        arms = np.zeros(len(X), int) if arms is None else arms
        outputs = map(self, X, arms)
        return np.array([gradient(f, self.weights) for f in outputs]) / self.m**0.5


def gradient(output, weights):
    return torch.cat([g.ravel() for g in torch.autograd.grad(output, weights)]).numpy()


def unit(G):
    return G / np.linalg.norm(G, axis=1, keepdims=True)


def module(n_features=4):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = nn.Linear(n_features, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout()
        return nn.Sequential(*layers, nn.Linear(16, 1))


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("image_shape", [None, (4,)])
def test_empirical_ntk_is_the_gram_matrix_of_autograd(data, depth, image_shape):
    X = data[0][:8]
    params = {
        "depth": depth,
        "width": 20,
        "image_shape": image_shape,
        "random_state": 0,
    }
    transformer = GradientFeatures(normalize=False, **params).fit(X)
    G = Paper(transformer._kernel.network, convolves=bool(image_shape)).features(X)
    assert_allclose(transformer.transform(X), G, atol=1e-12)
    assert_allclose(EmpiricalNTK(normalize=False, **params)(X, X[:3]), G @ G[:3].T)
    assert_allclose(EmpiricalNTK(**params)(X), unit(G) @ unit(G).T)


def test_empirical_ntk_of_a_users_module(data):
    X, net = data[0][:8], module().double().eval()
    G = np.array([gradient(net(torch.tensor(x[None])), [*net.parameters()]) for x in X])
    assert_allclose(EmpiricalNTK(module(), normalize=False)(X), G @ G.T)


@pytest.mark.parametrize(
    ("limit", "params"),
    [
        (NTK(2, normalize=False), {"depth": 2}),
        (CNTK(pool_size=3, normalize=False), {"depth": 1, "pool_size": 3}),
    ],
)
def test_empirical_ntk_tends_to_the_limit(data, limit, params):
    X, errors = data[0][:10], []
    for width in (16, 128, 2048):
        kernels = [
            EmpiricalNTK(width=width, normalize=False, random_state=seed, **params)(X)
            for seed in range(16)
        ]
        errors.append(np.mean(abs(kernels - limit(X))) / limit(X).mean())
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
    assert errors[2] < 0.08


def test_an_unseeded_kernel_is_one_function_and_a_policy_seeds_it(data):
    X, kernel = data[0], EmpiricalNTK(width=8)
    assert_array_equal(clone(kernel)(X), kernel(X))
    first, second = (
        KernelUCB(EmpiricalNTK(width=8), random_state=0).fit(*data) for _ in range(2)
    )
    assert_array_equal(first.predict(X), second.predict(X))


@pytest.mark.parametrize("covariance", ["exact", "diag"])
@pytest.mark.parametrize("kind", [NNUCB, CNNUCB])
def test_std_is_algorithm_3s_with_the_full_matrix(data, rng, kind, covariance):
    (X, y), arms = data, rng.integers(2, size=60)
    policy = kind(2, width=24, covariance=covariance, sigma=0.3, normalize_y=False)
    bandit = ArmBandit(policy, arms=range(3), random_state=0)
    for i in (slice(1), slice(1, 40)):
        bandit.partial_fit(X[i], make_log(arms[i], y[i]))
    paper = Paper(bandit._model.network, 3, convolves=kind is CNNUCB)
    G = unit(paper.features(X[:40], arms[:40]))
    Z = 0.09 * np.eye(G.shape[1]) + G.T @ G
    Z = Z if covariance == "exact" else np.diag(np.diag(Z))
    g = unit(paper.features(X[35:].repeat(3, axis=0), np.tile(range(3), 25)))
    expected = 0.3 * np.sqrt(np.sum(g * np.linalg.solve(Z, g.T).T, axis=1))
    assert_allclose(bandit.predict_rewards(X[35:], True)[1].ravel(), expected)
    assert bandit.information_gain_ == pytest.approx(np.linalg.slogdet(Z / 0.09)[1] / 2)


def test_gd_is_algorithm_4(data, rng):
    X, y, arms = data[0][:10], data[1][:10], rng.integers(2, size=10)
    policy = NNUCB(2, width=24, solver="gd", max_iter=7, sigma=0.5, normalize_y=False)
    bandit = ArmBandit(policy, arms=[0, 1], random_state=0)
    for i in (slice(6), slice(6, 10)):  # the second call starts from scratch
        bandit.partial_fit(X[i], make_log(arms[i], y[i]))

    paper = Paper(bandit._model.network, 2)
    assert all(abs(paper(x, 1).item()) < 1e-12 for x in X)
    scales, start = (
        np.linalg.norm(paper.features(X, arms), axis=1),
        copy.deepcopy(paper),
    )
    for _ in range(7):
        f = torch.stack(list(map(paper, X, arms))) / torch.tensor(scales)
        moved = zip(paper.weights, start.weights, strict=True)
        loss = (f - torch.tensor(y)).square().sum()
        loss += 24 * 0.25 * sum((W - W0).square().sum() for W, W0 in moved)
        steps = torch.autograd.grad(loss, paper.weights)
        for W, step in zip(paper.weights, steps, strict=True):
            W.data -= 0.5 / (2 * 24 * 10 + 24 * 0.25) * step
    expected = [f.item() for f in map(paper, X, arms)] / scales
    assert_allclose(bandit.predict_rewards(X)[range(10), arms], expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("finite", "infinite"),
    [
        (NNUCB(1, solver="gd", max_iter=300), NTKUCB(1)),
        (NNUCB(1), NTKUCB(1)),
        (CNNUCB(covariance="exact", solver="gd", max_iter=300), CNTKUCB()),
    ],
)
def test_a_wide_network_comes_near_the_gp(data, finite, infinite):
    X, y = data[0], data[1][:15]
    mean, std = clone(infinite).set_params(sigma=0.5).fit(X[:15], y).predict(X, True)
    finite = clone(finite).set_params(width=4096, sigma=0.5, random_state=0)
    ours = finite.fit(X[:15], y).predict(X, True)
    assert_allclose(ours, (mean, std), atol=0.06 * y.std())


def test_sgd_trains_in_every_hundredth_round_after_the_thousandth(rng):
    X, y = rng.standard_normal((1100, 2)), rng.random(1100)
    policy = NNUCB(
        1, width=24, solver="sgd", max_iter=5, normalize_y=False, random_state=0
    )
    means = [
        policy.partial_fit(X[i], y[i]).predict(X[:1])[0]
        for i in np.split(np.arange(1100), [999, 1000, 1001, 1099])
    ]
    assert (np.diff(means) != 0).tolist() == [True, False, False, True]


def test_sgd_stops_at_tol(data):
    X, y = data[0][:5], data[1][:5]
    policy = NNUCB(1, solver="sgd", sigma=1e-3, tol=0.05, random_state=0)
    early = np.mean((policy.fit(X, y).predict(X) - y) ** 2) / y.var()
    late = np.mean((policy.set_params(tol=0).fit(X, y).predict(X) - y) ** 2) / y.var()
    assert 100 * late < early < 0.05


def test_max_iter_0_freezes_the_network_but_not_the_variance(data):
    X, y = data
    policy = NNUCB(width=16, normalize_y=False, random_state=0).partial_fit(
        X[:9], y[:9]
    )
    mean, std = policy.predict(X, return_std=True)
    after = policy.set_params(max_iter=0).partial_fit(X, y).predict(X, return_std=True)
    assert_array_equal(after[0], mean)
    assert (after[1] < std).all()


@pytest.mark.parametrize("solver", ["adam", "gd", "sgd"])
def test_divergence_names_the_rate_and_keeps_the_weights(data, solver):
    policy = NNUCB(width=16, solver=solver, max_iter=3, random_state=0).partial_fit(
        *data
    )
    before = state_of(policy)
    with pytest.raises(ValueError, match="learning_rate=1000"):
        policy.set_params(learning_rate=1e3).partial_fit(*data)
    assert state_of(policy.set_params(learning_rate=None)) == before


def test_neural_ucb_takes_gradients_at_the_current_weights(data):
    X, y = data
    policy = NeuralUCB(1, width=24, sigma=0.3, normalize_y=False, random_state=0)
    posterior = policy.fit(X[:20], y[:20])._model
    paper = Paper(posterior.network)
    scales = np.linalg.norm(paper.features(X), axis=1, keepdims=True)
    G = (paper.features(X) / scales)[:20]  # learned before any training
    for W, name in zip(paper.weights, ["input@0", "output"], strict=True):
        W.data = torch.tensor(posterior.training.weights[name]).double()
    g, Z = paper.features(X) / scales, 0.09 * np.eye(G.shape[1]) + G.T @ G
    expected = 0.3 * np.sqrt(np.sum(g * np.linalg.solve(Z, g.T).T, axis=1))
    assert_allclose(policy.predict(X, return_std=True)[1], expected)


class Casts(nn.Linear):
    def forward(self, x):
        return super().forward(x.float())


@pytest.mark.slow
def test_a_users_module_learns_and_is_left_alone(data):
    X, y, net = data[0], data[0] @ [1, -1, 0, 2], module()
    weights, generator = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        policy = NNUCB(network=net, random_state=0).fit(X, y)
    assert np.corrcoef(policy.predict(X), y)[0, 1] > 0.97
    assert net.training
    assert all(torch.equal(weights[name], v) for name, v in net.state_dict().items())
    assert torch.equal(generator, torch.get_rng_state())
    policy = NNUCB(network=Casts(4, 1), random_state=0).fit(X, y)
    assert np.corrcoef(policy.predict(X), y)[0, 1] > 0.9


def test_a_users_convolution_gets_channels_first(rng):
    net = nn.Sequential(nn.Conv2d(2, 1, (3, 4), bias=False))
    X = rng.standard_normal((5, 3, 4, 2))
    features = GradientFeatures(net, image_shape=(3, 4, 2), normalize=False)
    assert_allclose(
        features.fit_transform(X.reshape(5, -1)), np.moveaxis(X, 3, 1).reshape(5, -1)
    )


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"network": module(5)}, "cannot take rows of 4"),
        ({"network": nn.Linear(4, 2)}, "one number for each row"),
        ({"network": "mlp"}, "torch.nn.Module"),
        ({"width": 7}, "even"),
        ({"device": "abacus"}, "device"),
        ({"solver": "lbfgs"}, "solver"),
        ({"covariance": "full"}, "covariance"),
        ({"learning_rate": 0}, "learning_rate"),
    ],
)
def test_bad_parameters_are_named(data, params, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        NNUCB(**params).fit(*data)


def test_threads_change_nothing(rng):
    X, y, results = rng.random((70, 784)), rng.random(70), []
    for n_threads in (2, 1):
        torch.set_num_threads(n_threads)
        results.append(NNUCB(max_iter=1, random_state=0).partial_fit(X, y).predict(X))
        assert torch.get_num_threads() == n_threads
    assert_array_equal(*results)


def test_a_model_from_another_device_can_be_moved(data):
    policy = NNUCB(width=16, random_state=0).partial_fit(*data)
    expected = policy.predict(data[0])
    policy._model.network.device = "cuda:7"  # as it would have been stored
    assert_array_equal(
        policy.set_params(device=torch.device("cpu")).predict(data[0]), expected
    )
    policy.partial_fit(*data)


def test_a_wrong_solver_shows_at_the_first_choice():
    with pytest.raises(ValueError, match="solver must be"):
        NNUCB(solver="newton").select([[0.0], [1.0]])


def test_a_module_cannot_change_under_the_model(data):
    def module(activation):
        layers = torch.nn.Linear(4, 3), activation, torch.nn.Linear(3, 1)
        return torch.nn.Sequential(*layers)

    policy = NNUCB(network=module(torch.nn.Tanh()), max_iter=0).partial_fit(*data)
    with pytest.raises(ValueError, match="network changed"):
        policy.set_params(network=module(torch.nn.ReLU())).partial_fit(*data)


@pytest.mark.parametrize("name", ["network", "kernel__network"])
@pytest.mark.parametrize("change", ["weight", "buffer", "argument"])
def test_nor_can_its_weights_or_arguments(data, name, change):
    X, y = data[0][:5], data[1][:5]
    policy = NNUCB() if name == "network" else KernelUCB(EmpiricalNTK())
    policy.set_params(random_state=0, **{name: module()})
    policy.partial_fit(X, y).set_params(**{name: module().double().eval()})
    policy.partial_fit(X, y)
    other = module()
    if change == "argument":
        other[1].eps = 0.5
    else:
        (other[0].weight if change == "weight" else other[1].running_mean).data += 1
    with pytest.raises(ValueError, match=r"changed since.*Call fit"):
        policy.set_params(**{name: other}).partial_fit(X, y)
    policy.fit(X, y).partial_fit(X, y)


@contextlib.contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("network", [None, module(), Casts(4, 1)], ids=["0", "1", "2"])
@pytest.mark.parametrize(
    "setting",
    [lambda: torch.autocast("cpu"), torch.inference_mode, torch.no_grad, doubles],
    ids=["autocast", "inference_mode", "no_grad", "doubles"],
)
def test_torchs_settings_change_nothing(data, network, setting):
    X, y = data[0][:6], data[1][:6]

    def results():
        policy = NNUCB(network=network, width=16, random_state=0).partial_fit(X, y)
        policy = pickle.loads(pickle.dumps(policy)).partial_fit(X, y)
        kernel = EmpiricalNTK(network, width=16, random_state=0)
        return np.vstack([*policy.predict(X, return_std=True), kernel(X)])

    with setting():
        inside = results()
    assert_array_equal(inside, results())


@pytest.mark.filterwarnings("ignore:Lazy modules")
def test_a_lazy_layer_must_have_been_called(data):
    X, y, net = data[0][:5], data[1][:5], nn.LazyLinear(1)
    for call in (NNUCB(network=net).fit, GradientFeatures(net).fit):
        with pytest.raises(ValueError, match="Call it once"):
            call(X, y)
    net(torch.zeros(1, 4))
    NNUCB(network=net).partial_fit(X, y)


class Lookup(nn.Embedding):
    def forward(self, x):
        return super().forward(x[:, 0].long())


def test_a_sparse_embedding_is_as_a_dense_one():
    X, y = [[0], [1], [2], [1]], [0.0, 1.0, 3.0, 1.5]
    sparse, dense = (
        NNUCB(network=Lookup(3, 1, sparse=flag, _weight=torch.ones(3, 1)))
        .set_params(random_state=0)
        .partial_fit(X, y)
        .predict(X, return_std=True)
        for flag in (True, False)
    )
    assert_allclose(sparse, dense, rtol=1e-6)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.body = kind(1, 3, batch_first=True)
        for weight in self.parameters():
            weight.data.view(-1)[:] = torch.linspace(-1, 1, weight.numel())

    def forward(self, x):
        return self.body(x[:, :, None])[0][:, -1].sum(dim=1)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_network_can_be_saved(data, tmp_path, kind):
    X, y = data[0][:4], data[1][:4]
    policy = NNUCB(network=Recurrent(kind), random_state=0).partial_fit(X, y)
    save(policy, tmp_path / "model")
    twin = load(tmp_path / "model", trusted=[Recurrent, kind])
    assert_array_equal(*(p.partial_fit(X, y).predict(X, True) for p in (policy, twin)))


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
def test_weight_norm_says_what_to_do(data, tmp_path):
    X, y = data[0][:4], data[1][:4]
    with pytest.raises(ValueError, match=r"from torch\.nn\.utils\.parametrizations"):
        NNUCB(network=nn.utils.weight_norm(module()[0])).fit(X, y)
    net = module()
    nn.utils.parametrizations.weight_norm(net[0])
    policy = NNUCB(network=net, random_state=0).partial_fit(X, y)
    with pytest.raises(ValueError, match="remove_parametrizations"):
        save(policy, tmp_path / "model")
    nn.utils.parametrize.remove_parametrizations(net[0], "weight")
    save(NNUCB(network=net, random_state=0).partial_fit(X, y), tmp_path / "model")


def test_a_model_from_a_missing_gpu_says_how_to_move_it(data):
    X, y = data[0][:5], data[1][:5]
    policy = NNUCB(width=16, device="cpu:99", random_state=0).partial_fit(X, y)
    stored = pickle.dumps(policy, protocol=0).replace(b"cpu:99", b"cuda:99")
    twin = pickle.loads(stored)
    with pytest.raises(ValueError, match=r"set_params\(device='cpu'\)"):
        twin.select(X)
    assert_array_equal(twin.set_params(device="cpu").predict(X), policy.predict(X))


def test_the_user_may_go_on_training_the_module_that_was_copied(data):
    net = module()
    policy = NNUCB(network=net, random_state=0).partial_fit(*data)
    twin = copy.deepcopy(policy)
    net[0].weight.data += 1
    assert_array_equal(*(p.partial_fit(*data).predict(data[0]) for p in (policy, twin)))
