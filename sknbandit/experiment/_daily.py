"""`Experiment.daily`: a few figures for each day of the record."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from .._utils.typing import Array
from ..data._log import structured
from ..limits._periods import Period, read_zone
from ._exclusions import are_excluded, exclusions_in
from ._logs import with_default
from ._model_store import ModelStore
from ._times import SECOND


def daily(models: ModelStore, timezone: Any, now: int) -> Array:
    """Return a row for each calendar day that has a decision."""
    record, settings = models.record, models.newest().settings
    zone = read_zone(timezone)
    rows = record.decisions.between(None, None, contexts=False)
    starts, dates, start = [], [], 0
    while start < len(times := rows["time"]):
        starts.append(start)
        dates.append(
            datetime.datetime.fromtimestamp(times[start] // SECOND, zone).date()
        )
        end = Period.at(int(times[start]), "1D", timezone).end
        start = int(times.searchsorted(end))

    def by_day(values: Array, function: np.ufunc = np.add) -> Array:
        return function.reduceat(values, np.array(starts, dtype=np.intp))

    is_open = times > now - settings.window
    rewards = np.where(is_open, np.nan, with_default(rows, settings))
    totals, counts = by_day(np.nan_to_num(rewards)), by_day(~np.isnan(rewards))
    columns = {
        "day": np.array(dates, dtype="M8[D]"),
        "decisions": np.diff([*starts, len(times)]),
        "open": by_day(is_open),
        "excluded": by_day(are_excluded(rows, exclusions_in(record.history()))),
        "mean_reward": totals / np.where(counts, counts, np.nan),
        "max_reward": by_day(rewards, np.fmax),
        "cost": by_day(np.nan_to_num(rows["cost"])),
    }
    return structured(columns, len(starts))
