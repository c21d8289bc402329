"""Other libraries behind one interface. Each is imported when it is used."""

import logging
import warnings

import numpy as np


class VowpalWabbit:
    def __init__(self, n_arms, seed, options):
        import vowpalwabbit

        self.model = vowpalwabbit.Workspace(
            f"--cb_explore_adf -q ca -b 22 --quiet {options}"
        )
        self.arms = [f"|a arm{arm}" for arm in range(n_arms)]
        self.rng = np.random.default_rng(seed)

    def choose(self, x):
        columns = np.flatnonzero(x)
        pairs = zip(columns.tolist(), x[columns].tolist(), strict=True)
        self.shared = "shared |c " + " ".join(f"{k}:{v:.5g}" for k, v in pairs)
        proba = np.array(self.model.predict([self.shared, *self.arms]))
        self.proba = proba / proba.sum()
        return self.rng.choice(len(proba), p=self.proba)

    def learn(self, x, arm, reward):
        lines = list(self.arms)
        lines[arm] = f"0:{-reward}:{self.proba[arm]} {lines[arm]}"
        self.model.learn([self.shared, *lines])


class ContextualBandits:
    def __init__(self, n_arms, seed, setting=(1.0, 1.0)):
        from contextualbandits.online import LinUCB

        alpha, ridge = setting
        self.model = LinUCB(
            n_arms, alpha, ridge, beta_prior=None, random_state=seed + 1, njobs=1
        )

    def choose(self, x):
        return int(self.model.predict(x[None])[0])

    def learn(self, x, arm, reward):
        self.model.partial_fit(x[None], np.array([arm]), np.array([reward]))


class MABWiser:
    def __init__(self, n_arms, seed):
        from mabwiser.mab import MAB, LearningPolicy

        self.model = MAB(list(range(n_arms)), LearningPolicy.LinUCB(), seed=seed)
        self.started = False

    def choose(self, x):
        return self.model.predict(x[None]) if self.started else 0

    def learn(self, x, arm, reward):
        self.model.partial_fit([arm], [reward], x[None])
        self.started = True


class Calvera:
    """Its NeuralUCB, on the block encoding, with one hidden layer of 64 units.

    Each training builds a Lightning trainer, so it trains after every `PERIOD`
    rewards, for `STEPS` batches.
    """

    PERIOD, STEPS = 25, 50

    def __init__(self, n_arms, seed, setting):
        self.n_arms, self.seed, self.setting = n_arms, seed, setting
        self.model, self.held = None, []

    def _start(self, n_features):
        import torch
        from calvera.bandits import NeuralUCBBandit

        logging.disable(logging.WARNING)
        torch.manual_seed(self.seed)
        torch.set_flush_denormal(True)  # unused weights decay into slow numbers
        network = torch.nn.Sequential(
            torch.nn.Linear(n_features, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
        )
        bonus, weight_decay = self.setting  # its bonus grows with both its parameters
        self.model = NeuralUCBBandit(
            n_features,
            network,
            exploration_rate=bonus / weight_decay,
            learning_rate=3e-3,
            weight_decay=weight_decay,
            early_stop_threshold=None,
            min_samples_required_for_training=self.PERIOD,
        )

    def choose(self, x):
        import torch

        self.rows = torch.block_diag(*[torch.tensor(x).float()] * self.n_arms)
        if self.model is None:
            self._start(self.rows.shape[1])
        return self.model(self.rows[None])[0].argmax()

    def learn(self, x, arm, reward):
        import lightning
        import torch

        self.held.append((self.rows[[arm]], torch.tensor([reward])))
        if len(self.held) == self.PERIOD:
            self.model.record_feedback(*map(torch.stack, zip(*self.held, strict=True)))
            self.held = []
            with warnings.catch_warnings(action="ignore"):
                lightning.Trainer(
                    max_steps=self.STEPS, accelerator="cpu", barebones=True
                ).fit(self.model)


class Ours:
    """Through the public methods, a round at a time."""

    def __init__(self, n_arms, seed, policy=None):
        from sknbandit import NTKUCB, ArmBandit, make_log

        self.model = ArmBandit(
            policy or NTKUCB(), arms=range(n_arms), random_state=seed
        )
        self.log = make_log

    def choose(self, x):
        return self.model.select(x[None])[0]

    def learn(self, x, arm, reward):
        self.model.partial_fit(x[None], self.log([arm], [reward]))


def play(player, X, rewards):
    actions = []
    for x, row in zip(X, rewards, strict=True):
        actions.append(int(player.choose(x)))
        player.learn(x, actions[-1], float(row[actions[-1]]))
    return np.array(actions)
