"""The training fingerprint, which detects a policy evaluated on its training data.

A bandit keeps hashes of the rows that it learns in its attribute `_seen`. Stored models
hold them, so neither the hashing nor the keys may change. A row's *outcome* is an
integer with its *situation* (a hash of the context, and the arm) in the high bits, and
a hash of its reward in the low ones. The fingerprint has these keys:

- `plain`: counts of the outcomes. One more bit at the end marks a slate's later slots.
- `stamped`: the same for rows with a key or a timestamp, which are hashed in too.
- `runs`: hashes of consecutive outcomes. With few contexts, single rows tell little.
- `tail`: the latest outcomes, with which the next runs begin.

The first three keep only their smallest values (a bottom-k sketch): a sample of bounded
size, which does not depend on how the rows were batched.

Equal rows alone prove no leakage, since customers return and rewards may be certain. So
three tests each give the log-odds against an independent log's agreeing so well.
"""

from __future__ import annotations

import itertools
import math
import struct
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np
from scipy.special import logsumexp

from .._utils.typing import Array, Data
from ..data import Log
from ..models import Feedback
from ._logged import LoggedRounds

Fingerprint: TypeAlias = dict[str, Any]
#: Sorted distinct codes, and their counts.
Tally: TypeAlias = tuple[Array, Array]

_REWARD_BITS, _N_KEPT, _RUN = 15, 4096, 256
_N_RECENT, _N_RUNS, _BATCH = 256, 256, 16384
_MULTIPLIER = 0x2545F4914F6CDD1D
_EMPTY = np.zeros(0, np.int64)
_BLANK: Fingerprint = {"plain": (_EMPTY, _EMPTY), "stamped": (_EMPTY, _EMPTY)}
_BLANK |= {"recent_plain": [], "recent_stamped": []}  # not yet in the tallies
_BLANK |= {"runs": _EMPTY, "tail": _EMPTY, "has_times": False}
# A test finds leakage if its log-odds are above this.
_THRESHOLD = math.log(1e5)
_DOUBLE, _HALF = np.dtype("<f8"), np.dtype("<u4")
_pack = struct.Struct("<d").pack


def update_fingerprint(old: Fingerprint | None, feedback: Feedback) -> Fingerprint:
    """Return a fingerprint that also covers these rows. `old` is not changed."""
    fingerprint = dict(old or _BLANK)
    if len(feedback.y) > _BATCH:
        for start in range(0, len(feedback.y), _BATCH):
            batch = feedback.take(slice(start, start + _BATCH))
            fingerprint = update_fingerprint(fingerprint, batch)
        return fingerprint
    plain, stamped = _codes(_row_hashes(feedback.X), feedback)
    fingerprint["recent_plain"] = fingerprint["recent_plain"] + plain
    if stamped:
        fingerprint["recent_stamped"] = fingerprint["recent_stamped"] + stamped
        fingerprint["has_times"] |= feedback.times is not None
    is_due = len(fingerprint["recent_plain"]) >= _N_RECENT
    return _tallied(fingerprint) if is_due else fingerprint


def _row_hashes(X: Array) -> list[int]:
    """Hash each row to six digits, since a transformer's last ones vary by batch."""
    data = np.ascontiguousarray(X, _DOUBLE).view(_HALF)[:, 1::2].tobytes()
    if len(X) == 1:
        return [crc32(data)]
    width = len(data) // len(X)
    return [crc32(data[t * width : (t + 1) * width]) for t in range(len(X))]


def _situation(row: Any, arm: Any) -> Any:
    """Pack the hash of a row and an arm into one integer; also for arrays."""
    return row << 15 | arm & 0x7FFF


