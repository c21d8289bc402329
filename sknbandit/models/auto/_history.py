"""The table of training rows, and the schedule by which the prior is refitted."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ..._utils.typing import Array
from ...data._values import category_hash
from .._base import Feedback, rows_by_arm

#: The columns of a table of training rows; the context starts at `CONTEXT`. `STAMP` is
#: the number of rows learned by the end of the row's time, from which its age follows.
#: `POOLED` is the number of contexts that the row stands for: 1, except in a coreset.
#: `VERSION` is 0 unless the arm's features have changed since; see `Catalogue`.
TIME, ARM, SLOT, WEIGHT, STAMP, POOLED, REWARD, VERSION, CONTEXT = range(9)
# A reward is an outlier if it is `OUTLIER` times as far from the median as any other of
# its arm, provided that more than `TAIL_ROWS` others differ from the median.
OUTLIER, TAIL_ROWS = 10.0, 10
# A key is discounted if it has `HEAVY_KEY` times the rounds of the median key.
HEAVY_KEY, KEY_BINS = 10, 4096
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, and follow no period

# A refit is due when the data have grown by a fraction, which rises from `EARLY` to
# `LATE` and is midway at `HALF_WAY` rows. Unexpected data lower it to `AFTER_SURPRISE`.
EARLY, LATE, HALF_WAY, AFTER_SURPRISE = 0.15, 0.4, 800, 0.01


def table_of(
    feedback: Feedback, times: Array | float, n_before: int, versions: Array | int = 0
) -> Array:
    """Return feedback as a table, sorted by time and shuffled within each time.

    The shuffle depends on which rows they are, and not on the order in which they came.
    `n_before` is the number of rows learned earlier.
    """
    X, arms, y, weights = feedback[:4]
    table = np.empty((len(y), CONTEXT + X.shape[1]))
    table[:, TIME], table[:, ARM], table[:, WEIGHT] = times, arms, weights
    table[:, SLOT] = 0 if feedback.slots is None else feedback.slots
    table[:, REWARD], table[:, VERSION], table[:, CONTEXT:] = y, versions, X
    table[:, STAMP], table[:, POOLED] = n_before + len(y), 1.0
    if len(y) == 1:
        return table
    bits = (table + 0.0).view(np.int64)
    bits[np.isnan(table)] = np.iinfo(np.int64).max
    # These bytes sort as the numbers do.
    keys = (bits ^ (bits >> 63 | np.iinfo(np.int64).min)).astype(">i8")
    order = keys.view(f"V{8 * table.shape[1]}").ravel().argsort()
    order = order[np.random.RandomState(0).permutation(len(y))]
    table = table[order[table[order, TIME].argsort(kind="stable")]]
    table[:, STAMP] = n_before + table[:, TIME].searchsorted(table[:, TIME], "right")
    return table


def discounted(
    feedback: Feedback, counts: Array | None
) -> tuple[Feedback, Array | None]:
    """Thin out the rows of a key that has far more rounds than others, such as a bot.

    A key's rounds are correlated, so one key must not outweigh many. Lower weights
    would not do: they claim more noise, and the fit takes its lack for signal. The
    result may be empty. `counts` has the rounds so far, in bins by the keys' hashes;
    return it too, with these rounds added.
    """
    if feedback.keys is None:
        return feedback, counts
    bins = np.array([category_hash(key) % KEY_BINS for key in feedback.keys])
    has_key = np.array([key is not None for key in feedback.keys])
    if not has_key.any():
        return feedback, counts
    counts = np.bincount(bins[has_key], minlength=KEY_BINS) + (
        0 if counts is None else counts
    )
    most = HEAVY_KEY * np.median(counts[counts > 0])
    shares = most / np.maximum(counts[bins] * has_key, most)
    is_kept = shares == 1
    for heavy in np.unique(bins[~is_kept]):
        rows = np.flatnonzero((bins == heavy) & has_key)
        numbers = counts[heavy] - np.arange(len(rows))[::-1]
        is_kept[rows] = numbers * _GOLDEN % 1 < shares[rows]
    return feedback if is_kept.all() else feedback.take(is_kept), counts


def winsorised(table: Array) -> tuple[Array, dict[int, tuple[float, float]]]:
    """Return the rewards with lone outliers winsorised, and each arm's plausible range.

    An outlier counts as `OUTLIER` times the next most extreme reward, until a second
    one confirms it. A later reward outside its arm's range calls for a refit.
    """
    y, limits = table[:, REWARD].copy(), {}
    # A row of unusual weight is a mean of many rewards, and so is believed.
    is_light, positions = (
        table[:, WEIGHT] <= 2 * np.median(table[:, WEIGHT]),
        np.arange(len(y)),
    )
    of_all = _tail(y, positions, TAIL_ROWS // 2)
    for arm, i in rows_by_arm(table[:, ARM].astype(np.intp)):
        tail, factor = _tail(y, positions[i], TAIL_ROWS), OUTLIER
        if tail is None:  # judge by all arms, and far more leniently
            tail, factor = of_all, OUTLIER**3
        if tail is not None:
            middle, top, reach, second = tail
            if is_light[top] and table[top, ARM] == arm and reach > factor * second:
                reach = second
                y[top] = middle + np.sign(y[top] - middle) * OUTLIER * reach
            limits[arm] = middle - factor * reach, middle + factor * reach
    return y, limits


def _tail(y: Array, rows: Array, fewest: int) -> tuple[float, int, float, float] | None:
    """Return some rows' median, the row furthest from it, and the two largest gaps.

    Return None unless more than the `fewest` rewards differ from the median.
    """
    middle = float(np.median(y[rows]))
    if np.count_nonzero(gaps := np.abs(y[rows] - middle)) <= fewest:
        return None
    second, first = np.argpartition(gaps, -2)[-2:]
    return middle, rows[first], gaps[first], gaps[second]


@dataclass(slots=True)
class AutoSettings:
    """The validated parameters of `AutoPolicy`, and the shape of its problem."""

    n_features: int
    has_arms: bool
    depth: int
    sigma: float | None
    likelihood: str
    budget: int | None
    decay: float

    @property
    def memory(self) -> float:
        """The effective number of rows under `decay`."""
        return math.inf if self.decay == 1 else max(8, round(1 / (1 - self.decay)))

    @property
    def capacity(self) -> float:
        """The number of rows that a refit keeps raw. Older ones go to the coreset."""
        return 10 * min(self.budget or math.inf, self.memory)


@dataclass(slots=True)
class Clock:
    """The model's current time, and the row counts that decide when to refit."""

    n_rows: int = 0
    weight: float = 0.0
    #: The latest time in the last two calls, so that one wrong time is soon forgotten.
    now: float = 0.0
    last: float = 0.0  # the latest time in the last call
    origin: float | None = None  # subtracted from the user's times, once there are any
    batch: float = 1.0  # a moving average of the number of rewards in a call
    refitted_rows: int = 0
    refitted_weight: float = 0.0

    def after(self, feedback: Feedback, *, counts: bool) -> tuple[Clock, Array | float]:
        """Return the clock after a call, and the time of the call's rows.

        The rows of a call without times are simultaneous, and take as long as earlier
        rows did on average. If the weights are `counts` of
        trials, the batch size is their sum and not the number of rows.
        """
        n_rows, weight = len(feedback.y), float(feedback.weights.sum())
        origin, times = self.origin, cast(Any, feedback.times)
        if times is None:
            step = self.now * n_rows / self.n_rows if self.now > 0 else 1.0
            last = times = self.now + step
        else:
            origin = float(times.min()) - self.now if origin is None else origin
            last = float((times := times - origin).max())
        batch = max(weight if counts else n_rows, 1.0)
        batch = (self.batch + batch) / 2 if self.n_rows else batch
        totals = self.n_rows + n_rows, self.weight + weight
        refitted, now = (self.refitted_rows, self.refitted_weight), max(last, self.last)
        return Clock(*totals, now, last, origin, batch, *refitted), times

    def span(self, times: Array) -> float:
        """Return the length of the history, given its rows' times. Ignore stray ones.

        Without the user's times, the first rows took some time too.
        """
        first = float(np.quantile(times, 0.01, method="lower"))
        return self.now - first if self.origin is not None else self.now

    def overdue(self) -> Clock:
        """Return a clock by which the next row calls for a refit."""
        return replace(self, refitted_weight=0.0)

    def is_due(self, settings: AutoSettings, is_surprised: bool) -> bool:
        """Tell whether the data have grown enough since the last refit for another."""
        late = LATE * (1 + 1 / self.batch)  # a refit stalls single rounds the most
        growth = late - (late - EARLY) / (1 + self.n_rows / HALF_WAY)
        growth = AFTER_SURPRISE if is_surprised else growth
        most = min(growth * self.refitted_rows, settings.capacity, settings.memory / 4)
        is_outweighed = self.weight >= (1 + growth) * self.refitted_weight
        return is_outweighed or self.n_rows - self.refitted_rows >= most
