"""Whether an experiment's report is honest, sharp and quick to decide.

The studies of many runs leave out the database, and call the report's own functions.
"""

import functools
import timeit
from time import process_time
from types import SimpleNamespace

import numpy as np
from common import main, report
from joblib import delayed
from scipy import stats
from task_runs import in_parallel

from sknbandit import ArmBandit, Experiment, Limits, LinUCB, Policy, make_log
from sknbandit.evaluation._diagnostics import sample_ratio_mismatch
from sknbandit.evaluation._intervals import Clusters, anytime_interval
from sknbandit.experiment._settings import Settings
from sknbandit.experiment.report._estimates import (
    ClosedRounds,
    estimate_lift,
    estimate_value,
)
from sknbandit.experiment.report._problems import find_problems
from sknbandit.experiment.report._winner import Ranking
from sknbandit.experiment.store import take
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
    *columns, masks, users = map(np.concatenate, zip(*days, strict=True))
    masks, which = np.unique(masks, axis=0, return_inverse=True)
    columns.append(np.zeros(len(users), bool))  # no arm is excluded
    columns.append(np.full(len(users), np.nan))  # the baseline is the usual one
    return ClosedRounds(*columns, which.ravel(), masks, Clusters(users, len(users)))


def winner(rounds):
    values = {k: estimate_value(rounds, k, 0.95) for k in range(rounds.n_arms)}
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
    found, settings = np.zeros(2, bool), Settings(1, 0.0, 0, HOLDOUT, 0)
    for day in range(60):
        so_far = rounds.where(rounds.time <= day)
        low, high = estimate_lift(so_far, settings, 0.95).interval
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
        sample_ratio_mismatch(
            r.arm, r.propensity, r.masks[r.mask], r.clusters, [0, 1, 2]
        )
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


FAULTS = "late rewards", "a gap in one arm", "an outage", "a silent arm", "a bot"
SOUND = "clicks", "rare clicks", "revenue", "repeat visitors", "drift", "single calls"
MICROSECONDS = DAY * 10**6


def stored_rows(world, seed, n_days, n=1000):
    """Return the rows that an experiment would store. The last arm is the best.

    Each arm gets a tenth of the rounds, and Thompson sampling shares out the rest.
    """
    rng, days = np.random.default_rng(seed), []
    rates = np.array([0.03 if world in FAULTS[1:4] else 0.04, 0.06, 0.08])
    habits, visits = rng.gamma(1, 1, 5000), rng.lognormal(size=5000)
    hits, counts, draws = np.zeros(3), np.zeros(3), rng.random(5000)
    for day in range(n_days):
        best = rng.beta(1 + hits, 1 + counts - hits, (200, 3)).argmax(axis=1)
        shares = 0.1 + 0.7 * np.bincount(best, minlength=3) / 200
        keys, draw, scale = np.arange(day * n, day * n + n), rng.random(n), 1.0
        if world == "repeat visitors":  # who keep their arm while the shares stand
            keys = rng.choice(5000, n, p=visits / visits.sum())
            draw, scale = draws[keys], habits[keys]
        is_bot = (rng.random(n) < 0.3) & (world == "a bot")
        keys[is_bot], draw[is_bot] = -1, draws[0]
        arms = shares.cumsum().searchsorted(draw).clip(0, 2)
        scale = {"rare clicks": 0.1, "drift": 0.3 + 2 * np.sin(day / 9) ** 2}.get(
            world, scale
        )
        is_hit = rng.random(n) < rates[arms] * scale
        is_hit[is_bot] = seed % 2  # it always clicks, or never
        is_lost = {
            "a gap in one arm": (arms == 2) & (1 <= day <= 10),
            "an outage": 2 <= day <= 8,
            "a silent arm": arms == 2,
        }.get(world, False)
        is_hit &= ~np.array(is_lost)
        is_late = is_hit & (arms == 2) & (rng.random(n) < 0.7) & (world == FAULTS[0])
        rewards = 1.0 * (is_hit & ~is_late)
        hits += np.bincount(arms, rewards, 3)
        counts += np.bincount(arms, minlength=3)
        rewards *= rng.lognormal(3, 1.5, n) if world == "revenue" else 1
        time = day + np.sort(rng.random(n)) * (world == "single calls")
        time = (time * MICROSECONDS).astype(int)
        days.append((time, arms, shares[arms], rewards, keys, is_late))
    names = "time", "arm", "propensity", "reward", "key", "is_late"
    rows = dict(zip(names, map(np.concatenate, zip(*days, strict=True)), strict=True))
    zeros = np.zeros(n * n_days, int)
    more = {"id": np.arange(n * n_days), "learned": zeros + 1}
    return rows | more | dict.fromkeys(["slot", "error"], zeros)


