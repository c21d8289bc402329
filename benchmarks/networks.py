"""Finite and convolutional networks against NTK-UCB, and their speed."""

import time

import numpy as np
import torch
from common import best_times, main, report, rounds
from joblib import Parallel, delayed
from scipy import fft

from sknbandit import CNNUCB, CNTK, CNTKUCB, NNUCB, NTKUCB, BanditClassifier, compare
from sknbandit.environments import FunctionEnv

POOLING = {"image_shape": (28, 28), "pool_size": 5}


def play(policy, X, y, seed=0):
    return BanditClassifier(policy, shuffle=False, random_state=seed).fit(X, y).regret_


def mnist(folder):
    runs = {
        "NNUCB": (NNUCB(), 5000),
        "CNNUCB": (CNNUCB(**POOLING), 2000),
        "CNTKUCB": (CNTKUCB(**POOLING), 2000),
        "NTKUCB": (NTKUCB(), 5000),
    }
    curves = Parallel(-1)(
        delayed(play)(policy, *rounds("mnist", folder, n, seed), seed)
        for policy, n in runs.values()
        for seed in range(3)
    )
    mean = {name: np.mean(curves[3 * k : 3 * k + 3], 0) for k, name in enumerate(runs)}
    for name, curve in mean.items():
        for n in sorted({2000, len(curve)}):
            report(f"{name}, mistakes in {n} MNIST rounds, 3 seeds", curve[n - 1])
    for name, other, n, target in [
        ("NNUCB", "NTKUCB", 5000, 1.25),
        ("CNTKUCB", "NTKUCB", 2000, 0.85),
        ("CNNUCB", "NNUCB", 2000, 1),
    ]:
        ratio = mean[name][n - 1] / mean[other][n - 1]
        report(f"{name} over {other}", ratio, at_most=target)


def plain_recipe(X, y, width=128, sigma=0.1):
    """Appendix A.1 as it reads: block vectors, a diagonal Z, single-row SGD."""
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(10 * X.shape[1], width),
        torch.nn.ReLU(),
        torch.nn.Linear(width, 1),
    )
    weights, history, mistakes = list(network.parameters()), [], 0
    Z = torch.full((sum(w.numel() for w in weights),), sigma**2)
    optimizer = torch.optim.SGD(weights, lr=0.01)
    for x, label in zip(torch.tensor(X).float(), y, strict=True):
        candidates = torch.block_diag(*[x / x.norm()] * 10)
        bounds, squares = [], []
        for z in candidates:
            f = network(z)
            g = torch.cat([g.ravel() for g in torch.autograd.grad(f, weights)])
            squares.append(g * g / width)
            bounds.append(f.item() + sigma * (squares[-1] / Z).sum().sqrt().item())
        arm = int(np.argmax(bounds))
        Z += squares[arm]
        history.append((candidates[arm], float(arm == label)))
        mistakes += arm != label
        n_steps, total = 0, np.inf
        while n_steps < 1000 and total / len(history) > 1e-3:
            total = 0.0
            for i in torch.randperm(len(history))[: 1000 - n_steps]:
                optimizer.zero_grad()
                loss = (network(history[i][0]) - history[i][1]) ** 2
                loss.backward()
                optimizer.step()
                total, n_steps = total + loss.item(), n_steps + 1
    return mistakes


def speed(folder):
    X, y = rounds("mnist", folder, 200, 0)
    ours = best_times({"": lambda: play(NNUCB(), X, y)}, repeats=2)[""]
    start = time.perf_counter()
    plain_recipe(X, y)
    plain = time.perf_counter() - start
    report("NNUCB, 200 MNIST rounds, seconds", ours)
    report("  times as fast as the plain recipe", plain / ours, at_least=10)


def transforms(folder):
    X = rounds("mnist", folder, 1000, 0)[0]
    spectra, kernel = fft.rfft2(X.reshape(-1, 28, 28)), CNTK(image_shape=(28, 28))

    def inverse_ffts(size, workers):
        for _ in range(500 * 500 // size):
            fft.irfft2(spectra[:size], (28, 28), workers=workers)

    tasks = {"ours": lambda: kernel(X[:500], X[500:])}
    for size in (125, 1000):
        for workers in (1, -1):
            tasks[size, workers] = lambda s=size, w=workers: inverse_ffts(s, w)
    times = best_times(tasks, repeats=3)
    ours = times.pop("ours")
    report("500 x 500 CNTK over all 28 x 28 shifts, seconds", ours)
    report("  over the fastest inverse FFTs", ours / min(times.values()), at_most=1.5)


def pattern(X):
    """How well a fixed pattern matches the signal, wherever it is."""
    template = np.r_[1.0, 1, -1, -1, np.zeros(X.shape[1] - 4)] / 2
    return fft.irfft(fft.rfft(X) * fft.rfft(template).conj()).max(axis=1)


def shift_invariant(folder):
    policies = [NTKUCB(), CNTKUCB(), NNUCB(), CNNUCB()]
    env = FunctionEnv(pattern, n_features=16, noise=0.02)
    print("Regret in 500 rounds of a shift-invariant reward, 3 seeds")
    print(compare(policies, env, 500, n_repeats=3, n_jobs=-1, random_state=0))


if __name__ == "__main__":
    main(__doc__, transforms, speed, shift_invariant, mnist)
