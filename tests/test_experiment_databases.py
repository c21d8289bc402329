"""An experiment among many processes, some killed, and on a database in trouble."""

import concurrent.futures
import json
import multiprocessing
import resource
import shutil
import signal
import time
import traceback

import numpy as np
import pytest
import sqlalchemy as sa
from helpers import sql
from numpy.testing import assert_allclose, assert_array_equal
from pages import ROOT
from stored_experiments import carry_on

from sknbandit import ArmBandit, Experiment, LinUCB

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork")


def counting(url):
    """Return an experiment whose model shows any row that is learned twice, or not."""
    bandit = ArmBandit(LinUCB(sigma=1.0, epsilon=0.5), arms=["a", "b"], random_state=0)
    return Experiment("test", bandit, url=url, window=1)


def reward_of(ids):
    return 1.0 + ids % 7


def write(url, seed, folder):
    """Decide, and send each reward twice and out of order. Note what was confirmed."""
    test, rng = counting(url), np.random.default_rng(seed)
    with open(folder / f"{seed}.txt", "w", buffering=1) as notes:
        while True:
            sent = test.decide(rng.normal(size=(rng.integers(1, 20), 2)))
            pairs = zip(sent.id, sent.action, strict=True)
            notes.write("".join(f"{id_} {action} .\n" for id_, action in pairs))
            for ids in np.array_split(rng.permutation(sent.id.repeat(2)), 2):
                test.reward(ids, reward_of(ids))
                notes.write("".join(f"{id_} rewarded .\n" for id_ in ids))


def learn(url, seed, folder):
    test = counting(url)
    while True:
        test.learn(now=time.time() + 0.99)  # so it races with the rewards


@pytest.mark.slow
def test_killed_writers_and_learners_lose_nothing_and_repeat_nothing(
    url, tmp_path, rng
):
    def start(work, seed):
        (process := FORK.Process(target=work, args=(url, seed, tmp_path))).start()
        return process

    def n_lessons():
        return sql(url, "SELECT count(DISTINCT learned) FROM sknbandit_decisions")[0][0]

    test, works, seed = counting(url), [write, write, learn, learn], 4
    running = [start(work, k) for k, work in enumerate(works)]
    try:
        while seed < 24 or (n_lessons() < 6 and seed < 300):
            time.sleep(rng.uniform(0, 0.4))
            running[k := seed % 4].kill()
            running[k].join()
            assert running[k].exitcode == -signal.SIGKILL
            running[k], seed = start(works[k], seed), seed + 1
    finally:
        for process in running:
            process.kill()
            process.join()
    assert n_lessons() >= 6
    test.learn(now=time.time() + 9)

    notes = [
        line.split()
        for f in tmp_path.glob("*.txt")
        for line in f.read_text().splitlines()
    ]
    notes = [(int(note[0]), note[1]) for note in notes if len(note) == 3]
    arms = dict(sql(url, "SELECT id, arm FROM sknbandit_decisions WHERE learned > 0"))
    assert all("ab"[arms[id_]] == what for id_, what in notes if what != "rewarded")
    late = dict(
        sql(
            url,
            "SELECT decision, min(CAST(late AS int)) FROM sknbandit_rewards GROUP BY 1",
        )
    )
    assert {id_ for id_, what in notes if what == "rewarded"} <= late.keys()
    for id_, reward in sql(url, "SELECT id, reward FROM sknbandit_decisions"):
        assert reward == (0 if late.get(id_, 1) else reward_of(id_))
    X, log = test.log(now=time.time() + 9)
    assert len(log) == len(arms)
    once = ArmBandit(LinUCB(sigma=1.0), arms=["a", "b"]).fit(X, log)
    assert_allclose(test.bandit.coef_, once.coef_, atol=1e-9)
    assert test.bandit.information_gain_ == pytest.approx(once.information_gain_, 1e-9)


@pytest.mark.slow
def test_two_learners_at_once_give_what_one_gives(url, tmp_path):
    found = []
    for n_learners, where in (1, f"sqlite:///{tmp_path}/alone.db"), (2, url):
        test, rng = counting(where), np.random.default_rng(0)
        sent = test.decide(rng.normal(size=(21_000, 2)), now=0)
        test.reward(sent.id[:500], rng.normal(size=500), now=0)
        with concurrent.futures.ProcessPoolExecutor(n_learners, FORK) as pool:
            counts = [pool.submit(test.learn, now=1) for _ in range(n_learners)]
        assert sum(count.result() for count in counts) == 21_000
        found.append(test.bandit.coef_)
    assert_array_equal(*found)