def _codes(rows: list[int], feedback: Feedback) -> tuple[list[int], list[int]]:
    """Return the codes for `plain`, and for `stamped` if there are keys or times."""
    plain, stamped = [], []
    arms, rewards = feedback.arms.tolist(), feedback.y.tolist()
    slots, keys, times = feedback.slots, feedback.keys, feedback.times
    for t, row in enumerate(rows):
        reward = crc32(_pack(rewards[t])) >> 32 - _REWARD_BITS
        is_later = slots is not None and int(slots[t]) > 0
        outcome = _situation(row, arms[t]) << _REWARD_BITS | reward
        plain.append(outcome << 1 | is_later)
        if keys is None and times is None:
            continue
        situation = row ^ arms[t]
        if keys is not None:
            situation = crc32(str(keys[t]).encode(), situation)
        if times is not None:
            situation = crc32(_pack(times[t]), situation)
        stamped.append(situation << _REWARD_BITS | reward)
    return plain, stamped


def _run_hashes(outcomes: Array) -> Array:
    """Hash each `_RUN` consecutive outcomes, by joining runs of half that length."""
    hashes, length = outcomes, 1
    while length < _RUN:
        first, second = hashes[:-length], hashes[length:]
        hashes = (first ^ first >> 29) * _MULTIPLIER + second
        length *= 2
    return hashes


def _summed(every: Array, counts: Array) -> Tally:
    """Add up the counts of equal codes."""
    order = every.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(every[order], prepend=-1))
    return every[order[starts]], np.add.reduceat(counts[order], starts, dtype=np.int64)


def _tallied(fingerprint: Fingerprint) -> Fingerprint:
    """Return a fingerprint whose buffered recent codes have been counted in."""
    names = "plain", "stamped"
    recent = {name: np.array(fingerprint[f"recent_{name}"], np.int64) for name in names}
    tail = np.append(fingerprint["tail"], recent["plain"] >> 1)
    runs = np.union1d(fingerprint["runs"], _run_hashes(tail))[:_N_RUNS]
    result = {**fingerprint, "runs": runs.copy(), "tail": tail[1 - _RUN :].copy()}
    for name, new in recent.items():
        if len(new):
            old, counts = fingerprint[name]
            counts = np.append(counts, np.ones_like(new))
            every, counts = _summed(np.append(old, new), counts)
            counts = counts[:_N_KEPT].astype(np.min_scalar_type(counts.max()))
            result |= {name: (every[:_N_KEPT].copy(), counts), f"recent_{name}": []}
    return result


def check_leakage(
    policy: Any, table: Data, slots: list[LoggedRounds], log: Log
) -> None:
    """Raise if the policy has learned from rounds of this log."""
    if has_learned(policy, table, slots, log):
        raise ValueError(
            "The policy has learned from rounds of this log, so the estimate would "
            "flatter it. Split the log: fit on one part, and judge on the other. If "
            "these are new rounds of users who keep their arm, give make_log their "
            "`keys` and `times`, in both parts."
        )


def has_learned(policy: Any, table: Data, slots: list[LoggedRounds], log: Log) -> bool:
    """Test a policy's training fingerprint for the rounds of a log."""
    if getattr(policy, "_seen", None) is None:
        return False
    fingerprint = _tallied(policy._seen)
    episode, X = slots[0].episode, policy._rows(table)[0]
    rows, arms = np.array(_row_hashes(X))[episode.index], np.zeros(1, np.int64)
    if episode.arms is not None:
        arms = np.array(policy._on_offer().offered)
    rows, arms = np.broadcast_arrays(rows, arms)
    learned, counts = fingerprint["plain"]
    first_choices = _summed(learned >> _REWARD_BITS + 1, counts * (learned % 2 == 0))
    counts = _counts(first_choices, _situation(rows, arms))
    same_choices = _action_evidence(counts, slots[0]) > _THRESHOLD
    # A key keeps its arm, so with keys that is no proof by itself.
    is_learned = same_choices and log.keys is None

    columns = np.transpose([slot.columns for slot in slots]).ravel()
    places, rounds, _ = log.seen()
    places, rounds = (v[columns[places] >= 0] for v in (places, rounds))
    taken, rewards = (rounds, columns[places]), log.rewards[places]
    plain = Feedback(X, arms[taken], rewards, rewards)
    # The rounds may have been learned with or without their keys and timestamps.
    fields = log.keys, log.times
    options = ([None] if v is None else [None, v[rounds]] for v in fields)
    for keys, times in itertools.product(*options) if len(places) else []:
        feedback = plain._replace(keys=keys, times=times)
        codes, stamped = _codes(rows[taken].tolist(), feedback)
        if stamped:
            outcomes, tally = np.array(stamped), _complete(fingerprint["stamped"], 0)
        elif fingerprint["has_times"] and all(v is not None for v in fields):
            continue  # if rewards are certain, only the times tell new rounds
        else:
            outcomes, tally = np.array(codes) >> 1, _complete(fingerprint["plain"], 1)
            is_learned |= _order_evidence(fingerprint["runs"], outcomes) > _THRESHOLD
        for in_part in {False, same_choices or not (keys is None or times is None)}:
            odds = _reward_evidence(*tally, outcomes, rewards, in_part)
            is_learned |= odds > _THRESHOLD
    return bool(is_learned)


