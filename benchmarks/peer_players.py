"""Other libraries behind one interface. Each is imported when it is used."""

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
    def __init__(self, n_arms, seed, alpha=1.0):
        from contextualbandits.online import LinUCB

        self.model = LinUCB(
            n_arms, alpha=alpha, beta_prior=None, random_state=seed + 1, njobs=1
        )

    def choose(self, x):
        return int(self.model.predict(x[None])[0])

    def learn(self, x, arm, reward):
        self.model.partial_fit(x[None], np.array([arm]), np.array([reward]))


class MABWiser:
    def __init__(self, n_arms, seed, alpha=1.0):
        from mabwiser.mab import MAB, LearningPolicy

        self.model = MAB(list(range(n_arms)), LearningPolicy.LinUCB(alpha), seed=seed)
        self.started = False

    def choose(self, x):
        return self.model.predict(x[None]) if self.started else 0

    def learn(self, x, arm, reward):
        self.model.partial_fit([arm], [reward], x[None])
        self.started = True


class Ours:
    """Through the public methods, a round at a time."""

    def __init__(self, n_arms, seed):
        from sknbandit import ArmBandit, make_log

        self.model, self.log = (
            ArmBandit(arms=range(n_arms), random_state=seed),
            make_log,
        )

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
