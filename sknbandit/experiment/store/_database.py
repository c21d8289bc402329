"""Connections, transactions and locks, which hide how SQLite and PostgreSQL differ."""

from __future__ import annotations

import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ..._utils.forks import after_fork, before_fork
from ..._utils.optional import require

# The seconds to wait for a lock, or for a server that does not answer; and for one
# that works through a whole table.
_TIMEOUT, _BULK_TIMEOUT = 30, 3600
#: The most values in one statement.
MAX_PARAMETERS = 10_000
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
        option = "timeout" if self.is_sqlite else "connect_timeout"
        query = {option: str(_TIMEOUT), **self.url.query}
        self.timeout = float(str(query[option]))
        self.engine = sa.create_engine(
            self.url.set(query=query),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            sa.event.listen(self.engine, "do_connect", _connect_postgresql)
        weakref.finalize(self, _close, self.engine, os.getpid())
        if not _is_in_memory(self.url):
            _engines.add(self.engine)

    def exists(self) -> bool:
        """Tell whether connecting would leave the file system as it is."""
        is_file = self.is_sqlite and not _is_in_memory(self.url)
        return not is_file or os.path.exists(str(self.url.database))

    @contextlib.contextmanager
    def connect(self, *, bulk: bool = False) -> Iterator[sa.Connection]:
        """Yield a connection on which each statement is committed by itself.

        PostgreSQL gets an hour to answer a `bulk` statement, and else the timeout.
        """
        try:
            with self.engine.connect() as connection:
                if self.is_sqlite:
                    yield connection
                    return
                driver: Any = connection.connection.driver_connection
                # A little longer than for a lock, whose error says more.
                driver.timeout = _BULK_TIMEOUT if bulk else self.timeout + 1
                try:
                    yield connection
                finally:
                    del driver.timeout
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\nDETAIL")[0]
            raise OSError(
                f"The database {self.name} failed: {cause}. The call can be repeated."
            ) from None

    @contextlib.contextmanager
    def transaction(
        self, lock: int | None = None, *, shared: bool = False, bulk: bool = False
    ) -> Iterator[sa.Connection]:
        """Yield a connection whose statements are committed together, or not at all.

        In PostgreSQL it holds the advisory lock with the number `lock`, which is
        exclusive unless `shared`. SQLite has one exclusive lock for all writers.
        """
        with self.connect(bulk=bulk) as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:  # the server ends the session of a client that freezes with a lock
                connection.exec_driver_sql(
                    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL "
                    f"idle_in_transaction_session_timeout = '{self.timeout:g}s'"
                )
                if lock is not None:
                    self.lock(connection, lock, shared=shared)
            yield connection
            connection.commit()

    @staticmethod
    def lock(connection: sa.Connection, number: int, *, shared: bool = False) -> None:
        """Take one of PostgreSQL's advisory locks, until the transaction ends."""
        take = "pg_advisory_xact_lock" + "_shared" * shared
        connection.execute(sa.select(sa.Function(take, _LOCK_SPACE, number)))

    def fetch(self, query: sa.Executable, *, bulk: bool = False) -> Sequence[Any]:
        """Return all rows of a query that needs no transaction."""
        with self.connect(bulk=bulk) as connection:
            return connection.execute(query).all()

    def use_write_ahead_log(self) -> None:
        """Let SQLite's readers and writer work at once. The file keeps this mode."""
        # Of processes that make a new file together, all but one may find it locked.
        with contextlib.suppress(OSError):
            self._pragma("journal_mode = WAL")

    def flush(self) -> None:
        """Copy SQLite's write-ahead log into the file, as far as its readers allow."""
        self._pragma("wal_checkpoint(PASSIVE)")

    def purge(self) -> None:
        """Empty SQLite's write-ahead log, which may still hold deleted rows.

        That needs a moment without readers. Waiting for one would keep writers out, so
        this tries again and again, for up to five seconds.
        """
        if not self.is_sqlite:
            return
        with self.connect() as connection:
            run = connection.exec_driver_sql
            run("PRAGMA busy_timeout = 0").all()
            try:
                for _ in range(1 + round(min(self.timeout, 5) / 0.05)):
                    if not run("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                        return
                    time.sleep(0.05)
            finally:
                run(f"PRAGMA busy_timeout = {1000 * self.timeout:.0f}").all()
        raise OSError(
            f"The decisions were erased, but the files of {self.name} still hold them, "
            "because another connection is in a long read. Call forget again once that "
            "has ended."
        )

    def _pragma(self, text: str) -> None:
        if self.is_sqlite:
            self.fetch(sa.text(f"PRAGMA {text}"))

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write a consistent copy of a SQLite database, which appears all at once."""
        if not self.is_sqlite:
            raise ValueError("backup is for SQLite. Back PostgreSQL up with pg_dump.")
        target = Path(path).resolve()
        is_itself = target == Path(self.url.database or "").resolve()
        if is_itself or Path(f"{target}-wal").exists():
            raise ValueError(f"{path} is a database in use. Give another path.")
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            with self.connect() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (f"{folder}/copy",))
            # If the copy is restored, rewards may still come for the decisions that it
            # lacks. So it must not give out their ids again.
            with contextlib.closing(sqlite3.connect(f"{folder}/copy")) as other, other:
                other.execute("UPDATE sknbandit_meta SET next_id = next_id + (1 << 32)")
            if os.path.exists(source := self.url.database or ""):
                shutil.copymode(source, f"{folder}/copy")
            with open(f"{folder}/copy", "rb+") as copy:
                os.fsync(copy.fileno())
            os.replace(f"{folder}/copy", target)


def by_row(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Turn columns into the parameters of a statement that is run for each row."""
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _close(engine: sa.Engine, process: int) -> None:
    """Close the connections, and leave all that they wrote in a SQLite file itself."""
    is_open = isinstance(engine.pool, sa.QueuePool) and engine.pool.checkedin()
    if is_open and engine.name == "sqlite" and process == os.getpid():
        with contextlib.suppress(sa.exc.SQLAlchemyError), engine.connect() as last:
            last.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
    engine.dispose()


def _parse_url(given: str | sa.URL) -> sa.URL:
    """Check a URL, and make its path absolute. Errors hide it, for its password."""
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    if url.drivername == "postgres" or url.get_backend_name() == "postgresql":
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
    connection.execute("PRAGMA synchronous = FULL").close()
    connection.execute("PRAGMA secure_delete = ON").close()


def _connect_postgresql(_: Any, __: Any, args: Any, options: dict[str, Any]) -> Any:
    from ._postgresql import Connection

    # A pooler such as PgBouncer may not keep prepared statements.
    options = options | {"prepare_threshold": None, "autocommit": True}
    connection = Connection.connect(*args, **options)
    connection.execute(
        f"SELECT set_config('lock_timeout', '{options['connect_timeout']}s', false) "
        "WHERE current_setting('lock_timeout') = '0'"
    )
    return connection
