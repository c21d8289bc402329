"""Whether an experiment's report is honest, sharp and quick to decide.

The studies of many runs leave out the database, and call the report's own functions.
"""

import numpy as np
from common import main, report
from joblib import delayed
from scipy import stats
from task_runs import in_parallel

from sknbandit import ArmBandit, Experiment, Limits, LinUCB, Policy, make_log
from sknbandit.evaluation._diagnostics import sample_ratio_mismatch
from sknbandit.evaluation._intervals import Clusters
from sknbandit.experiment.report._estimates import (
    ClosedRounds,
    estimate_lift,
    estimate_value,
)
from sknbandit.experiment.report._winner import Ranking
from sknbandit.rules import SoftUCB

DAY, HOLDOUT = 86_400, 0.1


def restless(n_arms, seed):
    """Return a bandit that moves its traffic about a lot, and is quick."""
    policy = Policy(LinUCB(), rule=SoftUCB(temperature=0.5), epsilon=0.1)
    return ArmBandit(policy, arms=range(n_arms), random_state=seed)


def played(bandit, world, n_days, n, rng, holdout=0.0, masks=1.0, limits=None):
    """Return the rounds of all days. The arm 0 is the control."""
    days, k, held_users = [], len(bandit.arms), rng.random(10**5) < holdout
    for day in range(n_days):
        mask = rng.random((n, k)) < np.r_[1, [masks] * (k - 1)]
        users, rewards = world(day, n)
        options = {"available": mask, "n_rounds": n}
        arms, p = bandit.select(
            None, keys=users, limits=limits, return_proba=True, **options
        )
        if (
            held := rng.random(n) < holdout if users is None else held_users[users]
        ).any():
            arms[held], p[held] = 0, bandit.select_proba(None, **options)[held, 0]
        p, rewards = (1 - holdout) * p + holdout * (arms == 0), rewards[range(n), arms]
        bandit.partial_fit(None, make_log(arms, rewards))
        users = np.arange(day * n, day * n + n) if users is None else users
        days.append((np.full(n, day), arms, p, rewards, 0 * p, held, mask, users))
    *columns, users = map(np.concatenate, zip(*days, strict=True))
    return ClosedRounds(*columns, Clusters(users, len(users)))


def winner(rounds):
    values = {
        k: estimate_value(rounds, k, 0.95) for k in range(rounds.available.shape[1])
    }
    ranking = Ranking(rounds, values, 0.95)
    return ranking.leader if ranking.has_winner else None


def equal_arms(name, rng):
    habits, visits = rng.beta(1, 9, 1000), rng.lognormal(size=1000)

    def world(day, n):
        users, rate = None, 0.005 if name == "0.5% clicks" else 0.1
        if name == "repeat visitors":
            rate = habits[users := rng.choice(1000, n, p=visits / visits.sum())]
        if name == "drifting rates":
            rate = 0.02 + 0.15 * np.sin(day / 15) ** 2
        rewards = 1.0 * (rng.random(n) < rate)
        if name == "long-tailed revenue":
            rewards *= rng.lognormal(3, 1.5, n)
        return users, np.tile(rewards[:, None], 3)

    return world


def false_alarms(name, seed):
    rng = np.random.default_rng(seed)
    rounds = played(
        restless(2 + seed % 2, seed), equal_arms(name, rng), 60, 300, rng, HOLDOUT
    )
    found = np.zeros(2, bool)
    for day in range(60):
        so_far = rounds.where(rounds.time <= day)
        low, high = estimate_lift(so_far, 0, HOLDOUT, 0.95).interval
        found |= [not low <= 0 <= high, winner(so_far) is not None]
    return [*found, found.any()]


def honest(folder, n_runs=120):
    worlds = "10% clicks", "0.5% clicks", "long-tailed revenue", "repeat visitors"
    for name in (*worlds, "drifting rates"):
        runs = in_parallel([delayed(false_alarms)(name, s) for s in range(n_runs)])
        lift, won, either = runs.mean(axis=0)
        what = f"{name}: a false lift in {lift:.1%}, a winner in {won:.1%}; either"
        report(what, either, at_most=0.05)


