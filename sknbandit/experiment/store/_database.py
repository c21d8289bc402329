"""Connections, transactions and locks, which hide how SQLite and PostgreSQL differ."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from ..._utils.forks import after_fork, before_fork
from ..._utils.optional import require

# The seconds to wait for a lock, or for a server that does not answer.
_TIMEOUT = 30
# "sknb" in ASCII, which sets our advisory locks apart from other applications'.
_LOCK_SPACE = 0x736B6E62

# No connection may cross a fork: two processes would speak through it at once.
_engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()


def _drop_connections(*, close: bool) -> None:
    for engine in list(_engines):
        engine.dispose(close=close)


before_fork(lambda: _drop_connections(close=True))
after_fork(lambda: _drop_connections(close=False))


class Database:
    """A pool of connections to a SQLite or PostgreSQL database.

    Its errors are raised as `OSError`, and show neither the password nor any data.
    """

    def __init__(self, url: str | sa.URL) -> None:
        self.url = _parse_url(url)
        self.name = self.url.set(query={}).render_as_string(hide_password=True)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        timeout = "timeout" if self.is_sqlite else "connect_timeout"
        self.engine = sa.create_engine(
            self.url.set(query={timeout: str(_TIMEOUT), **self.url.query}),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
        )
        prepare = _prepare_sqlite if self.is_sqlite else _prepare_postgresql
        sa.event.listen(self.engine, "connect", prepare)
        weakref.finalize(self, self.engine.dispose)
        if not _is_in_memory(self.url):
            _engines.add(self.engine)

    @contextlib.contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """Yield a connection on which each statement is committed by itself."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\nDETAIL")[0]
            raise OSError(
                f"The database {self.name} failed: {cause}. The call can be repeated."
            ) from None

    @contextlib.contextmanager
    def transaction(
        self, lock: int | None = None, *, shared: bool = False
    ) -> Iterator[sa.Connection]:
        """Yield a connection whose statements are committed together, or not at all.

        In PostgreSQL it holds the advisory lock with the number `lock`, which is
        exclusive unless `shared`. SQLite has one exclusive lock for all writers.
        """
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
                if lock is not None:
                    take = "pg_advisory_xact_lock" + "_shared" * shared
                    connection.execute(sa.select(sa.Function(take, _LOCK_SPACE, lock)))
            yield connection
            connection.commit()

    def fetch(self, query: sa.Executable) -> Sequence[Any]:
        """Return all rows of a query that needs no transaction."""
        with self.connect() as connection:
            return connection.execute(query).all()

    def purge(self) -> None:
        """Take deleted rows out of SQLite's write-ahead log too."""
        if self.is_sqlite:
            with self.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()


def _parse_url(given: str | sa.URL) -> sa.URL:
    """Check a URL, and make its path absolute. Errors hide it, for its password."""
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    if url.drivername in ("postgres", "postgresql"):
        require("psycopg", "PostgreSQL", extra="postgresql")
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in ("sqlite", "postgresql") or "@" in str(url.host):
        raise ValueError(
            "url must be like 'sqlite:///experiments.db' or "
            "'postgresql://user:password@host/database'. Write an @ in it as %40."
        )
    if url.get_backend_name() == "sqlite" and not _is_in_memory(url):
        url = url.set(database=os.path.abspath(str(url.database)))
    return url


def _is_in_memory(url: sa.URL) -> bool:
    return url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:")


def _prepare_sqlite(connection: Any, _: Any) -> None:
    # Of processes that make a new file together, all but one may find it locked. The
    # mode lasts, so it is enough that one of them sets it.
    with contextlib.suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL").close()
    connection.execute("PRAGMA synchronous = FULL").close()
    connection.execute("PRAGMA secure_delete = ON").close()


def _prepare_postgresql(connection: Any, _: Any) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT set_config('lock_timeout', '{_TIMEOUT}s', false) "
            "WHERE current_setting('lock_timeout') = '0'"
        )
    connection.commit()
