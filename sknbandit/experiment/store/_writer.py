"""Storing the decisions of one call, in one transaction with their period's ledger."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from ...limits import Exhausted, Ledger, Period
from ._decisions import DecisionTable
from ._schema import ledgers

Transaction = contextlib.AbstractContextManager[sa.Connection]

# These run for each request, so they save SQLAlchemy's work of building a statement.
_SERIES = "experiment = ? AND series = ?"
_READ = f"SELECT state FROM {ledgers.name} WHERE {_SERIES} AND start = ?"
_READ_EARLIER = (
    f"SELECT state FROM {ledgers.name} WHERE {_SERIES} AND start < ? "
    "ORDER BY start DESC LIMIT 1"
)
_CREATE = (
    f"INSERT INTO {ledgers.name} (experiment, series, start, spent, state) "
    "VALUES (?, ?, ?, 0, ?) ON CONFLICT DO NOTHING"
)
_WRITE = f"UPDATE {ledgers.name} SET spent = ?, state = ? WHERE {_SERIES} AND start = ?"


class DecisionWriter:
    """Writes one call's decisions. Its transaction begins when it is first needed.

    If the call also changes the experiment, that transaction is `change`.
    """

    def __init__(
        self, table: DecisionTable, version: int, change: Transaction | None
    ) -> None:
        self._table, self._version, self._change = table, version, change
        self._stack = contextlib.ExitStack()
        self._connection: sa.Connection | None = None
        self._call: tuple[Period, int, int] | None = None

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, table: DecisionTable, version: int, change: Transaction | None
    ) -> Iterator[DecisionWriter]:
        """Yield a writer, and commit what it has written."""
        writer = cls(table, version, change)
        try:
            with writer._stack:
                yield writer
        except Exhausted:
            # Refused rounds count as traffic. Otherwise a budget that once ran out at
            # noon would be planned to last until noon ever after.
            if writer._call:
                with cls.open(table, version, None) as other:
                    other.ledger(*writer._call)
                    other._run(*other._saving_ledger())
            raise

    def ledger(self, period: Period, time: int, n_rounds: int) -> tuple[Ledger, float]:
        """Lock a period's ledger, and count a call in it. `insert` stores its changes.

        Returns the ledger, and the number of rounds that later calls should bring.
        """
        self._begin(is_one_statement=False)
        self._key = key = self._table.experiment, period.series, period.start
        read = self._sql(_READ) + " FOR UPDATE" * (not self._table.database.is_sqlite)
        if (state := self._run(read, key).scalar()) is None:
            earlier = self._run(self._sql(_READ_EARLIER), key).scalar()
            new = Ledger.from_bytes(earlier).following() if earlier else Ledger()
            self._run(self._sql(_CREATE), (*key, new.to_bytes()))
            state = self._run(read, key).scalar_one()  # another may have come first
        self._ledger, self._call = Ledger.from_bytes(state), (period, time, n_rounds)
        return self._ledger, self._ledger.count(period.position(time), n_rounds)

    def insert(self, columns: dict[str, list[Any]]) -> None:
        n = len(columns["id"])
        connection = self._connection or self._begin(is_one_statement=n == 1)
        columns = columns | {"version": [self._version] * n}
        self._table.insert(connection, columns, self._call and self._saving_ledger())

    def _saving_ledger(self) -> tuple[str, tuple[Any, ...]]:
        spent, state = float(self._ledger.used[0]), self._ledger.to_bytes()
        return self._sql(_WRITE), (spent, state, *self._key)

    def _begin(self, *, is_one_statement: bool) -> sa.Connection:
        database = self._table.database
        usual = database.connect if is_one_statement else database.transaction
        writing = self._change or usual()
        self._connection = connection = self._stack.enter_context(writing)
        return connection

    def _sql(self, statement: str) -> str:
        is_sqlite = self._table.database.is_sqlite
        return statement if is_sqlite else statement.replace("?", "%s")

    def _run(self, statement: str, values: tuple[Any, ...]) -> sa.CursorResult[Any]:
        assert self._connection is not None
        return self._connection.exec_driver_sql(statement, values)
