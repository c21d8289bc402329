"""The stored models of one experiment, and which of them are out of date.

Decisions are learned in numbered batches. A *checkpoint* is the model after all batches
up to some number, as the bytes of `save`. That of batch 0 has learned no decision, and
the last one is the model that decides. A few in between are kept, so that a change to a
past fact costs only a replay from the checkpoint before it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import sqlalchemy as sa

from ._database import Database
from ._schema import PART_SIZE, checkpoints, experiments, stale

#: The most checkpoints of an experiment, the first and the last included.
MAX_CHECKPOINTS = 10

_c = checkpoints.c


class Checkpoints:
    """The queries on one experiment's checkpoints, and on its marks of stale ones."""

    def __init__(self, database: Database, experiment: int) -> None:
        self.database, self.experiment = database, experiment
        self._is_mine = _c.experiment == experiment
        self._sizes = sa.select(_c.batch, _c.n_learned).order_by(_c.batch)
        self._sizes = self._sizes.where(self._is_mine, _c.part == 0)

    def batches(self) -> list[int]:
        return [batch for batch, _ in self.database.fetch(self._sizes)]

    def read(self, batch: int | None = None) -> tuple[Any, bytes]:
        """Return the experiment's row and a model, by default the last, of one moment.

        The row has the model's `batch` too. If that checkpoint is gone, this returns
        the one before it.
        """
        last = sa.select(sa.func.max(_c.batch)).where(self._is_mine)
        last = last if batch is None else last.where(_c.batch <= batch)
        query = sa.select(experiments, _c.batch, _c.archive).where(
            experiments.c.id == _c.experiment,
            self._is_mine,
            _c.batch == last.correlate(None).scalar_subquery(),
        )
        rows = self.database.fetch(query.order_by(_c.part), bulk=True)
        return rows[0], b"".join(row.archive for row in rows)

    def replace(self, connection: sa.Connection, batch: int, archive: bytes) -> None:
        n_learned = self._n_learned(connection).get(batch, 0)
        connection.execute(checkpoints.delete().where(self._is_mine, _c.batch == batch))
        self._insert(connection, batch, n_learned, archive)

    def append(
        self, connection: sa.Connection, batch: int, n_new: int, archive: bytes
    ) -> None:
        """Add the model that has learned `n_new` more decisions; thin the others."""
        sizes = self._n_learned(connection)
        sizes[batch] = max(sizes.values()) + n_new
        if len(sizes) > MAX_CHECKPOINTS:
            spare = [*sizes][_least_needed([*sizes.values()])]
            is_spare = self._is_mine, _c.batch == spare
            connection.execute(checkpoints.delete().where(*is_spare))
        self._insert(connection, batch, sizes[batch], archive)

    def _n_learned(self, connection: sa.Connection) -> dict[int, int]:
        """Return how many decisions each checkpoint has learned, by its batch."""
        return {row.batch: row.n_learned for row in connection.execute(self._sizes)}

    def _insert(
        self, connection: sa.Connection, batch: int, n_learned: int, archive: bytes
    ) -> None:
        row = {"experiment": self.experiment, "batch": batch, "n_learned": n_learned}
        for part, start in enumerate(range(0, len(archive), PART_SIZE)):
            data = {"part": part, "archive": archive[start : start + PART_SIZE]}
            connection.execute(checkpoints.insert(), row | data)

    def mark_stale(self, connection: sa.Connection, batch: int | None) -> None:
        """Note that a batch has changed, and so all models from it on are outdated."""
        if batch:
            row = {"experiment": self.experiment, "batch": batch}
            connection.execute(stale.insert(), row)

    def stale_marks(self) -> dict[int, int]:
        """Return the batch of each mark, by the mark's number."""
        query = sa.select(stale.c.number, stale.c.batch)
        rows = self.database.fetch(query.where(stale.c.experiment == self.experiment))
        return {row.number: row.batch for row in rows}

    def clear_marks(self, connection: sa.Connection, numbers: list[int]) -> None:
        """Remove just these marks. Others may have come during the replay."""
        delete = stale.delete().where(stale.c.number == sa.bindparam("which"))
        connection.execute(delete, [{"which": number} for number in numbers])


def _least_needed(n_learned: list[int]) -> int:
    """Return the position of the inner checkpoint that the others replace best.

    Without it, a change just before the next one is replayed from the previous one. It
    is the checkpoint for which the ratio of those two ages is least, so the ages of the
    others stay about geometrically spaced.
    """
    ages = n_learned[-1] - np.array(n_learned) + 1
    return 1 + int(np.argmin(ages[:-2] / ages[2:]))