def _complete(tally: Tally, shift: int) -> tuple[Tally, int]:
    """Drop the last bits of a tally's codes; also return up to which it is complete."""
    every, counts = tally[0] >> shift, tally[1]
    limit = every[-1] - shift if len(every) == _N_KEPT else np.iinfo(np.int64).max
    return _summed(every[every <= limit], counts[every <= limit]), limit


def _counts(tally: Tally, wanted: Array) -> Array:
    """Look up the count of each wanted code, which is 0 if the tally lacks it."""
    every, counts = tally
    places = np.searchsorted(every, wanted).clip(max=len(every) - 1)
    return np.where(every[places] == wanted, counts[places], 0)


def _action_evidence(counts: Array, logged: LoggedRounds) -> float:
    """Test whether the logged actions match the learned ones too well, by betting.

    In each round it bets on the actions that were learned at that context. At the
    logged propensities no bet on a new draw gains on average. So by Ville's inequality,
    the chance of ending with `x` times one's money is at most `1 / x`.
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


def _order_evidence(runs: Array, outcomes: Array) -> float:
    """Test whether the log has a run of rounds that was learned in the same order.

    A run counts by how hard each outcome is to guess from the last, so a sorted log
    proves nothing. Two logs from one seed share their actions, so the rewards must be
    hard too.
    """
    starts = np.flatnonzero(np.isin(_run_hashes(outcomes), runs))
    if not len(starts):
        return 0.0

    def log_counts(column: Array) -> Array:
        pairs = last + column
        _, which, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        sums = np.append(0, np.log(counts[which]).cumsum())
        return sums[starts + _RUN - 1] - sums[starts]

    last, now = outcomes[:-1] * _MULTIPLIER, outcomes[1:]
    exact, trials = log_counts(now), math.log(len(outcomes))
    of_outcomes = log_counts(0 * now) - exact
    of_rewards = log_counts(now >> _REWARD_BITS) - exact
    return float(np.minimum(of_outcomes - 2 * trials, of_rewards - trials).max())


def _reward_evidence(
    tally: Tally, limit: int, outcomes: Array, rewards: Array, in_part: bool
) -> float:
    """Test whether the log's outcomes are a subset or a superset of the learned ones.

    Independent counts that often equal the learned ones would also fall on both sides
    of them. The commonest reward is no evidence. `in_part` looks only at shared
    situations.
    """
    outcomes, rewards = outcomes[outcomes <= limit], rewards[outcomes <= limit]
    if not (len(outcomes) and len(tally[0])):
        return 0.0
    logged = np.unique(outcomes, return_counts=True)
    cells = np.union1d(tally[0], outcomes)
    if in_part:
        shared = np.intersect1d(tally[0] >> _REWARD_BITS, outcomes >> _REWARD_BITS)
        cells = cells[np.isin(cells >> _REWARD_BITS, shared)]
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
