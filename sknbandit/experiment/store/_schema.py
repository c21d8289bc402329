"""The tables of a database of experiments; doc/storage.md describes their columns.

`experiments` has each one's settings and model version, `models` its initial and
current model, `decisions` a row for each action taken, and `rewards` every reward that
was sent. Times are microseconds since 1970.
"""

from __future__ import annotations

import sqlalchemy as sa

from ._database import Database

VERSION = 1

_metadata = sa.MetaData()
# In SQLite, only a primary key of the type INTEGER is the rowid, and autoincrements.
_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

meta = sa.Table(
    "sknbandit_meta",
    _metadata,
    sa.Column("schema_version", sa.Integer, nullable=False),
    sa.Column("next_id", sa.BigInteger, nullable=False),
)
experiments = sa.Table(
    "sknbandit_experiments",
    _metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("layout", sa.Text),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("erasures", sa.BigInteger, nullable=False),
)
models = sa.Table(
    "sknbandit_models",
    _metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("role", sa.Text, primary_key=True),
    sa.Column("archive", sa.LargeBinary, nullable=False),
)
decisions = sa.Table(
    "sknbandit_decisions",
    _metadata,
    sa.Column("id", _Id, primary_key=True, autoincrement=False),
    sa.Column("experiment", sa.Integer, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("slot", sa.Integer, nullable=False),
    sa.Column("key", sa.Text),
    sa.Column("held_out", sa.Boolean, nullable=False),
    sa.Column("arm", sa.Integer, nullable=False),
    sa.Column("propensity", sa.Double, nullable=False),
    sa.Column("available", sa.LargeBinary, nullable=False),
    sa.Column("level", sa.Integer),
    sa.Column("learned", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("reward", sa.Double),
    sa.Column("expected", sa.Double),
    sa.Column("context", sa.Text),
    sa.Index("sknbandit_decisions_in_order", "experiment", "learned", "time", "id"),
)
rewards = sa.Table(
    "sknbandit_rewards",
    _metadata,
    sa.Column("number", _Id, primary_key=True),
    sa.Column("decision", sa.BigInteger, nullable=False, index=True),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("late", sa.Boolean, nullable=False),
)


def prepare(database: Database) -> None:
    """Make the tables if there are none, and refuse those of a later release."""
    with database.connect() as connection:
        is_new = not sa.inspect(connection).has_table(meta.name)
    if is_new:
        with database.transaction(lock=0) as connection:
            if not sa.inspect(connection).has_table(meta.name):
                _metadata.create_all(connection)
                first = {"schema_version": VERSION, "next_id": 1}
                connection.execute(meta.insert(), first)
    with database.connect() as connection:
        found = connection.execute(sa.select(meta.c.schema_version)).scalar_one()
    if found > VERSION:
        raise ValueError(
            f"The database {database.name} has version {found} of the schema, and this "
            f"release of sknbandit knows only version {VERSION}. Upgrade sknbandit."
        )
