"""Draw concepts.png, the picture of doc/concepts.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from sknbandit import NTKUCB, ArmBandit, make_log, simulate
from sknbandit.environments import FunctionEnv

ARMS, N_ROUNDS, N_TESTED, N_RUNS = ["email", "text message"], 2000, 500, 20


def reward(X):
    return np.c_[0.55 + 0.2 * np.tanh(X), 0.45 - 0.25 * np.tanh(X)]


def beliefs(ax):
    rng = np.random.default_rng(0)
    X, played = rng.standard_normal((60, 1)), rng.integers(2, size=60)
    y = rng.normal(reward(X)[np.arange(60), played], 0.3)
    bandit = ArmBandit(NTKUCB(), arms=range(2)).fit(X, make_log(played, y))
    grid = np.linspace(-2.5, 2.5, 200)[:, None]
    mean, bound = bandit.predict_rewards(grid), bandit.acquisition(grid)
    for arm, name in enumerate(ARMS):
        style = {"color": f"C{arm}"}
        ax.plot(grid, mean[:, arm], label=name, **style)
        ax.fill_between(grid[:, 0], mean[:, arm], bound[:, arm], alpha=0.25, **style)
        ax.plot(X[played == arm], y[played == arm], ".", alpha=0.5, **style)
    ax.set(title="Prediction and bonus", xlabel="Context: age, scaled", ylabel="Reward")
    ax.legend()


def losses(seed):
    """Return what each way of choosing loses in each round."""
    env = FunctionEnv(reward, n_features=1, arms=ARMS, noise=0.3)
    rounds, t = env.sample(N_ROUNDS, random_state=seed), np.arange(N_ROUNDS)
    gaps = rounds.expected_rewards.max(axis=1, keepdims=True) - rounds.expected_rewards
    split = np.random.default_rng(seed).integers(2, size=N_ROUNDS)
    tested = [rounds.rewards[(split == a) & (t < N_TESTED), a].mean() for a in (0, 1)]
    regret = simulate(NTKUCB(), env, N_ROUNDS, random_state=seed).regret
    return {
        "Even split": gaps[t, split],
        "A/B test, then the winner": gaps[
            t, np.where(t < N_TESTED, split, np.argmax(tested))
        ],
        "Bandit": np.diff(regret, prepend=0),
    }


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
beliefs(left)
runs = [losses(seed) for seed in range(N_RUNS)]
for name, color in zip(runs[0], ["gray", "C3", "C2"], strict=True):
    right.plot(np.mean([run[name] for run in runs], 0).cumsum(), color, label=name)
right.set(title="Reward lost so far", xlabel="Round", ylabel="Regret")
right.legend()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
