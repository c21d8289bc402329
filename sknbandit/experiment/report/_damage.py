"""Finding damage in an experiment's rewards: late, lost, inflated or swamped.

Each search covers the whole history. It returns or yields what it finds as `Damage`,
whose sentence names the arm or key, the dates, and the call that mends it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from ..._utils.typing import Array
from .._times import DAY, SECOND, in_words
from ..store import Rows
from ._estimates import ClosedRounds

# The chance that sound data is reported to have a gap, or an arm without rewards.
_RISK = 1e-3
# The rate of all arms together may fall to this share of its mean without a fault.
_LULL = 1 / 3
# Arms are compared within so many spans of time, of equally many rounds.
_N_SPANS = 20
# So many rounds should have brought at least one reward.
MANY_ROUNDS = 2000
# So many arms are named in one sentence.
_N_NAMED = 5


class Damage(NamedTuple):
    """A fault in the data, and the positions of the rounds that it makes unreliable."""

    sentence: str
    rounds: Array | slice = slice(0)


class Group(str):
    """Words for a group of rounds that stands in for an arm. It is shown unquoted."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def name_arms(arms: Any, labels: list[Any]) -> str:
    more = f" and {len(arms) - _N_NAMED:,} more" * (len(arms) > _N_NAMED)
    return ", ".join(repr(labels[k]) for k in arms[:_N_NAMED]) + more


def name_period(times: Array) -> str:
    first, last = (_format_time(time, DAY) for time in (times.min(), times.max()))
    return f"on {first}" if first == last else f"from {first} to {last}"


def _format_time(time: int, step: int) -> str:
    """Return a time in UTC as `exclude` reads it, to a `step` of a day or less."""
    unit = {DAY: "D", 60 * SECOND: "m", SECOND: "s", 1: "us"}[step]
    return str(np.datetime64(int(time), "us").astype(f"M8[{unit}]")).replace("T", " ")


def late_rewards(
    rows: Rows, labels: list[Any], window: int
) -> tuple[Damage | None, bool]:
    """Find late events, and whether they are over 1% of all, or 5% of one arm's."""
    late, total = (np.bincount(rows["arm"], rows[k]) for k in ("n_late", "n_events"))
    if not late.any():
        return None, False
    is_slow = (late >= 5) & (late > 0.05 * total)
    arms = np.argsort(-late / np.maximum(total, 1), kind="stable")
    arms = arms[(is_slow if is_slow.any() else late > 0)[arms]]
    shares = ", ".join(
        f"{late[k] / total[k]:.0%} of those of {labels[k]!r}" for k in arms[:_N_NAMED]
    )
    is_late = rows["n_late"] > 0
    damage = Damage(
        f"{late.sum():,.0f} of {total.sum():,.0f} rewards came after the window of "
        f"{in_words(window)}, and were not used. They are {shares}, for "
        f"decisions {name_period(rows['time'][is_late])}. Arms whose rewards come "
        "slowly look worse than they are. If they were only sent late, send them again "
        "with the time of each as 'now'. Otherwise count them, with "
        f"{_longer_window(rows['delay'][is_late])}."
    )
    return damage, bool(is_slow.any() or late.sum() > 0.01 * total.sum())


def describe_late_metric(name: str, delays: Array, window: int) -> str | None:
    """Describe a metric of which over 1% of the events came after the window."""
    if len(late := delays[delays > window]) <= 0.01 * len(delays):
        return None
    return (
        f"{len(late):,} of {len(delays):,} events of the metric {name!r} came after "
        f"the window of {in_words(window)}, and were not counted. Its figures, and any "
        "guardrail on it, lack them. If they were only sent late, send them again with "
        f"the time of each as 'now'. Otherwise count them, with {_longer_window(late)}."
    )


def _longer_window(delays: Array) -> str:
    """Return the call that would count nearly all of these late events."""
    delay = np.quantile(delays, 0.99, method="higher") / SECOND
    size, unit = (3600, "h") if delay > 3600 else (1, "s")
    return f"update(window='{math.ceil(delay / size)}{unit}')"


