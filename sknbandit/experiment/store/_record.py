"""The record of one experiment: its row, its history, and transactions on its tables.

The record is changed by optimistic concurrency control: a write raises the experiment's
`version`, and fails with `Conflict` unless that is still the version that it started
from. So no lock is held while a model learns. Decisions and rewards are added without a
new version.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from . import Change, Conflict
from ._arms import ArmTable
from ._checkpoints import Checkpoints
from ._database import Database
from ._decisions import DecisionTable
from ._migration import prepare, schema_version
from ._rewards import RewardTable
from ._schema import changes, experiments
from ._writer import DecisionWriter

_e, _c = experiments.c, changes.c


def experiment_names(database: Database) -> list[str]:
    """Return the names in a database, which need not exist. It changes nothing."""
    if (version := schema_version(database)) is None:
        return []
    table = "sknbandit_experiments" if version == 1 else experiments.name
    rows = database.fetch(sa.text(f"SELECT name FROM {table} ORDER BY name"))
    return [row.name for row in rows]


class Record:
    """One experiment in a database. Its attributes have the queries on each table."""

    def __init__(self, database: Database, id_: int) -> None:
        self.database, self.id, self._is_mine = database, id_, _e.id == id_
        self.decisions = DecisionTable(database, id_)
        self.rewards = RewardTable(database, id_)
        self.arms = ArmTable(database, id_)
        self.checkpoints = Checkpoints(database, id_)
        self._version = sa.select(_e.version).where(self._is_mine)
        self._revision = sa.select(_e.revision).where(self._is_mine)

    @classmethod
    def open(cls, database: Database, name: str) -> Record | None:
        """Return the experiment of this name, if there is one. It creates nothing."""
        if not prepare(database, create=False):
            return None
        rows = database.fetch(sa.select(_e.id).where(_e.name == name))
        return cls(database, rows[0].id) if rows else None

    @classmethod
    def create(
        cls, database: Database, name: str, settings: str, archive: bytes
    ) -> Record:
        """Add an experiment and return it, or one that another process just added."""
        prepare(database, create=True)
        with database.transaction(lock=0, bulk=True) as connection:
            if id_ := connection.scalar(sa.select(_e.id).where(_e.name == name)):
                return cls(database, id_)
            id_ = (connection.scalar(sa.select(sa.func.max(_e.id))) or 0) + 1
            row = {"id": id_, "name": name, "settings": settings}
            connection.execute(
                experiments.insert(), row | {"version": 0, "revision": 0}
            )
            (record := cls(database, id_)).checkpoints.replace(connection, 0, archive)
        return record

    def version(self) -> int:
        return self.database.fetch(self._version)[0][0]

    def revision(self) -> int:
        return self.database.fetch(self._revision)[0][0]

    def last_learn(self) -> int | None:
        return self.database.fetch(sa.select(_e.last_learn).where(self._is_mine))[0][0]

    def set_last_learn(self, now: int) -> None:
        with self.database.connect() as connection:
            update = experiments.update().where(self._is_mine)
            connection.execute(update.values(last_learn=now))

    @contextlib.contextmanager
    def change(
        self,
        version: int,
        /,
        *,
        step: int = 1,
        despite_arms: bool = False,
        **values: Any,
    ) -> Iterator[sa.Connection]:
        """Yield a transaction that moves on from `version`, or raise `Conflict`.

        It raises the version by `step`, and stores `values` in the experiment's row.
        Its lock keeps new rewards out. With `despite_arms`, later changes of the arms
        are no conflict, so that frequent ones cannot keep a model from being stored.
        """
        expected = version + self.arms.count_after(version) if despite_arms else version
        with self.database.transaction(lock=self.id, bulk=True) as connection:
            update = experiments.update().where(self._is_mine, _e.version == expected)
            update = update.values(version=_e.version + step, **values)
            if not connection.execute(update).rowcount:
                raise Conflict
            yield connection

    @contextlib.contextmanager
    def adding_rewards(self, revision: int) -> Iterator[sa.Connection]:
        """Yield a transaction in which the settings are of this `revision`."""
        with self.database.transaction(lock=self.id, shared=True) as connection:
            if connection.scalar(self._revision) != revision:
                raise Conflict
            yield connection

    def adding_decisions(
        self, version: int, layout: str | None
    ) -> contextlib.AbstractContextManager[DecisionWriter]:
        """Yield a writer of decisions. A new `layout` makes a new version."""
        change = None if layout is None else self.change(version, layout=layout)
        return DecisionWriter.open(self.decisions, version, change)

    def history(self) -> list[Change]:
        query = sa.select(_c.number, _c.time, _c.kind, _c.details).order_by(_c.number)
        rows = self.database.fetch(query.where(_c.experiment == self.id))
        return [Change(n, time, kind, json.loads(text)) for n, time, kind, text in rows]

    def add_change(self, connection: sa.Connection, kind: str, **details: Any) -> int:
        """Append to the history, in a transaction of `change`. Return its number."""
        last = sa.select(sa.func.max(_c.number)).where(_c.experiment == self.id)
        row = {
            "experiment": self.id,
            "number": (number := (connection.scalar(last) or 0) + 1),
            "version": connection.scalar(self._version),
            "time": time.time_ns() // 1000,
            "kind": kind,
            "details": json.dumps(details),
        }
        connection.execute(changes.insert(), row)
        return number

    def rewrite_change(self, connection: sa.Connection, change: Change) -> None:
        update = changes.update().values(details=json.dumps(change.details))
        which = _c.experiment == self.id, _c.number == change.number
        connection.execute(update.where(*which))
