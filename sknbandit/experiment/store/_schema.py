"""The tables of a database of experiments; doc/storage.md describes their columns.

`decisions`, `rewards`, `arms` and `changes` hold the facts. `checkpoints` holds models
that were trained on them, and `stale` says which of those a later fact has outdated.
`ledgers` holds what each period has used of its limits. Times are microseconds since
1970.
"""

from __future__ import annotations

import sqlalchemy as sa

VERSION = 2
#: A stored model is cut into parts of so many bytes. PostgreSQL cannot return a value
#: of more than 512 MB.
PART_SIZE = 2**25

metadata = sa.MetaData()
# In SQLite, only a primary key of the type INTEGER is the rowid, and autoincrements.
_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

meta = sa.Table(
    "sknbandit_meta",
    metadata,
    sa.Column("schema_version", sa.Integer, nullable=False),
    sa.Column("next_id", sa.BigInteger, nullable=False),
)
experiments = sa.Table(
    "sknbandit_experiment",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("layout", sa.Text),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("last_learn", sa.BigInteger),
)
decisions = sa.Table(
    "sknbandit_decision",
    metadata,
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
    sa.Column("version", sa.BigInteger),
    sa.Column("cost", sa.Double),
    sa.Column("error", sa.Text),
    sa.Column("shortlist", sa.LargeBinary),
    sa.Column("unseen", sa.Boolean),
    sa.Index("sknbandit_decisions_in_order", "experiment", "learned", "time", "id"),
)
rewards = sa.Table(
    "sknbandit_reward",
    metadata,
    sa.Column("decision", sa.BigInteger, primary_key=True),
    sa.Column("metric", sa.Text, primary_key=True),
    sa.Column("event", sa.Text, primary_key=True),
    sa.Column("value", sa.Double),  # NULL says that the slot was not seen
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
arms = sa.Table(
    "sknbandit_arm",
    metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("was_offered", sa.Boolean, nullable=False),
    sa.Column("is_offered", sa.Boolean, nullable=False),
    sa.Column("features", sa.LargeBinary, nullable=False),
    sa.Column("additions", sa.LargeBinary),
)
changes = sa.Table(
    "sknbandit_change",
    metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("details", sa.Text, nullable=False),
)
checkpoints = sa.Table(
    "sknbandit_checkpoint",
    metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("batch", sa.BigInteger, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("n_learned", sa.BigInteger, nullable=False),
    sa.Column("archive", sa.LargeBinary, nullable=False),
)
ledgers = sa.Table(
    "sknbandit_ledger",
    metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("series", sa.Text, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("spent", sa.Double, nullable=False),
    sa.Column("state", sa.LargeBinary, nullable=False),
)
stale = sa.Table(
    "sknbandit_stale",
    metadata,
    sa.Column("number", _Id, primary_key=True),
    sa.Column("experiment", sa.Integer, nullable=False),
    sa.Column("batch", sa.BigInteger, nullable=False),
)


def total_reward(window: int, metric: str = "") -> sa.ScalarSelect[float]:
    """Return the sum of a decision's events that began inside its window, or NULL.

    For the reward itself, the decisions' column `reward` is kept equal to this.
    """
    r, d = rewards.c, decisions.c
    counts = r.decision == d.id, r.metric == metric, r.first_time <= d.time + window
    return sa.select(sa.func.sum(r.value)).where(*counts).scalar_subquery()


def is_unseen(window: int) -> sa.ScalarSelect[bool]:
    """Return whether a decision has events inside its window, none with a value."""
    r, d = rewards.c, decisions.c
    counts = r.decision == d.id, r.metric == "", r.first_time <= d.time + window
    found = sa.and_(sa.func.count() > 0, sa.func.count(r.value) == 0)
    return sa.select(found).where(*counts).correlate(decisions).scalar_subquery()