def width(name, seed):
    """Return that of the report over that of Welch's test, after 21 days."""
    rng, bandit = (
        np.random.default_rng(seed),
        ArmBandit(arms=range(3), random_state=seed),
    )
    test = Experiment("test", bandit, url="sqlite://", control=0, holdout=HOLDOUT)
    held, earned = [], []
    for day in range(21):
        X = rng.normal(size=(1000, 4)) if name == "context" else None
        sent = test.decide(X, keys=range(1000 * day, 1000 * day + 1000), now=day * DAY)
        rewards = 1.0 * (rng.random(1000) < np.take([0.04, 0.05, 0.08], sent.action))
        if name == "revenue":
            rewards *= rng.lognormal(3, 1, 1000)
        if name == "context":
            rewards = rng.normal(
                0.1 * sent.action + X[:, 0] / 2**0.5 + (X[:, 1] ** 2 - 1) / 2
            )
        test.reward(sent.id, rewards, now=day * DAY)
        test.learn(now=(day + 1) * DAY)
        held, earned = [*held, *sent.held_out], [*earned, *rewards]
    held, earned = np.array(held), np.array(earned)
    welch = stats.ttest_ind(earned[~held], earned[held], equal_var=False)
    return np.ptp(test.report(now=21 * DAY).lift.interval) / np.ptp(
        welch.confidence_interval()
    )


def sharp(folder, n_runs=6):
    for name, target in {"clicks": 1.8, "revenue": 1.8, "context": 1.3}.items():
        runs = in_parallel([delayed(width)(name, seed) for seed in range(n_runs)])
        what = f"{name}: the width over Welch's, at most {runs.max():.2f}; median"
        report(what, np.median(runs), at_most=target)


def clicking(rates, rng):
    return lambda day, n: (None, 1.0 * (rng.random((n, 1)) < rates))


def race(way, seed):
    """Return the day of the first winner, that arm, and the clicks of 21 days."""
    rng, rates = np.random.default_rng(seed), np.array([0.04, 0.05, 0.08])
    least = {"a least share of 10%": 0.1, "an even split": 0.333}.get(way)
    limits = least and Limits(share=dict.fromkeys(range(3), (least, 1)))
    bandit = ArmBandit(arms=range(3), random_state=seed)
    rounds = played(bandit, clicking(rates, rng), 21, 1000, rng, limits=limits)
    for day in range(21):
        if (arm := winner(rounds.where(rounds.time <= day))) is not None:
            return day + 1, arm, rates[rounds.arm].sum()
    return np.inf, -1, rates[rounds.arm].sum()


def quick(folder, n_runs=40):
    for way in ("the defaults", "a least share of 10%", "an even split"):
        days, arms, clicks = in_parallel(
            [delayed(race)(way, s) for s in range(n_runs)]
        ).T
        median = np.quantile(days, 0.5, method="higher")
        what = f"{way}: day {median:g}, {clicks.mean():.0f} clicks; right in 21 days"
        report(what, np.mean(arms == 2), at_least=0.8 if "10%" in way else None)


def accusations(kind, seed):
    """Return whether a clean log is accused, and whether a loss is found and named."""
    rng, bandit = np.random.default_rng(seed), restless(3, seed)
    bandit.set_params(policy__epsilon=1 if kind == "even" else 0.3)
    world, masks = clicking([0.05, 0.05, 0.055], rng), 0.7 if kind == "masked" else 1
    rounds, arm = played(bandit, world, 30, 2000, rng, masks=masks), seed % 3
    is_lost = (rounds.arm == arm) & (rounds.reward == 0) & (rng.random(60_000) < 0.1)
    clean, spoiled = (
        sample_ratio_mismatch(r.arm, r.propensity, r.available, r.clusters, [0, 1, 2])
        for r in (rounds, rounds.where(~is_lost))
    )
    return clean is not None, f"arm {arm} are missing" in str(spoiled)


def counts(folder, n_runs=120):
    for kind in ("even", "adaptive", "masked"):
        runs = in_parallel([delayed(accusations)(kind, s) for s in range(n_runs)])
        accused, found = runs.mean(axis=0)
        report(f"{kind} logs: a clean one is accused", accused, at_most=0.01)
        report(
            "  a tenth of an arm's unrewarded rounds lost is named",
            found,
            at_least=0.95,
        )


if __name__ == "__main__":
    main(__doc__, honest, sharp, quick, counts)
