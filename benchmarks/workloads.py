"""What release.py runs on each side. It uses only names that both sides have."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import best_times, rounds
from peer_players import Ours, play

import sknbandit as sb
from sknbandit.environments import ClassificationEnv, FunctionEnv


def seconds(folder):
    def live(name, n_rounds):
        X, y = rounds(name, folder, n_rounds, 0)
        return lambda: play(Ours(10, 0), X, np.eye(10)[y])

    def simulated(policy, name, n_rounds):
        env = ClassificationEnv(*rounds(name, folder, n_rounds, 0))
        return lambda: sb.simulate(policy, env, n_rounds, random_state=0)

    X, y = rounds("pendigits", folder, 4000, 0)
    fitted = sb.NTKUCB().fit(X[:1000], y[:1000])
    tasks = {
        "2,000 live rounds, 16 columns": live("pendigits", 2000),
        "1,000 live rounds, MNIST": live("mnist", 1000),
        "5,000 simulated rounds, 16 columns": simulated(sb.NTKUCB(), "pendigits", 5000),
        "3,000 simulated rounds, MNIST": simulated(sb.NTKUCB(), "mnist", 3000),
        "5,000 rounds of LinUCB": simulated(sb.LinUCB(), "pendigits", 5000),
        "2,000 rounds of KernelTS": simulated(sb.KernelTS(), "pendigits", 2000),
        "100 rounds of NNUCB": simulated(sb.NNUCB(), "pendigits", 100),
        "fit, 4,000 rows": lambda: sb.NTKUCB().fit(X, y),
        "select among 4,000": lambda: fitted.select(X),
    }
    return best_times(tasks, repeats=2)


def random_log(n_rows, n_arms, whole=False):
    """Return contexts and a log, or else the rewards of all arms. None is linear."""
    rng = np.random.default_rng(0)
    first, second = rng.standard_normal((2, n_arms, 16))
    X, arms = rng.standard_normal((n_rows, 16)), rng.integers(n_arms, size=n_rows)

    def rewards(arms):
        mean = (X * first[arms]).sum(1) + 2 * np.abs((X * second[arms]).sum(1))
        return mean / 4 + 0.3 * rng.standard_normal(n_rows)

    if whole:
        return X, np.transpose([rewards(arm) for arm in range(n_arms)])
    return X, sb.make_log(arms, rewards(arms))


def stored(kind):
    """Return the largest file of two full arms, and the time to save a thousand."""
    X, log = random_log(8000, 2)
    bandit, sizes = sb.ArmBandit(kind()).fit(X[:4000], log[:4000]), []
    many = sb.ArmBandit(kind()).fit(*random_log(20_000, 1000))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        for i in np.split(np.arange(4000, 8000), 20):
            sb.save(bandit.partial_fit(X[i], log[i]), path)
            sizes.append(path.stat().st_size)
        seconds = best_times({"": lambda: sb.save(many, path)}, 3)[""]
    return {"MB": max(sizes) / 1e6, "seconds": seconds}


def files(folder):
    return stored(sb.NTKUCB)


def choices(folder):
    """Return 500 seeded choices of each policy of release 0.1, in three ways."""
    names = "NTKUCB CNTKUCB KernelUCB KernelTS LinUCB NNUCB CNNUCB NeuralUCB NeuralTS"
    names += " SupNTKUCB SupCNTKUCB SupNNUCB SupCNNUCB"
    candidates = FunctionEnv(lambda X: np.abs(X[:, 0]), n_features=4)
    arms = FunctionEnv(lambda X: 9 + np.abs(X), n_features=4, arms=list("abcd"))
    found = {}
    for name in names.split():
        policy = getattr(sb, name)(epsilon=0.05, random_state=0)
        options = {"width": 16, "budget": 500, "horizon": 500, "level_scale": 20}
        policy.set_params(**{k: v for k, v in options.items() if hasattr(policy, k)})
        runs = [
            sb.simulate(policy, candidates, 500, random_state=0),
            sb.simulate(policy, arms, 500, batch_size=5, delay=7, random_state=0),
        ]
        bandit = runs[1].policy.set_params(policy__beta="theory")
        X, mask = arms.sample(500, random_state=1).contexts, np.eye(4)[[0, 1] * 250] < 1
        slates = bandit.select(X, available=mask, top_k=2)
        found[name] = [*runs[0].actions.tolist(), *runs[1].actions, *slates.ravel()]
    return found


if __name__ == "__main__":
    workload, folder = sys.argv[1:]
    print(json.dumps(globals()[workload](Path(folder) if folder else None)))