def with_late_rewards(rows: Rows, now: int) -> Array:
    """Return the rewards as they would be if the late ones counted.

    Recent rounds still wait for theirs. So each late reward is divided by the share of
    its arm's importance weight that is old enough to show such a delay.
    """
    rewards, late = rows["reward"].copy(), np.flatnonzero(rows["n_late"])
    rewards[late[rows["n_late"][late] == rows["n_events"][late]]] = 0  # no default
    # In order of arm and then of time, one search finds each arm's old rounds.
    keys = rows["arm"] * (len(rewards) + 1) + np.arange(len(rewards))
    order = np.argsort(keys)
    weights = np.r_[0, np.cumsum(1 / rows["propensity"][order])]
    n_old = rows["time"].searchsorted(now - rows["delay"][late], "right")
    first, old, end = (
        weights[keys[order].searchsorted(rows["arm"][late] * (len(rewards) + 1) + n)]
        for n in (0, n_old, len(rewards))
    )
    rewards[late] += rows["late"][late] * (end - first) / (old - first)
    return rewards


def dominating_keys(rounds: ClosedRounds, rows: Rows) -> Iterator[Damage]:
    """Find keys with 5% of the rounds or more, and 20 times as many as the others."""
    sizes = rounds.clusters.sizes
    large = np.flatnonzero(sizes >= max(50, 0.05 * len(rounds)))
    if len(large) == len(sizes):
        return
    # The size of a typical round's cluster, so that a long tail of keys is no fault.
    others = np.delete(sizes, large)
    for cluster in large[sizes[large] >= 20 * (others @ others) / others.sum()]:
        i = np.flatnonzero(rounds.clusters.numbers == cluster)
        key = rows["key"][i[0]]
        yield Damage(
            f"The key {key!r} has {len(i) / len(rounds):.0%} of the rounds, "
            f"{name_period(rounds.time[i])}. They count as one person's, which blurs "
            "every figure. If it is a bot or a placeholder, leave it out with "
            f"exclude(keys={[key]}).",
            i,
        )


