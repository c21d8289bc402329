"""Stored databases open whole, and the servers of an old schema can write no more."""

import json
import shutil

import pytest
import sqlalchemy as sa
from helpers import kill_at_each_statement, sql
from numpy.testing import assert_allclose
from pages import ROOT
from stored_experiments import X, carry_on, carry_on_operated

from sknbandit import ArmBandit, Experiment
from sknbandit.__main__ import main

STORED = ROOT / "tests" / "stored"
pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork")


def load_schema_1(url):
    return load(url, "schema1")


def load(url, schema):
    if url.startswith("sqlite"):
        shutil.copy(STORED / schema / "sqlite.db", (url := url + ".old")[10:])
    else:
        sql(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        sql(url, (STORED / schema / "postgresql.sql").read_text())
    return url


def tables_of(url):
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        (found := sa.MetaData()).reflect(connection)
    return {
        name: [
            *((c.name, str(c.type), c.nullable, c.primary_key) for c in table.columns),
            *sorted((i.name, *i.columns.keys()) for i in table.indexes),
        ]
        for name, table in found.tables.items()
    }


def rows_of(url):
    return {t: sql(url, f"SELECT * FROM {t} ORDER BY 1, 2") for t in tables_of(url)}


def check_it_goes_on(url, schema="schema1"):
    exact, numbers = carry_on(url)
    expected = json.loads((STORED / schema / "expected.json").read_text())
    for found in (exact, expected[0]):  # a problem's first sentence has its facts
        found[8] = [problem.partition(". ")[0] for problem in found[8]]
    assert exact == expected[0]
    assert_allclose(numbers, expected[1], atol=1e-6)


def test_a_stored_database_gets_todays_tables_and_goes_on(url):
    Experiment("new", ArmBandit(arms=["a"]), url=url)
    todays, url = tables_of(url), load_schema_1(url)
    status = Experiment("table", url=url).status(now=15)
    assert (status.open, status.closed, status.needs_repair) == (12, 12, False)
    assert tables_of(url) == todays
    check_it_goes_on(url)
    assert Experiment("new", ArmBandit(arms=["a"]), url=url).decide(None).id > 0


def test_a_stored_database_of_schema_2_goes_on(url):
    check_it_goes_on(url := load(url, "schema2"), "schema2")
    exact, numbers = carry_on_operated(url)
    expected = json.loads((STORED / "schema2" / "operated.json").read_text())
    assert exact == expected[0]
    assert_allclose(numbers, expected[1], atol=1e-6)


def test_a_correction_that_schema_1_ignored_counts(url):
    url = load_schema_1(url)
    sql(url, "INSERT INTO sknbandit_rewards VALUES (999, 2, '', 50, 99000000, true)")
    test = Experiment("table", url=url)
    before = test.bandit.predict_rewards(X)
    assert test.status(now=10).needs_repair
    test.learn(now=10)
    contexts, log = test.log(now=10)
    assert log["reward"][:3].tolist() == [0, 50, 2]
    twin = ArmBandit(arms=["a", "b", "c"]).remove_arm("b").partial_fit(contexts, log)
    assert_allclose(test.bandit.predict_rewards(X), twin.predict_rewards(X), atol=1e-6)
    assert abs(twin.predict_rewards(X) - before).max() > 0.1


# What release 0.3 runs first in decide, reward and learn; and its writes.
OLD_READS = [
    "SELECT version FROM sknbandit_experiments WHERE id = 1",
    "SELECT id, experiment, time, learned FROM sknbandit_decisions WHERE id IN (1)",
    "SELECT id, (SELECT sum(value) FROM sknbandit_rewards WHERE decision = id AND "
    "NOT late) FROM sknbandit_decisions WHERE experiment = 1 AND learned = 0",
]
OLD_WRITES = [
    "INSERT INTO sknbandit_decisions (id, experiment, time, slot, held_out, arm, "
    "propensity, available) VALUES (999, 1, 0, 0, false, 0, 1, '')",
    "INSERT INTO sknbandit_rewards VALUES (999, 1, '', 1, 0, false)",
    "UPDATE sknbandit_experiments SET version = 99",
    "DELETE FROM sknbandit_decisions",
]


def test_a_server_of_the_old_release_is_told_to_upgrade(url):
    url = load_schema_1(url)
    for statement in OLD_READS:
        assert sql(url, statement)
    Experiment("table", url=url)
    before = rows_of(url)
    assert sql(url, "SELECT schema_version FROM sknbandit_meta") == [(2,)]
    for statement in OLD_READS:
        with pytest.raises(sa.exc.DBAPIError, match="Upgrade sknbandit"):
            sql(url, statement)
    for statement in OLD_WRITES:
        with pytest.raises(sa.exc.DBAPIError):
            sql(url, statement)
    assert rows_of(url) == before


@pytest.mark.slow
def test_a_killed_migration_loses_nothing(url):
    before = rows_of(url := load_schema_1(url))

    def version():
        return sql(url, "SELECT schema_version FROM sknbandit_meta")

    def check():
        assert version() == [(2,)] or rows_of(url) == before

    def work(url):
        Experiment("table", url=url)

    assert kill_at_each_statement(url, work, check, version) > 30
    check_it_goes_on(url)


def test_list_and_backup_leave_an_old_database_as_it_is(tmp_path, capsys):
    before = rows_of(url := load_schema_1(f"sqlite:///{tmp_path}/db"))
    assert main(["list", "--url", url]) == 0
    assert capsys.readouterr().out == "slates\ntable\n"
    assert main(["backup", f"{tmp_path}/copy", "--url", url]) == 0
    assert rows_of(url) == before
    ((version, next_id),) = before["sknbandit_meta"]
    skipped = {"sknbandit_meta": [(version, next_id + 2**32)]}
    assert rows_of(f"sqlite:///{tmp_path}/copy") == before | skipped
