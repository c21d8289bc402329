"""The SQL database in which experiments keep their decisions, rewards and models.

`_database` connects to SQLite or PostgreSQL, `_schema` defines the tables, `_migration`
creates them, and `_record` leads to the queries of one experiment. Those modules import
SQLAlchemy, which is slow, so they are loaded only when an experiment is opened. This
one has what the rest of the package needs without a connection: the form in which
queries return their rows, and the handling of concurrent writes.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..._utils.typing import Array

T = TypeVar("T")

#: Rows of the table of decisions, as an array for each column, by the column's name.
Rows: TypeAlias = dict[str, Array]


class Change(NamedTuple):
    """An entry in an experiment's history, such as an exclusion or an update."""

    number: int
    time: int
    kind: str  # the method of `Experiment` that made it
    details: dict[str, Any]


class ArmChange(NamedTuple):
    """What one call has changed about the arms. It holds nothing of the other arms."""

    version: int  # that of the experiment after it
    numbers: Array  # of the arms, in ascending order
    was_offered: Array
    is_offered: Array
    #: A row for each changed feature: its arm, its position, and its old and new value.
    features: Array
    #: An archive of the new arms' labels and the features' schema, if either is new.
    additions: bytes | None


class Conflict(Exception):
    """A write was refused because another process changed the experiment first."""


def retry_on_conflict(attempt: Callable[[], T]) -> T:
    """Call `attempt` until it raises no `Conflict` (optimistic concurrency control).

    The retries need no limit: a conflict means that another process has committed, so
    some process always makes progress.
    """
    while True:
        with contextlib.suppress(Conflict):
            return attempt()


def take(rows: Rows, index: Array | slice) -> Rows:
    return {name: column[index] for name, column in rows.items()}


def unpack_masks(packed: Array, n_arms: int) -> tuple[Array, Array]:
    """Decode the column `available`, which has a bit for each arm.

    Returns the distinct masks, of shape (n_masks, n_arms), and the index of each row's
    mask. An arm that was added after a decision counts as unavailable in it.
    """
    numbers: dict[bytes, int] = {}
    index = np.array([numbers.setdefault(bytes(p), len(numbers)) for p in packed], int)
    masks = [np.unpackbits(np.frombuffer(p, np.uint8), count=n_arms) for p in numbers]
    return np.array(masks, dtype=bool).reshape(-1, n_arms), index


def cluster_keys(rows: Rows) -> list[str] | None:
    """Return the key by which each decision is clustered, or None if none has a key.

    A decision without a key gets a unique one, and so forms a cluster of its own.
    """
    if all(key is None for key in rows["key"]):
        return None
    pairs = zip(rows["key"], rows["id"].tolist(), strict=True)
    return [f"round {id_}" if key is None else key for key, id_ in pairs]
