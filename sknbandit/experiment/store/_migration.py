"""Creating the tables, and migrating those of an earlier release."""

from __future__ import annotations

import json

import sqlalchemy as sa

from ._database import Database
from ._schema import (
    PART_SIZE,
    VERSION,
    decisions,
    meta,
    metadata,
    stale,
    total_reward,
)

_UPGRADE = "This database was migrated by a newer sknbandit. Upgrade sknbandit"
# The columns that a process of schema 1 reads before it writes anything.
_READ_FIRST = {
    "sknbandit_experiments": "id name settings layout version erasures",
    "sknbandit_decisions": "id experiment time slot key held_out arm propensity "
    "available level learned reward expected context",
    "sknbandit_rewards": "number decision event value time late",
}


def prepare(database: Database, *, create: bool) -> bool:
    """Bring the tables up to date. Return False if there are none, unless `create`."""
    found = schema_version(database)
    if found is None and not create:
        return False
    if found is not None and found > VERSION:
        raise ValueError(
            f"The database {database.name} has version {found} of the schema, and this "
            f"release of sknbandit knows only version {VERSION}. Upgrade sknbandit."
        )
    database.use_write_ahead_log()
    if found != VERSION:
        with database.transaction(lock=0, bulk=True) as connection:
            found = _version(connection)  # another process may have come first
            if found is None:
                metadata.create_all(connection)
                first = {"schema_version": VERSION, "next_id": 1}
                connection.execute(meta.insert(), first)
            elif found == 1:
                _from_schema_1(connection)
    return True


def schema_version(database: Database) -> int | None:
    """Return that of a database; None if it does not exist, or has no experiments."""
    if not database.exists():
        return None
    with database.connect() as connection:
        return _version(connection)


def _version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(meta.name):
        return None
    return connection.execute(sa.select(meta.c.schema_version)).scalar_one()


def _from_schema_1(connection: sa.Connection) -> None:
    run, is_sqlite = connection.exec_driver_sql, connection.dialect.name == "sqlite"
    old = "SELECT id, settings FROM sknbandit_experiments"
    if not is_sqlite:  # wait for the old release's writers, in the order that they lock
        for id_, _ in run(old).all():
            Database.lock(connection, id_)
        run(f"LOCK {', '.join(_READ_FIRST)}, sknbandit_models")
    run("ALTER TABLE sknbandit_decisions RENAME TO sknbandit_decision")
    for name in ("version", "cost", "error", "shortlist", "unseen"):
        column = sa.schema.CreateColumn(decisions.c[name]).compile(connection)
        run(f"ALTER TABLE sknbandit_decision ADD COLUMN {column}")
    metadata.create_all(connection)
    run("""
        INSERT INTO sknbandit_experiment (id, name, settings, layout, version, revision)
        SELECT id, name, settings, layout, version, 0 FROM sknbandit_experiments
    """)
    # Schema 1 has every value that was sent. An event keeps the latest of them.
    run("""
        INSERT INTO sknbandit_reward (decision, metric, event, value, first_time, time)
        SELECT decision, '', event, value, first_time, time FROM (
            SELECT *, min(time) OVER same AS first_time,
                row_number() OVER (same ORDER BY time DESC, number DESC) AS place
            FROM sknbandit_rewards WINDOW same AS (PARTITION BY decision, event)
        ) AS sent WHERE place = 1
    """)
    for id_, text in run(old).all():
        settings = json.loads(text)
        _move_models(connection, id_)
        _attribute(connection, id_, settings["window"], settings["default_reward"])
    for table in ("experiments", "rewards", "models"):
        run(f"DROP TABLE sknbandit_{table}")
    # A server of the old release may still be running. In place of its tables it finds
    # views, on which every query fails with a message that says what to do.
    failure = (
        f"json_extract('{{}}', '{_UPGRADE}')"
        if is_sqlite
        else f"CAST(CAST('{_UPGRADE}' AS text) AS bigint)"
    )
    for table, names in _READ_FIRST.items():
        columns = (
            f"{failure}{' > 0' * (name == 'late')} AS {name}" for name in names.split()
        )
        run(f"CREATE VIEW {table} AS SELECT {', '.join(columns)}")
    connection.execute(meta.update().values(schema_version=VERSION))


def _move_models(connection: sa.Connection, experiment: int) -> None:
    """Turn the models "start" and "current" into the first and the last checkpoint."""
    d = decisions.c
    learned = sa.select(sa.func.max(d.learned), sa.func.count())
    learned = learned.where(d.experiment == experiment, d.learned > 0)
    last, n_learned = connection.execute(learned).one()
    for role, batch, n in [("start", 0, 0), ("current", last, n_learned)]:
        part = 0
        while batch is not None:
            start = part * PART_SIZE
            copy = f"""
                INSERT INTO sknbandit_checkpoint
                SELECT experiment, {batch}, {part}, {n},
                    substr(archive, {start + 1}, {PART_SIZE})
                FROM sknbandit_models WHERE experiment = {experiment}
                    AND role = '{role}' AND length(archive) > {start}
            """
            if not connection.exec_driver_sql(copy).rowcount:
                break
            part += 1


def _attribute(
    connection: sa.Connection, experiment: int, window: int, default: float
) -> None:
    """Total the rewards, and have the model repaired if it learned other ones."""
    d, total = decisions.c, total_reward(window)
    is_mine = d.experiment == experiment
    error = sa.func.abs(d.reward - sa.func.coalesce(total, default))
    differs = error > 1e-12 * sa.func.abs(d.reward)
    first = sa.select(sa.func.min(d.learned)).where(is_mine, d.learned > 0, differs)
    if batch := connection.scalar(first):
        connection.execute(stale.insert(), {"experiment": experiment, "batch": batch})
    connection.execute(decisions.update().where(is_mine).values(reward=total))
