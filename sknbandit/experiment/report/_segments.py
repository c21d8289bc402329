"""The lift and the best arm within each segment of a column of the context."""

from __future__ import annotations

import datetime
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._utils.typing import Array
from ...data import label_array
from ...data._log import structured
from ...data._values import infer_kind, is_gap, spell
from ..store import take
from ._findings import Findings
from ._formats import format_number
from ._slates import SlateFindings
from ._winner import Ranking

# More numbers or times than the first are cut into ranges. Categories beyond the second
# are pooled.
_MAX_NUMBERS, _MAX_CATEGORIES = 12, 20
_N_RANGES = 5
OTHERS = "(all others)"


class Segmentation(NamedTuple):
    """A division of the rounds by the column of some name."""

    name: Any
    labels: list[Any]  # of the segments
    segments: Array  # the number of each round's


def find_segments(name: Any, values: list[Any], is_ordered: bool) -> Segmentation:
    """Divide the rounds by their values, which are numbers or times if `is_ordered`.

    The segments depend on the values alone, never on the rewards.
    Gaps come last, as None.
    """
    is_known = np.array([not is_gap(value) for value in values], dtype=bool)
    known = [value for value, flag in zip(values, is_known, strict=True) if flag]
    if is_ordered and len(set(known)) > _MAX_NUMBERS:
        labels, index = _ranges(known)
    else:
        labels, index = _categories(known)
    segments = np.full(len(values), len(labels))
    segments[is_known] = index
    return Segmentation(name, labels + [None] * (not is_known.all()), segments)


def _categories(values: list[Any]) -> tuple[list[Any], list[int]]:
    """Give the most frequent values a segment each, and pool the others."""
    names = list(map(spell, values))
    counts, labels = Counter(names), dict(zip(names, values, strict=True))
    kept = list(counts)
    if len(kept) > _MAX_CATEGORIES:  # a value that is seen once, as an id is, is pooled
        kept = [name for name, n in counts.most_common(_MAX_CATEGORIES - 1) if n > 1]
    try:
        kept.sort(key=labels.__getitem__)
    except TypeError:  # values of several types have no order
        kept.sort()
    places = {name: place for place, name in enumerate(kept)}
    shown = [labels[name] for name in kept] + [OTHERS] * (len(kept) < len(counts))
    return shown, [places.get(name, len(kept)) for name in names]


def _ranges(values: list[Any]) -> tuple[list[Any], Any]:
    """Cut numbers or times at their quantiles, rounded for reading."""
    if infer_kind(values) == "time":
        seconds = np.array(list(map(_local_time, values)), "M8[s]")
        unit = "D" if np.ptp(seconds) > np.timedelta64(2 * _N_RANGES, "D") else "s"
        points = seconds.astype(f"M8[{unit}]")
        cuts = _quantiles(points)
        names = [str(cut).replace("T", " ") for cut in cuts]
        below, last = "before", "from {}"
    else:
        points = np.array(values, dtype=float)
        exact = _quantiles(points)
        room = np.diff(np.r_[points.min(), exact]).min() / 10
        for digits in range(2, 18):
            cuts = np.array([float(f"{cut:.{digits}g}") for cut in exact])
            if np.abs(cuts - exact).max() <= room:
                break
        names = [format_number(cut, digits) for cut in cuts]
        below, last = "under", "{} or more"
    between = [f"{low} to {below} {high}" for low, high in pairwise(names)]
    labels = [f"{below} {names[0]}", *between, last.format(names[-1])]
    used, index = np.unique(cuts.searchsorted(points, "right"), return_inverse=True)
    return [labels[k] for k in used], index


def _local_time(time: datetime.date) -> datetime.date:
    return time.replace(tzinfo=None) if isinstance(time, datetime.datetime) else time


def _quantiles(points: Array) -> Array:
    """Return distinct cuts, all above the least point."""
    ordered = np.sort(points)
    cuts = ordered[np.arange(1, _N_RANGES) * len(ordered) // _N_RANGES]
    return np.unique(np.maximum(cuts, ordered[ordered > ordered[0]][0]))


def estimate_segments(found: Findings, by: Segmentation) -> Array:
    """Return the structured array of `Report.segments`."""
    n, rows = len(by.labels), found.rows
    confidence = 1 - (1 - found.confidence) / max(n, 1)  # a Bonferroni correction
    lifts, best, is_winner = np.empty((n, 3)), np.full(n, None), np.zeros(n, bool)
    for k in range(n):
        own = replace(found, rows=take(rows, by.segments == k), confidence=confidence)
        lifts[k] = own.lift.value, *own.lift.interval
        offered = [arm for arm in own.arms.offered if own.rounds.n_available[arm]]
        has_arms = offered and not isinstance(found, SlateFindings)
        if has_arms and np.ptp(own.rounds.reward) and not found.is_biased:
            values = {arm: own.values[arm] for arm in offered}
            ranking = Ranking(own.rounds, values, confidence)
            best[k] = own.arms.labels[ranking.leader]
            # Damage that leaves the whole verdict standing may decide a segment's.
            is_winner[k] = ranking.has_winner and not (found.problems and own.is_biased)
    counts = np.bincount(by.segments, minlength=n)
    columns = {"value": label_array(by.labels), "rounds": counts}
    columns |= dict(zip(("lift", "low", "high"), lifts.T, strict=True))
    return structured(columns | {"best": best, "is_winner": is_winner}, n)
