"""The SQL queries that read and write one experiment.

Rewards are only ever appended, and the latest value of each event counts. The model is
changed by optimistic concurrency control: a write raises the experiment's `version`,
and fails with `Conflict` unless that is still the version that it started from. So no
lock is held while a model learns. Times are microseconds since 1970.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from ..._utils.linalg import batches
from ..._utils.typing import Array
from . import Conflict, Rows
from ._database import Database
from ._schema import decisions, experiments, meta, models, prepare, rewards

# The most values in one statement, and the most ids that a process reserves ahead.
_MAX_PARAMETERS, _MAX_SPARE_IDS = 10_000, 4096

# The columns of decisions, of rewards, and of rewards again for a self-join.
_d, _r, _other = decisions.c, rewards.c, rewards.alias().c
_is_same_event = sa.and_(_other.decision == _r.decision, _other.event == _r.event)
_is_later = sa.tuple_(_other.time, _other.number) > sa.tuple_(_r.time, _r.number)
_in_time = sa.and_(_r.decision == _d.id, ~_r.late)
_is_latest = ~sa.exists().where(_is_same_event, ~_other.late, _is_later)
# A decision's reward is the sum, over its events, of the latest value that was in time.
_TOTAL = sa.select(sa.func.sum(_r.value)).where(_in_time, _is_latest).scalar_subquery()
_N_REWARDS = sa.select(sa.func.count()).where(_in_time).scalar_subquery()
_INSERT, _TOTALS = decisions.insert(), sa.select(_d.id, _TOTAL)


class Record:
    """The stored decisions, rewards and models of one experiment.

    Call `open` first, to choose the experiment. A model is stored as an *archive*, the
    bytes of `save`, in one of two roles: "start" before any learning, and "current". A
    query's `default` is the reward of a decision that got none.
    """

    def __init__(self, url: Any) -> None:
        self.database = Database(url)
        prepare(self.database)
        self._ids, self._ids_lock, self._process = range(0), threading.Lock(), 0
        self._n_taken = 0

    def open(self, name: str) -> str | None:
        """Choose the experiment, and return its settings as JSON; None if it is new."""
        query = sa.select(experiments).where(experiments.c.name == name)
        if not (rows := self.database.fetch(query)):
            return None
        self.id, self._is_mine = rows[0].id, experiments.c.id == rows[0].id
        self._version = sa.select(experiments.c.version).where(self._is_mine)
        return rows[0].settings

    def create(self, name: str, settings: str, archive: bytes) -> None:
        """Add an experiment, unless another process just has."""
        with self.database.transaction(lock=0) as connection:
            query = sa.select(experiments.c.id).where(experiments.c.name == name)
            if connection.execute(query).first() is None:
                row = {"name": name, "settings": settings, "version": 0, "erasures": 0}
                connection.execute(experiments.insert(), row)
                row = {"experiment": connection.scalar(query), "archive": archive}
                both = [row | {"role": role} for role in ("start", "current")]
                connection.execute(models.insert(), both)

    def version(self) -> int:
        with self.database.connect() as connection:
            return connection.execute(self._version).scalar_one()

    def model(self, role: str) -> Any:
        """Return the experiment's row, with the `archive` of the model in this role."""
        query = sa.select(experiments, models.c.archive).where(
            self._is_mine,
            models.c.experiment == experiments.c.id,
            models.c.role == role,
        )
        with self.database.connect() as connection:
            return connection.execute(query).one()

    def new_ids(self, n: int) -> Array:
        """Return `n` consecutive unused decision ids.

        A process reserves ids in growing blocks, so most calls need no transaction.
        """
        if self._process != os.getpid():  # a fork must not reuse its parent's block
            self._ids, self._ids_lock = range(0), threading.Lock()
            self._process = os.getpid()
        with self._ids_lock:
            if len(self._ids) < n:
                size = n + min(self._n_taken, _MAX_SPARE_IDS)
                reserve = meta.update().values(next_id=meta.c.next_id + size)
                with self.database.transaction() as connection:
                    connection.execute(reserve)
                    end = connection.execute(sa.select(meta.c.next_id)).scalar_one()
                self._ids = range(end - size, end)
            first, self._ids = self._ids[0], self._ids[n:]
            self._n_taken += n
        return np.arange(first, first + n)

    @contextlib.contextmanager
    def _change(
        self, version: int, archives: dict[str, bytes], **values: Any
    ) -> Iterator[sa.Connection]:
        """Yield a transaction that moves on from `version`, or raise `Conflict`.

        It also stores `archives` by role, and `values` in the experiment's row. Its
        lock keeps new rewards out meanwhile.
        """
        with self.database.transaction(lock=self.id) as connection:
            is_same = experiments.c.version == version
            update = experiments.update().where(self._is_mine, is_same)
            update = update.values(version=version + 1, **values)
            if not connection.execute(update).rowcount:
                raise Conflict
            yield connection
            for role, archive in archives.items():
                which = models.c.experiment == self.id, models.c.role == role
                connection.execute(models.update().where(*which), {"archive": archive})

    def replace_models(self, version: int, archives: dict[str, bytes]) -> None:
        with self._change(version, archives):
            pass

    def add_decisions(
        self, columns: dict[str, list[Any]], version: int, layout: str | None
    ) -> None:
        """Insert decisions. A new `layout` of the contexts makes a new version."""
        rows = _by_row(columns | {"experiment": [self.id] * len(columns["id"])})
        if layout is not None:
            writing = self._change(version, {}, layout=layout)
        elif len(rows) > 1:
            writing = self.database.transaction()
        else:
            writing = self.database.connect()
        with writing as connection:
            connection.execute(_INSERT, rows)

    def add_rewards(
        self,
        columns: dict[str, list[Any]],
        window: int,
        check_totals: Callable[[Array], None],
    ) -> None:
        """Insert rewards, all or none. An unknown decision id is an error.

        A reward is marked late if it came after the `window`, or its decision has been
        learned. `check_totals` gets the decisions' new total rewards, and may raise.
        """
        ids = sorted(set(columns["decision"]))
        with self.database.transaction(lock=self.id, shared=True) as connection:
            query = sa.select(_d.id, _d.experiment, _d.time, _d.learned)
            ends = {
                row.id: -np.inf if row.learned else row.time + window
                for row in _for_ids(connection, query, ids)
                if row.experiment == self.id
            }
            if unknown := [id_ for id_ in ids if id_ not in ends]:
                raise ValueError(
                    f"{len(unknown)} of the ids, such as {unknown[0]}, are not those "
                    "of this experiment's decisions, or have been forgotten. No reward "
                    "of this call was stored."
                )
            pairs = zip(columns["decision"], columns["time"], strict=True)
            late = [time > ends[id_] for id_, time in pairs]
            connection.execute(rewards.insert(), _by_row(columns | {"late": late}))
            totals = _for_ids(connection, _TOTALS, ids)
            check_totals(np.array([total or 0.0 for _, total in totals]))

    def _read(self, query: sa.Select[Any]) -> Rows:
        names, rows = query.selected_columns.keys(), self.database.fetch(query)
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        return {n: _as_array(n, c) for n, c in zip(names, columns, strict=True)}

    def _select(self, default: float, *, contexts: bool = True) -> sa.Select[Any]:
        """Build the query for this experiment's decisions, with their total rewards."""
        left_out = {"experiment", "reward", *([] if contexts else ["context"])}
        columns = [column for column in _d if column.name not in left_out]
        reward = sa.func.coalesce(_d.reward, _TOTAL, default).label("reward")
        return sa.select(*columns, reward).where(_d.experiment == self.id)

    def decisions_until(self, time: int, default: float, *, contexts: bool) -> Rows:
        """Return the decisions made up to `time`, in order of time."""
        query = self._select(default, contexts=contexts).where(_d.time <= time)
        rows = self._read(query)
        order = np.lexsort([rows["id"], rows["time"]])
        return {name: column[order] for name, column in rows.items()}

    def unlearned(self, time: int, default: float, limit: int) -> Rows:
        """Return the oldest unlearned decisions up to `time`, with `n_rewards` each."""
        query = self._select(default).add_columns(_N_REWARDS.label("n_rewards"))
        query = query.where(_d.learned == 0, _d.time <= time)
        return self._read(query.order_by(_d.time, _d.id).limit(limit))

    def next_training_batch(self, done: int, version: int) -> Rows:
        """Return the first batch learned after version `done`, and by `version`."""
        later = sa.select(sa.func.min(_d.learned)).where(
            _d.experiment == self.id, _d.learned.between(done + 1, version)
        )
        is_next = _d.learned == later.correlate(None).scalar_subquery()
        return self._read(self._select(0.0).where(is_next).order_by(_d.time, _d.id))

    def mark_learned(self, version: int, archive: bytes, rows: Rows) -> None:
        """Store the model that has learned `rows`, and mark them with its version.

        Raise `Conflict` if any was erased or got another reward since it was read.
        """
        columns = {name: rows[name].tolist() for name in ("reward", "expected")}
        update = decisions.update().where(_d.id == sa.bindparam("which"))
        check = sa.select(sa.func.count(), sa.func.sum(_N_REWARDS))
        check = check.select_from(decisions).where(
            _d.experiment == self.id, _d.learned == version + 1
        )
        with self._change(version, {"current": archive}) as connection:
            connection.execute(
                update.values(learned=version + 1),
                _by_row(columns | {"which": rows["id"].tolist()}),
            )
            expected = len(rows["id"]), int(rows["n_rewards"].sum())
            if tuple(connection.execute(check).one()) != expected:
                raise Conflict

    def count_rewards(self, time: int) -> tuple[int, int]:
        """Count the reward events up to `time`: those only ever late, and the rest."""
        is_late = sa.func.min(sa.cast(_r.late, sa.Integer)).label("late")
        events = sa.select(is_late).where(_r.decision == _d.id, _r.time <= time)
        events = events.where(_d.experiment == self.id).group_by(_r.decision, _r.event)
        late = events.subquery().c.late
        query = sa.select(late, sa.func.count()).group_by(late)
        counts = {row[0]: row[1] for row in self.database.fetch(query)}
        return counts.get(1, 0), counts.get(0, 0)

    def has_learned(self, keys: list[str]) -> bool:
        """Tell whether the model has learned a decision of any of these keys."""
        query = sa.select(_d.id).where(_d.experiment == self.id, _d.learned > 0)
        return any(
            self.database.fetch(query.where(_d.key.in_(keys[i])).limit(1))
            for i in batches(len(keys), _MAX_PARAMETERS)
        )

    def erase(self, version: int, archives: dict[str, bytes], keys: list[str]) -> int:
        """Delete the rows of some keys, and return how many decisions they had."""
        count, more = 0, experiments.c.erasures + 1
        with self._change(version, archives, erasures=more) as connection:
            for i in batches(len(keys), _MAX_PARAMETERS):
                theirs = _d.experiment == self.id, _d.key.in_(keys[i])
                ids = sa.select(_d.id).where(*theirs)
                connection.execute(rewards.delete().where(_r.decision.in_(ids)))
                count += connection.execute(decisions.delete().where(*theirs)).rowcount
        self.database.purge()
        return count


def _by_row(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _for_ids(
    connection: sa.Connection, query: sa.Select[Any], ids: list[int]
) -> Iterator[Any]:
    for i in batches(len(ids), _MAX_PARAMETERS):
        yield from connection.execute(query.where(_d.id.in_(ids[i]))).all()


def _as_array(name: str, values: Sequence[Any]) -> Array:
    if name in ("key", "available", "level", "context"):
        return np.fromiter(values, object, len(values))
    kinds = dict.fromkeys(["propensity", "reward", "expected"], "f8")
    return np.array(values, (kinds | {"held_out": "?"}).get(name, "i8"))
