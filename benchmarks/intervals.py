"""How often the 95% intervals of the off-policy estimates hold the truth.

Each cell has 400 logs of 3,000 rounds. The target is LinUCB(epsilon=0.1), fitted once
to another log. The lift is over the policy that made the log. With `--keys`, the study
is of returning users instead.
"""

import itertools
import sys
import warnings

import numpy as np
from common import report
from joblib import delayed
from scipy import special
from task_runs import in_parallel

from sknbandit import ArmBandit, LinUCB, make_log, off_policy_lift, off_policy_value

N_RUNS, N_ROUNDS, BATCH = 400, 3000, 250
METHODS = "ips", "snips", "dr", "lift"


class World:
    """Clicks at about `rate`. With `tail`, each is a sale of a lognormal amount."""

    def __init__(self, rate, n_arms, tail):
        rng = np.random.default_rng(n_arms)
        self.weights = 0.4 * rng.normal(size=(3, n_arms))
        self.rate, self.n_arms, self.tail = rate, n_arms, tail
        self.X = rng.normal(size=(50_000, 2))
        self.arm_means = self.means(self.X).mean(axis=0)

    def means(self, X):
        return special.expit(
            special.logit(self.rate) + X @ self.weights[1:] + self.weights[0]
        )

    def log(self, rng, adaptive):
        """Return contexts, their log, and the expected reward of its policy.

        The adaptive one goes over to the arms that have paid best, up to 90%.
        """
        X, K = rng.normal(size=(N_ROUNDS, 2)), self.n_arms
        amounts = rng.lognormal(-(self.tail**2) / 2, self.tail, (N_ROUNDS, 1))
        rewards = amounts * (rng.random((N_ROUNDS, 1)) < self.means(X))
        sums, counts, logs, value = np.zeros(K), np.zeros(K), [], 0.0
        for i in np.arange(N_ROUNDS).reshape(-1, BATCH):
            scores = (sums + 1) / (counts * self.rate + 1)
            p = 0.1 / K + 0.9 * special.softmax(4 * adaptive * scores)
            arms = rng.choice(K, BATCH, p=p)
            sums += np.bincount(arms, rewards[i, arms], K)
            counts += np.bincount(arms, minlength=K)
            logs.append(make_log(arms, rewards[i, arms], p[arms]))
            value += p @ self.arm_means * BATCH / N_ROUNDS
        return X, np.concatenate(logs), value


def cell(rate, n_arms, adaptive, tail):
    """By method: coverage; the normal one's; and the width."""
    world, rng = World(rate, n_arms, tail), np.random.default_rng(0)
    target = ArmBandit(LinUCB(epsilon=0.1), arms=range(n_arms))
    target.fit(*world.log(rng, adaptive=False)[:2])
    truth = (target.select_proba(world.X) * world.means(world.X)).sum(axis=1).mean()
    runs = []
    for run, method in itertools.product(range(N_RUNS), METHODS):
        if method == METHODS[0]:
            X, log, logged = world.log(rng, adaptive)
        with warnings.catch_warnings(action="ignore"):
            if method == "lift":
                found, true = (
                    off_policy_lift(target, X, log, random_state=run),
                    truth - logged,
                )
            else:
                found = off_policy_value(
                    target, X, log, method=method, random_state=run
                )
                true = truth
        (low, high), normal = found.interval, 1.96 * found.standard_error
        covers, width = low <= true <= high, (high - low) / (2 * normal or np.nan)
        runs.append([covers, abs(found.value - true) <= normal, width])
    runs = np.reshape(runs, (N_RUNS, len(METHODS), 3))
    return np.c_[runs[..., :2].mean(axis=0), np.nanmedian(runs[..., 2], axis=0)]


VISITS = {
    "20 each": lambda rng: np.full(300, 20),
    "geometric, mean 20": lambda rng: rng.geometric(1 / 20, 300),
    "lognormal, sigma 1.5": lambda rng: 1 + rng.lognormal(1.8, 1.5, 300).astype(int),
    "2,000 for one, else 10": lambda rng: np.r_[2000, np.full(299, 10)],
}


def false_winners(visits):
    """How often the lift between equal arms is significant: with keys, and without.

    Each of 300 users keeps their arm, and clicks at a rate of their own, of mean 0.2.
    Then how often a log without keys is refused, and the median width with keys, over
    that of the normal interval.
    """
    a, b, runs = ArmBandit(arms=["a"]), ArmBandit(arms=["b"]), []
    for run in range(N_RUNS):
        rng = np.random.default_rng(run)
        users = np.arange(300).repeat(VISITS[visits](rng))
        logger = ArmBandit(LinUCB(), arms=["a", "b"], random_state=run)
        arms, p = logger.select(None, keys=users, return_proba=True)
        clicks = rng.random(len(users)) < rng.beta(2, 8, 300)[users]
        found = []
        for keys in (users, None):
            log = make_log(arms, clicks, p, keys=keys)
            try:
                with warnings.catch_warnings(action="ignore"):
                    lift = off_policy_lift(b, None, log, baseline=a, random_state=run)
            except ValueError:  # without keys, the arms' counts may be implausible
                found.append(np.nan)
                continue
            found.append(not lift.interval[0] <= 0 <= lift.interval[1])
            if keys is not None:
                width = np.ptp(lift.interval) / (3.92 * lift.standard_error)
        runs.append([*found, width])
    keyed, plain, widths = np.transpose(runs)
    return keyed.mean(), np.mean(plain == 1), np.isnan(plain).mean(), np.median(widths)


def study_keys():
    results = in_parallel([delayed(false_winners)(visits) for visits in VISITS])
    print("| Visits | With keys | Without | Refused without | Width |")
    for visits, (*shares, width) in zip(VISITS, results, strict=True):
        print("|", visits, *(f"| {s:.1%}" for s in shares), f"| {width:.2f} |")
    report("Most false winners with keys", results[:, 0].max(), at_most=0.07)


def study_coverage():
    cells = list(itertools.product((0.003, 0.03, 0.4), (2, 80), (False, True), [0.0]))
    cells += [(0.1, 10, adaptive, 1.5) for adaptive in (False, True)]
    results = in_parallel([delayed(cell)(*options) for options in cells])
    print(
        "| Rewards | Arms | Log | IPS | SNIPS | DR | Lift | Normal, at worst | Width |"
    )
    for (rate, n_arms, adaptive, tail), result in zip(cells, results, strict=True):
        kind = f"{100 * rate:g}% {'buy, long tail' if tail else 'clicks'}"
        shares = [f"{s:.1%}" for s in (*result[:, 0], result[:, 1].min())]
        row = kind, n_arms, "adaptive" if adaptive else "uniform", *shares
        print("|", " | ".join(map(str, row)), f"| {result[:, 2].max():.2f} |")
    has_tail = np.array([tail > 0 for *_, tail in cells])
    is_plenty = np.array([rate == 0.4 and n_arms == 2 for rate, n_arms, *_ in cells])
    report(
        "Least coverage, bounded rewards", results[~has_tail, :, 0].min(), at_least=0.93
    )
    report("Least coverage, long tails", results[has_tail, :, 0].min(), at_least=0.93)
    report(
        "Width over the normal's, plenty of clicks",
        results[is_plenty, :, 2].max(),
        at_most=1.2,
    )


if __name__ == "__main__":
    study_keys() if "--keys" in sys.argv else study_coverage()
