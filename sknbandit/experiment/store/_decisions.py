"""The queries on one experiment's decisions."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from ..._utils.linalg import batches
from ..._utils.typing import Array
from . import Rows
from ._database import MAX_PARAMETERS, Database
from ._schema import decisions, meta, rewards

# The most ids that a process reserves ahead.
_MAX_SPARE_IDS = 4096

_d = decisions.c
_ARRAY_TYPES = {column.name: column.type.compile(postgresql.dialect()) for column in _d}
_ALL = [name for name in _d.keys() if name != "experiment"]  # noqa: SIM118


class DecisionTable:
    """The stored decisions of one experiment, with a row for each slot of each round.

    `learned` is the number of the training batch that took a decision, or 0. In the
    rows that are returned, `reward` is NaN if no reward has come in time.
    """

    def __init__(self, database: Database, experiment: int) -> None:
        self.database, self.experiment = database, experiment
        self._is_mine = _d.experiment == experiment
        self._ids, self._ids_lock, self._process = range(0), threading.Lock(), 0
        self._n_taken = 0

    def new_ids(self, n: int) -> Array:
        """Return `n` consecutive unused decision ids.

        A process reserves ids in growing blocks, so most calls need no query. That
        query is a single statement, so a frozen client never holds its lock.
        """
        if self._process != os.getpid():  # a fork must not reuse its parent's block
            self._ids, self._ids_lock = range(0), threading.Lock()
            self._process = os.getpid()
        with self._ids_lock:
            if len(self._ids) < n:
                size = n + min(self._n_taken, _MAX_SPARE_IDS)
                reserve = meta.update().values(next_id=meta.c.next_id + size)
                ((end,),) = self.database.fetch(reserve.returning(meta.c.next_id))
                self._ids = range(end - size, end)
            first, self._ids = self._ids[0], self._ids[n:]
            self._n_taken += n
        return np.arange(first, first + n)

    def insert(
        self,
        connection: sa.Connection,
        columns: dict[str, list[Any]],
        also: tuple[str, tuple[Any, ...]] | None = None,
    ) -> None:
        """Insert rows, and `also` run a statement with its parameters."""
        columns = columns | {"experiment": [self.experiment] * len(columns["id"])}
        # This runs for each request, so it saves SQLAlchemy's work on every value.
        into = f"INSERT INTO {decisions.name} ({', '.join(columns)})"
        if self.database.is_sqlite:
            marks, rows = (
                ", ".join("?" * len(columns)),
                zip(*columns.values(), strict=True),
            )
            connection.exec_driver_sql(f"{into} VALUES ({marks})", list(rows))
            if also:
                connection.exec_driver_sql(*also)
            return
        if len(columns["id"]) == 1:
            statement = f"{into} VALUES ({', '.join(['%s'] * len(columns))})"
            values = tuple(column[0] for column in columns.values())
        else:
            statement = f"{into} SELECT * FROM {_unnest(columns)}"
            values = tuple(columns.values())
        if also:  # in one round trip
            statement, values = (
                f"WITH also AS ({also[0]}) {statement}",
                also[1] + values,
            )
        connection.exec_driver_sql(statement, values)

    def _select(self, *conditions: Any, contexts: bool = True) -> sa.Select[Any]:
        names = (name for name in _ALL if contexts or name != "context")
        return sa.select(*(_d[n] for n in names)).where(self._is_mine, *conditions)

    def _read(self, query: sa.Select[Any]) -> Rows:
        names = query.selected_columns.keys()
        rows = self.database.fetch(query, bulk=True)
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        return {n: _as_array(n, c) for n, c in zip(names, columns, strict=True)}

    def between(self, first: int | None, last: int | None, *, contexts: bool) -> Rows:
        """Return the decisions from the time `first` to `last`, in order of time."""
        query = self._select(contexts=contexts)
        query = query if first is None else query.where(_d.time >= first)
        rows = self._read(query if last is None else query.where(_d.time <= last))
        order = np.lexsort([rows["id"], rows["time"]])
        return {name: column[order] for name, column in rows.items()}

    def unlearned(self, time: int, limit: int) -> Rows:
        """Return the oldest decisions up to `time` that no batch has taken."""
        query = self._select(_d.learned == 0, _d.time <= time)
        return self._read(query.order_by(_d.time, _d.id).limit(limit))

    def training_batches(self, after: int, last: int) -> Iterator[Rows]:
        """Yield the rows of each batch that follows `after`, up to `last`."""
        while True:
            later = sa.select(sa.func.min(_d.learned))
            later = later.where(self._is_mine, _d.learned.between(after + 1, last))
            query = self._select(_d.learned == later.correlate(None).scalar_subquery())
            if not len((rows := self._read(query.order_by(_d.time, _d.id)))["id"]):
                return
            yield rows
            after = int(rows["learned"][0])

    def in_chunks(self, n_slots: int) -> Iterator[Rows]:
        """Yield all decisions in order of their ids, some whole rounds at a time."""
        after, size = 0, n_slots * (1 + 5000 // n_slots)
        while True:
            # In SQLite the sum makes it walk the ids, and not sort by another index.
            query = sa.select(*(_d[name] for name in _ALL)).where(
                _d.experiment + 0 == self.experiment, _d.id > after
            )
            if not len((rows := self._read(query.order_by(_d.id).limit(size)))["id"]):
                return
            yield rows
            after = int(rows["id"][-1])

    def count(self, *, learned_after: int | None = None) -> int:
        """Count the decisions of the batches after some batch, or else all."""
        query = sa.select(sa.func.count()).where(self._is_mine)
        if learned_after is not None:
            query = query.where(_d.learned > learned_after)
        return self.database.fetch(query, bulk=True)[0][0]

    def latest_time(self) -> int | None:
        query = sa.select(sa.func.max(_d.time)).where(self._is_mine)
        return self.database.fetch(query, bulk=True)[0][0]

    def set_results(self, connection: sa.Connection, rows: Rows, batch: int) -> None:
        """Store the `batch` that took some rows, and their `expected` and `error`."""
        columns = {name: rows[name].tolist() for name in ("expected", "error", "id")}
        update = f"UPDATE {decisions.name} AS d SET learned = {batch:d}"
        if self.database.is_sqlite:
            statement = f"{update}, expected = ?, error = ? WHERE id = ?"
            connection.exec_driver_sql(
                statement, [*zip(*columns.values(), strict=True)]
            )
        else:
            connection.exec_driver_sql(
                f"{update}, expected = new.expected, error = new.error "
                f"FROM {_unnest(columns)} WHERE d.id = new.id",
                tuple(columns.values()),
            )

    def rewards_of_batch(self, connection: sa.Connection, batch: int) -> Rows:
        query = sa.select(_d.reward, _d.unseen).where(
            self._is_mine, _d.learned == batch
        )
        found = connection.execute(query.order_by(_d.time, _d.id)).all()
        return {
            name: _as_array(name, [row[k] for row in found])
            for k, name in enumerate(["reward", "unseen"])
        }

    def reopen(
        self, connection: sa.Connection, last_learn: int | None, old: int, new: int
    ) -> int | None:
        """Mark as unlearned what `learn` would have left open under a `new` window.

        Returns the first batch that has lost decisions.
        """
        is_learned = self._is_mine, _d.learned > 0
        latest = connection.scalar(sa.select(sa.func.max(_d.time)).where(*is_learned))
        if latest is None:
            return None
        now = latest + old if last_learn is None else max(last_learn, latest + old)
        are_open = *is_learned, _d.time > now - new
        first = connection.scalar(sa.select(sa.func.min(_d.learned)).where(*are_open))
        unlearned = {"learned": 0, "expected": None, "error": None}
        connection.execute(decisions.update().where(*are_open).values(**unlearned))
        return first

    def find(self, keys: list[str] | None, before: int | None) -> Array:
        """Return the sorted ids of the decisions of some keys, before some time."""
        query = sa.select(_d.id).where(self._is_mine)
        query = query if before is None else query.where(_d.time < before)
        queries = [query]
        if keys is not None:
            chunks = batches(len(keys), MAX_PARAMETERS)
            queries = [query.where(_d.key.in_(keys[i])) for i in chunks]
        found = [self._read(query)["id"] for query in queries]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *found]))

    def existing(self, ids: list[int]) -> set[int]:
        """Return those of some ids that are this experiment's."""
        query = sa.select(_d.id, _d.experiment)
        return {
            id_
            for i in batches(len(ids), MAX_PARAMETERS)
            for id_, owner in self.database.fetch(query.where(_d.id.in_(ids[i])))
            if owner == self.experiment
        }

    def delete(self, connection: sa.Connection, ids: list[int]) -> list[int]:
        """Delete decisions and their rewards. Return the batch of each that existed."""
        connection.execute(rewards.delete().where(rewards.c.decision.in_(ids)))
        delete = decisions.delete().where(_d.id.in_(ids)).returning(_d.learned)
        return list(connection.execute(delete).scalars())


def _unnest(columns: Iterable[str]) -> str:
    """Return PostgreSQL's table `new` of array parameters, for many rows at once."""
    arrays = (f"%b::{_ARRAY_TYPES[name]}[]" for name in columns)
    return f"unnest({', '.join(arrays)}) AS new({', '.join(columns)})"


def _as_array(name: str, values: Sequence[Any]) -> Array:
    if name in ("key", "available", "level", "context", "error", "shortlist"):
        return np.fromiter(values, object, len(values))
    if name == "version":  # schema 1 did not store it
        values = [version or 0 for version in values]
    kinds = dict.fromkeys(["propensity", "reward", "expected", "cost"], "f8")
    return np.array(values, (kinds | {"held_out": "?", "unseen": "?"}).get(name, "i8"))