@pytest.mark.parametrize("during", ["learn", "forget"])
@pytest.mark.parametrize("event", ["reward", "learn", "forget", "add_arm"])
def test_what_happens_while_a_model_learns_is_kept(
    url, during, event, monkeypatch, rng
):
    test, other, partial_fit = counting(url), counting(url), ArmBandit.partial_fit
    for second in range(3):
        sent = test.decide(rng.normal(size=(9, 2)), keys=[0, 1, 2] * 3, now=second)
        test.reward(sent.id[1:], rng.normal(size=8), now=second)
    test.learn(now=1)
    events = {
        "reward": lambda: other.reward(sent.id[0], 50, now=2),
        "learn": lambda: other.learn(now=2),
        "forget": lambda: other.forget([1]),
        "add_arm": lambda: other.add_arm("c"),
    }

    def interrupted(*arguments):
        monkeypatch.undo()
        events[event]()
        return partial_fit(*arguments)

    monkeypatch.setattr(ArmBandit, "partial_fit", interrupted)
    test.learn(now=3) if during == "learn" else test.forget([2])
    test.learn(now=3)
    X, log = test.log(now=3)
    assert len(log) == 27 - 9 * (during, event).count("forget")
    assert (50 in log["reward"]) == (event == "reward")
    once = ArmBandit(LinUCB(sigma=1.0), arms=test.bandit.arms_).fit(X, log)
    assert len(once.arms_) == 2 + (event == "add_arm")
    assert_allclose(test.bandit.coef_, once.coef_, atol=1e-9)


def first_id(url):
    return counting(url).decide(None).id[0]


def test_processes_start_it_together_and_threads_and_forks_share_it(url):
    with FORK.Pool(4) as pool:
        ids = pool.map(first_id, [url] * 8)
    test = counting(url)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        ids += pool.map(lambda _: test.decide(None).id[0], range(40))
    (child := FORK.Process(target=test.decide, args=[None])).start()
    ids.append(test.decide(None).id[0])
    child.join()
    assert (child.exitcode, len(set(ids))) == (0, 49)
    assert sql(url, "SELECT count(*) FROM sknbandit_decisions") == [(50,)]


def test_a_locked_database_is_named_and_nothing_is_stored(url):
    is_sqlite = url.startswith("sqlite")
    test = counting(
        url + ("?timeout=0.05" if is_sqlite else "&options=-clock_timeout%3D50")
    )
    ids = test.decide(None, now=0).id
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as other:
        tables = "sknbandit_decisions, sknbandit_rewards"
        other.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"LOCK {tables}")
        for call in lambda: test.decide(None), lambda: test.reward(ids, 1), test.learn:
            with pytest.raises(OSError, match=r"The database .* failed: .*lock"):
                call()
    assert test.learn() == 1
    assert test.log()[1]["reward"].tolist() == [0]


def test_a_full_disk_is_named_and_nothing_is_stored(tmp_path):
    test = counting(f"sqlite:///{tmp_path}/full.db")
    test.decide([[1.0]], now=0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"failed: .*disk"):
            test.decide(np.ones((20_000, 1)), now=0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert test.learn() == 1


def test_it_goes_on_after_the_server_drops_its_connections(url):
    test = counting(url)
    test.decide(None, now=0)
    if url.startswith("postgresql"):
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        sql(
            url,
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}",
        )
    assert test.learn() == 1


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:{secret}@/none?host={folder}",
        "postgres://me@/none?host={folder}&password={secret}",
        "postgresql://me:a@{secret}@/none?host={folder}",
        "postgresql:/me:{secret}@/none",
        "postgresql://me:{secret}/none",
        "oracle://me:{secret}@/none",
    ],
)
def test_no_error_shows_a_password(address, tmp_path):
    secret = "hunter" + "2"
    with pytest.raises(
        (OSError, ValueError), match=r"connection|url must be"
    ) as caught:
        counting(address.format(secret=secret, folder=tmp_path))
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_the_repr_shows_no_password(url):
    if url.startswith("postgresql"):
        url = url.replace("postgres@", "postgres:hunter2@") + "&password=hunter2"
    assert repr(test := counting(url)).startswith("Experiment('test', url=")
    assert "hunter2" not in repr(test)


def test_a_newer_schema_is_refused(url):
    counting(url)
    sql(url, "UPDATE sknbandit_meta SET schema_version = 2")
    with pytest.raises(ValueError, match=r"version 2 of the schema.*Upgrade"):
        counting(url)


def test_a_missing_folder_or_another_file_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("These are my notes. " * 100)
    for name, message in ("no/x.db", "unable to open"), ("notes.db", "not a database"):
        with pytest.raises(OSError, match=f"{name} failed: .*{message}"):
            counting(f"sqlite:///{tmp_path}/{name}")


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


def test_a_stored_database_has_todays_tables_and_goes_on(url):
    counting(url)
    todays, folder = tables_of(url), ROOT / "tests" / "stored" / "schema1"
    if url.startswith("sqlite"):
        shutil.copy(folder / "sqlite.db", (url := url + ".old")[10:])
    else:
        sql(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        sql(url, (folder / "postgresql.sql").read_text())
    assert tables_of(url) == todays
    exact, numbers = carry_on(url)
    expected = json.loads((folder / "expected.json").read_text())
    assert exact == expected[0]
    assert_allclose(numbers, expected[1], atol=1e-6)
