"""The queries on one experiment's rewards and other metrics.

A reward is an *event* of a decision. An event has one row, with its latest value and
the time of its first one. It counts if that time is inside the decision's window, so a
correction counts however late it comes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from ..._utils.linalg import batches
from ..._utils.typing import Array
from .._times import SECOND, in_words
from . import Rows
from ._database import MAX_PARAMETERS, Database, by_row
from ._schema import decisions, is_unseen, rewards, total_reward

# A reward may be dated so long before its decision, since clocks differ.
_CLOCK_SKEW = 300 * SECOND

_d, _r = decisions.c, rewards.c


def _upsert(dialect: Any) -> sa.Insert:
    insert = dialect.insert(rewards)
    new = insert.excluded
    is_newer, is_first = new.time >= _r.time, new.first_time < _r.first_time
    values = {
        "value": sa.case((is_newer, new.value), else_=_r.value),
        "time": sa.case((is_newer, new.time), else_=_r.time),
        "first_time": sa.case((is_first, new.first_time), else_=_r.first_time),
    }
    return insert.on_conflict_do_update(index_elements=rewards.primary_key, set_=values)


class RewardTable:
    """The stored reward events of one experiment."""

    def __init__(self, database: Database, experiment: int) -> None:
        self.database, self.experiment = database, experiment
        self._is_mine = _r.decision == _d.id, _d.experiment == experiment
        self._upsert = _upsert(sqlite if database.is_sqlite else postgresql)

    def add(
        self,
        connection: sa.Connection,
        columns: dict[str, list[Any]],
        metric: str,
        window: int,
        *,
        has_slots: bool,
    ) -> tuple[list[float], list[int]]:
        """Store events of a metric, or of the reward if that is empty.

        Returns the decisions' new totals, and the training batch of each that has
        changed. A value of None marks a slot as unseen, if there are slots.
        """
        ids = sorted(set(columns["decision"]))
        chunks = [_d.id.in_(ids[i]) for i in batches(len(ids), MAX_PARAMETERS)]

        def run(statement: Any) -> list[Any]:
            return [r for c in chunks for r in connection.execute(statement.where(c))]

        total = total_reward(window, metric)
        query = sa.select(_d.id, _d.experiment, _d.time, _d.learned, _d.unseen)
        query = query.add_columns((total if metric else _d.reward).label("total"))
        found = run(query.order_by(_d.id).with_for_update(of=decisions))
        before = {row.id: row for row in found if row.experiment == self.experiment}
        _check_decisions(columns, before)
        more = {
            "metric": [metric] * len(columns["time"]),
            "first_time": columns["time"],
        }
        connection.execute(self._upsert, by_row(columns | more))
        derived = {"reward": total} | (
            {"unseen": is_unseen(window)} if has_slots else {}
        )
        update = (
            decisions.update().values(derived).returning(_d.id, _d.reward, _d.unseen)
        )
        after = run(sa.select(_d.id, total, _d.unseen) if metric else update)
        changed = [
            before[i].learned
            for i, new, unseen in after
            if new != before[i].total or bool(unseen) != bool(before[i].unseen)
        ]
        totals = [new for _, new, _ in after if new is not None]
        return totals, changed

    def metrics(
        self,
        ids: Array,
        window: int,
        names: Iterable[str],
        connection: sa.Connection | None = None,
    ) -> Rows:
        """Return a column "metric:NAME" for these `names`, and any others that occur.

        It has the total of each decision, which is 0 if no event came in time.
        """
        columns = {f"metric:{name}": np.zeros(len(ids)) for name in names}
        if not len(ids):
            return columns
        query = sa.select(_r.decision, _r.metric, sa.func.sum(_r.value)).where(
            *self._is_mine,
            _r.decision.between(int(ids.min()), int(ids.max())),
            _r.metric != "",
            _r.first_time <= _d.time + window,
        )
        query = query.group_by(_r.decision, _r.metric)
        if connection is None:
            found = self.database.fetch(query, bulk=True)
        else:
            found = connection.execute(query).all()
        places = dict(zip(ids.tolist(), range(len(ids)), strict=True)) if found else {}
        for id_, name, total in found:
            if id_ in places:
                if (column := f"metric:{name}") not in columns:
                    columns[column] = np.zeros(len(ids))
                columns[column][places[id_]] = total
        return dict(sorted(columns.items()))

    def attribute(self, connection: sa.Connection, old: int, new: int) -> list[Any]:
        """Total the rewards under a `new` window in place of the `old` one.

        Returns the batch and the new reward of each decision that this affects.
        """
        delay = _r.first_time - _d.time
        moves = sa.exists().where(
            _r.decision == _d.id, delay > min(old, new), delay <= max(old, new)
        )
        update = decisions.update().where(_d.experiment == self.experiment, moves)
        update = update.values(reward=total_reward(new), unseen=is_unseen(new))
        return [*connection.execute(update.returning(_d.learned, _d.reward))]

    def events(self, ids: Array, time: int, window: int) -> dict[str, Array]:
        """Return columns that sum up the reward events of some decisions, by `time`.

        Each has `n_events`. Of those, `n_late` came after the window, with the total
        value `late`, the last of them so long after the decision as `delay`.
        """
        query = sa.select(_d.id, _r.first_time - _d.time, _r.value)
        query = query.where(*self._is_mine, _r.metric == "", _r.first_time <= time)
        query = query.where(_r.value.is_not(None))
        rows = self.database.fetch(query, bulk=True)
        found = np.fromiter(map(tuple, rows), "i8,i8,f8", len(rows))
        found, order = found[np.isin(found["f0"], ids)], np.argsort(ids)
        i = order[ids.searchsorted(found["f0"], sorter=order)]
        is_late, delay = found["f1"] > window, np.zeros(len(ids), np.int64)
        np.maximum.at(delay, i[is_late], found["f1"][is_late])
        return {
            "n_events": np.bincount(i, minlength=len(ids)),
            "n_late": np.bincount(i[is_late], minlength=len(ids)),
            "late": np.bincount(i, found["f2"] * is_late, len(ids)),
            "delay": delay,
        }

    def metric_delays(self, ids: Array, time: int) -> dict[str, Array]:
        """Return how long after its decision each event of each metric came."""
        query = sa.select(_d.id, _r.metric, _r.first_time - _d.time)
        query = query.where(*self._is_mine, _r.metric != "", _r.first_time <= time)
        rows = self.database.fetch(query, bulk=True)
        found = np.fromiter(map(tuple, rows), "i8,O,i8", len(rows))
        found = found[np.isin(found["f0"], ids)]
        return {
            name: found["f2"][found["f1"] == name] for name in sorted({*found["f1"]})
        }

    def latest_time(self) -> int | None:
        query = sa.select(sa.func.max(_r.time)).where(*self._is_mine)
        return self.database.fetch(query, bulk=True)[0][0]


def _check_decisions(columns: dict[str, list[Any]], found: dict[int, Any]) -> None:
    """Raise for an unknown decision, or a reward that is dated before its decision."""
    if unknown := sorted(set(columns["decision"]) - found.keys()):
        raise ValueError(
            f"{len(unknown)} of the ids, such as {unknown[0]}, are not those of this "
            "experiment's decisions, or have been forgotten. No reward of this call "
            "was stored."
        )
    for id_, time in zip(columns["decision"], columns["time"], strict=True):
        if (lead := found[id_].time - time) > _CLOCK_SKEW:
            raise ValueError(
                f"The reward for the id {id_} is dated {in_words(lead)} before its "
                "decision. Check the time zones and the unit of `now`: a datetime "
                "without a zone is in UTC, and a number counts seconds. No reward of "
                "this call was stored."
            )