def daily_verdicts(rows, n_days):
    """Yield the winner and the problems of each day. Late rewards take 30 hours."""
    arms = SimpleNamespace(labels=[0, 1, 2], offered=[0, 1, 2])
    settings, delay = Settings(MICROSECONDS, 0.0, None, 0.0, 0), 1.25 * MICROSECONDS
    clusters = Clusters(rows["key"], len(rows["key"]))
    for now in MICROSECONDS * np.arange(1, n_days + 1):
        own = take(rows, is_closed := rows["time"] <= now - MICROSECONDS)
        if not is_closed.any():
            yield None, []
            continue
        late = 1 * (own["is_late"] & (own["time"] + delay <= now))
        own |= {"n_late": late, "late": late, "delay": late * int(delay)}
        own["n_events"], zeros = late + (own["reward"] > 0), own["slot"]
        rounds = ClosedRounds(
            *(own[name] for name in ("time", "arm", "propensity", "reward")),
            *(0.0 * zeros, zeros > 0, zeros > 0, np.nan * zeros),
            *(zeros, np.ones((1, 3), bool)),
            clusters.where(is_closed),
        )
        values = {k: estimate_value(rounds, k, 0.95) for k in range(3)}
        problems, is_biased = find_problems(
            rounds, values, own, arms, settings, 0.95, now
        )
        ranking = Ranking(rounds, values, 0.95)
        yield ranking.leader if ranking.has_winner and not is_biased else None, problems


def outcome(world, seed, n_days):
    """Return: any wrong winner, any problem, one at the end, the winner's day."""
    days = [*daily_verdicts(stored_rows(world, seed, n_days), n_days)]
    winners = [arm for arm, _ in days]
    first = winners.index(2) + 1 if 2 in winners else np.inf
    return bool({0, 1} & {*winners}), any(p for _, p in days), bool(days[-1][1]), first


def damaged(folder, n_runs=100):
    for world in FAULTS:
        runs = in_parallel([delayed(outcome)(world, s, 30) for s in range(n_runs)])
        wrong, _, told, _ = runs.mean(axis=0)
        what = f"{world}: still a problem on day 30 in {told:.0%}; a wrong winner"
        report(what, wrong, at_most=0.05)


def sound(folder, n_runs=100):
    for world in SOUND:
        runs = in_parallel([delayed(outcome)(world, s, 60) for s in range(n_runs)])
        day = np.quantile(runs[:, 3], 0.5, method="higher")
        what = f"{world}: the winner on day {day:g}; a false problem"
        report(what, runs[:, 1].mean(), at_most=0.05)


def misses(power, seed, n=100_000):
    """Tell whether it ever misses, if the variance is a power of the round."""
    rng, ones = np.random.default_rng(seed), np.ones(n)
    terms = rng.normal(size=n) * np.arange(1, n + 1) ** (power / 2)
    for m in np.geomspace(30, n, 120).astype(int):
        seen = terms[:m]
        low, high = anytime_interval(seen, ones[:m], seen, Clusters(None, m), 0.95)
        if not low <= 0 <= high:
            return True
    return False


def growing(folder, n_runs=300):
    for power in (0, 1, 2, 4):
        runs = in_parallel([delayed(misses)(power, s) for s in range(n_runs)])
        what = f"a variance that grows as the round to the power {power}: misses"
        report(what, runs.mean(), at_most=0.05)


def filled(n_arms, n_rounds):
    """Return an experiment with ten days of rows, which are stored without a bandit."""
    rng, n = np.random.default_rng(0), n_rounds // 10
    test = Experiment("test", ArmBandit(arms=range(n_arms)), url="sqlite://")
    record, mask = test._models.record, np.packbits(np.ones(n_arms, bool)).tobytes()
    for day in range(10):
        ids, arms = record.decisions.new_ids(n), rng.integers(n_arms, size=n)
        same = {"time": day * MICROSECONDS, "slot": 0, "held_out": False}
        same |= {"propensity": 1 / n_arms, "available": mask}
        columns = {name: [value] * n for name, value in same.items()}
        columns |= {"id": ids.tolist(), "arm": arms.tolist()}
        with record.database.transaction() as connection:
            record.decisions.insert(connection, columns)
        test.reward(ids[rng.random(n) < 0.1], 1, now=day * DAY)
    return test


def linear(folder):
    sizes = (3, 20_000), (3, 200_000), (200, 20_000), (2000, 20_000), (2000, 200_000)
    times = {}
    for size in sizes:
        task = functools.partial(filled(*size).report, now=10 * DAY)
        times[size] = min(timeit.repeat(task, timer=process_time, repeat=3, number=1))
    for small, large in (0, 1), (2, 3), (2, 4):
        a, b = times[sizes[small]], times[sizes[large]]
        what = (
            f"CPU time by arms and rounds: {a:.2f} s for {sizes[small]}, {b:.2f} s for "
        )
        report(f"{what}{sizes[large]}; ratio", b / a, at_most=12)


if __name__ == "__main__":
    main(__doc__, honest, sharp, quick, counts, damaged, sound, growing, linear)