def huge_rewards(rounds: ClosedRounds, rows: Rows, labels: list[Any]) -> Damage | None:
    """Find up to ten rewards that are 100 times as far from the median as any other."""
    gaps = np.abs(rounds.reward - np.median(rounds.reward))
    order = np.flatnonzero(gaps)
    order = order[np.argsort(-gaps[order], kind="stable")]
    top = gaps[order[: min(10, len(order) // 10) + 1]]
    if not len(jumps := np.flatnonzero(top[:-1] >= 100 * top[1:])):
        return None
    i, rest = order[: jumps[-1] + 1], order[jumps[-1] + 1 :]
    if np.sum((gaps[rest] / gaps[i[0]]) ** 2) > 1:  # they do not dominate the variance
        return None
    ids, first = rows["id"][i].tolist(), i[0]
    return Damage(
        f"The decision {ids[0]}, of {labels[rounds.arm[first]]!r} "
        f"{name_period(rounds.time[i[:1]])}, has a reward of "
        f"{rounds.reward[first]:,.10g}"
        + f", and {len(i) - 1} more are extreme too"
        * (len(i) > 1)
        + f". The next most extreme is {rounds.reward[rest[0]]:,.10g}, so this swamps "
        f"every figure. Send the right value with reward({ids[0]}, ...), or "
        f"exclude(ids={ids}).",
        i,
    )


def inflated_clicks(rounds: ClosedRounds, labels: list[Any]) -> Damage | None:
    """Find days on which many of an arm's clicks are a larger number than 1."""
    if not np.any(rounds.reward == 1):
        return None
    days, found = rounds.time // DAY, []
    risk = _RISK / rounds.n_arms / (np.ptp(days) + 1) ** 2  # for each day and look
    for arm in np.unique(rounds.arm[rounds.reward >= 2]).tolist():
        i = rounds.of_arm(arm)
        for chance, day, value in _unusual_days(days[i], rounds.reward[i]):
            if chance < risk:
                found.append((chance, day, value, arm))
    if not found:
        return None
    _, day, value, arm = min(found)
    start, end = (_format_time(each * DAY, DAY) for each in (day, day + 1))
    bad_days = sorted({each[1] for each in found})
    return Damage(
        f"The rewards of {labels[arm]!r} are mostly 0 or 1, but on {start} many are "
        f"{value:,.10g}. If they were counted twice or sent in another unit, send the "
        f"right values, or exclude(start={start!r}, end={end!r})."
        + f" Further days look like it: {len(bad_days) - 1}."
        * (len(bad_days) > 1),
        np.flatnonzero(np.isin(days, bad_days)),
    )


def _unusual_days(days: Array, rewards: Array) -> Iterator[tuple[float, int, float]]:
    """Yield the chance of a day's many large rewards, the day, and their typical value.

    They are judged by the other days, and by how often counts with that day's rate
    would be so large. Nothing is yielded unless most days have mostly clicks.
    """
    distinct, which = np.unique(days[rewards != 0], return_inverse=True)
    paid, counts = rewards[rewards != 0], np.bincount(which)
    if np.mean(np.bincount(which, paid == 1) > 0.75 * counts) < 0.5:
        return
    for k in np.unique(which[paid >= 2]):
        today, others = paid[which == k], paid[which != k]
        value = np.quantile(today[today >= 2], 0.5, method="lower")
        rate = len(today) / np.count_nonzero(days == distinct[k])
        usual = (np.count_nonzero(others >= value) + 1) / (len(others) + 1)
        n_large = np.count_nonzero(today >= value)
        chance = binom.sf(n_large - 1, len(today), max(usual, rate ** (value - 1)))
        yield chance, distinct[k], value


def silent_arms(
    rounds: ClosedRounds, has_event: Array, arms: list[int]
) -> tuple[list[int], bool]:
    """Return those `arms` that never had an event, and whether that is beyond luck."""
    counts = np.bincount(rounds.arm, minlength=rounds.n_arms)
    events = np.bincount(rounds.arm, has_event, rounds.n_arms)
    silent = [k for k in arms if counts[k] and not events[k]]
    if not has_event.any():
        return silent, len(rounds) >= MANY_ROUNDS
    # Even the arm with the lowest rate would have had an event in so many rounds.
    rate = np.min(events[events > 0] / counts[events > 0])
    limit = math.log(rounds.n_arms / _RISK)
    most = _most_per_key(rounds, has_event) if silent else 1
    sure = [k for k in silent if _worth(rounds, rounds.of_arm(k), most) * rate > limit]
    return sure or silent, bool(sure)


def describe_silence(
    rounds: ClosedRounds, has_event: Array, arms: list[int], labels: list[Any]
) -> str:
    if not has_event.any():
        return (
            f"None of {len(rounds):,} decisions {name_period(rounds.time)} has had a "
            "reward. Check that they are sent to 'reward'."
        )
    times = rounds.time[np.isin(rounds.arm, arms)]
    return (
        f"No reward has ever come for {name_arms(arms, labels)}, in {len(times):,} "
        f"decisions {name_period(times)}. If they were lost, send them with the time "
        "of each as 'now'. If there were none, confirm it with reward(id, 0) for one "
        "decision of each such arm."
    )


def gaps_in_rewards(
    rounds: ClosedRounds, has_event: Array, labels: list[Any], now: int
) -> Iterator[tuple[int | None, Damage]]:
    """Find spans of time without an event: of all arms (None), and then of each arm.

    An arm's gap is judged by how the other arms did in it, so that a quiet period for
    all is not blamed on one.
    """
    time, seen = rounds.time, np.r_[0, has_event.cumsum()]
    is_left, most = np.ones(len(rounds), bool), _most_per_key(rounds, has_event)
    for arm in (None, *np.unique(rounds.arm[has_event]).tolist()):
        own = np.arange(len(rounds)) if arm is None else rounds.of_arm(arm)
        own = own[is_left[own]]
        if not (n_events := np.count_nonzero(has_event[own])):
            continue
        # The runs of rounds between the times of events. Rounds of one time are in no
        # meaningful order, so a run has all of them or none.
        times, marks = time[own], np.unique(time[own[has_event[own]]])
        starts = np.r_[0, times.searchsorted(marks, "right")]
        ends = np.r_[times.searchsorted(marks), len(own)]
        limit = math.log(len(starts) * (1 if arm is None else rounds.n_arms) / _RISK)
        lengths = ends - starts
        for run in np.flatnonzero(-n_events * np.log1p(-lengths / len(own)) > limit):
            i = own[starts[run] : ends[run]]
            a, b = time.searchsorted([time[i[0]], time[i[-1]] + 1])
            ratio = _LULL
            if arm is not None:  # the others' rate of events inside, over that outside
                inside, n_inside = seen[b] - seen[a], b - a - len(i)
                outside = seen[-1] - n_events - inside
                rate = (outside + 1) / (len(rounds) - len(own) - n_inside + 1)
                rate = _rate_beside(seen, own, i, rate)
                ratio = min((inside + 1) / (n_inside * rate + 1), 1.0)
            odds = ratio * _worth(rounds, i, most) / (len(own) - len(i))
            if n_events * math.log1p(odds) > limit:
                is_left[i] = False
                before = marks[run - 1] if run else None
                after = marks[run] if run < len(marks) else None
                label = [] if arm is None else [labels[arm]]
                sentence = _describe_gap(time[i], before, after, now, label)
                yield arm, Damage(sentence, slice(a, b))


def _rate_beside(seen: Array, own: Array, gap: Array, usual: float) -> float:
    """Return the other rounds' rate of events at the times of an arm's `own` rounds.

    Rates drift while the shares move, so their `usual` rate may be that of other times.
    It stands in where they are few. The rounds of the `gap` carry no weight, and `seen`
    counts the events before each round.
    """
    ends = np.linspace(0, len(seen) - 1, _N_SPANS + 1).astype(int)
    spans = ends.searchsorted(own, "right") - 1
    n_own = np.bincount(spans, minlength=_N_SPANS)
    events = np.diff(seen[ends]) - np.bincount(
        spans, seen[own + 1] - seen[own], _N_SPANS
    )
    rates = (events + 1) / (np.diff(ends) - n_own + 1 / usual)
    return float(np.average(rates, weights=n_own - np.diff(gap.searchsorted(ends))))


def _most_per_key(rounds: ClosedRounds, has_event: Array) -> float:
    """Return how many independent rounds without an event are as likely as such a key.

    Some keys never have an event, however many rounds they have.
    """
    if not (rounds.keys_repeat and has_event.any()):
        return 1.0
    events = rounds.clusters.sums(has_event)
    share = np.count_nonzero(events) / (len(events) + 1)
    return max(-math.log1p(-share) / has_event.mean(), 1.0)


def _worth(rounds: ClosedRounds, i: Array, most: float) -> float:
    """Count some rounds, but at `most` so many for one key."""
    sizes = np.unique(rounds.clusters.numbers[i], return_counts=True)[1]
    return float(np.minimum(sizes, most).sum())


def _describe_gap(
    times: Array, before: int | None, after: int | None, now: int, arms: list[Any]
) -> str:
    """Describe the rounds at `times`, between events at `before` and `after`."""
    # The roundest times that take in the whole gap, and no round with an event.
    steps, first, last = (DAY, 60 * SECOND, SECOND, 1), times[0], times[-1]
    step = next(s for s in steps if before is None or first // s * s > before)
    start = _format_time(first, step)
    limit = now if after is None else after
    step = next(s for s in steps if (last // s + 1) * s <= limit)
    end = _format_time((last // step + 1) * step, step)
    whose = f"The rewards of {arms[0]!r}" if arms else "Rewards"
    what = f"{len(times):,} decisions had none, {name_period(times)}."
    if after is None:
        what = (
            f"{whose} have stopped: {'its' if arms else 'the'} last {what} Check that "
            "they are still sent to 'reward'."
        )
    else:
        what = f"{whose} have a gap: {what}"
    arms = [arm for arm in arms if not isinstance(arm, Group)]
    return (
        f"{what} Send them with the time of each as 'now', or 0 if there were none. "
        f"Or else exclude({f'arms={arms}, ' * bool(arms)}start={start!r}, end={end!r})."
    )
