"""The queries on the history of one experiment's arms."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import sqlalchemy as sa

from . import ArmChange
from ._database import Database
from ._schema import arms

_a = arms.c


class ArmTable:
    """A row for each arm that a change has added, withdrawn or updated."""

    def __init__(self, database: Database, experiment: int) -> None:
        self.database, self.experiment = database, experiment

    def add(self, connection: sa.Connection, change: ArmChange) -> None:
        starts = change.features[:, 0].searchsorted(change.numbers)
        features = np.split(change.features[:, 1:], starts[1:])
        flags = change.was_offered.tolist(), change.is_offered.tolist()
        rows = [
            {
                "experiment": self.experiment,
                "version": change.version,
                "number": number,
                "was_offered": was_offered,
                "is_offered": is_offered,
                "features": entries.astype("<f8").tobytes(),
                "additions": None,
            }
            for number, was_offered, is_offered, entries in zip(
                change.numbers.tolist(), *flags, features, strict=True
            )
        ]
        rows[0]["additions"] = change.additions
        connection.execute(arms.insert(), rows)

    def count_after(self, version: int) -> sa.ScalarSelect[int]:
        """Return a subquery for the number of changes that follow a version."""
        are_later = _a.experiment == self.experiment, _a.version > version
        count = sa.func.count(sa.distinct(_a.version))
        return sa.select(count).where(*are_later).scalar_subquery()

    def between(self, after: int, last: int) -> list[ArmChange]:
        """Return the changes that follow the version `after`, up to `last`."""
        if after >= last:
            return []
        query = sa.select(arms).where(
            _a.experiment == self.experiment, _a.version.between(after + 1, last)
        )
        rows = self.database.fetch(query.order_by(_a.version, _a.number), bulk=True)
        groups = itertools.groupby(rows, lambda row: row.version)
        return [_change(version, list(group)) for version, group in groups]


def _change(version: int, rows: list[sa.Row[Any]]) -> ArmChange:
    _, _, numbers, was_offered, is_offered, packed, additions = zip(*rows, strict=True)
    entries = np.frombuffer(b"".join(packed), "<f8").reshape(-1, 3)
    owners = np.repeat(numbers, [len(part) // 24 for part in packed])
    flags = np.array(was_offered, dtype=bool), np.array(is_offered, dtype=bool)
    archive = additions[0] and bytes(additions[0])
    return ArmChange(
        version, np.array(numbers), *flags, np.c_[owners, entries], archive
    )
