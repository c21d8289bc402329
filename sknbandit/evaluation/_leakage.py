"""Telling whether a policy has learned from the log that is to judge it.

Equal rows prove nothing: customers come again, and rewards may be certain. So each
test returns the logarithm of the odds against a fresh log's agreeing so well.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._utils.typing import Array, Data
from ..data._log import Log
from ..models import Feedback
from ._fingerprint import (
    LOW_BITS,
    MULTIPLIER,
    N_KEPT,
    RUN,
    Tally,
    choice,
    codes,
    row_hashes,
    run_hashes,
    summed,
    tallied,
)
from ._logged import LoggedRounds

_PROOF = math.log(1e5)


def check_fresh(policy: Any, table: Data, slots: list[LoggedRounds], log: Log) -> None:
    """Raise if the policy has learned from rounds of this log."""
    if getattr(policy, "_seen", None) is None:
        return
    seen, episode, X = tallied(policy._seen), slots[0].episode, policy._rows(table)
    rows, arms = np.array(row_hashes(X))[episode.index], np.zeros(1, np.int64)
    if episode.arms is not None:
        arms = np.array(policy._on_offer().offered)
    rows, arms = np.broadcast_arrays(rows, arms)
    learned, counts = seen["plain"]
    first_choices = summed(learned >> LOW_BITS + 1, counts * (learned % 2 == 0))
    counts = _counts(first_choices, choice(rows, arms))
    same_choices = _against_new_draws(counts, slots[0]) > _PROOF
    # A key keeps its arm, so with keys that is no proof by itself.
    is_learned = same_choices and log.keys is None

    columns = np.transpose([slot.columns for slot in slots]).ravel()
    places, rounds, _ = log.seen()
    places, rounds = (v[columns[places] >= 0] for v in (places, rounds))
    taken, rewards = (rounds, columns[places]), log.rewards[places]
    plain = Feedback(X, arms[taken], rewards, rewards)
    # The rounds may have been learned with any of their stamps, or with others.
    stamps = ([None] if v is None else [None, v[rounds]] for v in (log.keys, log.times))
    for keys, times in itertools.product(*stamps) if len(places) else []:
        found = codes(rows[taken].tolist(), plain._replace(keys=keys, times=times))
        if found[1]:
            outcomes, tally = np.array(found[1]), _sample(seen["stamped"], 0)
        elif seen["has_times"] and log.keys is not None and log.times is not None:
            continue  # if rewards are certain, only the times tell new rounds
        else:
            outcomes, tally = np.array(found[0]) >> 1, _sample(seen["plain"], 1)
            is_learned |= _against_new_order(seen["runs"], outcomes) > _PROOF
        for in_part in {False, same_choices or not (keys is None or times is None)}:
            odds = _against_new_rewards(*tally, outcomes, rewards, in_part)
            is_learned |= odds > _PROOF
    if is_learned:
        raise ValueError(
            "The policy has learned from rounds of this log, so the estimate would "
            "flatter it. Split the log: fit on one part, and judge on the other. If "
            "these are new rounds of users who keep their arm, give make_log their "
            "`keys` and `times`, in both parts."
        )


def _sample(tally: Tally, shift: int) -> tuple[Tally, int]:
    """Return a tally without its last bits, and the code up to which it is complete."""
    every, counts = tally[0] >> shift, tally[1]
    limit = every[-1] - shift if len(every) == N_KEPT else np.iinfo(np.int64).max
    return summed(every[every <= limit], counts[every <= limit]), limit


def _counts(tally: Tally, wanted: Array) -> Array:
    every, counts = tally
    places = np.searchsorted(every, wanted).clip(max=len(every) - 1)
    return np.where(every[places] == wanted, counts[places], 0)


def _against_new_draws(counts: Array, logged: LoggedRounds) -> float:
    """Bet, in each round, on the actions that were learned at its context.

    At the logged propensities no bet on a new draw gains on average. So by Ville's
    inequality, the chance of ending with `x` times one's money is at most `1 / x`.
    """
    if logged.episode.available is not None:
        counts = counts * logged.episode.available
    known = np.flatnonzero(counts.any(axis=1))
    odds = 1 / logged.log.required_propensities()
    # Propensities that are too low throughout would pay any bet.
    odds /= max(1, odds.mean() / len(np.unique(logged.columns)))
    shares = counts[known, logged.columns[known]] / counts[known].sum(axis=1)
    shares *= logged.columns[known] >= 0  # the bet is lost to an arm since removed
    gains, stakes = shares * odds[known] - 1, [0.999, 0.5, 0.25, 0.1, 0.03]
    wealth = [np.log1p(stake * gains).sum() for stake in stakes]
    return float(logsumexp(wealth) - math.log(len(stakes)))


def _against_new_order(runs: Array, outcomes: Array) -> float:
    """Weigh a run of rounds that was learned in this very order.

    It counts by how hard each outcome is to guess from the last, so a sorted log proves
    nothing. Two runs with one seed share their actions: the rewards must be hard too.
    """
    starts = np.flatnonzero(np.isin(run_hashes(outcomes), runs))
    if not len(starts):
        return 0.0

    def log_counts(column: Array) -> Array:
        pairs = last + column
        _, which, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        sums = np.append(0, np.log(counts[which]).cumsum())
        return sums[starts + RUN - 1] - sums[starts]

    last, now = outcomes[:-1] * MULTIPLIER, outcomes[1:]
    exact, trials = log_counts(now), math.log(len(outcomes))
    of_outcomes = log_counts(0 * now) - exact
    of_rewards = log_counts(now >> LOW_BITS) - exact
    return float(np.minimum(of_outcomes - 2 * trials, of_rewards - trials).max())


def _against_new_rewards(
    tally: Tally, limit: int, outcomes: Array, rewards: Array, in_part: bool
) -> float:
    """Weigh that the log holds every learned outcome, or none that was not learned.

    Where new counts often reach the learned ones, they also pass them. The commonest
    reward is no evidence. `in_part` looks only at situations that both sides have.
    """
    outcomes, rewards = outcomes[outcomes <= limit], rewards[outcomes <= limit]
    if not (len(outcomes) and len(tally[0])):
        return 0.0
    logged = np.unique(outcomes, return_counts=True)
    cells = np.union1d(tally[0], outcomes)
    if in_part:
        shared = np.intersect1d(tally[0] >> LOW_BITS, outcomes >> LOW_BITS)
        cells = cells[np.isin(cells >> LOW_BITS, shared)]
    values, frequencies = np.unique(rewards, return_counts=True)
    is_unusual = np.isin(cells, outcomes[rewards != values[frequencies.argmax()]])
    fewer, more = sorted((_counts(side, cells) for side in (tally, logged)), key=np.sum)
    if (fewer > more).any() or not (is_telling := is_unusual & (fewer > 0)).any():
        return 0.0
    n_equal = np.count_nonzero((fewer == more) & is_telling)
    odds = n_equal * math.log1p(1 / more[is_telling].mean())
    if (fewer == more).all():  # a count is met again about once in sqrt(2 pi count)
        odds = max(odds, np.log(2 * np.pi * np.sort(more[more > 4])[:-1]).sum() / 2)
    return odds
