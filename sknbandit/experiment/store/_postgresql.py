"""A PostgreSQL connection that gives up on a server that has stopped answering.

The driver has no timeout for an answer, and those of TCP do not notice a server process
that is frozen. So a thread shuts the socket of a connection that has waited too long.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from typing import Any

import psycopg

from ..._utils.forks import after_fork

#: The seconds for the ping with which the pool checks a connection.
PING_TIMEOUT = 5.0

_deadlines: dict[Connection, float] = {}  # of the connections that are waiting
_watching: dict[int, threading.Thread] = {}  # by process
after_fork(_deadlines.clear)


class Connection(psycopg.Connection[Any]):
    """A connection on which no answer takes longer than `timeout` seconds."""

    timeout = PING_TIMEOUT

    def wait(self, *args: Any, **options: Any) -> Any:
        if os.getpid() not in _watching:
            thread = _watching[os.getpid()] = threading.Thread(
                target=_watch, daemon=True
            )
            thread.start()
        _deadlines[self] = deadline = time.monotonic() + self.timeout
        try:
            return super().wait(*args, **options)
        except psycopg.OperationalError:
            if time.monotonic() < deadline:
                raise
            raise psycopg.OperationalError(
                f"the server gave no answer for {self.timeout:g} seconds"
            ) from None
        finally:
            _deadlines.pop(self, None)


def _watch() -> None:
    while True:
        time.sleep(0.25)
        for connection, deadline in _deadlines.copy().items():
            if time.monotonic() > deadline:
                with (
                    contextlib.suppress(OSError, psycopg.Error),
                    socket.socket(fileno=socket.dup(connection.fileno())) as twin,
                ):
                    twin.shutdown(socket.SHUT_RDWR)
